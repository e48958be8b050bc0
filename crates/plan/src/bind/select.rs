//! The select list and the clauses that refer to it, and the order in which they apply.

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K, LiteralKind};
use plimsoll_types::{Type, Volatility};

use super::{
    Binder, Clause, Output, Query,
    call::{direction, require_equality},
    fail,
    name::column_name,
    start_of, syntax_error,
};
use crate::{
    Assignment, Direction, Expr, SetCall, Slot, SortKey,
    logical::{Rel, Step},
    walk::{NOWHERE, SlotSet},
};

const MAX_ENTRIES: usize = 1664;

/// A value that the query computes for each row.
pub(super) struct Entry {
    /// `None` if only a clause such as ORDER BY wants it.
    pub name: Option<String>,
    pub value: Expr,
    pub origin: Option<(Oid, i16)>,
    pub position: u32,
}

/// What remains to be done once the rows are found and grouped. Numbers are places in `entries`.
#[derive(Default)]
pub(super) struct Outputs {
    pub entries: Vec<Entry>,
    pub order: Vec<(usize, Direction)>,
    pub distinct: Vec<usize>,
    pub distinct_on: bool,
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select<'_>,
        query: &ast::Query<'_>,
    ) -> Result<Query> {
        let rel = self.range_list(None, select.from)?;
        self.select_clauses(rel, select, query)
    }

    #[inline(never)]
    fn select_clauses(
        &mut self,
        rel: Rel,
        select: &ast::Select<'_>,
        query: &ast::Query<'_>,
    ) -> Result<Query> {
        self.named_windows(select.windows)?;
        let mut outputs = Outputs { entries: self.entries(select.items)?, ..Default::default() };
        let rel = rel.filter(self.where_clause(select.filter)?);
        let having = self.within(Clause::Having, |this| {
            select.having.map(|having| this.condition(having, "HAVING")).transpose()
        })?;
        self.order_by(query.order_by, &mut outputs)?;
        let group_by = self.group_by(select, &mut outputs.entries)?;
        self.distinct_clause(select.distinct, &mut outputs)?;
        self.refuse_locks_in(select)?;
        let groups = !group_by.sets.is_empty() || having.is_some();
        let rel = match groups || !self.level().aggregates.is_empty() {
            true => self.group(rel, group_by, having, &mut outputs.entries)?,
            false => rel,
        };
        let rel = self.compute_windows(rel)?;
        self.finish(rel, outputs, Some(query))
    }

    pub(super) fn entries(&mut self, items: &[ast::SelectItem<'_>]) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in items {
            let position = start_of(&item.expr);
            if let Some(columns) = self.expansion(&item.expr)? {
                for super::scope::ItemColumn { name, value, origin } in columns {
                    entries.push(Entry { name: Some(name), value, origin, position });
                }
            } else {
                let value = self.expr(&item.expr)?;
                let name = Some(
                    item.alias
                        .unwrap_or_else(|| match item.expr.kind {
                            K::Subquery(_) => &self.last_subquery,
                            _ => column_name(&item.expr),
                        })
                        .to_owned(),
                );
                entries.push(Entry { name, origin: self.origin(&value), value, position });
            }
            check_width(&entries)?;
        }
        Ok(entries)
    }

    /// The entry that an item of ORDER BY, GROUP BY or DISTINCT ON means: by name, by number, or
    /// as an expression, which is added if it is new.
    pub(super) fn entry_for(
        &mut self,
        expr: &ast::Expr<'_>,
        entries: &mut Vec<Entry>,
        clause: &str,
    ) -> Result<usize> {
        let at = expr.pos;
        let mut found = None;
        match expr.kind {
            K::Column(name) => {
                // GROUP BY prefers the columns of FROM.
                let level = self.levels.len() - 1;
                if clause != "GROUP BY" || self.column_in(level, name, at)?.is_none() {
                    let mut named =
                        (0..entries.len()).filter(|&it| entries[it].name.as_deref() == Some(name));
                    found = named.next();
                    if found
                        .is_some_and(|a| named.any(|b| !entries[a].value.same(&entries[b].value)))
                    {
                        let message = format!("{clause} \"{name}\" is ambiguous");
                        return Err(fail(SqlState::AMBIGUOUS_COLUMN, message, at));
                    }
                }
            }
            K::Literal(literal) if literal.kind() == LiteralKind::Int4 => {
                let number = literal.integer().unwrap_or(0);
                let index = usize::try_from(number - 1).unwrap_or(usize::MAX);
                if entries.get(index).is_none_or(|entry| entry.name.is_none()) {
                    let message = format!("{clause} position {number} is not in select list");
                    return Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, at));
                }
                found = Some(index);
            }
            K::Literal(_) | K::Null | K::Bool(_) => {
                return Err(syntax_error(format!("non-integer constant in {clause}"), at));
            }
            _ => {}
        }
        let index = match found {
            Some(index) => index,
            None => {
                let value = self.expr(expr)?;
                entries.iter().position(|entry| entry.value.same(&value)).unwrap_or_else(|| {
                    entries.push(Entry {
                        name: None,
                        value,
                        origin: None,
                        position: start_of(expr),
                    });
                    entries.len() - 1
                })
            }
        };
        check_width(entries)?;
        entries[index].value = self.typed(entries[index].value.take())?;
        Ok(index)
    }

    pub(super) fn order_by(
        &mut self,
        keys: &[ast::SortKey<'_>],
        outputs: &mut Outputs,
    ) -> Result<()> {
        for key in keys {
            let index = self.entry_for(&key.expr, &mut outputs.entries, "ORDER BY")?;
            let direction = direction(key, outputs.entries[index].value.ty)?;
            if outputs.order.iter().all(|earlier| earlier.0 != index) {
                outputs.order.push((index, direction));
            }
        }
        Ok(())
    }

    fn distinct_clause(
        &mut self,
        distinct: ast::Distinct<'_>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let Outputs { entries, order, .. } = outputs;
        let keys: Vec<(usize, u32)> = match distinct {
            ast::Distinct::No => return Ok(()),
            ast::Distinct::Rows => {
                if let Some(hidden) = entries.iter().enumerate().find(|(index, entry)| {
                    entry.name.is_none() && order.iter().any(|key| key.0 == *index)
                }) {
                    let message =
                        "for SELECT DISTINCT, ORDER BY expressions must appear in select list";
                    return Err(fail(
                        SqlState::INVALID_COLUMN_REFERENCE,
                        message,
                        hidden.1.position,
                    ));
                }
                let named = entries.iter().enumerate().filter(|it| it.1.name.is_some());
                named.map(|(index, entry)| (index, entry.position)).collect()
            }
            ast::Distinct::On(exprs) => {
                let key =
                    |expr| Ok((self.entry_for(expr, entries, "DISTINCT ON")?, start_of(expr)));
                let keys: Vec<_> = exprs.iter().map(key).collect::<Result<_>>()?;
                let leading =
                    order.iter().take_while(|it| keys.iter().any(|key| key.0 == it.0)).count();
                let is_late = |key: &&(usize, u32)| order[..leading].iter().all(|it| it.0 != key.0);
                if let Some(late) = keys.iter().find(is_late).filter(|_| leading < order.len()) {
                    let message =
                        "SELECT DISTINCT ON expressions must match initial ORDER BY expressions";
                    return Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, late.1));
                }
                outputs.distinct_on = true;
                keys
            }
        };
        for (index, position) in keys {
            entries[index].value = self.typed(entries[index].value.take())?;
            require_equality(entries[index].value.ty, position)?;
            outputs.distinct.push(index);
        }
        Ok(())
    }

    /// The slot that holds `value`: its own, or a new one that `assignments` fills.
    pub(super) fn place(&mut self, value: Expr, assignments: &mut Vec<Assignment>) -> Result<Slot> {
        match value.as_slot() {
            Some(slot) if self.is_local(slot) => Ok(slot),
            _ => self.work.assign(value, assignments),
        }
    }

    /// Applies the level's set-returning calls, those in others' arguments first.
    pub(super) fn expand(&mut self, mut rel: Rel) -> Rel {
        let mut waiting: Vec<SetCall> = Vec::new();
        for (call, _) in std::mem::take(&mut self.level().set_calls) {
            if waiting.iter().all(|it| it.columns != call.columns) {
                waiting.push(call);
            }
        }
        while !waiting.is_empty() {
            let missing: SlotSet = waiting.iter().flat_map(|it| &it.columns).copied().collect();
            let calls;
            (waiting, calls) = waiting
                .into_iter()
                .partition(|it| it.args.iter().any(|arg| arg.reads_any(&missing)));
            rel = rel.then(Step::Expand { calls, ordinality: None, alias: String::new() });
        }
        rel
    }

    /// Computes the entries, sorts, drops duplicates, locks and limits.
    ///
    /// What the sort does not need is computed after it, so that functions with effects run in
    /// the order of the result, and only for the rows that are fetched. Constants go through a sort
    /// of all the rows, as in PostgreSQL, so that a query sized to spill there spills here.
    pub(super) fn finish(
        &mut self,
        mut rel: Rel,
        outputs: Outputs,
        query: Option<&ast::Query<'_>>,
    ) -> Result<Query> {
        let Outputs { entries, mut order, distinct, distinct_on } = outputs;
        let set_calls = &self.level().set_calls;
        let from_sets: SlotSet = set_calls.iter().flat_map(|it| &it.0.columns).copied().collect();
        let (mut early, mut late) = (Vec::new(), Vec::new());
        let (mut slots, mut columns) = (Vec::new(), Vec::new());
        let mut expand_early = false;
        for (index, Entry { name, mut value, origin, position }) in entries.into_iter().enumerate()
        {
            let is_key = distinct.contains(&index) || order.iter().any(|key| key.0 == index);
            expand_early |= is_key && value.reads_any(&from_sets);
            let untyped = value.ty == Type::UNKNOWN && self.level().keeps_untyped;
            let untyped = untyped.then(|| Box::new(value.take()));
            let value = self.typed(value)?;
            let (ty, typmod) = (value.ty, value.typmod);
            let is_sorted_constant = !order.is_empty()
                && query.is_some_and(|query| query.limit.is_none())
                && !value.args.is_empty()
                && value.volatility() == Volatility::Immutable
                && !value.has_subquery()
                && !value.reads(|_| true);
            let is_key = is_key || is_sorted_constant;
            let mut slot = self.place(value, if is_key { &mut early } else { &mut late })?;
            slots.push(slot);
            // The query around this one tells columns apart by their slots.
            if name.is_some() && slots[..index].contains(&slot) {
                slot = self.work.assign(self.work.read(slot), &mut late)?;
            }
            if let Some(name) = name {
                self.work.spend(2 * size_of::<Output>() + name.len())?;
                let mut output =
                    Output { position, untyped, ..Output::new(name, slot, ty, typmod) };
                output.column.origin = origin;
                columns.push(output);
            }
        }
        if expand_early || !distinct.is_empty() && order.is_empty() {
            rel = self.expand(rel);
        }
        rel = rel.project(early);
        let ties: Vec<_> = order.iter().map(|key| slots[key.0]).collect();
        let distinct_slots: Vec<_> = distinct.iter().map(|&index| slots[index]).collect();
        if distinct_on || !order.is_empty() {
            for &index in &distinct {
                if order.iter().all(|key| key.0 != index) {
                    order.push((index, Direction::default()));
                }
            }
            let key = |&(index, direction): &(usize, _)| SortKey { slot: slots[index], direction };
            rel = rel.then(Step::Sort(order.iter().map(key).collect()));
            if !distinct.is_empty() {
                rel = rel.then(Step::Unique(distinct_slots));
            }
        } else if !distinct.is_empty() {
            rel = rel.then(Step::Aggregate { keys: distinct_slots, calls: Vec::new() });
        }
        let mut result = Query::new(self.expand(rel).project(late), columns);
        if let Some(query) = query {
            self.lock_rows(&mut result, query)?;
            result.rel = self.limit(result.rel, query, ties)?;
        }
        Ok(result)
    }

    fn limit(&mut self, rel: Rel, query: &ast::Query<'_>, ties: Vec<Slot>) -> Result<Rel> {
        let mut bound = |expr: Option<&ast::Expr<'_>>, clause: Clause| {
            let Some(expr) = expr else { return Ok(None) };
            let value = self.within(clause, |this| this.expr(expr))?;
            let value = self.require(value, Type::INT8, clause.name())?;
            match value.find(&|it| it.as_slot().is_some_and(|slot| self.owner(slot).is_some())) {
                Some(column) => {
                    let message =
                        format!("argument of {} must not contain variables", clause.name());
                    Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, column.position))
                }
                None => Ok(Some(value)),
            }
        };
        let offset = bound(query.offset, Clause::Offset)?;
        let count = bound(query.limit, Clause::Limit)?;
        if query.with_ties && query.limit.is_some_and(|it| matches!(it.kind, K::Null)) {
            let message = "row count cannot be null in FETCH FIRST ... WITH TIES clause";
            return Err(fail(SqlState::INVALID_ROW_COUNT_IN_LIMIT_CLAUSE, message, NOWHERE));
        }
        if count.is_none() && offset.is_none() {
            return Ok(rel);
        }
        let ties = if query.with_ties { ties } else { Vec::new() };
        Ok(rel.then(Step::Limit { count, offset, ties }))
    }
}

fn check_width(entries: &[Entry]) -> Result<()> {
    if entries.len() > MAX_ENTRIES {
        let message = format!("target lists can have at most {MAX_ENTRIES} entries");
        return Err(Error::new(SqlState::TOO_MANY_COLUMNS, message));
    }
    Ok(())
}
