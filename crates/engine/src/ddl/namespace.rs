//! Creating, renaming and dropping databases, and creating and renaming schemas.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_base::{Error, Interrupt, Result, WaitEvent, clock};
use plimsoll_catalog::{Database, Schema, oids};
use plimsoll_syntax::ast::{NamedOption, ObjectKind, Role};
use plimsoll_txn::lock::LockMode;

use super::Editor;

/// Other sessions get this many naps to leave a database.
const NAPS: u32 = 100;
const NAP: Duration = Duration::from_millis(50);

pub(super) fn no_database(name: &str) -> Error {
    error!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist")
}

/// Whether an option of CREATE DATABASE asks for what every database here is.
fn is_our_way(name: &str, value: &str) -> Option<bool> {
    let value = value.to_ascii_lowercase().replace(['-', '_'], "");
    Some(match name {
        "template" => matches!(&*value, "template0" | "template1"),
        "encoding" => matches!(&*value, "utf8" | "unicode" | "6"),
        "locale" | "builtin_locale" | "lc_ctype" => value == "c.utf8",
        "lc_collate" => matches!(&*value, "c.utf8" | "c" | "posix"),
        "locale_provider" => value == "builtin",
        "strategy" => matches!(&*value, "wallog" | "filecopy"),
        "tablespace" => value == "pgdefault",
        "allow_connections" => matches!(&*value, "true" | "on"),
        "is_template" => matches!(&*value, "false" | "off"),
        "connection_limit" | "icu_locale" | "icu_rules" | "collation_version" | "oid" => false,
        _ => return None,
    })
}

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

    fn claim_database_name(self, name: &str) -> Result<()> {
        match self.objects.find_database(name)? {
            Some(_) => Err(error!(DUPLICATE_DATABASE, "database \"{name}\" already exists")),
            None => Ok(()),
        }
    }

    pub(super) fn create_database(self, name: &str, options: &[NamedOption<'_>]) -> Result<()> {
        self.backend.prevent_in_block("CREATE DATABASE")?;
        let mut owner = self.backend.role;
        for option in options {
            let (key, Some(value)) = (option.name, option.text()) else { continue };
            match is_our_way(key, value) {
                _ if key == "owner" => owner = self.role(Role::Named(value))?,
                _ if (key, value) == ("connection_limit", "-1") => {}
                Some(true) => {}
                Some(false) => {
                    let key = key.to_uppercase();
                    return Err(Error::unsupported(format!("a database with {key} \"{value}\"")));
                }
                None => {
                    let error = error!(SYNTAX_ERROR, "option \"{key}\" not recognized");
                    return Err(error.at(option.pos));
                }
            }
        }
        self.claim_database_name(name)?;
        let access = &self.backend.access;
        let database = access.next_oid()?;
        self.objects.save(Database::new(database, name, owner))?;
        self.objects.create_public_schema(access.next_oid()?, database, owner)
    }

    pub(super) fn open_database(self, name: &str, mode: LockMode) -> Result<Option<Database>> {
        let mut locked = None;
        loop {
            match self.objects.find_database(name)? {
                Some(database) if locked != Some(database.oid) => {
                    self.lock_object(oids::PG_DATABASE, database.oid, mode)?;
                    locked = Some(database.oid);
                }
                found => return Ok(found.map(Arc::unwrap_or_clone)),
            }
        }
    }

    /// Waits a while for the sessions in a database to end. Its lock keeps new ones out.
    fn await_vacancy(self, database: &Database, force: bool) -> Result<()> {
        let mut count = 0;
        for _ in 0..NAPS {
            let mut sessions = self.backend.shared.sessions.all();
            sessions.retain(|session| session.identity.database == database.oid);
            count = sessions.len();
            if count == 0 {
                return Ok(());
            }
            for session in
                sessions.iter().filter(|it| force || it.identity.kind == crate::autovacuum::WORKER)
            {
                session.identity.waiter.interrupt(Interrupt::Terminate);
            }
            self.backend.waiter.sleep(WaitEvent::BackendTermination, Some(clock::now() + NAP))?;
        }
        let others = match count {
            1 => "is 1 other session".to_owned(),
            _ => format!("are {count} other sessions"),
        };
        Err(error!(
            OBJECT_IN_USE,
            "database \"{}\" is being accessed by other users", database.name
        )
        .detail(format!("There {others} using the database.")))
    }

    pub(super) fn rename_database(self, name: &str, to: &str) -> Result<()> {
        let database = self.open_database(name, LockMode::AccessExclusive)?;
        let database = database.ok_or_else(|| no_database(name))?;
        self.claim_database_name(to)?;
        if database.oid == self.backend.database {
            return Err(error!(FEATURE_NOT_SUPPORTED, "current database cannot be renamed"));
        }
        self.await_vacancy(&database, false)?;
        self.objects.save(Database { name: to.into(), ..database })
    }

    pub(super) fn drop_database(self, name: &str, if_exists: bool, force: bool) -> Result<()> {
        self.backend.prevent_in_block("DROP DATABASE")?;
        let Some(database) = self.open_database(name, LockMode::AccessExclusive)? else {
            return self.skip_if(if_exists, no_database(name));
        };
        if database.oid == self.backend.database {
            return Err(error!(OBJECT_IN_USE, "cannot drop the currently open database"));
        }
        self.await_vacancy(&database, force)?;
        for &schema in self.objects.schemas_in(database.oid)?.iter() {
            self.objects.remove_abandoned(schema)?;
        }
        self.backend.txn().manager().slots().remove_all_in(database.oid)?;
        self.backend.shared.statistics.forget_database(database.oid);
        self.objects.remove(database.oid)
    }
}
