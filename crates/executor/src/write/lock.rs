//! Locking rows, and READ COMMITTED's second look at one that changed meanwhile.
//!
//! The newest version goes into the slots of the scan that found the old one, and the plan's
//! recheck steps run over them. Every other table's slots keep the rows that were joined.

use plimsoll_base::{Error, Result, RowId, SqlState};
use plimsoll_plan::{self as plan, LockStrength, LockWait, RecheckStep, Scan};
use plimsoll_storage::{LockOptions, Outcome};
use plimsoll_txn::{Isolation, RowLock};

use crate::frame::{BufferId, Frame, Undo};
use crate::machine::Machine;
use crate::ops::Runner;
use crate::stored::{Rows, address, slots_of};
use crate::violation;

pub(super) fn row_lock(strength: LockStrength) -> RowLock {
    match strength {
        LockStrength::KeyShare => RowLock::KeyShare,
        LockStrength::Share => RowLock::Share,
        LockStrength::NoKeyUpdate => RowLock::NoKeyUpdate,
        LockStrength::Update => RowLock::Update,
    }
}

pub(super) fn reads_committed(m: &Machine) -> bool {
    m.access.txn().mode().isolation == Isolation::ReadCommitted
}

/// Above READ COMMITTED, a row that another transaction changed ends the statement.
pub(super) fn tolerate_change<T>(outcome: &Outcome<T>, m: &Machine) -> Result<()> {
    match outcome {
        _ if reads_committed(m) => Ok(()),
        Outcome::Deleted => Err(violation::concurrent("delete")),
        _ => Err(violation::concurrent("update")),
    }
}

pub(super) fn lock_into(
    rows: &mut Rows,
    id: RowId,
    lock: RowLock,
    options: LockOptions,
    m: &mut Machine,
) -> Result<Outcome<RowId>> {
    let (access, snapshot) = (m.access, m.snapshot);
    rows.fill(m.frame(), |heap, batch| access.lock_row(heap, id, lock, options, snapshot, batch))
}

fn recheck(
    steps: &[RecheckStep],
    buffer: BufferId,
    undo: &mut Undo,
    m: &mut Machine,
) -> Result<bool> {
    m.frame().buffer(buffer).clear();
    for step in steps {
        match step {
            RecheckStep::Require(condition) => {
                if !m.holds(condition)? {
                    return Ok(false);
                }
            }
            RecheckStep::Compute(assignment) => {
                undo.keep(m.frame(), [assignment.slot])?;
                m.assign(buffer, assignment.slot, &assignment.value)?;
            }
            RecheckStep::NullUnless { condition, slots } => {
                if !m.holds(condition)? {
                    undo.keep(m.frame(), slots.iter().copied())?;
                    m.frame().set_null(slots);
                }
            }
        }
    }
    Ok(true)
}

/// What became of a row that a statement meant to change.
pub(super) enum Newest {
    /// It is locked, and in the scan's slots.
    Loaded(RowId),
    Gone,
    OwnChange {
        this_command: bool,
    },
}

/// Reads a target row again.
pub(super) struct Reread {
    pub rows: Rows,
    pub undo: Undo,
    buffer: BufferId,
}

impl Reread {
    pub fn of<'r>(
        kept: &'r mut Option<Box<Self>>,
        scan: &Scan,
        m: &mut Machine,
    ) -> Result<&'r mut Self> {
        if let Some(reread) = kept {
            return Ok(reread);
        }
        let frame = m.frame();
        let (rows, undo) = (Rows::new(&scan.table, frame)?, Undo::new(frame.account()));
        Ok(kept.insert(Box::new(Self { rows, undo, buffer: frame.add_buffer()? })))
    }

    /// Follows up a change that could not be made.
    pub fn after(
        &mut self,
        outcome: &Outcome<()>,
        scan: &Scan,
        id: RowId,
        lock: RowLock,
        m: &mut Machine,
    ) -> Result<Newest> {
        if let Outcome::OwnChange { this_command } = *outcome {
            return Ok(Newest::OwnChange { this_command });
        }
        tolerate_change(outcome, m)?;
        if let Outcome::Deleted = outcome {
            return Ok(Newest::Gone);
        }
        let options = LockOptions { wait: true, follow: true };
        Ok(match lock_into(&mut self.rows, id, lock, options, m)? {
            Outcome::Done(newest) => {
                self.undo.keep(m.frame(), slots_of(scan))?;
                self.rows.load(scan, 0, m)?;
                Newest::Loaded(newest)
            }
            Outcome::OwnChange { this_command } => Newest::OwnChange { this_command },
            Outcome::Updated | Outcome::Deleted | Outcome::Locked => Newest::Gone,
        })
    }

    /// Whether the newest version still belongs to the statement.
    pub fn recheck(&mut self, steps: &[RecheckStep], m: &mut Machine) -> Result<bool> {
        recheck(steps, self.buffer, &mut self.undo, m)
    }
}

/// FOR UPDATE and its kin.
pub(crate) struct LockRows {
    locked: Vec<Rows>,
    undo: Undo,
    buffer: BufferId,
}

impl LockRows {
    pub fn new(node: &plan::LockRows, frame: &mut Frame) -> Result<Self> {
        let locked = node.marks.iter().map(|mark| Rows::new(&mark.scan.table, frame));
        let locked = locked.collect::<Result<_>>()?;
        Ok(Self { locked, undo: Undo::new(frame.account()), buffer: frame.add_buffer()? })
    }

    pub fn next(
        &mut self,
        node: &plan::LockRows,
        rows: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.undo.forget();
        }
        loop {
            self.undo.restore(m.frame());
            if !rows.next(&node.input, m)? {
                return Ok(false);
            }
            if self.lock(node, m)? {
                return Ok(true);
            }
        }
    }

    /// Says whether the current row is locked, and still to be returned.
    fn lock(&mut self, node: &plan::LockRows, m: &mut Machine) -> Result<bool> {
        let follow = reads_committed(m);
        let mut changed = false;
        for (mark, rows) in node.marks.iter().zip(&mut self.locked) {
            let Some(id) = address(&mark.scan, m.frame())? else { continue };
            let options = LockOptions { wait: mark.wait == LockWait::Wait, follow };
            match lock_into(rows, id, row_lock(mark.strength), options, m)? {
                Outcome::Done(locked) if locked == id => {}
                Outcome::Done(_) => {
                    self.undo.keep(m.frame(), slots_of(&mark.scan))?;
                    rows.load(&mark.scan, 0, m)?;
                    changed = true;
                }
                Outcome::Locked if mark.wait == LockWait::NoWait => {
                    let table = &mark.scan.table.name;
                    let message = format!("could not obtain lock on row in relation \"{table}\"");
                    return Err(Error::new(SqlState::LOCK_NOT_AVAILABLE, message));
                }
                Outcome::Updated | Outcome::Deleted if !follow => {
                    return Err(violation::concurrent("update"));
                }
                _ => return Ok(false),
            }
        }
        Ok(!changed || recheck(&node.recheck, self.buffer, &mut self.undo, m)?)
    }
}
