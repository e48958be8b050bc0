//! Running pgbench, and measuring the server while it runs.

use std::io::Write;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Harness, Installation, Server, single_value};

pub struct Pgbench<'a> {
    harness: &'a Harness,
    postgres: Installation,
}

#[derive(Clone, Copy)]
pub enum Script<'a> {
    Builtin(&'a str),
    /// May count its client's transactions in the variable `n`, which starts at 0.
    Text(&'a str),
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub script: Script<'a>,
    /// `simple`, `extended` or `prepared`.
    pub mode: &'a str,
    pub clients: u32,
    /// Whether a commit waits for the disk.
    pub durable: bool,
}

impl<'a> Load<'a> {
    /// Prepared statements and durable commits.
    pub fn new(script: Script<'a>, clients: u32) -> Self {
        Self { script, mode: "prepared", clients, durable: true }
    }
}

#[derive(Clone, Copy)]
pub enum Length {
    Seconds(u32),
    /// Over all clients, rounded up to a multiple of their number.
    Transactions(u32),
}

/// One run, in which no transaction failed.
#[derive(Clone, Copy)]
pub struct Sample {
    pub transactions: u64,
    pub tps: f64,
    /// The server's processor time per transaction, in microseconds.
    pub cpu: f64,
    /// See [`Server::memory`].
    pub memory: u64,
}

impl<'a> Pgbench<'a> {
    pub fn new(harness: &'a Harness) -> Result<Self> {
        Ok(Self { harness, postgres: harness.postgres(18)? })
    }

    pub fn initialise(&self, server: &Server, scale: u32) -> Result<()> {
        let mut command = self.postgres.command("bin/pgbench");
        command.args(["--initialize", "--quiet", &format!("--scale={scale}"), &server.conninfo()]);
        self.harness.run(&mut command).map(drop)
    }

    pub fn run(&self, server: &Server, load: Load<'_>, length: Length) -> Result<Sample> {
        let threads = thread::available_parallelism()?.get().min(load.clients as usize);
        let mut command = self.postgres.command("bin/pgbench");
        // Left to itself pgbench empties the history first, and the sums could not be compared.
        command.args(["--no-vacuum", "--define=n=0", &format!("--protocol={}", load.mode)]);
        command.args([format!("--client={}", load.clients), format!("--jobs={threads}")]);
        let mut file = tempfile::NamedTempFile::new()?;
        match load.script {
            Script::Builtin(name) => command.args(["--builtin", name]),
            Script::Text(text) => {
                file.write_all(text.as_bytes())?;
                command.arg("--file").arg(file.path())
            }
        };
        // Reading PostgreSQL's memory takes processor time from it, so that happens once, late.
        let (argument, quiet_for) = match length {
            Length::Seconds(seconds) => (format!("--time={seconds}"), f64::from(seconds) - 0.3),
            Length::Transactions(n) => (format!("--transactions={}", n.div_ceil(load.clients)), 1.),
        };
        if !load.durable {
            command.env("PGOPTIONS", "-c synchronous_commit=off");
        }

        let cpu_before = server.cpu_time()?;
        let mut process = self.harness.spawn(command.args([argument, server.conninfo()]))?;
        process.ends_within(Duration::from_secs_f64(quiet_for.max(0.0)))?;
        let memory = server.memory();
        let report = process.wait()?.success().with_context(|| {
            format!("on {}, which printed:\n{}", server.name, server.log().unwrap_or_default())
        })?;
        let cpu = server.cpu_time()?.saturating_sub(cpu_before);

        let (transactions, tps) = parse(&report.text)?;
        let cpu = cpu.as_secs_f64() * 1e6 / transactions as f64;
        Ok(Sample { transactions, tps, cpu, memory: memory? })
    }

    /// Checks that TPC-B's three balances each add up to the history's deltas.
    pub fn check_balances(&self, server: &Server) -> Result<()> {
        let mut client = server.connect()?;
        let history = single_value(&mut client, "SELECT sum(delta) FROM pgbench_history")?;
        for (column, table) in
            [("abalance", "accounts"), ("tbalance", "tellers"), ("bbalance", "branches")]
        {
            let query = format!("SELECT sum({column}) FROM pgbench_{table}");
            let sum = single_value(&mut client, &query)?;
            ensure!(sum == history, "{}: {table} hold {sum}, the history {history}", server.name);
        }
        Ok(())
    }
}

/// The count of transactions and their rate, from pgbench's report.
fn parse(report: &str) -> Result<(u64, f64)> {
    let number = |label: &str| {
        let rest = report.lines().find_map(|line| line.strip_prefix(label));
        let number = rest.and_then(|rest| rest.split([' ', '/']).next());
        number.with_context(|| format!("no \"{label}\" in pgbench's report:\n{report}"))
    };
    let transactions = number("number of transactions actually processed: ")?.parse()?;
    let failed: u64 = number("number of failed transactions: ")?.parse()?;
    ensure!(failed == 0 && transactions > 0, "transactions failed:\n{report}");
    Ok((transactions, number("tps = ")?.parse()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_counts_only_without_failures() {
        let report = |failed| {
            format!(
                "number of transactions actually processed: 80/80\n\
                 number of failed transactions: {failed} (0.000%)\n\
                 tps = 1234.5 (without initial connection time)\n"
            )
        };
        assert_eq!(parse(&report(0)).unwrap(), (80, 1234.5));
        assert!(parse(&report(1)).is_err());
    }
}
