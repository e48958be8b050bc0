//! From a [`Value`] to what a session takes for a parameter or a field of COPY.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use plimsoll_base::clock::UNIX_TO_STORED_MICROS;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_engine::Param;
use plimsoll_memory::{Account, Buffer};
use plimsoll_types::{Datum, Standalone, Type};
use smallvec::SmallVec;

use super::{DAY_MICROS, Value};

/// From 4714 BC, where PostgreSQL's calendar begins, to as late as Unix microseconds count.
const STORED_MICROS: Range<i64> = -211_813_488_000_000_000..i64::MAX - UNIX_TO_STORED_MICROS;
const STORED_DAYS: Range<i64> = -2_451_545..2_145_031_949;
const MAX_DIMENSIONS: usize = plimsoll_types::array::MAX_DIMS;

/// A value that is known to suit a type. What is not plainly of that type is text, for the type's
/// own checks.
pub(crate) enum Argument<'a> {
    Datum(Datum<'static>),
    Bytes(Cow<'a, [u8]>),
    Text(Cow<'a, str>),
    /// An array's text.
    Literal(Buffer),
}

pub(crate) type Arguments<'a> = SmallVec<[Argument<'a>; 8]>;

pub(super) fn unix_micros(time: SystemTime) -> Option<i64> {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => i64::try_from(after.as_micros()).ok(),
        Err(before) => i64::try_from(before.duration().as_micros()).ok().map(|micros| -micros),
    }
}

fn within(stored: Option<i64>, range: Range<i64>, ty: Type) -> Result<Argument<'static>> {
    let stored = stored.filter(|stored| range.contains(stored));
    let overflow = || Error::new(SqlState::DATETIME_FIELD_OVERFLOW, format!("{ty} out of range"));
    stored.map(|stored| Argument::Datum(Datum::Int(stored))).ok_or_else(overflow)
}

fn timestamp(unix_micros: Option<i64>, ty: Type) -> Result<Argument<'static>> {
    within(unix_micros.and_then(|it| it.checked_sub(UNIX_TO_STORED_MICROS)), STORED_MICROS, ty)
}

