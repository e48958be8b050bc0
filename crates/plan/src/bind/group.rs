//! GROUP BY, and the rule that what comes after it reads only what each group has one of.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K, GroupItem};

use super::{
    Binder, Clause, call::require_equality, fail, scope::ItemKind, select::Entry, start_of,
};
use crate::{
    Assignment, Expr, Op, Slot,
    logical::{Rel, Step},
    walk::SlotSet,
};

struct Grouping {
    /// The slots of the rows before they are grouped.
    inputs: SlotSet,
    keys: Vec<Slot>,
    /// The keys that are not plain columns.
    computed: Vec<Assignment>,
}

impl Binder<'_> {
    /// The keys, if there is a GROUP BY.
    pub(super) fn group_by(
        &mut self,
        items: &[GroupItem<'_>],
        entries: &mut Vec<Entry>,
    ) -> Result<Option<Vec<Expr>>> {
        let mut keys = Vec::<Expr>::new();
        for item in items {
            let exprs = match item {
                GroupItem::Expr(ast::Expr { kind: K::Row { fields, explicit: false }, .. }) => {
                    fields
                }
                GroupItem::Expr(expr) => std::slice::from_ref(expr),
                GroupItem::Empty => &[],
                GroupItem::Rollup(_) => return Err(Error::unsupported("ROLLUP")),
                GroupItem::Cube(_) => return Err(Error::unsupported("CUBE")),
                GroupItem::Sets(_) => return Err(Error::unsupported("GROUPING SETS")),
            };
            for expr in exprs {
                let known = entries.len();
                let index =
                    self.within(Clause::GroupBy, |this| this.entry_for(expr, entries, "GROUP BY"))?;
                let key = self.work.copy(&entries[index].value)?;
                entries.truncate(known);
                self.check_key(&key)?;
                require_equality(key.ty, start_of(expr))?;
                if !keys.iter().any(|earlier| earlier.same(&key)) {
                    keys.push(key);
                }
            }
        }
        Ok((!items.is_empty()).then_some(keys))
    }

    /// A key that came from the select list was bound under that list's laxer rules.
    fn check_key(&mut self, key: &Expr) -> Result<()> {
        let level = &*self.level();
        let reads = |output| key.reads(|slot| slot == output);
        if let Some((_, at)) = level.aggregates.iter().find(|it| reads(it.0.output)) {
            let message = "aggregate functions are not allowed in GROUP BY";
            return Err(fail(SqlState::GROUPING_ERROR, message, *at));
        }
        if let Some(window) = level.windows.iter().find(|it| reads(it.call.output)) {
            let message = "window functions are not allowed in GROUP BY";
            return Err(fail(SqlState::WINDOWING_ERROR, message, window.position));
        }
        match level.set_calls.iter().find(|it| it.0.columns.iter().any(|&slot| reads(slot))) {
            Some((_, at)) => {
                Err(Error::unsupported("a set-returning function in GROUP BY").at(*at))
            }
            None => Ok(()),
        }
    }

    pub(super) fn group(
        &mut self,
        rel: Rel,
        keys: Vec<Expr>,
        mut having: Option<Expr>,
        entries: &mut [Entry],
    ) -> Result<Rel> {
        let mut grouping =
            Grouping { inputs: rel.defined(), keys: Vec::new(), computed: Vec::new() };
        for key in keys {
            let slot = self.place(key, &mut grouping.computed)?;
            grouping.keys.push(slot);
        }
        let mut windows = std::mem::take(&mut self.level().windows);
        let mut set_calls = std::mem::take(&mut self.level().set_calls);
        (entries.iter_mut().map(|entry| &mut entry.value))
            .chain(windows.iter_mut().flat_map(|window| window.exprs_mut()))
            .chain(set_calls.iter_mut().flat_map(|call| &mut call.0.args))
            .chain(&mut having)
            .try_for_each(|expr| self.regroup(expr, &grouping, false))?;
        let level = self.level();
        (level.windows, level.set_calls) = (windows, set_calls);
        let calls = std::mem::take(&mut level.aggregates).into_iter().map(|it| it.0).collect();
        let Grouping { keys, computed, .. } = grouping;
        Ok(rel.project(computed).then(Step::Aggregate { keys, calls }).filter(having))
    }

    /// Makes `expr` read the keys, and fails if it needs any other column.
    fn regroup(&self, expr: &mut Expr, grouping: &Grouping, in_subquery: bool) -> Result<()> {
        if let Some(key) = grouping.computed.iter().find(|key| key.value.same(expr)) {
            *expr = Expr::slot(key.slot, expr.ty).with_typmod(expr.typmod).at(expr.start());
            return Ok(());
        }
        let Some(slot) = expr.as_slot() else {
            let in_subquery = matches!(expr.op, Op::Subquery(_));
            return expr.args.iter_mut().try_for_each(|it| self.regroup(it, grouping, in_subquery));
        };
        if !grouping.inputs.contains(&slot) || grouping.keys.contains(&slot) {
            return Ok(());
        }
        // What has no owner only marks a row as present, and goes with that row's columns.
        let Some((item, column)) = self.owner(slot) else { return Ok(()) };
        if let ItemKind::Table(scan) = &item.kind
            && let Some(primary) = scan.table.primary_key().filter(|it| !it.timing.is_deferrable())
        {
            let mut slots = primary.keys.iter().map(|key| scan.column(key.column()?.index()));
            if slots.all(|slot| slot.is_some_and(|slot| grouping.keys.contains(&slot))) {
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
