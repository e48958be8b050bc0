//! What precedes each row version.
//!
//! | offset | bytes | field |
//! | --- | --- | --- |
//! | 0 | 8 | xmin: who made it |
//! | 8 | 4 | in which command |
//! | 12 | 8 | xmax: who locked, updated or deleted it; a transaction, a multixact or zero |
//! | 20 | 4 | in which command it was updated or deleted |
//! | 24 | 6 | the version that replaced it, or its own address |
//! | 30 | 2 | flags |

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, CommandId, MultiXactId, Result, RowId, Xid};
use plimsoll_txn::{Member, Members, RowLock, Txn};

use super::RowRef;
use crate::page::{Slotted, State};

pub(crate) const HEADER: usize = 32;
/// Where the fields that change begin.
pub(super) const XMAX: usize = 12;
pub(super) const CMAX: usize = 20;
pub(crate) const FLAGS: usize = 30;
/// Dead slots count too, so this bounds what they can take from a page.
pub(crate) const MAX_SLOTS: usize = 291;

pub(crate) mod flag {
    /// The [`RowLock`](plimsoll_txn::RowLock) of a single xmax.
    pub(crate) const LOCK: u16 = 3;
    pub(crate) const XMAX_MULTI: u16 = 1 << 2;
    /// Nobody in xmax updated or deleted the row.
    pub(crate) const LOCKED_ONLY: u16 = 1 << 3;
    /// The version that replaced this one is chained to it.
    pub(crate) const HAS_CHAINED: u16 = 1 << 4;
    /// Hint: whoever updated or deleted it committed.
    pub(crate) const XMAX_COMMITTED: u16 = 1 << 5;
    /// Hint: whoever updated or deleted it aborted.
    pub(crate) const XMAX_ABORTED: u16 = 1 << 6;
    /// Hint: a multixact's member that updated or deleted it committed, and the command field now
    /// holds how far that member's top-level transaction is from xmin.
    pub(crate) const CHANGER_KNOWN: u16 = 1 << 7;
    /// Everything that describes xmax.
    pub(crate) const OF_XMAX: u16 = (1 << 8) - 1;
    /// No index points here: this version is reached along a chain.
    pub(crate) const CHAINED: u16 = 1 << 8;
    /// Hint.
    pub(crate) const XMIN_COMMITTED: u16 = 1 << 9;
    /// A hint, or else logged when the maker took the row back.
    pub(crate) const XMIN_ABORTED: u16 = 1 << 10;
    /// Everyone sees it as made, whatever the status log still knows of xmin.
    pub(crate) const FROZEN: u16 = 1 << 11;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) xmin: Xid,
    pub(crate) cmin: CommandId,
    pub(crate) xmax: u64,
    pub(crate) cmax: CommandId,
    pub(crate) next: RowId,
    pub(crate) flags: u16,
}

/// A row's address counts slots from one.
#[inline]
pub(crate) fn row_id(block: BlockNo, index: usize) -> RowId {
    RowId { block, slot: index as u16 + 1 }
}

#[inline]
pub(crate) fn index_of(id: RowId) -> usize {
    usize::from(id.slot).wrapping_sub(1)
}

impl Header {
    #[inline]
    pub(super) fn new(xmin: Xid, cmin: CommandId, id: RowId, flags: u16) -> Self {
        Self { xmin, cmin, xmax: 0, cmax: CommandId(0), next: id, flags }
    }

    /// The header in slot `index`, if a version is there.
    #[inline]
    pub(crate) fn at(page: &impl Slotted, index: usize) -> Option<Self> {
        let slot = Some(page.slot(index)).filter(|slot| slot.state == State::Live)?;
        let bytes: &[u8; HEADER] = page.page().get(slot.offset..)?.first_chunk()?;
        Some(Self {
            xmin: Xid::from_bits(u64::get(bytes, 0))?,
            cmin: CommandId(u32::get(bytes, 8)),
            xmax: u64::get(bytes, XMAX),
            cmax: CommandId(u32::get(bytes, CMAX)),
            next: RowId { block: BlockNo(u32::get(bytes, 24)), slot: u16::get(bytes, 28) },
            flags: u16::get(bytes, FLAGS),
        })
    }

