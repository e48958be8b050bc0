//! Sorts and hashes spill to temporary files.
//!
//! An operator either fits or writes nearly everything, so a remedy is worth only the share of the
//! bytes that come from operators which then fit whole.

use std::collections::BTreeMap;

use super::{Case, Problem, Remedy, round_up};
use crate::report::{Effect, Unit};
use crate::sample::{Source, Window};
use crate::words::{GB, MB, count, counted, exact_size, excerpt, percent, size};

pub const SYMPTOM: &str = "temporary data written";
/// A sort writes one file for each process. This many in one run are a hash join's batches.
const BATCH_FILES: f64 = 5.0;

/// Runs that spill alike.
struct Group<'a> {
    bytes: f64,
    /// Of one run.
    footprint: f64,
    files: f64,
    role: Option<&'a str>,
}

/// The temporary files and their bytes, if they are enough to matter.
pub fn spilled(window: Window<'_>) -> Option<(f64, f64)> {
    let [files, bytes] =
        ["temp_files", "temp_bytes"].map(|name| window.total(Source::Database, name));
    (files > 0.0 && bytes >= 4.0 * MB && window.rate(bytes) >= 0.1 * MB).then_some((files, bytes))
}

pub fn evidence(window: Window<'_>, files: f64, bytes: f64) -> String {
    let (rate, each) = (size(window.rate(bytes)), size(bytes / files));
    format!(
        "{} took {}: {rate} a second, and {each} a file.",
        counted(files, "temporary file"),
        size(bytes)
    )
}

/// These go by `maintenance_work_mem`.
fn is_maintenance(query: &str) -> bool {
    let query = excerpt(query).to_ascii_lowercase();
    let starts =
        ["create index", "create unique index", "reindex", "cluster", "vacuum", "alter table"];
    starts.iter().any(|start| query.starts_with(start))
}

/// The `work_mem` and the hash memory in which a group's runs fit.
fn need(case: &Case<'_>, group: &Group<'_>, growth: f64) -> [f64; 2] {
    let (work, hash) = (case.settings.get("work_mem"), case.settings.hash_mem());
    if group.files >= BATCH_FILES {
        // Each batch but the first has two files, and fitted.
        let batches = 2_f64.powf((group.files / 2.0 + 1.0).log2().ceil());
        let table = round_up((batches * hash * 1.25).min(group.footprint * growth).max(hash * 2.0));
        return [
            round_up(group.footprint / group.files * growth).max(table / 8.0).max(work).min(table),
            table,
        ];
    }
    // Parallel workers do not get equal shares.
    let largest = group.footprint / group.files * if group.files > 1.5 { 1.5 } else { 1.0 };
    let sort = round_up((largest * growth).max(work * 2.0));
    [sort, sort.max(hash)]
}

