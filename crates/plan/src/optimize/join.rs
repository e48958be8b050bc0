//! Choosing the method of one join, and building it.

use plimsoll_base::Result;
use plimsoll_types::{Comparison, Volatility, key};

use super::{
    Optimizer,
    lower::{Built, Wanted, ascending},
    predict::joined_rows,
};
use crate::{
    Cost, Direction, Expr, HashJoin, JoinKind, MergeJoin, NestedLoop, Node, NodeKind, Slot,
    cost::Stream,
    logical::{Join, Rel, Step},
    walk::SlotSet,
};

/// One side of a join, not yet planned.
pub(super) struct Input {
    pub rel: Rel,
    pub slots: SlotSet,
    /// What it reads from outside itself.
    pub free: Vec<Slot>,
    pub width: f64,
}

/// The outer side of a join, as far as choosing a method needs to know it.
#[derive(Clone, Copy)]
pub(super) struct Outer<'o> {
    pub stream: Stream,
    pub ordered: bool,
    pub fills: &'o dyn Fn(Slot) -> bool,
    /// If it is a single input, which can still be read in another order: it and its conditions.
    pub source: Option<(&'o Rel, &'o [&'o Expr])>,
}

/// The outer side of a join, as it is handed over to be built.
pub(super) enum Left {
    /// With its conditions, and whether to ask it for the wanted order.
    Unplanned(Rel, Vec<Expr>, bool),
    Planned(Built),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    /// Runs the inner side for each outer row, with the conditions inside it.
    Probe,
    Replay,
    /// `swapped` builds the table from the outer side.
    Hash {
        swapped: bool,
    },
    Merge,
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    method: Method,
    pub stream: Stream,
    pub ordered: bool,
}

/// Which argument reads the outer side, if `condition` equates something of each side.
fn outer_operand(condition: &Expr, outer: &dyn Fn(Slot) -> bool, inner: &SlotSet) -> Option<usize> {
    let (Comparison::Eq, a, b) = condition.as_comparison()? else { return None };
    if !key::comparable(a.ty, b.ty) || condition.volatility() == Volatility::Volatile {
        return None;
    }
    let sides = |expr: &Expr| (expr.reads(outer), expr.reads_any(inner));
    [(a, b), (b, a)]
        .iter()
        .position(|(a, b)| sides(a) == (true, false) && sides(b) == (false, true))
}

/// Whether a join's condition can instead be applied to its inner side alone.
fn is_inner_only(
    term: &Expr,
    kind: JoinKind,
    outer: &dyn Fn(Slot) -> bool,
    inner: &SlotSet,
) -> bool {
    kind != JoinKind::Full && !term.reads(outer) && term.reads_any(inner)
}

fn key_slots<'e>(keys: impl Iterator<Item = &'e Expr>) -> Option<Vec<Slot>> {
    keys.map(|key| key.unlabelled().as_slot()).collect()
}

impl Optimizer<'_, '_> {
    pub(super) fn input(&self, mut rel: Rel) -> Input {
        let slots = rel.defined();
        Input { width: self.width(&slots), slots, free: rel.free_slots(), rel }
    }

    #[inline(never)]
    pub(super) fn join(
        &mut self,
        join: Join,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        if join.kind == JoinKind::Inner {
            return self.inner_joins(join, conditions, wanted);
        }
        let Join { kind, left, right, condition } = join;
        let (slots, inner, mut terms) = (left.defined(), self.input(right), Vec::new());
        condition.into_terms(&mut terms);
        let passes = |it: &mut Expr| {
            kind != JoinKind::Full
                && !it.reads_any(&inner.slots)
                && (it.reads_any(&slots) || it.volatility() != Volatility::Volatile)
        };
        let below: Vec<_> = conditions.extract_if(.., passes).collect();
        let (choice, in_order) =
            self.choose_fixed((&left, &slots, &below), kind, &inner, &terms, wanted)?;
        let built = match self.driving_keys((&left, &slots, &below), kind, &inner, &terms)? {
            Some((keys, stream))
                if self.price(stream, wanted.order.is_empty(), wanted).beats(self.price(
                    choice.stream,
                    choice.ordered,
                    wanted,
                )) =>
            {
                let distinct = inner.rel.then(Step::Aggregate { keys, calls: Vec::new() });
                terms.extend(below);
                let outer = Left::Unplanned(distinct, Vec::new(), false);
                let choice = Choice { method: Method::Probe, stream, ordered: false };
                self.attach(
                    (outer, &inner.slots),
                    JoinKind::Inner,
                    self.input(left),
                    terms,
                    choice,
                    wanted,
                )?
            }
            _ => self.attach(
                (Left::Unplanned(left, below, in_order), &slots),
                kind,
                inner,
                terms,
                choice,
                wanted,
            )?,
        };
        Ok(self.filtered(built, conditions))
    }

