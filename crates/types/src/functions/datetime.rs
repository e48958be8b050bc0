//! The clock, arithmetic on dates, times and intervals, and their constructors.

use plimsoll_base::{Result, clock};

use super::{aggregate, scalar};
use crate::datetime::interval::{self, Interval};
use crate::datetime::zone::Zone;
use crate::datetime::{
    DAY, Date, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAY, convert, field_overflow, infinite_sign,
    infinity, join, valid_date, valid_timestamp,
};
use crate::errors::invalid_parameter;
use crate::{AggState, Call, Datum, Function, Type, float};

/// A function from intervals and other values to an interval.
macro_rules! to_interval {
    ($name:literal($($arg:ident),*), |$args:ident| $body:expr) => {
        scalar!($name($($arg),*) -> INTERVAL, |call, $args| $body?.to_datum(call.arena))
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("now"() -> TIMESTAMPTZ, now).stable(),
    scalar!("transaction_timestamp"() -> TIMESTAMPTZ, now).stable(),
    scalar!("current_timestamp"() -> TIMESTAMPTZ, now).stable(),
    scalar!("statement_timestamp"() -> TIMESTAMPTZ, |call, _| Ok(call
        .context
        .statement_time()
        .into()))
    .stable(),
    scalar!("clock_timestamp"() -> TIMESTAMPTZ, |_, _| Ok(clock::timestamp().into())).volatile(),
    scalar!("current_date"() -> DATE, local_now).stable(),
    scalar!("localtime"() -> TIME, local_now).stable(),
    scalar!("localtimestamp"() -> TIMESTAMP, local_now).stable(),
    scalar!("+"(DATE, INT4) -> DATE, |_, args| add_days(args[0].int(), args[1].int())),
    scalar!("+"(INT4, DATE) -> DATE, |_, args| add_days(args[1].int(), args[0].int())),
    scalar!("-"(DATE, INT4) -> DATE, |_, args| add_days(args[0].int(), -args[1].int())),
    scalar!("-"(DATE, DATE) -> INT4, subtract_dates),
    scalar!("+"(DATE, TIME) -> TIMESTAMP, |call, args| date_at(call, args[0], args[1])),
    scalar!("timestamp"(DATE, TIME) -> TIMESTAMP, |call, args| date_at(call, args[0], args[1])),
scalar!("+"(TIME, DATE) -> TIMESTAMP, |call, args| date_at(call, args[1], args[0])),
    scalar!("+"(DATE, INTERVAL) -> TIMESTAMP, shift::<0, 1>),
    scalar!("+"(INTERVAL, DATE) -> TIMESTAMP, shift::<1, 1>),
    scalar!("-"(DATE, INTERVAL) -> TIMESTAMP, shift::<0, -1>),
    scalar!("+"(TIMESTAMP, INTERVAL) -> TIMESTAMP, shift::<0, 1>),
    scalar!("+"(INTERVAL, TIMESTAMP) -> TIMESTAMP, shift::<1, 1>),
    scalar!("-"(TIMESTAMP, INTERVAL) -> TIMESTAMP, shift::<0, -1>),
    scalar!("+"(TIMESTAMPTZ, INTERVAL) -> TIMESTAMPTZ, shift::<0, 1>).stable(),
    scalar!("+"(INTERVAL, TIMESTAMPTZ) -> TIMESTAMPTZ, shift::<1, 1>).stable(),
    scalar!("-"(TIMESTAMPTZ, INTERVAL) -> TIMESTAMPTZ, shift::<0, -1>).stable(),
    scalar!("date_add"(TIMESTAMPTZ, INTERVAL) -> TIMESTAMPTZ, shift::<0, 1>).stable(),
    scalar!("date_add"(TIMESTAMPTZ, INTERVAL, TEXT) -> TIMESTAMPTZ, shift::<0, 1>),
    scalar!("date_subtract"(TIMESTAMPTZ, INTERVAL) -> TIMESTAMPTZ, shift::<0, -1>).stable(),
    scalar!("date_subtract"(TIMESTAMPTZ, INTERVAL, TEXT) -> TIMESTAMPTZ, shift::<0, -1>),
    scalar!("+"(TIME, INTERVAL) -> TIME, |_, args| shift_time(args[0], args[1], 1)),
    scalar!("+"(INTERVAL, TIME) -> TIME, |_, args| shift_time(args[1], args[0], 1)),
    scalar!("-"(TIME, INTERVAL) -> TIME, |_, args| shift_time(args[0], args[1], -1)),
    to_interval!("-"(TIME, TIME), |args| Interval::checked(
        0,
        0,
        (args[0].int() - args[1].int()).into()
    )),
    to_interval!("-"(TIMESTAMP, TIMESTAMP), |args| Interval::between(args[0].int(), args[1].int())),
    to_interval!("-"(TIMESTAMPTZ, TIMESTAMPTZ), |args| Interval::between(
        args[0].int(),
        args[1].int()
    )),
    to_interval!("-"(INTERVAL), |args| span(args[0]).negated()),
    to_interval!("+"(INTERVAL, INTERVAL), |args| span(args[0]).plus(span(args[1]), 1)),
    to_interval!("-"(INTERVAL, INTERVAL), |args| span(args[0]).plus(span(args[1]), -1)),
    to_interval!("*"(INTERVAL, FLOAT8), |args| span(args[0]).times(args[1].float())),
    to_interval!("*"(FLOAT8, INTERVAL), |args| span(args[1]).times(args[0].float())),
    to_interval!("/"(INTERVAL, FLOAT8), |args| span(args[0]).divided(args[1].float())),
    to_interval!("justify_hours"(INTERVAL), |args| span(args[0]).justified(true, false)),
    to_interval!("justify_days"(INTERVAL), |args| span(args[0]).justified(false, true)),
    to_interval!("justify_interval"(INTERVAL), |args| span(args[0]).justified(true, true)),
    scalar!("age"(TIMESTAMP, TIMESTAMP) -> INTERVAL, age),
    scalar!("age"(TIMESTAMPTZ, TIMESTAMPTZ) -> INTERVAL, age).stable(),
    scalar!("age"(TIMESTAMP) -> INTERVAL, age).stable(),
    scalar!("age"(TIMESTAMPTZ) -> INTERVAL, age).stable(),
    aggregate!("sum"(INTERVAL) -> INTERVAL, add_interval, |call, state| state
        .finish(|| call.bytes(state.bytes()))),
    aggregate!("avg"(INTERVAL) -> INTERVAL, add_interval, |call, state| {
        state.finish(|| {
            span(Datum::Bytes(state.bytes())).divided(state.count as f64)?.to_datum(call.arena)
        })
    }),
    scalar!("isfinite"(DATE) -> BOOL, is_finite),
    scalar!("isfinite"(TIMESTAMP) -> BOOL, is_finite),
    scalar!("isfinite"(TIMESTAMPTZ) -> BOOL, is_finite),
    scalar!(
        "isfinite"(INTERVAL) -> BOOL,
        |_, args| Ok((span(args[0]).infinite_sign() == 0).into())
    ),
    scalar!("timezone"(TEXT, TIMESTAMP) -> TIMESTAMPTZ, at_time_zone),
    scalar!("timezone"(TEXT, TIMESTAMPTZ) -> TIMESTAMP, at_time_zone),
    scalar!("timezone"(INTERVAL, TIMESTAMP) -> TIMESTAMPTZ, at_time_zone),
    scalar!("timezone"(INTERVAL, TIMESTAMPTZ) -> TIMESTAMP, at_time_zone),
    scalar!("timezone"(TIMESTAMP) -> TIMESTAMPTZ, convert_argument).stable(),
    scalar!("timezone"(TIMESTAMPTZ) -> TIMESTAMP, convert_argument).stable(),
    scalar!("date"(TIMESTAMP) -> DATE, convert_argument),
    scalar!("date"(TIMESTAMPTZ) -> DATE, convert_argument).stable(),
    scalar!("date_bin"(INTERVAL, TIMESTAMP, TIMESTAMP) -> TIMESTAMP, date_bin),
    scalar!("date_bin"(INTERVAL, TIMESTAMPTZ, TIMESTAMPTZ) -> TIMESTAMPTZ, date_bin),
    scalar!("overlaps"(TIME, TIME, TIME, TIME) -> BOOL, overlaps).lenient(),
    scalar!("overlaps"(TIMESTAMP, TIMESTAMP, TIMESTAMP, TIMESTAMP) -> BOOL, overlaps).lenient(),
    scalar!("overlaps"(TIMESTAMPTZ, TIMESTAMPTZ, TIMESTAMPTZ, TIMESTAMPTZ) -> BOOL, overlaps)
        .lenient(),
    scalar!("overlaps"(TIME, INTERVAL, TIME, INTERVAL) -> BOOL, overlaps).lenient(),
    scalar!("overlaps"(TIMESTAMP, INTERVAL, TIMESTAMP, INTERVAL) -> BOOL, overlaps).lenient(),
    scalar!("overlaps"(TIMESTAMPTZ, INTERVAL, TIMESTAMPTZ, INTERVAL) -> BOOL, overlaps)
        .lenient()
        .stable(),
    scalar!("overlaps"(TIME, TIME, TIME, INTERVAL) -> BOOL, overlaps).lenient(),
scalar!("overlaps"(TIME, INTERVAL, TIME, TIME) -> BOOL, overlaps).lenient(),
scalar!("overlaps"(TIMESTAMP, TIMESTAMP, TIMESTAMP, INTERVAL) -> BOOL, overlaps).lenient(),
scalar!("overlaps"(TIMESTAMP, INTERVAL, TIMESTAMP, TIMESTAMP) -> BOOL, overlaps).lenient(),
scalar!("overlaps"(TIMESTAMPTZ, TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL) -> BOOL, overlaps).lenient().stable(),
scalar!("overlaps"(TIMESTAMPTZ, INTERVAL, TIMESTAMPTZ, TIMESTAMPTZ) -> BOOL, overlaps).lenient().stable(),
scalar!("timeofday"() -> TEXT, |call, _| {
    let args = [clock::timestamp().into(), "Dy Mon DD HH24:MI:SS.US YYYY TZ".into()];
    crate::template::write::to_char(&Call { arg_types: &[Type::TIMESTAMPTZ, Type::TEXT], ..*call }, &args)
}).volatile(),
scalar!("make_date"(INT4, INT4, INT4) -> DATE, |call, args| make_date(call, args).map(Datum::Int)),
    scalar!("make_time"(INT4, INT4, FLOAT8) -> TIME, |call, args| make_time(call, args)
        .map(Datum::Int)),
    scalar!("make_timestamp"(INT4, INT4, INT4, INT4, INT4, FLOAT8) -> TIMESTAMP, make_timestamp),
    scalar!(
        "make_timestamptz"(INT4, INT4, INT4, INT4, INT4, FLOAT8, TEXT) -> TIMESTAMPTZ,
        make_timestamp
    )
    .optional(1)
    .stable(),
    to_interval!(
        "make_interval"(INT4, INT4, INT4, INT4, INT4, INT4, FLOAT8),
        |args| make_interval(args)
    )
    .optional(7),
    scalar!("to_timestamp"(FLOAT8) -> TIMESTAMPTZ, from_unix),
];

fn span(value: Datum<'_>) -> Interval {
    Interval::from_datum(value)
}

/// The zone whose clocks a value of type `ty` is read on: none, the one named, or the session's.
pub(super) fn zone_for(call: &Call<'_>, ty: Type, name: Option<&Datum<'_>>) -> Result<Zone> {
    match name {
        Some(name) => call.context.locals().zone_named(name.str()),
        None if ty == Type::TIMESTAMPTZ => Ok(call.context.locals().zone.borrow().clone()),
        None => Ok(Zone::Fixed(0)),
    }
}

fn now<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(call.context.transaction_time().into())
}

