//! `pg_stat_database`: the work of each database's sessions, past and present.

use std::sync::Arc;

use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::Counter;
use plimsoll_base::{Error, Oid, Result, SqlState, clock};
use plimsoll_spill::SpillUsage;
use plimsoll_storage::buffer::{Op, SessionStats};
use plimsoll_storage::{Access, RowCounts};
use plimsoll_types::{Call, Datum, Type};

use super::{Statistics, count, reset_relation};
use crate::{Backend, RowSink, VirtualTable};

const COUNT: Type = Type::INT8;
const TIME: Type = Type::FLOAT8;

pub(super) const PG_STAT_DATABASE: VirtualTable = VirtualTable {
    oid: Oid(12_913),
    name: "pg_stat_database",
    is_view: true,
    columns: &[
        ("datid", Type::OID),
        ("datname", Type::NAME),
        ("numbackends", Type::INT4),
        ("xact_commit", COUNT),
        ("xact_rollback", COUNT),
        ("blks_read", COUNT),
        ("blks_hit", COUNT),
        ("tup_returned", COUNT),
        ("tup_fetched", COUNT),
        ("tup_inserted", COUNT),
        ("tup_updated", COUNT),
        ("tup_deleted", COUNT),
        ("conflicts", COUNT),
        ("temp_files", COUNT),
        ("temp_bytes", COUNT),
        ("deadlocks", COUNT),
        ("checksum_failures", COUNT),
        ("checksum_last_failure", Type::TIMESTAMPTZ),
        ("blk_read_time", TIME),
        ("blk_write_time", TIME),
        ("session_time", TIME),
        ("active_time", TIME),
        ("idle_in_transaction_time", TIME),
        ("sessions", COUNT),
        ("sessions_abandoned", COUNT),
        ("sessions_fatal", COUNT),
        ("sessions_killed", COUNT),
        ("parallel_workers_to_launch", COUNT),
        ("parallel_workers_launched", COUNT),
        ("stats_reset", Type::TIMESTAMPTZ),
    ],
    rows,
};

/// One session's counters. Aligned so that sessions share no cache line.
#[repr(align(128))]
pub(crate) struct Tally {
    pub commits: Counter,
    pub rollbacks: Counter,
    deadlocks: Counter,
    fatal: Counter,
    killed: Counter,
    database: Oid,
    /// The engine's own sessions count as none.
    is_client: bool,
    started: i64,
    pages: Arc<SessionStats>,
    rows: Arc<RowCounts>,
    spill: Arc<SpillUsage>,
}

/// Counts in the order of the view's columns.
type Reading = [u64; 16];

fn combine(mut sum: Reading, other: Reading, by: fn(u64, u64) -> u64) -> Reading {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum = by(*sum, other));
    sum
}

impl Tally {
    pub fn note_error(&self, error: &Error) {
        match error.state {
            SqlState::DEADLOCK_DETECTED => self.deadlocks.add(1),
            SqlState::ADMIN_SHUTDOWN => self.killed.add(1),
            _ => self.fatal.add(error.fatal.into()),
        }
    }

    fn read(&self, now: i64) -> Reading {
        let (pages, rows) = (self.pages.counts(), &self.rows);
        [
            self.commits.get(),
            self.rollbacks.get(),
            pages.total(Op::PagesRead),
            pages.total(Op::Hits),
            rows.scanned.get() + rows.fetched.get(),
            rows.fetched.get(),
            rows.inserted.get(),
            rows.updated.get(),
            rows.deleted.get(),
            self.spill.files.get(),
            self.spill.size.get(),
            self.deadlocks.get(),
            if self.is_client { (now - self.started).max(0) as u64 } else { 0 },
            self.is_client.into(),
            self.fatal.get(),
            self.killed.get(),
        ]
    }
}

#[derive(Default)]
pub(super) struct Totals {
    open: Vec<Arc<Tally>>,
    databases: HashMap<Oid, Past>,
}

#[derive(Clone, Copy, Default)]
struct Past {
    /// Of sessions that have ended, less what was reset, so it may have wrapped below zero.
    counts: Reading,
    reset: Option<i64>,
}

impl Totals {
    /// How many sessions the database has, and the sum of their counts.
    fn present(&self, database: Oid) -> (i32, Reading) {
        let now = clock::timestamp();
        let tallies = self.open.iter().filter(|tally| tally.database == database);
        tallies.fold(Default::default(), |(sessions, sum), tally| {
            (sessions + 1, combine(sum, tally.read(now), u64::wrapping_add))
        })
    }
}

impl Statistics {
    pub fn enrol(&self, database: Oid, is_client: bool, access: &Access) -> Arc<Tally> {
        let tally = Arc::new(Tally {
            commits: Counter::default(),
            rollbacks: Counter::default(),
            deadlocks: Counter::default(),
            fatal: Counter::default(),
            killed: Counter::default(),
            database,
            is_client,
            started: clock::timestamp(),
            pages: access.io_stats().clone(),
            rows: access.row_counts().clone(),
            spill: access.spill_space().usage().clone(),
        });
        self.databases.lock().open.push(tally.clone());
        tally
    }

    pub fn retire(&self, tally: &Arc<Tally>) {
        let totals = &mut *self.databases.lock();
        totals.open.retain(|open| !Arc::ptr_eq(open, tally));
        let past = totals.databases.entry(tally.database).or_default();
        past.counts = combine(past.counts, tally.read(clock::timestamp()), u64::wrapping_add);
    }

    pub fn forget_database(&self, database: Oid) {
        self.databases.lock().databases.remove(&database);
    }
}

pub(super) fn reset<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    backend.objects().each_relation(backend.database, |relation| {
        reset_relation(backend, relation);
        Ok(())
    })?;
    let totals = &mut *backend.shared.statistics.databases.lock();
    let counts = combine(Reading::default(), totals.present(backend.database).1, u64::wrapping_sub);
    totals.databases.insert(backend.database, Past { counts, reset: Some(clock::timestamp()) });
    Ok(Datum::VOID)
}

fn rows(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    for &oid in backend.objects().databases()?.iter() {
        let Some(database) = backend.objects().database(oid)? else { continue };
        let totals = backend.shared.statistics.databases.lock();
        let (open, present) = totals.present(oid);
        let past = totals.databases.get(&oid).copied().unwrap_or_default();
        drop(totals);
        let counts = combine(past.counts, present, u64::wrapping_add).map(count);
        let [work @ .., temp_files, temp_bytes, deadlocks, micros, sessions, fatal, killed] =
            counts;
        // There are no standby servers to conflict with, and no query has parallel workers.
        let (none, unmeasured) = (count(0), Datum::Null);
        sink.push(
            &[
                &[oid.into(), Datum::text(&database.name), open.into()][..],
                &work,
                &[none, temp_files, temp_bytes, deadlocks],
                &[unmeasured; 4],
                &[Datum::Float(micros.int() as f64 / 1000.0), unmeasured, unmeasured],
                &[sessions, unmeasured, fatal, killed, none, none, past.reset.into()],
            ]
            .concat(),
        )?;
    }
    Ok(())
}
