//! Every interleaving of a few sessions on a bank of two one-word pages.

use std::sync::Arc;

use plimsoll_base::{Lsn, Result};

use crate::bank::{Backing, Bank, Wait};
use crate::sync::{AtomicU64, Mutex, Ordering};

struct World {
    bank: Bank<2, 1>,
    memory: [AtomicU64; 2],
    disk: Mutex<[u64; 4]>,
}

impl Backing<1> for World {
    fn read(&self, page: u64, words: &mut [u64; 1]) -> Result<()> {
        words[0] = self.disk.lock()[page as usize];
        Ok(())
    }

    fn write(&self, page: u64, words: &[u64; 1], _: Lsn) -> Result<()> {
        self.disk.lock()[page as usize] = words[0];
        Ok(())
    }

    fn newest_page(&self) -> u64 {
        3
    }

    fn count_hit(&self) {}

    fn waiting<T>(&self, _: Wait, work: impl FnOnce() -> T) -> T {
        work()
    }
}

impl World {
    /// Page 3 is never evicted, so all the others compete for the slot that page 0 is in.
    fn new() -> Arc<Self> {
        let disk = Mutex::new([100, 200, 300, 400]);
        let world = Self { bank: Bank::empty(), memory: Default::default(), disk };
        assert_eq!((world.get(3), world.get(0)), (400, 100));
        Arc::new(world)
    }

    fn get(&self, page: u64) -> u64 {
        let mut word = [0];
        if !self.bank.try_read(&self.memory, page, 0, &mut word) {
            self.bank.read(&self.memory, self, page, 0, &mut word).unwrap();
        }
        word[0]
    }

    fn increment(&self, page: u64) {
        let add = |words: &[AtomicU64]| {
            words[0].store(words[0].load(Ordering::Relaxed) + 1, Ordering::Release);
        };
        self.bank.change(&self.memory, self, page, Lsn::ZERO, add).unwrap();
    }

    fn flush(&self) {
        self.bank.write_dirty(&self.memory, self).unwrap();
    }
}

fn race(first: fn(&World), second: fn(&World), then: fn(&World)) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(move || {
        let world = World::new();
        let shared = world.clone();
        let other = loom::thread::spawn(move || first(&shared));
        second(&world);
        other.join().unwrap();
        then(&world);
    });
}

#[test]
fn a_hit_never_returns_another_pages_word() {
    race(
        |world| assert_eq!(world.get(0), 100),
        |world| assert_eq!((world.get(1), world.get(0)), (200, 100)),
        |_| {},
    );
}

#[test]
fn a_hit_never_returns_the_word_of_a_discarded_pages_heir() {
    race(
        |world| assert_eq!(world.get(0), 100),
        |world| {
            world.bank.discard_before(world, 1);
            assert_eq!(world.get(2), 300);
        },
        |_| {},
    );
}

#[test]
fn a_change_during_eviction_is_kept() {
    race(
        |world| (0..2).for_each(|_| world.increment(0)),
        |world| world.increment(1),
        |world| assert_eq!((world.get(0), world.get(1)), (102, 201)),
    );
}

#[test]
fn a_flush_waits_for_a_write_that_another_began() {
    race(
        |world| assert_eq!(world.get(1), 200),
        |world| {
            world.increment(0);
            world.flush();
            assert_eq!(world.disk.lock()[0], 101);
        },
        |_| {},
    );
}
