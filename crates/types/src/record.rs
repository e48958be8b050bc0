//! Values of composite types and of the anonymous type `record`, which describe themselves.
//!
//! The first byte is the depth of nesting, which is bounded so that walking a record needs no
//! check of the stack. Each field is then five bytes of its type's code, a byte of length and its name,
//! and its value in the form of an array's element.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Buffer};

use crate::array::{Array, element_size, put_element, take_element, writer};
use crate::errors::{MAX_VALUE, too_large};
use crate::io::{Codec, is_space, send_framed};
use crate::row::chunk;
use crate::text::truncate_name;
use crate::{Call, Context, Datum, Type};

const MAX_DEPTH: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Field<'a> {
    /// Empty for a field of `ROW(...)`, which is then called `f1`, `f2` and so on.
    pub name: &'a str,
    pub ty: Type,
    pub value: Datum<'a>,
}

/// A record of `fields`, which are walked twice.
pub fn build<'a, 'f>(
    arena: &'a Arena,
    fields: impl Iterator<Item = Field<'f>> + Clone,
) -> Result<Datum<'a>> {
    let (mut size, mut depth) = (1, 0);
    let depth_of = |record: Datum<'_>| record.bytes().first().copied().unwrap_or(0);
    for Field { name, ty, value } in fields.clone() {
        size += 6 + truncate_name(name).len() + element_size(ty.repr(), value);
        if ty.is_record() {
            depth = depth.max(depth_of(value));
        } else if ty.element().is_some_and(Type::is_record) && !value.is_null() {
            depth = Array::parse(Type::RECORD, value.bytes())?
                .iter()
                .map(depth_of)
                .fold(depth, u8::max);
        }
    }
    if depth >= MAX_DEPTH {
        return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, "records are nested too deeply"));
    } else if size > MAX_VALUE {
        return Err(too_large("record"));
    }
    let bytes = arena.filled(size, depth + 1)?;
    let mut put = writer(&mut bytes[1..]);
    for Field { name, ty, value } in fields {
        let name = truncate_name(name);
        put(&ty.code().to_le_bytes()[..5]);
        put(&[name.len() as u8]);
        put(name.as_bytes());
        put_element(ty.repr(), value, &mut put);
    }
    drop(put);
    Ok(Datum::Bytes(bytes))
}

pub fn fields(record: &[u8]) -> impl Iterator<Item = Field<'_>> + Clone {
    let mut rest = record.get(1..).unwrap_or_default();
    std::iter::from_fn(move || {
        let header = rest.split_off(..6)?;
        let ty = Type::from_code(
            u64::from(header[4]) << 32 | u64::from(u32::from_le_bytes(chunk(header))),
        )?;
        let name = Datum::Bytes(rest.split_off(..usize::from(header[5]))?).str();
        Some(Field { name, ty, value: take_element(ty.repr(), &mut rest)? })
    })
}

pub(crate) const CODEC: Codec =
    Codec { input: |_, _, _, _| Err(no_input()), output, receive: |_, _, _| Err(no_input()), send };

fn no_input() -> Error {
    let message = "input of anonymous composite types is not implemented";
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}

fn output(context: &dyn Context, _: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    out.push(b'(')?;
    for (index, field) in fields(value.bytes()).enumerate() {
        out.extend_from_slice(if index > 0 { b"," } else { b"" })?;
        write_field(context, field.ty, field.value, out)?;
    }
    out.push(b')')
}

/// Appends a record's field or a range's bound, in quotes if it needs them. NULL is nothing.
pub(crate) fn write_field(
    context: &dyn Context,
    ty: Type,
    value: Datum<'_>,
    out: &mut Buffer,
) -> Result<()> {
    if value.is_null() {
        return Ok(());
    }
    let start = out.len();
    crate::output(context, ty, value, out)?;
    if out.len() > start
        && !out[start..].iter().any(|&byte| b"\"\\(),".contains(&byte) || is_space(byte))
    {
        return Ok(());
    }
    let mut word = Buffer::new(out.account());
    word.extend_from_slice(&out[start..])?;
    out.truncate(start);
    out.push(b'"')?;
    for &byte in word.iter() {
        out.extend_from_slice(&[byte; 2][..1 + usize::from(matches!(byte, b'"' | b'\\'))])?;
    }
    out.push(b'"')
}

/// Takes the text of a field, which one of `ends` follows. `None` if the text ends first.
pub(crate) fn take_field<'a>(
    call: &Call<'a>,
    rest: &mut &str,
    ends: &[u8],
) -> Result<Option<Datum<'a>>> {
    let (mut text, mut at, mut quoted) = (call.buffer(), 0, false);
    loop {
        at += match rest.as_bytes()[at..] {
            [] => return Ok(None),
            [byte, ..] if !quoted && ends.contains(&byte) => break,
            [b'\\', byte, ..] => text.push(byte).map(|()| 2)?,
            [b'"', b'"', ..] if quoted => text.push(b'"').map(|()| 2)?,
            [b'"', ..] => {
                quoted = !quoted;
                1
            }
            [byte, ..] => text.push(byte).map(|()| 1)?,
        };
    }
    *rest = &rest[at..];
    Ok(Some(if at == 0 { Datum::Null } else { call.bytes(&text)? }))
}

fn send(context: &dyn Context, _: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    out.extend_from_slice(&(fields(value.bytes()).count() as i32).to_be_bytes())?;
    fields(value.bytes()).try_for_each(|field| {
        out.extend_from_slice(&field.ty.oid().0.to_be_bytes())?;
        send_framed(context, field.ty, field.value, out)
    })
}
