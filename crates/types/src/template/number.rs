//! `to_char` of numbers.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::{eat, ordinal_suffix, roman, take_literal};
use crate::numeric::{Decimal, Int, MAX_SCALE, Numeric, Rounding, charge_scratch};
use crate::text::push_char;
use crate::{Call, Datum, Type, float};

const PATTERNS: &str = ", . 0 9 B C D EEEE FM G L MI PL PR RN SG SP S TH V";

pub(super) enum Item {
    /// With whether it was in upper case.
    Pattern(&'static str, bool),
    Literal(char),
}

pub(super) fn items(mut rest: &str) -> impl Iterator<Item = Item> {
    let mut quoted = false;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let upper = rest.starts_with(|c: char| c.is_ascii_uppercase());
            if let Some(name) = PATTERNS.split(' ').find(|name| !quoted && eat(&mut rest, name)) {
                return Some(Item::Pattern(name, upper));
            } else if let Some(c) = take_literal(&mut rest, &mut quoted) {
                return Some(Item::Literal(c));
            }
        }
        None
    })
}

/// Where the sign goes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sign {
    /// A minus or a blank, next to the first digit.
    #[default]
    Plain,
    /// `S`, after so many digits.
    Always(usize),
    Brackets,
    /// Wherever `MI` or `SG` stands.
    Placed,
}

/// What a template says as a whole.
#[derive(Default)]
pub(super) struct Shape {
    pub(super) whole: usize,
    pub(super) fraction: usize,
    pub(super) point: bool,
    /// The digits after `V`, which are among the whole ones.
    pub(super) shift: Option<usize>,
    /// From this whole digit on, leading zeros are shown.
    zeros_from: Option<usize>,
    /// Up to this digit of the fraction, trailing zeros are always shown.
    zeros_to: usize,
    pub(super) sign: Sign,
    pub(super) plus: bool,
    fill: bool,
    pub(super) roman: bool,
    pub(super) exponent: bool,
}

impl Shape {
    pub(super) fn of(template: &str) -> Result<Self> {
        let mut shape = Self::default();
        for item in items(template) {
            let Item::Pattern(name, _) = item else { continue };
            let signed = matches!(shape.sign, Sign::Always(_));
            let problem = match name {
                _ if shape.exponent => "\"EEEE\" must be the last pattern used".into(),
                "9" | "0" if shape.sign == Sign::Brackets => {
                    format!("\"{name}\" must be ahead of \"PR\"")
                }
                "." | "D" if shape.point => "multiple decimal points".into(),
                "." | "D" if shape.shift.is_some() => {
                    "cannot use \"V\" and decimal point together".into()
                }
                "V" if shape.point => "cannot use \"V\" and decimal point together".into(),
                "S" if signed => "cannot use \"S\" twice".into(),
                "S" if shape.plus || shape.sign != Sign::Plain => {
                    "cannot use \"S\" and \"PL\"/\"MI\"/\"SG\"/\"PR\" together".into()
                }
                "MI" | "PL" | "SG" if signed => format!("cannot use \"S\" and \"{name}\" together"),
                "PR" if shape.plus || signed || shape.sign == Sign::Placed => {
                    "cannot use \"PR\" and \"S\"/\"PL\"/\"MI\"/\"SG\" together".into()
                }
                "EEEE"
                    if shape.fill
                        || shape.plus
                        || shape.roman
                        || shape.shift.is_some()
                        || shape.sign != Sign::Plain =>
                {
                    "\"EEEE\" is incompatible with other formats".into()
                }
                _ => {
                    shape.add(name);
                    continue;
                }
            };
            return Err(Error::new(SqlState::SYNTAX_ERROR, problem));
        }
        if shape.whole + shape.fraction > MAX_SCALE as usize {
            return Err(crate::errors::too_large("number template"));
        }
        Ok(shape)
    }

    fn add(&mut self, name: &str) {
        match name {
            "9" | "0" if self.point => {
                self.fraction += 1;
                self.zeros_to = if name == "0" { self.fraction } else { self.zeros_to };
            }
            "9" | "0" => {
                self.zeros_from = self.zeros_from.or((name == "0").then_some(self.whole));
                self.shift = self.shift.map(|shift| shift + usize::from(name == "9"));
                self.whole += 1;
            }
            "." | "D" => self.point = true,
            "V" => self.shift = self.shift.or(Some(0)),
            "S" => self.sign = Sign::Always(if self.point { usize::MAX } else { self.whole }),
            "PR" => self.sign = Sign::Brackets,
            "MI" | "SG" => self.sign = Sign::Placed,
            "PL" => self.plus = true,
            "FM" => self.fill = true,
            "RN" => self.roman = true,
            "EEEE" => self.exponent = true,
            _ => {}
        }
    }
}

pub(crate) fn to_char<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (ty, mut shape) = (call.arg_types[0], Shape::of(args[1].str())?);
    let _scratch = charge_scratch(call, args[0].bytes().len() + shape.whole + shape.fraction)?;
    let (mut text, mut out) = (call.buffer(), call.buffer());
    if shape.exponent {
        write_scientific(&shape, args[0], &mut out)?;
        return call.bytes(&out);
    }
    let shift = shape.shift.unwrap_or(0);
    match args[0] {
        Datum::Float(value) if !value.is_nan() => {
            let value = value * 10f64.powi(shift as i32);
            let written = |places: usize| format!("{value:.places$}").replace("inf", "Infinity");
            let sure = (float::reliable_digits(ty) as usize)
                .saturating_sub(written(0).trim_start_matches('-').len());
            shape.fraction = shape.fraction.min(sure);
            text.extend_from_slice(written(shape.fraction).as_bytes())?;
        }
        // The product wraps round, as in PostgreSQL.
        Datum::Int(value) if ty == Type::INT4 && shift < 10 => {
            write!(text, "{}", (value as i32).wrapping_mul(10i32.pow(shift as u32)))?;
            if shape.fraction > 0 {
                write!(text, ".{}", "0".repeat(shape.fraction))?;
            }
        }
        value => {
            let shifted =
                exact(value)?.mul(&Numeric::Finite(Decimal::new(Int::Small(1), -(shift as i32))));
            shifted
                .map(|number| number.round(shape.fraction as i32, Rounding::Nearest))
                .write(&mut text)?;
        }
    }
    write_digits(&shape, args[1].str(), Datum::Bytes(&text).str(), &mut out)?;
    call.bytes(&out)
}

