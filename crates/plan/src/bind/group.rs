//! GROUP BY, and the rule that what comes after it reads only what each group has one of.

use plimsoll_base::{Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_types::Type;

use super::{
    Binder, Clause,
    call::require_equality,
    fail,
    grouping_sets::{GROUPING, KeySet},
    scope::ItemKind,
    select::Entry,
    start_of,
};
use crate::{
    AggregateCall, Assignment, Expr, Op, Slot,
    logical::{Rel, Step},
    walk::SlotSet,
};

#[derive(Default)]
pub(super) struct GroupBy {
    pub keys: Vec<Expr>,
    /// None without a GROUP BY, and one without grouping sets.
    pub sets: Vec<KeySet>,
}

struct Grouping {
    /// The slots of the rows before they are grouped.
    inputs: SlotSet,
    /// Each key, and the slot that has it afterwards.
    keys: Vec<Assignment>,
    /// The columns that are keys of every set.
    constant: Vec<Slot>,
}

impl Binder<'_> {
    pub(super) fn group_by(
        &mut self,
        select: &ast::Select<'_>,
        entries: &mut Vec<Entry>,
    ) -> Result<GroupBy> {
        let mut it = GroupBy::default();
        if !select.group_by.is_empty() {
            it.sets = self.grouping_sets(select.group_by, &mut it.keys, entries)?;
        }
        if select.group_distinct {
            it.sets.sort_unstable_by(|a, b| b.cmp(a));
            it.sets.dedup();
        }
        Ok(it)
    }

    /// The places in `keys` of an expression, or of a list of them in parentheses.
    pub(super) fn group_keys(
        &mut self,
        expr: &ast::Expr<'_>,
        keys: &mut Vec<Expr>,
        entries: &mut Vec<Entry>,
    ) -> Result<KeySet> {
        self.work.descend()?;
        if let K::Row { fields, explicit: false } = expr.kind {
            let parts = fields.iter().map(|field| self.group_keys(field, keys, entries));
            return Ok(parts.collect::<Result<Vec<_>>>()?.concat());
        }
        let known = entries.len();
        let index =
            self.within(Clause::GroupBy, |this| this.entry_for(expr, entries, "GROUP BY"))?;
        let key = self.work.copy(&entries[index].value)?;
        entries.truncate(known);
        self.check_key(&key)?;
        require_equality(key.ty, start_of(expr))?;
        let place = keys.iter().position(|earlier| earlier.same(&key)).unwrap_or(keys.len());
        keys.extend((place == keys.len()).then_some(key));
        Ok(vec![place])
    }

    /// A key that came from the select list was bound under that list's laxer rules.
    fn check_key(&mut self, key: &Expr) -> Result<()> {
        let level = &*self.level();
        let reads = |output| key.reads(|slot| slot == output);
        if let Some((call, at)) = level.aggregates.iter().find(|it| reads(it.0.output)) {
            let message = format!("{} are not allowed in GROUP BY", call.kind());
            return Err(fail(SqlState::GROUPING_ERROR, message, *at));
        }
        if let Some(window) = level.windows.iter().find(|it| reads(it.call.output)) {
            let message = "window functions are not allowed in GROUP BY";
            return Err(fail(SqlState::WINDOWING_ERROR, message, window.position));
        }
        Ok(())
    }

    /// Applies the set-returning calls that `keys` read, and leaves the others for later.
    pub(super) fn expand_keys(&mut self, rel: Rel, keys: &[Expr]) -> Rel {
        if self.level().set_calls.is_empty() {
            return rel;
        }
        let mut read = SlotSet::default();
        keys.iter().for_each(|key| key.add_slots(&mut read));
        let (mut early, mut late) = (Vec::new(), Vec::new());
        // A call comes after those in its arguments.
        for call in std::mem::take(&mut self.level().set_calls).into_iter().rev() {
            if call.0.columns.iter().any(|slot| read.contains(slot)) {
                call.0.args.iter().for_each(|arg| arg.add_slots(&mut read));
                early.insert(0, call);
            } else {
                late.insert(0, call);
            }
        }
        self.level().set_calls = early;
        let rel = self.expand(rel);
        self.level().set_calls = late;
        rel
    }

    pub(super) fn group(
        &mut self,
        rel: Rel,
        group_by: GroupBy,
        mut having: Option<Expr>,
        entries: &mut [Entry],
    ) -> Result<Rel> {
        let rel = self.expand_keys(rel, &group_by.keys);
        let (inputs, mut computed, mut keys) = (rel.defined(), Vec::new(), Vec::new());
        for key in &group_by.keys {
            let key = self.work.copy(key)?;
            keys.push(self.place(key, &mut computed)?);
        }
        let is_constant = |at: &usize| group_by.sets.iter().all(|set| set.contains(at));
        let constant = (0..keys.len()).filter(is_constant).map(|at| keys[at]).collect();
        let aggregates = std::mem::take(&mut self.level().aggregates).into_iter().map(|it| it.0);
        let (groupings, mut calls): (Vec<_>, Vec<_>) =
            aggregates.partition(|call| *call.function == GROUPING);
        let (mut rel, mut number) = (rel.project(computed), None);
        if group_by.sets.len() > 1 {
            (rel, keys) = self.repeat(rel, keys, &group_by.sets, &mut calls)?;
            number = keys.last().copied();
        }
        let masks = groupings.iter().map(|call| self.grouping_value(call, &group_by, number));
        let masks = masks.collect::<Result<_>>()?;
        let named =
            group_by.keys.into_iter().zip(&keys).map(|(value, &slot)| Assignment { slot, value });
        let grouping = Grouping { inputs, keys: named.collect(), constant };

        let mut windows = std::mem::take(&mut self.level().windows);
        let mut set_calls = std::mem::take(&mut self.level().set_calls);
        (entries.iter_mut().map(|entry| &mut entry.value))
            .chain(windows.iter_mut().flat_map(|window| window.exprs_mut()))
            .chain(set_calls.iter_mut().flat_map(|call| &mut call.0.args))
            .chain(&mut having)
            .try_for_each(|expr| self.regroup(expr, &grouping, false))?;
        for expr in calls.iter_mut().flat_map(AggregateCall::direct_mut) {
            self.regroup(expr, &grouping, false).map_err(|error| {
                error.detail(
                    "Direct arguments of an ordered-set aggregate must use only grouped columns.",
                )
            })?;
        }
        let level = self.level();
        (level.windows, level.set_calls) = (windows, set_calls);
        Ok(rel.then(Step::Aggregate { keys, calls }).project(masks).filter(having))
    }

    /// Repeats the rows for each set. The keys that it gives end with the set's number.
    fn repeat(
        &mut self,
        rel: Rel,
        keys: Vec<Slot>,
        sets: &[KeySet],
        calls: &mut [AggregateCall],
    ) -> Result<(Rel, Vec<Slot>)> {
        let copies = keys.iter().map(|key| self.work.new_slot(self.work.slots[key.index()]));
        let copies: Vec<_> = copies.collect::<Result<_>>()?;
        let (number, present) = (self.work.new_slot(Type::INT4)?, self.work.new_slot(Type::BOOL)?);
        if sets.iter().any(Vec::is_empty) {
            self.work.spend(calls.len() * 3 * size_of::<Expr>())?;
            for call in calls {
                let terms = [self.work.read(present)].into_iter().chain(call.filter.take());
                call.filter = Expr::all_of(terms.collect());
            }
        }
        let grouped = [&copies[..], &[number]].concat();
        Ok((rel.then(Step::Repeat { keys, copies, sets: sets.to_vec(), number, present }), grouped))
    }

    /// Makes `expr` read the keys, and fails if it needs any other column.
    fn regroup(&self, expr: &mut Expr, grouping: &Grouping, in_subquery: bool) -> Result<()> {
        if let Some(key) = grouping.keys.iter().find(|key| key.value.same(expr)) {
            *expr = Expr::slot(key.slot, expr.ty).with_typmod(expr.typmod).at(expr.start());
            return Ok(());
        }
        let Some(slot) = expr.as_slot() else {
            let in_subquery = matches!(expr.op, Op::Subquery(_));
            return expr.args.iter_mut().try_for_each(|it| self.regroup(it, grouping, in_subquery));
        };
        if !grouping.inputs.contains(&slot) {
            return Ok(());
        }
        // What has no owner only marks a row as present, and goes with that row's columns.
        let Some((item, column)) = self.owner(slot) else { return Ok(()) };
        if let ItemKind::Table(scan) = &item.kind
            && let Some(primary) = scan.table.primary_key().filter(|it| !it.timing.is_deferrable())
        {
            let mut slots = primary.keys.iter().map(|key| scan.column(key.column()?.index()));
            if slots.all(|slot| slot.is_some_and(|slot| grouping.constant.contains(&slot))) {
                self.note_key(scan.table.constraint_of_index(primary.oid).map(|it| it.oid));
                return Ok(());
            }
        }
        let table = &item.name;
        let message = match in_subquery {
            true => format!("subquery uses ungrouped column \"{table}.{column}\" from outer query"),
            false => format!(
                "column \"{table}.{column}\" must appear in the GROUP BY clause or be used in an \
                 aggregate function"
            ),
        };
        Err(fail(SqlState::GROUPING_ERROR, message, expr.position))
    }
}
