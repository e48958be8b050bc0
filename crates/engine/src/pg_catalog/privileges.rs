//! Who may do what. Every role that can log in is a superuser, and the others may do nothing.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::Relation;
use plimsoll_memory::Arena;
use plimsoll_types::{Call, Datum, Function, Type, array};

use super::classes::columns_of;
use super::functions::stable;
use super::inquiries::{Listing, relation};
use super::names::{named_relation, object_oid, role_name, schema_name};
use super::{NULL, procedures};
use crate::Backend;
use crate::ddl::{Found, error, find_schema, no_schema};

use Type as T;

/// Each privilege's letter in an `aclitem`, and its name.
const NAMES: [(char, &str); 15] = [
    ('a', "INSERT"),
    ('r', "SELECT"),
    ('w', "UPDATE"),
    ('d', "DELETE"),
    ('D', "TRUNCATE"),
    ('x', "REFERENCES"),
    ('t', "TRIGGER"),
    ('X', "EXECUTE"),
    ('U', "USAGE"),
    ('C', "CREATE"),
    ('T', "TEMPORARY"),
    ('c', "CONNECT"),
    ('s', "SET"),
    ('A', "ALTER SYSTEM"),
    ('m', "MAINTAIN"),
];

const ON_TABLES: &str = "arwdDxtm";
pub(super) const ON_COLUMNS: &str = "arwx";

pub(super) fn names(letters: &str) -> impl Iterator<Item = &'static str> {
    NAMES.into_iter().filter(|it| letters.contains(it.0)).map(|it| it.1)
}

/// An `aclitem[]` of what `grantor` gave to each role; [`Oid::NONE`] is everybody.
pub(super) fn list<'a>(
    backend: &Backend,
    arena: &'a Arena,
    grantor: Oid,
    grants: [(Oid, &str); 2],
) -> Result<Datum<'a>> {
    let name = |role| -> Result<String> {
        let name = role_name(backend, role)?;
        Ok(name.unwrap_or_else(|| if role == Oid::NONE { String::new() } else { role.to_string() }))
    };
    let mut items = Vec::new();
    for (role, letters) in grants.into_iter().filter(|it| !it.1.is_empty()) {
        items.push(format!("{}={letters}/{}", name(role)?, name(grantor)?));
    }
    array::build(arena, T::ACLITEM, items.iter().map(|item| Datum::text(item)))
}

pub(super) fn default_list<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (public, own) = match args[0].int() as u8 {
        b'c' => ("", ""),
        b'r' => ("", ON_TABLES),
        b's' => ("", "rwU"),
        b'd' => ("Tc", "CTc"),
        b'f' => ("X", "X"),
        b'l' | b'T' => ("U", "U"),
        b'L' => ("", "rw"),
        b'n' => ("", "UC"),
        b'p' => ("", "sA"),
        b't' => ("", "C"),
        b'F' | b'S' => ("", "U"),
        other => {
            let other = char::from(other);
            return Err(error!(INTERNAL_ERROR, "unrecognized object type abbreviation: {other}"));
        }
    };
    let owner = args[1].oid();
    list(Backend::of(call)?, call.arena, owner, [(Oid::NONE, public), (owner, own)])
}

/// `aclexplode`.
pub(super) fn explode(call: &Call<'_>, list: Datum<'_>) -> Result<Listing> {
    let (backend, mut rows) = (Backend::of(call)?, Listing::new(call));
    let role = |name: &str| match name {
        "" => Ok(Oid::NONE),
        _ => object_oid(backend, T::REGROLE, name),
    };
    for item in array::Array::parse(T::ACLITEM, list.bytes())?.iter().map(Datum::str) {
        let parts = item.split_once('=').and_then(|(to, rest)| Some((to, rest.split_once('/')?)));
        let (to, (letters, by)) = parts.ok_or_else(|| {
            error!(INVALID_TEXT_REPRESENTATION, "invalid input syntax for type aclitem: \"{item}\"")
        })?;
        for (letter, name) in NAMES.into_iter().filter(|it| letters.contains(it.0)) {
            let is_grantable = letters.contains(&format!("{letter}*"));
            rows.push(&[role(by)?.into(), role(to)?.into(), name.into(), is_grantable.into()])?;
        }
    }
    Ok(rows)
}

#[derive(Clone, Copy, PartialEq)]
enum On {
    Table,
    AnyColumn,
    Column,
    Sequence,
    Schema,
    Database,
    Function,
    Type,
    Tablespace,
    Role,
}

fn check_words(on: On, list: &str) -> Result<()> {
    let letters = match on {
        On::Table => ON_TABLES,
        On::AnyColumn | On::Column => ON_COLUMNS,
        On::Sequence => "rwU",
        On::Schema => "UC",
        On::Database => "CTc",
        On::Function => "X",
        On::Type => "U",
        On::Tablespace => "C",
        On::Role => "Us",
    };
    for given in list.split(',').map(str::trim) {
        let word = given.to_ascii_uppercase();
        let word =
            word.trim_end_matches(" WITH GRANT OPTION").trim_end_matches(" WITH ADMIN OPTION");
        let is_synonym = matches!((on, word), (On::Database, "TEMP") | (On::Role, "MEMBER"));
        if !is_synonym && names(letters).all(|name| name != word) {
            return Err(error!(
                INVALID_PARAMETER_VALUE,
                "unrecognized privilege type: \"{given}\""
            ));
        }
    }
    Ok(())
}

