//! `to_char` of timestamps and intervals.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::patterns::{Item, Pattern, items};
use super::{ordinal_suffix, roman};
use crate::datetime::zone::format_offset;
use crate::datetime::{
    Date, JULIAN_2000, MONTHS, SECOND, WEEKDAYS, clock, infinite_sign, iso_week, iso_weekday, split,
};
use crate::text::push_char;
use crate::{Call, Datum, Interval, Type};

/// For an interval, the date holds its years, months and days.
struct Parts {
    is_interval: bool,
    date: Date,
    time: i64,
    offset: i64,
    abbreviation: String,
}

pub(crate) fn to_char<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (ty, value, interval) = (call.arg_types[0], args[0].int(), Interval::from_datum(args[0]));
    if args[1].bytes().is_empty() || infinite_sign(ty, value) != 0 || interval.infinite_sign() != 0
    {
        return Ok(Datum::Null);
    }
    let zone = call.context.locals().zone.borrow();
    let (offset, abbreviation) = match ty {
        Type::TIMESTAMPTZ => (zone.offset_at(value), zone.abbreviation_at(value)),
        _ => (0, String::new()),
    };
    let (days, time) = split(value + offset * SECOND);
    let (date, time) = match (ty, i64::from(interval.months)) {
        (Type::INTERVAL, months) => (
            Date { year: months / 12, month: months % 12, day: interval.days.into() },
            interval.micros,
        ),
        _ => (Date::from_days(days), time),
    };
    let (parts, mut out) = (
        Parts { is_interval: ty == Type::INTERVAL, date, time, offset, abbreviation },
        call.buffer(),
    );
    for item in items(args[1].str()) {
        match item {
            Item::Literal { c, .. } => push_char(&mut out, c)?,
            Item::Pattern(pattern) if pattern.is_word() || pattern.name == "TZM" => {
                parts.write_word(pattern, &mut out)?
            }
            Item::Pattern(pattern) => parts.write_number(pattern, &mut out)?,
        }
    }
    call.bytes(&out)
}

impl Parts {
    fn days(&self) -> Result<i64> {
        if self.is_interval {
            return Err(Error::new(
                SqlState::INVALID_DATETIME_FORMAT,
                "invalid format specification for an interval value",
            )
            .hint("Intervals are not tied to specific calendar dates."));
        }
        Ok(self.date.days())
    }

    fn write_word(&self, pattern: Pattern<'_>, out: &mut Buffer) -> Result<()> {
        let Parts { date, offset, .. } = *self;
        let days = if matches!(pattern.name, "A.M." | "P.M." | "AM" | "PM" | "RM" | "FX") {
            0
        } else {
            self.days()?
        };
        let month = || MONTHS[date.month as usize - 1];
        let weekday = WEEKDAYS[iso_weekday(days) as usize % 7];
        let (afternoon, before_christ) =
            (usize::from(clock(self.time).0 % 24 >= 12), usize::from(date.year <= 0));
        let (word, width): (String, usize) = match pattern.name {
            "A.M." | "P.M." => (["A.M.", "P.M."][afternoon].into(), 0),
            "AM" | "PM" => (["AM", "PM"][afternoon].into(), 0),
            "A.D." | "B.C." => (["A.D.", "B.C."][before_christ].into(), 0),
            "AD" | "BC" => (["AD", "BC"][before_christ].into(), 0),
            "MONTH" | "Month" => (month().into(), 9),
            "MON" | "Mon" => (month()[..3].into(), 0),
            "DAY" | "Day" => (weekday.into(), 9),
            "DY" | "Dy" => (weekday[..3].into(), 0),
            "RM" => match date.month {
                0 if date.year == 0 => return Ok(()),
                0 => (roman(if date.year > 0 { 12 } else { 1 }), 4),
                month => (roman(if month < 0 { 13 + month } else { month }), 4),
            },
            "TZ" => (self.abbreviation.clone(), 0),
            "TZH" => (format_offset(offset, 1)[..3].into(), 0),
            "TZM" => (format!("{:02}", offset.abs() / 60 % 60), 0),
            "OF" if pattern.padded => (format_offset(offset / 60 * 60, 1), 0),
            "OF" => (
                format_offset(offset / 60 * 60, 1).replacen("+0", "+", 1).replacen("-0", "-", 1),
                0,
            ),
            _ => return Ok(()),
        };
        let start = out.len();
        write!(out, "{word:0$}", if pattern.padded { width } else { 0 })?;
        match pattern.written.as_bytes() {
            [b'a'..=b'z', ..] => out[start..].make_ascii_lowercase(),
            [_, b'a'..=b'z', ..] => {}
            _ => out[start..].make_ascii_uppercase(),
        }
        Ok(())
    }

