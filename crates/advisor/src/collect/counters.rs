//! From totals since some start to what happened between two readings.

use std::collections::BTreeMap;

use crate::client::Row;
use crate::sample::{Counts, Source};

/// The most rows read of one view.
pub const MOST_ROWS: usize = 5000;

/// The query for a view. `key` tells its rows apart, `reset` is when it was last reset, and the
/// other columns are counters.
pub fn query(source: Source, major: u32, statements: &str) -> String {
    match source {
        Source::Database => "SELECT datname AS key, stats_reset AS reset, blks_read, blks_hit, \
            xact_commit + xact_rollback AS transactions, temp_files, temp_bytes \
            FROM pg_stat_database WHERE datname IS NOT NULL"
            .into(),
        Source::Slru => "SELECT name AS key, stats_reset AS reset, blks_hit, blks_read, \
            blks_zeroed FROM pg_stat_slru"
            .into(),
        Source::Writer => format!(
            "SELECT stats_reset AS reset, buffers_clean, maxwritten_clean, buffers_alloc{} \
             FROM pg_stat_bgwriter",
            if major < 16 { ", buffers_backend" } else { "" }
        ),
        Source::Io => {
            // From 18, one call may move several pages.
            let [reads, writes] = match major {
                ..18 => ["reads * op_bytes", "writes * op_bytes"],
                _ => ["read_bytes", "write_bytes"],
            };
            format!(
                "SELECT object AS key, max(stats_reset) AS reset, sum({reads}) AS read_bytes, \
                 sum({writes}) AS write_bytes, sum(evictions) AS evictions, sum(hits) AS hits \
                 FROM pg_stat_io WHERE context = 'normal' AND object <> 'wal' \
                 AND backend_type NOT IN ('background writer', 'checkpointer') GROUP BY object"
            )
        }
        Source::Slots => "SELECT slot_name AS key, stats_reset AS reset, spill_txns, spill_count, \
            spill_bytes, total_bytes FROM pg_stat_replication_slots"
            .into(),
        Source::Statements => format!(
            "SELECT concat_ws('/', userid, dbid, queryid) AS key, sum(calls) AS calls, \
             sum(temp_blks_written) AS temp FROM {statements}.pg_stat_statements(false) \
             WHERE queryid IS NOT NULL GROUP BY 1 ORDER BY 3 DESC LIMIT {MOST_ROWS}"
        ),
        Source::Relations => format!(
            "SELECT relid AS key, heap_blks_read AS reads, heap_blks_hit AS hits \
             FROM pg_statio_user_tables UNION ALL \
             SELECT indexrelid, idx_blks_read, idx_blks_hit FROM pg_statio_user_indexes \
             ORDER BY 2 DESC LIMIT {MOST_ROWS}"
        ),
    }
}

/// One reading of a view: each row's time of reset, and its counters.
pub struct Reading(BTreeMap<String, (String, Counts)>);

impl Reading {
    pub fn new(rows: Vec<Row>) -> Self {
        let entry = |Row(mut row)| {
            let [key, reset] = ["key", "reset"].map(|name| row.remove(name).unwrap_or_default());
            let counts =
                row.into_iter().filter_map(|(name, value)| Some((name, value.parse().ok()?)));
            (key, (reset, counts.collect()))
        };
        Self(rows.into_iter().map(entry).collect())
    }

    /// How far each counter moved, and whether any was reset. After a reset, what it has counted
    /// since is all that is known.
    pub fn since(&self, earlier: &Self) -> (BTreeMap<String, Counts>, bool) {
        let (mut moved, mut any_reset) = (BTreeMap::new(), false);
        for (key, (reset, now)) in &self.0 {
            let before = match earlier.0.get(key) {
                Some((then, before)) => {
                    let fell = now.iter().any(|(name, n)| before.get(name).is_some_and(|b| n < b));
                    let was_reset = fell || reset != then;
                    any_reset |= was_reset;
                    Some(before).filter(|_| !was_reset)
                }
                // It may only have risen into the rows that we read.
                None if earlier.0.len() >= MOST_ROWS => continue,
                None => None,
            };
            let since = |name| before.and_then(|before| before.get(name)).unwrap_or(&0.0);
            let changes = now.iter().map(|(name, count)| (name.clone(), count - since(name)));
            let changes: Counts = changes.filter(|(_, change)| *change > 0.0).collect();
            if !changes.is_empty() {
                moved.insert(key.clone(), changes);
            }
        }
        (moved, any_reset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(rows: &[(&str, &str, u32)]) -> Reading {
        let row = |&(key, reset, n): &(&str, &str, u32)| {
            let values = [("key", key), ("reset", reset), ("n", &n.to_string())];
            Row(values.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
        };
        Reading::new(rows.iter().map(row).collect())
    }

    #[test]
    fn only_what_moved_counts_and_a_reset_is_noticed() {
        let before = reading(&[("a", "noon", 1000), ("b", "noon", 5)]);
        let since = |rows| {
            let (moved, reset) = reading(rows).since(&before);
            (
                moved.into_iter().map(|(key, counts)| format!("{key}{}", counts["n"])).collect(),
                reset,
            )
        };
        let expect = |moved: &str, reset| (moved.to_owned(), reset);
        assert_eq!(
            since(&[("a", "noon", 1007), ("b", "noon", 5), ("c", "", 2)]),
            expect("a7c2", false)
        );
        assert_eq!(since(&[("a", "noon", 30)]), expect("a30", true));
        assert_eq!(since(&[("b", "one", 9)]), expect("b9", true));
    }
}
