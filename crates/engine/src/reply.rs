//! What a session is given, and what it answers with.

use std::fmt;

use plimsoll_base::{Notice, Oid, Result, SessionId};
use plimsoll_executor::Execution;
use plimsoll_memory::Buffer;
use plimsoll_types::{Context, Datum, Type, Typmod};

use crate::store::StoredRow;

/// How a statement began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Done(Completion),
    /// Call `next_row` until it has none, then `finish`.
    Rows,
    /// Call `copy_in` with the data, then `finish`.
    CopyIn(CopyShape),
    /// Call `copy_out` until it has no more, then `finish`.
    CopyOut(CopyShape),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyShape {
    pub format: Format,
    pub columns: usize,
}

/// How a statement ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    Tag(Tag),
    /// The portal reached its row limit, and can go on.
    Suspended,
    /// The text held no statement.
    Empty,
}

/// PostgreSQL's command tag: the command, then the count of rows if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub command: &'static str,
    pub rows: Option<u64>,
}

impl Tag {
    pub const fn new(command: &'static str) -> Self {
        Self { command, rows: None }
    }

    pub const fn counted(command: &'static str, rows: u64) -> Self {
        Self { command, rows: Some(rows) }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.command)?;
        self.rows.map_or(Ok(()), |rows| write!(f, " {rows}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    InBlock,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Binary,
}

/// The value of a parameter.
#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    Null,
    Text(&'a [u8]),
    Binary(&'a [u8]),
    /// Of exactly the type that the statement was described with.
    Datum(Datum<'a>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: Box<str>,
    pub ty: Type,
    pub modifier: i32,
    /// The table and the column's number in it, or zeroes if it is computed.
    pub table: Oid,
    pub attribute: i16,
}

impl Column {
    pub(crate) fn computed(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, modifier: Typmod::NONE.0, table: Oid::NONE, attribute: 0 }
    }

    pub(crate) fn bytes_of(columns: &[Self]) -> usize {
        columns.iter().map(|column| size_of::<Self>() + column.name.len() + 16).sum()
    }
}

/// A result's columns, and the formats that were asked for.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    pub list: &'a [Column],
    /// None means text; one stands for all.
    pub(crate) formats: &'a [Format],
}

impl Columns<'_> {
    #[inline]
    pub fn format(&self, index: usize) -> Format {
        match self.formats {
            [] => Format::Text,
            [all] => *all,
            each => each[index],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Description<'a> {
    pub parameters: &'a [Type],
    /// `None` if the statement returns no rows.
    pub columns: Option<&'a [Column]>,
}

/// Where the values of the current row lie.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a> {
    Live(&'a Execution),
    Stored(&'a StoredRow),
}

impl<'a> Values<'a> {
    #[inline]
    pub fn get(self, index: usize) -> Datum<'a> {
        match self {
            Self::Live(execution) => execution.column(index),
            Self::Stored(row) => row.get(index),
        }
    }
}

/// One row of a result, valid until the next is asked for.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) values: Option<Values<'a>>,
    pub(crate) columns: Columns<'a>,
    pub(crate) context: &'a dyn Context,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.columns.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.columns.list.is_empty()
    }

    pub fn columns(&self) -> Columns<'a> {
        self.columns
    }

    #[inline]
    pub fn get(&self, index: usize) -> Datum<'a> {
        self.values.map_or(Datum::Null, |values| values.get(index))
    }

    /// What the session's values are written out with.
    pub fn context(&self) -> &'a dyn Context {
        self.context
    }

    /// Appends a value in the format asked for, or returns false for NULL. An error here has not
    /// failed the transaction: call [`Session::fail`](crate::Session::fail).
    #[inline]
    pub fn encode(&self, index: usize, out: &mut Buffer) -> Result<bool> {
        let Some(value) = self.get(index).non_null() else { return Ok(false) };
        let ty = self.columns.list[index].ty;
        match self.columns.format(index) {
            Format::Text => plimsoll_types::output(self.context, ty, value, out)?,
            Format::Binary => plimsoll_types::send(self.context, ty, value, out)?,
        }
        Ok(true)
    }
}

/// What a client is told besides results.
#[derive(Clone, Debug)]
pub enum Message {
    Notice(Notice),
    /// A setting that clients follow has a new value.
    Parameter {
        name: &'static str,
        value: String,
    },
    Notification {
        sender: SessionId,
        channel: String,
        payload: String,
    },
}
