//! The catalogs of databases, roles, schemas, comments and what is built in.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Database, Object, Schema, oids};

use plimsoll_storage::Oldest;
use plimsoll_types::{Datum, Interval, zones_at};

use super::constraints::PG_CONSTRAINT;
use super::extensions::{PG_AVAILABLE_EXTENSIONS, PG_EXTENSION};
use super::names::is_local;
use super::{Each, NULL, Scope, privileges};
use crate::{Backend, VirtualTable};

pub(super) const HEAP_METHOD: Oid = Oid(2);
pub(super) const BTREE_METHOD: Oid = Oid(403);
pub(super) const DEFAULT_TABLESPACE: Oid = Oid(1663);
pub(super) const UTF8: i32 = 6;
const LOCALE: &str = "C.UTF-8";

pub(super) const TABLES: &[VirtualTable] =
    &[PG_AVAILABLE_EXTENSIONS, PG_EXTENSION, PG_TIMEZONE_NAMES];

fn each_method(_: &Backend, visit: Each<'_, (Oid, &'static str, u8)>) -> Result<()> {
    [(HEAP_METHOD, "heap", b't'), (BTREE_METHOD, "btree", b'i')].into_iter().try_for_each(visit)
}

catalog!(PG_AM = "pg_am"(2601), each_method, |(oid, name, kind), _, _| {
    oid: OID = oid,
    amname: NAME = name,
    amhandler: REGPROC = 0,
    amtype: CHAR = kind,
});

fn each_tablespace(_: &Backend, visit: Each<'_, Oid>) -> Result<()> {
    visit(DEFAULT_TABLESPACE)
}

catalog!(PG_TABLESPACE = "pg_tablespace"(1213), each_tablespace, |oid, _, _| {
    oid: OID = oid,
    spcname: NAME = "pg_default",
    spcowner: OID = oids::POSTGRES_ROLE,
    spcacl: ACLITEM_ARRAY = NULL,
    spcoptions: TEXT_ARRAY = NULL,
});

/// Gives the id, the name, and the provider's code.
fn each_collation(_: &Backend, visit: Each<'_, (Oid, &'static str, u8)>) -> Result<()> {
    oids::COLLATIONS.into_iter().try_for_each(|(oid, name)| match name {
        "default" => visit((oid, name, b'd')),
        "C" | "POSIX" => visit((oid, name, b'c')),
        _ => visit((oid, name, b'b')),
    })
}

catalog!(PG_COLLATION = "pg_collation"(3456), each_collation, |(oid, name, provider), _, _| {
    oid: OID = oid,
    collname: NAME = name,
    collnamespace: OID = oids::PG_CATALOG,
    collowner: OID = oids::POSTGRES_ROLE,
    collprovider: CHAR = provider,
    collisdeterministic: BOOL = true,
    collencoding: INT4 = if provider == b'b' { UTF8 } else { -1 },
    collcollate: TEXT = (provider == b'c').then_some(name),
    collctype: TEXT = (provider == b'c').then_some(name),
    colllocale: TEXT = (provider == b'b').then_some(if name == "ucs_basic" { "C" } else { LOCALE }),
    collicurules: TEXT = NULL,
    collversion: TEXT = (provider == b'b').then_some("1"),
});

fn each_database(backend: &Backend, visit: Each<'_, (Arc<Database>, Oldest)>) -> Result<()> {
    let objects = backend.objects();
    let oldest = objects.oldest_horizon()?;
    for &oid in objects.databases()?.iter() {
        objects.database(oid)?.map_or(Ok(()), |database| visit((database, oldest)))?;
    }
    Ok(())
}

catalog!(PG_DATABASE = "pg_database"(1262), each_database, |(it, oldest), backend, arena| {
    oid: OID = it.oid,
    datname: NAME = it.name.as_str(),
    datdba: OID = it.owner,
    encoding: INT4 = UTF8,
    datlocprovider: CHAR = b'b',
    datistemplate: BOOL = it.is_template,
    datallowconn: BOOL = !it.is_closed,
    dathasloginevt: BOOL = false,
    datconnlimit: INT4 = it.connection_limit.map_or(-1, i64::from),
    datfrozenxid: XID = oldest.xid as u32,
    datminmxid: XID = oldest.multixact as u32,
    dattablespace: OID = DEFAULT_TABLESPACE,
    datcollate: TEXT = LOCALE,
    datctype: TEXT = LOCALE,
    datlocale: TEXT = LOCALE,
    daticurules: TEXT = NULL,
    datcollversion: TEXT = "1",
    datacl: ACLITEM_ARRAY = privileges::list_of(backend, arena, it.oid, 0)?,
});

