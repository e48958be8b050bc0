//! Reads dates and times in the many forms that PostgreSQL accepts.

use super::lex::{self, Fault, Parsed, Shape, fraction_micros, number, split_fraction};
use super::zone::{Zone, abbreviation_offset, unknown_zone};
use super::{
    DAY, Date, HOUR, JULIAN_2000, MINUTE, MONTHS, SECOND, UNIX_EPOCH_DAY, WEEKDAYS, join, split,
};
use crate::Context;

/// How `01/02/03` is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Mdy,
    Dmy,
    Ymd,
}

pub(super) enum Moment {
    /// With its sign.
    Infinite(i32),
    /// The time may be 24:00.
    At { days: i64, time: i64, zone: Option<Zone> },
}

/// Reads a timestamp or a date, or with `time_only` a time, whose date is today unless given.
pub(super) fn moment(context: &dyn Context, text: &str, time_only: bool) -> Parsed<Moment> {
    let text = lex::normalise(text)?;
    let fields = lex::fields(&text, |word| {
        matches!(word, "t" | "j" | "am" | "pm" | "on" | "at") || month(word).is_some()
    })?;
    match fields[..] {
        _ if time_only => {}
        [(_, "infinity" | "+infinity")] => return Ok(Moment::Infinite(1)),
        [(_, "-infinity")] => return Ok(Moment::Infinite(-1)),
        [(_, "epoch")] => {
            return Ok(Moment::At { days: UNIX_EPOCH_DAY, time: 0, zone: Some(Zone::Fixed(0)) });
        }
        _ => {}
    }
    let mut seen =
        Seen { year_first: context.locals().date_order.get() == DateOrder::Ymd, ..Seen::default() };
    seen.day_first = context.locals().date_order.get() == DateOrder::Dmy;
    let mut prefix = None;
    let leads_a_time =
        matches!(fields[..], [_, (Shape::Time, _), ..] | [_, .., (Shape::Joined, _)]);
    for (index, &(shape, field)) in fields.iter().enumerate() {
        let may_be_date = !time_only || (index == 0 && shape == Shape::Joined && leads_a_time);
        match (shape, prefix.take()) {
            (Shape::Word, None) if matches!(field, "t" | "j" | "jd" | "julian") => {
                if field == "t" && !time_only && !seen.has_date() {
                    return Err(Fault::Syntax);
                }
                prefix = Some(field);
            }
            (Shape::Word, None) => seen.word(context, field, time_only)?,
            (Shape::Time, None | Some("t")) => seen.set_time(lex::time(field, false)?)?,
            (Shape::Signed, None) => once(&mut seen.zone, Zone::Fixed(offset(field)?))?,
            (Shape::Joined, None)
                if may_be_date && (seen.month.is_none() || seen.day.is_none()) =>
            {
                seen.date(field)?
            }
            (Shape::Joined, None | Some("t")) if field.as_bytes()[0].is_ascii_digit() => {
                let (time, zone) = field.split_at(field.find('-').ok_or(Fault::Syntax)?);
                once(&mut seen.zone, Zone::Fixed(offset(zone)?))?;
                seen.run_together(time, false)?;
            }
            (Shape::Joined, None) => {
                let (zone, _) =
                    Zone::named(field).ok_or_else(|| Fault::Other(unknown_zone(field)))?;
                once(&mut seen.zone, zone)?;
            }
            (Shape::Number, None) if may_be_date => seen.lone_number(field)?,
            (Shape::Number, None | Some("t")) => seen.run_together(field, false)?,
            (Shape::Number, Some(_)) => {
                let (day, fraction) = split_fraction(field)?;
                seen.set_days(small(day)? - JULIAN_2000)?;
                fraction
                    .map(|fraction| seen.set_time((fraction * DAY as f64) as i64))
                    .transpose()?;
            }
            _ => return Err(Fault::Syntax),
        }
    }
    if prefix.is_some() { Err(Fault::Syntax) } else { seen.finish(context, time_only) }
}

fn month(word: &str) -> Option<i64> {
    let names =
        |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
    if word == "sept" { Some(9) } else { MONTHS.iter().position(names).map(|at| at as i64 + 1) }
}

fn small(digits: &str) -> Parsed<i64> {
    number(digits)
        .and_then(|value| if value > i32::MAX.into() { Err(Fault::Field) } else { Ok(value) })
}

/// `+05`, `+0530` or `+05:30:15` in seconds east.
fn offset(field: &str) -> Parsed<i64> {
    let parts = field[1..].split(':').map(small).collect::<Parsed<Vec<_>>>();
    let parts =
        parts.map_err(|it| if matches!(it, Fault::Field) { Fault::Displacement } else { it })?;
    let (hours, minutes, seconds) = match parts[..] {
        [both] if field.len() > 3 => (both / 100, both % 100, 0),
        [hours] => (hours, 0, 0),
        [hours, minutes] => (hours, minutes, 0),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return Err(Fault::Syntax),
    };
    if hours > 15 || minutes > 59 || seconds > 59 {
        return Err(Fault::Displacement);
    }
    Ok((hours * 3600 + minutes * 60 + seconds) * if field.starts_with('-') { -1 } else { 1 })
}

