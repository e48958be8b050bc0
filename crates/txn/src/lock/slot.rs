//! The part of a session's lock state that other sessions can reach.

use std::sync::Arc;

use plimsoll_base::sync::{AtomicBool, AtomicU32, AtomicU64, Mutex, Ordering};
use plimsoll_base::{Oid, SessionId, Waiter};

use super::mode::ModeSet;
use super::{LockMode, LockTag};

/// Relations on which a session can hold weak locks without entering the table.
const WEAK_RELATIONS: usize = 32;

/// Aligned so that no other session's slot shares its cache lines.
#[repr(align(128))]
pub(super) struct Slot {
    pub waiter: Arc<Waiter>,
    pub weak: Mutex<WeakLocks>,
    /// The bits of the running transaction's id, or zero.
    pub transaction: AtomicU64,
    /// Set by a session that is about to wait for that transaction.
    pub transaction_wanted: AtomicBool,
    /// Counts the session's transactions as they end, those without an id too.
    pub ended: AtomicU64,
    /// Set by a session that waits for that count to move.
    pub outlasted: AtomicBool,
    pub awaited: Mutex<Option<Awaited>>,
    pub database: AtomicU32,
}

#[derive(Clone, Copy)]
pub(super) struct Awaited {
    pub tag: LockTag,
    /// The tag as users see it, which may name a subtransaction.
    pub shown: LockTag,
    pub mode: LockMode,
    /// A `timestamptz`.
    pub since: i64,
    /// False while a session in a transaction's queue still checks whether it need wait at all.
    pub blocked: bool,
}

impl Slot {
    pub fn new(waiter: Arc<Waiter>) -> Self {
        Self {
            waiter,
            weak: Mutex::new(WeakLocks(Vec::with_capacity(WEAK_RELATIONS))),
            transaction: AtomicU64::new(0),
            transaction_wanted: AtomicBool::new(false),
            ended: AtomicU64::new(0),
            outlasted: AtomicBool::new(false),
            awaited: Mutex::new(None),
            database: AtomicU32::new(Oid::NONE.0),
        }
    }

    pub fn session(&self) -> SessionId {
        self.waiter.session()
    }

    pub fn database(&self) -> Oid {
        Oid(self.database.load(Ordering::Relaxed))
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn blocked_on(&self) -> Option<Awaited> {
        self.awaited.lock().filter(|awaited| awaited.blocked)
    }
}

pub(super) struct WeakLocks(Vec<(Oid, ModeSet)>);

impl WeakLocks {
    #[inline]
    fn position(&self, relation: Oid) -> Option<usize> {
        self.0.iter().rposition(|&(held, _)| held == relation)
    }

    /// Says whether there was room.
    #[inline]
    pub fn add(&mut self, relation: Oid, mode: LockMode) -> bool {
        match self.position(relation) {
            Some(at) => self.0[at].1.insert(mode),
            None if self.0.len() == WEAK_RELATIONS => return false,
            None => self.0.push((relation, ModeSet::of(mode))),
        }
        true
    }

    /// Says whether the lock was here.
    #[inline]
    pub fn remove(&mut self, relation: Oid, mode: LockMode) -> bool {
        let Some(at) = self.position(relation) else { return false };
        let was_here = self.0[at].1.remove(mode);
        if self.0[at].1.is_empty() {
            self.0.swap_remove(at);
        }
        was_here
    }

    pub fn take(&mut self, relation: Oid) -> Option<ModeSet> {
        self.position(relation).map(|at| self.0.swap_remove(at).1)
    }

    pub fn all(&self) -> &[(Oid, ModeSet)] {
        &self.0
    }
}
