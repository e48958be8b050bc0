//! Exact decimal numbers, with PostgreSQL's rules for the scale of each result.
//!
//! A value is stored as a `u16` scale and then a coefficient in the shortest two's complement,
//! both little-endian; it means the coefficient divided by ten to the scale. The scales 0xFFFF,
//! 0xFFFE and 0xFFFD stand for NaN, infinity and minus infinity.
//!
//! A key is a class: 1 for minus infinity, 2 negative, 3 zero, 4 positive, 5 infinity, 6 NaN.
//! For 2 and 4 there follow the first digit's exponent as an integer's key, the digits without
//! trailing zeros in pairs, each plus one, and 0x00; for 2 these are inverted.

mod int;
pub(crate) mod io;
pub(crate) mod math;

use std::cmp::Ordering;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Buffer, Charge, KB};

pub(crate) use int::{Int, Rounding};

use crate::errors::{division_by_zero, range_error};
use crate::function::fit_integer;
use crate::row::chunk;
use crate::{Call, Datum, Type, Typmod, key};

/// The most digits before and after the point.
pub(crate) const MAX_WHOLE_DIGITS: i32 = 131_072;
pub(crate) const MAX_SCALE: i32 = 16_383;
/// Inexact results get at least this many significant digits, and at most this scale.
const MIN_SIGNIFICANT: i32 = 16;
const MAX_CHOSEN_SCALE: i32 = 1000;

/// A finite number. The scale is never negative.
#[derive(Clone, Debug)]
pub(crate) struct Decimal {
    pub coefficient: Int,
    pub scale: i32,
}

#[derive(Clone, Debug)]
pub(crate) enum Numeric {
    Finite(Decimal),
    /// With its sign, 1 or -1.
    Infinity(i32),
    NaN,
}

use Numeric::{Finite, Infinity, NaN};

impl From<i128> for Decimal {
    fn from(value: i128) -> Self {
        Self { coefficient: value.into(), scale: 0 }
    }
}

impl Decimal {
    /// `coefficient` divided by ten to a scale that may be negative.
    pub fn new(coefficient: Int, scale: i32) -> Self {
        Self { coefficient: coefficient.shifted((-scale).max(0) as u32), scale: scale.max(0) }
    }

    pub fn signum(&self) -> i32 {
        self.coefficient.signum()
    }

    pub fn neg(&self) -> Self {
        Self { coefficient: self.coefficient.neg(), scale: self.scale }
    }

    pub fn abs(&self) -> Self {
        Self { coefficient: self.coefficient.abs(), scale: self.scale }
    }

    /// Both coefficients at the larger scale, and that scale.
    #[inline]
    pub fn aligned(&self, other: &Self) -> (Int, Int, i32) {
        let scale = self.scale.max(other.scale);
        let at_scale = |number: &Self| number.coefficient.shifted((scale - number.scale) as u32);
        (at_scale(self), at_scale(other), scale)
    }

    #[inline]
    pub fn add(&self, other: &Self) -> Self {
        let (a, b, scale) = self.aligned(other);
        Self { coefficient: a.add(&b), scale }
    }

    pub fn sub(&self, other: &Self) -> Self {
        self.add(&other.neg())
    }

    pub fn mul(&self, other: &Self) -> Self {
        Self {
            coefficient: self.coefficient.mul(&other.coefficient),
            scale: self.scale + other.scale,
        }
    }

    pub fn div_at(&self, divisor: &Self, scale: i32, rounding: Rounding) -> Result<Self> {
        if divisor.signum() == 0 {
            return Err(division_by_zero());
        }
        let shift = scale + divisor.scale - self.scale;
        let dividend = self.coefficient.shifted(shift.max(0) as u32);
        let divisor = divisor.coefficient.shifted((-shift).max(0) as u32);
        Ok(Self::new(dividend.div(&divisor, rounding), scale))
    }

    pub fn div(&self, divisor: &Self) -> Result<Self> {
        let ((weight, first), (divisor_weight, divisor_first)) =
            (self.first_group(), divisor.first_group());
        let weight = weight - divisor_weight - i32::from(first <= divisor_first);
        self.div_at(
            divisor,
            choose_scale(4 * weight, self.scale.max(divisor.scale)),
            Rounding::Nearest,
        )
    }

    /// The first digit in base 10,000, in which PostgreSQL sizes its results: weight and value.
    fn first_group(&self) -> (i32, Int) {
        if self.signum() == 0 {
            return (0, Int::Small(0));
        }
        let weight = self.exponent().div_euclid(4);
        let shifted = Self::new(self.coefficient.abs(), self.scale + 4 * weight);
        (weight, shifted.round(0, Rounding::Truncate).coefficient)
    }