    /// The best method for a join whose sides are given, and whether to read the left in order.
    #[inline(never)]
    fn choose_fixed(
        &self,
        (left, slots, conditions): (&Rel, &SlotSet, &[Expr]),
        kind: JoinKind,
        inner: &Input,
        terms: &[Expr],
        wanted: Wanted<'_>,
    ) -> Result<(Choice, bool)> {
        let (conditions, terms): (Vec<_>, Vec<_>) =
            (conditions.iter().collect(), terms.iter().collect());
        let choose = |passed| {
            let prediction = self.predict(left, &conditions, passed)?;
            let outer = Outer {
                stream: prediction.stream(self.width(slots)),
                ordered: prediction.ordered && passed.order.len() == wanted.order.len(),
                fills: &|slot| slots.contains(&slot),
                source: Some((left, &conditions)),
            };
            self.choose(outer, kind, inner, &terms, wanted)
        };
        let plain = choose(Wanted::default())?;
        if wanted.is_nothing() || !wanted.order.iter().all(|key| slots.contains(&key.slot)) {
            return Ok((plain, false));
        }
        let in_order = choose(wanted)?;
        let price = |choice: Choice| self.price(choice.stream, choice.ordered, wanted);
        Ok(if price(plain).beats(price(in_order)) { (plain, false) } else { (in_order, true) })
    }

    /// The inner slots of a semi-join, and the cost of looking up each distinct value of them on
    /// the left, if that can be done.
    #[inline(never)]
    fn driving_keys(
        &self,
        (left, slots, conditions): (&Rel, &SlotSet, &[Expr]),
        kind: JoinKind,
        inner: &Input,
        terms: &[Expr],
    ) -> Result<Option<(Vec<Slot>, Stream)>> {
        let fills = |slot| slots.contains(&slot);
        let key = |term: &Expr| {
            term.args[1 - outer_operand(term, &fills, &inner.slots)?].unlabelled().as_slot()
        };
        let keys = terms.iter().map(key).collect::<Option<Vec<_>>>();
        let Some(keys) = keys.filter(|keys| kind == JoinKind::Semi && !keys.is_empty()) else {
            return Ok(None);
        };
        let whole =
            self.predict(left, &conditions.iter().collect::<Vec<_>>(), Wanted::default())?;
        let probe = self.predict(
            left,
            &conditions.iter().chain(terms).collect::<Vec<_>>(),
            Wanted::default(),
        )?;
        let values = self.predict(&inner.rel, &[], Wanted::default())?;
        let distinct = self.groups(values.rows, &keys);
        let cost = self.model.hash_groups(values.stream(inner.width), distinct, keys.len())
            + probe.repeated(distinct)
            + Cost::unless(self.methods.nestloop);
        let stream = Stream {
            rows: (distinct * probe.rows).min(whole.rows).max(1.0),
            width: self.width(slots),
            cost,
        };
        Ok((probe.probes > whole.probes).then_some((keys, stream)))
    }

