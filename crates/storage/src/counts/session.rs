//! One session's side of the counts. Its changes to rows count once their outcome is known.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use plimsoll_base::sync::Ordering;
use plimsoll_base::{Oid, Result, clock};
use plimsoll_memory::{Account, Charge, ChargedVec, KB};

use super::{Count, RelationCounts, Tally};
use crate::access::Access;

/// With more tallies than this, a session hands them all in and starts again.
const MOST_TALLIES: usize = 128;
/// A tally, its reference counts, and its places in two lists.
const TALLY_BYTES: usize = size_of::<Tally>() + align_of::<Tally>() + 48;
/// What is undone in deeper savepoints is counted as if it had been kept.
const DEEPEST: usize = 128;

/// What a transaction or a savepoint has done to one table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Changes {
    pub(crate) inserted: i64,
    pub(crate) updated: i64,
    pub(crate) deleted: i64,
    pub(crate) hot: i64,
    pub(crate) moved: i64,
    pub(crate) chunks_added: i64,
    pub(crate) chunks_deleted: i64,
}

impl Changes {
    pub(crate) const NONE: Self = Self {
        inserted: 0,
        updated: 0,
        deleted: 0,
        hot: 0,
        moved: 0,
        chunks_added: 0,
        chunks_deleted: 0,
    };

    #[inline]
    fn add(&mut self, more: Self) {
        self.inserted += more.inserted;
        self.updated += more.updated;
        self.deleted += more.deleted;
        self.hot += more.hot;
        self.moved += more.moved;
        self.chunks_added += more.chunks_added;
        self.chunks_deleted += more.chunks_deleted;
    }

    fn live(&self) -> i64 {
        self.inserted - self.deleted
    }

    fn dead(&self) -> i64 {
        self.updated + self.deleted
    }

    #[inline]
    fn count_in(&self, tally: &Tally, kept: bool) {
        tally.add(Count::Inserted, self.inserted);
        tally.add(Count::Updated, self.updated);
        tally.add(Count::Deleted, self.deleted);
        tally.add(Count::HotUpdated, self.hot);
        tally.add(Count::MovedUpdated, self.moved);
        tally.add(Count::InsertedSinceVacuum, self.inserted);
        if kept {
            tally.add(Count::Live, self.live());
            tally.add(Count::Dead, self.dead());
            tally.add(Count::DeadChunks, self.chunks_deleted);
            tally.add(Count::ChangedSinceAnalyze, self.inserted + self.dead());
        } else {
            tally.add(Count::Dead, self.inserted + self.updated);
            tally.add(Count::DeadChunks, self.chunks_added);
        }
    }
}

/// What happens to a relation's counts if the work is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Stays,
    /// It got a new file, after which there were these changes.
    Emptied {
        live: i64,
        dead: i64,
    },
    Dropped,
}

#[derive(Clone, Copy)]
struct Pending {
    depth: usize,
    relation: Oid,
    changes: Changes,
    ending: Ending,
}

impl Pending {
    #[inline]
    fn add(&mut self, changes: Changes) {
        self.changes.add(changes);
        if let Ending::Emptied { live, dead } = &mut self.ending {
            (*live, *dead) = (*live + changes.live(), *dead + changes.dead());
        }
    }
}

type Tallies = Vec<(Oid, Arc<Tally>)>;

pub(crate) struct SessionCounter {
    all: Arc<RelationCounts>,
    /// By relation.
    tallies: RefCell<(Tallies, Charge)>,
    /// By depth, and then by relation.
    pending: RefCell<ChargedVec<Pending>>,
    /// The place in `pending` that was last prepared.
    expected: Cell<usize>,
}

impl SessionCounter {
    pub(crate) fn new(all: &Arc<RelationCounts>, account: &Account) -> Self {
        Self {
            all: all.clone(),
            tallies: RefCell::new((Vec::new(), Charge::new(account))),
            pending: RefCell::new(ChargedVec::new(account)),
            expected: Cell::new(0),
        }
    }

    #[inline]
    fn with_tally(&self, relation: Oid, count: impl FnOnce(&Tally)) -> bool {
        let tallies = &self.tallies.borrow().0;
        tallies.binary_search_by_key(&relation, |it| it.0).map(|at| count(&tallies[at].1)).is_ok()
    }

    /// Starts counting for a relation, if there is memory for that. Not under a latch.
    #[cold]
    fn enrol(&self, relation: Oid) {
        if self.tallies.borrow().0.len() >= MOST_TALLIES {
            self.hand_in();
        }
        let (tallies, charge) = &mut *self.tallies.borrow_mut();
        let account = charge.account().clone();
        if account.if_at_hand(|| charge.resize((tallies.len() + 1) * TALLY_BYTES)) {
            let tally = Arc::<Tally>::default();
            if self.all.with_entry(relation, |entry| entry.tallies.push(tally.clone())) {
                tallies.insert(tallies.partition_point(|it| it.0 < relation), (relation, tally));
            }
        }
    }

    fn hand_in(&self) {
        let mut entries = self.all.entries.lock();
        for (relation, tally) in self.tallies.borrow_mut().0.drain(..) {
            if let Some(entry) = entries.get_mut(&relation) {
                entry.tallies.retain(|other| !Arc::ptr_eq(other, &tally));
                entry.tallies.shrink_to(2 * entry.tallies.len());
                entry.base.add(&tally);
            }
        }
    }

    /// Counts at once, for a relation that the session has scanned or changed lately.
    #[inline]
    pub(crate) fn add(&self, relation: Oid, count: Count, amount: i64) {
        self.with_tally(relation, |tally| tally.add(count, amount));
    }

