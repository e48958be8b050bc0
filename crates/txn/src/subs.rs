//! The subtransactions of one transaction that have not aborted.
//!
//! Only the latest are listed in memory. The others are in the subtransaction log already, which
//! spills by itself: they are the numbers in one range that map to this transaction, less those
//! that the status log shows as aborted. So a transaction may have any number, and ending it
//! needs no memory.

use std::ops::Range;

use plimsoll_base::{Result, Xid};
use plimsoll_memory::{Account, ChargedVec, KB};

use crate::status::Status;
use crate::transaction::Txn;

const MOST_LISTED: usize = 1024;
/// How many words of the subtransaction log are read at once.
const WINDOW: usize = 128;

pub(crate) struct Subs {
    /// Covers those that are not listed.
    older: Range<u64>,
    /// Ascending, and above `older`.
    listed: ChargedVec<u64>,
}

impl Subs {
    pub fn new(account: &Account) -> Self {
        Self { older: 0..0, listed: ChargedVec::new(account) }
    }

    /// Above every number so far, and no higher than any to come.
    pub fn end(&self) -> u64 {
        self.listed.last().map_or(self.older.end, |last| last + 1)
    }

    /// Makes sure that the next push succeeds.
    pub fn reserve(&mut self) -> Result<()> {
        if self.listed.len() == MOST_LISTED {
            let start = if self.older.is_empty() { self.listed[0] } else { self.older.start };
            self.older = start..self.end();
            self.listed.clear();
        }
        self.listed.reserve(1).map(drop)
    }

    pub fn push(&mut self, number: u64) -> Result<()> {
        self.listed.push(number)
    }

    /// Stands for whatever subtransactions the transaction has among `numbers`.
    pub fn cover(&mut self, numbers: Range<u64>) {
        self.older = numbers;
    }

    /// Forgets the numbers from `first` on.
    pub fn truncate(&mut self, first: u64) {
        self.listed.truncate(self.listed.partition_point(|&number| number < first));
        self.older.end = self.older.end.min(first);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.older = 0..0;
        self.listed.reset(KB);
    }
}

impl Txn {
    /// Whether `number` is a subtransaction of this one that has not been rolled back.
    #[inline]
    pub(crate) fn has_sub(&self, number: u64) -> Result<bool> {
        let subs = self.subs.borrow();
        if !subs.older.contains(&number) {
            return Ok(subs.listed.binary_search(&number).is_ok());
        }
        self.survives(number, self.top_number(Xid::sub(number))?)
    }

    fn survives(&self, number: u64, parent: u64) -> Result<bool> {
        Ok(self.top.get().is_some_and(|top| top.number() == parent)
            && self.manager.status.get(&self.slru, number)? != Status::Aborted)
    }

    /// Visits the subtransactions from `first` on that have not been rolled back, ascending.
    #[inline]
    pub(crate) fn each_sub(
        &self,
        first: u64,
        visit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let subs = self.subs.borrow();
        if first < subs.older.end {
            self.each_unlisted(subs.older.start.max(first)..subs.older.end, visit)?;
        }
        let skipped = subs.listed.partition_point(|&number| number < first);
        subs.listed[skipped..].iter().try_for_each(|&number| visit(number))
    }

    #[cold]
    fn each_unlisted(
        &self,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let mut window = [0; WINDOW];
        for start in numbers.clone().step_by(WINDOW) {
            let parents = &mut window[..(numbers.end - start).min(WINDOW as u64) as usize];
            self.manager.parents.read(&self.slru, start, parents)?;
            for (number, &parent) in (start..).zip(&*parents) {
                if self.survives(number, parent)? {
                    visit(number)?;
                }
            }
        }
        Ok(())
    }
}
