//! The working set does not fit `shared_buffers`, or leaves most of a large one unused.

use std::collections::BTreeMap;

use super::{Case, Problem, Remedy, round_down, round_numbers, round_up};
use crate::report::{Effect, Unit};
use crate::sample::{Pool, Returns, Source, ratio};
use crate::words::{MB, count, percent, size};

/// The most of the memory that the pool should have. The kernel caches the same pages again.
pub const SHARE: f64 = 0.4;
pub const MISSES: &str = "the share of page requests that miss the pool";

/// Requests for pages, without those of large scans, which no size of pool would serve.
pub struct Traffic {
    pub misses: f64,
    pub requests: f64,
    /// Before PostgreSQL 16, unknown.
    pub evictions: Option<f64>,
}

impl Traffic {
    pub fn new(case: &Case<'_>) -> Self {
        let window = case.window;
        if case.server.major >= 16 {
            let io = |column| window.count(Source::Io, "relation", column);
            let misses = io("read_bytes") / case.settings.page();
            return Self {
                misses,
                requests: misses + io("hits"),
                evictions: Some(io("evictions")),
            };
        }
        // A scan's ring reuses its buffers, and so allocates none.
        let reads = window.total(Source::Database, "blks_read");
        let misses = reads.min(window.total(Source::Writer, "buffers_alloc"));
        Self {
            misses,
            requests: misses + window.total(Source::Database, "blks_hit"),
            evictions: None,
        }
    }

    pub fn miss_ratio(&self) -> f64 {
        ratio(self.misses, self.requests)
    }

    /// A pool that evicts nothing is only filling.
    pub fn is_starved(&self, case: &Case<'_>) -> bool {
        self.miss_ratio() >= 0.01
            && case.window.rate(self.misses) >= 50.0
            && self.evictions.is_none_or(|evictions| evictions >= self.misses / 2.0)
    }

    pub fn evidence(&self, case: &Case<'_>) -> String {
        let rate = |total| count(case.window.rate(total));
        let evicted =
            self.evictions.map(|n| format!(" and {} evicted", rate(n))).unwrap_or_default();
        let (hits, read) = (percent(1.0 - self.miss_ratio()), rate(self.misses));
        format!("The hit ratio was {hits}. Each second {read} pages were read{evicted}.")
    }
}

pub fn last_look<'a>(case: &Case<'a>) -> Option<&'a Pool> {
    case.window.0.iter().rev().find_map(|interval| interval.pool.as_ref())
}

/// The least and the most bytes in use that lie outside the pool, and how we know.
fn outside(case: &Case<'_>, traffic: &Traffic) -> Option<([f64; 2], String)> {
    let (window, page) = (case.window, case.settings.page());
    let pool = case.settings.get("shared_buffers") / page;
    let mut relations = BTreeMap::new();
    for relation in window.surveys().flat_map(|survey| &survey.relations) {
        let [pages, reads, hits] = relations.entry(&relation.name).or_insert([0.0; 3]);
        (*pages, *reads, *hits) = (relation.pages, *reads + relation.reads, *hits + relation.hits);
    }
    let mut relations: Vec<_> = relations.into_iter().collect();
    relations.sort_by(|a, b| b.1[1].total_cmp(&a.1[1]));
    relations.retain(|(_, [_, reads, _])| *reads >= traffic.misses / 100.0);
    let [pages, reads] = [0, 1].map(|at| relations.iter().map(|r| r.1[at]).sum::<f64>());
    let known = reads >= traffic.misses * 0.8;
    let names = relations.iter().take(3).map(|(name, r)| format!("{name} ({})", size(r[0] * page)));
    let names = format!(" Most misses were in {}.", names.collect::<Vec<_>>().join(", "));
    let names = if known { names.as_str() } else { "" };

    let (mut all, mut by_file) = (Returns::default(), BTreeMap::<_, Returns>::new());
    for look in window.0.iter().filter_map(|interval| interval.pool.as_ref()) {
        all.add(look.returns);
        look.returns_by_file
            .iter()
            .for_each(|(file, &returns)| by_file.entry(file).or_default().add(returns));
    }
    if all.returned >= 20.0 {
        // Uneven use across files lowers the first estimate, and many small files the second.
        let of_files =
            by_file.values().map(|returns| returns.pairs / (returns.returned + 1.0)).sum();
        let outside =
            (all.pairs / all.returned).max(of_files).min(if known { pages } else { f64::INFINITY });
        let (whole, returned) = (size((pool + outside) * page), count(all.returned));
        let how =
            format!("about {whole}, measured by how {returned} evicted pages came back.{names}");
        return Some(([0.75, 1.35].map(|doubt| outside * doubt * page), how));
    }
    // Under even use, hits are to misses as the pool is to the rest. But a statement may ask for
    // the same page a dozen times, and indexes' upper levels always hit.
    let (by_hits, by_size) = match relations.first().filter(|_| known) {
        Some((_, [_, reads, hits])) => (reads / hits.max(1.0), pages - pool),
        None => {
            (2.0 * traffic.misses / (traffic.requests - traffic.misses).max(1.0), f64::INFINITY)
        }
    };
    // Other relations have a part of the pool too.
    let others =
        if traffic.evictions.is_some() || traffic.misses > pool { pool / 8.0 } else { 0.0 };
    let most = (by_hits * 12.0 * pool).min(by_size).max(0.0) + others;
    let outside = [(by_hits * pool).min(most * 0.75) * page, most * page];
    let [from, to] = outside.map(|bytes| size(pool * page + bytes));
    (most > 0.0)
        .then(|| (outside, format!("between {from} and {to}, by sizes and hit ratios.{names}")))
}

