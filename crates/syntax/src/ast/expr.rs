//! Expressions.
//!
//! Forms that PostgreSQL defines as operators or functions arrive as those: `a LIKE b` is
//! `a ~~ b`, `a != b` is `a <> b`, `EXTRACT(year FROM t)` is `pg_catalog.extract('year', t)`,
//! `t AT TIME ZONE z` is `pg_catalog.timezone(z, t)`, and `date '2020-01-01'` is a cast.
//! Parentheses leave no node.

use super::{Ident, Name, Query, SortKey, TypeName};

#[derive(Clone, Copy, Debug)]
pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    /// Of the operator or keyword for infix and postfix forms, else of the first token.
    pub pos: u32,
}

// An item of a list takes at least two bytes of text.
const _: () = assert!(size_of::<Expr<'_>>() <= 32);

#[derive(Clone, Copy, Debug)]
pub enum ExprKind<'a> {
    Null,
    Bool(bool),
    Literal(Literal<'a>),
    /// A string of unknown type that no literal token stands for, such as EXTRACT's field.
    Word(&'a str),
    /// `$n`, as written.
    Parameter(u32),
    /// DEFAULT, wherever it was written: the binder refuses it where it has no meaning.
    Default,
    Column(&'a str),
    /// `table.column`, where the table may be qualified too.
    QualifiedColumn(&'a Name<'a>, &'a Ident<'a>),
    /// `*` or `table.*`.
    Star(Option<&'a Name<'a>>),
    /// `(value).field`, or with `None`, `(value).*`.
    Field(&'a Expr<'a>, Option<&'a Ident<'a>>),
    Subscript(&'a Subscripted<'a>),
    Prefix(&'a Prefix<'a>),
    Binary(&'a Binary<'a>),
    /// Two or more operands.
    And(&'a [Expr<'a>]),
    /// Two or more operands.
    Or(&'a [Expr<'a>]),
    Not(&'a Expr<'a>),
    Is {
        operand: &'a Expr<'a>,
        test: IsTest,
        negated: bool,
    },
    /// `IS [NOT] DISTINCT FROM`.
    Distinct {
        left: &'a Expr<'a>,
        right: &'a Expr<'a>,
        negated: bool,
    },
    Between(&'a Between<'a>),
    InList(&'a InList<'a>),
    /// `left op ANY (array)` and `left op ALL (array)`.
    QuantifiedArray(&'a Quantified<'a, Expr<'a>>),
    /// The same over a subquery. `IN (query)` is `= ANY`, and `NOT IN` is `Not` around that.
    QuantifiedQuery(&'a Quantified<'a, &'a Query<'a>>),
    Exists(&'a Query<'a>),
    Subquery(&'a Query<'a>),
    /// `ARRAY(query)`.
    ArrayQuery(&'a Query<'a>),
    /// `ARRAY[...]`, and the bare `[...]` inside one.
    Array(&'a [Expr<'a>]),
    /// `ROW(...)` if explicit, else `(a, b, ...)`.
    Row {
        fields: &'a [Expr<'a>],
        explicit: bool,
    },
    Cast(&'a Expr<'a>, &'a TypeName<'a>),
    Collate(&'a Expr<'a>, &'a Name<'a>),
    Case(&'a Case<'a>),
    Call(&'a Call<'a>),
    /// `name => value`, only as an argument of a call.
    NamedArgument(&'a Ident<'a>, &'a Expr<'a>),
    Coalesce(&'a [Expr<'a>]),
    Greatest(&'a [Expr<'a>]),
    Least(&'a [Expr<'a>]),
    NullIf(&'a Expr<'a>, &'a Expr<'a>),
    Grouping(&'a [Expr<'a>]),
    /// CURRENT_TIMESTAMP and its kin, with the precision if one was given.
    SessionValue(SessionValue, Option<i32>),
    MergeAction,
    Json(&'a super::JsonCall<'a>),
}

/// A literal token. As in PostgreSQL, minus signs before a number are part of it.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(2))]
pub struct Literal<'a> {
    text: &'a str,
    ordinal: u32,
    kind: LiteralKind,
    negative: bool,
}

impl<'a> Literal<'a> {
    pub fn new(kind: LiteralKind, text: &'a str, negative: bool, ordinal: u32) -> Self {
        Self { text, ordinal, kind, negative }
    }

    /// The type that it has with its sign: -2147483648 is `Int4`.
    pub fn kind(self) -> LiteralKind {
        self.kind
    }