fn local_now<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    convert(call.context, Type::TIMESTAMPTZ, call.result, call.context.transaction_time())
        .map(Datum::Int)
}

/// The casts among dates and timestamps, and from timestamps to `time`.
pub(crate) fn convert_argument<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if call.result == Type::TIME && infinite_sign(call.arg_types[0], args[0].int()) != 0 {
        return Ok(Datum::Null);
    }
    convert(call.context, call.arg_types[0], call.result, args[0].int()).map(Datum::Int)
}

fn is_finite<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok((infinite_sign(call.arg_types[0], args[0].int()) == 0).into())
}

fn add_days(date: i64, days: i64) -> Result<Datum<'static>> {
    if infinite_sign(Type::DATE, date) != 0 {
        return Ok(date.into());
    }
    valid_date(date + days).map(Datum::Int).ok_or_else(|| field_overflow("date out of range"))
}

fn subtract_dates<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args.iter().any(|date| infinite_sign(Type::DATE, date.int()) != 0) {
        return Err(field_overflow("cannot subtract infinite dates"));
    }
    Ok((args[0].int() - args[1].int()).into())
}

fn date_at<'a>(call: &Call<'a>, date: Datum<'_>, time: Datum<'_>) -> Result<Datum<'a>> {
    let midnight = convert(call.context, Type::DATE, Type::TIMESTAMP, date.int())?;
    Interval::of_micros(time.int()).added_to(midnight, &Zone::Fixed(0)).map(Datum::Int)
}

