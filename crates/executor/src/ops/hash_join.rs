//! Joining by a hash table of the inner side.
//!
//! An inner side that does not fit is split on disk together with the outer one, and the pairs of
//! parts are joined in turn. A part that splitting does not shrink is loaded a block at a time,
//! with the outer part read once per block and a flag kept for each of its rows that has matched.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, Expr, JoinKind, Node, Slot};
use plimsoll_spill::{Entry, KeyTable, Partition, PartitionReader, Spool};
use plimsoll_types::key::Order;

use super::Runner;
use crate::frame::{BufferId, Frame, KEPT};
use crate::machine::Machine;

/// Each level holds two files open.
const DEEPEST: u32 = 8;

/// Parts of both sides that hold the same keys.
struct Pair {
    outer: Partition,
    inner: Partition,
    level: u32,
    splittable: bool,
}

/// One input, read from its node or from a part of it on disk.
struct Side {
    part: Option<PartitionReader>,
    key: Buffer,
    row: Buffer,
    buffer: BufferId,
}

/// What the plan says of one side.
struct Shape<'a> {
    node: &'a Node,
    keys: &'a [Expr],
    carry: &'a [Slot],
    /// Its rows are returned even without a match.
    preserved: bool,
}

impl<'a> Shape<'a> {
    fn outer(join: &'a plan::HashJoin) -> Self {
        let preserved = !matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
        Self { node: &join.outer, keys: &join.outer_keys, carry: &join.outer_carry, preserved }
    }

    fn inner(join: &'a plan::HashJoin) -> Self {
        let preserved = join.kind == JoinKind::Full;
        Self { node: &join.inner, keys: &join.inner_keys, carry: &join.inner_carry, preserved }
    }
}

impl Side {
    fn new(frame: &mut Frame) -> Result<Self> {
        let (key, row) = (Buffer::new(frame.account()), Buffer::new(frame.account()));
        Ok(Self { part: None, key, row, buffer: frame.add_buffer()? })
    }

    /// Moves to the next row that could be returned, and says whether its key is free of NULLs.
    /// A row from disk is not put in its slots.
    fn advance(
        &mut self,
        shape: &Shape,
        runner: &mut Runner,
        m: &mut Machine,
    ) -> Result<Option<bool>> {
        if let Some(part) = &mut self.part {
            m.waiter.poll()?;
            return Ok(part.next_row()?.map(|_| true));
        }
        while runner.next(shape.node, m)? {
            self.key.clear();
            let mut complete = true;
            for key in shape.keys {
                complete &= m.push_key(key, Order::ASC, &mut self.key)?;
            }
            if complete || shape.preserved {
                return Ok(Some(complete));
            }
        }
        Ok(None)
    }

    /// Advances on the outer side, where a key with a NULL becomes empty and so equals no other.
    fn advance_outer(
        &mut self,
        shape: &Shape,
        runner: &mut Runner,
        m: &mut Machine,
    ) -> Result<bool> {
        let complete = self.advance(shape, runner, m)?;
        if complete == Some(false) {
            self.key.clear();
        }
        Ok(complete.is_some())
    }

    fn key(&self) -> &[u8] {
        self.part.as_ref().map_or(&self.key, |part| part.current().0)
    }

    /// The current row's key and saved slots.
    fn saved(&mut self, shape: &Shape, frame: &Frame) -> Result<(&[u8], &[u8])> {
        match &self.part {
            Some(part) => Ok(part.current()),
            None => Ok((&self.key, frame.save(shape.carry, &mut self.row)?)),
        }
    }

    fn release(&mut self) {
        self.part = None;
        self.key.reset(KEPT);
        self.row.reset(KEPT);
    }
}

/// The state of joining one pair block by block.
struct Blocks {
    outer: Partition,
    /// One byte for each outer row: whether it matched in an earlier block.
    earlier: Spool,
    /// The same, with this block.
    now: Spool,
    /// The inner side's current row is waiting for the next block.
    more: bool,
}

#[derive(Clone, Copy)]
enum Step {
    NextOuter,
    /// The next candidate for the current outer row.
    Match(Option<Entry>),
    /// The last entry looked at for being unmatched.
    Unmatched(Option<Entry>),
    NextTable,
}

pub(super) struct HashJoin {
    table: Option<KeyTable>,
    outer: Side,
    inner: Side,
    pending: Vec<Pair>,
    blocks: Option<Box<Blocks>>,
    step: Step,
    matched: bool,
}

