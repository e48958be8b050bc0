//! Choosing the order of inner joins.
//!
//! Plans grow one input at a time. Of those that hold the same inputs only the cheapest goes on,
//! and the cheapest that has the wanted order. That is exhaustive for a few inputs; for more, each
//! round keeps a bounded number of plans, and for very many only one.

use hashbrown::HashMap;
use plimsoll_base::{Error, Result};
use plimsoll_types::Volatility;

use super::{
    Optimizer,
    join::{Choice, Input, Left, Outer},
    lower::{Built, Wanted},
};
use crate::{
    Expr, JoinKind, Slot,
    cost::Stream,
    logical::{Join, Rel},
};

/// The plans that a round keeps, and the most inputs for which it keeps that many.
const BEAM: usize = 40;
const MAX_SEARCHED: usize = 12;

/// The inputs and conditions of adjacent inner joins.
struct Graph<'g> {
    inputs: &'g [Input],
    conditions: &'g [Expr],
    owners: HashMap<Slot, usize>,
    /// For each condition, the inputs that it reads.
    readers: Vec<Vec<usize>>,
    /// For each input, the conditions that read it.
    touching: Vec<Vec<usize>>,
    /// For each input, those that must come before it because it reads them.
    after: Vec<Vec<usize>>,
}

#[derive(Clone)]
struct Partial {
    has: Vec<bool>,
    first: usize,
    /// The first input is asked for the wanted order.
    in_order: bool,
    steps: Vec<(usize, Choice)>,
    stream: Stream,
    ordered: bool,
}

impl<'g> Graph<'g> {
    fn new(inputs: &'g [Input], conditions: &'g [Expr]) -> Self {
        let owners: HashMap<_, _> = (0..)
            .zip(inputs)
            .flat_map(|(index, input)| input.slots.iter().map(move |&slot| (slot, index)))
            .collect();
        let (mut readers, mut touching) = (Vec::new(), vec![Vec::new(); inputs.len()]);
        for (index, condition) in conditions.iter().enumerate() {
            let mut read = Vec::new();
            condition.each_slot(&mut |slot| read.extend(owners.get(&slot)));
            read.sort_unstable();
            read.dedup();
            read.iter().for_each(|&input: &usize| touching[input].push(index));
            readers.push(read);
        }
        let needs = |input: &Input| {
            input.free.iter().filter_map(|slot| owners.get(slot)).copied().collect()
        };
        Self {
            after: inputs.iter().map(needs).collect(),
            inputs,
            conditions,
            owners,
            readers,
            touching,
        }
    }

    /// The conditions that can first be tested when `next` joins `has`.
    fn due(&self, has: &[bool], next: usize) -> impl Iterator<Item = usize> {
        let is_due =
            move |&index: &usize| self.readers[index].iter().all(|&it| it == next || has[it]);
        self.touching[next].iter().copied().filter(is_due)
    }

    fn terms(&self, has: &[bool], next: usize) -> Vec<&'g Expr> {
        self.due(has, next).map(|index| &self.conditions[index]).collect()
    }

    /// The inputs that may come next. A cross product is made only if nothing else is left.
    fn candidates(&self, has: &[bool]) -> Vec<usize> {
        let is_ready = |&next: &usize| !has[next] && self.after[next].iter().all(|&it| has[it]);
        let is_connected = |&next: &usize| {
            !self.after[next].is_empty() || self.due(has, next).any(|it| self.readers[it].len() > 1)
        };
        let (connected, apart): (Vec<_>, _) =
            (0..has.len()).filter(is_ready).partition(is_connected);
        if connected.is_empty() { apart } else { connected }
    }
}

impl Optimizer<'_, '_> {
    pub(super) fn inner_joins(
        &mut self,
        join: Join,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let (mut waiting, mut inputs) = (vec![Rel::Join(Box::new(join))], Vec::new());
        while let Some(rel) = waiting.pop() {
            match rel {
                Rel::Join(join) if join.kind == JoinKind::Inner => {
                    join.condition.into_terms(&mut conditions);
                    waiting.extend([join.right, join.left]);
                }
                other => inputs.push(self.input(other)),
            }
        }
        let (best, due) = self.search(&inputs, &conditions, wanted)?;
        let mut inputs: Vec<_> = inputs.into_iter().map(Some).collect();
        let mut conditions: Vec<_> = conditions.into_iter().map(Some).collect();
        let mut due = due.into_iter();
        let mut take = |index: usize| {
            let terms = due.next().into_iter().flatten().filter_map(|it| conditions[it].take());
            (inputs[index].take().expect("an input is joined once"), terms.collect::<Vec<_>>())
        };
        let (Input { rel, mut slots, .. }, terms) = take(best.first);
        let mut left = Left::Unplanned(rel, terms, best.in_order);
        for (index, choice) in best.steps {
            let (input, terms) = take(index);
            let added = input.slots.clone();
            left = Left::Planned(self.attach(
                (left, &slots),
                JoinKind::Inner,
                input,
                terms,
                choice,
                wanted,
            )?);
            slots.extend(added);
        }
        let built = self.plan_left(left, wanted)?;
        let (each_row, gates) = conditions
            .into_iter()
            .flatten()
            .partition(|it| it.volatility() == Volatility::Volatile);
        Ok(self.filtered(built, each_row).gated(gates))
    }

