//! INSERT, and the statements that are planned as one.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{Column, ColumnId, Rights, Table};
use plimsoll_syntax::ast::{self, ExprKind as K, Overriding, QueryBody};
use plimsoll_types::Type;

use super::{
    Binder, Clause, MAX_LIFTED, Query, Writes,
    dml::{generated_always, target_column},
    fail,
    query::check_row_width,
    relation::row_item,
    scope::{Item, Sight},
    set::is_bare,
    start_of, syntax_error,
    written::{Verb, Written},
};
use crate::{
    Action, Expr, Slot, TableLock,
    logical::{Rel, Step},
    walk::NOWHERE,
};

/// The columns that an INSERT gives values to.
pub(super) struct Destination<'t> {
    written: &'t Written,
    table: &'t Table,
    /// Each with its place in the text, if the statement lists them.
    columns: Vec<(usize, Option<u32>)>,
    /// Why the view's next column cannot be given one.
    refusal: Option<Error>,
    is_view: bool,
    overriding: Option<Overriding>,
}

impl<'t> Destination<'t> {
    pub fn new(
        written: &'t Written,
        listed: &[ast::TargetColumn<'_>],
        overriding: Option<Overriding>,
    ) -> Result<Self> {
        let (mut columns, mut refusal) = (Vec::new(), None);
        for column in listed {
            let position = target_column(written, column)?;

            if !column.subscripts.is_empty() || column.field.is_some() {
                return Err(
                    Error::unsupported("inserting into part of a column").at(column.name.pos)
                );
            }
            if listed[..columns.len()].iter().any(|it| it.name.text == column.name.text) {
                let message = format!("column \"{}\" specified more than once", column.name);
                return Err(fail(SqlState::DUPLICATE_COLUMN, message, column.name.pos));
            }
            columns.push((position, Some(column.name.pos)));
        }
        if listed.is_empty() {
            let writable = |it: Result<usize>| it.map_err(|error| refusal = Some(error)).ok();
            columns.extend(
                written.columns().into_iter().map_while(writable).map(|position| (position, None)),
            );
        }
        Ok(Self {
            written,
            table: &written.table,
            columns,
            refusal,
            is_view: written.is_view(),
            overriding,
        })
    }

    fn column(&self, index: usize) -> &'t Column {
        &self.table.columns[self.columns[index].0]
    }

    fn check_count(&self, count: usize, position: impl Fn(usize) -> u32) -> Result<()> {
        // Two columns of a view can be one of its table.
        let given = &self.columns[..if self.is_view { count.min(self.columns.len()) } else { 0 }];
        if let Some(index) =
            (0..given.len()).find(|&at| given[..at].iter().any(|it| it.0 == given[at].0))
        {
            let name = &self.column(index).name;
            return Err(syntax_error(
                format!("multiple assignments to same column \"{name}\""),
                NOWHERE,
            ));
        }
        match self.columns.get(count) {
            Some(&(_, Some(at))) => {
                Err(syntax_error("INSERT has more target columns than expressions", at))
            }
            None if count > self.columns.len() => Err(self.refusal.clone().unwrap_or_else(|| {
                let message = "INSERT has more expressions than target columns";
                syntax_error(message, position(self.columns.len()))
            })),
            _ => Ok(()),
        }
    }

    /// Whether a value for this column is used. Fails if giving one is an error.
    fn accepts(&self, index: usize) -> Result<bool> {
        let column = self.column(index);
        let message =
            || format!("cannot insert a non-DEFAULT value into column \"{}\"", column.name);
        match (column.identity, self.overriding) {
            _ if column.generated => Err(generated_always(message(), column)),
            (Some(identity), None) if identity.always => Err(generated_always(message(), column)
                .hint("Use OVERRIDING SYSTEM VALUE to override.")),
            (Some(_), Some(Overriding::UserValue)) => Ok(false),
            _ => Ok(true),
        }
    }
}

