//! Opening the catalog, and each session's handle on it.

use std::cell::Cell;
use std::sync::{Arc, Weak};

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Account, Budget, ChargedVec, Consumer, Grant, Reclaim};
use plimsoll_storage::{Access, Durability, Storage};

use crate::cache::Cache;
use crate::key::Key;
use crate::store::{HEAP, Store, TREE, key_of};
use crate::{Database, Object, Objects, Role, oids};

/// What all sessions share of the catalog.
pub struct Catalog {
    pub(crate) cache: Arc<Cache>,
}

impl Catalog {
    /// Fills a new directory with the first role, database and schema; in an old one, removes the
    /// files that no object owns, and all temporary schemas.
    /// `access` must be the only session, and between transactions.
    pub fn open(storage: &Storage, access: &Access, budget: &Arc<Budget>) -> Result<Arc<Self>> {
        let cache = Arc::new(Cache::new(Account::new(budget, Consumer::Caches)));
        let reclaim: Weak<Cache> = Arc::downgrade(&cache);
        budget.add_cache(reclaim as Weak<dyn Reclaim>);
        let catalog = Arc::new(Self { cache });

        let session = CatalogSession::new(catalog.clone());
        let is_new = !storage.is_initialised();
        access.txn().begin();
        let objects = session.objects(access);
        let work = if is_new { bootstrap(objects) } else { clean_up(objects) };
        work.and_then(|()| access.commit(Durability::Flush, || session.end_transaction()))
            .inspect_err(|_| access.abort(|| ()))?;
        if is_new {
            storage.mark_initialised()?;
        }
        Ok(catalog)
    }

    /// Changes whenever a transaction that changed the catalog ends, before its locks are released.
    /// What was derived from the catalog after reading one value is valid while that value lasts.
    #[inline]
    pub fn version(&self) -> u64 {
        self.cache.version()
    }
}

fn bootstrap(objects: Objects<'_>) -> Result<()> {
    let access = objects.access;
    let heap = access.create_heap()?;
    let grant = Grant::new(access.account(), None);
    let tree = access.build_tree(TREE.index, &HEAP, grant, &mut key_of)?.file;
    if (heap, tree) != (HEAP.file, TREE.file) {
        return Err(Error::corrupt("a new data directory already holds files"));
    }
    let (owner, database) = (oids::POSTGRES_ROLE, oids::POSTGRES_DATABASE);
    objects.set_horizon(HEAP.table, access.oldest_for_new_table())?;
    Role::built_in().try_for_each(|role| objects.save(role))?;
    objects.save(Database::new(database, "postgres", owner))?;
    objects.create_public_schema(oids::PUBLIC_SCHEMA, database)
}

fn clean_up(objects: Objects<'_>) -> Result<()> {
    remove_orphans(objects.access)?;
    for &database in objects.databases()?.iter() {
        for &oid in objects.schemas_in(database)?.iter() {
            if objects.schema(oid)?.is_some_and(|schema| schema.is_temporary()) {
                objects.remove_abandoned(oid)?;
            }
        }
    }
    Ok(())
}

fn remove_orphans(access: &Access) -> Result<()> {
    let mut live = ChargedVec::new(access.account());
    live.extend_from_slice(&[HEAP.file, TREE.file])?;
    Store::now(access)?.each(&Key::objects(), |_, stored| {
        Object::decode(stored)?.file().map_or(Ok(()), |file| live.push(file))
    })?;
    live.sort_unstable();
    access.remove_orphans(|file| live.binary_search(&file).is_ok())
}

/// One session's handle on the catalog.
///
/// From its first change until its transaction ends, a session neither reads nor fills the shared
/// cache. It reads the rows, so a rolled-back savepoint leaves nothing to undo.
pub struct CatalogSession {
    pub(crate) catalog: Arc<Catalog>,
    changed: Cell<bool>,
    local_version: Cell<u64>,
}

impl CatalogSession {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, changed: Cell::new(false), local_version: Cell::new(0) }
    }

    /// The catalog as it is now. `access` must be in a transaction.
    pub fn objects<'a>(&'a self, access: &'a Access) -> Objects<'a> {
        Objects { session: self, access }
    }

    /// Whether this session sees a catalog that others do not.
    #[inline]
    pub fn has_changes(&self) -> bool {
        self.changed.get()
    }

    /// Changes with each of this session's own changes, and when they may have been undone.
    #[inline]
    pub fn local_version(&self) -> u64 {
        self.local_version.get()
    }

    /// Call on commit and on abort: once the outcome is visible, and before locks are released.
    #[inline]
    pub fn end_transaction(&self) {
        if self.has_changes() {
            self.note_change();
            self.changed.set(false);
            self.catalog.cache.invalidate();
        }
    }

    pub fn rolled_back_savepoint(&self) {
        if self.has_changes() {
            self.note_change();
        }
    }

    pub(crate) fn note_change(&self) {
        self.changed.set(true);
        self.local_version.set(self.local_version.get() + 1);
    }
}
