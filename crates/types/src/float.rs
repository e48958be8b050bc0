//! Floating-point numbers as text.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;

use crate::errors::{clip, invalid_syntax, range_error};
use crate::io::{Codec, trim_space};
use crate::{Call, Context, Datum, Type};

pub(crate) const CODEC: Codec = Codec {
    input: |_, ty, _, text| parse(ty, text).map(Datum::Float),
    output: |context, ty, value, out| write(context, ty, value.float(), out),
    receive: |_, ty, wire| match ty {
        Type::FLOAT4 => Ok(Datum::Float(f32::from_be_bytes(wire.array()?).into())),
        _ => Ok(Datum::Float(f64::from_be_bytes(wire.array()?))),
    },
    send: |_, ty, value, out| match ty {
        Type::FLOAT4 => out.extend_from_slice(&(value.float() as f32).to_be_bytes()),
        _ => out.extend_from_slice(&value.float().to_be_bytes()),
    },
};

pub(crate) fn parse(ty: Type, text: &str) -> Result<f64> {
    let number = trim_space(text);
    let parsed =
        if ty == Type::FLOAT4 { number.parse::<f32>().map(f64::from) } else { number.parse() };
    let value = parsed.map_err(|_| invalid_syntax(ty, text))?;
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    if (value.is_infinite() || value == 0.0) && mantissa.contains(|c| matches!(c, '1'..='9')) {
        return Err(range_error(format!("\"{}\" is out of range for type {ty}", clip(number))));
    }
    Ok(value)
}

/// The decimal digits that a type always keeps.
pub(crate) fn reliable_digits(ty: Type) -> i32 {
    if ty == Type::FLOAT4 { 6 } else { 15 }
}

pub(crate) fn write(context: &dyn Context, ty: Type, value: f64, out: &mut Buffer) -> Result<()> {
    write_with(context.locals().extra_float_digits.get(), ty, value, out)
}

/// Six digits, as messages show a float.
pub(crate) fn brief(call: &Call<'_>, value: f64) -> String {
    let mut text = call.buffer();
    let written = write_with(0, Type::FLOAT4, value, &mut text);
    written.map_or_else(|_| value.to_string(), |()| Datum::Bytes(&text).str().to_owned())
}

fn write_with(extra: i32, ty: Type, value: f64, out: &mut Buffer) -> Result<()> {
    if value.is_nan() {
        return out.extend_from_slice(b"NaN");
    } else if value.is_sign_negative() {
        out.push(b'-')?;
    }
    let value = value.abs();
    if value.is_infinite() {
        return out.extend_from_slice(b"Infinity");
    }

    let precision = (reliable_digits(ty) + extra.min(0)).max(1);
    if extra <= 0 {
        return lay_out(&format!("{value:.*e}", precision as usize - 1), precision, out);
    }
    let mut shortest = ryu::Buffer::new();
    let (text, whole_from) = match ty {
        Type::FLOAT4 => (shortest.format_finite(value as f32), 2f64.powi(24)),
        _ => (shortest.format_finite(value), 2f64.powi(53)),
    };
    if value >= whole_from
        && let Some(longer) = off_the_boundary(ty, value, text)
    {
        return lay_out(&longer, precision, out);
    }
    lay_out(text, precision, out)
}

/// PostgreSQL never prints a number that lies exactly between two floats, though it would read
/// back the same. If `shortest` is one, this gives the next shortest.
fn off_the_boundary(ty: Type, value: f64, shortest: &str) -> Option<String> {
    let neighbours = match ty {
        Type::FLOAT4 => [(value as f32).next_down().into(), (value as f32).next_up().into()],
        _ => [value.next_down(), value.next_up()],
    };
    // A tie needs a power of five to fit in the mantissa, so only numbers below this have them.
    if value >= 2f64.powi(127) {
        return None;
    }
    let [low, high] = neighbours.map(|next: f64| (value as u128).midpoint(next as u128));
    let inside = |text: &str| {
        let (digits, len, exponent) = split(text);
        let whole =
            digits[..len].iter().fold(0, |whole, digit| whole * 10 + u128::from(digit & 15));
        let scale = 10u128.checked_pow((exponent + 1 - len as i32).max(0) as u32);
        scale
            .and_then(|scale| whole.checked_mul(scale))
            .is_none_or(|whole| (low < whole && whole < high) || whole == value as u128)
    };
    if inside(shortest) {
        return None;
    }
    (split(shortest).1..17).map(|places| format!("{value:.places$e}")).find(|text| inside(text))
}

/// The significant digits of a decimal number, how many they are, and the first one's exponent.
fn split(text: &str) -> ([u8; 32], usize, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let mut exponent =
        exponent.parse().unwrap_or(0) + mantissa.find('.').unwrap_or(mantissa.len()) as i32 - 1;
    let (mut digits, mut len) = ([b'0'; 32], 0);
    for digit in mantissa.bytes().filter(u8::is_ascii_digit).take(digits.len()) {
        if len == 0 && digit == b'0' {
            exponent -= 1;
        } else {
            digits[len] = digit;
            len += 1;
        }
    }
    match digits.iter().rposition(|&digit| digit != b'0') {
        Some(last) => (digits, last + 1, exponent),
        None => (digits, 1, 0),
    }
}

/// Writes a decimal number as C's `%g` does.
fn lay_out(text: &str, precision: i32, out: &mut Buffer) -> Result<()> {
    let (digits, len, exponent) = split(text);
    let scientific = exponent < -4 || exponent >= precision;
    if !scientific && exponent < 0 {
        out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize])?;
        return out.extend_from_slice(&digits[..len]);
    }
    let whole = if scientific { 1 } else { exponent as usize + 1 };
    out.extend_from_slice(&digits[..whole])?;
    if len > whole {
        out.push(b'.')?;
        out.extend_from_slice(&digits[whole..len])?;
    }
    if scientific { write!(out, "e{exponent:+03}") } else { Ok(()) }
}

#[cold]
pub(crate) fn overflow() -> Error {
    range_error("value out of range: overflow")
}

/// Rounds to `ty`, refusing an infinity or a zero that the operands do not account for.
#[inline]
pub(crate) fn checked(
    ty: Type,
    value: f64,
    may_be_infinite: bool,
    may_be_zero: bool,
) -> Result<Datum<'static>> {
    let value = if ty == Type::FLOAT4 { f64::from(value as f32) } else { value };
    if value.is_infinite() && !may_be_infinite {
        Err(overflow())
    } else if value == 0.0 && !may_be_zero {
        Err(range_error("value out of range: underflow"))
    } else {
        Ok(Datum::Float(value))
    }
}
