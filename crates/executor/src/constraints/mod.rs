//! The checks and actions that wait for the end of a statement or of a transaction.
//!
//! Both queues are spools, so a transaction may queue any number. An action's own events join the
//! end of the statement's queue, so a cascade of any depth takes no stack.
//!
//! # Invariants
//! - C1: the deferred queue only grows, except by a rollback. Checks made early are passed over by
//!   moving its start, so rolling back to a savepoint makes them pending again.
//! - C2: the queues are never borrowed while an event is handled.

mod event;
mod fire;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use plimsoll_base::{Oid, Result, RowId};
use plimsoll_catalog::{Index, Table, Timing};
use plimsoll_memory::{Account, Buffer, ChargedVec, Grant, KB};
use plimsoll_plan::{ForeignKey, KeyAction, Slot};
use plimsoll_spill::{SpillSpace, Spool, SpoolCursor};
use plimsoll_types::Datum;

use crate::frame::{Frame, KEPT};
use crate::{Execution, Host, codec};
use event::{Event, Kind};
use fire::Firing;

/// What each queue may hold in memory.
const QUEUE_BYTES: usize = 256 * KB;

/// What SET CONSTRAINTS has said in this transaction.
struct Timings {
    all_deferred: Option<bool>,
    named: ChargedVec<(Oid, bool)>,
}

/// The state of a transaction's deferred checks at a savepoint.
#[derive(Clone, Copy, Default)]
pub struct ConstraintMark {
    start: SpoolCursor,
    end: SpoolCursor,
    /// How many timings there were.
    timings: usize,
}

impl ConstraintMark {
    pub const WORDS: usize = 5;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let ([a, b], [c, d]) = (self.start.to_words(), self.end.to_words());
        [a, b, c, d, self.timings as u64]
    }

    pub fn from_words([a, b, c, d, timings]: [u64; Self::WORDS]) -> Self {
        let [start, end] = [[a, b], [c, d]].map(SpoolCursor::from_words);
        Self { start, end, timings: timings as usize }
    }
}

struct Queues {
    statement: Spool,
    deferred: Spool,
    /// The first deferred event that is pending.
    start: SpoolCursor,
    /// The last is in force. The others are for rolling back to.
    timings: ChargedVec<Timings>,
    /// How many of those a mark may refer to.
    marked_timings: usize,
    /// The foreign keys of the events in `statement`.
    keys: ChargedVec<Arc<ForeignKey>>,
    record: Buffer,
}

/// One session's queued checks.
pub struct Constraints {
    queues: RefCell<Queues>,
    /// The transaction has queued an event or set a timing.
    used: Cell<bool>,
    /// Of the statements that keep foreign keys, most recently used last.
    executions: RefCell<Vec<Execution>>,
    account: Account,
}

impl Queues {
    fn is_deferred(&self, event: &Event) -> bool {
        let set = self.timings.last().and_then(|timings| {
            let named = timings.named.iter().find(|named| named.0 == event.constraint);
            named.map(|named| named.1).or(timings.all_deferred)
        });
        set.unwrap_or(event.initially_deferred)
    }
}

impl Constraints {
    pub fn new(account: &Account, space: SpillSpace) -> Self {
        let spool = || Spool::new(account, Grant::new(account, Some(QUEUE_BYTES)), space.clone());
        let queues = Queues {
            statement: spool(),
            deferred: spool(),
            start: SpoolCursor::default(),
            timings: ChargedVec::new(account),
            marked_timings: 0,
            keys: ChargedVec::new(account),
            record: Buffer::new(account),
        };
        Self {
            queues: RefCell::new(queues),
            used: Cell::new(false),
            executions: RefCell::default(),
            account: account.clone(),
        }
    }

