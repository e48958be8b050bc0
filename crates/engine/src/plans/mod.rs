//! Planning a statement once, and running it many times.
//!
//! A session looks first among its own few [`Runnable`]s, which takes no lock and touches no
//! shared count; then in the [`PlanCache`]; and only then parses and plans.
//!
//! # Invariants
//! - P1: a plan runs only with its relations locked, and only if the catalog, read after those
//!   locks were granted, is the one that it was made from.
//! - P2: what a session plans while it has uncommitted DDL stays in that session.
//! - P3: a plan serves another text only if they differ in nothing but literals that it lifted.

mod cache;
mod cached;
mod local;
mod runnable;
mod tailoring;

use std::sync::Arc;

pub(crate) use cache::PlanCache;
pub(crate) use cached::{Assumptions, Lookup};
use cached::{CachedPlan, Key};
pub(crate) use local::SessionPlans;
use plimsoll_base::Result;
use plimsoll_base::sync::Ordering;
use plimsoll_memory::KB;
use plimsoll_plan::{ForeignKey, KeyQuery, Plan, Planner};
use plimsoll_txn::lock::{LockScope, LockTag};
use plimsoll_txn::{Isolation, Snapshot};
use plimsoll_types::Datum;
pub(crate) use runnable::Runnable;

use crate::Backend;
use crate::host::lock_mode;

/// Larger plans are made anew each time, so that a few cannot push out all the others.
const MAX_CACHED_BYTES: usize = 128 * KB;

/// The state of the catalog and of the settings, as one session sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Stamp {
    version: u64,
    local_version: u64,
    environment: u64,
}

impl Backend {
    #[inline]
    fn stamp(&self) -> Stamp {
        Stamp {
            version: self.shared.catalog.version(),
            local_version: self.catalog.local_version(),
            environment: self.plans.borrow().environment_changes(),
        }
    }

    /// Whether names mean to this session what they mean to others with the same settings.
    fn shares_plans(&self) -> bool {
        !self.catalog.has_changes() && !self.temporaries.may_exist()
    }

    /// Above READ COMMITTED, a transaction's snapshot dates from before its first wait for a lock.
    #[inline]
    pub fn fix_snapshot(&self) -> Result<()> {
        let txn = self.txn();
        if self.configuration.mode().isolation != Isolation::ReadCommitted && !txn.has_snapshot() {
            txn.snapshot()?;
        }
        Ok(())
    }

    /// Locks the plan's relations, and says whether it may run (P1).
    #[inline]
    fn lock_and_validate(&self, cached: &CachedPlan, made_at: Stamp) -> Result<bool> {
        if self.stamp() != made_at || cached.outgrown.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let txn = self.txn();
        for relation in &cached.plan.relations {
            let (tag, mode) = (LockTag::Relation(relation.oid), lock_mode(relation.lock));
            txn.locks().lock(tag, mode, LockScope::Transaction)?;
        }
        Ok(self.shared.catalog.version() == made_at.version
            && match cached.assumed.unsafe_before {
                Some(horizon) => txn.snapshot()?.xmin() > horizon,
                None => true,
            }
            && !(self.plans.borrow_mut().is_time_to_measure() && self.is_outgrown(cached)?))
    }

