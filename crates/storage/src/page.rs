//! The slotted page that heaps, trees and sequences share.
//!
//! After the pool's header:
//!
//! | offset | bytes | field |
//! | --- | --- | --- |
//! | 14 | 1 | kind; zero for a page never used |
//! | 15 | 1 | flags, which belong to the kind |
//! | 16 | 2 | slots |
//! | 18 | 2 | where the items begin; they grow down from the end |
//! | 20 | 2 | bytes between items that no slot refers to |
//! | 22 | 2 | a tree page's level, or how many of a heap page's slots are unused |
//! | 24 | 8 | a tree page's right sibling, or the oldest deleter on a heap page |
//! | 32 | 4 each | slots: 16 bits of offset, 14 of length, 2 of state |
//!
//! Every change here is a function of the page's bytes and its arguments, hints aside, so that
//! recovery repeats it exactly.

use std::ops::Range;

use plimsoll_base::PAGE_SIZE;
use plimsoll_base::codec::Field;
use plimsoll_buffer::{HEADER, Page};

use crate::slots::SlotSet;

const KIND: usize = HEADER;
pub(crate) const FLAGS: usize = 15;
const COUNT: usize = 16;
const UPPER: usize = 18;
const GARBAGE: usize = 20;
pub(crate) const SMALL_FIELD: usize = 22;
pub(crate) const LARGE_FIELD: usize = 24;
const SLOTS: usize = 32;
pub(crate) const SLOT: usize = 4;

/// Bytes that an empty page has for slots and items.
pub(crate) const CAPACITY: usize = PAGE_SIZE - SLOTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Heap = 1,
    Tree = 2,
    Sequence = 3,
    /// Deleted from its tree, and free for a split to take.
    Free = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Unused,
    Live,
    /// Stands for the slot that its offset names, to which a chain's first version has moved on.
    Redirect,
    /// In a heap: gone, but indexes may still point here. In a tree, a hint: points to a dead row.
    Dead,
}

impl State {
    pub(crate) const ALL: [Self; 4] = [Self::Unused, Self::Live, Self::Redirect, Self::Dead];
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub(crate) state: State,
    pub(crate) offset: usize,
    pub(crate) len: usize,
}

impl Slot {
    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }
}

#[inline]
fn field(page: &Page, offset: usize) -> usize {
    u16::get(page, offset).into()
}

#[inline]
fn set_field(page: &mut Page, offset: usize, value: usize) {
    (value as u16).set(page, offset);
}

/// Reading a slotted page. Slots count from zero.
pub(crate) trait Slotted {
    fn page(&self) -> &Page;

    #[inline]
    fn is_a(&self, kind: Kind) -> bool {
        self.page()[KIND] == kind as u8
    }

    #[inline]
    fn is_blank(&self) -> bool {
        self.page()[KIND] == 0
    }

    #[inline]
    fn count(&self) -> usize {
        field(self.page(), COUNT)
    }

    /// Any slot beyond the last is unused.
    #[inline]
    fn slot(&self, index: usize) -> Slot {
        let bits =
            if index < self.count() { u32::get(self.page(), SLOTS + index * SLOT) } else { 0 };
        Slot {
            state: State::ALL[(bits >> 30) as usize],
            offset: (bits & 0xffff) as usize,
            len: (bits >> 16 & 0x3fff) as usize,
        }
    }

    #[inline]
    fn item(&self, index: usize) -> &[u8] {
        &self.page()[self.slot(index).range()]
    }

    /// The bytes between the slots and the items.
    #[inline]
    fn hole(&self) -> Range<usize> {
        SLOTS + self.count() * SLOT..field(self.page(), UPPER)
    }

    #[inline]
    fn free(&self) -> usize {
        self.hole().len() + field(self.page(), GARBAGE)
    }

    /// What is wrong with the layout, if anything is.
    fn layout_fault(&self) -> Option<String> {
        let hole = self.hole();
        if hole.start > hole.end || hole.end > PAGE_SIZE {
            return Some("its slots overlap its items".into());
        }
        let mut items: Vec<_> =
            (0..self.count()).map(|index| self.slot(index)).filter(|slot| slot.len > 0).collect();
        items.sort_unstable_by_key(|slot| slot.offset);
        let mut end = hole.end;
        for slot in &items {
            if slot.offset < end || slot.range().end > PAGE_SIZE {
                return Some(format!("the item at byte {} is out of place", slot.offset));
            }
            end = slot.range().end;
        }
        let used: usize = items.iter().map(|slot| slot.len).sum();
        (hole.start + used + self.free() != PAGE_SIZE)
            .then(|| "its free space is miscounted".into())
    }
}

impl Slotted for Page {
    #[inline]
    fn page(&self) -> &Page {
        self
    }
}

pub(crate) fn init(page: &mut Page, kind: u8) {
    page[HEADER..SLOTS].fill(0);
    page[KIND] = kind;
    set_field(page, UPPER, PAGE_SIZE);
}

