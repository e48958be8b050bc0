//! Whether a page that came from the disk or from the log is safe to read and change.
//!
//! A checksum shows that a page is as it was written, not that it was written right. All else in
//! this crate trusts what is checked here: that slots and items lie within their page, add up to
//! it, and have the parts that their kind needs. What they say is for `check` to judge.

use plimsoll_base::codec::Field;
use plimsoll_base::{Fork, PAGE_SIZE, RowId};
use plimsoll_buffer::Page;

use crate::heap;
use crate::page::{Kind, SMALL_FIELD, Slot, Slotted, State};
use crate::tree::{FIRST, MAX_ENTRY, Node};

const SEQUENCE_ITEM: usize = 9;
/// A row's address and a child's number are not counted in [`MAX_ENTRY`].
const LONGEST_TREE_ITEM: usize = 2 + MAX_ENTRY + RowId::LEN + 4;

pub(crate) fn is_well_formed(page: &Page, fork: Fork) -> bool {
    if fork != Fork::Main {
        true
    } else if page.is_a(Kind::Heap) {
        is_heap(page)
    } else if page.is_a(Kind::Tree) {
        is_node(page)
    } else if page.is_a(Kind::Sequence) {
        page.count() == 1 && every_slot(page, |_, slot| slot.len == SEQUENCE_ITEM)
    } else {
        (page.is_blank() || page.is_a(Kind::Free)) && page.count() == 0
    }
}

/// Whether the slots and their items fit the page, and each slot passes `test`.
#[inline]
fn every_slot(page: &Page, mut test: impl FnMut(usize, Slot) -> bool) -> bool {
    let (hole, mut used) = (page.hole(), 0);
    let fits = |index| {
        let slot = page.slot(index);
        used += slot.len;
        (slot.len == 0 || (hole.end <= slot.offset && slot.range().end <= PAGE_SIZE))
            && test(index, slot)
    };
    hole.start <= hole.end
        && hole.end <= PAGE_SIZE
        && (0..page.count()).all(fits)
        && hole.start + used + page.free() == PAGE_SIZE
}

fn is_heap(page: &Page) -> bool {
    let mut unused = 0;
    let is_version_or_stub = |_, slot: Slot| {
        unused += u16::from(slot.state == State::Unused);
        if slot.state == State::Live { slot.len >= heap::HEADER } else { slot.len == 0 }
    };
    page.count() <= heap::MAX_SLOTS
        && every_slot(page, is_version_or_stub)
        && unused == u16::get(page, SMALL_FIELD)
}

fn is_node(page: &Page) -> bool {
    let is_leaf = page.level() == 0;
    let is_entry = |index, slot: Slot| {
        (2..=LONGEST_TREE_ITEM).contains(&slot.len) && {
            let sorted = usize::from(u16::get(page, slot.offset));
            let (least_sorted, least_rest) = match (index >= FIRST, is_leaf) {
                (false, _) => (0, 0),
                (true, true) => (RowId::LEN, 0),
                (true, false) => (0, 4),
            };
            sorted >= least_sorted && 2 + sorted + least_rest <= slot.len
        }
    };
    page.count() >= FIRST + usize::from(!is_leaf) && every_slot(page, is_entry)
}