    /// A number's magnitude in decimal, without underscores; a string's contents, unescaped; a
    /// bit string's digits after a `b` or an `x`.
    pub fn text(self) -> &'a str {
        self.text
    }

    /// Whether the value is minus the token's. `lift` reports the token's.
    pub fn negative(self) -> bool {
        self.negative
    }

    /// The token's place among the statement's literals, and so its index in `lift`'s list.
    pub fn ordinal(self) -> u32 {
        self.ordinal
    }

    /// The signed value of an `Int4` or an `Int8`.
    pub fn integer(self) -> Option<i64> {
        if !matches!(self.kind, LiteralKind::Int4 | LiteralKind::Int8) {
            return None;
        }
        let magnitude: i128 = self.text().parse().ok()?;
        i64::try_from(if self.negative { -magnitude } else { magnitude }).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LiteralKind {
    Int4,
    Int8,
    Numeric,
    String,
    BitString,
}

/// An operator's symbol, and its schema if written as `OPERATOR(schema.symbol)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operator<'a> {
    pub schema: Option<&'a str>,
    pub symbol: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub struct Prefix<'a> {
    pub operator: Operator<'a>,
    pub operand: Expr<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Binary<'a> {
    pub operator: Operator<'a>,
    pub left: Expr<'a>,
    pub right: Expr<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsTest {
    Null,
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Between<'a> {
    pub operand: Expr<'a>,
    pub low: Expr<'a>,
    pub high: Expr<'a>,
    pub negated: bool,
    pub symmetric: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct InList<'a> {
    pub operand: Expr<'a>,
    pub list: &'a [Expr<'a>],
    pub negated: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Quantified<'a, Right> {
    pub left: Expr<'a>,
    pub operator: Operator<'a>,
    /// ALL, and not ANY or SOME.
    pub all: bool,
    pub right: Right,
}

/// A value and the whole run of brackets after it.
#[derive(Clone, Copy, Debug)]
pub struct Subscripted<'a> {
    pub operand: Expr<'a>,
    pub subscripts: &'a [Subscript<'a>],
}

#[derive(Clone, Copy, Debug)]
pub enum Subscript<'a> {
    Index(&'a Expr<'a>),
    Slice(Option<&'a Expr<'a>>, Option<&'a Expr<'a>>),
}

#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub operand: Option<Expr<'a>>,
    pub branches: &'a [When<'a>],
    pub otherwise: Option<Expr<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct When<'a> {
    pub condition: Expr<'a>,
    pub result: Expr<'a>,
    pub pos: u32,
}

/// A call of a function, an aggregate or a window function.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub name: Name<'a>,
    pub args: &'a [Expr<'a>],
    /// `count(*)`.
    pub star: bool,
    pub distinct: bool,
    /// The last argument is marked VARIADIC.
    pub variadic: bool,
    /// From inside the parentheses, or from WITHIN GROUP.
    pub order_by: &'a [SortKey<'a>],
    pub within_group: bool,
    pub filter: Option<&'a Expr<'a>>,
    pub over: Option<Over<'a>>,
    /// Written in the standard's own syntax, such as `TRIM(BOTH FROM s)`.
    pub sql_syntax: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Over<'a> {
    Named(Ident<'a>),
    Window(&'a Window<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    /// The named window that this one extends.
    pub base: Option<Ident<'a>>,
    pub partition_by: &'a [Expr<'a>],
    pub order_by: &'a [SortKey<'a>],
    pub frame: Option<Frame<'a>>,
    pub pos: u32,
}

/// The parser has checked that the start does not come after the end.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub unit: FrameUnit,
    pub start: FrameBound<'a>,
    pub end: FrameBound<'a>,
    pub exclude: FrameExclusion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Range,
    Rows,
    Groups,
}

#[derive(Clone, Copy, Debug)]
pub enum FrameBound<'a> {
    UnboundedPreceding,
    Preceding(&'a Expr<'a>),
    CurrentRow,
    Following(&'a Expr<'a>),
    UnboundedFollowing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameExclusion {
    NoOthers,
    CurrentRow,
    Group,
    Ties,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionValue {
    CurrentDate,
    CurrentTime,
    CurrentTimestamp,
    LocalTime,
    LocalTimestamp,
    CurrentRole,
    CurrentUser,
    SessionUser,
    User,
    CurrentCatalog,
    CurrentSchema,
}

impl SessionValue {
    /// The keyword in lower case, which is also the name of its result column.
    pub fn name(self) -> &'static str {
        match self {
            Self::CurrentDate => "current_date",
            Self::CurrentTime => "current_time",
            Self::CurrentTimestamp => "current_timestamp",
            Self::LocalTime => "localtime",
            Self::LocalTimestamp => "localtimestamp",
            Self::CurrentRole => "current_role",
            Self::CurrentUser => "current_user",
            Self::SessionUser => "session_user",
            Self::User => "user",
            Self::CurrentCatalog => "current_catalog",
            Self::CurrentSchema => "current_schema",
        }
    }
}
