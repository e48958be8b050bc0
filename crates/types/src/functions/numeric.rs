//! Functions and operators on `numeric`.

use plimsoll_base::{Error, Result, SqlState};

use super::scalar;
use crate::errors::{out_of_range, range_error};
use crate::numeric::Numeric::{self, Finite, NaN};
use crate::numeric::{
    Decimal, Int, MAX_SCALE, MAX_WHOLE_DIGITS, Rounding, charge_scratch, overflow,
};
use crate::{Call, Datum, Function, Type};

macro_rules! unary {
    ($name:literal, $body:expr) => {
        scalar!($name(NUMERIC) -> NUMERIC, |call, args| unary(call, args, $body))
    };
}

macro_rules! binary {
    ($name:literal, $body:expr) => {
        scalar!($name(NUMERIC, NUMERIC) -> NUMERIC, |call, args| binary(call, args, $body))
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    binary!("+", |a, b| Ok(a.add(b))),
    binary!("-", |a, b| Ok(a.add(&b.neg()))),
    binary!("*", |a, b| Ok(a.mul(b))),
    binary!("/", |a, b| a.div_by(b, Decimal::div)),
    binary!("div", |a, b| a.div_by(b, |a, b| a.div_at(b, 0, Rounding::Truncate))),
    binary!("%", Numeric::rem),
    binary!("mod", Numeric::rem),
    binary!("log", Numeric::log),
    binary!("gcd", |a, b| Ok(on_coefficients(a, b, Int::gcd))),
    binary!("lcm", |a, b| Ok(on_coefficients(a, b, lcm))),
    scalar!("^"(NUMERIC, NUMERIC) -> NUMERIC, power),
    scalar!("power"(NUMERIC, NUMERIC) -> NUMERIC, power),
    scalar!("pow"(NUMERIC, NUMERIC) -> NUMERIC, power),
    unary!("+", Ok),
    unary!("-", |x| Ok(x.neg())),
    unary!("@", abs),
    unary!("abs", abs),
    unary!("sign", |x| Ok(if matches!(x, NaN) {
        x
    } else {
        Finite(i128::from(x.signum()).into())
    })),
    unary!("ceil", |x| Ok(x.map(|x| x.round(0, Rounding::Ceiling)))),
    unary!("ceiling", |x| Ok(x.map(|x| x.round(0, Rounding::Ceiling)))),
    unary!("floor", |x| Ok(x.map(|x| x.round(0, Rounding::Floor)))),
    unary!("trim_scale", |x| Ok(x.map(|x| x.round(x.min_scale(), Rounding::Truncate)))),
    unary!("sqrt", Numeric::sqrt),
    unary!("exp", Numeric::exp),
    unary!("ln", Numeric::ln),
    unary!("log", |x| Numeric::log(&Finite(10.into()), &x)),
    unary!("log10", |x| Numeric::log(&Finite(10.into()), &x)),
    scalar!("round"(NUMERIC, INT4) -> NUMERIC, |call, args| round(call, args, Rounding::Nearest))
        .optional(1),
    scalar!("trunc"(NUMERIC, INT4) -> NUMERIC, |call, args| round(call, args, Rounding::Truncate))
        .optional(1),
    scalar!("scale"(NUMERIC) -> INT4, |_, args| Ok(finite(args[0]).map(|x| x.scale).into())),
    scalar!("min_scale"(NUMERIC) -> INT4, |_, args| Ok(finite(args[0])
        .map(|x| x.min_scale())
        .into())),
    scalar!("factorial"(INT8) -> NUMERIC, factorial),
    scalar!("width_bucket"(NUMERIC, NUMERIC, NUMERIC, INT4) -> INT4, width_bucket),
    scalar!("-"(PG_LSN, PG_LSN) -> NUMERIC, |call, args| lsn(args[0])
        .sub(&lsn(args[1]))
        .store(call)),
    scalar!("+"(PG_LSN, NUMERIC) -> PG_LSN, |_, args| move_lsn(args[0], Numeric::of(args[1]), "add NaN to")),
    scalar!("+"(NUMERIC, PG_LSN) -> PG_LSN, |_, args| move_lsn(args[1], Numeric::of(args[0]), "add NaN to")),
    scalar!("-"(PG_LSN, NUMERIC) -> PG_LSN, |_, args| move_lsn(args[0], Numeric::of(args[1]).neg(), "subtract NaN from")),
    scalar!("pg_wal_lsn_diff"(PG_LSN, PG_LSN) -> NUMERIC, |call, args| lsn(args[0])
        .sub(&lsn(args[1]))
        .store(call)),
    scalar!("pg_size_pretty"(INT8) -> TEXT, |call, args| size_pretty(
        call,
        Finite(i128::from(args[0].int()).into())
    )),
    scalar!("pg_size_pretty"(NUMERIC) -> TEXT, |call, args| size_pretty(
        call,
        Numeric::of(args[0])
    )),
    scalar!("pg_size_bytes"(TEXT) -> INT8, size_bytes),
];

#[inline]
fn unary<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    body: impl FnOnce(Numeric) -> Result<Numeric>,
) -> Result<Datum<'a>> {
    let _scratch = charge_scratch(call, args[0].bytes().len())?;
    body(Numeric::of(args[0]))?.store(call)
}

#[inline]
fn binary<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    body: impl FnOnce(&Numeric, &Numeric) -> Result<Numeric>,
) -> Result<Datum<'a>> {
    let _scratch = charge_scratch(call, args[0].bytes().len() + args[1].bytes().len())?;
    body(&Numeric::of(args[0]), &Numeric::of(args[1]))?.store(call)
}

fn finite(value: Datum<'_>) -> Option<Decimal> {
    if let Finite(number) = Numeric::of(value) { Some(number) } else { None }
}