    /// The power of ten of the first digit.
    pub fn exponent(&self) -> i32 {
        self.coefficient.digit_count() - 1 - self.scale
    }

    /// To `scale` digits after the point, or, if that is negative, to so many zeros before it.
    pub fn round(&self, scale: i32, rounding: Rounding) -> Self {
        let coefficient = match self.scale - scale {
            dropped @ 1.. => self.coefficient.div(&Int::ten_to(dropped as u32), rounding),
            added => self.coefficient.shifted(-added as u32),
        };
        Self::new(coefficient, scale)
    }

    /// The least scale that holds the value.
    pub fn min_scale(&self) -> i32 {
        let zeros = self
            .coefficient
            .with_digits(|digits| digits.len() - digits.trim_end_matches('0').len());
        if self.signum() == 0 { 0 } else { (self.scale - zeros as i32).max(0) }
    }

    /// Rounded, if that fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.round(0, Rounding::Nearest).coefficient {
            Int::Small(value) => value.try_into().ok(),
            Int::Big(_) => None,
        }
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        let (a, b, _) = self.aligned(other);
        a.cmp(&b)
    }

    pub fn store<'a>(self, call: &Call<'a>) -> Result<Datum<'a>> {
        Finite(self).store(call)
    }
}

/// The scale of an inexact result whose first digit has about this `exponent`.
fn choose_scale(exponent: i32, least: i32) -> i32 {
    MIN_SIGNIFICANT.saturating_sub(exponent).max(least).clamp(0, MAX_CHOSEN_SCALE)
}

#[cold]
pub(crate) fn overflow() -> Error {
    range_error("value overflows numeric format")
}

/// Charges for working on numbers of `bytes` in all. Small ones need nothing that counts.
#[inline]
pub(crate) fn charge_scratch(call: &Call<'_>, bytes: usize) -> Result<Option<Charge>> {
    (bytes > KB / 4).then(|| call.account().charge(24 * bytes)).transpose()
}

impl Numeric {
    #[inline]
    pub fn read(bytes: &[u8]) -> Self {
        match u16::from_le_bytes(chunk(bytes)) {
            0xFFFF => NaN,
            0xFFFE => Infinity(1),
            0xFFFD => Infinity(-1),
            scale => Finite(Decimal {
                coefficient: Int::from_bytes(bytes.get(2..).unwrap_or_default()),
                scale: scale.into(),
            }),
        }
    }

    #[inline]
    pub fn of(value: Datum<'_>) -> Self {
        Self::read(value.bytes())
    }

    /// Lends the two parts of the stored form.
    #[inline]
    fn with_stored<T>(&self, borrow: impl FnOnce([u8; 2], &[u8]) -> Result<T>) -> Result<T> {
        match self {
            NaN => borrow([0xFF, 0xFF], &[]),
            Infinity(1) => borrow([0xFE, 0xFF], &[]),
            Infinity(_) => borrow([0xFD, 0xFF], &[]),
            Finite(number) => number.coefficient.with_bytes(|bytes| {
                // A byte holds fewer than three digits, so short numbers need no counting.
                let long = bytes.len() > MAX_WHOLE_DIGITS as usize / 3;
                if long && number.exponent() >= MAX_WHOLE_DIGITS {
                    return Err(overflow());
                }
                borrow((number.scale as u16).to_le_bytes(), bytes)
            }),
        }
    }

