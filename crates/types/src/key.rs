//! Bytes that order as values do, for indexes, sorting, grouping and hashing.
//!
//! # Invariants
//! - K1: `memcmp` of two keys agrees with [`compare`](crate::compare); equal values have one key.
//! - K2: no key is a prefix of another, so keys can be joined and truncated column by column.
//!
//! # Stored form
//! NULL is 0x00 or 0xFF, and every other key starts with a byte between them. Descending order
//! inverts a value's bytes. Numbers are big-endian.
//!
//! | type | bytes |
//! | --- | --- |
//! | any signed word | 0x80 + n, or 0x7F - n if negative; then its n significant bytes |
//! | `xid8`, `pg_lsn` | 0x80 + n, and the n significant bytes |
//! | floats | 0x01, and the bits of the `f64` made to sort; one zero, and one NaN above all |
//! | enums, bit strings | as the text of the rank or the digits |
//! | text types | 0x01, the text (`char(n)` without trailing blanks), 0x00 |
//! | `bytea` | 0x01, the bytes with 0xFF after each zero, 0x00 0x00 |
//! | `uuid`, `interval` | 0x01, and sixteen bytes: for an interval, its length in microseconds |
//! | arrays | 0x01, each element's key, 0x00, the number of dimensions, their lengths and bounds |
//! | records | 0x01, each field's key, 0x00 |
//!
//! `numeric`, `jsonb`, `inet` and ranges describe theirs in their own modules.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use crate::compare::{no_order, trim_blanks};
use crate::inet::Inet;
use crate::json::Node;
use crate::numeric::Numeric;
use crate::row::chunk;
use crate::{Datum, Interval, Repr, Type, array::Array, record};

/// The direction of one column of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Order {
    pub descending: bool,
    pub nulls_first: bool,
}

impl Order {
    pub const ASC: Self = Self { descending: false, nulls_first: false };
    pub const DESC: Self = Self { descending: true, nulls_first: true };

    /// The whole key of NULL. As an exclusive bound it keeps a scan among the other values.
    #[inline]
    pub const fn null_byte(self) -> u8 {
        if self.nulls_first { 0x00 } else { 0xFF }
    }
}

/// Whether values of the two types have keys in one order, so that either can probe for the other.
pub fn comparable(left: Type, right: Type) -> bool {
    let family = |ty: Type| match ty {
        Type::INT2 | Type::INT4 => Type::INT8,
        Type::FLOAT4 => Type::FLOAT8,
        Type::VARCHAR | Type::NAME | Type::UNKNOWN => Type::TEXT,
        Type::CIDR => Type::INET,
        Type::BIT => Type::VARBIT,
        _ if ty.is_composite() => Type::RECORD,
        _ if ty.is_reg() => Type::OID,
        _ => ty,
    };
    family(left) == family(right) && left.has_equality()
}

/// Appends the key of one value.
#[inline]
pub fn encode(ty: Type, value: Datum<'_>, order: Order, out: &mut Buffer) -> Result<()> {
    let start = out.len();
    match value {
        Datum::Null => return out.push(order.null_byte()),
        Datum::Int(word) => put_word(word, word < 0 && ty.repr() != Repr::U64, out)?,
        Datum::Float(float) => put_tagged(&sortable_float(float).to_be_bytes(), &[], out)?,
        Datum::Bytes(bytes) => put_bytes(ty, bytes, out)?,
    }
    if order.descending {
        invert(&mut out[start..]);
    }
    Ok(())
}

pub(crate) fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline]
pub(crate) fn put_word(word: i64, negative: bool, out: &mut Buffer) -> Result<()> {
    let magnitude = if negative { !word } else { word };
    let len = 8 - magnitude.leading_zeros() as usize / 8;
    let out = out.reserve(9)?;
    let end = out.len() + 1 + len;
    out.push(if negative { 0x7F - len as u8 } else { 0x80 + len as u8 });
    // A copy of constant size, cut back, is quicker than one of variable size.
    out.extend_from_slice(&word.wrapping_shl(64 - 8 * len as u32).to_be_bytes());
    out.truncate(end);
    Ok(())
}

#[inline]
fn put_tagged(bytes: &[u8], end: &[u8], out: &mut Buffer) -> Result<()> {
    let out = out.reserve(1 + bytes.len() + end.len())?;
    out.push(1);
    out.extend_from_slice(bytes);
    out.extend_from_slice(end);
    Ok(())
}

#[inline]
pub(crate) fn sortable_float(float: f64) -> u64 {
    if float.is_nan() {
        return u64::MAX;
    }
    // Adding zero turns -0 into 0.
    let bits = (float + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

fn put_bytes(ty: Type, bytes: &[u8], out: &mut Buffer) -> Result<()> {
    match ty {
        Type::TEXT
        | Type::VARCHAR
        | Type::NAME
        | Type::UNKNOWN
        | Type::PG_NODE_TREE
        | Type::BIT
        | Type::VARBIT
        | Type::ACLITEM => put_tagged(bytes, &[0], out),
        _ if ty.is_enum() => put_tagged(bytes, &[0], out),
        Type::BPCHAR => put_tagged(trim_blanks(bytes), &[0], out),
        Type::UUID => put_tagged(&chunk::<16>(bytes), &[], out),
        Type::NUMERIC => Numeric::read(bytes).put_key(out),
        Type::INTERVAL => put_tagged(
            &(Interval::from_datum(Datum::Bytes(bytes)).span() ^ i128::MIN).to_be_bytes(),
            &[],
            out,
        ),
        Type::JSONB => Node(bytes).put_key(out),
        Type::INET | Type::CIDR => Inet::of(Datum::Bytes(bytes)).put_key(out),
        Type::BYTEA => {
            out.push(1)?;
            for piece in bytes.split_inclusive(|&byte| byte == 0) {
                out.extend_from_slice(piece)?;
                if piece.ends_with(&[0]) {
                    out.push(0xFF)?;
                }
            }
            out.extend_from_slice(&[0, 0])
        }
        _ if ty.subtype().is_some() => crate::range::Range::read(ty, bytes).put_key(out),
        _ if ty.is_record() => {
            out.push(1)?;
            for field in record::fields(bytes) {
                encode(field.ty, field.value, Order::ASC, out)?;
            }
            out.push(0)
        }
        _ => {
            let element = ty.element().ok_or_else(|| no_order(ty))?;
            let array = Array::parse(element, bytes)?;
            out.push(1)?;
            array.iter().try_for_each(|item| encode(element, item, Order::ASC, out))?;
            out.extend_from_slice(&[0, array.dims().len() as u8])?;
            let lens = array.dims().iter().map(|dim| dim.len);
            let lowers = array.dims().iter().map(|dim| dim.lower);
            lens.chain(lowers).try_for_each(|word| put_word(word.into(), word < 0, out))
        }
    }
}
