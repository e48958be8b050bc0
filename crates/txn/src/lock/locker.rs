//! One session's locks: what it holds and for how long, and how it waits.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use hashbrown::hash_map::Entry;
use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::Ordering;
use plimsoll_base::{Error, Oid, Result, SessionId, SqlState, WaitEvent, Waiter, Xid};
use plimsoll_memory::{Account, Applicant, Charge};

use super::slot::Slot;
use super::{LockManager, LockMode, LockTag};

/// What a lock costs here and in the shared table, with the slack of both.
const BYTES_PER_LOCK: usize = 384;
/// Locks are paid for this many at a time, and the first lot stays paid.
const LOCKS_PER_CHARGE: usize = 16;

/// How soon to look again at a transaction that is running but that no session holds.
const UNHELD_TRANSACTION_PAUSE: Duration = Duration::from_millis(1);

/// How long a lock lasts unless it is unlocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockScope {
    /// Until the transaction ends, or rolls back to a savepoint from before the lock.
    Transaction,
    /// Until the session ends.
    Session,
}

type Key = (LockTag, LockMode);

/// Dropping it releases every lock.
pub struct Locker {
    manager: Arc<LockManager>,
    pub(super) slot: Arc<Slot>,
    held: RefCell<Held>,
    savepoints: Cell<usize>,
    pub(super) deadlock_timeout: Cell<Duration>,
    lock_timeout: Cell<Option<Duration>>,
}

struct Held {
    /// How often each lock was taken, by scope.
    counts: HashMap<Key, [u64; 2]>,
    /// The transaction's locks in the order first taken, each with the savepoint depth that owns
    /// it. Taking one again adds nothing: the earlier hold outlasts the later.
    in_transaction: Vec<(Key, usize)>,
    charge: Charge,
}

impl Held {
    #[inline]
    fn paid_for(&self) -> usize {
        self.charge.bytes() / BYTES_PER_LOCK
    }

    /// Drops up to `times` holds in `scope`. Says whether that left the lock with none at all.
    #[inline]
    fn forget(&mut self, key: Key, scope: LockScope, times: u64) -> bool {
        let Entry::Occupied(mut entry) = self.counts.entry(key) else { return false };
        let count = &mut entry.get_mut()[scope as usize];
        *count = count.saturating_sub(times);
        let unheld = *entry.get() == [0, 0];
        if unheld {
            entry.remove();
        }
        unheld
    }

    #[inline]
    fn give_back_memory(&mut self) {
        let needed = (self.counts.len() + 1).next_multiple_of(LOCKS_PER_CHARGE);
        if self.paid_for() >= 2 * needed {
            self.counts.shrink_to(needed);
            self.in_transaction.shrink_to(needed);
            self.charge.shrink((self.paid_for() - needed) * BYTES_PER_LOCK);
        }
    }
}

impl Locker {
    pub(super) fn new(
        manager: Arc<LockManager>,
        slot: Arc<Slot>,
        account: &Account,
    ) -> Result<Self> {
        let charge = account.charge(LOCKS_PER_CHARGE * BYTES_PER_LOCK)?;
        Ok(Self {
            manager,
            slot,
            held: RefCell::new(Held {
                counts: HashMap::default(),
                in_transaction: Vec::new(),
                charge,
            }),
            savepoints: Cell::new(0),
            deadlock_timeout: Cell::new(Duration::from_secs(1)),
            lock_timeout: Cell::new(None),
        })
    }

    pub fn manager(&self) -> &Arc<LockManager> {
        &self.manager
    }

    /// Names the session's database in messages and listings.
    pub fn set_database(&self, database: Oid) {
        self.slot.database.store(database.0, Ordering::Relaxed);
    }

    /// The settings `deadlock_timeout` and `lock_timeout`.
    pub fn set_timeouts(&self, deadlock: Duration, lock: Option<Duration>) {
        self.deadlock_timeout.set(deadlock);
        self.lock_timeout.set(lock);
    }

    /// Takes a lock, waiting if it must. Holds count: each needs its own [`unlock`](Self::unlock).
    #[inline]
    pub fn lock(&self, tag: LockTag, mode: LockMode, scope: LockScope) -> Result<()> {
        self.acquire((tag, mode), scope, true).map(drop)
    }

