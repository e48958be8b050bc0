//! The ways to write dates and intervals that `DateStyle` and `IntervalStyle` can ask for, other
//! than the usual ones.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::interval::Interval;
use super::io::{write_fraction, write_time};
use super::parse::DateOrder;
use super::{Date, MONTHS, SECOND, WEEKDAYS, clock, iso_weekday, split};
use crate::{Locals, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateStyle {
    Iso,
    Sql,
    Postgres,
    German,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IntervalStyle {
    Postgres,
    Iso,
    Verbose,
    Standard,
}

/// A finite date or timestamp.
pub(super) fn write_moment(locals: &Locals, ty: Type, value: i64, out: &mut Buffer) -> Result<()> {
    let zone = locals.zone.borrow();
    let (days, time) = match ty {
        Type::DATE => (value, 0),
        Type::TIMESTAMPTZ => split(zone.to_local(value)),
        _ => split(value),
    };
    let (date, day_first) = (Date::from_days(days), locals.date_order.get() == DateOrder::Dmy);
    let (year, month, day) = (date.era_year(), date.month, date.day);
    let (first, second) = if day_first { (day, month) } else { (month, day) };
    let in_words = locals.date_style.get() == DateStyle::Postgres && ty != Type::DATE;
    match locals.date_style.get() {
        _ if in_words => {
            let (weekday, month) =
                (WEEKDAYS[iso_weekday(days) as usize % 7], MONTHS[month as usize - 1]);
            match day_first {
                true => write!(out, "{weekday:.3} {day:02} {month:.3}"),
                false => write!(out, "{weekday:.3} {month:.3} {day:02}"),
            }
        }
        DateStyle::German => write!(out, "{day:02}.{month:02}.{year:04}"),
        DateStyle::Sql => write!(out, "{first:02}/{second:02}/{year:04}"),
        _ => write!(out, "{first:02}-{second:02}-{year:04}"),
    }?;
    if ty != Type::DATE {
        out.push(b' ')?;
        write_time(time as u64, out)?;
    }
    if in_words {
        write!(out, " {year:04}")?;
    }
    if ty == Type::TIMESTAMPTZ {
        write!(out, " {}", zone.abbreviation_at(value))?;
    }
    if date.year <= 0 { out.extend_from_slice(b" BC") } else { Ok(()) }
}

/// `@ 1 year 2 mons ago`: signs are relative to that of the first part.
pub(super) fn write_verbose(interval: Interval, out: &mut Buffer) -> Result<()> {
    let (months, (hours, minutes, micros)) = (i64::from(interval.months), clock(interval.micros));
    let parts = [
        (months / 12, "year"),
        (months % 12, "mon"),
        (interval.days.into(), "day"),
        (hours, "hour"),
        (minutes, "min"),
    ];
    let sign = parts.iter().map(|it| it.0).find(|&count| count != 0).unwrap_or(micros).signum();
    out.extend_from_slice(if sign == 0 { b"@ 0" } else { b"@" })?;
    for (count, unit) in parts.into_iter().filter(|it| it.0 != 0) {
        write!(out, " {} {unit}{}", count * sign, if count * sign == 1 { "" } else { "s" })?;
    }
    if micros != 0 {
        write!(out, " {}{}", if micros * sign < 0 { "-" } else { "" }, micros.abs() / SECOND)?;
        write_fraction(micros.abs() % SECOND, out)?;
        out.extend_from_slice(if micros.abs() == SECOND { b" sec" } else { b" secs" })?;
    }
    out.extend_from_slice(if sign < 0 { b" ago" } else { b"" })
}

/// `1-2` or `3 4:05:06`, and what the standard cannot say with a sign on each part.
pub(super) fn write_standard(interval: Interval, out: &mut Buffer) -> Result<()> {
    let parts = [i64::from(interval.months), interval.days.into(), interval.micros];
    let [months, days, micros] = parts.map(i64::unsigned_abs);
    let negative = parts.iter().any(|&part| part < 0);
    let mixed = negative && parts.iter().any(|&part| part > 0);
    let signs = parts.map(|part| if part < 0 { '-' } else { '+' });
    if mixed || (months != 0 && (days, micros) != (0, 0)) {
        write!(out, "{}{}-{} {}{days} {}", signs[0], months / 12, months % 12, signs[1], signs[2])?;
    } else {
        out.extend_from_slice(if negative { b"-" } else { b"" })?;
        match (months, days, micros) {
            (0, 0, 0) => return out.push(b'0'),
            (0, 0, _) => {}
            (0, ..) => write!(out, "{days} ")?,
            _ => return write!(out, "{}-{}", months / 12, months % 12),
        }
    }
    let (hours, minutes, micros) = clock(interval.micros);
    write!(out, "{}:{:02}:{:02}", hours.abs(), minutes.abs(), micros.abs() / SECOND)?;
    write_fraction(micros.abs() % SECOND, out)
}
