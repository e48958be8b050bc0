//! Measuring a server while a load generator runs.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{Harness, Server};

/// One run, in which no transaction failed.
#[derive(Clone, Copy)]
pub struct Sample {
    pub transactions: u64,
    pub tps: f64,
    /// The server's processor time per transaction, in microseconds.
    pub cpu: f64,
    /// See [`Server::memory`].
    pub memory: u64,
    /// See [`Server::page_tables`].
    pub page_tables: u64,
}

impl Harness {
    /// Runs a load generator that takes about `seconds`. From what it prints, `parse` takes the
    /// count of transactions and their rate.
    pub(super) fn sample(
        &self,
        server: &Server,
        command: &mut Command,
        seconds: u32,
        parse: fn(&str) -> Result<(u64, f64)>,
    ) -> Result<Sample> {
        let cpu_before = server.cpu_time()?;
        let mut process = self.spawn(command)?;
        // Reading PostgreSQL's memory takes processor time from it, so that happens once, late.
        process.ends_within(Duration::from_secs_f64(f64::from(seconds) - 0.3))?;
        let (memory, page_tables) = (server.memory(), server.page_tables());
        let report = process.wait()?.success().with_context(|| {
            format!("on {}, which printed:\n{}", server.name, server.log().unwrap_or_default())
        })?;
        let cpu = server.cpu_time()?.saturating_sub(cpu_before);

        let (transactions, tps) = parse(&report.text)?;
        let cpu = cpu.as_secs_f64() * 1e6 / transactions as f64;
        Ok(Sample { transactions, tps, cpu, memory: memory?, page_tables: page_tables? })
    }
}
