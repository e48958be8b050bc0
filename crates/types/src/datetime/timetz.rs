//! `timetz`: a time of day and an offset, in one word that sorts as the values do.
//!
//! The time in UTC, which may lie outside the day, is above the offset west of Greenwich.

use plimsoll_base::{Error, Result, SqlState};

use super::io::write_time;
use super::parse::{Moment, moment};
use super::zone::{Zone, format_offset};
use super::{DAY, SECOND, field_overflow, infinite_sign, split};
use crate::io::{Codec, Wire};
use crate::{Call, Context, Datum, Type};

/// Enough for the seconds of a week in either direction.
const OFFSET_BITS: u32 = 21;
const BIAS: i64 = 1 << (OFFSET_BITS - 1);

/// The offset is in seconds east.
pub(crate) fn pack(time: i64, offset: i64) -> i64 {
    (time - offset * SECOND) << OFFSET_BITS | (BIAS - offset)
}

pub(crate) fn unpack(value: i64) -> (i64, i64) {
    let offset = BIAS - (value & (2 * BIAS - 1));
    ((value >> OFFSET_BITS) + offset * SECOND, offset)
}

/// The same instant on the clocks of another offset.
pub(crate) fn at_offset(value: i64, offset: i64) -> Result<i64> {
    if offset.abs() >= BIAS {
        return Err(displacement());
    }
    Ok(pack(((value >> OFFSET_BITS) + offset * SECOND).rem_euclid(DAY), offset))
}

fn displacement() -> Error {
    Error::new(
        SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
        "time zone displacement out of range",
    )
}

/// The time of a `timestamptz` in the session's zone.
pub(crate) fn of_timestamp(context: &dyn Context, timestamp: i64) -> Datum<'static> {
    if infinite_sign(Type::TIMESTAMPTZ, timestamp) != 0 {
        return Datum::Null;
    }
    let zone = context.locals().zone.borrow();
    pack(split(zone.to_local(timestamp)).1, zone.offset_at(timestamp)).into()
}

/// A time with the offset that the session's zone has at that time today.
pub(crate) fn of_time(context: &dyn Context, time: i64) -> i64 {
    let zone = context.locals().zone.borrow();
    let today = split(zone.to_local(context.transaction_time())).0;
    pack(time, zone.offset_of_local(today * DAY + time))
}

pub(crate) const CODEC: Codec = Codec {
    input: |call, ty, _, text| {
        let read =
            moment(call.context, text, true).map_err(|it| it.report(&ty.to_string(), text))?;
        let Moment::At { days, time, zone } = read else { return Ok(Datum::Null) };
        let zone: Zone = zone.unwrap_or_else(|| call.context.locals().zone.borrow().clone());
        Ok(pack(time, zone.offset_of_local(days.saturating_mul(DAY).saturating_add(time))).into())
    },
    output: |_, _, value, out| {
        let (time, offset) = unpack(value.int());
        write_time(time as u64, out)?;
        out.extend_from_slice(format_offset(offset, 1).as_bytes())
    },
    receive,
    send: |_, _, value, out| {
        let (time, offset) = unpack(value.int());
        out.extend_from_slice(&time.to_be_bytes())?;
        out.extend_from_slice(&(-offset as i32).to_be_bytes())
    },
};

fn receive<'a>(_: &Call<'a>, _: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    match (wire.i64()?, -i64::from(wire.i32()?)) {
        (time @ 0..=DAY, offset @ -57_599..=57_599) => Ok(pack(time, offset).into()),
        (0..=DAY, _) => Err(displacement()),
        _ => Err(field_overflow("time out of range")),
    }
}
