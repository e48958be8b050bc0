//! Functions and operators on floating-point numbers.

use std::f64::consts::PI;

use plimsoll_base::Result;

use super::numeric::check_buckets;
use super::scalar;
use crate::errors::{division_by_zero, out_of_range, range_error};
use crate::float::checked;
use crate::numeric::math::{
    COMPLEX_POWER, NEGATIVE_ROOT, ZERO_TO_NEGATIVE, check_log, power_error,
};
use crate::{Call, Datum, Function, Type};

macro_rules! arithmetic {
    ($($left:ident $right:ident -> $result:ident),*) => {
        &[$([
            scalar!("+"($left, $right) -> $result,
                |call, args| add(call.result, args[0].float(), args[1].float())),
            scalar!("-"($left, $right) -> $result,
                |call, args| add(call.result, args[0].float(), -args[1].float())),
            scalar!("*"($left, $right) -> $result,
                |call, args| multiply(call.result, args[0].float(), args[1].float())),
            scalar!("/"($left, $right) -> $result,
                |call, args| divide(call.result, args[0].float(), args[1].float())),
        ]),*]
    };
}

pub(super) static OPERATORS: &[[Function; 4]] = arithmetic!(
    FLOAT4 FLOAT4 -> FLOAT4, FLOAT4 FLOAT8 -> FLOAT8,
    FLOAT8 FLOAT4 -> FLOAT8, FLOAT8 FLOAT8 -> FLOAT8
);

/// A function that cannot fail.
macro_rules! total {
    ($name:literal, $ty:ident, $body:expr) => {
        scalar!($name($ty) -> $ty,
            |_, args| Ok(Datum::Float(($body as fn(f64) -> f64)(args[0].float()))))
    };
}

/// A function whose argument is out of range where the result is not a number.
macro_rules! partial {
    ($name:literal, $body:expr) => {
        scalar!($name(FLOAT8) -> FLOAT8, |_, args| in_domain(args[0].float(), $body))
    };
}

const RADIANS_PER_DEGREE: f64 = PI / 180.0;

pub(super) static FUNCTIONS: &[Function] = &[
    total!("+", FLOAT4, |x| x),
    total!("+", FLOAT8, |x| x),
    total!("-", FLOAT4, |x| -x),
    total!("-", FLOAT8, |x| -x),
    total!("@", FLOAT4, f64::abs),
    total!("@", FLOAT8, f64::abs),
    total!("abs", FLOAT4, f64::abs),
    total!("abs", FLOAT8, f64::abs),
    total!("ceil", FLOAT8, f64::ceil),
    total!("ceiling", FLOAT8, f64::ceil),
    total!("floor", FLOAT8, f64::floor),
    total!("round", FLOAT8, f64::round_ties_even),
    total!("trunc", FLOAT8, f64::trunc),
    total!("sign", FLOAT8, |x| sign(x).into()),
    total!("cbrt", FLOAT8, f64::cbrt),
    total!("||/", FLOAT8, f64::cbrt),
    total!("atan", FLOAT8, f64::atan),
    total!("sinh", FLOAT8, f64::sinh),
    total!("cosh", FLOAT8, f64::cosh),
    total!("tanh", FLOAT8, f64::tanh),
    partial!("sin", f64::sin),
    partial!("cos", f64::cos),
    partial!("tan", f64::tan),
    partial!("cot", |x| 1.0 / x.tan()),
    partial!("asin", f64::asin),
    partial!("acos", f64::acos),
    scalar!("atan2"(FLOAT8, FLOAT8) -> FLOAT8, |_, args| Ok(args[0]
        .float()
        .atan2(args[1].float())
        .into())),
    scalar!("pi"() -> FLOAT8, |_, _| Ok(PI.into())),
    scalar!("degrees"(FLOAT8) -> FLOAT8, |_, args| divide(
        Type::FLOAT8,
        args[0].float(),
        RADIANS_PER_DEGREE
    )),
    scalar!("radians"(FLOAT8) -> FLOAT8, |_, args| multiply(
        Type::FLOAT8,
        args[0].float(),
        RADIANS_PER_DEGREE
    )),
    scalar!("sqrt"(FLOAT8) -> FLOAT8, sqrt),
    scalar!("|/"(FLOAT8) -> FLOAT8, sqrt),
    scalar!("exp"(FLOAT8) -> FLOAT8, |_, args| {
        let x = args[0].float();
        checked(Type::FLOAT8, x.exp(), x.is_infinite(), x.is_infinite())
    }),
    scalar!("ln"(FLOAT8) -> FLOAT8, |_, args| logarithm(args[0].float(), f64::ln)),
    scalar!("log"(FLOAT8) -> FLOAT8, |_, args| logarithm(args[0].float(), f64::log10)),
    scalar!("log10"(FLOAT8) -> FLOAT8, |_, args| logarithm(args[0].float(), f64::log10)),
    scalar!("^"(FLOAT8, FLOAT8) -> FLOAT8, power),
    scalar!("power"(FLOAT8, FLOAT8) -> FLOAT8, power),
    scalar!("pow"(FLOAT8, FLOAT8) -> FLOAT8, power),
    scalar!("width_bucket"(FLOAT8, FLOAT8, FLOAT8, INT4) -> INT4, width_bucket),
];

