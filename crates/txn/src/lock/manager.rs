//! The lock state that sessions share.

use std::hash::BuildHasher;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use foldhash::fast::FixedState;
use plimsoll_base::hash::{HashMap, HashSet};
use plimsoll_base::sync::{AtomicBool, AtomicU32, Mutex, MutexGuard, Ordering, RwLock, fence};
use plimsoll_base::{Error, Oid, Result, SessionId, Waiter, Xid, clock};
use plimsoll_memory::{Account, Budget, ChargedVec, Consumer};
use smallvec::SmallVec;

use super::deadlock::{self, Edge};
use super::queue::{Lock, Verdict};
use super::slot::{Awaited, Slot};
use super::{LockMode, LockTag, Locker};

const PARTITIONS: usize = 16;
const STRONG_COUNTERS: usize = 1024;
/// A partition keeps room for this many locks even while it has none.
const IDLE_CAPACITY: usize = 16;

type Partition = HashMap<LockTag, Lock>;

pub struct LockManager {
    partitions: [CachePadded<Mutex<Partition>>; PARTITIONS],
    /// Strong locks held or wanted, on all the relations that map to each counter.
    strong: Box<[AtomicU32; STRONG_COUNTERS]>,
    slots: CachePadded<RwLock<Vec<Arc<Slot>>>>,
    account: Account,
}

/// A lock that a session holds or waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockInfo {
    pub tag: LockTag,
    pub mode: LockMode,
    pub session: SessionId,
    /// The session's database.
    pub database: Oid,
    /// A `timestamptz`; `None` for a lock that is granted.
    pub waiting_since: Option<i64>,
    pub fast_path: bool,
}

/// Sessions whose wait has ended. Waking is a system call, so it is put off until this is dropped,
/// after the partition's guard.
#[derive(Default)]
struct Resumed(SmallVec<[Arc<Slot>; 4]>);

impl Drop for Resumed {
    fn drop(&mut self) {
        self.0.iter().for_each(|slot| slot.waiter.wake());
    }
}

/// Every partition, locked: no wait can begin or end.
pub(super) struct Frozen<'a>([MutexGuard<'a, Partition>; PARTITIONS]);

impl Frozen<'_> {
    pub fn get(&self, tag: LockTag) -> Option<&Lock> {
        self.0[partition_of(tag)].get(&tag)
    }

    pub fn get_mut(&mut self, tag: LockTag) -> Option<&mut Lock> {
        self.0[partition_of(tag)].get_mut(&tag)
    }
}

fn partition_of(tag: LockTag) -> usize {
    FixedState::default().hash_one(tag) as usize % PARTITIONS
}

impl LockManager {
    pub fn new(budget: &Arc<Budget>) -> Arc<Self> {
        Arc::new(Self {
            partitions: Default::default(),
            strong: Box::new(std::array::from_fn(|_| AtomicU32::new(0))),
            slots: CachePadded::default(),
            account: Account::new(budget, Consumer::Sessions),
        })
    }

    /// Admits a session, whose locks are charged on `account`.
    pub fn locker(self: &Arc<Self>, waiter: Arc<Waiter>, account: &Account) -> Result<Locker> {
        let slot = Arc::new(Slot::new(waiter));
        let locker = Locker::new(self.clone(), slot.clone(), account)?;
        self.slots.write().push(slot);
        Ok(locker)
    }

    pub(super) fn dismiss(&self, slot: &Slot) {
        self.slots.write().retain(|other| !other.is(slot));
    }

