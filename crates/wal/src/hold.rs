//! Keeping records that recovery no longer needs, for whoever still does.

use std::sync::Arc;

use plimsoll_base::Lsn;
use plimsoll_base::sync::Mutex;

/// One position for each hold, in no order.
#[derive(Default)]
pub(crate) struct Holds(Arc<Mutex<Vec<Lsn>>>);

/// Keeps the log's files from a position on. It brings back none that were already given up.
#[must_use = "dropping a hold lets checkpoints recycle the log"]
pub struct LogHold {
    holds: Arc<Mutex<Vec<Lsn>>>,
    from: Lsn,
}

impl Holds {
    pub(crate) fn add(&self, from: Lsn) -> LogHold {
        self.0.lock().push(from);
        LogHold { holds: self.0.clone(), from }
    }

    /// The earliest of `needed` and every held position.
    pub(crate) fn least(&self, needed: Lsn) -> Lsn {
        self.0.lock().iter().copied().fold(needed, Lsn::min)
    }
}

impl LogHold {
    /// Lets go of the records before `to`.
    pub fn advance(&mut self, to: Lsn) {
        let to = to.max(self.from);
        if let Some(held) = self.holds.lock().iter_mut().find(|held| **held == self.from) {
            *held = to;
        }
        self.from = to;
    }
}

impl Drop for LogHold {
    fn drop(&mut self) {
        let mut holds = self.holds.lock();
        if let Some(at) = holds.iter().position(|&held| held == self.from) {
            holds.swap_remove(at);
        }
    }
}
