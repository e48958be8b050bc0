//! Rules for plimsoll, which shares its memory out by itself. What is left to advise on is the
//! limit, and ceilings that somebody set.

use super::pool::{MISSES, Traffic};
use super::{Case, Problem, Remedy, memory, round_down, round_up, spills};
use crate::report::{Effect, Unit};
use crate::sample::{Consumer, ratio};
use crate::words::{MB, percent, size};

const LIMIT: &str = "memory_limit";
/// As a ceiling, none.
const UNSET: f64 = -1.0;

fn held(consumers: &[Consumer], name: &str) -> f64 {
    consumers.iter().find(|consumer| consumer.name == name).map_or(0.0, |consumer| consumer.bytes)
}

fn held_at_end(case: &Case<'_>, name: &str) -> f64 {
    case.window.0.last().map_or(0.0, |interval| held(&interval.consumers, name))
}

/// Lifts `ceiling` if it is set, and raises the limit by `extra` bytes if there are any.
fn remedy(case: &Case<'_>, ceiling: &'static str, extra: f64, effect: Effect) -> Remedy {
    let lift = (case.settings.get(ceiling) > 0.0).then_some((ceiling, UNSET));
    let raise = (extra > 0.0).then(|| (LIMIT, round_up(case.settings.get(LIMIT) + extra)));
    Remedy::new(&lift.into_iter().chain(raise).collect::<Vec<_>>(), effect)
}

pub fn too_high(case: &Case<'_>) -> Option<Problem> {
    let (limit, memory) = (case.settings.get(LIMIT), case.memory?);
    let lower = round_down(memory * 0.8).max(32.0 * MB);
    let effect = Effect::new("the worst case", Unit::Bytes, limit, [1.0 - lower / limit; 2]);
    (limit > memory).then(|| Problem {
        id: memory::ID,
        title: "Memory can run out".into(),
        weight: 3.0,
        evidence: vec![format!(
            "memory_limit is {}, and the server may use {}. Its cache grows up to the limit.",
            size(limit),
            size(memory)
        )],
        remedies: vec![Remedy::new(&[(LIMIT, lower)], effect)],
        ..Problem::default()
    })
}

pub fn queue(case: &Case<'_>) -> Vec<Problem> {
    let waiting = case.window.waiting_on("MemoryGrant");
    if waiting < 0.1 {
        return Vec::new();
    }
    let (limit, asked) = (
        case.settings.get(LIMIT),
        case.window.peak(&|i| i.consumers.iter().map(|c| c.waiting).sum()),
    );
    // Operators' minimums come out of an eighth of the memory.
    let enough = (asked * 8.0).max(limit * waiting / (1.0 - waiting).max(0.1));
    let remedies = [1.0, 0.5, 0.25].map(|part| {
        let effect = Effect::new(
            "the share of sessions that wait for memory",
            Unit::Share,
            waiting,
            [part / 2.0, part],
        );
        Remedy::new(&[(LIMIT, round_up(limit + enough * part))], effect)
    });
    vec![Problem {
        id: "memory_waits",
        title: "Statements queue for memory".into(),
        weight: waiting,
        evidence: vec![format!(
            "{} of the sessions at work were waiting for memory, for up to {} together, \
             under a limit of {}.",
            percent(waiting),
            size(asked),
            size(limit)
        )],
        remedies: remedies.into(),
        ..Problem::default()
    }]
}

pub fn pool(case: &Case<'_>) -> Vec<Problem> {
    let traffic = Traffic::new(case);
    let curve = case.window.0.last().map_or(&[][..], |interval| &interval.curve);
    let (ceiling, free) = (case.settings.get("shared_buffers"), held_at_end(case, "free"));
    // Its first pages are counted as fixed.
    let pool = held_at_end(case, "pool") + 4.0 * MB;
    let between =
        curve.windows(2).find(|pair| pair[1].0 >= pool).filter(|_| traffic.is_starved(case));
    let Some(&[(from, low), (to, high)]) = between else { return Vec::new() };
    let missed = 1.0 - low - (high - low) * ratio(pool - from, to - from).max(0.0);
    let fall = |hits: f64| 1.0 - ratio(1.0 - hits, missed);
    let best = curve.iter().map(|point| fall(point.1)).fold(0.0, f64::max);
    let Some(&(enough, hits)) =
        curve.iter().find(|point| point.0 > pool && fall(point.1) >= best * 0.95)
    else {
        return Vec::new();
    };
    let points = curve
        .iter()
        .rev()
        .filter(|point| point.0 > pool && point.0 <= enough && fall(point.1) >= 0.2);
    let remedies = points.map(|&(bytes, hits)| {
        let range = [fall(hits) * 0.8, (fall(hits) * 1.4).min(1.0)];
        let effect = Effect::new(MISSES, Unit::Share, traffic.miss_ratio(), range);
        remedy(
            case,
            "shared_buffers",
            bytes - pool - if ceiling > 0.0 { free } else { 0.0 },
            effect,
        )
    });
    let problem = Problem {
        id: "working_set",
        title: format!(
            "The working set does not fit {}",
            if ceiling > 0.0 { "shared_buffers" } else { LIMIT }
        ),
        weight: (traffic.miss_ratio() * 4.0).sqrt().min(1.0),
        evidence: vec![
            traffic.evidence(case),
            format!("The pool has {}, and {} of the limit is free.", size(pool), size(free)),
            format!(
                "By plimsoll_working_set, a pool of {} would have hit {}.",
                size(enough),
                percent(hits)
            ),
        ],
        remedies: remedies.collect(),
        ..Problem::default()
    };
    // If no larger pool would help, the misses are first reads.
    if problem.remedies.is_empty() { Vec::new() } else { vec![problem] }
}

pub fn spills(case: &Case<'_>) -> Vec<Problem> {
    let window = case.window;
    let Some((files, bytes)) = spills::spilled(window) else { return Vec::new() };
    let ceiling = case.settings.get("work_mem");
    let active = window.peak(&|i| i.activity.active).max(1.0);
    let shared = ["free", "pool", "grants"].iter().map(|name| held_at_end(case, name)).sum::<f64>();
    // A statement may write several files, and operators may take three quarters of what is shared.
    let each = (bytes / files).max(bytes / window.transactions().max(1.0));
    let extra = 2.0 * each * active / 0.75 - shared;
    let extra = if ceiling > 0.0 { extra } else { extra.max(shared) };
    let effect = Effect::new(spills::SYMPTOM, Unit::BytesPerSecond, window.rate(bytes), [0.6, 1.0]);
    let cause = match ceiling > 0.0 {
        true => format!("work_mem holds each sort to {}", size(ceiling)),
        false => "work_mem is not set, so they met the limit".to_owned(),
    };
    let mut problem = Problem {
        id: "spills",
        title: "Sorts and hashes spill to disk".into(),
        weight: (window.rate(bytes) / (20.0 * MB)).sqrt().min(0.9),
        evidence: vec![
            spills::evidence(window, files, bytes),
            format!("{cause}. Operators and the pool share {}.", size(shared)),
        ],
        remedies: vec![remedy(case, "work_mem", extra, effect)],
        ..Problem::default()
    };
    if case.settings.get("maintenance_work_mem") > 0.0 {
        problem
            .actions
            .push("If they are index builds, set maintenance_work_mem to -1 too.".into());
    }
    vec![problem]
}
