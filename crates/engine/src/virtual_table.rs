//! Tables of `pg_catalog` whose rows are made up when they are read.

use plimsoll_base::{Oid, Result};
use plimsoll_types::{Datum, Type};

use crate::{Backend, activity, pg_catalog, statistics, views};

pub(crate) struct VirtualTable {
    /// PostgreSQL's, where it has the table and a fixed id for it.
    pub oid: Oid,
    pub name: &'static str,
    pub is_view: bool,
    pub columns: &'static [(&'static str, Type)],
    pub rows: fn(&Backend, &mut RowSink<'_>) -> Result<()>,
}

/// Takes the rows of a virtual table.
pub(crate) struct RowSink<'a>(pub &'a mut dyn FnMut(&[Datum<'_>]) -> Result<()>);

impl RowSink<'_> {
    /// This charges memory and may write a file, so the caller holds no shared lock.
    pub fn push(&mut self, row: &[Datum<'_>]) -> Result<()> {
        (self.0)(row)
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static VirtualTable> {
    [pg_catalog::TABLES, activity::TABLES, statistics::TABLES, views::TABLES].into_iter().flatten()
}
