//! Functions and operators on `timetz`.

use plimsoll_base::Result;

use super::datetime::{overlaps, shift_time, zone_argument};
use super::scalar;
use crate::datetime::timetz::{at_offset, of_timestamp, pack, unpack};
use crate::datetime::{
    SECOND, convert, field_overflow, infinite_sign, infinity, join, valid_timestamp,
};
use crate::{Call, Datum, Function, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("current_time"() -> TIMETZ, |call, _| Ok(of_timestamp(call.context, call.context.transaction_time()))).stable(),
    scalar!("+"(TIMETZ, INTERVAL) -> TIMETZ, |_, args| shift(args[0], args[1], 1)),
    scalar!("+"(INTERVAL, TIMETZ) -> TIMETZ, |_, args| shift(args[1], args[0], 1)),
    scalar!("-"(TIMETZ, INTERVAL) -> TIMETZ, |_, args| shift(args[0], args[1], -1)),
    scalar!("+"(DATE, TIMETZ) -> TIMESTAMPTZ, |_, args| on_date(args[0], args[1])),
    scalar!("+"(TIMETZ, DATE) -> TIMESTAMPTZ, |_, args| on_date(args[1], args[0])),
    scalar!("timestamptz"(DATE, TIMETZ) -> TIMESTAMPTZ, |_, args| on_date(args[0], args[1])),
    scalar!("timestamptz"(DATE, TIME) -> TIMESTAMPTZ, on_local_date).stable(),
    scalar!("timezone"(TEXT, TIMETZ) -> TIMETZ, at_time_zone).stable(),
    scalar!("timezone"(INTERVAL, TIMETZ) -> TIMETZ, at_time_zone),
    scalar!("timezone"(TIMETZ) -> TIMETZ, at_time_zone).stable(),
    scalar!("overlaps"(TIMETZ, TIMETZ, TIMETZ, TIMETZ) -> BOOL, overlaps).lenient(),
];

fn shift(value: Datum<'_>, step: Datum<'_>, sign: i64) -> Result<Datum<'static>> {
    let (time, offset) = unpack(value.int());
    Ok(pack(shift_time(time.into(), step, sign)?.int(), offset).into())
}

fn on_date(date: Datum<'_>, value: Datum<'_>) -> Result<Datum<'static>> {
    let (time, offset) = unpack(value.int());
    match infinite_sign(Type::DATE, date.int()) {
        0 => valid_timestamp(join(date.int(), time - offset * SECOND))
            .map(Datum::Int)
            .map_err(|_| field_overflow("date out of range for timestamp")),
        sign => Ok(infinity(Type::TIMESTAMPTZ, sign).into()),
    }
}

fn on_local_date<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let local = on_date(args[0], pack(args[1].int(), 0).into())?.int();
    convert(call.context, Type::TIMESTAMP, Type::TIMESTAMPTZ, local).map(Datum::Int)
}

fn at_time_zone<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let zone = match args {
        [zone, _] => zone_argument(call, *zone)?,
        _ => call.context.locals().zone.borrow().clone(),
    };
    at_offset(args[args.len() - 1].int(), zone.offset_at(call.context.transaction_time()))
        .map(Datum::Int)
}