    #[inline]
    pub(crate) fn count_entry(&self, index: Oid, fetched: bool) {
        self.with_tally(index, |tally| {
            tally.add(Count::Read, 1);
            tally.add(Count::Fetched, fetched.into());
        });
    }

    /// Counts changes to the table last given to [`Access::expect_changes`].
    #[inline]
    pub(crate) fn change(&self, table: Oid, changes: Changes) {
        let pending = &mut self.pending.borrow_mut()[self.expected.get()];
        debug_assert_eq!(pending.relation, table);
        pending.add(changes);
    }

    #[inline]
    fn prepare(&self, relation: Oid, depth: usize) -> Result<()> {
        let (pending, depth) = (&mut *self.pending.borrow_mut(), depth.min(DEEPEST));
        let found = pending.binary_search_by_key(&(depth, relation), |it| (it.depth, it.relation));
        self.expected.set(found.unwrap_or_else(|place| place));
        let Err(place) = found else { return Ok(()) };
        pending.insert(
            place,
            Pending { depth, relation, changes: Changes::NONE, ending: Ending::Stays },
        )
    }

    /// Hands the work of a released savepoint to the one at `depth`.
    pub(crate) fn release_to(&self, depth: usize) {
        let pending = &mut *self.pending.borrow_mut();
        let inner = pending.partition_point(|it| it.depth <= depth);
        let outer = pending.partition_point(|it| it.depth < depth);
        if inner == pending.len() {
            return;
        }
        pending[outer..].sort_unstable_by_key(|it| (it.relation, it.depth));
        let mut kept = outer;
        for place in outer..pending.len() {
            let next = pending[place];
            if kept > outer && pending[kept - 1].relation == next.relation {
                let earlier = &mut pending[kept - 1];
                earlier.add(next.changes);
                earlier.ending =
                    if next.ending == Ending::Stays { earlier.ending } else { next.ending };
            } else {
                pending[kept] = Pending { depth, ..next };
                kept += 1;
            }
        }
        pending.truncate(kept);
    }

    /// Counts the work at `depth` and deeper, which was `kept` or undone. It charges no memory.
    #[inline]
    pub(crate) fn settle(&self, depth: usize, kept: bool) {
        let pending = &mut *self.pending.borrow_mut();
        if pending.is_empty() {
            return;
        }
        for it in pending.drain(pending.partition_point(|it| it.depth < depth)..) {
            let counted = self.with_tally(it.relation, |tally| it.changes.count_in(tally, kept));
            if !counted || (kept && it.ending != Ending::Stays) {
                self.settle_shared(&it, counted, kept);
            }
        }
        if depth == 0 {
            pending.reset(KB);
        }
    }

    #[cold]
    fn settle_shared(&self, it: &Pending, counted: bool, kept: bool) {
        if kept && it.ending == Ending::Dropped {
            self.tallies.borrow_mut().0.retain(|tally| tally.0 != it.relation);
            return self.all.forget(it.relation);
        }
        let mut entries = self.all.entries.lock();
        let Some(entry) = entries.get_mut(&it.relation) else { return };
        if !counted {
            let tally = Tally::default();
            it.changes.count_in(&tally, kept);
            entry.base.add(&tally);
        }
        if let (true, Ending::Emptied { live, dead }) = (kept, it.ending) {
            entry.revise(|reading| {
                (reading[Count::Live], reading[Count::Dead]) = (live, dead);
                reading[Count::DeadChunks] = 0;
                reading[Count::InsertedSinceVacuum] = it.changes.inserted.min(live + dead);
            });
        }
    }
}

impl Drop for SessionCounter {
    fn drop(&mut self) {
        self.hand_in();
    }
}

impl Access {
    /// Not under a latch.
    #[inline]
    pub(crate) fn count_scan(&self, relation: Oid) {
        let count = |tally: &Tally| {
            tally.add(Count::Scans, 1);
            tally.0[Count::LastScan as usize].store(clock::coarse_timestamp(), Ordering::Relaxed);
        };
        if !self.counter.with_tally(relation, count) {
            self.counter.enrol(relation);
            self.counter.with_tally(relation, count);
        }
    }

    /// Makes room to count changes to `table`, which can then be done under a latch.
    #[inline]
    pub(crate) fn expect_changes(&self, table: Oid) -> Result<()> {
        if !self.counter.with_tally(table, |_| ()) {
            self.counter.enrol(table);
        }
        self.counter.prepare(table, self.txn().savepoint_depth())
    }

    fn end_counts(&self, relation: Oid, ending: Ending) -> Result<()> {
        self.counter.prepare(relation, self.txn().savepoint_depth())?;
        self.counter.pending.borrow_mut()[self.counter.expected.get()].ending = ending;
        Ok(())
    }

    /// Says that a table has a new file, with these rows, if the transaction commits.
    pub fn count_new_file(&self, table: Oid, live: u64, dead: u64) -> Result<()> {
        self.expect_changes(table)?;
        self.end_counts(table, Ending::Emptied { live: live as i64, dead: dead as i64 })
    }

    /// Forgets a relation's counts if the transaction commits.
    pub fn count_drop(&self, relation: Oid) -> Result<()> {
        self.end_counts(relation, Ending::Dropped)
    }

    /// How many live and dead rows a commit would add to the counts of `table`.
    pub fn uncounted_rows(&self, table: Oid) -> (i64, i64) {
        let pending = self.counter.pending.borrow();
        let own = pending.iter().filter(|it| it.relation == table);
        own.fold((0, 0), |(live, dead), it| (live + it.changes.live(), dead + it.changes.dead()))
    }
}
