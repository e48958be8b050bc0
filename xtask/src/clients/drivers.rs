//! The programs in `tests/clients`. Each works in a database of its own, and checks its results.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::install::{self, source};
use crate::harness::{Harness, Server};

/// A program that takes longer is waiting for a reply that will not come.
const PATIENCE: Duration = Duration::from_secs(600);

fn run(harness: &Harness, server: &Server, name: &str, program: &mut Command) -> Result<()> {
    server.execute(&[&format!("CREATE DATABASE \"{name}\"")])?;
    let mut process = harness.spawn(server.direct(program, name))?;
    ensure!(process.ends_within(PATIENCE)?, "{name} is stuck:\n{}", process.printed()?);
    process.wait()?.success()?;
    println!("ok: {name}");
    Ok(())
}

pub fn python(harness: &Harness, server: &Server, name: &str) -> Result<()> {
    let mut python = install::python(harness)?;
    python.current_dir(source("python")).args(["-m", "unittest", &format!("test_{name}")]);
    run(harness, server, name, &mut python)
}

pub fn node_postgres(harness: &Harness, server: &Server) -> Result<()> {
    // A module finds its imports only from where it lies.
    let program = install::node_modules(harness)?.join("pg.test.js");
    fs::copy(source("node/pg.test.js"), &program)?;
    run(harness, server, "node-postgres", Command::new("node").arg("--test").arg(program))
}

pub fn pgx(harness: &Harness, server: &Server) -> Result<()> {
    let mut go = Command::new("go");
    go.current_dir(source("go")).args(["test", "-count=1", "-vet=off"]);
    run(harness, server, "pgx", &mut go)
}

pub fn jdbc(harness: &Harness, server: &Server) -> Result<()> {
    let mut java = Command::new("java");
    java.args(["-Dfile.encoding=UTF-8", "-XX:TieredStopAtLevel=1", "--class-path"]);
    java.arg(install::jdbc_driver(harness)?).arg(source("jdbc/Jdbc.java"));
    run(harness, server, "jdbc", &mut java)
}
