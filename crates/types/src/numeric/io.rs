//! `numeric` as text, in binary, and to and from floats.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::Numeric::{self, Finite, Infinity, NaN};
use super::{Decimal, Int, MAX_SCALE, MAX_WHOLE_DIGITS, Rounding, charge_scratch, overflow};
use crate::errors::{invalid_binary, invalid_syntax};
use crate::integer::{is_digit_groups, split_radix, split_sign};
use crate::io::{Codec, Wire, trim_space};
use crate::{Call, Context, Datum, Type, float};

pub(crate) const CODEC: Codec = Codec {
    input: |call, _, typmod, text| {
        let _scratch = charge_scratch(call, text.len().min(MAX_WHOLE_DIGITS as usize) / 2)?;
        // Fitting first lets a modifier round away more digits than could be stored.
        Numeric::parse_within(text, if typmod.is_none() { MAX_SCALE } else { MAX_WHOLE_DIGITS })?
            .fit(typmod)?
            .store(call)
    },
    output: |_, _, value, out| Numeric::of(value).write(out),
    receive,
    send,
};

fn digit_values(text: &str, radix: u32) -> impl Iterator<Item = u8> + Clone {
    text.chars().filter_map(move |digit| digit.to_digit(radix)).map(|digit| digit as u8)
}

impl Numeric {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_within(text, MAX_SCALE)
    }

    fn parse_within(text: &str, max_scale: i32) -> Result<Self> {
        let invalid = || invalid_syntax(Type::NUMERIC, text);
        let (negative, unsigned) = split_sign(trim_space(text));
        if trim_space(text).eq_ignore_ascii_case("nan") {
            return Ok(NaN);
        } else if unsigned.eq_ignore_ascii_case("infinity") || unsigned.eq_ignore_ascii_case("inf")
        {
            return Ok(Infinity(if negative { -1 } else { 1 }));
        }
        let (radix, unsigned) = split_radix(unsigned);
        let (mut whole, mut fraction, mut exponent) = (unsigned, "", 0i64);
        if radix == 10 {
            if let Some((mantissa, written)) = unsigned.split_once(['e', 'E']) {
                let (negative, digits) = split_sign(written);
                if !is_digit_groups(digits, 10) {
                    return Err(invalid());
                }
                exponent = digit_values(digits, 10)
                    .fold(0, |value, digit| (value * 10 + i64::from(digit)).min(1 << 40));
                (whole, exponent) = (mantissa, if negative { -exponent } else { exponent });
            }
            (whole, fraction) = whole.split_once('.').unwrap_or((whole, ""));
        }
        let well_formed = |part: &str| part.is_empty() || is_digit_groups(part, radix);
        if (whole.is_empty() && fraction.is_empty())
            || !well_formed(whole)
            || !well_formed(fraction)
        {
            return Err(invalid());
        }
        let scale = digit_values(fraction, 10).count() as i64 - exponent;
        let digits = digit_values(whole, radix)
            .chain(digit_values(fraction, radix))
            .skip_while(|&digit| digit == 0);
        let count = (digits.clone().count() as f64 * f64::from(radix).log10()) as i64;
        let too_long = count > 0 && count - scale > i64::from(MAX_WHOLE_DIGITS);
        if too_long || scale > max_scale.into() || exponent.abs() > i64::from(i32::MAX / 2) {
            return Err(overflow());
        }
        let number = Decimal::new(Int::from_digits(digits, radix as u8), scale as i32);
        Ok(Finite(if negative { number.neg() } else { number }))
    }

    pub fn write(&self, out: &mut Buffer) -> Result<()> {
        let number = match self {
            NaN => return out.extend_from_slice(b"NaN"),
            Infinity(1) => return out.extend_from_slice(b"Infinity"),
            Infinity(_) => return out.extend_from_slice(b"-Infinity"),
            Finite(number) => number,
        };
        number.coefficient.with_digits(|digits| {
            let scale = number.scale as usize;
            let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
            let out = out.reserve(3 + whole.len() + scale)?;
            out.extend((number.signum() < 0).then_some(b'-'));
            out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
            out.extend((scale > 0).then_some(b'.'));
            out.resize(out.len() + scale - fraction.len(), b'0');
            out.extend_from_slice(fraction);
            Ok(())
        })
    }

    /// Keeps the digits that the float's type is sure of.
    pub fn from_float(ty: Type, value: f64) -> Result<Self> {
        let places = float::reliable_digits(ty) as usize - 1;
        let rounded = Self::parse(&format!("{value:.places$e}"))?;
        Ok(rounded.map(|number| number.round(number.min_scale(), Rounding::Truncate)))
    }

    pub fn to_float(&self, call: &Call<'_>, ty: Type) -> Result<f64> {
        // Both are exact as floats, so their quotient is correctly rounded.
        if let (
            Finite(Decimal { coefficient: Int::Small(small), scale: scale @ ..=22 }),
            Type::FLOAT8,
        ) = (self, ty)
            && small.abs() < 1 << 53
        {
            return Ok(*small as f64 / 10i128.pow(*scale as u32) as f64);
        }
        let mut text = call.buffer();
        self.write(&mut text)?;
        float::parse(ty, Datum::Bytes(&text).str())
    }
}

