//! `to_number`.

use plimsoll_base::{Error, Result, SqlState};

use super::number::{Item, Shape, Sign, items};
use super::roman;
use crate::errors::invalid_syntax;
use crate::numeric::{Decimal, Int, Numeric, charge_scratch};
use crate::{Call, Datum, Type, Typmod};

/// What is left of the text, and what has been read of the number.
#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    /// Whether it is negative, once a sign has been seen.
    negative: Option<bool>,
    whole: String,
    fraction: Option<String>,
}

pub(crate) fn to_number<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (template, shape) = (args[1].str(), Shape::of(args[1].str())?);
    if template.is_empty() {
        return Ok(Datum::Null);
    } else if shape.exponent {
        return Err(Error::new(
            SqlState::FEATURE_NOT_SUPPORTED,
            "\"EEEE\" not supported for input",
        ));
    } else if shape.roman {
        return from_roman(args[0].str())?.store(call);
    }
    let _scratch = charge_scratch(call, template.len())?;
    let mut reader = Reader { rest: args[0].str(), ..Reader::default() };
    items(template).for_each(|item| reader.item(&shape, item));
    let Reader { negative, whole, fraction, .. } = reader;
    let sign = negative.map_or(' ', |negative| if negative { '-' } else { '+' });
    let fraction = fraction.unwrap_or_default();
    if whole.is_empty() && fraction.is_empty() {
        return Err(invalid_syntax(Type::NUMERIC, sign.encode_utf8(&mut [0; 4])));
    }
    let (shift, scale) = (shape.shift.unwrap_or(0), fraction.len() as i32);
    let typmod = Typmod::of_length((shape.whole as i32 + scale) << 16 | scale);
    let number = Numeric::parse(&format!("{sign}{whole}.{fraction}"))?.fit(typmod)?;
    if shape.shift.is_none() {
        return number.store(call);
    }
    let ten = Numeric::Finite(10.into());
    let factor =
        ten.power(call, &Numeric::Finite(Decimal::new(Int::Small(-(shift as i128)), 0)))?;
    number.mul(&factor).store(call)
}

fn from_roman(text: &str) -> Result<Decimal> {
    let text = text.trim_start();
    let numeral = &text[..text.find(|c| !"IVXLCDMivxlcdm".contains(c)).unwrap_or(text.len())];
    let value = (1..4000).find(|&value| roman(value).eq_ignore_ascii_case(numeral));
    let invalid = || Error::new(SqlState::INVALID_TEXT_REPRESENTATION, "invalid Roman numeral");
    value.map(|value| i128::from(value).into()).ok_or_else(invalid)
}

impl Reader<'_> {
    /// Takes the next character, if it passes.
    fn take(&mut self, passes: impl Fn(char) -> bool) -> Option<char> {
        let c = self.rest.chars().next().filter(|&c| passes(c))?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn sign(&mut self, signs: &str) -> bool {
        let sign = self.take(|c| signs.contains(c));
        self.negative = sign.map(|sign| sign != '+').or(self.negative);
        sign.is_some()
    }

    fn skip_filler(&mut self) {
        self.take(|c| !c.is_ascii_digit() && !".,+-".contains(c));
    }

    fn item(&mut self, shape: &Shape, item: Item) {
        let Item::Pattern(name, _) = item else {
            self.take(|_| true);
            return;
        };
        match name {
            "9" | "0" | "." | "D" => self.digit(shape, matches!(name, "9" | "0")),
            "," | "G" => _ = self.take(|c| c == ','),
            "L" => self.skip_filler(),
            "TH" if !shape.point && self.negative != Some(true) => {
                (0..2).for_each(|_| self.skip_filler())
            }
            "MI" if !self.sign("-") => self.skip_filler(),
            "PL" if !self.sign("+") => self.skip_filler(),
            "SG" if !self.sign("+-") => self.skip_filler(),
            _ => {}
        }
    }

    /// Each place for a digit or the point takes one character, whatever it is.
    fn digit(&mut self, shape: &Shape, may_have_sign: bool) {
        self.take(|c| c == ' ');
        if may_have_sign
            && self.negative.is_none()
            && self.whole.is_empty()
            && self.fraction.as_ref().is_none_or(String::is_empty)
        {
            self.sign(if shape.sign == Sign::Brackets { "+-<" } else { "+-" });
        }
        let was_read = match (self.take(|_| true), &mut self.fraction) {
            (Some(digit @ '0'..='9'), None) => {
                self.whole.push(digit);
                true
            }
            (Some(digit @ '0'..='9'), Some(fraction)) => {
                fraction.extend((fraction.len() < shape.fraction).then_some(digit));
                true
            }
            (Some('.'), None) if shape.point => {
                self.fraction = Some(String::new());
                true
            }
            (Some(sign @ ('+' | '-')), _)
                if !self.whole.is_empty() && (shape.plus || shape.sign == Sign::Placed) =>
            {
                self.negative.get_or_insert(sign == '-');
                false
            }
            _ => false,
        };
        if was_read && self.negative.is_none() && matches!(shape.sign, Sign::Always(_)) {
            self.sign("+-");
        }
    }
}
