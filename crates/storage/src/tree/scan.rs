//! Reading the rows in a range of keys, a leaf at a time.

use std::ops::{Bound, Range};

use plimsoll_base::{BlockNo, Lsn, Oid, PAGE_SIZE, Result, RowId};
use plimsoll_buffer::{Page, page_lsn};
use plimsoll_memory::{Account, Charge};
use plimsoll_txn::ssi::Target;
use plimsoll_txn::{Isolation, Snapshot};

use super::Tree;
use super::locate::{lower_bound, lower_bound_in_cold_page};
use super::node::{Entry, FIRST, Node, compare};
use super::search::Seek;
use super::unique::mark_dead;
use crate::access::Access;
use crate::heap::{Found, Heap, MapReader, Mark, RowBatch};
use crate::page::{Slotted, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Forward,
    Backward,
    /// The bounds are one whole key of a unique index. Its entries are tried from the last, which
    /// is usually the newest version's, and the first visible row ends the scan.
    Single,
}

/// The most rows that are read ahead at once.
const MOST_AHEAD: usize = 32;

/// An entry that the last leaf had in the range.
struct Candidate {
    root: RowId,
    slot: u16,
    /// Where its copy is, if that can stand for its row. Otherwise empty.
    item: Range<u16>,
}

pub struct TreeScan {
    index: Oid,
    /// The scan has been started, and not yet counted.
    is_new: bool,
    /// The caller wants no more of a row than its entry has.
    index_only: bool,
    /// Present while there are leaves to read.
    unread: Option<Tree>,
    order: Order,
    /// What has not been read is from `low`, up to `high` if `bounded`.
    low: Vec<u8>,
    high: Vec<u8>,
    bounded: bool,
    /// The lowest bound of the leaf just found.
    floor: Vec<u8>,
    /// What the last leaf named; the next is last.
    rows: Vec<Candidate>,
    items: Vec<u8>,
    /// The item that stands for the row just found.
    current: Range<u16>,
    /// The length of the last row found, over all starts.
    row_len: usize,
    /// How many rows a caller that reads ahead has had since the start.
    returned: usize,
    /// The rows of its batch that it has not had yet.
    ahead: Range<usize>,
    /// How many entries have been followed to the heap, over all starts.
    pub heap_fetches: u64,
    /// That leaf, as it was then.
    leaf: Option<(Tree, BlockNo, Lsn)>,
    /// For the arrays above. What a leaf adds to them is bounded, and charged after its latch.
    charge: Charge,
}

/// Makes `bytes` the least string above all that begin with it. False if there is none.
fn step_past(bytes: &mut Vec<u8>) -> bool {
    while bytes.pop_if(|last| *last == u8::MAX).is_some() {}
    bytes.last_mut().map(|last| *last += 1).is_some()
}

/// An old snapshot may see a row that has gone beside another with its key: the transaction's own,
/// or one from before the index was built.
#[inline]
fn may_see_a_key_twice(access: &Access) -> bool {
    access.txn().mode().isolation > Isolation::ReadCommitted
}

fn assign(to: &mut Vec<u8>, bytes: &[u8]) {
    to.clear();
    to.extend_from_slice(bytes);
}

impl TreeScan {
    pub fn new(account: &Account) -> Self {
        Self {
            index: Oid::NONE,
            is_new: false,
            index_only: false,
            unread: None,
            order: Order::Forward,
            low: Vec::new(),
            high: Vec::new(),
            bounded: false,
            floor: Vec::new(),
            rows: Vec::new(),
            items: Vec::new(),
            current: 0..0,
            row_len: 0,
            returned: 0,
            ahead: 0..0,
            heap_fetches: 0,
            leaf: None,
            charge: Charge::new(account),
        }
    }

    /// Lets [`entry`](Self::entry) stand for the rows on all-visible pages.
    pub fn spare_the_heap(&mut self) {
        self.index_only = true;
    }

