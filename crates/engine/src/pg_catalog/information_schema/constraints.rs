//! The views of constraints. NOT NULL counts as a check.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_catalog::{
    Action, ColumnId, Constraint, ConstraintKind, ForeignKey, Rights, Table, Timing,
};

use super::grants::{STANDARD, shows};
use super::{database, yes_or_no};
use crate::Backend;
use crate::pg_catalog::Scope;
use crate::pg_catalog::constraints::{constrained_columns, each_constraint};
use crate::pg_catalog::definitions::expression;

type Visitor<'a> = &'a mut dyn FnMut((&Table, &Constraint)) -> Result<()>;

/// Visits the constraints of the tables that the current role owns, or has any of `rights` on.
fn each_shown(
    backend: &Backend,
    scope: Scope<'_>,
    rights: Rights,
    visit: Visitor<'_>,
) -> Result<()> {
    each_constraint(backend, scope, &mut |(table, it)| {
        let is_hidden = table.is_temporary() && backend.is_foreign(table.schema)?;
        if is_hidden || !shows(backend, table.into(), rights)? {
            Ok(())
        } else {
            visit((table, it))
        }
    })
}

fn each_listed(backend: &Backend, scope: Scope<'_>, visit: Visitor<'_>) -> Result<()> {
    each_shown(backend, scope, STANDARD - Rights::SELECT, visit)
}

fn is_check(it: &Constraint) -> bool {
    matches!(it.kind, ConstraintKind::NotNull(_) | ConstraintKind::Check(_))
}

fn parent_of(backend: &Backend, it: &Constraint) -> Result<Option<Arc<Table>>> {
    it.foreign_key().map_or(Ok(None), |key| backend.objects().table(key.parent))
}

catalog!(TABLE_CONSTRAINTS = "table_constraints"(13531), each_listed[scope],
|(table, it), backend, _| {
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
    table_catalog: NAME = database(backend),
    table_schema: NAME = table.schema_name.as_str(),
    table_name: NAME = table.name.as_str(),
    constraint_type: VARCHAR = match it.kind {
        ConstraintKind::NotNull(_) | ConstraintKind::Check(_) => "CHECK",
        ConstraintKind::Primary { .. } => "PRIMARY KEY",
        ConstraintKind::Unique { .. } => "UNIQUE",
        ConstraintKind::Foreign(_) => "FOREIGN KEY",
    },
    is_deferrable: VARCHAR = yes_or_no(it.timing.is_deferrable()),
    initially_deferred: VARCHAR = yes_or_no(it.timing == Timing::InitiallyDeferred),
    enforced: VARCHAR = "YES",
    nulls_distinct: VARCHAR = match it.kind {
        ConstraintKind::Unique { index } => {
            table.index(index).map(|it| yes_or_no(!it.nulls_not_distinct))
        }
        _ => None,
    },
});

fn each_check(backend: &Backend, scope: Scope<'_>, visit: Visitor<'_>) -> Result<()> {
    each_shown(backend, scope, Rights::NONE, &mut |it| {
        if is_check(it.1) { visit(it) } else { Ok(()) }
    })
}

catalog!(CHECK_CONSTRAINTS = "check_constraints"(13381), each_check[scope],
|(table, it), backend, _| {
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
    check_clause: VARCHAR = match &it.kind {
        ConstraintKind::NotNull(id) => Some(format!("{} IS NOT NULL", table.column(*id).name)),
        ConstraintKind::Check(expr) => expression(backend, &expr.sql, table.oid, false)?,
        _ => None,
    }
    .as_deref(),
});

/// Also gives the column's place in the key.
type KeyVisitor<'a> = &'a mut dyn FnMut((&Table, &Constraint, usize, ColumnId)) -> Result<()>;

fn each_key_column(backend: &Backend, scope: Scope<'_>, visit: KeyVisitor<'_>) -> Result<()> {
    each_shown(backend, scope, STANDARD, &mut |(table, it)| {
        let columns = constrained_columns(table, it).into_iter().filter(|_| !is_check(it));
        columns.enumerate().try_for_each(|(at, column)| visit((table, it, at, column)))
    })
}

