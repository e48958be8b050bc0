//! What a change says to logical decoding, and its form in the log.
//!
//! A text is its length (4 bytes) and its bytes. A change starts with its kind:
//!
//! | kind | then |
//! | --- | --- |
//! | a row's | the old row if the kind has [`OLD`], and the new one if it has [`NEW`] |
//! | TRUNCATE | two flags (1 byte each), and for each table the texts of its schema and name |
//! | a message | whether it is transactional (1), the text of its prefix, and its content |
//!
//! A row's topic is the texts of its schema and table, and for each column the texts of its name
//! and type, and the id of the built-in type that its values have (4). A row is a tag for each of
//! those columns, followed by a word (8) or a text if it has a value. Values that only the catalog
//! could explain are logged as they print, so a change reads the same whatever is dropped later.

mod recorder;

use plimsoll_base::codec::Reader;
use plimsoll_base::{Error, Lsn, Oid, Result};
use plimsoll_catalog::Table;
use plimsoll_memory::{Account, Buffer};
use plimsoll_txn::Txn;
use plimsoll_types::{Datum, Type};

pub(crate) use recorder::Recorder;

const INSERT: u8 = 0;
const UPDATE: u8 = 1;
const DELETE: u8 = 2;
const TRUNCATE: u8 = 3;
const MESSAGE: u8 = 4;
const OLD: u8 = 1 << 6;
const NEW: u8 = 1 << 7;

mod tag {
    pub const NULL: u8 = 0;
    pub const UNCHANGED: u8 = 1;
    pub const INT: u8 = 2;
    pub const FLOAT: u8 = 3;
    pub const BYTES: u8 = 4;
}

/// Whether slots hear of changes to `table`.
#[inline]
pub fn is_decoded(table: &Table) -> bool {
    // A materialized view has no index while it is first filled, which counts as a rewrite. It must
    // have one for a concurrent refresh, whose differences are changes.
    table.file.is_logged() && !(table.is_materialized() && table.indexes.is_empty())
}

fn put_text(text: &str, out: &mut Buffer) -> Result<()> {
    out.extend_from_slice(&(text.len() as u32).to_le_bytes())?;
    out.extend_from_slice(text.as_bytes())
}

fn take_bytes<'a>(fields: &mut Reader<'a>) -> Result<&'a [u8]> {
    let len = fields.field::<u32>()?;
    fields.take(len as usize)
}

fn take_text<'a>(fields: &mut Reader<'a>) -> Result<&'a str> {
    str::from_utf8(take_bytes(fields)?).map_err(|_| unreadable())
}

fn unreadable() -> Error {
    Error::corrupt("a change in the log is unreadable")
}

/// The tables that one TRUNCATE empties.
pub struct Truncation(Buffer);

impl Truncation {
    const START: usize = 3;

    pub fn new(account: &Account, restart: bool, cascade: bool) -> Result<Self> {
        let mut change = Buffer::new(account);
        change.extend_from_slice(&[TRUNCATE, restart.into(), cascade.into()])?;
        Ok(Self(change))
    }

    pub fn add(&mut self, table: &Table) -> Result<()> {
        if is_decoded(table) {
            put_text(&table.schema_name, &mut self.0)?;
            put_text(&table.name, &mut self.0)?;
        }
        Ok(())
    }

    pub fn record(self, txn: &Txn) -> Result<()> {
        if self.0.len() == Self::START || !txn.is_decoded() {
            return Ok(());
        }
        let mut writer = txn.record_change(&[])?;
        writer.put(&self.0)?;
        writer.finish().map(drop)
    }
}

/// Logs a message for the readers of slots, and returns where it ends.
pub fn record_message(
    txn: &Txn,
    account: &Account,
    transactional: bool,
    prefix: &str,
    content: &[u8],
) -> Result<Lsn> {
    let mut start = Buffer::new(account);
    start.extend_from_slice(&[MESSAGE, transactional.into()])?;
    put_text(prefix, &mut start)?;
    if !transactional {
        start.extend_from_slice(content)?;
        return txn.record_apart(&start);
    }
    let mut writer = txn.record_change(&[])?;
    writer.put(&start)?;
    writer.put(content)?;
    writer.finish()
}

/// A change as it is read back.
pub enum Change<'a> {
    Row(RowChange<'a>),
    Truncate { tables: Names<'a>, restart: bool, cascade: bool },
    Message { transactional: bool, prefix: &'a str, content: &'a [u8] },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    Update,
    Delete,
}

pub struct RowChange<'a> {
    pub action: Action,
    pub schema: &'a str,
    pub table: &'a str,
    /// Whether the old row comes first. Its columns outside the replica identity are NULL.
    pub has_old: bool,
    pub has_new: bool,
    columns: Reader<'a>,
    values: Reader<'a>,
}

pub struct Field<'a> {
    pub name: &'a str,
    pub type_name: &'a str,
    /// The type of `value`: text for a type that is not built in.
    pub ty: Type,
    /// `None` for a large value that an update left alone.
    pub value: Option<Datum<'a>>,
}

/// Schemas and names of tables.
pub struct Names<'a>(Reader<'a>);

impl<'a> Names<'a> {
    pub fn next_name(&mut self) -> Result<Option<(&'a str, &'a str)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        Ok(Some((take_text(&mut self.0)?, take_text(&mut self.0)?)))
    }
}

impl<'a> Change<'a> {
    pub fn read(topic: &'a [u8], change: &'a [u8]) -> Result<Self> {
        let (mut columns, mut fields) = (Reader::new(topic), Reader::new(change));
        let kind = fields.field::<u8>()?;
        let action = match kind & !(OLD | NEW) {
            INSERT => Action::Insert,
            UPDATE => Action::Update,
            DELETE => Action::Delete,
            TRUNCATE => {
                let (restart, cascade) = (fields.field::<u8>()? != 0, fields.field::<u8>()? != 0);
                return Ok(Self::Truncate { tables: Names(fields), restart, cascade });
            }
            MESSAGE => {
                let (transactional, prefix) = (fields.field::<u8>()? != 0, take_text(&mut fields)?);
                return Ok(Self::Message { transactional, prefix, content: fields.rest() });
            }
            _ => return Err(unreadable()),
        };
        Ok(Self::Row(RowChange {
            action,
            schema: take_text(&mut columns)?,
            table: take_text(&mut columns)?,
            has_old: kind & OLD != 0,
            has_new: kind & NEW != 0,
            columns,
            values: fields,
        }))
    }
}

impl<'a> RowChange<'a> {
    /// Shows each column of the next row.
    pub fn read_row(&mut self, visit: &mut dyn FnMut(Field<'a>) -> Result<()>) -> Result<()> {
        let (mut columns, values) = (self.columns.clone(), &mut self.values);
        while !columns.is_empty() {
            let (name, type_name) = (take_text(&mut columns)?, take_text(&mut columns)?);
            let ty = Type::from_oid(Oid(columns.field()?)).ok_or_else(unreadable)?;
            let value = match values.field::<u8>()? {
                tag::NULL => Some(Datum::Null),
                tag::UNCHANGED => None,
                tag::INT => Some(Datum::Int(values.field()?)),
                tag::FLOAT => Some(Datum::Float(f64::from_bits(values.field()?))),
                tag::BYTES => Some(Datum::Bytes(take_bytes(values)?)),
                _ => return Err(unreadable()),
            };
            visit(Field { name, type_name, ty, value })?;
        }
        Ok(())
    }
}