/// Adds an interval, times `SIGN`, to the date or timestamp that is argument `AT`.
fn shift<'a, const AT: usize, const SIGN: i32>(
    call: &Call<'a>,
    args: &[Datum<'a>],
) -> Result<Datum<'a>> {
    let start = match call.arg_types[AT] {
        Type::DATE => convert(call.context, Type::DATE, Type::TIMESTAMP, args[AT].int())?,
        _ => args[AT].int(),
    };
    let step = if SIGN < 0 { span(args[1 - AT]).negated()? } else { span(args[1 - AT]) };
    step.added_to(start, &zone_for(call, call.result, args.get(2))?).map(Datum::Int)
}

pub(super) fn shift_time(time: Datum<'_>, step: Datum<'_>, sign: i64) -> Result<Datum<'static>> {
    match (span(step).infinite_sign(), sign) {
        // Beyond 292,000 years the sum wraps round, as in PostgreSQL.
        (0, _) => {
            Ok(time.int().wrapping_add(span(step).micros.wrapping_mul(sign)).rem_euclid(DAY).into())
        }
        (_, 1) => Err(field_overflow("cannot add infinite interval to time")),
        _ => Err(field_overflow("cannot subtract infinite interval from time")),
    }
}

fn age<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (ty, context) = (call.arg_types[0], call.context);
    let later = match args {
        [later, _] => later.int(),
        _ => convert(
            context,
            Type::DATE,
            ty,
            convert(context, Type::TIMESTAMPTZ, Type::DATE, context.transaction_time())?,
        )?,
    };
    Interval::age(later, args[args.len() - 1].int(), &zone_for(call, ty, None)?)?
        .to_datum(call.arena)
}

