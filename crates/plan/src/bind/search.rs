//! The columns that SEARCH and CYCLE add to a recursive WITH query.

use plimsoll_base::{Result, SqlState};
use plimsoll_syntax::ast::{self, Ident};
use plimsoll_types::{Type, Value};

use super::{Binder, Output, Query, coerce::array_of, fail, syntax_error};
use crate::{Expr, Op, Slot, logical::Rel, walk::NOWHERE};

/// What the two clauses say, with columns by their positions.
#[derive(Default)]
pub(super) struct Tracking {
    /// Whether it is breadth first, and the columns.
    search: Option<(bool, Vec<usize>)>,
    /// The columns, the mark of a cycle, and that of any other row.
    cycle: Option<(Vec<usize>, Expr, Expr)>,
    /// The CTE's own columns, then the added ones.
    names: Vec<String>,
}

fn positions(listed: &[Ident<'_>], names: &[String], clause: &str, at: u32) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    for name in listed {
        let Some(position) = names.iter().position(|it| it == name.text) else {
            let message = format!("{clause} column \"{name}\" not in WITH query column list");
            return Err(syntax_error(message, at));
        };
        if found.contains(&position) {
            let message = format!("{clause} column \"{name}\" specified more than once");
            return Err(fail(SqlState::DUPLICATE_COLUMN, message, at));
        }
        found.push(position);
    }
    Ok(found)
}

fn row(fields: impl Iterator<Item = (String, Expr)>) -> Expr {
    let (names, values): (Vec<_>, Vec<_>) = fields.unzip();
    Expr::new(Op::Row(names.into()), values, Type::RECORD)
}

impl Binder<'_> {
    /// `columns` are the CTE's own.
    pub(super) fn tracking(&mut self, cte: &ast::Cte<'_>, columns: &[Output]) -> Result<Tracking> {
        let names: Vec<_> = columns.iter().map(|it| it.column.name.clone()).collect();
        let (mut tracking, mut added) = (Tracking::default(), Vec::new());
        if let Some(search) = cte.search {
            let columns = positions(search.columns, &names, "search", search.pos)?;
            tracking.search = Some((search.breadth_first, columns));
            added.push(("search sequence", search.sequence.text, search.pos));
        }
        if let Some(cycle) = cte.cycle {
            let columns = positions(cycle.columns, &names, "cycle", cycle.pos)?;
            let mut marks = match &cycle.marks {
                Some([on_cycle, otherwise]) => [self.expr(on_cycle)?, self.expr(otherwise)?],
                None => [true, false].map(Expr::boolean),
            };
            self.unify(&mut marks, "CYCLE")?;
            let [on_cycle, otherwise] = marks;
            tracking.cycle = Some((columns, on_cycle, otherwise));
            added.push(("cycle mark", cycle.mark.text, cycle.pos));
            added.push(("cycle path", cycle.path.text, cycle.pos));
        }
        for (index, &(role, name, at)) in added.iter().enumerate() {
            let message = match added[..index].iter().find(|earlier| earlier.1 == name) {
                Some((other, ..)) => {
                    format!("{other} column name and {role} column name are the same")
                }
                None if names.iter().any(|it| it == name) => {
                    format!("{role} column name \"{name}\" already used in WITH query column list")
                }
                None => continue,
            };
            return Err(syntax_error(message, at));
        }
        tracking.names = names.into_iter().chain(added.iter().map(|it| it.1.into())).collect();
        Ok(tracking)
    }

    /// Adds the columns to the initial term, or given the work table's `previous` row, to the
    /// recursive one. The term's columns have their final types.
    pub(super) fn track(
        &mut self,
        tracking: &Tracking,
        (mut rel, slots): (Rel, Vec<Slot>),
        previous: Option<&[Slot]>,
    ) -> Result<Query> {
        let own: Vec<_> = slots.iter().map(|&slot| self.work.read(slot)).collect();
        let fields = |columns: &[usize]| -> Vec<_> {
            columns.iter().map(|&at| (tracking.names[at].clone(), own[at].clone())).collect()
        };
        let before =
            |this: &Self, at: usize| previous.map(|row| this.work.read(row[own.len() + at]));
        let mut values = Vec::new();
        if let Some((breadth_first, columns)) = &tracking.search {
            values.push(match (breadth_first, before(self, 0)) {
                (true, before) => {
                    let number = |value| Expr::constant(Value::Int(value), Type::INT8);
                    let depth = match before {
                        Some(before) => {
                            let depth = super::record::field(before, 0, Type::INT8);
                            self.operator("+", vec![depth, number(1)], NOWHERE)?
                        }
                        None => number(0),
                    };
                    row([("*DEPTH*".to_owned(), depth)].into_iter().chain(fields(columns)))
                }
                (false, before) => self.path(before, row(fields(columns).into_iter()))?,
            });
        }
        if let Some((columns, on_cycle, otherwise)) = &tracking.cycle {
            let (step, at) = (row(fields(columns).into_iter()), values.len());
            let mut mark = self.copy(otherwise)?;
            if let (Some(last_mark), Some(path)) = (before(self, at), before(self, at + 1)) {
                let (on_cycle, ty) = (self.copy(on_cycle)?, mark.ty);
                let goes_on = self.operator("<>", vec![last_mark, on_cycle.clone()], NOWHERE)?;
                rel = rel.filter(Some(goes_on));
                let function = plimsoll_types::resolve_operator("=", &[Type::RECORD; 2])?.function;
                let op = Op::Quantified { function, all: false };
                let is_cycle = Expr::new(op, [step.clone(), path], Type::BOOL);
                mark = Expr::new(Op::Case, [is_cycle, on_cycle, mark], ty);
            }
            values.extend([mark, self.path(before(self, at + 1), step)?]);
        }
        self.work.spend(values.iter().map(Expr::bytes).sum())?;
        let (mut slots, mut computed) = (slots, Vec::new());
        for value in values {
            slots.push(self.work.assign(value, &mut computed)?);
        }
        let output = |(name, slot): (&String, Slot)| {
            Output::new(name.clone(), slot, self.work.slots[slot.index()], Default::default())
        };
        Ok(Query::new(
            rel.project(computed),
            tracking.names.iter().zip(slots).map(output).collect(),
        ))
    }

    /// The array of the rows `before`, and then `step`.
    fn path(&mut self, before: Option<Expr>, step: Expr) -> Result<Expr> {
        let last = Expr::new(Op::Array, [step], array_of(Type::RECORD, NOWHERE)?);
        match before {
            Some(before) => self.operator("||", vec![before, last], NOWHERE),
            None => Ok(last),
        }
    }
}
