//! Copying visible rows out of pages.

use plimsoll_base::{BlockNo, Error, PAGE_SIZE, Result, RowId};
use plimsoll_buffer::{Page, ReadPage, page_lsn};

use plimsoll_memory::prefetch;
use plimsoll_txn::Snapshot;

use super::header::{Chain, HEADER, Header, index_of, row_id};
use super::visibility::{Fate, Hints, Sight};
use super::{Heap, RowBatch};
use crate::access::Access;
use crate::page::{Kind, Slotted};

/// A reader who walks a chain this long prunes its page.
const LONG_CHAIN: usize = 12;
const ROW_PREFETCH: usize = 128;

/// What an index entry led to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Visible,
    Invisible,
    /// Nobody can see any version of it.
    Dead,
}

impl RowBatch {
    /// Whether `rows` more, of `bytes` together, fit without a charge, as they must under a latch.
    #[inline]
    pub(super) fn has_room(&self, rows: usize, bytes: usize) -> bool {
        self.rows.len() + rows <= self.rows.capacity()
            && self.data.len() + bytes <= self.data.capacity()
    }

    /// Adds the version in slot `index`, for which there is room.
    #[inline]
    pub(super) fn copy(
        &mut self,
        page: &Page,
        block: BlockNo,
        index: usize,
        header: &Header,
    ) -> Result<()> {
        self.push_version(header.describe(row_id(block, index)), &page.item(index)[HEADER..])
    }

    /// Makes room for one row of `len` bytes, or says that there was some: then no memory was
    /// charged, and `page` is still latched.
    #[inline]
    pub(super) fn room_for<P>(&mut self, len: usize, page: P) -> Result<Option<P>> {
        if self.has_room(1, len) {
            return Ok(Some(page));
        }
        drop(page);
        self.rows.reserve(1)?;
        self.data.reserve(len)?;
        Ok(None)
    }
}

/// Fails unless `page` is a heap's, or has not been used yet.
#[inline]
pub(super) fn expect_heap(page: &Page, heap: &Heap, block: BlockNo) -> Result<()> {
    if page.is_a(Kind::Heap) || page.is_blank() {
        return Ok(());
    }
    Err(Error::invalid_page(heap.page(block), "It is not a table's page."))
}

