//! Going through a table's pages in order.

use plimsoll_base::{BlockNo, PAGE_SIZE, Result, RowId};
use plimsoll_buffer::{Context, ReadPage, Ring};
use plimsoll_memory::ChargedVec;
use plimsoll_txn::Snapshot;
use plimsoll_txn::ssi::Target;

use super::header::{Chain, Header, MAX_SLOTS, row_id};
use super::read::expect_heap;
use super::visibility::{Fate, Hints, Sight};
use super::{Heap, Mark, RowBatch, RowRef};
use crate::access::Access;
use crate::counts::Count;
use crate::page::{Slotted, State};

/// One pass over the pages that a table had when it began.
pub(crate) struct Pass {
    heap: Heap,
    next: u32,
    end: u32,
    ring: Ring,
    /// The next page follows the last, so those after it will probably be wanted too.
    in_order: bool,
}

impl Pass {
    pub(crate) fn new(access: &Access, heap: &Heap, context: Context) -> Result<Self> {
        let end = access.blocks(heap.file)?;
        Ok(Self {
            heap: *heap,
            next: 0,
            end,
            ring: access.pages(heap.file).ring(context, end),
            in_order: true,
        })
    }

    /// A vacuum's pass, through a ring of at most `ring` pages.
    pub(crate) fn to_vacuum(access: &Access, heap: &Heap, ring: usize) -> Result<Self> {
        let mut pass = Self::new(access, heap, Context::Vacuum)?;
        pass.ring = access.pages(heap.file).ring_of(Context::Vacuum, pass.end, ring);
        Ok(pass)
    }

    pub(crate) fn blocks(&self) -> u32 {
        self.end
    }

    pub(crate) fn seek(&mut self, block: BlockNo) {
        self.in_order = block.0 == self.next;
        self.next = block.0;
    }

    #[inline]
    pub(crate) fn next_page<'a>(&mut self, access: &'a Access) -> Result<Option<ReadPage<'a>>> {
        if self.next >= self.end {
            return Ok(None);
        }
        access.waiter().poll()?;
        let (block, read_ahead) = (BlockNo(self.next), std::mem::replace(&mut self.in_order, true));
        self.next += 1;
        let page = access
            .pages(self.heap.file)
            .pin_next(self.heap.page(block), &mut self.ring, read_ahead)?
            .read()?;
        expect_heap(&page, &self.heap, block)?;
        Ok(Some(page))
    }

    /// The next page, with `out` emptied and given room for everything on it.
    #[inline]
    fn next_for<'a>(
        &mut self,
        access: &'a Access,
        out: &mut RowBatch,
    ) -> Result<Option<ReadPage<'a>>> {
        out.clear();
        let Some(mut page) = self.next_page(access)? else { return Ok(None) };
        loop {
            let (block, rows, bytes) = (page.id().block, page.count(), PAGE_SIZE - page.free());
            if out.has_room(rows, bytes) {
                return Ok(Some(page));
            }
            drop(page);
            out.rows.reserve(rows)?;
            out.data.reserve(bytes.next_multiple_of(1024))?;
            page = access.read_heap(&self.heap, block)?;
        }
    }
}

/// Reads the rows that a snapshot sees, a page at a time. Pages added later hold none.
pub struct HeapScan {
    pass: Pass,
    /// For a sample: the versions and slots met so far that await a vacuum.
    dead: Option<u64>,
}

impl HeapScan {
    pub fn new(access: &Access, heap: &Heap, _taken_before: &Snapshot) -> Result<Self> {
        // First, so that a page added after the count is added by someone who sees the lock.
        access.txn().serializable().lock(Target::whole(heap.table))?;
        access.count_scan(heap.table);
        Ok(Self { pass: Pass::new(access, heap, Context::BulkRead)?, dead: None })
    }

    /// A scan for ANALYZE, which no statistic or predicate lock records.
    pub fn to_sample(access: &Access, heap: &Heap, ring: usize) -> Result<Self> {
        Ok(Self { pass: Pass::to_vacuum(access, heap, ring)?, dead: Some(0) })
    }

    /// How many dead rows a sample has passed.
    pub fn dead_rows(&self) -> u64 {
        self.dead.unwrap_or(0)
    }

    /// Goes on from `block`.
    pub fn seek(&mut self, block: BlockNo) {
        self.pass.seek(block);
    }

