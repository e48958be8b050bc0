//! DECLARE, FETCH, MOVE and CLOSE.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::FetchDirection::{Backward, Forward, Relative};
use plimsoll_syntax::ast::{Declare, Fetch, LockStrength, Statement};

use super::current_of::with_addresses;
use super::{Outcome, Request};
use crate::cursor::Cursor;
use crate::portal::{Declaration, Portal, Source, no_such_cursor};
use crate::store::RowStore;
use crate::{Backend, Format, Tag};

fn refused(message: impl Into<String>) -> Error {
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}

impl Request<'_> {
    pub(super) fn declare(self, declare: &Declare<'_>) -> Result<()> {
        let backend = self.backend;
        let mut query = self.plan(&Statement::Query(declare.query))?;
        if query.changes_rows() {
            return Err(refused(
                "DECLARE CURSOR must not contain data-modifying statements in WITH",
            ));
        }
        let locks = query.plan().row_locks.map(|strength| match strength {
            LockStrength::KeyShare => "FOR KEY SHARE",
            LockStrength::Share => "FOR SHARE",
            LockStrength::NoKeyUpdate => "FOR NO KEY UPDATE",
            LockStrength::Update => "FOR UPDATE",
        });
        if let Some(clause) = locks.filter(|_| declare.hold) {
            return Err(refused(format!("DECLARE CURSOR WITH HOLD ... {clause} is not supported"))
                .detail("Holdable cursors must be READ ONLY."));
        }
        if let Some(clause) = locks.filter(|_| declare.scroll == Some(true)) {
            return Err(refused(format!("DECLARE SCROLL CURSOR ... {clause} is not supported"))
                .detail("Scrollable cursors must be READ ONLY."));
        }
        if !declare.hold {
            backend.require_block("DECLARE CURSOR")?;
        }
        backend.portals.borrow().check_unused(declare.name)?;

        let columns = query.result().cloned();
        if let Some(extended) = with_addresses(declare.query, self.arena)? {
            match self.plan(&Statement::Query(extended)) {
                Ok(extended) => query = extended,
                Err(error) if error.state.code().starts_with("42") => {}
                Err(error) => return Err(error),
            }
        }
        query.start(backend)?;
        let scrollable = declare.scroll.unwrap_or(locks.is_none());
        let store = (scrollable || declare.hold).then(|| RowStore::new(backend));
        let cursor = Box::new(Cursor::over(query, 0, store, scrollable));
        let mut portal = Portal::new(backend, declare.name, Source::Cursor(cursor));
        portal.columns = columns;
        portal.declaration = Some(Declaration::new(self.text, declare));
        portal.formats.extend(declare.binary.then_some(Format::Binary));
        backend.portals.borrow_mut().insert(portal)
    }
}

pub(super) fn fetch(backend: &Backend, fetch: Fetch<'_>) -> Result<Outcome> {
    backend.with_cursor(fetch.cursor, |cursor, portal| {
        let outcome = if fetch.is_move {
            let moved = match fetch.direction {
                Forward(0) | Backward(0) | Relative(0) => cursor.is_on_row().into(),
                direction => cursor.fetch(backend, direction, |_| Ok(()))?,
            };
            Outcome::Done(Tag::counted("MOVE", moved))
        } else {
            let columns = portal.columns.clone().ok_or_else(|| portal.cannot_run())?;
            let mut rows = RowStore::new(backend);
            cursor.fetch(backend, fetch.direction, |cursor| {
                let Some(values) = cursor.values() else { return Ok(()) };
                rows.push((0..columns.len()).map(|index| values.get(index)))
            })?;
            let declared = portal.formats.first().filter(|_| portal.declaration.is_some());
            let result = Box::new(Cursor::stored(rows, Tag::counted("FETCH", 0)));
            Outcome::Rows(result, columns, declared.copied().unwrap_or(Format::Text))
        };
        Ok(outcome)
    })
}

pub(super) fn close(backend: &Backend, name: Option<&str>) -> Result<()> {
    let portals = &mut *backend.portals.borrow_mut();
    match name {
        Some(name) => portals.take(name).map(drop).ok_or_else(|| no_such_cursor(name)),
        None => {
            portals.retain(|_| false);
            Ok(())
        }
    }
}
