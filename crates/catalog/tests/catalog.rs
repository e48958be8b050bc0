//! The catalog on real storage: visibility, rollback, dependencies and reopening.

use std::path::Path;
use std::sync::Arc;

use plimsoll_base::vfs::{SimVfs, Vfs};
use plimsoll_base::{FileId, Oid, SessionId, SqlState, Waiter};
use plimsoll_catalog::{
    Catalog, CatalogSession, Column, ColumnId, Constraint, ConstraintKind, Objects, Schema, Table,
    Timing, oids,
};
use plimsoll_memory::{Account, Budget, Consumer, MB};
use plimsoll_storage::{Access, Config, Durability, Storage};
use plimsoll_types::{Type, Typmod};

struct Directory {
    budget: Arc<Budget>,
    storage: Arc<Storage>,
    catalog: Arc<Catalog>,
}

fn access(storage: &Arc<Storage>, budget: &Arc<Budget>, id: i32) -> Access {
    let account = Account::new(budget, Consumer::Sessions);
    storage.connect(Arc::new(Waiter::new(SessionId(id))), &account).unwrap()
}

impl Directory {
    fn open(disk: &Arc<dyn Vfs>) -> Self {
        let budget = Budget::new(64 * MB);
        let storage = Storage::open(disk.clone(), Path::new("/db"), &budget, Config::default());
        let storage = storage.unwrap();
        let catalog = Catalog::open(&storage, &access(&storage, &budget, 1), &budget).unwrap();
        Self { budget, storage, catalog }
    }

    /// A session that has begun a transaction.
    fn session(&self, id: i32) -> Session {
        let access = access(&self.storage, &self.budget, id);
        access.txn().begin();
        Session { access, catalog: CatalogSession::new(self.catalog.clone()) }
    }
}

struct Session {
    access: Access,
    catalog: CatalogSession,
}

impl Session {
    fn objects(&self) -> Objects<'_> {
        self.catalog.objects(&self.access)
    }

    fn commit(&self) {
        self.access.commit(Durability::Flush, || self.catalog.end_transaction()).unwrap();
        self.access.txn().begin();
    }

    fn create(&self, name: &str, width: usize) -> Table {
        let columns = (0..width).map(|n| Column::new(format!("c{n}"), Type::INT4, Typmod::NONE));
        let (oid, file) = (self.access.next_oid().unwrap(), self.access.create_heap().unwrap());
        let table = Table::new(oid, name, file, columns.collect());
        self.objects().save(table.clone()).unwrap();
        table
    }

    fn find(&self, name: &str) -> Option<Oid> {
        self.objects().find_relation(oids::PUBLIC_SCHEMA, name).unwrap().map(|it| it.oid())
    }
}

fn disk() -> Arc<dyn Vfs> {
    Arc::new(SimVfs::new(1))
}

#[test]
fn a_change_is_private_until_commit_and_then_replaces_what_others_cached() {
    let directory = Directory::open(&disk());
    let (writer, reader) = (directory.session(2), directory.session(3));
    let table = writer.create("hold", 1);
    assert_eq!((writer.find("hold"), reader.find("hold")), (Some(table.oid), None));

    let version = directory.catalog.version();
    writer.commit();
    assert_ne!(directory.catalog.version(), version);
    assert_eq!(reader.find("hold"), Some(table.oid));

    writer.objects().save(Table { name: "deck".into(), ..table.clone() }).unwrap();
    assert_eq!((writer.find("hold"), reader.find("hold")), (None, Some(table.oid)));
    writer.commit();
    assert_eq!((reader.find("hold"), reader.find("deck")), (None, Some(table.oid)));
}

#[test]
fn rolling_back_a_savepoint_restores_the_definition() {
    let directory = Directory::open(&disk());
    let session = directory.session(2);
    let table = session.create("hold", 1);
    session.access.savepoint().unwrap();
    session.objects().remove(table.oid).unwrap();
    assert_eq!(session.find("hold"), None);

    let version = session.catalog.local_version();
    session.access.rollback_savepoint(|| session.catalog.rolled_back_savepoint());
    assert_ne!(session.catalog.local_version(), version);
    assert_eq!(session.find("hold"), Some(table.oid));
}

#[test]
fn a_table_is_loaded_with_its_constraints_and_forgets_those_removed() {
    let directory = Directory::open(&disk());
    let session = directory.session(2);
    let (objects, table) = (session.objects(), session.create("hold", 2));
    let oid = session.access.next_oid().unwrap();
    let constraint = Constraint {
        oid,
        schema: table.schema,
        table: table.oid,
        name: "present".into(),
        kind: ConstraintKind::NotNull(ColumnId(1)),
        timing: Timing::NotDeferrable,
        validated: true,
    };
    objects.save(constraint).unwrap();
    let not_null = || -> Vec<_> {
        objects.table(table.oid).unwrap().unwrap().columns.iter().map(|it| it.not_null).collect()
    };
    assert_eq!(not_null(), [false, true]);
    assert_eq!(objects.dependents(table.oid).unwrap()[..], [oid]);
    assert!(objects.has_constraint(table.schema, "present").unwrap());
    assert!(!objects.has_constraint(table.schema, "pres").unwrap());

    objects.remove(oid).unwrap();
    assert_eq!(not_null(), [false, false]);
    assert!(objects.dependents(table.oid).unwrap().is_empty());
}

#[test]
fn a_name_cannot_be_taken_twice() {
    let directory = Directory::open(&disk());
    let session = directory.session(2);
    let (database, owner) = (oids::POSTGRES_DATABASE, oids::POSTGRES_ROLE);
    let twin = Schema { oid: Oid(20000), database, name: "public".into(), owner };
    assert_eq!(session.objects().save(twin).unwrap_err().state, SqlState::UNIQUE_VIOLATION);
}

#[test]
fn a_definition_of_many_rows_survives_reopening() {
    let disk = disk();
    let directory = Directory::open(&disk);
    let session = directory.session(2);
    let table = session.create("wide", 1600);
    session.commit();
    drop(session);
    directory.storage.close().unwrap();
    drop(directory);

    let directory = Directory::open(&disk);
    let session = directory.session(2);
    let loaded = session.objects().table(table.oid).unwrap().unwrap();
    assert_eq!(loaded.find_column("c1599"), Some(ColumnId(1599)));
    assert_eq!((loaded.file, session.access.blocks(loaded.file).unwrap()), (FileId(3), 0));
}
