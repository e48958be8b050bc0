//! The crate's entry points.

use std::sync::Arc;

use plimsoll_base::{Error, Result};
use plimsoll_catalog::{ColumnId, StoredExpr, Table};
use plimsoll_memory::Account;
use plimsoll_syntax::ast;
use plimsoll_types::{Type, Typmod, Volatility};

use crate::{Expr, ForeignKey, KeyQuery, Methods, Plan, Schema, Slot, Target};

/// What every request needs. The caller has called [`Account::mark_stack`].
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub schema: &'a dyn Schema,
    /// Charged while planning. What is returned is the caller's to charge.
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

/// The options of EXPLAIN that need no execution.
#[derive(Clone, Copy, Debug)]
pub struct ExplainOptions {
    /// Prints the estimated rows.
    pub costs: bool,
}

impl Planner<'_> {
    /// Plans a query, INSERT, UPDATE or DELETE.
    pub fn statement(&self, _: &ast::Statement<'_>, _: Parameters<'_>) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Plans the query of a new view, and reports [`Plan::sources`].
    pub fn view(&self, _: &ast::Query<'_>) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Plans the insertion of a query's rows into a table that was made for them.
    pub fn fill(&self, _: &Arc<Table>, _: &ast::Query<'_>, _: Parameters<'_>) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Plans COPY FROM as an INSERT over a [`Feed`](crate::NodeKind::Feed) of these columns,
    /// whose values already fit their modifiers. The other columns get their defaults.
    pub fn copy_from(
        &self,
        _table: &Arc<Table>,
        _columns: &[ColumnId],
        _filter: Option<&ast::Expr<'_>>,
    ) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Plans the one row that holds EXECUTE's arguments, each assigned to its type.
    pub fn arguments(&self, _: &[ast::Expr<'_>], _: &[Type]) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Plans one of the statements that keep a foreign key.
    pub fn key_query(&self, _: &ForeignKey, _: KeyQuery) -> Result<Plan> {
        Err(Error::unsupported("planning"))
    }

    /// Binds all that a write to the table must keep.
    pub fn table(&self, _: &Arc<Table>) -> Result<TablePlan> {
        Err(Error::unsupported("planning"))
    }

    /// Binds an expression of a definition.
    pub fn row_expr(&self, _: &ast::Expr<'_>, _: Option<&Table>, _: Purpose) -> Result<RowExpr> {
        Err(Error::unsupported("planning"))
    }

    /// Binds an expression from the catalog. A default or generated value gets its column's type
    /// only if `column` is given: the text leaves implicit casts out.
    pub fn stored_expr(
        &self,
        _stored: &StoredExpr,
        _table: Option<&Table>,
        _column: Option<ColumnType<'_>>,
    ) -> Result<RowExpr> {
        Err(Error::unsupported("planning"))
    }

    /// Prints an expression with the column names of `table`.
    pub fn deparse(&self, _: &RowExpr, _table: Option<&Table>, _: Style) -> Result<String> {
        Err(Error::unsupported("planning"))
    }

    pub fn type_name(&self, _: &ast::TypeName<'_>) -> Result<(Type, Typmod)> {
        Err(Error::unsupported("planning"))
    }

    /// The lines of EXPLAIN.
    pub fn explain(&self, _: &Plan, _: ExplainOptions) -> Result<Vec<String>> {
        Err(Error::unsupported("planning"))
    }
}

impl RowExpr {
    /// The columns that must be loaded before it is evaluated.
    pub fn columns(&self) -> impl Iterator<Item = (usize, Slot)> {
        self.stored.columns.iter().map(|column| (column.index(), Slot(column.0.into())))
    }
}
