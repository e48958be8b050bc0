//! The part of a plan that computes window functions.

use plimsoll_syntax::ast::{FrameExclusion, FrameUnit};
use plimsoll_types::Function;

use crate::{Expr, Node, Slot, SortKey};

/// Returns each input row, in order, with the calls' results.
#[derive(Debug)]
pub struct Window {
    /// Sorted by `partition`, then by `order`.
    pub input: Node,
    pub partition: Vec<Slot>,
    pub order: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
    /// Every input slot that the keys, the calls or an ancestor read.
    pub carry: Vec<Slot>,
}

#[derive(Clone, Debug)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub args: Vec<Expr>,
    pub filter: Option<Expr>,
    pub frame: WindowFrame,
    pub output: Slot,
}

/// Counts and offsets among the arguments are `int4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowFunction {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    Ntile,
    /// `[value]`, `[value, offset]` or `[value, offset, default]`.
    Lag,
    Lead,
    FirstValue,
    LastValue,
    NthValue,
    Aggregate(&'static Function),
}

#[derive(Clone, Debug)]
pub struct WindowFrame {
    pub unit: FrameUnit,
    pub start: FrameEdge,
    pub end: FrameEdge,
    pub exclude: FrameExclusion,
}

#[derive(Clone, Debug)]
pub enum FrameEdge {
    UnboundedPreceding,
    Preceding(FrameOffset),
    CurrentRow,
    Following(FrameOffset),
    UnboundedFollowing,
}

#[derive(Clone, Debug)]
pub struct FrameOffset {
    /// The same for every row, and an error if NULL or negative. `int8` for ROWS and GROUPS.
    pub amount: Expr,
    /// For RANGE: the only order key and the value at the edge, as two expressions of one row
    /// with comparable keys. The direction of the order is already taken into account.
    pub range: Option<(Expr, Expr)>,
}
