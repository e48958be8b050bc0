//! The stored form of a row.
//!
//! ```text
//! u16      the number of stored columns; bit 15 is set if any is NULL, 14 if any is large
//! bitmap   only with bit 15: one bit for each column, lowest first, set for NULL
//! columns  those that are not NULL, unaligned; numbers are little-endian
//! ```
//! A column of fixed width is its [`Repr`]'s bytes. Any other starts with one byte: below 0xFE it
//! is the length, 0xFE says that a `u32` length follows, and 0xFF that a byte of length and a
//! reference to a large value follow. A row may hold fewer columns than its table: the rest were
//! added later.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;

use crate::{Datum, Repr, Type, errors::too_large};

const HAS_NULLS: u16 = 1 << 15;
const HAS_LARGE: u16 = 1 << 14;
const COUNT: u16 = HAS_LARGE - 1;
const LONG: u8 = 0xFE;
const LARGE: u8 = 0xFF;

/// Whether any column of a stored row is a [`Cell::Large`].
#[inline]
pub fn has_large_values(row: &[u8]) -> bool {
    u16::from_le_bytes(chunk(row)) & HAS_LARGE != 0
}

#[inline]
fn bitmap_len(flags: u16, columns: usize) -> usize {
    if flags & HAS_NULLS == 0 { 0 } else { columns.div_ceil(8) }
}

/// The types of a row's columns, prepared for reading and writing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    columns: Box<[Column]>,
    /// The columns up to and including this one have a known `offset`.
    first_varlen: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Column {
    repr: Repr,
    /// From the first column, if no earlier one is NULL or of variable length.
    offset: u32,
}

/// A column's value, with any bytes named by their place in the row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Null,
    Int(i64),
    Float(f64),
    Bytes {
        start: usize,
        len: usize,
    },
    /// These bytes refer to a value that is stored outside the row.
    Large {
        start: usize,
        len: usize,
    },
}

