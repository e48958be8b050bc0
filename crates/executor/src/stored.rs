//! Stored rows into slots.

use plimsoll_base::{Error, Result, RowId};
use plimsoll_catalog::{Index, Table};
use plimsoll_plan::{Scan, Slot, SystemColumn};
use plimsoll_storage::{Access, Heap, LargeValue, RowBatch, RowRef, Tree};
use plimsoll_txn::Status;
use plimsoll_types::row::{self, Cell, Layout};

use crate::frame::{BufferId, Frame, KEPT, Register};
use crate::large::Unread;
use crate::machine::Machine;

pub fn heap_of(table: &Table) -> Heap {
    Heap { table: table.oid, file: table.file, fillfactor: table.fillfactor.unwrap_or(100) }
}

pub fn tree_of(index: &Index) -> Tree {
    Tree { index: index.oid, file: index.file }
}

pub(crate) fn layout_of(table: &Table) -> Layout {
    Layout::new(table.columns.iter().map(|column| column.ty))
}

/// The address of a scan's current row; `None` where an outer join found no row.
pub(crate) fn address(scan: &Scan, frame: &Frame) -> Result<Option<RowId>> {
    let ctid = scan.system.iter().find(|(column, _)| *column == SystemColumn::Ctid);
    let (_, slot) = ctid.ok_or_else(|| Error::internal("a row to be locked has no address"))?;
    Ok(frame.get(*slot).non_null().map(|bits| RowId::from_bits(bits.int() as u64)))
}

/// Every slot that loading a row of `scan` writes.
pub(crate) fn slots_of(scan: &Scan) -> impl Iterator<Item = Slot> {
    scan.columns.iter().map(|column| column.1).chain(scan.system.iter().map(|column| column.1))
}

#[inline]
pub(crate) fn load_system(
    table: &Table,
    columns: &[(SystemColumn, Slot)],
    row: &RowRef,
    frame: &mut Frame,
) {
    for &(column, slot) in columns {
        let value = match column {
            SystemColumn::Ctid => row.id.to_bits() as i64,
            // An `xid` is the low half of a transaction's number.
            SystemColumn::Xmin => (row.xmin as u32).into(),
            SystemColumn::Xmax => (row.xmax as u32).into(),
            SystemColumn::Cmin => row.cmin.0.into(),
            SystemColumn::Cmax => row.cmax.0.into(),
            SystemColumn::TableOid => table.oid.0.into(),
        };
        frame.set(slot, Register::Int(value));
    }
}

/// Rows of one table, read from storage into a buffer of the frame.
pub(crate) struct Rows {
    pub heap: Heap,
    layout: Layout,
    /// Its bytes are in the frame, except during [`fill`](Self::fill).
    batch: RowBatch,
    buffer: BufferId,
    /// For values that the row does not hold: large ones, and those of columns newer than it.
    extra: BufferId,
}

impl Rows {
    pub fn new(table: &Table, frame: &mut Frame) -> Result<Self> {
        Ok(Self {
            heap: heap_of(table),
            layout: layout_of(table),
            batch: RowBatch::new(frame.account()),
            buffer: frame.add_buffer()?,
            extra: frame.add_buffer()?,
        })
    }

    /// Lets storage replace the rows.
    #[inline]
    pub fn fill<T>(
        &mut self,
        frame: &mut Frame,
        read: impl FnOnce(&Heap, &mut RowBatch) -> T,
    ) -> T {
        std::mem::swap(&mut self.batch.data, frame.buffer(self.buffer));
        let outcome = read(&self.heap, &mut self.batch);
        std::mem::swap(&mut self.batch.data, frame.buffer(self.buffer));
        outcome
    }

    #[inline]
    pub fn list(&self) -> &[RowRef] {
        &self.batch.rows
    }

    /// Points a scan's slots at one of the rows, and leaves its large values to the scan's filter.
    #[inline]
    pub fn load_for_filter(&self, scan: &Scan, index: usize, frame: &mut Frame) -> Result<()> {
        load_system(&scan.table, &scan.system, &self.batch.rows[index], frame);
        self.point(&scan.table, &scan.columns, &scan.carried, index, frame)
    }

    /// Points a scan's slots at one of the rows.
    #[inline]
    pub fn load(&self, scan: &Scan, index: usize, m: &mut Machine) -> Result<()> {
        self.load_for_filter(scan, index, m.frame())?;
        m.read_large_values()
    }

    #[inline]
    pub fn load_columns(
        &self,
        table: &Table,
        columns: &[(usize, Slot)],
        index: usize,
        m: &mut Machine,
    ) -> Result<()> {
        self.point(table, columns, &[], index, m.frame())?;
        m.read_large_values()
    }

    #[inline]
    fn point(
        &self,
        table: &Table,
        columns: &[(usize, Slot)],
        carried: &[usize],
        index: usize,
        frame: &mut Frame,
    ) -> Result<()> {
        let (row, buffer) = (&self.batch.rows[index], self.buffer);
        let (bytes, registers) = frame.split(buffer);
        let bytes = &bytes[row.start as usize..][..row.len as usize];
        let (has_large, mut missing_from) = (row::has_large_values(bytes), None);
        if let Some(&(last, _)) = columns.last() {
            let mut reader = self.layout.reader(bytes)?;
            for &(position, slot) in columns {
                registers[slot.index()] = match reader.locate(position)? {
                    Cell::Null => Register::Null,
                    Cell::Int(value) => Register::Int(value),
                    Cell::Float(value) => Register::Float(value),
                    Cell::Bytes { start, len } => {
                        Register::Bytes { buffer, start: row.start + start as u32, len: len as u32 }
                    }
                    Cell::Large { .. } => Register::Bytes { buffer, start: 0, len: 0 },
                };
            }
            missing_from = Some(reader.stored_columns()).filter(|&stored| last >= stored);
        }
        if has_large || missing_from.is_some() {
            frame.buffer(self.extra).clear();
        }
        if let Some(stored) = missing_from {
            for &(position, slot) in columns.iter().filter(|column| column.0 >= stored) {
                frame.put(self.extra, slot, table.columns[position].missing.datum())?;
            }
        }
        if has_large { self.list_large(columns, carried, row, frame) } else { Ok(()) }
    }

    #[cold]
    fn list_large(
        &self,
        columns: &[(usize, Slot)],
        carried: &[usize],
        row: &RowRef,
        frame: &mut Frame,
    ) -> Result<()> {
        frame.has_met_large_values = true;
        let mut unread = frame.unread.take();
        let bytes = &frame.buffer(self.buffer)[row.start as usize..][..row.len as usize];
        let mut reader = self.layout.reader(bytes)?;
        for &(position, slot) in columns.iter().filter(|column| !carried.contains(&column.0)) {
            if let Cell::Large { start, len } = reader.locate(position)? {
                let value = LargeValue::from_bytes(&bytes[start..start + len])?;
                unread.push(Unread { heap: self.heap, value, slot, buffer: self.extra })?;
            }
        }
        frame.unread = unread;
        Ok(())
    }

    pub fn release(&mut self) {
        self.batch.rows.reset(KEPT);
    }
}

/// Whether this transaction made a row that it can see.
pub(crate) fn is_own(access: &Access, row: &RowRef) -> Result<bool> {
    Ok(access.txn().outcome(row.xmin)? == Some(Status::InProgress))
}
