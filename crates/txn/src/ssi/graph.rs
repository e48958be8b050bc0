//! The serializable transactions that still matter, from their start until nothing overlaps them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::{AtomicU8, Ordering};
use plimsoll_base::{Lsn, Result, SessionId, Waiter, Xid};
use plimsoll_slru::{Slru, SlruSession};
use smallvec::SmallVec;

use super::locks::Locks;

/// What each thing costs, with the slack of the tables that hold it.
const BYTES_PER_LOCK: usize = 192;
pub(super) const BYTES_PER_TRANSACTION: usize = 640;
const BYTES_PER_CONFLICT: usize = 32;

/// A moment in the order of starts, snapshots and commits. A transaction is named by its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tick(pub u64);

impl Tick {
    /// Owns the locks of every summarised transaction.
    pub const SUMMARY: Self = Self(0);
    /// Before anything happened.
    pub const LONG_AGO: Self = Self(1);
    /// When something happens that has not happened.
    pub const NEVER: Self = Self(u64::MAX);
}

/// Where a session's transaction stands, for the session to read without the mutex.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Not serializable, or on a snapshot that can be part of no anomaly.
    Untracked,
    Tracked,
    /// Tracked and read-only, on a snapshot that can no longer prove safe.
    Unsafe,
    /// Must fail at its next read, write or commit.
    Doomed,
}

#[repr(align(128))]
pub(super) struct Signal {
    standing: AtomicU8,
    pub waiter: Arc<Waiter>,
}

impl Signal {
    pub fn new(waiter: Arc<Waiter>) -> Self {
        Self { standing: AtomicU8::new(Standing::Untracked as u8), waiter }
    }

    #[inline]
    pub fn is(&self, standing: Standing) -> bool {
        self.standing.load(Ordering::Acquire) == standing as u8
    }

    pub fn set(&self, standing: Standing) {
        self.standing.store(standing as u8, Ordering::Release);
    }
}

pub(super) struct Node {
    /// Present while the transaction runs.
    pub signal: Option<Arc<Signal>>,
    pub session: SessionId,
    /// Set by its first write.
    pub xid: Option<Xid>,
    /// Declared so, or committed without writing.
    pub read_only: bool,
    pub deferred: bool,
    /// No earlier than the snapshot was taken, as the start is no later.
    pub snapshot: Tick,
    /// When it passed its last check: before its commit is visible.
    pub prepared: Tick,
    /// After its commit became visible.
    pub committed: Tick,
    pub doomed: Tick,
    /// Those who read what this transaction writes.
    pub conflicts_in: SmallVec<[Tick; 2]>,
    /// Those who write what this transaction read.
    pub conflicts_out: SmallVec<[Tick; 2]>,
    pub summary_in: bool,
    pub summary_out: bool,
    /// Of those it had a conflict out to on committing, when the first was prepared.
    pub earliest_out: Tick,
}

impl Node {
    fn new(signal: Option<Arc<Signal>>, read_only: bool) -> Self {
        Self {
            session: signal.as_ref().map_or(SessionId(0), |signal| signal.waiter.session()),
            signal,
            xid: None,
            read_only,
            deferred: false,
            snapshot: Tick::NEVER,
            prepared: Tick::NEVER,
            committed: Tick::NEVER,
            doomed: Tick::NEVER,
            conflicts_in: SmallVec::new(),
            conflicts_out: SmallVec::new(),
            summary_in: false,
            summary_out: false,
            earliest_out: Tick::NEVER,
        }
    }

    pub fn is_prepared(&self) -> bool {
        self.prepared != Tick::NEVER
    }

    pub fn is_committed(&self) -> bool {
        self.committed != Tick::NEVER
    }

    pub fn is_doomed(&self) -> bool {
        self.doomed != Tick::NEVER
    }

    fn tell(&self, standing: Standing) {
        if let Some(signal) = &self.signal {
            signal.set(standing);
            if self.deferred {
                signal.waiter.wake();
            }
        }
    }
}

pub(super) struct Graph {
    clock: Tick,
    pub nodes: HashMap<Tick, Node>,
    pub by_xid: HashMap<Xid, Tick>,
    pub locks: Locks,
    /// Running and not declared read-only.
    writers: BTreeSet<Tick>,
    /// Running and declared read-only.
    readers: BTreeSet<Tick>,
    /// In commit order.
    finished: VecDeque<Tick>,
    /// How many of `finished`, from the front, have given up their locks.
    unlocked: usize,
    /// When a writer last committed with a conflict out.
    last_risky_commit: Tick,
    conflicts: usize,
    max_conflicts: usize,
    max_finished: usize,
}

