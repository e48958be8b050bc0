//! A query as a whole, and VALUES.

use plimsoll_base::{Result, SqlState};
use plimsoll_syntax::ast::{self, QueryBody};
use plimsoll_types::{Type, Typmod};

use super::{
    Binder, Clause, Output, Query,
    coerce::{common_type, common_typmod},
    fail,
    from::item_column,
    not_allowed,
    scope::{Item, ItemKind},
    select::{Entry, Outputs},
    start_of, syntax_error,
};
use crate::{Expr, logical::Rel};

impl Binder<'_> {
    /// Binds a query in the innermost level, which must be fresh.
    pub(crate) fn query(&mut self, query: &ast::Query<'_>) -> Result<Query> {
        self.with(query.with, |this| {
            this.declare_locks(query)?;
            match query.body {
                QueryBody::Select(select) => this.select(select, query),
                QueryBody::Values(rows) => {
                    let body = this.values(rows)?;
                    this.clauses_over(body, "*VALUES*", query)
                }
                QueryBody::SetOperation { .. } => {
                    let body = this.set_operation(query)?;
                    this.clauses_over(body, "", query)
                }
            }
        })
    }

    /// Applies ORDER BY and LIMIT to a body that is not a SELECT.
    #[inline(never)]
    pub(super) fn clauses_over(
        &mut self,
        body: Query,
        name: &str,
        query: &ast::Query<'_>,
    ) -> Result<Query> {
        let columns: Vec<_> = body.columns.iter().map(item_column).collect();
        let entry = |output: &Output| Entry {
            name: Some(output.column.name.clone()),
            value: output.read(),
            origin: None,
            position: output.position,
        };
        let mut outputs =
            Outputs { entries: body.columns.iter().map(entry).collect(), ..Default::default() };
        self.level().items.push(Item::new(name, columns, ItemKind::Other));
        self.within(Clause::Values, |this| this.order_by(query.order_by, &mut outputs))?;
        match outputs.entries.get(body.columns.len()) {
            Some(extra) if name.is_empty() => {
                Err(not_allowed("invalid UNION/INTERSECT/EXCEPT ORDER BY clause", extra.position)
                    .detail("Only result column names can be used, not expressions or functions.")
                    .hint(
                        "Add the expression/function to every SELECT, or move the UNION into a \
                         FROM clause.",
                    ))
            }
            _ => self.finish(body.rel, outputs, Some(query)),
        }
    }

    /// The one row of EXECUTE's arguments.
    pub(crate) fn arguments(
        &mut self,
        arguments: &[ast::Expr<'_>],
        types: &[Type],
    ) -> Result<Query> {
        let (mut values, mut columns) = (Vec::new(), Vec::new());
        for (number, (argument, &ty)) in (1..).zip(arguments.iter().zip(types)) {
            let value = self.within(Clause::Argument, |this| this.expr(argument))?;
            let value = self.assign_or(value, ty, Typmod::NONE, |found| {
                let message = format!(
                    "parameter ${number} of type {found} cannot be coerced to the expected type {ty}"
                );
                fail(SqlState::DATATYPE_MISMATCH, message, start_of(argument))
                    .hint("You will need to rewrite or cast the expression.")
            })?;
            let slot = self.work.assign(value, &mut values)?;
            columns.push(Output::new(format!("${number}"), slot, ty, Typmod::NONE));
        }
        Ok(Query::new(Rel::Unit.project(values), columns))
    }

    fn values(&mut self, rows: &[&[ast::Expr<'_>]]) -> Result<Query> {
        let (mut cells, mut width) = (Vec::new(), None);
        let expected = rows.iter().map(|row| row.len()).sum();
        self.work.spend(expected * size_of::<Expr>())?;
        cells.reserve_exact(expected);
        for row in rows {
            let mark = self.work.spent();
            let bound = self.within(Clause::Values, |this| this.row_fields(row))?;
            check_row_width(*width.get_or_insert(bound.len()), bound.len(), row)?;
            if bound.len() == row.len()
                && bound.iter().all(|it| it.bytes() == size_of::<Expr>() && it.as_const().is_some())
            {
                self.work.settle(mark, &plimsoll_types::Value::Null)?;
            }
            cells.extend(bound);
        }
        let width = width.unwrap_or(0);
        let mut columns = Vec::new();
        for index in 0..width {
            let ty = common_type("VALUES", cells.iter().skip(index).step_by(width))?;
            for cell in cells.iter_mut().skip(index).step_by(width) {
                *cell = self.share_type(cell.take(), ty, "VALUES")?;
            }
            let typmod = common_typmod(cells.iter().skip(index).step_by(width));
            let (name, slot) = (format!("column{}", index + 1), self.work.new_slot(ty)?);
            columns.push(Output {
                position: cells[index].start(),
                ..Output::new(name, slot, ty, typmod)
            });
        }
        let slots = columns.iter().map(|output| output.column.slot).collect();
        Ok(Query::new(Rel::Values { columns: slots, cells, rows: rows.len() }, columns))
    }
}

pub(super) fn check_row_width(expected: usize, found: usize, row: &[ast::Expr<'_>]) -> Result<()> {
    if expected == found {
        return Ok(());
    }
    let at = row.first().map_or(crate::walk::NOWHERE, start_of);
    Err(syntax_error("VALUES lists must all be the same length", at))
}
