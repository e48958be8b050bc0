//! From a sample to a report. Nothing here reads a clock, a file or a server.
//!
//! A rule names a [`Problem`] and its remedies, best first, without regard to what they cost. The
//! plan then takes, in order of importance, the best remedy of each that still fits.

mod budget;
mod connections;
mod decoding;
mod host;
mod limit;
mod measures;
mod memory;
mod plan;
mod pool;
mod slru;
mod spills;
#[cfg(test)]
pub mod tests;
mod vacuum;
mod writer;

pub use budget::{Item, items};
pub use measures::Measures;

use crate::report::{self, Effect, Report, Verdict};
use crate::sample::{Sample, Server, Settings, Window};
use crate::words::{count, time_of_day};
use plan::Plan;

/// What a rule judges.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub server: &'a Server,
    pub settings: &'a Settings,
    pub window: Window<'a>,
    /// What the server may use.
    pub memory: Option<f64>,
}

impl<'a> Case<'a> {
    pub fn new(server: &'a Server, window: Window<'a>) -> Self {
        let detected = server.host.as_ref().map(|host| host.container_limit.unwrap_or(host.ram));
        Self { server, settings: &server.settings, window, memory: server.memory.or(detected) }
    }

    /// A share of the memory, or no bound if that is unknown.
    fn share(&self, share: f64) -> f64 {
        self.memory.map_or(f64::INFINITY, |memory| memory * share)
    }
}

#[derive(Default)]
struct Problem {
    id: &'static str,
    title: String,
    /// About the share of the server's work that it affects. A danger of failure is above one.
    weight: f64,
    evidence: Vec<String>,
    remedies: Vec<Remedy>,
    /// What to do that is not a setting, and its effect if there is no remedy.
    actions: Vec<String>,
    effect: Option<Effect>,
    /// Statements that would confine the change to one role.
    alternatives: Vec<String>,
}

#[derive(Clone, Copy)]
enum Value {
    /// In bytes, if the setting is a size.
    Number(f64),
    Word(&'static str),
}

struct Remedy {
    sets: Vec<(&'static str, Value)>,
    effect: Option<Effect>,
}

impl Remedy {
    fn new(sets: &[(&'static str, f64)], effect: Effect) -> Self {
        let sets = sets.iter().map(|&(name, value)| (name, Value::Number(value))).collect();
        Self { sets, effect: Some(effect) }
    }

    /// The share of the symptom that it will at least remove.
    fn promise(&self) -> f64 {
        self.effect.as_ref().map_or(1.0, |effect| effect.fall_low)
    }
}

/// Round numbers, in order: 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20 and so on.
fn round_numbers() -> impl DoubleEndedIterator<Item = f64> {
    let larger = (0..56).flat_map(|power| (4..8_u64).map(move |step| (step << power) as f64));
    [1.0, 2.0, 3.0].into_iter().chain(larger)
}

fn round_up(value: f64) -> f64 {
    round_numbers().find(|&round| round >= value).unwrap_or(value)
}

fn round_down(value: f64) -> f64 {
    round_numbers().rfind(|&round| round <= value).unwrap_or(value)
}

type Rule = fn(&Case<'_>) -> Vec<Problem>;

/// The rules that judge rates, in every part of a long sample.
fn rate_rules(server: &Server) -> &'static [Rule] {
    match server.is_plimsoll {
        true => {
            &[limit::queue, limit::pool, limit::spills, slru::rule, writer::rule, decoding::rule]
        }
        false => &[pool::too_small, spills::rule, slru::rule, writer::rule, decoding::rule],
    }
}

/// Each problem at its worst, the most important first.
fn problems(case: &Case<'_>) -> Vec<Problem> {
    let mut all = Vec::new();
    for window in case.window.with_parts().into_iter().filter(|window| window.is_busy()) {
        let part = Case { window, ..*case };
        for mut problem in rate_rules(case.server).iter().flat_map(|rule| rule(&part)) {
            if let (true, [first, .., last]) = (window.0.len() < case.window.0.len(), window.0) {
                let (from, to) = (time_of_day(first.end - first.seconds), time_of_day(last.end));
                problem.evidence.insert(0, format!("It was worst from {from} to {to}:"));
            }
            all.push(problem);
        }
    }
    if !case.server.is_plimsoll {
        all.extend(vacuum::rule(case).into_iter().chain(connections::rule(case)));
        all.extend(pool::too_large(case));
    }
    all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let mut seen = std::collections::BTreeSet::new();
    all.retain(|problem| seen.insert(problem.id));
    all
}

pub fn judge(sample: &Sample) -> Report {
    let (server, window) = (&sample.server, Window(&sample.intervals));
    let case = Case::new(server, window);
    let is_busy = window.with_parts().into_iter().any(Window::is_busy);
    let mut plan = Plan::new(&case, is_busy);
    plan.fit();
    problems(&case).into_iter().for_each(|problem| plan.add(problem));
    if !server.is_plimsoll {
        // These depend on the sizes that were chosen.
        for rule in [host::dev_shm, host::huge_pages] {
            let problem = rule(&case, &plan.settings);
            problem.into_iter().for_each(|problem| plan.add(problem));
        }
    }
    let (findings, advised) = plan.finish();
    Report {
        version: report::VERSION,
        server: report::Subject {
            address: server.address.clone(),
            database: server.database.clone(),
            name: server.name.clone(),
            standby: server.is_standby,
        },
        seconds: window.seconds(),
        verdict: match (is_busy, findings.is_empty()) {
            (false, _) => Verdict::NotEnoughActivity,
            (true, true) => Verdict::Healthy,
            (true, false) => Verdict::Findings,
        },
        memory: budget::budget(&case, &advised),
        findings,
        notes: notes(sample, &case),
        measures: Measures::new(&case),
    }
}

fn notes(sample: &Sample, case: &Case<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    if case.memory.is_none() {
        notes.push(
            "How much memory the server may use is not known, so nothing was checked against it. \
             Give it with --memory."
                .to_owned(),
        );
    }
    let resets = sample.intervals.iter().flat_map(|interval| &interval.resets);
    for source in resets.collect::<std::collections::BTreeSet<_>>() {
        let view = source.view();
        notes.push(format!(
            "{view} was reset during the sample. A moment before that is not counted."
        ));
    }
    let reads = case.window.by_key(crate::sample::Source::Database, "blks_read");
    let all: f64 = reads.values().sum();
    for (name, &pages) in reads.iter().filter(|(name, _)| **name != sample.server.database) {
        if pages > all / 2.0 && pages > 1000.0 {
            notes.push(format!(
                "Database {name} read {} pages, but its tables are not seen. To see them, connect \
                 to it.",
                count(pages)
            ));
        }
    }
    if sample.server.is_standby {
        notes.push(
            "This is a standby: dead rows and other clients' transactions are seen only on the \
             primary."
                .into(),
        );
    }
    notes.extend(sample.notes.iter().cloned());
    notes
}
