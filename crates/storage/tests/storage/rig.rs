//! One table of (key, value) rows with a unique index on the key.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};

use plimsoll_base::vfs::SimVfs;
use plimsoll_base::{Error, FileId, Oid, Result, RowId, SessionId, SqlState, Waiter};
use plimsoll_memory::{Account, Budget, Buffer, Consumer, Grant, MB};
use plimsoll_storage::*;
use plimsoll_txn::{RowLock, Snapshot};

pub const HEAP: Heap = Heap { table: Oid(20_000), file: FileId(1), fillfactor: 100 };
pub const TREE: Tree = Tree { index: Oid(20_001), file: FileId(2) };

pub struct Rig {
    pub storage: Arc<Storage>,
    budget: Arc<Budget>,
    sessions: AtomicI32,
}

pub struct Session(pub Access);

/// A key's bytes. Every seventh is long, so that trees grow tall and split unevenly.
pub fn key_bytes(key: u32) -> Vec<u8> {
    let padding = if key.is_multiple_of(7) { key as usize * 131 % (MAX_ENTRY - 4) } else { 0 };
    [&key.to_be_bytes()[..], &vec![0; padding]].concat()
}

pub fn encode(key: u32, value: i64) -> Vec<u8> {
    [&key.to_le_bytes()[..], &value.to_le_bytes(), &vec![7; value.rem_euclid(300) as usize]]
        .concat()
}

pub fn decode(row: &[u8]) -> (u32, i64) {
    let found = (
        u32::from_le_bytes(row[..4].try_into().unwrap()),
        i64::from_le_bytes(row[4..12].try_into().unwrap()),
    );
    assert_eq!(row, encode(found.0, found.1));
    found
}

pub fn key_of(_: &RowRef, row: &[u8], key: &mut Buffer, _: &mut Buffer) -> Result<Keyed> {
    key.extend_from_slice(&key_bytes(decode(row).0)).map(|()| Keyed::Unique)
}

impl Rig {
    pub fn new() -> Self {
        Self::open(&SimVfs::new(0)).unwrap()
    }

    /// With a pool and log files so small that every test evicts and recycles.
    pub fn open(vfs: &SimVfs) -> Result<Self> {
        let budget = Budget::new(32 * MB);
        let config = Config {
            pool: buffer::PoolConfig { max_pages: 48, ..Default::default() },
            wal_segment_size: 256 * 1024,
            ..Config::default()
        };
        let storage = Storage::open(Arc::new(vfs.clone()), Path::new("db"), &budget, config)?;
        let rig = Self { storage, budget, sessions: AtomicI32::new(1) };
        let session = rig.connect()?;
        session.0.remove_orphans(|file| file <= TREE.file)?;
        if !rig.storage.is_initialised() {
            assert_eq!(session.0.create_heap()?, HEAP.file);
            assert_eq!(
                session.0.build_tree(TREE.index, &HEAP, session.grant(), &mut key_of)?.file,
                TREE.file
            );
            session.commit()?;
            rig.storage.mark_initialised()?;
        }
        Ok(rig)
    }

    pub fn connect(&self) -> Result<Session> {
        let waiter = Waiter::new(SessionId(self.sessions.fetch_add(1, Ordering::Relaxed)));
        let access = self
            .storage
            .connect(Arc::new(waiter), &Account::new(&self.budget, Consumer::Sessions))?;
        access.txn().locks().set_timeouts(std::time::Duration::from_millis(5), None);
        Ok(Session(access))
    }

    pub fn session(&self) -> Session {
        self.connect().unwrap()
    }
}

impl Session {
    pub fn grant(&self) -> Grant {
        Grant::new(self.0.account(), Some(64 * 1024))
    }

    pub fn batch(&self) -> RowBatch {
        RowBatch::new(self.0.account())
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.0.txn().advance_command()?;
        self.0.txn().snapshot()
    }

    pub fn commit(&self) -> Result<()> {
        self.0.commit(Durability::Flush, || ())
    }

    pub fn abort(&self) {
        self.0.abort(|| ());
    }

    pub fn insert(&self, key: u32, value: i64) -> Result<RowId> {
        let id = self.0.insert(&HEAP, &encode(key, value), &self.snapshot()?)?;
        match self.0.insert_entry(&TREE, &HEAP, &key_bytes(key), &[], id, Unique::Wait)? {
            None => Ok(id),
            Some(_) => self
                .0
                .abandon_row(&HEAP, id)
                .and(Err(Error::new(SqlState::UNIQUE_VIOLATION, "duplicate"))),
        }
    }