/// A signed offset from UTC as a timestamp would have it, if `text` is one.
pub(crate) fn iso_offset(text: &str) -> Option<i64> {
    (text.starts_with(['+', '-']) && text.len() < 16).then(|| offset(text).ok())?
}

/// Nothing may be said twice.
fn once<T>(slot: &mut Option<T>, value: T) -> Parsed<()> {
    if slot.replace(value).is_some() { Err(Fault::Syntax) } else { Ok(()) }
}

#[derive(Default)]
struct Seen<'t> {
    year_first: bool,
    day_first: bool,
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    /// The date came from the clock or a Julian day, so its year needs no interpreting.
    exact: bool,
    short_year: bool,
    named_month: bool,
    time: Option<i64>,
    afternoon: Option<bool>,
    before_christ: Option<bool>,
    weekday: Option<bool>,
    zone: Option<Zone>,
    abbreviation: Option<&'t str>,
}

impl<'t> Seen<'t> {
    fn has_date(&self) -> bool {
        self.year.is_some() && self.month.is_some() && self.day.is_some()
    }

    fn set_date(&mut self, date: Date) -> Parsed<()> {
        once(&mut self.year, date.year)?;
        once(&mut self.month, date.month)?;
        once(&mut self.day, date.day)
    }

    fn set_days(&mut self, days: i64) -> Parsed<()> {
        self.exact = true;
        self.set_date(Date::from_days(days))
    }

    fn set_time(&mut self, time: i64) -> Parsed<()> {
        if time > DAY { Err(Fault::Field) } else { once(&mut self.time, time) }
    }

    fn word(&mut self, context: &dyn Context, word: &'t str, time_only: bool) -> Parsed<()> {
        let now = || {
            let offset = context.locals().zone.borrow().offset_at(context.transaction_time());
            (split(context.transaction_time() + offset * SECOND), offset)
        };
        let weekday =
            |name: &&str| name.eq_ignore_ascii_case(word) || name[..3].eq_ignore_ascii_case(word);
        match word {
            "at" | "on" => Ok(()),
            "am" | "pm" => once(&mut self.afternoon, word == "pm"),
            "dst" => match (&mut self.zone, self.abbreviation.take()) {
                (Some(Zone::Fixed(offset)), _) => {
                    *offset += 3600;
                    Ok(())
                }
                _ => Err(Fault::Syntax),
            },
            "lmt" if !context.locals().zone.borrow().is_fixed() => once(
                &mut self.zone,
                Zone::Fixed(context.locals().zone.borrow().offset_at(i64::MIN)),
            ),
            "ad" | "bc" => once(&mut self.before_christ, word == "bc"),
            "allballs" => self.set_time(0).and_then(|()| once(&mut self.zone, Zone::Fixed(0))),
            "now" => {
                let ((days, time), offset) = now();
                self.set_days(days)?;
                self.set_time(time)?;
                once(&mut self.zone, Zone::Fixed(offset))
            }
            _ if time_only => self.zone_word(word),
            "yesterday" => self.set_days(now().0.0 - 1),
            "today" => self.set_days(now().0.0),
            "tomorrow" => self.set_days(now().0.0 + 1),
            "tues" | "weds" | "thur" | "thurs" => once(&mut self.weekday, true),
            _ if WEEKDAYS.iter().any(weekday) => once(&mut self.weekday, true),
            _ => {
                let Some(month) = month(word) else { return self.zone_word(word) };
                // In `1 Feb 2003`, what was taken for the month turns out to be the day.
                if !self.named_month && self.day.is_none() && matches!(self.month, Some(1..=31)) {
                    self.day = self.month.take();
                }
                self.named_month = true;
                once(&mut self.month, month)
            }
        }
    }

    fn zone_word(&mut self, word: &'t str) -> Parsed<()> {
        let known = abbreviation_offset(word).map(Zone::Fixed);
        self.abbreviation = known.is_some().then_some(word);
        once(&mut self.zone, known.or_else(|| Some(Zone::named(word)?.0)).ok_or(Fault::Syntax)?)
    }

    fn date(&mut self, field: &str) -> Parsed<()> {
        let parts =
            || field.split(|c: char| !c.is_ascii_alphanumeric()).filter(|part| !part.is_empty());
        let is_word = |part: &&str| part.as_bytes()[0].is_ascii_alphabetic();
        for word in parts().filter(is_word) {
            self.named_month = true;
            once(&mut self.month, month(word).ok_or(Fault::Syntax)?)?;
        }
        parts().filter(|part| !is_word(part)).try_for_each(|part| self.date_part(part))?;
        let is_first =
            self.time.is_none() && self.afternoon.or(self.before_christ).or(self.weekday).is_none();
        if self.has_date() && is_first { Ok(()) } else { Err(Fault::Syntax) }
    }

