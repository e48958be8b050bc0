//! Composite types: records whose fields the catalog names and types.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, ChargedVec};
use serde::{Deserialize, Serialize};

use crate::errors::{clip, invalid_binary};
use crate::io::{Codec, Wire, trim_space};
use crate::record::{self, Field, take_field};
use crate::{Call, Datum, Type, Typmod, apply_typmod, cast, user};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub ty: Type,
    pub typmod: Typmod,
}

impl Attribute {
    /// A list of attributes as a `record`, by which a plan hands it to a function.
    pub fn to_datum<'a>(attributes: &[Self], arena: &'a Arena) -> Result<Datum<'a>> {
        let fields = attributes.iter().flat_map(|it| {
            [
                Field { name: &it.name, ty: Type::INT8, value: Datum::Int(it.ty.code() as i64) },
                Field { name: "", ty: Type::INT4, value: it.typmod.0.into() },
            ]
        });
        record::build(arena, fields)
    }

    /// Reads what [`to_datum`](Self::to_datum) made.
    pub(crate) fn list(value: Datum<'_>) -> Vec<Self> {
        let mut fields = record::fields(value.bytes());
        let next = || {
            let (first, typmod) = (fields.next()?, Typmod(fields.next()?.value.int() as i32));
            Some(Self {
                name: first.name.into(),
                ty: Type::from_code(first.value.int() as u64)?,
                typmod,
            })
        };
        std::iter::from_fn(next).collect()
    }
}

/// A record of `attributes`, whose values `value` gives in order.
pub(crate) fn build<'a>(
    call: &Call<'a>,
    attributes: &[Attribute],
    value: &mut dyn FnMut(usize, &Attribute) -> Result<Datum<'a>>,
) -> Result<Datum<'a>> {
    call.account().check_stack()?;
    let mut fields = ChargedVec::with_capacity(call.account(), attributes.len())?;
    for (index, it) in attributes.iter().enumerate() {
        fields.push(Field { name: &it.name, ty: it.ty, value: value(index, it)? })?;
    }
    record::build(call.arena, fields.iter().copied())
}

pub(crate) const CODEC: Codec = Codec { input, receive, ..record::CODEC };

fn input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let malformed = |detail: &str| {
        let message = format!("malformed record literal: \"{}\"", clip(text));
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message).detail(detail)
    };
    let opened = trim_space(text).strip_prefix('(');
    let mut rest = opened.ok_or_else(|| malformed("Missing left parenthesis."))?;
    let value = build(call, user::load(call.context, ty)?.shape.attributes(), &mut |index, it| {
        if index > 0 {
            rest = rest.strip_prefix(',').ok_or_else(|| malformed("Too few columns."))?;
        }
        match take_field(call, &mut rest, b",)")? {
            None => Err(malformed("Unexpected end of input.")),
            Some(Datum::Null) => Ok(Datum::Null),
            Some(text) => crate::input(call, it.ty, it.typmod, text.str()),
        }
    })?;
    match rest.strip_prefix(')') {
        Some("") => Ok(value),
        Some(_) => Err(malformed("Junk after right parenthesis.")),
        None => Err(malformed("Too many columns.")),
    }
}

fn receive<'a>(call: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let mismatch = |message: String| Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    let (loaded, count) = (user::load(call.context, ty)?, wire.i32()?);
    let attributes = loaded.shape.attributes();
    if count as usize != attributes.len() {
        return mismatch(format!(
            "wrong number of columns: {count}, expected {}",
            attributes.len()
        ));
    }
    build(call, attributes, &mut |index, it| match (wire.i32()? as u32, wire.i32()?) {
        (oid, _) if oid != it.ty.oid().0 => mismatch(format!(
            "binary data has type {oid} instead of expected {} ({}) in record column {}",
            it.ty.oid(),
            it.ty,
            index + 1
        )),
        (_, -1) => Ok(Datum::Null),
        (_, len) => {
            let bytes = wire
                .take(len as usize)
                .map_err(|_| invalid_binary("insufficient data left in message"))?;
            crate::receive(call, it.ty, it.typmod, bytes)
        }
    })
}

/// The error for a record with `given` fields that is to be a `ty` of `wanted`, if they differ.
pub fn check_field_count(ty: impl std::fmt::Display, given: usize, wanted: usize) -> Result<()> {
    if given == wanted {
        return Ok(());
    }
    Err(Error::new(SqlState::CANNOT_COERCE, format!("cannot cast type record to {ty}"))
        .detail(format!("Input has too {} columns.", if given < wanted { "few" } else { "many" })))
}

/// The cast of a record whose fields the planner does not know.
pub(crate) fn from_record<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (loaded, mut fields) =
        (user::load(call.context, call.result)?, record::fields(args[0].bytes()));
    check_field_count(call.result, fields.clone().count(), loaded.shape.attributes().len())?;
    build(call, loaded.shape.attributes(), &mut |_, it| match fields.next() {
        Some(field) => {
            apply_typmod(call, it.ty, it.typmod, false, cast(call, field.ty, it.ty, field.value)?)
        }
        None => Ok(Datum::Null),
    })
}
