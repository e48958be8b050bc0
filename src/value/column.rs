//! From a stored value to a [`Value`].

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use plimsoll_base::Result;
use plimsoll_base::clock::UNIX_TO_STORED_MICROS;
use plimsoll_memory::{Account, Buffer};
use plimsoll_types::array::{Array, Dim, Elements};
use plimsoll_types::{Context, Datum, Interval, Type};

use super::{DAY_MICROS, Value};

/// The session that values come from.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub context: &'a dyn Context,
    pub account: &'a Account,
}

pub(super) fn system_time(unix_micros: i64) -> Option<SystemTime> {
    let distance = Duration::from_micros(unix_micros.unsigned_abs());
    if unix_micros < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}

/// `None` for the infinities.
fn unix_micros(stored: i64) -> Option<i64> {
    stored.checked_add(UNIX_TO_STORED_MICROS).filter(|_| stored != i64::MIN)
}

/// The value, unless it must be written as text first.
fn direct(datum: Datum<'_>, ty: Type) -> Option<Value<'_>> {
    const EPOCH_DAYS: i32 = (UNIX_TO_STORED_MICROS / DAY_MICROS) as i32;
    Some(match (datum, ty) {
        (Datum::Null, _) => Value::Null,
        (Datum::Int(int), Type::INT2 | Type::INT4 | Type::INT8 | Type::OID) => Value::Int(int),
        (_, Type::BOOL) => Value::Bool(datum.is_true()),
        (Datum::Float(float), _) => Value::Float(float),
        (Datum::Bytes(bytes), Type::BYTEA) => Value::Bytes(bytes.into()),
        (Datum::Bytes(bytes), Type::UUID) => Value::Uuid(bytes.try_into().ok()?),
        (_, Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME) => {
            Value::Text(datum.str().into())
        }
        (Datum::Int(days), Type::DATE) if days != i64::from(i32::MIN) => {
            Value::Date((days as i32).checked_add(EPOCH_DAYS)?)
        }
        (Datum::Int(micros), Type::TIME) => Value::Time(micros),
        (Datum::Int(stored), Type::TIMESTAMP) => Value::DateTime(unix_micros(stored)?),
        (Datum::Int(stored), Type::TIMESTAMPTZ) => {
            Value::Timestamp(system_time(unix_micros(stored)?)?)
        }
        (_, Type::INTERVAL) => match Interval::from_datum(datum) {
            Interval { micros: i64::MIN | i64::MAX, months: i32::MIN | i32::MAX, .. } => {
                return None;
            }
            Interval { months, days, micros } => Value::Interval { months, days, micros },
        },
        _ => return None,
    })
}

impl Source<'_> {
    pub fn value<'v>(self, datum: Datum<'v>, ty: Type) -> Result<Value<'v>> {
        if let Some(value) = direct(datum, ty) {
            return Ok(value);
        }
        if let Some(element) = ty.element() {
            let array = Array::parse(element, datum.bytes())?;
            return self.slice(array.dims(), &mut array.iter(), element);
        }
        let text = String::from_utf8_lossy(&self.output(datum, ty)?).into_owned().into();
        Ok(if ty == Type::NUMERIC { Value::Numeric(text) } else { Value::Text(text) })
    }

    /// A value that is not NULL, as PostgreSQL writes it.
    pub fn output(self, datum: Datum<'_>, ty: Type) -> Result<Buffer> {
        let mut text = Buffer::new(self.account);
        plimsoll_types::output(self.context, ty, datum, &mut text).map(|()| text)
    }

    fn slice<'v>(self, dims: &[Dim], elements: &mut Elements<'v>, ty: Type) -> Result<Value<'v>> {
        let Some((outer, inner)) = dims.split_first() else { return Ok(Value::Array(Vec::new())) };
        let next = |_| match inner {
            [] => self.value(elements.next().unwrap_or_default(), ty),
            _ => self.slice(inner, elements, ty),
        };
        (0..outer.len).map(next).collect::<Result<_>>().map(Value::Array)
    }
}
