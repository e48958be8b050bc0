//! The figures of `pg_stat_slru`. Hits are counted per session, so that they share no cache line.

use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use plimsoll_base::sync::{AtomicU64, Counter, Mutex, Ordering};
use plimsoll_base::{Waiter, clock};

use crate::SlruKind;

/// What one cache has done since its statistics were reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlruStats {
    /// Misses on pages that the disk does not have yet.
    pub zeroed: u64,
    pub hits: u64,
    pub reads: u64,
    pub writes: u64,
    pub flushes: u64,
    pub truncates: u64,
    /// A `timestamptz`.
    pub reset_at: i64,
}

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Zeroed,
    Read,
    Write,
    Flush,
    Truncate,
}

type HitCounter = Arc<CachePadded<Counter>>;

#[derive(Default)]
pub(crate) struct Tally {
    events: [AtomicU64; Event::Truncate as usize + 1],
    hits: Mutex<Hits>,
}

#[derive(Default)]
struct Hits {
    sessions: Vec<HitCounter>,
    of_ended_sessions: u64,
    before_reset: u64,
    reset_at: i64,
}

impl Hits {
    fn total(&self) -> u64 {
        self.of_ended_sessions + self.sessions.iter().map(|hits| hits.get()).sum::<u64>()
    }
}

impl Tally {
    pub fn count(&self, event: Event) {
        self.events[event as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub fn read(&self) -> SlruStats {
        let hits = self.hits.lock();
        let count = |event: Event| self.events[event as usize].load(Ordering::Relaxed);
        SlruStats {
            zeroed: count(Event::Zeroed),
            hits: hits.total() - hits.before_reset,
            reads: count(Event::Read),
            writes: count(Event::Write),
            flushes: count(Event::Flush),
            truncates: count(Event::Truncate),
            reset_at: hits.reset_at,
        }
    }

    pub fn reset(&self) {
        let mut hits = self.hits.lock();
        hits.before_reset = hits.total();
        hits.reset_at = clock::timestamp();
        self.events.iter().for_each(|count| count.store(0, Ordering::Relaxed));
    }
}

/// One connection's standing with the seven caches of one database.
pub struct SlruSession {
    waiter: Arc<Waiter>,
    enrolments: [OnceLock<Enrolment>; SlruKind::ALL.len()],
}

struct Enrolment {
    hits: HitCounter,
    tally: Arc<Tally>,
}

impl SlruSession {
    pub fn new(waiter: Arc<Waiter>) -> Self {
        Self { waiter, enrolments: Default::default() }
    }

    pub fn waiter(&self) -> &Arc<Waiter> {
        &self.waiter
    }

    #[inline]
    pub(crate) fn count_hit(&self, kind: SlruKind, tally: &Arc<Tally>) {
        self.enrolments[kind as usize].get_or_init(|| Enrolment::new(tally)).hits.add(1);
    }
}

impl Enrolment {
    #[cold]
    fn new(tally: &Arc<Tally>) -> Self {
        let hits = HitCounter::default();
        tally.hits.lock().sessions.push(hits.clone());
        Self { hits, tally: tally.clone() }
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        let mut all = self.tally.hits.lock();
        all.of_ended_sessions += self.hits.get();
        all.sessions.retain(|hits| !Arc::ptr_eq(hits, &self.hits));
    }
}
