//! Run-time settings, under PostgreSQL's names.
//!
//! [`setting`] is the table. [`Settings`] holds the values of a server or of one session, and
//! undoes changes with the transaction that made them. A setting either acts, or is marked
//! [`Definition::ignored`] because ignoring it changes no result; a value that would act
//! differently in PostgreSQL than here is refused.

mod absent;
mod checks;
mod definition;
mod table;
#[cfg(test)]
mod tests;
mod units;
mod values;

pub use checks::split_names;
pub use definition::{Context, Definition, Key, Kind, Read, Value, parse_bool};
pub use table::{DEFINITIONS, setting};
pub use units::Unit;
pub use values::{Change, Scope, Settings, Shown, Source};
