//! Row locks, which live in the rows: who holds a version, and waiting for them.
//!
//! Waiters for one version queue on a tuple lock, and only the first waits for the holder itself.
//! A key-share lock does not conflict with an update that keeps the key, so it must also be put on
//! the versions that such an update has made.

use plimsoll_base::{Error, Result, RowId, Xid};
use plimsoll_buffer::WritePage;
use plimsoll_txn::lock::{LockMode, LockScope, LockTag};
use plimsoll_txn::{Member, Members, RowLock, Snapshot, Standing};

use super::header::{Header, XMAX, flag, index_of};
use super::{Heap, Mark, Outcome, RowBatch};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::Slotted;

#[derive(Clone, Copy, Debug)]
pub struct LockOptions {
    /// Wait for other holders, rather than answer [`Outcome::Locked`].
    pub wait: bool,
    /// Go on to the newest version, rather than answer [`Outcome::Updated`].
    pub follow: bool,
}

/// One attempt on one version.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) id: RowId,
    pub(super) lock: RowLock,
    pub(super) wait: bool,
    /// Who must have made the version, if it was reached from an older one.
    pub(super) maker: Option<Xid>,
}

/// A latched version on which nobody else has a conflicting hold.
pub(super) struct Cleared<'s> {
    pub(super) page: WritePage<'s>,
    pub(super) header: Header,
    /// The holds that still matter.
    pub(super) holders: Members,
}

pub(super) enum Refusal {
    OwnChange(Header),
    /// A committed update, by whom and to where.
    Updated(Xid, RowId),
    Deleted,
    Locked,
}

impl Refusal {
    pub(super) fn outcome<T>(self, snapshot: &Snapshot) -> Outcome<T> {
        match self {
            Self::OwnChange(header) => {
                Outcome::OwnChange { this_command: header.cmax == snapshot.command() }
            }
            Self::Updated(..) => Outcome::Updated,
            Self::Deleted => Outcome::Deleted,
            Self::Locked => Outcome::Locked,
        }
    }
}

/// A place in the queue for one version.
struct Turn<'a> {
    access: &'a Access,
    tag: LockTag,
    mode: LockMode,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.access.txn().locks().unlock(self.tag, self.mode, LockScope::Transaction);
    }
}

impl Cleared<'_> {
    /// Adds `xid`'s hold, in place of any that it had.
    #[inline]
    pub(super) fn join(&mut self, xid: Xid, mut lock: RowLock, changed: bool) {
        if let Some(place) = self.holders.iter().position(|holder| holder.xid == xid) {
            lock = lock.max(self.holders.remove(place).lock);
        }
        self.holders.push(Member { xid, lock, changed });
    }
}

impl Access {
    /// Waits until nobody else's hold on a version conflicts with the request, and then lets
    /// `proceed` have it, still at the head of the queue.
    #[inline]
    pub(super) fn contend<'s, T>(
        &'s self,
        heap: &Heap,
        request: Request,
        proceed: impl FnOnce(Cleared<'s>) -> Result<T>,
    ) -> Result<Result<T, Refusal>> {
        let txn = self.txn();
        let mut turn = None;
        loop {
            let page = self.pages(heap.file).write(heap.page(request.id.block))?;
            let header = Header::at(&*page, index_of(request.id));
            let Some(header) =
                header.filter(|header| request.maker.is_none_or(|maker| maker == header.xmin))
            else {
                return match request.maker {
                    Some(_) => Ok(Err(Refusal::Deleted)),
                    None => Err(Error::internal(format!(
                        "row {} of table {} is gone",
                        request.id, heap.table
                    ))),
                };
            };
            let (mut holders, mut blocker, mut holding) = (Members::new(), None, false);
            for holder in header.holders(txn)? {
                let conflicts = holder.lock.conflicts_with(request.lock);
                match txn.standing(holder.xid)? {
                    Standing::Aborted => continue,
                    Standing::Committed if !holder.changed => continue,
                    Standing::Committed if !conflicts => {}
                    Standing::Committed if header.next == request.id => {
                        return Ok(Err(Refusal::Deleted));
                    }
                    Standing::Committed => {
                        return Ok(Err(Refusal::Updated(holder.xid, header.next)));
                    }
                    Standing::Mine if holder.changed => return Ok(Err(Refusal::OwnChange(header))),
                    Standing::Mine => holding = true,
                    Standing::Running => blocker = blocker.or(conflicts.then_some(holder.xid)),
                }
                holders.push(holder);
            }
            let Some(blocker) = blocker else {
                return proceed(Cleared { page, header, holders }).map(Ok);
            };
            drop(page);
            if !request.wait {
                return Ok(Err(Refusal::Locked));
            }
            // A holder who queued would be behind those who wait for it.
            if turn.is_none() && !holding {
                turn = Some(self.queue_for(heap, request)?);
            }
            txn.wait_for(blocker, &|| Ok(false))?;
        }
    }

