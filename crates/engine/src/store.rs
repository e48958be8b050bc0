//! Rows that outlive the execution that made them: a cursor's, or the answer to SHOW.

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Account, Buffer, ChargedVec, Grant, KB};
use plimsoll_spill::Spool;
use plimsoll_types::Datum;

use crate::Backend;

const NULL: u8 = 0;
const INT: u8 = 1;
const FLOAT: u8 = 2;
const BYTES: u8 = 3;
/// A tag, and a word that is the value or the length of the bytes that follow.
const CELL: usize = 9;

/// A store waits on its client, so it holds little and spills early.
const STORE_MEMORY: usize = 256 * KB;
const KEPT_BYTES: usize = KB;

/// One row of any types, in memory of its own.
pub(crate) struct StoredRow {
    bytes: Buffer,
    starts: ChargedVec<usize>,
}

fn cell(bytes: &[u8]) -> Option<(u8, u64)> {
    let [tag, word @ ..] = *bytes.first_chunk::<CELL>()?;
    Some((tag, u64::from_le_bytes(word)))
}

impl StoredRow {
    pub fn new(account: &Account) -> Self {
        Self { bytes: Buffer::new(account), starts: ChargedVec::new(account) }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.reset(KEPT_BYTES);
        self.starts.reset(KEPT_BYTES);
    }

    #[inline]
    pub fn push(&mut self, value: Datum<'_>) -> Result<()> {
        let (tag, word) = match value {
            Datum::Null => (NULL, 0),
            Datum::Int(number) => (INT, number as u64),
            Datum::Float(number) => (FLOAT, number.to_bits()),
            Datum::Bytes(bytes) => (BYTES, bytes.len() as u64),
        };
        self.starts.push(self.bytes.len())?;
        let out = self.bytes.reserve(CELL + value.bytes().len())?;
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(value.bytes());
        Ok(())
    }

    #[inline]
    pub fn get(&self, index: usize) -> Datum<'_> {
        let bytes = &self.bytes[self.starts[index]..];
        match cell(bytes) {
            Some((INT, word)) => Datum::Int(word as i64),
            Some((FLOAT, word)) => Datum::Float(f64::from_bits(word)),
            Some((BYTES, len)) => Datum::Bytes(&bytes[CELL..][..len as usize]),
            _ => Datum::Null,
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Datum<'_>> {
        (0..self.starts.len()).map(|index| self.get(index))
    }

    /// The row as [`load`](Self::load) takes it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn load(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes.clear();
        self.starts.clear();
        self.bytes.extend_from_slice(bytes)?;
        let mut at = 0;
        while let Some((tag, word)) = bytes.get(at..).and_then(cell) {
            self.starts.push(at)?;
            at = (at + CELL).saturating_add(if tag == BYTES { word as usize } else { 0 });
        }
        if at != bytes.len() {
            return Err(Error::corrupt("a spooled row is malformed"));
        }
        Ok(())
    }
}

/// Any number of rows, read back by number.
pub(crate) struct RowStore {
    spool: Spool,
    /// The row last pushed or loaded.
    pub current: StoredRow,
}

impl RowStore {
    pub fn new(backend: &Backend) -> Self {
        let account = &backend.account;
        let grant = Grant::new(account, Some(STORE_MEMORY));
        let spool = Spool::new(account, grant, backend.access.spill_space());
        Self { spool, current: StoredRow::new(account) }
    }

    pub fn len(&self) -> u64 {
        self.spool.len()
    }

    pub fn push<'a>(&mut self, row: impl IntoIterator<Item = Datum<'a>>) -> Result<()> {
        self.current.bytes.clear();
        self.current.starts.clear();
        row.into_iter().try_for_each(|value| self.current.push(value))?;
        self.spool.push(&self.current.bytes)
    }

    /// Makes the row numbered `row` from 0 the current one, if there is one.
    pub fn load(&mut self, row: u64) -> Result<bool> {
        let Some(bytes) = self.spool.get(row)? else { return Ok(false) };
        self.current.load(bytes)?;
        Ok(true)
    }

    /// Gives back the memory of all but the current row, until the next use.
    pub fn park(&mut self) -> Result<()> {
        self.spool.park()
    }
}
