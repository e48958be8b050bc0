//! Installing the drivers under `target/clients`, each by its language's own package manager.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::harness::{Harness, target, workspace};

const JDBC: &str = "org.postgresql:postgresql:42.7.15";

/// A file or directory in `tests/clients`.
pub fn source(name: &str) -> PathBuf {
    workspace().join("tests/clients").join(name)
}

/// A directory that `fill` has filled. It is filled again when `recipe` changes.
pub fn installed(
    name: &str,
    recipe: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let directory = target().join("clients").join(name);
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    let stamp = directory.join(format!("installed-{:x}", hasher.finish()));
    if !stamp.exists() {
        eprintln!("preparing {}", directory.display());
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        fs::create_dir_all(&directory)?;
        fill(&directory).with_context(|| format!("could not prepare {name}"))?;
        fs::write(stamp, "")?;
    }
    Ok(directory)
}

pub fn requirements() -> Result<String> {
    Ok(fs::read_to_string(source("requirements.txt"))?)
}

/// A Python that has the drivers, and leaves no files beside the programs that it runs.
pub fn python(harness: &Harness) -> Result<Command> {
    let environment = installed("python", &requirements()?, |directory| {
        harness.run(Command::new("python3").args(["-m", "venv"]).arg(directory))?;
        let mut pip = Command::new(directory.join("bin/pip"));
        pip.args(["install", "--quiet", "--no-compile", "--no-deps", "--requirement"]);
        harness.run(pip.arg(source("requirements.txt"))).map(drop)
    })?;
    let mut python = Command::new(environment.join("bin/python"));
    python.env("PYTHONPYCACHEPREFIX", environment.join("compiled"));
    Ok(python)
}

/// The directory that holds `node_modules`.
pub fn node_modules(harness: &Harness) -> Result<PathBuf> {
    let lock = fs::read_to_string(source("node/package-lock.json"))?;
    installed("node", &lock, |directory| {
        for file in ["package.json", "package-lock.json"] {
            fs::copy(source("node").join(file), directory.join(file))?;
        }
        let mut npm = Command::new("npm");
        npm.current_dir(directory).args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]);
        harness.run(&mut npm).map(drop)
    })
}

pub fn jdbc_driver(harness: &Harness) -> Result<PathBuf> {
    let directory = installed("jdbc", JDBC, |directory| {
        let mut maven = Command::new("mvn");
        maven.current_dir(directory).args(["--batch-mode", "--quiet", "dependency:copy"]);
        maven.arg(format!("-Dartifact={JDBC}"));
        harness.run(maven.args(["-DoutputDirectory=.", "-Dmdep.stripVersion"])).map(drop)
    })?;
    Ok(directory.join("postgresql.jar"))
}