impl Graph {
    pub fn new(bytes: usize) -> Self {
        let summary =
            Node { prepared: Tick::LONG_AGO, committed: Tick::LONG_AGO, ..Node::new(None, false) };
        Self {
            clock: Tick::LONG_AGO,
            nodes: HashMap::from_iter([(Tick::SUMMARY, summary)]),
            by_xid: HashMap::default(),
            locks: Locks::new(bytes / 2 / BYTES_PER_LOCK),
            writers: BTreeSet::new(),
            readers: BTreeSet::new(),
            finished: VecDeque::new(),
            unlocked: 0,
            last_risky_commit: Tick::LONG_AGO,
            conflicts: 0,
            max_conflicts: bytes / 4 / BYTES_PER_CONFLICT,
            max_finished: bytes / 4 / BYTES_PER_TRANSACTION,
        }
    }

    pub fn tick(&mut self) -> Tick {
        self.clock.0 += 1;
        self.clock
    }

    pub fn node(&mut self, id: Tick) -> &mut Node {
        self.nodes.get_mut(&id).expect("edges and locks go with their transaction")
    }

    pub fn is_idle(&self) -> bool {
        self.writers.is_empty() && self.readers.is_empty()
    }

    /// Enters a transaction that is about to take its snapshot.
    pub fn start(&mut self, signal: &Arc<Signal>, read_only: bool, deferred: bool) -> Tick {
        let id = self.tick();
        self.nodes.insert(id, Node { deferred, ..Node::new(Some(signal.clone()), read_only) });
        if read_only { &mut self.readers } else { &mut self.writers }.insert(id);
        signal.set(Standing::Tracked);
        id
    }

    pub fn took_snapshot(&mut self, id: Tick) {
        self.node(id).snapshot = self.tick();
        if self.node(id).read_only {
            // A writer that ended while the snapshot was being taken may be missing from it.
            if self.last_risky_commit > id {
                self.node(id).tell(Standing::Unsafe);
            }
            self.release_if_safe(id);
        }
    }

    /// The running writers that could still make a read-only transaction's snapshot unsafe.
    fn threats_to(&self, reader: Tick) -> impl Iterator<Item = &Node> {
        let snapshot = self.nodes[&reader].snapshot;
        let earlier = self.writers.range(..snapshot).map(|writer| &self.nodes[writer]);
        earlier.filter(move |writer| writer.doomed > snapshot)
    }

    fn is_undecided(&self, reader: Tick) -> bool {
        let node = &self.nodes[&reader];
        node.snapshot != Tick::NEVER
            && node.signal.as_ref().is_some_and(|signal| signal.is(Standing::Tracked))
    }

    fn release_if_safe(&mut self, reader: Tick) {
        if self.is_undecided(reader) && self.threats_to(reader).next().is_none() {
            self.remove(reader);
        }
    }

    /// The sessions that `session` waits for to get a safe snapshot.
    pub fn safe_snapshot_blockers(&self, session: SessionId) -> Vec<SessionId> {
        let waits = |&&id: &&Tick| {
            self.nodes[&id].session == session && self.nodes[&id].deferred && self.is_undecided(id)
        };
        let threats = self.readers.iter().filter(waits).flat_map(|&id| self.threats_to(id));
        threats.map(|writer| writer.session).collect()
    }

    pub fn doom(&mut self, id: Tick) {
        let now = self.tick();
        let node = self.node(id);
        node.doomed = node.doomed.min(now);
        node.tell(Standing::Doomed);
    }

    pub fn has_room_for_conflict(&self) -> bool {
        self.conflicts < self.max_conflicts
    }

    pub fn link(&mut self, reader: Tick, writer: Tick) {
        self.node(reader).conflicts_out.push(writer);
        self.node(writer).conflicts_in.push(reader);
        self.conflicts += 1;
    }

    fn unlink(&mut self, reader: Tick, writer: Tick) {
        let forget = |ids: &mut SmallVec<[Tick; 2]>, gone: Tick| {
            ids.retain(|id| *id != gone);
            if ids.len() < ids.capacity() / 2 {
                ids.shrink_to_fit();
            }
        };
        forget(&mut self.node(reader).conflicts_out, writer);
        forget(&mut self.node(writer).conflicts_in, reader);
        self.conflicts -= 1;
    }

