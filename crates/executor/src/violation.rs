//! The errors of broken constraints and of lost races, in PostgreSQL's words.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{Index, Table};
use plimsoll_memory::Buffer;
use plimsoll_plan::{ForeignKey, KeyColumns};
use plimsoll_types::{Context, Datum, Type};

/// How much of each value an error shows of a whole row.
const ROW_FIELD: usize = 64;
/// The same for a key. No index holds a longer one.
const KEY_FIELD: usize = plimsoll_base::PAGE_SIZE;

fn list<'v>(
    context: &dyn Context,
    values: impl Iterator<Item = (Type, Datum<'v>)>,
    longest: usize,
) -> Result<String> {
    let mut text = Buffer::new(context.locals().account());
    let mut show = |(ty, value): (Type, Datum)| {
        if value.is_null() {
            return Ok("null".to_owned());
        }
        text.clear();
        plimsoll_types::output(context, ty, value, &mut text)?;
        let text = Datum::Bytes(&text).str();
        let shown = &text[..text.floor_char_boundary(longest)];
        Ok(format!("{shown}{}", if shown.len() < text.len() { "..." } else { "" }))
    };
    Ok(values.map(&mut show).collect::<Result<Vec<_>>>()?.join(", "))
}

fn about(table: &Table, state: SqlState, message: String) -> Error {
    Error::new(state, message).table(&table.schema_name, &table.name)
}

/// Adds a whole row to an error. `row` includes the dropped columns.
pub(crate) fn with_row<'v>(
    error: Error,
    context: &dyn Context,
    table: &Table,
    row: impl Iterator<Item = Datum<'v>>,
) -> Error {
    if !context.may_quote(table.oid) {
        return error;
    }
    let live = table.columns.iter().zip(row).filter(|(column, _)| !column.dropped);
    match list(context, live.map(|(column, value)| (column.ty, value)), ROW_FIELD) {
        Ok(row) => error.detail(format!("Failing row contains ({row}).")),
        Err(error) => error,
    }
}

pub(crate) fn not_null(table: &Table, column: usize) -> Error {
    let column = &table.columns[column].name;
    let message = format!(
        "null value in column \"{column}\" of relation \"{}\" violates not-null constraint",
        table.name
    );
    about(table, SqlState::NOT_NULL_VIOLATION, message).column(column)
}

pub(crate) fn contains_nulls(table: &Table, column: usize) -> Error {
    let column = &table.columns[column].name;
    let message =
        format!("column \"{column}\" of relation \"{}\" contains null values", table.name);
    about(table, SqlState::NOT_NULL_VIOLATION, message).column(column)
}

pub(crate) fn check(table: &Table, name: &str) -> Error {
    let message =
        format!("new row for relation \"{}\" violates check constraint \"{name}\"", table.name);
    about(table, SqlState::CHECK_VIOLATION, message).constraint(name)
}

pub(crate) fn outside_view(view: &str) -> Error {
    let message = format!("new row violates check option for view \"{view}\"");
    Error::new(SqlState::WITH_CHECK_OPTION_VIOLATION, message)
}

pub(crate) fn check_of_old_row(table: &Table, name: &str) -> Error {
    let message = format!(
        "check constraint \"{name}\" of relation \"{}\" is violated by some row",
        table.name
    );
    about(table, SqlState::CHECK_VIOLATION, message).constraint(name)
}

/// `Key (a, b)=(1, 2)` for an index, or nothing for one who may not read the table.
pub(crate) fn index_key(
    context: &dyn Context,
    index: &Index,
    names: &str,
    values: &[Datum],
) -> Result<String> {
    if !context.may_quote(index.table) {
        return Ok(String::new());
    }
    let typed = index.keys.iter().zip(values).map(|(key, &value)| (key.ty, value));
    Ok(format!("Key ({names})=({})", list(context, typed, KEY_FIELD)?))
}

pub(crate) fn duplicate(table: &Table, index: &Index, key: &str) -> Error {
    let message = format!("duplicate key value violates unique constraint \"{}\"", index.name);
    let error = about(table, SqlState::UNIQUE_VIOLATION, message).constraint(&index.name);
    if key.is_empty() { error } else { error.detail(format!("{key} already exists.")) }
}

pub(crate) fn duplicate_in_build(table: &Table, index: &Index, key: &str) -> Error {
    let message = format!("could not create unique index \"{}\"", index.name);
    about(table, SqlState::UNIQUE_VIOLATION, message)
        .detail(if key.is_empty() {
            "Duplicate keys exist.".into()
        } else {
            format!("{key} is duplicated.")
        })
        .constraint(&index.name)
}

fn foreign_key_text(context: &dyn Context, end: &KeyColumns, values: &[Datum]) -> Result<String> {
    if !context.may_quote(end.table.oid) {
        return Ok("Key".into());
    }
    let columns = end.columns.iter().map(|&position| &end.table.columns[position]);
    let names: Vec<_> = columns.clone().map(|column| column.name.as_str()).collect();
    let typed = columns.zip(values).map(|(column, &value)| (column.ty, value));
    Ok(format!("Key ({})=({})", names.join(", "), list(context, typed, KEY_FIELD)?))
}

/// A child's key has no parent, or is partly NULL under MATCH FULL.
pub(crate) fn orphan(context: &dyn Context, key: &ForeignKey, values: &[Datum]) -> Error {
    let detail = if values.contains(&Datum::Null) {
        "MATCH FULL does not allow mixing of null and nonnull key values.".to_owned()
    } else {
        match foreign_key_text(context, &key.child, values) {
            Ok(text) => format!("{text} is not present in table \"{}\".", key.parent.table.name),
            Err(error) => return error,
        }
    };
    let (child, name) = (&key.child.table, &key.name);
    let message = format!(
        "insert or update on table \"{}\" violates foreign key constraint \"{name}\"",
        child.name
    );
    about(child, SqlState::FOREIGN_KEY_VIOLATION, message).detail(detail).constraint(name)
}

/// A parent's old key has children.
pub(crate) fn referenced(
    context: &dyn Context,
    key: &ForeignKey,
    values: &[Datum],
    restrict: bool,
) -> Error {
    let (state, setting, still) = match restrict {
        true => (SqlState::RESTRICT_VIOLATION, "RESTRICT setting of ", ""),
        false => (SqlState::FOREIGN_KEY_VIOLATION, "", "still "),
    };
    let (parent, child, name) = (&key.parent.table.name, &key.child.table.name, &key.name);
    let message = format!(
        "update or delete on table \"{parent}\" violates {setting}foreign key constraint \
         \"{name}\" on table \"{child}\""
    );
    match foreign_key_text(context, &key.parent, values) {
        Ok(text) => about(&key.child.table, state, message)
            .detail(format!("{text} is {still}referenced from table \"{child}\"."))
            .constraint(name),
        Err(error) => error,
    }
}

/// `change` is "update" or "delete".
pub(crate) fn concurrent(change: &str) -> Error {
    let message = format!("could not serialize access due to concurrent {change}");
    Error::new(SqlState::SERIALIZATION_FAILURE, message)
}

/// `change` is "updated" or "deleted".
pub(crate) fn changed_by_later_command(change: &str) -> Error {
    let message = format!(
        "tuple to be {change} was already modified by an operation triggered by the current command"
    );
    Error::new(SqlState::TRIGGERED_DATA_CHANGE_VIOLATION, message)
}

pub(crate) fn affected_twice(command: &str, hint: &str) -> Error {
    let message = format!("{command} command cannot affect row a second time");
    Error::new(SqlState::CARDINALITY_VIOLATION, message).hint(hint)
}