    fn queue_for(&self, heap: &Heap, request: Request) -> Result<Turn<'_>> {
        let tag = LockTag::Tuple { relation: heap.table, row: request.id };
        let modes = [
            LockMode::AccessShare,
            LockMode::RowShare,
            LockMode::Exclusive,
            LockMode::AccessExclusive,
        ];
        let mode = modes[request.lock as usize];
        self.txn().locks().lock(tag, mode, LockScope::Transaction)?;
        Ok(Turn { access: self, tag, mode })
    }

    /// Puts `xid`'s lock on a cleared version, and returns who has replaced it by what, if anyone.
    fn stamp<'s>(
        &'s self,
        heap: &Heap,
        request: Request,
        xid: Xid,
        cleared: &mut Cleared<'s>,
    ) -> Result<Option<(Xid, RowId)>> {
        let txn = self.txn();
        if !cleared
            .holders
            .iter()
            .any(|holder| holder.lock >= request.lock && txn.is_mine(holder.xid))
        {
            self.limit_mark(heap, &mut cleared.page, Mark::Visible)?;
            cleared.join(xid, request.lock, false);
            cleared.header.set_holders(request.id, &cleared.holders, txn)?;
            let mut edit = Edit::new(&mut cleared.page);
            edit.patch_item(index_of(request.id), XMAX, &cleared.header.to_bytes()[XMAX..]);
            self.log(Action::Lock, heap.table, &mut [&mut edit])?;
        }
        Ok(cleared
            .holders
            .iter()
            .find(|holder| holder.changed)
            .map(|holder| (holder.xid, cleared.header.next)))
    }

    /// Puts a key-share lock on the versions from `next` on.
    fn lock_successors<'s>(
        &'s self,
        heap: &Heap,
        first: Request,
        xid: Xid,
        mut next: Option<(Xid, RowId)>,
    ) -> Result<Option<Refusal>> {
        while let Some((maker, id)) = next {
            let request = Request { id, maker: Some(maker), ..first };
            let stamp = |mut cleared: Cleared<'s>| match cleared.header.has(flag::XMIN_ABORTED) {
                true => Ok(None),
                false => self.stamp(heap, request, xid, &mut cleared),
            };
            next = match self.contend(heap, request, stamp)? {
                Ok(next) => next,
                // Its maker has aborted and it has been pruned, or the rest is this session's work.
                Err(Refusal::Deleted) if self.txn().standing(maker)? == Standing::Aborted => None,
                Err(Refusal::OwnChange(_)) => None,
                Err(refusal) => return Ok(Some(refusal)),
            };
        }
        Ok(None)
    }

    /// Locks the version at `id`, or with `follow` the newest of its row, and replaces `out` by it.
    pub fn lock_row(
        &self,
        heap: &Heap,
        id: RowId,
        lock: RowLock,
        options: LockOptions,
        snapshot: &Snapshot,
        out: &mut RowBatch,
    ) -> Result<Outcome<RowId>> {
        self.storage.log.check_room()?;
        let xid = self.txn().xid_for_write()?;
        let mut request = Request { id, lock, wait: options.wait, maker: None };
        loop {
            self.waiter().poll()?;
            out.clear();
            let attempt = self.contend(heap, request, |mut cleared| {
                let successor = self.stamp(heap, request, xid, &mut cleared)?;
                let (index, header) = (index_of(request.id), cleared.header);
                match out.room_for(cleared.page.slot(index).len, cleared.page)? {
                    Some(page) => {
                        out.copy(&page, request.id.block, index, &header).map(|()| Some(successor))
                    }
                    None => Ok(None),
                }
            })?;
            let refusal = match attempt {
                Ok(None) => continue,
                Ok(Some(successor)) => match self.lock_successors(heap, request, xid, successor)? {
                    None => return Ok(Outcome::Done(request.id)),
                    // What became of a later version, this one's updater has led to.
                    Some(Refusal::Updated(..) | Refusal::Deleted) if options.follow => successor
                        .map_or(Refusal::Deleted, |(maker, next)| Refusal::Updated(maker, next)),
                    Some(refusal) => refusal,
                },
                Err(refusal) => refusal,
            };
            match refusal {
                Refusal::Updated(maker, next) if options.follow => {
                    (request.id, request.maker) = (next, Some(maker))
                }
                refusal => return Ok(refusal.outcome(snapshot)),
            }
        }
    }
}
