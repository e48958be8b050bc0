//! `plimsoll advise` and `plimsoll top` against real servers.

mod browser;
mod cases;
mod load;
mod quick;
mod tls;
mod validate;

use std::env;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::harness::{Harness, NOBODY, Output, Server};

#[derive(clap::Args)]
pub struct Options {
    /// Only the cases whose names hold one of these
    names: Vec<String>,
    /// Instead, check versions, ways to connect and the report; needs pgbouncer, openssl and
    /// chromium
    #[arg(long)]
    quick: bool,
    /// Keep each case's recordings here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let advisor = Advisor { harness, home: tempfile::tempdir()? };
    if options.quick { quick::run(&advisor, options) } else { validate::run(&advisor, options) }
}

impl Options {
    fn wants(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.iter().any(|part| name.contains(part))
    }
}

/// The program, with a home of its own and none of the user's `PG*` variables.
struct Advisor<'a> {
    harness: &'a Harness,
    home: tempfile::TempDir,
}

impl Advisor<'_> {
    fn command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(self.harness.binary()?);
        command.env_clear().env("HOME", self.home.path()).args(arguments);
        Ok(command)
    }

    fn attempt(&self, arguments: &[&str]) -> Result<Output> {
        self.harness.spawn(&mut self.command(arguments)?)?.wait()
    }

    fn recording(&self) -> PathBuf {
        self.home.path().join("recording")
    }

    /// Samples a server, and gives the report as JSON.
    fn sample(&self, url: &str, seconds: u32, memory: Option<&str>) -> Result<Value> {
        let mut command = self.command(&["advise", url, &format!("--sample={seconds}")])?;
        command
            .arg("--record")
            .arg(self.recording())
            .args(memory.map(|size| format!("--memory={size}")));
        self.harness.run(&mut command)?;
        Ok(serde_json::from_str(&self.again("json")?)?)
    }

    /// The last sample's report in another format.
    fn again(&self, format: &str) -> Result<String> {
        let mut command = self.command(&["advise", "--format", format, "--from"])?;
        Ok(self.harness.run(command.arg(self.recording()))?.text)
    }

    /// Runs the last report's SQL, which must be nothing but comments and ALTER SYSTEM.
    fn apply(&self, server: &Server) -> Result<()> {
        let script = self.again("sql")?;
        let statements: Vec<_> = script.lines().filter(|line| !line.starts_with("--")).collect();
        let is_plain = |line: &&str| line.starts_with("ALTER SYSTEM SET ") && line.ends_with("';");
        ensure!(statements.iter().all(is_plain), "something else is in:\n{script}");
        server.execute(&statements)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn finding<'a>(report: &'a Value, id: &str) -> Result<&'a Value> {
    let found = list(&report["findings"]).iter().find(|finding| finding["id"] == id);
    found.with_context(|| format!("no {id} finding in {report:#}"))
}

/// Gives a file to the user that servers run as.
fn hand_over(path: &Path) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

/// A program from PATH or from `/usr/sbin`, by any of its names.
fn program(names: &[&str]) -> Result<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    let places = env::split_paths(&path).chain(["/usr/sbin".into()]);
    let mut files = places.flat_map(|place| names.iter().map(move |name| place.join(name)));
    let found = files.find(|file| fs::exists(file).unwrap_or(false));
    Ok(Command::new(found.with_context(|| format!("{} is needed, on PATH", names[0]))?))
}
