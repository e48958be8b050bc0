//! `money`: a word of cents, read and written as in the C locale.

use plimsoll_base::{Error, Result};

use crate::errors::{clip, invalid_syntax, range_error};
use crate::io::{Codec, is_space, receive_word, send_word};
use crate::numeric::{Decimal, Numeric};
use crate::{Call, Datum, Type, Typmod};

pub(crate) const CODEC: Codec = Codec {
    input,
    output: |_, _, value, out| {
        let cents = value.int().unsigned_abs();
        let whole = (cents / 100).to_string();
        out.extend_from_slice(if value.int() < 0 { b"-$" } else { b"$" })?;
        for (index, group) in whole.as_bytes().rchunks(3).rev().enumerate() {
            out.extend_from_slice(if index > 0 { b"," } else { b"" })?;
            out.extend_from_slice(group)?;
        }
        write!(out, ".{:02}", cents % 100)
    },
    receive: receive_word,
    send: send_word,
};

fn input<'a>(_: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let blank = |c: char| c.is_ascii() && is_space(c as u8);
    let past_symbol = |rest: &'a str| {
        let rest = rest.trim_start_matches(blank);
        rest.strip_prefix('$').unwrap_or(rest).trim_start_matches(blank)
    };
    let rest = past_symbol(text);
    let negative = rest.starts_with(['-', '(']);
    let rest = past_symbol(rest.strip_prefix(['-', '(', '+']).unwrap_or(rest));
    let end =
        rest.find(|c: char| !c.is_ascii_digit() && c != ',' && c != '.').unwrap_or(rest.len());
    let (whole, fraction) = rest[..end].split_once('.').unwrap_or((&rest[..end], ""));
    if fraction.contains('.') || !rest[end..].chars().all(|c| blank(c) || ")-+$".contains(c)) {
        return Err(invalid_syntax(ty, text));
    }
    let digits =
        |part: &'a str| part.bytes().filter(u8::is_ascii_digit).map(|digit| i128::from(digit & 15));
    let mills = digits(whole).chain(digits(fraction).chain([0; 3]).take(3));
    let cents = mills
        .fold(0i128, |sum, digit| sum.saturating_mul(10).saturating_add(digit))
        .saturating_add(5)
        / 10;
    let cents = if negative || rest[end..].contains('-') { -cents } else { cents };
    let beyond =
        |_| range_error(format!("value \"{}\" is out of range for type money", clip(text)));
    i64::try_from(cents).map(Datum::Int).map_err(beyond)
}

pub(crate) fn overflow() -> Error {
    range_error("money out of range")
}

pub(crate) fn from_number<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let number = Numeric::of(crate::cast(call, call.arg_types[0], Type::NUMERIC, args[0])?);
    number.mul(&Numeric::Finite(100.into())).to_integer(Type::INT8).map(Datum::Int)
}

pub(crate) fn to_numeric<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Decimal::new(i128::from(args[0].int()).into(), 2).store(call)
}
