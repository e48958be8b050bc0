//! SET, RESET and SHOW.

use std::sync::Arc;

use plimsoll_base::settings::{Scope, setting};
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Charge;
use plimsoll_syntax::ast::{OptionValue, Set, SetValue, SettingChange, TransactionModes};
use plimsoll_syntax::quote_identifier;
use plimsoll_types::{Datum, Type};

use super::Outcome;
use crate::store::RowStore;
use crate::{Backend, Column};

fn scope(local: bool) -> Scope {
    if local { Scope::Local } else { Scope::Session }
}

pub(super) fn set(backend: &Backend, set: &Set<'_>) -> Result<()> {
    if set.local {
        backend.warn_outside_block("SET LOCAL");
    }
    let mut charge = Charge::new(&backend.account);
    let text = value_text(backend, set, &mut charge)?;
    backend.set(set.name, text.as_deref(), scope(set.local))?;
    backend.arm_transaction_timeout();
    Ok(())
}

pub(super) fn alter_system(backend: &Backend, change: SettingChange<'_>) -> Result<()> {
    backend.prevent_in_block("ALTER SYSTEM")?;
    let SettingChange::Set(set) = change else { return backend.shared.settings.reset_all() };
    let mut charge = Charge::new(&backend.account);
    backend.shared.settings.alter(set.name, value_text(backend, set, &mut charge)?.as_deref())
}

/// The values as one text, which `charge` pays for, or `None` for the default.
pub(crate) fn value_text(
    backend: &Backend,
    set: &Set<'_>,
    charge: &mut Charge,
) -> Result<Option<String>> {
    Ok(match set.value {
        SetValue::Default => None,
        SetValue::Current => Some(backend.settings().show(set.name)?.1),
        SetValue::List(values) => {
            let takes_list = backend.settings().definition(set.name).is_some_and(|d| d.list);
            if values.len() > 1 && !takes_list {
                let message = format!("SET {} takes only one argument", set.name);
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
            }
            let of_names = set.name.eq_ignore_ascii_case(setting::SEARCH_PATH.definition().name);
            let mut text = String::new();
            for (index, value) in values.iter().enumerate() {
                let (OptionValue::Text(item) | OptionValue::Number(item)) = *value else {
                    continue;
                };
                charge.grow(4 * item.len() + 8)?;
                text.push_str(if index > 0 { ", " } else { "" });
                match value {
                    OptionValue::Text(_) if of_names => text.push_str(&quote_identifier(item)),
                    _ => text.push_str(item),
                }
            }
            Some(text)
        }
    })
}

pub(super) fn reset(backend: &Backend, name: Option<&str>) -> Result<()> {
    match name {
        Some(name) => backend.set(name, None, Scope::Session)?,
        None => backend.reset_all_settings()?,
    }
    backend.arm_transaction_timeout();
    Ok(())
}

pub(super) fn set_transaction(
    backend: &Backend,
    modes: TransactionModes,
    session: bool,
    local: bool,
) -> Result<()> {
    if !session {
        backend.warn_outside_block("SET TRANSACTION");
    }
    apply_modes(backend, modes, if session { "default_" } else { "" }, scope(local))
}

/// Each mode is the setting `transaction_*`, after `prefix`.
pub(super) fn apply_modes(
    backend: &Backend,
    modes: TransactionModes,
    prefix: &str,
    scope: Scope,
) -> Result<()> {
    let switch = |on| if on { "on" } else { "off" };
    let values = [
        ("isolation", modes.isolation.map(|level| level.name())),
        ("read_only", modes.read_only.map(switch)),
        ("deferrable", modes.deferrable.map(switch)),
    ];
    let mut given = values.into_iter().filter(|(_, value)| value.is_some());
    given.try_for_each(|(mode, value)| {
        backend.set(&format!("{prefix}transaction_{mode}"), value, scope)
    })
}

pub(super) fn columns(backend: &Backend, name: Option<&str>) -> Result<Arc<[Column]>> {
    let column = |name| Column::computed(name, Type::TEXT);
    Ok(match name {
        Some(name) => [column(backend.settings().show(name)?.0)].into(),
        None => ["name", "setting", "description"].map(column).into(),
    })
}

pub(super) fn show(backend: &Backend, name: Option<&str>) -> Result<Outcome> {
    let mut rows = RowStore::new(backend);
    let settings = backend.settings();
    if let Some(name) = name {
        rows.push([Datum::text(&settings.show(name)?.1)])?;
    } else {
        for shown in crate::views::sorted_settings(&settings) {
            let setting = shown.definition;
            rows.push(
                [setting.name, &setting.show(shown.value), setting.description].map(Datum::text),
            )?;
        }
    }
    Ok(Outcome::rows(rows, columns(backend, name)?, "SHOW"))
}