    /// Ends a transaction, unless its snapshot proved safe and it is gone already.
    pub fn finish(&mut self, id: Tick, committed: bool) {
        let Some(node) = self.nodes.get(&id) else { return };
        let was_writer = !node.read_only;
        let mut earliest_out = Tick::NEVER;
        if committed {
            earliest_out = self.commit(id);
        } else {
            self.remove(id);
        }
        if was_writer && !self.readers.is_empty() {
            for reader in self.readers.iter().copied().collect::<Vec<_>>() {
                if self.is_undecided(reader) && earliest_out <= self.nodes[&reader].snapshot {
                    self.nodes[&reader].tell(Standing::Unsafe);
                }
                self.release_if_safe(reader);
            }
        }
        self.forget_the_past();
    }

    /// Returns the transaction's `earliest_out`.
    fn commit(&mut self, id: Tick) -> Tick {
        let (now, node) = (self.tick(), &self.nodes[&id]);
        let (conflicts_in, conflicts_out) = (node.conflicts_in.clone(), node.conflicts_out.clone());
        let prepared = conflicts_out.iter().map(|writer| self.nodes[writer].prepared);
        let earliest_out = (prepared.chain(node.summary_out.then_some(Tick::LONG_AGO)).min())
            .filter(|_| node.xid.is_some())
            .unwrap_or(Tick::NEVER);
        if earliest_out != Tick::NEVER {
            self.last_risky_commit = now;
        }
        self.leave_running(id);
        let node = self.node(id);
        (node.committed, node.earliest_out, node.read_only) =
            (now, earliest_out, node.xid.is_none());
        self.finished.push_back(id);

        // Whatever these conflicts could still tell is now in `earliest_out`.
        for writer in conflicts_out {
            if self.nodes[&writer].is_committed() {
                self.unlink(id, writer);
            }
        }
        for reader in conflicts_in {
            if self.nodes[&reader].is_committed() || self.nodes[&reader].read_only {
                self.unlink(reader, id);
            }
        }
        earliest_out
    }

    fn leave_running(&mut self, id: Tick) {
        _ = self.writers.remove(&id) || self.readers.remove(&id);
        let node = self.node(id);
        node.tell(Standing::Untracked);
        node.signal = None;
    }

    fn remove(&mut self, id: Tick) {
        self.leave_running(id);
        self.locks.release_all(id);
        for writer in std::mem::take(&mut self.node(id).conflicts_out) {
            self.unlink(id, writer);
        }
        for reader in std::mem::take(&mut self.node(id).conflicts_in) {
            self.unlink(reader, id);
        }
        if let Some(xid) = self.nodes.remove(&id).and_then(|node| node.xid) {
            self.by_xid.remove(&xid);
        }
    }

    fn remove_oldest_finished(&mut self) {
        if let Some(id) = self.finished.pop_front() {
            self.unlocked = self.unlocked.saturating_sub(1);
            self.remove(id);
        }
    }

    /// P1. Only a writer can run into a lock; a reader can still run into a transaction's writes.
    fn forget_the_past(&mut self) {
        let first_writer = self.writers.first().copied().unwrap_or(Tick::NEVER);
        let first = self.readers.first().map_or(first_writer, |&reader| reader.min(first_writer));
        while self.finished.front().is_some_and(|id| self.nodes[id].committed < first) {
            self.remove_oldest_finished();
        }
        while let Some(&id) = self.finished.get(self.unlocked)
            && self.nodes[&id].committed < first_writer
        {
            self.locks.release_all(id);
            self.unlocked += 1;
        }
        if self.nodes[&Tick::SUMMARY].committed < first_writer {
            self.locks.release_all(Tick::SUMMARY);
        }
    }

    /// P3. Callers hold no id of a committed transaction across this.
    pub fn make_room(&mut self, log: &Slru, session: &SlruSession) -> Result<()> {
        while let Some(&oldest) = self.finished.front()
            && (self.finished.len() > self.max_finished
                || self.conflicts > self.max_conflicts / 2
                || self.locks.is_full())
        {
            self.summarise(oldest, log, session)?;
        }
        while self.locks.is_full() && self.locks.coarsen_largest_owner() {}
        Ok(())
    }

    fn summarise(&mut self, oldest: Tick, log: &Slru, session: &SlruSession) -> Result<()> {
        let node = &self.nodes[&oldest];
        if let Some(xid) = node.xid {
            log.update(session, xid.number(), Lsn::ZERO, |_| node.earliest_out.0)?;
        }
        let (readers, writers) = (node.conflicts_in.clone(), node.conflicts_out.clone());
        self.node(Tick::SUMMARY).committed = self.nodes[&oldest].committed;
        readers.into_iter().for_each(|reader| self.node(reader).summary_out = true);
        writers.into_iter().for_each(|writer| self.node(writer).summary_in = true);
        self.locks.hand_over(oldest, |locks, target| _ = locks.acquire(Tick::SUMMARY, target));
        self.remove_oldest_finished();
        Ok(())
    }
}