    #[inline]
    pub fn store<'a>(&self, call: &Call<'a>) -> Result<Datum<'a>> {
        self.with_stored(|scale, coefficient| {
            let bytes = call.arena.filled(2 + coefficient.len(), 0)?;
            bytes[..2].copy_from_slice(&scale);
            bytes[2..].copy_from_slice(coefficient);
            Ok(Datum::Bytes(bytes))
        })
    }

    #[inline]
    pub fn append(&self, out: &mut Buffer) -> Result<()> {
        self.with_stored(|scale, coefficient| {
            out.extend_from_slice(&scale)?;
            out.extend_from_slice(coefficient)
        })
    }

    /// Zero for NaN.
    pub fn signum(&self) -> i32 {
        match self {
            Finite(number) => number.signum(),
            Infinity(sign) => *sign,
            NaN => 0,
        }
    }

    /// Applies `change` to a finite value, and leaves the others.
    pub fn map(self, change: impl FnOnce(Decimal) -> Decimal) -> Self {
        if let Finite(number) = self { Finite(change(number)) } else { self }
    }

    pub fn neg(&self) -> Self {
        match self {
            Finite(number) => Finite(number.neg()),
            Infinity(sign) => Infinity(-sign),
            NaN => NaN,
        }
    }

    #[inline]
    pub fn add(&self, other: &Self) -> Self {
        match (self, other) {
            (Finite(a), Finite(b)) => Finite(a.add(b)),
            (Infinity(a), Infinity(b)) if a == b => Infinity(*a),
            (Infinity(sign), Finite(_)) | (Finite(_), Infinity(sign)) => Infinity(*sign),
            _ => NaN,
        }
    }

    pub fn mul(&self, other: &Self) -> Self {
        match (self, other, self.signum() * other.signum()) {
            (Finite(a), Finite(b), _) if a.scale + b.scale > MAX_SCALE => {
                Finite(a.mul(b).round(MAX_SCALE, Rounding::Nearest))
            }
            (Finite(a), Finite(b), _) => Finite(a.mul(b)),
            (.., 0) => NaN,
            (.., sign) => Infinity(sign),
        }
    }

    /// Divides, with `finite` doing so for two finite numbers.
    pub fn div_by(
        &self,
        divisor: &Self,
        finite: fn(&Decimal, &Decimal) -> Result<Decimal>,
    ) -> Result<Self> {
        Ok(match (self, divisor) {
            (Finite(a), Finite(b)) => Finite(finite(a, b)?),
            (Infinity(_), Finite(b)) if b.signum() == 0 => return Err(division_by_zero()),
            (Infinity(sign), Finite(b)) => Infinity(sign * b.signum()),
            (Finite(_), Infinity(_)) => Finite(0.into()),
            _ => NaN,
        })
    }

    pub fn rem(&self, divisor: &Self) -> Result<Self> {
        Ok(match (self, divisor) {
            (Finite(_) | Infinity(_), Finite(b)) if b.signum() == 0 => {
                return Err(division_by_zero());
            }
            (Finite(a), Finite(b)) => {
                let (a, b, scale) = a.aligned(b);
                Finite(Decimal { coefficient: a.div_rem(&b).1, scale })
            }
            (Finite(_), Infinity(_)) => self.clone(),
            _ => NaN,
        })
    }

    fn class(&self) -> u8 {
        match self {
            Finite(number) => (3 + number.signum()) as u8,
            Infinity(sign) => (3 + 2 * sign) as u8,
            NaN => 6,
        }
    }

    #[inline]
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Finite(a), Finite(b)) => a.compare(b),
            _ => self.class().cmp(&other.class()),
        }
    }

    pub fn put_key(&self, out: &mut Buffer) -> Result<()> {
        out.push(self.class())?;
        let (Finite(number), -1 | 1) = (self, self.signum()) else { return Ok(()) };
        let start = out.len();
        number.coefficient.with_digits(|digits| {
            let exponent = digits.len() as i64 - i64::from(number.scale);
            key::put_word(exponent, exponent < 0, out)?;
            for pair in digits.trim_end_matches('0').as_bytes().chunks(2) {
                out.push((pair[0] & 15) * 10 + pair.get(1).map_or(0, |low| low & 15) + 1)?;
            }
            out.push(0)
        })?;
        if number.signum() < 0 {
            key::invert(&mut out[start..]);
        }
        Ok(())
    }

    pub fn to_integer(&self, ty: Type) -> Result<i64> {
        let what = match self {
            Finite(number) => return fit_integer(number.to_i64(), ty),
            Infinity(_) => "infinity",
            NaN => "NaN",
        };
        Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("cannot convert {what} to {ty}")))
    }

    /// Rounds to `numeric(precision, scale)`.
    pub fn fit(self, typmod: Typmod) -> Result<Self> {
        let Some((precision, scale)) = typmod.precision_and_scale() else { return Ok(self) };
        let whole = precision - scale;
        let rule = match self.map(|number| number.round(scale, Rounding::Nearest)) {
            Infinity(_) => "cannot hold an infinite value".to_owned(),
            Finite(number) if number.signum() != 0 && number.exponent() >= whole => {
                let bound = if whole == 0 { "1".to_owned() } else { format!("10^{whole}") };
                format!("must round to an absolute value less than {bound}")
            }
            fitted => return Ok(fitted),
        };
        Err(range_error("numeric field overflow")
            .detail(format!("A field with precision {precision}, scale {scale} {rule}.")))
    }
}