    /// The key and the included columns of the row just found, if its page was not visited.
    #[inline]
    pub fn entry(&self) -> Option<(&[u8], &[u8])> {
        let item = &self.items[self.current.start.into()..self.current.end.into()];
        (!item.is_empty()).then(|| Entry::from_item(item)).map(|it| (it.key_and_row().0, it.rest))
    }

    /// Starts over. A bound is a prefix of keys: it includes or excludes all that begin with it.
    #[inline]
    pub fn start(
        &mut self,
        tree: Tree,
        lower: Bound<&[u8]>,
        upper: Bound<&[u8]>,
        order: Order,
    ) -> Result<()> {
        let [low, high] = [lower, upper].map(|bound| match bound {
            Bound::Included(bytes) | Bound::Excluded(bytes) => bytes,
            Bound::Unbounded => &[],
        });
        self.pay(
            low.len().saturating_sub(self.low.capacity())
                + high.len().saturating_sub(self.high.capacity()),
        )?;
        assign(&mut self.low, low);
        assign(&mut self.high, high);
        let empty = matches!(lower, Bound::Excluded(_)) && !step_past(&mut self.low);
        self.bounded = match upper {
            Bound::Included(_) => step_past(&mut self.high),
            Bound::Excluded(_) => true,
            Bound::Unbounded => false,
        };
        self.unread = (!empty).then_some(tree);
        (self.index, self.order, self.is_new) = (tree.index, order, true);
        (self.returned, self.ahead) = (0, 0..0);
        self.rows.clear();
        Ok(())
    }

    #[inline]
    fn pay(&mut self, more: usize) -> Result<()> {
        let keys = self.low.capacity() + self.high.capacity() + self.floor.capacity();
        let bytes =
            more + keys + self.items.capacity() + self.rows.capacity() * size_of::<Candidate>();
        if bytes > self.charge.bytes() { self.charge.resize(bytes) } else { Ok(()) }
    }

