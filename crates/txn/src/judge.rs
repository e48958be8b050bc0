//! What a session can find out about the ids in a row.

use plimsoll_base::sync::Ordering;
use plimsoll_base::{Error, MultiXactId, Result, SqlState, Xid};
use smallvec::SmallVec;

use crate::counters::Counter;
use crate::multixact::{MAX_MEMBERS, Member, Members};
use crate::record;
use crate::snapshot::Snapshot;
use crate::status::Status;
use crate::transaction::Txn;

/// Where a transaction or subtransaction stands, for the session that asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The session's own, and not rolled back.
    Mine,
    /// Somebody else's, and not ended: now, or when the snapshot in question was taken.
    Running,
    Committed,
    Aborted,
}

impl Txn {
    /// Whether `xid` is this transaction or a surviving subtransaction of it.
    #[inline]
    fn owns(&self, xid: Xid) -> Result<bool> {
        if !xid.is_sub() {
            return Ok(self.top.get() == Some(xid));
        }
        Ok(self.current.get() == Some(xid) || self.has_sub(xid.number())?)
    }

    /// The same, for a caller that has latched the row and cannot fail. If the logs cannot be read,
    /// the database stops.
    #[inline]
    pub fn is_mine(&self, xid: Xid) -> bool {
        self.owns(xid).map_err(|error| self.manager.health.poison(error)).unwrap_or(false)
    }

    /// The number of the top-level transaction that `xid` is or belongs to. It is zero for a
    /// subtransaction so old that the log has forgotten, which means that it has ended.
    #[inline]
    pub fn top_number(&self, xid: Xid) -> Result<u64> {
        if xid.is_sub() {
            self.manager.parents.get(&self.slru, xid.number())
        } else {
            Ok(xid.number())
        }
    }

    /// Whether `xid` had ended when `snapshot` was taken. Only a recent subtransaction costs a
    /// look-up, however many any transaction has.
    #[inline]
    pub fn had_ended(&self, xid: Xid, snapshot: &Snapshot) -> Result<bool> {
        let number = xid.number();
        Ok(number < snapshot.xmin()
            || (number < snapshot.xmax() && snapshot.had_ended(self.top_number(xid)?)))
    }

    #[inline]
    fn ending(&self, xid: Xid) -> Result<Standing> {
        let committed = self.manager.status.get(&self.slru, xid.number())? == Status::Committed;
        Ok(if committed { Standing::Committed } else { Standing::Aborted })
    }

    /// Where `xid` stood when `snapshot` was taken.
    #[inline]
    pub fn standing_in(&self, xid: Xid, snapshot: &Snapshot) -> Result<Standing> {
        if self.owns(xid)? {
            Ok(Standing::Mine)
        } else if self.had_ended(xid, snapshot)? {
            self.ending(xid)
        } else {
            Ok(Standing::Running)
        }
    }

    /// Where `xid` stands now.
    pub fn standing(&self, xid: Xid) -> Result<Standing> {
        if self.owns(xid)? {
            return Ok(Standing::Mine);
        }
        if xid.number() < self.manager.recent_horizon()
            || !self.manager.running.contains(self.top_number(xid)?)
        {
            return self.ending(xid);
        }
        let rolled_back =
            xid.is_sub() && self.manager.status.get(&self.slru, xid.number())? == Status::Aborted;
        Ok(if rolled_back { Standing::Aborted } else { Standing::Running })
    }

    /// How the transaction or subtransaction `number`, below [`next_number`], stands; `None` if
    /// the log no longer says.
    ///
    /// [`next_number`]: crate::TxnManager::next_number
    pub fn outcome(&self, number: u64) -> Result<Option<Status>> {
        let recent = number >= self.manager.running.oldest();
        let is_sub = recent && self.top_number(Xid::sub(number))? != 0;
        let status =
            match self.standing(if is_sub { Xid::sub(number) } else { Xid::top(number) })? {
                Standing::Mine | Standing::Running => Status::InProgress,
                Standing::Committed => Status::Committed,
                Standing::Aborted => Status::Aborted,
            };
        Ok((number >= self.manager.status_floor.load(Ordering::SeqCst)).then_some(status))
    }

    /// Waits until `xid`, somebody else's, has ended or `given_up` says that it no longer matters.
    /// Not under a latch.
    pub fn wait_for(&self, xid: Xid, given_up: &dyn Fn() -> Result<bool>) -> Result<()> {
        match self.top_number(xid)? {
            0 => Ok(()),
            top => {
                let done = || Ok(self.standing(xid)? != Standing::Running || given_up()?);
                self.locks().wait_for_transaction(Xid::top(top), xid, &done)
            }
        }
    }

    /// The members of a multixact. Only under the latch of a row that names it.
    pub fn members(&self, id: MultiXactId) -> Result<Members> {
        self.manager.multixacts.read(&self.slru, id)
    }

    /// Makes a multixact. Only under the latch of the row that will name it.
    pub fn create_multixact(&self, members: &[Member]) -> Result<MultiXactId> {
        if members.len() > MAX_MEMBERS {
            let message = format!("a row cannot have more than {MAX_MEMBERS} locks on it");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let manager = &*self.manager;
        let wanted = [(Counter::MultiXact, 1), (Counter::Member, members.len() as u64)];
        let [id, start] = manager.counters.take(wanted, &manager.log)?;
        let words: SmallVec<[u64; 8]> = members.iter().map(|member| member.to_word()).collect();
        manager.multixacts.write(
            &self.slru,
            MultiXactId(id),
            start,
            &words,
            manager.counters.logged(),
        )?;
        record::append_multixact(&manager.log, MultiXactId(id), start, &words)?;
        Ok(MultiXactId(id))
    }
}
