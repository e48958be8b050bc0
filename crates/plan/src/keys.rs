//! The SQL of the statements that keep a foreign key.

use plimsoll_catalog::Table;
use plimsoll_syntax::quote_identifier;
use plimsoll_types::Type;

use crate::{ForeignKey, KeyAction, KeyQuery};

/// The statement and its parameters' types. `child` and `parent` are the tables as they are now.
pub(crate) fn key_statement(
    key: &ForeignKey,
    query: KeyQuery,
    child: &Table,
    parent: &Table,
) -> (String, Vec<Type>) {
    let name = |it: &Table| {
        format!("{}.{}", quote_identifier(&it.schema_name), quote_identifier(&it.name))
    };
    let names = |table: &Table, columns: &[usize]| -> Vec<String> {
        columns.iter().map(|&it| quote_identifier(&table.columns[it].name).into_owned()).collect()
    };
    let types = |table: &Table, columns: &[usize]| -> Vec<Type> {
        columns.iter().map(|&it| table.columns[it].ty).collect()
    };
    let (child_key, parent_key) =
        (names(child, &key.child.columns), names(parent, &key.parent.columns));
    let (child_types, parent_types) =
        (types(child, &key.child.columns), types(parent, &key.parent.columns));
    // Keys compare as the parent's type does. Among strings that is not what `=` would choose.
    let as_parent = |index: usize| match (parent_types[index], child_types[index]) {
        (Type::BPCHAR, Type::TEXT | Type::VARCHAR) => "::pg_catalog.bpchar",
        (Type::TEXT | Type::VARCHAR, Type::BPCHAR) => "::pg_catalog.text",
        _ => "",
    };
    let each = |separator: &str, part: &dyn Fn(usize) -> String| {
        (0..child_key.len()).map(part).collect::<Vec<_>>().join(separator)
    };
    let children = each(" AND ", &|it| format!("{}{} = ${}", child_key[it], as_parent(it), it + 1));
    let (child_name, parent_name) = (name(child), name(parent));
    let update = |set: String| format!("UPDATE {child_name} SET {set} WHERE {children}");
    let set_to = |action, columns: &[usize]| {
        let value = if action == KeyAction::SetDefault { "DEFAULT" } else { "NULL" };
        update(
            names(child, columns)
                .iter()
                .map(|it| format!("{it} = {value}"))
                .collect::<Vec<_>>()
                .join(", "),
        )
    };
    let lock_parent = |cast: &dyn Fn(usize) -> &'static str| {
        let matches = each(" AND ", &|it| format!("{} = ${}{}", parent_key[it], it + 1, cast(it)));
        format!("SELECT FROM {parent_name} WHERE {matches} FOR KEY SHARE")
    };
    let sql = match query {
        KeyQuery::LockParent => return (lock_parent(&as_parent), child_types),
        KeyQuery::LockReplacement => lock_parent(&|_| ""),
        KeyQuery::LockChildren => {
            format!("SELECT FROM {child_name} WHERE {children} FOR KEY SHARE")
        }
        KeyQuery::OnDelete if key.on_delete == KeyAction::Cascade => {
            format!("DELETE FROM {child_name} WHERE {children}")
        }
        KeyQuery::OnDelete => set_to(key.on_delete, &key.delete_sets),
        KeyQuery::OnUpdate if key.on_update == KeyAction::Cascade => {
            let set =
                each(", ", &|it| format!("{} = ${}", child_key[it], child_key.len() + it + 1));
            return (update(set), parent_types.repeat(2));
        }
        KeyQuery::OnUpdate => set_to(key.on_update, &key.child.columns),
        KeyQuery::Violations => {
            let columns = each(", ", &|it| format!("c.{}", child_key[it]));
            let separator = if key.match_full { " OR " } else { " AND " };
            let given = each(separator, &|it| format!("c.{} IS NOT NULL", child_key[it]));
            let matches = each(" AND ", &|it| {
                format!("p.{} = c.{}{}", parent_key[it], child_key[it], as_parent(it))
            });
            let sql = format!(
                "SELECT {columns} FROM {child_name} c WHERE ({given}) \
                 AND NOT EXISTS (SELECT FROM {parent_name} p WHERE {matches})"
            );
            return (sql, Vec::new());
        }
    };
    (sql, parent_types)
}
