//! Making very long statements and messages take turns, so that each has room to be read.

use plimsoll_base::Result;
use plimsoll_memory::{Demand, KB};

use crate::Backend;

/// Anything shorter fits in the room that is kept for everyday work.
const LONG: usize = 16 * KB;
/// About what a byte of a long list costs as text, tree and plan together.
const PER_BYTE_OF_TEXT: usize = 48;
/// A value is held as it arrived, as a parameter, and as part of a row.
const PER_BYTE_OF_VALUES: usize = 3;

impl Backend {
    /// Waits for the turn of `len` bytes, which are SQL or else values. The turn lasts until
    /// [`end_turn`](Self::end_turn).
    #[inline]
    pub fn await_turn(&self, len: usize, is_sql: bool) -> Result<()> {
        // What can never fit is refused by whoever reads it, and need not queue for that.
        if len <= LONG || len > self.shared.budget.limit() {
            return Ok(());
        }
        let bytes = len * if is_sql { PER_BYTE_OF_TEXT } else { PER_BYTE_OF_VALUES };
        if let Some(admission) = self.account.admit(Demand::Bytes(bytes), self.txn().locks())? {
            self.turn.set(Some(admission));
        }
        Ok(())
    }

    #[inline]
    pub fn end_turn(&self) {
        self.turn.take();
    }
}
