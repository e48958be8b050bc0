//! Choosing how to group: by hashing, over sorted rows, or from the end of an index.

use plimsoll_base::Result;
use plimsoll_types::{Intrinsic, Type};

use super::{
    Optimizer,
    lower::{Built, Wanted, ascending},
};
use crate::{
    Aggregate, AggregateCall, Cost, Direction, Expr, Node, NodeKind, Slot, SortKey, Test,
    cost::Stream,
    logical::{Rel, Step},
};

impl Optimizer<'_, '_> {
    #[inline(never)]
    pub(super) fn aggregate(
        &mut self,
        input: Rel,
        keys: Vec<Slot>,
        calls: Vec<AggregateCall>,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let outputs: Vec<_> = calls.iter().map(|call| call.output).collect();
        let below = take_on_keys(&mut conditions, &input, &keys, &outputs);
        let work = keys.len() + calls.len();
        let order = self.grouping_order(&input, &below, &keys, work, wanted)?;
        let input = match (self.extreme(&input, &keys, &calls), &order) {
            (Some(key), _) => self.first_row(input, key)?,
            (_, Some(order)) => self.sorted(input, below, order, None)?,
            _ => self.lower(input, below, Wanted::default())?.node,
        };
        let rows = self.groups(input.rows, &keys);
        let cost = match &order {
            None if keys.is_empty() => {
                self.model.sorted_groups(input.stream(), rows, work).up_front()
            }
            None => self.hashing(input.stream(), rows, work),
            Some(_) => self.model.sorted_groups(input.stream(), rows, work),
        };
        let stream = Stream { rows, width: self.width(keys.iter().chain(&outputs)), cost };
        let ordered =
            keys.is_empty() || order.as_deref().unwrap_or_default().starts_with(wanted.order);
        let aggregate = Aggregate {
            input,
            keys,
            sorted: order.is_some(),
            calls,
            carry: Vec::new(),
            reads: Vec::new(),
        };
        let node = Node::new(NodeKind::Aggregate(Box::new(aggregate)), stream);
        Ok(self.filtered(Built { node, ordered }, conditions))
    }

    fn hashing(&self, input: Stream, groups: f64, work: usize) -> Cost {
        self.model.hash_groups(input, groups, work) + Cost::unless(self.methods.hashagg)
    }

    /// The order to put the input in, if that is cheaper than hashing.
    fn grouping_order(
        &self,
        input: &Rel,
        conditions: &[Expr],
        keys: &[Slot],
        work: usize,
        wanted: Wanted<'_>,
    ) -> Result<Option<Vec<SortKey>>> {
        if keys.is_empty() {
            return Ok(None);
        }
        let serves = wanted.order.iter().all(|key| keys.contains(&key.slot));
        let mut order = if serves { wanted.order.to_vec() } else { Vec::new() };
        for key in ascending(keys) {
            if order.iter().all(|earlier| earlier.slot != key.slot) {
                order.push(key);
            }
        }
        let (conditions, width) =
            (conditions.iter().collect::<Vec<_>>(), self.width(&input.defined()));
        let any = self.predict(input, &conditions, Wanted::default())?.stream(width);
        let sorted = self
            .predict_sorted(input, &conditions, Wanted { order: &order, limit: None })?
            .stream(width);
        let rows = self.groups(any.rows, keys);
        let price = |cost, ordered| self.price(Stream { rows, width, cost }, ordered, wanted);
        let by_order = price(self.model.sorted_groups(sorted, rows, work), serves);
        let by_hash = price(self.hashing(any, rows, work), wanted.order.is_empty());
        Ok(by_order.beats(by_hash).then_some(order))
    }

    /// The order whose first row decides a lone `min` or `max`, if an index has it.
    fn extreme(&self, input: &Rel, keys: &[Slot], calls: &[AggregateCall]) -> Option<SortKey> {
        let ([], [call @ AggregateCall { filter: None, .. }]) = (keys, calls) else { return None };
        let descending = match call.function.intrinsic? {
            Intrinsic::Min => false,
            Intrinsic::Max => true,
            _ => return None,
        };
        let slot = call.args.first()?.unlabelled().as_slot()?;
        let key = SortKey { slot, direction: Direction { descending, nulls_first: descending } };
        let present = self.work.read(slot).is(Test::NotNull);
        let (table, mut terms) = match input {
            Rel::Over(table, step) => match &**step {
                Step::Filter(condition) => (&**table, condition.terms()),
                _ => return None,
            },
            table => (table, Vec::new()),
        };
        let Rel::Table(scan) = table else { return None };
        terms.push(&present);
        self.access(scan, &terms, Wanted { order: &[key], limit: Some(1.0) })
            .prediction
            .ordered
            .then_some(key)
    }

    /// The first row in `key`'s order in which it is not NULL.
    fn first_row(&mut self, input: Rel, key: SortKey) -> Result<Node> {
        let present = self.work.read(key.slot).is(Test::NotNull);
        let count = Some(Expr { ty: Type::INT8, ..Expr::int4(1) });
        let limit = Step::Limit { count, offset: None, ties: Vec::new() };
        let first = input.filter(Some(present)).then(Step::Sort(vec![key])).then(limit);
        Ok(self.lower(first, Vec::new(), Wanted::default())?.node)
    }
}

/// Takes the conditions that keep or reject whole groups, and so can come before the grouping.
pub(super) fn take_on_keys(
    conditions: &mut Vec<Expr>,
    input: &Rel,
    keys: &[Slot],
    outputs: &[Slot],
) -> Vec<Expr> {
    if conditions.is_empty() || keys.is_empty() {
        return Vec::new();
    }
    let local = input.defined();
    let varies = |slot| outputs.contains(&slot) || local.contains(&slot) && !keys.contains(&slot);
    conditions.extract_if(.., |it| it.is_repeatable() && !it.reads(varies)).collect()
}
