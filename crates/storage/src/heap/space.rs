//! Finding a page with room.
//!
//! The free-space map has a byte for each heap page, in units of 32 bytes. Vacuum writes it, and
//! whoever finds it wrong corrects it. It is advice, so it is not logged. A tree has one too, in
//! which only free pages have room.

use std::sync::Arc;

use plimsoll_base::sync::{Ordering, yield_now};
use plimsoll_base::{BlockNo, FileId, Fork, PAGE_SIZE, PageId, Result};
use plimsoll_buffer::{DataFile, HEADER as PAGE_HEADER, Page, PoolSession, WritePage};

use super::header::{HEADER, MAX_SLOTS};
use super::read::expect_heap;
use super::{Heap, Mark};
use crate::access::Access;
use crate::page::{self, CAPACITY, Kind, SLOT, Slotted};

const UNIT: usize = 32;
const ENTRIES: u32 = (PAGE_SIZE - PAGE_HEADER) as u32;
/// How often an updater tries a busy page before it looks elsewhere.
const TRIES: usize = 4;

/// Why room is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Insert,
    /// Many inserts in a row.
    Load,
    /// For the next version of a row on this block, which is latched.
    Update(BlockNo),
}

/// Bytes that `page` can give to a new version and its slot.
#[inline]
pub(crate) fn room(page: &Page) -> usize {
    if page.is_blank() {
        CAPACITY
    } else if page.count() >= MAX_SLOTS && page::vacant_slot(page) >= MAX_SLOTS {
        0
    } else {
        page.free()
    }
}

/// The room that a row of `len` bytes takes.
#[inline]
pub(super) fn footprint(len: usize) -> usize {
    SLOT + HEADER + len
}

impl Heap {
    /// The room that a page must have to be given a new row of `len` bytes.
    #[inline]
    pub(super) fn room_wanted(&self, len: usize) -> usize {
        let kept = PAGE_SIZE * usize::from(100 - self.fillfactor.min(100)) / 100;
        // A page with only a few dead slots is as good as empty.
        (footprint(len) + kept).min(footprint(len).max(CAPACITY - 8 * UNIT))
    }
}

fn map_entry(file: FileId, block: BlockNo) -> (PageId, usize) {
    let id = PageId { file, fork: Fork::FreeSpace, block: BlockNo(block.0 / ENTRIES) };
    (id, PAGE_HEADER + (block.0 % ENTRIES) as usize)
}

fn record_room(pages: &PoolSession, file: FileId, block: BlockNo, room: usize) -> Result<()> {
    let (id, place) = map_entry(file, block);
    pages.files().get_or_create(file, Fork::FreeSpace)?.extend_to(id.block)?;
    let (mut page, units) = (pages.write(id)?, (room / UNIT) as u8);
    if page[place] != units {
        page.change()[place] = units;
    }
    Ok(())
}

/// For a page that recovery has changed. The map may have lost an all-visible page's room, and no
/// vacuum would come by to record it again.
pub(crate) fn recover_room(pages: &PoolSession, page: &WritePage<'_>) -> Result<()> {
    if !page.is_a(Kind::Heap) || Mark::of(page) == Mark::None {
        return Ok(());
    }
    record_room(pages, page.id().file, page.id().block, room(page))
}

impl Access {
    pub(crate) fn main_file(&self, file: FileId) -> Result<Arc<DataFile>> {
        self.pages(file).files().get(file, Fork::Main)
    }

    /// Notes in the map that `block` has `room`.
    pub(crate) fn record_room(&self, file: FileId, block: BlockNo, room: usize) -> Result<()> {
        record_room(self.pages(file), file, block, room)
    }

    /// Makes searches start again from the first page.
    pub(crate) fn rewind_room_search(&self, file: FileId) -> Result<()> {
        self.main_file(file)?.room_hint.store(0, Ordering::Relaxed);
        Ok(())
    }

    /// The first block in `blocks` that the map says has `wanted` bytes.
    pub(crate) fn search_map(
        &self,
        file: FileId,
        blocks: std::ops::Range<u32>,
        wanted: usize,
    ) -> Result<Option<BlockNo>> {
        if blocks.is_empty() {
            return Ok(None);
        }
        let map = self.pages(file).files().get_or_create(file, Fork::FreeSpace)?;
        let (mut next, end) = (blocks.start, blocks.end.min(map.blocks().saturating_mul(ENTRIES)));
        while next < end {
            let (id, place) = map_entry(file, BlockNo(next));
            let page = self.pages(id.file).read(id)?;
            let entries = &page[place..PAGE_SIZE.min(place + (end - next) as usize)];
            if let Some(found) =
                entries.iter().position(|&units| usize::from(units) * UNIT >= wanted)
            {
                return Ok(Some(BlockNo(next + found as u32)));
            }
            next += entries.len() as u32;
        }
        Ok(None)
    }

