//! The last pass: drops the columns and values that nobody reads, and fills in what each buffering
//! node must carry.
//!
//! It visits readers before writers and notes when each slot was first read. A slot from below a
//! node is read above it if that was before the visit went down.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use plimsoll_base::Result;
use plimsoll_memory::Buffer;
use plimsoll_types::{Comparison, Type, Volatility, array::Array, key};

use super::Optimizer;
use crate::{
    Action, Branch, Expr, KeyMatch, KeySet, LockRows, Modify, Node, NodeKind, OldRow, Op,
    RecheckStep, Scan, Slot, SubqueryId, Target, walk::comparison,
};

/// Shorter IN lists are as quick to scan.
const MIN_SET: usize = 9;

#[derive(Default)]
pub(super) struct Pruner {
    /// The order in which slots were first read.
    read: HashMap<Slot, usize>,
    /// Those of them that only an update needs, to make the new row.
    carried: HashSet<Slot>,
    subqueries: Vec<SubqueryId>,
}

struct Pass<'p, 'w, 'a> {
    state: &'p mut Pruner,
    optimizer: &'p mut Optimizer<'w, 'a>,
}

impl Pruner {
    pub fn prune_root(
        &mut self,
        optimizer: &mut Optimizer<'_, '_>,
        node: &mut Node,
        outputs: &[Slot],
        test: Option<&mut Expr>,
    ) -> Result<()> {
        let mut pass = Pass { state: self, optimizer };
        pass.slots(outputs.iter().copied());
        pass.exprs(test)?;
        pass.node(node).map(drop)
    }

    /// A subquery that a surviving expression runs.
    pub fn next_subquery(&mut self) -> Option<SubqueryId> {
        self.subqueries.pop()
    }
}