impl Layout {
    pub fn new(types: impl IntoIterator<Item = Type>) -> Self {
        let mut next = 0;
        let place = |ty: Type| {
            let offset = next;
            next += ty.repr().width().unwrap_or(0) as u32;
            Column { repr: ty.repr(), offset }
        };
        let columns: Box<[Column]> = types.into_iter().map(place).collect();
        let first_varlen = columns.iter().take_while(|column| column.repr != Repr::Varlen).count();
        Self { columns, first_varlen }
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.columns)
    }

    /// Appends a row to `out`. There must be one value for each column; they are walked twice.
    #[inline]
    pub fn encode<'v>(
        &self,
        values: impl Iterator<Item = Datum<'v>> + Clone,
        out: &mut Buffer,
    ) -> Result<()> {
        self.encode_with_references::<0>(values, &[], out)
    }

    /// As [`encode`](Self::encode), unless the row would be longer than `limit`. Says if it did.
    #[inline]
    pub fn encode_within<'v>(
        &self,
        limit: usize,
        values: impl Iterator<Item = Datum<'v>> + Clone,
        out: &mut Buffer,
    ) -> Result<bool> {
        let (size, header) = self.measure::<0>(values.clone(), &[]);
        if size > limit {
            Ok(false)
        } else {
            self.write::<0>(size, header, values, &[], out).map(|()| true)
        }
    }

    /// As [`encode`](Self::encode), with a reference instead of its value in each column that has
    /// one. What a reference means is the caller's business.
    #[inline]
    pub fn encode_with_references<'v, const N: usize>(
        &self,
        values: impl Iterator<Item = Datum<'v>> + Clone,
        references: &[Option<[u8; N]>],
        out: &mut Buffer,
    ) -> Result<()> {
        let (size, header) = self.measure(values.clone(), references);
        self.write(size, header, values, references, out)
    }

    /// The bytes that [`encode_with_references`](Self::encode_with_references) would append.
    pub fn size_with_references<'v, const N: usize>(
        &self,
        values: impl Iterator<Item = Datum<'v>>,
        references: &[Option<[u8; N]>],
    ) -> usize {
        self.measure(values, references).0
    }

    /// A row's size, and the flags of its header.
    #[inline]
    fn measure<'v, const N: usize>(
        &self,
        values: impl Iterator<Item = Datum<'v>>,
        references: &[Option<[u8; N]>],
    ) -> (usize, u16) {
        let (mut size, mut flags) = (2, 0);
        for (index, (column, value)) in self.columns.iter().zip(values).enumerate() {
            match (value, column.repr.width(), value.bytes().len()) {
                (Datum::Null, ..) => flags |= HAS_NULLS,
                (_, Some(width), _) => size += width,
                _ if matches!(references.get(index), Some(Some(_))) => {
                    (size, flags) = (size + 2 + N, flags | HAS_LARGE)
                }
                (.., len) => size += len + if len < usize::from(LONG) { 1 } else { 5 },
            }
        }
        (size + bitmap_len(flags, self.columns.len()), flags)
    }

    #[inline]
    fn write<'v, const N: usize>(
        &self,
        size: usize,
        flags: u16,
        values: impl Iterator<Item = Datum<'v>>,
        references: &[Option<[u8; N]>],
        out: &mut Buffer,
    ) -> Result<()> {
        if size > u32::MAX as usize || self.columns.len() > usize::from(COUNT) {
            return Err(too_large("row"));
        }
        let out = out.reserve(size)?;
        out.extend_from_slice(&(self.columns.len() as u16 | flags).to_le_bytes());
        let bitmap = out.len();
        out.resize(bitmap + bitmap_len(flags, self.columns.len()), 0);
        for (index, (column, value)) in self.columns.iter().zip(values).enumerate() {
            if value.is_null() {
                out[bitmap + index / 8] |= 1 << (index % 8);
            } else if column.repr != Repr::Varlen {
                put_fixed(column.repr, value, |bytes| out.extend_from_slice(bytes));
            } else if let Some(Some(reference)) = references.get(index) {
                out.extend_from_slice(&[LARGE, N as u8]);
                out.extend_from_slice(reference);
            } else {
                let bytes = value.bytes();
                if bytes.len() < usize::from(LONG) {
                    out.push(bytes.len() as u8);
                } else {
                    out.push(LONG);
                    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
                }
                out.extend_from_slice(bytes);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn reader<'r>(&self, row: &'r [u8]) -> Result<Reader<'_, 'r>> {
        let header = u16::from_le_bytes(*row.first_chunk().ok_or_else(damaged)?);
        let stored = usize::from(header & COUNT);
        let bitmap = row.get(2..2 + bitmap_len(header, stored)).ok_or_else(damaged)?;
        let first_null = match bitmap.iter().position(|&byte| byte != 0) {
            Some(byte) => byte * 8 + bitmap[byte].trailing_zeros() as usize,
            None => usize::MAX,
        };
        Ok(Reader {
            columns: &self.columns[..stored.min(self.columns.len())],
            row,
            bitmap,
            last_direct: first_null.min(self.first_varlen),
            place: None,
        })
    }
}

/// Reads one row's columns in place, in any order; rising order is quickest.
#[derive(Clone)]
pub struct Reader<'l, 'r> {
    columns: &'l [Column],
    row: &'r [u8],
    bitmap: &'r [u8],
    /// The last column whose `offset` holds in this row.
    last_direct: usize,
    /// A column past `last_direct`, and where it starts.
    place: Option<(usize, usize)>,
}

impl<'r> Reader<'_, 'r> {
    /// Columns from here on were added after the row was written, and read as NULL.
    #[inline]
    pub fn stored_columns(&self) -> usize {
        self.columns.len()
    }

    /// The value of a column that is not large.
    #[inline]
    pub fn get(&mut self, column: usize) -> Result<Datum<'r>> {
        Ok(match self.locate(column)? {
            Cell::Null => Datum::Null,
            Cell::Int(value) => Datum::Int(value),
            Cell::Float(value) => Datum::Float(value),
            Cell::Bytes { start, len } => Datum::Bytes(&self.row[start..start + len]),
            Cell::Large { .. } => return Err(damaged()),
        })
    }

    #[inline]
    pub fn locate(&mut self, column: usize) -> Result<Cell> {
        if column >= self.columns.len() || self.is_null(column) {
            return Ok(Cell::Null);
        }
        let at = if column <= self.last_direct { self.direct(column) } else { self.walk(column)? };
        let repr = self.columns[column].repr;
        let (start, len) = self.extent(repr, at)?;
        Ok(match get_fixed(repr, &self.row[start..start + len]) {
            Datum::Int(value) => Cell::Int(value),
            Datum::Float(value) => Cell::Float(value),
            Datum::Bytes(_) if repr == Repr::Varlen && self.row[at] == LARGE => {
                Cell::Large { start, len }
            }
            Datum::Bytes(_) => Cell::Bytes { start, len },
            Datum::Null => Cell::Null,
        })
    }

    #[inline]
    fn is_null(&self, column: usize) -> bool {
        self.bitmap.get(column / 8).is_some_and(|byte| byte >> (column % 8) & 1 == 1)
    }

    #[inline]
    fn direct(&self, column: usize) -> usize {
        2 + self.bitmap.len() + self.columns[column].offset as usize
    }

    fn walk(&mut self, column: usize) -> Result<usize> {
        let (from, mut at) = match self.place {
            Some(place) if place.0 <= column => place,
            _ => (self.last_direct, self.direct(self.last_direct)),
        };
        for skipped in from..column {
            if !self.is_null(skipped) {
                let (start, len) = self.extent(self.columns[skipped].repr, at)?;
                at = start + len;
            }
        }
        self.place = Some((column, at));
        Ok(at)
    }

    /// The start and length of the value at `at`, checked to lie within the row.
    #[inline]
    fn extent(&self, repr: Repr, at: usize) -> Result<(usize, usize)> {
        let (start, len) = match (repr.width(), self.row.get(at..)) {
            (Some(width), _) => (at, width),
            (None, Some(&[len, ..])) if len < LONG => (at + 1, usize::from(len)),
            (None, Some(&[LONG, a, b, c, d, ..])) => {
                (at + 5, u32::from_le_bytes([a, b, c, d]) as usize)
            }
            (None, Some(&[LARGE, len, ..])) => (at + 2, usize::from(len)),
            _ => return Err(damaged()),
        };
        if start + len > self.row.len() { Err(damaged()) } else { Ok((start, len)) }
    }
}

