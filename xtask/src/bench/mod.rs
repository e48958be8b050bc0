//! Benchmarks beside PostgreSQL, on the same machine and in the same run.
//!
//! A suite starts its servers with [`Bench::start`], measures them with [`Bench::alternate`], and
//! prints a [`report::Table`]. Progress goes to standard error and figures to standard output.

mod pgbench;
mod report;
mod slru;
mod stalls;

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum, value_parser};

use crate::harness::{Harness, Pgbench, Server};

/// plimsoll's memory limit. PostgreSQL's `shared_buffers` is half of it.
const MEGABYTES: u32 = 512;

#[derive(Args)]
pub struct Options {
    suite: Suite,
    /// Rounds of each workload on each server
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a round [default: 6 for pgbench, 2 for slru]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Run only the workloads whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    workload: String,
    /// Run only these of the suite's servers
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Contender>,
    /// Divide table sizes and ages by this, to try the benchmark itself
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    shrink: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// TPC-B and select-only, prepared and simple
    Pgbench,
    /// Subtransactions, multixacts and notifications, beside old transactions
    Slru,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Contender {
    /// Tuned, but its SLRU caches have no settings
    Pg16,
    /// Tuned, with the SLRU caches at their default sizes
    Pg18Default,
    /// Tuned, with the SLRU caches at the published sizes: what ratios are to
    Pg18,
    /// On its defaults
    Plimsoll,
}

const TUNING: [&str; 4] =
    ["max_wal_size=4GB", "checkpoint_timeout=30min", "bgwriter_lru_maxpages=1000", "jit=off"];
const PUBLISHED_SLRU_SIZES: [&str; 3] =
    ["subtransaction_buffers=1024", "multixact_offset_buffers=256", "multixact_member_buffers=512"];
/// The name of the server that ratios are to.
const PEER: &str = "PostgreSQL 18";

struct Bench<'a> {
    harness: &'a Harness,
    pgbench: Pgbench<'a>,
    options: &'a Options,
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    ensure!(
        !harness.scratch_is_in_memory()?,
        "commits to a tmpfs are not durable: set PLIMSOLL_SCRATCH to a directory on a disk"
    );
    let bench = Bench { harness, pgbench: Pgbench::new(harness)?, options };
    match options.suite {
        Suite::Pgbench => pgbench::run(&bench),
        Suite::Slru => slru::run(&bench),
    }
}

impl Bench<'_> {
    /// The workloads that the command line asks for.
    fn select<'w, W>(&self, workloads: &'w [(&'w str, W)]) -> Result<Vec<&'w (&'w str, W)>> {
        let wanted = |(name, _): &&(&str, W)| name.contains(&self.options.workload);
        let selected: Vec<_> = workloads.iter().filter(wanted).collect();
        let names: Vec<_> = workloads.iter().map(|(name, _)| *name).collect();
        ensure!(!selected.is_empty(), "the workloads are: {}", names.join(", "));
        Ok(selected)
    }

    fn shrunk(&self, size: u32) -> u32 {
        size.div_ceil(self.options.shrink)
    }

    /// Starts those of `contenders` that the command line asks for, with pgbench's tables loaded.
    fn start(&self, contenders: &[Contender], scale: u32) -> Result<Vec<Server>> {
        let wanted = &self.options.servers;
        let mut servers = Vec::new();
        for &contender in contenders.iter().filter(|c| wanted.is_empty() || wanted.contains(c)) {
            let server = self.start_one(contender)?;
            eprintln!("loading {} at scale {scale}", server.name);
            self.pgbench.initialise(&server, scale)?;
            server.execute(&["CHECKPOINT"])?;
            servers.push(server);
        }
        ensure!(!servers.is_empty(), "this suite runs none of those servers");
        println!(
            "{} cores, shared with the client; limit {MEGABYTES} MB; scale {scale}; medians of {}",
            thread::available_parallelism()?,
            self.options.rounds
        );
        Ok(servers)
    }

    fn start_one(&self, contender: Contender) -> Result<Server> {
        let (major, caches, suffix): (_, &[&str], _) = match contender {
            Contender::Plimsoll => return self.harness.start_plimsoll(MEGABYTES, &[]),
            Contender::Pg16 => (16, &[], ""),
            Contender::Pg18Default => (18, &[], ", default caches"),
            Contender::Pg18 => (18, &PUBLISHED_SLRU_SIZES, ""),
        };
        let shared_buffers = format!("shared_buffers={}MB", MEGABYTES / 2);
        let settings = [&TUNING, caches, &[&shared_buffers]].concat();
        let mut server = self.harness.start_postgres(&self.harness.postgres(major)?, &settings)?;
        server.name += suffix;
        Ok(server)
    }

    /// Measures each server once per round, so that the machine's moods fall on all alike.
    /// Returns each server's rounds.
    fn alternate<T>(
        &self,
        servers: &[Server],
        label: &str,
        mut measure: impl FnMut(&Server) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut results: Vec<Vec<T>> = servers.iter().map(|_| Vec::new()).collect();
        for round in 0..self.options.rounds as usize {
            eprintln!("{label}: round {}", round + 1);
            for turn in 0..servers.len() {
                let index = (round + turn) % servers.len();
                settle(servers)?;
                results[index].push(measure(&servers[index])?);
            }
        }
        Ok(results)
    }

    fn stop(&self, servers: Vec<Server>) -> Result<()> {
        servers.into_iter().try_for_each(|server| self.harness.stop(server))
    }
}

/// Waits a little for background work to end, so that one server's does not slow another's round.
fn settle(servers: &[Server]) -> Result<()> {
    const STEP: Duration = Duration::from_millis(100);
    let used = || servers.iter().map(Server::cpu_time).sum::<Result<Duration>>();
    for _ in 0..30 {
        let before = used()?;
        thread::sleep(STEP);
        if used()?.saturating_sub(before) <= STEP / 10 {
            break;
        }
    }
    Ok(())
}