    /// The best plan, and the conditions that are tested as each of its inputs is added.
    #[inline(never)]
    fn search(
        &self,
        inputs: &[Input],
        conditions: &[Expr],
        wanted: Wanted<'_>,
    ) -> Result<(Partial, Vec<Vec<usize>>)> {
        let (graph, count) = (Graph::new(inputs, conditions), inputs.len());
        let beam = if count <= MAX_SEARCHED { BEAM } else { 1 };
        let plan_bytes = size_of::<Partial>() + count * (1 + size_of::<(usize, Choice)>());
        let _charge = self.work.planner.account.charge(2 * (beam + 1) * plan_bytes)?;
        let price = |plan: &Partial| self.price(plan.stream, plan.ordered, wanted);
        // What a plan's rows will cost in the joins to come is not known yet.
        let promise = |plan: &Partial| plan.stream.cost + self.model.tuples(plan.stream.rows);
        let offer = |round: &mut Vec<Partial>, new: Partial, last: bool| {
            let rank = |plan: &Partial| if last { price(plan) } else { promise(plan) };
            match round
                .iter_mut()
                .find(|old| last || old.has == new.has && old.ordered == new.ordered)
            {
                Some(old) => {
                    if price(&new).beats(price(old)) {
                        *old = new;
                    }
                }
                None => {
                    round.push(new);
                    round.sort_by(|a, b| rank(a).compare(&rank(b)));
                    round.truncate(beam);
                }
            }
        };
        let (none, mut round) = (vec![false; count], Vec::new());
        for first in graph.candidates(&none) {
            for plan in self.openings(&graph, first, wanted)? {
                offer(&mut round, plan, false);
            }
        }
        for size in 2..=count {
            for plan in std::mem::take(&mut round) {
                for next in graph.candidates(&plan.has) {
                    self.work.poll()?;
                    offer(&mut round, self.extend(&graph, &plan, next, wanted)?, size == count);
                }
            }
        }
        let best = round.pop().ok_or_else(|| Error::internal("lateral references form a cycle"))?;
        let (mut has, mut due) = (none, Vec::new());
        for next in [best.first].into_iter().chain(best.steps.iter().map(|step| step.0)) {
            due.push(graph.due(&has, next).collect());
            has[next] = true;
        }
        Ok((best, due))
    }

    /// The ways to begin with one input: as is cheapest, and as the consumer would like.
    fn openings(
        &self,
        graph: &Graph<'_>,
        first: usize,
        wanted: Wanted<'_>,
    ) -> Result<Vec<Partial>> {
        let (input, mut has) = (&graph.inputs[first], vec![false; graph.inputs.len()]);
        let terms = graph.terms(&has, first);
        has[first] = true;
        let own =
            !wanted.is_nothing() && wanted.order.iter().all(|key| input.slots.contains(&key.slot));
        let open = |in_order: bool| {
            let prediction = self.predict(
                &input.rel,
                &terms,
                if in_order { wanted } else { Wanted::default() },
            )?;
            let ordered = wanted.order.is_empty() || in_order && prediction.ordered;
            Ok(Partial {
                has: has.clone(),
                first,
                in_order,
                steps: Vec::new(),
                stream: prediction.stream(input.width),
                ordered,
            })
        };
        [false].into_iter().chain(own.then_some(true)).map(open).collect()
    }

    fn extend(
        &self,
        graph: &Graph<'_>,
        plan: &Partial,
        next: usize,
        wanted: Wanted<'_>,
    ) -> Result<Partial> {
        let alone = plan.steps.is_empty().then(|| graph.terms(&plan.has, plan.first));
        let outer = Outer {
            stream: plan.stream,
            ordered: plan.ordered,
            fills: &|slot| graph.owners.get(&slot).is_some_and(|&owner| plan.has[owner]),
            source: alone.as_deref().map(|terms| (&graph.inputs[plan.first].rel, terms)),
        };
        let choice = self.choose(
            outer,
            JoinKind::Inner,
            &graph.inputs[next],
            &graph.terms(&plan.has, next),
            wanted,
        )?;
        let mut longer = Partial { stream: choice.stream, ordered: choice.ordered, ..plan.clone() };
        longer.has[next] = true;
        longer.steps.push((next, choice));
        Ok(longer)
    }
}
