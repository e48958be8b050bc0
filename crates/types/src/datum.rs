//! One value, borrowed or owned. Its type is always known from elsewhere.

use plimsoll_base::{Oid, Result};
use plimsoll_memory::Arena;

/// A value whose bytes, if it has any, live in a row, a plan or an arena.
///
/// [`Type::repr`](crate::Type::repr) says which variant a type uses. Booleans are 0 and 1, dates
/// count days and timestamps microseconds from 2000-01-01, a `tid` is `RowId::to_bits`, and text
/// is valid UTF-8 without NUL. `==` compares representations, not SQL values.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Datum<'a> {
    #[default]
    Null,
    Int(i64),
    Float(f64),
    Bytes(&'a [u8]),
}

impl<'a> Datum<'a> {
    pub const TRUE: Self = Self::Int(1);
    pub const FALSE: Self = Self::Int(0);
    /// The one value of type `void`.
    pub const VOID: Self = Self::Int(0);

    #[inline]
    pub const fn text(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }

    #[inline]
    pub const fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// `None` for NULL.
    #[inline]
    pub fn non_null(self) -> Option<Self> {
        (!self.is_null()).then_some(self)
    }

    /// Whether this is the boolean true; NULL is not.
    #[inline]
    pub const fn is_true(self) -> bool {
        matches!(self, Self::Int(1))
    }

    /// The number, or zero for NULL.
    #[inline]
    pub const fn int(self) -> i64 {
        if let Self::Int(value) = self { value } else { 0 }
    }

    #[inline]
    pub const fn oid(self) -> Oid {
        Oid(self.int() as u32)
    }

    /// The number, or zero for NULL.
    #[inline]
    pub const fn float(self) -> f64 {
        if let Self::Float(value) = self { value } else { 0.0 }
    }

    /// The bytes, or none for NULL.
    #[inline]
    pub const fn bytes(self) -> &'a [u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    /// The value of a text type. This walks the bytes, so hot paths use [`bytes`](Self::bytes).
    #[inline]
    pub fn str(self) -> &'a str {
        std::str::from_utf8(self.bytes()).unwrap_or("\u{fffd}")
    }

    /// The same value with its bytes in `arena`.
    #[inline]
    pub fn copy_to(self, arena: &Arena) -> Result<Datum<'_>> {
        Ok(match self {
            Self::Null => Datum::Null,
            Self::Int(value) => Datum::Int(value),
            Self::Float(value) => Datum::Float(value),
            Self::Bytes(bytes) => Datum::Bytes(arena.copy_slice(bytes)?),
        })
    }

    /// An owned copy. The caller charges for `self.bytes().len()`.
    pub fn to_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Bytes(bytes) => Value::Bytes(bytes.into()),
        }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Datum<'_> {
            #[inline]
            fn from(value: $integer) -> Self {
                Self::Int(value.into())
            }
        }
    )*};
}
from_integers!(bool, u8, i16, i32, u32, i64);

impl From<Oid> for Datum<'_> {
    fn from(oid: Oid) -> Self {
        oid.0.into()
    }
}

impl From<f64> for Datum<'_> {
    fn from(value: f64) -> Self {
        Self::Float(value)
    }
}

impl<'a> From<&'a str> for Datum<'a> {
    fn from(text: &'a str) -> Self {
        Self::text(text)
    }
}

impl<'a, T: Into<Datum<'a>>> From<Option<T>> for Datum<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A [`Datum`] that owns its bytes. Its holder charges for [`heap_bytes`](Self::heap_bytes).
/// `==` compares representations, and floats by their bits.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    Float(f64),
    Bytes(Box<[u8]>),
}

impl Value {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Bytes(text.into().into_bytes().into())
    }

    #[inline]
    pub fn datum(&self) -> Datum<'_> {
        match self {
            Self::Null => Datum::Null,
            Self::Int(value) => Datum::Int(*value),
            Self::Float(value) => Datum::Float(*value),
            Self::Bytes(bytes) => Datum::Bytes(bytes),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn heap_bytes(&self) -> usize {
        self.datum().bytes().len()
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            _ => self.datum() == other.datum(),
        }
    }
}

impl Eq for Value {}

impl From<Datum<'_>> for Value {
    fn from(datum: Datum<'_>) -> Self {
        datum.to_value()
    }
}
