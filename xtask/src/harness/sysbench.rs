//! Running sysbench's `oltp_*` scripts. It must be on PATH, as from Debian's package.

use std::process::Command;

use anyhow::{Context, Result};

use super::server::HOST;
use super::{Harness, Sample, Server};

pub struct Sysbench<'a> {
    pub harness: &'a Harness,
    pub tables: u32,
    /// In each table.
    pub rows: u32,
}

impl Sysbench<'_> {
    fn command(&self, server: &Server, script: &str) -> Command {
        let mut command = Command::new("sysbench");
        command.args([script, "--db-driver=pgsql", "--pgsql-user=postgres", "--pgsql-db=postgres"]);
        command.args([format!("--pgsql-host={HOST}"), format!("--pgsql-port={}", server.port)]);
        command.args([format!("--tables={}", self.tables), format!("--table-size={}", self.rows)]);
        // Its default sends three quarters of the accesses to a hundredth of the rows.
        command.arg("--rand-type=uniform");
        command
    }

    pub fn prepare(&self, server: &Server) -> Result<()> {
        self.harness.run(self.command(server, "oltp_common").arg("prepare"))?;
        server.execute(&["VACUUM ANALYZE", "CHECKPOINT"])
    }

    pub fn run(&self, server: &Server, script: &str, clients: u32, seconds: u32) -> Result<Sample> {
        let mut command = self.command(server, script);
        command.args([format!("--threads={clients}"), format!("--time={seconds}")]).arg("run");
        self.harness.sample(server, &mut command, seconds, parse)
    }
}

/// Reads a line such as `transactions: 80 (39.5 per sec.)`.
fn parse(report: &str) -> Result<(u64, f64)> {
    let figures = || {
        let line = report.lines().find_map(|line| line.trim().strip_prefix("transactions:"))?;
        let mut words = line.split([' ', '(']).filter(|word| !word.is_empty());
        Some((words.next()?.parse().ok()?, words.next()?.parse().ok()?))
    };
    figures().with_context(|| format!("no transactions in sysbench's report:\n{report}"))
}