    /// Replaces `out` by the next page's visible rows, which may be none. False at the end.
    pub fn next_page(
        &mut self,
        access: &Access,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<bool> {
        let Some(page) = self.pass.next_for(access, out)? else { return Ok(false) };
        let (heap, block) = (&self.pass.heap, page.id().block);
        let (mut hints, all_visible) = (Hints::default(), Mark::of(&page) != Mark::None);
        let reported = self.dead.is_none() && access.reports_reads(heap);
        for index in 0..page.count() {
            let Some(header) = Header::at(&*page, index) else { continue };
            let visible = all_visible
                || header.sight(index, access.txn(), snapshot, &mut hints)? == Sight::Visible;
            if reported {
                access.report_read(&header, visible, snapshot)?;
            }
            if visible {
                out.copy(&page, block, index, &header)?;
            }
        }
        if let Some(dead) = &mut self.dead {
            for index in (0..page.count()).filter(|_| !all_visible) {
                let fate = Header::at(&*page, index).map(|it| it.fate(access.txn())).transpose()?;
                *dead += u64::from(
                    page.slot(index).state == State::Dead
                        || matches!(fate, Some(Fate::Stillborn | Fate::Deleted(_) | Fate::Dead(_))),
                );
            }
        } else {
            access.rows.scanned.add(out.rows.len() as u64);
            access.counter.add(heap.table, Count::Read, out.rows.len() as i64);
        }
        if page.free() < PAGE_SIZE / 10 && access.is_worth_pruning(&page) {
            access.try_prune(heap, page)?;
        } else {
            hints.note(page);
        }
        Ok(true)
    }
}

/// A version that some snapshot may see, as an index must know it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surveyed {
    pub(crate) root: RowId,
    pub(crate) fate: Fate,
    /// No later version in its chain follows.
    pub(crate) newest: bool,
}

/// Reads every version that some snapshot may see, a page at a time.
pub(crate) struct Survey {
    pass: Pass,
    batch: RowBatch,
    facts: ChargedVec<Surveyed>,
}

impl Survey {
    pub(crate) fn new(access: &Access, heap: &Heap) -> Result<Self> {
        Ok(Self {
            pass: Pass::new(access, heap, Context::BulkRead)?,
            batch: RowBatch::new(access.account()),
            facts: ChargedVec::with_capacity(access.account(), MAX_SLOTS)?,
        })
    }

    pub(crate) fn seek(&mut self, block: BlockNo) {
        self.pass.seek(block);
    }

    /// False at the end.
    pub(crate) fn next_page(&mut self, access: &Access) -> Result<bool> {
        self.facts.clear();
        let Some(page) = self.pass.next_for(access, &mut self.batch)? else { return Ok(false) };
        let block = page.id().block;
        for root in 0..page.count() {
            let before = self.facts.len();
            for (index, header) in Chain::from(&*page, root).versions(&*page).rev() {
                match header.fate(access.txn())? {
                    Fate::Stillborn => {}
                    Fate::Dead(_) => break,
                    fate => {
                        self.batch.copy(&page, block, index, &header)?;
                        self.facts.push(Surveyed {
                            root: row_id(block, root),
                            fate,
                            newest: self.facts.len() == before,
                        })?;
                    }
                }
            }
        }
        Ok(true)
    }

    /// As [`next_page`](Self::next_page), for only the versions that `snapshot` sees.
    pub(crate) fn next_visible(&mut self, access: &Access, snapshot: &Snapshot) -> Result<bool> {
        self.facts.clear();
        let Some(page) = self.pass.next_for(access, &mut self.batch)? else { return Ok(false) };
        let (block, mut hints) = (page.id().block, Hints::default());
        for root in 0..page.count() {
            for (index, header) in Chain::from(&*page, root).versions(&*page).rev() {
                match header.sight(index, access.txn(), snapshot, &mut hints)? {
                    Sight::Unborn => continue,
                    Sight::Gone => {}
                    Sight::Visible => {
                        self.batch.copy(&page, block, index, &header)?;
                        let root = row_id(block, root);
                        self.facts.push(Surveyed { root, fate: Fate::Live, newest: true })?;
                    }
                }
                break;
            }
        }
        hints.note(page);
        Ok(true)
    }

    /// The page's versions, chain by chain and newest first.
    pub(crate) fn versions(&self) -> impl Iterator<Item = (&RowRef, &[u8], Surveyed)> {
        self.batch
            .rows
            .iter()
            .zip(self.facts.iter())
            .map(|(row, fact)| (row, self.batch.bytes(row), *fact))
    }
}