fn lsn(value: Datum<'_>) -> Decimal {
    i128::from(value.int() as u64).into()
}

fn move_lsn(from: Datum<'_>, by: Numeric, with_nan: &str) -> Result<Datum<'static>> {
    let refuse = |what: &str| {
        Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("cannot {what} pg_lsn")))
    };
    match by.add(&Finite(lsn(from))) {
        NaN => refuse(with_nan),
        Numeric::Infinity(_) => refuse("convert infinity to"),
        Finite(sum) => match sum.round(0, Rounding::Nearest).coefficient {
            Int::Small(position) if u64::try_from(position).is_ok() => {
                Ok(Datum::Int(position as i64))
            }
            _ => Err(crate::errors::invalid_parameter("pg_lsn out of range")),
        },
    }
}

fn abs(x: Numeric) -> Result<Numeric> {
    Ok(if x.signum() < 0 { x.neg() } else { x })
}

fn power<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    binary(call, args, |base, exponent| base.power(call, exponent))
}

fn on_coefficients(a: &Numeric, b: &Numeric, combine: fn(&Int, &Int) -> Int) -> Numeric {
    let (Finite(a), Finite(b)) = (a, b) else { return NaN };
    let (a, b, scale) = a.aligned(b);
    Finite(Decimal::new(combine(&a, &b), scale))
}

fn lcm(a: &Int, b: &Int) -> Int {
    if a.is_zero() { a.clone() } else { a.div_rem(&a.gcd(b)).0.mul(b).abs() }
}

fn round<'a>(call: &Call<'a>, args: &[Datum<'a>], rounding: Rounding) -> Result<Datum<'a>> {
    let scale =
        args.get(1).map_or(0, |scale| scale.int() as i32).clamp(-MAX_WHOLE_DIGITS - 1, MAX_SCALE);
    let _scratch = charge_scratch(call, scale.unsigned_abs() as usize / 2)?;
    unary(call, args, |x| Ok(x.map(|x| x.round(scale, rounding))))
}

fn factorial<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match args[0].int() {
        ..0 => Err(range_error("factorial of a negative number is undefined")),
        32178.. => Err(overflow()),
        count => {
            let _scratch = charge_scratch(call, count as usize)?;
            let product = (2..=count)
                .fold(Int::Small(1), |product, next| product.mul(&Int::Small(next.into())));
            Decimal::new(product, 0).store(call)
        }
    }
}

pub(super) fn check_buckets(
    count: i64,
    any_nan: bool,
    bounds_finite: bool,
    bounds_equal: bool,
) -> Result<()> {
    let message = match () {
        () if count <= 0 => "count must be greater than zero",
        () if any_nan => "operand, lower bound, and upper bound cannot be NaN",
        () if !bounds_finite => "lower and upper bounds must be finite",
        () if bounds_equal => "lower bound cannot equal upper bound",
        () => return Ok(()),
    };
    Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION, message))
}

fn width_bucket<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let _scratch = charge_scratch(call, args.iter().map(|arg| arg.bytes().len()).sum())?;
    let (numbers, count) = ([0, 1, 2].map(|at| Numeric::of(args[at])), args[3].int());
    let [x, from, to] = &numbers;
    let bounds_finite = matches!((from, to), (Finite(_), Finite(_)));
    check_buckets(
        count,
        numbers.iter().any(|n| matches!(n, NaN)),
        bounds_finite,
        from.compare(to).is_eq(),
    )?;
    let scaled = x.add(&from.neg()).mul(&Finite(i128::from(count).into()));
    let bucket =
        match scaled.div_by(&to.add(&from.neg()), |a, b| a.div_at(b, 0, Rounding::Floor))? {
            Finite(index) => index.to_i64().unwrap_or(i64::from(index.signum()) * count),
            other => i64::from(other.signum()) * count,
        };
    i32::try_from(bucket.clamp(-1, count) + 1)
        .map(Datum::from)
        .map_err(|_| out_of_range(Type::INT4))
}

const SIZE_UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];

fn size_pretty<'a>(call: &Call<'a>, size: Numeric) -> Result<Datum<'a>> {
    let (mut shown, mut unit) = (size, 0);
    if let Finite(size) = shown.clone() {
        while unit + 1 < SIZE_UNITS.len()
            && abs(shown.clone())?.compare(&Finite(10_240.into())).is_ge()
        {
            unit += 1;
            shown = Finite(size.div_at(&(1i128 << (10 * unit)).into(), 0, Rounding::Nearest)?);
        }
    } else {
        unit = SIZE_UNITS.len() - 1;
    }
    let mut text = call.buffer();
    shown.write(&mut text)?;
    write!(text, " {}", SIZE_UNITS[unit])?;
    call.bytes(&text)
}

fn size_bytes<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let text = args[0].str();
    let invalid = || {
        crate::errors::invalid_parameter(format!("invalid size: \"{}\"", crate::errors::clip(text)))
    };
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c.is_whitespace());
    let (Ok(Finite(size)), unit) = (Numeric::parse(number), text[number.len()..].trim()) else {
        return Err(invalid());
    };
    let power = match SIZE_UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit)) {
        Some(power) => power,
        None if matches!(unit, "" | "B" | "b") => 0,
        None => {
            return Err(invalid()
                .detail(format!("Invalid size unit: \"{}\".", crate::errors::clip(unit)))
                .hint(
                    "Valid units are \"bytes\", \"B\", \"kB\", \"MB\", \"GB\", \"TB\", and \"PB\".",
                ));
        }
    };
    Finite(size.mul(&(1i128 << (10 * power)).into())).to_integer(Type::INT8).map(Datum::Int)
}
