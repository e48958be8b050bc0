//! Dates, times, timestamps and intervals, in the proleptic Gregorian calendar.
//!
//! Dates count days and timestamps microseconds from 2000-01-01; the ends of their integer ranges
//! are the infinities. Years are astronomical here: year 0 is 1 BC.

pub(crate) mod interval;
pub(crate) mod interval_io;
pub(crate) mod io;
mod lex;
pub(crate) mod parse;
mod styles;
pub(crate) mod timetz;
pub(crate) mod units;
pub(crate) mod zone;

use plimsoll_base::{Error, Result, SqlState};

use crate::{Context, Type};

pub(crate) use styles::{DateStyle, IntervalStyle};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The Julian day of 2000-01-01. Julian day 0 is the first date.
pub(crate) const JULIAN_2000: i64 = 2_451_545;
pub(crate) const UNIX_EPOCH_DAY: i64 = -10_957;
const END_DATE: i64 = 2_145_031_949;
const END_TIMESTAMP: i64 = 9_223_371_331_200_000_000;

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

/// Days in 400 years, after which the calendar repeats.
pub(crate) const ERA: i64 = 146_097;

impl Date {
    // Both conversions count years from March, which puts the leap day last.
    pub fn from_days(days: i64) -> Self {
        let (era, day) = ((days - 60).div_euclid(ERA), (days - 60).rem_euclid(ERA));
        let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
        let day = day - (365 * year + year / 4 - year / 100);
        let month = (5 * day + 2) / 153;
        Self {
            year: 2000 + 400 * era + year + month / 10,
            month: (month + 2) % 12 + 1,
            day: day - (153 * month + 2) / 5 + 1,
        }
    }

    pub fn days(self) -> i64 {
        let year = self.year - 2000 - i64::from(self.month <= 2);
        let before_year =
            365 * year + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
        before_year + (153 * ((self.month + 9) % 12) + 2) / 5 + self.day + 59
    }

    pub fn new_year(year: i64) -> Self {
        Self { year, month: 1, day: 1 }
    }

    pub fn days_in_month(self) -> i64 {
        match self.month {
            2 => {
                28 + i64::from(self.year % 4 == 0 && (self.year % 100 != 0 || self.year % 400 == 0))
            }
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    pub fn is_valid(self) -> bool {
        (1..=12).contains(&self.month) && (1..=self.days_in_month()).contains(&self.day)
    }

    pub fn day_of_year(self) -> i64 {
        self.days() - Self::new_year(self.year).days() + 1
    }

    /// The year as it is written, without its era.
    pub fn era_year(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }
}

/// From 1 for Monday to 7 for Sunday.
pub(crate) fn iso_weekday(days: i64) -> i64 {
    (days + 5).rem_euclid(7) + 1
}

/// The ISO 8601 year and week of a day.
pub(crate) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Date::from_days(days + 4 - iso_weekday(days));
    (thursday.year, (thursday.day_of_year() - 1) / 7 + 1)
}

/// The day, and the time within it.
#[inline]
pub(crate) fn split(timestamp: i64) -> (i64, i64) {
    (timestamp.div_euclid(DAY), timestamp.rem_euclid(DAY))
}

/// Hours, minutes and microseconds, all of one sign.
pub(crate) fn clock(time: i64) -> (i64, i64, i64) {
    (time / HOUR, time % HOUR / MINUTE, time % MINUTE)
}

/// 1 or -1 for an infinite date or timestamp, else 0.
#[inline]
pub(crate) fn infinite_sign(ty: Type, value: i64) -> i32 {
    i32::from(value == infinity(ty, 1)) - i32::from(value == infinity(ty, -1))
}

#[inline]
pub(crate) fn infinity(ty: Type, sign: i32) -> i64 {
    match (ty, sign > 0) {
        (Type::DATE, true) => i32::MAX.into(),
        (Type::DATE, false) => i32::MIN.into(),
        (_, true) => i64::MAX,
        (_, false) => i64::MIN,
    }
}

#[cold]
pub(crate) fn field_overflow(message: impl Into<String>) -> Error {
    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, message)
}

#[cold]
pub(crate) fn timestamp_overflow() -> Error {
    field_overflow("timestamp out of range")
}

pub(crate) fn valid_date(days: i64) -> Option<i64> {
    (-JULIAN_2000..END_DATE).contains(&days).then_some(days)
}

#[inline]
pub(crate) fn valid_timestamp(timestamp: Option<i64>) -> Result<i64> {
    timestamp
        .filter(|value| (-JULIAN_2000 * DAY..END_TIMESTAMP).contains(value))
        .ok_or_else(timestamp_overflow)
}

/// A day and a time as one number, which may yet be out of range.
pub(crate) fn join(days: i64, time: i64) -> Option<i64> {
    days.checked_mul(DAY)?.checked_add(time)
}

/// Rounds microseconds to `precision` digits of a second, halves away from zero.
pub(crate) fn round_micros(micros: i64, precision: i32) -> Option<i64> {
    let unit = 10i64.pow(6 - precision.clamp(0, 6) as u32);
    Some(micros.checked_add(unit / 2 * micros.signum())? / unit * unit)
}

/// Converts a date or a timestamp to another of those types, in the session's time zone.
pub(crate) fn convert(context: &dyn Context, from: Type, to: Type, value: i64) -> Result<i64> {
    let sign = infinite_sign(from, value);
    if sign != 0 {
        return Ok(infinity(to, sign));
    }
    let zone = context.locals().zone.borrow();
    let local = match from {
        Type::DATE => valid_timestamp(join(value, 0))
            .map_err(|_| field_overflow("date out of range for timestamp"))?,
        Type::TIMESTAMPTZ => zone.to_local(value),
        _ => value,
    };
    match to {
        Type::DATE => Ok(split(local).0),
        Type::TIME => Ok(split(local).1),
        Type::TIMESTAMPTZ => valid_timestamp(Some(zone.to_utc(local))),
        _ => valid_timestamp(Some(local)),
    }
}
