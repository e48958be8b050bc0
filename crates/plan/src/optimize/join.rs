//! Choosing the order and the method of joins.
//!
//! Inner joins are ordered greedily: start from the input with the fewest rows, then keep adding
//! the connected input that is cheapest to join. Other joins stay where they were written.

use plimsoll_base::{Error, Result};
use plimsoll_types::{Comparison, Volatility, key};

use super::{
    Optimizer,
    estimate::{DISABLED, joined_rows},
    lower::{Built, Wanted},
};
use crate::{
    Expr, HashJoin, JoinKind, NestedLoop, Node, NodeKind, Slot,
    logical::{Join, Rel, Step},
    walk::SlotSet,
};

/// What putting a row into a hash table costs.
const HASH_ROW: f64 = 2.0;

/// One side of a join, not yet planned.
struct Input {
    rel: Rel,
    slots: SlotSet,
    /// What it reads from outside itself.
    free: Vec<Slot>,
}

impl Input {
    fn new(mut rel: Rel) -> Self {
        Self { slots: rel.defined(), free: rel.free_slots(), rel }
    }

    fn reads_any(&self, slots: &SlotSet) -> bool {
        self.free.iter().any(|slot| slots.contains(slot))
    }
}

/// The outer side of a join, planned.
struct Outer {
    built: Built,
    slots: SlotSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Runs the inner side for each outer row, with the conditions inside it.
    Probe,
    Hash,
    Replay,
}

#[derive(Clone, Copy)]
struct Choice {
    method: Method,
    cost: f64,
    /// The inner rows that each outer row finds.
    matches: f64,
}

/// Which argument reads the outer side, if `condition` equates something of each side.
fn outer_operand(condition: &Expr, outer: &SlotSet, inner: &SlotSet) -> Option<usize> {
    let (Comparison::Eq, a, b) = condition.as_comparison()? else { return None };
    if !key::comparable(a.ty, b.ty) || condition.volatility() == Volatility::Volatile {
        return None;
    }
    let only = |expr: &Expr, own, other| expr.reads_any(own) && !expr.reads_any(other);
    [(a, b), (b, a)].iter().position(|(a, b)| only(a, outer, inner) && only(b, inner, outer))
}

impl Optimizer<'_, '_> {
    #[inline(never)]
    pub(super) fn join(
        &mut self,
        join: Join,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        if join.kind == JoinKind::Inner {
            let mut inputs = Vec::new();
            flatten(Rel::Join(Box::new(join)), &mut inputs, &mut conditions);
            return self.inner_joins(inputs, conditions, wanted);
        }
        let Join { kind, left, right, condition } = join;
        let (slots, inner, mut terms) = (left.defined(), Input::new(right), Vec::new());
        condition.into_terms(&mut terms);
        let passes = |it: &mut Expr| {
            kind != JoinKind::Full
                && !it.reads_any(&inner.slots)
                && (it.reads_any(&slots) || it.volatility() != Volatility::Volatile)
        };
        let below: Vec<_> = conditions.extract_if(.., passes).collect();
        if kind == JoinKind::Semi
            && let Some(keys) = self.driving_keys(&left, &slots, &below, &inner, &terms)?
        {
            let distinct = inner.rel.then(Step::Aggregate { keys, calls: Vec::new() });
            let built = self.lower(distinct, Vec::new(), Wanted::default())?;
            terms.extend(below);
            let outer = Outer { built, slots: inner.slots };
            let joined =
                self.attach(outer, JoinKind::Inner, Input::new(left), terms, Wanted::default())?;
            return Ok(Built::unordered(joined.built.node.filtered(conditions), wanted));
        }
        let built = self.lower_outer(left, &slots, below, wanted)?;
        Ok(self
            .attach(Outer { built, slots }, kind, inner, terms, wanted)?
            .built
            .filtered(conditions))
    }

    /// Plans the first input, in the wanted order if that is its own and only a few rows are read.
    fn lower_outer(
        &mut self,
        rel: Rel,
        slots: &SlotSet,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let own = wanted.order.iter().all(|key| slots.contains(&key.slot));
        if own && (wanted.limit.is_some() || !self.methods.sort) {
            return self.lower(rel, conditions, wanted);
        }
        Ok(Built::unordered(self.lower(rel, conditions, Wanted::default())?.node, wanted))
    }

