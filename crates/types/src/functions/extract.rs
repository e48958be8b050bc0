//! Taking dates, times and intervals apart: `extract`, `date_part` and `date_trunc`.

use plimsoll_base::{Error, Result, SqlState};

use super::datetime::zone_for;
use super::scalar;
use crate::datetime::interval::Interval;
use crate::datetime::units::Unit;
use crate::datetime::{
    DAY, Date, JULIAN_2000, SECOND, UNIX_EPOCH_DAY, clock, convert, infinite_sign, iso_week,
    iso_weekday, join, split, valid_timestamp,
};
use crate::errors::{clip, invalid_parameter};
use crate::numeric::{Decimal, Numeric};
use crate::{Call, Datum, Function, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("extract"(TEXT, DATE) -> NUMERIC, extract),
    scalar!("extract"(TEXT, TIME) -> NUMERIC, extract),
    scalar!("extract"(TEXT, TIMETZ) -> NUMERIC, extract),
    scalar!("extract"(TEXT, TIMESTAMP) -> NUMERIC, extract),
    scalar!("extract"(TEXT, TIMESTAMPTZ) -> NUMERIC, extract).stable(),
    scalar!("extract"(TEXT, INTERVAL) -> NUMERIC, extract),
    scalar!("date_part"(TEXT, DATE) -> FLOAT8, |call, args| {
        let midnight = convert(call.context, Type::DATE, Type::TIMESTAMP, args[1].int())?;
        extract(
            &Call { arg_types: &[Type::TEXT, Type::TIMESTAMP], ..*call },
            &[args[0], midnight.into()],
        )
    }),
    scalar!("date_part"(TEXT, TIME) -> FLOAT8, extract),
    scalar!("date_part"(TEXT, TIMETZ) -> FLOAT8, extract),
    scalar!("date_part"(TEXT, TIMESTAMP) -> FLOAT8, extract),
    scalar!("date_part"(TEXT, TIMESTAMPTZ) -> FLOAT8, extract).stable(),
    scalar!("date_part"(TEXT, INTERVAL) -> FLOAT8, extract),
    scalar!("date_trunc"(TEXT, TIMESTAMP) -> TIMESTAMP, truncate),
    scalar!("date_trunc"(TEXT, TIMESTAMPTZ) -> TIMESTAMPTZ, truncate).stable(),
    scalar!("date_trunc"(TEXT, TIMESTAMPTZ, TEXT) -> TIMESTAMPTZ, truncate),
    scalar!("date_trunc"(TEXT, INTERVAL) -> INTERVAL, truncate_interval),
];

fn unrecognised(word: Datum<'_>, ty: Type) -> Error {
    invalid_parameter(format!(
        "unit \"{}\" not recognized for type {ty}",
        clip(word.str()).to_ascii_lowercase()
    ))
}

fn unsupported(word: Datum<'_>, ty: Type) -> Error {
    let message =
        format!("unit \"{}\" not supported for type {ty}", clip(word.str()).to_ascii_lowercase());
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}

fn whole(value: i64) -> Decimal {
    i128::from(value).into()
}

fn seconds(micros: i128) -> Decimal {
    Decimal::new(micros.into(), 6)
}

fn extract<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let ty = call.arg_types[1];
    let unit = Unit::parse(args[0].str()).ok_or_else(|| unrecognised(args[0], ty))?;
    let (sign, part) = match ty {
        Type::INTERVAL => {
            let interval = Interval::from_datum(args[1]);
            (interval.infinite_sign(), interval_part(unit, interval))
        }
        Type::TIME if unit == Unit::Epoch => (0, Some(seconds(args[1].int().into()))),
        Type::TIME => (0, time_part(unit, args[1].int())),
        Type::TIMETZ => (0, zoned_time_part(unit, args[1].int())),
        _ => match infinite_sign(ty, args[1].int()) {
            0 => (0, moment_part(call, unit, ty, args[1].int())?),
            sign if matches!(unit, Unit::Zone | Unit::ZoneHour | Unit::ZoneMinute)
                && ty != Type::DATE =>
            {
                (sign, Some(whole(0)))
            }
            sign => (sign, moment_part(call, unit, ty, 0)?),
        },
    };
    let part = part.ok_or_else(|| unsupported(args[0], ty))?;
    // Of an infinite value, only the parts that never wrap round are known.
    let grows = matches!(
        unit,
        Unit::Year
            | Unit::Decade
            | Unit::Century
            | Unit::Millennium
            | Unit::Epoch
            | Unit::IsoYear
            | Unit::Julian
    ) || (ty == Type::INTERVAL && matches!(unit, Unit::Hour | Unit::Day));
    let number = match sign {
        0 => Numeric::Finite(part),
        _ if grows => Numeric::Infinity(sign),
        _ => return Ok(Datum::Null),
    };
    if call.result == Type::FLOAT8 {
        number.to_float(call, Type::FLOAT8).map(Datum::Float)
    } else {
        number.store(call)
    }
}

fn time_part(unit: Unit, time: i64) -> Option<Decimal> {
    let (hour, minute, micros) = clock(time);
    Some(match unit {
        Unit::Hour => whole(hour),
        Unit::Minute => whole(minute),
        Unit::Second | Unit::Millisecond | Unit::Microsecond => {
            Decimal::new(i128::from(micros).into(), 3 * unit as i32)
        }
        _ => return None,
    })
}