    /// Replaces `out` by the next row that `snapshot` sees. False at the end.
    pub fn next_row(
        &mut self,
        access: &Access,
        heap: &Heap,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<bool> {
        out.clear();
        self.current = 0..0;
        if std::mem::take(&mut self.is_new) {
            access.count_scan(self.index);
        }
        loop {
            while let Some(Candidate { root, slot, item }) = self.rows.pop() {
                self.current = item;
                let fetches = self.current.is_empty();
                let found = match fetches {
                    true => access.fetch_chain(heap, root, self.row_len, snapshot, out)?,
                    false => Found::Visible,
                };
                access.counter.count_entry(self.index, fetches && found == Found::Visible);
                self.heap_fetches += u64::from(fetches);
                match found {
                    Found::Invisible => {}
                    Found::Dead => self.mark_dead(access, slot)?,
                    Found::Visible => {
                        access.rows.fetched.add(fetches.into());
                        self.row_len = out.data.len();
                        if self.order == Order::Single && !may_see_a_key_twice(access) {
                            self.unread = None;
                            self.rows.clear();
                        }
                        return Ok(true);
                    }
                }
            }
            let Some(tree) = self.unread.take() else { return Ok(false) };
            access.waiter().poll()?;
            self.read_leaf(access, tree, heap)?;
            self.pay(0)?;
        }
    }

    /// Adds to `out`, which has the row just found, some that follow it on its page. They must be
    /// taken by [`next_in_batch`](Self::next_in_batch) before the next row is asked for.
    #[inline]
    pub fn read_ahead(
        &mut self,
        access: &Access,
        heap: &Heap,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<()> {
        self.returned += 1;
        // A caller that stops early wastes no more than it has used.
        let most = if self.returned > 2 { self.returned.min(MOST_AHEAD) } else { return Ok(()) };
        let Some(block) = out.rows.first().map(|row| row.id.block) else { return Ok(()) };
        let is_near = |next: &&Candidate| next.root.block == block && next.item.is_empty();
        let roots = self.rows.iter().rev().take(most).take_while(is_near).map(|next| next.root);
        let count = roots.clone().count();
        if count > 1 {
            out.rows.reserve(count)?;
            out.data.reserve(((count + 1) * self.row_len).min(PAGE_SIZE))?;
            access.fetch_neighbours(heap, block, roots, snapshot, out)?;
            self.ahead = 1..out.rows.len();
            self.rows.truncate(self.rows.len() - self.ahead.len());
        }
        Ok(())
    }

    /// The place in the batch of the next row that was read ahead.
    #[inline]
    pub fn next_in_batch(&mut self, access: &Access) -> Option<usize> {
        let place = self.ahead.next()?;
        self.returned += 1;
        self.heap_fetches += 1;
        access.counter.count_entry(self.index, true);
        access.rows.fetched.add(1);
        Some(place)
    }

    /// Takes the rows from the next leaf, and narrows the range to what lies beyond it (I5).
    #[inline]
    fn read_leaf(&mut self, access: &Access, tree: Tree, heap: &Heap) -> Result<()> {
        let forward = self.order == Order::Forward;
        let seek = match (forward, self.bounded) {
            (true, _) => Seek::At(&self.low),
            (false, true) => Seek::Before(&self.high),
            (false, false) => Seek::End,
        };
        self.floor.clear();
        let leaf = access.find_leaf(&tree, seek, |bound| assign(&mut self.floor, bound))?;
        access.txn().serializable().lock(Target::page(tree.index, leaf.id().block))?;
        self.leaf = Some((tree, leaf.id().block, page_lsn(&leaf)));

        let end =
            if self.bounded { lower_bound_in_cold_page(&leaf, &self.high) } else { leaf.count() };
        let start = match self.order {
            Order::Single => (FIRST..end)
                .rev()
                .take_while(|&index| leaf.entry(index).sorted.starts_with(&self.low))
                .last()
                .unwrap_or(end),
            _ => lower_bound(&leaf, &self.low),
        };
        let wanted = (start..end).filter(|&index| leaf.slot(index).state != State::Dead);
        let rows = wanted.map(|index| Candidate {
            root: leaf.entry(index).key_and_row().1,
            slot: index as u16,
            item: 0..0,
        });
        if forward {
            self.rows.extend(rows.rev());
            if let Some(next) =
                leaf.high_key().filter(|next| !self.bounded || compare(next, &self.high).is_lt())
            {
                assign(&mut self.low, next);
                self.unread = Some(tree);
            }
        } else {
            self.rows.extend(rows);
            if compare(&self.floor, &self.low).is_gt() {
                std::mem::swap(&mut self.high, &mut self.floor);
                (self.bounded, self.unread) = (true, Some(tree));
            }
        }
        // A serializable reader must lock each row and see who has changed it.
        if self.index_only && !access.txn().serializable().tracks(heap.table) {
            self.copy_visible(&leaf, MapReader::new(access, heap))?;
        }
        Ok(())
    }

    /// Copies the entries whose pages are all visible. This is done under the leaf's latch: later,
    /// vacuum might have removed a dead row's entry and then marked its page.
    fn copy_visible(&mut self, leaf: &Page, mut map: MapReader<'_>) -> Result<()> {
        self.items.clear();
        for row in &mut self.rows {
            if map.mark(row.root.block)? != Mark::None {
                let start = self.items.len() as u16;
                self.items.extend_from_slice(leaf.item(row.slot.into()));
                row.item = start..self.items.len() as u16;
            }
        }
        Ok(())
    }

    /// Spares later scans the entry in `slot`, if the leaf is free and has not changed.
    #[inline(never)]
    fn mark_dead(&self, access: &Access, slot: u16) -> Result<()> {
        if let Some((tree, block, lsn)) = self.leaf
            && let Some(mut leaf) = access.pages(tree.file).pin(tree.page(block))?.try_write()
            && page_lsn(&leaf) == lsn
        {
            mark_dead(&mut leaf, slot.into());
        }
        Ok(())
    }
}