    fn write_number(&self, pattern: Pattern<'_>, out: &mut Buffer) -> Result<()> {
        let (Parts { date, is_interval, .. }, name) = (self, pattern.name);
        let (hour, minute, micros) = clock(self.time);
        let shown = |year: i64| if *is_interval || year > 0 { year } else { 1 - year };
        let day_of_year = if *is_interval {
            (date.year * 12 + date.month) * 30 + date.day
        } else {
            date.day_of_year()
        };
        let last_digits = |year: i64| {
            (if name.len() == 4 { year } else { year % 10i64.pow(name.len() as u32) }, name.len())
        };
        let (value, width) = match name {
            "HH" | "HH12" => (if hour % 12 == 0 { 12 } else { hour % 12 }, 2),
            "HH24" => (hour, 2),
            "MI" => (minute, 2),
            "SS" => (micros / SECOND, 2),
            "SSSS" | "SSSSS" => (self.time / SECOND, 0),
            "MM" => (date.month, 2),
            "DD" => (date.day, 2),
            "DDD" => (day_of_year, 3),
            "D" => (iso_weekday(self.days()?) % 7 + 1, 0),
            "ID" => (iso_weekday(self.days()?), 0),
            "W" => ((date.day - 1) / 7 + 1, 0),
            "WW" => ((day_of_year - 1) / 7 + 1, 2),
            "Q" if date.month == 0 => return Ok(()),
            "Q" => ((date.month - 1) / 3 + 1, 0),
            "CC" if *is_interval => (date.year / 100, 2),
            "CC" => (if date.year > 0 { (date.year + 99) / 100 } else { date.year / 100 - 1 }, 2),
            "YYYY" | "YYY" | "YY" | "Y" => last_digits(shown(date.year)),
            "Y,YYY" => {
                write!(out, "{},", shown(date.year) / 1000)?;
                (shown(date.year) % 1000, 3)
            }
            "J" | "IW" | "IDDD" | "IYYY" | "IYY" | "IY" | "I" if *is_interval => {
                return Err(Error::unsupported(format_args!("the pattern {name} for an interval")));
            }
            "J" => (date.days() + JULIAN_2000, 0),
            "IW" => (iso_week(date.days()).1, 2),
            "IDDD" => ((iso_week(date.days()).1 - 1) * 7 + iso_weekday(date.days()), 3),
            "IYYY" | "IYY" | "IY" | "I" => last_digits(shown(iso_week(date.days()).0)),
            _ => {
                let digits = fraction_digits(name);
                (micros % SECOND / 10i64.pow(6 - digits as u32), digits)
            }
        };
        let always_padded = matches!(name, "MS" | "US" | "Y,YYY") || name.starts_with('F');
        let sign_is_extra = value < 0 && !always_padded && !matches!(name, "DD" | "DDD" | "WW");
        let width =
            if pattern.padded || always_padded { width + usize::from(sign_is_extra) } else { 0 };
        let digits = format!("{value:0width$}");
        write!(
            out,
            "{digits}{}",
            pattern.ordinal.map_or("", |upper| ordinal_suffix(digits.as_bytes(), upper))
        )
    }
}

/// For `MS`, `US` and `FF1` to `FF6`.
pub(super) fn fraction_digits(name: &str) -> usize {
    match name.as_bytes() {
        [b'F', b'F', digit] => usize::from(digit & 15),
        b"MS" => 3,
        _ => 6,
    }
}