fn each_zone(backend: &Backend, visit: Each<'_, (&'static str, String, i64, bool)>) -> Result<()> {
    zones_at(backend.transaction_start()).try_for_each(visit)
}

catalog!(PG_TIMEZONE_NAMES = "pg_timezone_names"(12126), each_zone,
|(name, abbreviation, offset, is_summer), _, arena| {
    name: TEXT = name,
    abbrev: TEXT = abbreviation.as_str(),
    utc_offset: INTERVAL =
        Interval { months: 0, days: 0, micros: offset * 1_000_000 }.to_datum(arena)?,
    is_dst: BOOL = is_summer,
});

/// The id, the name and the owner.
pub(super) type SchemaVisitor<'a> = &'a mut dyn FnMut((Oid, &str, Oid)) -> Result<()>;

pub(super) fn each_schema(
    backend: &Backend,
    scope: Scope<'_>,
    visit: SchemaVisitor<'_>,
) -> Result<()> {
    for (oid, name) in oids::SYSTEM_SCHEMAS {
        visit((oid, name, oids::POSTGRES_ROLE))?;
    }
    let objects = backend.objects();
    let mut list = |schema: Option<Arc<Schema>>| {
        let local = schema.filter(|it| it.database == backend.database);
        local.map_or(Ok(()), |it| visit((it.oid, &it.name, it.owner)))
    };
    match scope {
        Scope::Id(oid) => list(objects.schema(oid)?),
        Scope::Name(name) => list(objects.find_schema(backend.database, name)?),
        _ => objects
            .schemas_in(backend.database)?
            .iter()
            .try_for_each(|&it| list(objects.schema(it)?)),
    }
}

catalog!(PG_NAMESPACE = "pg_namespace"(2615), each_schema[scope],
|(oid, name, owner), backend, arena| {
    oid: OID = oid,
    nspname: NAME = name,
    nspowner: OID = owner,
    nspacl: ACLITEM_ARRAY =
        privileges::list_of(backend, arena, oid, 0)?,
});

/// Whether a catalog is the same in all databases.
pub(super) fn is_shared(catalog: Oid) -> bool {
    [oids::PG_DATABASE, oids::PG_AUTHID].contains(&catalog)
}

/// The catalog that lists an object, if this database can see the object.
pub(super) fn catalog_of(backend: &Backend, oid: Oid) -> Result<Option<Oid>> {
    let (catalog, schema) = match backend.objects().object(oid)? {
        Some(Object::Database(_)) => return Ok(Some(oids::PG_DATABASE)),
        Some(Object::Schema(it)) => (oids::PG_NAMESPACE, it.oid),
        Some(Object::Relation(it)) => (oids::PG_CLASS, it.schema()),
        Some(Object::Constraint(it)) => (PG_CONSTRAINT.oid, it.schema),
        Some(Object::Type(it)) => (oids::PG_TYPE, it.schema),
        Some(Object::Extension(it)) => {
            return Ok((it.database == backend.database).then_some(PG_EXTENSION.oid));
        }
        Some(Object::Role(_)) => return Ok(Some(oids::PG_AUTHID)),
        None => return Ok(None),
    };
    Ok(is_local(backend, schema)?.then_some(catalog))
}

/// The object, its catalog, the column's number, and the text.
type CommentVisitor<'a> = &'a mut dyn FnMut((Oid, Oid, i16, &[u8])) -> Result<()>;

fn each_comment(
    backend: &Backend,
    scope: Scope<'_>,
    shared: bool,
    visit: CommentVisitor<'_>,
) -> Result<()> {
    let object = if let Scope::Id(oid) = scope { Some(oid) } else { None };
    backend.objects().each_comment(object, |oid, number, text| match catalog_of(backend, oid)? {
        Some(catalog) if is_shared(catalog) == shared => visit((oid, catalog, number, text)),
        _ => Ok(()),
    })
}

fn each_local_comment(
    backend: &Backend,
    scope: Scope<'_>,
    visit: CommentVisitor<'_>,
) -> Result<()> {
    each_comment(backend, scope, false, visit)
}

fn each_shared_comment(backend: &Backend, visit: CommentVisitor<'_>) -> Result<()> {
    each_comment(backend, Scope::All, true, visit)
}

catalog!(PG_DESCRIPTION = "pg_description"(2609), each_local_comment[scope], |it, _, _| {
    objoid: OID = it.0,
    classoid: OID = it.1,
    objsubid: INT4 = it.2,
    description: TEXT = Datum::Bytes(it.3),
});

catalog!(PG_SHDESCRIPTION = "pg_shdescription"(2396), each_shared_comment, |it, _, _| {
    objoid: OID = it.0,
    classoid: OID = it.1,
    description: TEXT = Datum::Bytes(it.3),
});
