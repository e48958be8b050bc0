//! The small clauses that several statements share.

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Timing, oids};
use plimsoll_syntax::ast::{Name, NamedOption};
use plimsoll_types::Type;

/// Beginnings of the storage parameters that PostgreSQL has and we lack.
const OTHER_PARAMETERS: [&str; 10] = [
    "autovacuum_",
    "vacuum_",
    "log_autovacuum_min_duration",
    "toast_tuple_target",
    "parallel_workers",
    "user_catalog_table",
    "deduplicate_items",
    "check_option",
    "security_barrier",
    "security_invoker",
];

pub(super) fn refuse(option: &NamedOption<'_>) -> Error {
    let name = option.name;
    if name == "fillfactor" || OTHER_PARAMETERS.iter().any(|known| name.starts_with(known)) {
        Error::unsupported(format_args!("the parameter \"{name}\" here"))
    } else {
        error!(INVALID_PARAMETER_VALUE, "unrecognized parameter \"{name}\"")
    }
}

/// For a `WITH (...)` of which nothing is supported.
pub(super) fn none(options: &[NamedOption<'_>]) -> Result<()> {
    options.first().map_or(Ok(()), |option| Err(refuse(option)))
}

/// Reads COLLATE. Only collations in code point order exist.
pub(super) fn collation(name: Option<&Name<'_>>, ty: Type) -> Result<Oid> {
    let Some(name) = name else { return Ok(Oid::NONE) };
    let Some(&(oid, _)) = oids::COLLATIONS.iter().find(|it| it.1 == name.name) else {
        return Err(Error::unsupported(format_args!("collation \"{name}\"")).at(name.pos));
    };
    if !ty.is_collatable() {
        return Err(error!(DATATYPE_MISMATCH, "collations are not supported by type {ty}"));
    }
    Ok(if oid == oids::DEFAULT_COLLATION { Oid::NONE } else { oid })
}

pub(super) fn timing(deferrable: bool, initially_deferred: bool) -> Timing {
    match (deferrable, initially_deferred) {
        (_, true) => Timing::InitiallyDeferred,
        (true, false) => Timing::InitiallyImmediate,
        (false, false) => Timing::NotDeferrable,
    }
}