fn add_interval(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let sum = span(Datum::Bytes(state.bytes())).plus(span(args[0]), 1)?;
    state.count += 1;
    state.buffer(call).clear();
    state.buffer(call).extend_from_slice(&sum.to_bytes())
}

/// The zone that the first argument of `timezone` gives, by name or as an interval.
pub(super) fn zone_argument(call: &Call<'_>, zone: Datum<'_>) -> Result<Zone> {
    match (call.arg_types[0], span(zone)) {
        (Type::INTERVAL, Interval { months: 0, days: 0, micros }) => {
            Ok(Zone::Fixed(micros / SECOND))
        }
        (Type::INTERVAL, offset) => {
            let rule = if offset.infinite_sign() == 0 {
                "not include months or days"
            } else {
                "be finite"
            };
            let shown = crate::to_text(call, Type::INTERVAL, zone)?.str();
            Err(invalid_parameter(format!("interval time zone \"{shown}\" must {rule}")))
        }
        _ => zone_for(call, Type::TIMESTAMPTZ, Some(&zone)),
    }
}

fn at_time_zone<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let value = args[1].int();
    if infinite_sign(Type::TIMESTAMP, value) != 0 {
        return Ok(args[1]);
    }
    let zone = zone_argument(call, args[0])?;
    let moved =
        if call.result == Type::TIMESTAMP { zone.to_local(value) } else { zone.to_utc(value) };
    valid_timestamp(Some(moved)).map(Datum::Int)
}

fn date_bin<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (stride, value, origin) = (span(args[0]), args[1].int(), args[2].int());
    if infinite_sign(Type::TIMESTAMP, value) != 0 {
        return Ok(args[1]);
    } else if infinite_sign(Type::TIMESTAMP, origin) != 0 {
        return Err(field_overflow("origin out of range"));
    } else if stride.infinite_sign() != 0 {
        return Err(field_overflow("timestamps cannot be binned into infinite intervals"));
    } else if stride.months != 0 {
        let message = "timestamps cannot be binned into intervals containing months or years";
        return Err(plimsoll_base::Error::new(
            plimsoll_base::SqlState::FEATURE_NOT_SUPPORTED,
            message,
        ));
    }
    let stride = i64::try_from(stride.span()).map_err(|_| interval::overflow())?;
    if stride <= 0 {
        return Err(field_overflow("stride must be greater than zero"));
    }
    let distance = value.checked_sub(origin).ok_or_else(interval::overflow)?;
    valid_timestamp(value.checked_sub(distance.rem_euclid(stride))).map(Datum::Int)
}

