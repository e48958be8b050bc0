//! Who sees a row version, and whether anybody still can.

use plimsoll_base::codec::Field;
use plimsoll_base::{Result, Xid};
use plimsoll_buffer::{ReadPage, page_lsn};
use plimsoll_txn::{Snapshot, Standing, Txn};
use smallvec::SmallVec;

use super::header::{CMAX, FLAGS, Header, flag};
use crate::page::Slotted;

/// How a version looks from a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sight {
    /// Not made yet, or never.
    Unborn,
    Visible,
    /// Replaced or deleted.
    Gone,
}

/// Outcomes learned under a shared latch, to note in the rows afterwards (H3).
#[derive(Default)]
pub(super) struct Hints(SmallVec<[Hint; 8]>);

struct Hint {
    index: u16,
    flags: u16,
    /// For [`flag::CHANGER_KNOWN`].
    distance: Option<i32>,
}

impl Hints {
    #[inline]
    fn learn(
        &mut self,
        index: usize,
        xid: Xid,
        standing: Standing,
        [committed, aborted]: [u16; 2],
        txn: &Txn,
    ) {
        let flags = match standing {
            Standing::Committed if txn.manager().is_durable(xid.number()) => committed,
            Standing::Aborted => aborted,
            _ => return,
        };
        self.0.push(Hint { index: index as u16, flags, distance: None });
    }

    /// If `changer` of a multixact has just been found committed, spares later readers all three
    /// look-ups: of the multixact, its members, and the member's top-level transaction.
    #[cold]
    fn learn_changer(
        &mut self,
        index: usize,
        header: &Header,
        changer: Xid,
        txn: &Txn,
    ) -> Result<()> {
        let is_it = |hint: &&mut Hint| {
            usize::from(hint.index) == index && hint.flags == flag::XMAX_COMMITTED
        };
        if let Some(hint) = self.0.last_mut().filter(is_it)
            && let top @ 1.. = txn.top_number(changer)?
        {
            hint.distance = i32::try_from(top.wrapping_sub(header.xmin.number()) as i64).ok();
        }
        Ok(())
    }

    /// Releases `page`, noting the hints if it can be had at once and has not changed.
    #[inline]
    pub(super) fn note(self, page: ReadPage<'_>) {
        if self.0.is_empty() {
            return;
        }
        let lsn = page_lsn(&page);
        if let Some(mut page) = page.unlatch().try_write().filter(|page| page_lsn(page) == lsn) {
            for Hint { index, mut flags, distance } in self.0 {
                let start = page.slot(index.into()).offset;
                if let Some(distance) = distance {
                    distance.set(page.hint(), start + CMAX);
                    flags |= flag::CHANGER_KNOWN;
                }
                (u16::get(&*page, start + FLAGS) | flags).set(page.hint(), start + FLAGS);
            }
        }
    }
}

impl Header {
    /// How this version, in slot `index`, looks from `snapshot`.
    #[inline]
    pub(super) fn sight(
        &self,
        index: usize,
        txn: &Txn,
        snapshot: &Snapshot,
        hints: &mut Hints,
    ) -> Result<Sight> {
        // Whether `xid`'s work in `command` shows, given the hint for "committed".
        let mut shows = |xid, command, flags: [u16; 2]| -> Result<bool> {
            if self.has(flags[0]) {
                return txn.had_ended(xid, snapshot);
            }
            let standing = txn.standing_in(xid, snapshot)?;
            hints.learn(index, xid, standing, flags, txn);
            Ok(standing == Standing::Committed
                || (standing == Standing::Mine && command < snapshot.command()))
        };
        let born = !self.has(flag::XMIN_ABORTED)
            && (self.has(flag::FROZEN)
                || shows(self.xmin, self.cmin, [flag::XMIN_COMMITTED, flag::XMIN_ABORTED])?);
        if !born {
            return Ok(Sight::Unborn);
        }
        let Some(changer) = self.changer(txn)? else { return Ok(Sight::Visible) };
        let gone = shows(changer, self.cmax, [flag::XMAX_COMMITTED, flag::XMAX_ABORTED])?;
        if self.has(flag::XMAX_MULTI) && !self.has(flag::XMAX_COMMITTED) {
            hints.learn_changer(index, self, changer, txn)?;
        }
        Ok(if gone { Sight::Gone } else { Sight::Visible })
    }

    /// What has become of this version by now.
    #[inline]
    pub(crate) fn fate(&self, txn: &Txn) -> Result<Fate> {
        if self.has(flag::XMIN_ABORTED) {
            return Ok(Fate::Stillborn);
        }
        if !self.has(flag::FROZEN | flag::XMIN_COMMITTED) {
            match txn.standing(self.xmin)? {
                Standing::Aborted => return Ok(Fate::Stillborn),
                Standing::Running => return Ok(Fate::Inserting(self.xmin)),
                Standing::Mine | Standing::Committed => {}
            }
        }
        let Some(xid) = self.changer(txn)? else { return Ok(Fate::Live) };
        let standing =
            if self.has(flag::XMAX_COMMITTED) { Standing::Committed } else { txn.standing(xid)? };
        Ok(match standing {
            Standing::Aborted => Fate::Live,
            Standing::Running => Fate::Deleting(xid),
            Standing::Committed if xid.number() < txn.manager().recent_horizon() => Fate::Dead(xid),
            Standing::Mine | Standing::Committed => Fate::Deleted(xid),
        })
    }
}

/// What has become of a version, with the session's own work counted as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Its maker aborted.
    Stillborn,
    Inserting(Xid),
    Live,
    /// Being updated or deleted.
    Deleting(Xid),
    /// Updated or deleted, but some snapshot may still see it.
    Deleted(Xid),
    /// No snapshot can see it, nor any older version of its row.
    Dead(Xid),
}
