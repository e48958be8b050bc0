//! What VACUUM VERBOSE says, in PostgreSQL's words for what both measure.

use plimsoll_base::clock::Duration;
use plimsoll_memory::MB;
use plimsoll_storage::buffer::{IoCounts, Op};
use plimsoll_storage::{Oldest, VacuumReport};

/// What surrounds one heap's vacuum.
pub(super) struct Account<'a> {
    pub report: &'a VacuumReport,
    pub index_names: &'a [&'a str],
    /// The estimate for the whole table.
    pub live_rows: u64,
    pub old_horizon: Option<Oldest>,
    pub next_number: u64,
    pub memory_limit: usize,
    pub traffic: IoCounts,
    pub elapsed: Duration,
}

impl Account<'_> {
    /// The messages that come before the summary.
    pub fn events(&self, table: &str) -> impl Iterator<Item = String> {
        let &VacuumReport { workers, planned_workers, old_pages, pages, .. } = self.report;
        let noun = if workers == 1 { "worker" } else { "workers" };
        let launched = (planned_workers > 0).then(|| {
            format!("launched {workers} parallel vacuum {noun} for index vacuuming (planned: {planned_workers})")
        });
        let truncated = (pages < old_pages)
            .then(|| format!("table \"{table}\": truncated {old_pages} to {pages} pages"));
        launched.into_iter().chain(truncated)
    }

    pub fn summary(&self) -> String {
        let it = self.report;
        let share = |pages: u32| match it.old_pages {
            0 => "100.00% of total".into(),
            all => format!("{:.2}% of total", 100.0 * f64::from(pages) / f64::from(all)),
        };
        let mut lines = vec![
            format!("index scans: {}", it.index_scans),
            format!(
                "pages: {} removed, {} remain, {} scanned ({})",
                it.old_pages - it.pages,
                it.pages,
                it.scanned_pages,
                share(it.scanned_pages)
            ),
            format!(
                "tuples: {} removed, {} remain, {} are dead but not yet removable",
                it.removed_rows,
                self.live_rows + it.dead_rows,
                it.dead_rows
            ),
            format!(
                "removable cutoff: {}, which was {} XIDs old when operation ended",
                it.horizon,
                self.next_number - it.horizon
            ),
        ];
        if let (Some(old), Some(new)) = (self.old_horizon, it.oldest) {
            let horizons = [
                ("relfrozenxid", old.xid, new.xid, "XIDs"),
                ("relminmxid", old.multixact, new.multixact, "MXIDs"),
            ];
            lines.extend(horizons.iter().filter(|it| it.2 > it.1).map(|(name, old, new, unit)| {
                format!("new {name}: {new}, which is {} {unit} ahead of previous value", new - old)
            }));
        }
        let (pages, slots) = (it.pages_with_dead_slots, it.dead_slots);
        let (need, fate) = match (it.index_scans, it.kept_slots) {
            (1.., _) => ("needed", format!("had {slots} dead item identifiers removed")),
            (0, 0) => ("not needed", "had 0 dead item identifiers removed".into()),
            (0, kept) => ("bypassed", format!("have {kept} dead item identifiers")),
        };
        lines.extend([
            format!(
                "frozen: {} pages from table ({}) had {} tuples frozen",
                it.frozen_pages,
                share(it.frozen_pages),
                it.frozen_rows
            ),
            format!(
                "visibility map: {} pages set all-visible, {} pages set all-frozen",
                it.set_visible, it.set_frozen
            ),
            format!("index scan {need}: {pages} pages from table ({}) {fate}", share(pages)),
        ]);
        let scanned = self.index_names.iter().zip(&it.indexes).filter(|it| it.1.entries.is_some());
        lines.extend(scanned.map(|(name, index)| {
            let (pages, deleted, free) = (index.pages, index.deleted_pages, index.free_pages);
            format!("index \"{name}\": pages: {pages} in total, {deleted} newly deleted, {free} currently deleted, {free} reusable")
        }));
        let [memory, limit, spilled] = [it.memory as u64, self.memory_limit as u64, it.spilled]
            .map(|it| it as f64 / MB as f64);
        let [hits, reads] = [Op::Hits, Op::PagesRead].map(|op| self.traffic.total(op));
        lines.extend([
            format!("memory usage: dead item storage {memory:.2} MB (limit {limit:.2} MB), {spilled:.2} MB spilled"),
            format!("buffer usage: {hits} hits, {reads} reads, {} dirtied", it.dirtied_pages),
            format!("system usage: elapsed: {:.2} s", self.elapsed.as_secs_f64()),
        ]);
        lines.join("\n")
    }
}
