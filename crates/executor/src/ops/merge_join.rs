//! Joining two sorted inputs.
//!
//! The inner rows with the current key are spooled and replayed for each outer row that has it, so
//! neither input is read twice, and one key may have any number of rows.

use plimsoll_base::Result;
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_plan::{self as plan, JoinKind, Slot};
use plimsoll_spill::{Spool, SpoolCursor};

use super::Runner;
use crate::frame::{BufferId, Frame, KEPT, Undo};
use crate::machine::{Machine, key_order};

#[derive(Clone, Copy)]
enum Step {
    NextOuter,
    /// Returning the group's rows that never matched.
    Retire,
    /// Passing inner rows with lesser keys.
    Skip,
    Match,
    /// The outer row has no more matches.
    Settle,
}

pub(super) struct MergeJoin {
    step: Step,
    outer_key: Buffer,
    outer_ended: bool,
    matched: bool,
    /// The first inner row that is not in the group, unless the input has ended.
    ahead_key: Buffer,
    ahead_row: Buffer,
    inner_ended: bool,
    group: Option<Spool>,
    group_key: Buffer,
    cursor: SpoolCursor,
    /// For a full join: a bit for each of the group's rows that has matched.
    marks: ChargedVec<u64>,
    outer_undo: Undo,
    inner_undo: Undo,
    buffer: BufferId,
}

fn set_key(node: &plan::MergeJoin, slots: &[Slot], key: &mut Buffer, m: &Machine) -> Result<()> {
    key.clear();
    let mut keys = slots.iter().zip(&node.directions);
    keys.try_for_each(|(&slot, &direction)| m.slot_key(slot, key_order(direction), key))
}

impl MergeJoin {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        let buffer = frame.add_buffer()?;
        let account = frame.account();
        Ok(Self {
            step: Step::NextOuter,
            outer_key: Buffer::new(account),
            outer_ended: false,
            matched: false,
            ahead_key: Buffer::new(account),
            ahead_row: Buffer::new(account),
            inner_ended: false,
            group: None,
            group_key: Buffer::new(account),
            cursor: SpoolCursor::default(),
            marks: ChargedVec::new(account),
            outer_undo: Undo::new(account),
            inner_undo: Undo::new(account),
            buffer,
        })
    }

    pub fn next(
        &mut self,
        node: &plan::MergeJoin,
        outer: &mut Runner,
        inner: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.release();
            self.advance_inner(node, inner, m)?;
        }
        self.outer_undo.restore(m.frame());
        let mut group = self.group.take().unwrap_or_else(|| m.spool());
        let found = self.join(node, outer, inner, &mut group, m)?;
        self.group = found.then_some(group);
        Ok(found)
    }

    fn advance_inner(
        &mut self,
        node: &plan::MergeJoin,
        inner: &mut Runner,
        m: &mut Machine,
    ) -> Result<()> {
        self.inner_undo.restore(m.frame());
        self.inner_ended = !inner.next(&node.inner, m)?;
        if !self.inner_ended {
            self.inner_undo.keep(m.frame(), node.inner_carry.iter().copied())?;
            set_key(node, &node.inner_keys, &mut self.ahead_key, m)?;
            m.frame().save(&node.inner_carry, &mut self.ahead_row)?;
        }
        Ok(())
    }

    /// Returns the inner row that is in its slots, alone.
    fn without_outer(&mut self, node: &plan::MergeJoin, m: &mut Machine) -> Result<bool> {
        self.outer_undo.keep(m.frame(), node.outer_carry.iter().copied())?;
        m.frame().set_null(&node.outer_carry);
        Ok(true)
    }

    fn join(
        &mut self,
        node: &plan::MergeJoin,
        outer: &mut Runner,
        inner: &mut Runner,
        group: &mut Spool,
        m: &mut Machine,
    ) -> Result<bool> {
        let full = node.kind == JoinKind::Full;
        let keeps_outer = !matches!(node.kind, JoinKind::Inner | JoinKind::Semi);
        loop {
            m.waiter.poll()?;
            let (word, bit) = (self.cursor.row() as usize / 64, 1 << (self.cursor.row() % 64));
            match self.step {
                Step::NextOuter => {
                    (self.matched, self.cursor) = (false, SpoolCursor::default());
                    let hopeless = self.inner_ended && group.is_empty() && !keeps_outer;
                    self.outer_ended = hopeless || !outer.next(&node.outer, m)?;
                    self.step = if self.outer_ended && !full {
                        return Ok(false);
                    } else if self.outer_ended {
                        Step::Retire
                    } else if m.frame().values(&node.outer_keys).any(|key| key.is_null()) {
                        Step::Settle
                    } else {
                        set_key(node, &node.outer_keys, &mut self.outer_key, m)?;
                        let same = !group.is_empty() && *self.outer_key == *self.group_key;
                        if same { Step::Match } else { Step::Retire }
                    };
                }
                Step::Retire => {
                    if full && let Some(row) = group.read(&mut self.cursor)? {
                        if self.marks[word] & bit == 0 {
                            m.frame().restore(self.buffer, &node.inner_carry, row)?;
                            return self.without_outer(node, m);
                        }
                    } else {
                        group.clear();
                        (self.step, self.cursor) = (Step::Skip, SpoolCursor::default());
                    }
                }
                Step::Skip
                    if !self.inner_ended
                        && (self.outer_ended || *self.ahead_key < *self.outer_key) =>
                {
                    // The group's key is not needed, so its buffer can hold the row meanwhile.
                    std::mem::swap(&mut self.ahead_row, &mut self.group_key);
                    self.advance_inner(node, inner, m)?;
                    if full {
                        m.frame().restore(self.buffer, &node.inner_carry, &self.group_key)?;
                        return self.without_outer(node, m);
                    }
                }
                Step::Skip if self.outer_ended => return Ok(false),
                Step::Skip => {
                    while !self.inner_ended && *self.ahead_key == *self.outer_key {
                        group.push(&self.ahead_row)?;
                        self.advance_inner(node, inner, m)?;
                    }
                    std::mem::swap(&mut self.outer_key, &mut self.group_key);
                    if full {
                        self.marks.clear();
                        self.marks.resize(group.len().div_ceil(64) as usize, 0)?;
                    }
                    self.step = Step::Match;
                }
                Step::Match => {
                    let Some(row) = group.read(&mut self.cursor)? else {
                        self.step = Step::Settle;
                        continue;
                    };
                    m.frame().restore(self.buffer, &node.inner_carry, row)?;
                    if m.passes(node.condition.as_ref())? {
                        self.matched = true;
                        match node.kind {
                            JoinKind::Full => self.marks[word] |= bit,
                            JoinKind::Semi | JoinKind::Anti => self.step = Step::NextOuter,
                            JoinKind::Inner | JoinKind::Left => {}
                        }
                        if node.kind != JoinKind::Anti {
                            return Ok(true);
                        }
                    }
                }
                Step::Settle => {
                    self.step = Step::NextOuter;
                    if keeps_outer && !self.matched {
                        m.frame().set_null(&node.inner_carry);
                        return Ok(true);
                    }
                }
            }
        }
    }

    pub fn release(&mut self) {
        (self.step, self.group) = (Step::NextOuter, None);
        self.outer_undo.forget();
        self.inner_undo.forget();
        self.marks.reset(KEPT);
        [&mut self.outer_key, &mut self.ahead_key, &mut self.ahead_row, &mut self.group_key]
            .into_iter()
            .for_each(|buffer| buffer.reset(KEPT));
    }
}