    fn lone_number(&mut self, field: &str) -> Parsed<()> {
        let no_date = self.year.or(self.month).or(self.day).is_none();
        match field.find('.') {
            Some(_) if no_date => self.date(field),
            Some(_) => self.run_together(field, false),
            None if field.len() >= 6 && (no_date || self.time.is_none()) => {
                self.run_together(field, !self.has_date())
            }
            None => self.date_part(field),
        }
    }

    /// Takes a number for whichever part of the date must come next.
    fn date_part(&mut self, digits: &str) -> Parsed<()> {
        let (value, long) = (small(digits)?, digits.len() >= 3);
        let is_year = long || self.year_first;
        match (self.year.is_some(), self.month.is_some(), self.day.is_some()) {
            (true, false, false) if digits.len() == 3 && (1..=366).contains(&value) => {
                (self.month, self.day, self.day_of_year) = (Some(1), Some(1), Some(value));
            }
            (false, false, false) if is_year => (self.year, self.short_year) = (Some(value), !long),
            (false, true, false) if is_year && self.named_month => {
                (self.year, self.short_year) = (Some(value), !long)
            }
            (false, true, true) => (self.year, self.short_year) = (Some(value), !long),
            (false, false, false) if self.day_first => self.day = Some(value),
            (true, true, false) if long && self.named_month && self.short_year => {
                (self.day, self.year, self.short_year) = (self.year, Some(value), false);
            }
            (_, true, false) => self.day = Some(value),
            (_, false, false) | (false, false, true) => self.month = Some(value),
            (true, true, true) => return self.run_together(digits, false),
            (true, false, true) => return Err(Fault::Syntax),
        }
        Ok(())
    }

    /// `yyyymmdd` or `yymmdd` for a date, else `hhmmss` or `hhmm`.
    fn run_together(&mut self, field: &str, is_date: bool) -> Parsed<()> {
        let (digits, fraction) = split_fraction(field)?;
        let value = number(digits)?;
        let value = if digits.len() == 4 { value * 100 } else { value };
        let (first, second, third) = (value / 10_000, value / 100 % 100, value % 100);
        if is_date {
            self.short_year = digits.len() == 6;
            self.set_date(Date { year: first.min(i32::MAX.into()), month: second, day: third })
        } else if !matches!(digits.len(), 4 | 6) || self.time.is_some() {
            Err(Fault::Syntax)
        } else if second > 59 || third > 60 {
            Err(Fault::Field)
        } else {
            self.set_time(
                first * HOUR + second * MINUTE + third * SECOND + fraction_micros(fraction),
            )
        }
    }

    fn finish(self, context: &dyn Context, time_only: bool) -> Parsed<Moment> {
        let year = match self.year.unwrap_or(2000) {
            year if self.exact => year,
            year if self.short_year && self.before_christ != Some(true) => {
                year + if year < 70 { 2000 } else { 1900 }
            }
            0 => return Err(Fault::Field),
            year if self.before_christ == Some(true) => 1 - year,
            year => year,
        };
        let date = Date { year, month: self.month.unwrap_or(1), day: self.day.unwrap_or(1) };
        if !(1..=12).contains(&date.month) || !(1..=31).contains(&date.day) {
            return Err(Fault::MonthOrDay);
        } else if !date.is_valid() {
            return Err(Fault::Field);
        }
        let time = match (self.time.unwrap_or(0), self.afternoon) {
            (time, None) => time,
            (time, _) if time >= 13 * HOUR => return Err(Fault::Field),
            (time, Some(afternoon)) => time % (12 * HOUR) + i64::from(afternoon) * 12 * HOUR,
        };
        if if time_only { self.time.is_none() } else { !self.has_date() } {
            return Err(Fault::Syntax);
        }
        let own = context.locals().zone.borrow();
        let days = match (self.has_date(), &self.zone) {
            (true, _) => date.days() + self.day_of_year.map_or(0, |day| day - 1),
            // The offset of such a zone depends on the date.
            (false, Some(zone)) if !zone.is_fixed() => return Err(Fault::Syntax),
            (false, _) => split(own.to_local(context.transaction_time())).0,
        };
        // The session's own zone has first claim on an abbreviation.

        let is_own = self.abbreviation.zip(join(days, time)).is_some_and(|(word, local)| {
            own.abbreviation_at(own.to_utc(local)).eq_ignore_ascii_case(word)
        });
        Ok(Moment::At { days, time, zone: self.zone.filter(|_| !is_own) })
    }
}
