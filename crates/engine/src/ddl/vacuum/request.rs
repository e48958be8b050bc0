//! What a VACUUM or an ANALYZE is asked to do: by its options, the table's parameters and the settings.

use std::sync::Arc;

use plimsoll_base::clock::Duration;
use plimsoll_base::settings::{Settings, Unit, setting};
use plimsoll_base::sync::AtomicU32;
use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_catalog::Table;
use plimsoll_memory::{Grant, KB};
use plimsoll_storage::{Oldest, Pace, VacuumOptions};
use plimsoll_syntax::ast::{NamedOption, Vacuum};

use crate::Backend;
use crate::ddl::parameters;

const MOST_WORKERS: i64 = 1024;
/// A busy table will soon fill its tail again, so that is cut between rounds only if it is this long.
const BUSY_CUT: u32 = 4096;
const RING_KILOBYTES: std::ops::RangeInclusive<i64> = 128..=16 * 1024 * 1024;

/// How an autovacuum differs.
#[derive(Clone, Copy)]
pub(crate) struct Automatic<'a> {
    /// How many workers share the cost limit.
    pub workers: &'a Arc<AtomicU32>,
    /// A busy table is being visited between rounds, which is not worth everyone's plans.
    pub is_follow_up: bool,
    /// No other table of this round is waiting.
    pub is_last: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Request<'a> {
    pub vacuum: bool,
    pub analyze: bool,
    pub full: bool,
    pub freeze: bool,
    pub verbose: bool,
    pub skip_locked: bool,
    pub read_all_pages: bool,
    pub skip_main: bool,
    pub skip_large_values: bool,
    pub skip_logs: bool,
    pub only_logs: bool,
    /// The inner `None` is `auto`.
    pub index_cleanup: Option<Option<bool>>,
    pub truncate: Option<bool>,
    pub parallel: Option<i64>,
    pub ring_kilobytes: Option<i64>,
    pub automatic: Option<Automatic<'a>>,
}

fn workers(option: &NamedOption<'_>) -> Result<i64> {
    let range = format!("between 0 and {MOST_WORKERS}");
    match option.text().map(str::parse) {
        None => {
            Err(error!(SYNTAX_ERROR, "parallel option requires a value {range}").at(option.pos))
        }
        Some(Err(_)) => Err(error!(SYNTAX_ERROR, "parallel requires an integer value")),
        Some(Ok(count @ 0..=MOST_WORKERS)) => Ok(count),
        Some(Ok(_)) => {
            Err(error!(SYNTAX_ERROR, "parallel workers for vacuum must be {range}").at(option.pos))
        }
    }
}

fn ring_kilobytes(option: &NamedOption<'_>) -> Result<i64> {
    let text = option
        .text()
        .ok_or_else(|| error!(SYNTAX_ERROR, "{} requires a parameter", option.name))?;
    let size =
        Unit::Kilobytes.read(text).filter(|size| *size == 0 || RING_KILOBYTES.contains(size));
    size.ok_or_else(|| {
        let (least, most) = RING_KILOBYTES.into_inner();
        error!(
            INVALID_PARAMETER_VALUE,
            "BUFFER_USAGE_LIMIT option must be 0 or between {least} kB and {most} kB"
        )
    })
}