    pub fn range(
        &self,
        tree: Tree,
        lower: Bound<&[u8]>,
        upper: Bound<&[u8]>,
        order: Order,
        snapshot: &Snapshot,
    ) -> Result<Vec<(RowId, (u32, i64))>> {
        let (mut scan, mut batch, mut rows) =
            (TreeScan::new(self.0.account()), self.batch(), Vec::new());
        scan.start(tree, lower, upper, order)?;
        while scan.next_row(&self.0, &HEAP, snapshot, &mut batch)? {
            rows.push((batch.rows[0].id, decode(batch.bytes(&batch.rows[0]))));
        }
        Ok(rows)
    }

    pub fn find(&self, key: u32, snapshot: &Snapshot) -> Result<Option<(RowId, i64)>> {
        let key = key_bytes(key);
        let rows = self.range(
            TREE,
            Bound::Included(&key),
            Bound::Included(&key),
            Order::Single,
            snapshot,
        )?;
        Ok(rows.first().map(|&(id, (_, value))| (id, value)))
    }

    pub fn lock(&self, key: u32, lock: RowLock, wait: bool) -> Result<Outcome<RowId>> {
        let snapshot = self.snapshot()?;
        let Some((id, _)) = self.find(key, &snapshot)? else { return Ok(Outcome::Deleted) };
        self.0.lock_row(
            &HEAP,
            id,
            lock,
            LockOptions { wait, follow: true },
            &snapshot,
            &mut self.batch(),
        )
    }

    /// Adds to a row's value as READ COMMITTED would. False if there is no such row.
    pub fn add(&self, key: u32, amount: i64) -> Result<bool> {
        let snapshot = self.snapshot()?;
        let Some((mut id, mut value)) = self.find(key, &snapshot)? else { return Ok(false) };
        let change = Change { indexed: amount % 5 == 0, key: false };
        loop {
            if let Outcome::Done(new) =
                self.0.update(&HEAP, id, &encode(key, value + amount), change, &snapshot)?
            {
                if new.needs_entries {
                    self.0.insert_entry(
                        &TREE,
                        &HEAP,
                        &key_bytes(key),
                        &[],
                        new.id,
                        Unique::Kept,
                    )?;
                }
                return Ok(true);
            }
            let (mut newest, options) = (self.batch(), LockOptions { wait: true, follow: true });
            let Outcome::Done(locked) = self.0.lock_row(
                &HEAP,
                id,
                RowLock::NoKeyUpdate,
                options,
                &snapshot,
                &mut newest,
            )?
            else {
                return Ok(false);
            };
            (id, value) = (locked, decode(newest.bytes(&newest.rows[0])).1);
        }
    }

    pub fn delete(&self, key: u32) -> Result<bool> {
        let Outcome::Done(id) = self.lock(key, RowLock::Update, true)? else { return Ok(false) };
        assert_eq!(self.0.delete(&HEAP, id, &self.snapshot()?)?, Outcome::Done(()));
        Ok(true)
    }

    /// Every row, in key order, on which a table scan and an index scan must agree.
    pub fn rows(&self, snapshot: &Snapshot) -> Result<Vec<(u32, i64)>> {
        let (mut scan, mut batch, mut rows) =
            (HeapScan::new(&self.0, &HEAP, snapshot)?, self.batch(), Vec::new());
        while scan.next_page(&self.0, snapshot, &mut batch)? {
            rows.extend(batch.rows.iter().map(|row| decode(batch.bytes(row))));
        }
        rows.sort_unstable();
        let indexed =
            self.range(TREE, Bound::Unbounded, Bound::Unbounded, Order::Forward, snapshot)?;
        assert_eq!(rows, indexed.into_iter().map(|(_, row)| row).collect::<Vec<_>>());
        Ok(rows)
    }

    pub fn vacuum(&self) -> Result<VacuumReport> {
        // Sessions here take no lock that would keep them from pages being cut.
        let options = VacuumOptions { truncate: false, ..VacuumOptions::default() };
        let report = self.0.vacuum(&HEAP, &[TREE], &options, self.grant())?;
        self.0.truncate_logs(report.oldest.unwrap())?;
        Ok(report)
    }

    pub fn damage(&self, tree: Tree) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        self.0.check_heap(&HEAP, &mut |fault| faults.push(fault))?;
        self.0.check_tree(&tree, &HEAP, &mut key_of, &mut |fault| faults.push(fault))?;
        Ok(faults)
    }

    pub fn assert_sound(&self) {
        assert_eq!(self.damage(TREE).unwrap(), [""; 0]);
    }
}
