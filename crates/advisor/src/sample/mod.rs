//! What was seen of a server: all that the rules may know. Sizes are in bytes.

pub mod file;
mod settings;
mod window;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use settings::{Setting, Settings};
pub use window::{Window, ratio};

#[derive(Clone, Default)]
pub struct Sample {
    pub server: Server,
    pub intervals: Vec<Interval>,
    /// What could not be seen, and how to make it visible.
    pub notes: Vec<String>,
}

/// What changes only with a reload or a restart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Server {
    pub address: String,
    pub database: String,
    /// Such as `PostgreSQL 18.1`.
    pub name: String,
    pub major: u32,
    pub is_plimsoll: bool,
    pub is_standby: bool,
    pub settings: Settings,
    /// What the user said that it may use.
    pub memory: Option<f64>,
    /// Known only of a server on this machine.
    pub host: Option<Host>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    pub ram: f64,
    pub container_limit: Option<f64>,
    pub huge_page_size: f64,
    /// How many the kernel has set aside.
    pub huge_pages: f64,
    /// The bytes of them that the server's container may use, if that is limited.
    pub huge_allowance: Option<f64>,
    pub uses_huge_pages: bool,
    /// The size of the server's `/dev/shm`.
    pub dev_shm: Option<f64>,
}

/// A view of counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Database,
    Slru,
    Writer,
    /// Everybody's traffic but the writer's and the checkpointer's, without that of scans' rings.
    Io,
    Slots,
    Statements,
    Relations,
}

/// By column.
pub type Counts = BTreeMap<String, f64>;

/// What happened between two readings, and how things stood at the second.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Interval {
    /// In seconds since 1970.
    pub end: f64,
    pub seconds: f64,
    /// How far each row's counters moved, by its key. Those that did not are left out.
    pub counts: BTreeMap<Source, BTreeMap<String, Counts>>,
    /// The views whose counters were reset.
    pub resets: Vec<Source>,
    pub own_commits: f64,
    pub activity: Activity,
    pub memory: Option<Processes>,
    /// The connections with the most private memory.
    pub backends: Vec<Backend>,
    pub pool: Option<Pool>,
    /// The oldest transaction with an id, and then those whose subtransactions overflowed.
    pub transactions: Vec<Transaction>,
    /// plimsoll's accounts.
    pub consumers: Vec<Consumer>,
    /// plimsoll's hit ratio for each size of pool.
    pub curve: Vec<(f64, f64)>,
    pub survey: Option<Survey>,
}

/// From several looks at `pg_stat_activity` and at the temporary files.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub polls: f64,
    /// The polls that found anybody at work.
    pub busy: f64,
    /// The polls that found a statement which had run long enough to be sorting or hashing.
    pub slow: f64,
    /// How often a session was found at work, by what it waited for.
    pub waits: BTreeMap<String, f64>,
    // The rest are the most at one time.
    pub connections: f64,
    pub active: f64,
    pub parallel_queries: f64,
    pub vacuums: f64,
    pub largest_temp_file: f64,
    /// Of one process.
    pub temp_files: f64,
}

/// The private memory of the server's processes, when it was highest.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Processes {
    pub clients: f64,
    /// Of that, what is held by those that are well into a statement, and how many they are.
    pub working: f64,
    pub workers: f64,
    /// The median of one connection between statements.
    pub typical: Option<f64>,
    pub vacuums: f64,
    pub senders: f64,
    pub others: f64,
    pub page_tables: f64,
}

impl Processes {
    pub fn total(&self) -> f64 {
        self.clients + self.vacuums + self.senders + self.others + self.page_tables
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backend {
    pub pid: u32,
    pub role: String,
    pub application: String,
    pub state: String,
    pub private: Option<f64>,
    /// The least of that between statements.
    pub settled: Option<f64>,
}

/// From `pg_buffercache`, in pages.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pool {
    pub usage: [f64; 6],
    pub unused: f64,
    pub returns: Returns,
    /// The same within each of the busiest files.
    pub returns_by_file: BTreeMap<String, Returns>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Returns {
    /// Of the pages that we follow, how many came back after an eviction.
    pub returned: f64,
    /// That count times the pages in use outside the pool, as chance would have it.
    pub pairs: f64,
}

impl Returns {
    pub fn add(&mut self, other: Self) {
        self.returned += other.returned;
        self.pairs += other.pairs;
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Transaction {
    /// Zero for a prepared transaction.
    pub pid: u32,
    pub role: String,
    pub application: String,
    pub query: String,
    pub seconds: f64,
    /// The ids given out since its own.
    pub age: f64,
    pub overflowed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Consumer {
    pub name: String,
    pub bytes: f64,
    pub waiting: f64,
}

/// What costs more to read, and so is read less often.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// Those that spilled most since the last survey.
    pub statements: Vec<Statement>,
    /// Those that missed the pool most since the last survey.
    pub relations: Vec<Relation>,
    /// Those with indexes and the most dead rows.
    pub tables: Vec<Table>,
    pub logical_slots: f64,
    pub temp_tables: f64,
    /// The ids that each log still covers.
    pub unfrozen_ids: Option<f64>,
    pub multixacts: Option<f64>,
    pub notify_pages: Option<f64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Statement {
    pub role: String,
    pub query: String,
    pub calls: f64,
    pub temp_bytes: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Relation {
    pub name: String,
    pub pages: f64,
    pub reads: f64,
    pub hits: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    pub name: String,
    pub pages: f64,
    pub live: f64,
    pub dead: f64,
    /// Of a vacuum that is under way: its passes over the indexes, and the share it has scanned.
    pub passes: f64,
    pub scanned: f64,
}

impl Sample {
    /// Takes the server as it is now. Evidence gathered under other settings says nothing of these.
    pub fn describe(&mut self, server: Server) {
        if !self.intervals.is_empty() && self.server.settings != server.settings {
            self.intervals.clear();
            self.note(
                "Settings changed during the sample. Only the time since then is judged.".into(),
            );
        }
        self.server = server;
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
