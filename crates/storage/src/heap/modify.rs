//! Updating and deleting rows.

use plimsoll_base::{Result, RowId, Xid};
use plimsoll_txn::ssi::Target;
use plimsoll_txn::{Members, RowLock, Snapshot};

use super::header::{Header, XMAX, flag, index_of};
use super::insert::{self, check_size, next_id};
use super::lock::{Cleared, Request};
use super::prune::expect_garbage;
use super::space::{Purpose, footprint, room};
use super::{Heap, Mark, Outcome};
use crate::access::Access;
use crate::counts::Changes;
use crate::edit::{Action, Edit};

/// What an update changes, as far as storage cares.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// A column that some index depends on.
    pub indexed: bool,
    /// A column that a foreign key could refer to.
    pub key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewVersion {
    pub id: RowId,
    /// It is not chained to the old one, so every index needs an entry for it.
    pub needs_entries: bool,
}

/// Marks the version at `id`, whose header has been brought up to date, as changed by `xid`.
#[inline]
fn supersede(edit: &mut Edit<'_, '_>, id: RowId, header: Header, xid: Xid) {
    edit.patch_item(index_of(id), XMAX, &header.to_bytes()[XMAX..]);
    expect_garbage(edit, xid);
}

impl Access {
    /// Takes the version at `id` for a change, waiting for other holders, and passes it on with a
    /// header that says so.
    #[inline]
    fn change<'s, T>(
        &'s self,
        heap: &Heap,
        id: RowId,
        lock: RowLock,
        snapshot: &Snapshot,
        proceed: impl FnOnce(Cleared<'s>, Xid) -> Result<T>,
    ) -> Result<Outcome<T>> {
        self.storage.log.check_room()?;
        let xid = self.txn().xid_for_write()?;
        self.expect_changes(heap.table)?;
        let attempt =
            self.contend(heap, Request { id, lock, wait: true, maker: None }, |mut cleared| {
                self.report_write(Target::row(heap.table, id))?;
                self.limit_mark(heap, &mut cleared.page, Mark::None)?;
                cleared.join(xid, lock, true);
                cleared.header.set_holders(id, &cleared.holders, self.txn())?;
                cleared.header.flags &= !flag::HAS_CHAINED;
                (cleared.header.cmax, cleared.header.next) = (snapshot.command(), id);
                proceed(cleared, xid)
            })?;
        Ok(attempt.map_or_else(|refusal| refusal.outcome(snapshot), Outcome::Done))
    }

    /// Deletes the version at `id`, as of `snapshot`'s command.
    pub fn delete(&self, heap: &Heap, id: RowId, snapshot: &Snapshot) -> Result<Outcome<()>> {
        self.change(heap, id, RowLock::Update, snapshot, |mut old, xid| {
            let mut edit = Edit::new(&mut old.page);
            supersede(&mut edit, id, old.header, xid);
            self.rows.deleted.add(1);
            self.counter.change(heap.table, Changes { deleted: 1, ..Changes::NONE });
            self.log(Action::Delete, heap.table, &mut [&mut edit]).map(drop)
        })
    }

    /// Replaces the version at `id` by `row`, as of `snapshot`'s command.
    pub fn update(
        &self,
        heap: &Heap,
        id: RowId,
        row: &[u8],
        change: Change,
        snapshot: &Snapshot,
    ) -> Result<Outcome<NewVersion>> {
        check_size(row)?;
        let lock = if change.key { RowLock::Update } else { RowLock::NoKeyUpdate };
        self.change(heap, id, lock, snapshot, |Cleared { mut page, mut header, holders }, xid| {
            self.rows.updated.add(1);
            if room(&page) < footprint(row.len()) && self.is_worth_pruning(&page) {
                self.prune(heap, &mut page)?;
            }
            let mut other = (room(&page) < footprint(row.len()))
                .then(|| {
                    self.page_with_room(
                        heap,
                        heap.room_wanted(row.len()),
                        Purpose::Update(id.block),
                    )
                })
                .transpose()?;
            let chained = other.is_none() && !change.indexed;
            let (hot, moved) = (chained.into(), other.is_some().into());
            self.counter.change(heap.table, Changes { updated: 1, hot, moved, ..Changes::NONE });
            let new_id = next_id(other.as_ref().unwrap_or(&page));
            let mut new = Header::new(
                xid,
                snapshot.command(),
                new_id,
                if chained { flag::CHAINED } else { 0 },
            );
            if holders.len() > 1 {
                // Those who share the key go on sharing it.
                let sharers: Members =
                    holders.into_iter().filter(|holder| !self.txn().is_mine(holder.xid)).collect();
                new.set_holders(new_id, &sharers, self.txn())?;
            }
            header.next = new_id;
            header.flags |= if chained { flag::HAS_CHAINED } else { 0 };

            let mut edit = Edit::new(&mut page);
            supersede(&mut edit, id, header, xid);
            let mut other_edit = other.as_mut().map(insert::edit);
            other_edit.as_mut().unwrap_or(&mut edit).put(index_of(new_id), &[&new.to_bytes(), row]);
            match &mut other_edit {
                None => self.log(Action::Update, heap.table, &mut [&mut edit])?,
                Some(other) => self.log(Action::Update, heap.table, &mut [&mut edit, other])?,
            };
            Ok(NewVersion { id: new_id, needs_entries: !chained })
        })
    }
}
