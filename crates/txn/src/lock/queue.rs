//! One tag's holders, and its fair queue.

use std::sync::Arc;

use smallvec::SmallVec;

use super::LockMode;
use super::mode::ModeSet;
use super::slot::Slot;

#[derive(Default)]
pub(super) struct Lock {
    pub holders: SmallVec<[(Arc<Slot>, ModeSet); 1]>,
    pub queue: Vec<(Arc<Slot>, LockMode)>,
}

pub(super) enum Verdict {
    Grant,
    /// Wait at this place in the queue.
    Wait(usize),
    /// The session at this place waits for the requester, and holds what the requester wants.
    Deadlock(usize),
}

impl Lock {
    pub fn is_unused(&self) -> bool {
        self.holders.is_empty() && self.queue.is_empty()
    }

    fn held_by(&self, slot: &Slot) -> ModeSet {
        let own = self.holders.iter().find(|(holder, _)| holder.is(slot));
        own.map_or_else(ModeSet::default, |(_, modes)| *modes)
    }

    pub fn blocking_holders(
        &self,
        slot: &Slot,
        mode: LockMode,
    ) -> impl Iterator<Item = &Arc<Slot>> {
        let blocks = move |holder: &Slot, modes: ModeSet| !holder.is(slot) && modes.blocks(mode);
        self.holders.iter().filter(move |held| blocks(&held.0, held.1)).map(|(holder, _)| holder)
    }

    /// Those who are ahead of `slot` in the queue, and want what conflicts with `mode`.
    pub fn blocking_waiters(
        &self,
        slot: &Slot,
        mode: LockMode,
    ) -> impl Iterator<Item = &Arc<Slot>> {
        let ahead = self.queue.iter().take_while(move |(waiter, _)| !waiter.is(slot));
        ahead.filter(move |(_, wanted)| wanted.conflicts_with(mode)).map(|(waiter, _)| waiter)
    }

    /// A new request goes last, except that it goes before those who already wait for the
    /// requester: behind them it could only deadlock.
    pub fn judge(&self, slot: &Slot, mode: LockMode) -> Verdict {
        let own = self.held_by(slot);
        let first_blocked = self.queue.iter().position(|&(_, wanted)| own.blocks(wanted));
        if let Some(place) = first_blocked
            && self.held_by(&self.queue[place].0).blocks(mode)
        {
            return Verdict::Deadlock(place);
        }
        let place = first_blocked.unwrap_or(self.queue.len());
        if self.can_grant(slot, mode, place) { Verdict::Grant } else { Verdict::Wait(place) }
    }

    /// L1 and L4, for a request at `place`.
    fn can_grant(&self, slot: &Slot, mode: LockMode, place: usize) -> bool {
        !self.queue[..place].iter().any(|(_, wanted)| wanted.conflicts_with(mode))
            && self.blocking_holders(slot, mode).next().is_none()
    }

    pub fn grant(&mut self, slot: &Arc<Slot>, mode: LockMode) {
        match self.holders.iter_mut().find(|(holder, _)| holder.is(slot)) {
            Some((_, modes)) => modes.insert(mode),
            None => self.holders.push((slot.clone(), ModeSet::of(mode))),
        }
    }

    pub fn release(&mut self, slot: &Slot, mode: LockMode) {
        let Some(at) = self.holders.iter().position(|(holder, _)| holder.is(slot)) else { return };
        self.holders[at].1.remove(mode);
        if self.holders[at].1.is_empty() {
            self.holders.remove(at);
        }
    }

    /// Grants every request that can now be granted. Its session is woken when the caller says.
    pub fn grant_waiting(&mut self, mut granted: impl FnMut(Arc<Slot>)) {
        let mut place = 0;
        while let Some((slot, mode)) = self.queue.get(place) {
            if self.can_grant(slot, *mode, place) {
                let (slot, mode) = self.queue.remove(place);
                self.grant(&slot, mode);
                *slot.awaited.lock() = None;
                granted(slot);
            } else {
                place += 1;
            }
        }
    }
}
