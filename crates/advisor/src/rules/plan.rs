//! One set of settings for all the problems.
//!
//! # Invariants
//! - P1: a remedy is taken only if the worst case then fits the memory, or does not grow.
//! - P2: a second round does not undo the first. Remedies fill less of the memory than cuts leave,
//!   so what was cut finds no room to grow back; and what remedies leave is not worth a cut.

use super::{Case, Problem, Remedy, Value, budget, limit, memory};
use crate::report::{Change, Finding};
use crate::sample::Settings;
use crate::words::{count, size};

/// The share of the memory that cuts bring the worst case down to.
pub const CUT_TO: f64 = 0.9;
/// The share that remedies may fill.
const FILL_TO: f64 = 0.85;
/// A remedy that costs less than this share may go beyond that.
const TRIFLE: f64 = 0.02;
const FEWEST_CONNECTIONS: f64 = 20.0;

struct Step {
    problem: Problem,
    own: Vec<&'static str>,
    /// Whether `max_connections` was lowered to pay for it.
    takes_connections: bool,
}

pub struct Plan<'a> {
    case: &'a Case<'a>,
    is_busy: bool,
    pub settings: Settings,
    /// What was lowered to fit, and so is not raised.
    cut: Vec<&'static str>,
    steps: Vec<Step>,
}

/// The fewest connections to allow: twice the most that were seen, and the reserved ones.
pub fn fewest_connections(case: &Case<'_>, is_busy: bool) -> f64 {
    let allowed = case.settings.get("max_connections");
    // A standby must allow as many as its primary, and an idle server shows nothing of its needs.
    if case.server.is_standby || case.server.is_plimsoll || !is_busy {
        return allowed;
    }
    let reserved = ["reserved_connections", "superuser_reserved_connections"];
    let reserved: f64 = reserved.iter().map(|name| case.settings.get(name)).sum();
    let wanted = 2.0 * case.window.peak(&|i| i.activity.connections) + reserved;
    ((wanted / 10.0).ceil() * 10.0).max(FEWEST_CONNECTIONS).min(allowed)
}

/// Lowers a setting by round steps until the worst case is within `target`, but not below `floor`.
pub fn lower(case: &Case<'_>, settings: &mut Settings, name: &str, floor: f64, target: f64) {
    while settings.get(name) > floor && budget::worst(case, settings) > target {
        let now = settings.get(name);
        let next = match name {
            "max_connections" => ((now * 0.95 / 5.0).ceil() - 1.0) * 5.0,
            _ => super::round_down(now * 0.99),
        };
        settings.set(name, next.max(floor));
        if settings.get(name) >= now {
            break;
        }
    }
}

pub fn connections_warning(case: &Case<'_>) -> String {
    format!(
        "The most connections seen at once was {}. If there are ever more than the new \
         max_connections, put a pooler in front first, or they will be refused.",
        count(case.window.peak(&|i| i.activity.connections))
    )
}

impl<'a> Plan<'a> {
    pub fn new(case: &'a Case<'a>, is_busy: bool) -> Self {
        let settings = case.settings.clone();
        Self { case, is_busy, settings, cut: Vec::new(), steps: Vec::new() }
    }

    /// Cuts the settings if memory can run out.
    pub fn fit(&mut self) {
        let found = match self.case.server.is_plimsoll {
            true => limit::too_high(self.case),
            false => memory::rule(self.case, self.is_busy),
        };
        if let Some(problem) = found {
            self.add(problem);
            self.cut = self.steps[0].own.clone();
            self.cut.retain(|&name| name != "max_connections");
        }
    }

    /// The settings with `remedy`, if they fit.
    fn with(&self, remedy: &Remedy, may_take_connections: bool) -> Option<Settings> {
        let (case, mut settings) = (self.case, self.settings.clone());
        for &(name, value) in &remedy.sets {
            match value {
                Value::Word(word) => settings.set_text(name, word),
                Value::Number(n) if self.cut.contains(&name) && n > self.settings.get(name) => {
                    return None;
                }
                // Several problems may each ask for a higher limit.
                Value::Number(n) if name == "memory_limit" && n > case.settings.get(name) => {
                    settings.set(name, n.max(self.settings.get(name)));
                }
                Value::Number(n) => settings.set(name, n),
            }
        }
        let (before, after) = (budget::worst(case, &self.settings), budget::worst(case, &settings));
        if after <= before || after - before < case.share(TRIFLE) && after <= case.share(1.0) {
            return Some(settings);
        }
        if may_take_connections {
            let floor = fewest_connections(case, self.is_busy);
            lower(case, &mut settings, "max_connections", floor, case.share(FILL_TO));
        }
        (budget::worst(case, &settings) <= case.share(FILL_TO)).then_some(settings)
    }