impl Pass<'_, '_, '_> {
    fn now(&self) -> usize {
        self.state.read.len()
    }

    fn is_read(&self, slot: Slot) -> bool {
        self.state.read.contains_key(&slot)
    }

    /// Whether it must be evaluated even if nobody reads its value.
    fn has_effects(&self, expr: &Expr) -> bool {
        let inner = &self.optimizer.work.subqueries;
        let is_impure = |it: &Expr| match it.op {
            Op::Subquery(id) => inner[id.0 as usize].as_ref().is_some_and(|it| !it.pure),
            _ => it.own_volatility() == Volatility::Volatile,
        };
        expr.find(&is_impure).is_some()
    }

    fn read_before(&self, slots: &[Slot], time: usize) -> Vec<Slot> {
        slots
            .iter()
            .copied()
            .filter(|slot| self.state.read.get(slot).is_some_and(|&at| at < time))
            .collect()
    }

    fn slots(&mut self, slots: impl IntoIterator<Item = Slot>) {
        for slot in slots {
            let now = self.now();
            self.state.read.entry(slot).or_insert(now);
            self.state.carried.remove(&slot);
        }
    }

    fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Result<()> {
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        self.optimizer.work.descend()?;
        match expr.op {
            Op::Slot(slot) => self.slots([slot]),
            Op::Subquery(id) => self.state.subqueries.push(id),
            Op::Quantified { .. } => self.list_to_set(expr)?,
            _ => {}
        }
        self.exprs(&mut expr.args)
    }

    /// Sorts the constants of a long IN or NOT IN list, now that no index will want them.
    #[inline(never)]
    fn list_to_set(&mut self, expr: &mut Expr) -> Result<()> {
        let (&Op::Quantified { function, all }, [operand, array]) = (&expr.op, &mut *expr.args)
        else {
            return Ok(());
        };
        let is_membership =
            comparison(function) == Some(if all { Comparison::Ne } else { Comparison::Eq });
        let element =
            array.ty.element().filter(|&it| is_membership && key::comparable(it, operand.ty));
        let (Some(element), Some(value)) =
            (element, array.as_const().and_then(|it| it.datum().non_null()))
        else {
            return Ok(());
        };
        let list = Array::parse(element, value.bytes())?;
        if list.len() < MIN_SET {
            return Ok(());
        }
        let work = &mut *self.optimizer.work;
        work.spend(list.len() * size_of::<(u32, u32)>() + size_of::<KeySet>())?;
        let (mut bytes, mut keys) =
            (Buffer::new(work.planner.account), Vec::with_capacity(list.len()));
        for value in list.iter().filter(|value| !value.is_null()) {
            let start = bytes.len() as u32;
            key::encode(element, value, key::Order::ASC, &mut bytes)?;
            keys.push((start, bytes.len() as u32));
        }
        keys.sort_unstable_by_key(|&(start, end)| &bytes[start as usize..end as usize]);
        work.spend(bytes.len())?;
        let has_null = keys.len() < list.len();
        let set = KeySet { bytes: bytes.to_vec(), keys, has_null, array: array.take() };
        let found = Expr::new(Op::InSet(Arc::new(set)), [operand.take()], Type::BOOL);
        *expr = if all { found.negated() } else { found };
        Ok(())
    }

    fn scan(&self, scan: &mut Scan) -> Vec<Slot> {
        scan.columns.retain(|it| self.is_read(it.1));
        let carried = scan.columns.iter().filter(|it| self.state.carried.contains(&it.1));
        scan.carried = carried.map(|it| it.0).collect();
        scan.system.retain(|it| self.is_read(it.1));
        scan.slots().collect()
    }

    /// Prunes `input`, and gives those of its slots that were read already.
    fn carried(&mut self, input: &mut Node) -> Result<Vec<Slot>> {
        let now = self.now();
        let filled = self.node(input)?;
        Ok(self.read_before(&filled, now))
    }

    fn branches<'b>(
        &mut self,
        branches: impl IntoIterator<Item = &'b mut Branch>,
    ) -> Result<Vec<Slot>> {
        let mut filled = Vec::new();
        for branch in branches {
            self.slots(branch.columns.iter().copied());
            filled.extend(self.node(&mut branch.node)?);
        }
        Ok(filled)
    }

    /// Gives the slots that the subtree fills.
    fn node(&mut self, node: &mut Node) -> Result<Vec<Slot>> {
        self.optimizer.work.descend()?;
        self.exprs(&mut node.filter)?;
        let filled = self.kind(&mut node.kind)?;
        if let NodeKind::Project { input, assignments } = &mut node.kind
            && assignments.is_empty()
        {
            let filter = node.filter.take();
            *node = std::mem::replace(&mut **input, Node::unit())
                .with_filter(filter.into_iter().collect());
        }
        Ok(filled)
    }

    fn kind(&mut self, kind: &mut NodeKind) -> Result<Vec<Slot>> {
        Ok(match kind {
            NodeKind::Unit => Vec::new(),
            NodeKind::Feed { columns } => columns.clone(),
            NodeKind::Values { columns, cells, .. } => {
                self.exprs(cells)?;
                columns.clone()
            }
            NodeKind::SeqScan(scan) => self.scan(scan),
            NodeKind::TidScan { scan, address } => {
                self.expr(address)?;
                self.scan(scan)
            }
            NodeKind::IndexScan(it) => {
                for part in &mut it.prefix {
                    if let KeyMatch::Equal(value) | KeyMatch::AnyOf(value) = part {
                        self.expr(value)?;
                    }
                }
                let bounds =
                    it.range.iter_mut().flat_map(|it| it.lower.iter_mut().chain(&mut it.upper));
                self.exprs(bounds.map(|bound| &mut bound.value))?;
                let filled = self.scan(&mut it.scan);
                it.only = self.optimizer.covers(&it.scan, it.index, |_| true);
                filled
            }
            NodeKind::VirtualScan { columns, lookup, .. } => {
                self.exprs(lookup.iter_mut().map(|it| &mut it.condition))?;
                columns.retain(|it| self.is_read(it.1));
                columns.iter().map(|it| it.1).collect()
            }
            NodeKind::CteScan { columns, .. } | NodeKind::WorkTableScan { columns, .. } => {
                columns.retain(|it| self.is_read(it.1));
                columns.iter().map(|it| it.1).collect()
            }
            NodeKind::Expand { input, calls, ordinality, .. } => {
                self.exprs(calls.iter_mut().flat_map(|call| &mut call.args))?;
                let own = calls.iter().flat_map(|call| &call.columns).chain(&*ordinality).copied();
                self.node(input)?.into_iter().chain(own).collect()
            }
            NodeKind::Project { input, assignments } => {
                let mut kept = Vec::new();
                for mut it in assignments.drain(..).rev() {
                    if self.is_read(it.slot) || self.has_effects(&it.value) {
                        self.expr(&mut it.value)?;
                        kept.push(it);
                    }
                }
                assignments.extend(kept.into_iter().rev());
                self.node(input)?.into_iter().chain(assignments.iter().map(|it| it.slot)).collect()
            }
            NodeKind::Gate { input, condition } => {
                self.expr(condition)?;
                self.node(input)?
            }
            NodeKind::Unique { input, keys } => {
                self.slots(keys.iter().copied());
                self.node(input)?
            }
            NodeKind::Limit { input, count, offset, ties } => {
                self.exprs(count.iter_mut().chain(offset))?;
                self.slots(ties.iter().copied());
                self.node(input)?
            }
            NodeKind::Append { branches, columns } => {
                let wanted: Vec<_> = columns.iter().map(|&slot| self.is_read(slot)).collect();
                for slots in branches.iter_mut().map(|it| &mut it.columns).chain([&mut *columns]) {
                    let mut wanted = wanted.iter();
                    slots.retain(|_| wanted.next() == Some(&true));
                }
                let mut filled = self.branches(branches)?;
                filled.sort_unstable();
                filled.dedup();
                if columns.is_empty() { filled } else { columns.clone() }
            }
            NodeKind::SetOp(it) => {
                self.branches([&mut it.left, &mut it.right])?;
                it.columns.clone()
            }
            NodeKind::RecursiveUnion(it) => {
                self.branches([&mut it.initial, &mut it.step])?;
                it.columns.clone()
            }
            NodeKind::With { input, ctes } => {
                for id in ctes {
                    let mut cte = std::mem::replace(
                        &mut self.optimizer.ctes[id.0 as usize],
                        super::unused_cte(),
                    );
                    self.slots(cte.columns.iter().copied());
                    self.node(&mut cte.node)?;
                    self.optimizer.ctes[id.0 as usize] = cte;
                }
                self.node(input)?
            }
            NodeKind::LockRows(it) => self.lock_rows(it)?,
            NodeKind::Modify(it) => self.modify(it)?,
            buffering => self.buffering(buffering)?,
        })
    }

    #[inline(never)]
    fn buffering(&mut self, kind: &mut NodeKind) -> Result<Vec<Slot>> {
        Ok(match kind {
            NodeKind::Sort { input, keys, carry } => {
                let above = self.now();
                self.slots(keys.iter().map(|key| key.slot));
                let filled = self.node(input)?;
                *carry = self.read_before(&filled, above);
                carry.clone()
            }
            NodeKind::NestedLoop(join) => {
                self.exprs(&mut join.condition)?;
                join.inner_carry = self.carried(&mut join.inner)?;
                [self.node(&mut join.outer)?, join.inner_carry.clone()].concat()
            }
            NodeKind::MergeJoin(join) => {
                self.exprs(&mut join.condition)?;
                let now = self.now();
                self.slots(join.outer_keys.iter().chain(&join.inner_keys).copied());
                let (outer, inner) = (self.node(&mut join.outer)?, self.node(&mut join.inner)?);
                join.outer_carry = self.read_before(&outer, now);
                join.inner_carry = self.read_before(&inner, now);
                [&join.outer_carry[..], &join.inner_carry].concat()
            }
            NodeKind::HashJoin(join) => {
                self.exprs(&mut join.condition)?;
                let now = self.now();
                self.exprs(join.outer_keys.iter_mut().chain(&mut join.inner_keys))?;
                let (outer, inner) = (self.node(&mut join.outer)?, self.node(&mut join.inner)?);
                join.outer_carry = self.read_before(&outer, now);
                join.inner_carry = self.read_before(&inner, now);
                [&join.outer_carry[..], &join.inner_carry].concat()
            }
            NodeKind::Repeat(it) => {
                self.slots(it.keys.iter().copied());
                it.carry = self.carried(&mut it.input)?;
                [&it.carry[..], &it.copies, &[it.number, it.present]].concat()
            }
            NodeKind::Aggregate(it) => {
                it.calls.retain_mut(|call| {
                    self.is_read(call.output) || call.exprs_mut().any(|it| self.has_effects(it))
                });
                self.exprs(it.calls.iter_mut().flat_map(|call| call.direct_mut()))?;
                let above = self.now();
                self.slots(it.keys.iter().copied());
                self.exprs(it.calls.iter_mut().flat_map(|call| call.exprs_mut()))?;
                it.reads = self.carried(&mut it.input)?;
                it.carry = self.read_before(&it.reads, above);
                it.carry.iter().copied().chain(it.calls.iter().map(|call| call.output)).collect()
            }
            NodeKind::Window(it) => {
                it.calls.retain_mut(|call| {
                    self.is_read(call.output) || call.exprs_mut().any(|it| self.has_effects(it))
                });
                self.slots(it.partition.iter().copied().chain(it.order.iter().map(|key| key.slot)));
                self.exprs(it.calls.iter_mut().flat_map(|call| call.exprs_mut()))?;
                it.carry = self.carried(&mut it.input)?;
                it.carry.iter().copied().chain(it.calls.iter().map(|call| call.output)).collect()
            }
            _ => Vec::new(),
        })
    }

    fn recheck(&mut self, steps: &mut Vec<RecheckStep>) -> Result<()> {
        let mut kept = Vec::new();
        for mut step in steps.drain(..).rev() {
            let expr = match &mut step {
                RecheckStep::Require(condition) => Some(condition),
                RecheckStep::Compute(it) => self.is_read(it.slot).then_some(&mut it.value),
                RecheckStep::NullUnless { condition, slots } => {
                    slots.retain(|&slot| self.is_read(slot));
                    (!slots.is_empty()).then_some(condition)
                }
            };
            if let Some(expr) = expr {
                self.expr(expr)?;
                kept.push(step);
            }
        }
        steps.extend(kept.into_iter().rev());
        Ok(())
    }

    fn lock_rows(&mut self, lock: &mut LockRows) -> Result<Vec<Slot>> {
        self.recheck(&mut lock.recheck)?;
        for mark in &mut lock.marks {
            self.slots(mark.scan.address());
            self.scan(&mut mark.scan);
        }
        self.node(&mut lock.input)
    }

    /// Keeps every column of a row that is to be updated.
    fn whole_row(&mut self, scan: &mut Scan, target: &Target) {
        let is_key = |at: &usize| {
            target.indexed_columns.contains(at)
                || target.references.iter().any(|key| key.child.columns.contains(at))
        };
        let unread = |(at, slot): &&(usize, Slot)| {
            !(self.is_read(*slot) || self.is_read(target.row[*at]) || is_key(at))
        };
        let carried: Vec<_> = scan.columns.iter().filter(unread).map(|it| it.1).collect();
        self.slots(scan.columns.iter().map(|it| it.1).chain(scan.address()));
        self.state.carried.extend(carried);
        self.scan(scan);
    }

    #[inline(never)]
    fn modify(&mut self, modify: &mut Modify) -> Result<Vec<Slot>> {
        let Modify { input, target, action, returned } = modify;
        returned.retain(|it| self.is_read(it.1));
        self.exprs(target.exprs_mut())?;
        let mut result = Ok(());
        action.each_expr(&mut |expr| {
            if result.is_ok() {
                result = self.expr(expr);
            }
        });
        result?;
        match action {
            Action::Insert { on_conflict, .. } => {
                if let Some(update) = on_conflict.as_mut().and_then(|it| it.update.as_mut()) {
                    self.whole_row(&mut update.existing, target);
                    update.excluded.retain(|it| self.is_read(it.1));
                }
            }
            Action::Update { old, .. } => {
                self.recheck(&mut old.recheck)?;
                self.whole_row(&mut old.scan, target);
            }
            Action::Delete { old } => {
                self.recheck(&mut old.recheck)?;
                let keys = target.referenced_by.iter().flat_map(|key| &key.parent.columns);
                self.slots(
                    keys.filter_map(|&column| old.scan.column(column)).chain(old.scan.address()),
                );
                self.scan(&mut old.scan);
            }
            Action::Merge(merge) => {
                self.slots([merge.source_present]);
                self.whole_row(&mut merge.old, target);
                merge.source.retain(|&slot| self.is_read(slot));
            }
        }
        let below = self.node(input)?;
        // Only now is every reader of the old row known.
        match action {
            Action::Update { old: OldRow { scan, .. }, .. } => _ = self.scan(scan),
            Action::Merge(merge) => _ = self.scan(&mut merge.old),
            Action::Insert { .. } | Action::Delete { .. } => {}
        }
        let own = target
            .row
            .iter()
            .copied()
            .chain(returned.iter().map(|it| it.1))
            .chain(action.outputs());
        Ok(below.into_iter().chain(own).collect())
    }
}