/// Where the parent's index has the column that a foreign key's `at`th refers to, from 1.
fn place_in_parent(backend: &Backend, it: &Constraint, at: usize) -> Result<Option<i32>> {
    let place = |(key, parent): (&ForeignKey, Arc<Table>)| {
        let keys = &parent.index(key.parent_index)?.keys;
        (1..).zip(keys).find(|it| it.1.column() == Some(key.parent_columns[at])).map(|it| it.0)
    };
    Ok(it.foreign_key().zip(parent_of(backend, it)?).and_then(place))
}

catalog!(KEY_COLUMN_USAGE = "key_column_usage"(13449), each_key_column[scope],
|(table, it, at, column), backend, _| {
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
    table_catalog: NAME = database(backend),
    table_schema: NAME = table.schema_name.as_str(),
    table_name: NAME = table.name.as_str(),
    column_name: NAME = table.column(column).name.as_str(),
    ordinal_position: INT4 = at as i32 + 1,
    position_in_unique_constraint: INT4 = place_in_parent(backend, it, at)?,
});

/// A constraint with its table, and the table that it uses with one column: for a foreign key,
/// the parent.
type UseVisitor<'a> = &'a mut dyn FnMut((&Table, &Constraint, &Table, ColumnId)) -> Result<()>;

fn each_use(backend: &Backend, scope: Scope<'_>, visit: UseVisitor<'_>) -> Result<()> {
    each_shown(backend, scope, Rights::NONE, &mut |(table, it)| match it
        .foreign_key()
        .zip(parent_of(backend, it)?)
    {
        Some((key, parent)) => {
            key.parent_columns.iter().try_for_each(|&id| visit((table, it, &parent, id)))
        }
        None => constrained_columns(table, it)
            .into_iter()
            .try_for_each(|id| visit((table, it, table, id))),
    })
}

catalog!(CONSTRAINT_COLUMN_USAGE = "constraint_column_usage"(13421), each_use[scope],
|(table, it, used, column), backend, _| {
    table_catalog: NAME = database(backend),
    table_schema: NAME = used.schema_name.as_str(),
    table_name: NAME = used.name.as_str(),
    column_name: NAME = used.column(column).name.as_str(),
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
});

fn each_table_use(backend: &Backend, visit: UseVisitor<'_>) -> Result<()> {
    let mut last = None;
    each_use(backend, Scope::All, &mut |it| {
        let is_new = last.replace(it.1.oid) != Some(it.1.oid);
        if is_new && !is_check(it.1) { visit(it) } else { Ok(()) }
    })
}

catalog!(CONSTRAINT_TABLE_USAGE = "constraint_table_usage"(13426), each_table_use,
|(table, it, used, _), backend, _| {
    table_catalog: NAME = database(backend),
    table_schema: NAME = used.schema_name.as_str(),
    table_name: NAME = used.name.as_str(),
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
});

/// Also gives the parent's schema and constraint, if its index belongs to one.
type Reference<'a> = (&'a Table, &'a Constraint, &'a ForeignKey, Option<(&'a str, &'a str)>);

fn each_reference(
    backend: &Backend,
    scope: Scope<'_>,
    visit: &mut dyn FnMut(Reference<'_>) -> Result<()>,
) -> Result<()> {
    each_listed(backend, scope, &mut |(table, it)| {
        let Some((key, parent)) = it.foreign_key().zip(parent_of(backend, it)?) else {
            return Ok(());
        };
        let unique = parent.constraint_of_index(key.parent_index);
        visit((table, it, key, unique.map(|it| (&*parent.schema_name, &*it.name))))
    })
}

fn rule(action: Action) -> &'static str {
    match action {
        Action::NoAction => "NO ACTION",
        Action::Restrict => "RESTRICT",
        Action::Cascade => "CASCADE",
        Action::SetNull => "SET NULL",
        Action::SetDefault => "SET DEFAULT",
    }
}

catalog!(REFERENTIAL_CONSTRAINTS = "referential_constraints"(13459), each_reference[scope],
|(table, it, key, unique), backend, _| {
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = table.schema_name.as_str(),
    constraint_name: NAME = it.name.as_str(),
    unique_constraint_catalog: NAME = unique.map(|_| database(backend)),
    unique_constraint_schema: NAME = unique.map(|it| it.0),
    unique_constraint_name: NAME = unique.map(|it| it.1),
    match_option: VARCHAR = if key.match_full { "FULL" } else { "NONE" },
    update_rule: VARCHAR = rule(key.on_update),
    delete_rule: VARCHAR = rule(key.on_delete),
});
