//! A set of byte keys that can be searched while it grows, even beyond memory.
//!
//! A full table becomes a run on disk, sorted by hash and indexed by a bounded number of fences.
//! It absorbs the runs that are no longer than itself, so there are only logarithmically many.

use std::hash::BuildHasher;

use plimsoll_base::Result;
use plimsoll_base::codec::Field;
use plimsoll_base::hash::RandomState;
use plimsoll_memory::{Account, Buffer, ChargedVec, Grant};

use crate::{KeyTable, Sorter, SpillSpace, Spool, SpoolCursor};

const MOST_FENCES: u64 = 1024;
const LEAST_SPACING: u64 = 16;

struct Run {
    /// Each is a hash, most significant byte first, and then a key.
    rows: Spool,
    /// The hashes of some rows, and where those are.
    fences: ChargedVec<(u64, SpoolCursor)>,
}

pub struct KeySet {
    table: KeyTable,
    /// Longest first.
    runs: Vec<Run>,
    hasher: RandomState,
    row: Buffer,
    space: SpillSpace,
}

impl KeySet {
    /// `table` is empty, and its grant bounds the set's memory.
    pub fn new(account: &Account, table: KeyTable, space: SpillSpace) -> Self {
        let (hasher, row) = (RandomState::default(), Buffer::new(account));
        Self { table, runs: Vec::new(), hasher, row, space }
    }

    fn make_row(hasher: &RandomState, key: &[u8], row: &mut Buffer) -> Result<u64> {
        let hash = hasher.hash_one(key);
        row.clear();
        row.extend_from_slice(&hash.to_be_bytes())?;
        row.extend_from_slice(key)?;
        Ok(hash)
    }

    pub fn contains(&mut self, key: &[u8]) -> Result<bool> {
        let in_memory = self.table.find(key).is_some();
        if in_memory || self.runs.is_empty() {
            return Ok(in_memory);
        }
        let hash = Self::make_row(&self.hasher, key, &mut self.row)?;
        for run in &mut self.runs {
            let passed = run.fences.partition_point(|&(fence, _)| fence < hash);
            let mut cursor = run.fences[passed.saturating_sub(1)].1;
            while let Some(row) = run.rows.read(&mut cursor)?.filter(|&row| *row <= *self.row) {
                if *row == *self.row {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Adds a key without looking on disk for it.
    pub fn add(&mut self, key: &[u8]) -> Result<()> {
        while self.table.find(key).is_none() && self.table.insert(key, &[])?.is_none() {
            self.write_run()?;
        }
        Ok(())
    }

    /// Adds a key, and says whether it is new.
    pub fn insert(&mut self, key: &[u8]) -> Result<bool> {
        let new = !self.contains(key)?;
        if new {
            self.add(key)?;
        }
        Ok(new)
    }

    fn write_run(&mut self) -> Result<()> {
        let account = self.row.account().clone();
        let grant = |ceiling| Grant::new(&account, Some(ceiling));
        let room = self.table.grant().bytes() / 4;
        let mut sorter = Sorter::new(&account, grant(room), self.space.clone());
        let (mut count, mut at) = (0, None);
        while let Some(entry) = self.table.after(at) {
            Self::make_row(&self.hasher, self.table.key(entry), &mut self.row)?;
            sorter.push(&self.row, &[])?;
            (count, at) = (count + 1, Some(entry));
        }
        self.table.clear();
        while let Some(mut run) = self.runs.pop_if(|run| run.rows.len() < 2 * count) {
            count += run.rows.len();
            while let Some(row) = run.rows.next_row()? {
                sorter.push(row, &[])?;
            }
        }
        let spacing = count.div_ceil(MOST_FENCES).max(LEAST_SPACING);
        let mut rows = Spool::new(&account, grant(0), self.space.clone());
        let mut fences = ChargedVec::new(&account);
        let mut sorted = sorter.finish()?;
        while let Some((row, _)) = sorted.next_row()? {
            if rows.len().is_multiple_of(spacing) {
                fences.push((u64::get(row, 0).swap_bytes(), rows.end()))?;
            }
            rows.push(row)?;
        }
        self.runs.push(Run { rows, fences });
        Ok(())
    }
}
