//! Vacuum's steps: prune and freeze each page, then free the slots that every index has forgotten.

use plimsoll_base::{Result, RowId};
use plimsoll_buffer::Context;
use plimsoll_memory::Grant;
use plimsoll_txn::Oldest;

use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::heap::{self, Freeze, Heap, Pass, index_of, row_id};
use crate::page::{Slotted, State};
use crate::tree::Tree;

/// Unless asked to freeze all that it can, vacuum leaves this many recent ids as they are.
const FREEZE_MIN_AGE: u64 = 50_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct VacuumOptions {
    pub freeze: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct VacuumReport {
    pub pages: u32,
    pub live_rows: u64,
    pub removed_rows: u64,
    /// Deleted, but still visible to some snapshot.
    pub dead_rows: u64,
    pub index_scans: u32,
    /// The oldest ids that the table still mentions.
    pub oldest: Oldest,
}

/// The addresses of dead slots, ascending, in blocks so that growing copies nothing.
struct DeadRows {
    blocks: Vec<Vec<RowId>>,
    grant: Grant,
}

const IDS_PER_BLOCK: usize = 4096;
const BLOCK_BYTES: usize = IDS_PER_BLOCK * size_of::<RowId>();

impl DeadRows {
    /// Adds one page's, unless the grant is used up.
    fn try_add(&mut self, ids: &[RowId]) -> Result<bool> {
        if self.blocks.last().is_none_or(|last| last.len() + ids.len() > IDS_PER_BLOCK) {
            if self.blocks.is_empty() {
                self.grant.require(BLOCK_BYTES)?;
            } else if !self.grant.try_grow(BLOCK_BYTES) {
                return Ok(false);
            }
            self.blocks.push(Vec::with_capacity(IDS_PER_BLOCK));
        }
        self.blocks.last_mut().expect("one was just added").extend_from_slice(ids);
        Ok(true)
    }

    fn contains(&self, id: RowId) -> bool {
        let after = self.blocks.partition_point(|block| block[0] <= id);
        after > 0 && self.blocks[after - 1].binary_search(&id).is_ok()
    }

    fn clear(&mut self) {
        self.blocks.clear();
        self.grant.shrink(self.grant.bytes());
    }
}

impl Access {
    /// Vacuums a table whose indexes are `trees`, and its large values. One vacuum of a table runs
    /// at a time.
    pub fn vacuum(
        &self,
        heap: &Heap,
        trees: &[Tree],
        options: VacuumOptions,
        grant: Grant,
    ) -> Result<VacuumReport> {
        let mut dead = DeadRows { blocks: Vec::new(), grant };
        let mut report = self.vacuum_heap(heap, trees, options, &mut dead)?;
        // If there are none yet, any that come will be no older than the report says.
        if let Some(large) = self.large_values(heap)? {
            report.oldest =
                report.oldest.min(self.vacuum_heap(&large, &[], options, &mut dead)?.oldest);
        }
        Ok(report)
    }

    fn vacuum_heap(
        &self,
        heap: &Heap,
        trees: &[Tree],
        options: VacuumOptions,
        dead: &mut DeadRows,
    ) -> Result<VacuumReport> {
        // Before the pages are counted: whatever is written to later ones is no older than this.
        let oldest = self.oldest_for_new_table();
        let mut pass = Pass::new(self, heap, Context::Vacuum)?;
        let pages = pass.blocks();
        let before = oldest.xid.saturating_sub(if options.freeze { 0 } else { FREEZE_MIN_AGE });
        let mut freeze = Freeze { before, oldest, live: 0, removed: 0, kept_dead: 0 };
        let (mut on_page, mut rounds) = (Vec::new(), 0);
        while let Some(page) = self.storage.log.check_room().and_then(|()| pass.next_page(self))? {
            let block = page.id().block;
            let mut page = page.unlatch().write()?;
            if !page.is_blank() {
                self.prune(heap, &mut page, Some(&mut freeze))?;
            }
            on_page.clear();
            on_page.extend(
                (0..page.count())
                    .filter(|&index| page.slot(index).state == State::Dead)
                    .map(|index| row_id(block, index)),
            );
            let room = heap::room(&page);
            drop(page);
            self.record_room(heap, block, room)?;
            while !on_page.is_empty() && !dead.try_add(&on_page)? {
                self.forget(heap, trees, dead)?;
                rounds += 1;
            }
        }
        if !dead.blocks.is_empty() {
            self.forget(heap, trees, dead)?;
            rounds += 1;
        }
        self.rewind_room_search(heap)?;
        Ok(VacuumReport {
            pages,
            live_rows: freeze.live,
            removed_rows: freeze.removed,
            dead_rows: freeze.kept_dead,
            index_scans: if trees.is_empty() { 0 } else { rounds },
            oldest: freeze.oldest,
        })
    }

    /// Removes `dead` from every index, and only then frees the slots (H2).
    fn forget(&self, heap: &Heap, trees: &[Tree], dead: &mut DeadRows) -> Result<()> {
        trees.iter().try_for_each(|tree| self.remove_entries(tree, &|id| dead.contains(id)))?;
        for ids in dead.blocks.iter().flat_map(|ids| ids.chunk_by(|a, b| a.block == b.block)) {
            self.waiter().poll()?;
            self.storage.log.check_room()?;
            let mut page = self.pages(heap.file).write(heap.page(ids[0].block))?;
            let mut edit = Edit::new(&mut page);
            ids.iter().for_each(|&id| edit.retire(index_of(id), State::Unused, 0));
            self.log(Action::Prune, heap.table, &mut [&mut edit])?;
            drop(edit);
            self.record_room(heap, ids[0].block, heap::room(&page))?;
        }
        dead.clear();
        Ok(())
    }
}
