//! Joining by a hash table of the inner side.
//!
//! When the table is full, keys are divided into parts by their hashes, and as many parts as need
//! be move to disk. Outer rows of those parts follow them, and the pairs of parts are joined in
//! turn. A part that dividing does not shrink is loaded a block at a time, with the outer part
//! read once per block and a flag kept for each of its rows that has matched.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, Expr, JoinKind, Node, Slot, Usage};
use plimsoll_spill::{Entry, KeyTable, Partition, PartitionReader, Partitions, Spool};
use plimsoll_types::key::Order;

use super::batch::Batch;
use super::{Runner, measure};
use crate::frame::{BufferId, Frame, KEPT, Undo};
use crate::machine::Machine;

/// Each level holds two files open.
const DEEPEST: u32 = 8;

/// Parts of both sides that hold the same keys.
struct Pair {
    outer: Partition,
    inner: Partition,
    /// The level at which to divide them, unless that has stopped helping.
    level: Option<u32>,
}

/// What to do when the table is full.
#[derive(Clone, Copy)]
enum Fill {
    /// Move parts to disk. About `expected` rows are coming.
    Dividing {
        level: u32,
        expected: f64,
    },
    FirstBlock,
    NextBlock,
}

/// The inner rows that did not fit, while the table is being built.
struct Division {
    parts: Partitions,
    /// The parts numbered below this are in the table.
    resident: usize,
    ceiling: usize,
    level: u32,
}

impl Division {
    fn new(ceiling: usize, level: u32, m: &Machine) -> Result<Self> {
        let parts = m.partitions(ceiling, level)?;
        Ok(Self { resident: parts.count(), parts, ceiling, level })
    }

    /// Writes a row out if its part is on disk, and says whether it did.
    #[inline]
    fn takes(&mut self, key: &[u8], row: &[u8]) -> Result<bool> {
        let part = self.parts.part_of(key);
        if part >= self.resident {
            self.parts.push(part, key, row)?;
        }
        Ok(part >= self.resident)
    }

    /// Moves out enough parts for the rest to fit, if `progress` is the share of the rows read.
    fn make_room(&mut self, table: &mut KeyTable, progress: f64) -> Result<()> {
        let kept = if table.grant().is_over_share() { 0.0 } else { (progress * 0.95).min(0.75) };
        self.resident = (self.resident as f64 * kept) as usize;
        table.retain(|key, row| Ok(!self.takes(key, row)?))?;
        if self.resident == 0 {
            table.reset();
        }
        Ok(())
    }
}

/// The same while the table is being probed, with the outer rows that must wait for them.
struct Overflow {
    outer: Partitions,
    inner: Vec<Partition>,
    /// All the inner rows, the table's too.
    rows: u64,
    level: u32,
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

