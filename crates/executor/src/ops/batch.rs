//! A few rows read ahead, so that their cache misses in a large hash table overlap.

use plimsoll_base::Result;
use plimsoll_memory::{Account, Buffer, ChargedVec, KB};
use plimsoll_spill::KeyTable;

use crate::frame::KEPT;

const MOST_BYTES: usize = 16 * KB;

pub(super) struct Batch {
    bytes: Buffer,
    /// Where each row's key starts, its saved slots start, and it ends.
    rows: ChargedVec<[usize; 3]>,
    /// How many rows have been moved to.
    taken: usize,
}

impl Batch {
    pub fn new(account: &Account) -> Self {
        Self { bytes: Buffer::new(account), rows: ChargedVec::new(account), taken: 0 }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Adds a row, and says whether there is room for another.
    #[inline]
    pub fn push(&mut self, key: &[u8], row: &[u8]) -> Result<bool> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key)?;
        self.bytes.extend_from_slice(row)?;
        self.rows.push([start, start + key.len(), self.bytes.len()])?;
        Ok(self.rows.len() < KeyTable::WARMED_AT_ONCE && self.bytes.len() < MOST_BYTES)
    }

    pub fn warm(&self, table: &KeyTable) {
        table.warm(self.rows.iter().map(|&[start, end, _]| &self.bytes[start..end]));
    }

    /// Moves to the next row. After the last, the batch is empty again.
    #[inline]
    pub fn advance(&mut self) -> bool {
        self.taken += 1;
        if self.taken > self.rows.len() {
            self.bytes.clear();
            self.rows.clear();
            self.taken = 0;
        }
        self.taken > 0
    }

    /// The key and saved slots of the row moved to.
    #[inline]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        let [key, row, end] = self.rows[self.taken.checked_sub(1)?];
        Some((&self.bytes[key..row], &self.bytes[row..end]))
    }

    pub fn release(&mut self) {
        self.bytes.reset(KEPT);
        self.rows.reset(KEPT);
        self.taken = 0;
    }
}
