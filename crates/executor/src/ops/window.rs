//! Window functions, over one spooled partition at a time.

use std::ops::Range;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;
use plimsoll_plan::{self as plan, FrameEdge, FrameExclusion, Slot, WindowCall, WindowFunction};
use plimsoll_spill::SpoolCursor;
use plimsoll_types::{AggState, Function};

use super::Runner;
use super::accumulate::{self, Accumulator};
use super::order::Runs;
use super::sliding::{Sliding, Source};
use super::window_frame::{Edges, Partition};
use crate::frame::{BufferId, Frame, KEPT, Register, Undo};
use crate::machine::Machine;

pub(super) struct Window {
    partition: Option<Partition>,
    calls: Vec<CallState>,
    order: Vec<Slot>,
    partitions: Runs,
    peers: Runs,
    /// The input's current row is the first of the next partition.
    ahead: bool,
    next: u64,
    undo: Undo,
    row: Buffer,
    input: BufferId,
    output: BufferId,
}

#[derive(Default)]
struct CallState {
    edges: Edges,
    cursor: SpoolCursor,
    /// An aggregate's state, and the rows that it has seen.
    state: AggState,
    seen: Range<u64>,
    /// Instead, for the rows before and after those that a moving frame excludes.
    sliding: [Sliding; 2],
    /// `ntile`'s argument.
    buckets: Option<u64>,
}

impl Window {
    pub fn new(node: &plan::Window, frame: &mut Frame) -> Result<Self> {
        Ok(Self {
            partition: None,
            calls: Vec::with_capacity(node.calls.len()),
            order: node.order.iter().map(|key| key.slot).collect(),
            partitions: Runs::new(frame.account()),
            peers: Runs::new(frame.account()),
            ahead: false,
            next: 0,
            undo: Undo::new(frame.account()),
            row: Buffer::new(frame.account()),
            input: frame.add_buffer()?,
            output: frame.add_buffer()?,
        })
    }

    pub fn next(
        &mut self,
        node: &plan::Window,
        rows: &mut Runner,
        fresh: bool,
        m: &mut Machine,
    ) -> Result<bool> {
        if fresh {
            self.release();
            for call in &node.calls {
                self.calls
                    .push(CallState { edges: Edges::new(&call.frame, m)?, ..Default::default() });
            }
            self.ahead = rows.next(&node.input, m)?;
            if self.ahead {
                self.partitions.starts_run(&node.partition, m)?;
            }
        }
        let partition = self.partition.get_or_insert_with(|| Partition::new(self.input, m));
        if self.next == partition.rows.len() {
            if !self.ahead {
                self.release();
                return Ok(false);
            }
            partition.clear();
            self.calls.iter_mut().for_each(CallState::rewind);
            self.undo.restore(m.frame());
            let mut group = 0u64;
            loop {
                let new_peers = self.peers.starts_run(&self.order, m)?;
                group += u64::from(new_peers && !partition.rows.is_empty());
                self.row.clear();
                self.row.extend_from_slice(&group.to_le_bytes())?;
                m.frame().append(&node.carry, &mut self.row)?;
                partition.rows.push(&self.row)?;
                self.ahead = rows.next(&node.input, m)?;
                if !self.ahead || self.partitions.starts_run(&node.partition, m)? {
                    break;
                }
            }
            self.undo.keep(m.frame(), node.carry.iter().copied())?;
            self.next = 0;
        }
        partition.enter(self.next)?;
        self.next += 1;
        m.frame().buffer(self.output).clear();
        for (call, state) in node.calls.iter().zip(&mut self.calls) {
            let value = state.compute(node, call, partition, self.output, m)?;
            let value = m.frame().copy(self.output, value)?;
            m.frame().set(call.output, value);
        }
        partition.load_current(node, m)?;
        Ok(true)
    }

    pub fn usage(&self) -> plan::Usage {
        super::measure::of_spool(self.partition.as_ref().map(|it| &it.rows))
    }

    pub fn release(&mut self) {
        (self.partition, self.next) = (None, 0);
        self.calls.clear();
        self.undo.forget();
        self.partitions.release();
        self.peers.release();
        self.row.reset(KEPT);
    }
}

/// An integer argument, as of the current row.
fn number(
    node: &plan::Window,
    arg: &plan::Expr,
    partition: &mut Partition,
    m: &mut Machine,
) -> Result<Option<i64>> {
    partition.load_current(node, m)?;
    Ok(m.eval(arg)?.non_null().map(|value| value.int()))
}

fn positive(number: Option<i64>, function: &str, state: SqlState) -> Result<Option<u64>> {
    if number.is_some_and(|number| number <= 0) {
        return Err(Error::new(state, format!("argument of {function} must be greater than zero")));
    }
    Ok(number.map(i64::unsigned_abs))
}

