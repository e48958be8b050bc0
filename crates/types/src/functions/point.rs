//! Functions and operators on points.

use plimsoll_base::Result;

use super::{
    float::{add, divide, multiply},
    scalar,
};
use crate::point::{coordinates, store};
use crate::{Call, Datum, Function, Type, float};

/// Coordinates this close count as equal.
const TOLERANCE: f64 = 1e-6;

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("point"(FLOAT8, FLOAT8) -> POINT, |call, args| store(
        call,
        [args[0].float(), args[1].float()]
    )),
    scalar!("+"(POINT, POINT) -> POINT, |call, args| store(call, sum(args, 1.0)?)),
    scalar!("-"(POINT, POINT) -> POINT, |call, args| store(call, sum(args, -1.0)?)),
    scalar!("*"(POINT, POINT) -> POINT, |call, args| store(call, product(coordinates(args[0]), coordinates(args[1]))?)),
    scalar!("/"(POINT, POINT) -> POINT, quotient),
    scalar!("<<"(POINT, POINT) -> BOOL, |_, args| Ok(below(args[0], args[1], 0))),
    scalar!(">>"(POINT, POINT) -> BOOL, |_, args| Ok(below(args[1], args[0], 0))),
    scalar!("<<|"(POINT, POINT) -> BOOL, |_, args| Ok(below(args[0], args[1], 1))),
    scalar!("|>>"(POINT, POINT) -> BOOL, |_, args| Ok(below(args[1], args[0], 1))),
    scalar!("?|"(POINT, POINT) -> BOOL, |_, args| Ok(level(args, 0))),
    scalar!("?-"(POINT, POINT) -> BOOL, |_, args| Ok(level(args, 1))),
    scalar!("<->"(POINT, POINT) -> FLOAT8, distance),
    scalar!("~="(POINT, POINT) -> BOOL, |_, args| Ok(same(args).into())),
    scalar!("<>"(POINT, POINT) -> BOOL, |_, args| Ok((!same(args)).into())),
];

fn sum(args: &[Datum<'_>], sign: f64) -> Result<[f64; 2]> {
    let along = |axis: usize| {
        add(Type::FLOAT8, coordinates(args[0])[axis], sign * coordinates(args[1])[axis])
            .map(Datum::float)
    };
    Ok([along(0)?, along(1)?])
}

fn same(args: &[Datum<'_>]) -> bool {
    let pairs = || coordinates(args[0]).into_iter().zip(coordinates(args[1]));
    let tolerance = if pairs().any(|(a, b)| a.is_nan() || b.is_nan()) { 0.0 } else { TOLERANCE };
    pairs().all(|(a, b)| a == b || (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan()))
}

fn distance<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let [x, y] = sum(args, -1.0)?.map(f64::abs);
    if !(x.is_finite() && y.is_finite()) || x.min(y) == 0.0 {
        return Ok(x.hypot(y).into());
    }
    // Not `hypot`, whose last digit can differ from PostgreSQL's.
    let ratio = x.min(y) / x.max(y);
    float::checked(Type::FLOAT8, x.max(y) * (1.0 + ratio * ratio).sqrt(), false, false)
}

fn below(a: Datum<'_>, b: Datum<'_>, axis: usize) -> Datum<'static> {
    (coordinates(a)[axis] + TOLERANCE < coordinates(b)[axis]).into()
}

fn level(args: &[Datum<'_>], axis: usize) -> Datum<'static> {
    let [a, b] = [0, 1].map(|at| coordinates(args[at])[axis]);
    (a == b || (a - b).abs() <= TOLERANCE).into()
}

/// As of complex numbers.
fn product([a, b]: [f64; 2], [c, d]: [f64; 2]) -> Result<[f64; 2]> {
    let times = |x, y| multiply(Type::FLOAT8, x, y).map(Datum::float);
    let plus = |x, y| add(Type::FLOAT8, x, y).map(Datum::float);
    Ok([plus(times(a, c)?, -times(b, d)?)?, plus(times(a, d)?, times(b, c)?)?])
}

fn quotient<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let [c, d] = coordinates(args[1]);
    let (norm, [x, y]) = (product([c, d], [c, -d])?[0], product(coordinates(args[0]), [c, -d])?);
    store(call, [divide(Type::FLOAT8, x, norm)?.float(), divide(Type::FLOAT8, y, norm)?.float()])
}
