//! An integer of any size that stays in an `i128` for as long as it fits.

use std::borrow::Cow;
use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Int {
    /// Never `i128::MIN`, so it can be negated.
    Small(i128),
    /// Never a value that `Small` could hold.
    Big(BigInt),
}

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut at = 1;
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

impl From<BigInt> for Int {
    fn from(big: BigInt) -> Self {
        big.to_i128().filter(|&small| small != i128::MIN).map_or(Self::Big(big), Self::Small)
    }
}

impl From<i128> for Int {
    #[inline]
    fn from(value: i128) -> Self {
        if value == i128::MIN { Self::Big(value.into()) } else { Self::Small(value) }
    }
}

impl Int {
    pub fn ten_to(exponent: u32) -> Self {
        match POWERS.get(exponent as usize) {
            Some(&power) => Self::Small(power),
            None => Self::Big(BigInt::from(10).pow(exponent)),
        }
    }

    pub fn big(&self) -> Cow<'_, BigInt> {
        match self {
            Self::Small(small) => Cow::Owned((*small).into()),
            Self::Big(big) => Cow::Borrowed(big),
        }
    }

    /// Reads little-endian two's complement.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        if bytes.len() > 16 {
            return BigInt::from_signed_bytes_le(bytes).into();
        }
        let extension = -i128::from(bytes.last().is_some_and(|top| top >> 7 == 1));
        bytes.iter().rev().fold(extension, |value, &byte| value << 8 | i128::from(byte)).into()
    }

    /// Lends the shortest little-endian two's complement, which for zero is empty.
    #[inline]
    pub fn with_bytes<T>(&self, borrow: impl FnOnce(&[u8]) -> T) -> T {
        match *self {
            Self::Small(0) => borrow(&[]),
            Self::Small(small) => {
                let bits = 129 - (small ^ (small >> 127)).leading_zeros();
                borrow(&small.to_le_bytes()[..bits.div_ceil(8) as usize])
            }
            Self::Big(ref big) => borrow(&big.to_signed_bytes_le()),
        }
    }

    /// Lends the decimal digits of the magnitude.
    pub fn with_digits<T>(&self, borrow: impl FnOnce(&str) -> T) -> T {
        match self {
            Self::Small(small) => borrow(itoa::Buffer::new().format(small.unsigned_abs())),
            Self::Big(big) => borrow(&big.magnitude().to_string()),
        }
    }

    /// From digits that are each below `radix`, most significant first.
    pub fn from_digits(digits: impl Iterator<Item = u8> + Clone, radix: u8) -> Self {
        let small = digits.clone().try_fold(0i128, |value, digit| {
            value.checked_mul(radix.into())?.checked_add(digit.into())
        });
        small.map(Self::Small).unwrap_or_else(|| {
            let digits: Vec<u8> = digits.collect();
            BigInt::from_radix_be(Sign::Plus, &digits, radix.into()).unwrap_or_default().into()
        })
    }

    /// How many decimal digits it has. Zero has none.
    pub fn digit_count(&self) -> i32 {
        match self {
            Self::Small(small) => {
                small.unsigned_abs().checked_ilog10().map_or(0, |log| log as i32 + 1)
            }
            Self::Big(big) => {
                let least = ((big.bits() - 1) as f64 * std::f64::consts::LOG10_2) as u32 + 1;
                least as i32 + i32::from(self.abs() >= Self::ten_to(least))
            }
        }
    }

    pub fn signum(&self) -> i32 {
        match self {
            Self::Small(small) => small.signum() as i32,
            Self::Big(big) => 1 - 2 * i32::from(big.is_negative()),
        }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::Small(0)
    }

    pub fn is_odd(&self) -> bool {
        self.with_bytes(|bytes| bytes.first().is_some_and(|low| low & 1 == 1))
    }

    pub fn neg(&self) -> Self {
        match self {
            Self::Small(small) => Self::Small(-small),
            Self::Big(big) => Self::Big(-big),
        }
    }

    pub fn abs(&self) -> Self {
        if self.signum() < 0 { self.neg() } else { self.clone() }
    }

    #[inline]
    fn combine(
        &self,
        other: &Self,
        small: fn(i128, i128) -> Option<i128>,
        big: fn(&BigInt, &BigInt) -> BigInt,
    ) -> Self {
        if let (Self::Small(a), Self::Small(b)) = (self, other)
            && let Some(value) = small(*a, *b)
        {
            return value.into();
        }
        big(&self.big(), &other.big()).into()
    }

    #[inline]
    pub fn add(&self, other: &Self) -> Self {
        self.combine(other, i128::checked_add, |a, b| a + b)
    }

    #[inline]
    pub fn mul(&self, other: &Self) -> Self {
        self.combine(other, i128::checked_mul, |a, b| a * b)
    }

    pub fn gcd(&self, other: &Self) -> Self {
        let (mut a, mut b) = (self.abs(), other.abs());
        while !b.is_zero() {
            let rest = a.div_rem(&b).1;
            (a, b) = (b, rest);
        }
        a
    }

    #[inline]
    pub fn shifted(&self, places: u32) -> Self {
        if places == 0 || self.is_zero() { self.clone() } else { self.mul(&Self::ten_to(places)) }
    }

    /// Division towards zero, by a divisor that is not zero.
    pub fn div_rem(&self, divisor: &Self) -> (Self, Self) {
        if let (Self::Small(a), Self::Small(b)) = (self, divisor) {
            return (Self::Small(a / b), Self::Small(a % b));
        }
        let (quotient, rest) = self.big().div_rem(&divisor.big());
        (quotient.into(), rest.into())
    }

    pub fn div(&self, divisor: &Self, rounding: Rounding) -> Self {
        let (quotient, rest) = self.div_rem(divisor);
        let direction = rest.signum() * divisor.signum();
        let step = match rounding {
            Rounding::Truncate => 0,
            Rounding::Floor => direction.min(0),
            Rounding::Ceiling => direction.max(0),
            Rounding::Nearest => direction * i32::from(rest.add(&rest).abs() >= divisor.abs()),
        };
        quotient.add(&Self::Small(step.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// Halves go away from zero.
    Nearest,
    Truncate,
    Floor,
    Ceiling,
}

impl Ord for Int {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Small(a), Self::Small(b)) => a.cmp(b),
            _ => self.big().cmp(&other.big()),
        }
    }
}

impl PartialOrd for Int {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
