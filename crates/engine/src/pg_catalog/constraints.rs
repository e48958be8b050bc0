//! The catalogs of indexes and constraints.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{
    Action, ColumnId, Constraint, ConstraintKind, Index, KeySource, Table, Timing,
};
use plimsoll_memory::Arena;
use plimsoll_types::{Datum, Type, array::build_vector};

use super::operators::class_of;
use super::{NULL, Scope, attnums, collation_of, scope};
use crate::Backend;

type IndexVisitor<'a> = &'a mut dyn FnMut((&Table, &Index)) -> Result<()>;

pub(super) fn each_index(backend: &Backend, visit: IndexVisitor<'_>) -> Result<()> {
    indexes(backend, Scope::All, visit)
}

pub(super) fn indexes(backend: &Backend, scope: Scope<'_>, visit: IndexVisitor<'_>) -> Result<()> {
    scope::tables(backend, scope, &mut |table| {
        table.indexes.iter().try_for_each(|it| visit((table, it)))
    })
}

fn key_numbers<'a>(arena: &'a Arena, index: &Index) -> Result<Datum<'a>> {
    let keys = index.keys.iter().map(|key| key.column().map_or(0, ColumnId::attnum));
    let all = keys.chain(index.included.iter().map(|column| column.attnum()));
    build_vector(arena, Type::INT2, all.map(Datum::from))
}

fn key_collations<'a>(arena: &'a Arena, table: &Table, index: &Index) -> Result<Datum<'a>> {
    let collations = index.keys.iter().map(|key| match key.column() {
        Some(id) if key.collation == Oid::NONE => collation_of(key.ty, table.column(id).collation),
        _ => collation_of(key.ty, key.collation),
    });
    build_vector(arena, Type::OID, collations.map(Datum::from))
}

fn key_options<'a>(arena: &'a Arena, index: &Index) -> Result<Datum<'a>> {
    let bits =
        index.keys.iter().map(|key| u8::from(key.descending) | u8::from(key.nulls_first) << 1);
    build_vector(arena, Type::INT2, bits.map(Datum::from))
}

