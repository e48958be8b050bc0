//! Feeding rows to one aggregate call, and getting its result.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;
use plimsoll_plan::OrderedSet::{Mode, PercentileCont, PercentileDisc};
use plimsoll_plan::{AggregateCall, Expr, Slot};
use plimsoll_spill::Sorter;
use plimsoll_types::key::{self, Order};
use plimsoll_types::{AggState, Body, Call, Datum, FinishFn, Function, StepFn, Type};
use smallvec::SmallVec;

use super::ordered_set::Group;
use crate::codec;
use crate::frame::BufferId;
use crate::machine::{Machine, key_order};

fn bodies(function: &Function) -> Result<(StepFn, FinishFn)> {
    match function.body {
        Body::Aggregate { step, finish } => Ok((step, finish)),
        _ => Err(Error::internal(format!("{} is not an aggregate", function.name))),
    }
}

fn ignores(function: &Function, args: &[Datum]) -> bool {
    function.strict && args.iter().any(|arg| arg.is_null())
}

/// A call of an aggregate, for a group or for a window.
#[derive(Clone, Copy)]
pub(super) struct Accumulator<'a> {
    pub function: &'a Function,
    pub args: &'a [Expr],
    pub filter: Option<&'a Expr>,
    pub output: Slot,
}

impl<'a> From<&'a AggregateCall> for Accumulator<'a> {
    #[inline]
    fn from(call: &'a AggregateCall) -> Self {
        let AggregateCall { function, args, filter, output, .. } = call;
        Self { function, args, filter: filter.as_ref(), output: *output }
    }
}

fn result_type(node: Accumulator, m: &Machine) -> Type {
    m.program.slots[node.output.index()]
}

fn arg_types(node: Accumulator) -> SmallVec<[Type; 4]> {
    node.args.iter().map(|arg| arg.ty).collect()
}

/// Whether the call must see its group's rows sorted.
pub(super) fn sorts(node: &AggregateCall) -> bool {
    node.distinct || !node.order.is_empty()
}

/// Feeds the current row to a call that does not sort.
#[inline]
pub(super) fn step(node: Accumulator, state: &mut AggState, m: &mut Machine) -> Result<()> {
    if !m.passes(node.filter)? {
        return Ok(());
    }
    let ((step, _), result) = (bodies(node.function)?, result_type(node, m));
    m.clear_scratch();
    if let [] | [_] = *node.args {
        // The common shapes, without the lists that any number of arguments needs.
        let arg = node.args.first().map(|arg| m.compute(arg)).transpose()?;
        let work = &mut *m.work;
        let (arg, ty) = (arg.map(|arg| work.frame.datum(arg)), node.args.first().map(|arg| arg.ty));
        if !ignores(node.function, arg.as_slice()) {
            let call =
                Call { arena: &work.arena, context: m.context, arg_types: ty.as_slice(), result };
            step(&call, state, arg.as_slice())?;
            if work.arena.bytes() > 0 {
                work.arena.reset();
            }
        }
        return Ok(());
    }
    m.apply(node.args, result, |call, args| {
        if !ignores(node.function, args) {
            step(call, state, args)?;
        }
        Ok(Datum::Null)
    })?;
    Ok(())
}

/// Puts the call's result in its slot, with its bytes appended to `buffer`.
pub(super) fn finish(
    node: Accumulator,
    state: &AggState,
    buffer: BufferId,
    m: &mut Machine,
) -> Result<()> {
    let ((_, finish), result, types) =
        (bodies(node.function)?, result_type(node, m), arg_types(node));
    let work = &mut *m.work;
    let call = Call { arena: &work.arena, context: m.context, arg_types: &types, result };
    work.frame.put(buffer, node.output, finish(&call, state)?)?;
    work.arena.reset();
    Ok(())
}

/// One group's arguments to a call with DISTINCT or ORDER BY.
pub(super) struct Collected {
    sorter: Sorter,
    key: Buffer,
    row: Buffer,
    rows: u64,
}

impl Collected {
    pub fn new(m: &Machine) -> Self {
        let (key, row) = (Buffer::new(m.account()), Buffer::new(m.account()));
        Self { sorter: m.sorter(), key, row, rows: 0 }
    }

    pub fn add(&mut self, node: &AggregateCall, m: &mut Machine) -> Result<()> {
        if !m.passes(node.filter.as_ref())? {
            return Ok(());
        }
        self.key.clear();
        self.row.clear();
        if let (Some(Mode | PercentileDisc | PercentileCont), [(sorted, direction)]) =
            (node.ordered_set, &node.order[..])
        {
            let Some(value) = m.eval(sorted)?.non_null() else { return Ok(()) };
            key::encode(sorted.ty, value, key_order(*direction), &mut self.key)?;
            codec::write(value, &mut self.row)?;
        } else {
            for (value, direction) in &node.order {
                m.push_key(value, key_order(*direction), &mut self.key)?;
            }
        }
        for arg in node.args.iter().filter(|_| node.ordered_set.is_none()) {
            let value = m.eval(arg)?;
            if ignores(node.function, &[value]) {
                return Ok(());
            }
            if node.distinct {
                key::encode(arg.ty, value, Order::ASC, &mut self.key)?;
            }
            codec::write(value, &mut self.row)?;
        }
        self.rows += 1;
        self.sorter.push(&self.key, &self.row)
    }

    /// For an ordered-set aggregate.
    pub fn sorted(self) -> Result<Group> {
        Ok(Group { sorted: self.sorter.finish()?, rows: self.rows })
    }

    pub fn feed(
        mut self,
        node: &AggregateCall,
        state: &mut AggState,
        m: &mut Machine,
    ) -> Result<()> {
        let (step, _) = bodies(node.function)?;
        let (result, types) = (result_type(node.into(), m), arg_types(node.into()));
        let mut sorted = self.sorter.finish()?;
        self.key.clear();
        while let Some((key, row)) = sorted.next_row()? {
            m.waiter.poll()?;
            if node.distinct {
                if *key == *self.key {
                    continue;
                }
                self.key.clear();
                self.key.extend_from_slice(key)?;
            }
            let call = Call { arena: &m.work.arena, context: m.context, arg_types: &types, result };
            step(&call, state, &codec::read_all::<SmallVec<[Datum; 4]>>(row)?)?;
            m.work.arena.reset();
        }
        Ok(())
    }
}
