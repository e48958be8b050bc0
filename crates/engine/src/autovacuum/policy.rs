//! What a table needs, by PostgreSQL's thresholds.

use plimsoll_base::settings::{Key, Settings, setting};
use plimsoll_catalog::Table;
use plimsoll_storage::{Count, Oldest, Reading};

use crate::ddl::{most_ages, parameters};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Needs {
    pub vacuum: bool,
    /// The vacuum is for its dead rows.
    pub has_garbage: bool,
    pub analyze: bool,
}

/// What is known of a table, or of the catalog.
pub(super) struct Condition<'a> {
    pub table: Option<&'a Table>,
    pub counts: Reading,
    /// Of its oldest ids.
    pub ages: Oldest,
    /// The pages of its large values.
    pub large_pages: u32,
}

impl Condition<'_> {
    pub fn needs(&self, settings: &Settings) -> Needs {
        let (table, counts) = (self.table, &self.counts);
        let most = most_ages(settings, table);
        let is_old = self.ages.xid > most.xid || self.ages.multixact > most.multixact;
        let is_enabled = table.and_then(|it| parameters::switch(it, "autovacuum_enabled"));
        if !settings.get(setting::AUTOVACUUM) || is_enabled == Some(false) {
            return Needs { vacuum: is_old, ..Needs::default() };
        }
        // A table's parameters have the names of the settings that they override.
        let own = |name| parameters::number(table?, name);
        let number = |key: Key<i64>| own(key.definition().name).unwrap_or(settings.get(key) as f64);
        let share = |key: Key<f64>| own(key.definition().name).unwrap_or(settings.get(key));
        let (rows, unfrozen) =
            table.map_or((counts[Count::Live] as f64, 1.0), |Table { size, .. }| {
                let frozen = f64::from(size.all_frozen) / f64::from(size.pages.max(1));
                (size.rows.unwrap_or(0) as f64, 1.0 - frozen.min(1.0))
            });
        let exceeds = |count, limit: f64| counts[count] as f64 > limit;

        let most_dead = |rows: f64| {
            let cap =
                Some(number(setting::AUTOVACUUM_VACUUM_MAX_THRESHOLD)).filter(|&it| it >= 0.0);
            let scaled = share(setting::AUTOVACUUM_VACUUM_SCALE_FACTOR) * rows;
            (number(setting::AUTOVACUUM_VACUUM_THRESHOLD) + scaled).min(cap.unwrap_or(f64::MAX))
        };
        let has_garbage = exceeds(Count::Dead, most_dead(rows))
            || exceeds(Count::DeadChunks, most_dead(self.large_pages.into()));
        let inserts = number(setting::AUTOVACUUM_VACUUM_INSERT_THRESHOLD);
        let most_inserts =
            inserts + share(setting::AUTOVACUUM_VACUUM_INSERT_SCALE_FACTOR) * rows * unfrozen;
        let has_grown = inserts >= 0.0 && exceeds(Count::InsertedSinceVacuum, most_inserts);
        let most_changes = number(setting::AUTOVACUUM_ANALYZE_THRESHOLD)
            + share(setting::AUTOVACUUM_ANALYZE_SCALE_FACTOR) * rows;
        Needs {
            vacuum: is_old || has_garbage || has_grown,
            has_garbage,
            analyze: table.is_some() && exceeds(Count::ChangedSinceAnalyze, most_changes),
        }
    }
}
