//! Conversions for the standard library's types.

use std::borrow::Cow;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use super::{DAY_MICROS, FromValue, ToValue, Value, from_value, to_value};

to_value! {
    bool: |it| Value::Bool(*it);
    f32: |it| Value::Float(f64::from(*it));
    f64: |it| Value::Float(*it);
    [u8]: |it| Value::Bytes(it.into());
    Vec<u8>: |it| Value::Bytes(it.into());
    SystemTime: |it| Value::Timestamp(*it);
    Duration: |it| interval_of(it.as_micros() as i128);
    IpAddr: |it| Value::Text(it.to_string().into());
    str: |it| Value::Text(it.into());
    String: |it| Value::Text(it.into());
    Cow<'_, str>: |it| Value::Text(Cow::Borrowed(it));
}

from_value! {
    bool: Value::Bool(it) => Some(it);
    f32: Value::Float(it) => Some(it as f32).filter(|&short| f64::from(short) == it || it.is_nan());
    f64: Value::Float(it) => Some(it),
        Value::Numeric(it) => it.parse().ok().filter(|near: &f64| near.is_finite() || it.len() < 10);
    &'a [u8]: Value::Bytes(Cow::Borrowed(it)) => Some(it);
    Vec<u8>: Value::Bytes(it) => Some(it.into_owned());
    [u8; 16]: Value::Uuid(it) => Some(it), Value::Bytes(it) => (*it).try_into().ok();
    SystemTime: Value::Timestamp(it) => Some(it);
    Duration: Value::Interval { months: 0, days, micros } => {
        micros_in(days, micros).and_then(|all| all.try_into().ok()).map(Duration::from_micros)
    };
    IpAddr: Value::Text(it) => it.parse().ok();
    &'a str: Value::Text(Cow::Borrowed(it)) => Some(it);
}

/// One that is too long goes as text, to be refused as any other is.
pub(super) fn interval_of(micros: i128) -> Value<'static> {
    match i64::try_from(micros) {
        Ok(micros) => Value::Interval { months: 0, days: 0, micros },
        Err(_) => Value::Text(format!("{micros} microseconds").into()),
    }
}

/// The length of an interval without months, taking a day for 24 hours.
pub(super) fn micros_in(days: i32, micros: i64) -> Option<i64> {
    i64::from(days).checked_mul(DAY_MICROS)?.checked_add(micros)
}

/// A `numeric` that has nothing but zeroes after its point.
fn whole<T: FromStr>(digits: &str) -> Option<T> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

macro_rules! integers {
    ($($rust:ty),*) => {$(
        impl ToValue for $rust {
            fn to_value(&self) -> Value<'_> {
                i64::try_from(*self).map_or_else(|_| Value::Numeric(self.to_string().into()), Value::Int)
            }
        }
        from_value! {
            $rust: Value::Int(it) => it.try_into().ok(), Value::Numeric(it) => whole(&it);
        }
    )*};
}

// Without `u8`, so that a slice of those is `bytea` and not an array.
integers!(i8, i16, i32, i64, i128, isize, u16, u32, u64, u128, usize);

impl FromValue<'_> for String {
    const WANTS_TEXT: bool = true;

    fn from_value(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Text(text) | Value::Numeric(text) => Some(text.into_owned()),
            _ => None,
        }
    }
}

impl ToValue for Value<'_> {
    fn to_value(&self) -> Value<'_> {
        match self {
            Self::Text(text) => text.to_value(),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            Self::Array(elements) => elements.to_value(),
            small => small.clone(),
        }
    }
}

impl<'a> FromValue<'a> for Value<'a> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        Some(value)
    }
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

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    const WANTS_TEXT: bool = T::WANTS_TEXT;

    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

impl<T: ToValue> ToValue for [T] {
    fn to_value(&self) -> Value<'_> {
        Value::Array(self.iter().map(T::to_value).collect())
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn to_value(&self) -> Value<'_> {
        self[..].to_value()
    }
}

impl<T, const N: usize> ToValue for [T; N]
where
    [T]: ToValue,
{
    fn to_value(&self) -> Value<'_> {
        self[..].to_value()
    }
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Vec<T> {
    fn from_value(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Array(elements) => elements.into_iter().map(T::from_value).collect(),
            _ => None,
        }
    }
}
