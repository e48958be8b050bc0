//! Portals: statements with their arguments bound, part-way through their rows. A cursor is one.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::HashTable;
use plimsoll_base::hash::RandomState;
use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_memory::{Account, Charge};
use plimsoll_syntax::ast;
use smallvec::SmallVec;

use crate::cursor::Cursor;
use crate::plans::Runnable;
use crate::prepared::Prepared;
use crate::store::StoredRow;
use crate::{Backend, Column, Columns, Format};

/// Where a portal's rows, or its effect, will come from.
pub(crate) enum Source {
    /// Rows stream straight from the executor.
    Query(Box<Runnable>),
    Cursor(Box<Cursor>),
    /// A statement without a plan, which has not run yet, and its arguments if it has any.
    Utility(Option<Box<StoredRow>>),
    /// A query that has given all its rows, by the command in its tag.
    Exhausted(&'static str),
    /// It has had its effect, or failed.
    Spent,
}

/// What DECLARE said of a cursor.
pub(crate) struct Declaration {
    pub text: Box<str>,
    pub hold: bool,
    /// Its transaction committed, so no rollback closes it.
    pub held: bool,
}

impl Declaration {
    pub fn new(text: &str, declare: &ast::Declare<'_>) -> Box<Self> {
        Box::new(Self { text: text.into(), hold: declare.hold, held: false })
    }
}

pub(crate) struct Portal {
    pub name: Box<str>,
    pub source: Source,
    /// What it was bound from, if the protocol made it.
    pub statement: Option<Arc<Prepared>>,
    pub declaration: Option<Box<Declaration>>,
    /// The result's columns, unless `statement` or `source` knows them.
    pub columns: Option<Arc<[Column]>>,
    pub formats: SmallVec<[Format; 16]>,
    /// Rows given so far by a [`Source::Query`].
    pub passed: u64,
    pub created: i64,
    /// The savepoints that it lies within.
    pub depth: usize,
}

impl Portal {
    #[inline]
    pub fn new(backend: &Backend, name: &str, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            statement: None,
            declaration: None,
            columns: None,
            formats: SmallVec::new(),
            passed: 0,
            created: backend.statement_start(),
            depth: backend.savepoint_depth(),
        }
    }

    #[inline]
    pub fn result(&self) -> Option<&Arc<[Column]>> {
        match &self.source {
            Source::Query(query) => query.result(),
            _ => self.columns.as_ref().or_else(|| self.statement.as_ref()?.columns.as_ref()),
        }
    }

    #[inline]
    pub fn columns(&self) -> Option<Columns<'_>> {
        self.result().map(|list| Columns { list, formats: &self.formats })
    }

    pub fn text(&self) -> &str {
        let declared = self.declaration.as_ref().map(|declaration| &*declaration.text);
        declared.or(self.statement.as_ref().map(|statement| &*statement.text)).unwrap_or_default()
    }

    pub fn cannot_run(&self) -> Error {
        let message = format!("portal \"{}\" cannot be run", self.name);
        Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    }

    fn query(&self) -> Option<&Runnable> {
        match &self.source {
            Source::Query(query) => Some(query),
            Source::Cursor(cursor) => cursor.query(),
            _ => None,
        }
    }

    /// Reading ahead would lock rows that the client may never ask for, so such a query stays put.
    fn is_worth_parking(&self, account: &Account) -> bool {
        self.query()
            .is_some_and(|query| query.holds_grants(account) && query.plan().row_locks.is_none())
    }

    /// Spools what is left of its query, which has given `fresh` rows more than it has recorded.
    pub fn park(&mut self, backend: &Backend, fresh: u64) -> Result<()> {
        if !self.is_worth_parking(&backend.account) {
            return Ok(());
        }
        self.columns = self.result().cloned();
        self.source = match std::mem::replace(&mut self.source, Source::Spent) {
            Source::Query(query) => {
                Source::Cursor(Box::new(Cursor::over(query, self.passed + fresh, None, false)))
            }
            other => other,
        };
        match &mut self.source {
            Source::Cursor(cursor) => cursor.read_ahead(backend),
            _ => Ok(()),
        }
    }

    fn is_held(&self) -> bool {
        self.declaration.as_ref().is_some_and(|declaration| declaration.held)
    }

    /// With its share of the table, and the boxes that it may come to hold.
    fn bytes(&self) -> usize {
        3 * size_of::<Self>()
            + size_of::<Cursor>()
            + self.name.len()
            + self.formats.len()
            + self.declaration.as_ref().map_or(0, |declaration| declaration.text.len())
            + self.columns.as_deref().map_or(0, Column::bytes_of)
    }
}

/// A session's portals, but for the one that is running.
pub(crate) struct Portals {
    unnamed: Option<Portal>,
    named: HashTable<(Portal, Charge)>,
    hasher: RandomState,
    account: Account,
}

impl Portals {
    pub fn new(account: &Account) -> Self {
        let (named, hasher) = (HashTable::new(), RandomState::default());
        Self { unnamed: None, named, hasher, account: account.clone() }
    }

    #[inline]
    pub fn get(&self, name: &str) -> Option<&Portal> {
        if name.is_empty() {
            return self.unnamed.as_ref();
        }
        let entry = self.named.find(self.hasher.hash_one(name), |entry| &*entry.0.name == name);
        entry.map(|(portal, _)| portal)
    }

    #[inline]
    pub fn take(&mut self, name: &str) -> Option<Portal> {
        if name.is_empty() {
            return self.unnamed.take();
        }
        let entry = self.named.find_entry(self.hasher.hash_one(name), |e| &*e.0.name == name);
        let ((portal, _), _) = entry.ok()?.remove();
        self.trim();
        Some(portal)
    }

