//! Recording the rows that a statement writes, from their stored forms.

use plimsoll_base::{Result, RowId};
use plimsoll_catalog::{Column, ColumnId, ReplicaIdentity, Table};
use plimsoll_memory::Buffer;
use plimsoll_storage::{Heap, LargeValue, RowBatch};
use plimsoll_txn::changes::ChangeWriter;
use plimsoll_types::row::{Cell, Layout, Reader};
use plimsoll_types::{Datum, Type, output, type_text};

use super::{DELETE, INSERT, NEW, OLD, UPDATE, is_decoded, put_text, tag};
use crate::large::COMFORTABLE_ROW;
use crate::machine::Machine;
use crate::stored::{heap_of, layout_of};

/// PostgreSQL keeps a value in its row if it compresses to about [`COMFORTABLE_ROW`], and then
/// repeats it in each update. Its method never gets one longer than this so far down.
const LONGEST_REPEATED: u32 = 170_000;

/// Costs a writer nothing until a slot exists.
#[derive(Default)]
pub(crate) struct Recorder(Option<Box<Prepared>>);

struct Prepared {
    heap: Heap,
    layout: Layout,
    topic: Buffer,
    old: RowBatch,
}

#[derive(Clone, Copy)]
enum Stored<'a> {
    Here(Datum<'a>),
    Large(LargeValue),
}

/// The same bits, which is more than being equal.
impl PartialEq for Stored<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Here(Datum::Float(a)), Self::Here(Datum::Float(b))) => {
                a.to_bits() == b.to_bits()
            }
            (Self::Here(a), Self::Here(b)) => a == b,
            (Self::Large(a), Self::Large(b)) => a == b,
            _ => false,
        }
    }
}

#[derive(Clone)]
struct StoredRow<'a> {
    bytes: &'a [u8],
    reader: Reader<'a, 'a>,
}

impl<'a> StoredRow<'a> {
    fn new(layout: &'a Layout, bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { bytes, reader: layout.reader(bytes)? })
    }

    fn get(&mut self, id: ColumnId, column: &'a Column) -> Result<Stored<'a>> {
        if column.is_virtual {
            return Ok(Stored::Here(Datum::Null));
        }
        if id.index() >= self.reader.stored_columns() {
            return Ok(Stored::Here(column.missing.datum()));
        }
        match self.reader.locate(id.index())? {
            Cell::Large { start, len } => {
                LargeValue::from_bytes(&self.bytes[start..start + len]).map(Stored::Large)
            }
            _ => self.reader.get(id.index()).map(Stored::Here),
        }
    }
}

/// Whether a value of `ty` can be printed without the catalog.
fn is_self_contained(ty: Type) -> bool {
    Type::from_oid(ty.oid()) == Some(ty) && !ty.element().unwrap_or(ty).is_reg()
}

impl Recorder {
    /// Records that the row at `old` has just been replaced by `new`. Either may be absent.
    #[inline]
    pub fn record(
        &mut self,
        table: &Table,
        old: Option<RowId>,
        new: Option<&[u8]>,
        m: &Machine,
    ) -> Result<()> {
        if !m.access.txn().is_decoded() || !is_decoded(table) {
            return Ok(());
        }
        match &mut self.0 {
            Some(prepared) => prepared,
            none => none.insert(Prepared::new(table, m)?),
        }
        .record(table, old, new, m)
    }

    /// Names of types and schemas may change before the next statement.
    #[inline]
    pub fn release(&mut self) {
        self.0 = None;
    }
}

impl Prepared {
    #[inline(never)]
    fn new(table: &Table, m: &Machine) -> Result<Box<Self>> {
        let mut topic = Buffer::new(m.account());
        put_text(&table.schema_name, &mut topic)?;
        put_text(&table.name, &mut topic)?;
        for (_, Column { name, ty, .. }) in table.live_columns() {
            put_text(name, &mut topic)?;
            put_text(&type_text(m.context, *ty, None)?, &mut topic)?;
            let logged = if is_self_contained(*ty) { *ty } else { Type::TEXT };
            topic.extend_from_slice(&logged.oid().0.to_le_bytes())?;
        }
        let (heap, layout, old) = (heap_of(table), layout_of(table), RowBatch::new(m.account()));
        Ok(Box::new(Self { heap, layout, topic, old }))
    }

