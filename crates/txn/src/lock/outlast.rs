//! Waiting for whatever transaction another session is in, though it may have no id.
//!
//! The wait is in the table, so it shows and the deadlock detector follows it. Every transaction's
//! end would have to pay for a fence to make the wake-up certain, so the waiter polls as well.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::Ordering;
use plimsoll_base::{Oid, Result, SessionId, WaitEvent};

use super::locker::{LeaveQueue, check_lock_timeout};
use super::slot::{Awaited, Slot};
use super::{LockManager, LockMode, LockTag, Locker};

const POLL: Duration = Duration::from_millis(20);

/// The transaction that a session was in, or the next if it was in none.
pub struct Occupant {
    slot: Arc<Slot>,
    ended: u64,
}

impl Occupant {
    pub fn session(&self) -> SessionId {
        self.slot.session()
    }

    fn has_ended(&self) -> bool {
        self.slot.ended.load(Ordering::Acquire) != self.ended
    }
}

impl LockManager {
    /// Call it once the transaction's locks are released.
    #[inline]
    pub(super) fn count_ending(&self, slot: &Slot) {
        slot.ended.store(slot.ended.load(Ordering::Relaxed) + 1, Ordering::Release);
        if slot.outlasted.load(Ordering::Relaxed) {
            self.empty_queue(LockTag::Occupant(slot.session()), &slot.outlasted);
        }
    }
}

impl Locker {
    /// The other sessions in this one's database. Take them before looking at what they hold: then
    /// any that is seen to hold something has yet to end the transaction that it stands for.
    pub fn occupants(&self) -> Vec<Occupant> {
        let mut slots = self.manager().slots();
        slots.retain(|slot| !slot.is(&self.slot) && slot.database() == self.slot.database());
        let occupant =
            |slot: Arc<Slot>| Occupant { ended: slot.ended.load(Ordering::Acquire), slot };
        slots.into_iter().map(occupant).collect()
    }

    /// The transactions that hold `relation` in a mode that conflicts with `mode`.
    pub fn holders(&self, relation: Oid, mode: LockMode) -> Result<Vec<Occupant>> {
        let mut occupants = self.occupants();
        let mut locks = self.manager().list()?;
        locks.retain(|lock| {
            lock.tag == LockTag::Relation(relation)
                && lock.waiting_since.is_none()
                && mode.conflicts_with(lock.mode)
        });
        occupants.retain(|it| locks.iter().any(|lock| lock.session == it.session()));
        Ok(occupants)
    }

    /// Waits until `occupant` has ended, or `given_up` says that it no longer matters.
    pub fn outlast(&self, occupant: &Occupant, given_up: &dyn Fn() -> bool) -> Result<()> {
        let (manager, deadline) = (self.manager(), self.lock_deadline());
        let (tag, mode) = (LockTag::Occupant(occupant.session()), LockMode::Share);
        let mut check_at = Some(clock::now() + self.deadlock_timeout.get());
        let _queued = LeaveQueue(self);
        while !occupant.has_ended() && !given_up() {
            if self.slot.awaited.lock().is_none() {
                let awaited =
                    Awaited { tag, shown: tag, mode, since: clock::timestamp(), blocked: true };
                manager.queue_behind(&self.slot, &occupant.slot, awaited);
                continue;
            }
            check_lock_timeout(deadline)?;
            if check_at.take_if(|at| clock::now() >= *at).is_some()
                && let Some(deadlock) = manager.check_deadlock(&self.slot)
            {
                return Err(deadlock);
            }
            self.slot.waiter.sleep(WaitEvent::VirtualXid, Some(clock::now() + POLL))?;
        }
        Ok(())
    }
}
