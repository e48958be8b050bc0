//! A session's temporary schema, and what ends with its transactions and with it.
//!
//! The definitions are ordinary catalog rows, in a schema named for the session. The pages are the
//! session's alone, so nobody else may lock, and so read, what is in that schema.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Relation, Schema, TEMPORARY_PREFIX};
use plimsoll_memory::{Account, Arena, ChargedVec};
use plimsoll_plan::{Plan, TableLock};
use plimsoll_syntax::ast::OnCommit;
use plimsoll_txn::lock::LockMode;

use super::dependency::Part;
use super::{Editor, with_editor};
use crate::Backend;

pub(crate) struct Temporaries {
    /// Whether the session ever made its schema. A rollback may have removed it again.
    used: Cell<bool>,
    /// May list tables that are gone.
    on_commit: RefCell<ChargedVec<(Oid, OnCommit)>>,
}

impl Temporaries {
    pub(crate) fn new(account: &Account) -> Self {
        Self { used: Cell::new(false), on_commit: RefCell::new(ChargedVec::new(account)) }
    }

    /// Whether a name may mean something to this session that it means to no other.
    #[inline]
    pub(crate) fn may_exist(&self) -> bool {
        self.used.get()
    }

    pub(super) fn at_commit(&self, table: Oid, action: OnCommit) -> Result<()> {
        match action {
            OnCommit::PreserveRows => Ok(()),
            _ => self.on_commit.borrow_mut().push((table, action)),
        }
    }
}

impl Backend {
    fn temporary_name(&self) -> String {
        format!("{TEMPORARY_PREFIX}{}", self.id)
    }

    pub(crate) fn temporary_schema(&self) -> Result<Option<Arc<Schema>>> {
        if !self.temporaries.may_exist() {
            return Ok(None);
        }
        self.objects().find_schema(self.database, &self.temporary_name())
    }

    pub(crate) fn is_temporary(&self, schema: Oid) -> Result<bool> {
        Ok(self.objects().schema(schema)?.is_some_and(|schema| schema.is_temporary()))
    }

    /// Whether this is another session's temporary schema.
    pub(crate) fn is_foreign(&self, schema: Oid) -> Result<bool> {
        let schema = self.objects().schema(schema)?;
        Ok(schema.is_some_and(|it| it.is_temporary() && it.name != self.temporary_name()))
    }

    pub(crate) fn refuse_foreign(&self, schema: Oid) -> Result<()> {
        if self.is_foreign(schema)? {
            return Err(error!(
                FEATURE_NOT_SUPPORTED,
                "cannot access temporary tables of other sessions"
            ));
        }
        Ok(())
    }

    /// Whether a read-only transaction may run a plan that writes.
    pub(crate) fn writes_only_temporaries(&self, plan: &Plan) -> bool {
        self.temporaries.may_exist()
            && plan
                .relations
                .iter()
                .filter(|it| it.lock != TableLock::AccessShare)
                .all(|it| it.table.as_ref().is_some_and(|table| table.is_temporary()))
    }

    /// Performs the ON COMMIT actions. Cursors have been closed or read to their ends.
    #[inline]
    pub(crate) fn end_temporary_rows(&self) -> Result<()> {
        if self.temporaries.on_commit.borrow().is_empty() {
            return Ok(());
        }
        with_editor(self, &Arena::new(&self.account), |editor| editor.commit_temporaries())
    }

    /// DISCARD TEMP.
    pub(crate) fn discard_temporaries(&self) -> Result<()> {
        let Some(schema) = self.temporary_schema()? else { return Ok(()) };
        let mut parts = ChargedVec::new(&self.account);
        for &oid in self.objects().relations_in(schema.oid)?.iter() {
            parts.push(Part::Object(oid))?;
        }
        with_editor(self, &Arena::new(&self.account), |editor| editor.drop_quietly(&parts))
    }

    /// Removes the schema of a session that is ending. Its own waiter may have been told to stop,
    /// so another does the work. What that cannot do is done when the directory is next opened.
    pub(crate) fn abandon_temporaries(&self) {
        if !self.temporaries.may_exist() {
            return;
        }
        let remove = || {
            let cleaner = self.shared.internal_backend(Oid::NONE, "temporary table cleaner")?;
            cleaner.begin();
            let objects = cleaner.objects();
            if let Some(schema) = objects.find_schema(self.database, &self.temporary_name())? {
                objects.remove_abandoned(schema.oid)?;
            }
            cleaner.commit()
        };
        remove().unwrap_or_else(|error: Error| {
            tracing::debug!("temporary tables are left until the database is next opened: {error}");
        });
    }
}

impl Editor<'_> {
    pub(super) fn make_temporary_schema(self) -> Result<Arc<Schema>> {
        if let Some(schema) = self.backend.temporary_schema()? {
            return Ok(schema);
        }
        self.require_temporaries()?;
        let owner = plimsoll_catalog::oids::POSTGRES_ROLE;
        let Backend { database, ref access, ref temporaries, .. } = *self.backend;
        temporaries.used.set(true);
        let name = self.backend.temporary_name();
        let schema = Schema { oid: access.next_oid()?, database, name, owner };
        self.objects.save(schema.clone()).map(|()| Arc::new(schema))
    }

    pub(super) fn is_temporary_relation(self, oid: Oid) -> Result<bool> {
        self.objects.relation(oid)?.map_or(Ok(false), |it| self.backend.is_temporary(it.schema()))
    }

    fn commit_temporaries(self) -> Result<()> {
        let list = &self.backend.temporaries.on_commit;
        let account = &self.backend.account;
        let (mut emptied, mut dropped) = (ChargedVec::new(account), ChargedVec::new(account));
        for &(oid, action) in list.borrow().iter() {
            match (self.objects.relation(oid)?, action) {
                (Some(_), OnCommit::Drop) => dropped.push(Part::Object(oid))?,
                (Some(Relation::Table(_)), _) => emptied.push(oid)?,
                _ => {}
            }
        }
        for &oid in emptied.iter() {
            let table = self.table(oid)?;
            if let Some(key) = table.referenced_by.iter().find(|it| !emptied.contains(&it.table)) {
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "unsupported ON COMMIT and foreign key combination"
                )
                .detail(format!(
                    "Table \"{}\" references \"{}\", but they do not have the same ON COMMIT setting.",
                    self.table(key.table)?.name,
                    table.name
                )));
            }
            if self.backend.access.blocks(table.file)? > 0 {
                self.lock(oid, LockMode::AccessExclusive)?;
                self.replace_file(Arc::unwrap_or_clone(table), |_| Ok(()))?;
            }
        }
        self.drop_quietly(&dropped)?;
        // A table that this transaction dropped comes back if the commit fails.
        if !self.backend.catalog.has_changes() {
            list.borrow_mut().retain(|(oid, _)| emptied.contains(oid));
        }
        list.borrow_mut().retain(|&(_, action)| action != OnCommit::Drop);
        Ok(())
    }
}
