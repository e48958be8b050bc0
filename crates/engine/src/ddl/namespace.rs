//! Creating and changing schemas.

use std::sync::Arc;

use plimsoll_base::{Error, Result};
use plimsoll_catalog::{Database, Schema, oids};
use plimsoll_syntax::ast::{ObjectKind, Role};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use super::database::no_database;

impl Editor<'_> {
    fn claim_schema_name(self, name: &str, if_not_exists: bool) -> Result<bool> {
        if name.starts_with("pg_") {
            return Err(error!(RESERVED_NAME, "unacceptable schema name \"{name}\"")
                .detail("The prefix \"pg_\" is reserved for system schemas."));
        }
        if super::find_schema(self.backend, name)?.is_none() {
            return Ok(true);
        }
        let taken = error!(DUPLICATE_SCHEMA, "schema \"{name}\" already exists");
        self.skip_if(if_not_exists, taken).map(|()| false)
    }

    pub(super) fn create_schema(
        self,
        name: Option<&str>,
        owner: Option<Role<'_>>,
        if_not_exists: bool,
    ) -> Result<()> {
        let name = match (name, owner) {
            (Some(name), _) | (None, Some(Role::Named(name))) => name,
            _ => &self.backend.user_name,
        };
        let owner = self.role(owner.unwrap_or(Role::CurrentUser))?;
        if self.claim_schema_name(name, if_not_exists)? {
            let (oid, database) = (self.backend.access.next_oid()?, self.backend.database);
            self.objects.save(Schema { oid, database, name: name.into(), owner })?;
        }
        Ok(())
    }

    fn schema_to_change(self, name: &str) -> Result<Schema> {
        let schema = self.open_schema(name, LockMode::AccessExclusive)?;
        if oids::system_schema(schema.oid).is_some() || schema.is_temporary() {
            return Err(Error::unsupported(format_args!("changing the schema {name}")));
        }
        Ok(Arc::unwrap_or_clone(schema))
    }

    pub(super) fn rename_schema(self, name: &str, to: &str) -> Result<()> {
        let schema = self.schema_to_change(name)?;
        self.claim_schema_name(to, false)?;
        self.objects.save(Schema { name: to.into(), ..schema })
    }

    pub(super) fn alter_owner(self, kind: ObjectKind, name: &str, owner: Role<'_>) -> Result<()> {
        let owner = self.role(owner)?;
        if kind == ObjectKind::Schema {
            return self.objects.save(Schema { owner, ..self.schema_to_change(name)? });
        }
        let database = self.open_database(name, LockMode::ShareUpdateExclusive)?;
        self.objects.save(Database { owner, ..database.ok_or_else(|| no_database(name))? })
    }
}