    /// Advances on the outer side, past the rows that must wait in `overflow`. A key with a NULL
    /// becomes empty, and so equals no other.
    fn advance_outer(
        &mut self,
        shape: &Shape,
        runner: &mut Runner,
        overflow: &mut Option<Box<Overflow>>,
        m: &mut Machine,
    ) -> Result<bool> {
        while let Some(complete) = self.advance(shape, runner, m)? {
            if !complete {
                self.key.clear();
            } else if let Some(overflow) = overflow {
                let part = overflow.outer.part_of(self.key());
                if overflow.inner[part].rows() > 0 {
                    let (key, row) = self.saved(shape, m.frame())?;
                    overflow.outer.push(part, key, row)?;
                    continue;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    #[inline]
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
    batch: Batch,
    undo: Undo,
    pending: Vec<Pair>,
    overflow: Option<Box<Overflow>>,
    blocks: Option<Box<Blocks>>,
    pub usage: Usage,
    step: Step,
    matched: bool,
}

impl HashJoin {
    pub fn new(frame: &mut Frame) -> Result<Self> {
        Ok(Self {
            table: None,
            outer: Side::new(frame)?,
            inner: Side::new(frame)?,
            batch: Batch::new(frame.account()),
            undo: Undo::new(frame.account()),
            pending: Vec::new(),
            overflow: None,
            blocks: None,
            usage: Usage::default(),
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
            self.usage = Usage::default();
            self.fill(node, inner, Fill::Dividing { level: 0, expected: node.inner.rows }, m)?;
        }
        while !self.probe(node, outer, m)? {
            if !self.next_table(node, inner, m)? {
                self.release();
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Builds a table of inner rows, and says whether it has read them all. If not, the inner
    /// side's current row is the first of the next block.
    fn fill(
        &mut self,
        node: &plan::HashJoin,
        runner: &mut Runner,
        how: Fill,
        m: &mut Machine,
    ) -> Result<bool> {
        let (table, shape) = (self.table.get_or_insert_with(|| m.table()), Shape::inner(node));
        table.reset();
        self.step = Step::NextOuter;
        let (mut resume, mut rows) = (matches!(how, Fill::NextBlock), 0);
        let mut division: Option<Division> = None;
        while std::mem::take(&mut resume) || self.inner.advance(&shape, runner, m)?.is_some() {
            let (key, row) = self.inner.saved(&shape, m.frame())?;
            rows += 1;
            while !division.as_mut().map_or(Ok(false), |it| it.takes(key, row))?
                && table.append(key, row)?.is_none()
            {
                let Fill::Dividing { level, expected } = how else {
                    table.index();
                    measure::add_batch(&mut self.usage, table);
                    return Ok(false);
                };
                let division = match &mut division {
                    Some(division) => division,
                    none => none.insert(Division::new(table.grant().bytes(), level, m)?),
                };
                division.make_room(table, rows as f64 / expected)?;
            }
        }
        table.index();
        measure::add_batch(&mut self.usage, table);
        if let Some(Division { parts, ceiling, level, .. }) = division {
            let inner = parts.finish()?;
            let outer = m.partitions(ceiling, level)?;
            self.overflow = Some(Box::new(Overflow { outer, inner, rows, level }));
        } else if table.is_empty() && !Shape::outer(node).preserved {
            self.step = Step::NextTable;
        }
        Ok(true)
    }

    /// Loads the next block or pair, if there is one.
    fn next_table(
        &mut self,
        node: &plan::HashJoin,
        inner: &mut Runner,
        m: &mut Machine,
    ) -> Result<bool> {
        if let Some(mut blocks) = self.blocks.take().filter(|blocks| blocks.more) {
            blocks.earlier = std::mem::replace(&mut blocks.now, m.spool());
            blocks.more = !self.fill(node, inner, Fill::NextBlock, m)?;
            self.outer.part = Some(blocks.outer.reader(m.account()));
            self.blocks = Some(blocks);
            return Ok(true);
        }
        if let Some(overflow) = self.overflow.take() {
            let Overflow { rows, level, .. } = *overflow;
            for (outer, inner) in overflow.outer.finish()?.into_iter().zip(overflow.inner) {
                self.usage.disk += outer.bytes() + inner.bytes();
                if outer.rows() > 0 || (inner.rows() > 0 && node.kind == JoinKind::Full) {
                    let divisible = level < DEEPEST && inner.rows() < rows - rows / 8;
                    self.pending.push(Pair { outer, inner, level: divisible.then_some(level + 1) });
                }
            }
        }
        let Some(pair) = self.pending.pop() else { return Ok(false) };
        self.outer.part = Some(pair.outer.reader(m.account()));
        self.inner.part = Some(pair.inner.reader(m.account()));
        let expected = pair.inner.rows() as f64;
        let how = pair.level.map_or(Fill::FirstBlock, |level| Fill::Dividing { level, expected });
        if !self.fill(node, inner, how, m)? {
            let (earlier, now) = (m.spool(), m.spool());
            self.blocks = Some(Box::new(Blocks { outer: pair.outer, earlier, now, more: true }));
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
                    let (side, overflow) = (&mut self.outer, &mut self.overflow);
                    let found = if !table.is_worth_warming() {
                        side.advance_outer(&shape, outer, overflow, m)?
                    } else if self.batch.advance() {
                        true
                    } else {
                        self.undo.restore(m.frame());
                        let mut room = true;
                        while room && side.advance_outer(&shape, outer, overflow, m)? {
                            let (key, row) = side.saved(&shape, m.frame())?;
                            room = self.batch.push(key, row)?;
                        }
                        self.undo.keep(m.frame(), shape.carry.iter().copied())?;
                        self.batch.warm(table);
                        self.batch.advance()
                    };
                    if !found {
                        let full = node.kind == JoinKind::Full;
                        self.step = if full { Step::Unmatched(None) } else { Step::NextTable };
                        continue;
                    }
                    let saved =
                        self.batch.current().or(side.part.as_ref().map(|part| part.current()));
                    if let Some((_, row)) = saved {
                        m.frame().restore(side.buffer, shape.carry, row)?;
                    }
                    let key = saved.map_or(&*side.key, |saved| saved.0);
                    self.matched = match &mut self.blocks {
                        Some(blocks) => blocks.earlier.next_row()? == Some(&[1]),
                        None => false,
                    };
                    let settled = self.matched && one_match;
                    self.step = Step::Match(table.find(key).filter(|_| !settled));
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
        (self.table, self.overflow, self.blocks, self.pending) = (None, None, None, Vec::new());
        self.batch.release();
        self.undo.forget();
        self.outer.release();
        self.inner.release();
    }
}
