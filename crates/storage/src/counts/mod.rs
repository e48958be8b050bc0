//! What has been done to each table and index: the figures of `pg_stat_user_tables` and its kin, and
//! what autovacuum goes by.
//!
//! A session counts in tallies of its own, and a reader adds them up. Only a session's first use of
//! a relation takes the mutex, which is a leaf.

mod file;
mod session;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::{AtomicBool, AtomicI64, Mutex, Ordering};
use plimsoll_memory::{Account, Charge};

pub(crate) use session::{Changes, SessionCounter};

/// At most one part in this many of the memory limit holds counts.
const SHARE: usize = 16;
/// An entry, with its place in the map.
const ENTRY_BYTES: usize = size_of::<Entry>() + 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Scans,
    /// A `timestamptz`, or zero.
    LastScan,
    /// A table's rows that scans returned, or an index's entries.
    Read,
    /// The rows that an index led to.
    Fetched,
    Inserted,
    Updated,
    Deleted,
    /// Updates that added no index entry, and those that went to another page.
    HotUpdated,
    MovedUpdated,
    Live,
    Dead,
    /// Chunks of large values.
    DeadChunks,
    ChangedSinceAnalyze,
    InsertedSinceVacuum,
}

const COUNTS: usize = Count::InsertedSinceVacuum as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upkeep {
    Vacuum,
    Autovacuum,
    Analyze,
    Autoanalyze,
}

const FIGURES: usize = COUNTS + 3 * 4;

/// One relation's counts; then for each kind of upkeep how often it ran, when last, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading([i64; FIGURES]);

impl Index<Count> for Reading {
    type Output = i64;
    fn index(&self, count: Count) -> &i64 {
        &self.0[count as usize]
    }
}

impl IndexMut<Count> for Reading {
    fn index_mut(&mut self, count: Count) -> &mut i64 {
        &mut self.0[count as usize]
    }
}

impl Reading {
    pub fn runs(&self, of: Upkeep) -> i64 {
        self.0[COUNTS + 3 * of as usize]
    }

    /// A `timestamptz`.
    pub fn last_run(&self, of: Upkeep) -> Option<i64> {
        Some(self.0[COUNTS + 3 * of as usize + 1]).filter(|&time| time != 0)
    }

    pub fn time_spent(&self, of: Upkeep) -> Duration {
        Duration::from_micros(self.0[COUNTS + 3 * of as usize + 2] as u64)
    }

    /// Adds a run that has just ended.
    pub fn note_run(&mut self, of: Upkeep, took: Duration) {
        let run = &mut self.0[COUNTS + 3 * of as usize..];
        run[0] += 1;
        run[1] = clock::timestamp();
        run[2] += took.as_micros() as i64;
    }

    fn add(&mut self, tally: &Tally) {
        for (place, (sum, count)) in self.0.iter_mut().zip(&tally.0).enumerate() {
            let count = count.load(Ordering::Relaxed);
            *sum = if place == Count::LastScan as usize { count.max(*sum) } else { *sum + count };
        }
    }
}

/// One session's counts for one relation. Only that session writes them.
#[derive(Default)]
#[repr(align(64))]
struct Tally([AtomicI64; COUNTS]);

impl Tally {
    #[inline]
    fn add(&self, count: Count, amount: i64) {
        let count = &self.0[count as usize];
        count.store(count.load(Ordering::Relaxed) + amount, Ordering::Relaxed);
    }
}

struct Entry {
    /// What the tallies no longer hold, less what was reset.
    base: Reading,
    tallies: Vec<Arc<Tally>>,
    _charge: Charge,
}

impl Entry {
    fn sum(&self) -> Reading {
        let mut sum = self.base;
        self.tallies.iter().for_each(|tally| sum.add(tally));
        sum
    }

    /// Estimates can drift below zero, and start again from there.
    fn revise(&mut self, change: impl FnOnce(&mut Reading)) -> Reading {
        let old = self.sum();
        let mut new = Reading(old.0.map(|figure| figure.max(0)));
        change(&mut new);
        for ((base, old), new) in self.base.0.iter_mut().zip(old.0).zip(new.0) {
            *base += new - old;
        }
        self.base[Count::LastScan] = new[Count::LastScan];
        if new[Count::LastScan] == 0 {
            let times = self.tallies.iter().map(|tally| &tally.0[Count::LastScan as usize]);
            times.for_each(|time| time.store(0, Ordering::Relaxed));
        }
        new
    }
}

pub struct RelationCounts {
    entries: Mutex<BTreeMap<Oid, Box<Entry>>>,
    account: Account,
    /// Some changes went uncounted: before a crash, or for want of memory.
    incomplete: AtomicBool,
    /// When autovacuum last looked at every table, as a `timestamptz`.
    pub surveyed: AtomicI64,
}

impl RelationCounts {
    /// Runs `work` on a relation's entry, which is made if there is room. Not under a latch.
    fn with_entry(&self, relation: Oid, work: impl FnOnce(&mut Entry)) -> bool {
        let mut entries = self.entries.lock();
        if !entries.contains_key(&relation) {
            let has_room = entries.len() * ENTRY_BYTES < self.account.budget().limit() / SHARE;
            drop(entries);
            let Some(Ok(_charge)) = has_room.then(|| self.account.charge(ENTRY_BYTES)) else {
                self.incomplete.store(true, Ordering::Relaxed);
                return false;
            };
            let entry = Entry { base: Reading::default(), tallies: Vec::new(), _charge };
            entries = self.entries.lock();
            entries.entry(relation).or_insert(Box::new(entry));
        }
        entries.get_mut(&relation).map(|entry| work(entry)).is_some()
    }

    pub fn read(&self, relation: Oid) -> Reading {
        self.entries.lock().get_mut(&relation).map(|it| it.revise(|_| ())).unwrap_or_default()
    }

    /// Replaces some of a relation's figures. Not under a latch.
    pub fn revise(&self, relation: Oid, change: impl FnOnce(&mut Reading)) {
        self.with_entry(relation, |entry| _ = entry.revise(change));
    }

    pub fn reset(&self, relation: Oid) {
        if let Some(entry) = self.entries.lock().get_mut(&relation) {
            entry.revise(|reading| *reading = Reading::default());
        }
    }

    /// Whether changes that no count shows may have been made since this was last asked.
    pub fn take_incomplete(&self) -> bool {
        self.incomplete.swap(false, Ordering::Relaxed)
    }

    /// The first relation after `after` that has counts and that no session is counting for.
    pub fn next_unused(&self, after: Oid) -> Option<Oid> {
        let entries = self.entries.lock();
        let mut later = entries.range(Oid(after.0.checked_add(1)?)..);
        later.find(|(_, entry)| entry.tallies.is_empty()).map(|(&relation, _)| relation)
    }

    /// For a relation that no longer exists.
    pub fn forget(&self, relation: Oid) {
        self.entries.lock().remove(&relation);
    }
}
