//! Roots, logarithms and powers of `numeric`, worked out with guard digits and then rounded.

use std::f64::consts::{LN_10, LOG10_E};

use num_bigint::BigInt;
use num_traits::Zero;
use plimsoll_base::{Error, Result, SqlState};

use super::Numeric::{self, Finite, Infinity, NaN};
use super::Rounding::{Nearest, Truncate};
use super::{
    Decimal, Int, MAX_CHOSEN_SCALE, MAX_WHOLE_DIGITS, MIN_SIGNIFICANT, charge_scratch,
    choose_scale, overflow,
};
use crate::Call;

const GUARD: i32 = 24;
/// Beyond this, `exp` overflows or is zero.
const MAX_EXP: f64 = 6000.0;

pub(crate) fn power_error(message: &str) -> Error {
    Error::new(SqlState::INVALID_ARGUMENT_FOR_POWER_FUNCTION, message)
}

pub(crate) const NEGATIVE_ROOT: &str = "cannot take square root of a negative number";
pub(crate) const ZERO_TO_NEGATIVE: &str = "zero raised to a negative power is undefined";
pub(crate) const COMPLEX_POWER: &str =
    "a negative number raised to a non-integer power yields a complex result";

/// Fails unless a number of this sign has a logarithm.
pub(crate) fn check_log(signum: i32) -> Result<()> {
    let what = match signum {
        0 => "zero",
        ..0 => "a negative number",
        _ => return Ok(()),
    };
    Err(Error::new(SqlState::INVALID_ARGUMENT_FOR_LOG, format!("cannot take logarithm of {what}")))
}

impl Decimal {
    /// About `log10(|self|)`, for a number that is not zero.
    fn log10(&self) -> f64 {
        self.coefficient.with_digits(|digits| {
            let (first, rest) = digits.split_at(digits.len().min(17));
            first.parse::<f64>().unwrap_or(1.0).log10() + (rest.len() as i32 - self.scale) as f64
        })
    }

    fn approximate(&self) -> f64 {
        if self.signum() == 0 { 0.0 } else { f64::from(self.signum()) * 10f64.powf(self.log10()) }
    }

    fn fixed(&self, scale: i32) -> BigInt {
        self.round(scale, Nearest).coefficient.big().into_owned()
    }

    pub fn sqrt_at(&self, scale: i32) -> Self {
        let root = self.round(2 * scale + 2, Truncate).coefficient.big().sqrt();
        Self::new(root.into(), scale + 1).round(scale, Nearest)
    }

    /// About the power of ten of the first digit of `ln(self)`.
    fn ln_exponent(&self) -> i32 {
        let distance = self.sub(&1.into());
        if distance.signum() == 0 {
            0
        } else if distance.abs().compare(&Self::new(Int::Small(1), 1)).is_le() {
            distance.exponent()
        } else {
            (self.log10() * LN_10).abs().log10() as i32
        }
    }

    /// The natural logarithm, right to well past `scale` digits.
    fn ln_to(&self, scale: i32) -> Self {
        let scale = scale.max(0) + GUARD;
        let one = Self::from(1).fixed(scale);
        let ln = |mut x: BigInt| {
            // Each root halves the logarithm, and the series of artanh then converges quickly.
            const ROOTS: u32 = 10;
            for _ in 0..ROOTS {
                x = (x * &one).sqrt();
            }
            let mut power = (&x - &one) * &one / (x + &one);
            let square = &power * &power / &one;
            let (mut sum, mut odd) = (BigInt::zero(), 1u32);
            while !power.is_zero() {
                sum += &power / odd;
                power = power * &square / &one;
                odd += 2;
            }
            sum << (ROOTS + 1)
        };
        let exponent = self.exponent();
        let mantissa = Self::new(self.coefficient.clone(), self.scale + exponent).fixed(scale);
        let tens = if exponent == 0 { BigInt::zero() } else { ln(&one * 10) * exponent };
        Self::new((ln(mantissa) + tens).into(), scale)
    }

    /// `e` to this power, which is within about [`MAX_EXP`], rounded to `scale`.
    fn exp_at(&self, scale: i32) -> Self {
        const HALVINGS: u32 = 20;
        let working = scale + (self.approximate() * LOG10_E).max(0.0) as i32 + GUARD;
        let one = Self::from(1).fixed(working);
        let x = self.abs().fixed(working) >> HALVINGS;
        let (mut sum, mut term, mut count) = (BigInt::zero(), one.clone(), 1u32);
        while !term.is_zero() {
            sum += &term;
            term = term * &x / &one / count;
            count += 1;
        }
        for _ in 0..HALVINGS {
            sum = &sum * &sum / &one;
        }
        if self.signum() < 0 {
            sum = &one * &one / sum;
        }
        Self::new(sum.into(), working).round(scale, Nearest)
    }