fn describe(value: &Value<'_>) -> &'static str {
    match value {
        Value::Null | Value::Text(_) => "a string",
        Value::Bool(_) => "a boolean",
        Value::Int(_) => "an integer",
        Value::Float(_) => "a floating-point number",
        Value::Numeric(_) => "a decimal number",
        Value::Bytes(_) => "a byte string",
        Value::Uuid(_) => "a UUID",
        Value::Date(_) => "a date",
        Value::Time(_) => "a time of day",
        Value::DateTime(_) => "a date and time without a zone",
        Value::Timestamp(_) => "a point in time",
        Value::Interval { .. } => "an interval",
        Value::Array(_) => "an array",
    }
}

fn write_escaped(text: &[u8], out: &mut Buffer) -> Result<()> {
    let mut start = 0;
    for (at, &byte) in text.iter().enumerate() {
        if matches!(byte, b'"' | b'\\') {
            out.extend_from_slice(&text[start..at])?;
            out.extend_from_slice(&[b'\\', byte])?;
            start = at + 1;
        }
    }
    out.extend_from_slice(&text[start..])
}

fn write_array(
    elements: Vec<Value<'_>>,
    ty: Type,
    place: &dyn Display,
    depth: usize,
    out: &mut Buffer,
) -> Result<()> {
    let account = out.account().clone();
    out.push(b'{')?;
    for (index, element) in elements.into_iter().enumerate() {
        out.extend_from_slice(if index > 0 { b"," } else { b"" })?;
        match element {
            Value::Null => out.extend_from_slice(b"NULL")?,
            Value::Array(inner) if depth < MAX_DIMENSIONS => {
                write_array(inner, ty, place, depth + 1, out)?;
            }
            element => {
                let place = format_args!("each element of {place}");
                out.push(b'"')?;
                Argument::new(element, ty, &place, &account)?.write_text(ty, out)?;
                out.push(b'"')?;
            }
        }
    }
    out.push(b'}')
}

impl<'a> Argument<'a> {
    /// Fits `value` to `ty`, the type of what `place` names.
    #[inline(always)]
    pub fn new(value: Value<'a>, ty: Type, place: &dyn Display, account: &Account) -> Result<Self> {
        let fits = |int| ty.integer_range().is_some_and(|(min, max)| (min..=max).contains(&int));
        match value {
            Value::Int(int) if fits(int) => Ok(Self::Datum(int.into())),
            Value::Text(Cow::Borrowed(text)) => Ok(Self::Text(text.into())),
            value => Self::convert(value, ty, place, account),
        }
    }

    /// All but the commonest cases.
    fn convert(value: Value<'a>, ty: Type, place: &dyn Display, account: &Account) -> Result<Self> {
        let takes_fractions = matches!(ty, Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC);
        let is_number = takes_fractions || ty.is_integer() || ty == Type::OID;
        Ok(match (value, ty) {
            (Value::Null, _) => Self::Datum(Datum::Null),
            (Value::Text(text), _) => Self::Text(text),
            (Value::Bool(truth), Type::BOOL) => Self::Datum(truth.into()),
            (Value::Int(int), _) if is_number => Self::Text(int.to_string().into()),
            (Value::Numeric(digits), _) if is_number => Self::Text(digits),
            (Value::Float(float), Type::FLOAT8) => Self::Datum(float.into()),
            (Value::Float(float), _) if takes_fractions => Self::Text(float.to_string().into()),
            (Value::Bytes(bytes), Type::BYTEA) => Self::Bytes(bytes),
            (Value::Bytes(bytes), Type::UUID) if bytes.len() == 16 => Self::Bytes(bytes),
            (Value::Uuid(bytes), Type::UUID) => Self::Bytes(bytes.to_vec().into()),
            (Value::Date(days), Type::DATE) => {
                within(Some(i64::from(days) - UNIX_TO_STORED_MICROS / DAY_MICROS), STORED_DAYS, ty)?
            }
            (Value::Time(micros), Type::TIME) => within(Some(micros), 0..DAY_MICROS + 1, ty)?,
            (Value::DateTime(micros), Type::TIMESTAMP) => timestamp(Some(micros), ty)?,
            (Value::Timestamp(time), Type::TIMESTAMPTZ) => timestamp(unix_micros(time), ty)?,
            (Value::Interval { months, days, micros }, Type::INTERVAL) => {
                Self::Text(format!("{months:+} mons {days:+} days {micros:+} microseconds").into())
            }
            (Value::Array(elements), _) if let Some(element) = ty.element() => {
                let mut text = Buffer::new(account);
                write_array(elements, element, place, 1, &mut text)?;
                Self::Literal(text)
            }
            (value, _) => {
                let message =
                    format!("{place} is of type {ty}, but {} was given", describe(&value));
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message).hint(
                    "A cast gives a parameter another type, as in $1::bigint. A string suits any.",
                ));
            }
        })
    }

    #[inline(always)]
    pub fn as_param(&self) -> Param<'_> {
        match self {
            Self::Datum(Datum::Null) => Param::Null,
            // Copied whole, a value that was just stored in pieces would stall the processor.
            &Self::Datum(Datum::Int(int)) => Param::Datum(Datum::Int(int)),
            Self::Datum(datum) => Param::Datum(*datum),
            Self::Bytes(bytes) => Param::Binary(bytes),
            Self::Text(text) => Param::Text(text.as_bytes()),
            Self::Literal(text) => Param::Text(text),
        }
    }

    /// Appends an array's element, as text that means it under any settings.
    fn write_text(&self, ty: Type, out: &mut Buffer) -> Result<()> {
        let datum = match self {
            Self::Text(text) => return write_escaped(text.as_bytes(), out),
            Self::Literal(text) => return write_escaped(text, out),
            Self::Datum(Datum::Int(int)) if ty.is_integer() => {
                return write!(out, "{int}");
            }
            Self::Datum(datum) => *datum,
            Self::Bytes(bytes) => Datum::Bytes(bytes),
        };
        let mut text = Buffer::new(out.account());
        plimsoll_types::output(&Standalone::new(out.account()), ty, datum, &mut text)?;
        write_escaped(&text, out)
    }
}
