//! `pg_depend`, worked out from the definitions.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, Relation, Table, oids};

use super::classes::{PG_ATTRDEF, PG_REWRITE, defaults};
use super::constraints::{PG_CONSTRAINT, constrained_columns};
use super::{Each, each_relation};
use crate::Backend;

/// A catalog, an object in it, and a column's number or 0.
type Address = (Oid, Oid, i16);
type Dependency = (Address, Address, u8);

const NORMAL: u8 = b'n';
const AUTOMATIC: u8 = b'a';
const INTERNAL: u8 = b'i';

fn relation(oid: Oid) -> Address {
    (oids::PG_CLASS, oid, 0)
}

/// Lists dependencies on these columns of a table, or on the table if there are none.
fn on_columns(
    visit: Each<'_, Dependency>,
    from: Address,
    table: Oid,
    columns: &[ColumnId],
    kind: u8,
) -> Result<()> {
    if columns.is_empty() {
        return visit((from, relation(table), kind));
    }
    columns
        .iter()
        .try_for_each(|column| visit((from, (oids::PG_CLASS, table, column.attnum()), kind)))
}

fn of_table(table: &Table, visit: Each<'_, Dependency>) -> Result<()> {
    for (id, column) in defaults(table) {
        let from = (PG_ATTRDEF.oid, column.default_oid, 0);
        on_columns(
            visit,
            from,
            table.oid,
            &[id],
            if column.generated { INTERNAL } else { AUTOMATIC },
        )?;
        for expr in column.default.iter() {
            expr.columns
                .iter()
                .try_for_each(|&it| on_columns(visit, from, table.oid, &[it], NORMAL))?;
            expr.relations.iter().try_for_each(|&it| visit((from, relation(it), NORMAL)))?;
        }
    }
    for constraint in &table.constraints {
        let from = (PG_CONSTRAINT.oid, constraint.oid, 0);
        on_columns(visit, from, table.oid, &constrained_columns(table, constraint), AUTOMATIC)?;
        if let Some(index) = constraint.own_index() {
            visit((relation(index), from, INTERNAL))?;
        }
        if let Some(key) = constraint.foreign_key() {
            on_columns(visit, from, key.parent, &key.parent_columns, NORMAL)?;
            visit((from, relation(key.parent_index), NORMAL))?;
        }
    }
    for index in table.indexes.iter().filter(|it| table.constraint_of_index(it.oid).is_none()) {
        let read: Vec<_> =
            table.live_columns().map(|it| it.0).filter(|&id| index.reads(id)).collect();
        on_columns(visit, relation(index.oid), table.oid, &read, AUTOMATIC)?;
    }
    Ok(())
}

fn each_dependency(backend: &Backend, visit: Each<'_, Dependency>) -> Result<()> {
    each_relation(backend, |it| {
        let own = relation(it.oid());
        match it {
            Relation::Index(_) => return Ok(()),
            Relation::Table(table) => of_table(table, visit)?,
            Relation::Sequence(sequence) => {
                if let Some(owner) = sequence.owned_by {
                    let kind = if owner.identity { INTERNAL } else { AUTOMATIC };
                    on_columns(visit, own, owner.table, &[owner.column], kind)?;
                }
            }
            Relation::View(view) => {
                let rule = (PG_REWRITE.oid, view.oid, 0);
                visit((rule, own, INTERNAL))?;
                for source in &view.sources {
                    on_columns(visit, rule, source.relation, &source.used, NORMAL)?;
                }
            }
        }
        visit((own, (oids::PG_NAMESPACE, it.schema(), 0), NORMAL))
    })
}

catalog!(PG_DEPEND = "pg_depend"(2608), each_dependency, |(from, to, kind), _, _| {
    classid: OID = from.0,
    objid: OID = from.1,
    objsubid: INT4 = from.2,
    refclassid: OID = to.0,
    refobjid: OID = to.1,
    refobjsubid: INT4 = to.2,
    deptype: CHAR = kind,
});
