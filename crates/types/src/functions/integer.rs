//! Arithmetic and bit operations on integers.

use num_integer::Integer;
use plimsoll_base::Result;

use super::scalar;
use crate::function::fit_integer;
use crate::{Arithmetic, Call, Datum, Function, Intrinsic, Type};

const OPERATIONS: [(&str, Arithmetic); 5] = {
    use Arithmetic::*;
    [("+", Add), ("-", Subtract), ("*", Multiply), ("/", Divide), ("%", Remainder)]
};

fn apply<'a, const WHICH: usize>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    OPERATIONS[WHICH].1.apply(args[0].int(), args[1].int(), call.result).map(Datum::Int)
}

const fn operator<const WHICH: usize>(args: &'static [Type], result: Type) -> Function {
    let (name, operation) = OPERATIONS[WHICH];
    Function::scalar(name, args, result, apply::<WHICH>).intrinsic(Intrinsic::Integer(operation))
}

macro_rules! mixed {
    ($($left:ident $right:ident -> $result:ident),*) => {
        &[$({
            let (args, result) = (&[Type::$left, Type::$right], Type::$result);
            [
                operator::<0>(args, result),
                operator::<1>(args, result),
                operator::<2>(args, result),
                operator::<3>(args, result),
            ]
        }),*]
    };
}

pub(super) static MIXED: &[[Function; 4]] = mixed!(
    INT2 INT2 -> INT2, INT2 INT4 -> INT4, INT2 INT8 -> INT8,
    INT4 INT2 -> INT4, INT4 INT4 -> INT4, INT4 INT8 -> INT8,
    INT8 INT2 -> INT8, INT8 INT4 -> INT8, INT8 INT8 -> INT8
);

macro_rules! uniform {
    ($($ty:ident),*) => {
        &[$([
            operator::<4>(&[Type::$ty, Type::$ty], Type::$ty),
            scalar!("mod"($ty, $ty) -> $ty, apply::<4>),
            scalar!("+"($ty) -> $ty, |_, args| Ok(args[0])),
            scalar!("-"($ty) -> $ty, |call, args| fitted(call, args[0].int().checked_neg())),
            scalar!("@"($ty) -> $ty, abs),
            scalar!("abs"($ty) -> $ty, abs),
            scalar!("&"($ty, $ty) -> $ty, |_, args| Ok((args[0].int() & args[1].int()).into())),
            scalar!("|"($ty, $ty) -> $ty, |_, args| Ok((args[0].int() | args[1].int()).into())),
            scalar!("#"($ty, $ty) -> $ty, |_, args| Ok((args[0].int() ^ args[1].int()).into())),
            scalar!("~"($ty) -> $ty, |_, args| Ok((!args[0].int()).into())),
            scalar!("<<"($ty, INT4) -> $ty, |call, args| Ok(shift(call, args, i64::wrapping_shl))),
            scalar!(">>"($ty, INT4) -> $ty, |call, args| Ok(shift(call, args, i64::wrapping_shr))),
        ]),*]
    };
}

pub(super) static UNIFORM: &[[Function; 12]] = uniform!(INT2, INT4, INT8);

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("gcd"(INT4, INT4) -> INT4, gcd),
    scalar!("gcd"(INT8, INT8) -> INT8, gcd),
    scalar!("lcm"(INT4, INT4) -> INT4, lcm),
    scalar!("lcm"(INT8, INT8) -> INT8, lcm),
    scalar!("to_hex"(INT4) -> TEXT, |call, args| call.text(&format!("{:x}", args[0].int() as i32))),
    scalar!("to_hex"(INT8) -> TEXT, |call, args| call.text(&format!("{:x}", args[0].int()))),
    scalar!("to_oct"(INT4) -> TEXT, |call, args| call.text(&format!("{:o}", args[0].int() as i32))),
    scalar!("to_oct"(INT8) -> TEXT, |call, args| call.text(&format!("{:o}", args[0].int()))),
    scalar!("to_bin"(INT4) -> TEXT, |call, args| call.text(&format!("{:b}", args[0].int() as i32))),
    scalar!("to_bin"(INT8) -> TEXT, |call, args| call.text(&format!("{:b}", args[0].int()))),
];

fn fitted<'a>(call: &Call<'a>, value: Option<i64>) -> Result<Datum<'a>> {
    fit_integer(value, call.result).map(Datum::Int)
}

fn abs<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    fitted(call, args[0].int().checked_abs())
}

fn gcd<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    fitted(call, i128::from(args[0].int()).gcd(&args[1].int().into()).try_into().ok())
}

fn lcm<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    fitted(call, i128::from(args[0].int()).lcm(&args[1].int().into()).try_into().ok())
}

/// Shifts as C does on common processors: the count wraps, and bits fall off the end.
fn shift(call: &Call<'_>, args: &[Datum<'_>], shift: fn(i64, u32) -> i64) -> Datum<'static> {
    let (value, count) = (args[0].int(), args[1].int() as u32);
    match call.result {
        Type::INT2 => (shift(value, count % 32) as i16).into(),
        Type::INT4 => (shift(value, count % 32) as i32).into(),
        _ => shift(value, count).into(),
    }
}