/// Adds a remedy for each share of `bytes` that more memory would save, if rows grow by `growth` in
/// memory. Gives the `work_mem` and hash memory that save nearly all.
fn propose(
    case: &Case<'_>,
    groups: &[Group<'_>],
    bytes: f64,
    (growth, confidence): (f64, f64),
    remedies: &mut Vec<Remedy>,
) -> Option<(f64, f64)> {
    let mut needs: Vec<_> =
        groups.iter().map(|group| (need(case, group, growth), group.bytes)).collect();
    needs.sort_by(|(a, _), (b, _)| a[1].total_cmp(&b[1]).then(a[0].total_cmp(&b[0])));
    let (mut work, mut share, mut best) = (0.0_f64, 0.0, None);
    for alike in needs.chunk_by(|a, b| a.0 == b.0) {
        let [sort, hash] = alike[0].0;
        work = work.max(sort);
        share = (share + alike.iter().map(|need| need.1).sum::<f64>() / bytes).min(1.0);
        best = Some((work, hash));
        // Without knowing the memory, a value that every connection gets must stay modest.
        if share >= 0.2 && (case.memory.is_some() || hash <= 256.0 * MB) {
            let fall = [share * confidence, (share * 1.15).min(1.0)];
            let effect = Effect::new(SYMPTOM, Unit::BytesPerSecond, case.window.rate(bytes), fall);
            // Hash tables need not grow with work_mem, if that is what makes it fit.
            let least = ((hash / work * 2.0).ceil() / 2.0).max(1.0);
            for multiplier in [least.max(case.settings.get("hash_mem_multiplier")), least] {
                let sets = [("work_mem", work), ("hash_mem_multiplier", multiplier)];
                remedies.push(Remedy::new(&sets, effect.clone()));
            }
        }
        if share >= 0.95 {
            break;
        }
    }
    best
}

pub fn rule(case: &Case<'_>) -> Vec<Problem> {
    let window = case.window;
    let open = window.peak(&|i| i.activity.largest_temp_file);
    let closed = spilled(window);
    // A long statement's files are counted only when it ends.
    let Some((files, bytes)) = closed.or((open >= 32.0 * MB).then_some((1.0, open))) else {
        return Vec::new();
    };
    let mut problem = Problem {
        id: "spills",
        title: "Sorts and hashes spill to disk".into(),
        weight: (window.rate(bytes) / (20.0 * MB)).sqrt().min(0.9)
            + window.rate(bytes) / (1024.0 * GB),
        evidence: vec![match closed {
            Some(_) => evidence(window, files, bytes),
            None => {
                format!("A statement that is still running has a temporary file of {}.", size(open))
            }
        }],
        ..Problem::default()
    };
    let groups = groups(case, files, bytes, &mut problem);
    // In memory each row also has a slot and padding, and before 17 a header. The first factor is
    // enough for any row, and the second for all but those of one or two numbers.
    let [any, most] = if case.server.major >= 17 { [4.0, 2.7] } else { [5.25, 3.5] };
    let best = propose(case, &groups, bytes, (any, 0.85), &mut problem.remedies);
    propose(case, &groups, bytes, (most, 0.6), &mut problem.remedies);
    problem.remedies.sort_by(|a, b| b.promise().total_cmp(&a.promise()));
    let multiplier = case.settings.get("hash_mem_multiplier");
    if let Some((work, hash)) = best {
        problem.evidence.push(match hash > work * multiplier {
            true => format!(
                "A hash table may hold {}. To make one batch it needs up to {}.",
                size(case.settings.hash_mem()),
                size(hash)
            ),
            false => format!(
                "work_mem is {}. Narrow rows take several times more room in memory than in a \
                 file, so a sort needs up to {}.",
                size(case.settings.get("work_mem")),
                size(work)
            ),
        });
        let heaviest = groups.iter().max_by(|a, b| a.bytes.total_cmp(&b.bytes));
        let role = heaviest.and_then(|group| group.role).unwrap_or("the role that runs them");
        let start = format!("ALTER ROLE \"{}\" SET", role.replace('"', "\"\""));
        problem.alternatives.push(format!("{start} work_mem = '{}';", exact_size(work)));
        if hash > work * multiplier {
            problem
                .alternatives
                .push(format!("{start} hash_mem_multiplier = {};", (hash / work).ceil()));
        }
    }
    vec![problem]
}

/// By statement where they are known, and else by interval.
fn groups<'a>(case: &Case<'a>, files: f64, bytes: f64, problem: &mut Problem) -> Vec<Group<'a>> {
    let window = case.window;
    let mut statements = BTreeMap::new();
    for statement in window.surveys().flat_map(|survey| &survey.statements) {
        let [written, calls] =
            statements.entry((&statement.role, &statement.query)).or_insert([0.0; 2]);
        (*written, *calls) = (*written + statement.temp_bytes, *calls + statement.calls);
    }
    let mut statements: Vec<_> = statements.into_iter().collect();
    statements.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
    let [written, calls] = [0, 1].map(|at| statements.iter().map(|s| s.1[at]).sum::<f64>());
    for ((role, query), [own, calls]) in statements.iter().take(3) {
        let (share, runs) = (percent(own / written.max(bytes)), counted(*calls, "run"));
        problem
            .evidence
            .push(format!("{share} came from {runs} by role {role} of: {}", excerpt(query)));
    }
    if written >= bytes / 2.0 && calls > 0.0 {
        // A sort that merges in several passes writes the same blocks of its file again.
        // The two views also count at different moments, so a small shortfall means nothing.
        let scale = if written >= bytes * 0.75 { bytes / written } else { 1.0 };
        let files = files / calls;
        if statements.extract_if(.., |((_, query), _)| is_maintenance(query)).count() > 0 {
            problem.actions.push(
                "Index builds go by maintenance_work_mem, and more of it seldom makes them faster."
                    .into(),
            );
        }
        let group = |((role, _), [own, calls]): ((&'a String, _), [f64; 2])| Group {
            bytes: own * scale,
            footprint: own * scale / calls.max(1.0),
            files,
            role: Some(role),
        };
        return statements.into_iter().map(group).collect();
    }
    let together = window.peak(&|i| i.activity.temp_files).max(1.0);
    if together >= BATCH_FILES {
        problem.evidence.push(format!(
            "One process had {} files open: a hash join's batches.",
            count(together)
        ));
    }
    let mut groups = Vec::new();
    for interval in window.0 {
        let [files, bytes] =
            ["temp_files", "temp_bytes"].map(|name| interval.total(Source::Database, name));
        let largest = (bytes / files).max(interval.activity.largest_temp_file);
        let group = match together >= BATCH_FILES {
            true => {
                Group { bytes, footprint: bytes / files * together, files: together, role: None }
            }
            false => Group { bytes, footprint: largest, files: 1.0, role: None },
        };
        groups.extend((files > 0.0).then_some(group));
    }
    if groups.is_empty() {
        groups.push(Group { bytes, footprint: bytes * together, files: together, role: None });
    }
    groups
}
