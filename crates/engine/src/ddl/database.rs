//! Creating, changing and dropping databases.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_base::{Error, Interrupt, Result, WaitEvent, clock};
use plimsoll_catalog::{Database, oids};

use plimsoll_syntax::ast::{NamedOption, Role, SettingChange};
use plimsoll_txn::lock::LockMode;

use super::Editor;
use super::authority::{Claim, denied};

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
        "encoding" => matches!(&*value, "utf8" | "unicode" | "6"),
        "locale" | "builtin_locale" | "lc_ctype" => value == "c.utf8",
        "lc_collate" => matches!(&*value, "c.utf8" | "c" | "posix"),
        "locale_provider" => value == "builtin",
        "strategy" => matches!(&*value, "wallog" | "filecopy"),
        "tablespace" => value == "pgdefault",
        "icu_locale" | "icu_rules" | "collation_version" | "oid" => false,
        _ => return None,
    })
}

/// Applies an option that CREATE and ALTER DATABASE both take, if this is one.
fn set_option(database: &mut Database, option: &NamedOption<'_>) -> Result<bool> {
    let switch = |default| option.value.map_or(Ok(default), |_| option.boolean());
    match option.name {
        "is_template" => database.is_template = switch(false)?,
        "allow_connections" => database.is_closed = !switch(true)?,
        "connection_limit" => {
            let text = option.text().unwrap_or("-1");
            database.connection_limit = match text.parse::<i32>() {
                Ok(limit @ -1..) => u32::try_from(limit).ok(),
                Ok(_) => {
                    return Err(error!(
                        INVALID_PARAMETER_VALUE,
                        "invalid connection limit: {text}"
                    ));
                }
                Err(_) => {
                    return Err(error!(SYNTAX_ERROR, "connection_limit requires an integer value"));
                }
            };
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn unknown_option(option: &NamedOption<'_>) -> Error {
    error!(SYNTAX_ERROR, "option \"{}\" not recognized", option.name).at(option.pos)
}

impl Editor<'_> {
    fn claim_database_name(self, name: &str) -> Result<()> {
        match self.objects.find_database(name)? {
            Some(_) => Err(error!(DUPLICATE_DATABASE, "database \"{name}\" already exists")),
            None => Ok(()),
        }
    }

    pub(super) fn create_database(self, name: &str, options: &[NamedOption<'_>]) -> Result<()> {
        self.backend.prevent_in_block("CREATE DATABASE")?;
        let mut new = Database::new(self.backend.access.next_oid()?, name, self.backend.role());
        let mut template = None;
        for option in options {
            let is_set = set_option(&mut new, option)?;
            let (key, Some(value), false) = (option.name, option.text(), is_set) else { continue };
            match is_our_way(key, value) {
                _ if key == "owner" => new.owner = self.role(Role::Named(value))?,
                _ if key == "template" => template = self.template(value)?,
                Some(true) => {}
                Some(false) => {
                    let key = key.to_uppercase();
                    return Err(Error::unsupported(format!("a database with {key} \"{value}\"")));
                }
                None => return Err(unknown_option(option)),
            }
        }
        self.backend.require_able_to_become(new.owner)?;
        self.claim_database_name(name)?;
        self.objects.save(new.clone())?;
        match template {
            Some(template) => {
                self.await_vacancy(&template, "source database", false)?;
                self.copy_database(template.oid, new.oid)
            }
            None => self.objects.create_public_schema(self.backend.access.next_oid()?, new.oid),
        }
    }

    /// Locks a database against new sessions. PostgreSQL's own templates stand for an empty one.
    fn template(self, name: &str) -> Result<Option<Database>> {
        let is_shared = self.objects.find_database(name)?.is_some_and(|it| it.is_template);
        let editor = if is_shared { self.claiming(Claim::Nothing) } else { self };
        let found = editor.open_database(name, LockMode::AccessExclusive).map_err(|error| {
            let is_refusal = error.state == plimsoll_base::SqlState::INSUFFICIENT_PRIVILEGE;
            if is_refusal { denied(&format!("copy database \"{name}\"")) } else { error }
        });
        match found? {
            None if !matches!(name, "template0" | "template1") => {
                Err(error!(INVALID_CATALOG_NAME, "template database \"{name}\" does not exist"))
            }
            found => Ok(found),
        }
    }

    fn database_to_change(self, name: &str) -> Result<Database> {
        self.open_database(name, LockMode::ShareUpdateExclusive)?.ok_or_else(|| no_database(name))
    }

    pub(super) fn alter_database(self, name: &str, options: &[NamedOption<'_>]) -> Result<()> {
        let mut database = self.database_to_change(name)?;
        for option in options {
            if !set_option(&mut database, option)? {
                return Err(unknown_option(option));
            }
        }
        if database.is_closed && database.oid == self.backend.database {
            return Err(error!(
                INVALID_PARAMETER_VALUE,
                "cannot disallow connections for current database"
            ));
        }
        self.objects.save(database)
    }

    /// ALTER DATABASE ... SET and RESET.
    pub(super) fn configure_database(self, name: &str, change: SettingChange<'_>) -> Result<()> {
        let mut database = self.database_to_change(name)?;
        self.change_stored_setting(&mut database.settings, change)?;
        self.objects.save(database)
    }

    pub(super) fn open_database(self, name: &str, mode: LockMode) -> Result<Option<Database>> {
        let mut locked = None;
        loop {
            let found = self.objects.find_database(name)?;
            found.as_deref().map_or(Ok(()), |it| self.check_claim(it.into(), None))?;
            match found {
                Some(database) if locked != Some(database.oid) => {
                    self.lock_object(oids::PG_DATABASE, database.oid, mode)?;
                    locked = Some(database.oid);
                }
                found => return Ok(found.map(Arc::unwrap_or_clone)),
            }
        }
    }

    /// Waits a while for the sessions in a database to end. Its lock keeps new ones out.
    fn await_vacancy(self, database: &Database, noun: &str, force: bool) -> Result<()> {
        let mut count = 0;
        for _ in 0..NAPS {
            let mut sessions = self.backend.shared.sessions.all();
            sessions.retain(|session| {
                session.identity.database == database.oid
                    && session.identity.waiter.session() != self.backend.id
            });
            count = sessions.len();
            if count == 0 {
                return Ok(());
            }
            let mut forced =
                sessions.iter().filter(|it| force && it.identity.role != plimsoll_base::Oid::NONE);
            forced.try_for_each(|it| self.backend.check_may_signal(&it.identity, true))?;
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
        Err(error!(OBJECT_IN_USE, "{noun} \"{}\" is being accessed by other users", database.name)
            .detail(format!("There {others} using the database.")))
    }

    pub(super) fn rename_database(self, name: &str, to: &str) -> Result<()> {
        let database = self.open_database(name, LockMode::AccessExclusive)?;
        let database = database.ok_or_else(|| no_database(name))?;
        self.require_database_creator("rename database")?;
        self.claim_database_name(to)?;
        if database.oid == self.backend.database {
            return Err(error!(FEATURE_NOT_SUPPORTED, "current database cannot be renamed"));
        }
        self.await_vacancy(&database, "database", false)?;
        self.objects.save(Database { name: to.into(), ..database })
    }

    pub(super) fn drop_database(self, name: &str, if_exists: bool, force: bool) -> Result<()> {
        self.backend.prevent_in_block("DROP DATABASE")?;
        let Some(database) = self.open_database(name, LockMode::AccessExclusive)? else {
            return self.skip_if(if_exists, no_database(name));
        };
        if database.is_template {
            return Err(error!(WRONG_OBJECT_TYPE, "cannot drop a template database"));
        } else if database.oid == self.backend.database {
            return Err(error!(OBJECT_IN_USE, "cannot drop the currently open database"));
        }
        self.await_vacancy(&database, "database", force)?;
        for &schema in self.objects.schemas_in(database.oid)?.iter() {
            self.objects.remove_abandoned(schema)?;
        }
        let extensions = self.objects.extensions_in(database.oid)?;
        extensions.iter().try_for_each(|&oid| self.objects.remove(oid))?;
        self.backend.txn().manager().slots().remove_all_in(database.oid)?;
        self.backend.shared.statistics.forget_database(database.oid);
        self.objects.remove(database.oid)
    }
}