impl Access {
    #[inline]
    pub(crate) fn read_heap(&self, heap: &Heap, block: BlockNo) -> Result<ReadPage<'_>> {
        let page = self.pages(heap.file).read(heap.page(block))?;
        expect_heap(&page, heap, block)?;
        Ok(page)
    }

    /// Replaces `out` by the version at `id`, if there is one that `snapshot` sees.
    pub fn fetch(
        &self,
        heap: &Heap,
        id: RowId,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<bool> {
        out.clear();
        if id.block.0 >= self.blocks(heap.file)? {
            return Ok(false);
        }
        loop {
            let (page, index) = (self.read_heap(heap, id.block)?, index_of(id));
            let Some(header) = Header::at(&*page, index) else { return Ok(false) };
            if header.sight(index, self.txn(), snapshot, &mut Hints::default())? != Sight::Visible {
                if self.reports_reads(heap) {
                    self.report_read(&header, false, snapshot)?;
                }
                return Ok(false);
            }
            if self.reports_reads(heap) {
                self.report_fetch(heap, id, &header, snapshot)?;
            }
            if let Some(page) = out.room_for(page.slot(index).len, page)? {
                return out.copy(&page, id.block, index, &header).map(|()| true);
            }
        }
    }

    /// Replaces `out` by the version at `id`, which the caller's snapshot or lock keeps in place.
    pub fn read_version(&self, heap: &Heap, id: RowId, out: &mut RowBatch) -> Result<()> {
        out.clear();
        loop {
            let (page, index) = (self.read_heap(heap, id.block)?, index_of(id));
            let header = Header::at(&*page, index)
                .ok_or_else(|| Error::internal(format!("row {id} is gone")))?;
            if let Some(page) = out.room_for(page.slot(index).len, page)? {
                return out.copy(&page, id.block, index, &header);
            }
        }
    }

    /// The version at `id` or the later one of the same row that `snapshot` sees, if it sees any.
    /// An older snapshot must still see `id`, so that no version on the way has been removed.
    pub fn visible_successor(
        &self,
        heap: &Heap,
        mut id: RowId,
        snapshot: &Snapshot,
    ) -> Result<Option<RowId>> {
        let mut creator = None;
        while id.block.0 < self.blocks(heap.file)? {
            let (page, index) = (self.read_heap(heap, id.block)?, index_of(id));
            let header =
                Header::at(&*page, index).filter(|it| creator.is_none_or(|xid| xid == it.xmin));
            let Some(header) = header else { break };
            if header.sight(index, self.txn(), snapshot, &mut Hints::default())? == Sight::Visible {
                return Ok(Some(id));
            }
            creator = header.changer(self.txn())?;
            if creator.is_none() || header.next == id {
                break;
            }
            id = header.next;
        }
        Ok(None)
    }

    /// Whether the version at `id` stands as of now, this transaction's own writes included.
    pub fn is_live(&self, heap: &Heap, id: RowId) -> Result<bool> {
        let page = self.read_heap(heap, id.block)?;
        let fate =
            Header::at(&*page, index_of(id)).map(|header| header.fate(self.txn())).transpose()?;
        Ok(matches!(fate, Some(Fate::Live | Fate::Deleting(_))))
    }

    /// The version in `chain` that `snapshot` sees.
    ///
    /// It looks at the newest first, and the first that had been made settles it. So however many
    /// versions an old transaction keeps alive, others look up the ids of one.
    #[inline(always)]
    fn visible_in(
        &self,
        page: &Page,
        chain: &Chain,
        snapshot: &Snapshot,
        hints: &mut Hints,
    ) -> Result<Option<(usize, Header)>> {
        for (index, header) in chain.versions(page).rev() {
            match header.sight(index, self.txn(), snapshot, hints)? {
                Sight::Unborn => {}
                Sight::Visible => return Ok(Some((index, header))),
                Sight::Gone => break,
            }
        }
        Ok(None)
    }

    /// Adds the rows from `roots`, all in `block`, under one latch. It stops at the first that `out`
    /// has no room for, or that needs more of [`fetch_chain`](Self::fetch_chain) than a copy.
    pub(crate) fn fetch_neighbours(
        &self,
        heap: &Heap,
        block: BlockNo,
        roots: impl Iterator<Item = RowId> + Clone,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<()> {
        if self.reports_reads(heap) {
            return Ok(());
        }
        let (page, mut hints) = (self.read_heap(heap, block)?, Hints::default());
        for root in roots.clone() {
            prefetch(&*page, page.slot(index_of(root)).offset, ROW_PREFETCH);
        }
        for root in roots {
            let chain = Chain::from(&*page, index_of(root));
            match self.visible_in(&page, &chain, snapshot, &mut hints)? {
                Some((index, header))
                    if chain.0.len() < LONG_CHAIN && out.has_room(1, page.slot(index).len) =>
                {
                    out.copy(&page, block, index, &header)?;
                }
                _ => break,
            }
        }
        hints.note(page);
        Ok(())
    }

    /// Adds to `out` the version that `snapshot` sees in the chain from `root`.
    ///
    /// Where rows all have `likely_len`, the row is fetched from memory along with its slot.
    #[inline]
    pub(crate) fn fetch_chain(
        &self,
        heap: &Heap,
        root: RowId,
        likely_len: usize,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<Found> {
        loop {
            let page = self.read_heap(heap, root.block)?;
            let likely = PAGE_SIZE.saturating_sub((index_of(root) + 1) * (HEADER + likely_len));
            prefetch(&*page, likely, ROW_PREFETCH);
            prefetch(&*page, page.slot(index_of(root)).offset, ROW_PREFETCH);
            let (chain, mut hints) = (Chain::from(&*page, index_of(root)), Hints::default());
            let Some((index, header)) = self.visible_in(&page, &chain, snapshot, &mut hints)?
            else {
                if self.reports_reads(heap) {
                    (chain.versions(&*page))
                        .try_for_each(|(_, header)| self.report_read(&header, false, snapshot))?;
                }
                let dead = self.is_dead_for_good(&page, self.chain_fate(&page, &chain)?);
                hints.note(page);
                return Ok(if dead { Found::Dead } else { Found::Invisible });
            };
            let Some(page) = out.room_for(page.slot(index).len, page)? else { continue };
            if self.reports_reads(heap) {
                self.report_fetch(heap, row_id(root.block, index), &header, snapshot)?;
            }
            out.copy(&page, root.block, index, &header)?;
            if chain.0.len() >= LONG_CHAIN && self.is_worth_pruning(&page) {
                self.try_prune(heap, page)?;
            } else {
                hints.note(page);
            }
            return Ok(Found::Visible);
        }
    }

    /// The slot and fate of the newest version in `chain` whose maker has not aborted.
    pub(crate) fn chain_fate(&self, page: &Page, chain: &Chain) -> Result<Option<(usize, Fate)>> {
        for (index, header) in chain.versions(page).rev() {
            match header.fate(self.txn())? {
                Fate::Stillborn => {}
                fate => return Ok(Some((index, fate))),
            }
        }
        Ok(None)
    }

    /// Whether a chain on `page` with this `newest` version is dead, and would be after a crash
    /// too: an index's hint can reach the disk before a commit that did not wait for it.
    pub(crate) fn is_dead_for_good(&self, page: &Page, newest: Option<(usize, Fate)>) -> bool {
        let manager = self.txn().manager();
        match newest {
            None => manager.is_durable(u64::MAX) || page_lsn(page) <= self.storage.log.durable(),
            Some((_, Fate::Dead(deleter))) => manager.is_durable(deleter.number()),
            // A queue's readers may be the only ones with a reason to look at the horizon again.
            Some((_, Fate::Deleted(deleter))) => {
                manager.is_durable(deleter.number()) && manager.is_behind_horizon(deleter.number())
            }
            Some(_) => false,
        }
    }
}
