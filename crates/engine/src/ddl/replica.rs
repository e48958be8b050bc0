//! What changes of the schema mean to logical decoding: REPLICA IDENTITY, and TRUNCATE.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, Index, Relation, ReplicaIdentity, Table};
use plimsoll_executor::changes::Truncation;
use plimsoll_syntax::ast;

use super::Editor;

/// Refuses to let a column of the replica identity's index hold NULL.
pub(super) fn check_may_be_null(table: &Table, column: ColumnId) -> Result<()> {
    let mut keys = table.identity_index().into_iter().flat_map(|index| &index.keys);
    if keys.all(|key| key.column() != Some(column)) {
        return Ok(());
    }
    let name = &table.column(column).name;
    Err(error!(INVALID_TABLE_DEFINITION, "column \"{name}\" is in index used as replica identity"))
}

fn check_identifies(table: &Table, index: &Index) -> Result<()> {
    let name = &index.name;
    if !index.unique {
        return Err(error!(
            WRONG_OBJECT_TYPE,
            "cannot use non-unique index \"{name}\" as replica identity"
        ));
    }
    let faults = [
        (index.timing.is_deferrable(), "non-immediate"),
        (index.keys.iter().any(|key| key.column().is_none()), "expression"),
        (index.predicate.is_some(), "partial"),
    ];
    if let Some((_, kind)) = faults.iter().find(|(has, _)| *has) {
        return Err(error!(
            FEATURE_NOT_SUPPORTED,
            "cannot use {kind} index \"{name}\" as replica identity"
        ));
    }
    let mut columns = index.keys.iter().filter_map(|key| Some(table.column(key.column()?)));
    columns.find(|column| !column.not_null).map_or(Ok(()), |column| {
        Err(error!(
            WRONG_OBJECT_TYPE,
            "index \"{name}\" cannot be used as replica identity because column \"{}\" is nullable",
            column.name
        ))
    })
}

impl Editor<'_> {
    pub(super) fn set_replica_identity(
        self,
        mut table: Table,
        written: ast::ReplicaIdentity<'_>,
    ) -> Result<()> {
        table.replica_identity = match written {
            ast::ReplicaIdentity::Default => ReplicaIdentity::Default,
            ast::ReplicaIdentity::Nothing => ReplicaIdentity::Nothing,
            ast::ReplicaIdentity::Full => ReplicaIdentity::Full,
            ast::ReplicaIdentity::Index(name) => {
                match self.objects.find_relation(table.schema, name)? {
                    Some(Relation::Index(index)) if index.table == table.oid => {
                        check_identifies(&table, &index)?;
                        ReplicaIdentity::Index(index.oid)
                    }
                    Some(_) => {
                        return Err(error!(
                            WRONG_OBJECT_TYPE,
                            "\"{name}\" is not an index for table \"{}\"", table.name
                        ));
                    }
                    None => {
                        return Err(error!(
                            UNDEFINED_OBJECT,
                            "index \"{name}\" for table \"{}\" does not exist", table.name
                        ));
                    }
                }
            }
        };
        self.objects.save(table)
    }

    pub(super) fn record_truncation(
        self,
        tables: &[Oid],
        restart: bool,
        cascade: bool,
    ) -> Result<()> {
        if !self.backend.txn().is_decoded() {
            return Ok(());
        }
        let mut truncation = Truncation::new(&self.backend.account, restart, cascade)?;
        tables.iter().try_for_each(|&oid| truncation.add(&*self.table(oid)?))?;
        truncation.record(self.backend.txn())
    }
}
