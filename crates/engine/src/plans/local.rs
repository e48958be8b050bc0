//! The few plans that one session keeps at hand, each with an execution to reuse.

use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_base::settings::{Settings, setting};
use plimsoll_memory::{Budget, KB};
use plimsoll_plan::{KeyQuery, Methods, Prices};

use super::cached::{CachedPlan, Environment, Lookup};
use super::{Runnable, Stamp};

/// Nobody can reclaim what a session keeps, so it keeps less once sessions fill the budget.
const SLOTS: usize = 32;
const SLOTS_WHEN_CROWDED: usize = 8;
const MAX_PLAN_BYTES: usize = 32 * KB;
const KEY_PLANS: usize = 16;
/// A prime, so that each statement of a repeated sequence has its turn.
const RUNS_PER_MEASUREMENT: u32 = 61;

pub(crate) struct SessionPlans {
    environment: Arc<Environment>,
    environment_changes: u64,
    /// What `plan_cache_mode` forces, if anything.
    tailoring: Option<bool>,
    /// A runnable's hash stays in its slot while it is out running.
    hashes: [u64; SLOTS],
    slots: [Option<Box<Runnable>>; SLOTS],
    next_victim: usize,
    runs: u32,
    key_plans: Vec<((Oid, KeyQuery), Arc<CachedPlan>, Stamp)>,
}

impl SessionPlans {
    pub fn new(database: Oid, role: Oid) -> Self {
        let (search_path, methods) = ("".into(), Methods::default());
        Self {
            environment: Arc::new(Environment { database, role, search_path, methods }),
            environment_changes: 0,
            tailoring: None,
            hashes: [0; SLOTS],
            slots: Default::default(),
            next_victim: 0,
            runs: 0,
            key_plans: Vec::new(),
        }
    }

    pub(super) fn environment(&self) -> &Arc<Environment> {
        &self.environment
    }

    #[inline]
    pub(super) fn environment_changes(&self) -> u64 {
        self.environment_changes
    }

    /// Whether a prepared statement should be planned again for the values of this `run`.
    #[inline]
    pub fn tailors(&self, general: &Runnable, run: u64) -> bool {
        let pays = || general.plan().values_matter && !general.agreement().is_trusted(run);
        self.tailoring.unwrap_or_else(pays) && !general.plan().parameters.is_empty()
    }

    /// Says, now and then, that the plan about to run should have its tables measured.
    #[inline]
    pub(super) fn is_time_to_measure(&mut self) -> bool {
        self.runs = (self.runs + 1) % RUNS_PER_MEASUREMENT;
        self.runs == 0
    }

    pub fn methods(&self) -> Methods {
        self.environment.methods
    }

    /// Takes note of the settings that shape plans.
    pub fn follow(&mut self, settings: &Settings, role: Oid) {
        let mode = settings.get(setting::PLAN_CACHE_MODE);
        self.tailoring = (mode != "auto").then(|| mode == "force_custom_plan");
        let search_path = settings.get(setting::SEARCH_PATH);
        let methods = Methods {
            seqscan: settings.get(setting::ENABLE_SEQSCAN),
            indexscan: settings.get(setting::ENABLE_INDEXSCAN),
            indexonlyscan: settings.get(setting::ENABLE_INDEXONLYSCAN),
            hashjoin: settings.get(setting::ENABLE_HASHJOIN),
            nestloop: settings.get(setting::ENABLE_NESTLOOP),
            sort: settings.get(setting::ENABLE_SORT),
            hashagg: settings.get(setting::ENABLE_HASHAGG),
            mergejoin: settings.get(setting::ENABLE_MERGEJOIN),
            foreign_keys: settings.get(setting::SESSION_REPLICATION_ROLE) != "replica",
            prices: Prices {
                seq_page: settings.get(setting::SEQ_PAGE_COST),
                random_page: settings.get(setting::RANDOM_PAGE_COST),
                cpu_tuple: settings.get(setting::CPU_TUPLE_COST),
                cpu_operator: settings.get(setting::CPU_OPERATOR_COST),
                work_mem: settings.get(setting::WORK_MEM),
                hash_mem_multiplier: settings.get(setting::HASH_MEM_MULTIPLIER),
            },
        };
        let Environment { database, role: before, .. } = *self.environment;
        if role != before
            || *self.environment.search_path != *search_path
            || self.environment.methods != methods
        {
            let search_path = search_path.into();
            self.environment = Arc::new(Environment { database, role, search_path, methods });
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.environment_changes += 1;
        self.slots = Default::default();
        self.key_plans = Vec::new();
    }

    #[inline]
    pub(super) fn take(&mut self, lookup: &Lookup<'_>) -> Option<Box<Runnable>> {
        let serves = |runnable: &mut Box<Runnable>| {
            runnable.cached.key.as_ref().is_some_and(|key| key.serves(lookup))
        };
        (self.hashes.iter().zip(&mut self.slots).filter(|&(&hash, _)| hash == lookup.hash))
            .find_map(|(_, slot)| slot.take_if(serves))
    }

    #[inline]
    pub(super) fn put_back(&mut self, runnable: Box<Runnable>, budget: &Budget) {
        let Some(key) = &runnable.cached.key else { return };
        match runnable.slot {
            Some(slot) if self.hashes[slot] == key.hash => self.slots[slot] = Some(runnable),
            _ => self.admit(key.hash, runnable, budget),
        }
    }

    fn admit(&mut self, hash: u64, mut runnable: Box<Runnable>, budget: &Budget) {
        if runnable.cached.plan.bytes > MAX_PLAN_BYTES {
            return;
        }
        let usable = if budget.is_crowded() { SLOTS_WHEN_CROWDED } else { SLOTS };
        self.slots[usable..].fill_with(|| None);
        let slot = self.slots[..usable].iter().position(Option::is_none).unwrap_or_else(|| {
            self.next_victim = (self.next_victim + 1) % usable;
            self.next_victim
        });
        runnable.slot = Some(slot);
        (self.hashes[slot], self.slots[slot]) = (hash, Some(runnable));
    }

    pub(super) fn key_plan(&self, key: Oid, query: KeyQuery) -> Option<(Arc<CachedPlan>, Stamp)> {
        let (_, cached, stamp) = self.key_plans.iter().find(|entry| entry.0 == (key, query))?;
        Some((cached.clone(), *stamp))
    }

    pub(super) fn keep_key_plan(
        &mut self,
        key: Oid,
        query: KeyQuery,
        cached: Arc<CachedPlan>,
        stamp: Stamp,
    ) {
        self.key_plans.retain(|entry| entry.0 != (key, query) && entry.2 == stamp);
        if self.key_plans.len() == KEY_PLANS {
            self.key_plans.remove(0);
        }
        self.key_plans.push(((key, query), cached, stamp));
    }
}