    fn partition(&self, tag: LockTag) -> MutexGuard<'_, Partition> {
        self.partitions[partition_of(tag)].lock()
    }

    fn freeze(&self) -> Frozen<'_> {
        Frozen(std::array::from_fn(|index| self.partitions[index].lock()))
    }

    #[inline]
    fn strong_counter(&self, relation: Oid) -> &AtomicU32 {
        &self.strong[relation.0 as usize % STRONG_COUNTERS]
    }

    /// Takes a weak relation lock in the session's own slot, if L2 allows.
    #[inline]
    pub(super) fn lock_in_slot(&self, slot: &Slot, tag: LockTag, mode: LockMode) -> bool {
        let LockTag::Relation(relation) = tag else { return false };
        mode.is_weak() && {
            // A strong locker counts itself and then takes this mutex, so one of us sees the other.
            let mut weak = slot.weak.lock();
            self.strong_counter(relation).load(Ordering::Acquire) == 0 && weak.add(relation, mode)
        }
    }

    /// L2.
    fn announce_strong(&self, tag: LockTag, mode: LockMode) {
        let (LockTag::Relation(relation), true) = (tag, mode.is_strong()) else { return };
        self.strong_counter(relation).fetch_add(1, Ordering::AcqRel);
        for slot in self.slots.read().iter() {
            let mut weak = slot.weak.lock();
            if let Some(modes) = weak.take(relation) {
                let mut partition = self.partition(tag);
                let lock = partition.entry(tag).or_default();
                modes.iter().for_each(|mode| lock.grant(slot, mode));
            }
        }
    }

    fn retract_strong(&self, tag: LockTag, mode: LockMode) {
        if let (LockTag::Relation(relation), true) = (tag, mode.is_strong()) {
            self.strong_counter(relation).fetch_sub(1, Ordering::AcqRel);
        }
    }

    /// Asks the table for a lock, and says whether it was granted. If not, and `wait` is set, the
    /// session is left in the queue.
    pub(super) fn request(
        &self,
        slot: &Arc<Slot>,
        tag: LockTag,
        mode: LockMode,
        wait: bool,
    ) -> Result<bool> {
        self.announce_strong(tag, mode);
        let mut partition = self.partition(tag);
        let lock = partition.entry(tag).or_default();
        let refusal = match lock.judge(slot, mode) {
            Verdict::Grant => {
                lock.grant(slot, mode);
                return Ok(true);
            }
            Verdict::Wait(place) if wait => {
                lock.queue.insert(place, (slot.clone(), mode));
                let since = clock::timestamp();
                *slot.awaited.lock() =
                    Some(Awaited { tag, shown: tag, mode, since, blocked: true });
                return Ok(false);
            }
            Verdict::Deadlock(place) if wait => {
                let (other, wanted) = &lock.queue[place];
                let edge = |waiter, mode, blocker| Edge::new(waiter, tag, mode, blocker);
                Err(deadlock::error(&[edge(slot, mode, other), edge(other, *wanted, slot)]))
            }
            Verdict::Wait(_) | Verdict::Deadlock(_) => Ok(false),
        };
        self.retract_strong(tag, mode);
        refusal
    }

    #[inline]
    pub(super) fn release(&self, slot: &Slot, tag: LockTag, mode: LockMode) {
        if let LockTag::Relation(relation) = tag
            && mode.is_weak()
            && slot.weak.lock().remove(relation, mode)
        {
            return;
        }
        self.change(tag, |lock| lock.release(slot, mode));
        self.retract_strong(tag, mode);
    }

    /// Takes a session that gives up out of its queue. False if its wait had ended after all.
    pub(super) fn leave_queue(&self, slot: &Slot) -> bool {
        let Some(Awaited { tag, mode, .. }) = *slot.awaited.lock() else { return false };
        let mut left = false;
        self.change(tag, |lock| {
            left = slot.awaited.lock().take().is_some();
            lock.queue.retain(|(waiter, _)| !waiter.is(slot));
            if tag.is_transaction() && lock.queue.is_empty() {
                lock.holders.clear();
            }
        });
        if left {
            self.retract_strong(tag, mode);
        }
        left
    }

    /// Changes a lock if it is in the table, and lets in whoever that unblocks.
    fn change(&self, tag: LockTag, change: impl FnOnce(&mut Lock)) {
        let mut resumed = Resumed::default();
        let mut partition = self.partition(tag);
        let Some(lock) = partition.get_mut(&tag) else { return };
        change(lock);
        lock.grant_waiting(|slot| resumed.0.push(slot));
        if lock.is_unused() {
            partition.remove(&tag);
            if partition.capacity() > 4 * partition.len().max(IDLE_CAPACITY) {
                partition.shrink_to(IDLE_CAPACITY);
            }
        }
    }

    /// Puts a session in the queue of transaction `top`, not yet as blocked. False if no session
    /// runs that transaction.
    pub(super) fn queue_for_transaction(&self, slot: &Arc<Slot>, top: Xid, shown: Xid) -> bool {
        let runs_it = |slot: &Slot| slot.transaction.load(Ordering::SeqCst) == top.to_bits();
        let Some(holder) = self.slots.read().iter().find(|slot| runs_it(slot)).cloned() else {
            return false;
        };
        let (tag, mode) = (LockTag::Transaction(top), LockMode::Share);
        let (shown, since) = (LockTag::Transaction(shown), clock::timestamp());
        let mut partition = self.partition(tag);
        // Pairs with the fence in `resume_transaction_waiters`: either the holder sees this flag,
        // or we see what it did before looking.
        holder.transaction_wanted.store(true, Ordering::SeqCst);
        fence(Ordering::SeqCst);
        if !runs_it(&holder) {
            return false;
        }
        let lock = partition.entry(tag).or_default();
        lock.grant(&holder, LockMode::Exclusive);
        lock.queue.push((slot.clone(), mode));
        *slot.awaited.lock() = Some(Awaited { tag, shown, mode, since, blocked: false });
        true
    }

    /// Empties the queue of the transaction that `holder` runs, or has just ended.
    #[inline]
    pub(super) fn resume_transaction_waiters(&self, holder: &Slot, top: Xid) {
        fence(Ordering::SeqCst);
        if holder.transaction_wanted.load(Ordering::SeqCst) {
            self.empty_queue(LockTag::Transaction(top), &holder.transaction_wanted);
        }
    }

    /// Puts a session in a queue that `holder` will empty, if it sees that it is `outlasted`.
    pub(super) fn queue_behind(&self, slot: &Arc<Slot>, holder: &Arc<Slot>, awaited: Awaited) {
        let mut partition = self.partition(awaited.tag);
        holder.outlasted.store(true, Ordering::SeqCst);
        let lock = partition.entry(awaited.tag).or_default();
        lock.grant(holder, LockMode::Exclusive);
        lock.queue.push((slot.clone(), awaited.mode));
        *slot.awaited.lock() = Some(awaited);
    }

    pub(super) fn slots(&self) -> Vec<Arc<Slot>> {
        self.slots.read().clone()
    }

    /// Also clears the flag by which its waiters had made themselves known.
    pub(super) fn empty_queue(&self, tag: LockTag, wanted: &AtomicBool) {
        let mut resumed = Resumed::default();
        let mut partition = self.partition(tag);
        wanted.store(false, Ordering::SeqCst);
        for (slot, _) in partition.remove(&tag).into_iter().flat_map(|lock| lock.queue) {
            *slot.awaited.lock() = None;
            resumed.0.push(slot);
        }
    }

    /// The error for a session whose wait is part of a cycle that no reordering of queues undoes.
    pub(super) fn check_deadlock(&self, slot: &Arc<Slot>) -> Option<Error> {
        let mut resumed = Resumed::default();
        let mut table = self.freeze();
        match deadlock::resolve(&mut table, slot) {
            Ok(reordered) => {
                for tag in reordered {
                    table.get_mut(tag)?.grant_waiting(|slot| resumed.0.push(slot));
                }
                None
            }
            Err(cycle) => {
                // The victim stops counting as blocked at once, so that its cycle has no second.
                slot.awaited.lock().as_mut()?.blocked = false;
                Some(deadlock::error(&cycle))
            }
        }
    }

    fn slot_of(&self, session: SessionId) -> Option<Arc<Slot>> {
        self.slots.read().iter().find(|slot| slot.session() == session).cloned()
    }

    /// The id of the transaction that `session` runs, if it has one.
    pub fn transaction_of(&self, session: SessionId) -> Option<Xid> {
        Xid::from_bits(self.slot_of(session)?.transaction.load(Ordering::Relaxed))
    }

    /// Whether anybody is queueing for `tag`.
    pub fn is_awaited(&self, tag: LockTag) -> bool {
        self.partition(tag).get(&tag).is_some_and(|lock| !lock.queue.is_empty())
    }

    /// Those who hold what `session` waits for, and those ahead of it who want a conflicting mode.
    pub fn blockers(&self, session: SessionId) -> Vec<SessionId> {
        let blockers = self.slot_of(session).and_then(|slot| {
            let tag = slot.blocked_on()?.tag;
            let partition = self.partition(tag);
            let mode = slot.blocked_on().filter(|awaited| awaited.tag == tag)?.mode;
            let lock = partition.get(&tag)?;
            let all = lock.blocking_holders(&slot, mode).chain(lock.blocking_waiters(&slot, mode));
            Some(all.map(|blocker| blocker.session()).collect::<Vec<_>>())
        });
        let mut distinct = HashSet::default();
        blockers.into_iter().flatten().filter(|&blocker| distinct.insert(blocker)).collect()
    }

    /// Whether a chain of waits leads from any of `sessions` to `blocker`. The links are read one
    /// at a time, so the chain may never have been whole.
    pub(super) fn any_waits_for(&self, sessions: &[SessionId], blocker: SessionId) -> bool {
        let (mut unvisited, mut seen) = (sessions.to_vec(), HashSet::default());
        while let Some(session) = unvisited.pop() {
            unvisited.extend(self.blockers(session).into_iter().filter(|&next| seen.insert(next)));
        }
        seen.contains(&blocker)
    }

    /// Every lock held or awaited, at one instant.
    pub fn list(&self) -> Result<ChargedVec<LockInfo>> {
        let mut list = ChargedVec::new(&self.account);
        let mut count = 0;
        // Charging is not allowed under the mutexes, so a list that proves too short is redone.
        loop {
            list.clear();
            let room = list.reserve(count + count / 8)?;
            count = 0;
            self.visit_locks(&mut |info| {
                count += 1;
                if room.len() < room.capacity() {
                    room.push(info);
                }
            });
            if count == list.len() {
                return Ok(list);
            }
        }
    }

    fn visit_locks(&self, visit: &mut dyn FnMut(LockInfo)) {
        let granted = |slot: &Slot, tag, mode| LockInfo {
            tag,
            mode,
            session: slot.session(),
            database: slot.database(),
            waiting_since: None,
            fast_path: false,
        };
        let slots = self.slots.read();
        let weak: Vec<_> = slots.iter().map(|slot| slot.weak.lock()).collect();
        let table = self.freeze();
        for (slot, weak) in slots.iter().zip(&weak) {
            for &(relation, modes) in weak.all() {
                for mode in modes.iter() {
                    let info = granted(slot, LockTag::Relation(relation), mode);
                    visit(LockInfo { fast_path: true, ..info });
                }
            }
            if let Some(xid) = Xid::from_bits(slot.transaction.load(Ordering::Relaxed)) {
                visit(granted(slot, LockTag::Transaction(xid), LockMode::Exclusive));
            }
            if let Some(Awaited { shown, mode, since, .. }) = slot.blocked_on() {
                visit(LockInfo { waiting_since: Some(since), ..granted(slot, shown, mode) });
            }
        }
        let locks = table.0.iter().flat_map(|partition| partition.iter());
        for (&tag, lock) in locks.filter(|(tag, _)| !tag.is_transaction()) {
            for (slot, modes) in &lock.holders {
                modes.iter().for_each(|mode| visit(granted(slot, tag, mode)));
            }
        }
    }
}
