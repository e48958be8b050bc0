//! `bytea` and `uuid` as text.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use crate::errors::{invalid_parameter, invalid_syntax};
use crate::io::{Codec, write_bytes};
use crate::{Call, Datum};

pub(crate) const BYTEA: Codec = Codec {
    input: |call, _, _, text| match text.strip_prefix("\\x") {
        Some(hex) => from_hex(call, hex),
        None => from_escaped(call, text),
    },
    output: |context, _, value, out| {
        if context.locals().escape_bytea.get() {
            return write_escaped(value.bytes(), |byte| !(b' '..=b'~').contains(&byte), out);
        }
        out.extend_from_slice(b"\\x")?;
        write_hex(value.bytes(), out)
    },
    receive: |_, _, wire| Ok(Datum::Bytes(wire.rest())),
    send: write_bytes,
};

pub(crate) const UUID: Codec = Codec {
    input: |call, ty, _, text| {
        call.bytes(&parse_uuid(text).ok_or_else(|| invalid_syntax(ty, text))?)
    },
    output: |_, _, value, out| {
        let bytes = crate::row::chunk::<16>(value.bytes());
        write_hex(&bytes[..4], out)?;
        [4..6, 6..8, 8..10, 10..16].into_iter().try_for_each(|group| {
            out.push(b'-')?;
            write_hex(&bytes[group], out)
        })
    },
    receive: |_, _, wire| wire.take(16).map(Datum::Bytes),
    send: write_bytes,
};

/// Thirty-two hexadecimal digits, perhaps in braces, and with a hyphen after any four.
fn parse_uuid(text: &str) -> Option<[u8; 16]> {
    let mut rest = text.strip_prefix('{').map_or(Some(text), |inner| inner.strip_suffix('}'))?;
    let mut value = 0u128;
    for group in 0..8 {
        let (digits, after) = rest.split_at_checked(4)?;
        value = digits
            .chars()
            .try_fold(value, |value, digit| Some(value << 4 | u128::from(digit.to_digit(16)?)))?;
        rest = after.strip_prefix('-').filter(|_| group < 7).unwrap_or(after);
    }
    rest.is_empty().then(|| value.to_be_bytes())
}

pub(crate) fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

fn write_hex(bytes: &[u8], out: &mut Buffer) -> Result<()> {
    out.reserve(2 * bytes.len())?.extend(bytes.iter().flat_map(|&byte| hex_digits(byte)));
    Ok(())
}

pub(crate) fn from_hex<'a>(call: &Call<'a>, text: &str) -> Result<Datum<'a>> {
    let digit = |c: char| {
        c.to_digit(16)
            .ok_or_else(|| invalid_parameter(format!("invalid hexadecimal digit: \"{c}\"")))
    };
    let (bytes, mut len, mut chars) = (call.arena.filled(text.len() / 2, 0)?, 0, text.chars());
    while let Some(high) = chars.find(|c| !matches!(c, ' ' | '\n' | '\t' | '\r')) {
        let high = digit(high)?;
        let low = chars
            .next()
            .ok_or_else(|| invalid_parameter("invalid hexadecimal data: odd number of digits"))?;
        bytes[len] = (high << 4 | digit(low)?) as u8;
        len += 1;
    }
    Ok(Datum::Bytes(&bytes[..len]))
}

pub(crate) fn write_escaped(
    bytes: &[u8],
    in_octal: fn(u8) -> bool,
    out: &mut Buffer,
) -> Result<()> {
    bytes.iter().try_for_each(|&byte| match byte {
        b'\\' => out.extend_from_slice(b"\\\\"),
        _ if in_octal(byte) => write!(out, "\\{byte:03o}"),
        _ => out.push(byte),
    })
}

pub(crate) fn from_escaped<'a>(call: &Call<'a>, text: &str) -> Result<Datum<'a>> {
    let (bytes, mut len, mut rest) = (call.arena.filled(text.len(), 0)?, 0, text.as_bytes());
    while let Some(&first) = rest.first() {
        let (byte, taken) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 3) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', b'\\', ..] => (first, 2),
            [b'\\', ..] => {
                return Err(Error::new(
                    SqlState::INVALID_TEXT_REPRESENTATION,
                    "invalid input syntax for type bytea",
                ));
            }
            _ => (first, 1),
        };
        (bytes[len], len, rest) = (byte, len + 1, &rest[taken..]);
    }
    Ok(Datum::Bytes(&bytes[..len]))
}
