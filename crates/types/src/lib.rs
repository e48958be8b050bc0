//! Values and functions.

#![forbid(unsafe_code)]

mod context;
mod datum;
mod function;
mod ty;

pub use context::{Context, Locals, Standalone};
pub use datum::{Datum, Value};
pub use function::{
    AggState, Arithmetic, Body, Call, Comparison, FinishFn, Function, Intrinsic, RowSource, RowsFn,
    ScalarFn, StepFn, Volatility,
};
pub use ty::{Category, Repr, Type, Typmod};
