//! `pg_type` and `pg_enum`. Layouts are described as PostgreSQL has them, since clients decode by them.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::oids;
use plimsoll_types::{Label, Type};

use super::{NULL, collation_of};
use crate::Backend;

pub(super) fn is_by_value(ty: Type) -> bool {
    matches!(ty.length(), 1 | 2 | 4 | 8)
}

pub(super) fn alignment(ty: Type) -> u8 {
    match (ty, ty.length()) {
        _ if ty.element().is_some_and(|element| alignment(element) == b'd') => b'd',
        (Type::NAME | Type::UUID | Type::UNKNOWN, _) | (_, 1) => b'c',
        (_, 2 | 6) => b's',
        (Type::RECORD | Type::ANYARRAY | Type::ANYCOMPATIBLEARRAY | Type::PG_SNAPSHOT, _)
        | (_, 8 | 16) => b'd',
        _ => b'i',
    }
}

pub(super) fn storage(ty: Type) -> u8 {
    match ty {
        Type::NUMERIC | Type::INET | Type::CIDR => b'm',
        Type::INT2VECTOR | Type::OIDVECTOR => b'p',
        _ if ty.length() == -1 => b'x',
        _ => b'p',
    }
}

fn element(ty: Type) -> Option<Type> {
    match ty {
        Type::NAME => Some(Type::CHAR),
        Type::POINT => Some(Type::FLOAT8),
        _ => ty.element(),
    }
}

/// The type, its name, its schema and its owner.
type TypeVisitor<'a> = &'a mut dyn FnMut((Type, &str, Oid, Oid)) -> Result<()>;

fn each_type(backend: &Backend, visit: TypeVisitor<'_>) -> Result<()> {
    Type::all().try_for_each(|ty| visit((ty, ty.name(), oids::PG_CATALOG, oids::POSTGRES_ROLE)))?;
    backend.each_user_type(&mut |it| {
        visit((it.ty(), &it.name, it.schema, it.owner))?;
        visit((it.ty().array_of(), &it.array_name(), it.schema, it.owner))
    })
}

fn kind(ty: Type) -> u8 {
    match ty {
        _ if ty.is_enum() => b'e',
        _ if ty.is_pseudo() => b'p',
        _ => b'b',
    }
}

fn each_label(backend: &Backend, visit: &mut dyn FnMut((Oid, &Label)) -> Result<()>) -> Result<()> {
    backend.each_user_type(&mut |it| {
        it.shape.labels().iter().try_for_each(|label| visit((it.oid, label)))
    })
}

catalog!(PG_ENUM = "pg_enum"(3501), each_label, |(ty, label), _, _| {
    oid: OID = label.oid,
    enumtypid: OID = ty,
    enumsortorder: FLOAT4 = f64::from(label.sort_order),
    enumlabel: NAME = label.name.as_str(),
});

catalog!(PG_TYPE = "pg_type"(1247), each_type, |(it, name, schema, owner), _, _| {
    oid: OID = it.oid(),
    typname: NAME = name,
    typnamespace: OID = schema,
    typowner: OID = owner,
    typlen: INT2 = it.length(),
    typbyval: BOOL = is_by_value(it),
    typtype: CHAR = kind(it),
    typcategory: CHAR = it.category() as u8,
    typispreferred: BOOL = it.is_preferred(),
    typisdefined: BOOL = true,
    typdelim: CHAR = b',',
    typrelid: OID = 0,
    typsubscript: REGPROC = 0,
    typelem: OID = element(it).map_or(Oid::NONE, Type::oid),
    typarray: OID = it.array().map_or(Oid::NONE, Type::oid),
    typinput: REGPROC = 0,
    typoutput: REGPROC = 0,
    typreceive: REGPROC = 0,
    typsend: REGPROC = 0,
    typmodin: REGPROC = 0,
    typmodout: REGPROC = 0,
    typanalyze: REGPROC = 0,
    typalign: CHAR = alignment(it),
    typstorage: CHAR = storage(it),
    typnotnull: BOOL = false,
    typbasetype: OID = 0,
    typtypmod: INT4 = -1,
    typndims: INT4 = 0,
    typcollation: OID = collation_of(it, Oid::NONE),
    typdefaultbin: PG_NODE_TREE = NULL,
    typdefault: TEXT = NULL,
    typacl: ACLITEM_ARRAY = NULL,
});