    /// The cheapest way to join `inner` to `outer`, given what the consumer wants.
    pub(super) fn choose(
        &self,
        outer: Outer<'_>,
        kind: JoinKind,
        inner: &Input,
        terms: &[&Expr],
        wanted: Wanted<'_>,
    ) -> Result<Choice> {
        let (model, methods, any_order) = (self.model, self.methods, wanted.order.is_empty());
        let left = Stream { rows: outer.stream.rows.max(1.0), ..outer.stream };
        let (own, across): (Vec<_>, Vec<_>) = terms
            .iter()
            .copied()
            .partition(|term| is_inner_only(term, kind, outer.fills, &inner.slots));
        let alone = self.predict(&inner.rel, &own, Wanted::default())?;
        let right = Stream { rows: alone.rows.max(1.0), ..alone.stream(inner.width) };
        let keys: Vec<_> = (across.iter())
            .filter_map(|term| {
                outer_operand(term, outer.fills, &inner.slots)
                    .map(|at| (&term.args[at], &term.args[1 - at]))
            })
            .collect();
        let matches = self.surviving(right.rows, across.iter().copied());
        let shares = keys.iter().map(|(a, b)| self.estimator.match_share(a, b, right.rows));
        let rows = joined_rows(kind, left.rows, matches, shares.reduce(f64::min).unwrap_or(0.5));
        let choice = |method, cost: Cost, ordered| Choice {
            method,
            stream: Stream {
                rows,
                width: left.width + right.width,
                cost: cost + model.tuples(rows),
            },
            ordered,
        };

        let mut choices = Vec::new();
        if kind != JoinKind::Full {
            let looping = Cost::unless(methods.nestloop);
            let probe = self.predict(&inner.rel, terms, Wanted::default())?;
            let probing = choice(
                Method::Probe,
                left.cost + probe.repeated(left.rows) + looping,
                outer.ordered,
            );
            if inner.free.iter().any(|&slot| (outer.fills)(slot)) {
                return Ok(probing);
            }
            // A loop that reads all of the inner side each time is ruinous if the outer side has
            // more rows than was thought, so it is only for joins that allow nothing else.
            if probe.probes > alone.probes
                || probe.probes > 0 && probe.cost.total < alone.cost.total
            {
                choices.push(probing);
            }
            if keys.is_empty() || !(methods.hashjoin || methods.mergejoin) {
                choices.push(choice(
                    Method::Replay,
                    model.replay(left, right, across.len()) + looping,
                    outer.ordered,
                ));
            }
        }
        if kind == JoinKind::Full || !keys.is_empty() {
            let hashing = Cost::unless(methods.hashjoin);
            choices.push(choice(
                Method::Hash { swapped: false },
                model.hash_join(left, right, keys.len()) + hashing,
                any_order,
            ));
            if kind == JoinKind::Inner {
                choices.push(choice(
                    Method::Hash { swapped: true },
                    model.hash_join(right, left, keys.len()) + hashing,
                    any_order,
                ));
            }
        }
        if !keys.is_empty() {
            let (outer_keys, inner_keys) =
                (key_slots(keys.iter().map(|it| it.0)), key_slots(keys.iter().map(|it| it.1)));
            let gives_order = kind != JoinKind::Full
                && outer_keys.as_ref().is_some_and(|it| ascending(it).starts_with(wanted.order));
            let left = self.in_key_order(left, outer.source, outer_keys)?;
            let right = self.in_key_order(right, Some((&inner.rel, &own)), inner_keys)?;
            let cost = model.merge_join(left, right, keys.len()) + Cost::unless(methods.mergejoin);
            choices.push(choice(Method::Merge, cost, any_order || gives_order));
        }
        let price = |choice: &Choice| self.price(choice.stream, choice.ordered, wanted);
        Ok(choices
            .into_iter()
            .min_by(|a, b| price(a).compare(&price(b)))
            .expect("every join has a method"))
    }

    fn in_key_order(
        &self,
        stream: Stream,
        source: Option<(&Rel, &[&Expr])>,
        keys: Option<Vec<Slot>>,
    ) -> Result<Stream> {
        let cost = match (source, keys) {
            (Some((rel, conditions)), Some(keys)) => {
                self.predict_sorted(
                    rel,
                    conditions,
                    Wanted { order: &ascending(&keys), limit: None },
                )?
                .cost
            }
            _ => self.sort_cost(stream, None),
        };
        Ok(Stream { cost, ..stream })
    }

    pub(super) fn plan_left(&mut self, left: Left, wanted: Wanted<'_>) -> Result<Built> {
        match left {
            Left::Planned(built) => Ok(built),
            Left::Unplanned(rel, conditions, true) => self.lower(rel, conditions, wanted),
            Left::Unplanned(rel, conditions, false) => {
                Ok(Built::unordered(self.lower(rel, conditions, Wanted::default())?.node, wanted))
            }
        }
    }