/// The keys that are expressions, as a list.
fn key_expressions(index: &Index) -> Option<String> {
    let expressions = index.keys.iter().filter_map(|key| match &key.source {
        KeySource::Expression(expr) => Some(expr.sql.as_str()),
        KeySource::Column(_) => None,
    });
    Some(expressions.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

catalog!(PG_INDEX = "pg_index"(2610), indexes[scope], |(table, it), _, arena| {
    indexrelid: OID = it.oid,
    indrelid: OID = it.table,
    indnatts: INT2 = (it.keys.len() + it.included.len()) as i16,
    indnkeyatts: INT2 = it.keys.len() as i16,
    indisunique: BOOL = it.unique,
    indnullsnotdistinct: BOOL = it.nulls_not_distinct,
    indisprimary: BOOL = it.primary,
    indisexclusion: BOOL = false,
    indimmediate: BOOL = !it.timing.is_deferrable(),
    indisclustered: BOOL = table.clustered == Some(it.oid),
    indisvalid: BOOL = it.is_valid(),
    indcheckxmin: BOOL = it.unsafe_before.is_some(),
    indisready: BOOL = it.is_ready(),
    indislive: BOOL = true,
    indisreplident: BOOL = table.replica_identity == plimsoll_catalog::ReplicaIdentity::Index(it.oid),
    indkey: INT2VECTOR = key_numbers(arena, it)?,
    indcollation: OIDVECTOR = key_collations(arena, table, it)?,
    indclass: OIDVECTOR =
        build_vector(arena, Type::OID, it.keys.iter().map(|key| class_of(key).into()))?,
    indoption: INT2VECTOR = key_options(arena, it)?,
    indexprs: PG_NODE_TREE = key_expressions(it).as_deref(),
    indpred: PG_NODE_TREE = it.predicate.as_ref().map(|expr| expr.sql.as_str()),
});

pub(super) fn each_constraint(
    backend: &Backend,
    scope: Scope<'_>,
    visit: &mut dyn FnMut((&Table, &Constraint)) -> Result<()>,
) -> Result<()> {
    scope::tables(backend, scope, &mut |table| {
        table.constraints.iter().try_for_each(|it| visit((table, it)))
    })
}

/// The columns of its own table that a constraint is about.
pub(super) fn constrained_columns(table: &Table, constraint: &Constraint) -> Vec<ColumnId> {
    match &constraint.kind {
        _ if constraint.table == Oid::NONE => Vec::new(),
        ConstraintKind::NotNull(column) => vec![*column],
        ConstraintKind::Check(expr) => expr.columns.clone(),
        ConstraintKind::Foreign(key) => key.columns.clone(),
        ConstraintKind::Primary { index } | ConstraintKind::Unique { index } => {
            let keys = table.index(*index).into_iter().flat_map(|index| &index.keys);
            keys.filter_map(|key| key.column()).collect()
        }
    }
}

fn kind_code(kind: &ConstraintKind) -> u8 {
    match kind {
        ConstraintKind::NotNull(_) => b'n',
        ConstraintKind::Check(_) => b'c',
        ConstraintKind::Primary { .. } => b'p',
        ConstraintKind::Unique { .. } => b'u',
        ConstraintKind::Foreign(_) => b'f',
    }
}

fn action_code(action: Action) -> u8 {
    match action {
        Action::NoAction => b'a',
        Action::Restrict => b'r',
        Action::Cascade => b'c',
        Action::SetNull => b'n',
        Action::SetDefault => b'd',
    }
}

fn index_of(constraint: &Constraint) -> Option<Oid> {
    constraint.own_index().or(constraint.foreign_key().map(|key| key.parent_index))
}

fn with_those_of_domains(
    backend: &Backend,
    scope: Scope<'_>,
    visit: &mut dyn FnMut((&Table, &Constraint)) -> Result<()>,
) -> Result<()> {
    each_constraint(backend, scope, visit)?;
    super::user_types::constraints(backend, scope, visit)
}

catalog!(PG_CONSTRAINT = "pg_constraint"(2606), with_those_of_domains[scope], |(table, it), _, arena| {
    oid: OID = it.oid,
    conname: NAME = it.name.as_str(),
    connamespace: OID = table.schema,
    contype: CHAR = kind_code(&it.kind),
    condeferrable: BOOL = it.timing.is_deferrable(),
    condeferred: BOOL = it.timing == Timing::InitiallyDeferred,
    conenforced: BOOL = true,
    convalidated: BOOL = it.validated,
    conrelid: OID = it.table,
    contypid: OID = if it.table == Oid::NONE { table.oid } else { Oid::NONE },
    conindid: OID = index_of(it).unwrap_or(Oid::NONE),
    conparentid: OID = 0,
    confrelid: OID = it.foreign_key().map_or(Oid::NONE, |key| key.parent),
    confupdtype: CHAR = it.foreign_key().map_or(b' ', |key| action_code(key.on_update)),
    confdeltype: CHAR = it.foreign_key().map_or(b' ', |key| action_code(key.on_delete)),
    confmatchtype: CHAR = it.foreign_key().map_or(b' ', |key| b"sf"[usize::from(key.match_full)]),
    conislocal: BOOL = true,
    coninhcount: INT2 = 0,
    connoinherit: BOOL = index_of(it).is_some(),
    conperiod: BOOL = false,
    conkey: INT2_ARRAY = attnums(arena, &constrained_columns(table, it))?,
    confkey: INT2_ARRAY = attnums(arena, it.foreign_key().map_or(&[], |key| &key.parent_columns))?,
    conpfeqop: OID_ARRAY = NULL,
    conppeqop: OID_ARRAY = NULL,
    conffeqop: OID_ARRAY = NULL,
    confdelsetcols: INT2_ARRAY =
        attnums(arena, it.foreign_key().map_or(&[], |key| &key.on_delete_columns))?,
    conexclop: OID_ARRAY = NULL,
    conbin: PG_NODE_TREE = match &it.kind {
        ConstraintKind::Check(expr) => Some(expr.sql.as_str()),
        _ => None,
    },
});