pub fn too_small(case: &Case<'_>) -> Vec<Problem> {
    let (traffic, look) = (Traffic::new(case), last_look(case));
    let is_filling = look.is_some_and(|look| look.unused > 0.1 * look.usage.iter().sum::<f64>());
    let found = (traffic.is_starved(case) && !is_filling).then(|| outside(case, &traffic));
    let Some(([least, outside], how)) = found.flatten() else { return Vec::new() };
    let pool = case.settings.get("shared_buffers");
    let mut problem = Problem {
        id: "working_set",
        title: "The working set does not fit shared_buffers".into(),
        weight: (traffic.miss_ratio() * 4.0).sqrt().min(1.0),
        evidence: vec![traffic.evidence(case)],
        ..Problem::default()
    };
    problem.evidence.extend(look.map(|look| {
        let share = |range: &[f64]| percent(ratio(range.iter().sum(), look.usage.iter().sum()));
        let (cold, hot) = (share(&look.usage[..2]), share(&look.usage[4..]));
        format!("Of the buffers, {cold} have a usage count of 0 or 1, and {hot} of 4 or 5.")
    }));
    problem.evidence.push(format!("The pool has {}. The working set is {how}", size(pool)));

    let enough = round_up((pool + outside).max(pool * 1.25));
    // Without knowing the memory, take one careful step.
    let most = case.memory.map_or(pool * 4.0, |memory| memory * SHARE);
    for bytes in round_numbers().rev().filter(|&bytes| bytes <= enough.min(most)) {
        let [low, high] = [outside, least].map(|outside| ((bytes - pool) / outside).min(1.0));
        if bytes >= pool * 1.2 && (low >= 0.15 || high >= 0.5) {
            let effect = Effect::new(MISSES, Unit::Share, traffic.miss_ratio(), [low * 0.92, high]);
            problem.remedies.push(Remedy::new(&[("shared_buffers", bytes)], effect));
        }
    }
    if enough > most && case.memory.is_some() {
        let needed = size(round_up((pool + outside) / SHARE));
        problem.actions.push(format!(
            "The pool is kept within {} of the memory. Holding all of the working set takes a \
             server with up to {needed}.",
            percent(SHARE)
        ));
    }
    vec![problem]
}

/// A pool within its share is left alone however empty, or a larger one would be taken back while
/// it was still filling.
pub fn too_large(case: &Case<'_>) -> Option<Problem> {
    let (pool, memory) = (case.settings.get("shared_buffers"), case.memory?);
    let (traffic, look) = (Traffic::new(case), last_look(case)?);
    let used = pool - look.unused * case.settings.page();
    let growth = case.window.total(Source::Writer, "buffers_alloc") * case.settings.page();
    let smaller =
        round_up((used + 10.0 * growth) * 1.5).max(round_down(memory / 4.0)).max(16.0 * MB);
    if !case.window.is_busy() || pool <= memory * (SHARE + 0.05) || smaller > pool * 0.75 {
        return None;
    }
    let effect = Effect::new(
        "the pool's unused memory",
        Unit::Bytes,
        pool - used,
        [(pool - smaller) / (pool - used); 2],
    );
    Some(Problem {
        id: "pool_too_large",
        title: "shared_buffers is larger than the working set needs".into(),
        weight: 0.05,
        evidence: vec![
            format!("The pool has {}, {} of the memory.", size(pool), percent(pool / memory)),
            format!("Only {} of it has ever held a page.", size(used)),
            traffic.evidence(case),
        ],
        remedies: vec![Remedy::new(&[("shared_buffers", smaller)], effect)],
        ..Problem::default()
    })
}