    /// Builds the join that was chosen.
    pub(super) fn attach(
        &mut self,
        (left, slots): (Left, &SlotSet),
        kind: JoinKind,
        inner: Input,
        mut terms: Vec<Expr>,
        choice: Choice,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        self.work.spend(size_of::<MergeJoin>())?;
        let fills = |slot| slots.contains(&slot);
        let passes = |it: &mut Expr| {
            choice.method == Method::Probe || is_inner_only(it, kind, &fills, &inner.slots)
        };
        let below = terms.extract_if(.., passes).collect();
        let mut keys = [Vec::new(), Vec::new()];
        if matches!(choice.method, Method::Hash { .. } | Method::Merge) {
            terms.retain_mut(|term| {
                let Some(at) = outer_operand(term, &fills, &inner.slots) else { return true };
                keys[0].push(term.args[at].take());
                keys[1].push(term.args[1 - at].take());
                false
            });
        }
        let condition = Expr::all_of(terms);
        let right = Left::Unplanned(inner.rel, below, false);
        let (joined, ordered) = if choice.method == Method::Merge {
            self.merge_join(kind, [left, right], keys, condition, wanted)?
        } else {
            let left = self.plan_left(left, wanted)?;
            let right = self.plan_left(right, Wanted::default())?.node;
            let ordered = left.ordered && !matches!(choice.method, Method::Hash { .. });
            (unsorted_join(choice.method, kind, [left.node, right], keys, condition), ordered)
        };
        Ok(Built {
            node: Node::new(joined, choice.stream),
            ordered: ordered || wanted.order.is_empty(),
        })
    }

    #[inline(never)]
    fn merge_join(
        &mut self,
        kind: JoinKind,
        [left, right]: [Left; 2],
        [left_keys, right_keys]: [Vec<Expr>; 2],
        condition: Option<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<(NodeKind, bool)> {
        let (outer, outer_keys) = self.sorted_side(left, left_keys)?;
        let (inner, inner_keys) = self.sorted_side(right, right_keys)?;
        let ordered = kind != JoinKind::Full && ascending(&outer_keys).starts_with(wanted.order);
        let directions = vec![Direction::default(); outer_keys.len()];
        let (outer_carry, inner_carry) = (Vec::new(), Vec::new());
        let join = MergeJoin {
            kind,
            outer,
            inner,
            outer_keys,
            inner_keys,
            directions,
            condition,
            outer_carry,
            inner_carry,
        };
        Ok((NodeKind::MergeJoin(Box::new(join)), ordered))
    }

    fn sorted_side(&mut self, side: Left, keys: Vec<Expr>) -> Result<(Node, Vec<Slot>)> {
        let (mut computed, mut slots) = (Vec::new(), Vec::new());
        for key in keys {
            slots.push(match key.unlabelled().as_slot() {
                Some(slot) => slot,
                None => self.work.assign(key, &mut computed)?,
            });
        }
        let order = ascending(&slots);
        let node = match side {
            Left::Unplanned(rel, conditions, _) => {
                self.sorted(rel.project(computed), conditions, &order, None)?
            }
            Left::Planned(built) => self.sort(self.projected(built.node, computed), &order, None),
        };
        Ok((node, slots))
    }
}

#[inline(never)]
fn unsorted_join(
    method: Method,
    kind: JoinKind,
    mut sides: [Node; 2],
    mut keys: [Vec<Expr>; 2],
    condition: Option<Expr>,
) -> NodeKind {
    if method == (Method::Hash { swapped: true }) {
        sides.reverse();
        keys.reverse();
    }
    let ([outer, inner], [outer_keys, inner_keys]) = (sides, keys);
    let (outer_carry, inner_carry) = (Vec::new(), Vec::new());
    if let Method::Hash { .. } = method {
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
        return NodeKind::HashJoin(Box::new(join));
    }
    let materialize = method == Method::Replay;
    NodeKind::NestedLoop(Box::new(NestedLoop {
        kind,
        outer,
        inner,
        condition,
        inner_carry,
        materialize,
    }))
}
