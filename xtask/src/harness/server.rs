//! A running plimsoll or PostgreSQL, on a loopback port and a data directory of its own.

use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use postgres::{Client, NoTls, SimpleQueryMessage};
use tempfile::TempDir;

use super::{Harness, Installation, Process, usage};

const HOST: &str = "127.0.0.1";
const START_LIMIT: Duration = Duration::from_secs(60);
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    pub name: String,
    pub port: u16,
    pub is_plimsoll: bool,
    // Declared before the directory, so that it stops before its files go.
    process: Process,
    directory: TempDir,
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((HOST, 0))?.local_addr()?.port())
}

impl Harness {
    fn data_directory(&self) -> Result<TempDir> {
        Ok(tempfile::Builder::new().prefix("plimsoll-xtask-").tempdir_in(&self.scratch)?)
    }

    /// Starts plimsoll on a new database. `settings` are `name=value`.
    pub fn start_plimsoll(&self, megabytes: u32, settings: &[&str]) -> Result<Server> {
        let mut serve = Command::new(self.binary()?);
        let (directory, port) = (self.data_directory()?, free_port()?);
        serve.arg("serve").arg(directory.path()).arg("--trust");
        serve.args([format!("--port={port}"), format!("--memory={megabytes}MB")]);
        serve.args(settings.iter().flat_map(|setting| ["--set", setting]));
        let process = self.spawn(&mut serve)?;
        Server { name: "plimsoll".into(), port, is_plimsoll: true, process, directory }.ready()
    }

    /// Starts PostgreSQL on a new cluster. `settings` are `name=value`.
    pub fn start_postgres(&self, postgres: &Installation, settings: &[&str]) -> Result<Server> {
        let (directory, port) = (self.data_directory()?, free_port()?);
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            chown(directory.path(), Some(NOBODY), Some(NOBODY))?;
        }
        let command = |program| {
            let mut command = postgres.command(program);
            command.current_dir("/").arg("-D").arg(directory.path());
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };

        let mut initdb = command("bin/initdb");
        initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]);
        if postgres.major >= 17 {
            initdb.args(["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]);
        }
        self.run(&mut initdb)?;

        let mut serve = command("bin/postgres");
        serve.args(["-h", HOST, "-p", &port.to_string(), "-k", "", "-c", "timezone=UTC"]);
        serve.args(settings.iter().flat_map(|setting| ["-c", setting]));
        let process = self.spawn(&mut serve)?;
        let name = format!("PostgreSQL {}", postgres.major);
        Server { name, port, is_plimsoll: false, process, directory }.ready()
    }

    /// Stops a server, which must exit cleanly. plimsoll's files must then pass `check`.
    pub fn stop(&self, mut server: Server) -> Result<()> {
        server.process.interrupt();
        server.process.wait()?.success()?;
        if server.is_plimsoll {
            self.run(Command::new(self.binary()?).arg("check").arg(server.directory.path()))?;
        }
        Ok(())
    }
}

impl Server {
    fn ready(mut self) -> Result<Self> {
        let start = Instant::now();
        while let Err(refusal) = self.connect() {
            let ended = self.process.ends_within(Duration::from_millis(50))?;
            ensure!(
                !ended && start.elapsed() < START_LIMIT,
                "{} did not start: {refusal:#}\n{}",
                self.name,
                self.log()?
            );
        }
        Ok(self)
    }

    /// The connection string that libpq's programs take.
    pub fn conninfo(&self) -> String {
        format!("host={HOST} port={} user=postgres dbname=postgres", self.port)
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.conninfo(), NoTls)?)
    }

    /// Runs each statement in a transaction of its own.
    pub fn execute(&self, statements: &[&str]) -> Result<()> {
        let mut client = self.connect()?;
        statements.iter().try_for_each(|sql| {
            client.batch_execute(sql).with_context(|| format!("{} failed at: {sql}", self.name))
        })
    }

    /// What the server has printed.
    pub fn log(&self) -> Result<String> {
        self.process.printed()
    }

    /// Processor time so far, of all its processes, living or not.
    pub fn cpu_time(&self) -> Result<Duration> {
        usage::cpu_time(self.process.id())
    }

    /// In bytes: plimsoll's peak resident size, or what PostgreSQL's processes hold now.
    pub fn memory(&self) -> Result<u64> {
        if self.is_plimsoll {
            usage::peak_resident(self.process.id())
        } else {
            usage::proportional_resident(self.process.id())
        }
    }
}

/// The integer that a query returns, with NULL as zero.
pub fn single_value(client: &mut Client, query: &str) -> Result<i64> {
    for message in client.simple_query(query).with_context(|| format!("failed at: {query}"))? {
        if let SimpleQueryMessage::Row(row) = message {
            return Ok(row.get(0).unwrap_or("0").parse()?);
        }
    }
    anyhow::bail!("no row from: {query}")
}
