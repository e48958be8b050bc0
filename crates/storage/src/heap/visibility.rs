//! Who sees a row version, and whether anybody still can.

use plimsoll_base::codec::Field;
use plimsoll_base::{Result, Xid};
use plimsoll_buffer::{ReadPage, page_lsn};
use plimsoll_txn::{Snapshot, Standing, Txn};
use smallvec::SmallVec;

use super::header::{FLAGS, Header, flag};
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
pub(super) struct Hints(SmallVec<[(u16, u16); 8]>);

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
        match standing {
            Standing::Committed if txn.manager().is_durable(xid.number()) => {
                self.0.push((index as u16, committed))
            }
            Standing::Aborted => self.0.push((index as u16, aborted)),
            _ => {}
        }
    }

    /// Releases `page`, noting the hints if it can be had at once and has not changed.
    #[inline]
    pub(super) fn note(self, page: ReadPage<'_>) {
        if self.0.is_empty() {
            return;
        }
        let lsn = page_lsn(&page);
        if let Some(mut page) = page.unlatch().try_write().filter(|page| page_lsn(page) == lsn) {
            for (index, hint) in self.0 {
                let place = page.slot(index.into()).offset + FLAGS;
                (u16::get(&*page, place) | hint).set(page.hint(), place);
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
        Ok(match self.changer(txn)? {
            Some(xid) if shows(xid, self.cmax, [flag::XMAX_COMMITTED, flag::XMAX_ABORTED])? => {
                Sight::Gone
            }
            _ => Sight::Visible,
        })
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
