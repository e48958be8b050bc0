//! Finding PostgreSQL, or installing it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;
use std::{env, path};

use anyhow::{Context, Result, ensure};

use super::Harness;

/// One major version of PostgreSQL, with its client programs.
#[derive(Clone)]
pub struct Installation {
    pub major: u32,
    /// The parent of its `bin`.
    pub prefix: PathBuf,
}

/// Keeps the user's `PG*` variables from a program.
pub(super) fn forget_connection(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"PG") {
            command.env_remove(name);
        }
    }
    command.env("PGCLIENTENCODING", "UTF8")
}

impl Installation {
    /// One of its programs, given by a path under the prefix, free of the user's `PG*` variables.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.prefix.join(program));
        forget_connection(&mut command).env("LC_ALL", "C");
        command
    }
}

impl Harness {
    pub fn postgres(&self, major: u32) -> Result<Installation> {
        let variable = format!("PLIMSOLL_PG{major}");
        let prefix = match env::var_os(&variable) {
            Some(prefix) => path::absolute(prefix)?,
            None => self.install(major).with_context(|| {
                format!("PostgreSQL {major} is needed: set {variable}, or put micromamba on PATH")
            })?,
        };
        let installation = Installation { major, prefix };
        let version = self.run(installation.command("bin/postgres").arg("--version"))?.text;
        ensure!(version.contains(&format!(") {major}.")), "wanted {major}, but found {version}");
        Ok(installation)
    }

    fn install(&self, major: u32) -> Result<PathBuf> {
        let user = rustix::process::geteuid().as_raw();
        let home = self.scratch.join(format!("plimsoll-postgres-{user}"));
        fs::create_dir_all(&home)?;
        // Anybody can make a directory there, and we are about to run what is in this one.
        let owner = fs::symlink_metadata(&home)?.uid();
        ensure!(owner == user, "{} belongs to another user", home.display());
        fs::set_permissions(&home, Permissions::from_mode(0o755))?;

        let prefix = home.join(major.to_string());
        let complete = prefix.join("installed");
        if !complete.exists() {
            eprintln!("installing PostgreSQL {major} in {}", prefix.display());
            if prefix.exists() {
                fs::remove_dir_all(&prefix)?;
            }
            let mut micromamba = Command::new("micromamba");
            micromamba.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
            self.run(micromamba.arg(&prefix).arg(format!("postgresql={major}")))?;
            fs::write(complete, "")?;
        }
        Ok(prefix)
    }
}
