//! The `transaction` log: two bits for each id, which say how it ended.

use plimsoll_base::{Lsn, Result};
use plimsoll_slru::{Slru, SlruSession};

const IDS_PER_WORD: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// In the log itself this is also what a transaction lost in a crash shows.
    InProgress,
    Committed,
    Aborted,
}

pub(crate) struct StatusLog(pub(crate) Slru);

fn place(number: u64) -> (u64, u64) {
    (number / IDS_PER_WORD, number % IDS_PER_WORD * 2)
}

impl StatusLog {
    #[inline]
    pub(crate) fn get(&self, session: &SlruSession, number: u64) -> Result<Status> {
        let (word, shift) = place(number);
        Ok(match self.0.get(session, word)? >> shift & 3 {
            0 => Status::InProgress,
            1 => Status::Committed,
            _ => Status::Aborted,
        })
    }

    /// Records an outcome, which reaches the disk only after the log through `lsn`.
    #[inline]
    pub(crate) fn set(
        &self,
        session: &SlruSession,
        number: u64,
        status: Status,
        lsn: Lsn,
    ) -> Result<()> {
        let (word, shift) = place(number);
        self.0.update(session, word, lsn, |bits| bits & !(3 << shift) | (status as u64) << shift)
    }

    pub(crate) fn truncate_before(&self, session: &SlruSession, number: u64) -> Result<()> {
        self.0.truncate_before(session, place(number).0)
    }
}