pub(super) fn overlaps<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let ty = call.arg_types[0];
    // A period's start, and its end if that is known.
    let period = |at: usize| -> Result<Option<(i64, Option<i64>)>> {
        let pair = &args[at..at + 2];
        let end = match (call.arg_types[at + 1], ty) {
            (Type::INTERVAL, _) if pair.contains(&Datum::Null) => Datum::Null,
            (Type::INTERVAL, Type::TIME) => shift_time(pair[0], pair[1], 1)?,
            (Type::INTERVAL, _) => {
                span(pair[1]).added_to(pair[0].int(), &zone_for(call, ty, None)?)?.into()
            }
            _ => pair[1],
        };
        Ok(match (pair[0], end) {
            (Datum::Int(a), Datum::Int(b)) => Some((a.min(b), Some(a.max(b)))),
            (Datum::Int(only), _) | (_, Datum::Int(only)) => Some((only, None)),
            _ => None,
        })
    };
    let (Some(a), Some(b)) = (period(0)?, period(2)?) else {
        return Ok(Datum::Null);
    };
    let (first, second) = if a.0 <= b.0 { (a, b) } else { (b, a) };
    Ok(match (first.1, second.1) {
        (Some(end), _) if first.0 < second.0 && second.0 < end => Datum::TRUE,
        (Some(_), Some(_)) => (first.0 == second.0).into(),
        _ => Datum::Null,
    })
}

fn make_date(call: &Call<'_>, args: &[Datum<'_>]) -> Result<i64> {
    let [year, month, day] = [0, 1, 2].map(|at| args[at].int());
    let date = Date { year: year + i64::from(year < 0), month, day };
    let shown = if year == i32::MIN.into() || call.result != Type::DATE { year } else { date.year };
    if year == 0 || year == i32::MIN.into() || !date.is_valid() {
        return Err(field_overflow(format!(
            "date field value out of range: {shown}-{month:02}-{day:02}"
        )));
    }
    valid_date(date.days())
        .ok_or_else(|| field_overflow(format!("date out of range: {shown}-{month:02}-{day:02}")))
}

fn make_time(call: &Call<'_>, args: &[Datum<'_>]) -> Result<i64> {
    let (hour, minute, second) = (args[0].int(), args[1].int(), args[2].float());
    let micros = (second * SECOND as f64).round_ties_even();
    let valid = (0..=24).contains(&hour)
        && (0..60).contains(&minute)
        && (0.0..=MINUTE as f64).contains(&micros);
    let time =
        valid.then(|| hour * HOUR + minute * MINUTE + micros as i64).filter(|&time| time <= DAY);
    time.ok_or_else(|| {
        field_overflow(format!(
            "time field value out of range: {hour}:{minute:02}:{:0>2}",
            float::brief(call, second)
        ))
    })
}

fn make_timestamp<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let local = join(make_date(call, args)?, make_time(call, &args[3..])?);
    // Unlike AT TIME ZONE, this reads a bare offset as ISO 8601 does.
    let zone = match args.get(6).and_then(|name| crate::datetime::parse::iso_offset(name.str())) {
        Some(offset) => Zone::Fixed(offset),
        None => zone_for(call, call.result, args.get(6))?,
    };
    valid_timestamp(local.map(|local| zone.to_utc(local))).map(Datum::Int)
}

fn make_interval(args: &[Datum<'_>]) -> Result<Interval> {
    let [years, months, weeks, days, hours, minutes] =
        std::array::from_fn(|at| args.get(at).map_or(0, |arg| arg.int()));
    let micros =
        (args.get(6).map_or(0.0, |seconds| seconds.float()) * SECOND as f64).round_ties_even();
    if !(0.0..1e19).contains(&micros.abs()) {
        return Err(interval::overflow());
    }
    Interval::checked(
        years * 12 + months,
        weeks * 7 + days,
        i128::from(hours * HOUR + minutes * MINUTE) + micros as i128,
    )
}

fn from_unix<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let seconds = args[0].float();
    if seconds.is_nan() {
        return Err(field_overflow("timestamp cannot be NaN"));
    } else if seconds.is_infinite() {
        return Ok(infinity(Type::TIMESTAMPTZ, seconds.signum() as i32).into());
    }
    let micros = ((seconds + (UNIX_EPOCH_DAY * 86_400) as f64) * SECOND as f64).round_ties_even();
    let beyond =
        |_| field_overflow(format!("timestamp out of range: \"{}\"", float::brief(call, seconds)));
    valid_timestamp(Some(micros as i64)).map(Datum::Int).map_err(beyond)
}
