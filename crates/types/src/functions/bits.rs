//! Functions and operators on bit strings. Most are those of text.

use plimsoll_base::{Error, Result, SqlState};

use super::aggregates::kept;
use super::string::{join, octets, overlay, position, substring};
use super::{aggregate, scalar};
use crate::array::subscript_error;
use crate::bits::{build, from_integer};
use crate::errors::invalid_parameter;
use crate::{AggState, Call, Datum, Function};

/// An operation's name, and what it makes of two digits.
type Logic = (&'static str, fn(u8, u8) -> u8);

const AND: Logic = ("AND", |a, b| a & b);
const OR: Logic = ("OR", |a, b| a | b);
const XOR: Logic = ("XOR", |a, b| a ^ b | b'0');

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("&"(BIT, BIT) -> BIT, |call, args| bitwise(call, args, AND)),
    scalar!("|"(BIT, BIT) -> BIT, |call, args| bitwise(call, args, OR)),
    scalar!("#"(BIT, BIT) -> BIT, |call, args| bitwise(call, args, XOR)),
    scalar!("~"(BIT) -> BIT, |call, args| build(call, args[0].bytes().len(), &|at| args[0].bytes()[at] == b'0')),
    scalar!("<<"(BIT, INT4) -> BIT, |call, args| shift(call, args[0], args[1].int())),
    scalar!(">>"(BIT, INT4) -> BIT, |call, args| shift(call, args[0], -args[1].int())),
    scalar!("||"(VARBIT, VARBIT) -> VARBIT, |call, args| join(call, &[args[0].bytes(), args[1].bytes()])),
    scalar!("bit"(INT4, INT4) -> BIT, from_integer),
    scalar!("bit"(INT8, INT4) -> BIT, from_integer),
    scalar!("length"(BIT) -> INT4, octets),
    scalar!("bit_length"(BIT) -> INT4, octets),
    scalar!("octet_length"(BIT) -> INT4, |_, args| Ok(Datum::Int(args[0].bytes().len().div_ceil(8) as i64))),
    scalar!("bit_count"(BIT) -> INT8, |_, args| Ok(Datum::Int(args[0].str().matches('1').count() as i64))),
    scalar!("substring"(BIT, INT4, INT4) -> BIT, substring).optional(1),
    scalar!("overlay"(BIT, BIT, INT4, INT4) -> BIT, overlay).optional(1),
    scalar!("position"(BIT, BIT) -> INT4, |call, args| match args[0].bytes() {
        [] => Ok(Datum::Int(0)),
        _ => position(call, args),
    }),
    scalar!("get_bit"(BIT, INT4) -> INT4, |_, args| Ok((args[0].bytes()[index(args)?] & 1).into())),
    scalar!("set_bit"(BIT, INT4, INT4) -> BIT, set_bit),
    aggregate!("bit_and"(BIT) -> BIT, |call, state, args| fold(call, state, args[0], AND), kept),
    aggregate!("bit_or"(BIT) -> BIT, |call, state, args| fold(call, state, args[0], OR), kept),
    aggregate!("bit_xor"(BIT) -> BIT, |call, state, args| fold(call, state, args[0], XOR), kept),
];

fn combine(into: &mut [u8], other: &[u8], (name, digit): Logic) -> Result<()> {
    if into.len() != other.len() {
        let message = format!("cannot {name} bit strings of different sizes");
        return Err(Error::new(SqlState::STRING_DATA_LENGTH_MISMATCH, message));
    }
    into.iter_mut().zip(other).for_each(|(a, &b)| *a = digit(*a, b));
    Ok(())
}

fn bitwise<'a>(call: &Call<'a>, args: &[Datum<'a>], logic: Logic) -> Result<Datum<'a>> {
    let result = call.arena.copy_slice(args[0].bytes())?;
    combine(result, args[1].bytes(), logic)?;
    Ok(Datum::Bytes(result))
}

fn fold(call: &Call<'_>, state: &mut AggState, value: Datum<'_>, logic: Logic) -> Result<()> {
    state.count += 1;
    match state.count {
        1 => state.buffer(call).extend_from_slice(value.bytes()),
        _ => combine(state.buffer(call), value.bytes(), logic),
    }
}

fn shift<'a>(call: &Call<'a>, value: Datum<'_>, left: i64) -> Result<Datum<'a>> {
    let bits = value.bytes();
    build(call, bits.len(), &|at| bits.get((at as i64 + left) as usize) == Some(&b'1'))
}

fn index(args: &[Datum<'_>]) -> Result<usize> {
    let (at, len) = (args[1].int(), args[0].bytes().len() as i64);
    let beyond = || subscript_error(format!("bit index {at} out of valid range (0..{})", len - 1));
    if (0..len).contains(&at) { Ok(at as usize) } else { Err(beyond()) }
}

fn set_bit<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (at, bit @ 0..=1) = (index(args)?, args[2].int()) else {
        return Err(invalid_parameter("new bit must be 0 or 1"));
    };
    let bits = call.arena.copy_slice(args[0].bytes())?;
    bits[at] = b'0' + bit as u8;
    Ok(Datum::Bytes(bits))
}
