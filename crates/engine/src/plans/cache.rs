//! The plans that all sessions share.
//!
//! The cache is set-associative: a statement's hash picks one small set, kept in order of last
//! use. So the table never grows, and plans that differ only in a literal that must match crowd
//! out each other and nothing else. An evicted plan stays charged until its last user drops it.
//!
//! # Lock order
//! One set's mutex at a time, and nothing is charged under it.

use std::hash::BuildHasher;
use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_base::hash::RandomState;
use plimsoll_base::sync::{AtomicUsize, Mutex, Ordering};
use plimsoll_memory::{Account, Budget, Charge, Consumer, KB, MB, Reclaim};

use super::cached::{CachedPlan, Environment, Lookup};

const WAYS: usize = 8;
const TYPICAL_PLAN: usize = 2 * KB;
const SHARE_OF_LIMIT: usize = 32;
const MAX_BYTES: usize = 64 * MB;

/// Most recently used first.
type Set = [Option<Arc<CachedPlan>>; WAYS];

pub(crate) struct PlanCache {
    sets: Box<[Mutex<Set>]>,
    /// The set that loses a plan next.
    hand: AtomicUsize,
    capacity: usize,
    hasher: RandomState,
    /// Pays for the table; the plans are charged to its account.
    table: Charge,
}

impl PlanCache {
    pub fn new(budget: &Arc<Budget>) -> Result<Arc<Self>> {
        let capacity = (budget.limit() / SHARE_OF_LIMIT).min(MAX_BYTES);
        let sets = (capacity / TYPICAL_PLAN).div_ceil(WAYS);
        let table =
            Account::new(budget, Consumer::Caches).charge(sets * size_of::<Mutex<Set>>())?;
        let cache = Arc::new(Self {
            sets: (0..sets).map(|_| Mutex::default()).collect(),
            hand: AtomicUsize::new(0),
            capacity,
            hasher: RandomState::default(),
            table,
        });
        budget.add_cache(Arc::<Self>::downgrade(&cache));
        Ok(cache)
    }

    pub(super) fn account(&self) -> &Account {
        self.table.account()
    }

    /// For [`Lookup::hash`].
    #[inline]
    pub fn hash(&self, shape: &[u8]) -> u64 {
        self.hasher.hash_one(shape)
    }

    fn set(&self, hash: u64, environment: &Environment) -> &Mutex<Set> {
        &self.sets[self.hasher.hash_one((hash, environment)) as usize % self.sets.len()]
    }

    pub(super) fn get(
        &self,
        lookup: &Lookup<'_>,
        environment: &Environment,
        version: u64,
    ) -> Option<Arc<CachedPlan>> {
        let mut set = self.set(lookup.hash, environment).lock();
        let way = set.iter().position(|entry| {
            entry.as_ref().and_then(|cached| cached.key.as_ref()).is_some_and(|key| {
                key.version == version && key.serves(lookup) && *key.environment == *environment
            })
        })?;
        set[..=way].rotate_right(1);
        set[0].clone()
    }

    pub(super) fn insert(&self, cached: &Arc<CachedPlan>) {
        let Some(key) = &cached.key else { return };
        let mut set = self.set(key.hash, &key.environment).lock();
        let is_spare = |entry: &Option<Arc<CachedPlan>>| {
            let old = entry.as_ref().and_then(|cached| cached.key.as_ref());
            old.is_none_or(|old| old.version < key.version)
        };
        let way = set.iter().position(is_spare).unwrap_or(WAYS - 1);
        set[..=way].rotate_right(1);
        let evicted = set[0].replace(cached.clone());
        drop(set);
        drop(evicted);
        if let Some(excess) = self.account().charged().checked_sub(self.capacity) {
            self.reclaim(excess);
        }
    }
}

impl Reclaim for PlanCache {
    fn reclaim(&self, bytes: usize) -> usize {
        let mut freed = 0;
        for _ in 0..self.sets.len() {
            if freed >= bytes {
                break;
            }
            let index = self.hand.fetch_add(1, Ordering::Relaxed) % self.sets.len();
            // Dropping a plan that a session holds would free nothing.
            let is_idle = |cached: &mut Arc<CachedPlan>| Arc::strong_count(cached) == 1;
            let evicted = self.sets[index].lock().iter_mut().rev().find_map(|e| e.take_if(is_idle));
            freed += evicted.map_or(0, |cached| cached.charge.bytes());
        }
        freed
    }
}
