//! Memory can run out: the settings allow more than there is, or the sessions hold nearly all.

use super::budget::{self, DEFAULT_TEMP_BUFFERS};
use super::plan::{CUT_TO, fewest_connections, lower};
use super::{Case, Problem, Remedy, pool, round_down, vacuum};
use crate::report::{Effect, Unit};
use crate::sample::{Settings, ratio};
use crate::words::{KB, MB, counted, size};

pub const ID: &str = "memory";
const WORST_CASE: &str = "the worst case";
/// The most of the memory that decoders should be allowed together.
pub const DECODERS_SHARE: f64 = 0.25;

pub fn rule(case: &Case<'_>, is_busy: bool) -> Option<Problem> {
    let (memory, worst) = (case.memory?, budget::worst(case, case.settings));
    let observed: f64 = budget::observed(case).iter().sum();
    let is_measured = budget::measured(case).is_some();
    // An idle server's connections cannot be judged, so only a gross excess is worth saying.
    let is_allowed = worst > memory * if is_busy { 1.0 } else { 3.0 };
    let is_nearly_full = is_measured && observed > memory * 0.95;
    if !is_allowed && !is_nearly_full {
        return None;
    }
    let mut problem =
        Problem { id: ID, title: "Memory can run out".into(), weight: 3.0, ..Problem::default() };
    let mut items = budget::items(case, case.settings);
    items.sort_by_key(|item| std::cmp::Reverse(item.worst_bytes));
    let largest = items.iter().take(3);
    let largest =
        largest.map(|i| format!("{} {} ({})", i.name, size(i.worst_bytes as f64), i.basis));
    problem.evidence = vec![
        format!("The settings allow {}, and the server may use {}.", size(worst), size(memory)),
        format!("The largest parts: {}.", largest.collect::<Vec<_>>().join(", ")),
        format!(
            "At its busiest it held {}{}, with {} at work.",
            if is_measured { "" } else { "up to about " },
            size(observed),
            counted(case.window.peak(&|i| i.activity.active), "session"),
        ),
    ];
    if !is_allowed {
        let backends = case.window.0.iter().flat_map(|interval| &interval.backends);
        if let Some(top) = backends.max_by_key(|backend| backend.private.map(|n| n as u64)) {
            let held = size(top.private.unwrap_or(0.0));
            problem.evidence.push(format!("Process {} of role {} held {held}.", top.pid, top.role));
        }
        problem.actions.push(
            "The server's settings do not explain this. Look for sessions that SET their own \
             work_mem, and for queries with many sorts and hashes."
                .into(),
        );
        return Some(problem);
    }

    let (settings, sets) = cut(case, memory, is_busy);
    if budget::worst(case, &settings) > memory {
        problem.actions.push(
            "Even these settings do not fit. It takes more memory, or fewer connections.".into(),
        );
    }
    let arithmetic = Effect::new(WORST_CASE, Unit::Bytes, worst, [0.0; 2]);
    problem.remedies.push(Remedy::new(&sets, relief(case, &settings).unwrap_or(arithmetic)));
    Some(problem)
}

/// Lowers settings until they fit, those whose loss is felt least first.
fn cut(case: &Case<'_>, memory: f64, is_busy: bool) -> (Settings, Vec<(&'static str, f64)>) {
    let window = case.window;
    let vacuums = case.settings.get("autovacuum_max_workers") + 1.0;
    let each_vacuum = round_down(memory * vacuum::SHARE / vacuums).max(64.0 * MB);
    let each_decoder =
        round_down(memory * DECODERS_SHARE / budget::decoders(case).max(1.0)).max(64.0 * MB);
    let mut ladder = vec![
        ("shared_buffers", round_down(memory * pool::SHARE)),
        ("autovacuum_work_mem", each_vacuum),
        ("maintenance_work_mem", each_vacuum),
        ("logical_decoding_work_mem", each_decoder),
        ("temp_buffers", DEFAULT_TEMP_BUFFERS),
        ("hash_mem_multiplier", 2.0),
    ];
    // A load that sorts would spill, and the next round would trade connections for work_mem.
    let sorts = ratio(window.sum(&|i| i.activity.slow), window.sum(&|i| i.activity.polls)) > 0.25
        || window.total(crate::sample::Source::Database, "temp_files") > 0.0;
    let (connections, work) =
        (("max_connections", fewest_connections(case, is_busy)), ("work_mem", 4.0 * MB));
    match sorts {
        true => ladder.extend([connections, ("hash_mem_multiplier", 1.0), work]),
        false => ladder.extend([work, connections]),
    }
    ladder.extend([
        ("shared_buffers", round_down(memory / 4.0)),
        ("autovacuum_work_mem", 16.0 * MB),
        ("maintenance_work_mem", 16.0 * MB),
        ("logical_decoding_work_mem", 4.0 * MB),
        ("temp_buffers", MB),
        ("hash_mem_multiplier", 1.0),
        ("work_mem", MB),
    ]);
    if !case.server.is_standby {
        let seen =
            window.peak(&|i| i.activity.connections) + case.settings.get("reserved_connections");
        ladder.push((
            "max_connections",
            seen + case.settings.get("superuser_reserved_connections") + 5.0,
        ));
    }
    ladder.extend([("shared_buffers", 16.0 * MB), ("work_mem", 256.0 * KB)]);

    let (mut settings, mut sets) = (case.settings.clone(), Vec::new());
    for (name, floor) in ladder {
        let (before, saved) = (budget::worst(case, &settings), settings.clone());
        lower(case, &mut settings, name, floor, memory * CUT_TO);
        if budget::worst(case, &settings) < before {
            sets.retain(|&(set, _)| set != name);
            sets.push((name, settings.get(name)));
        } else {
            settings = saved;
        }
    }
    (settings, sets)
}

/// What the cuts will free, if the sessions were seen to hold much more than they will be allowed.
fn relief(case: &Case<'_>, settings: &Settings) -> Option<Effect> {
    let (held, active) = (budget::observed(case)[2], budget::measured(case)?.workers);
    // A sort that spills holds part of its allowance while it merges, but also its tapes' buffers
    // and what the allocator keeps.
    let [most, least] = [settings.hash_mem() * 1.5 + 2.0 * MB, settings.get("work_mem") * 0.5];
    let fall = [most, least].map(|each| 1.0 - ratio(active * each, held));
    let symptom = "the memory of sorts and hashes at its peak";
    (held > 0.0 && active > 0.0 && fall[0] >= fall[1] / 2.0 && fall[0] > 0.0)
        .then(|| Effect::new(symptom, Unit::Bytes, held, fall))
}

/// Completes an effect on the worst case, once that is final.
pub fn settle(effect: Effect, worst: f64) -> Effect {
    match effect.symptom == WORST_CASE {
        true => {
            Effect::new(WORST_CASE, Unit::Bytes, effect.now, [1.0 - ratio(worst, effect.now); 2])
        }
        false => effect,
    }
}
