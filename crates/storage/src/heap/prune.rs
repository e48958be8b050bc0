//! Cleaning one page: removing versions that nobody can see, and freezing those that all can.

use plimsoll_base::codec::Field;
use plimsoll_base::{Result, Xid};
use plimsoll_buffer::{Page, ReadPage, WritePage};
use plimsoll_txn::{Members, Oldest, Standing};
use smallvec::SmallVec;

use super::Heap;
use super::header::{Chain, Header, MAX_SLOTS, XMAX, flag, row_id};
use super::visibility::Fate;
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{LARGE_FIELD, Slotted, State};

/// What vacuum asks of a page beyond pruning, and what it learns.
pub(crate) struct Freeze {
    /// No transaction with a lower number may be mentioned afterwards. Behind the horizon.
    pub(crate) before: u64,
    /// The oldest ids that remain.
    pub(crate) oldest: Oldest,
    pub(crate) live: u64,
    pub(crate) removed: u64,
    /// Deleted, but not yet for every snapshot.
    pub(crate) kept_dead: u64,
}

enum Step {
    Retire(usize, State, usize),
    Rewrite(usize, Header),
}

/// The number of the oldest transaction whose end may leave garbage on the page, or zero.
#[inline]
fn oldest_deleter(page: &Page) -> u64 {
    u64::get(page, LARGE_FIELD)
}

/// Notes that the page will be worth pruning once `xid` is behind the horizon.
#[inline]
pub(super) fn expect_garbage(edit: &mut Edit<'_, '_>, xid: Xid) {
    if !(1..=xid.number()).contains(&oldest_deleter(edit.page())) {
        edit.patch_header(LARGE_FIELD, &xid.number().to_le_bytes());
    }
}

impl Access {
    #[inline]
    pub(super) fn is_worth_pruning(&self, page: &Page) -> bool {
        oldest_deleter(page) != 0 && self.txn().manager().is_behind_horizon(oldest_deleter(page))
    }

    /// Releases `page`, pruning it if that takes no waiting and the log has room.
    pub(super) fn try_prune(&self, heap: &Heap, page: ReadPage<'_>) -> Result<()> {
        let pin = page.unlatch();
        match self.storage.log.check_room().ok().and_then(|()| pin.try_write()) {
            Some(mut page) => self.prune(heap, &mut page, None),
            None => Ok(()),
        }
    }

    /// Frees the dead versions on a page. A dead chain's root stays, as a dead slot (H2).
    pub(crate) fn prune(
        &self,
        heap: &Heap,
        page: &mut WritePage<'_>,
        mut freeze: Option<&mut Freeze>,
    ) -> Result<()> {
        let (txn, block) = (self.txn(), page.id().block);
        let mut steps = SmallVec::<[Step; 16]>::new();
        let mut reached = [false; MAX_SLOTS];
        let mut deleter = u64::MAX;
        let mut fates = SmallVec::<[(usize, Header, Fate); 16]>::new();
        for root in 0..page.count() {
            // Most rows are whole chains of one settled version.
            let settled = |header: Header| {
                header.xmax == 0
                    && header.has(flag::FROZEN | flag::XMIN_COMMITTED)
                    && !header.has(flag::CHAINED | flag::XMIN_ABORTED)
            };
            if freeze.is_none() && Header::at(&**page, root).is_some_and(settled) {
                continue;
            }
            // Newest first, until one is dead: all before it are too.
            let chain = Chain::from(&**page, root);
            fates.clear();
            for (index, header) in chain.versions(&**page).rev() {
                match header.fate(txn)? {
                    // Its maker may have aborted since a later version was looked at.
                    Fate::Stillborn => fates.clear(),
                    Fate::Dead(_) => break,
                    fate => fates.push((index, header, fate)),
                }
            }
            for (position, &(index, header, fate)) in fates.iter().enumerate() {
                reached[index] = true;
                if let Fate::Deleting(xid) | Fate::Deleted(xid) | Fate::Inserting(xid) = fate {
                    deleter = deleter.min(xid.number());
                }
                let mut new = header;
                if position == 0 {
                    // Any successor was stillborn (H1).
                    new.flags &= !flag::HAS_CHAINED;
                }
                if let Some(freeze) = &mut freeze {
                    self.freeze(row_id(block, index), &mut new, fate, freeze)?;
                }
                if (new.flags, new.xmax) != (header.flags, header.xmax) {
                    steps.push(Step::Rewrite(index, new));
                }
            }
            let slot = page.slot(root);
            match fates.last() {
                _ if chain.0.is_empty() => {}
                None => steps.push(Step::Retire(root, State::Dead, 0)),
                Some(&(first, ..))
                    if first == root || (slot.state == State::Redirect && slot.offset == first) => {
                }
                Some(&(first, ..)) => steps.push(Step::Retire(root, State::Redirect, first)),
            }
        }
        // What no chain kept is dead, or was cut off from its chain when its maker aborted.
        let chained =
            |index| Header::at(&**page, index).is_some_and(|header| header.has(flag::CHAINED));
        let lost = (0..page.count()).filter(|&index| !reached[index] && chained(index));
        steps.extend(lost.map(|index| Step::Retire(index, State::Unused, 0)));

        let deleter = if deleter == u64::MAX { 0 } else { deleter };
        if steps.is_empty() {
            deleter.set(page.hint(), LARGE_FIELD);
            return Ok(());
        }
        let mut edit = Edit::new(page);
        for step in steps {
            match step {
                Step::Rewrite(index, header) => {
                    edit.patch_item(index, XMAX, &header.to_bytes()[XMAX..])
                }
                Step::Retire(index, state, redirect) => {
                    if let Some(freeze) = &mut freeze {
                        freeze.removed += u64::from(edit.slot(index).state == State::Live);
                    }
                    edit.retire(index, state, redirect);
                }
            }
        }
        edit.patch_header(LARGE_FIELD, &deleter.to_le_bytes());
        self.log(Action::Prune, heap.table, &mut [&mut edit]).map(drop)
    }

    /// Takes from a surviving version's header the ids that no longer matter (H4).
    fn freeze(
        &self,
        id: plimsoll_base::RowId,
        header: &mut Header,
        fate: Fate,
        freeze: &mut Freeze,
    ) -> Result<()> {
        let txn = self.txn();
        match fate {
            Fate::Deleted(_) => freeze.kept_dead += 1,
            Fate::Live | Fate::Deleting(_) => freeze.live += 1,
            _ => {}
        }
        if header.xmin.number() < freeze.before {
            header.flags |= flag::FROZEN;
        } else if !header.has(flag::FROZEN) {
            freeze.oldest.xid = freeze.oldest.xid.min(header.xmin.number());
        }
        let holders = header.holders(txn)?;
        let mut kept = Members::new();
        for holder in &holders {
            match txn.standing(holder.xid)? {
                Standing::Aborted => {}
                Standing::Committed if !holder.changed => {}
                _ => kept.push(*holder),
            }
        }
        if kept.len() < holders.len() {
            header.set_holders(id, &kept, txn)?;
        }
        freeze.oldest.xid =
            kept.iter().map(|holder| holder.xid.number()).fold(freeze.oldest.xid, u64::min);
        if header.has(flag::XMAX_MULTI) {
            freeze.oldest.multixact = freeze.oldest.multixact.min(header.xmax);
        }
        Ok(())
    }
}
