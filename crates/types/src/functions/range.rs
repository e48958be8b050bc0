//! Functions and operators on ranges.

use plimsoll_base::{Error, Result, SqlState};

use super::aggregates::kept;
use super::{aggregate, scalar};
use crate::range::{Bound, Range, subtype};
use crate::{AggState, Call, Datum, Function, Type};

type Bounds<'a> = [Bound<'a>; 2];

macro_rules! constructors {
    ($($name:literal $range:ident $subtype:ident),*) => {
        &[$(scalar!($name($subtype, $subtype, TEXT) -> $range, construct).optional(1).lenient()),*]
    };
}

pub(super) static CONSTRUCTORS: &[Function] = constructors!(
    "int4range" INT4RANGE INT4, "int8range" INT8RANGE INT8, "numrange" NUMRANGE NUMERIC,
    "daterange" DATERANGE DATE, "tsrange" TSRANGE TIMESTAMP, "tstzrange" TSTZRANGE TIMESTAMPTZ
);

/// An operator that is false if either range is empty.
macro_rules! relation {
    ($name:literal, $test:expr) => {
        scalar!($name(ANYRANGE, ANYRANGE) -> BOOL, |call, args| {
            let test: for<'b> fn(Type, Bounds<'b>, Bounds<'b>) -> Result<bool> = $test;
            let both = arg(call, args, 0).bounds.zip(arg(call, args, 1).bounds);
            both.map_or(Ok(false), |(a, b)| test(subtype(call.arg_types[0]), a, b)).map(Datum::from)
        })
    };
}

/// A property of one bound, which an empty range lacks.
macro_rules! of_bound {
    ($name:literal, $side:literal, |$bound:ident| $test:expr) => {
        scalar!($name(ANYRANGE) -> BOOL, |call, args| {
            Ok(arg(call, args, 0).bounds.map(|it| it[$side]).is_some_and(|$bound| $test).into())
        })
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("lower"(ANYRANGE) -> ANYELEMENT, |call, args| Ok(arg(call, args, 0).bounds.map(|it| it[0].value).into())),
    scalar!("upper"(ANYRANGE) -> ANYELEMENT, |call, args| Ok(arg(call, args, 0).bounds.map(|it| it[1].value).into())),
    scalar!("isempty"(ANYRANGE) -> BOOL, |call, args| Ok(arg(call, args, 0).bounds.is_none().into())),
    of_bound!("lower_inc", 0, |bound| bound.inclusive),
    of_bound!("upper_inc", 1, |bound| bound.inclusive),
    of_bound!("lower_inf", 0, |bound| bound.value.is_null()),
    of_bound!("upper_inf", 1, |bound| bound.value.is_null()),
    scalar!("@>"(ANYRANGE, ANYRANGE) -> BOOL, |call, args| contains(call, args, 0)),
    scalar!("@>"(ANYRANGE, ANYELEMENT) -> BOOL, |call, args| contains(call, args, 0)),
    scalar!("<@"(ANYRANGE, ANYRANGE) -> BOOL, |call, args| contains(call, args, 1)),
    scalar!("<@"(ANYELEMENT, ANYRANGE) -> BOOL, |call, args| contains(call, args, 1)),
    relation!("&&", overlap),
    relation!("-|-", adjoin),
    relation!("<<", |ty, a, b| Ok(a[1].compare(b[0], ty)?.is_lt())),
    relation!(">>", |ty, a, b| Ok(a[0].compare(b[1], ty)?.is_gt())),
    relation!("&<", |ty, a, b| Ok(a[1].compare(b[1], ty)?.is_le())),
    relation!("&>", |ty, a, b| Ok(a[0].compare(b[0], ty)?.is_ge())),
    scalar!("+"(ANYRANGE, ANYRANGE) -> ANYRANGE, |call, args| union(call, args, true)),
    scalar!("range_merge"(ANYRANGE, ANYRANGE) -> ANYRANGE, |call, args| union(call, args, false)),
    scalar!("*"(ANYRANGE, ANYRANGE) -> ANYRANGE, |call, args| intersection(arg(call, args, 0), arg(call, args, 1))?.store(call)),
    scalar!("-"(ANYRANGE, ANYRANGE) -> ANYRANGE, difference),
    aggregate!("range_intersect_agg"(ANYRANGE) -> ANYRANGE, narrow, kept),
];

fn arg<'a>(call: &Call<'_>, args: &[Datum<'a>], at: usize) -> Range<'a> {
    Range::read(call.arg_types[at], args[at].bytes())
}

fn construct<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let inclusive = match args.get(2).copied().unwrap_or("[)".into()) {
        Datum::Bytes(&[open @ (b'[' | b'('), close @ (b']' | b')')]) => {
            [open == b'[', close == b']']
        }
        Datum::Null => {
            return Err(Error::new(
                SqlState::DATA_EXCEPTION,
                "range constructor flags argument must not be null",
            ));
        }
        _ => {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "invalid range bound flags")
                .hint("Valid values are \"[]\", \"[)\", \"(]\", and \"()\"."));
        }
    };
    Range::new(subtype(call.result), [args[0], args[1]], inclusive)?.store(call)
}

