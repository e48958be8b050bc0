//! A statement's result, a row at a time.

use std::any::type_name;
use std::fmt;

use plimsoll_base::SqlState;
use plimsoll_engine::{Completion, Tag};
use plimsoll_memory::{Account, Buffer};
use plimsoll_types::Type;

use crate::{Connection, Error, FromValue, Result, Value};

/// One column of a result.
#[derive(Clone, Debug)]
pub struct Column {
    name: Box<str>,
    ty: Type,
}

impl Column {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its type's name in `pg_type`, such as `int4` or `timestamptz`.
    pub fn type_name(&self) -> &str {
        self.ty.name()
    }
}

/// A statement that is running. Rows are made as they are asked for, so a result of any size fits.
///
/// Outside a transaction the statement commits when its rows end, or when this is dropped. A drop
/// cannot report a failed commit, so read to the end of a statement that writes.
pub struct Rows<'c> {
    connection: &'c mut Connection,
    account: Account,
    columns: Option<Vec<Column>>,
    /// `None` while the statement runs.
    ended: Option<Result<Option<Tag>>>,
}

fn tag(completion: Completion) -> Option<Tag> {
    match completion {
        Completion::Tag(tag) => Some(tag),
        Completion::Suspended | Completion::Empty => None,
    }
}

impl<'c> Rows<'c> {
    /// The rows of the statement that `connection` is running.
    pub(crate) fn running(connection: &'c mut Connection) -> Self {
        let columns = connection.session.columns().list.iter();
        let columns = columns.map(|column| Column { name: column.name.clone(), ty: column.ty });
        let (columns, account) = (Some(columns.collect()), connection.session.account().clone());
        Self { connection, account, columns, ended: None }
    }

    /// The result of a statement that has ended, and returns no rows.
    pub(crate) fn none(connection: &'c mut Connection, completion: Completion) -> Self {
        let account = connection.session.account().clone();
        Self { connection, account, columns: None, ended: Some(Ok(tag(completion))) }
    }

    /// The result's columns, or `None` if the statement is of a kind that returns no rows.
    pub fn columns(&self) -> Option<&[Column]> {
        self.columns.as_deref()
    }

    /// The next row, or `None` once the statement has ended well.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        if self.ended.is_none() {
            match self.connection.session.next_row().map(|row| row.is_some()) {
                Ok(true) => {
                    return Ok(Some(Row {
                        row: self.connection.session.row(),
                        columns: self.columns.as_deref().unwrap_or_default(),
                        account: &self.account,
                    }));
                }
                outcome => self.end(outcome.map(drop)),
            }
        }
        self.ended.clone().transpose().map(|_| None)
    }

    fn end(&mut self, outcome: plimsoll_base::Result<()>) {
        let completion = outcome.and_then(|()| self.connection.session.finish());
        self.ended = Some(self.connection.conclude(completion).map(tag));
    }

    /// Runs the statement to its end, and returns how many rows it returned or changed.
    pub(crate) fn count(mut self) -> Result<u64> {
        while self.next_row()?.is_some() {}
        Ok(self.tag().and_then(|tag| tag.rows).unwrap_or(0))
    }

    fn tag(&self) -> Option<Tag> {
        *self.ended.as_ref()?.as_ref().ok()?
    }

    /// What the statement did, as in `UPDATE 3` or `CREATE TABLE`, once its rows have ended.
    pub fn command_tag(&self) -> Option<String> {
        self.tag().map(|tag| tag.to_string())
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        if self.ended.is_none() {
            self.end(Ok(()));
        }
    }
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// One row, until the next is asked for.
pub struct Row<'r> {
    row: plimsoll_engine::Row<'r>,
    columns: &'r [Column],
    account: &'r Account,
}

impl<'r> Row<'r> {
    /// Column `index`, counting from 0, as a Rust type. See [`Value`] for which.
    ///
    /// Ask for an `Option` if it may be NULL. Strings and `bytea` can be borrowed.
    pub fn get<T: FromValue<'r>>(&self, index: usize) -> Result<T> {
        let Column { name, ty } = self.column(index)?;
        let value = match Value::of(self.row.get(index), *ty) {
            Some(value) => value,
            None => self.text(index)?.map_or(Value::Null, |text| Value::Text(text.into())),
        };
        let is_null = value == Value::Null;
        T::from_value(value).ok_or_else(|| {
            let (state, what) = if is_null {
                (SqlState::NULL_VALUE_NOT_ALLOWED, "NULL".to_owned())
            } else {
                (SqlState::DATATYPE_MISMATCH, format!("{ty} value"))
            };
            let rust = type_name::<T>();
            Error::new(state, format!("the {what} in column \"{name}\" cannot be read as {rust}"))
        })
    }

    /// Column `index`, of any type, as PostgreSQL writes it. `None` is NULL.
    pub fn text(&self, index: usize) -> Result<Option<String>> {
        self.column(index)?;
        let mut text = Buffer::new(self.account);
        let is_present = self.row.encode(index, &mut text).map_err(Error)?;
        Ok(is_present.then(|| String::from_utf8_lossy(&text).into_owned()))
    }

    fn column(&self, index: usize) -> Result<&'r Column> {
        self.columns.get(index).ok_or_else(|| {
            let message = format!("there is no column {index} in a row of {}", self.columns.len());
            Error::new(SqlState::UNDEFINED_COLUMN, message)
        })
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = (0..self.columns.len()).flat_map(|index| self.get::<Value<'_>>(index));
        f.debug_list().entries(values).finish()
    }
}