    /// Latches `block` if it has `wanted` bytes. An updater does not wait.
    #[inline]
    fn try_page(
        &self,
        heap: &Heap,
        block: BlockNo,
        wanted: usize,
        purpose: Purpose,
    ) -> Result<Result<WritePage<'_>, Option<usize>>> {
        let mut page = None;
        match purpose {
            Purpose::Insert | Purpose::Load => {
                page = Some(self.pages(heap.file).write(heap.page(block))?)
            }
            Purpose::Update(held) if held == block => {}
            Purpose::Update(_) => {
                for _ in 0..TRIES {
                    page = self.pages(heap.file).pin(heap.page(block))?.try_write();
                    if page.is_some() {
                        break;
                    }
                    yield_now();
                }
            }
        }
        let Some(mut page) = page else { return Ok(Err(None)) };
        expect_heap(&page, heap, block)?;
        if room(&page) < wanted && self.is_worth_pruning(&page) {
            self.prune(heap, &mut page)?;
        }
        if room(&page) < wanted {
            return Ok(Err(Some(room(&page))));
        }
        self.limit_mark(heap, &mut page, Mark::None)?;
        Ok(Ok(page))
    }

    /// A latched page with `wanted` bytes of room, which may be blank.
    #[inline]
    pub(super) fn page_with_room(
        &self,
        heap: &Heap,
        wanted: usize,
        purpose: Purpose,
    ) -> Result<WritePage<'_>> {
        let cuts = self.storage.truncations.load(Ordering::Relaxed);
        if self.truncations_seen.replace(cuts) != cuts {
            self.targets.iter().for_each(|target| target.set(None));
        }
        // A table and its large values are written by turns, so they must not share a place.
        let is_large = heap.file != heap.file.owner();
        let target =
            &self.targets[(heap.file.0 as usize + 4 * usize::from(is_large)) % self.targets.len()];
        if let Some((_, block)) = target.get().filter(|(file, _)| *file == heap.file)
            && let Ok(page) = self.try_page(heap, block, wanted, purpose)?
        {
            return Ok(page);
        }
        let page = self.search_for_room(heap, wanted, purpose)?;
        target.set(Some((heap.file, page.id().block)));
        Ok(page)
    }

    /// Tries where the last search ended, the pages after it that the map offers, the last page,
    /// and then a new one. Searches only move on, until vacuum sends them back.
    #[inline(never)]
    fn search_for_room<'s>(
        &'s self,
        heap: &Heap,
        wanted: usize,
        purpose: Purpose,
    ) -> Result<WritePage<'s>> {
        let file = self.main_file(heap.file)?;
        let (start, blocks) = (file.room_hint.load(Ordering::Relaxed), file.blocks());
        let found = |page: WritePage<'s>| {
            // A long row has passed pages that would do for short ones.
            if wanted <= heap.room_wanted(PAGE_SIZE / 8) {
                _ = file.room_hint.compare_exchange(
                    start,
                    page.id().block.0,
                    Ordering::Relaxed,
                    Ordering::Relaxed,
                );
            }
            page
        };
        let last = blocks.checked_sub(1).map(BlockNo);
        let mut from = start;
        while let Some(block) =
            self.search_map(heap.file, from..blocks.saturating_sub(1), wanted)?
        {
            match self.try_page(heap, block, wanted, purpose)? {
                Ok(page) => return Ok(found(page)),
                Err(Some(room)) => self.record_room(heap.file, block, room)?,
                Err(None) => {}
            }
            from = block.0 + 1;
        }
        if let Some(last) = last
            && let Ok(page) = self.try_page(heap, last, wanted, purpose)?
        {
            return Ok(found(page));
        }
        loop {
            // Others can find the new page as soon as it exists, and may be there first.
            let pin = self.extend(heap.file, purpose == Purpose::Load)?;
            if let Ok(page) = self.try_page(heap, pin.id().block, wanted, purpose)? {
                return Ok(found(page));
            }
        }
    }
}
