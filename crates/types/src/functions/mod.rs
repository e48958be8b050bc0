//! The built-in functions and operators, in one table for each family.

mod aggregates;
mod arrays;
mod bytes;
mod comparison;
pub(crate) mod datetime;
mod extract;
mod float;
mod format;
mod integer;
mod numeric;
mod pattern;
mod random;
mod series;
mod string;

use crate::{Function, Type};

/// Declares a scalar function or operator: `scalar!("name"(ARG, ARG) -> RESULT, body)`.
macro_rules! scalar {
    ($name:literal($($arg:ident),*) -> $result:ident, $body:expr) => {
        $crate::Function::scalar($name, &[$($crate::Type::$arg),*], $crate::Type::$result, $body)
    };
}
use scalar;

macro_rules! aggregate {
    ($name:literal($($arg:ident),*) -> $result:ident, $step:expr, $finish:expr) => {
        $crate::Function::aggregate($name, &[$($crate::Type::$arg),*], $crate::Type::$result, $step, $finish)
    };
}
use aggregate;

macro_rules! rows {
    ($name:literal($($arg:ident),*) -> $result:ident, $body:expr) => {
        $crate::Function::rows($name, &[$($crate::Type::$arg),*], $crate::Type::$result, $body)
    };
}
use rows;

/// The element type of what resolution has already found to be an array.
fn element_of(array: Type) -> Type {
    array.element().unwrap_or(Type::TEXT)
}

static FAMILIES: &[&[Function]] = &[
    comparison::OPERATORS.as_flattened(),
    comparison::FUNCTIONS,
    integer::MIXED.as_flattened(),
    integer::UNIFORM.as_flattened(),
    integer::FUNCTIONS,
    aggregates::EXTREMES.as_flattened(),
    aggregates::BITWISE.as_flattened(),
    aggregates::FUNCTIONS,
    numeric::FUNCTIONS,
    float::OPERATORS.as_flattened(),
    float::FUNCTIONS,
    datetime::FUNCTIONS,
    extract::FUNCTIONS,
    pattern::OPERATORS.as_flattened(),
    pattern::FUNCTIONS,
    string::FUNCTIONS,
    format::FUNCTIONS,
    series::FUNCTIONS,
    arrays::FUNCTIONS,
    bytes::FUNCTIONS,
    random::FUNCTIONS,
];

pub fn all_functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

/// Every overload of a function or operator.
pub fn functions_named(name: &str) -> impl Iterator<Item = &'static Function> {
    all_functions().filter(move |function| function.name == name)
}
