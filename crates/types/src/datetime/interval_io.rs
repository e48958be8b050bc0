//! Intervals as text, in PostgreSQL's style and ISO 8601's, and in binary.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::interval::Interval;
use super::io::{write_fraction, write_time};
use super::lex::{self, Fault, Parsed, Shape, number, split_fraction};
use super::units::Unit;
use super::{DAY, IntervalStyle, SECOND, clock, styles};
use crate::Typmod;
use crate::integer::split_sign;
use crate::io::Codec;
use crate::names::{interval_field as field, interval_typmod};

pub(crate) const CODEC: Codec = Codec {
    input: |call, _, typmod, text| {
        let standard = call.context.locals().interval_style.get() == IntervalStyle::Standard;
        parse(text, typmod, standard)?.to_datum(call.arena)
    },
    output: |context, _, value, out| {
        let interval = Interval::from_datum(value);
        match interval.infinite_sign() {
            1 => out.extend_from_slice(b"infinity"),
            -1 => out.extend_from_slice(b"-infinity"),
            _ => match context.locals().interval_style.get() {
                IntervalStyle::Postgres => write_postgres(interval, out),
                IntervalStyle::Iso => write_iso(interval, out),
                IntervalStyle::Verbose => styles::write_verbose(interval, out),
                IntervalStyle::Standard => styles::write_standard(interval, out),
            },
        }
    },
    receive: |call, _, wire| {
        Interval { micros: wire.i64()?, days: wire.i32()?, months: wire.i32()? }
            .to_datum(call.arena)
    },
    send: |_, _, value, out| {
        let Interval { months, days, micros } = Interval::from_datum(value);
        out.extend_from_slice(&micros.to_be_bytes())?;
        out.extend_from_slice([days.to_be_bytes(), months.to_be_bytes()].as_flattened())
    },
};

