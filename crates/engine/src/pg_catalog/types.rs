//! `pg_type`. Layouts are described as PostgreSQL has them, since clients decode by them.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::oids;
use plimsoll_types::Type;

use super::{Each, NULL, collation_of};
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

fn each_type(_: &Backend, visit: Each<'_, Type>) -> Result<()> {
    Type::all().try_for_each(visit)
}

catalog!(PG_TYPE = "pg_type"(1247), each_type, |it, _, _| {
    oid: OID = it.oid(),
    typname: NAME = it.name(),
    typnamespace: OID = oids::PG_CATALOG,
    typowner: OID = oids::POSTGRES_ROLE,
    typlen: INT2 = it.length(),
    typbyval: BOOL = is_by_value(it),
    typtype: CHAR = if it.is_pseudo() { b'p' } else { b'b' },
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
