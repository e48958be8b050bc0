//! A position in a result, which FETCH and MOVE can move either way.
//!
//! The executor only goes forward. A cursor that may go back, or outlive its transaction, keeps
//! each row that it has passed in a store.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::FetchDirection;

use crate::plans::Runnable;
use crate::reply::Values;
use crate::store::RowStore;
use crate::{Backend, Tag};

pub(crate) struct Cursor {
    /// Gone once every row is in the store and the transaction is over.
    query: Option<Box<Runnable>>,
    store: Option<RowStore>,
    /// How many rows came before the store's first.
    unstored: u64,
    /// An error met in reading ahead, which the client gets after the rows that came before it.
    failure: Option<Error>,
    scrollable: bool,
    /// How many rows the query has given, and whether that was all.
    produced: u64,
    complete: bool,
    /// The current row's number from 1; 0 before the first, and `produced + 1` after the last.
    position: u64,
    /// What reading it through the protocol is reported as. A count is replaced by the rows read.
    pub tag: Tag,
}

impl Cursor {
    /// `query` has been started, and has given `passed` rows that cannot be gone back to.
    pub fn over(
        query: Box<Runnable>,
        passed: u64,
        store: Option<RowStore>,
        scrollable: bool,
    ) -> Self {
        Self {
            tag: query.tag(0),
            query: Some(query),
            store,
            unstored: passed,
            failure: None,
            scrollable,
            produced: passed,
            complete: false,
            position: passed,
        }
    }

    pub fn stored(store: RowStore, tag: Tag) -> Self {
        let (produced, store) = (store.len(), Some(store));
        Self {
            query: None,
            store,
            unstored: 0,
            failure: None,
            scrollable: true,
            produced,
            complete: true,
            position: 0,
            tag,
        }
    }

    pub fn query(&self) -> Option<&Runnable> {
        self.query.as_deref()
    }

    pub fn is_scrollable(&self) -> bool {
        self.scrollable
    }

    pub fn is_on_row(&self) -> bool {
        (1..=self.produced).contains(&self.position)
    }

    /// The current row, just after a move has found one.
    pub fn values(&self) -> Option<Values<'_>> {
        let stored = self.store.as_ref().map(|store| Values::Stored(&store.current));
        stored.or_else(|| self.query().map(|query| Values::Live(&query.execution)))
    }

    fn pull(&mut self, backend: &Backend) -> Result<bool> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let Some(query) = self.query.as_mut().filter(|_| !self.complete) else { return Ok(false) };
        if !query.execution.next_row(backend)? {
            self.complete = true;
            return query.finish(backend).map(|()| false);
        }
        if let Some(store) = &mut self.store {
            store.push(query.values())?;
        }
        self.produced += 1;
        Ok(true)
    }

    /// Runs the query to its end, so that the cursor needs nothing of the transaction.
    pub fn materialize(&mut self, backend: &Backend) -> Result<()> {
        while self.pull(backend)? {}
        self.query = None;
        self.park()
    }

    /// Runs the query to its end before the client has asked, to free what it holds.
    pub fn read_ahead(&mut self, backend: &Backend) -> Result<()> {
        if self.store.is_none() {
            let mut store = RowStore::new(backend);
            if let Some(query) = self.query().filter(|_| self.is_on_row()) {
                store.push(query.values())?;
            }
            (self.unstored, self.store) = (self.produced - store.len(), Some(store));
        }
        let mut read = Ok(true);
        while let Ok(true) = read {
            read = self.pull(backend);
        }
        if let Some(query) = &mut self.query {
            query.execution.release();
        }
        match read.and_then(|_| self.park()) {
            Err(error) if error.fatal => return Err(error),
            read => self.failure = read.err(),
        }
        Ok(())
    }

    pub fn park(&mut self) -> Result<()> {
        let is_on_stored_row = self.is_on_row() && self.position > self.unstored;
        let Some(store) = &mut self.store else { return Ok(()) };
        if is_on_stored_row {
            store.load(self.position - 1 - self.unstored)?;
        }
        store.park()
    }

    /// Moves to the row numbered `target`, or as far that way as there are rows.
    fn seek(&mut self, backend: &Backend, target: u64) -> Result<bool> {
        backend.waiter.poll()?;
        let is_known = target <= self.produced;
        while self.produced < target && self.pull(backend)? {}
        self.position = target.min(self.produced + 1);
        let found = (1..=self.produced).contains(&target);
        match &mut self.store {
            Some(store) if found && is_known => store.load(target - 1 - self.unstored),
            _ => Ok(found),
        }
    }

    pub fn next_row(&mut self, backend: &Backend) -> Result<bool> {
        self.seek(backend, self.position + 1)
    }

    /// If the query changes rows, passes over all that are left, and counts them.
    pub fn complete_change(&mut self, backend: &Backend) -> Result<u64> {
        match self.query().is_some_and(Runnable::changes_rows) {
            true => self.fetch(backend, FetchDirection::Forward(i64::MAX), |_| Ok(())),
            false => Ok(0),
        }
    }

    fn check_scrollable(&self) -> Result<()> {
        if self.scrollable {
            return Ok(());
        }
        Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, "cursor can only scan forward")
            .hint("Declare it with SCROLL option to enable backward scan."))
    }

    /// Calls `row` on each row that the move selects, and counts them.
    pub fn fetch(
        &mut self,
        backend: &Backend,
        direction: FetchDirection,
        mut row: impl FnMut(&Self) -> Result<()>,
    ) -> Result<u64> {
        use FetchDirection::{Absolute, Backward, Forward, Relative};
        let (first, step, count) = match direction {
            Forward(0) | Backward(0) | Relative(0) => (self.position, 0, 1),
            Forward(count) | Backward(count) => {
                let step = if matches!(direction, Forward(_)) == (count > 0) { 1 } else { -1 };
                (self.position.saturating_add_signed(step), step, count.unsigned_abs())
            }
            Relative(offset) => (self.position.saturating_add_signed(offset), offset.signum(), 1),
            Absolute(number @ 0..) => (number as u64, 0, 1),
            Absolute(from_end) => {
                self.check_scrollable()?;
                self.seek(backend, u64::MAX)?;
                (self.position.saturating_add_signed(from_end), 0, 1)
            }
        };
        let stays_outside = first == self.position && !self.is_on_row();
        if step < 0 || (first <= self.position && !stays_outside) {
            self.check_scrollable()?;
        }
        let (mut target, mut found) = (first, 0);
        while found < count && self.seek(backend, target)? {
            row(self)?;
            found += 1;
            target = target.saturating_add_signed(step);
        }
        Ok(found)
    }
}
