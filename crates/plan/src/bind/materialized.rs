//! What a statement may do with a materialized view, and filling one.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{Table, View};
use plimsoll_syntax::ast;

use super::{Binder, Query};

impl Binder<'_> {
    pub(super) fn check_readable(&self, table: &Table, locks_rows: bool) -> Result<()> {
        let name = &table.name;
        match &table.materialized {
            Some(_) if locks_rows => {
                let message = format!("cannot lock rows in materialized view \"{name}\"");
                Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message))
            }
            // Defining a view reads nothing.
            Some(it) if !it.is_populated && self.source_columns.is_none() => {
                let message = format!("materialized view \"{name}\" has not been populated");
                Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                    .hint("Use the REFRESH MATERIALIZED VIEW command."))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_writable(&self, table: &Table) -> Result<()> {
        if table.is_materialized() && !self.refreshes {
            let message = format!("cannot change materialized view \"{}\"", table.name);
            return Err(Error::new(SqlState::WRONG_OBJECT_TYPE, message));
        }
        Ok(())
    }

    /// Inserts the rows of a view, whose text gave `query`, into a table that has its columns.
    pub(crate) fn fill_from(
        &mut self,
        table: &Arc<Table>,
        view: &View,
        query: &ast::Query<'_>,
    ) -> Result<Query> {
        self.view = Some(Arc::new(view.clone()));
        self.read_stored_query();
        self.stored(|this| this.fill(table, query))
    }
}
