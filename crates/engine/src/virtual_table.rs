//! System tables, whose rows are made up when they are read.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::oids;
use plimsoll_plan::Slot;
use plimsoll_types::{Datum, Type};

use crate::pg_catalog::Scope;
use crate::{Backend, activity, pg_catalog, statistics, views};

pub(crate) struct VirtualTable {
    /// PostgreSQL's, where it has the table and a fixed id for it.
    pub oid: Oid,
    pub name: &'static str,
    pub is_view: bool,
    pub columns: &'static [(&'static str, Type)],
    pub rows: fn(&Backend, &mut RowSink<'_>) -> Result<()>,
}

impl VirtualTable {
    /// Its schema's id and name. PostgreSQL numbers each schema's views after the schema.
    pub fn schema(&self) -> (Oid, &'static str) {
        oids::SYSTEM_SCHEMAS[usize::from(self.oid > oids::INFORMATION_SCHEMA)]
    }

    /// See [`Host::virtual_rows`](plimsoll_executor::Host::virtual_rows).
    pub fn scan(
        &self,
        backend: &Backend,
        columns: &[(usize, Slot)],
        key: Option<(usize, Datum<'_>)>,
        emit: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    ) -> Result<()> {
        let read = columns.iter().map(|it| it.0).chain(key.map(|it| it.0));
        let wanted = read.fold(0, |bits, column| bits | 1 << column);
        let scope = key.and_then(|(column, value)| {
            pg_catalog::keys(self).find(|it| it.0 == column).map(|it| it.1(value))
        });
        let emit = &mut |row: &[Datum<'_>]| match key {
            Some((column, value)) if row[column] != value => Ok(()),
            _ => emit(row),
        };
        (self.rows)(backend, &mut RowSink { emit, scope: scope.unwrap_or(Scope::All), wanted })
    }
}

/// Takes the rows of a virtual table.
pub(crate) struct RowSink<'a> {
    emit: &'a mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    /// Rows about other objects may be left out.
    pub scope: Scope<'a>,
    /// A bit for each column that is read, the first lowest. The others may be NULL.
    pub wanted: u128,
}

impl RowSink<'_> {
    /// This charges memory and may write a file, so the caller holds no shared lock.
    pub fn push(&mut self, row: &[Datum<'_>]) -> Result<()> {
        (self.emit)(row)
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static VirtualTable> {
    [pg_catalog::TABLES, activity::TABLES, statistics::TABLES, views::TABLES]
        .into_iter()
        .flatten()
        .chain(pg_catalog::MORE_TABLES.iter().copied().flatten())
        .chain(crate::decoding::TABLES)
        .chain([&crate::ddl::PROGRESS_CREATE_INDEX])
}
