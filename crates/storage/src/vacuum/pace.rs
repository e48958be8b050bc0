//! Keeping a vacuum out of others' way: pauses in proportion to its page traffic, and giving up for
//! anyone who wants its table.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::{AtomicU32, Ordering};
use plimsoll_base::{Error, FileId, Oid, Result, SqlState, WaitEvent};
use plimsoll_buffer::{Context, Op, Ring};
use plimsoll_txn::lock::LockTag;

use crate::access::Access;

/// Pages between looks at the lock's queue and the session's counters.
const PAGES_PER_LOOK: u32 = 8;
/// A pause is at most this many delays, however much is owed.
const LONGEST_PAUSE: f64 = 4.0;

/// `vacuum_cost_delay` and its kin.
#[derive(Clone, Debug)]
pub struct Pace {
    /// The pause that each `limit` of cost earns. Zero for none.
    pub delay: Duration,
    pub limit: u32,
    /// What a page costs: found in the cache, read, and made dirty.
    pub hit: u32,
    pub miss: u32,
    pub dirty: u32,
    /// How many threads share the limit.
    pub sharers: Arc<AtomicU32>,
    /// The most pages of the cache that a large table's vacuum turns over. Zero for any number.
    pub ring: usize,
    /// The work is cancelled as soon as somebody waits for a lock on this table.
    pub yields: Option<Oid>,
}

impl Default for Pace {
    fn default() -> Self {
        let (delay, sharers) = (Duration::ZERO, Arc::new(AtomicU32::new(1)));
        Self { delay, limit: 200, hit: 1, miss: 2, dirty: 20, sharers, ring: 256, yields: None }
    }
}

/// One thread's account of what it owes.
pub struct Pacer {
    pub(super) pace: Pace,
    pages: u32,
    cost: u64,
    /// The session's count of pages read, at the last look.
    reads: u64,
    pub(super) dirtied: u64,
}

fn pages_read(access: &Access) -> u64 {
    access.io_stats().counts().total(Op::PagesRead)
}

impl Pacer {
    pub fn new(access: &Access, pace: &Pace) -> Self {
        Self { pace: pace.clone(), pages: 0, cost: 0, reads: pages_read(access), dirtied: 0 }
    }

    pub(crate) fn ring(&self, access: &Access, file: FileId, blocks: u32) -> Ring {
        access.pages(file).ring_of(Context::Vacuum, blocks, self.pace.ring)
    }

    /// Accounts for one page, and may pause. Not under a latch.
    pub fn step(&mut self, access: &Access, dirtied: bool) -> Result<()> {
        let pace = &self.pace;
        self.dirtied += u64::from(dirtied);
        self.cost += u64::from(pace.hit + if dirtied { pace.dirty } else { 0 });
        self.pages += 1;
        if !self.pages.is_multiple_of(PAGES_PER_LOOK) {
            return access.waiter().poll();
        }
        let locks = access.txn().locks().manager();
        if pace.yields.is_some_and(|table| locks.is_awaited(LockTag::Relation(table))) {
            return Err(Error::new(SqlState::QUERY_CANCELED, "canceling autovacuum task"));
        }
        if pace.delay.is_zero() {
            return access.waiter().poll();
        }
        let before = std::mem::replace(&mut self.reads, pages_read(access));
        self.cost += (self.reads - before) * u64::from(pace.miss.saturating_sub(pace.hit));
        let limit = (pace.limit / pace.sharers.load(Ordering::Relaxed).max(1)).max(1);
        if self.cost < limit.into() {
            return Ok(());
        }
        let owed = std::mem::take(&mut self.cost) as f64 / f64::from(limit);
        let until = clock::now() + pace.delay.mul_f64(owed.min(LONGEST_PAUSE));
        while clock::now() < until {
            access.waiter().sleep(WaitEvent::VacuumDelay, Some(until))?;
        }
        Ok(())
    }
}
