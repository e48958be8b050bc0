//! From names to locked objects (D1).

use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{ColumnId, Relation, Schema, Table, oids};
use plimsoll_syntax::ast::{Name, ObjectKind, Persistence};
use plimsoll_txn::lock::{LockMode, LockScope, LockTag};

use super::Editor;
use crate::Backend;
use crate::virtual_table::{self, VirtualTable};

/// What a relation's name stands for.
#[derive(Clone)]
pub(crate) enum Found {
    Stored(Relation),
    Virtual(&'static VirtualTable),
}

impl Found {
    pub(crate) fn oid(&self) -> Oid {
        match self {
            Self::Stored(relation) => relation.oid(),
            Self::Virtual(table) => table.oid,
        }
    }

    pub(crate) fn schema(&self) -> Oid {
        match self {
            Self::Stored(relation) => relation.schema(),
            Self::Virtual(table) => table.schema().0,
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Stored(relation) => relation.name(),
            Self::Virtual(table) => table.name,
        }
    }
}

pub(crate) fn find_schema(backend: &Backend, name: &str) -> Result<Option<Arc<Schema>>> {
    match name {
        _ if let Some(&(oid, _)) = oids::SYSTEM_SCHEMAS.iter().find(|it| it.1 == name) => {
            let (database, owner) = (backend.database, oids::POSTGRES_ROLE);
            Ok(Some(Arc::new(Schema { oid, database, name: name.into(), owner })))
        }
        "pg_temp" => backend.temporary_schema(),
        _ => backend.objects().find_schema(backend.database, name),
    }
}

/// Those of `names` that exist, without repeats.
fn existing_schemas(backend: &Backend, names: &[String]) -> Result<Vec<Arc<Schema>>> {
    let mut schemas: Vec<Arc<Schema>> = Vec::new();
    for name in names {
        if let Some(found) = find_schema(backend, name)?
            && backend.may_search(&found)?
            && schemas.iter().all(|seen| seen.oid != found.oid)
        {
            schemas.push(found);
        }
    }
    Ok(schemas)
}

/// The schemas that the search path lists.
pub(crate) fn path_schemas(backend: &Backend) -> Result<Vec<Arc<Schema>>> {
    existing_schemas(backend, &backend.search_path()?)
}

/// The search path, after the schemas that come first unless it places them.
fn full_path(backend: &Backend) -> Result<Vec<String>> {
    let mut path = backend.search_path()?;
    for implicit in ["pg_catalog", "pg_temp"] {
        if path.iter().all(|name| name != implicit) {
            path.insert(0, implicit.into());
        }
    }
    Ok(path)
}

/// The schemas in which a bare name is looked for, in order.
pub(crate) fn searched_schemas(backend: &Backend) -> Result<Vec<Arc<Schema>>> {
    existing_schemas(backend, &full_path(backend)?)
}

fn look_up(backend: &Backend, schema: Option<&str>, name: &str) -> Result<Option<Found>> {
    let is_qualified = schema.is_some();
    let look_in = |schema: &str| -> Result<Option<Found>> {
        if oids::SYSTEM_SCHEMAS.iter().any(|it| it.1 == schema) {
            let found = virtual_table::all().find(|it| it.name == name && it.schema().1 == schema);
            return Ok(found.map(Found::Virtual));
        }
        let Some(schema) = find_schema(backend, schema)? else { return Ok(None) };
        if is_qualified {
            backend.require_search(&schema)?;
        } else if !backend.may_search(&schema)? {
            return Ok(None);
        }
        Ok(backend.objects().find_relation(schema.oid, name)?.map(Found::Stored))
    };
    match schema {
        Some(schema) => look_in(schema),
        None => full_path(backend)?.iter().find_map(|it| look_in(it).transpose()).transpose(),
    }
}

fn lock(backend: &Backend, relation: Oid, mode: LockMode) -> Result<()> {
    backend.txn().locks().lock(LockTag::Relation(relation), mode, LockScope::Transaction)
}

pub(super) fn try_lock(backend: &Backend, relation: Oid, mode: LockMode) -> Result<bool> {
    backend.txn().locks().try_lock(LockTag::Relation(relation), mode, LockScope::Transaction)
}

/// Looks a name up and calls `lock`, until the name is seen to stand for what was locked.
fn settle(
    backend: &Backend,
    schema: Option<&str>,
    name: &str,
    mut lock: impl FnMut(&Relation) -> Result<()>,
) -> Result<Option<Found>> {
    let mut locked = None;
    loop {
        let version = backend.shared.catalog.version();
        let found = look_up(backend, schema, name)?;
        match &found {
            Some(Found::Stored(relation)) if locked != Some(relation.oid()) => {
                backend.refuse_foreign(relation.schema())?;
                lock(relation)?;
                locked = Some(relation.oid());
                if version == backend.shared.catalog.version() {
                    return Ok(found);
                }
            }
            _ => return Ok(found),
        }
    }
}

/// Finds a relation, and locks it until the transaction ends if `mode` is given.
pub(crate) fn find_relation(
    backend: &Backend,
    schema: Option<&str>,
    name: &str,
    mode: Option<LockMode>,
    wait: bool,
) -> Result<Option<Found>> {
    let Some(mode) = mode else { return look_up(backend, schema, name) };
    settle(backend, schema, name, |relation| {
        if wait {
            return lock(backend, relation.oid(), mode);
        } else if try_lock(backend, relation.oid(), mode)? {
            return Ok(());
        }
        let name = Name { schema, ..Name::bare(name, 0) };
        Err(error!(LOCK_NOT_AVAILABLE, "could not obtain lock on relation \"{name}\""))
    })
}

/// Locks a relation. `None` if it was dropped first.
pub(crate) fn lock_oid(backend: &Backend, oid: Oid, mode: LockMode) -> Result<Option<Relation>> {
    lock(backend, oid, mode)?;
    backend.objects().relation(oid)
}

pub(crate) fn no_schema(name: &str) -> Error {
    error!(INVALID_SCHEMA_NAME, "schema \"{name}\" does not exist")
}

pub(super) fn system_catalog(table: &VirtualTable) -> Error {
    error!(INSUFFICIENT_PRIVILEGE, "permission denied: \"{}\" is a system catalog", table.name)
}

pub(super) fn is_kind(relation: &Relation, kind: ObjectKind) -> bool {
    relation.noun().eq_ignore_ascii_case(kind.keyword())
}

/// `"name" is not a table`, and the like.
pub(super) fn wrong_kind(name: &str, wanted: ObjectKind) -> Error {
    let article = if wanted == ObjectKind::Index { "an" } else { "a" };
    error!(WRONG_OBJECT_TYPE, "\"{name}\" is not {article} {}", wanted.keyword().to_lowercase())
}

/// Adds the detail that goes with refusing a relation for its kind.
pub(crate) fn not_for(relation: &Relation, error: Error) -> Error {
    let plural = if matches!(relation, Relation::Index(_)) { "es" } else { "s" };
    error.detail(format!("This operation is not supported for {}{plural}.", relation.noun()))
}

pub(super) const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "cmax", "xmax", "cmin", "xmin", "ctid"];

