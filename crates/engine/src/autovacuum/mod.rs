//! Autovacuum, and what else all vacuums have in common.
//!
//! There is no launcher thread. The log writer calls [`Shared::launch_autovacuum`] as it wakes, which
//! starts a worker when a round is due and something has been written since the last. That worker
//! surveys the tables and queues jobs; it and any others take them, and end when there are none.
//!
//! A round is due every `autovacuum_naptime`. A table that a round had to vacuum for its dead rows
//! is busy, and is looked at much more often for as long as it keeps needing that.
//!
//! # Lock order
//! Each mutex here is a leaf.

mod policy;
mod worker;

use std::sync::Arc;

use plimsoll_base::settings::setting;
use plimsoll_base::sync::{self, AtomicBool, AtomicU32, JoinHandle, Mutex, Ordering};
use plimsoll_base::{Lsn, Oid, clock};
use plimsoll_memory::{Account, Budget, ChargedVec, Consumer, MB};
use plimsoll_storage::{Access, Oldest, Progress};

use self::policy::Needs;
use crate::activity::Activity;
use crate::{Backend, Shared};

/// A worker's `backend_type`.
pub(crate) const WORKER: &str = "autovacuum worker";

/// As a session's: planning an index's expressions may go deep.
const STACK: usize = 2 * MB;
/// How often busy tables are looked at in each naptime.
const FOLLOW_UPS: i64 = 60;
const MOST_BUSY: usize = 64;
const FIRST_MULTIXACT: u64 = 1;

/// A vacuum under way.
#[derive(Clone)]
pub(crate) struct Vacuuming {
    pub activity: Arc<Activity>,
    pub table: Oid,
    pub progress: Arc<Progress>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Regular,
    FollowUp,
}

#[derive(Clone, Copy)]
struct Job {
    database: Oid,
    table: Oid,
    needs: Needs,
    round: Round,
}

/// A table that has lately been vacuumed for its dead rows.
#[derive(Clone, Copy)]
struct Busy {
    table: Oid,
    /// When that ended, as a `timestamptz`, and the horizon when it began.
    since: i64,
    horizon: u64,
}

struct Schedule {
    /// The next is last.
    jobs: ChargedVec<Job>,
    busy: Vec<Busy>,
    /// The time and the end of the log when they were last looked at.
    followed_up: (i64, Lsn),
    /// The end of the log and the count of reloads at the last round, unless it found work: then the
    /// next must see whether that was done.
    quiet_since: Option<(Lsn, u64)>,
    is_surveying: bool,
    /// With whether each has ended.
    threads: Vec<(Arc<AtomicBool>, JoinHandle<()>)>,
}

pub(crate) struct Upkeep {
    schedule: Mutex<Schedule>,
    /// How many workers have a job.
    working: Arc<AtomicU32>,
    under_way: Mutex<Vec<Vacuuming>>,
    /// The next transaction and multixact at some earlier time.
    milestone: Mutex<Oldest>,
}

/// Takes a vacuum off the list when dropped.
pub(crate) struct Shown<'a>(&'a Upkeep, &'a Backend);

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.under_way.lock().retain(|it| it.activity.id() != self.1.id);
    }
}

impl Upkeep {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let schedule = Schedule {
            jobs: ChargedVec::new(&Account::new(budget, Consumer::Sessions)),
            busy: Vec::new(),
            followed_up: (0, Lsn::ZERO),
            quiet_since: None,
            is_surveying: false,
            threads: Vec::new(),
        };
        Self {
            schedule: Mutex::new(schedule),
            working: Arc::default(),
            under_way: Mutex::default(),
            milestone: Mutex::new(Oldest { xid: 0, multixact: FIRST_MULTIXACT }),
        }
    }

    pub fn show<'a>(
        &'a self,
        backend: &'a Backend,
        table: Oid,
        progress: &Arc<Progress>,
    ) -> Shown<'a> {
        let (activity, progress) = (backend.activity.clone(), progress.clone());
        self.under_way.lock().push(Vacuuming { activity, table, progress });
        Shown(self, backend)
    }

    pub fn under_way(&self) -> Vec<Vacuuming> {
        self.under_way.lock().clone()
    }

    /// A multixact below which none was made by a transaction that is still running. Such a
    /// transaction may have a new table, whose horizon nobody else can see yet.
    pub fn settled_multixact(&self, access: &Access) -> u64 {
        let multixact = access.oldest_for_new_table().multixact;
        let now = Oldest { xid: access.txn().manager().next_number(), multixact };
        let (horizon, mut milestone) = (access.txn().manager().horizon(), self.milestone.lock());
        if horizon < milestone.xid {
            return FIRST_MULTIXACT;
        }
        let passed = std::mem::replace(&mut *milestone, now);
        if horizon < now.xid { passed.multixact } else { now.multixact }
    }

    /// Once the database is closing, and its sessions have been told to end.
    pub fn join_workers(&self) {
        let threads = std::mem::take(&mut self.schedule.lock().threads);
        threads.into_iter().for_each(|(_, thread)| _ = thread.join());
    }
}

impl Shared {
    /// Starts a worker if one is called for. `end` is the end of the log.
    pub fn launch_autovacuum(self: &Arc<Self>, end: Lsn) {
        let settings = &self.settings;
        let (naptime, most_workers) = {
            let values = &settings.current().values;
            let naptime = values.get(setting::AUTOVACUUM_NAPTIME).unwrap_or_default();
            (naptime.as_micros() as i64, values.get(setting::AUTOVACUUM_MAX_WORKERS) as usize)
        };
        let schedule = &mut *self.upkeep.schedule.lock();
        let ended = schedule.threads.extract_if(.., |it| it.0.load(Ordering::Acquire));
        ended.for_each(|(_, thread)| _ = thread.join());
        if schedule.is_surveying
            || schedule.threads.len() >= most_workers
            || self.check_open().is_err()
        {
            return;
        }
        let (now, surveyed) = (clock::timestamp(), &self.storage.counts().surveyed);
        // The clock may have been set back.
        let has_passed = |since: i64, time: i64| !(0..time).contains(&(now - since));
        schedule.busy.retain(|it| !has_passed(it.since, naptime));
        let mut round = None;
        if has_passed(surveyed.load(Ordering::Relaxed), naptime) {
            surveyed.store(now, Ordering::Relaxed);
            let state = Some((end, settings.reloads()));
            round = (std::mem::replace(&mut schedule.quiet_since, state) != state)
                .then_some(Round::Regular);
        } else if !schedule.busy.is_empty()
            && schedule.followed_up.1 != end
            && has_passed(schedule.followed_up.0, naptime / FOLLOW_UPS)
        {
            schedule.followed_up = (now, end);
            round = Some(Round::FollowUp);
        }
        if round.is_none() && schedule.jobs.is_empty() {
            return;
        }
        let (shared, has_ended) = (self.clone(), Arc::new(AtomicBool::new(false)));
        let ending = worker::Ending(has_ended.clone());
        let work = move || {
            let _ending = ending;
            worker::run(shared, round);
        };
        match sync::spawn("autovacuum", STACK, work) {
            Ok(thread) => {
                schedule.is_surveying = round.is_some();
                schedule.threads.push((has_ended, thread));
            }
            Err(_) => schedule.quiet_since = None,
        }
    }
}
