//! `pg_depend`, worked out from the definitions.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, ConstraintKind, Object, Relation, Table, UserType, oids};

use super::classes::{PG_ATTRDEF, PG_REWRITE, defaults};
use super::constraints::{PG_CONSTRAINT, constrained_columns};
use super::types::row_type;
use super::{Each, Scope, scope};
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

fn of_type(oid: Oid) -> Address {
    (oids::PG_TYPE, oid, 0)
}

fn in_schema(oid: Oid) -> Address {
    (oids::PG_NAMESPACE, oid, 0)
}

/// Lists dependencies on the relations and types that a definition names.
fn on_mentions<'o>(
    backend: &Backend,
    visit: Each<'_, Dependency>,
    from: Address,
    mentions: impl IntoIterator<Item = &'o Oid>,
) -> Result<()> {
    mentions.into_iter().try_for_each(|&oid| match backend.objects().object(oid)? {
        Some(Object::Extension(_)) => {
            visit((from, (super::extensions::PG_EXTENSION.oid, oid, 0), NORMAL))
        }
        Some(Object::Type(_)) => visit((from, of_type(oid), NORMAL)),
        Some(Object::Constraint(_)) => visit((from, (PG_CONSTRAINT.oid, oid, 0), NORMAL)),
        Some(_) => visit((from, relation(oid), NORMAL)),
        None => Ok(()),
    })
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

fn of_table(backend: &Backend, table: &Table, visit: Each<'_, Dependency>) -> Result<()> {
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
            on_mentions(backend, visit, from, &expr.relations)?;
        }
    }
    for constraint in &table.constraints {
        let from = (PG_CONSTRAINT.oid, constraint.oid, 0);
        on_columns(visit, from, table.oid, &constrained_columns(table, constraint), AUTOMATIC)?;
        if let ConstraintKind::Check(expr) = &constraint.kind {
            expr.columns
                .iter()
                .try_for_each(|&it| on_columns(visit, from, table.oid, &[it], NORMAL))?;
            on_mentions(backend, visit, from, &expr.relations)?;
        }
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
        let mentions = index.expressions().flat_map(|expr| &expr.relations);
        on_mentions(backend, visit, relation(index.oid), mentions)?;
    }
    Ok(())
}

fn of_relations(backend: &Backend, scope: Scope<'_>, visit: Each<'_, Dependency>) -> Result<()> {
    scope::relations(backend, scope, &mut |it| {
        let own = relation(it.oid());
        match it {
            Relation::Index(_) => return Ok(()),
            Relation::Table(table) => of_table(backend, table, visit)?,
            Relation::Sequence(sequence) => {
                if let Some(owner) = sequence.owned_by {
                    let kind = if owner.identity { INTERNAL } else { AUTOMATIC };
                    on_columns(visit, own, owner.table, &[owner.column], kind)?;
                }
            }
            Relation::View(_) => {}
        }
        if let Some(view) = it.definition() {
            let rule = (PG_REWRITE.oid, view.oid, 0);
            visit((rule, own, INTERNAL))?;
            for source in view.sources.iter().filter(|it| it.relation >= Oid::FIRST_USER) {
                on_columns(visit, rule, source.relation, &source.used, NORMAL)?;
            }
            on_mentions(backend, visit, rule, view.mentions())?;
        }
        if let Some(columns) = it.columns() {
            let [array, row] = oids::row_types(it.oid()).map(of_type);
            visit((row, own, INTERNAL))?;
            visit((array, row, INTERNAL))?;
            for (number, column) in (1..).zip(columns) {
                if !column.dropped && column.definition().is_some() {
                    visit(((own.0, own.1, number), of_type(column.type_oid()), NORMAL))?;
                }
            }
        }
        visit((own, in_schema(it.schema()), NORMAL))
    })
}

fn each_dependency(backend: &Backend, scope: Scope<'_>, visit: Each<'_, Dependency>) -> Result<()> {
    let of_user_type = |it: &UserType, visit: Each<'_, Dependency>| {
        visit((of_type(it.oid), in_schema(it.schema), NORMAL))?;
        on_mentions(backend, visit, of_type(it.oid), &it.mentions().collect::<Vec<_>>())?;
        it.relation().map_or(Ok(()), |own| visit((relation(own), of_type(it.oid), INTERNAL)))?;
        visit((of_type(Oid(it.oid.0 + 1)), of_type(it.oid), INTERNAL))
    };
    let (Scope::Id(oid) | Scope::Referent(oid)) = scope else {
        backend.each_user_type(&mut |it| of_user_type(it, visit))?;
        return of_relations(backend, Scope::All, visit);
    };
    let narrow = |oid| if let Scope::Id(_) = scope { Scope::Id(oid) } else { Scope::Referent(oid) };
    if let Some((it, _)) = backend.local_type(oid)? {
        of_user_type(&it, visit)?;
        of_relations(backend, narrow(it.oid), visit)
    } else if let Some((it, _)) = row_type(backend, oid)? {
        of_relations(backend, narrow(it.oid()), visit)
    } else if matches!(scope, Scope::Referent(_)) && backend.objects().schema(oid)?.is_some() {
        each_dependency(backend, Scope::All, visit)
    } else {
        of_relations(backend, scope, visit)
    }
}

catalog!(PG_DEPEND = "pg_depend"(2608), each_dependency[scope], |(from, to, kind), _, _| {
    classid: OID = from.0,
    objid: OID = from.1,
    objsubid: INT4 = from.2,
    refclassid: OID = to.0,
    refobjid: OID = to.1,
    refobjsubid: INT4 = to.2,
    deptype: CHAR = kind,
});
