//! The `plimsoll` program: a server, a shell and an integrity check.

#![forbid(unsafe_code)]

mod check;
mod drift;
mod serve;
mod shell;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};
use plimsoll_memory::{Code, MB, process};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Room for what no account sees: the allocator's own bookkeeping, and small, brief allocations.
const HEADROOM: usize = 3 * MB;

/// A transactional SQL database that stays under one memory limit.
#[derive(Parser)]
#[command(name = "plimsoll", version)]
enum Command {
    /// Serve a database to PostgreSQL's clients
    Serve(serve::Arguments),
    /// Run SQL on a database that is not being served
    Shell(shell::Arguments),
    /// Verify the checksums, tables and indexes of a database that is not being served
    Check(Location),
    /// Watch a PostgreSQL or plimsoll server, and advise on its memory settings
    Advise(plimsoll_advisor::Advise),
    /// Show a PostgreSQL or plimsoll server's memory and caches, live
    Top(plimsoll_advisor::Top),
}

/// Which database to open, and how.
#[derive(Args)]
struct Location {
    /// The database's directory
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The memory limit, such as 512MB or 4GB [default: a quarter of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<String>,
    /// Give a setting its value for every session; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Location {
    fn settings(&self) -> Vec<(String, String)> {
        let memory = self.memory.clone().map(|size| ("memory_limit".to_owned(), size));
        self.set.iter().cloned().chain(memory).collect()
    }

    fn options(&self) -> plimsoll::Options {
        let options = plimsoll::Options::new().reserve(overhead());
        self.settings().into_iter().fold(options, |options, (name, value)| options.set(name, value))
    }
}

/// What the process holds besides the database, under any limit.
fn overhead() -> usize {
    Code::survey().allowance(process::MINIMUM_LIMIT) + HEADROOM
}

/// Why a command failed, in words for standard error.
struct Failure(String);

impl From<plimsoll::Error> for Failure {
    fn from(error: plimsoll::Error) -> Self {
        Self(format!("{error:#}"))
    }
}

impl From<plimsoll_base::Error> for Failure {
    fn from(error: plimsoll_base::Error) -> Self {
        let more = [("DETAIL", &error.detail), ("HINT", &error.hint)].into_iter();
        let more = more.filter_map(|(label, text)| Some(format!("\n{label}:  {}", text.as_ref()?)));
        Self(error.message.clone() + &more.collect::<String>())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

fn advised(outcome: Result<(), plimsoll_advisor::Error>) -> Result<ExitCode, Failure> {
    outcome.map(|()| ExitCode::SUCCESS).map_err(|error| Failure(error.to_string()))
}

fn main() -> ExitCode {
    process::tune_allocator();
    let command = Command::parse();
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false).init();
    // The usual soft limit of 1,024 descriptors is less than `max_connections` needs.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let outcome = match command {
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Shell(arguments) => shell::run(&arguments),
        Command::Check(location) => check::run(&location),
        Command::Advise(arguments) => advised(plimsoll_advisor::advise(&arguments)),
        Command::Top(arguments) => advised(plimsoll_advisor::top(&arguments)),
    };
    outcome.unwrap_or_else(|Failure(reason)| {
        _ = writeln!(io::stderr(), "plimsoll: {reason}");
        ExitCode::FAILURE
    })
}
