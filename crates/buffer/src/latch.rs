//! A reader-writer latch in one word, where zero is free.
//!
//! Readers may overtake a waiting writer: with more threads than cores, queueing them behind it
//! would turn one descheduled thread into a convoy.

use crate::sync::{AtomicU64, Condvar, Mutex, Ordering, spin_loop};

const EXCLUSIVE: u64 = 1;
/// Somebody is asleep, or about to be; whoever frees the latch wakes them.
const SLEEPERS: u64 = 2;
const READER: u64 = 4;

/// Where threads sleep for any of several latches.
#[derive(Default)]
pub(crate) struct Lounge {
    door: Mutex<()>,
    freed: Condvar,
}

#[derive(Clone, Copy)]
pub(crate) struct Latch<'a> {
    pub(crate) word: &'a AtomicU64,
    pub(crate) lounge: &'a Lounge,
}

/// The word after one more holder joins, if one can.
#[inline]
fn joined(word: u64, exclusive: bool) -> Option<u64> {
    if exclusive {
        (word & !SLEEPERS == 0).then_some(word | EXCLUSIVE)
    } else {
        (word & EXCLUSIVE == 0).then_some(word + READER)
    }
}

impl Latch<'_> {
    #[inline]
    pub(crate) fn try_acquire(self, exclusive: bool) -> bool {
        let join = |word| joined(word, exclusive);
        self.word.fetch_update(Ordering::Acquire, Ordering::Relaxed, join).is_ok()
    }

    /// Waits for the latch, trying `spins` times before sleeping.
    #[cold]
    pub(crate) fn acquire(self, exclusive: bool, spins: u32) {
        for _ in 0..spins {
            spin_loop();
            if self.try_acquire(exclusive) {
                return;
            }
        }
        let mut door = self.lounge.door.lock();
        while !self.try_acquire(exclusive) {
            let announce = |word| joined(word, exclusive).is_none().then_some(word | SLEEPERS);
            if self.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, announce).is_ok() {
                self.lounge.freed.wait(&mut door);
            }
        }
    }

    #[inline]
    pub(crate) fn release(self, exclusive: bool) {
        let share = if exclusive { EXCLUSIVE } else { READER };
        if self.word.fetch_sub(share, Ordering::Release) == share | SLEEPERS {
            self.wake();
        }
    }

    #[cold]
    fn wake(self) {
        // Under the door's lock, nobody is between announcing and sleeping.
        let door = self.lounge.door.lock();
        self.word.fetch_and(!SLEEPERS, Ordering::Relaxed);
        drop(door);
        self.lounge.freed.notify_all();
    }
}
