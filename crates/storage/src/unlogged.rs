//! Whether the files whose changes are not logged can be trusted.
//!
//! # Invariants
//! - U1: the control file says `settled` only while every change to such a file is durable. It is
//!   cleared on opening, and set by the checkpoint that closes the database.
//! - U2: files that were found unsettled are not called settled before they have been replaced.

use plimsoll_base::sync::{AtomicBool, Ordering};
use plimsoll_base::{FileId, Result};

use crate::control::Control;
use crate::storage::Storage;

pub(crate) struct Unlogged {
    is_closing: AtomicBool,
    /// They were found unsettled, or changed after the last checkpoint began.
    is_spoiled: AtomicBool,
}

impl Unlogged {
    pub(crate) fn new(control: &Control) -> Self {
        let is_spoiled = AtomicBool::new(control.initialised && !control.settled);
        Self { is_closing: AtomicBool::new(false), is_spoiled }
    }

    /// From now on a checkpoint must write pages even if nothing was logged.
    pub(crate) fn begin_closing(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }
}

impl Storage {
    /// Whether the database was not closed, so that its unlogged files must be replaced unread.
    pub fn has_lost_unlogged(&self) -> bool {
        self.unlogged.is_spoiled.load(Ordering::SeqCst)
    }

    /// Says that this has been done.
    pub fn mark_unlogged_replaced(&self) {
        self.unlogged.is_spoiled.store(false, Ordering::SeqCst);
    }

    /// Call after changing a page that is not logged: a session may outlast the closing.
    pub(crate) fn note_unlogged(&self, file: FileId) -> Result<()> {
        if file.is_unlogged() && self.unlogged.is_closing() {
            self.unlogged.is_spoiled.store(true, Ordering::SeqCst);
            self.record_settled()?;
        }
        Ok(())
    }

    /// Brings the control file up to date: on opening, and after the closing checkpoint.
    pub(crate) fn record_settled(&self) -> Result<()> {
        let mut control = self.control.lock();
        let settled = self.unlogged.is_closing() && !self.has_lost_unlogged();
        if settled == control.settled {
            return Ok(());
        }
        let changed = Control { settled, ..*control };
        self.save(&mut control, changed)
    }
}
