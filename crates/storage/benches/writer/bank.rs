//! A TPC-B-like load on the storage API, with five times as much data as the pool holds.

use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_base::vfs::OsVfs;
use plimsoll_base::{Error, Result, SessionId, Waiter};
use plimsoll_memory::{Account, Budget, Buffer, Consumer, Grant, MB};
use plimsoll_storage::buffer::{PoolConfig, WriterSettings};
use plimsoll_storage::*;

pub const POOL_PAGES: usize = 4096;
pub const CLIENTS: u32 = 4;
/// As pgbench's accounts, which come about 60 to a page.
const ROW_BYTES: usize = 100;
const ACCOUNTS: u32 = 5 * 60 * POOL_PAGES as u32;

/// Rows of a four-byte key and a balance.
#[derive(Clone, Copy)]
struct Table {
    heap: Heap,
    tree: Tree,
}

pub struct Bank {
    pub storage: Arc<Storage>,
    budget: Arc<Budget>,
    accounts: Table,
    branches: Table,
    history: Heap,
}

/// Settings with no checkpoint to muddle the counts of writes.
pub fn tuning(writer: WriterSettings) -> Tuning {
    let checkpoint_timeout = Duration::from_secs(3600);
    Tuning { max_wal_size: 1 << 40, checkpoint_timeout, writer, ..Tuning::default() }
}

fn connect(storage: &Arc<Storage>, budget: &Arc<Budget>, id: u32) -> Result<Access> {
    let waiter = Arc::new(Waiter::new(SessionId(id as i32 + 1)));
    storage.connect(waiter, &Account::new(budget, Consumer::Sessions))
}

fn create_heap(access: &Access) -> Result<Heap> {
    Ok(Heap { table: access.next_oid()?, file: access.create_heap()?, fillfactor: 90 })
}

fn create_table(access: &Access, rows: u32) -> Result<Table> {
    let (heap, snapshot) = (create_heap(access)?, access.txn().snapshot()?);
    let mut row = [0; ROW_BYTES];
    for key in 0..rows {
        row[..4].copy_from_slice(&key.to_be_bytes());
        access.insert(&heap, &row, &snapshot)?;
    }
    let mut key_of = |_: &RowRef, row: &[u8], key: &mut Buffer, _: &mut Buffer| {
        key.extend_from_slice(&row[..4]).map(|()| Keyed::Unique)
    };
    let (index, grant) = (access.next_oid()?, Grant::new(access.account(), None));
    let file = access.build_tree(index, &heap, grant, &mut key_of)?.file;
    Ok(Table { heap, tree: Tree { index, file } })
}

impl Bank {
    pub fn create(directory: &Path) -> Result<Self> {
        let budget = Budget::new(256 * MB);
        let pool = PoolConfig { max_pages: POOL_PAGES, ..PoolConfig::default() };
        let config = Config { pool, ..Config::default() };
        let storage = Storage::open(Arc::new(OsVfs), directory, &budget, config)?;
        let access = connect(&storage, &budget, 0)?;
        let (accounts, branches) =
            (create_table(&access, ACCOUNTS)?, create_table(&access, CLIENTS)?);
        let history = create_heap(&access)?;
        access.commit(Durability::Flush, || ())?;
        storage.mark_initialised()?;
        access.checkpoint()?;
        Ok(Self { storage, budget, accounts, branches, history })
    }

    /// Each of the [`CLIENTS`] has its own branch and accounts, so none waits for another.
    pub fn client(&self, number: u32, seed: u64) -> Result<Client<'_>> {
        let access = connect(&self.storage, &self.budget, number)?;
        let (scan, found) = (TreeScan::new(access.account()), RowBatch::new(access.account()));
        let random = fastrand::Rng::with_seed(seed * u64::from(CLIENTS) + u64::from(number));
        Ok(Client { bank: self, number, random, access, scan, found })
    }
}

pub struct Client<'a> {
    bank: &'a Bank,
    number: u32,
    random: fastrand::Rng,
    access: Access,
    scan: TreeScan,
    found: RowBatch,
}

impl Client<'_> {
    /// Commits without waiting for the disk, which would hide the cost of the page writes.
    pub fn transact(&mut self) -> Result<()> {
        let account = self.random.u32(..ACCOUNTS / CLIENTS) * CLIENTS + self.number;
        self.access.txn().begin();
        self.deposit(self.bank.accounts, account)?;
        self.deposit(self.bank.branches, self.number)?;
        self.access.insert(
            &self.bank.history,
            &[0; ROW_BYTES / 2],
            &self.access.txn().snapshot()?,
        )?;
        self.access.commit(Durability::Later, || ())
    }

    fn deposit(&mut self, Table { heap, tree }: Table, key: u32) -> Result<()> {
        let (access, key) = (&self.access, key.to_be_bytes());
        let snapshot = access.txn().snapshot()?;
        self.scan.start(tree, Bound::Included(&key), Bound::Included(&key), Order::Single)?;
        if !self.scan.next_row(access, &heap, &snapshot, &mut self.found)? {
            return Err(Error::internal("a row is missing"));
        }
        let old = &self.found.rows[0];
        let mut row = [0; ROW_BYTES];
        row.copy_from_slice(self.found.bytes(old));
        row[4] = row[4].wrapping_add(1);
        let change = Change { indexed: false, key: false };
        let Outcome::Done(new) = access.update(&heap, old.id, &row, change, &snapshot)? else {
            return Err(Error::internal("a row was changed by another client"));
        };
        if new.needs_entries {
            access.insert_entry(&tree, &heap, &key, &[], new.id, Unique::Kept)?;
        }
        Ok(())
    }
}
