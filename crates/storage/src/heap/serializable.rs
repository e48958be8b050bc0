//! Telling serializable isolation what a transaction reads and writes.
//!
//! Each call is made under the latch of the page concerned, and a write is reported before it is
//! made. Other transactions pay one branch.

use plimsoll_base::{Result, RowId, Xid};
use plimsoll_txn::ssi::Target;
use plimsoll_txn::{Snapshot, Standing};

use super::Heap;
use super::header::{Header, flag};
use crate::access::Access;

impl Access {
    #[inline]
    pub(super) fn reports_reads(&self, heap: &Heap) -> bool {
        self.txn().serializable().tracks(heap.table)
    }

    /// Reports a look at a version, with the change to it that `snapshot` misses, if there is one.
    pub(super) fn report_read(
        &self,
        header: &Header,
        visible: bool,
        snapshot: &Snapshot,
    ) -> Result<()> {
        let txn = self.txn();
        let writer = match visible {
            true => header.changer(txn)?,
            false => (!header.has(flag::FROZEN | flag::XMIN_ABORTED)).then_some(header.xmin),
        };
        let unseen = match writer {
            Some(xid)
                if txn.standing_in(xid, snapshot)? == Standing::Running
                    && txn.standing(xid)? != Standing::Aborted =>
            {
                Some(Xid::top(txn.top_number(xid)?))
            }
            _ => None,
        };
        txn.serializable().read_row(unseen)
    }

    /// Reports a visible version that was found by its address, so that no wider lock covers it.
    pub(super) fn report_fetch(
        &self,
        heap: &Heap,
        id: RowId,
        header: &Header,
        snapshot: &Snapshot,
    ) -> Result<()> {
        // Nobody else can change a version that this transaction made.
        if !self.txn().is_mine(header.xmin) {
            self.txn().serializable().lock(Target::row(heap.table, id))?;
        }
        self.report_read(header, true, snapshot)
    }

    #[inline]
    pub(crate) fn report_write(&self, target: Target) -> Result<()> {
        let txn = self.txn();
        match txn.top_xid_if_assigned() {
            Some(top) if txn.serializable().tracks(target.relation) => {
                txn.serializable().write(target, top, txn.savepoint_depth() == 0)
            }
            _ => Ok(()),
        }
    }
}