/// The bucket of `row`, from 1. The first buckets each take one of the rows left over.
fn ntile(row: u64, rows: u64, buckets: u64) -> u64 {
    let (size, larger) = (rows / buckets, rows % buckets);
    1 + if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size }
}

impl CallState {
    fn rewind(&mut self) {
        self.edges.rewind();
        *self = Self { edges: std::mem::take(&mut self.edges), ..Self::default() };
    }

    fn compute(
        &mut self,
        node: &plan::Window,
        call: &WindowCall,
        partition: &mut Partition,
        output: BufferId,
        m: &mut Machine,
    ) -> Result<Register> {
        use WindowFunction as F;
        let count = |count: u64| Ok(Register::Int(count as i64));
        let share = |part: u64, whole: u64| Ok(Register::Float(part as f64 / whole.max(1) as f64));
        let (current, rows) = (partition.current, partition.rows.len());
        let row = match call.function {
            F::RowNumber => return count(current + 1),
            F::Rank => return count(partition.peers.start + 1),
            F::DenseRank => return count(partition.group + 1),
            F::PercentRank => return share(partition.peers.start, rows - 1),
            F::CumeDist => return share(partition.peers.end, rows),
            F::Ntile => {
                if self.buckets.is_none() {
                    let buckets = number(node, &call.args[0], partition, m)?;
                    self.buckets =
                        positive(buckets, "ntile", SqlState::INVALID_ARGUMENT_FOR_NTILE)?;
                }
                return self.buckets.map_or(Ok(Register::Null), |n| count(ntile(current, rows, n)));
            }
            F::Aggregate(function) => {
                return self.aggregate(node, call, function, partition, output, m);
            }
            F::Lag | F::Lead => {
                let offset = call.args.get(1).map(|arg| number(node, arg, partition, m));
                let Some(offset) = offset.unwrap_or(Ok(Some(1)))? else {
                    return Ok(Register::Null);
                };
                let offset = if call.function == F::Lag { -offset } else { offset };
                let row = current.checked_add_signed(offset).filter(|&row| row < rows);
                if let (None, Some(default)) = (row, call.args.get(2)) {
                    m.clear_scratch();
                    return m.compute(default);
                }
                row
            }
            F::FirstValue | F::LastValue | F::NthValue => {
                let frame = partition.frame(node, &call.frame, &mut self.edges, m)?;
                let mut frame = frame.into_iter().flatten();
                match call.function {
                    F::FirstValue => frame.next(),
                    F::LastValue => frame.next_back(),
                    _ => {
                        let nth = number(node, &call.args[1], partition, m)?;
                        positive(nth, "nth_value", SqlState::INVALID_ARGUMENT_FOR_NTH_VALUE)?
                            .and_then(|nth| frame.nth(nth as usize - 1))
                    }
                }
            }
        };
        let Some(row) = row else { return Ok(Register::Null) };
        partition.load(node, &mut self.cursor, row, m)?;
        m.clear_scratch();
        m.compute(&call.args[0])
    }

    /// Slides with the frame if the function allows. Any other goes on from the last row's state
    /// if the frame has only grown, and otherwise starts again.
    fn aggregate(
        &mut self,
        node: &plan::Window,
        call: &WindowCall,
        function: &'static Function,
        partition: &mut Partition,
        output: BufferId,
        m: &mut Machine,
    ) -> Result<Register> {
        let accumulator = Accumulator {
            function,
            args: &call.args,
            filter: call.filter.as_ref(),
            output: call.output,
        };
        let mut frame = partition.frame(node, &call.frame, &mut self.edges, m)?;
        let only_grows = call.frame.exclude == FrameExclusion::NoOthers
            && matches!(call.frame.start, FrameEdge::UnboundedPreceding);
        if let Some(merge) = function.merge().filter(|_| !only_grows) {
            let mut source = Source { node, call: accumulator, merge, partition };
            let ([before, kept, after], mut state) = (frame, AggState::default());
            self.sliding[0].add(before, &mut source, &mut state, m)?;
            source.step(kept, &mut self.cursor, &mut state, m)?;
            self.sliding[1].add(after, &mut source, &mut state, m)?;
            accumulate::finish(accumulator, &state, output, m)?;
            return Ok(m.frame().register(call.output));
        }
        let seen = std::mem::replace(&mut self.seen, frame[0].clone());
        if call.frame.exclude == FrameExclusion::NoOthers
            && seen.start == self.seen.start
            && seen.end <= self.seen.end
        {
            frame[0].start = seen.end;
        } else {
            self.state = AggState::default();
        }
        for row in frame.into_iter().flatten() {
            partition.load(node, &mut self.cursor, row, m)?;
            accumulate::step(accumulator, &mut self.state, m)?;
        }
        accumulate::finish(accumulator, &self.state, output, m)?;
        Ok(m.frame().register(call.output))
    }
}