#[inline]
pub(super) fn add(ty: Type, a: f64, b: f64) -> Result<Datum<'static>> {
    checked(ty, a + b, a.is_infinite() || b.is_infinite(), true)
}

#[inline]
pub(super) fn multiply(ty: Type, a: f64, b: f64) -> Result<Datum<'static>> {
    checked(ty, a * b, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)
}

#[inline]
pub(super) fn divide(ty: Type, a: f64, b: f64) -> Result<Datum<'static>> {
    if b == 0.0 && !a.is_nan() {
        return Err(division_by_zero());
    }
    checked(ty, a / b, a.is_infinite(), a == 0.0 || b.is_infinite())
}

/// Zero for NaN.
fn sign(x: f64) -> i32 {
    i32::from(x > 0.0) - i32::from(x < 0.0)
}

pub(super) fn in_domain(x: f64, body: fn(f64) -> f64) -> Result<Datum<'static>> {
    match body(x) {
        y if y.is_nan() && !x.is_nan() => Err(range_error("input is out of range")),
        y => Ok(y.into()),
    }
}

fn sqrt<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let x = args[0].float();
    if x < 0.0 { Err(power_error(NEGATIVE_ROOT)) } else { Ok(x.sqrt().into()) }
}

fn logarithm(x: f64, body: fn(f64) -> f64) -> Result<Datum<'static>> {
    if !x.is_nan() {
        check_log(sign(x))?;
    }
    Ok(body(x).into())
}

fn power<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (base, exponent) = (args[0].float(), args[1].float());
    if base == 0.0 && exponent < 0.0 {
        return Err(power_error(ZERO_TO_NEGATIVE));
    } else if base < 0.0 && !exponent.is_nan() && exponent.floor() != exponent {
        return Err(power_error(COMPLEX_POWER));
    }
    let unbounded = base.is_infinite() || exponent.is_infinite();
    checked(Type::FLOAT8, base.powf(exponent), unbounded, unbounded || base == 0.0)
}

fn width_bucket<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (numbers, count) = ([0, 1, 2].map(|at| args[at].float()), args[3].int());
    let [x, from, to] =
        if numbers[1] < numbers[2] { numbers } else { numbers.map(|number| -number) };
    check_buckets(
        count,
        numbers.iter().any(|n| n.is_nan()),
        from.is_finite() && to.is_finite(),
        from == to,
    )?;
    let bucket = if x < from {
        0
    } else if x >= to {
        count + 1
    } else {
        // Halving keeps a range wider than the largest float finite.
        let half = if (to - from).is_finite() { 1.0 } else { 0.5 };
        let share = (x * half - from * half) / (to * half - from * half);
        ((count as f64 * share) as i64).min(count - 1) + 1
    };
    i32::try_from(bucket).map(Datum::from).map_err(|_| out_of_range(Type::INT4))
}
