//! Typed expressions, with every name resolved.
//!
//! An expression is an operation and its arguments, whatever the operation, so that one loop can
//! walk or rewrite any of them. Columns and intermediate results are named by [`Slot`].

use std::sync::Arc;

use plimsoll_types::{Function, Type, Typmod, Value};

/// A place in a statement's register file. Each has one type and stands for one column or value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub u32);

impl Slot {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An index into [`Plan::subqueries`](crate::Plan::subqueries).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubqueryId(
    pub u32,
    /// The index of the first subquery that was written just like this one.
    pub(crate) u32,
);

#[derive(Clone, Debug)]
pub struct Expr {
    pub op: Op,
    pub args: Box<[Expr]>,
    pub ty: Type,
    pub typmod: Typmod,
    /// Where it starts in the statement's text.
    pub position: u32,
}

/// What an expression does with its arguments, which are listed in brackets.
#[derive(Clone, Debug)]
pub enum Op {
    Const(Value),
    /// Counts from 0: first the client's parameters, then the lifted literals.
    Param(u32),
    Slot(Slot),
    /// A scalar function. A strict one is not called with a NULL.
    Call(&'static Function, Spelling),
    /// `[value]`: the same datum under another type.
    Relabel(Spelling),
    /// `[value]`: writes it as text and reads that as this expression's type. NULL stays NULL.
    CastViaText(Spelling),
    /// `[array, body]`: an array of the same shape, of `body` with each element in the slot.
    MapArray(Slot, Spelling),
    /// `[value, body]`: `body`, with `value` in the slot.
    Let(Slot),
    /// Any number of booleans, evaluated in order until one decides.
    And,
    Or,
    Not,
    /// `[value]`, never NULL. Row constructors are expanded before they get here.
    Is(Test),
    /// `[a, b]`: IS DISTINCT FROM, by this equality function.
    Distinct(&'static Function),
    /// `[a, b]`: NULL if this equality function says true, else `a`.
    NullIf(&'static Function),
    Coalesce,
    /// The argument with the greatest key. NULLs are ignored.
    Greatest,
    Least,
    /// `[when, then, when, then, ..., else]`.
    Case,
    /// `[value, array]`: `value function ANY (array)`, or ALL.
    Quantified {
        function: &'static Function,
        all: bool,
    },
    /// `[value]`: `value = ANY (constants)`.
    InSet(Arc<KeySet>),
    /// `ARRAY[...]`. If the arguments are arrays themselves, it has one more dimension than they.
    Array,
    /// `[array, index, ...]`: one element. Indexes are `int4`.
    Subscript,
    /// `[array, lower, upper, ...]`. An omitted bound is `i32::MIN` or `i32::MAX`.
    Slice,
    /// A `record` of the arguments, with these field names.
    Row(Arc<[String]>),
    /// The arguments go into [`Subquery::inputs`](crate::Subquery::inputs) before it runs.
    Subquery(SubqueryId),
}

/// How a call or a cast was written. It changes nothing but how it is printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// By the function's name or the operator's symbol.
    Plain,
    /// Without parentheses, like `CURRENT_DATE`. For a relabelling, the name after COLLATE.
    Keyword(&'static str),
    /// In the standard's own syntax, like `TRIM(BOTH FROM s)`.
    Standard,
    ExplicitCast,
    ImplicitCast,
    /// In a syntax of its own. The last argument is the text, with holes for the others.
    Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Null,
    NotNull,
    True,
    NotTrue,
    False,
    NotFalse,
}

/// The constants of a long IN list, ready to be searched.
#[derive(Debug)]
pub struct KeySet {
    pub(crate) bytes: Vec<u8>,
    /// Ranges of `bytes`, in key order.
    pub(crate) keys: Vec<(u32, u32)>,
    /// The list held a NULL, so a value that is not found gives NULL instead of false.
    pub has_null: bool,
    /// The list as an array constant.
    pub(crate) array: Expr,
}

impl KeySet {
    /// `key` encodes a value of the argument's type that is not NULL: ascending, NULLS LAST.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.keys
            .binary_search_by(|&(start, end)| self.bytes[start as usize..end as usize].cmp(key))
            .is_ok()
    }
}

/// Puts a value in a slot, where it stays until the same assignment runs again.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub slot: Slot,
    pub value: Expr,
}
