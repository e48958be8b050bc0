//! The whole engine on the simulated disk, clock and scheduler, against a model.
//!
//! A seed is a few lives of one database. In each, clients work at once while faults strike, and it
//! ends in a power cut, a kill or a clean close. Every answer is compared with the model, during the
//! work and after each recovery. `cargo xtask simulate` runs any range of seeds.

mod bank;
mod life;
mod nemesis;
mod shelf;
mod slot;
mod upkeep;
mod world;

use std::ops::Range;

use plimsoll_base::sync::simulation;

use crate::support::PROCESS;

const SEEDS: Range<u64> = 0..24;

/// The digest of all that happened, or what went wrong.
fn run(seed: u64, ignored_syncs: Option<&'static str>) -> Result<u64, String> {
    let _not_audited = PROCESS.read();
    let (outcome, trace) = simulation::run(seed, move || life::live(seed, ignored_syncs))?;
    outcome.map(|()| trace)
}

/// `PLIMSOLL_SEEDS`, written `first..end`, replaces the usual few and prints each one's digest.
#[test]
fn every_seed_agrees_with_the_model() {
    let asked = std::env::var("PLIMSOLL_SEEDS").ok().map(|range| {
        let (first, end) = range.split_once("..").expect("a range");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut failed = Vec::new();
    for seed in asked.clone().unwrap_or(SEEDS) {
        match run(seed, None) {
            Ok(trace) if asked.is_some() => println!("seed {seed}: ok, trace {trace:016x}"),
            Ok(_) => {}
            Err(problem) => {
                println!("seed {seed}: {problem}");
                failed.push(seed);
            }
        }
    }
    assert_eq!(failed, [0; 0], "these seeds failed");
}

#[test]
fn a_seed_gives_the_same_trace_twice() {
    for seed in 100..103 {
        assert_eq!(run(seed, None).unwrap(), run(seed, None).unwrap(), "seed {seed}");
    }
}

#[test]
fn a_missing_sync_is_noticed() {
    for files in ["/db/log", "/db/pages", "/db/control", "/db/transaction"] {
        let found = (0..200).find_map(|seed| run(seed, Some(files)).err());
        println!("without syncs of {files}: {}", found.expect(files));
    }
}