    pub fn check_unused(&self, name: &str) -> Result<()> {
        if name.is_empty() || self.get(name).is_none() {
            return Ok(());
        }
        Err(Error::new(SqlState::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists")))
    }

    /// Its name is unused, or empty.
    #[inline]
    pub fn insert(&mut self, portal: Portal) -> Result<()> {
        if portal.name.is_empty() {
            self.unnamed = Some(portal);
            return Ok(());
        }
        let charge = self.account.charge(portal.bytes())?;
        let hash = |entry: &(Portal, Charge)| self.hasher.hash_one(&*entry.0.name);
        let entry = (portal, charge);
        self.named.insert_unique(hash(&entry), entry, hash);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Portal> {
        self.unnamed.iter().chain(self.named.iter().map(|(portal, _)| portal))
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut Portal> {
        self.unnamed.iter_mut().chain(self.named.iter_mut().map(|(portal, _)| portal))
    }

    #[inline]
    pub fn retain(&mut self, mut keep: impl FnMut(&mut Portal) -> bool) {
        self.unnamed.take_if(|portal| !keep(portal));
        if !self.named.is_empty() {
            self.named.retain(|(portal, _)| keep(portal));
            self.trim();
        }
    }

    /// Keeps the table within what its entries pay for.
    fn trim(&mut self) {
        if self.named.capacity() > 3 * (self.named.len() + 1) {
            self.named.shrink_to_fit(|entry| self.hasher.hash_one(&*entry.0.name));
        }
    }

    pub fn any_open(&self) -> bool {
        self.iter().any(|portal| portal.query().is_some())
    }

    pub fn any_reads(&self, relation: Oid) -> bool {
        let mut relations = self.iter().filter_map(Portal::query).flat_map(|q| &q.plan().relations);
        relations.any(|used| used.oid == relation)
    }

    /// Closes those made inside `depth` savepoints or more.
    #[inline]
    pub fn close_from(&mut self, depth: usize) {
        self.retain(|portal| portal.depth < depth || portal.is_held());
    }

    /// Stops the same ones, but keeps their names until the client rolls back.
    pub fn fail_from(&mut self, depth: usize) {
        for portal in self.iter_mut().filter(|portal| portal.depth >= depth && !portal.is_held()) {
            portal.source = Source::Spent;
        }
    }

    /// The savepoints deeper than `depth` have been released.
    pub fn hand_to(&mut self, depth: usize) {
        self.iter_mut().for_each(|portal| portal.depth = portal.depth.min(depth));
    }

    /// The transaction has committed: whatever is left is a cursor WITH HOLD.
    #[inline]
    pub fn keep_held(&mut self) {
        for declaration in self.iter_mut().filter_map(|portal| portal.declaration.as_mut()) {
            declaration.held = true;
        }
    }
}

impl Backend {
    /// Reads cursors WITH HOLD to their ends, and closes all other portals.
    #[inline]
    pub fn close_portals_for_commit(&self) -> Result<()> {
        let mut portals = self.portals.borrow_mut();
        portals.retain(|portal| {
            matches!(portal.source, Source::Cursor(_))
                && portal.declaration.as_ref().is_some_and(|declared| declared.hold)
        });
        let unread = portals.iter().filter(|portal| portal.query().is_some());
        let names: Vec<_> = unread.map(|portal| portal.name.clone()).collect();
        drop(portals);
        names
            .iter()
            .try_for_each(|name| self.with_cursor(name, |cursor, _| cursor.materialize(self)))
    }

    /// Whether any portal holds memory that others may be waiting for.
    #[inline]
    pub fn holds_grants(&self) -> bool {
        self.portals.borrow().iter().any(|portal| portal.is_worth_parking(&self.account))
    }

    pub fn park_portals(&self) -> Result<()> {
        let portals = self.portals.borrow();
        let heavy = portals.iter().filter(|portal| portal.is_worth_parking(&self.account));
        let names: Vec<_> = heavy.map(|portal| portal.name.clone()).collect();
        drop(portals);
        for name in names {
            let Some(mut portal) = self.portals.borrow_mut().take(&name) else { continue };
            portal.park(self, 0)?;
            self.portals.borrow_mut().insert(portal)?;
        }
        Ok(())
    }

    /// Lends a portal as a cursor. If `work` fails, the portal cannot be run again.
    pub fn with_cursor<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Cursor, &Portal) -> Result<T>,
    ) -> Result<T> {
        let portal = self.portals.borrow_mut().take(name);
        let mut portal = portal.ok_or_else(|| no_such_cursor(name))?;
        portal.columns = portal.result().cloned();
        let cursor = match std::mem::replace(&mut portal.source, Source::Spent) {
            Source::Cursor(cursor) => Ok(cursor),
            Source::Query(query) if !query.changes_rows() => {
                Ok(Box::new(Cursor::over(query, portal.passed, None, false)))
            }
            Source::Exhausted(command) => {
                let nothing = crate::store::RowStore::new(self);
                Ok(Box::new(Cursor::stored(nothing, crate::Tag::counted(command, 0))))
            }
            _ => Err(portal.cannot_run()),
        };
        let result = cursor.and_then(|mut cursor| {
            let result = work(&mut cursor, &portal)?;
            portal.source = Source::Cursor(cursor);
            Ok(result)
        });
        self.portals.borrow_mut().insert(portal)?;
        result
    }
}

pub(crate) fn no_such_cursor(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("cursor \"{name}\" does not exist"))
}