impl Binder<'_> {
    pub(super) fn insert(&mut self, insert: &ast::Insert<'_>) -> Result<Query> {
        self.facts.writes = Some("INSERT");
        self.with(insert.with, |this| {
            let written = this.open_target(&insert.table, Verb::Insert)?;
            let (table, alias) = (&written.table, &written.alias);
            let destination = Destination::new(&written, insert.columns, insert.overriding)?;
            // The source cannot read the target, but an error can say that it tried to.
            let unread = (0..table.columns.len()).map(|position| (position, Slot(u32::MAX)));
            this.level().items.push(Item { sight: Sight::Never, ..row_item(table, alias, unread) });
            let (rel, values) = this.insert_source(&destination, insert.source)?;
            this.level().items.clear();
            let conflict = insert.on_conflict;
            let updates =
                conflict.is_some_and(|it| matches!(it.action, ast::ConflictAction::Update { .. }));
            let target = this.target(table, Writes { new_rows: true, old_rows: updates })?;
            let on_conflict =
                conflict.map(|it| this.on_conflict(it, &target, &written)).transpose()?;
            let old = on_conflict
                .as_ref()
                .and_then(|it| it.update.as_ref())
                .map(|it| it.existing.clone());
            let action = Action::Insert { values, on_conflict };
            this.modify(rel, target, action, &written, old, insert.returning)
        })
    }

    /// The rows, and the value of each column of the table.
    fn insert_source(
        &mut self,
        destination: &Destination<'_>,
        source: Option<&ast::Query<'_>>,
    ) -> Result<(Rel, Vec<Expr>)> {
        let (rel, given) = match source.map(|query| (query, query.body)) {
            None => (Rel::Unit, Vec::new()),
            Some((query, QueryBody::Values([row]))) if is_bare(query) => {
                let given =
                    self.within(Clause::InsertRow, |this| this.insert_row(destination, row))?;
                (self.expand(Rel::Unit), given)
            }
            Some((query, QueryBody::Values(rows))) if is_bare(query) => {
                self.within(Clause::Values, |this| this.insert_rows(destination, rows))?
            }
            Some((query, _)) => {
                let query = self.branch(query)?;
                destination
                    .check_count(query.columns.len(), |index| query.columns[index].position)?;
                let mut given = Vec::new();
                for (index, output) in query.columns.iter().enumerate() {
                    given.push(self.given(destination, index, output.read())?);
                }
                (query.rel, given)
            }
        };
        Ok((rel, self.complete_row(destination, given)?))
    }

    fn given(
        &mut self,
        destination: &Destination<'_>,
        index: usize,
        value: Expr,
    ) -> Result<Option<Expr>> {
        let value = self.assign(value, destination.column(index).into())?;
        Ok(destination.accepts(index)?.then_some(value))
    }

    /// One row of VALUES. `None` stands for the default.
    pub(super) fn insert_row(
        &mut self,
        destination: &Destination<'_>,
        row: &[ast::Expr<'_>],
    ) -> Result<Vec<Option<Expr>>> {
        let mut values = Vec::with_capacity(row.len());
        for expr in row {
            match expr.kind {
                K::Default => values.push(None),
                K::Star(_) | K::Field(_, None) => {
                    values
                        .extend(self.row_fields(std::slice::from_ref(expr))?.into_iter().map(Some));
                }
                _ => values.push(Some(self.expr(expr)?)),
            }
        }
        destination.check_count(values.len(), |index| start_of(&row[index.min(row.len() - 1)]))?;
        for (index, value) in values.iter_mut().enumerate() {
            if let Some(given) = value.take() {
                *value = self.given(destination, index, given)?;
            }
        }
        Ok(values)
    }

    fn insert_rows(
        &mut self,
        destination: &Destination<'_>,
        rows: &[&[ast::Expr<'_>]],
    ) -> Result<(Rel, Vec<Option<Expr>>)> {
        let width = rows.first().map_or(0, |row| row.len());
        let expected = rows.iter().map(|row| row.len()).sum();
        self.work.spend(expected * size_of::<Expr>())?;
        let mut cells = Vec::with_capacity(expected);
        let mut defaults: Vec<Option<Expr>> = vec![None; width.min(destination.columns.len())];
        for row in rows {
            self.work.poll()?;
            check_row_width(width, row.len(), row)?;
            destination.check_count(width, |index| start_of(&row[index]))?;
            for (index, expr) in row.iter().enumerate() {
                let mark = self.work.spent();
                let mut value = None;
                if !matches!(expr.kind, K::Default) {
                    let given = self.expr(expr)?;
                    value = self.given(destination, index, given)?;
                }
                cells.push(match (value, &mut defaults[index]) {
                    (Some(mut value), _) if expected > MAX_LIFTED => {
                        self.fold_now(&mut value, mark)?;
                        value
                    }
                    (Some(value), _) => value,
                    (None, Some(default)) => self.work.copy(default)?,
                    (None, unbound) => {
                        unbound.insert(self.default(destination.column(index))?).clone()
                    }
                });
            }
        }
        let columns = (0..width).map(|index| self.work.new_slot(destination.column(index).ty));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let given = columns.iter().map(|&slot| Some(self.work.read(slot))).collect();
        Ok((Rel::Values { columns, cells, rows: rows.len() }, given))
    }

    /// Puts the given values in the table's order, with defaults for the rest.
    pub(super) fn complete_row(
        &mut self,
        destination: &Destination<'_>,
        given: Vec<Option<Expr>>,
    ) -> Result<Vec<Expr>> {
        let positions: Vec<_> =
            destination.columns.iter().take(given.len()).map(|it| it.0).collect();
        self.need_to_write(destination.written, Rights::INSERT, &positions);
        let columns = &destination.table.columns;
        self.work.spend(columns.len() * size_of::<Expr>())?;
        let mut row = vec![None; columns.len()];
        for (&(position, _), value) in destination.columns.iter().zip(given) {
            row[position] = value;
        }
        let value =
            |(value, column): (Option<Expr>, _)| value.map_or_else(|| self.default(column), Ok);
        row.into_iter().zip(columns).map(value).collect()
    }

    fn plain_insert(&mut self, table: &Arc<Table>, rel: Rel, values: Vec<Expr>) -> Result<Query> {
        self.facts.writes = Some("INSERT");
        self.depend(table.oid, TableLock::RowExclusive, Some(table))?;
        let target = self.target(table, Writes { new_rows: true, old_rows: false })?;
        let action = Action::Insert { values, on_conflict: None };
        Ok(Query::new(rel.then(Step::Modify { target, action, returned: Vec::new() }), Vec::new()))
    }

    pub(crate) fn fill(&mut self, table: &Arc<Table>, query: &ast::Query<'_>) -> Result<Query> {
        // Bound at the outermost level, where a WITH may change rows.
        let query = self.query(query)?;
        let written = Written::table(table);
        let destination = Destination::new(&written, &[], None)?;
        if query.columns.len() != destination.columns.len() {
            return Err(Error::internal("a table was made for another query"));
        }
        let given =
            (0..).zip(&query.columns).map(|(index, it)| self.given(&destination, index, it.read()));
        let given = given.collect::<Result<_>>()?;
        let values = self.complete_row(&destination, given)?;
        self.plain_insert(table, query.rel, values)
    }

    pub(crate) fn copy_from(
        &mut self,
        table: &Arc<Table>,
        columns: &[ColumnId],
        flagged: bool,
        filter: Option<&ast::Expr<'_>>,
    ) -> Result<Query> {
        let numbers: Vec<_> = columns.iter().map(|it| it.attnum()).collect();
        self.need_columns(table.oid, Rights::INSERT, &numbers);
        self.read_nothing();
        let slots = self.row_slots(table)?;
        let mut fed: Vec<_> = columns.iter().map(|it| slots[it.index()].1).collect();
        let mut defaults = Vec::new();
        for (index, &id) in columns.iter().enumerate().filter(|_| flagged) {
            let column = table.column(id);
            let (flag, given) = (self.work.new_slot(Type::BOOL)?, self.work.new_slot(column.ty)?);
            let choice = [self.work.read(flag), self.default(column)?, self.work.read(given)];
            let slot = std::mem::replace(&mut fed[index], given);
            defaults.push(crate::Assignment {
                slot,
                value: Expr::new(crate::Op::Case, choice, column.ty),
            });
            fed.push(flag);
        }
        let feed = Rel::Feed { columns: fed };
        for (&(position, slot), column) in slots.iter().zip(&table.columns) {
            if !columns.contains(&ColumnId(position as u16)) {
                defaults.push(crate::Assignment { slot, value: self.default(column)? });
            }
        }
        self.level().items.push(row_item(table, &table.name, slots.iter().copied()));
        let filter = self.within(Clause::CopyWhere, |this| {
            filter.map(|filter| this.condition(filter, "WHERE")).transpose()
        })?;
        let values = slots.iter().map(|it| self.work.read(it.1)).collect();
        self.plain_insert(table, feed.project(defaults).filter(filter), values)
    }
}