/// Whether the range that is argument `whole` holds the other, a range or a value.
fn contains<'a>(call: &Call<'a>, args: &[Datum<'a>], whole: usize) -> Result<Datum<'a>> {
    let Range { subtype, bounds } = arg(call, args, whole);
    let part = match call.arg_types[1 - whole].subtype() {
        Some(_) => arg(call, args, 1 - whole).bounds,
        None => Some([false, true].map(|is_upper| Bound {
            value: args[1 - whole],
            inclusive: true,
            is_upper,
        })),
    };
    let (Some(a), Some(b)) = (bounds, part) else { return Ok(part.is_none().into()) };
    Ok((a[0].compare(b[0], subtype)?.is_le() && a[1].compare(b[1], subtype)?.is_ge()).into())
}

fn overlap<'a>(ty: Type, a: Bounds<'a>, b: Bounds<'a>) -> Result<bool> {
    Ok(a[0].compare(b[1], ty)?.is_le() && b[0].compare(a[1], ty)?.is_le())
}

fn adjoin<'a>(ty: Type, a: Bounds<'a>, b: Bounds<'a>) -> Result<bool> {
    let meet = |upper: Bound<'a>, lower: Bound<'a>| {
        lower.compare(upper.flipped(), ty).map(|order| order.is_eq() && !upper.value.is_null())
    };
    Ok(meet(a[1], b[0])? || meet(b[1], a[0])?)
}

/// The lesser bound and the greater.
fn ordered<'a>(ty: Type, a: Bound<'a>, b: Bound<'a>) -> Result<Bounds<'a>> {
    Ok(if a.compare(b, ty)?.is_lt() { [a, b] } else { [b, a] })
}

fn not_contiguous(operation: &str) -> Error {
    Error::new(
        SqlState::DATA_EXCEPTION,
        format!("result of range {operation} would not be contiguous"),
    )
}

fn union<'a>(call: &Call<'a>, args: &[Datum<'a>], must_meet: bool) -> Result<Datum<'a>> {
    let ty = subtype(call.result);
    match (arg(call, args, 0).bounds, arg(call, args, 1).bounds) {
        (None, _) => Ok(args[1]),
        (_, None) => Ok(args[0]),
        (Some(a), Some(b)) if must_meet && !overlap(ty, a, b)? && !adjoin(ty, a, b)? => {
            Err(not_contiguous("union"))
        }
        (Some(a), Some(b)) => {
            Range::between(ty, ordered(ty, a[0], b[0])?[0], ordered(ty, b[1], a[1])?[1])?
                .store(call)
        }
    }
}

fn intersection<'a>(left: Range<'a>, right: Range<'a>) -> Result<Range<'a>> {
    let (ty, Some(a), Some(b)) = (left.subtype, left.bounds, right.bounds) else {
        return Ok(Range { bounds: None, ..left });
    };
    Range::between(ty, ordered(ty, a[0], b[0])?[1], ordered(ty, b[1], a[1])?[0])
}

fn difference<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let ty = subtype(call.result);
    let (a, b) = match (arg(call, args, 0).bounds, arg(call, args, 1).bounds) {
        (Some(a), Some(b)) if overlap(ty, a, b)? => (a, b),
        _ => return Ok(args[0]),
    };
    match (a[0].compare(b[0], ty)?.is_lt(), a[1].compare(b[1], ty)?.is_gt()) {
        (true, true) => return Err(not_contiguous("difference")),
        (true, false) => Range::between(ty, a[0], b[0].flipped())?,
        (false, true) => Range::between(ty, b[1].flipped(), a[1])?,
        (false, false) => Range { subtype: ty, bounds: None },
    }
    .store(call)
}

fn narrow(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let (next, mut narrowed) = (arg(call, args, 0), call.buffer());
    let so_far = if state.count == 0 { next } else { Range::read(call.result, state.bytes()) };
    intersection(so_far, next)?.append(&mut narrowed)?;
    *state.buffer(call) = narrowed;
    state.count += 1;
    Ok(())
}
