//! Copying a table into a new file, packed tight, so that every snapshot sees what it saw before.

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, PAGE_SIZE, Result, SqlState, Xid};
use plimsoll_buffer::{Context, Page};
use plimsoll_memory::Buffer;
use plimsoll_txn::{Member, Oldest, RowLock};

use super::header::{HEADER, Header, flag, row_id};
use super::space::room;
use super::{Fate, Heap, LargeValue, Pass};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{self, Kind, Slotted};

/// Appends a row to a buffer, with each of its large values replaced by what a function makes of it.
/// The row does not grow by more than its NULLs' bitmap.
pub type MoveValues<'a> = dyn FnMut(&[u8], &mut dyn FnMut(LargeValue) -> Result<LargeValue>, &mut Buffer) -> Result<()>
    + 'a;

#[derive(Clone, Copy, Debug)]
pub struct Rewritten {
    pub live_rows: u64,
    pub removed_rows: u64,
    /// Deleted, but still visible to some snapshot.
    pub dead_rows: u64,
    /// The oldest ids that the new file mentions.
    pub oldest: Oldest,
}

impl Access {
    /// Fills the empty `new` from `old`, which nobody else may be using. No version is chained, and
    /// all that can be are frozen.
    pub fn rewrite_heap(
        &self,
        old: &Heap,
        new: &Heap,
        move_values: &mut MoveValues<'_>,
    ) -> Result<Rewritten> {
        let (txn, oldest) = (self.txn(), self.oldest_for_new_table());
        let snapshot = txn.latest_snapshot()?;
        let mut done = Rewritten { live_rows: 0, removed_rows: 0, dead_rows: 0, oldest };
        let _pages = self.account().charge(2 * PAGE_SIZE)?;
        let [source, draft] = &mut *Box::new([[0; PAGE_SIZE]; 2]);
        page::init(draft, Kind::Heap as u8);
        let mut pass = Pass::new(self, old, Context::BulkRead)?;
        let (mut row, mut written) = (Buffer::new(self.account()), 0);
        while let Some(page) = pass.next_page(self)? {
            *source = *page;
            drop(page);
            for (index, header) in
                (0..source.count()).filter_map(|it| Some((it, Header::at(source, it)?)))
            {
                let deleter = match header.fate(txn)? {
                    Fate::Stillborn | Fate::Dead(_) => {
                        done.removed_rows += 1;
                        continue;
                    }
                    Fate::Deleting(xid) | Fate::Deleted(xid) => Some(xid),
                    Fate::Inserting(_) | Fate::Live => None,
                };
                row.clear();
                let copy = &mut |value| {
                    let copy = self.copy_large(old, new, value, &snapshot)?;
                    deleter.map_or(Ok(()), |xid| self.end_large(new, copy, xid, &snapshot))?;
                    Ok(copy)
                };
                match move_values(&source.item(index)[HEADER..], copy, &mut row) {
                    // Its values went with a successor, so nobody can see it either.
                    Err(error) if error.state == SqlState::DATA_CORRUPTED && deleter.is_some() => {
                        done.removed_rows += 1;
                        continue;
                    }
                    moved => moved.and_then(|()| super::insert::check_size(&row))?,
                }
                if room(draft) < new.room_wanted(row.len()) {
                    self.append_page(new, draft)?;
                    written += 1;
                }
                let id = row_id(BlockNo(written), draft.count());
                let is_old = header.has(flag::FROZEN) || header.xmin.number() < oldest.xid;
                let flags = if is_old { flag::FROZEN } else { 0 };
                let mut copy = Header::new(header.xmin, header.cmin, id, flags);
                if let Some(xid) = deleter {
                    copy.set_holders(
                        id,
                        &[Member { xid, lock: RowLock::Update, changed: true }],
                        txn,
                    )?;
                    note_deleter(draft, xid);
                    done.oldest.xid = done.oldest.xid.min(xid.number());
                }
                *if deleter.is_some() { &mut done.dead_rows } else { &mut done.live_rows } += 1;
                page::put(draft, draft.count(), &[&copy.to_bytes(), &row]);
            }
        }
        if draft.count() > 0 {
            self.append_page(new, draft)?;
        }
        Ok(done)
    }

    /// Adds `draft` to the heap, and empties it.
    fn append_page(&self, heap: &Heap, draft: &mut Page) -> Result<()> {
        self.storage.log.check_room()?;
        let mut page = self.extend(heap.file, true)?.write()?;
        self.log(Action::Prune, heap.table, &mut [&mut Edit::overwrite(&mut page, draft)])?;
        page::init(draft, Kind::Heap as u8);
        Ok(())
    }
}

/// Any of a page's deleters will do to have it pruned some time.
fn note_deleter(draft: &mut Page, xid: Xid) {
    xid.number().set(draft, page::LARGE_FIELD);
}
