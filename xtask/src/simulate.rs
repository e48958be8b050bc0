//! Running the engine's simulation, which is one of its tests, on any seeds.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

#[derive(Args)]
pub struct Options {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// Print every statement and fault
    #[arg(long)]
    trace: bool,
}

/// From this many seeds on, an optimised build saves more time than it takes.
const MANY: u64 = 500;

pub fn run(options: &Options) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--quiet", "--package", "plimsoll-engine", "--test", "engine"]);
    if options.seeds >= MANY {
        cargo.args(["--profile", "checked"]);
    }
    cargo.args(["--", "--nocapture", "every_seed_agrees_with_the_model"]);
    cargo.env("PLIMSOLL_SEEDS", format!("{}..{}", options.seed, options.seed + options.seeds));
    if options.trace {
        cargo.env("PLIMSOLL_TRACE", "1");
    }
    ensure!(cargo.status()?.success(), "the simulation failed");
    Ok(())
}
