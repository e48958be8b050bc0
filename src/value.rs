//! Between Rust's values and SQL's.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use plimsoll_base::clock::UNIX_TO_STORED_MICROS;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_engine::Param;
use plimsoll_types::{Datum, Type};

/// A parameter or a column's value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// NULL, of any type.
    Null,
    /// `boolean`.
    Bool(bool),
    /// `smallint`, `integer` or `bigint`. As a parameter, any other type of number too.
    Int(i64),
    /// `real` or `double precision`. As a parameter, `numeric` too.
    Float(f64),
    /// `bytea`.
    Bytes(Cow<'a, [u8]>),
    /// A finite `timestamp with time zone`.
    Timestamp(SystemTime),
    /// A string, or any other type as PostgreSQL writes it. As a parameter, any type at all.
    Text(Cow<'a, str>),
}

/// A Rust type that can be a parameter.
pub trait ToValue {
    /// The value to pass.
    fn to_value(&self) -> Value<'_>;
}

/// A Rust type that a column can be read as.
pub trait FromValue<'a>: Sized {
    /// `None` if the value is of another type, or out of range.
    fn from_value(value: Value<'a>) -> Option<Self>;
}

macro_rules! to_value {
    ($($rust:ty: |$it:ident| $value:expr;)*) => {$(
        impl ToValue for $rust {
            fn to_value(&self) -> Value<'_> {
                let $it = self;
                $value
            }
        }
    )*};
}

to_value! {
    bool: |it| Value::Bool(*it);
    i16: |it| Value::Int(i64::from(*it));
    i32: |it| Value::Int(i64::from(*it));
    i64: |it| Value::Int(*it);
    f32: |it| Value::Float(f64::from(*it));
    f64: |it| Value::Float(*it);
    [u8]: |it| Value::Bytes(it.into());
    Vec<u8>: |it| Value::Bytes(it.into());
    SystemTime: |it| Value::Timestamp(*it);
    str: |it| Value::Text(it.into());
    String: |it| Value::Text(it.into());
    Value<'_>: |it| it.clone();
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

macro_rules! from_value {
    ($($rust:ty: $pattern:pat => $result:expr;)*) => {$(
        impl<'a> FromValue<'a> for $rust {
            fn from_value(value: Value<'a>) -> Option<Self> {
                match value {
                    $pattern => $result,
                    _ => None,
                }
            }
        }
    )*};
}

from_value! {
    bool: Value::Bool(it) => Some(it);
    i16: Value::Int(it) => it.try_into().ok();
    i32: Value::Int(it) => it.try_into().ok();
    i64: Value::Int(it) => Some(it);
    f32: Value::Float(it) => Some(it as f32).filter(|&short| f64::from(short) == it || it.is_nan());
    f64: Value::Float(it) => Some(it);
    &'a [u8]: Value::Bytes(Cow::Borrowed(it)) => Some(it);
    Vec<u8>: Value::Bytes(it) => Some(it.into_owned());
    SystemTime: Value::Timestamp(it) => Some(it);
    &'a str: Value::Text(Cow::Borrowed(it)) => Some(it);
    String: Value::Text(it) => Some(it.into_owned());
}

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        Some(value)
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

fn is_float(ty: Type) -> bool {
    ty == Type::FLOAT4 || ty == Type::FLOAT8
}

/// A timestamp as it is stored, if it lies in the years 1 to 9999.
fn stored_time(time: SystemTime) -> Option<i64> {
    const YEARS: std::ops::Range<i64> = -62_135_596_800_000_000..253_402_300_800_000_000;
    let unix = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => i64::try_from(after.as_micros()).ok()?,
        Err(before) => -i64::try_from(before.duration().as_micros()).ok()?,
    };
    YEARS.contains(&unix).then(|| unix - UNIX_TO_STORED_MICROS)
}

fn system_time(stored: i64) -> Option<SystemTime> {
    if stored == i64::MIN || stored == i64::MAX {
        return None;
    }
    let unix = stored.checked_add(UNIX_TO_STORED_MICROS)?;
    let distance = Duration::from_micros(unix.unsigned_abs());
    if unix < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) }
}

impl<'a> Value<'a> {
    /// A column's value, or `None` if it must be written as text first.
    pub(crate) fn of(datum: Datum<'a>, ty: Type) -> Option<Self> {
        Some(match datum {
            Datum::Null => Self::Null,
            Datum::Int(number) if ty.is_integer() => Self::Int(number),
            Datum::Int(_) if ty == Type::BOOL => Self::Bool(datum.is_true()),
            Datum::Int(stored) if ty == Type::TIMESTAMPTZ => Self::Timestamp(system_time(stored)?),
            Datum::Float(number) => Self::Float(number),
            Datum::Bytes(bytes) if ty == Type::BYTEA => Self::Bytes(bytes.into()),
            Datum::Bytes(_)
                if [Type::TEXT, Type::VARCHAR, Type::BPCHAR, Type::NAME].contains(&ty) =>
            {
                Self::Text(datum.str().into())
            }
            _ => return None,
        })
    }

    /// Makes the value fit for [`as_param`](Self::as_param), as parameter `number` of type `ty`.
    ///
    /// A number that is not plainly of that type goes as text, for the type's own checks.
    pub(crate) fn adapt(self, number: usize, ty: Type) -> Result<Self> {
        let in_range =
            |int| ty.integer_range().is_some_and(|(min, max)| (min..=max).contains(&int));
        let takes_fractions = is_float(ty) || ty == Type::NUMERIC;
        let given = match self {
            Self::Null | Self::Text(_) => return Ok(self),
            Self::Bool(_) if ty == Type::BOOL => return Ok(self),
            Self::Int(int) if ty.is_integer() && in_range(int) => return Ok(self),
            Self::Int(int) if ty.is_integer() || ty == Type::OID || takes_fractions => {
                return Ok(Self::Text(int.to_string().into()));
            }
            Self::Float(_) if ty == Type::FLOAT8 => return Ok(self),
            Self::Float(float) if takes_fractions => {
                return Ok(Self::Text(float.to_string().into()));
            }
            Self::Bytes(_) if ty == Type::BYTEA => return Ok(self),
            Self::Timestamp(time) if ty == Type::TIMESTAMPTZ => {
                return stored_time(time).map(Self::Int).ok_or_else(|| {
                    Error::new(SqlState::DATETIME_FIELD_OVERFLOW, "timestamp out of range")
                });
            }
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::Bytes(_) => "a byte string",
            Self::Timestamp(_) => "a point in time",
        };
        let message = format!("parameter ${number} is of type {ty}, but {given} was given");
        Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
            .hint(format!("Cast the parameter in the statement, as in ${number}::bigint.")))
    }

    pub(crate) fn as_param(&self) -> Param<'_> {
        match self {
            Self::Null => Param::Null,
            Self::Bool(truth) => Param::Datum(Datum::Int(i64::from(*truth))),
            Self::Int(int) => Param::Datum(Datum::Int(*int)),
            Self::Float(float) => Param::Datum(Datum::Float(*float)),
            Self::Bytes(bytes) => Param::Binary(bytes),
            Self::Text(text) => Param::Text(text.as_bytes()),
            Self::Timestamp(_) => unreachable!("`adapt` turns a timestamp into its stored number"),
        }
    }
}
