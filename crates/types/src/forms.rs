//! Functions that no SQL can name, by which the binder runs another in a special way.
//!
//! A form's last argument is the text that it prints as, which it ignores. Before that, each of
//! these takes the [`reference`] of the function that it runs.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::ChargedVec;

use crate::array::Array;
pub use crate::json::standard as json;
use crate::{
    Attribute, Body, Call, Datum, Function, RowSource, ScalarFn, Type, all_functions, record,
};

/// A number that stands for one of this crate's functions, for as long as the program runs.
pub fn reference(function: &Function) -> Option<i32> {
    all_functions().position(|it| it == function).map(|at| at as i32)
}

/// The function that a form runs, and the arguments before its reference.
fn split<'s, 'a>(args: &'s [Datum<'a>]) -> Result<(&'static Function, &'s [Datum<'a>])> {
    let (given, hidden) = args.split_at(args.len() - 2);
    let function = all_functions().nth(hidden[0].int() as usize);
    Ok((function.ok_or_else(|| Error::internal("a form names no function"))?, given))
}

const fn form(name: &'static str, body: ScalarFn) -> Function {
    Function::scalar(name, &[Type::ANY], Type::ANY, body).variadic().lenient()
}

/// Runs a function under a collation whose only letters are ASCII's.
pub static IN_ASCII: Function = form("collate", |call, args| {
    let (function, args) = split(args)?;
    let letters = &call.context.locals().ascii_letters;
    letters.set(true);
    let result = function.call(call, args);
    letters.set(false);
    result
});

/// Runs a function with the elements of the last argument in its place: VARIADIC.
pub static VARIADIC: Function = form("variadic", spread).stable();

fn spread<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (function, args) = split(args)?;
    let fixed = args.len() - 1;
    let element = call.arg_types[fixed].element().unwrap_or(Type::TEXT);
    let mut values = ChargedVec::new(call.account());
    values.extend_from_slice(&args[..fixed])?;
    match args[fixed] {
        Datum::Null if function.name == "format" => {}
        Datum::Null => return Ok(Datum::Null),
        array => Array::parse(element, array.bytes())?.iter().try_for_each(|it| values.push(it))?,
    }
    let arg_types = call.arena.filled(values.len(), element)?;
    arg_types[..fixed].copy_from_slice(&call.arg_types[..fixed]);
    function.call(&Call { arg_types, ..*call }, &values)
}

/// Fails unless a record has the fields that a column definition list promised.
fn check_fields(value: Datum<'_>, promised: &[Type]) -> Result<()> {
    let fields = || record::fields(value.bytes());
    let count = fields().count();
    let detail = match fields().zip(promised).enumerate().find(|(_, (field, ty))| field.ty != **ty)
    {
        _ if value.is_null() => return Ok(()),
        _ if count != promised.len() => {
            let plural = if count == 1 { "" } else { "s" };
            format!(
                "Returned row contains {count} attribute{plural}, but query expects {}.",
                promised.len()
            )
        }
        Some((at, (field, ty))) => {
            format!(
                "Returned type {} at ordinal position {}, but query expects {ty}.",
                field.ty,
                at + 1
            )
        }
        None => return Ok(()),
    };
    let message = "function return row and query-specified return row do not match";
    Err(Error::new(SqlState::DATATYPE_MISMATCH, message).detail(detail))
}

fn promised(attributes: Datum<'_>) -> Vec<Type> {
    Attribute::list(attributes).iter().map(|it| it.ty).collect()
}

/// A record, if it has the attributes that come next, as [`Attribute::to_datum`] makes them.
pub static CHECKED_RECORD: Function =
    form("record", |_, args| check_fields(args[0], &promised(args[1])).map(|()| args[0]));

/// Runs a function that returns a set of records, and gives their fields as columns. Between the
/// function's arguments and its reference come the attributes that are expected.
pub static COLUMNS: Function =
    Function::rows("columns", &[Type::ANY], Type::RECORD, |call, args| {
        let (function, args) = split(args)?;
        let (args, attributes) = args.split_at(args.len() - 1);
        let records = match function.body {
            Body::Rows(start) if !(function.strict && args.contains(&Datum::Null)) => {
                Some(start(call, args)?)
            }
            _ => None,
        };
        Ok(Box::new(Columns { records, promised: promised(attributes[0]) }))
    })
    .variadic()
    .lenient()
    .stable();

struct Columns {
    records: Option<Box<dyn RowSource>>,
    promised: Vec<Type>,
}

impl RowSource for Columns {
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        let mut next = [Datum::Null];
        if !self.records.as_mut().map_or(Ok(false), |it| it.next_row(call, &mut next))? {
            return Ok(false);
        }
        check_fields(next[0], &self.promised)?;
        let mut fields = record::fields(next[0].bytes());
        row.fill_with(|| fields.next().map(|field| field.value).into());
        Ok(true)
    }
}
