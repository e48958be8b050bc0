//! The `commit_timestamp` log: one word for each id, which is when it committed, or zero.
//!
//! The commit record carries the time, so recovery restores what the cache had not written.

use plimsoll_base::sync::Mutex;
use plimsoll_base::{Lsn, Result};
use plimsoll_slru::{Slru, SlruSession};

pub struct CommitTimes {
    pub(crate) log: Slru,
    latest: Mutex<Option<(u64, i64)>>,
}

impl CommitTimes {
    /// When times are not `tracked`, those of earlier runs are removed.
    pub(crate) fn open(log: Slru, session: &SlruSession, tracked: bool) -> Result<Option<Self>> {
        if !tracked {
            return log.truncate_before(session, u64::MAX).map(|()| None);
        }
        Ok(Some(Self { log, latest: Mutex::new(None) }))
    }

    /// A top-level transaction is recorded after its subtransactions, and so becomes the latest.
    pub(crate) fn set(
        &self,
        session: &SlruSession,
        number: u64,
        time: i64,
        lsn: Lsn,
    ) -> Result<()> {
        self.log.update(session, number, lsn, |_| time.cast_unsigned())?;
        *self.latest.lock() = Some((number, time));
        Ok(())
    }

    /// When the transaction or subtransaction `number` committed, if it did and that is still known.
    pub fn get(&self, session: &SlruSession, number: u64) -> Result<Option<i64>> {
        Ok(Some(self.log.get(session, number)?.cast_signed()).filter(|&time| time != 0))
    }

    /// The number and time of the last commit since the database was opened.
    pub fn latest(&self) -> Option<(u64, i64)> {
        *self.latest.lock()
    }
}
