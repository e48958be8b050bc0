//! The crate's entry points.

use std::sync::Arc;

use plimsoll_base::{Error, Result};
use plimsoll_catalog::{ColumnId, Relation, StoredExpr, Table, View, Wording};
use plimsoll_memory::{Account, Arena};
use plimsoll_syntax::ast;
use plimsoll_types::{Datum, Type, Typmod, Volatility};

use crate::{
    Command, Expr, ForeignKey, KeyColumns, KeyQuery, Methods, Plan, Schema, Slot, Source,
    TableLock, Target,
    bind::{Binder, Facts, Query, Writes, literal_value},
    deparse::Printer,
    keys::key_statement,
    optimize::{Optimized, lift, optimize},
};

/// What every request needs. The caller has called [`Account::mark_stack`].
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub schema: &'a dyn Schema,
    /// Charged while planning, and by the plans that are returned.
    pub account: &'a Account,
    pub methods: Methods,
}

/// What `$n` may mean in a statement.
#[derive(Clone, Copy, Debug)]
pub enum Parameters<'a> {
    /// There are none.
    None,
    /// There are none, and the plan may make some out of literals.
    Lift,
    /// These types. Those that are `unknown`, and any further ones, are inferred.
    Declared(&'a [Type]),
    /// These types, and values for which alone the plan is made.
    Known(&'a [Type], &'a [Datum<'a>]),
}

/// Where an expression over one table's row stands. It decides what is allowed, and the type.
#[derive(Clone, Copy, Debug)]
pub enum Purpose<'a> {
    Default(ColumnType<'a>),
    Generated(ColumnType<'a>),
    /// ALTER COLUMN TYPE ... USING.
    Transform(ColumnType<'a>),
    Check,
    IndexKey,
    IndexPredicate,
}

/// The column that a value is assigned to.
#[derive(Clone, Copy, Debug)]
pub struct ColumnType<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub typmod: Typmod,
}

/// An expression over one row, without subqueries. Column `n` of the table is `Slot(n)`.
#[derive(Debug)]
pub struct RowExpr {
    /// As written: constants are not folded.
    pub expr: Expr,
    /// The type of each slot.
    pub slots: Vec<Type>,
    pub volatility: Volatility,
    /// What the catalog keeps.
    pub stored: StoredExpr,
}

/// A table's indexes, checks and foreign keys, outside any statement.
#[derive(Debug)]
pub struct TablePlan {
    pub target: Target,
    /// The type of each slot.
    pub slots: Vec<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// For [`StoredExpr::sql`].
    Stored,
    /// As `pg_get_expr` prints it.
    Display,
    /// The same with fewer parentheses.
    Pretty,
}

impl Planner<'_> {
    /// Plans a query, INSERT, UPDATE, DELETE or MERGE.
    pub fn statement(
        &self,
        statement: &ast::Statement<'_>,
        parameters: Parameters<'_>,
    ) -> Result<Plan> {
        let mut binder = Binder::new(*self, parameters);
        let (command, query, returns_rows) = binder.statement(statement)?;
        let plan = finish(binder, command, query, returns_rows)?;
        if plan.values_matter && !plan.lifted.is_empty() {
            return self.statement(statement, Parameters::None);
        }
        Ok(plan)
    }

    /// Plans the query of a new view, and reports [`Plan::sources`].
    pub fn view(&self, query: &ast::Query<'_>) -> Result<Plan> {
        let mut binder = Binder::new(*self, Parameters::None);
        binder.record_sources();
        let query = binder.query(query)?;
        finish(binder, Command::Select, query, true)
    }

    /// Fails unless rows can be written through `view`, as its CHECK OPTION needs.
    pub fn require_updatable(&self, view: &Arc<View>) -> Result<()> {
        Binder::new(*self, Parameters::None).require_updatable(view)
    }

    /// Which of a view's columns can be written. `None` if not even its rows can be deleted.
    pub fn writable_columns(&self, view: &Arc<View>) -> Result<Option<Vec<bool>>> {
        Binder::new(*self, Parameters::None).writable_columns(view)
    }

    /// What the pieces of a new view's text mean. [`view`](Self::view) has accepted its query.
    pub fn wording(&self, text: &str) -> Result<Wording> {
        let arena = Arena::new(self.account);
        let (query, mut binder) =
            (parse_query(text, &arena)?, Binder::new(*self, Parameters::None));
        binder.record_sources();
        let results = binder.query(query)?.columns.into_iter().map(|it| it.column.name).collect();
        let Facts { notes, types, .. } = binder.facts;
        let mut wording = Wording { results, ..notes.finish(text, query) };
        let named = |(ty, _, bytes): &(Type, String, Vec<u8>)| match *ty {
            Type::REGCLASS => Some(literal_value(*ty, bytes).oid()),
            ty => ty.definition(),
        };
        wording.needs.extend(types.literals.iter().filter_map(named));
        Ok(wording)
    }

    /// Plans the insertion of a view's rows into a table that has its columns.
    pub fn fill_from(&self, table: &Arc<Table>, view: &View) -> Result<Plan> {
        let arena = Arena::new(self.account);
        let mut binder = Binder::new(*self, Parameters::None);
        let query = binder.fill_from(table, view, parse_query(&view.query, &arena)?)?;
        finish(binder, Command::Insert, query, false)
    }

    /// Plans a statement that may change a materialized view.
    pub fn refresh(&self, statement: &ast::Statement<'_>) -> Result<Plan> {
        let mut binder = Binder::new(*self, Parameters::None);
        binder.refreshes = true;
        let (command, query, returns_rows) = binder.statement(statement)?;
        binder.facts.needs = Default::default();
        finish(binder, command, query, returns_rows)
    }

    /// Plans the insertion of a query's rows into a table that was made for them.
    pub fn fill(
        &self,
        table: &Arc<Table>,
        query: &ast::Query<'_>,
        parameters: Parameters<'_>,
    ) -> Result<Plan> {
        let mut binder = Binder::new(*self, parameters);
        let query = binder.fill(table, query)?;
        finish(binder, Command::Insert, query, false)
    }

    /// Plans COPY FROM as an INSERT over a [`Feed`](crate::NodeKind::Feed) of these columns,
    /// whose values already fit their modifiers. The other columns get their defaults. If
    /// `flagged`, a boolean for each column follows, which says to take its default instead.
    pub fn copy_from(
        &self,
        table: &Arc<Table>,
        columns: &[ColumnId],
        flagged: bool,
        filter: Option<&ast::Expr<'_>>,
    ) -> Result<Plan> {
        let mut binder = Binder::new(*self, Parameters::None);
        let query = binder.copy_from(table, columns, flagged, filter)?;
        finish(binder, Command::Insert, query, false)
    }

    /// Plans the one row that holds EXECUTE's arguments, each assigned to its type.
    pub fn arguments(&self, arguments: &[ast::Expr<'_>], types: &[Type]) -> Result<Plan> {
        let mut binder = Binder::new(*self, Parameters::None);
        let query = binder.arguments(arguments, types)?;
        finish(binder, Command::Select, query, true)
    }

    /// Plans one of the statements that keep a foreign key.
    pub fn key_query(&self, key: &ForeignKey, query: KeyQuery) -> Result<Plan> {
        let current =
            |end: &KeyColumns, lock| match self.schema.relation_by_oid(end.table.oid, lock)? {
                Some(Source::Stored(Relation::Table(table))) => Ok(table),
                _ => Err(Error::internal(format!(
                    "could not open relation with OID {}",
                    end.table.oid
                ))),
            };
        // The lock that the statement takes anyway keeps the table's name from changing.
        let (child, parent) = match query {
            KeyQuery::LockParent | KeyQuery::LockReplacement => (None, Some(TableLock::RowShare)),
            KeyQuery::LockChildren => (Some(TableLock::RowShare), None),
            KeyQuery::OnDelete | KeyQuery::OnUpdate => (Some(TableLock::RowExclusive), None),
            KeyQuery::Violations => (Some(TableLock::AccessShare), Some(TableLock::AccessShare)),
        };
        let (child, parent) = (current(&key.child, child)?, current(&key.parent, parent)?);
        let (sql, types) = key_statement(key, query, &child, &parent);
        let arena = Arena::new(self.account);
        let [parsed] = plimsoll_syntax::parse(&sql, &arena, &mut Vec::new())? else {
            return Err(Error::internal("a foreign key's query is not one statement"));
        };
        self.statement(&parsed.statement, Parameters::Declared(&types)).map_err(|mut error| {
            error.report_mut().position = None;
            error
        })
    }

    /// Binds all that a write to the table must keep.
    pub fn table(&self, table: &Arc<Table>) -> Result<TablePlan> {
        let mut binder = Binder::new(*self, Parameters::None);
        binder.keeps_all_keys = true;
        let target = binder.target(table, Writes { new_rows: true, old_rows: true })?;
        Ok(TablePlan { target, slots: binder.work.slots })
    }

    /// Binds an expression of a definition.
    pub fn row_expr(
        &self,
        expr: &ast::Expr<'_>,
        table: Option<&Table>,
        purpose: Purpose,
    ) -> Result<RowExpr> {
        self.over_row(table, |binder, row| binder.definition(expr, row, purpose))
    }

    /// Binds an expression from the catalog. A default or generated value gets its column's type
    /// only if `column` is given: the text leaves implicit casts out.
    pub fn stored_expr(
        &self,
        stored: &StoredExpr,
        table: Option<&Table>,
        column: Option<ColumnType<'_>>,
    ) -> Result<RowExpr> {
        self.over_row(table, |binder, row| binder.stored_over(stored, row, column))
    }

    fn over_row(
        &self,
        table: Option<&Table>,
        bind: impl FnOnce(&mut Binder<'_>, Option<(&Table, &[(usize, Slot)])>) -> Result<Expr>,
    ) -> Result<RowExpr> {
        let mut binder = Binder::new(*self, Parameters::None);
        let slots = table.map_or(Ok(Vec::new()), |table| binder.row_slots(table))?;
        let expr = bind(&mut binder, table.map(|table| (table, &slots[..])))?;
        let volatility = binder.settled_volatility(&expr)?;
        let mut stored = StoredExpr { relations: binder.facts.mentions, ..Default::default() };
        stored.relations.sort_unstable();
        stored.relations.dedup();
        expr.each_slot(&mut |slot| {
            let column = ColumnId(slot.0 as u16);
            if !stored.columns.contains(&column) {
                stored.columns.push(column);
            }
        });
        let mut bound = RowExpr { volatility, expr, slots: binder.work.slots, stored };
        bound.stored.sql = self.deparse(&bound, table, Style::Stored)?;
        Ok(bound)
    }

    /// Prints an expression with the column names of `table`.
    pub fn deparse(&self, bound: &RowExpr, table: Option<&Table>, style: Style) -> Result<String> {
        let mut printer = Printer::new(*self, style);
        if let Some(table) = table {
            printer.name_columns(table, bound.columns(), None);
        }
        printer.definition(&bound.expr)
    }

    /// The domain that a type's name stands for, if it does. [`Self::type_name`] gives what is under it.
    pub fn domain(
        &self,
        name: &ast::TypeName<'_>,
    ) -> Result<Option<Arc<plimsoll_catalog::UserType>>> {
        let mut binder = Binder::new(*self, Parameters::None);
        binder.resolve_type(name).map(|_| binder.last_domain)
    }

    pub fn type_name(&self, name: &ast::TypeName<'_>) -> Result<(Type, Typmod)> {
        Binder::new(*self, Parameters::None).resolve_type(name)
    }
}

fn parse_query<'a>(text: &'a str, arena: &'a Arena) -> Result<&'a ast::Query<'a>> {
    match plimsoll_syntax::parse(text, arena, &mut Vec::new())? {
        [ast::Parsed { statement: ast::Statement::Query(query), .. }] => Ok(query),
        _ => Err(Error::corrupt("a view does not hold a query")),
    }
}

/// Optimises what was bound.
fn finish(binder: Binder<'_>, command: Command, query: Query, returns_rows: bool) -> Result<Plan> {
    binder.check_parameters()?;
    let (mut work, facts, mut rel) = (binder.work, binder.facts, query.rel);
    let columns: Vec<_> = query.columns.into_iter().map(|output| output.column).collect();
    let outputs: Vec<_> = columns.iter().map(|column| column.slot).collect();
    let lifted = lift(&mut work, &mut rel, facts.literals)?;
    let Optimized { root, subqueries, ctes, values_matter } =
        optimize(&mut work, rel, &outputs, facts.ctes)?;
    let tables = facts.relations.iter().flat_map(|it| &it.table).map(|table| table.bytes());
    let needs = facts.needs.finish();
    let listed = needs.iter().map(|it| 2 * size_of_val(it) + 2 * it.columns.capacity());
    let bytes = size_of::<Plan>() + work.spent() + tables.chain(listed).sum::<usize>();
    Ok(Plan {
        command,
        root,
        columns: returns_rows.then_some(columns),
        setup: lifted.setup,
        subqueries,
        ctes,
        parameters: facts.parameters,
        lifted: lifted.literals,
        relations: facts.relations,
        needs,
        mentions: facts.mentions,
        writes: facts.writes,
        row_locks: facts.row_locks,
        shareable: facts.session_literals.iter().all(|at| lifted.positions.contains(at)),
        sources: facts.sources,
        types: facts.types,
        values_matter,
        bytes,
        charge: Some(work.charge),
        slots: work.slots,
    })
}

impl RowExpr {
    /// The columns that must be loaded before it is evaluated.
    pub fn columns(&self) -> impl Iterator<Item = (usize, Slot)> {
        self.stored.columns.iter().map(|column| (column.index(), Slot(column.0.into())))
    }
}