    /// Takes a lock only if that needs no wait, and says whether it did.
    pub fn try_lock(&self, tag: LockTag, mode: LockMode, scope: LockScope) -> Result<bool> {
        self.acquire((tag, mode), scope, false)
    }

    pub fn holds(&self, tag: LockTag, mode: LockMode) -> bool {
        self.held.borrow().counts.contains_key(&(tag, mode))
    }

    fn acquire(&self, key: Key, scope: LockScope, wait: bool) -> Result<bool> {
        let held = &mut *self.held.borrow_mut();
        if held.counts.len() == held.paid_for() {
            held.charge.grow(LOCKS_PER_CHARGE * BYTES_PER_LOCK)?;
        }
        let counts = match held.counts.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                if !self.manager.lock_in_slot(&self.slot, key.0, key.1)
                    && !self.acquire_in_table(key, wait)?
                {
                    return Ok(false);
                }
                entry.insert([0, 0])
            }
        };
        counts[scope as usize] += 1;
        if scope == LockScope::Transaction && counts[scope as usize] == 1 {
            held.in_transaction.push((key, self.savepoints.get()));
        }
        Ok(true)
    }

    fn acquire_in_table(&self, (tag, mode): Key, wait: bool) -> Result<bool> {
        let granted = self.manager.request(&self.slot, tag, mode, wait)?;
        if granted || !wait {
            return Ok(granted);
        }
        self.sleep_in_queue(tag.wait_event(), self.lock_deadline()).map(|()| true).inspect_err(
            |_| {
                if !self.manager.leave_queue(&self.slot) {
                    self.manager.release(&self.slot, tag, mode);
                }
            },
        )
    }

    pub(super) fn lock_deadline(&self) -> Option<Instant> {
        self.lock_timeout.get().map(|timeout| clock::now() + timeout)
    }

    /// Sleeps until someone takes the session out of its queue. On failure the caller must.
    fn sleep_in_queue(&self, event: WaitEvent, deadline: Option<Instant>) -> Result<()> {
        let _waiting = self.slot.waiter.report(event);
        // Once is enough: a cycle that forms later is found by the session that closes it.
        let mut check_at = Some(clock::now() + self.deadlock_timeout.get());
        loop {
            self.slot.waiter.sleep(event, check_at.into_iter().chain(deadline).min())?;
            if self.slot.awaited.lock().is_none() {
                return Ok(());
            }
            check_lock_timeout(deadline)?;
            if check_at.take_if(|at| clock::now() >= *at).is_some()
                && let Some(deadlock) = self.manager.check_deadlock(&self.slot)
            {
                return Err(deadlock);
            }
        }
    }

    /// Undoes one [`lock`](Self::lock). False if the session has no such lock in that scope.
    pub fn unlock(&self, tag: LockTag, mode: LockMode, scope: LockScope) -> bool {
        let (held, key) = (&mut *self.held.borrow_mut(), (tag, mode));
        let count = held.counts.get(&key).map_or(0, |counts| counts[scope as usize]);
        if count == 1
            && scope == LockScope::Transaction
            && let Some(at) = held.in_transaction.iter().rposition(|(other, _)| *other == key)
        {
            held.in_transaction.remove(at);
        }
        if held.forget(key, scope, 1) {
            self.manager.release(&self.slot, tag, mode);
        }
        count > 0
    }

    /// Releases every advisory lock of session scope.
    pub fn unlock_all_advisory(&self) {
        self.release_session_locks(|tag| matches!(tag, LockTag::Advisory { .. }));
    }

    fn release_session_locks(&self, chosen: impl Fn(LockTag) -> bool) {
        let held = &mut *self.held.borrow_mut();
        held.counts.retain(|&(tag, mode), counts| {
            if chosen(tag) {
                counts[LockScope::Session as usize] = 0;
            }
            if *counts == [0, 0] {
                self.manager.release(&self.slot, tag, mode);
            }
            *counts != [0, 0]
        });
        held.give_back_memory();
    }

    pub fn begin_savepoint(&self) {
        self.savepoints.set(self.savepoints.get() + 1);
    }

    /// Ends the innermost savepoint, whose locks pass to what encloses it.
    pub fn release_savepoint(&self) {
        let outer = self.savepoints.get().saturating_sub(1);
        self.savepoints.set(outer);
        let held = &mut self.held.borrow_mut().in_transaction;
        for (_, depth) in held.iter_mut().rev().take_while(|(_, depth)| *depth > outer) {
            *depth = outer;
        }
    }

    /// Ends the innermost savepoint, and releases the locks first taken in it.
    pub fn rollback_savepoint(&self) {
        let depth = self.savepoints.get();
        self.savepoints.set(depth.saturating_sub(1));
        self.release_from_depth(depth);
    }

    #[inline]
    fn release_from_depth(&self, depth: usize) {
        let held = &mut *self.held.borrow_mut();
        while let Some((key, _)) = held.in_transaction.pop_if(|(_, owner)| *owner >= depth) {
            if held.forget(key, LockScope::Transaction, u64::MAX) {
                self.manager.release(&self.slot, key.0, key.1);
            }
        }
        held.give_back_memory();
    }

    /// Lets others wait for transaction `top`. Call it before the id reaches any row.
    #[inline]
    pub fn hold_transaction(&self, top: Xid) {
        self.slot.transaction.store(top.to_bits(), Ordering::Release);
    }

    /// Releases the transaction's locks and wakes those who wait for it.
    #[inline]
    pub fn end_transaction(&self) {
        if let Some(top) = self.held_transaction() {
            self.slot.transaction.store(0, Ordering::Release);
            self.manager.resume_transaction_waiters(&self.slot, top);
        }
        self.savepoints.set(0);
        self.release_from_depth(0);
        self.manager.count_ending(&self.slot);
    }

    /// Makes those who wait for this transaction look again: a subtransaction has aborted.
    pub fn wake_transaction_waiters(&self) {
        if let Some(top) = self.held_transaction() {
            self.manager.resume_transaction_waiters(&self.slot, top);
        }
    }

    #[inline]
    fn held_transaction(&self) -> Option<Xid> {
        Xid::from_bits(self.slot.transaction.load(Ordering::Relaxed))
    }

    /// Waits on transaction `top` until `done`, which must turn true before its holder ends it or
    /// wakes its waiters. Users see a wait for `shown`.
    pub fn wait_for_transaction(
        &self,
        top: Xid,
        shown: Xid,
        done: &dyn Fn() -> Result<bool>,
    ) -> Result<()> {
        let (event, deadline) = (WaitEvent::TransactionId, self.lock_deadline());
        while !done()? {
            if !self.manager.queue_for_transaction(&self.slot, top, shown) {
                if done()? {
                    break;
                }
                self.slot.waiter.sleep(event, Some(clock::now() + UNHELD_TRANSACTION_PAUSE))?;
                check_lock_timeout(deadline)?;
                continue;
            }
            let _queued = LeaveQueue(self);
            // A wake that came before we joined the queue has made this true.
            if done()? {
                break;
            }
            if self.slot.awaited.lock().as_mut().map(|awaited| awaited.blocked = true).is_some() {
                self.sleep_in_queue(event, deadline)?;
            }
        }
        Ok(())
    }
}

