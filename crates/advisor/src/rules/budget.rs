//! Where the memory goes: as observed, and in the worst case that some settings allow.
//!
//! The worst case has every allowed connection and worker holding one full hash table, or two sorts
//! at the default multiplier. PostgreSQL has no true bound: a query may hold any number of them.

use serde::Serialize;

use super::{Case, slru};
use crate::report::Budget;
use crate::sample::{Processes, Settings, Source};
use crate::words::{MB, count, size};

/// A backend's private memory between statements, unless more is measured.
const CONNECTION: f64 = 3.0 * MB;
/// A page table has eight bytes for each 4 kB.
pub const PAGE_TABLE_SHARE: f64 = 1.0 / 512.0;
pub const DEFAULT_TEMP_BUFFERS: f64 = 8.0 * MB;

#[derive(Serialize)]
pub struct Item {
    pub name: String,
    pub observed_bytes: u64,
    pub worst_bytes: u64,
    /// The worst case after the advice.
    pub advised_bytes: u64,
    /// How the worst case comes about.
    #[serde(skip)]
    pub basis: String,
}

/// The size of the shared segment under `settings`.
pub fn shared(case: &Case<'_>, settings: &Settings) -> f64 {
    let variable = |settings: &Settings| {
        let pool = settings.get("shared_buffers");
        let caches: f64 = slru::CACHES.iter().map(|cache| settings.get(cache.setting)).sum();
        // Each buffer has a descriptor, and the log's buffers follow the pool's size.
        pool * 1.02
            + (pool / 32.0).min(16.0 * MB)
            + caches
            + settings.get("min_dynamic_shared_memory")
    };
    let rest = match case.settings.get("shared_memory_size") {
        0.0 => 5.0 * MB + case.settings.get("max_connections") * 0.05 * MB,
        known => known - variable(case.settings),
    };
    variable(settings) + rest
}

pub fn uses_huge_pages(case: &Case<'_>) -> bool {
    case.server.host.as_ref().is_some_and(|host| host.uses_huge_pages)
        || ["huge_pages", "huge_pages_status"].iter().any(|name| case.settings.text(name) == "on")
}

fn page_tables_each(case: &Case<'_>, settings: &Settings) -> f64 {
    let share = if uses_huge_pages(case) { PAGE_TABLE_SHARE.powi(2) } else { PAGE_TABLE_SHARE };
    shared(case, settings) * share
}

fn connection(case: &Case<'_>) -> f64 {
    let typical = case.window.0.iter().filter_map(|interval| interval.memory.as_ref()?.typical);
    // The least, because the allocator keeps a finished sort's memory for a while.
    typical.reduce(f64::min).unwrap_or(0.0).max(CONNECTION)
}

pub fn decoders(case: &Case<'_>) -> f64 {
    let slots = case.window.surveys().map(|survey| survey.logical_slots);
    slots.fold(case.window.by_key(Source::Slots, "total_bytes").len() as f64, f64::max)
}

fn uses_temp_tables(case: &Case<'_>) -> bool {
    case.window.surveys().any(|survey| survey.temp_tables > 0.0)
        || case.window.count(Source::Io, "temp relation", "hits") > 0.0
}

const NAMES: [&str; 7] = [
    "shared memory",
    "connections",
    "sorts and hashes",
    "temp buffers",
    "vacuum",
    "decoders",
    "page tables",
];

/// For each of `NAMES`, how many may hold it and how much each.
fn allowances(case: &Case<'_>, settings: &Settings) -> [(f64, f64); 7] {
    let connections = settings.get("max_connections");
    let workers = match settings.get("max_parallel_workers_per_gather") {
        0.0 => 0.0,
        _ => settings.get("max_parallel_workers").min(settings.get("max_worker_processes")),
    };
    // Whoever raised it means to use it.
    let has_temp =
        uses_temp_tables(case) || case.settings.get("temp_buffers") > DEFAULT_TEMP_BUFFERS;
    // Autovacuum's workers, and one VACUUM or CREATE INDEX by hand.
    let vacuums = settings.get("autovacuum_max_workers");
    let automatic = vacuums * settings.get(settings.autovacuum_setting());
    let each_vacuum = (automatic + settings.get("maintenance_work_mem")) / (vacuums + 1.0);
    [
        (1.0, shared(case, settings)),
        (connections + workers, connection(case)),
        (connections + workers, settings.hash_mem()),
        (if has_temp { connections } else { 0.0 }, settings.get("temp_buffers")),
        (vacuums + 1.0, each_vacuum),
        (decoders(case), settings.get("logical_decoding_work_mem")),
        (connections + workers, page_tables_each(case, settings)),
    ]
}

