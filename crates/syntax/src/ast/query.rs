//! Queries.

use super::{Expr, Ident, Name, Operator, Statement, TypeName, Window};

/// A body and the clauses that apply to all its rows. Parentheses leave no node: the clauses of
/// `(SELECT ... ORDER BY 1) LIMIT 1` are on one query.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    pub with: Option<&'a With<'a>>,
    pub body: QueryBody<'a>,
    pub order_by: &'a [SortKey<'a>],
    /// From LIMIT or FETCH FIRST. LIMIT ALL is `Null`; FETCH without a count is `Word("1")`.
    pub limit: Option<&'a Expr<'a>>,
    pub with_ties: bool,
    pub offset: Option<&'a Expr<'a>>,
    pub locking: &'a [Locking<'a>],
    /// As written. It may be empty, except in a subquery that starts with a keyword.
    pub text: &'a str,
    pub pos: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum QueryBody<'a> {
    /// Also `TABLE name`.
    Select(&'a Select<'a>),
    /// The rows may differ in length.
    Values(&'a [&'a [Expr<'a>]]),
    SetOperation {
        operator: SetOperator,
        all: bool,
        left: &'a Query<'a>,
        right: &'a Query<'a>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Select<'a> {
    pub distinct: Distinct<'a>,
    pub items: &'a [SelectItem<'a>],
    pub from: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    pub group_by: &'a [GroupItem<'a>],
    /// GROUP BY DISTINCT.
    pub group_distinct: bool,
    pub having: Option<&'a Expr<'a>>,
    pub windows: &'a [NamedWindow<'a>],
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Distinct<'a> {
    #[default]
    No,
    Rows,
    On(&'a [Expr<'a>]),
}

#[derive(Clone, Copy, Debug)]
pub struct SelectItem<'a> {
    pub expr: Expr<'a>,
    pub alias: Option<&'a str>,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupItem<'a> {
    /// A `Row` that is not explicit is a list of columns that go together.
    Expr(Expr<'a>),
    /// `()`.
    Empty,
    Rollup(&'a [Expr<'a>]),
    Cube(&'a [Expr<'a>]),
    Sets(&'a [GroupItem<'a>]),
}

#[derive(Clone, Copy, Debug)]
pub struct NamedWindow<'a> {
    pub name: Ident<'a>,
    pub window: Window<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct SortKey<'a> {
    pub expr: Expr<'a>,
    /// `USING >` is DESC and `USING <` is ASC; any other operator is in `using`.
    pub descending: bool,
    pub using: Option<&'a Operator<'a>>,
    /// `None` if NULLS was not written: then they come first only when descending.
    pub nulls_first: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub struct With<'a> {
    pub recursive: bool,
    pub ctes: &'a [Cte<'a>],
    pub pos: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Cte<'a> {
    pub name: Ident<'a>,
    pub columns: &'a [Ident<'a>],
    pub materialized: Option<bool>,
    /// A query, INSERT, UPDATE, DELETE or MERGE.
    pub statement: Statement<'a>,
    pub search: Option<&'a Search<'a>>,
    pub cycle: Option<&'a Cycle<'a>>,
}

/// `SEARCH DEPTH FIRST BY columns SET sequence`.
#[derive(Clone, Copy, Debug)]
pub struct Search<'a> {
    pub breadth_first: bool,
    pub columns: &'a [Ident<'a>],
    pub sequence: Ident<'a>,
    pub pos: u32,
}

/// `CYCLE columns SET mark TO value DEFAULT value USING path`.
#[derive(Clone, Copy, Debug)]
pub struct Cycle<'a> {
    pub columns: &'a [Ident<'a>],
    pub mark: Ident<'a>,
    /// The two values, if they were written.
    pub marks: Option<[Expr<'a>; 2]>,
    pub path: Ident<'a>,
    pub pos: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum FromItem<'a> {
    Table(&'a Table<'a>),
    Subquery(&'a Derived<'a>),
    Function(&'a FunctionTable<'a>),
    Join(&'a Join<'a>),
}

/// A table, view or CTE by name. ONLY is accepted and dropped, since no table has children.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a> {
    pub name: Name<'a>,
    pub alias: Option<Alias<'a>>,
    pub sample: Option<&'a Sample<'a>>,
}

/// `TABLESAMPLE method (arguments) REPEATABLE (seed)`.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub method: Name<'a>,
    pub arguments: &'a [Expr<'a>],
    pub seed: Option<&'a Expr<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Alias<'a> {
    pub name: Ident<'a>,
    pub columns: &'a [Ident<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct Derived<'a> {
    pub lateral: bool,
    pub query: &'a Query<'a>,
    pub alias: Option<Alias<'a>>,
}

/// A function in FROM, or several under ROWS FROM. It is lateral whether or not it says so.
#[derive(Clone, Copy, Debug)]
pub struct FunctionTable<'a> {
    pub functions: &'a [TableFunction<'a>],
    pub ordinality: bool,
    pub alias: Option<Alias<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct TableFunction<'a> {
    /// A `Call`, or a form that looks like one, such as `Coalesce` or `Cast`.
    pub call: Expr<'a>,
    /// From `AS (name type, ...)`.
    pub columns: &'a [(Ident<'a>, TypeName<'a>)],
}

#[derive(Clone, Copy, Debug)]
pub struct Join<'a> {
    pub kind: JoinKind,
    pub left: FromItem<'a>,
    pub right: FromItem<'a>,
    pub condition: JoinCondition<'a>,
    pub alias: Option<Alias<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
}

#[derive(Clone, Copy, Debug)]
pub enum JoinCondition<'a> {
    Cross,
    Natural,
    On(Expr<'a>),
    Using { columns: &'a [Ident<'a>], alias: Option<Ident<'a>> },
}

/// `FOR UPDATE OF ... NOWAIT` and its kin.
#[derive(Clone, Copy, Debug)]
pub struct Locking<'a> {
    pub strength: LockStrength,
    pub of: &'a [Name<'a>],
    pub wait: LockWait,
}

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockStrength {
    KeyShare,
    Share,
    NoKeyUpdate,
    Update,
}

impl LockStrength {
    /// The clause, as error messages name it.
    pub fn clause(self) -> &'static str {
        match self {
            Self::KeyShare => "FOR KEY SHARE",
            Self::Share => "FOR SHARE",
            Self::NoKeyUpdate => "FOR NO KEY UPDATE",
            Self::Update => "FOR UPDATE",
        }
    }
}

/// Where two clauses name one table, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockWait {
    Wait,
    SkipLocked,
    NoWait,
}
