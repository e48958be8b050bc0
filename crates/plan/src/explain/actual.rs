//! What one run of a plan really did, as the executor measured it.

use std::collections::HashMap;
use std::time::Duration;

use crate::Node;

/// Pages that a node and those below it touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffers {
    /// Hit, read and written.
    pub shared: [u64; 3],
    /// The same for temporary tables.
    pub local: [u64; 3],
    /// Bytes of spill files read and written.
    pub temp: [u64; 2],
    /// Records of changes to pages, and their bytes.
    pub log: [u64; 2],
}

impl Buffers {
    /// Adds what was counted between two readings.
    pub fn add(&mut self, before: &Self, after: &Self) {
        let counts = |it: &Self| it.shared.into_iter().chain(it.local).chain(it.temp).chain(it.log);
        let totals = self
            .shared
            .iter_mut()
            .chain(&mut self.local)
            .chain(&mut self.temp)
            .chain(&mut self.log);
        for (total, (before, after)) in totals.zip(counts(before).zip(counts(after))) {
            *total += after - before;
        }
    }
}

/// How an operator held its rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holding {
    #[default]
    Nothing,
    Sort,
    /// A sort that kept only its first rows.
    BoundedSort,
    Hash,
    Spool,
}

/// The most that an operator held during any of its starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub holding: Holding,
    pub memory: u64,
    pub disk: u64,
    pub buckets: u64,
    /// How many times a hash table was filled.
    pub batches: u64,
}

impl Usage {
    pub fn merge(&mut self, other: Self) {
        if other.holding != Holding::Nothing {
            *self = Self {
                holding: other.holding,
                memory: self.memory.max(other.memory),
                disk: self.disk.max(other.disk),
                buckets: self.buckets.max(other.buckets),
                batches: self.batches.max(other.batches),
            };
        }
    }
}

/// Totals over all of a node's starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Actual {
    pub starts: u64,
    pub rows: u64,
    /// Rows that its filter rejected.
    pub removed: u64,
    /// For an index-only scan: how many entries it had to follow to the table.
    pub heap_fetches: Option<u64>,
    /// Until each start's first row, and in all. Both include the nodes below.
    pub startup: Duration,
    pub total: Duration,
    pub buffers: Buffers,
    pub usage: Usage,
}

/// The figures of each node of one plan.
#[derive(Debug, Default)]
pub struct Actuals(HashMap<usize, Actual>);

impl Actuals {
    pub fn record(&mut self, node: &Node, actual: Actual) {
        self.0.insert(std::ptr::from_ref(node).addr(), actual);
    }

    pub fn of(&self, node: &Node) -> Actual {
        self.0.get(&std::ptr::from_ref(node).addr()).copied().unwrap_or_default()
    }
}
