//! Moving large values out of their rows, and reading them back.
//!
//! A scan leaves a large value unread at first: its slot holds empty bytes, which no large value
//! is, and the frame lists it. The scan's filter then has those read that it needs, and the rest
//! are read once the row has passed, except those that an UPDATE only carries to the new row.
//!
//! # Invariants
//! - G1: the frame lists unread values only between a scan's step and the end of its filter.
//! - G2: a row is loaded into the frame before it is updated or deleted. So unless the frame has
//!   met a row with large values, no writer needs to look for any.

use std::cmp::Reverse;

use plimsoll_base::{PAGE_SIZE, Result, RowId};
use plimsoll_memory::{Account, Buffer, ChargedVec};
use plimsoll_plan::{Expr, Op, Slot};
use plimsoll_storage::{Heap, LargeValue, MAX_ROW, RowBatch};
use plimsoll_types::Datum;
use plimsoll_types::row::{self, Cell, Layout};

use crate::frame::{BufferId, KEPT, Register};
use crate::machine::Machine;

/// A row longer than this gives up its longest values.
pub(crate) const COMFORTABLE_ROW: usize = PAGE_SIZE / 4;
/// A shorter value stays in its row unless that would not fit on a page.
const WORTH_MOVING: usize = 256;

/// A large value of the current row that has not been read.
#[derive(Clone, Copy)]
pub(crate) struct Unread {
    pub heap: Heap,
    pub value: LargeValue,
    pub slot: Slot,
    /// Where its bytes will go.
    pub buffer: BufferId,
}

impl Machine<'_> {
    fn read_large(&mut self, unread: Unread) -> Result<()> {
        let out = self.work.frame.buffer(unread.buffer);
        let start = out.len();
        self.access.read_large(&unread.heap, unread.value, out)?;
        let register = Register::bytes(unread.buffer, start, out.len() - start)?;
        self.work.frame.set(unread.slot, register);
        Ok(())
    }

    /// Reads every value that the row just loaded has left unread.
    #[inline]
    pub fn read_large_values(&mut self) -> Result<()> {
        while let Some(unread) = self.work.frame.unread.pop() {
            self.read_large(unread)?;
        }
        Ok(())
    }

    /// [`passes`](Self::passes) for a row with unread values.
    #[cold]
    pub fn passes_with_large_values(&mut self, filter: Option<&Expr>) -> Result<bool> {
        // The filter may run scans of its own (G1).
        let unread = self.work.frame.unread.take();
        let mut later = ChargedVec::new(self.account());
        for &value in unread.iter() {
            match filter {
                Some(filter) if self.reads(filter, value.slot)? => self.read_large(value)?,
                _ => later.push(value)?,
            }
        }
        if !self.passes(filter)? {
            return Ok(false);
        }
        later.iter().try_for_each(|&value| self.read_large(value)).map(|()| true)
    }

    fn reads(&self, expr: &Expr, slot: Slot) -> Result<bool> {
        self.account().check_stack()?;
        let here = matches!(expr.op, Op::Slot(read) if read == slot);
        expr.args.iter().try_fold(here, |found, arg| Ok(found || self.reads(arg, slot)?))
    }
}

/// Shows each large value of a stored row, with its column.
pub(crate) fn each_large_value(
    layout: &Layout,
    row: &[u8],
    mut visit: impl FnMut(usize, LargeValue) -> Result<()>,
) -> Result<()> {
    if !row::has_large_values(row) {
        return Ok(());
    }
    let mut reader = layout.reader(row)?;
    for column in 0..reader.stored_columns() {
        if let Cell::Large { start, len } = reader.locate(column)? {
            visit(column, LargeValue::from_bytes(&row[start..start + len])?)?;
        }
    }
    Ok(())
}

/// One column's large value, as a write leaves it.
#[derive(Clone, Copy)]
struct Entry {
    column: usize,
    value: LargeValue,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Only the old row has it.
    Dropped,
    Shared,
    /// Only the new row has it.
    Added,
}

