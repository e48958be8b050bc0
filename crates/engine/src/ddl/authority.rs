//! What a schema statement must be entitled to.
//!
//! Opening a relation, a type, or a schema or database to change it, takes ownership. A statement
//! that needs less says so with [`Editor::claiming`]. The check comes before the lock, so that a
//! stranger cannot make others queue, and again after it.

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Relation, Rights, Securable, Table, UserType, oids, roles};
use plimsoll_syntax::ast::{self, Ddl, ObjectKind};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use crate::roles::Subject;

#[derive(Clone, Copy)]
pub(super) enum Claim {
    Ownership,
    /// Ownership of the object, or of its schema.
    Removal,
    /// Any of these. For an index they are its table's.
    Privilege(Rights),
    /// The statement checks for itself.
    Nothing,
}

pub(super) fn denied(action: &str) -> Error {
    error!(INSUFFICIENT_PRIVILEGE, "permission denied to {action}")
}

impl Editor<'_> {
    pub(super) fn claiming(self, claim: Claim) -> Self {
        Self { claim, ..self }
    }

    pub(super) fn needing(self, rights: Rights) -> Self {
        self.claiming(Claim::Privilege(rights))
    }

    /// `schema` holds the object, if any does.
    pub(super) fn check_claim(self, on: Subject<'_>, schema: Option<Oid>) -> Result<()> {
        match (self.claim, schema) {
            (Claim::Nothing, _) => Ok(()),
            _ if self.backend.is_superuser()? => Ok(()),
            (Claim::Privilege(rights), _) => self.backend.require(rights, on),
            (Claim::Removal, Some(schema)) if self.owns_schema(schema)? => Ok(()),
            (Claim::Removal | Claim::Ownership, _) => self.backend.require_owner(on),
        }
    }

    fn owns_schema(self, oid: Oid) -> Result<bool> {
        self.objects.schema(oid)?.map_or(Ok(false), |it| self.backend.acts_as(it.owner))
    }

    pub(super) fn check_relation(self, relation: &Relation) -> Result<()> {
        let mut on = Subject::from(relation);
        if let Relation::Index(index) = relation {
            on.oid = index.table;
        }
        self.check_claim(on, Some(relation.schema()))
    }

    pub(super) fn check_type(self, it: &UserType) -> Result<()> {
        let on = Subject::new(it.oid, it.owner, Securable::Table, "type", &it.name);
        self.check_claim(on, Some(it.schema))
    }

    pub(super) fn check_extension(self, name: &str) -> Result<()> {
        let found = self.objects.find_extension(self.backend.database, name)?;
        found.map_or(Ok(()), |it| {
            self.backend.require_owner(Subject::new(
                it.oid,
                it.owner,
                Securable::Function,
                "extension",
                name,
            ))
        })
    }

    pub(super) fn require_creation_in(self, schema: Oid) -> Result<()> {
        let schema = self.objects.schema(schema)?;
        schema.map_or(Ok(()), |it| self.backend.require(Rights::CREATE, (&*it).into()))
    }

    pub(super) fn require_creation_in_database(self) -> Result<()> {
        let database = self.objects.database(self.backend.database)?;
        database.map_or(Ok(()), |it| self.backend.require(Rights::CREATE, (&*it).into()))
    }

    pub(super) fn require_temporaries(self) -> Result<()> {
        if self.backend.may_in_database(Rights::TEMPORARY)? {
            return Ok(());
        }
        let name = &self.backend.database_name;
        Err(denied(&format!("create temporary tables in database \"{name}\"")))
    }

    pub(super) fn require_database_creator(self, action: &str) -> Result<()> {
        if self.backend.has_attribute(|it| it.create_database)? {
            Ok(())
        } else {
            Err(denied(action))
        }
    }

    /// What is checked before any object is opened.
    pub(super) fn authorize(self, ddl: &Ddl<'_>) -> Result<()> {
        // It may come to own something, so it must not be dropped meanwhile.
        self.hold_role(self.backend.role())?;
        match *ddl {
            Ddl::CreateDatabase { .. } => self.require_database_creator("create database"),
            Ddl::CreateSchema { owner, .. } => {
                let owner = self.role(owner.unwrap_or(ast::Role::CurrentUser))?;
                self.require_creation_in_database()?;
                self.backend.require_able_to_become(owner)
            }
            _ => Ok(()),
        }
    }

    /// Keeps a role from being dropped until the transaction ends.
    pub(super) fn hold_role(self, oid: Oid) -> Result<()> {
        if oid < Oid::FIRST_USER {
            return Ok(());
        }
        self.lock_object(oids::PG_AUTHID, oid, LockMode::AccessShare)?;
        let role = self.objects.role(oid)?;
        role.map(drop)
            .ok_or_else(|| error!(UNDEFINED_OBJECT, "role {oid} was concurrently dropped"))
    }

    pub(super) fn role(self, role: ast::Role<'_>) -> Result<Oid> {
        let name = match role {
            ast::Role::CurrentUser => return Ok(self.backend.role()),
            ast::Role::SessionUser => {
                let oid = self.backend.session_role();
                return self.hold_role(oid).map(|()| oid);
            }
            ast::Role::Named(name) => name,
            ast::Role::Public => "public",
        };
        let role = self.objects.find_role(name)?.map(|role| role.oid);
        let oid = role.ok_or_else(|| error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"))?;
        self.hold_role(oid).map(|()| oid)
    }

    /// Fails unless the current role may give an object in `schema` to `owner`.
    pub(super) fn check_new_owner(self, old: Oid, owner: Oid, schema: Oid) -> Result<()> {
        if old == owner || self.backend.is_superuser()? {
            return Ok(());
        }
        self.backend.require_able_to_become(owner)?;
        self.backend.on_behalf_of(owner, || self.require_creation_in(schema))
    }

    /// ALTER ... OWNER TO of a relation.
    pub(super) fn give_relation(self, relation: Relation, owner: Oid) -> Result<()> {
        let name = relation.name();
        match &relation {
            _ if relation.owner() == owner => return Ok(()),
            Relation::Index(_) => {
                let warning = error!(WRONG_OBJECT_TYPE, "cannot change owner of index \"{name}\"");
                self.warn(warning.hint("Change the ownership of the index's table instead."));
                return Ok(());
            }
            Relation::Sequence(it) if let Some(column) = it.owned_by => {
                let error =
                    error!(FEATURE_NOT_SUPPORTED, "cannot change owner of sequence \"{name}\"");
                return Err(self.linked(error, it, column.table)?);
            }
            _ => {}
        }
        self.check_new_owner(relation.owner(), owner, relation.schema())?;
        self.set_owner(relation, owner)
    }

    /// The same for a schema or a database.
    pub(super) fn check_new_keeper(self, kind: ObjectKind, old: Oid, owner: Oid) -> Result<()> {
        if old == owner {
            return Ok(());
        }
        self.backend.require_able_to_become(owner)?;
        match kind {
            ObjectKind::Schema => self.require_creation_in_database(),
            _ => self.require_database_creator("change owner of database"),
        }
    }

    /// Opens the table that a foreign key points to.
    pub(super) fn open_referenced(self, key: &ast::ForeignKey<'_>) -> Result<Relation> {
        let (free, backend) = (self.claiming(Claim::Nothing), self.backend);
        let check = |relation: &Relation| {
            let Relation::Table(table) = relation else { return Ok(()) };
            let named = key.referenced.iter().map(|it| table.find_column(it));
            let primary = table.primary_key().filter(|_| key.referenced.is_empty());
            let columns = named.chain(primary.iter().flat_map(|it| &it.keys).map(|it| it.column()));
            for column in columns.map(|it| it.map(|id| id.attnum())).chain([None]) {
                if !backend.may_on_column(Rights::REFERENCES, relation.into(), column)? {
                    return Err(Subject::from(relation).denied());
                }
            }
            Ok(())
        };
        check(&free.open(&key.table, LockMode::AccessShare)?)?;
        let parent = free.open(&key.table, LockMode::ShareRowExclusive)?;
        check(&parent).map(|()| parent)
    }

    /// Turning foreign keys off breaks promises that other tables' owners rely on.
    pub(super) fn check_may_ignore_keys(self, table: &Table) -> Result<()> {
        let mut keys = table.constraints.iter().chain(&table.referenced_by);
        match keys.find(|it| it.foreign_key().is_some()) {
            Some(key) if !self.backend.is_superuser()? => Err(error!(
                INSUFFICIENT_PRIVILEGE,
                "permission denied: \"{}\" is a system trigger", key.name
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn owns_database(self) -> Result<bool> {
        self.backend.acts_as(roles::DATABASE_OWNER)
    }

    /// REINDEX of a schema, or else of the database.
    pub(super) fn check_may_reindex_all(self, schema: Option<Oid>) -> Result<()> {
        if self.backend.acts_as(roles::MAINTAIN)? {
            return Ok(());
        }
        let schema = schema.map(|it| self.objects.schema(it)).transpose()?.flatten();
        match (schema, self.objects.database(self.backend.database)?) {
            (Some(schema), _) => self.backend.require_owner((&*schema).into()),
            (None, database) => {
                database.map_or(Ok(()), |it| self.backend.require_owner((&*it).into()))
            }
        }
    }

    /// Whether VACUUM or ANALYZE may work on a table. If not, it says so and goes on.
    pub(super) fn may_maintain(self, oid: Oid, verb: &str) -> Result<bool> {
        if self.owns_database()? {
            return Ok(true);
        }
        let relation = self.objects.relation(oid)?;
        let is_allowed = match &relation {
            Some(it) => self.backend.may(Rights::MAINTAIN, it.into())?,
            None => oid != oids::PG_CLASS || self.backend.acts_as(roles::MAINTAIN)?,
        };
        if !is_allowed {
            let name = relation.as_ref().map_or("pg_class", Relation::name);
            self.warn(error!(WARNING, "permission denied to {verb} \"{name}\", skipping it"));
        }
        Ok(is_allowed)
    }
}
