//! Arrays of up to six dimensions.
//!
//! ```text
//! u8          the number of dimensions; an empty array has none
//! dimensions  for each, an i32 length and an i32 lower bound
//! elements    last subscript fastest
//! ```
//! An element of fixed width is a byte that is 1 for NULL and then its stored bytes, so that it
//! is found in constant time. Any other is a `u32` length, all ones for NULL, and its bytes.
//! Numbers are little-endian.

pub(crate) mod io;
mod subscript;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Buffer};

pub use subscript::{assign, assign_slice, slice, subscript};

use crate::errors::MAX_VALUE;
use crate::row::{chunk, get_fixed, put_fixed};
use crate::{Datum, Repr, Type};

pub const MAX_DIMS: usize = 6;
pub(crate) const MAX_ELEMENTS: usize = (1 << 27) - 1;

/// The array without elements, of any type.
pub const EMPTY: Datum<'static> = Datum::Bytes(&[0]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim {
    pub len: i32,
    pub lower: i32,
}

impl Dim {
    pub(crate) fn counted(len: usize) -> Self {
        Self { len: len.try_into().unwrap_or(i32::MAX), lower: 1 }
    }

    pub fn upper(self) -> i64 {
        i64::from(self.lower) + i64::from(self.len) - 1
    }
}

/// A stored array, read in place.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    repr: Repr,
    rank: usize,
    dims: [Dim; MAX_DIMS],
    elements: &'a [u8],
}

impl<'a> Array<'a> {
    pub fn parse(element: Type, bytes: &'a [u8]) -> Result<Self> {
        let rank = bytes.first().map_or(usize::MAX, |&rank| rank.into());
        if rank > MAX_DIMS || bytes.len() < 1 + 8 * rank {
            return Err(Error::corrupt("a stored array has a damaged header"));
        }
        let mut dims = [Dim::default(); MAX_DIMS];
        for (dim, stored) in dims.iter_mut().zip(bytes[1..].chunks(8)).take(rank) {
            dim.len = i32::from_le_bytes(chunk(stored));
            dim.lower = i32::from_le_bytes(chunk(&stored[4..]));
        }
        Ok(Self { repr: element.repr(), rank, dims, elements: &bytes[1 + 8 * rank..] })
    }

    pub fn dims(&self) -> &[Dim] {
        &self.dims[..self.rank]
    }

    /// The number of elements in all dimensions.
    pub fn len(&self) -> usize {
        count(self.dims())
    }

    pub fn is_empty(&self) -> bool {
        self.rank == 0
    }

    pub fn iter(&self) -> Elements<'a> {
        Elements { repr: self.repr, rest: self.elements }
    }

    /// The element at `subscripts`, or NULL if there is none.
    pub fn get(&self, subscripts: &[i64]) -> Datum<'a> {
        self.position(subscripts).and_then(|at| self.iter().nth(at)).unwrap_or_default()
    }

    fn position(&self, subscripts: &[i64]) -> Option<usize> {
        if subscripts.len() != self.rank {
            return None;
        }
        self.dims().iter().zip(subscripts).try_fold(0, |at, (dim, &subscript)| {
            let inside = (i64::from(dim.lower)..=dim.upper()).contains(&subscript);
            inside.then(|| at * dim.len as usize + (subscript - i64::from(dim.lower)) as usize)
        })
    }
}

/// An array's elements, in the order stored.
#[derive(Clone)]
pub struct Elements<'a> {
    pub(crate) repr: Repr,
    pub(crate) rest: &'a [u8],
}

impl<'a> Iterator for Elements<'a> {
    type Item = Datum<'a>;

    #[inline]
    fn next(&mut self) -> Option<Datum<'a>> {
        take_element(self.repr, &mut self.rest)
    }

    fn nth(&mut self, skipped: usize) -> Option<Datum<'a>> {
        match self.repr.width() {
            Some(width) => self.rest = self.rest.get(skipped.checked_mul(1 + width)?..)?,
            None => (0..skipped).try_for_each(|_| self.next().map(drop))?,
        }
        self.next()
    }
}

#[inline]
pub(crate) fn take_element<'a>(repr: Repr, rest: &mut &'a [u8]) -> Option<Datum<'a>> {
    if let Some(width) = repr.width() {
        let stored = rest.split_off(..1 + width)?;
        return Some(if stored[0] == 1 { Datum::Null } else { get_fixed(repr, &stored[1..]) });
    }
    match u32::from_le_bytes(chunk(rest.split_off(..4)?)) {
        u32::MAX => Some(Datum::Null),
        len => rest.split_off(..len as usize).map(Datum::Bytes),
    }
}

pub(crate) fn element_size(repr: Repr, value: Datum<'_>) -> usize {
    repr.width().map_or(4 + value.bytes().len(), |width| 1 + width)
}

pub(crate) fn put_element(repr: Repr, value: Datum<'_>, mut put: impl FnMut(&[u8])) {
    if repr == Repr::Varlen {
        put(&if value.is_null() { u32::MAX } else { value.bytes().len() as u32 }.to_le_bytes());
        put(value.bytes());
    } else {
        put(&[value.is_null().into()]);
        put_fixed(repr, value, put);
    }
}

pub(crate) fn push_element(repr: Repr, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let out = out.reserve(element_size(repr, value))?;
    put_element(repr, value, |bytes| out.extend_from_slice(bytes));
    Ok(())
}

/// Copies pieces one after another into `space`, which must have room for them.
pub(crate) fn writer(mut space: &mut [u8]) -> impl FnMut(&[u8]) {
    move |bytes| {
        let (filled, rest) = std::mem::take(&mut space).split_at_mut(bytes.len());
        filled.copy_from_slice(bytes);
        space = rest;
    }
}

