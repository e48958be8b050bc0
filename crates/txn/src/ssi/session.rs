//! What transactions, the heap and the tree call.

use std::cell::Cell;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use plimsoll_base::sync::{AtomicBool, Mutex, Ordering};
use plimsoll_base::{BlockNo, Oid, Result, SessionId, WaitEvent, Waiter, Xid};
use plimsoll_memory::{Account, Charge, ChargedVec, KB, MB};
use plimsoll_slru::{Slru, SlruSession};
use smallvec::SmallVec;

use super::graph::{BYTES_PER_TRANSACTION, Graph, Signal, Standing, Tick};
use super::rules::pivot_failure;
use super::{Extent, Target};

/// What the serializable transactions of one database directory share.
pub struct Ssi {
    graph: CachePadded<Mutex<Graph>>,
    /// Whether any transaction is tracked. If none is, there are no locks either.
    in_use: AtomicBool,
    /// By transaction number: the `earliest_out` of a summarised writer, else zero.
    log: Slru,
    _charge: Charge,
}

impl Ssi {
    /// Charges a share of the limit on `fixed`: all that locks and conflicts will ever use.
    pub fn new(log: Slru, fixed: &Account) -> Result<Arc<Self>> {
        Self::with_memory(log, fixed, (fixed.budget().limit() / 128).clamp(512 * KB, 8 * MB))
    }

    pub(super) fn with_memory(log: Slru, fixed: &Account, bytes: usize) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            _charge: fixed.charge(bytes)?,
            graph: CachePadded::new(Mutex::new(Graph::new(bytes))),
            in_use: AtomicBool::new(false),
            log,
        }))
    }

    pub fn log(&self) -> &Slru {
        &self.log
    }

    /// Gives the locks on one leaf of an index also to another that takes over some of its keys:
    /// in a split, or when the leaf is deleted. The caller has `from` latched exclusively.
    #[inline]
    pub fn copy_page_locks(&self, index: Oid, from: BlockNo, to: BlockNo) {
        if self.in_use.load(Ordering::Acquire) {
            let locks = &mut self.graph.lock().locks;
            for owner in locks.owners(Target::page(index, from)).to_vec() {
                locks.acquire(owner, Target::page(index, to));
            }
            while locks.is_full() && locks.coarsen_largest_owner() {}
        }
    }

    /// Locks all of `table` for whoever has read any of `relation`, which is the table or one of
    /// its indexes, and whose pages are about to be dropped or replaced.
    pub fn widen_locks(&self, relation: Oid, table: Oid) {
        if self.in_use.load(Ordering::Acquire) {
            let locks = &mut self.graph.lock().locks;
            for owner in locks.readers_within(relation).collect::<Vec<_>>() {
                locks.acquire(owner, Target::whole(table));
            }
            while locks.is_full() && locks.coarsen_largest_owner() {}
        }
    }

    /// The sessions that `session` waits for to get a safe snapshot.
    pub fn safe_snapshot_blockers(&self, session: SessionId) -> Vec<SessionId> {
        self.graph.lock().safe_snapshot_blockers(session)
    }

    /// Every predicate lock, with the session that took it unless that has been forgotten.
    pub fn list(&self, account: &Account) -> Result<ChargedVec<(Target, Option<SessionId>)>> {
        let (mut list, mut count) = (ChargedVec::new(account), 0);
        loop {
            let room = list.reserve(count + count / 8)?;
            let graph = self.graph.lock();
            count = graph.locks.len();
            if count <= room.capacity() {
                let session = |owner| (owner != Tick::SUMMARY).then(|| graph.nodes[&owner].session);
                room.extend(graph.locks.all().map(|(target, owner)| (target, session(owner))));
                return Ok(list);
            }
        }
    }
}

/// One session's part. Every hook does nothing unless its transaction is serializable.
pub struct Serializable {
    shared: Arc<Ssi>,
    signal: Arc<Signal>,
    cache: SlruSession,
    id: Cell<Option<Tick>>,
    /// Recent locks on pages or whole relations, which spare a visit to the graph.
    recent: [Cell<Option<Target>>; 2],
    _charge: Charge,
}

impl Serializable {
    pub fn new(shared: &Arc<Ssi>, waiter: &Arc<Waiter>, account: &Account) -> Result<Self> {
        Ok(Self {
            _charge: account.charge(2 * BYTES_PER_TRANSACTION)?,
            shared: shared.clone(),
            signal: Arc::new(Signal::new(waiter.clone())),
            cache: SlruSession::new(waiter.clone()),
            id: Cell::new(None),
            recent: Default::default(),
        })
    }

    pub fn shared(&self) -> &Ssi {
        &self.shared
    }

    /// Makes the transaction serializable, on a snapshot from `take_snapshot`. One that is
    /// read-only and `deferrable` waits for a snapshot on which it can neither fail nor harm.
    pub fn begin<S>(
        &self,
        read_only: bool,
        deferrable: bool,
        mut take_snapshot: impl FnMut() -> Result<S>,
    ) -> Result<S> {
        loop {
            let attempt = self.try_begin(read_only, read_only && deferrable, &mut take_snapshot);
            match attempt.inspect_err(|_| self.end(false))? {
                Some(snapshot) => return Ok(snapshot),
                None => self.end(false),
            }
        }
    }