    /// A plan that suits a small table, such as reading all of it, must not outlive its smallness.
    #[cold]
    fn is_outgrown(&self, cached: &CachedPlan) -> Result<bool> {
        for &(file, assumed) in &cached.assumed.sizes {
            if self.access.blocks(file)? / 2 > assumed {
                cached.outgrown.store(true, Ordering::Relaxed);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A plan that was made before and is ready to start, if there is one.
    #[inline]
    pub fn find_plan(&self, lookup: &Lookup<'_>) -> Result<Option<Box<Runnable>>> {
        let own = self.plans.borrow_mut().take(lookup);
        if let Some(runnable) = own {
            self.fix_snapshot()?;
            if self.lock_and_validate(&runnable.cached, runnable.stamp)? {
                return Ok(Some(runnable));
            }
        }
        self.find_shared_plan(lookup)
    }

    fn find_shared_plan(&self, lookup: &Lookup<'_>) -> Result<Option<Box<Runnable>>> {
        if !self.shares_plans() {
            return Ok(None);
        }
        let stamp = self.stamp();
        let found = self.shared.plans.get(lookup, self.plans.borrow().environment(), stamp.version);
        let Some(cached) = found else { return Ok(None) };
        self.fix_snapshot()?;
        let valid = self.lock_and_validate(&cached, stamp)?;
        valid.then(|| Runnable::new(cached, stamp, &self.account)).transpose()
    }

    /// Makes a plan, and keeps it for whoever brings the same `lookup`.
    pub fn plan_and_keep(
        &self,
        lookup: Option<&Lookup<'_>>,
        make: impl FnOnce(&Planner<'_>) -> Result<Plan>,
    ) -> Result<Box<Runnable>> {
        let (cached, stamp) = self.plan(lookup, make)?;
        Runnable::new(cached, stamp, &self.account)
    }

    pub fn plan_once(
        &self,
        make: impl FnOnce(&Planner<'_>) -> Result<Plan>,
    ) -> Result<Box<Runnable>> {
        self.plan_and_keep(None, make)
    }

    fn plan(
        &self,
        lookup: Option<&Lookup<'_>>,
        make: impl FnOnce(&Planner<'_>) -> Result<Plan>,
    ) -> Result<(Arc<CachedPlan>, Stamp)> {
        self.fix_snapshot()?;
        // Read first: DDL that commits while the binder works must leave the plan looking stale.
        let stamp = self.stamp();
        let schema = self.binder_schema();
        let mut plan = make(&self.planner(&schema))?;
        let _planning = plan.charge.take();
        let lookup = lookup.filter(|lookup| {
            plan.shareable
                && !schema.avoided_index.get()
                && plan.bytes + lookup.text.len() <= MAX_CACHED_BYTES
        });
        let charge = self.account.charge(plan.bytes)?;
        let environment = self.plans.borrow().environment().clone();
        let key = lookup.map(|lookup| Key::new(lookup, &plan, environment, stamp.version));
        let refusal = self.refusal(&plan)?;
        let mut cached =
            CachedPlan::new(Arc::new(plan), refusal, key, schema.assumed.take(), charge)?;
        // With no room in the cache, the plan serves this session alone.
        let share =
            lookup.is_some() && self.shares_plans() && cached.move_to(self.shared.plans.account());
        let cached = Arc::new(cached);
        if share {
            self.shared.plans.insert(&cached);
        }
        Ok((cached, stamp))
    }

    /// Ends a run, and keeps the runnable for the next if it can be found again.
    #[inline]
    pub fn recycle(&self, mut runnable: Box<Runnable>) {
        runnable.release();
        self.plans.borrow_mut().put_back(runnable, &self.shared.budget);
    }

    /// The plan of one of the statements that keep a foreign key, locked and valid. It needs no
    /// privileges: the owners of both tables agreed to the key.
    pub fn plan_for_key(&self, key: &ForeignKey, query: KeyQuery) -> Result<Arc<Plan>> {
        let known = self.plans.borrow().key_plan(key.oid, query);
        if let Some((cached, stamp)) = known
            && self.lock_and_validate(&cached, stamp)?
        {
            return Ok(cached.plan.clone());
        }
        let (cached, stamp) =
            self.with_trusted_names(|| self.plan(None, |planner| planner.key_query(key, query)))?;
        let plan = cached.plan.clone();
        self.plans.borrow_mut().keep_key_plan(key.oid, query, cached, stamp);
        Ok(plan)
    }

    /// Runs a plan without parameters that was just made, and counts its rows.
    pub fn run_plan(
        &self,
        plan: Arc<Plan>,
        snapshot: Snapshot,
        row: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    ) -> Result<u64> {
        let charge = self.account.charge(plan.bytes)?;
        let refusal = self.refusal(&plan)?;
        let cached =
            Arc::new(CachedPlan::new(plan, refusal, None, Assumptions::default(), charge)?);
        let mut runnable = Runnable::new(cached, self.stamp(), &self.account)?;
        runnable.check_privileges()?;
        runnable.execution.start(self, snapshot, [])?;
        let mut count = 0;
        while runnable.execution.next_row(self)? {
            row(&runnable.values().collect::<smallvec::SmallVec<[_; 16]>>())?;
            count += 1;
        }
        runnable.finish(self)?;
        Ok(count)
    }
}
