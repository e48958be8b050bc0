//! Dates, times and timestamps as text, in the ISO style, and in binary.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::parse::{Moment, moment};
use super::zone::format_offset;
use super::{
    DAY, Date, SECOND, clock, field_overflow, infinite_sign, infinity, join, round_micros, split,
    valid_date, valid_timestamp,
};
use crate::errors::clip;
use crate::io::{Codec, Wire, receive_word, send_word};
use crate::{Call, Context, Datum, Type, Typmod};

pub(crate) const CODEC: Codec = Codec {
    input,
    output: |context, ty, value, out| write(context, ty, value.int(), Style::Sql, out),
    receive,
    send: send_word,
};

fn input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let short_name = ty.name().trim_end_matches("tz");
    let read = moment(call.context, text, ty == Type::TIME).map_err(|fault| match ty {
        Type::TIMESTAMPTZ => fault.report(&ty.to_string(), text),
        _ => fault.report(short_name, text),
    })?;
    let (days, time, zone) = match read {
        Moment::Infinite(sign) => return Ok(infinity(ty, sign).into()),
        Moment::At { days, time, zone } => (days, time, zone),
    };
    let value = match ty {
        Type::DATE => valid_date(days),
        Type::TIME => Some(time),
        Type::TIMESTAMP => valid_timestamp(join(days, time)).ok(),
        _ => {
            let own = call.context.locals().zone.borrow();
            valid_timestamp(
                join(days, time).map(|local| zone.as_ref().unwrap_or(&own).to_utc(local)),
            )
            .ok()
        }
    };
    value
        .map(Datum::Int)
        .ok_or_else(|| field_overflow(format!("{short_name} out of range: \"{}\"", clip(text))))
}

fn receive<'a>(call: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let value = receive_word(call, ty, wire)?;
    match (ty, value.int()) {
        (Type::TIME, 0..=DAY) => Ok(value),
        (Type::TIME, _) => Err(field_overflow("time out of range")),
        (_, word) if infinite_sign(ty, word) != 0 => Ok(value),
        (Type::DATE, days) => {
            valid_date(days).map(Datum::Int).ok_or_else(|| field_overflow("date out of range"))
        }
        (_, word) => valid_timestamp(Some(word)).map(Datum::Int),
    }
}

/// Rounds a time or timestamp to the precision of its modifier.
pub(crate) fn fit(ty: Type, typmod: Typmod, value: i64) -> i64 {
    if infinite_sign(ty, value) != 0 {
        value
    } else {
        round_micros(value, typmod.0).unwrap_or(value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Sql,
    /// With a `T`, and minutes in every offset.
    Json,
}

pub(crate) fn write(
    context: &dyn Context,
    ty: Type,
    value: i64,
    style: Style,
    out: &mut Buffer,
) -> Result<()> {
    match (ty, infinite_sign(ty, value)) {
        (Type::TIME, _) => return write_time(value as u64, out),
        (_, 1) => return out.extend_from_slice(b"infinity"),
        (_, -1) => return out.extend_from_slice(b"-infinity"),
        _ => {}
    }
    if style == Style::Sql && context.locals().date_style.get() != super::DateStyle::Iso {
        return super::styles::write_moment(context.locals(), ty, value, out);
    }
    let offset =
        if ty == Type::TIMESTAMPTZ { context.locals().zone.borrow().offset_at(value) } else { 0 };
    let (days, time) =
        if ty == Type::DATE { (value, 0) } else { split(value.saturating_add(offset * SECOND)) };
    let date = Date::from_days(days);
    match date.era_year() {
        year @ ..10_000 => {
            out.extend_from_slice([pair(year / 100), pair(year % 100)].as_flattened())?
        }
        year => write!(out, "{year}")?,
    }
    let ([m0, m1], [d0, d1]) = (pair(date.month), pair(date.day));
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1])?;
    if ty != Type::DATE {
        out.push(if style == Style::Json { b'T' } else { b' ' })?;
        write_time(time as u64, out)?;
    }
    match (ty, style, offset) {
        (Type::TIMESTAMPTZ, Style::Sql, 0) => out.extend_from_slice(b"+00")?,
        (Type::TIMESTAMPTZ, ..) => {
            out.extend_from_slice(format_offset(offset, 1 + style as usize).as_bytes())?
        }
        _ => {}
    }
    if date.year <= 0 { out.extend_from_slice(b" BC") } else { Ok(()) }
}

fn pair(value: i64) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

/// `hh:mm:ss`, and any fraction. The hours may run past a day.
pub(super) fn write_time(micros: u64, out: &mut Buffer) -> Result<()> {
    const HOUR: u64 = super::HOUR as u64;
    match micros / HOUR {
        hours @ ..100 => out.extend_from_slice(&pair(hours as i64))?,
        hours => write!(out, "{hours}")?,
    }
    let (_, minutes, micros) = clock((micros % HOUR) as i64);
    let ([m0, m1], [s0, s1]) = (pair(minutes), pair(micros / SECOND));
    out.extend_from_slice(&[b':', m0, m1, b':', s0, s1])?;
    write_fraction(micros % SECOND, out)
}

/// The point and the digits of a fraction of a second, unless it is zero.
pub(super) fn write_fraction(micros: i64, out: &mut Buffer) -> Result<()> {
    let digits = [pair(micros / 10_000), pair(micros / 100 % 100), pair(micros % 100)];
    let Some(last) = digits.as_flattened().iter().rposition(|&digit| digit != b'0') else {
        return Ok(());
    };
    out.push(b'.')?;
    out.extend_from_slice(&digits.as_flattened()[..=last])
}
