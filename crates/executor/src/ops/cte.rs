//! WITH queries: buffers that fill as they are read, and recursion.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, Cte, CteId, Slot};
use plimsoll_spill::{KeySet, Spool, SpoolCursor};

use super::{Builder, Runner, measure};
use crate::frame::{BufferId, Frame, KEPT};
use crate::machine::Machine;

pub(crate) struct CteState {
    pub runner: Runner,
    /// `None` until it is first read.
    rows: Option<Spool>,
    row: Buffer,
}

impl CteState {
    pub fn new(cte: &Cte, builder: &mut Builder, frame: &mut Frame) -> Result<Self> {
        let runner = builder.build(&cte.node, frame)?;
        Ok(Self { runner, rows: None, row: Buffer::new(frame.account()) })
    }

    pub fn release(&mut self) {
        self.runner.release();
        self.runner.restart();
        self.rows = None;
        self.row.reset(KEPT);
    }

    pub fn usage(&self) -> plan::Usage {
        measure::of_spool(self.rows.as_ref())
    }

    fn read(
        &mut self,
        cte: &Cte,
        cursor: &mut SpoolCursor,
        m: &mut Machine,
    ) -> Result<Option<&[u8]>> {
        let rows = self.rows.get_or_insert_with(|| m.spool());
        if cursor.row() == rows.len() && self.runner.next(&cte.node, m)? {
            rows.push(m.frame().save(&cte.columns, &mut self.row)?)?;
        }
        rows.read(cursor)
    }
}

impl Machine<'_> {
    pub fn reset_cte(&mut self, id: CteId) {
        if let Some(state) = &mut self.work.ctes[id.0 as usize] {
            state.runner.restart();
            state.rows = None;
        }
    }

    fn with_cte<T>(
        &mut self,
        index: usize,
        work: impl FnOnce(&mut CteState, &Cte, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let state = self.work.ctes[index].take();
        let mut state = state.ok_or_else(|| Error::internal("a WITH query reads itself"))?;
        let outcome = work(&mut state, &self.program.ctes[index], self);
        self.work.ctes[index] = Some(state);
        outcome
    }

    /// Runs to their ends the CTEs that change rows: later ones first, as they may read earlier.
    pub fn finish_ctes(&mut self) -> Result<()> {
        let ctes = self.program.ctes;
        for index in (0..ctes.len()).rev().filter(|&index| ctes[index].modifies) {
            self.with_cte(index, |state, cte, m| {
                let mut cursor = state.rows.as_ref().map(Spool::end).unwrap_or_default();
                while state.read(cte, &mut cursor, m)?.is_some() {}
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// One reader of a CTE's buffer or of a work table.
pub(super) struct BufferScan {
    cursor: SpoolCursor,
    buffer: BufferId,
}

impl BufferScan {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        Ok(Self { cursor: SpoolCursor::default(), buffer: frame.add_buffer()? })
    }

    pub fn next_of_cte(
        &mut self,
        id: CteId,
        columns: &[(usize, Slot)],
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.cursor = SpoolCursor::default();
        }
        m.with_cte(id.0 as usize, |state, cte, m| {
            let Some(row) = state.read(cte, &mut self.cursor, m)? else { return Ok(false) };
            m.frame().restore_some(self.buffer, columns, row).map(|()| true)
        })
    }

    pub fn next_of_work_table(
        &mut self,
        id: CteId,
        columns: &[(usize, Slot)],
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.cursor = SpoolCursor::default();
        }
        let work = &mut *m.work;
        let Some(Some(rows)) = work.work_tables.get_mut(id.0 as usize) else {
            return Err(Error::internal("a work table was read outside its recursion"));
        };
        let Some(row) = rows.read(&mut self.cursor)? else { return Ok(false) };
        work.frame.restore_some(self.buffer, columns, row).map(|()| true)
    }
}

pub(super) struct RecursiveUnion {
    /// The rows of this round so far.
    round: Option<Box<Spool>>,
    seen: Option<KeySet>,
    recursing: bool,
    bytes: Buffer,
}

impl RecursiveUnion {
    pub fn new(frame: &Frame) -> Self {
        Self { round: None, seen: None, recursing: false, bytes: Buffer::new(frame.account()) }
    }

    pub fn next(
        &mut self,
        node: &plan::RecursiveUnion,
        initial: &mut Runner,
        step: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        let id = node.cte.0 as usize;
        if fresh {
            self.release();
            self.seen = node.distinct.then(|| m.key_set());
            let tables = &mut m.work.work_tables;
            tables.resize_with(tables.len().max(id + 1), || None);
        }
        loop {
            let (runner, branch) = if self.recursing {
                (&mut *step, &node.step)
            } else {
                (&mut *initial, &node.initial)
            };
            let round = self.round.get_or_insert_with(|| Box::new(m.spool()));
            if runner.next(&branch.node, m)? {
                m.frame().alias(&node.columns, &branch.columns);
                if let Some(seen) = &mut self.seen {
                    m.group_key(&node.columns, &mut self.bytes)?;
                    if !seen.insert(&self.bytes)? {
                        continue;
                    }
                }
                round.push(m.frame().save(&node.columns, &mut self.bytes)?)?;
                return Ok(true);
            }
            if round.is_empty() {
                m.work.work_tables[id] = None;
                self.release();
                return Ok(false);
            }
            std::mem::swap(&mut self.round, &mut m.work.work_tables[id]);
            self.round.iter_mut().for_each(|spent| spent.clear());
            self.recursing = true;
            step.restart();
        }
    }

    pub fn usage(&self) -> plan::Usage {
        measure::of_spool(self.round.as_deref())
    }

    pub fn release(&mut self) {
        (self.round, self.seen, self.recursing) = (None, None, false);
        self.bytes.reset(KEPT);
    }
}
