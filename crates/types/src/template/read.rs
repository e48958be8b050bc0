//! `to_date` and `to_timestamp`.

use plimsoll_base::{Error, Result, SqlState};

use super::patterns::{Item, Pattern, items};
use super::roman;
use super::write::fraction_digits;
use crate::datetime::zone::{Zone, abbreviation_offset};
use crate::datetime::{
    Date, HOUR, JULIAN_2000, MINUTE, MONTHS, SECOND, WEEKDAYS, field_overflow, iso_weekday, join,
    round_micros, valid_date, valid_timestamp,
};
use crate::errors::clip;
use crate::io::is_space;
use crate::{Call, Datum, Type};

/// What can be read. Each is zero until it is.
#[derive(Clone, Copy)]
enum Slot {
    Year,
    Century,
    BeforeChrist,
    Month,
    Day,
    DayOfYear,
    /// From 1 for Sunday.
    Weekday,
    Week,
    WeekOfMonth,
    Julian,
    Hour,
    Afternoon,
    Minute,
    Second,
    SecondOfDay,
    Millis,
    Micros,
    ZoneHour,
    ZoneMinute,
}

#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    slots: [i64; Slot::ZoneMinute as usize + 1],
    /// Whether the date is an ISO week date, once a pattern has shown it.
    iso: Option<bool>,
    short_year: bool,
    twelve_hour: bool,
    precision: Option<i32>,
    zone_sign: Option<i64>,
    /// Blanks skipped beyond those that the template has.
    spare: i64,
    last_skipped_minus: bool,
}

fn bad_format(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_DATETIME_FORMAT, message)
}

fn invalid_value(text: &str, pattern: Pattern<'_>) -> Error {
    bad_format(format!("invalid value \"{}\" for \"{}\"", clip(text), pattern.written))
}

fn is_separator(c: char) -> bool {
    c.is_ascii_punctuation() || (c.is_ascii() && is_space(c as u8))
}

pub(crate) fn from_text<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let text = args[0].str();
    let mut reader = Reader { rest: text, ..Reader::default() };
    reader.read(args[1].str())?;
    let overflow =
        || field_overflow(format!("date/time field value out of range: \"{}\"", clip(text)));
    let (time, days) = (reader.time()?, reader.days()?);
    let (days, time) = days.zip(time).ok_or_else(overflow)?;
    let zone = match (reader.zone_sign, reader.get(Slot::ZoneHour), reader.get(Slot::ZoneMinute)) {
        (None, ..) => call.context.locals().zone.borrow().clone(),
        (Some(sign), hour @ 0..=15, minute @ 0..60) => {
            Zone::Fixed(sign * (hour * 3600 + minute * 60))
        }
        _ => {
            let message = format!("time zone displacement out of range: \"{}\"", clip(text));
            return Err(Error::new(SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE, message));
        }
    };
    if call.result == Type::DATE {
        return valid_date(days)
            .map(Datum::Int)
            .ok_or_else(|| field_overflow(format!("date out of range: \"{}\"", clip(text))));
    }
    valid_timestamp(
        join(days, time)
            .and_then(|local| round_micros(zone.to_utc(local), reader.precision.unwrap_or(6))),
    )
    .map(Datum::Int)
}

