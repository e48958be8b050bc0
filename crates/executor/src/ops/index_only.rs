//! Filling a scan's slots from an index entry instead of its row.

use plimsoll_base::{Error, Result};
use plimsoll_catalog::Index;
use plimsoll_plan::{self as plan, Slot};
use plimsoll_types::key_read;
use plimsoll_types::row::{Cell, Layout};

use crate::frame::{BufferId, Frame, Register};
use crate::write::order_of;

pub(super) struct EntryReader {
    /// For the leading keys, as far as any is wanted: where each goes.
    keys: Vec<Option<Slot>>,
    /// Positions among the included columns.
    included: Vec<(usize, Slot)>,
    layout: Layout,
    buffer: BufferId,
}

impl EntryReader {
    pub fn new(node: &plan::IndexScan, frame: &mut Frame) -> Result<Self> {
        let (table, mut keys, mut included) = (&node.scan.table, Vec::new(), Vec::new());
        let index = &table.indexes[node.index];
        for &(position, slot) in &node.scan.columns {
            if let Some(place) = index.included.iter().position(|id| id.index() == position) {
                included.push((place, slot));
                continue;
            }
            let mut columns = index.keys.iter().map(|key| key.column().map(|id| id.index()));
            let place = columns.position(|column| column == Some(position));
            let place = place.ok_or_else(|| Error::internal("an index lacks a column"))?;
            keys.resize(keys.len().max(place + 1), None);
            keys[place] = Some(slot);
        }
        let layout = Layout::new(index.included.iter().map(|&id| table.column(id).ty));
        Ok(Self { keys, included, layout, buffer: frame.add_buffer()? })
    }

    #[inline]
    pub fn load(&self, index: &Index, entry: (&[u8], &[u8]), frame: &mut Frame) -> Result<()> {
        let ((mut key, included), buffer) = (entry, self.buffer);
        frame.buffer(buffer).clear();
        for (column, slot) in index.keys.iter().zip(&self.keys) {
            let cell = key_read::read(column.ty, order_of(column), &mut key, frame.buffer(buffer))?;
            let register = match cell {
                Cell::Int(value) => Register::Int(value),
                Cell::Bytes { start, len } => Register::bytes(buffer, start, len)?,
                _ => Register::Null,
            };
            slot.inspect(|&slot| frame.set(slot, register));
        }
        if !self.included.is_empty() {
            let mut reader = self.layout.reader(included)?;
            for &(place, slot) in &self.included {
                frame.put(buffer, slot, reader.get(place)?)?;
            }
        }
        Ok(())
    }
}
