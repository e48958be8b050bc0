//! Angles in degrees, the inverse hyperbolic functions, and the error and gamma functions.
//!
//! The functions in degrees are scaled so that the usual angles give exact answers.

use plimsoll_base::Result;

use super::scalar;
use crate::errors::range_error;
use crate::float::checked;
use crate::{Datum, Function, Type};

/// A function whose argument is out of range where the result is not a number.
macro_rules! partial {
    ($name:literal, $body:expr) => {
        scalar!($name(FLOAT8) -> FLOAT8, |_, args| super::float::in_domain(args[0].float(), $body))
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    partial!("sind", |x| quadrant(x, |x, sine, _| sine * first_sine(x))),
    partial!("cosd", |x| quadrant(x, |x, _, cosine| cosine * first_cosine(x))),
    partial!("tand", |x| quadrant(x, |x, sine, cosine| sine
        * cosine
        * ratio(first_sine, first_cosine, x)
        + 0.0)),
    partial!("cotd", |x| quadrant(x, |x, sine, cosine| sine
        * cosine
        * ratio(first_cosine, first_sine, x)
        + 0.0)),
    partial!("asind", |x| if x >= 0.0 { first_arcsine(x) } else { -first_arcsine(-x) }),
    partial!("acosd", |x| if x >= 0.0 { first_arccosine(x) } else { 90.0 + first_arcsine(-x) }),
    partial!("atand", |x| x.atan() / 1f64.atan() * 45.0),
    scalar!("atan2d"(FLOAT8, FLOAT8) -> FLOAT8, |_, args| Ok((args[0].float().atan2(args[1].float()) / 1f64.atan() * 45.0).into())),
    partial!("asinh", libm::asinh),
    partial!("acosh", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    partial!("atanh", libm::atanh),
    partial!("erf", libm::erf),
    partial!("erfc", libm::erfc),
    scalar!("gamma"(FLOAT8) -> FLOAT8, |_, args| gamma(args[0].float(), libm::tgamma, false)),
    scalar!("lgamma"(FLOAT8) -> FLOAT8, |_, args| gamma(args[0].float(), libm::lgamma, true)),
];

/// Calls `body` with the angle between 0 and 90, and the signs of its sine and cosine.
fn quadrant(degrees: f64, body: fn(f64, f64, f64) -> f64) -> f64 {
    let (mut x, mut sine, mut cosine) = (degrees % 360.0, 1.0, 1.0);
    if x < 0.0 {
        (x, sine) = (-x, -sine);
    }
    if x > 180.0 {
        (x, sine) = (360.0 - x, -sine);
    }
    if x > 90.0 {
        (x, cosine) = (180.0 - x, -cosine);
    }
    body(x, sine, cosine)
}

fn small_sine(x: f64) -> f64 {
    x.to_radians().sin() / 30f64.to_radians().sin() / 2.0
}

fn small_cosine(x: f64) -> f64 {
    1.0 - (1.0 - x.to_radians().cos()) / (1.0 - 60f64.to_radians().cos()) / 2.0
}

fn first_sine(x: f64) -> f64 {
    if x <= 30.0 { small_sine(x) } else { small_cosine(90.0 - x) }
}

fn first_cosine(x: f64) -> f64 {
    if x <= 60.0 { small_cosine(x) } else { small_sine(90.0 - x) }
}

fn ratio(above: fn(f64) -> f64, below: fn(f64) -> f64, x: f64) -> f64 {
    above(x) / below(x) / (above(45.0) / below(45.0))
}

fn first_arcsine(x: f64) -> f64 {
    if x <= 0.5 { x.asin() / 0.5f64.asin() * 30.0 } else { 90.0 - x.acos() / 0.5f64.acos() * 60.0 }
}

fn first_arccosine(x: f64) -> f64 {
    if x <= 0.5 { 90.0 - x.asin() / 0.5f64.asin() * 30.0 } else { x.acos() / 0.5f64.acos() * 60.0 }
}

fn gamma(x: f64, body: fn(f64) -> f64, may_be_zero: bool) -> Result<Datum<'static>> {
    match body(x) {
        y if y.is_nan() && !x.is_nan() => Err(range_error("value out of range: overflow")),
        y => checked(Type::FLOAT8, y, x.is_infinite(), may_be_zero),
    }
}