pub(super) fn no_column(relation: &str, name: &str) -> Error {
    error!(UNDEFINED_COLUMN, "column \"{name}\" of relation \"{relation}\" does not exist")
}

/// A column that is about to be changed; `verb` says how.
pub(super) fn column_to(verb: &str, table: &Table, name: &str) -> Result<ColumnId> {
    if SYSTEM_COLUMNS.contains(&name) {
        return Err(error!(FEATURE_NOT_SUPPORTED, "cannot {verb} system column \"{name}\""));
    }
    table.find_column(name).ok_or_else(|| no_column(&table.name, name))
}

impl Editor<'_> {
    fn check_database(self, name: &Name<'_>) -> Result<()> {
        match name.database {
            Some(database) if database != self.backend.database_name => Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cross-database references are not implemented: \"{name}\""
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn lock(self, relation: Oid, mode: LockMode) -> Result<()> {
        lock(self.backend, relation, mode)
    }

    /// Locks a database or a schema.
    pub(super) fn lock_object(self, class: Oid, object: Oid, mode: LockMode) -> Result<()> {
        let tag = LockTag::Object { class, id: object };
        self.backend.txn().locks().lock(tag, mode, LockScope::Transaction)
    }

    /// Finds any relation, and has `lock` lock it.
    pub(super) fn find_with(
        self,
        name: &Name<'_>,
        lock: impl FnMut(&Relation) -> Result<()>,
    ) -> Result<Option<Found>> {
        self.check_database(name)?;
        settle(self.backend, name.schema, name.name, lock)
    }

    /// Finds and locks a relation that may be changed. For an index, its table is locked first.
    pub(super) fn try_open(self, name: &Name<'_>, mode: LockMode) -> Result<Option<Relation>> {
        let found = self.find_with(name, |relation| {
            self.check_relation(relation)?;
            if let Relation::Index(index) = relation {
                self.lock(index.table, mode)?;
            }
            self.lock(relation.oid(), mode)
        });
        match found? {
            Some(Found::Stored(relation)) => {
                self.check_relation(&relation).map(|()| Some(relation))
            }
            Some(Found::Virtual(table)) => Err(system_catalog(table)),
            None => Ok(None),
        }
    }

    /// The error for a name that was not found.
    pub(super) fn missing(self, name: &Name<'_>) -> Error {
        match name.schema.map(|schema| (schema, find_schema(self.backend, schema))) {
            Some((schema, Ok(None))) => no_schema(schema),
            Some((_, Err(error))) => error,
            _ => {
                let name = Name { database: None, ..*name };
                error!(UNDEFINED_TABLE, "relation \"{name}\" does not exist")
            }
        }
    }

    pub(super) fn open(self, name: &Name<'_>, mode: LockMode) -> Result<Relation> {
        self.try_open(name, mode)?.ok_or_else(|| self.missing(name))
    }

    /// Opens the subject of an ALTER. ALTER TABLE takes any relation.
    pub(super) fn open_to_alter(
        self,
        kind: ObjectKind,
        name: &Name<'_>,
        if_exists: bool,
        mode: LockMode,
    ) -> Result<Option<Relation>> {
        match self.try_open(name, mode)? {
            Some(it) if kind == ObjectKind::Table || is_kind(&it, kind) => Ok(Some(it)),
            Some(it) => Err(wrong_kind(it.name(), kind)),
            None if if_exists => {
                let absent = error!(UNDEFINED_TABLE, "relation \"{}\" does not exist", name.name);
                self.skip_if(true, absent).map(|()| None)
            }
            None => Err(self.missing(name)),
        }
    }

    /// The present definition of a table that is locked.
    pub(super) fn table(self, oid: Oid) -> Result<Arc<Table>> {
        let table = self.objects.table(oid)?;
        let table = table
            .ok_or_else(|| Error::internal(format!("could not open relation with OID {oid}")))?;
        self.make_room(&table).map(|()| table)
    }

    /// The same, to be changed and saved.
    pub(super) fn draft(self, oid: Oid) -> Result<Table> {
        self.table(oid).map(Arc::unwrap_or_clone)
    }

    pub(super) fn try_open_schema(self, name: &str, mode: LockMode) -> Result<Option<Arc<Schema>>> {
        let mut locked = None;
        loop {
            let found = find_schema(self.backend, name)?;
            if let Some(schema) = found.as_deref().filter(|_| mode != LockMode::AccessShare) {
                self.check_claim(schema.into(), None)?;
            }
            match found {
                Some(schema) if locked != Some(schema.oid) => {
                    self.backend.refuse_foreign(schema.oid)?;
                    self.lock_object(oids::PG_NAMESPACE, schema.oid, mode)?;
                    locked = Some(schema.oid);
                }
                found => return Ok(found),
            }
        }
    }

    pub(super) fn open_schema(self, name: &str, mode: LockMode) -> Result<Arc<Schema>> {
        self.try_open_schema(name, mode)?.ok_or_else(|| no_schema(name))
    }

    /// The schema that a new relation goes into, locked against being dropped.
    pub(super) fn creation_schema(
        self,
        name: &Name<'_>,
        persistence: Persistence,
    ) -> Result<Arc<Schema>> {
        self.check_database(name)?;
        let schema = match (name.schema, persistence) {
            (Some("pg_temp"), _) | (None, Persistence::Temporary) => {
                self.make_temporary_schema()?
            }
            (Some(schema), _) => {
                self.open_schema(schema, LockMode::AccessShare).map_err(|it| it.at(name.pos))?
            }
            (None, _) => self.first_schema().map_err(|it| it.at(name.pos))?,
        };
        self.backend
            .require(plimsoll_catalog::Rights::CREATE, (&*schema).into())
            .map_err(|it| it.at(name.pos))?;
        let misplaced = |words| Err(error!(INVALID_TABLE_DEFINITION, "{words}").at(name.pos));
        match (persistence, schema.is_temporary()) {
            (Persistence::Temporary, false) => {
                return misplaced("cannot create temporary relation in non-temporary schema");
            }
            (Persistence::Unlogged, true) => {
                return misplaced("only temporary relations may be created in temporary schemas");
            }
            _ => {}
        }
        if let Some(schema) = oids::system_schema(schema.oid) {
            let name = name.name;
            return Err(error!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied to create \"{schema}.{name}\""
            )
            .detail("System catalog modifications are currently disallowed."));
        }
        Ok(schema)
    }

    pub(super) fn first_schema(self) -> Result<Arc<Schema>> {
        for name in self.backend.search_path()? {
            if name == "pg_temp" {
                return self.make_temporary_schema();
            } else if let Some(schema) = self.try_open_schema(&name, LockMode::AccessShare)?
                && self.backend.may_search(&schema)?
            {
                return Ok(schema);
            }
        }
        Err(error!(INVALID_SCHEMA_NAME, "no schema has been selected to create in"))
    }

    /// Whether a new relation may take `name`. If not, that is an error unless it is tolerated.
    pub(super) fn claim_name(self, schema: Oid, name: &str, if_not_exists: bool) -> Result<bool> {
        if self.objects.find_relation(schema, name)?.is_none() {
            return self.spare_type_name(schema, name).map(|()| true);
        }
        let taken = error!(DUPLICATE_TABLE, "relation \"{name}\" already exists");
        self.skip_if(if_not_exists, taken).map(|()| false)
    }
}
