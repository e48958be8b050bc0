//! `macaddr` and `macaddr8`, each a word of its six or eight bytes.

use plimsoll_base::Result;

use crate::errors::{invalid_syntax, range_error};
use crate::io::{Codec, trim_space};
use crate::{Call, Datum, Type};

pub(crate) const CODEC: Codec = Codec {
    input: |_, ty, _, text| {
        let read = if ty == Type::MACADDR {
            parse_six(trim_space(text))
        } else {
            parse_eight(trim_space(text))
        };
        read.map(Datum::Int).ok_or_else(|| invalid_syntax(ty, text))
    },
    output: |_, ty, value, out| {
        let bytes = value.int().to_be_bytes();
        let mut bytes = bytes[8 - ty.length() as usize..].iter().enumerate();
        bytes.try_for_each(|(at, byte)| write!(out, "{}{byte:02x}", if at > 0 { ":" } else { "" }))
    },
    receive: |_, ty, wire| {
        let mut word = wire.take(6)?.iter().fold(0, |word, &byte| word << 8 | i64::from(byte));
        if ty == Type::MACADDR8 {
            word = wire.u16().map_or(widen(word), |low| word << 16 | i64::from(low));
        }
        Ok(word.into())
    },
    send: |_, ty, value, out| {
        out.extend_from_slice(&value.int().to_be_bytes()[8 - ty.length() as usize..])
    },
};

fn hex(digits: &str) -> Option<i64> {
    digits.chars().try_fold(0, |word: i64, digit| Some(word << 4 | i64::from(digit.to_digit(16)?)))
}

fn parse_six(text: &str) -> Option<i64> {
    let mark = text.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
    let count = text.split(mark).count();
    let width = match (count, mark) {
        (1, _) | (2 | 6, ':' | '-') | (3, '.' | '-') => 12 / count,
        _ => return None,
    };
    text.split(mark).try_fold(0, |word, group| {
        let fits = group.len() == width || (count, group.len()) == (6, 1);
        Some(word << (4 * width) | hex(group).filter(|_| fits)?)
    })
}

fn parse_eight(mut text: &str) -> Option<i64> {
    let mark = text.chars().find(|c| ":-.".contains(*c)).unwrap_or(':');
    let (mut word, mut count) = (0, 0);
    while !text.is_empty() {
        let (pair, rest) = text.split_at_checked(2)?;
        (word, count) = (word << 8 | hex(pair)?, count + 1);
        text = rest.strip_prefix(mark).unwrap_or(rest);
    }
    (count == 8).then_some(word).or((count == 6).then(|| widen(word)))
}

/// Puts FF and FE in the middle.
pub(crate) fn widen(word: i64) -> i64 {
    (word >> 24) << 40 | 0xFFFE << 24 | word & 0xFF_FFFF
}

pub(crate) fn narrow<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let word = args[0].int();
    if word >> 24 & 0xFFFF != 0xFFFE {
        return Err(range_error("macaddr8 data out of range to convert to macaddr").hint(
            "Only addresses that have FF and FE as values in the 4th and 5th bytes from the left, \
             for example xx:xx:xx:ff:fe:xx:xx:xx, are eligible to be converted from macaddr8 to \
             macaddr.",
        ));
    }
    Ok(((word >> 40 & 0xFF_FFFF) << 24 | word & 0xFF_FFFF).into())
}
