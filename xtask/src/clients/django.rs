//! Django's own tests, from its source package, judged by how they end on PostgreSQL 18.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::MEGABYTES;
use super::install::{self, installed, source};
use crate::harness::{Harness, Server};

const APPS: [&str; 14] = [
    "aggregation",
    "annotations",
    "basic",
    "bulk_create",
    "db_functions",
    "delete",
    "expressions",
    "expressions_window",
    "lookup",
    "queries",
    "schema",
    "select_for_update",
    "transactions",
    "update",
];
/// Of the tests that pass on PostgreSQL. The rest must end with 0A000.
const REQUIRED_PERCENT: usize = 95;

#[derive(clap::Args)]
pub struct Options {
    /// The directories of Django's tests to run
    #[arg(default_values = APPS)]
    apps: Vec<String>,
}

struct Suite<'a> {
    harness: &'a Harness,
    /// The unpacked source package.
    package: PathBuf,
    apps: &'a [String],
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let requirements = install::requirements()?;
    let suite = Suite { harness, package: fetch(harness, &requirements)?, apps: &options.apps };
    let recipe = requirements + &options.apps.join(" ");
    let baseline = installed("django-on-postgresql", &recipe, |directory| {
        let server = harness.start_postgres(&harness.postgres(18)?, &["fsync=off"])?;
        suite.run(server, directory)
    })?;
    let ours = baseline.with_file_name("django-on-plimsoll");
    fs::create_dir_all(&ours)?;
    suite.run(harness.start_plimsoll(MEGABYTES, &[])?, &ours)?;
    let read = |directory: &Path| fs::read_to_string(directory.join("outcomes"));
    compare(&read(&baseline)?, &read(&ours)?)
        .with_context(|| format!("Django's report is in {}", ours.join("log").display()))
}

fn fetch(harness: &Harness, requirements: &str) -> Result<PathBuf> {
    let version = requirements.lines().find_map(|line| line.strip_prefix("Django=="));
    let version = version.context("requirements.txt does not pin Django")?;
    let directory = installed("django-source", version, |directory| {
        let mut pip = install::python(harness)?;
        pip.current_dir(directory).args(["-m", "pip", "download", "--quiet", "--no-deps"]);
        harness.run(pip.arg("--no-binary=django").arg(format!("django=={version}")))?;
        let archive = format!("django-{version}.tar.gz");
        harness.run(Command::new("tar").current_dir(directory).args(["-xzf", &archive])).map(drop)
    })?;
    Ok(directory.join(format!("django-{version}")))
}

impl Suite<'_> {
    /// Leaves the files `outcomes` and `log` in `directory`.
    fn run(&self, server: Server, directory: &Path) -> Result<()> {
        let outcomes = directory.join("outcomes");
        fs::write(&outcomes, "")?;
        let mut python = install::python(self.harness)?;
        python.env("PYTHONPATH", source("django_suite")).env("OUTCOMES", &outcomes);
        python.arg(self.package.join("tests/runtests.py"));
        python.args(["--settings=suite_settings", "--noinput", "--parallel=1"]).args(self.apps);
        let log = self.harness.spawn(server.direct(&mut python, "postgres"))?.wait()?.text;
        fs::write(directory.join("log"), &log)?;
        ensure!(fs::metadata(outcomes)?.len() > 0, "no test ran on {}:\n{log}", server.name);
        self.harness.stop(server)
    }
}

/// Each test's outcome and the reason for it, as `suite_runner.py` writes them.
fn outcomes(text: &str) -> BTreeMap<&str, (&str, &str)> {
    let lines = text.lines().filter_map(|line| line.split_once('\t'));
    lines.filter_map(|(test, rest)| Some((test, rest.split_once('\t')?))).collect()
}

fn compare(baseline: &str, ours: &str) -> Result<()> {
    let ours = outcomes(ours);
    let (mut passed, mut unsupported, mut failed) = (0, 0, 0);
    for (test, _) in outcomes(baseline).into_iter().filter(|(_, end)| end.0 == "passed") {
        let (outcome, reason) = ours.get(test).copied().unwrap_or(("failed", "not found"));
        match outcome {
            "passed" => passed += 1,
            "unsupported" => unsupported += 1,
            _ => failed += 1,
        }
        if outcome != "passed" {
            println!("{outcome}: {test}: {reason}");
        }
    }
    let total = passed + unsupported + failed;
    println!(
        "Of the {total} tests that pass on PostgreSQL, {passed} pass, {unsupported} end with \
         0A000, and {failed} fail."
    );
    ensure!(failed == 0, "some tests failed without 0A000");
    ensure!(passed * 100 >= total * REQUIRED_PERCENT, "fewer than {REQUIRED_PERCENT}% passed");
    Ok(())
}