const NEGATIVE: u16 = 0x4000;
const NAN: u16 = 0xC000;
const INFINITY: u16 = 0xD000;
const MINUS_INFINITY: u16 = 0xF000;

fn receive<'a>(call: &Call<'a>, _: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let invalid =
        |what: &str| Err(invalid_binary(format!("invalid {what} in external \"numeric\" value")));
    let (count, weight, sign, scale) = (wire.u16()?, wire.u16()? as i16, wire.u16()?, wire.u16()?);
    let groups = wire
        .take(2 * usize::from(count))?
        .chunks(2)
        .map(|pair| u16::from_be_bytes([pair[0], pair[1]]));
    let _scratch = charge_scratch(call, 2 * usize::from(count.max(weight.unsigned_abs())))?;
    let number = match sign {
        _ if i32::from(scale) > MAX_SCALE => return invalid("scale"),
        _ if groups.clone().any(|group| group > 9999) => return invalid("digit"),
        NAN => NaN,
        INFINITY => Infinity(1),
        MINUS_INFINITY => Infinity(-1),
        0 | NEGATIVE => {
            let digits = groups.flat_map(|group| [(group / 100) as u8, (group % 100) as u8]);
            let exact = Decimal::new(
                Int::from_digits(digits, 100),
                4 * (i32::from(count) - 1 - i32::from(weight)),
            );
            Finite(exact.round(scale.into(), Rounding::Truncate))
        }
        _ => return invalid("sign"),
    };
    if sign == NEGATIVE { number.neg() } else { number }.store(call)
}

fn send(_: &dyn Context, _: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let mut put = |word: u16| out.extend_from_slice(&word.to_be_bytes());
    let number = match Numeric::of(value) {
        NaN => return [0, 0, NAN, 0].into_iter().try_for_each(put),
        Infinity(1) => return [0, 0, INFINITY, 32].into_iter().try_for_each(put),
        Infinity(_) => return [0, 0, MINUS_INFINITY, 32].into_iter().try_for_each(put),
        Finite(number) => number,
    };
    number.coefficient.with_digits(|digits| {
        let exponent = digits.len() as i32 - 1 - number.scale;
        let digits = digits.trim_end_matches('0').as_bytes();
        let lead = if digits.is_empty() { 0 } else { 3 - exponent.rem_euclid(4) as usize };
        let count = (lead + digits.len()).div_ceil(4);
        let weight = if digits.is_empty() { 0 } else { exponent.div_euclid(4) };
        let sign = if number.signum() < 0 { NEGATIVE } else { 0 };
        [count as u16, weight as u16, sign, number.scale as u16]
            .into_iter()
            .try_for_each(&mut put)?;
        let digit =
            |at: usize| digits.get(at.wrapping_sub(lead)).map_or(0, |digit| u16::from(digit & 15));
        (0..count).try_for_each(|group| {
            put((0..4).fold(0, |value, at| value * 10 + digit(4 * group + at)))
        })
    })
}
