//! Connections keep memory between statements: plans and catalog entries, which nothing evicts.

use std::collections::BTreeMap;

use super::{Case, Problem};
use crate::report::{Effect, Unit};
use crate::sample::Backend;
use crate::words::{MB, counted, duration, size};

/// About what a new connection holds once it has run its first statements.
const FRESH: f64 = 4.0 * MB;
const GROWTH: f64 = 8.0 * MB;
const BLOATED: f64 = 96.0 * MB;

pub fn rule(case: &Case<'_>) -> Option<Problem> {
    let mut histories: BTreeMap<u32, (&Backend, Vec<f64>)> = BTreeMap::new();
    for backend in case.window.0.iter().flat_map(|interval| &interval.backends) {
        histories.entry(backend.pid).or_insert((backend, Vec::new())).1.extend(backend.settled);
    }
    let mut growers = Vec::new();
    for (backend, history) in histories.into_values().filter(|(_, history)| history.len() >= 3) {
        // The least of each third: a passing peak is not growth, and neither is one step.
        let least = |at: usize| {
            let third = &history[history.len() * at / 3..history.len() * (at + 1) / 3];
            third.iter().copied().fold(f64::INFINITY, f64::min)
        };
        let [first, middle, last] = [0, 1, 2].map(least);
        let steady = (middle - first).min(last - middle) >= (last - first) / 8.0;
        let kept = BLOATED.max(2.0 * case.settings.hash_mem() + case.settings.get("temp_buffers"));
        if last - first >= GROWTH && steady || first.min(middle).min(last) >= kept {
            growers.push((backend, first, last));
        }
    }
    growers.sort_by(|a, b| b.2.total_cmp(&a.2));
    let (count, held) = (growers.len() as f64, growers.iter().map(|grower| grower.2).sum::<f64>());
    if held < 24.0 * MB {
        return None;
    }
    let mut evidence =
        vec![format!("{} kept {} between statements.", counted(count, "connection"), size(held))];
    evidence.extend(growers.iter().take(3).map(|&(backend, first, last)| {
        let Backend { pid, role, application, .. } = backend;
        let change = match last - first >= GROWTH {
            true => format!(
                "grew from {} to {} in {}",
                size(first),
                size(last),
                duration(case.window.seconds())
            ),
            false => format!("holds {}", size(last)),
        };
        let name = if application.is_empty() { String::new() } else { format!(", {application}") };
        format!("Process {pid} (role {role}{name}) {change}.")
    }));
    let fall = [1.5, 0.5].map(|times| (1.0 - times * FRESH * count / held).max(0.5));
    Some(Problem {
        id: "growing_connections",
        title: "Connections grow".into(),
        weight: (0.1 + held / case.share(0.25)).min(1.5),
        evidence,
        actions: vec![
            "Recycle connections: give them a lifetime in the pool, such as pgbouncer's \
             server_lifetime."
                .into(),
            "Prepare fewer statements, or cap the driver's statement cache: each keeps its plan. \
             In such a session, pg_backend_memory_contexts shows whether it is plans or catalog \
             entries."
                .into(),
        ],
        effect: Some(Effect::new("what these connections keep", Unit::Bytes, held, fall)),
        ..Problem::default()
    })
}
