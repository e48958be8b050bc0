//! Runs the specs in `tests/isolation` under PostgreSQL's own `isolationtester`.
//!
//! The expected output is only ever recorded from PostgreSQL 18, and plimsoll must match it byte
//! for byte.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::harness::{Harness, Server, workspace};

const TESTER: &str = "lib/pgxs/src/test/isolation/isolationtester";
const MEGABYTES: u32 = 64;
/// A spec takes seconds; one that takes this long has a wait that will never end.
const SPEC_LIMIT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Options {
    /// Run only the specs whose names contain one of these
    #[arg(value_name = "NAME")]
    filters: Vec<String>,
    /// Run PostgreSQL 18 instead, and keep its output as what is expected
    #[arg(long)]
    record: bool,
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let root = workspace().join("tests/isolation");
    let postgres = harness.postgres(18)?;
    let start = || match options.record {
        true => harness.start_postgres(&postgres, &["autovacuum=off", "fsync=off"]),
        false => harness.start_plimsoll(MEGABYTES, &[]),
    };
    let mut server = start()?;
    let mut failed = Vec::new();
    for (name, spec) in specs(&root.join("specs"), &options.filters)? {
        let expected = root.join("expected").join(&name).with_extension("out");
        let (finished, actual) = run_spec(harness, postgres.command(TESTER), &server, &spec)?;
        if options.record {
            ensure!(finished, "{name} did not finish:\n{actual}");
            fs::write(&expected, actual)?;
            println!("recorded: {name}");
        } else if fs::read_to_string(&expected).is_ok_and(|expected| expected == actual) {
            println!("ok: {name}");
        } else {
            println!("FAILED: {name}\n{}{}", diff(harness, &expected, &actual)?, server.log()?);
            failed.push(name);
            // It may have left its tables or its locks behind.
            server = start()?;
        }
    }
    harness.stop(server)?;
    ensure!(failed.is_empty(), "differs from PostgreSQL: {}", failed.join(", "));
    Ok(())
}

/// The names and paths of the chosen specs, in order.
fn specs(directory: &Path, filters: &[String]) -> Result<Vec<(String, PathBuf)>> {
    let mut specs = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if filters.is_empty() || filters.iter().any(|filter| name.contains(filter)) {
            specs.push((name, path));
        }
    }
    ensure!(!specs.is_empty(), "no such spec in {}", directory.display());
    specs.sort();
    Ok(specs)
}

/// Whether the tester got to the end, and what it printed.
fn run_spec(
    harness: &Harness,
    mut tester: Command,
    server: &Server,
    spec: &Path,
) -> Result<(bool, String)> {
    let mut process = harness.spawn(tester.arg(server.conninfo()).stdin(File::open(spec)?))?;
    if !process.ends_within(SPEC_LIMIT)? {
        process.interrupt();
    }
    let output = process.wait()?;
    Ok((output.status.success(), output.text))
}

fn diff(harness: &Harness, expected: &Path, actual: &str) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, actual)?;
    let mut diff = Command::new("diff");
    diff.args(["-uN", "--label=PostgreSQL", "--label=plimsoll"]).arg(expected).arg(file.path());
    Ok(harness.spawn(&mut diff)?.wait()?.text)
}