impl HashJoin {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        Ok(Self {
            table: None,
            outer: Side::new(frame)?,
            inner: Side::new(frame)?,
            pending: Vec::new(),
            blocks: None,
            step: Step::NextTable,
            matched: false,
        })
    }

    pub fn next(
        &mut self,
        node: &plan::HashJoin,
        outer: &mut Runner,
        inner: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.release();
            if !self.fill(node, inner, false, m)? {
                self.split(node, outer, inner, 0, m)?;
            }
        }
        while !self.probe(node, outer, m)? {
            if !self.next_table(node, outer, inner, m)? {
                self.release();
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Builds a table of inner rows, and says whether all fitted. If not, the inner side's current
    /// row is the first that did not: `resume` starts with it.
    fn fill(
        &mut self,
        node: &plan::HashJoin,
        runner: &mut Runner,
        mut resume: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        self.table = None;
        let (table, shape) = (self.table.insert(m.table()), Shape::inner(node));
        self.step = Step::NextOuter;
        while std::mem::take(&mut resume) || self.inner.advance(&shape, runner, m)?.is_some() {
            let (key, row) = self.inner.saved(&shape, m.frame())?;
            if table.insert(key, row)?.is_none() {
                return Ok(false);
            }
        }
        if table.is_empty() && !Shape::outer(node).preserved {
            self.step = Step::NextTable;
        }
        Ok(true)
    }

    /// Splits the full table, the rest of the inner side, and the outer side.
    fn split(
        &mut self,
        node: &plan::HashJoin,
        outer: &mut Runner,
        inner: &mut Runner,
        level: u32,
        m: &mut Machine,
    ) -> Result<()> {
        let Some(mut table) = self.table.take() else { return Ok(()) };
        let ceiling = table.grant().bytes();
        let (mut parts, mut at) = (m.partitions(ceiling, level)?, None);
        while let Some(entry) = table.after(at) {
            parts.push(table.key(entry), table.payload(entry))?;
            at = Some(entry);
        }
        drop(table);
        let shape = Shape::inner(node);
        loop {
            let (key, row) = self.inner.saved(&shape, m.frame())?;
            parts.push(key, row)?;
            if self.inner.advance(&shape, inner, m)?.is_none() {
                break;
            }
        }
        let inner_parts = parts.finish()?;
        let (mut parts, shape) = (m.partitions(ceiling, level)?, Shape::outer(node));
        while self.outer.advance_outer(&shape, outer, m)? {
            let (key, row) = self.outer.saved(&shape, m.frame())?;
            parts.push(key, row)?;
        }
        let rows: u64 = inner_parts.iter().map(Partition::rows).sum();
        self.pending.extend(parts.finish()?.into_iter().zip(inner_parts).map(|(outer, inner)| {
            let splittable = level < DEEPEST && inner.rows() < rows - rows / 8;
            Pair { outer, inner, level: level + 1, splittable }
        }));
        Ok(())
    }

    /// Loads the next block or pair, if there is one.
    fn next_table(
        &mut self,
        node: &plan::HashJoin,
        outer: &mut Runner,
        inner: &mut Runner,
        m: &mut Machine,
    ) -> Result<bool> {
        if let Some(mut blocks) = self.blocks.take().filter(|blocks| blocks.more) {
            blocks.earlier = std::mem::replace(&mut blocks.now, m.spool());
            blocks.more = !self.fill(node, inner, true, m)?;
            self.outer.part = Some(blocks.outer.reader(m.account()));
            self.blocks = Some(blocks);
            return Ok(true);
        }
        let Some(pair) = self.pending.pop() else { return Ok(false) };
        self.outer.part = Some(pair.outer.reader(m.account()));
        self.inner.part = Some(pair.inner.reader(m.account()));
        if pair.outer.rows() == 0 && node.kind != JoinKind::Full {
            self.table = None;
        } else if !self.fill(node, inner, false, m)? {
            if pair.splittable {
                self.split(node, outer, inner, pair.level, m)?;
            } else {
                let (earlier, now) = (m.spool(), m.spool());
                self.blocks =
                    Some(Box::new(Blocks { outer: pair.outer, earlier, now, more: true }));
            }
        }
        Ok(true)
    }

    /// The next row that the current table gives.
    fn probe(
        &mut self,
        node: &plan::HashJoin,
        outer: &mut Runner,
        m: &mut Machine,
    ) -> Result<bool> {
        let Some(table) = &mut self.table else { return Ok(false) };
        let shape = Shape::outer(node);
        let one_match = matches!(node.kind, JoinKind::Semi | JoinKind::Anti);
        loop {
            match self.step {
                Step::NextOuter => {
                    if !self.outer.advance_outer(&shape, outer, m)? {
                        let full = node.kind == JoinKind::Full;
                        self.step = if full { Step::Unmatched(None) } else { Step::NextTable };
                        continue;
                    }
                    if let Some(part) = &self.outer.part {
                        m.frame().restore(self.outer.buffer, shape.carry, part.current().1)?;
                    }
                    self.matched = match &mut self.blocks {
                        Some(blocks) => blocks.earlier.next_row()? == Some(&[1]),
                        None => false,
                    };
                    let settled = self.matched && one_match;
                    self.step = Step::Match(table.find(self.outer.key()).filter(|_| !settled));
                }
                Step::Match(Some(entry)) => {
                    m.waiter.poll()?;
                    self.step = Step::Match(table.next_equal(entry));
                    m.frame().restore(
                        self.inner.buffer,
                        &node.inner_carry,
                        table.payload(entry),
                    )?;
                    if m.passes(node.condition.as_ref())? {
                        self.matched = true;
                        if one_match {
                            self.step = Step::Match(None);
                        } else if node.kind == JoinKind::Full {
                            table.mark(entry);
                        }
                        if node.kind != JoinKind::Anti {
                            return Ok(true);
                        }
                    }
                }
                Step::Match(None) => {
                    self.step = Step::NextOuter;
                    if let Some(blocks) = self.blocks.as_mut().filter(|blocks| blocks.more) {
                        blocks.now.push(&[self.matched.into()])?;
                    } else if shape.preserved && !self.matched {
                        m.frame().set_null(&node.inner_carry);
                        return Ok(true);
                    }
                }
                Step::Unmatched(last) => {
                    let Some(entry) = table.after(last) else { return Ok(false) };
                    self.step = Step::Unmatched(Some(entry));
                    if !table.is_marked(entry) {
                        let row = table.payload(entry);
                        m.frame().restore(self.inner.buffer, &node.inner_carry, row)?;
                        m.frame().set_null(shape.carry);
                        return Ok(true);
                    }
                }
                Step::NextTable => return Ok(false),
            }
        }
    }

    pub fn release(&mut self) {
        (self.table, self.blocks, self.pending) = (None, None, Vec::new());
        self.outer.release();
        self.inner.release();
    }
}
