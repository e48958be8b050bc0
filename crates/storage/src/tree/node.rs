//! A tree page.
//!
//! Each item is the length of its sorted part (2 bytes), that part, and the rest. In a leaf these
//! are the key with the row's address, and the included columns. Above, they are a separator and
//! the child that holds what is not below it. Slot 0 is the high key, empty in a level's last page.

use std::cmp::Ordering;

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, Error, Result, RowId, SqlState};
use plimsoll_buffer::Page;

use crate::page::{self, FLAGS, Kind, LARGE_FIELD, SMALL_FIELD, Slotted};

/// The most bytes in an entry's key and included columns: a page must hold three, with their
/// addresses and child pointers.
pub const MAX_ENTRY: usize = 2694;

/// The slot of the first entry.
pub(crate) const FIRST: usize = 1;
/// The flag of a page whose parent does not know its right sibling yet (I3).
pub(super) const HALF_SPLIT: u8 = 1;
/// What an item takes besides its two parts.
pub(super) const OVERHEAD: usize = page::SLOT + 2;

pub(super) fn check_size(len: usize) -> Result<()> {
    if len <= MAX_ENTRY {
        return Ok(());
    }
    let message = format!("index row size {len} exceeds maximum {MAX_ENTRY}");
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
        .hint("Values larger than 1/3 of a buffer page cannot be indexed."))
}

/// Byte order. Keys are short and usually differ early, where a call to `memcmp` costs more than
/// the comparison.
#[inline]
pub(super) fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(x), Some(y)) if x != y => u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y)),
        (Some(_), Some(_)) => a[8..].cmp(&b[8..]),
        _ => a.iter().zip(b).find(|(x, y)| x != y).map_or(a.len().cmp(&b.len()), |(x, y)| x.cmp(y)),
    }
}

/// The shortest prefix of `right` that is above `left`.
pub(super) fn separator<'a>(left: &[u8], right: &'a [u8]) -> &'a [u8] {
    &right[..=left.iter().zip(right).take_while(|(a, b)| a == b).count()]
}

/// An item's two parts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) sorted: &'a [u8],
    pub(crate) rest: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn from_item(item: &'a [u8]) -> Self {
        let (sorted, rest) = item[2..].split_at(u16::get(item, 0).into());
        Self { sorted, rest }
    }

    pub(super) fn size(self) -> usize {
        OVERHEAD + self.sorted.len() + self.rest.len()
    }

    /// Lends the item's bytes, in pieces.
    #[inline]
    pub(super) fn with_parts(self, store: impl FnOnce(&[&[u8]])) {
        store(&[&(self.sorted.len() as u16).to_le_bytes(), self.sorted, self.rest]);
    }

    /// A leaf entry's key and row.
    #[inline]
    pub(crate) fn key_and_row(self) -> (&'a [u8], RowId) {
        let (key, row) = self.sorted.split_last_chunk().unwrap_or((&[], &[0; RowId::LEN]));
        (key, RowId::from_bytes(*row))
    }

    #[inline]
    pub(crate) fn child(self) -> BlockNo {
        BlockNo(u32::get(self.rest, 0))
    }
}

/// Reading a tree page.
pub(crate) trait Node: Slotted {
    #[inline]
    fn entry(&self, index: usize) -> Entry<'_> {
        Entry::from_item(self.item(index))
    }

    /// Zero for a leaf.
    #[inline]
    fn level(&self) -> u16 {
        u16::get(self.page(), SMALL_FIELD)
    }

    #[inline]
    fn high_key(&self) -> Option<&[u8]> {
        Some(self.entry(0).sorted).filter(|key| !key.is_empty())
    }

    /// Meaningful only with a high key.
    #[inline]
    fn right(&self) -> BlockNo {
        BlockNo(u32::get(self.page(), LARGE_FIELD))
    }

    #[inline]
    fn is_half_split(&self) -> bool {
        self.page()[FLAGS] & HALF_SPLIT != 0
    }
}

impl<T: Slotted> Node for T {}

/// Lays out a whole page. `right` is its high key and sibling, unless it ends its level.
pub(super) fn compose<'a>(
    page: &mut Page,
    level: u16,
    right: Option<(&[u8], BlockNo)>,
    entries: impl IntoIterator<Item = Entry<'a>>,
) {
    page::init(page, Kind::Tree as u8);
    level.set(page, SMALL_FIELD);
    let (high_key, sibling) = right.unwrap_or_default();
    sibling.0.set(page, LARGE_FIELD);
    append(page, Entry { sorted: high_key, rest: &[] });
    entries.into_iter().for_each(|entry| append(page, entry));
}

#[inline]
pub(super) fn append(page: &mut Page, entry: Entry<'_>) {
    entry.with_parts(|parts| page::insert(page, page.count(), parts));
}
