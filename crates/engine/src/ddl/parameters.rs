//! A table's storage parameters: `WITH (...)`, `SET (...)` and `RESET (...)`.

use plimsoll_base::settings::parse_bool;
use plimsoll_base::{Error, Result};
use plimsoll_catalog::Table;
use plimsoll_syntax::ast::NamedOption;

use super::options::refuse;

#[derive(Clone, Copy)]
enum Kind {
    Switch,
    SwitchOrAuto,
    Integer(i32, i32),
    Real(f64),
}

const KNOWN: [(&str, Kind); 19] = [
    ("fillfactor", Kind::Integer(10, 100)),
    ("autovacuum_enabled", Kind::Switch),
    ("autovacuum_vacuum_threshold", Kind::Integer(0, i32::MAX)),
    ("autovacuum_vacuum_max_threshold", Kind::Integer(-1, i32::MAX)),
    ("autovacuum_vacuum_scale_factor", Kind::Real(100.0)),
    ("autovacuum_vacuum_insert_threshold", Kind::Integer(-1, i32::MAX)),
    ("autovacuum_vacuum_insert_scale_factor", Kind::Real(100.0)),
    ("autovacuum_analyze_threshold", Kind::Integer(0, i32::MAX)),
    ("autovacuum_analyze_scale_factor", Kind::Real(100.0)),
    ("autovacuum_vacuum_cost_delay", Kind::Real(100.0)),
    ("autovacuum_vacuum_cost_limit", Kind::Integer(1, 10_000)),
    ("autovacuum_freeze_min_age", Kind::Integer(0, 1_000_000_000)),
    ("autovacuum_freeze_max_age", Kind::Integer(100_000, 2_000_000_000)),
    ("autovacuum_freeze_table_age", Kind::Integer(0, 2_000_000_000)),
    ("autovacuum_multixact_freeze_max_age", Kind::Integer(10_000, 2_000_000_000)),
    ("autovacuum_multixact_freeze_table_age", Kind::Integer(0, 2_000_000_000)),
    ("log_autovacuum_min_duration", Kind::Integer(-1, i32::MAX)),
    ("vacuum_index_cleanup", Kind::SwitchOrAuto),
    ("vacuum_truncate", Kind::Switch),
];

fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|it: &f64| it.is_finite())
}

fn check(name: &str, kind: Kind, text: &str) -> Result<()> {
    let invalid = |noun| {
        error!(INVALID_PARAMETER_VALUE, "invalid value for {noun} option \"{name}\": {text}")
    };
    let (number, min, max, places) = match kind {
        Kind::Switch => return parse_bool(text).map(drop).ok_or_else(|| invalid("boolean")),
        Kind::SwitchOrAuto if text.eq_ignore_ascii_case("auto") || parse_bool(text).is_some() => {
            return Ok(());
        }
        Kind::SwitchOrAuto => {
            return Err(invalid("enum").detail("Valid values are \"on\", \"off\", and \"auto\"."));
        }
        Kind::Integer(min, max) => {
            let number = parse_number(text).ok_or_else(|| invalid("integer"))?;
            (number.round_ties_even(), min.into(), max.into(), 0)
        }
        Kind::Real(max) => {
            (parse_number(text).ok_or_else(|| invalid("floating point"))?, 0.0, max, 6)
        }
    };
    if (min..=max).contains(&number) {
        return Ok(());
    }
    Err(error!(INVALID_PARAMETER_VALUE, "value {text} out of bounds for option \"{name}\"")
        .detail(format!("Valid values are between \"{min:.places$}\" and \"{max:.places$}\".")))
}

/// A parameter's number, if the table has it.
pub(crate) fn number(table: &Table, name: &str) -> Option<f64> {
    debug_assert!(KNOWN.iter().any(|known| known.0 == name));
    table.parameter(name).and_then(parse_number)
}

/// A parameter's truth, if the table has it and it is not `auto`.
pub(crate) fn switch(table: &Table, name: &str) -> Option<bool> {
    debug_assert!(KNOWN.iter().any(|known| known.0 == name));
    table.parameter(name).and_then(parse_bool)
}

/// Adds `options` to the table's, in place of any with the same names.
pub(super) fn set(table: &mut Table, options: &[NamedOption<'_>]) -> Result<()> {
    reset(table, options);
    for option in options {
        let (name, text) = (option.name, option.text().unwrap_or("true"));
        let kind = KNOWN.iter().find(|known| known.0 == name).map(|known| known.1);
        match (option.namespace, kind) {
            (None, Some(kind)) => check(name, kind, text)?,
            (None, None) if name == "oids" && !option.boolean()? => continue,
            (None, None) if name == "oids" => {
                return Err(error!(
                    FEATURE_NOT_SUPPORTED,
                    "tables declared WITH OIDS are not supported"
                ));
            }
            (Some("toast"), Some(_)) => {
                return Err(Error::unsupported(format_args!("the parameter \"toast.{name}\""))
                    .hint("A table's large values are vacuumed with it, by its own parameters."));
            }
            (None | Some("toast"), None) => return Err(refuse(option)),
            (Some(other), _) => {
                return Err(error!(
                    INVALID_PARAMETER_VALUE,
                    "unrecognized parameter namespace \"{other}\""
                ));
            }
        }
        if table.parameter(name).is_some() {
            return Err(error!(
                INVALID_PARAMETER_VALUE,
                "parameter \"{name}\" specified more than once"
            ));
        }
        table.parameters.push((name.into(), text.into()));
    }
    table.fillfactor = number(table, "fillfactor").map(|it| it.round_ties_even() as u8);
    Ok(())
}

pub(super) fn reset(table: &mut Table, options: &[NamedOption<'_>]) {
    let is_named = |name: &str| options.iter().any(|it| it.namespace.is_none() && it.name == name);
    table.parameters.retain(|(name, _)| !is_named(name));
    table.fillfactor.take_if(|_| is_named("fillfactor"));
}
