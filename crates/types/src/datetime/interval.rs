//! Intervals and their arithmetic.
//!
//! One is stored as its microseconds, days and months, little-endian.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Arena;

use super::zone::Zone;
use super::{
    DAY, Date, HOUR, MINUTE, SECOND, field_overflow, infinite_sign, infinity, join, round_micros,
    split, timestamp_overflow, valid_timestamp,
};
use crate::errors::division_by_zero;
use crate::names::{interval_field as field, interval_typmod};
use crate::row::chunk;
use crate::{Datum, Type, Typmod};

/// A span of time in three parts, because months and days vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

#[cold]
pub(crate) fn overflow() -> Error {
    field_overflow("interval out of range")
}

impl Interval {
    pub fn from_datum(value: Datum<'_>) -> Self {
        let bytes: [u8; 16] = chunk(value.bytes());
        Self {
            micros: i64::from_le_bytes(chunk(&bytes)),
            days: i32::from_le_bytes(chunk(&bytes[8..])),
            months: i32::from_le_bytes(chunk(&bytes[12..])),
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        let high = u128::from(self.months as u32) << 32 | u128::from(self.days as u32);
        (high << 64 | u128::from(self.micros as u64)).to_le_bytes()
    }

    pub fn to_datum(self, arena: &Arena) -> Result<Datum<'_>> {
        Ok(Datum::Bytes(arena.alloc(self.to_bytes())?))
    }