/// The large values of the row being written, and of the one that it replaces.
pub(crate) struct LargeValues(ChargedVec<Entry>);

impl LargeValues {
    pub fn new(account: &Account) -> Self {
        Self(ChargedVec::new(account))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Starts a write that replaces the row at `old`, if any. Nothing is shared yet.
    #[inline]
    pub fn begin(
        &mut self,
        heap: &Heap,
        layout: &Layout,
        old: Option<RowId>,
        m: &Machine,
    ) -> Result<()> {
        self.0.clear();
        match old {
            Some(id) if m.work.frame.has_met_large_values => self.list(heap, layout, id, m),
            _ => Ok(()),
        }
    }

    #[cold]
    fn list(&mut self, heap: &Heap, layout: &Layout, id: RowId, m: &Machine) -> Result<()> {
        let mut batch = RowBatch::new(m.account());
        m.access.read_version(heap, id, &mut batch)?;
        each_large_value(layout, &batch.data, |column, value| {
            self.0.push(Entry { column, value, role: Role::Dropped })
        })
    }

    /// Lets the new row keep the old one's value in each column that is `unchanged`.
    pub fn share(&mut self, unchanged: impl Fn(usize) -> bool) {
        for entry in self.0.iter_mut().filter(|entry| unchanged(entry.column)) {
            entry.role = Role::Shared;
        }
    }

    /// Reads into the slots of `row` the shared values that were left unread.
    pub fn read_shared(
        &self,
        heap: &Heap,
        row: &[Slot],
        buffer: BufferId,
        m: &mut Machine,
    ) -> Result<()> {
        for &Entry { column, value, role } in self.0.iter() {
            if role == Role::Shared && m.frame().get(row[column]) == Datum::Bytes(&[]) {
                m.read_large(Unread { heap: *heap, value, slot: row[column], buffer })?;
            }
        }
        Ok(())
    }

    /// Appends the row in the slots of `row` to `out`, first storing what must leave it.
    #[cold]
    pub fn encode(
        &mut self,
        heap: &Heap,
        layout: &Layout,
        row: &[Slot],
        out: &mut Buffer,
        m: &Machine,
    ) -> Result<()> {
        let frame = &m.work.frame;
        let mut references = ChargedVec::new(m.account());
        references.resize(row.len(), None)?;
        for entry in self.0.iter().filter(|entry| entry.role == Role::Shared) {
            references[entry.column] = Some(entry.value.to_bytes());
        }
        let mut size = layout.size_with_references(frame.values(row), &references);
        let mut candidates = ChargedVec::new(m.account());
        for (column, value) in frame.values(row).enumerate() {
            if references[column].is_none() && value.bytes().len() > 2 * LargeValue::LEN {
                candidates.push((column, value.bytes()))?;
            }
        }
        candidates.sort_unstable_by_key(|&(column, bytes)| (Reverse(bytes.len()), column));
        for &(column, bytes) in candidates.iter() {
            if size <= if bytes.len() >= WORTH_MOVING { COMFORTABLE_ROW } else { MAX_ROW } {
                break;
            }
            let value = m.access.store_large(heap, bytes, m.snapshot)?;
            self.0.push(Entry { column, value, role: Role::Added })?;
            references[column] = Some(value.to_bytes());
            size = layout.size_with_references(frame.values(row), &references);
        }
        layout.encode_with_references(frame.values(row), &references, out)
    }

    /// Deletes the values that no current row has, now that the write is made or given up.
    #[inline]
    pub fn finish(&mut self, heap: &Heap, written: bool, m: &Machine) -> Result<()> {
        while let Some(Entry { value, role, .. }) = self.0.pop() {
            match (role, written) {
                (Role::Dropped, true) => m.access.delete_large(heap, value, m.snapshot)?,
                (Role::Added, false) => m.access.abandon_large(heap, value)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.0.reset(KEPT);
    }
}
