//! The catalogs of casts, operator classes and their families.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{IndexKey, oids};
use plimsoll_types::{Cast, Category, Coercion, Type, find_cast};

use super::Each;
use super::system::BTREE_METHOD;
use crate::{Backend, VirtualTable};

pub(super) const TABLES: &[VirtualTable] = &[PG_CAST, PG_OPCLASS, PG_OPFAMILY];

/// An id, and a name without its `_ops`.
type Class = (u32, &'static str);

/// Each family's id and name, and its classes.
const FAMILIES: &[(u32, &str, &[Class])] = &[
    (397, "array", &[(10000, "array")]),
    (423, "bit", &[(10002, "bit")]),
    (424, "bool", &[(10003, "bool")]),
    (426, "bpchar", &[(10004, "bpchar")]),
    (428, "bytea", &[(10006, "bytea")]),
    (429, "char", &[(10007, "char")]),
    (434, "datetime", &[(3122, "date"), (3127, "timestamptz"), (3128, "timestamp")]),
    (1970, "float", &[(10012, "float4"), (3123, "float8")]),
    (1974, "network", &[(10009, "cidr"), (10015, "inet")]),
    (1976, "integer", &[(1979, "int2"), (1978, "int4"), (3124, "int8")]),
    (1982, "interval", &[(10022, "interval")]),
    (1984, "macaddr", &[(10024, "macaddr")]),
    (1988, "numeric", &[(3125, "numeric")]),
    (1989, "oid", &[(1981, "oid")]),
    (1991, "oidvector", &[(10032, "oidvector")]),
    (1994, "text", &[(10028, "name"), (3126, "text"), (10044, "varchar")]),
    (1996, "time", &[(10038, "time")]),
    (2000, "timetz", &[(10041, "timetz")]),
    (2002, "varbit", &[(10043, "varbit")]),
    (2095, "text_pattern", &[(4217, "text_pattern"), (4218, "varchar_pattern")]),
    (2097, "bpchar_pattern", &[(4219, "bpchar_pattern")]),
    (2099, "money", &[(10047, "money")]),
    (2789, "tid", &[(10050, "tid")]),
    (2994, "record", &[(10034, "record")]),
    (2968, "uuid", &[(10065, "uuid")]),
    (3253, "pg_lsn", &[(10067, "pg_lsn")]),
    (3522, "enum", &[(10069, "enum")]),
    (3901, "range", &[(10076, "range")]),
    (4033, "jsonb", &[(10088, "jsonb")]),
    (5067, "xid8", &[(10053, "xid8")]),
];

/// The type whose operators a class has. `None` if plimsoll lacks it.
fn input_type(class: &str) -> Option<Type> {
    let name = match class.trim_end_matches("_pattern") {
        "varchar" => "text",
        "cidr" => "inet",
        "array" => "anyarray",
        "enum" => "anyenum",
        "range" => "anyrange",
        name => name,
    };
    Type::all().find(|ty| ty.name() == name)
}

pub(super) fn is_class(oid: Oid) -> bool {
    FAMILIES.iter().flat_map(|family| family.2).any(|class| class.0 == oid.0)
}

pub(super) fn is_family(oid: Oid) -> bool {
    FAMILIES.iter().any(|family| family.0 == oid.0)
}

/// The class that an index's key is ordered by.
pub(super) fn class_of(key: &IndexKey) -> Oid {
    let name = match (&key.operator_class, key.ty) {
        (Some(named), _) => named.trim_end_matches("_ops"),
        (_, Type::OIDVECTOR) => "oidvector",
        (_, Type::VARCHAR) => "text",
        (_, Type::CIDR) => "inet",
        (_, ty) if ty.is_array() => "array",
        (_, ty) if ty.is_reg() => "oid",
        (_, ty) => match ty.category() as u8 {
            b'E' => "enum",
            b'R' => "range",
            b'C' => "record",
            _ => ty.name(),
        },
    };
    let mut classes = FAMILIES.iter().flat_map(|family| family.2);
    classes.find(|class| class.1 == name).map_or(Oid::NONE, |class| Oid(class.0))
}

/// Gives the id, the name's stem, the family and the input type.
fn each_class(_: &Backend, visit: Each<'_, (u32, &'static str, u32, Type)>) -> Result<()> {
    FAMILIES.iter().try_for_each(|&(family, _, classes)| {
        classes.iter().try_for_each(|&(oid, name)| {
            input_type(name).map_or(Ok(()), |ty| visit((oid, name, family, ty)))
        })
    })
}

catalog!(PG_OPCLASS = "pg_opclass"(2616), each_class, |(oid, name, family, ty), _, _| {
    oid: OID = oid,
    opcmethod: OID = BTREE_METHOD,
    opcname: NAME = format!("{name}_ops").as_str(),
    opcnamespace: OID = oids::PG_CATALOG,
    opcowner: OID = oids::POSTGRES_ROLE,
    opcfamily: OID = family,
    opcintype: OID = ty.oid(),
    opcdefault: BOOL = !name.ends_with("_pattern") && !matches!(name, "varchar" | "cidr"),
    opckeytype: OID = 0,
});

fn each_family(_: &Backend, visit: Each<'_, (u32, &'static str)>) -> Result<()> {
    let mut present = FAMILIES.iter().filter(|it| input_type(it.2[0].1).is_some());
    present.try_for_each(|&(oid, name, _)| visit((oid, name)))
}

catalog!(PG_OPFAMILY = "pg_opfamily"(2753), each_family, |(oid, name), _, _| {
    oid: OID = oid,
    opfmethod: OID = BTREE_METHOD,
    opfname: NAME = format!("{name}_ops").as_str(),
    opfnamespace: OID = oids::PG_CATALOG,
    opfowner: OID = oids::POSTGRES_ROLE,
});

/// Gives the id, both types, the context's code and the cast. As in PostgreSQL, what converts
/// arrays, and anything to or from text, goes without saying.
fn each_cast(_: &Backend, visit: Each<'_, (u32, Type, Type, u8, Cast)>) -> Result<()> {
    let contexts =
        [(Coercion::Implicit, b'i'), (Coercion::Assignment, b'a'), (Coercion::Explicit, b'e')];
    let scalars = || Type::all().filter(|ty| !ty.is_array() && !ty.is_pseudo());
    let is_text = |ty: Type| ty.category() == Category::String;
    let mut oid = 10_000;
    for (from, to) in scalars().flat_map(|from| scalars().map(move |to| (from, to))) {
        let found = contexts.iter().find_map(|&(it, code)| Some((code, find_cast(from, to, it)?)));
        if let Some((code, cast)) = found
            && from != to
            && (code == b'i' || is_text(from) == is_text(to))
        {
            oid += 1;
            visit((oid, from, to, code, cast))?;
        }
    }
    Ok(())
}

catalog!(PG_CAST = "pg_cast"(2605), each_cast, |(oid, from, to, context, cast), _, _| {
    oid: OID = oid,
    castsource: OID = from.oid(),
    casttarget: OID = to.oid(),
    castfunc: OID = 0,
    castcontext: CHAR = context,
    castmethod: CHAR = if cast == Cast::Relabel && from.repr() == to.repr() { b'b' } else { b'f' },
});
