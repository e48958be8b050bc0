//! A transactional SQL database that stays under one memory limit.
//!
//! It speaks PostgreSQL's dialect. This crate embeds it; the `plimsoll` program serves the same
//! files to PostgreSQL's clients.
//!
//! ```
//! use plimsoll::Options;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! let database = Options::new().memory_limit(64 << 20).open(&directory)?;
//! let mut connection = database.connect()?;
//! connection.execute("CREATE TABLE cargo (port text PRIMARY KEY, tonnes int)", &[])?;
//!
//! let mut transaction = connection.transaction()?;
//! let insert = transaction.prepare("INSERT INTO cargo VALUES ($1, $2)")?;
//! transaction.execute(&insert, &[&"Leith", &120])?;
//! transaction.execute(&insert, &[&"Cork", &75])?;
//! transaction.commit()?;
//!
//! let mut rows = connection.query("SELECT port, tonnes FROM cargo WHERE tonnes > $1", &[&100])?;
//! while let Some(row) = rows.next_row()? {
//!     let (port, tonnes): (&str, i32) = (row.get(0)?, row.get(1)?);
//!     assert_eq!((port, tonnes), ("Leith", 120));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The limit covers everything that the database allocates, for all its connections together.
//! Under pressure work gets slower; only what cannot fit at all fails, with the code `53200`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod connection;
mod database;
mod error;
mod rows;
mod statement;
mod transaction;
mod value;

pub use connection::{CancelHandle, Connection, Notification};
pub use database::{Database, Options};
pub use error::{Error, Notice, Result};
pub use rows::{Column, Row, Rows};
pub use statement::{Sql, Statement};
pub use transaction::Transaction;
pub use value::{FromValue, ToValue, Value};
