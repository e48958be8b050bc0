//! The built-in functions and operators, in one table for each family.

mod comparison;
mod integer;

use crate::Function;

/// Declares a scalar function or operator: `scalar!("name"(ARG, ARG) -> RESULT, body)`.
macro_rules! scalar {
    ($name:literal($($arg:ident),*) -> $result:ident, $body:expr) => {
        $crate::Function::scalar($name, &[$($crate::Type::$arg),*], $crate::Type::$result, $body)
    };
}
pub(crate) use scalar;

static FAMILIES: &[&[Function]] = &[
    comparison::OPERATORS.as_flattened(),
    comparison::FUNCTIONS,
    integer::MIXED.as_flattened(),
    integer::UNIFORM.as_flattened(),
    integer::FUNCTIONS,
];

pub fn all_functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().copied().flatten()
}

/// Every overload of a function or operator.
pub fn functions_named(name: &str) -> impl Iterator<Item = &'static Function> {
    all_functions().filter(move |function| function.name == name)
}