#[inline]
pub(crate) fn write_slot(page: &mut Page, index: usize, slot: Slot) {
    ((slot.state as u32) << 30 | (slot.len as u32) << 16 | slot.offset as u32)
        .set(page, SLOTS + index * SLOT);
}

/// Moves the items together, so that all the free space is in the hole.
pub(crate) fn compact(page: &mut Page) {
    let old = *page;
    let mut upper = PAGE_SIZE;
    for index in 0..old.count() {
        let slot = old.slot(index);
        if slot.len > 0 {
            upper -= slot.len;
            page[upper..upper + slot.len].copy_from_slice(&old[slot.range()]);
            write_slot(page, index, Slot { offset: upper, ..slot });
        }
    }
    set_field(page, UPPER, upper);
    set_field(page, GARBAGE, 0);
}

/// Stores an item made of `parts`, leaving `spare` bytes of the hole. The page must have room.
#[inline(always)]
fn store(page: &mut Page, parts: &[&[u8]], spare: usize) -> Slot {
    let len = parts.iter().map(|part| part.len()).sum();
    if page.hole().len() < len + spare {
        compact(page);
        assert!(page.hole().len() >= len + spare, "the caller checked for room");
    }
    let offset = page.hole().end - len;
    parts.iter().fold(offset, |at, part| {
        page[at..at + part.len()].copy_from_slice(part);
        at + part.len()
    });
    set_field(page, UPPER, offset);
    Slot { state: State::Live, offset, len }
}

/// Adds an item as slot `index`, moving later slots up.
#[inline(always)]
pub(crate) fn insert(page: &mut Page, index: usize, parts: &[&[u8]]) {
    let slot = store(page, parts, SLOT);
    let (place, end) = (SLOTS + index * SLOT, page.hole().start);
    if place != end {
        page.copy_within(place..end, place + SLOT);
    }
    set_field(page, COUNT, page.count() + 1);
    write_slot(page, index, slot);
}

/// Takes slot `index` out, moving later slots down.
pub(crate) fn remove(page: &mut Page, index: usize) {
    set_field(page, GARBAGE, field(page, GARBAGE) + page.slot(index).len);
    let (place, end) = (SLOTS + index * SLOT, page.hole().start);
    page.copy_within(place + SLOT..end, place);
    set_field(page, COUNT, page.count() - 1);
}

/// Takes `slots` out, moving later slots down.
pub(crate) fn remove_all(page: &mut Page, slots: &SlotSet) {
    let (mut kept, mut garbage) = (0, field(page, GARBAGE));
    for index in 0..page.count() {
        let slot = page.slot(index);
        if slots.contains(index) {
            garbage += slot.len;
        } else {
            write_slot(page, kept, slot);
            kept += 1;
        }
    }
    set_field(page, COUNT, kept);
    set_field(page, GARBAGE, garbage);
}

/// The heap slot that the next item goes in: the first unused one, or a new one.
#[inline]
pub(crate) fn vacant_slot(page: &Page) -> usize {
    let unused = || (0..page.count()).find(|&index| page.slot(index).state == State::Unused);
    (field(page, SMALL_FIELD) > 0).then(unused).flatten().unwrap_or(page.count())
}

/// Adds an item to a heap page in its [`vacant_slot`]. No other slot moves.
#[inline(always)]
pub(crate) fn put(page: &mut Page, index: usize, parts: &[&[u8]]) {
    if index == page.count() {
        return insert(page, index, parts);
    }
    let slot = store(page, parts, 0);
    write_slot(page, index, slot);
    set_field(page, SMALL_FIELD, field(page, SMALL_FIELD) - 1);
}

/// Frees a heap slot's item, if it has one, and leaves the slot in `state`.
pub(crate) fn retire(page: &mut Page, index: usize, state: State, redirect: usize) {
    set_field(page, GARBAGE, field(page, GARBAGE) + page.slot(index).len);
    write_slot(page, index, Slot { state, offset: redirect, len: 0 });
    trim_slots(page, usize::from(state == State::Unused));
}

/// As [`retire`], for each of `slots`.
pub(crate) fn retire_all(page: &mut Page, slots: &SlotSet, state: State) {
    let mut garbage = field(page, GARBAGE);
    for index in slots.iter() {
        garbage += page.slot(index).len;
        write_slot(page, index, Slot { state, offset: 0, len: 0 });
    }
    set_field(page, GARBAGE, garbage);
    trim_slots(page, if state == State::Unused { slots.len() } else { 0 });
}

/// Counts `more` unused slots, and drops those at the end.
fn trim_slots(page: &mut Page, more: usize) {
    let mut unused = field(page, SMALL_FIELD) + more;
    while page.count() > 0 && page.slot(page.count() - 1).state == State::Unused {
        set_field(page, COUNT, page.count() - 1);
        unused -= 1;
    }
    set_field(page, SMALL_FIELD, unused);
}