    /// Connections are given up only if nothing else would do most of the good, and then as few as
    /// can be.
    fn choose<'r>(&self, remedies: &'r [Remedy]) -> Option<(&'r Remedy, Settings)> {
        let fitting = |takes| {
            remedies.iter().filter_map(move |remedy| Some((remedy, self.with(remedy, takes)?)))
        };
        let merit = |(remedy, settings): &(&Remedy, Settings)| {
            (remedy.promise(), settings.get("max_connections"))
        };
        let best = || fitting(true).reduce(|a, b| if merit(&b) > merit(&a) { b } else { a });
        fitting(false).find(|(remedy, _)| remedy.promise() >= 0.7).or_else(best)
    }

    pub fn add(&mut self, mut problem: Problem) {
        let remedies = std::mem::take(&mut problem.remedies);
        let mut step = Step { problem, own: Vec::new(), takes_connections: false };
        match self.choose(&remedies) {
            Some((remedy, settings)) => {
                let differs = |name: &&str| settings.text(name) != self.case.settings.text(name);
                step.own = remedy.sets.iter().map(|set| set.0).filter(differs).collect();
                step.takes_connections = !step.own.contains(&"max_connections")
                    && settings.get("max_connections") < self.settings.get("max_connections");
                step.problem.effect = remedy.effect.clone();
                self.settings = settings;
            }
            None => step.problem.actions.extend(remedies.first().map(|best| self.no_room(best))),
        }
        self.steps.push(step);
    }

    fn no_room(&self, best: &Remedy) -> String {
        let mut wished = self.settings.clone();
        let mut sets = Vec::new();
        for &(name, value) in &best.sets {
            if let Value::Number(number) = value {
                wished.set(name, number);
                sets.push(format!("{name} = {}", wished.shown(name)));
            }
        }
        format!(
            "The cure is {}, which does not fit: the worst case would be {}. It takes more memory, \
             or fewer connections.",
            sets.join(" and "),
            size(budget::worst(self.case, &wished)),
        )
    }

    /// The findings, the most important first, and the settings after all of them.
    pub fn finish(mut self) -> (Vec<Finding>, Settings) {
        let mut steps = std::mem::take(&mut self.steps);
        steps.sort_by(|a, b| b.problem.weight.total_cmp(&a.problem.weight));
        (steps.into_iter().map(|step| self.finding(step)).collect(), self.settings)
    }

    fn finding(&self, Step { problem, own, takes_connections }: Step) -> Finding {
        let (case, before, after) = (self.case, self.case.settings, &self.settings);
        let Problem { id, title, evidence, mut actions, mut effect, alternatives, .. } = problem;
        let mut without = after.clone();
        own.iter().for_each(|name| without.set_text(name, before.text(name)));
        let mut cost = budget::worst(case, after) - budget::worst(case, &without);
        if id == memory::ID {
            // The other findings may have changed the total since.
            cost = budget::worst(case, after) - budget::worst(case, before);
            effect = effect.map(|effect| memory::settle(effect, budget::worst(case, after)));
        }

        let names = own.iter().copied().chain(takes_connections.then_some("max_connections"));
        let mut changes = Vec::new();
        for (name, setting) in names.filter_map(|name| Some((name, after.0.get(name)?))) {
            // plimsoll reserves its address space at the start.
            let outgrows = name == "memory_limit" && after.get(name) > before.get(name);
            // Of its `--memory` and ALTER SYSTEM, the lower holds.
            if setting.is_pinned && name != "memory_limit" {
                actions.push(format!(
                    "{name} is set on the server's command line, which beats ALTER SYSTEM. \
                     Change it there."
                ));
            } else if outgrows {
                actions.push("If the server is started with --memory, raise that too.".into());
            }
            if name == "max_connections" {
                actions.push(connections_warning(case));
            }
            changes.push(Change {
                setting: name,
                current: before.shown(name),
                value: setting.shown(),
                base_value: setting.value.clone(),
                base_unit: Some(setting.unit.clone()).filter(|unit| !unit.is_empty()),
                restart: setting.needs_restart || outgrows,
            });
        }
        if !changes.is_empty() && before.text("allow_alter_system") == "off" {
            actions
                .push("This server refuses ALTER SYSTEM. Give it the values in base units.".into());
        }
        let restart = changes.iter().any(|change| change.restart);
        let cost_bytes = cost as i64;
        Finding { id, title, evidence, changes, actions, alternatives, effect, cost_bytes, restart }
    }
}
