//! The functions that format and parse by a template.

use super::scalar;
use crate::Function;
use crate::template::{number, read, to_number, write};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("to_char"(TIMESTAMP, TEXT) -> TEXT, write::to_char).stable(),
    scalar!("to_char"(TIMESTAMPTZ, TEXT) -> TEXT, write::to_char).stable(),
    scalar!("to_char"(INTERVAL, TEXT) -> TEXT, write::to_char).stable(),
    scalar!("to_char"(INT4, TEXT) -> TEXT, number::to_char).stable(),
    scalar!("to_char"(INT8, TEXT) -> TEXT, number::to_char).stable(),
    scalar!("to_char"(FLOAT4, TEXT) -> TEXT, number::to_char).stable(),
    scalar!("to_char"(FLOAT8, TEXT) -> TEXT, number::to_char).stable(),
    scalar!("to_char"(NUMERIC, TEXT) -> TEXT, number::to_char).stable(),
    scalar!("to_number"(TEXT, TEXT) -> NUMERIC, to_number::to_number).stable(),
    scalar!("to_date"(TEXT, TEXT) -> DATE, read::from_text).stable(),
    scalar!("to_timestamp"(TEXT, TEXT) -> TIMESTAMPTZ, read::from_text).stable(),
];
