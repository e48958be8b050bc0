//! Splits the text of a date, time or interval into fields, by their shape alone.

use plimsoll_base::{Error, SqlState};

use super::{HOUR, MINUTE, SECOND};
use crate::errors::clip;
use crate::io::is_space;

/// Longer text is never valid, which bounds what parsing allocates.
const MAX_TEXT: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    /// Digits, perhaps with one point.
    Number,
    /// Parts joined by `-`, `/` or `.`: a date, or the name of a zone.
    Joined,
    Time,
    /// A sign and then digits.
    Signed,
    Word,
}

pub(crate) enum Fault {
    Syntax,
    Field,
    /// A month or day that another date style might accept.
    MonthOrDay,
    Displacement,
    IntervalField,
    Other(Error),
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl Fault {
    pub(crate) fn report(self, type_name: &str, text: &str) -> Error {
        let error = |state, what: &str| Error::new(state, format!("{what}: \"{}\"", clip(text)));
        let field =
            || error(SqlState::DATETIME_FIELD_OVERFLOW, "date/time field value out of range");
        match self {
            Self::Syntax => error(
                SqlState::INVALID_DATETIME_FORMAT,
                &format!("invalid input syntax for type {type_name}"),
            ),
            Self::Field => field(),
            Self::MonthOrDay => field().hint("Perhaps you need a different \"DateStyle\" setting."),
            Self::Displacement => error(
                SqlState::INVALID_TIME_ZONE_DISPLACEMENT_VALUE,
                "time zone displacement out of range",
            ),
            Self::IntervalField => {
                error(SqlState::INTERVAL_FIELD_OVERFLOW, "interval field value out of range")
            }
            Self::Other(error) => error,
        }
    }
}

/// `text` in lower case, and without blanks after a sign.
pub(super) fn normalise(text: &str) -> Parsed<String> {
    let text = crate::io::trim_space(text);
    if text.len() > MAX_TEXT || !text.is_ascii() {
        return Err(Fault::Syntax);
    }
    let mut lower = String::with_capacity(text.len());
    for byte in text.bytes() {
        if !(is_space(byte) && lower.ends_with(['+', '-'])) {
            lower.push(byte.to_ascii_lowercase().into());
        }
    }
    Ok(lower)
}

/// The fields of normalised text. A keyword may run straight into a number; other words that do
/// are taken for names of zones.
pub(super) fn fields(text: &str, is_keyword: fn(&str) -> bool) -> Parsed<Vec<(Shape, &str)>> {
    let bytes = text.as_bytes();
    let at = |index: usize| bytes.get(index).copied().unwrap_or(0);
    let run = |from: usize, class: fn(&u8) -> bool, also: &[u8]| {
        from + bytes[from..].iter().take_while(|byte| class(byte) || also.contains(byte)).count()
    };
    let digits = |from: usize, also: &[u8]| run(from, u8::is_ascii_digit, also);
    let (mut fields, mut start) = (Vec::with_capacity(4), 0);
    while start < bytes.len() {
        let (shape, end) = match bytes[start] {
            b'0'..=b'9' => {
                let end = digits(start, b"");
                match at(end) {
                    b':' => (Shape::Time, digits(end, b":.")),
                    mark @ (b'-' | b'/' | b'.') if at(end + 1).is_ascii_digit() => {
                        match digits(end + 1, b"") {
                            second if at(second) == mark => {
                                (Shape::Joined, digits(second, &[mark]))
                            }
                            second => {
                                (if mark == b'.' { Shape::Number } else { Shape::Joined }, second)
                            }
                        }
                    }
                    mark @ (b'-' | b'/' | b'.') => {
                        (Shape::Joined, run(end, u8::is_ascii_alphanumeric, &[mark]))
                    }
                    _ => (Shape::Number, end),
                }
            }
            b'.' => (Shape::Number, digits(start + 1, b"")),
            b'a'..=b'z' => {
                let end = run(start, u8::is_ascii_alphabetic, b"");
                let joined = match at(end) {
                    b'-' | b'/' | b'.' => true,
                    b'+' | b'0'..=b'9' => !is_keyword(&text[start..end]),
                    _ => false,
                };
                if joined {
                    (Shape::Joined, run(end, u8::is_ascii_alphanumeric, b"+-/_.:"))
                } else {
                    (Shape::Word, end)
                }
            }
            b'+' | b'-' => match at(start + 1) {
                b'0'..=b'9' => (Shape::Signed, digits(start + 1, b":.-")),
                b'a'..=b'z' => (Shape::Word, run(start + 1, u8::is_ascii_alphabetic, b"")),
                _ => return Err(Fault::Syntax),
            },
            byte if byte.is_ascii_punctuation() || is_space(byte) => {
                start += 1;
                continue;
            }
            _ => return Err(Fault::Syntax),
        };
        fields.push((shape, &text[start..end]));
        start = end;
    }
    Ok(fields)
}

/// Whether it only stands between fields, wherever it is.
pub(super) fn is_separator(mark: char) -> bool {
    mark == ' ' || (mark.is_ascii_punctuation() && !"+-./:_".contains(mark))
}

/// Digits alone, as a number.
pub(super) fn number(digits: &str) -> Parsed<i64> {
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Fault::Syntax);
    }
    digits.parse().map_err(|_| Fault::Field)
}

/// The text before any point, and the fraction after it.
pub(super) fn split_fraction(text: &str) -> Parsed<(&str, Option<f64>)> {
    let Some(point) = text.find('.') else { return Ok((text, None)) };
    let fraction = if point + 1 == text.len() { Ok(0.0) } else { text[point..].parse() };
    Ok((&text[..point], Some(fraction.map_err(|_| Fault::Syntax)?)))
}

pub(super) fn fraction_micros(fraction: Option<f64>) -> i64 {
    (fraction.unwrap_or(0.0) * SECOND as f64).round_ties_even() as i64
}

/// `h:m`, `h:m:s.f` or `m:s.f` in microseconds. With `minutes_first`, two parts are always `m:s`.
pub(super) fn time(text: &str, minutes_first: bool) -> Parsed<i64> {
    let (whole, fraction) = split_fraction(text)?;
    let mut parts = whole.split(':').map(|part| if part.is_empty() { Ok(0) } else { number(part) });
    let (hour, minute, second) = match (parts.next(), parts.next(), parts.next(), parts.next()) {
        (Some(minute), Some(second), None, _) if minutes_first || fraction.is_some() => {
            (0, minute?, second?)
        }
        (Some(hour), Some(minute), second, None) => (hour?, minute?, second.unwrap_or(Ok(0))?),
        _ => return Err(Fault::Syntax),
    };
    if minute > 59 || second > 60 {
        return Err(Fault::Field);
    }
    let within_hour = minute * MINUTE + second * SECOND + fraction_micros(fraction);
    hour.checked_mul(HOUR).and_then(|hours| hours.checked_add(within_hour)).ok_or(Fault::Field)
}
