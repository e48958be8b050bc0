//! A table has more dead rows than vacuum can remember, so it will read the indexes several times.

use super::{Case, Problem, Remedy, round_numbers, round_up};
use crate::report::{Effect, Unit};
use crate::sample::Table;
use crate::words::{GB, KB, MB, count, percent, size};

/// The most of the memory that vacuums should be allowed together.
pub const SHARE: f64 = 0.25;
/// What the radix tree takes before it holds anything much.
const TREE_OVERHEAD: f64 = 150.0 * KB;

/// The bytes that hold a table's dead rows, if they lie together and if they are scattered.
fn need(table: &Table, major: u32) -> [f64; 2] {
    if major < 17 {
        return [table.dead * 6.0; 2];
    }
    let pages = table.pages.max(1.0);
    let (rows, mean) = (((table.live + table.dead) / pages).clamp(1.0, 291.0), table.dead / pages);
    // A page has a slot, which holds up to three rows itself and else points to a bitmap.
    let (slot, bitmap) = (8.5, 8.0 + 8.0 * (rows / 64.0).ceil());
    let none = (-mean).exp();
    let few = if rows <= 3.0 {
        1.0
    } else {
        none * (1.0 + mean + mean.powi(2) / 2.0 + mean.powi(3) / 6.0)
    };
    let touched = 1.0 - none;
    // A node of few pages has room to spare.
    let sparse = if touched < 0.25 { 2.0 } else { 1.0 };
    let scattered = pages * (touched * slot * sparse + (1.0 - few) * bitmap);
    [(table.dead / rows * (slot + bitmap)).min(scattered), scattered]
}

/// How much of vacuum's memory holds dead rows.
fn room(memory: f64, major: u32) -> f64 {
    if major < 17 { memory.min(GB) } else { (memory - TREE_OVERHEAD).max(KB) }
}

fn passes(need: f64, memory: f64, major: u32) -> f64 {
    (need / room(memory, major)).ceil().max(1.0)
}

pub fn rule(case: &Case<'_>) -> Option<Problem> {
    let (settings, major) = (case.settings, case.server.major);
    let names = ["maintenance_work_mem", settings.autovacuum_setting()];
    let memory = settings.get(names[0]).min(settings.get(names[1]));
    let tables = || case.window.surveys().flat_map(|survey| &survey.tables);
    let table = tables().max_by(|a, b| need(a, major)[1].total_cmp(&need(b, major)[1]))?;
    let [together, scattered] = need(table, major);
    let running = tables().rfind(|seen| seen.name == table.name && seen.scanned > 0.0);
    // A vacuum that is under way shows how the rows really lie: it is between two passes.
    let bounds = running.map(|seen| {
        [0.0, 1.0].map(|more| (seen.passes + more) * room(memory, major) / seen.scanned)
    });
    let need =
        bounds.map_or(scattered, |[least, most]| scattered.max(least).min(most.max(together)));
    let now = passes(need, memory, major);
    if passes(need * 0.9, memory, major) < 2.0 {
        return None;
    }
    let symptom = match bounds.is_none() && passes(together, memory, major) < now / 2.0 + 0.5 {
        true => "a vacuum's passes over the indexes, if the rows are scattered",
        false => "a vacuum's passes over the indexes",
    };
    let store = match major {
        ..17 => format!("At 6 bytes a row they take {}", size(scattered)),
        _ if together > scattered * 0.9 => {
            format!("Their radix tree takes about {}", size(scattered))
        }
        _ => format!(
            "Their radix tree takes {} if they lie together and {} if scattered",
            size(together),
            size(scattered)
        ),
    };
    let mut problem = Problem {
        id: "vacuum_passes",
        title: "Vacuum needs several passes over the indexes".into(),
        weight: 0.3 * (1.0 - 1.0 / now),
        evidence: vec![
            format!(
                "{} has {} dead rows in {} pages, {} to a page.",
                table.name,
                count(table.dead),
                count(table.pages),
                count(table.dead / table.pages.max(1.0))
            ),
            format!("{store}, and vacuum has {}: up to {} passes.", size(memory), count(now)),
        ],
        ..Problem::default()
    };
    problem.evidence.extend(running.map(|seen| {
        format!(
            "A vacuum under way had made {} with {} of the table scanned.",
            count(seen.passes),
            percent(seen.scanned)
        )
    }));

    let workers = settings.get("autovacuum_max_workers") + 1.0;
    let most = (case.share(SHARE) / workers).min(if major < 17 { GB } else { f64::INFINITY });
    // Twice the need, since more rows die before it runs.
    let enough = round_up((need.max(scattered) * 2.0).max(16.0 * MB)).min(most);
    for bytes in round_numbers().rev().filter(|&bytes| bytes <= enough && bytes > memory) {
        let falls = [0.75, 1.0, 1.5].map(|doubt| {
            1.0 - passes(need * doubt, bytes, major) / passes(need * doubt, memory, major)
        });
        let falls = falls.into_iter().filter(|&fall| fall > 0.0);
        let (low, high) = (falls.clone().fold(1.0, f64::min), falls.fold(0.0, f64::max));
        if passes(need, bytes, major) < now && high <= 2.0 * low {
            let effect = Effect::new(symptom, Unit::Count, now, [low, high]);
            let sets = names.map(|name| (name, bytes.max(settings.get(name))));
            problem
                .remedies
                .push(Remedy::new(&sets[..if names[0] == names[1] { 1 } else { 2 }], effect));
        }
    }
    if need > most {
        problem.actions.push(format!(
            "One pass takes more than a vacuum {}. Vacuum the table sooner, by lowering its \
             autovacuum_vacuum_scale_factor.",
            if most == GB && major < 17 {
                "can use before PostgreSQL 17"
            } else {
                "should have here"
            }
        ));
    }
    Some(problem)
}
