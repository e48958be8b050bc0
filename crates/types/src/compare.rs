//! The order of each type's values. [`key`](crate::key) must agree with it.

use std::cmp::Ordering;

use plimsoll_base::{Error, Result, SqlState};

use crate::inet::Inet;
use crate::json::Node;
use crate::numeric::Numeric;
use crate::range::Range;
use crate::{Datum, Interval, Repr, Type, array::Array, key::sortable_float, record};

/// Compares two values of one type, or of types whose keys are comparable. NULL is greatest and
/// equal to itself, as it is inside arrays and records.
#[inline]
pub fn compare(ty: Type, left: Datum<'_>, right: Datum<'_>) -> Result<Ordering> {
    Ok(match (left, right) {
        (Datum::Int(a), Datum::Int(b)) if ty.repr() == Repr::U64 => (a as u64).cmp(&(b as u64)),
        (Datum::Int(a), Datum::Int(b)) => a.cmp(&b),
        (Datum::Float(a), Datum::Float(b)) => sortable_float(a).cmp(&sortable_float(b)),
        (Datum::Bytes(a), Datum::Bytes(b)) => return compare_bytes(ty, a, b),
        _ => left.is_null().cmp(&right.is_null()),
    })
}

fn compare_bytes(ty: Type, left: &[u8], right: &[u8]) -> Result<Ordering> {
    match ty {
        Type::BPCHAR => Ok(trim_blanks(left).cmp(trim_blanks(right))),
        Type::NUMERIC => Ok(Numeric::read(left).compare(&Numeric::read(right))),
        Type::INTERVAL => {
            let span = |bytes| Interval::from_datum(Datum::Bytes(bytes)).span();
            Ok(span(left).cmp(&span(right)))
        }
        Type::JSONB => Node(left).compare(Node(right)),
        Type::INET | Type::CIDR => {
            Ok(Inet::of(Datum::Bytes(left)).rank().cmp(&Inet::of(Datum::Bytes(right)).rank()))
        }
        _ if ty.is_record() => compare_records(left, right),
        _ if ty.subtype().is_some() => Range::read(ty, left).compare(Range::read(ty, right)),
        _ => match ty.element() {
            Some(element) => compare_arrays(element, left, right),
            None if ty.has_equality() => Ok(left.cmp(right)),
            None => Err(no_order(ty)),
        },
    }
}

fn compare_arrays(element: Type, left: &[u8], right: &[u8]) -> Result<Ordering> {
    let (left, right) = (Array::parse(element, left)?, Array::parse(element, right)?);
    for (a, b) in left.iter().zip(right.iter()) {
        let ordering = compare(element, a, b)?;
        if ordering.is_ne() {
            return Ok(ordering);
        }
    }
    let (a, b) = (left.dims(), right.dims());
    Ok((left.len(), a.len())
        .cmp(&(right.len(), b.len()))
        .then_with(|| a.iter().map(|dim| dim.len).cmp(b.iter().map(|dim| dim.len)))
        .then_with(|| a.iter().map(|dim| dim.lower).cmp(b.iter().map(|dim| dim.lower))))
}

fn compare_records(left: &[u8], right: &[u8]) -> Result<Ordering> {
    let mismatch = |message: String| Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    for (index, (a, b)) in record::fields(left).zip(record::fields(right)).enumerate() {
        if a.ty != b.ty {
            let (a, b, column) = (a.ty, b.ty, index + 1);
            return mismatch(format!(
                "cannot compare dissimilar column types {a} and {b} at record column {column}"
            ));
        }
        let ordering = compare(a.ty, a.value, b.value)?;
        if ordering.is_ne() {
            return Ok(ordering);
        }
    }
    if record::fields(left).count() != record::fields(right).count() {
        return mismatch("cannot compare record types with different numbers of columns".into());
    }
    Ok(Ordering::Equal)
}

/// A `char(n)` without its padding.
#[inline]
pub(crate) fn trim_blanks(mut bytes: &[u8]) -> &[u8] {
    while let [rest @ .., b' '] = bytes {
        bytes = rest;
    }
    bytes
}

#[cold]
pub(crate) fn no_order(ty: Type) -> Error {
    let message = format!("could not identify a comparison function for type {ty}");
    Error::new(SqlState::UNDEFINED_FUNCTION, message)
}
