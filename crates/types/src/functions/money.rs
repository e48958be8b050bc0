//! Arithmetic on `money`.

use plimsoll_base::Result;

use super::aggregates::kept;
use super::{aggregate, float, scalar};
use crate::errors::division_by_zero;
use crate::money::overflow;
use crate::{Datum, Function, Type};

macro_rules! scaling {
    ($($ty:ident)*) => {
        &[$([
            scalar!("*"(MONEY, $ty) -> MONEY, |_, args| multiply(args[0].int(), args[1])),
            scalar!("*"($ty, MONEY) -> MONEY, |_, args| multiply(args[1].int(), args[0])),
            scalar!("/"(MONEY, $ty) -> MONEY, |_, args| divide(args[0].int(), args[1])),
        ]),*]
    };
}

pub(super) static SCALING: &[[Function; 3]] = scaling!(INT2 INT4 INT8 FLOAT4 FLOAT8);

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("+"(MONEY, MONEY) -> MONEY, |_, args| exact(args[0].int().checked_add(args[1].int()))),
    scalar!("-"(MONEY, MONEY) -> MONEY, |_, args| exact(args[0].int().checked_sub(args[1].int()))),
    scalar!("/"(MONEY, MONEY) -> FLOAT8, |_, args| float::divide(Type::FLOAT8, args[0].int() as f64, args[1].int() as f64)),
    aggregate!("sum"(MONEY) -> MONEY, |_, state, args| {
        state.word = exact((state.word as i64).checked_add(args[0].int()))?.int().into();
        state.count += 1;
        Ok(())
    }, kept),
];

fn exact(cents: Option<i64>) -> Result<Datum<'static>> {
    cents.map(Datum::Int).ok_or_else(overflow)
}

fn rounded(cents: Datum<'_>) -> Result<Datum<'static>> {
    let cents = cents.float().round_ties_even();
    exact((i64::MIN as f64..-(i64::MIN as f64)).contains(&cents).then_some(cents as i64))
}

fn multiply(cents: i64, factor: Datum<'_>) -> Result<Datum<'static>> {
    match factor {
        Datum::Float(factor) => rounded(float::multiply(Type::FLOAT8, cents as f64, factor)?),
        _ => exact(cents.checked_mul(factor.int())),
    }
}

fn divide(cents: i64, divisor: Datum<'_>) -> Result<Datum<'static>> {
    match divisor {
        Datum::Float(divisor) => rounded(float::divide(Type::FLOAT8, cents as f64, divisor)?),
        Datum::Int(0) => Err(division_by_zero()),
        _ => exact(cents.checked_div(divisor.int())),
    }
}