#[cold]
fn damaged() -> Error {
    Error::corrupt("a stored row does not match its columns")
}

/// The first `N` bytes, or zeros if there are fewer.
#[inline]
pub(crate) fn chunk<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.first_chunk().copied().unwrap_or([0; N])
}

/// Hands the stored bytes of a fixed-width value to `put`.
#[inline]
pub(crate) fn put_fixed(repr: Repr, value: Datum<'_>, mut put: impl FnMut(&[u8])) {
    match repr {
        Repr::U8 => put(&[value.int() as u8]),
        Repr::I16 => put(&(value.int() as i16).to_le_bytes()),
        Repr::I32 | Repr::U32 => put(&(value.int() as i32).to_le_bytes()),
        Repr::I64 | Repr::U64 => put(&value.int().to_le_bytes()),
        Repr::F32 => put(&(value.float() as f32).to_le_bytes()),
        Repr::F64 => put(&value.float().to_le_bytes()),
        Repr::Bytes16 | Repr::Varlen => put(&chunk::<16>(value.bytes())),
    }
}

/// The value whose stored bytes, without any length, are `bytes`.
#[inline]
pub(crate) fn get_fixed(repr: Repr, bytes: &[u8]) -> Datum<'_> {
    match repr {
        Repr::U8 => u8::from_le_bytes(chunk(bytes)).into(),
        Repr::I16 => i16::from_le_bytes(chunk(bytes)).into(),
        Repr::I32 => i32::from_le_bytes(chunk(bytes)).into(),
        Repr::U32 => u32::from_le_bytes(chunk(bytes)).into(),
        Repr::I64 | Repr::U64 => i64::from_le_bytes(chunk(bytes)).into(),
        Repr::F32 => f64::from(f32::from_le_bytes(chunk(bytes))).into(),
        Repr::F64 => f64::from_le_bytes(chunk(bytes)).into(),
        Repr::Bytes16 | Repr::Varlen => Datum::Bytes(bytes),
    }
}
