//! The schema, as rows in an ordinary table, with a bounded cache.

#![forbid(unsafe_code)]

mod schema;

pub use schema::*;
