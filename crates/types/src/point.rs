//! `point`: two coordinates, stored as little-endian `f64`s.

use plimsoll_base::{Result, SqlState};

use crate::errors::invalid_syntax;
use crate::io::{Codec, trim_space};
use crate::row::chunk;
use crate::{Call, Datum, Type, Typmod, float};

pub(crate) const CODEC: Codec = Codec {
    input,
    output: |context, _, value, out| {
        for (mark, coordinate) in b"(,".iter().zip(coordinates(value)) {
            out.push(*mark)?;
            float::write(context, Type::FLOAT8, coordinate, out)?;
        }
        out.push(b')')
    },
    receive: |call, _, wire| store(call, [wire.array()?, wire.array()?].map(f64::from_be_bytes)),
    send: |_, _, value, out| {
        out.extend_from_slice(coordinates(value).map(f64::to_be_bytes).as_flattened())
    },
};

pub(crate) fn coordinates(point: Datum<'_>) -> [f64; 2] {
    let bytes: [u8; 16] = chunk(point.bytes());
    [0, 8].map(|at| f64::from_le_bytes(chunk(&bytes[at..])))
}

pub(crate) fn store<'a>(call: &Call<'a>, coordinates: [f64; 2]) -> Result<Datum<'a>> {
    call.bytes(coordinates.map(f64::to_le_bytes).as_flattened())
}

fn input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let bare = trim_space(text);
    let pair = bare.strip_prefix('(').map_or(Some(bare), |inner| inner.strip_suffix(')'));
    let (x, y) =
        pair.and_then(|pair| pair.split_once(',')).ok_or_else(|| invalid_syntax(ty, text))?;
    let read = |number| {
        float::parse(Type::FLOAT8, number).map_err(|error| match error.state {
            SqlState::INVALID_TEXT_REPRESENTATION => invalid_syntax(ty, text),
            _ => error,
        })
    };
    store(call, [read(x)?, read(y)?])
}