    fn try_begin<S>(
        &self,
        read_only: bool,
        deferred: bool,
        take_snapshot: impl FnOnce() -> Result<S>,
    ) -> Result<Option<S>> {
        let mut graph = self.shared.graph.lock();
        graph.make_room(&self.shared.log, &self.cache)?;
        if graph.is_idle() {
            self.shared.in_use.store(true, Ordering::Release);
        }
        let id = graph.start(&self.signal, read_only, deferred);
        drop(graph);
        self.id.set(Some(id));
        self.recent.iter().for_each(|lock| lock.set(None));
        // Taking a snapshot may charge memory, so it is bracketed instead of done under the mutex.
        let snapshot = take_snapshot()?;
        self.shared.graph.lock().took_snapshot(id);
        while deferred && self.signal.is(Standing::Tracked) {
            self.signal.waiter.sleep(WaitEvent::SafeSnapshot, None)?;
        }
        Ok((!deferred || self.signal.is(Standing::Untracked)).then_some(snapshot))
    }

    /// Whether reads and writes of `relation` must be reported.
    #[inline]
    pub fn tracks(&self, relation: Oid) -> bool {
        self.id.get().is_some()
            && relation >= Oid::FIRST_USER
            && !self.signal.is(Standing::Untracked)
    }

    fn with_graph(&self, work: impl FnOnce(&mut Graph, Tick) -> Result<()>) -> Result<()> {
        let mut graph = self.shared.graph.lock();
        match self.id.get().filter(|id| graph.nodes.contains_key(id)) {
            Some(id) => work(&mut graph, id),
            None => Ok(()),
        }
    }

    /// Records that the transaction has read `target`, and that it would have seen any row there.
    #[inline]
    pub fn lock(&self, target: Target) -> Result<()> {
        if self.tracks(target.relation) { self.lock_tracked(target) } else { Ok(()) }
    }

    fn lock_tracked(&self, target: Target) -> Result<()> {
        let covers =
            |held: Target| held.relation == target.relation && held.extent.covers(target.extent);
        if self.recent.iter().any(|held| held.get().is_some_and(covers)) {
            return Ok(());
        }
        self.with_graph(|graph, id| {
            let held = graph.locks.acquire(id, target);
            if !matches!(held.extent, Extent::Row(_)) {
                self.recent[1].set(self.recent[0].replace(Some(held)));
            }
            graph.make_room(&self.shared.log, &self.cache)
        })
    }

    /// Call for each row version that a tracked read looks at, visible or not. `unseen_writer` is
    /// the top-level transaction that made or removed it, if the snapshot does not show that.
    pub fn read_row(&self, unseen_writer: Option<Xid>) -> Result<()> {
        if self.signal.is(Standing::Doomed) {
            return Err(pivot_failure("conflict out checking"));
        }
        let Some(xid) = unseen_writer else { return Ok(()) };
        self.with_graph(|graph, id| {
            graph.make_room(&self.shared.log, &self.cache)?;
            if let Some(&writer) = graph.by_xid.get(&xid) {
                return graph.read_past(id, writer);
            }
            match self.shared.log.get(&self.cache, xid.number())? {
                0 => Ok(()),
                earliest_out => graph.read_past_summarised(id, xid, Tick(earliest_out)),
            }
        })
    }

    /// Call before transaction `top` changes a row, adds a key to a leaf, or adds a row to a table.
    /// `for_good` says that no savepoint can undo the change.
    #[inline]
    pub fn write(&self, target: Target, top: Xid, for_good: bool) -> Result<()> {
        if !self.tracks(target.relation) {
            return Ok(());
        }
        self.write_tracked(top, |graph, id| {
            // The row's write lock now keeps other writers away.
            if for_good && matches!(target.extent, Extent::Row(_)) {
                graph.locks.release(id, target);
            }
            graph.locks.readers_of(target).filter(|&reader| graph.overlaps(reader, id)).collect()
        })
    }

    /// Call before transaction `top` empties or drops `table`.
    pub fn write_all(&self, table: Oid, top: Xid) -> Result<()> {
        if !self.tracks(table) {
            return Ok(());
        }
        self.write_tracked(top, |graph, id| {
            graph.locks.readers_within(table).filter(|&reader| graph.overlaps(reader, id)).collect()
        })
    }

    fn write_tracked(
        &self,
        top: Xid,
        readers: impl FnOnce(&mut Graph, Tick) -> SmallVec<[Tick; 8]>,
    ) -> Result<()> {
        self.with_graph(|graph, id| {
            graph.make_room(&self.shared.log, &self.cache)?;
            let me = graph.node(id);
            if me.is_doomed() {
                return Err(pivot_failure("conflict in checking"));
            }
            if me.xid.replace(top).is_none() {
                graph.by_xid.insert(top, id);
            }
            readers(graph, id).into_iter().try_for_each(|reader| graph.add_conflict(reader, id, id))
        })
    }

    /// The last thing that may fail before the commit is logged.
    #[inline]
    pub fn prepare_commit(&self) -> Result<()> {
        self.id.get().map_or(Ok(()), |id| self.shared.graph.lock().prepare(id))
    }

    /// Call once the transaction's outcome is visible.
    #[inline]
    pub fn end(&self, committed: bool) {
        if let Some(id) = self.id.take() {
            let mut graph = self.shared.graph.lock();
            graph.finish(id, committed);
            if graph.is_idle() {
                self.shared.in_use.store(false, Ordering::Release);
            }
        }
    }
}

impl Drop for Serializable {
    fn drop(&mut self) {
        self.end(false);
    }
}
