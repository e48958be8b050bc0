//! What the clients of one seed share: the model, and which failures they must put up with.

use std::cell::RefCell;
use std::sync::{Mutex, MutexGuard};

use fastrand::Rng;
use plimsoll_base::sync::simulation;
use plimsoll_base::{Error, SqlState, clock};

use super::bank::Bank;
use super::shelf::Shelf;
use crate::support::Client;

/// Why a client's step did not finish.
pub enum Stop {
    Failed(Error),
    /// The database and the model disagree.
    Wrong(String),
}

pub type Step<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Stop {
    pub fn describe(self) -> String {
        match self {
            Self::Failed(error) => format!("{error:?}"),
            Self::Wrong(problem) => problem,
        }
    }
}

pub fn require(holds: bool, problem: impl FnOnce() -> String) -> Step {
    if holds { Ok(()) } else { Err(Stop::Wrong(problem())) }
}

/// What has been done to the database since it was opened.
#[derive(Clone, Copy, Default)]
pub struct Injuries {
    pub failed_calls: bool,
    pub failed_sync: bool,
    pub full_disk: bool,
    pub starved: bool,
}

impl Injuries {
    pub fn explain(self, error: &Error) -> bool {
        match error.state {
            SqlState::SERIALIZATION_FAILURE | SqlState::DEADLOCK_DETECTED => true,
            SqlState::IO_ERROR | SqlState::CRASH_SHUTDOWN => self.failed_calls,
            SqlState::DISK_FULL => self.full_disk,
            SqlState::OUT_OF_MEMORY | SqlState::QUERY_CANCELED => self.starved,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Model {
    pub bank: Bank,
    pub shelves: Vec<Shelf>,
    pub injuries: Injuries,
    pub problem: Option<String>,
    /// How many clients have not finished.
    pub working: usize,
}

/// Only one thread runs at a time, and none holds this while it calls the engine.
#[derive(Default)]
pub struct World(Mutex<Model>);

impl World {
    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.0.try_lock().expect("the model is free")
    }
}

/// One connection, and its part in the model.
pub struct Visitor<'w> {
    pub world: &'w World,
    pub number: usize,
    pub random: Rng,
    client: RefCell<Client>,
}

impl<'w> Visitor<'w> {
    pub fn new(world: &'w World, number: usize, client: Client) -> Self {
        let random = Rng::with_seed(fastrand::u64(..));
        Self { world, number, random, client: RefCell::new(client) }
    }

    /// Its rows, with `|` between values. `PLIMSOLL_TRACE` prints each statement as it ends.
    pub fn rows(&self, sql: &str) -> Result<Vec<String>, Error> {
        let outcome = self.client.borrow_mut().rows(sql);
        let summary = match &outcome {
            Ok(rows) => format!("{} rows", rows.len()),
            Err(error) => format!("{error:?}"),
        };
        simulation::record(summary.as_bytes());
        self.say(format_args!("{sql:.200}: {summary}"));
        outcome.map_err(|error| error.context(format!("{sql:.200}")))
    }

    pub fn run(&self, sql: &str) -> Step {
        Ok(self.rows(sql).map(drop)?)
    }

    pub fn number(&self, sql: &str) -> Step<i64> {
        let rows = self.rows(sql)?;
        let number = rows.first().and_then(|row| row.parse().ok()).filter(|_| rows.len() == 1);
        number.ok_or_else(|| Stop::Wrong(format!("{sql} gave {rows:?}")))
    }

    pub fn choose<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options[self.random.usize(..options.len())]
    }

    fn say(&self, what: std::fmt::Arguments<'_>) {
        say(format_args!("client {}: {what}", self.number));
    }
}

pub fn say(what: std::fmt::Arguments<'_>) {
    if std::env::var_os("PLIMSOLL_TRACE").is_some() {
        println!("{:>9} {what}", clock::timestamp() % 1_000_000_000);
    }
}