    /// Whether no event is waiting, or being handled.
    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        !self.used.get() || {
            let queues = self.queues.borrow();
            queues.statement.is_empty() && queues.start.row() == queues.deferred.len()
        }
    }

    fn push<'v>(
        &self,
        event: Event,
        deferrable: bool,
        key: Option<&Arc<ForeignKey>>,
        mut values: impl Iterator<Item = Datum<'v>>,
    ) -> Result<()> {
        self.used.set(true);
        let queues = &mut *self.queues.borrow_mut();
        event.write(&mut queues.record)?;
        values.try_for_each(|value| codec::write(value, &mut queues.record))?;
        if deferrable && queues.is_deferred(&event) {
            return queues.deferred.push(&queues.record);
        }
        if let Some(key) = key.filter(|key| queues.keys.iter().all(|known| known.oid != key.oid)) {
            queues.keys.push(key.clone())?;
        }
        queues.statement.push(&queues.record)
    }

    fn key_event(key: &ForeignKey, kind: Kind, table: &Table, row: RowId) -> Event {
        Event {
            kind,
            constraint: key.oid,
            owner: key.child.table.oid,
            table: table.oid,
            file: table.file,
            row,
            initially_deferred: key.timing == Timing::InitiallyDeferred,
        }
    }

    /// The row at `id`, whose columns are in the slots `row`, must have a parent.
    pub(crate) fn child_written(
        &self,
        key: &Arc<ForeignKey>,
        id: RowId,
        row: &[Slot],
        frame: &Frame,
    ) -> Result<()> {
        let values = key.child.columns.iter().map(|&position| frame.get(row[position]));
        let nulls = values.clone().filter(|value| value.is_null()).count();
        if nulls == values.len() || (nulls > 0 && !key.match_full) {
            return Ok(());
        }
        let event = Self::key_event(key, Kind::ChildWritten, &key.child.table, id);
        self.push(event, key.timing.is_deferrable(), Some(key), values)
    }

    /// A parent's key was changed to `new`, or without that deleted.
    pub(crate) fn parent_changed<'v>(
        &self,
        key: &Arc<ForeignKey>,
        old: impl Iterator<Item = Datum<'v>> + Clone,
        new: Option<impl Iterator<Item = Datum<'v>>>,
    ) -> Result<()> {
        if old.clone().any(Datum::is_null) {
            return Ok(());
        }
        let (kind, action) = match new {
            Some(_) => (Kind::ParentUpdated, key.on_update),
            None => (Kind::ParentDeleted, key.on_delete),
        };
        let event = Self::key_event(key, kind, &key.parent.table, RowId::default());
        let deferrable = key.timing.is_deferrable() && action == KeyAction::NoAction;
        self.push(event, deferrable, Some(key), old.chain(new.into_iter().flatten()))
    }

    /// A deferrable index got a `key` that it had already. `values` are that key's, saved.
    pub(crate) fn maybe_duplicate(
        &self,
        table: &Table,
        index: &Index,
        key: &[u8],
        values: &[u8],
    ) -> Result<()> {
        let event = Event {
            kind: Kind::MaybeDuplicate { index: index.oid, file: index.file },
            constraint: table.constraint_of_index(index.oid).map_or(index.oid, |it| it.oid),
            owner: table.oid,
            table: table.oid,
            file: table.file,
            row: RowId::default(),
            initially_deferred: index.timing == Timing::InitiallyDeferred,
        };
        self.push(event, true, None, [Datum::Bytes(key), Datum::Bytes(values)].into_iter())
    }

    /// Handles the events of the statement that is ending, and those that they cause.
    #[inline]
    pub(crate) fn end_statement(&self, host: &dyn Host) -> Result<()> {
        if !self.used.get() || self.queues.borrow().statement.is_empty() {
            return Ok(());
        }
        let outcome = self.drain_statement(host);
        self.forget_statement();
        outcome
    }

    fn drain_statement(&self, host: &dyn Host) -> Result<()> {
        let (mut firing, mut record) = (Firing::new(self, host)?, Buffer::new(&self.account));
        loop {
            record.clear();
            match self.queues.borrow_mut().statement.next_row()? {
                Some(bytes) => record.extend_from_slice(bytes)?,
                None => return Ok(()),
            }
            let (event, values) = Event::read(&record)?;
            firing.handle(&event, values)?;
        }
    }

    fn forget_statement(&self) {
        let queues = &mut *self.queues.borrow_mut();
        queues.statement.clear();
        queues.keys.reset(KEPT);
        queues.record.reset(KEPT);
    }

    /// Makes the deferred checks: all of them, or those whose constraints are now immediate.
    fn drain_deferred(&self, host: &dyn Host, all: bool) -> Result<()> {
        let (mut start, end) = (self.queues.borrow().start, self.queues.borrow().deferred.end());
        if start == end {
            return Ok(());
        }
        let (mut firing, mut record) = (Firing::new(self, host)?, Buffer::new(&self.account));
        while start != end {
            let mut queues = self.queues.borrow_mut();
            record.clear();
            record.extend_from_slice(queues.deferred.read(&mut start)?.unwrap_or_default())?;
            let (event, values) = Event::read(&record)?;
            if !all && queues.is_deferred(&event) {
                queues.deferred.push(&record)?;
            } else {
                drop(queues);
                firing.handle(&event, values)?;
            }
        }
        self.queues.borrow_mut().start = end;
        self.forget_statement();
        Ok(())
    }

    /// Makes every check that is left. Call it before each commit.
    #[inline]
    pub fn check_deferred(&self, host: &dyn Host) -> Result<()> {
        if self.used.get() { self.drain_deferred(host, true) } else { Ok(()) }
    }

    /// SET CONSTRAINTS, for these or for all.
    pub fn set_timing(
        &self,
        host: &dyn Host,
        constraints: Option<&[Oid]>,
        deferred: bool,
    ) -> Result<()> {
        self.used.set(true);
        let mut timings = Timings {
            all_deferred: constraints.is_none().then_some(deferred),
            named: ChargedVec::new(&self.account),
        };
        if let Some(constraints) = constraints {
            if let Some(earlier) = self.queues.borrow().timings.last() {
                timings.all_deferred = earlier.all_deferred;
                timings.named.extend_from_slice(&earlier.named)?;
                timings.named.retain(|named| !constraints.contains(&named.0));
            }
            constraints.iter().try_for_each(|&oid| timings.named.push((oid, deferred)))?;
        }
        let mut queues = self.queues.borrow_mut();
        let kept = queues.marked_timings;
        queues.timings.reserve(1)?.truncate(kept);
        queues.timings.push(timings)?;
        drop(queues);
        if deferred { Ok(()) } else { self.drain_deferred(host, false) }
    }

    /// Whether a write to `table` has a check outstanding, which forbids changing its definition.
    pub fn has_pending(&self, table: Oid) -> Result<bool> {
        let queues = &mut *self.queues.borrow_mut();
        let mut cursor = queues.start;
        while let Some(record) = queues.deferred.read(&mut cursor)? {
            if Event::read(record)?.0.table == table {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn mark(&self) -> ConstraintMark {
        let queues = &mut *self.queues.borrow_mut();
        queues.marked_timings = queues.timings.len();
        ConstraintMark {
            start: queues.start,
            end: queues.deferred.end(),
            timings: queues.timings.len(),
        }
    }

    pub fn rollback_to(&self, mark: &ConstraintMark) {
        self.forget_statement();
        let queues = &mut *self.queues.borrow_mut();
        queues.deferred.truncate(mark.end);
        queues.timings.truncate(mark.timings);
        (queues.start, queues.marked_timings) = (mark.start, mark.timings);
    }

    /// Call it after each commit or abort.
    #[inline]
    pub fn end_transaction(&self) {
        if self.used.replace(false) {
            self.rollback_to(&ConstraintMark::default());
            let queues = &mut *self.queues.borrow_mut();
            queues.deferred.clear();
            queues.timings.reset(0);
        }
    }
}
