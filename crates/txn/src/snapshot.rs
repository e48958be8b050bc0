//! Which transactions had ended at one moment.

use std::sync::Arc;

use plimsoll_base::CommandId;
use plimsoll_memory::Charge;

/// A moment, and how far the session's own transaction had got by then.
///
/// The rows that it can see are kept for as long as a clone of it exists, but not past the end of
/// its transaction.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) moment: Arc<Moment>,
    pub(crate) command: CommandId,
}

#[derive(Debug)]
pub(crate) struct Moment {
    /// The running set's version.
    pub(crate) version: u64,
    pub(crate) xmin: u64,
    pub(crate) xmax: u64,
    pub(crate) running: Vec<u64>,
    pub(crate) charge: Charge,
}

impl Snapshot {
    /// Every transaction with a lower number had ended.
    #[inline]
    pub fn xmin(&self) -> u64 {
        self.moment.xmin
    }

    /// No transaction with this number or a higher one had ended.
    #[inline]
    pub fn xmax(&self) -> u64 {
        self.moment.xmax
    }

    /// The top-level transactions that were running, ascending.
    #[inline]
    pub fn running(&self) -> &[u64] {
        &self.moment.running
    }

    /// The session's own changes are visible if an earlier command made them.
    #[inline]
    pub fn command(&self) -> CommandId {
        self.command
    }

    /// Whether the top-level transaction `number` had ended.
    #[inline]
    pub fn had_ended(&self, number: u64) -> bool {
        number < self.xmin()
            || (number < self.xmax() && self.running().binary_search(&number).is_err())
    }
}