impl Applicant for Locker {
    fn waiter(&self) -> &Arc<Waiter> {
        &self.slot.waiter
    }

    fn holds_locks(&self) -> bool {
        let is_everyday = |&(tag, mode): &Key| {
            matches!(tag, LockTag::Relation(_) | LockTag::Object { .. }) && mode.is_weak()
        };
        self.held_transaction().is_some() || !self.held.borrow().counts.keys().all(is_everyday)
    }

    fn deadlock_timeout(&self) -> Duration {
        self.deadlock_timeout.get()
    }

    fn blocks_any(&self, sessions: &[SessionId]) -> bool {
        self.manager.any_waits_for(sessions, self.slot.session())
    }
}

pub(super) fn check_lock_timeout(deadline: Option<Instant>) -> Result<()> {
    if deadline.is_some_and(|deadline| clock::now() >= deadline) {
        let message = "canceling statement due to lock timeout";
        return Err(Error::new(SqlState::LOCK_NOT_AVAILABLE, message));
    }
    Ok(())
}

pub(super) struct LeaveQueue<'a>(pub &'a Locker);

impl Drop for LeaveQueue<'_> {
    fn drop(&mut self) {
        self.0.manager.leave_queue(&self.0.slot);
    }
}

impl Drop for Locker {
    fn drop(&mut self) {
        self.end_transaction();
        self.release_session_locks(|_| true);
        self.manager.dismiss(&self.slot);
    }
}