fn exact(value: Datum<'_>) -> Result<Numeric> {
    match value {
        Datum::Int(value) => Ok(Numeric::Finite(i128::from(value).into())),
        Datum::Float(value) => Numeric::from_float(Type::FLOAT8, value),
        _ => Ok(Numeric::of(value)),
    }
}

fn write_scientific(shape: &Shape, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let Numeric::Finite(number) = exact(value)? else {
        return write!(out, " {}.{}", "#".repeat(shape.whole), "#".repeat(shape.fraction + 4));
    };
    let float = match value {
        Datum::Float(value) => Some(value),
        _ => None,
    };
    if float.map_or(number.signum() >= 0, f64::is_sign_positive) {
        out.push(b' ')?;
    }
    let exponent = if let Some(value) = float {
        let text = format!("{value:.0$e}", shape.fraction);
        let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
        out.extend_from_slice(mantissa.as_bytes())?;
        exponent.parse().unwrap_or(0)
    } else {
        let exponent = if number.signum() == 0 { 0 } else { number.exponent() };
        let mantissa = Decimal::new(number.coefficient, number.scale + exponent);
        Numeric::Finite(mantissa.round(shape.fraction as i32, Rounding::Nearest)).write(out)?;
        exponent
    };
    write!(out, "e{exponent:+03}")
}

/// Lays out `text`, a number that is already rounded.
fn write_digits(shape: &Shape, template: &str, text: &str, out: &mut Buffer) -> Result<()> {
    let (negative, unsigned) = crate::integer::split_sign(text);
    let (mut whole, mut fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let hashes = "#".repeat(shape.whole.max(shape.fraction));
    let overflows = whole.len() > shape.whole;
    if overflows {
        (whole, fraction) = (&hashes[..shape.whole], &hashes[..shape.fraction]);
    }
    let has_point = overflows || !fraction.is_empty();
    if shape.fill {
        fraction = &fraction
            [..fraction.trim_end_matches('0').len().max(shape.zeros_to).min(fraction.len())];
    }
    if whole == "0" && shape.zeros_from.is_none() && !fraction.is_empty() {
        whole = "";
    }
    let first_digit = shape.whole - whole.len();
    let first_shown = shape.zeros_from.map_or(first_digit, |zero| zero.min(first_digit));
    let (sign, blank) = (if negative { "-" } else { "+" }, if shape.fill { "" } else { " " });
    let (mut before, after) = match shape.sign {
        Sign::Placed => ("", ""),
        Sign::Always(digits) if digits < shape.whole => (sign, ""),
        Sign::Always(_) if shape.fill && shape.point && !has_point => ("", ""),
        Sign::Always(_) => ("", sign),
        Sign::Brackets if negative => ("<", ">"),
        Sign::Brackets => (blank, blank),
        Sign::Plain => (if negative { "-" } else { blank }, ""),
    };
    // Places count the digits and the point.
    let last =
        (shape.whole + usize::from(shape.point && has_point) + fraction.len()).saturating_sub(1);
    let (mut place, mut after_digit) = (0, false);
    for item in items(template) {
        let (name, upper) = match item {
            Item::Pattern(name, upper) => (name, upper),
            Item::Literal(c) => {
                push_char(out, c)?;
                continue;
            }
        };
        match name {
            "RN" => {
                let numeral = text
                    .parse()
                    .ok()
                    .filter(|value| (1..4000).contains(value))
                    .map_or("#".repeat(15), roman);
                write!(
                    out,
                    "{:>1$}",
                    if upper { numeral } else { numeral.to_lowercase() },
                    if shape.fill { 0 } else { 15 }
                )?;
            }
            _ if shape.roman => {}
            "9" | "0" | "." | "D" => {
                let shown = match place {
                    _ if place < first_shown => blank,
                    _ if place < first_digit => "0",
                    _ if place < shape.whole => &whole[place - first_digit..][..1],
                    _ if place == shape.whole => &"."[..usize::from(has_point)],
                    _ => fraction
                        .get(place - shape.whole - 1..place - shape.whole)
                        .unwrap_or_default(),
                };
                let lead = if place >= first_shown { std::mem::take(&mut before) } else { "" };
                write!(out, "{lead}{shown}{}", if place == last { after } else { "" })?;
                (after_digit, place) = (!matches!(shown, "" | " " | "."), place + 1);
            }
            "," | "G" => write!(out, "{}", if after_digit { "," } else { blank })?,
            "MI" => write!(out, "{}", if negative { sign } else { blank })?,
            "PL" => write!(out, "{}", if negative { blank } else { sign })?,
            "SG" => write!(out, "{sign}")?,
            "L" => out.push(b' ')?,
            "TH" if !(negative || overflows || shape.point) => {
                if whole.ends_with(|last: char| !last.is_ascii_digit()) {
                    let message = format!("\"{whole}\" is not a number");
                    return Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message));
                }
                write!(out, "{}", ordinal_suffix(whole.as_bytes(), upper))?
            }
            _ => {}
        }
    }
    Ok(())
}
