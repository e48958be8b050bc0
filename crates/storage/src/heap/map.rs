//! The visibility map: two bits for each heap page, "all visible" and "all frozen".
//!
//! A heap page repeats its bits in its flags, so a writer looks at the map only to clear them.
//! A map page has 32 bytes of header, and then the bits, lowest first. What lies beyond the
//! file's end is zero.
//!
//! # Invariants
//! - H5: every snapshot sees every version on an all-visible page, which has no dead slot. An
//!   all-frozen page is all visible, and mentions no transaction or multixact that must be looked up.
//! - H6: a bit set in the map is set in its page. Both change in one record, under the page's
//!   latch, and are cleared before whatever ends their truth.

use plimsoll_base::{BlockNo, Fork, PAGE_SIZE, PageId, Result};
use plimsoll_buffer::{Page, ReadPage, WritePage};

use super::Heap;
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{FLAGS, Slotted};

const START: usize = 32;
/// Heap pages for each page of the map.
const ENTRIES: u32 = 4 * (PAGE_SIZE - START) as u32;

/// What the map says of one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    None = 0,
    Visible = 1,
    Frozen = 3,
}

impl Mark {
    #[inline]
    fn from_bits(bits: u8) -> Self {
        match bits & 3 {
            1 => Self::Visible,
            3 => Self::Frozen,
            _ => Self::None,
        }
    }

    /// What a heap page says of itself.
    #[inline]
    pub(crate) fn of(page: &Page) -> Self {
        Self::from_bits(page[FLAGS])
    }

    #[inline]
    fn in_map(map: &Page, block: BlockNo) -> Self {
        let (byte, shift) = place(block);
        Self::from_bits(map[byte] >> shift)
    }
}

#[inline]
fn place(block: BlockNo) -> (usize, u32) {
    (START + (block.0 % ENTRIES / 4) as usize, block.0 % 4 * 2)
}

impl Heap {
    #[inline]
    fn map_page(&self, block: BlockNo) -> PageId {
        PageId { file: self.file, fork: Fork::Visibility, block: BlockNo(block.0 / ENTRIES) }
    }
}

/// Looks pages up in the map, and keeps the map's page latched from one to the next.
pub(crate) struct MapReader<'a> {
    access: &'a Access,
    heap: &'a Heap,
    page: Option<ReadPage<'a>>,
}

impl<'a> MapReader<'a> {
    #[inline]
    pub(crate) fn new(access: &'a Access, heap: &'a Heap) -> Self {
        Self { access, heap, page: None }
    }

    #[inline]
    pub(crate) fn mark(&mut self, block: BlockNo) -> Result<Mark> {
        let id = self.heap.map_page(block);
        self.page.take_if(|page| page.id() != id);
        let page = match &self.page {
            Some(page) => page,
            None => self.page.insert(self.access.pages(id.file).read(id)?),
        };
        Ok(Mark::in_map(page, block))
    }
}

/// How many of a table's pages the map marks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MarkedPages {
    pub visible: u32,
    pub frozen: u32,
}

impl Access {
    /// Lowers a latched page's mark to `most`, ahead of a change (H6).
    #[inline]
    pub(crate) fn limit_mark<'s>(
        &'s self,
        heap: &Heap,
        page: &mut WritePage<'s>,
        most: Mark,
    ) -> Result<()> {
        if page[FLAGS] & !(most as u8) == 0 { Ok(()) } else { self.lower_mark(heap, page, most) }
    }

    #[cold]
    fn lower_mark<'s>(&'s self, heap: &Heap, page: &mut WritePage<'s>, mark: Mark) -> Result<()> {
        let block = page.id().block;
        let map = self.latch_map(heap, block)?;
        self.log_with_mark(heap, block, Edit::new(page), map, mark)
    }

    /// The map's page for `block`, whose own latch must be held.
    pub(crate) fn latch_map(&self, heap: &Heap, block: BlockNo) -> Result<WritePage<'_>> {
        let (id, pages) = (heap.map_page(block), self.pages(heap.file));
        pages.files().get_or_create(id.file, id.fork)?.extend_to(id.block)?;
        pages.write(id)
    }

    /// Logs `edit` of `block`, if there is anything to log, together with the page's new `mark`.
    pub(crate) fn log_with_mark<'s>(
        &self,
        heap: &Heap,
        block: BlockNo,
        mut edit: Edit<'_, 's>,
        mut map: WritePage<'s>,
        mark: Mark,
    ) -> Result<()> {
        if Mark::of(edit.page()) != mark {
            edit.patch_header(FLAGS, &[mark as u8]);
        }
        let (byte, shift) = place(block);
        let (old, new) = (map[byte], map[byte] & !(3 << shift) | (mark as u8) << shift);
        let mut of_map = Edit::new(&mut map);
        // Moved, so that both edits are borrowed for as long.
        let mut edit = edit;
        if new != old {
            of_map.patch_header(byte, &[new]);
        }
        match (edit.is_empty(), of_map.is_empty()) {
            (true, true) => return Ok(()),
            (true, false) => self.log(Action::Prune, heap.table, &mut [&mut of_map]),
            (false, true) => self.log(Action::Prune, heap.table, &mut [&mut edit]),
            (false, false) => self.log(Action::Prune, heap.table, &mut [&mut edit, &mut of_map]),
        }
        .map(drop)
    }

    pub fn marked_pages(&self, heap: &Heap) -> Result<MarkedPages> {
        let mut marked = MarkedPages::default();
        for first in (0..self.blocks(heap.file)?).step_by(ENTRIES as usize) {
            self.waiter().poll()?;
            let map = self.pages(heap.file).read(heap.map_page(BlockNo(first)))?;
            for word in map[START..].as_chunks().0.iter().map(|bytes| u64::from_le_bytes(*bytes)) {
                marked.visible += (word & 0x5555_5555_5555_5555).count_ones();
                marked.frozen += (word & 0xaaaa_aaaa_aaaa_aaaa).count_ones();
            }
        }
        Ok(marked)
    }
}