/// Whether the object exists. One that is given by name must.
fn exists(backend: &Backend, on: On, object: Datum<'_>, column: Datum<'_>) -> Result<bool> {
    let objects = backend.objects();
    let name = if let Datum::Bytes(_) = object { Some(object.str()) } else { None };
    let (oid, absent) = (object.oid(), |error| Err(error));
    Ok(match (on, name) {
        (On::Table | On::AnyColumn | On::Column | On::Sequence, _) => {
            let found = name.map(|it| named_relation(backend, it).map(Some));
            let Some(found) = found.unwrap_or_else(|| relation(backend, oid))? else {
                return Ok(false);
            };
            if on == On::Sequence && !matches!(found, Found::Stored(Relation::Sequence(_))) {
                return absent(error!(
                    WRONG_OBJECT_TYPE,
                    "\"{}\" is not a sequence",
                    name.unwrap_or(found.name())
                ));
            }
            return has_column(backend, &found, column);
        }
        (On::Schema, Some(name)) => {
            find_schema(backend, name)?.map_or(absent(no_schema(name)), |_| Ok(true))?
        }
        (On::Schema, None) => schema_name(backend, oid)?.is_some(),
        (On::Database, Some(name)) if objects.find_database(name)?.is_none() => {
            return absent(error!(INVALID_CATALOG_NAME, "database \"{name}\" does not exist"));
        }
        (On::Database, _) => name.is_some() || objects.database(oid)?.is_some(),
        (On::Function, Some(name)) => {
            procedures::named(backend, T::REGPROCEDURE, name).map(|_| true)?
        }
        (On::Type, Some(name)) => object_oid(backend, T::REGTYPE, name).map(|_| true)?,
        (On::Tablespace, Some(name)) if name != "pg_default" => {
            return absent(error!(UNDEFINED_OBJECT, "tablespace \"{name}\" does not exist"));
        }
        (On::Role, Some(name)) if objects.find_role(name)?.is_none() => {
            return absent(error!(UNDEFINED_OBJECT, "role \"{name}\" does not exist"));
        }
        (On::Function | On::Type | On::Tablespace | On::Role, _) => true,
    })
}

/// `column` is a name, a number, or NULL for none in particular.
fn has_column(backend: &Backend, relation: &Found, column: Datum<'_>) -> Result<bool> {
    let columns = columns_of(backend, relation)?;
    let mut live = (1..).zip(columns.iter()).filter(|it| !it.1.dropped);
    match column {
        Datum::Int(number) => Ok(number < 0 || live.any(|it| it.0 == number)),
        Datum::Bytes(_) if live.all(|it| it.1.name != column.str()) => Err(error!(
            UNDEFINED_COLUMN,
            "column \"{}\" of relation \"{}\" does not exist",
            column.str(),
            relation.name()
        )),
        _ => Ok(true),
    }
}

/// The arguments are perhaps a role, then the object, for a column that too, and the privileges.
fn has<'a>(call: &Call<'a>, args: &[Datum<'a>], on: On) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    let (role, rest) = args.split_at(args.len() - if on == On::Column { 3 } else { 2 });
    let role = match role.first() {
        None => backend.objects().role(backend.role)?,
        Some(role @ Datum::Int(_)) => backend.objects().role(role.oid())?,
        Some(role) if role.str() == "public" => None,
        Some(role) => {
            exists(backend, On::Role, *role, NULL)?;
            backend.objects().find_role(role.str())?
        }
    };
    let found = exists(backend, on, rest[0], if on == On::Column { rest[1] } else { NULL })?;
    check_words(on, rest[rest.len() - 1].str())?;
    Ok(found.then_some(role.is_some_and(|it| it.superuser)).into())
}

/// The six ways to name a role, or not, and an object.
macro_rules! overloads {
    ($name:literal, $on:ident, $text:ident $(, $column:ident)?) => {{
        let body: plimsoll_types::ScalarFn = |call, args| has(call, args, On::$on);
        [
            stable($name, &[T::$text, $(T::$column,)? T::TEXT], T::BOOL, body),
            stable($name, &[T::OID, $(T::$column,)? T::TEXT], T::BOOL, body),
            stable($name, &[T::NAME, T::$text, $(T::$column,)? T::TEXT], T::BOOL, body),
            stable($name, &[T::NAME, T::OID, $(T::$column,)? T::TEXT], T::BOOL, body),
            stable($name, &[T::OID, T::$text, $(T::$column,)? T::TEXT], T::BOOL, body),
            stable($name, &[T::OID, T::OID, $(T::$column,)? T::TEXT], T::BOOL, body),
        ]
    }};
}

pub(crate) static PRIVILEGES: &[[Function; 6]] = &[
    overloads!("has_any_column_privilege", AnyColumn, TEXT),
    overloads!("has_column_privilege", Column, TEXT, INT2),
    overloads!("has_column_privilege", Column, TEXT, TEXT),
    overloads!("has_database_privilege", Database, TEXT),
    overloads!("has_function_privilege", Function, TEXT),
    overloads!("has_schema_privilege", Schema, TEXT),
    overloads!("has_sequence_privilege", Sequence, TEXT),
    overloads!("has_table_privilege", Table, TEXT),
    overloads!("has_tablespace_privilege", Tablespace, TEXT),
    overloads!("has_type_privilege", Type, TEXT),
    overloads!("pg_has_role", Role, NAME),
];
