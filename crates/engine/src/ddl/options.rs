//! The small clauses that several statements share.

use plimsoll_base::{Error, Oid, Result};
use plimsoll_catalog::{Index, Timing, oids};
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

/// Adds to an index's parameters, which change only its layout in PostgreSQL, and nothing here.
pub(super) fn set_for_index(index: &mut Index, options: &[NamedOption<'_>]) -> Result<()> {
    reset_for_index(index, options);
    for option in options {
        let (name, text) = (option.name, option.text().unwrap_or("true"));
        let invalid = |what: &str| Err(error!(INVALID_PARAMETER_VALUE, "{what}"));
        match (name, text.trim().parse::<i32>()) {
            _ if index.parameters.iter().any(|it| it.0 == name) => {
                return invalid(&format!("parameter \"{name}\" specified more than once"));
            }
            ("fillfactor", Ok(10..=100)) => {}
            ("fillfactor", Ok(_)) => {
                return invalid(&format!("value {text} out of bounds for option \"{name}\""))
                    .map_err(|it| it.detail("Valid values are between \"10\" and \"100\"."));
            }
            ("fillfactor", _) => {
                return invalid(&format!("invalid value for integer option \"{name}\": {text}"));
            }
            ("deduplicate_items", _) => drop(option.boolean()?),
            _ => return invalid(&format!("unrecognized parameter \"{name}\"")),
        }
        index.parameters.push((name.into(), text.into()));
    }
    Ok(())
}

pub(super) fn reset_for_index(index: &mut Index, options: &[NamedOption<'_>]) {
    index.parameters.retain(|(name, _)| options.iter().all(|it| it.name != name));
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