impl Request<'_> {
    pub fn read(statement: &Vacuum<'_>) -> Result<Self> {
        let vacuum = statement.is_vacuum;
        let mut it = Self { vacuum, analyze: !vacuum, ..Self::default() };
        for option in statement.options {
            let is_auto = option.text().is_some_and(|text| text.eq_ignore_ascii_case("auto"));
            match (option.name, vacuum) {
                ("verbose", _) => it.verbose = option.boolean()?,
                ("skip_locked", _) => it.skip_locked = option.boolean()?,
                ("buffer_usage_limit", _) => it.ring_kilobytes = Some(ring_kilobytes(option)?),
                ("analyze", true) => it.analyze = option.boolean()?,
                ("freeze", true) => it.freeze = option.boolean()?,
                ("full", true) => it.full = option.boolean()?,
                ("disable_page_skipping", true) => it.read_all_pages = option.boolean()?,
                ("process_main", true) => it.skip_main = !option.boolean()?,
                ("process_toast", true) => it.skip_large_values = !option.boolean()?,
                ("skip_database_stats", true) => it.skip_logs = option.boolean()?,
                ("only_database_stats", true) => it.only_logs = option.boolean()?,
                ("index_cleanup", true) if is_auto || option.value.is_none() => {
                    it.index_cleanup = Some(None)
                }
                ("index_cleanup", true) => it.index_cleanup = Some(Some(option.boolean()?)),
                ("truncate", true) => it.truncate = Some(option.boolean()?),
                ("parallel", true) => it.parallel = Some(workers(option)?),
                (name, _) => {
                    let command = it.verb().to_uppercase();
                    let error = error!(SYNTAX_ERROR, "unrecognized {command} option \"{name}\"");
                    return Err(error.at(option.pos));
                }
            }
        }
        it.check(statement).map(|()| it)
    }

    fn check(&self, statement: &Vacuum<'_>) -> Result<()> {
        let has_columns = statement.tables.iter().any(|table| !table.columns.is_empty());
        let does_more = self.analyze
            || self.full
            || self.freeze
            || self.skip_locked
            || self.read_all_pages
            || self.skip_logs;
        let conflicts = [
            (self.full && self.parallel > Some(0), "VACUUM FULL cannot be performed in parallel"),
            (
                self.full && !self.analyze && self.ring_kilobytes.is_some(),
                "BUFFER_USAGE_LIMIT cannot be specified for VACUUM FULL",
            ),
            (
                !self.analyze && has_columns,
                "ANALYZE option must be specified when a column list is provided",
            ),
            (
                self.full && self.read_all_pages,
                "VACUUM option DISABLE_PAGE_SKIPPING cannot be used with FULL",
            ),
            (self.full && self.skip_large_values, "PROCESS_TOAST required with VACUUM FULL"),
            (
                self.only_logs && !statement.tables.is_empty(),
                "ONLY_DATABASE_STATS cannot be specified with a list of tables",
            ),
            (
                self.only_logs && does_more,
                "ONLY_DATABASE_STATS cannot be specified with other VACUUM options",
            ),
        ];
        let conflict = conflicts.iter().find(|it| it.0);
        conflict.map_or(Ok(()), |(_, message)| Err(error!(FEATURE_NOT_SUPPORTED, "{message}")))
    }

    pub fn verb(&self) -> &'static str {
        if self.vacuum { "vacuum" } else { "analyze" }
    }

    /// A parameter that only autovacuum heeds.
    pub fn parameter(&self, table: Option<&Table>, name: &str) -> Option<f64> {
        parameters::number(table.filter(|_| self.automatic.is_some())?, name)
    }

    pub fn grant(&self, backend: &Backend) -> Grant {
        let own = self.automatic.and_then(|_| backend.settings().get(setting::AUTOVACUUM_WORK_MEM));
        own.map_or_else(|| backend.maintenance_grant(), |it| Grant::new(&backend.account, Some(it)))
    }

    /// `table` is absent for the catalog.
    pub fn pace(&self, settings: &Settings, table: Option<&Table>) -> Pace {
        let cost = |parameter, automatic, manual| {
            let set = self.automatic.map(|_| settings.get::<i64>(automatic)).filter(|&it| it >= 0);
            let own = self.parameter(table, parameter);
            (own.unwrap_or(set.unwrap_or(settings.get::<i64>(manual)) as f64), own.is_some())
        };
        let (delay, has_own_delay) = cost(
            "autovacuum_vacuum_cost_delay",
            setting::AUTOVACUUM_VACUUM_COST_DELAY,
            setting::VACUUM_COST_DELAY,
        );
        let (limit, has_own_limit) = cost(
            "autovacuum_vacuum_cost_limit",
            setting::AUTOVACUUM_VACUUM_COST_LIMIT,
            setting::VACUUM_COST_LIMIT,
        );
        let shared = self.automatic.filter(|_| !has_own_delay && !has_own_limit);
        let ring = self.ring_kilobytes.unwrap_or(settings.get(setting::VACUUM_BUFFER_USAGE_LIMIT));
        Pace {
            delay: Duration::from_secs_f64(delay / 1000.0),
            limit: limit as u32,
            hit: settings.get(setting::VACUUM_COST_PAGE_HIT) as u32,
            miss: settings.get(setting::VACUUM_COST_PAGE_MISS) as u32,
            dirty: settings.get(setting::VACUUM_COST_PAGE_DIRTY) as u32,
            sharers: shared.map_or_else(|| Pace::default().sharers, |it| it.workers.clone()),
            ring: (ring as usize * KB).div_ceil(PAGE_SIZE),
            yields: self.automatic.map(|_| table.map_or(plimsoll_catalog::HEAP.table, |it| it.oid)),
        }
    }

    /// How many of the latest transactions stay unfrozen, and in the logs.
    pub fn freeze_min_age(&self, settings: &Settings, table: Option<&Table>) -> u64 {
        let own = self.parameter(table, "autovacuum_freeze_min_age").map(|it| it as u64);
        let age = own.unwrap_or(settings.get(setting::VACUUM_FREEZE_MIN_AGE) as u64);
        if self.freeze { 0 } else { age.min(most_ages(settings, table).xid / 2) }
    }

    /// For a table whose oldest ids are `ages` old.
    pub fn options(
        &self,
        settings: &Settings,
        table: Option<&Table>,
        ages: Oldest,
    ) -> VacuumOptions {
        let most = most_ages(settings, table);
        let is_old = |age: u64, most: u64, parameter, key| {
            let own = self.parameter(table, parameter).map(|it| it as u64);
            age >= own.unwrap_or(settings.get::<i64>(key) as u64).min(most / 20 * 19)
        };
        let switch = |name| parameters::switch(table?, name);
        let most_workers = settings.get(setting::MAX_PARALLEL_MAINTENANCE_WORKERS);
        let workers = self.automatic.map_or(self.parallel.unwrap_or(most_workers), |_| 0);
        VacuumOptions {
            freeze_min_age: self.freeze_min_age(settings, table),
            aggressive: self.freeze
                || self.read_all_pages
                || is_old(
                    ages.xid,
                    most.xid,
                    "autovacuum_freeze_table_age",
                    setting::VACUUM_FREEZE_TABLE_AGE,
                )
                || is_old(
                    ages.multixact,
                    most.multixact,
                    "autovacuum_multixact_freeze_table_age",
                    setting::VACUUM_MULTIXACT_FREEZE_TABLE_AGE,
                ),
            skip_pages: !self.read_all_pages,
            index_cleanup: self.index_cleanup.unwrap_or_else(|| switch("vacuum_index_cleanup")),
            // The catalog is read under no lock, so it can never be had alone.
            truncate: table.is_some()
                && (self.truncate.or_else(|| switch("vacuum_truncate")))
                    .unwrap_or(settings.get(setting::VACUUM_TRUNCATE)),
            least_cut: if self.automatic.is_some_and(|it| it.is_follow_up) { BUSY_CUT } else { 1 },
            workers: workers.min(most_workers) as usize,
            large_index: settings.get(setting::MIN_PARALLEL_INDEX_SCAN_SIZE) as u32,
            pace: self.pace(settings, table),
            progress: Arc::default(),
        }
    }
}

/// How old a table's oldest ids may get before autovacuum freezes it, whether it is on or not.
pub(crate) fn most_ages(settings: &Settings, table: Option<&Table>) -> Oldest {
    let most = |parameter, key| {
        let own = table.and_then(|table| parameters::number(table, parameter));
        own.map_or(u64::MAX, |it| it as u64).min(settings.get::<i64>(key) as u64)
    };
    Oldest {
        xid: most("autovacuum_freeze_max_age", setting::AUTOVACUUM_FREEZE_MAX_AGE),
        multixact: most(
            "autovacuum_multixact_freeze_max_age",
            setting::AUTOVACUUM_MULTIXACT_FREEZE_MAX_AGE,
        ),
    }
}

/// How many transactions and multixacts have begun since `oldest`.
pub(crate) fn ages(backend: &Backend, oldest: Oldest) -> Oldest {
    Oldest {
        xid: backend.txn().manager().next_number().saturating_sub(oldest.xid),
        multixact: backend.access.oldest_for_new_table().multixact.saturating_sub(oldest.multixact),
    }
}
