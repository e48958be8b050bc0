//! The functions that make records of JSON.
//!
//! Where the result's type does not say what fields a record has, the binder passes them as a
//! further argument, in the form of [`Attribute::to_datum`].

use plimsoll_base::{Error, Result, SqlState};

use super::series::Collected;
use super::{rows, scalar};
use crate::errors::invalid_parameter;
use crate::json::populate::{attributes_of, to_record};
use crate::json::{Json, Tag};
use crate::jsonpath::run::is_suppressible;
use crate::{Attribute, Call, Datum, Function, RowSource, Type, user};

macro_rules! both {
    ($($ty:ident $prefix:literal),*) => {
        &[$([
            scalar!(concat!($prefix, "_to_record"), ($ty) -> RECORD, |call, args| one(call, args, 0)).stable(),
            rows!(concat!($prefix, "_to_recordset"), ($ty) -> RECORD, |call, args| many(call, args, 0)).lenient().stable(),
            scalar!(concat!($prefix, "_populate_record"), (ANYELEMENT, $ty) -> ANYELEMENT, |call, args| one(call, args, 1)).lenient().stable(),
            rows!(concat!($prefix, "_populate_recordset"), (ANYELEMENT, $ty) -> ANYELEMENT, |call, args| many(call, args, 1)).lenient().stable(),
        ]),*]
    };
}

pub(super) static BOTH: &[[Function; 4]] = both!(JSON "json", JSONB "jsonb");

pub(super) static FUNCTIONS: &[Function] =
    &[scalar!("jsonb_populate_record_valid"(ANYELEMENT, JSONB) -> BOOL, |call, args| {
        match one(&Call { result: call.arg_types[0], ..*call }, args, 1) {
            Err(error) if !is_suppressible(&error) => Err(error),
            result => Ok(result.is_ok().into()),
        }
    })
    .lenient()
    .stable()];

/// `at` is the place of the JSON among the arguments.
fn name(call: &Call<'_>, at: usize, suffix: &str) -> String {
    format!("{}_{}_record{suffix}", call.arg_types[at], ["to", "populate"][at])
}

/// Lends the result's attributes, and the record that has the defaults.
fn with_shape<'a, T>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    (at, suffix): (usize, &str),
    work: &mut dyn FnMut(&[Attribute], Datum<'a>) -> Result<T>,
) -> Result<T> {
    let base = if at == 1 { args[0] } else { Datum::Null };
    if call.result.is_composite() {
        return work(user::load(call.context, call.result)?.shape.attributes(), base);
    } else if call.result != Type::RECORD {
        let message = format!("first argument of {} must be a row type", name(call, at, suffix));
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    let _charge = call.account().charge(8 * args.get(at + 1).unwrap_or(&base).bytes().len())?;
    match args.get(at + 1) {
        Some(&attributes) => work(&Attribute::list(attributes), base),
        None if !base.is_null() => work(&attributes_of(base), base),
        None => {
            let message =
                format!("could not determine row type for result of {}", name(call, at, suffix));
            Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message).hint(
                "Provide a non-null record argument, or call the function in the FROM clause using a \
                 column definition list.",
            ))
        }
    }
}

fn one<'a>(call: &Call<'a>, args: &[Datum<'a>], at: usize) -> Result<Datum<'a>> {
    with_shape(call, args, (at, ""), &mut |attributes, base| match args[at] {
        Datum::Null => Ok(base),
        json => to_record(call, attributes, base, Json::new(call.arg_types[at], json)),
    })
}

fn many<'a>(call: &Call<'a>, args: &[Datum<'a>], at: usize) -> Result<Box<dyn RowSource>> {
    let (json, mut records) =
        (Json::new(call.arg_types[at], args[at]), Collected::new(call, Type::RECORD));
    let refuse = |what: &str| {
        Err(invalid_parameter(format!("cannot call {} on {what}", name(call, at, "set"))))
    };
    with_shape(call, args, (at, "set"), &mut |attributes, base| {
        match (json.tag(), json) {
            _ if args[at].is_null() => return Ok(()),
            (Tag::Array, _) => {}
            (_, Json::Binary(_)) => return refuse("a non-array"),
            (Tag::Object, _) => return refuse("an object"),
            _ => return refuse("a scalar"),
        }
        // Each record is made in an arena of its own, so that only the results add up.
        let mut arena = plimsoll_memory::Arena::new(call.account());
        for object in json.children() {
            call.context.poll()?;
            if object.tag() != Tag::Object {
                let message =
                    format!("argument of {} must be an array of objects", name(call, at, "set"));
                return Err(invalid_parameter(message));
            }
            arena.reset();
            records.push(to_record(&Call { arena: &arena, ..*call }, attributes, base, object)?)?;
        }
        Ok(())
    })?;
    records.into_rows()
}
