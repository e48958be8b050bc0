//! LISTEN and NOTIFY.
//!
//! A transaction collects its notifications in a spool. Before its commit is logged it writes them
//! to the queue as a *batch*, which listeners skip; once the commit is visible, and before its locks
//! go, it appends a *marker* that points back at the batch. Listeners follow the markers. So
//! delivery is in commit order, an aborted batch needs no clean-up, and no lock is held while the
//! commit is flushed: transactions that notify share flushes like any others.
//!
//! # Invariants
//! - N1: a listener gets every marker appended after its LISTEN began to commit, in order.
//! - N2: the queue is kept from the lowest word that any listener may yet read.
//! - N3: a batch that would take the queue past its limit fails its transaction.
//!
//! # Lock order
//! The queue's mutex, then the log's cache.

mod pending;
mod queue;
mod session;
#[cfg(test)]
mod tests;

pub use queue::NotifyQueue;
pub use session::{Notification, Notifier};