    #[inline(never)]
    fn record(
        &mut self,
        table: &Table,
        old: Option<RowId>,
        new: Option<&[u8]>,
        m: &Machine,
    ) -> Result<()> {
        if let Some(id) = old {
            m.access.read_version(&self.heap, id, &mut self.old)?;
        }
        let mut old = old.map(|_| StoredRow::new(&self.layout, &self.old.data)).transpose()?;
        let mut new = new.map(|row| StoredRow::new(&self.layout, row)).transpose()?;
        let (full, key) = (table.replica_identity == ReplicaIdentity::Full, table.identity_index());
        let key = || key.into_iter().flat_map(|index| &index.keys).filter_map(|key| key.column());

        let mut shows_old = old.is_some() && full;
        for id in key() {
            let Some(old) = &mut old else { break };
            let was = old.get(id, table.column(id))?;
            let is = new.as_mut().map(|new| new.get(id, table.column(id))).transpose()?;
            shows_old |= is != Some(was) || self.is_left_out(was, m)?;
        }
        let kind = match (&old, &new) {
            (None, _) => INSERT | NEW,
            (_, None) => DELETE,
            _ => UPDATE | NEW,
        };
        let mut out = m.access.txn().record_change(&self.topic)?;
        out.put(&[if shows_old { kind | OLD } else { kind }])?;
        if let Some(old) = old.as_mut().filter(|_| shows_old) {
            for (id, column) in table.live_columns() {
                if full || key().any(|key| key == id) {
                    self.put(old.get(id, column)?, column.ty, &mut out, m)?;
                } else {
                    out.put(&[tag::NULL])?;
                }
            }
        }
        if let Some(new) = &mut new {
            for (id, column) in table.live_columns() {
                let value = new.get(id, column)?;
                let before = old.as_mut().filter(|_| matches!(value, Stored::Large(_)));
                let kept = before.map(|old| old.get(id, column)).transpose()? == Some(value);
                if kept && self.is_left_out(value, m)? {
                    out.put(&[tag::UNCHANGED])?;
                } else {
                    self.put(value, column.ty, &mut out, m)?;
                }
            }
        }
        out.finish().map(drop)
    }

    /// Whether an update that keeps `value` does not repeat it.
    fn is_left_out(&self, value: Stored<'_>, m: &Machine) -> Result<bool> {
        let Stored::Large(value) = value else { return Ok(false) };
        Ok(value.size() > LONGEST_REPEATED
            || !m.access.is_stored_within(&self.heap, value, COMFORTABLE_ROW)?)
    }

    fn put(
        &self,
        value: Stored<'_>,
        ty: Type,
        out: &mut ChangeWriter<'_>,
        m: &Machine,
    ) -> Result<()> {
        if !is_self_contained(ty) && value != Stored::Here(Datum::Null) {
            let [mut whole, mut text] = [(); 2].map(|()| Buffer::new(m.account()));
            let value = match value {
                Stored::Here(value) => value,
                Stored::Large(value) => {
                    m.access.read_large(&self.heap, value, &mut whole)?;
                    Datum::Bytes(&whole)
                }
            };
            output(m.context, ty, value, &mut text)?;
            return self.put(Stored::Here(Datum::Bytes(&text)), Type::TEXT, out, m);
        }
        let mut tagged = |tag: u8, bytes: &[u8]| out.put(&[tag]).and_then(|()| out.put(bytes));
        match value {
            Stored::Here(Datum::Null) => tagged(tag::NULL, &[]),
            Stored::Here(Datum::Int(word)) => tagged(tag::INT, &word.to_le_bytes()),
            Stored::Here(Datum::Float(float)) => tagged(tag::FLOAT, &float.to_le_bytes()),
            Stored::Here(Datum::Bytes(bytes)) => {
                tagged(tag::BYTES, &(bytes.len() as u32).to_le_bytes())?;
                out.put(bytes)
            }
            Stored::Large(value) => {
                tagged(tag::BYTES, &value.size().to_le_bytes())?;
                m.access.visit_large(&self.heap, value, &mut |block| out.put(block))
            }
        }
    }
}
