//! Ranges as text and in binary.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::{EMPTY, INCLUSIVE, INFINITE, Range, subtype};
use crate::errors::clip;
use crate::io::{Codec, Wire, send_framed, trim_space};
use crate::record::{take_field, write_field};
use crate::{Call, Context, Datum, Type, Typmod};

pub(crate) const CODEC: Codec = Codec {
    input,
    output,
    receive,
    send: |context, ty, value, out| {
        let range = Range::read(ty, value.bytes());
        out.push(range.flags())?;
        range.finite_values().try_for_each(|value| send_framed(context, range.subtype, value, out))
    },
};

fn input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let malformed = |detail: &str| {
        let message = format!("malformed range literal: \"{}\"", clip(text));
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message).detail(detail)
    };
    let whole = trim_space(text);
    match whole.split_at_checked(5).filter(|it| it.0.eq_ignore_ascii_case("empty")) {
        Some((_, "")) => return Ok(Datum::Bytes(&[EMPTY])),
        Some(_) => return Err(malformed("Junk after \"empty\" key word.")),
        None => {}
    }
    let bound = |rest: &mut &'a str| {
        take_field(call, rest, b",)]")?.ok_or_else(|| malformed("Unexpected end of input."))
    };
    let opened = whole.strip_prefix(['[', '(']);
    let mut rest = opened.ok_or_else(|| malformed("Missing left parenthesis or bracket."))?;
    let lower = bound(&mut rest)?;
    rest = rest.strip_prefix(',').ok_or_else(|| malformed("Missing comma after lower bound."))?;
    let upper = bound(&mut rest)?;
    match rest {
        "]" | ")" => {}
        _ if rest.starts_with(',') => return Err(malformed("Too many commas.")),
        _ => return Err(malformed("Junk after right parenthesis or bracket.")),
    }
    let read = |text: Datum<'a>| match text {
        Datum::Null => Ok(text),
        _ => crate::input(call, subtype(ty), Typmod::NONE, text.str()),
    };
    Range::new(subtype(ty), [read(lower)?, read(upper)?], [whole.starts_with('['), rest == "]"])?
        .store(call)
}

fn output(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let Some([lower, upper]) = Range::read(ty, value.bytes()).bounds else {
        return out.extend_from_slice(b"empty");
    };
    out.push(if lower.inclusive { b'[' } else { b'(' })?;
    write_field(context, subtype(ty), lower.value, out)?;
    out.push(b',')?;
    write_field(context, subtype(ty), upper.value, out)?;
    out.push(if upper.inclusive { b']' } else { b')' })
}

fn receive<'a>(call: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let [flags] = wire.array()?;
    if flags & EMPTY != 0 {
        return Ok(Datum::Bytes(&[EMPTY]));
    }
    let mut values = [Datum::Null; 2];
    for side in (0..2).filter(|side| flags & INFINITE << side == 0) {
        let len = wire.i32()? as usize;
        values[side] = crate::receive(call, subtype(ty), Typmod::NONE, wire.take(len)?)?;
    }
    Range::new(subtype(ty), values, [0, 1].map(|side| flags & INCLUSIVE << side != 0))?.store(call)
}