    /// The inner slots of a semi-join, if looking up each distinct value of them on the left beats
    /// reading the left.
    fn driving_keys(
        &self,
        left: &Rel,
        slots: &SlotSet,
        below: &[Expr],
        inner: &Input,
        terms: &[Expr],
    ) -> Result<Option<Vec<Slot>>> {
        let key = |term: &Expr| {
            term.args[1 - outer_operand(term, slots, &inner.slots)?].unlabelled().as_slot()
        };
        let Some(keys) =
            terms.iter().map(key).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
        else {
            return Ok(None);
        };
        let whole = self.estimate(left, &below.iter().collect::<Vec<_>>())?;
        let probe = self.estimate(left, &below.iter().chain(terms).collect::<Vec<_>>())?;
        let values = self.estimate(&inner.rel, &[])?.rows;
        Ok((self.methods.nestloop && values * probe.cost < whole.cost).then_some(keys))
    }

    fn inner_joins(
        &mut self,
        mut inputs: Vec<Input>,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let mut missing: SlotSet = inputs.iter().flat_map(|it| &it.slots).copied().collect();
        let (each_row, gates) = conditions
            .extract_if(.., |it| !it.reads_any(&missing))
            .partition(|it| it.volatility() == Volatility::Volatile);
        // A condition can be tested once `input` is the only missing one that it reads.
        let is_due = |condition: &Expr, input: &Input, missing: &SlotSet| {
            !condition.reads(|slot| missing.contains(&slot) && !input.slots.contains(&slot))
        };
        let mut outer: Option<Outer> = None;
        while !inputs.is_empty() {
            let mut best = None;
            for (index, input) in inputs.iter().enumerate().filter(|it| !it.1.reads_any(&missing)) {
                self.work.poll()?;
                let due: Vec<_> =
                    conditions.iter().filter(|it| is_due(it, input, &missing)).collect();
                let rank = match &outer {
                    None => (false, self.starting_rows(input, &due, wanted)?),
                    Some(outer) => {
                        let choice = self.choose(outer, JoinKind::Inner, input, &due, wanted)?;
                        let connected = input.reads_any(&outer.slots)
                            || due.iter().any(|it| it.reads_any(&outer.slots));
                        (!connected, choice.cost + outer.built.node.rows * choice.matches)
                    }
                };
                if best.is_none_or(|(_, least)| rank < least) {
                    best = Some((index, rank));
                }
            }
            let (index, _) =
                best.ok_or_else(|| Error::internal("lateral references form a cycle"))?;
            let input = inputs.remove(index);
            let due = conditions.extract_if(.., |it| is_due(it, &input, &missing)).collect();
            missing.retain(|slot| !input.slots.contains(slot));
            outer = Some(match outer {
                Some(outer) => self.attach(outer, JoinKind::Inner, input, due, wanted)?,
                None => Outer {
                    built: self.lower_outer(input.rel, &input.slots, due, wanted)?,
                    slots: input.slots,
                },
            });
        }
        let outer = outer.ok_or_else(|| Error::internal("a join has no inputs"))?;
        Ok(outer.built.filtered(each_row).gated(gates))
    }

    /// How many rows would be read from `input` if the join began with it.
    fn starting_rows(
        &self,
        input: &Input,
        conditions: &[&Expr],
        wanted: Wanted<'_>,
    ) -> Result<f64> {
        let rows = self.estimate(&input.rel, conditions)?.rows;
        Ok(match (&input.rel, wanted.limit) {
            (Rel::Table(scan), Some(limit))
                if !wanted.order.is_empty()
                    && wanted.order.iter().all(|key| input.slots.contains(&key.slot))
                    && self.access(scan, conditions, wanted).ordered =>
            {
                rows.min(limit)
            }
            _ => rows,
        })
    }

