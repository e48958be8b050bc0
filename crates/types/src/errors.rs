//! The errors that many types share, in PostgreSQL's words.

use std::fmt::Display;

use plimsoll_base::{Error, SqlState};

use crate::Type;

/// The largest value, as in PostgreSQL.
pub(crate) const MAX_VALUE: usize = (1 << 30) - 1;

/// As much of a user's text as a message repeats. Messages are not charged, so they stay small.
pub(crate) fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(2000)]
}

#[cold]
pub(crate) fn invalid_syntax(ty: impl Display, text: &str) -> Error {
    let message = format!("invalid input syntax for type {ty}: \"{}\"", clip(text));
    Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
}

#[cold]
pub(crate) fn invalid_parameter(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

#[cold]
pub(crate) fn invalid_binary(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_BINARY_REPRESENTATION, message)
}

#[cold]
pub(crate) fn range_error(message: impl Into<String>) -> Error {
    Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message)
}

#[cold]
pub(crate) fn out_of_range(ty: Type) -> Error {
    range_error(format!("{ty} out of range"))
}

#[cold]
pub(crate) fn division_by_zero() -> Error {
    Error::new(SqlState::DIVISION_BY_ZERO, "division by zero")
}

#[cold]
pub(crate) fn too_large(what: &str) -> Error {
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, format!("{what} too large"))
}