    fn integer_power(&self, call: &Call<'_>, exponent: i64, least_scale: i32) -> Result<Self> {
        let size = if self.signum() == 0 { 0.0 } else { exponent as f64 * self.log10() };
        if size > f64::from(MAX_WHOLE_DIGITS) {
            return Err(overflow());
        } else if size + 1.0 < -f64::from(MAX_CHOSEN_SCALE) {
            return Ok(Self::new(Int::Small(0), MAX_CHOSEN_SCALE));
        }
        let scale = choose_scale(size as i32, least_scale);
        let significant = (scale + size as i32).max(0) + GUARD;
        let _scratch = charge_scratch(call, significant as usize)?;
        // Products keep only their leading digits, so here a scale may be negative.
        let multiply = |a: &Self, b: &Self| {
            let product = a.mul(b);
            let dropped = (product.coefficient.digit_count() - significant).max(0);
            let coefficient = product.coefficient.div(&Int::ten_to(dropped as u32), Nearest);
            Self { coefficient, scale: product.scale - dropped }
        };
        let base = if self.signum() == 0 { 0.into() } else { self.clone() };
        let mut power = Self::from(1);
        for bit in (0..64 - exponent.unsigned_abs().leading_zeros()).rev() {
            call.context.poll()?;
            power = multiply(&power, &power);
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                power = multiply(&power, &base);
            }
        }
        let power = Self::new(power.coefficient, power.scale);
        if exponent < 0 {
            Self::from(1).div_at(&power, scale, Nearest)
        } else {
            Ok(power.round(scale, Nearest))
        }
    }

    fn power(&self, call: &Call<'_>, exponent: &Self) -> Result<Self> {
        let least_scale = self.scale.max(exponent.scale);
        let small = exponent.to_i64().filter(|&whole| i32::try_from(whole).is_ok());
        if let (Some(whole), 0) = (small, exponent.min_scale()) {
            return self.integer_power(call, whole, least_scale);
        } else if self.signum() == 0 {
            return Ok(Self::new(Int::Small(0), MIN_SIGNIFICANT));
        }
        let base = self.abs();
        let size = base.ln_to(-base.ln_exponent()).mul(exponent).approximate();
        if size >= MAX_EXP {
            return Err(overflow());
        } else if size <= -MAX_EXP {
            return Ok(Self::new(Int::Small(0), MAX_CHOSEN_SCALE));
        }
        let digits = (size * LOG10_E) as i32;
        let scale = choose_scale(digits, least_scale);
        let wanted =
            if size == 0.0 { 0 } else { scale + digits.max(0) + exponent.exponent().max(0) };
        let power = base.ln_to(wanted).mul(exponent).exp_at(scale);
        Ok(if self.signum() < 0 && exponent.round(0, Truncate).coefficient.is_odd() {
            power.neg()
        } else {
            power
        })
    }
}

impl Numeric {
    pub fn sqrt(self) -> Result<Self> {
        if self.signum() < 0 {
            return Err(power_error(NEGATIVE_ROOT));
        }
        Ok(self.map(|x| x.sqrt_at(choose_scale(2 * x.first_group().0 + 1, x.scale))))
    }

    pub fn exp(self) -> Result<Self> {
        let Finite(x) = self else {
            return Ok(if self.signum() < 0 { Finite(0.into()) } else { self });
        };
        let scale = choose_scale((x.approximate() * LOG10_E) as i32, x.scale);
        match x.abs().compare(&(MAX_EXP as i128).into()) {
            std::cmp::Ordering::Less => Ok(Finite(x.exp_at(scale))),
            _ if x.signum() < 0 => Ok(Finite(Decimal::new(Int::Small(0), scale))),
            _ => Err(overflow()),
        }
    }

    pub fn ln(self) -> Result<Self> {
        if !matches!(self, NaN) {
            check_log(self.signum())?;
        }
        Ok(self.map(|x| {
            let scale = choose_scale(x.ln_exponent(), x.scale);
            x.ln_to(scale).round(scale, Nearest)
        }))
    }

    pub fn log(base: &Self, x: &Self) -> Result<Self> {
        if matches!(base, NaN) || matches!(x, NaN) {
            return Ok(NaN);
        }
        check_log(base.signum())?;
        check_log(x.signum())?;
        let (base, x) = match (base, x) {
            (Finite(base), Finite(x)) => (base, x),
            (Finite(_), _) => return Ok(Infinity(1)),
            (_, Finite(_)) => return Ok(Finite(0.into())),
            _ => return Ok(NaN),
        };
        let size = x.ln_exponent() - base.ln_exponent();
        let scale = choose_scale(size, base.scale.max(x.scale));
        let working = scale + size.max(0) - base.ln_exponent().min(0);
        x.ln_to(working).div_at(&base.ln_to(working), scale, Nearest).map(Finite)
    }

    pub fn power(&self, call: &Call<'_>, exponent: &Self) -> Result<Self> {
        let one = Finite(1.into());
        let (is_one, to_zero) =
            (self.compare(&one).is_eq(), matches!(exponent, Finite(e) if e.signum() == 0));
        if matches!(self, NaN) || matches!(exponent, NaN) {
            return Ok(if is_one || to_zero { one } else { NaN });
        } else if self.signum() == 0 && exponent.signum() < 0 {
            return Err(power_error(ZERO_TO_NEGATIVE));
        } else if self.signum() < 0 && matches!(exponent, Finite(e) if e.min_scale() > 0) {
            return Err(power_error(COMPLEX_POWER));
        }
        Ok(match (self, exponent) {
            (Finite(base), Finite(exponent)) => Finite(base.power(call, exponent)?),
            _ if to_zero => one,
            (Infinity(-1), Finite(e))
                if e.signum() > 0 && e.round(0, Truncate).coefficient.is_odd() =>
            {
                Infinity(-1)
            }
            _ => {
                match self.compare(&one).max(self.neg().compare(&one)) as i32 * exponent.signum() {
                    0 => one,
                    1 => Infinity(1),
                    _ => Finite(0.into()),
                }
            }
        })
    }
}
