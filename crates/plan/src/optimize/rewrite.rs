//! Rewrites of the logical tree that never make it slower.

use plimsoll_base::Result;

use super::{Optimizer, fold};
use crate::{
    Expr, JoinKind, Op, Slot, SubqueryKind, Test,
    logical::{InnerQuery, Join, Rel, Step},
    walk::SlotSet,
};

/// Keeps the tree shallow.
const MAX_JOINS_FROM_ONE_FILTER: usize = 32;

impl Optimizer<'_, '_> {
    /// Turns IN, EXISTS and NOT EXISTS in WHERE into joins, and learns about the tables.
    pub(super) fn rewrite(&mut self, rel: &mut Rel) -> Result<()> {
        self.work.descend()?;
        match rel {
            Rel::Table(scan) => self.learn(scan)?,
            Rel::Over(input, step) => {
                if let Step::Filter(condition) = &mut **step
                    && condition.has_subquery()
                {
                    let (input, condition) = (std::mem::take(&mut **input), condition.take());
                    *rel = self.unnest(input, condition)?;
                    return Ok(());
                }
            }
            Rel::Join(join) if join.condition.has_subquery() => {
                hand_down_subqueries(join);
            }
            _ => {}
        }
        rel.children_mut().into_iter().try_for_each(|child| self.rewrite(child))?;
        let Rel::Over(_, step) = rel else { return Ok(()) };
        match &**step {
            Step::Project(assignments) => {
                for it in assignments {
                    if let Some(source) = it.value.unlabelled().as_slot() {
                        self.estimator.alias(it.slot, source)?;
                    }
                }
            }
            Step::Repeat { keys, copies, .. } => {
                copies
                    .iter()
                    .zip(keys)
                    .try_for_each(|(&to, &from)| self.estimator.alias(to, from))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn unnest(&mut self, mut input: Rel, condition: Expr) -> Result<Rel> {
        self.rewrite(&mut input)?;
        let local = input.defined();
        let (mut terms, mut kept, mut joins) = (Vec::new(), Vec::new(), Vec::new());
        condition.into_terms(&mut terms);
        for term in terms {
            let worthwhile = joins.len() < MAX_JOINS_FROM_ONE_FILTER && term.reads_any(&local);
            match if worthwhile { self.as_join(&term)? } else { None } {
                Some(join) => joins.push(join),
                None => kept.push(term),
            }
        }
        let mut rel = input.filter(Expr::all_of(kept));
        for (kind, mut right, mut condition) in joins {
            condition.add_slots(&mut self.read);
            self.fold_tree(&mut right)?;
            fold(self.work, &mut condition)?;
            self.rewrite(&mut right)?;
            rel = rel.join(kind, right, condition);
        }
        Ok(rel)
    }

    fn as_join(&mut self, term: &Expr) -> Result<Option<(JoinKind, Rel, Expr)>> {
        let (kind, call) = match term.op {
            Op::Not => (JoinKind::Anti, &term.args[0]),
            _ => (JoinKind::Semi, term),
        };
        let Op::Subquery(id) = call.op else { return Ok(None) };
        let place = &mut self.work.subqueries[id.0 as usize];
        let mut correlation = Vec::new();
        let fits = |inner: &mut InnerQuery| {
            call.args.iter().all(Expr::is_repeatable)
                && match inner.kind {
                    SubqueryKind::Any { .. } if kind == JoinKind::Anti => false,
                    SubqueryKind::Any { .. } if inner.correlated => {
                        let taken =
                            inner.pure.then(|| take_correlation(&mut inner.rel, &inner.inputs));
                        taken.flatten().map(|terms| correlation = terms).is_some()
                    }
                    SubqueryKind::Any { .. } => true,
                    SubqueryKind::Exists => inner.pure && is_correlated_by_filter(inner),
                    _ => false,
                }
        };
        let Some(InnerQuery { kind: test, mut rel, inputs, pure, .. }) = place.take_if(fits) else {
            return Ok(None);
        };
        let (right, mut condition) = match test {
            SubqueryKind::Any { test, .. } if pure => {
                correlation.insert(0, test);
                (rel, Expr::and(correlation))
            }
            // No condition passes a limit, so it will run just once.
            SubqueryKind::Any { test, .. } => {
                (rel.then(Step::Limit { count: None, offset: None, ties: Vec::new() }), test)
            }
            _ => {
                let (mut terms, mut body) = (Vec::new(), Rel::Unit);
                if let Some((input, condition)) = deciding_filter(&mut rel) {
                    condition.take().into_terms(&mut terms);
                    body = std::mem::take(input);
                }
                let (outer, inner) =
                    terms.into_iter().partition(|it| it.reads(|slot| inputs.contains(&slot)));
                (body.filter(Expr::all_of(inner)), Expr::and(outer))
            }
        };
        let mut copied = 0;
        condition.substitute(&mut |slot| {
            let arg = &call.args[inputs.iter().position(|&input| input == slot)?];
            copied += arg.bytes();
            Some(arg.clone())
        });
        self.work.spend(copied)?;
        Ok(Some((kind, right, condition)))
    }
}

/// Makes a join's terms with subqueries the filter of the one side that they read, where they can
/// become joins.
#[inline(never)]
fn hand_down_subqueries(join: &mut Join) {
    let mut terms = Vec::new();
    join.condition.take().into_terms(&mut terms);
    let (left, right) = (join.left.defined(), join.right.defined());
    let sides = [
        (&mut join.left, join.kind == JoinKind::Inner, &left, &right),
        (&mut join.right, join.kind != JoinKind::Full, &right, &left),
    ];
    for (side, may_lose_rows, own, other) in sides {
        let goes = |it: &mut Expr| {
            may_lose_rows && it.has_subquery() && it.reads_any(own) && !it.reads_any(other)
        };
        *side = std::mem::take(side).filter(Expr::all_of(terms.extract_if(.., goes).collect()));
    }
    join.condition = Expr::and(terms);
}

/// Takes the terms that read `inputs` out of a query's topmost filter, if nothing else reads them.
fn take_correlation(rel: &mut Rel, inputs: &[Slot]) -> Option<Vec<Expr>> {
    let is_outer = |expr: &Expr| expr.reads(|slot| inputs.contains(&slot));
    let Rel::Over(input, step) = rel else { return None };
    match &mut **step {
        Step::Filter(condition) => input.free_slots().is_empty().then(|| {
            let mut terms = Vec::new();
            condition.take().into_terms(&mut terms);
            let outer = terms.extract_if(.., |it| is_outer(it)).collect();
            *condition = Expr::and(terms);
            outer
        }),
        Step::Project(values) if !values.iter().any(|it| is_outer(&it.value)) => {
            take_correlation(input, inputs)
        }
        Step::Sort(_) => take_correlation(input, inputs),
        _ => None,
    }
}

/// The topmost filter, if nothing above it changes whether there is a row.
fn deciding_filter(rel: &mut Rel) -> Option<(&mut Rel, &mut Expr)> {
    let Rel::Over(input, step) = rel else { return None };
    match &mut **step {
        Step::Filter(condition) => Some((input, condition)),
        Step::Project(_) | Step::Sort(_) | Step::Unique(_) | Step::Window { .. } => {
            deciding_filter(input)
        }
        Step::Aggregate { keys, .. } if !keys.is_empty() => deciding_filter(input),
        Step::Limit { count: Some(count), offset: None, .. } => {
            count.unlabelled().as_const().filter(|it| it.datum().int() > 0)?;
            deciding_filter(input)
        }
        _ => None,
    }
}

fn is_correlated_by_filter(inner: &mut InnerQuery) -> bool {
    deciding_filter(&mut inner.rel).is_some_and(|(input, _)| input.free_slots().is_empty())
}

/// Makes an outer join inner where its made-up rows would be rejected anyway. A row with a NULL in
/// any of `required` is rejected further up.
pub(super) fn reduce_outer_joins(rel: &mut Rel, required: &SlotSet) {
    let with = |base: &SlotSet, condition: &Expr| {
        base.iter().copied().chain(required_by(condition)).collect()
    };
    let none = SlotSet::default();
    match rel {
        Rel::Over(input, step) if !matches!(**step, Step::With(_)) => match &**step {
            Step::Filter(condition) => reduce_outer_joins(input, &with(required, condition)),
            Step::Project(_) | Step::Sort(_) => reduce_outer_joins(input, required),
            _ => reduce_outer_joins(input, &none),
        },
        Rel::Join(join) => {
            let needs = |side: &Rel| !required.is_empty() && !side.defined().is_disjoint(required);
            if join.kind == JoinKind::Full && !needs(&join.left) && needs(&join.right) {
                std::mem::swap(&mut join.left, &mut join.right);
            }
            if join.kind == JoinKind::Full && needs(&join.left) {
                join.kind = JoinKind::Left;
            }
            if join.kind == JoinKind::Left && needs(&join.right) {
                join.kind = JoinKind::Inner;
            }
            let (left, right): (SlotSet, SlotSet) = match join.kind {
                JoinKind::Inner | JoinKind::Semi => {
                    (with(required, &join.condition), with(required, &join.condition))
                }
                JoinKind::Left | JoinKind::Anti => (required.clone(), with(&none, &join.condition)),
                JoinKind::Full => (none.clone(), none),
            };
            reduce_outer_joins(&mut join.left, &left);
            reduce_outer_joins(&mut join.right, &right);
        }
        _ => rel.children_mut().into_iter().for_each(|child| reduce_outer_joins(child, &none)),
    }
}

/// The slots that cannot be NULL if `condition` is true.
fn required_by(condition: &Expr) -> SlotSet {
    let parts = condition.args.iter().map(required_by);
    match condition.op {
        Op::And => parts.flatten().collect(),
        Op::Or => parts.reduce(|a, b| &a & &b).unwrap_or_default(),
        Op::Is(Test::NotNull | Test::True | Test::False) | Op::Quantified { all: false, .. } => {
            nulled_by(&condition.args[0])
        }
        _ => nulled_by(condition),
    }
}

/// The slots that make `expr` NULL by being NULL.
fn nulled_by(expr: &Expr) -> SlotSet {
    let (mut waiting, mut slots) = (vec![expr], SlotSet::default());
    while let Some(expr) = waiting.pop() {
        match expr.op {
            Op::Slot(slot) => _ = slots.insert(slot),
            Op::Call(function, _) if function.strict => waiting.extend(&expr.args),
            Op::Relabel(_) | Op::Not => waiting.extend(&expr.args),
            _ => {}
        }
    }
    slots
}
