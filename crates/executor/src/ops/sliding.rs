//! An aggregate over a range of a partition's rows whose two ends only move forward.
//!
//! The range is split in two. The later part is one running state. For the earlier part a spool
//! holds the state of each of its suffixes, so a row leaves without any work. When that part runs
//! out, the later one takes its place. Each row is thus read twice, however wide the frame.

use std::ops::Range;

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;
use plimsoll_plan as plan;
use plimsoll_spill::{Spool, SpoolCursor};
use plimsoll_types::{AggState, Call, Merge};

use super::accumulate::{self, Accumulator};
use super::window_frame::Partition;
use crate::machine::Machine;

/// A range of up to this many rows is quicker to aggregate afresh.
const FEW: u64 = 4;

/// What one call reads its rows with.
pub(super) struct Source<'a> {
    pub node: &'a plan::Window,
    pub call: Accumulator<'a>,
    pub merge: Merge,
    pub partition: &'a mut Partition,
}

impl Source<'_> {
    pub fn step(
        &mut self,
        rows: Range<u64>,
        cursor: &mut SpoolCursor,
        state: &mut AggState,
        m: &mut Machine,
    ) -> Result<()> {
        for row in rows {
            self.partition.load(self.node, cursor, row, m)?;
            accumulate::step(self.call, state, m)?;
        }
        Ok(())
    }

    fn merge(&self, state: &mut AggState, later: &AggState, m: &mut Machine) -> Result<()> {
        let result = m.program.slots[self.call.output.index()];
        let call = Call { result, ..Call::new(&m.work.arena, m.context) };
        state.absorb(&call, later, self.merge)?;
        m.work.arena.reset();
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Sliding {
    /// Row `n` is the state of the `n + 1` rows before `middle`.
    suffixes: Option<Box<Spool>>,
    suffix_cursor: SpoolCursor,
    middle: u64,
    /// The state of the rows from `middle` to `end`.
    later: AggState,
    end: u64,
    cursor: SpoolCursor,
}

impl Sliding {
    /// Adds `rows` to `state`.
    pub fn add(
        &mut self,
        rows: Range<u64>,
        source: &mut Source,
        state: &mut AggState,
        m: &mut Machine,
    ) -> Result<()> {
        if rows.end - rows.start <= FEW {
            return source.step(rows, &mut self.cursor, state, m);
        }
        let held = self.suffixes.as_ref().map_or(0, |suffixes| suffixes.len());
        if !(self.middle - held..=self.middle).contains(&rows.start) || rows.end < self.end {
            self.refill(rows.clone(), source, m)?;
        }
        source.step(self.end..rows.end, &mut self.cursor, &mut self.later, m)?;
        self.end = rows.end;
        if let Some(suffixes) = self.suffixes.as_mut().filter(|_| rows.start < self.middle) {
            suffixes.seek(&mut self.suffix_cursor, self.middle - rows.start - 1)?;
            let saved = suffixes.read(&mut { self.suffix_cursor })?;
            let saved = saved.ok_or_else(|| Error::internal("a frame's state is missing"))?;
            source.merge(state, &AggState::restore(saved, m.account())?, m)?;
        }
        source.merge(state, &self.later, m)
    }

    /// Makes `rows` the earlier part.
    fn refill(&mut self, rows: Range<u64>, source: &mut Source, m: &mut Machine) -> Result<()> {
        let suffixes = self.suffixes.get_or_insert_with(|| Box::new(m.spool()));
        suffixes.clear();
        (self.middle, self.end) = (rows.end, rows.end);
        (self.later, self.suffix_cursor) = Default::default();
        let (mut suffix, mut bytes) = (AggState::default(), Buffer::new(m.account()));
        for row in rows.rev() {
            let mut longer = AggState::default();
            source.partition.rows.seek(&mut self.cursor, row)?;
            source.step(row..row + 1, &mut { self.cursor }, &mut longer, m)?;
            source.merge(&mut longer, &suffix, m)?;
            longer.save(&mut bytes)?;
            suffixes.push(&bytes)?;
            suffix = longer;
        }
        Ok(())
    }
}