impl Reader<'_> {
    fn get(&self, slot: Slot) -> i64 {
        self.slots[slot as usize]
    }

    fn set(&mut self, slot: Slot, value: i64, pattern: Pattern<'_>) -> Result<()> {
        if ![0, value].contains(&std::mem::replace(&mut self.slots[slot as usize], value)) {
            return Err(bad_format(format!(
                "conflicting values for \"{}\" field in formatting string",
                pattern.written
            ))
            .detail("This value contradicts a previous setting for the same field type."));
        }
        Ok(())
    }

    fn skip(&mut self, wanted: impl Fn(char) -> bool) -> bool {
        let Some(c) = self.rest.chars().next().filter(|&c| wanted(c)) else { return false };
        (self.rest, self.last_skipped_minus) = (&self.rest[c.len_utf8()..], c == '-');
        true
    }

    fn skip_blanks(&mut self) -> i64 {
        std::iter::from_fn(|| self.skip(|c| c.is_ascii() && is_space(c as u8)).then_some(1)).sum()
    }

    fn read(&mut self, template: &str) -> Result<()> {
        let (mut items, mut exact) = (items(template).peekable(), false);
        if !matches!(items.peek(), Some(Item::Pattern(Pattern { name: "FX", .. }))) {
            self.spare = self.skip_blanks();
        }
        while let Some(item) = items.next().filter(|_| !self.rest.is_empty()) {
            match item {
                Item::Pattern(Pattern { name: "FX", .. }) => exact = true,
                Item::Literal { .. } if exact => drop(self.skip(|_| true)),
                Item::Literal { c, quoted: false } if is_separator(c) => {
                    self.spare += i64::from(self.skip(is_separator)) - 1
                }
                Item::Literal { .. } if self.spare > 0 => self.spare -= 1,
                Item::Literal { .. } => drop(self.skip(|_| true)),
                Item::Pattern(pattern) => {
                    // A number that runs into the next one must have its full width.
                    let adjoins = match items.peek() {
                        Some(Item::Pattern(next)) => !next.is_word(),
                        Some(Item::Literal { c, .. }) => c.is_ascii_digit(),
                        None => false,
                    };
                    self.spare += if exact { 0 } else { self.skip_blanks() };
                    self.pattern(pattern, adjoins && pattern.padded && pattern.ordinal.is_none())?;
                    if pattern.ordinal.is_some() && !pattern.is_word() {
                        self.skip(|_| true);
                        self.skip(|_| true);
                    }
                    self.spare = if exact { self.spare } else { self.skip_blanks() };
                }
            }
        }
        Ok(())
    }

    /// A number, and how many characters it took.
    fn number(&mut self, pattern: Pattern<'_>, width: usize, fixed: bool) -> Result<(i64, usize)> {
        let blanks = self.skip_blanks() as usize;
        let window = &self.rest[..self.rest.floor_char_boundary(width)];
        let source = if fixed { window } else { self.rest };
        let sign = usize::from(source.starts_with(['+', '-']));
        let digits = source[sign..].bytes().take_while(u8::is_ascii_digit).count();
        let hint = "If your source string is not fixed-width, try using the \"FM\" modifier.";
        if fixed && self.rest.len() < width {
            return Err(bad_format(format!(
                "source string too short for \"{}\" formatting field",
                pattern.written
            ))
            .detail(format!(
                "Field requires {width} characters, but only {} remain.",
                self.rest.len()
            ))
            .hint(hint));
        } else if digits == 0 {
            return Err(invalid_value(window, pattern).detail("Value must be an integer."));
        } else if fixed && sign + digits < width {
            let detail = format!(
                "Field requires {width} characters, but only {} could be parsed.",
                sign + digits
            );
            return Err(invalid_value(window, pattern).detail(detail).hint(hint));
        }
        let (number, rest) = self.rest.split_at(sign + digits);
        self.rest = rest;
        let value: i32 = number.parse().map_err(|_| {
            field_overflow(format!(
                "value for \"{}\" in source string is out of range",
                pattern.written
            ))
            .detail("Value must be in the range -2147483648 to 2147483647.")
        })?;
        Ok((value.into(), blanks + number.len()))
    }

    /// Which of `words` comes next, counting from 0.
    fn word<W: AsRef<str>>(
        &mut self,
        pattern: Pattern<'_>,
        words: impl IntoIterator<Item = W>,
    ) -> Result<i64> {
        let starts = |word: &str| {
            self.rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let found = (0..)
            .zip(words)
            .filter(|(_, word)| starts(word.as_ref()))
            .max_by_key(|(_, word)| word.as_ref().len());
        let Some((index, word)) = found else {
            return Err(invalid_value(
                self.rest.split(char::is_whitespace).next().unwrap_or_default(),
                pattern,
            )
            .detail("The given value did not match any of the allowed values for this field."));
        };
        self.rest = &self.rest[word.as_ref().len()..];
        Ok(index)
    }

    fn pattern(&mut self, pattern: Pattern<'_>, fixed: bool) -> Result<()> {
        let name = pattern.name;
        let is_gregorian = name.starts_with(['Y', 'W', 'R'])
            || matches!(name, "D" | "DD" | "DDD" | "MM" | "MONTH" | "Month" | "MON" | "Mon");
        if (is_gregorian || name.starts_with('I'))
            && *self.iso.get_or_insert(!is_gregorian) == is_gregorian
        {
            return Err(bad_format("invalid combination of date conventions").hint(
                "Do not mix Gregorian and ISO week date conventions in a formatting template.",
            ));
        }
        self.twelve_hour |= matches!(name, "HH" | "HH12" | "AM" | "PM" | "A.M." | "P.M.");
        let mut number = |width| self.number(pattern, width, fixed).map(|(value, _)| value);
        let (slot, value) = match name {
            "HH" | "HH12" | "HH24" => (Slot::Hour, number(2)?),
            "MI" => (Slot::Minute, number(2)?),
            "SS" => (Slot::Second, number(2)?),
            "SSSS" | "SSSSS" => (Slot::SecondOfDay, number(name.len())?),
            "MM" => (Slot::Month, number(2)?),
            "DD" => (Slot::Day, number(2)?),
            "DDD" | "IDDD" => (Slot::DayOfYear, number(3)?),
            "D" => (Slot::Weekday, number(1)?),
            "ID" => (Slot::Weekday, number(1).map(|day| if day >= 7 { 1 } else { day + 1 })?),
            "WW" | "IW" => (Slot::Week, number(2)?),
            "W" => (Slot::WeekOfMonth, number(1)?),
            "CC" => (Slot::Century, number(2)?),
            "J" => (Slot::Julian, number(1)?),
            "Q" => return number(1).map(drop),
            "YYYY" | "IYYY" => (Slot::Year, number(4)?),
            "TZM" => {
                let minute = number(2)?;
                self.zone_sign.get_or_insert(1);
                (Slot::ZoneMinute, minute)
            }
            "YYY" | "YY" | "Y" | "IYY" | "IY" | "I" => {
                let (year, len) = self.number(pattern, name.len(), fixed)?;
                self.short_year = name.len() <= 2;
                // A short year is the one nearest to 2020.
                let start = match year {
                    _ if len >= 4 => 0,
                    ..70 | 100..520 => 2000,
                    70..100 => 1900,
                    _ => 1000,
                };
                (Slot::Year, start + year)
            }
            "Y,YYY" => {
                let thousands = self.number(pattern, 5, false)?.0;
                self.word(pattern, [","])?;
                (Slot::Year, thousands * 1000 + self.number(pattern, 3, true)?.0)
            }
            "AM" | "PM" => (Slot::Afternoon, self.word(pattern, ["am", "pm"])?),
            "A.M." | "P.M." => (Slot::Afternoon, self.word(pattern, ["a.m.", "p.m."])?),
            "AD" | "BC" => (Slot::BeforeChrist, self.word(pattern, ["ad", "bc"])?),
            "A.D." | "B.C." => (Slot::BeforeChrist, self.word(pattern, ["a.d.", "b.c."])?),
            "MONTH" | "Month" => (Slot::Month, 1 + self.word(pattern, MONTHS)?),
            "MON" | "Mon" => {
                (Slot::Month, 1 + self.word(pattern, MONTHS.map(|month| &month[..3]))?)
            }
            "RM" => (Slot::Month, 1 + self.word(pattern, (1..=12).map(roman))?),
            "DAY" | "Day" => (Slot::Weekday, 1 + self.word(pattern, WEEKDAYS)?),
            "DY" | "Dy" => (Slot::Weekday, 1 + self.word(pattern, WEEKDAYS.map(|day| &day[..3]))?),
            "TZ" | "TZH" | "OF" => return self.zone(pattern, fixed),
            _ => {
                let (slot, places) =
                    if name == "MS" { (Slot::Millis, 3u32) } else { (Slot::Micros, 6) };
                let (value, len) = self.number(pattern, fraction_digits(name), fixed)?;
                self.precision =
                    name.starts_with('F').then(|| fraction_digits(name) as i32).or(self.precision);
                (slot, value * 10i64.pow(places.saturating_sub(len as u32)))
            }
        };
        self.set(slot, value, pattern)
    }

    fn zone(&mut self, pattern: Pattern<'_>, fixed: bool) -> Result<()> {
        let letters = self.rest.bytes().take_while(u8::is_ascii_alphabetic).count();
        if pattern.name == "TZ" && letters > 0 {
            let known = (1..=letters.min(10))
                .rev()
                .find_map(|len| Some((len, abbreviation_offset(&self.rest[..len])?)));
            let unknown = || {
                invalid_value(self.rest, pattern)
                    .detail("Time zone abbreviation is not recognized.")
            };
            let (len, offset) = known.ok_or_else(unknown)?;
            (self.rest, self.zone_sign) = (&self.rest[len..], Some(offset.signum()));
            self.set(Slot::ZoneHour, offset.abs() / 3600, pattern)?;
            return self.set(Slot::ZoneMinute, offset.abs() / 60 % 60, pattern);
        }
        // The minus may already have been skipped as a separator.
        let signed = self.skip(|c| "+- ".contains(c)) || self.spare > 0;
        self.zone_sign = Some(if signed && self.last_skipped_minus { -1 } else { 1 });
        let hour = self.number(pattern, 2, fixed)?.0;
        self.set(Slot::ZoneHour, hour, pattern)?;
        if pattern.name != "TZH" && self.skip(|c| c == ':') {
            let minute = self.number(pattern, 2, fixed)?.0;
            self.set(Slot::ZoneMinute, minute, pattern)?;
        }
        Ok(())
    }

    /// `None` if a field is out of range.
    fn time(&self) -> Result<Option<i64>> {
        let of_day = self.get(Slot::SecondOfDay);
        let or = |slot, otherwise| if self.get(slot) == 0 { otherwise } else { self.get(slot) };
        let (mut hour, minute, second) = (
            or(Slot::Hour, of_day / 3600),
            or(Slot::Minute, of_day / 60 % 60),
            or(Slot::Second, of_day % 60),
        );
        if self.twelve_hour {
            if !(1..=12).contains(&hour) {
                return Err(bad_format(format!(
                    "hour \"{hour}\" is invalid for the 12-hour clock"
                ))
                .hint("Use the 24-hour clock, or give an hour between 1 and 12."));
            }
            hour = hour % 12 + 12 * self.get(Slot::Afternoon);
        }
        let micros = self.get(Slot::Millis) * 1000 + self.get(Slot::Micros);
        let valid = [(hour, 24), (minute, 60), (second, 60), (micros, SECOND)]
            .iter()
            .all(|(value, end)| (0..*end).contains(value));
        Ok(valid.then(|| hour * HOUR + minute * MINUTE + second * SECOND + micros))
    }

    /// The astronomical year, if one was given.
    fn year(&self) -> Option<i64> {
        let era = 1 - 2 * self.get(Slot::BeforeChrist);
        match (self.get(Slot::Year), self.get(Slot::Century) * era) {
            (0, 0) => None,
            (0, century) => Some((century - i64::from(century > 0)) * 100 + 1),
            (year, century) if century != 0 && self.short_year => {
                Some(match (year % 100, century > 0) {
                    (0, positive) => century * 100 + i64::from(!positive),
                    (year, true) => (century - 1) * 100 + year,
                    (year, false) => (century + 1) * 100 - year + 1,
                })
            }
            (year, _) => Some(year * era + i64::from(year * era < 0)),
        }
    }

    fn days(&self) -> Result<Option<i64>> {
        let given = |slot| Some(self.get(slot)).filter(|&value| value != 0);
        let mut date = given(Slot::Julian)
            .map_or(Date::new_year(self.year().unwrap_or(0)), |day| {
                Date::from_days(day - JULIAN_2000)
            });
        let (year, iso) = (date.year, self.iso == Some(true));
        let fourth = Date::new_year(year).days() + 3;
        let first_monday = fourth + 1 - iso_weekday(fourth);
        let mut day_of_year = given(Slot::DayOfYear);
        match given(Slot::Week) {
            Some(week) if iso => {
                let weekday =
                    given(Slot::Weekday).map_or(0, |day| if day > 1 { day - 2 } else { 6 });
                date = Date::from_days(first_monday + (week - 1) * 7 + weekday);
            }
            Some(week) => day_of_year = Some((week - 1) * 7 + 1),
            None => {}
        }
        date.day = given(Slot::WeekOfMonth)
            .map(|week| (week - 1) * 7 + 1)
            .or(given(Slot::Day))
            .unwrap_or(date.day);
        date.month = given(Slot::Month).unwrap_or(date.month);
        if let Some(day) = day_of_year.filter(|_| date.month <= 1 || date.day <= 1) {
            if year == 0 && self.get(Slot::BeforeChrist) == 0 {
                return Err(bad_format("cannot calculate day of year without year information"));
            }
            let counted = Date::from_days(if iso { first_monday } else { fourth - 3 } + day - 1);
            if iso {
                date = counted;
            } else if counted.year != year {
                return Ok(None);
            } else {
                date.month = if date.month <= 1 { counted.month } else { date.month };
                date.day = if date.day <= 1 { counted.day } else { date.day };
            }
        }
        Ok(date.is_valid().then(|| date.days()))
    }
}
