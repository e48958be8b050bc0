//! Pages that have left their tree, and their reuse.
//!
//! The tree's free-space map lists them. It is advice, so a page is believed free only if it says
//! so itself, and vacuum finds again those that the map has lost.

use plimsoll_base::sync::{AtomicU32, Ordering};
use plimsoll_base::{BlockNo, Fork, PageId, Result};
use plimsoll_buffer::{Page, WritePage};

use super::Tree;
use crate::access::Access;
use crate::page::{CAPACITY, Kind, Slotted};
use crate::vacuum::Pacer;

const STRIPES: usize = 256;

/// Counts the deletions of tree pages, each counter for many pages (I6, I7).
pub(crate) struct Deletions(Box<[AtomicU32; STRIPES]>);

impl Deletions {
    pub(crate) fn new() -> Self {
        Self(Box::new(std::array::from_fn(|_| AtomicU32::new(0))))
    }

    #[inline]
    fn of(&self, id: PageId) -> &AtomicU32 {
        &self.0[(id.block.0 as usize + 37 * id.file.0 as usize) % STRIPES]
    }

    #[inline]
    pub(super) fn count(&self, id: PageId) -> u32 {
        self.of(id).load(Ordering::Acquire)
    }

    /// With the page latched, and all that link to it.
    pub(super) fn note(&self, id: PageId) {
        self.of(id).fetch_add(1, Ordering::Release);
    }
}

/// A blank page was added for a split that never happened, unless that split still has it pinned.
fn is_free(page: &Page) -> bool {
    page.is_a(Kind::Free) || page.is_blank()
}

impl Access {
    /// The first block from `from` that the map lists.
    fn listed_free(&self, tree: &Tree, from: u32, blocks: u32) -> Result<Option<BlockNo>> {
        if from >= blocks || self.fork_size(tree.file, Fork::FreeSpace)? == 0 {
            return Ok(None);
        }
        self.search_map(tree.file, from..blocks, 1)
    }

    /// A latched page for a split to overwrite: a free one, or else a new one.
    pub(super) fn new_node(&self, tree: &Tree) -> Result<WritePage<'_>> {
        let file = self.main_file(tree.file)?;
        loop {
            let from = file.room_hint.load(Ordering::Relaxed);
            let found = self.listed_free(tree, from, file.blocks())?;
            // Searches only move on, until vacuum sends them back.
            let next = found.map_or(u32::MAX, |block| block.0 + 1);
            let moved =
                file.room_hint.compare_exchange(from, next, Ordering::Relaxed, Ordering::Relaxed);
            match found {
                _ if moved.is_err() => {}
                None => return self.extend(tree.file, false)?.write(),
                Some(block) => {
                    self.record_room(tree.file, block, 0)?;
                    let page = self.pages(tree.file).pin(tree.page(block))?.try_write();
                    if let Some(page) = page.filter(|it| is_free(it) && it.is_pinned_alone()) {
                        return Ok(page);
                    }
                }
            }
        }
    }

    pub(super) fn list_free(&self, tree: &Tree, block: BlockNo) -> Result<()> {
        self.record_room(tree.file, block, CAPACITY)
    }

    /// How many of the first `blocks` the map lists.
    pub(super) fn count_free(&self, tree: &Tree, blocks: u32) -> Result<u32> {
        let (mut from, mut count) = (0, 0);
        while let Some(block) = self.listed_free(tree, from, blocks)? {
            self.waiter().poll()?;
            (from, count) = (block.0 + 1, count + 1);
        }
        Ok(count)
    }

    /// Reads the first `blocks` pages, and makes the map agree with them.
    pub(super) fn relist_free(&self, tree: &Tree, blocks: u32, pacer: &mut Pacer) -> Result<()> {
        let pages = self.pages(tree.file);
        let mut ring = pacer.ring(self, tree.file, blocks);
        for block in (1..blocks).map(BlockNo) {
            pacer.step(self, false)?;
            let free = is_free(&*pages.pin_next(tree.page(block), &mut ring, true)?.read()?);
            self.record_room(tree.file, block, if free { CAPACITY } else { 0 })?;
        }
        Ok(())
    }
}