    fn choose(
        &self,
        outer: &Outer,
        kind: JoinKind,
        inner: &Input,
        terms: &[&Expr],
        wanted: Wanted<'_>,
    ) -> Result<Choice> {
        let limit = wanted.limit.filter(|_| outer.built.ordered).unwrap_or(f64::MAX);
        let rows = outer.built.node.rows.min(limit).max(1.0);
        let unless = |enabled| if enabled { 0.0 } else { DISABLED };
        let probe = self.estimate(&inner.rel, terms)?;
        let cost = rows * probe.cost + unless(self.methods.nestloop);
        let probing = Choice { method: Method::Probe, cost, matches: probe.rows };
        if inner.reads_any(&outer.slots) {
            return Ok(probing);
        }
        let own: Vec<_> = terms.iter().copied().filter(|it| !it.reads_any(&outer.slots)).collect();
        let alone = self.estimate(&inner.rel, &own)?;
        let has_keys =
            terms.iter().any(|it| outer_operand(it, &outer.slots, &inner.slots).is_some());
        let once = if kind == JoinKind::Full
            || has_keys && (self.methods.hashjoin || !self.methods.nestloop)
        {
            let cost = alone.cost + alone.rows * HASH_ROW + rows + unless(self.methods.hashjoin);
            Choice { method: Method::Hash, cost, ..probing }
        } else {
            let cost = alone.cost + rows * alone.rows + unless(self.methods.nestloop);
            Choice { method: Method::Replay, cost, ..probing }
        };
        // Probing must gain from the conditions: otherwise a wrong guess of `rows` is ruinous.
        let gains = kind != JoinKind::Full && probe.cost < alone.cost;
        Ok(if gains && probing.cost < once.cost { probing } else { once })
    }

    /// Joins one more input to `outer`.
    fn attach(
        &mut self,
        outer: Outer,
        kind: JoinKind,
        inner: Input,
        mut terms: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Outer> {
        let choice =
            self.choose(&outer, kind, &inner, &terms.iter().collect::<Vec<_>>(), wanted)?;
        let Outer { built: Built { node: outer, mut ordered }, mut slots } = outer;
        let rows = joined_rows(kind, outer.rows, choice.matches);
        let passes = |it: &mut Expr| match choice.method {
            Method::Probe => true,
            _ => kind != JoinKind::Full && !it.reads_any(&slots) && it.reads_any(&inner.slots),
        };
        let below = terms.extract_if(.., passes).collect();
        let node = self.lower(inner.rel, below, Wanted::default())?.node;
        self.work.spend(size_of::<HashJoin>())?;
        let joined = if choice.method == Method::Hash {
            let mut sides = [(outer, Vec::new()), (node, Vec::new())];
            terms.retain_mut(|term| {
                let Some(at) = outer_operand(term, &slots, &inner.slots) else { return true };
                sides[0].1.push(term.args[at].take());
                sides[1].1.push(term.args[1 - at].take());
                false
            });
            if kind == JoinKind::Inner && sides[0].0.rows < sides[1].0.rows {
                sides.reverse();
            }
            ordered = wanted.order.is_empty();
            let [(outer, outer_keys), (inner, inner_keys)] = sides;
            let (condition, outer_carry, inner_carry) =
                (Expr::all_of(terms), Vec::new(), Vec::new());
            let join = HashJoin {
                kind,
                outer,
                inner,
                outer_keys,
                inner_keys,
                condition,
                outer_carry,
                inner_carry,
            };
            NodeKind::HashJoin(Box::new(join))
        } else {
            let (condition, materialize) = (Expr::all_of(terms), choice.method == Method::Replay);
            let join = NestedLoop {
                kind,
                outer,
                inner: node,
                condition,
                inner_carry: Vec::new(),
                materialize,
            };
            NodeKind::NestedLoop(Box::new(join))
        };
        slots.extend(inner.slots);
        Ok(Outer { built: Built { node: Node::new(joined, rows), ordered }, slots })
    }
}

/// Collects the inputs and conditions of adjacent inner joins, in the order written.
fn flatten(rel: Rel, inputs: &mut Vec<Input>, conditions: &mut Vec<Expr>) {
    let mut waiting = vec![rel];
    while let Some(rel) = waiting.pop() {
        match rel {
            Rel::Join(join) if join.kind == JoinKind::Inner => {
                join.condition.into_terms(conditions);
                waiting.extend([join.right, join.left]);
            }
            other => inputs.push(Input::new(other)),
        }
    }
}
