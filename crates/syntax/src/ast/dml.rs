//! Statements that change rows.

use super::{
    Expr, FromItem, Ident, IndexKey, Name, NamedOption, Query, SelectItem, Statement, Subscript,
    Table, With,
};

#[derive(Clone, Copy, Debug)]
pub struct Insert<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: Table<'a>,
    pub columns: &'a [TargetColumn<'a>],
    pub overriding: Option<Overriding>,
    /// `None` is DEFAULT VALUES.
    pub source: Option<&'a Query<'a>>,
    pub on_conflict: Option<&'a OnConflict<'a>>,
    pub returning: Option<&'a Returning<'a>>,
}

/// A column that is written to, or some elements of it.
#[derive(Clone, Copy, Debug)]
pub struct TargetColumn<'a> {
    pub name: Ident<'a>,
    /// The `b` of `SET a.b = ...`, which is usually a table's name put where it may not be.
    pub field: Option<&'a Ident<'a>>,
    pub subscripts: &'a [Subscript<'a>],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overriding {
    SystemValue,
    UserValue,
}

#[derive(Clone, Copy, Debug)]
pub struct OnConflict<'a> {
    pub target: ConflictTarget<'a>,
    pub action: ConflictAction<'a>,
    pub pos: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum ConflictTarget<'a> {
    Any,
    Keys { keys: &'a [IndexKey<'a>], predicate: Option<&'a Expr<'a>>, pos: u32 },
    Constraint(Ident<'a>),
}

#[derive(Clone, Copy, Debug)]
pub enum ConflictAction<'a> {
    Nothing,
    Update { assignments: &'a [Assignment<'a>], filter: Option<&'a Expr<'a>> },
}

#[derive(Clone, Copy, Debug)]
pub enum Assignment<'a> {
    Column(TargetColumn<'a>, Expr<'a>),
    /// `(a, b) = source`, where only a `Row` or a `Subquery` makes sense as the source.
    Columns(&'a [TargetColumn<'a>], Expr<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Returning<'a> {
    pub items: &'a [SelectItem<'a>],
    /// From `WITH (OLD AS name)`.
    pub old: Option<Ident<'a>>,
    pub new: Option<Ident<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Update<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: Table<'a>,
    pub assignments: &'a [Assignment<'a>],
    pub from: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    /// `WHERE CURRENT OF cursor`, in place of a filter.
    pub current_of: Option<Ident<'a>>,
    pub returning: Option<&'a Returning<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Delete<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: Table<'a>,
    pub using: &'a [FromItem<'a>],
    pub filter: Option<&'a Expr<'a>>,
    /// `WHERE CURRENT OF cursor`, in place of a filter.
    pub current_of: Option<Ident<'a>>,
    pub returning: Option<&'a Returning<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Merge<'a> {
    pub with: Option<&'a With<'a>>,
    pub table: Table<'a>,
    pub source: FromItem<'a>,
    pub on: Expr<'a>,
    pub clauses: &'a [MergeClause<'a>],
    pub returning: Option<&'a Returning<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct MergeClause<'a> {
    pub when: MergeMatch,
    pub condition: Option<&'a Expr<'a>>,
    pub action: MergeAction<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMatch {
    Matched,
    NotMatchedBySource,
    NotMatchedByTarget,
}

#[derive(Clone, Copy, Debug)]
pub enum MergeAction<'a> {
    Nothing,
    Delete,
    Update(&'a [Assignment<'a>]),
    /// No values means DEFAULT VALUES.
    Insert {
        columns: &'a [TargetColumn<'a>],
        overriding: Option<Overriding>,
        values: &'a [Expr<'a>],
    },
}

/// COPY to or from the client. Files and programs on the server are refused by the parser.
#[derive(Clone, Copy, Debug)]
pub struct CopyStatement<'a> {
    pub subject: CopySubject<'a>,
    /// FROM STDIN, and not TO STDOUT.
    pub from: bool,
    /// The old syntax arrives as the new: `CSV HEADER` is `format csv, header`.
    pub options: &'a [NamedOption<'a>],
    pub filter: Option<&'a Expr<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum CopySubject<'a> {
    Table {
        name: Name<'a>,
        columns: &'a [Ident<'a>],
    },
    /// A query, INSERT, UPDATE, DELETE or MERGE.
    Statement(Statement<'a>),
}