    #[inline]
    pub(super) fn to_bytes(self) -> [u8; HEADER] {
        let mut bytes = [0; HEADER];
        self.xmin.to_bits().set(&mut bytes, 0);
        self.cmin.0.set(&mut bytes, 8);
        self.xmax.set(&mut bytes, XMAX);
        self.cmax.0.set(&mut bytes, CMAX);
        self.next.block.0.set(&mut bytes, 24);
        self.next.slot.set(&mut bytes, 28);
        self.flags.set(&mut bytes, FLAGS);
        bytes
    }

    #[inline]
    pub(crate) fn has(&self, flags: u16) -> bool {
        self.flags & flags != 0
    }

    #[inline]
    pub(super) fn describe(&self, id: RowId) -> RowRef {
        let xmax = if self.has(flag::XMAX_MULTI) { self.xmax } else { self.xmax >> 1 };
        RowRef {
            id,
            start: 0,
            len: 0,
            xmin: self.xmin.number(),
            xmax,
            cmin: self.cmin,
            cmax: self.cmax,
        }
    }

    /// Everyone in xmax.
    #[inline]
    pub(crate) fn holders(&self, txn: &Txn) -> Result<Members> {
        if self.has(flag::XMAX_MULTI) {
            return txn.members(MultiXactId(self.xmax));
        }
        let (lock, changed) =
            (RowLock::ALL[usize::from(self.flags & flag::LOCK)], !self.has(flag::LOCKED_ONLY));
        let mut holders = Members::new();
        if let Some(xid) = Xid::from_bits(self.xmax) {
            holders.push(Member { xid, lock, changed });
        }
        Ok(holders)
    }

    /// Who updated or deleted the version, unless they are known to have aborted.
    #[inline]
    pub(crate) fn changer(&self, txn: &Txn) -> Result<Option<Xid>> {
        if self.has(flag::LOCKED_ONLY | flag::XMAX_ABORTED) {
            Ok(None)
        } else if self.has(flag::CHANGER_KNOWN) {
            Ok(Some(Xid::top(self.xmin.number().wrapping_add_signed((self.cmax.0 as i32).into()))))
        } else if self.has(flag::XMAX_MULTI) {
            Ok(self.holders(txn)?.iter().find(|holder| holder.changed).map(|holder| holder.xid))
        } else {
            Ok(Xid::from_bits(self.xmax))
        }
    }

    /// Makes `holders` the xmax of the version at `id`. If none of them changed it, it has no
    /// successor any more.
    #[inline]
    pub(super) fn set_holders(&mut self, id: RowId, holders: &[Member], txn: &Txn) -> Result<()> {
        let (xmax, mut flags) = match holders {
            [] => (0, 0),
            [only] => (only.xid.to_bits(), only.lock as u16),
            several => (txn.create_multixact(several)?.0, flag::XMAX_MULTI),
        };
        if holders.iter().any(|holder| holder.changed) {
            flags |= self.flags & flag::HAS_CHAINED;
        } else {
            flags |= flag::LOCKED_ONLY;
            self.next = id;
        }
        (self.xmax, self.flags) = (xmax, self.flags & !flag::OF_XMAX | flags);
        Ok(())
    }
}

/// The slots of one row's versions on a page, oldest first.
pub(crate) struct Chain(pub(crate) smallvec::SmallVec<[u16; 32]>);

impl Chain {
    /// The chain from slot `root`; empty if that is no root.
    #[inline]
    pub(crate) fn from(page: &impl Slotted, root: usize) -> Self {
        let mut chain = Self(smallvec::SmallVec::new());
        let first = page.slot(root);
        let mut index = if first.state == State::Redirect { first.offset } else { root };
        // The bound keeps a damaged page from leading round in a circle.
        while let Some(header) = Header::at(page, index).filter(|_| chain.0.len() < MAX_SLOTS) {
            if index == root && header.has(flag::CHAINED) {
                break;
            }
            chain.0.push(index as u16);
            if !header.has(flag::HAS_CHAINED) {
                break;
            }
            index = index_of(header.next);
        }
        chain
    }

    /// Each version's slot and header.
    #[inline]
    pub(crate) fn versions(
        &self,
        page: &impl Slotted,
    ) -> impl DoubleEndedIterator<Item = (usize, Header)> {
        self.0
            .iter()
            .filter_map(|&index| Some((usize::from(index), Header::at(page, index.into())?)))
    }
}
