//! PostgreSQL's catalogs and catalog functions, as views of ours.
//!
//! Nothing here is stored: each scan makes its rows one object at a time.

/// Declares a virtual table. `$source` calls its second argument for each item; the columns'
/// expressions see the item, the session, and an arena that lasts for one row.
macro_rules! catalog {
    ($constant:ident = $name:literal($oid:literal), $source:expr,
     |$item:pat_param, $backend:pat_param, $arena:pat_param| {
        $($column:ident: $ty:ident = $value:expr,)*
    }) => {
        pub(super) const $constant: crate::virtual_table::VirtualTable =
            crate::virtual_table::VirtualTable {
                oid: plimsoll_base::Oid($oid),
                name: $name,
                is_view: $oid >= super::FIRST_VIEW,
                columns: &[$((stringify!($column), plimsoll_types::Type::$ty)),*],
                rows: |backend, sink| {
                    let mut arena = plimsoll_memory::Arena::new(&backend.account);
                    $source(backend, &mut |item| {
                        arena.reset();
                        let ($item, $backend, $arena) = (item, backend, &arena);
                        sink.push(&[$(plimsoll_types::Datum::from($value)),*])
                    })
                },
            };
    };
}

mod absent;
mod classes;
mod constraints;
mod definitions;
mod dependencies;
mod functions;
mod names;
mod sequences;
mod sizes;
mod statistics;
mod system;
mod types;
mod views;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, Relation, Table};
use plimsoll_memory::Arena;
use plimsoll_types::{Datum, Type, array};

pub(crate) use functions::FUNCTIONS;
pub(crate) use names::{object_name, object_oid, relation_name, unplaced};
pub(crate) use sequences::{SequenceState, sequence_row};

use crate::Backend;
use crate::virtual_table::VirtualTable;

/// PostgreSQL numbers its system views from here, and its catalog tables below.
const FIRST_VIEW: u32 = 12000;

const NULL: Datum<'static> = Datum::Null;

/// What a catalog's source calls for each row.
type Each<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

pub(crate) static TABLES: &[VirtualTable] = &[
    classes::PG_CLASS,
    classes::PG_ATTRIBUTE,
    classes::PG_ATTRDEF,
    classes::PG_SEQUENCE,
    classes::PG_REWRITE,
    constraints::PG_INDEX,
    constraints::PG_CONSTRAINT,
    dependencies::PG_DEPEND,
    sizes::PG_STATIO_USER_INDEXES,
    sizes::PG_STATIO_USER_TABLES,
    statistics::PG_STATS,
    system::PG_AM,
    system::PG_COLLATION,
    system::PG_DATABASE,
    system::PG_DESCRIPTION,
    system::PG_NAMESPACE,
    system::PG_ROLES,
    system::PG_SHDESCRIPTION,
    system::PG_TABLESPACE,
    system::PG_USER,
    types::PG_ENUM,
    types::PG_TYPE,
    views::PG_INDEXES,
    views::PG_SEQUENCES,
    views::PG_TABLES,
    views::PG_VIEWS,
    absent::PG_AUTH_MEMBERS,
    absent::PG_EXTENSION,
    absent::PG_FOREIGN_TABLE,
    absent::PG_INHERITS,
    absent::PG_PARTITIONED_TABLE,
    absent::PG_POLICY,
    absent::PG_PUBLICATION,
    absent::PG_PUBLICATION_NAMESPACE,
    absent::PG_PUBLICATION_REL,
    absent::PG_RANGE,
    absent::PG_STATISTIC_EXT,
    absent::PG_TRIGGER,
];

fn each_relation(backend: &Backend, visit: impl FnMut(&Relation) -> Result<()>) -> Result<()> {
    backend.objects().each_relation(backend.database, visit)
}

fn each_table(backend: &Backend, visit: &mut dyn FnMut(&Table) -> Result<()>) -> Result<()> {
    each_relation(backend, |relation| match relation {
        Relation::Table(table) => visit(table),
        _ => Ok(()),
    })
}

/// An `int2[]` of column numbers, or NULL for none.
fn attnums<'a>(arena: &'a Arena, columns: &[ColumnId]) -> Result<Datum<'a>> {
    if columns.is_empty() {
        return Ok(NULL);
    }
    array::build(arena, Type::INT2, columns.iter().map(|column| column.attnum().into()))
}

/// The collation of a value of type `ty` for which `named` was asked.
fn collation_of(ty: Type, named: Oid) -> Oid {
    use plimsoll_catalog::oids;
    match ty.element().unwrap_or(ty) {
        _ if named != Oid::NONE => named,
        Type::NAME => oids::C_COLLATION,
        _ if ty.is_collatable() => oids::DEFAULT_COLLATION,
        _ => Oid::NONE,
    }
}
