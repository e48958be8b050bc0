//! Adding rows.

use plimsoll_base::{Error, Result, RowId, SqlState};
use plimsoll_buffer::WritePage;
use plimsoll_txn::Snapshot;
use plimsoll_txn::ssi::Target;

use super::header::{FLAGS, Header, flag, index_of, row_id};
use super::space::{Purpose, room};
use super::{Heap, MAX_ROW, RowBatch};
use crate::access::Access;
use crate::counts::Changes;
use crate::edit::{Action, Edit};
use crate::page::{self, Kind, Slotted};

#[inline]
pub(super) fn check_size(row: &[u8]) -> Result<()> {
    if row.len() <= MAX_ROW {
        return Ok(());
    }
    let message = format!("row is too big: size {}, maximum size {MAX_ROW}", row.len());
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}

/// The address that the next version put on `page` will have.
#[inline]
pub(super) fn next_id(page: &WritePage<'_>) -> RowId {
    row_id(page.id().block, page::vacant_slot(page))
}

/// Starts changing a heap page, which may be blank.
#[inline]
pub(super) fn edit<'p, 's>(page: &'p mut WritePage<'s>) -> Edit<'p, 's> {
    if page.is_blank() { Edit::afresh(page, Kind::Heap) } else { Edit::new(page) }
}

impl Access {
    /// Adds a row, as of `snapshot`'s command.
    pub fn insert(&self, heap: &Heap, row: &[u8], snapshot: &Snapshot) -> Result<RowId> {
        check_size(row)?;
        self.storage.log.check_room()?;
        let xid = self.txn().xid_for_write()?;
        self.expect_changes(heap.table)?;
        let mut page = self.page_with_room(heap, heap.room_wanted(row.len()), Purpose::Insert)?;
        self.report_write(Target::whole(heap.table))?;
        self.rows.inserted.add(1);
        self.counter.change(heap.table, Changes { inserted: 1, ..Changes::NONE });
        let id = next_id(&page);
        let mut edit = edit(&mut page);
        edit.put(index_of(id), &[&Header::new(xid, snapshot.command(), id, 0).to_bytes(), row]);
        self.log(Action::Insert, heap.table, &mut [&mut edit])?;
        Ok(id)
    }

    /// Adds the rows of `batch`, with one record for each page, and fills in their addresses.
    /// `frozen` rows are visible to everyone, so the file must go if this work is rolled back.
    pub fn insert_many(
        &self,
        heap: &Heap,
        batch: &mut RowBatch,
        snapshot: &Snapshot,
        frozen: bool,
    ) -> Result<()> {
        batch.rows.iter().try_for_each(|row| check_size(batch.bytes(row)))?;
        let wanted = |batch: &RowBatch, next: usize| {
            Some(heap.room_wanted(batch.rows.get(next)?.len as usize))
        };
        self.rows.inserted.add(batch.rows.len() as u64);
        self.expect_changes(heap.table)?;
        let inserted = batch.rows.len() as i64;
        self.counter.change(heap.table, Changes { inserted, ..Changes::NONE });
        let flags = if frozen { flag::FROZEN } else { 0 };
        let mut next = 0;
        while let Some(first) = wanted(batch, next) {
            self.storage.log.check_room()?;
            let xid = self.txn().xid_for_write()?;
            let mut page = self.page_with_room(heap, first, Purpose::Load)?;
            self.report_write(Target::whole(heap.table))?;
            let block = page.id().block;
            let mut edit = edit(&mut page);
            while wanted(batch, next).is_some_and(|wanted| wanted <= room(edit.page())) {
                let id = row_id(block, page::vacant_slot(edit.page()));
                let header = Header::new(xid, snapshot.command(), id, flags);
                edit.put(index_of(id), &[&header.to_bytes(), batch.bytes(&batch.rows[next])]);
                batch.rows[next].id = id;
                next += 1;
            }
            self.log(Action::Insert, heap.table, &mut [&mut edit])?;
        }
        Ok(())
    }

    /// Takes back a row that this command has just inserted, as if it had never been.
    pub fn abandon_row(&self, heap: &Heap, id: RowId) -> Result<()> {
        let mut page = self.pages(heap.file).write(heap.page(id.block))?;
        let header =
            Header::at(&*page, index_of(id)).filter(|header| self.txn().is_mine(header.xmin));
        let header =
            header.ok_or_else(|| Error::internal(format!("row {id} is not this transaction's")))?;
        let mut edit = Edit::new(&mut page);
        edit.patch_item(index_of(id), FLAGS, &(header.flags | flag::XMIN_ABORTED).to_le_bytes());
        super::prune::expect_garbage(&mut edit, header.xmin);
        self.log(Action::Abandon, heap.table, &mut [&mut edit])?;
        drop(edit);
        drop(page);
        self.txn().locks().wake_transaction_waiters();
        self.expect_changes(heap.table)?;
        self.counter.change(heap.table, Changes { deleted: 1, ..Changes::NONE });
        Ok(())
    }
}