fn count(dims: &[Dim]) -> usize {
    let lens = dims.iter().map(|dim| dim.len.max(0) as usize);
    lens.reduce(usize::saturating_mul).unwrap_or(0)
}

/// The number of elements of an array of this shape, if there may be such an array.
pub(crate) fn checked_count(dims: &[Dim]) -> Result<usize> {
    let limit = |message: String| Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
    if dims.len() > MAX_DIMS {
        let rank = dims.len();
        return limit(format!(
            "number of array dimensions ({rank}) exceeds the maximum allowed ({MAX_DIMS})"
        ));
    }
    if count(dims) > MAX_ELEMENTS || dims.iter().any(|dim| dim.len < 0) {
        return Err(too_many_elements());
    }
    match dims.iter().find(|dim| dim.upper() >= i32::MAX.into()) {
        Some(dim) => limit(format!("array lower bound is too large: {}", dim.lower)),
        None => Ok(count(dims)),
    }
}

#[cold]
pub(crate) fn too_many_elements() -> Error {
    let message = format!("array size exceeds the maximum allowed ({MAX_ELEMENTS})");
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
}

#[cold]
pub(crate) fn subscript_error(message: impl Into<String>) -> Error {
    Error::new(SqlState::ARRAY_SUBSCRIPT_ERROR, message)
}

/// An array of this shape, whose `size` bytes of elements `fill` writes.
fn allocate<'a>(
    arena: &'a Arena,
    dims: &[Dim],
    size: usize,
    fill: impl FnOnce(&mut [u8]),
) -> Result<Datum<'a>> {
    if checked_count(dims)? == 0 {
        return Ok(EMPTY);
    }
    if size > MAX_VALUE {
        return Err(crate::errors::too_large("array"));
    }
    let bytes = arena.filled(1 + 8 * dims.len() + size, dims.len() as u8)?;
    let (header, elements) = bytes[1..].split_at_mut(8 * dims.len());
    for (dim, stored) in dims.iter().zip(header.chunks_mut(8)) {
        stored[..4].copy_from_slice(&dim.len.to_le_bytes());
        stored[4..].copy_from_slice(&dim.lower.to_le_bytes());
    }
    fill(elements);
    Ok(Datum::Bytes(bytes))
}

/// An array of this shape from elements that are already in their stored form.
pub(crate) fn from_stored<'a>(
    arena: &'a Arena,
    dims: &[Dim],
    elements: &[u8],
) -> Result<Datum<'a>> {
    allocate(arena, dims, elements.len(), |space| space.copy_from_slice(elements))
}

/// An array of this shape. `values` must have as many as the shape, and is walked twice.
pub fn build_shaped<'a, 'v>(
    arena: &'a Arena,
    element: Type,
    dims: &[Dim],
    values: impl Iterator<Item = Datum<'v>> + Clone,
) -> Result<Datum<'a>> {
    let (repr, count) = (element.repr(), checked_count(dims)?);
    let size = match repr.width() {
        Some(width) => count * (1 + width),
        None => values.clone().take(count).map(|value| element_size(repr, value)).sum(),
    };
    allocate(arena, dims, size, |space| {
        let mut put = writer(space);
        values.take(count).for_each(|value| put_element(repr, value, &mut put));
    })
}

/// An array of one dimension that counts from 1.
pub fn build<'a, 'v>(
    arena: &'a Arena,
    element: Type,
    values: impl Iterator<Item = Datum<'v>> + Clone,
) -> Result<Datum<'a>> {
    build_shaped(arena, element, &[Dim::counted(values.clone().count())], values)
}

/// An `int2vector` or `oidvector`, by its element type.
pub fn build_vector<'a, 'v>(
    arena: &'a Arena,
    element: Type,
    values: impl Iterator<Item = Datum<'v>> + Clone,
) -> Result<Datum<'a>> {
    let dim = Dim { lower: 0, ..Dim::counted(values.clone().count()) };
    build_shaped(arena, element, &[dim], values)
}

/// `ARRAY[a, b]` of arrays: one with a further, outer dimension.
pub fn stack<'a>(arena: &'a Arena, element: Type, arrays: &[Datum<'_>]) -> Result<Datum<'a>> {
    let parse = |value: &Datum<'_>| {
        Array::parse(element, value.non_null().unwrap_or(EMPTY).bytes())
            .map(|array| (array.dims, array.rank, array.elements.len()))
    };
    let Some(first) = arrays.first() else { return Ok(EMPTY) };
    let (inner, rank, _) = parse(first)?;
    let mut size = 0;
    for array in arrays {
        let (dims, _, bytes) = parse(array)?;
        if dims != inner {
            return Err(subscript_error(
                "multidimensional arrays must have array expressions with matching dimensions",
            ));
        }
        size += bytes;
    }
    if rank == 0 {
        return Ok(EMPTY);
    }
    let dims = [&[Dim::counted(arrays.len())], &inner[..rank]].concat();
    allocate(arena, &dims, size, |space| {
        let mut put = writer(space);
        arrays.iter().for_each(|array| put(&array.bytes()[1 + 8 * rank..]));
    })
}

/// An array of the same shape with `convert` applied to each element that is not NULL.
pub(crate) fn map<'a>(
    call: &crate::Call<'a>,
    array: Array<'a>,
    element: Type,
    mut convert: impl FnMut(Datum<'a>) -> Result<Datum<'a>>,
) -> Result<Datum<'a>> {
    let mut stored = call.buffer();
    for value in array.iter() {
        let value = if value.is_null() { value } else { convert(value)? };
        push_element(element.repr(), value, &mut stored)?;
    }
    from_stored(call.arena, array.dims(), &stored)
}
