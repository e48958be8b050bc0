//! `bit` and `varbit`. A value is its digits as text, which sort as the bits do.

use plimsoll_base::{Error, Result, SqlState};

use crate::errors::{invalid_binary, out_of_range};
use crate::io::{Codec, Wire, write_bytes};
use crate::{Call, Datum, Type, Typmod};

pub(crate) const CODEC: Codec = Codec {
    input,
    output: write_bytes,
    receive,
    send: |_, _, value, out| {
        out.extend_from_slice(&(value.bytes().len() as i32).to_be_bytes())?;
        value
            .bytes()
            .chunks(8)
            .try_for_each(|bits| out.push((word(bits) << (8 - bits.len())) as u8))
    },
};

fn word(bits: &[u8]) -> u64 {
    bits.iter().fold(0, |word, bit| word << 1 | u64::from(bit & 1))
}

/// A string of `len` bits, each of which `is_set` gives by its place.
pub(crate) fn build<'a>(
    call: &Call<'a>,
    len: usize,
    is_set: &dyn Fn(usize) -> bool,
) -> Result<Datum<'a>> {
    let bits = call.arena.filled(len, b'0')?;
    bits.iter_mut().enumerate().for_each(|(at, bit)| *bit += u8::from(is_set(at)));
    Ok(Datum::Bytes(bits))
}

fn input<'a>(call: &Call<'a>, _: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let (digits, radix, kind) = match text.strip_prefix(['x', 'X']) {
        Some(digits) => (digits, 16, "hexadecimal"),
        None => (text.strip_prefix(['b', 'B']).unwrap_or(text), 2, "binary"),
    };
    if let Some(bad) = digits.chars().find(|c| !c.is_digit(radix)) {
        let message = format!("\"{bad}\" is not a valid {kind} digit");
        return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message));
    } else if radix == 2 {
        return Ok(digits.into());
    }
    let digit = |at: usize| char::from(digits.as_bytes()[at]).to_digit(16).unwrap_or(0);
    build(call, 4 * digits.len(), &|at| digit(at / 4) >> (3 - at % 4) & 1 == 1)
}

fn receive<'a>(call: &Call<'a>, _: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let len = usize::try_from(wire.i32()?);
    let len = len.map_err(|_| invalid_binary("invalid length in external bit string"))?;
    let bytes = wire.take(len.div_ceil(8))?;
    build(call, len, &|at| bytes[at / 8] >> (7 - at % 8) & 1 == 1)
}

/// Fits a string to `bit(n)` or `varbit(n)`. Only an explicit cast cuts it or pads it.
pub(crate) fn fit<'a>(
    call: &Call<'a>,
    ty: Type,
    typmod: Typmod,
    explicit: bool,
    bits: &'a [u8],
) -> Result<Datum<'a>> {
    let (len, wanted) = (bits.len(), typmod.0 as usize);
    match ty {
        _ if len == wanted => Ok(Datum::Bytes(bits)),
        Type::VARBIT if explicit || len < wanted => Ok(Datum::Bytes(&bits[..len.min(wanted)])),
        Type::VARBIT => {
            let message = format!("bit string too long for type bit varying({wanted})");
            Err(Error::new(SqlState::STRING_DATA_RIGHT_TRUNCATION, message))
        }
        _ if explicit => build(call, wanted, &|at| bits.get(at) == Some(&b'1')),
        _ => {
            let message = format!("bit string length {len} does not match type bit({wanted})");
            Err(Error::new(SqlState::STRING_DATA_LENGTH_MISMATCH, message))
        }
    }
}

/// The lowest bits of an integer: as many as the second argument says, or one.
pub(crate) fn from_integer<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let len = args.get(1).map(|len| len.int()).filter(|&len| len > 0).unwrap_or(1) as usize;
    build(call, len, &|at| args[0].int() >> (len - 1 - at).min(63) & 1 == 1)
}

pub(crate) fn to_integer<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match (call.result, args[0].bytes()) {
        (Type::INT4, bits) if bits.len() <= 32 => Ok((word(bits) as i32).into()),
        (Type::INT8, bits) if bits.len() <= 64 => Ok((word(bits) as i64).into()),
        (ty, _) => Err(out_of_range(ty)),
    }
}