    /// Its length in microseconds, with months of 30 days: what intervals are compared by.
    pub fn span(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY)
            + i128::from(self.micros)
    }

    pub(crate) fn of_micros(micros: i64) -> Self {
        Self { months: 0, days: 0, micros }
    }

    pub(crate) fn infinity(sign: i32) -> Self {
        let extreme = if sign > 0 { i32::MAX } else { i32::MIN };
        Self { months: extreme, days: extreme, micros: infinity(Type::TIMESTAMP, sign) }
    }

    /// 1 or -1 if it is infinite, else 0.
    pub(crate) fn infinite_sign(self) -> i32 {
        i32::from(self == Self::infinity(1)) - i32::from(self == Self::infinity(-1))
    }

    /// A finite interval, if the parts fit.
    pub(crate) fn checked(months: i64, days: i64, micros: i128) -> Result<Self> {
        let parts = || {
            Some(Self {
                months: months.try_into().ok()?,
                days: days.try_into().ok()?,
                micros: micros.try_into().ok()?,
            })
        };
        parts().filter(|interval| interval.infinite_sign() == 0).ok_or_else(overflow)
    }

    fn wide(self) -> (i64, i64, i128) {
        (self.months.into(), self.days.into(), self.micros.into())
    }

    pub(crate) fn negated(self) -> Result<Self> {
        match (self.infinite_sign(), self.wide()) {
            (0, (months, days, micros)) => Self::checked(-months, -days, -micros),
            (sign, _) => Ok(Self::infinity(-sign)),
        }
    }

    /// Adds `other` times `sign`, which is 1 or -1.
    pub(crate) fn plus(self, other: Self, sign: i32) -> Result<Self> {
        let (a, b, times) = (self.wide(), other.wide(), i64::from(sign));
        match (self.infinite_sign(), other.infinite_sign() * sign) {
            (0, 0) => {
                Self::checked(a.0 + b.0 * times, a.1 + b.1 * times, a.2 + b.2 * i128::from(sign))
            }
            (first, second) if first + second == 0 => Err(overflow()),
            (first, second) => Ok(Self::infinity(first + second)),
        }
    }

    pub(crate) fn times(self, factor: f64) -> Result<Self> {
        if self.infinite_sign() == 0 && factor.is_finite() {
            return self.scaled(|part| part * factor);
        }
        match self.span().signum() as f64 * factor {
            sign if sign.is_nan() || sign == 0.0 => Err(overflow()),
            sign => Ok(Self::infinity(sign.signum() as i32)),
        }
    }

    pub(crate) fn divided(self, divisor: f64) -> Result<Self> {
        match self.infinite_sign() {
            _ if divisor == 0.0 => Err(division_by_zero()),
            0 => self.scaled(|part| part / divisor),
            sign if divisor.is_finite() => Ok(Self::infinity(sign * divisor.signum() as i32)),
            _ => Err(overflow()),
        }
    }

    /// Fractions of months become days, and fractions of days become time, never the reverse.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let to_micro = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spilled_days = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled_days - spilled_days.trunc()) * 86_400.0);
        let carried = (seconds / 86_400.0).trunc();
        let micros = (scale(self.micros as f64) + (seconds - carried * 86_400.0) * SECOND as f64)
            .round_ties_even();
        if !micros.is_finite() {
            return Err(overflow());
        }
        Self::checked(
            months as i64,
            (days.trunc() + carried + spilled_days.trunc()) as i64,
            micros as i128,
        )
    }

    /// Carries whole days out of the time, whole months out of the days, or both, and gives the
    /// parts concerned one sign.
    pub(crate) fn justified(self, hours: bool, days: bool) -> Result<Self> {
        let ((months, whole_days, micros), day) = (self.wide(), i128::from(DAY));
        match (hours, days) {
            _ if self.infinite_sign() != 0 => Ok(self),
            (true, true) => {
                let total = (self.span() / day) as i64;
                Self::checked(total / 30, total % 30, self.span() % day)
            }
            (true, false) => {
                let total = i128::from(whole_days) * day + micros;
                Self::checked(months, (total / day) as i64, total % day)
            }
            _ => Self::checked(
                (months * 30 + whole_days) / 30,
                (months * 30 + whole_days) % 30,
                micros,
            ),
        }
    }

    /// Drops what is finer than the modifier's last field, and rounds to its precision.
    pub(crate) fn fit(mut self, typmod: Typmod) -> Result<Self> {
        let (fields, precision) = interval_typmod(typmod);
        if self.infinite_sign() != 0 {
            return Ok(self);
        }
        match fields {
            field::YEAR => self = Self { months: self.months / 12 * 12, ..Self::default() },
            _ if fields & field::SECOND != 0 => {}
            _ if fields & field::MINUTE != 0 => self.micros -= self.micros % MINUTE,
            _ if fields & field::HOUR != 0 => self.micros -= self.micros % HOUR,
            field::DAY => self.micros = 0,
            _ => (self.days, self.micros) = (0, 0),
        }
        self.micros = round_micros(self.micros, precision.unwrap_or(6)).ok_or_else(overflow)?;
        Ok(self)
    }

    /// `timestamp + self`, with months and days counted on the clocks of `zone`.
    pub(crate) fn added_to(self, mut timestamp: i64, zone: &Zone) -> Result<i64> {
        match (infinite_sign(Type::TIMESTAMP, timestamp), self.infinite_sign()) {
            (0, 0) => {}
            (first, second) if first + second == 0 => return Err(timestamp_overflow()),
            (first, second) => return Ok(infinity(Type::TIMESTAMP, first + second)),
        }
        let at = |days: i64, time: i64| {
            valid_timestamp(join(days, time).map(|local| zone.to_utc(local)))
        };
        if self.months != 0 {
            let (days, time) = split(zone.to_local(timestamp));
            let date = Date::from_days(days);
            let months = date.year * 12 + date.month - 1 + i64::from(self.months);
            let moved =
                Date { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 };
            timestamp = at(moved.days() + date.day.min(moved.days_in_month()) - 1, time)?;
        }
        if self.days != 0 {
            let (days, time) = split(zone.to_local(timestamp));
            timestamp = at(days + i64::from(self.days), time)?;
        }
        valid_timestamp(timestamp.checked_add(self.micros))
    }

    /// The difference of two timestamps if either is infinite.
    fn unbounded(later: i64, earlier: i64) -> Option<Result<Self>> {
        match (infinite_sign(Type::TIMESTAMP, later), infinite_sign(Type::TIMESTAMP, earlier)) {
            (0, 0) => None,
            (first, second) if first == second => Some(Err(overflow())),
            (first, second) => Some(Ok(Self::infinity(first - second))),
        }
    }

    /// `later - earlier`, in days and time.
    pub(crate) fn between(later: i64, earlier: i64) -> Result<Self> {
        Self::unbounded(later, earlier).unwrap_or_else(|| {
            Self::of_micros(later.checked_sub(earlier).ok_or_else(overflow)?).justified(true, false)
        })
    }

    /// `later - earlier`, as calendars in `zone` count it.
    pub(crate) fn age(later: i64, earlier: i64, zone: &Zone) -> Result<Self> {
        if let Some(unbounded) = Self::unbounded(later, earlier) {
            return unbounded;
        } else if later < earlier {
            return Self::age(earlier, later, zone)?.negated();
        }
        let ((to_days, to_time), (from_days, from_time)) =
            (split(zone.to_local(later)), split(zone.to_local(earlier)));
        let (to, from) = (Date::from_days(to_days), Date::from_days(from_days));
        let (borrowed, time) = split(to_time - from_time);
        let (mut months, mut days) =
            ((to.year - from.year) * 12 + to.month - from.month, to.day - from.day + borrowed);
        while days < 0 {
            days += from.days_in_month();
            months -= 1;
        }
        Self::checked(months, days, time.into())
    }
}
