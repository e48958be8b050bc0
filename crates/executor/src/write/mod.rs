//! The operator that changes rows.

mod bulk;
mod conflict;
mod index;
mod lock;
mod merge;
mod writer;

use plimsoll_base::{Error, Result};
use plimsoll_plan::{self as plan, Action, OldRow, SetList};
use plimsoll_storage::Outcome;
use plimsoll_txn::RowLock;

pub(crate) use bulk::Bulk;
pub(crate) use index::{Entry, KeyState, describe_key, order_of};
pub(crate) use lock::LockRows;

use crate::frame::Frame;
use crate::machine::Machine;
use crate::ops::Runner;
use crate::stored::address;
use crate::violation;
use lock::{Newest, Reread};
use writer::Writer;

pub(crate) struct Modify {
    writer: Writer,
    /// Made when a row is first read again: most statements never need it.
    reread: Option<Box<Reread>>,
    /// Set if inserted rows are stored in batches.
    pub bulk: Option<Box<Bulk>>,
    /// MERGE has yet to treat the current source row as one without a match.
    source_pending: bool,
}

/// The lock that an UPDATE of these columns may need, or without them a DELETE.
fn lock_for(target: &plan::Target, set: Option<&SetList>) -> RowLock {
    let keeps_keys = |set: &SetList| set.iter().all(|(at, _)| !target.key_columns.contains(at));
    if set.is_some_and(keeps_keys) { RowLock::NoKeyUpdate } else { RowLock::Update }
}

/// Fails unless the row that was just stored is in each view that has a CHECK OPTION.
fn check_views(node: &plan::Modify, m: &mut Machine) -> Result<()> {
    if matches!(&node.action, Action::Merge(it) if m.frame().get(it.performed).str() == "DELETE") {
        return Ok(());
    }
    let plan::Target { table, row, view_checks, .. } = &node.target;
    for check in view_checks {
        if !m.holds(&check.condition)? {
            let error = violation::outside_view(&check.name);
            return Err(violation::with_row(error, m.context, table, m.work.frame.values(row)));
        }
    }
    Ok(())
}

impl Modify {
    pub fn new(node: &plan::Modify, frame: &mut Frame) -> Result<Self> {
        let writer = Writer::new(&node.target, frame)?;
        Ok(Self { writer, reread: None, bulk: None, source_pending: false })
    }

    pub fn next(
        &mut self,
        node: &plan::Modify,
        rows: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh && let Some(reread) = &mut self.reread {
            reread.undo.forget();
        }
        loop {
            if let Some(reread) = &mut self.reread {
                reread.undo.restore(m.frame());
            }
            if !self.source_pending && !rows.next(&node.input, m)? {
                return Ok(false);
            }
            let changed = match &node.action {
                Action::Insert { values, on_conflict } => {
                    self.writer.compose(&node.target, values, m)?;
                    match (on_conflict, &mut self.bulk) {
                        (Some(on_conflict), _) => self.upsert(node, on_conflict, m)?,
                        (None, Some(bulk)) => {
                            bulk.add(&node.target, &mut self.writer, m).map(|()| true)?
                        }
                        (None, None) => self.writer.insert(node, &[], m)?,
                    }
                }
                Action::Update { old, set } => self.change(node, old, Some(set), m)?,
                Action::Delete { old } => self.change(node, old, None, m)?,
                Action::Merge(merge) => self.merge(node, merge, m)?,
            };
            if changed {
                if !node.target.view_checks.is_empty() {
                    check_views(node, m)?;
                }
                return Ok(true);
            }
        }
    }

    /// Updates the current row, or without `set` deletes it. Says whether it did.
    fn change(
        &mut self,
        node: &plan::Modify,
        old: &OldRow,
        set: Option<&SetList>,
        m: &mut Machine,
    ) -> Result<bool> {
        let mut id = address(&old.scan, m.frame())?
            .ok_or_else(|| Error::internal("a row to be changed has no address"))?;
        loop {
            let outcome = self.writer.change(node, &old.scan, id, set, m)?;
            if let Outcome::Done(()) = outcome {
                return Ok(true);
            }
            let reread = Reread::of(&mut self.reread, &old.scan, m)?;
            match reread.after(&outcome, &old.scan, id, lock_for(&node.target, set), m)? {
                Newest::Loaded(newer) => id = newer,
                Newest::Gone | Newest::OwnChange { this_command: true } => return Ok(false),
                Newest::OwnChange { this_command: false } => {
                    let change = if set.is_some() { "updated" } else { "deleted" };
                    return Err(violation::changed_by_later_command(change));
                }
            }
            if !reread.recheck(&old.recheck, m)? {
                return Ok(false);
            }
        }
    }

    /// Stores the rows of the last batch.
    pub fn flush(&mut self, node: &plan::Modify, m: &mut Machine) -> Result<()> {
        self.bulk.as_mut().map_or(Ok(()), |bulk| bulk.flush(&node.target, &mut self.writer, m))
    }

    pub fn release(&mut self) {
        self.writer.release();
        self.bulk.iter_mut().for_each(|bulk| bulk.release());
        self.source_pending = false;
    }
}