fn write_postgres(interval: Interval, out: &mut Buffer) -> Result<()> {
    // A part after a negative one shows its sign, so that the minus is not read as covering it.
    let (mut gap, mut after_negative) = ("", false);
    for (count, unit) in
        [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")]
    {
        if count != 0 {
            let plus = if after_negative && count > 0 { "+" } else { "" };
            write!(out, "{gap}{plus}{count} {unit}{}", if count == 1 { "" } else { "s" })?;
            (gap, after_negative) = (" ", count < 0);
        }
    }
    if interval.micros == 0 && !gap.is_empty() {
        return Ok(());
    }
    let plus = if after_negative { "+" } else { "" };
    write!(out, "{gap}{}", if interval.micros < 0 { "-" } else { plus })?;
    write_time(interval.micros.unsigned_abs(), out)
}

fn write_iso(interval: Interval, out: &mut Buffer) -> Result<()> {
    let part = |count: i64, unit: char, out: &mut Buffer| {
        if count == 0 { Ok(()) } else { write!(out, "{count}{unit}") }
    };
    if interval == Interval::default() {
        return out.extend_from_slice(b"PT0S");
    }
    out.push(b'P')?;
    part((interval.months / 12).into(), 'Y', out)?;
    part((interval.months % 12).into(), 'M', out)?;
    part(interval.days.into(), 'D', out)?;
    if interval.micros != 0 {
        out.push(b'T')?;
    }
    let (hours, minutes, micros) = clock(interval.micros);
    part(hours, 'H', out)?;
    part(minutes, 'M', out)?;
    if micros != 0 {
        write!(out, "{}{}", if micros < 0 { "-" } else { "" }, micros.abs() / SECOND)?;
        write_fraction(micros.abs() % SECOND, out)?;
        out.push(b'S')?;
    }
    Ok(())
}

fn parse(text: &str, typmod: Typmod, standard: bool) -> Result<Interval> {
    let fields = if typmod.is_none() { field::ALL } else { interval_typmod(typmod).0 };
    let read =
        || match (lex::normalise(text)?.trim_matches(lex::is_separator), text.strip_prefix('P')) {
            ("infinity" | "+infinity", _) => Ok(Interval::infinity(1)),
            ("-infinity", _) => Ok(Interval::infinity(-1)),
            (_, Some(iso)) => parse_iso(iso)?.finish(),
            (words, None) => parse_words(words, fields, standard)?.finish(),
        };
    read().map_err(|fault| match fault {
        Fault::Field => Fault::IntervalField.report("interval", text),
        other => other.report("interval", text),
    })
}

/// The parts read so far. Each stays within its stored range.
#[derive(Default)]
struct Sum {
    years: i32,
    months: i32,
    days: i32,
    micros: i64,
}

fn accumulate<T: Copy + Into<i128> + TryFrom<i128>>(total: &mut T, amount: i128) -> Parsed<()> {
    *total = ((*total).into() + amount).try_into().map_err(|_| Fault::Field)?;
    Ok(())
}

impl Sum {
    /// Adds so many of a unit. The fraction goes to the next smaller part.
    fn add(&mut self, unit: Unit, whole: i128, fraction: f64) -> Parsed<()> {
        let round = |micros: f64| {
            micros as i128 + i128::from(micros.fract() > 0.5) - i128::from(micros.fract() < -0.5)
        };
        let (whole_days, days) = match (unit, unit.micros(), unit.months()) {
            (_, Some(micros), _) => {
                return accumulate(
                    &mut self.micros,
                    whole * i128::from(micros) + round(fraction * micros as f64),
                );
            }
            (Unit::Day, ..) => (whole, fraction),
            (Unit::Week, ..) => (whole * 7, fraction * 7.0),
            (Unit::Month, ..) => {
                accumulate(&mut self.months, whole).map(|()| (0, fraction * 30.0))?
            }
            (.., Some(months @ 12..)) => {
                accumulate(&mut self.years, whole * i128::from(months / 12))?;
                return accumulate(
                    &mut self.months,
                    (fraction * (months / 12) as f64 * 12.0).round_ties_even() as i128,
                );
            }
            _ => return Err(Fault::Syntax),
        };
        accumulate(&mut self.days, whole_days + days as i128)?;
        accumulate(&mut self.micros, round(days.fract() * DAY as f64))
    }

    fn finish(self) -> Parsed<Interval> {
        let months = i64::from(self.years) * 12 + i64::from(self.months);
        Interval::checked(months, self.days.into(), self.micros.into()).map_err(Fault::Other)
    }
}

/// Reads from the right, so that each number's unit is known by the time it is reached.
fn parse_words(text: &str, range: i32, standard: bool) -> Parsed<Sum> {
    let mut fields =
        lex::fields(text, |word| matches!(word, "d" | "h" | "m" | "s" | "y" | "mon" | "dec"))?;
    let ago = fields.pop_if(|(_, word)| *word == "ago").is_some();
    if ago
        && matches!(fields.last(), Some((Shape::Number | Shape::Signed, last)) if !last.contains(':'))
    {
        return Err(Fault::Syntax);
    }
    // In the standard, a minus at the start covers all parts, unless another has a sign.
    let all_negative =
        standard && text.starts_with('-') && fields.iter().skip(1).all(|it| it.0 != Shape::Signed);
    let last = [
        (field::SECOND, Unit::Second),
        (field::MINUTE, Unit::Minute),
        (field::HOUR, Unit::Hour),
        (field::DAY, Unit::Day),
        (field::MONTH, Unit::Month),
    ];
    let mut unit =
        last.iter().find(|(bit, _)| range & bit != 0).map_or(Unit::Year, |&(_, unit)| unit);
    let (mut sum, mut seen, mut dangling) = (Sum::default(), 0u32, false);
    let through = |unit: Unit| (2 << unit as u32) - 1;
    for &(shape, text) in fields.iter().rev() {
        if shape == Shape::Word {
            unit = Unit::parse(text).filter(|_| !dangling).ok_or(Fault::Syntax)?;
            dangling = true;
            continue;
        }
        let (negative, text) = split_sign(text);
        let sign = if negative || all_negative { -1 } else { 1 };
        let given = if text.contains(':') {
            let time = lex::time(text, range == field::MINUTE | field::SECOND)?;
            // As in PostgreSQL, this replaces any fraction of a day written after it.
            sum.micros = sign as i64 * time;
            unit = Unit::Day;
            through(Unit::Hour)
        } else if let Some((years, months)) = text.split_once('-') {
            let (years, months) = (
                number(years)?,
                Some(number(months)?).filter(|&months| months < 12).ok_or(Fault::Field)?,
            );
            unit = Unit::Month;
            sum.add(unit, sign * (i128::from(years) * 12 + i128::from(months)), 0.0)?;
            1 << unit as u32
        } else {
            let (whole, fraction) = split_fraction(text)?;
            let (whole, fraction) = (
                if whole.is_empty() {
                    0
                } else {
                    whole.parse::<u64>().map_err(|_| number(whole).err().unwrap_or(Fault::Field))?
                },
                fraction.unwrap_or(0.0),
            );
            sum.add(unit, sign * i128::from(whole), sign as f64 * fraction)?;
            let given = if unit == Unit::Second && fraction != 0.0 {
                through(unit)
            } else {
                1 << unit as u32
            };
            unit = if unit == Unit::Hour { Unit::Day } else { unit };
            given
        };
        if seen & given != 0 {
            return Err(Fault::Syntax);
        }
        (seen, dangling) = (seen | given, false);
    }
    if seen == 0 || dangling {
        return Err(Fault::Syntax);
    } else if !ago {
        return Ok(sum);
    }
    let mut negated = Sum::default();
    let parts = [sum.years.into(), sum.months.into(), sum.days.into(), sum.micros];
    for (unit, count) in
        [Unit::Year, Unit::Month, Unit::Day, Unit::Microsecond].into_iter().zip(parts)
    {
        negated.add(unit, -i128::from(count), 0.0)?;
    }
    Ok(negated)
}

/// What follows the `P` of `P1Y2M3DT4H5M6S` or of `P0001-02-03T04:05:06`.
fn parse_iso(text: &str) -> Parsed<Sum> {
    use Unit::{Day, Hour, Minute, Month, Second, Week, Year};
    if text.is_empty() {
        return Err(Fault::Syntax);
    }
    let (date, time) = text.split_once('T').unwrap_or((text, ""));
    let mut sum = Sum::default();
    let mut add = |unit: Unit, amount: &str| match amount.parse::<f64>() {
        Ok(value) if amount.starts_with('+') || value.is_nan() => Err(Fault::Syntax),
        Ok(value) if value.abs() <= 1e15 => sum.add(unit, value as i128, value.fract()),
        Ok(_) => Err(Fault::Field),
        Err(_) => Err(Fault::Syntax),
    };
    let date_units = [('Y', Year), ('M', Month), ('D', Day), ('W', Week)];
    let time_units = [('H', Hour), ('M', Minute), ('S', Second)];
    for (part, units, mark, packed) in
        [(date, &date_units[..], '-', 8), (time, &time_units[..], ':', 6)]
    {
        if part.is_empty() || part.ends_with(|c: char| c.is_ascii_uppercase()) {
            for item in part.split_inclusive(|c| units.iter().any(|&(letter, _)| letter == c)) {
                let &(_, unit) = units
                    .iter()
                    .find(|&&(letter, _)| item.ends_with(letter))
                    .ok_or(Fault::Syntax)?;
                add(unit, &item[..item.len() - 1])?;
            }
        } else if part.len() == packed && part.bytes().all(|byte| byte.is_ascii_digit()) {
            let amounts = [&part[..packed - 4], &part[packed - 4..packed - 2], &part[packed - 2..]];
            units.iter().zip(amounts).try_for_each(|(&(_, unit), amount)| add(unit, amount))?;
        } else {
            units
                .iter()
                .zip(part.splitn(3, mark))
                .try_for_each(|(&(_, unit), amount)| add(unit, amount))?;
        }
    }
    Ok(sum)
}