pub fn worst(case: &Case<'_>, settings: &Settings) -> f64 {
    match case.server.is_plimsoll {
        true => settings.get("memory_limit"),
        false => allowances(case, settings).iter().map(|(holders, each)| holders * each).sum(),
    }
}

/// The processes' memory at its highest, if it could be read.
pub fn measured<'a>(case: &Case<'a>) -> Option<&'a Processes> {
    let readings = case.window.0.iter().filter_map(|interval| interval.memory.as_ref());
    readings.max_by(|a, b| a.total().total_cmp(&b.total()))
}

/// For each of `NAMES`, the most in use. From afar, every session at work is taken to be sorting.
pub fn observed(case: &Case<'_>) -> [f64; 7] {
    let (settings, window) = (case.settings, case.window);
    let connections = window.peak(&|i| i.activity.connections);
    let shared = shared(case, settings);
    if let Some(seen) = measured(case) {
        let working = (seen.working - seen.workers * connection(case)).max(0.0);
        let resting = seen.clients - working;
        return [
            shared,
            resting + seen.others,
            working,
            0.0,
            seen.vacuums,
            seen.senders,
            seen.page_tables,
        ];
    }
    let temp =
        if uses_temp_tables(case) { connections * settings.get("temp_buffers") } else { 0.0 };
    let decoding = window.by_key(Source::Slots, "total_bytes").len() as f64;
    [
        shared,
        connections * connection(case),
        window.peak(&|i| i.activity.active) * settings.get("work_mem"),
        temp,
        window.peak(&|i| i.activity.vacuums) * settings.get(settings.autovacuum_setting()),
        decoding * settings.get("logical_decoding_work_mem"),
        connections * page_tables_each(case, settings),
    ]
}

pub fn items(case: &Case<'_>, advised: &Settings) -> Vec<Item> {
    if case.server.is_plimsoll {
        return accounts(case, advised);
    }
    let (now, then, observed) =
        (allowances(case, case.settings), allowances(case, advised), observed(case));
    let item = |at: usize| Item {
        name: NAMES[at].to_owned(),
        observed_bytes: observed[at] as u64,
        worst_bytes: (now[at].0 * now[at].1) as u64,
        advised_bytes: (then[at].0 * then[at].1) as u64,
        basis: match now[at] {
            _ if at == 0 => format!("a pool of {}", size(case.settings.get("shared_buffers"))),
            (0.0, _) => "none in use".to_owned(),
            (holders, each) => format!("{} × {}", count(holders), size(each)),
        },
    };
    (0..NAMES.len()).map(item).collect()
}

/// plimsoll's consumers share the limit, so its worst case is that they also take what is free.
fn accounts(case: &Case<'_>, advised: &Settings) -> Vec<Item> {
    let last = case.window.0.last().map_or(&[][..], |interval| &interval.consumers);
    let held = || last.iter().filter(|consumer| consumer.name != "free");
    let rest = |settings| (worst(case, settings) - held().map(|c| c.bytes).sum::<f64>()) as u64;
    let item = |name: &str, [observed_bytes, worst_bytes, advised_bytes]: [u64; 3], basis| Item {
        name: name.to_owned(),
        observed_bytes,
        worst_bytes,
        advised_bytes,
        basis,
    };
    let limit = format!("up to the limit of {}", size(worst(case, case.settings)));
    let free = item("free", [0, rest(case.settings), rest(advised)], limit);
    // Under a lower limit they all shrink.
    let kept = (worst(case, advised) / held().map(|c| c.bytes).sum::<f64>()).min(1.0);
    let held = held().map(|c| {
        item(&c.name, [c.bytes, c.bytes, c.bytes * kept].map(|n| n as u64), String::new())
    });
    held.chain([free]).collect()
}

pub fn budget(case: &Case<'_>, advised: &Settings) -> Budget {
    let items = items(case, advised);
    let source = match (case.server.memory, &case.server.host) {
        (Some(_), _) => Some("given"),
        (None, Some(host)) if host.container_limit.is_some() => Some("container"),
        (None, host) => host.as_ref().map(|_| "machine"),
    };
    Budget {
        available_bytes: case.memory.map(|bytes| bytes as u64),
        source,
        is_measured: case.server.is_plimsoll || measured(case).is_some(),
        observed_bytes: items.iter().fold(0, |sum, item| item.observed_bytes.saturating_add(sum)),
        worst_bytes: worst(case, case.settings) as u64,
        advised_bytes: worst(case, advised) as u64,
        items,
    }
}
