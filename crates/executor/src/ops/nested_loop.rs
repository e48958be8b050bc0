//! Joining by reading the inner side once for each outer row.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, JoinKind};
use plimsoll_spill::Spool;

use super::Runner;
use crate::frame::{BufferId, Frame, Undo};
use crate::machine::Machine;

pub(super) struct NestedLoop {
    /// There is an outer row, and the inner side is part of the way through for it.
    scanning: bool,
    matched: bool,
    /// The inner rows read so far, if they are kept.
    kept: Option<Spool>,
    undo: Undo,
    buffer: BufferId,
}

impl NestedLoop {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        let (undo, buffer) = (Undo::new(frame.account()), frame.add_buffer()?);
        Ok(Self { scanning: false, matched: false, kept: None, undo, buffer })
    }

    pub fn next(
        &mut self,
        node: &plan::NestedLoop,
        outer: &mut Runner,
        inner: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.scanning = false;
            self.undo.forget();
            self.kept = node.materialize.then(|| m.spool());
        }
        loop {
            if !self.scanning {
                if !outer.next(&node.outer, m)? {
                    self.release();
                    return Ok(false);
                }
                match &mut self.kept {
                    Some(kept) => kept.rewind(),
                    None => inner.restart(),
                }
                (self.scanning, self.matched) = (true, false);
            }
            if !self.next_inner(node, inner, m)? {
                self.scanning = false;
                if !self.matched && matches!(node.kind, JoinKind::Left | JoinKind::Anti) {
                    m.frame().set_null(&node.inner_carry);
                    return Ok(true);
                }
            } else if m.passes(node.condition.as_ref())? {
                self.matched = true;
                self.scanning = !matches!(node.kind, JoinKind::Semi | JoinKind::Anti);
                if node.kind != JoinKind::Anti {
                    return Ok(true);
                }
            }
        }
    }

    fn next_inner(
        &mut self,
        node: &plan::NestedLoop,
        inner: &mut Runner,
        m: &mut Machine,
    ) -> Result<bool> {
        let Some(kept) = &mut self.kept else { return inner.next(&node.inner, m) };
        if let Some(row) = kept.next_row()? {
            m.waiter.poll()?;
            m.frame().restore(self.buffer, &node.inner_carry, row)?;
            return Ok(true);
        }
        self.undo.restore(m.frame());
        if !inner.next(&node.inner, m)? {
            return Ok(false);
        }
        self.undo.keep(m.frame(), node.inner_carry.iter().copied())?;
        let work = &mut *m.work;
        let row: &mut Buffer = &mut work.staging;
        kept.push(work.frame.save(&node.inner_carry, row)?)?;
        row.clear();
        kept.next_row()?;
        Ok(true)
    }

    pub fn usage(&self) -> plan::Usage {
        super::measure::of_spool(self.kept.as_ref())
    }

    pub fn release(&mut self) {
        self.kept = None;
    }
}
