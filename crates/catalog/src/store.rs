//! An ordered map from keys to values, kept in one ordinary heap and its index.
//!
//! A row is a key's length (one byte), the key, a part number (two bytes) and that part of the
//! value. The index is unique on key and part.
//!
//! # Invariants
//! - C1: every read uses the latest snapshot, whatever the transaction's isolation level.
//! - C2: every write ends its command, so the next read sees it.

use std::ops::Bound;

use plimsoll_base::{Error, FileId, Oid, Result, RowId, SqlState};
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_storage::{
    Access, Heap, Keyed, LockOptions, Order, Outcome, RowBatch, RowRef, Tree, TreeScan, Unique,
};
use plimsoll_txn::{RowLock, Snapshot};

use crate::key::Key;
use crate::oids;

/// The heap that holds the catalog: the first file of every directory.
pub const HEAP: Heap = Heap { table: oids::PG_CLASS, file: FileId(1), fillfactor: 100 };
/// The index of [`HEAP`].
pub const TREE: Tree = Tree { index: Oid(2662), file: FileId(2) };

/// Bytes of a value in one row.
const PART: usize = 3800;

struct Row<'a> {
    key: &'a [u8],
    /// The key and the part number.
    entry: &'a [u8],
    data: &'a [u8],
}

impl<'a> Row<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let parsed = bytes.split_first().and_then(|(&len, rest)| {
            let (entry, data) = rest.split_at_checked(usize::from(len) + 2)?;
            Some(Self { key: &entry[..len.into()], entry, data })
        });
        parsed.ok_or_else(|| Error::corrupt("a catalog row is shorter than its key"))
    }
}

/// Gives the key in [`TREE`] of a row of [`HEAP`].
pub fn key_of(_: &RowRef, row: &[u8], key: &mut Buffer, _: &mut Buffer) -> Result<Keyed> {
    key.extend_from_slice(Row::parse(row)?.entry)?;
    Ok(Keyed::Unique)
}

/// The map at one moment.
pub(crate) struct Store<'a> {
    access: &'a Access,
    snapshot: Snapshot,
}

impl<'a> Store<'a> {
    pub(crate) fn now(access: &'a Access) -> Result<Self> {
        Ok(Self { access, snapshot: access.txn().latest_snapshot()? })
    }

    fn each_row(
        &self,
        prefix: &Key,
        mut visit: impl FnMut(RowId, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let account = self.access.account();
        let (mut scan, mut batch) = (TreeScan::new(account), RowBatch::new(account));
        let bound = Bound::Included(prefix.bytes());
        scan.start(TREE, bound, bound, Order::Forward)?;
        while scan.next_row(self.access, &HEAP, &self.snapshot, &mut batch)? {
            let row = &batch.rows[0];
            visit(row.id, Row::parse(batch.bytes(row))?)?;
        }
        Ok(())
    }

    /// Visits the entries under `prefix` in key order. `visit` may read and write the catalog.
    pub(crate) fn each(
        &self,
        prefix: &Key,
        mut visit: impl FnMut(&Key, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut current: Option<Key> = None;
        let mut value = Buffer::new(self.access.account());
        self.each_row(prefix, |_, row| {
            if current.as_ref().is_none_or(|key| key.bytes() != row.key) {
                if let Some(key) = current.replace(Key::from_bytes(row.key)) {
                    self.access.waiter().poll()?;
                    visit(&key, &value)?;
                }
                value.clear();
            }
            value.extend_from_slice(row.data)
        })?;
        current.map_or(Ok(()), |key| visit(&key, &value))
    }

    pub(crate) fn get(&self, key: &Key) -> Result<Option<Buffer>> {
        let mut value = None;
        self.each_row(key, |_, row| {
            let value = value.get_or_insert_with(|| Buffer::new(self.access.account()));
            value.extend_from_slice(row.data)
        })?;
        Ok(value)
    }

    fn row_ids(&self, prefix: &Key) -> Result<ChargedVec<RowId>> {
        let mut ids = ChargedVec::new(self.access.account());
        self.each_row(prefix, |id, _| ids.push(id))?;
        Ok(ids)
    }

    /// Adds an entry. `false` if the key is taken, perhaps by a transaction that this waited for;
    /// the caller must then fail.
    pub(crate) fn insert(self, key: &Key, value: &[u8]) -> Result<bool> {
        let too_long = |_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "definition is too long");
        let key = key.bytes();
        for part in 0..value.len().div_ceil(PART).max(1) {
            let mut row = vec![u8::try_from(key.len()).map_err(too_long)?];
            row.extend_from_slice(key);
            row.extend_from_slice(&u16::try_from(part).map_err(too_long)?.to_be_bytes());
            row.extend_from_slice(&value[part * PART..value.len().min((part + 1) * PART)]);
            let id = self.access.insert(&HEAP, &row, &self.snapshot)?;
            let entry = Row::parse(&row)?.entry;
            if self.access.insert_entry(&TREE, &HEAP, entry, &[], id, Unique::Wait)?.is_some() {
                return Ok(false);
            }
        }
        self.access.txn().advance_command()?;
        Ok(true)
    }

    /// Deletes every entry under `prefix`.
    pub(crate) fn delete(self, prefix: &Key) -> Result<()> {
        for &id in self.row_ids(prefix)?.iter() {
            if !matches!(self.access.delete(&HEAP, id, &self.snapshot)?, Outcome::Done(())) {
                return Err(concurrently_updated());
            }
        }
        self.access.txn().advance_command()
    }

    pub(crate) fn put(self, key: &Key, value: &[u8]) -> Result<()> {
        let access = self.access;
        self.delete(key)?;
        if Self::now(access)?.insert(key, value)? { Ok(()) } else { Err(concurrently_updated()) }
    }

    /// Locks an entry so that changing it will not wait. `false` if somebody else is changing it.
    pub(crate) fn try_claim(&self, key: &Key) -> Result<bool> {
        let mut batch = RowBatch::new(self.access.account());
        for &id in self.row_ids(key)?.iter() {
            let options = LockOptions { wait: false, follow: false };
            let (mode, snapshot) = (RowLock::Update, &self.snapshot);
            let outcome = self.access.lock_row(&HEAP, id, mode, options, snapshot, &mut batch)?;
            if !matches!(outcome, Outcome::Done(_)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(crate) fn concurrently_updated() -> Error {
    Error::internal("tuple concurrently updated")
}