fn zoned_time_part(unit: Unit, value: i64) -> Option<Decimal> {
    let (time, offset) = crate::datetime::timetz::unpack(value);
    match unit {
        Unit::Epoch => Some(seconds((time - offset * SECOND).into())),
        Unit::Zone => Some(whole(offset)),
        Unit::ZoneHour => Some(whole(offset / 3600)),
        Unit::ZoneMinute => Some(whole(offset / 60 % 60)),
        _ => time_part(unit, time),
    }
}

fn moment_part(call: &Call<'_>, unit: Unit, ty: Type, value: i64) -> Result<Option<Decimal>> {
    let offset = zone_for(call, ty, None)?.offset_at(value);
    let (days, time) = if ty == Type::DATE { (value, 0) } else { split(value + offset * SECOND) };
    let date = Date::from_days(days);
    // There is no year 0, nor a century or millennium 0.
    let counted = |year: i64, length: i64| {
        if year > 0 { (year + length - 1) / length } else { -((length - year) / length) }
    };
    Ok(Some(whole(match (unit, ty) {
        (Unit::Day, _) => date.day,
        (Unit::Week, _) => iso_week(days).1,
        (Unit::Month, _) => date.month,
        (Unit::Quarter, _) => (date.month + 2) / 3,
        (Unit::Year, _) => counted(date.year, 1),
        (Unit::IsoYear, _) => counted(iso_week(days).0, 1),
        (Unit::Decade, _) => date.year.div_euclid(10),
        (Unit::Century, _) => counted(date.year, 100),
        (Unit::Millennium, _) => counted(date.year, 1000),
        (Unit::Weekday, _) => iso_weekday(days) % 7,
        (Unit::IsoWeekday, _) => iso_weekday(days),
        (Unit::DayOfYear, _) => date.day_of_year(),
        (Unit::Julian, Type::DATE) => days + JULIAN_2000,
        (Unit::Epoch, Type::DATE) => (days - UNIX_EPOCH_DAY) * 86_400,
        (_, Type::DATE) => return Ok(None),
        (Unit::Zone, Type::TIMESTAMPTZ) => offset,
        (Unit::ZoneHour, Type::TIMESTAMPTZ) => offset / 3600,
        (Unit::ZoneMinute, Type::TIMESTAMPTZ) => offset / 60 % 60,
        (Unit::Julian, _) => {
            return Ok(Some(whole(days + JULIAN_2000).add(&whole(time).div(&whole(DAY))?)));
        }
        (Unit::Epoch, _) => {
            return Ok(Some(seconds(i128::from(value) - i128::from(UNIX_EPOCH_DAY * DAY))));
        }
        _ => return Ok(time_part(unit, time)),
    })))
}

fn interval_part(unit: Unit, interval: Interval) -> Option<Decimal> {
    let (months, days) = (i64::from(interval.months), i64::from(interval.days));
    Some(whole(match unit {
        Unit::Day => days,
        Unit::Week => days / 7,
        Unit::Month => months % 12,
        Unit::Quarter => months % 12 / 3 + if months < 0 { -1 } else { 1 },
        Unit::Epoch => {
            // A year is 365.25 days here, which is 5.25 more than twelve months.
            let extra = i128::from(months / 12) * i128::from(DAY * 21 / 4);
            return Some(seconds(interval.span() + extra));
        }
        _ => {
            return unit
                .months()
                .map(|length| whole(months / length))
                .or_else(|| time_part(unit, interval.micros));
        }
    }))
}

fn truncation_unit(word: Datum<'_>, ty: Type) -> Result<Unit> {
    match Unit::parse(word.str()).filter(|&unit| unit < Unit::Epoch) {
        None => Err(unrecognised(word, ty)),
        Some(unit) if unit > Unit::Millennium => Err(unsupported(word, ty)),
        Some(unit) => Ok(unit),
    }
}

fn truncate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let zone = zone_for(call, call.result, args.get(2))?;
    let (unit, value) = (truncation_unit(args[0], call.result)?, args[1].int());
    if infinite_sign(call.result, value) != 0 {
        return Ok(args[1]);
    }
    let local = zone.to_local(value);
    if let Some(length) = unit.micros() {
        return valid_timestamp(Some(value - local.rem_euclid(length))).map(Datum::Int);
    }
    let days = split(local).0;
    let date = Date::from_days(days);
    let first = match (unit, unit.months().unwrap_or(0)) {
        (Unit::Day, _) => days,
        (Unit::Week, _) => days + 1 - iso_weekday(days),
        (Unit::Month | Unit::Quarter, length) => {
            Date { month: date.month - (date.month - 1) % length, day: 1, ..date }.days()
        }
        (Unit::Decade, _) => Date::new_year(date.year - date.year.rem_euclid(10)).days(),
        (_, length) => Date::new_year(date.year - (date.year - 1).rem_euclid(length / 12)).days(),
    };
    valid_timestamp(join(first, 0).map(|local| zone.to_utc(local))).map(Datum::Int)
}

fn truncate_interval<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (unit, interval) =
        (truncation_unit(args[0], Type::INTERVAL)?, Interval::from_datum(args[1]));
    let Interval { months, days, micros } = interval;
    match (unit.micros(), unit.months()) {
        _ if unit == Unit::Week => {
            return Err(unsupported(args[0], Type::INTERVAL)
                .detail("Months usually have fractional weeks."));
        }
        _ if interval.infinite_sign() != 0 => interval,
        (Some(length), _) => Interval { months, days, micros: micros - micros % length },
        (_, Some(length)) => {
            Interval { months: months - months % length as i32, days: 0, micros: 0 }
        }
        _ => Interval { months, days, micros: 0 },
    }
    .to_datum(call.arena)
}
