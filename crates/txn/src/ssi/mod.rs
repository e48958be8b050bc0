//! Serializable snapshot isolation.
//!
//! A serializable transaction runs on a snapshot, and leaves *predicate locks*, which block nobody,
//! on what it reads. When one transaction reads what a concurrent one writes, the reader has a
//! *conflict out* to the writer: it must come first in any serial order. Every anomaly contains a
//! *pivot* with a conflict in and a conflict out, the latter to a transaction that committed before
//! both others. Finding that structure fails the pivot, or if it is too late for that, the reader.
//!
//! # Invariants
//! - P1: a read is covered by a lock until every transaction that overlapped the reader has ended.
//!   A lock may be replaced by a coarser one at any time.
//! - P2: a reader locks before it lets go of the page's latch, and a writer looks for locks while
//!   it holds the latch; so the reader sees the write, or the writer sees the lock.
//! - P3: locks, conflicts and committed transactions fit in a share of memory that is charged at
//!   the start. To stay within it locks coarsen, and old transactions shrink to a word in the
//!   `serializable` log. Both can only add failures, never hide an anomaly.
//!
//! # Lock order
//! Page latch, then the graph's mutex, then the log's cache.

mod graph;
mod locks;
mod rules;
mod session;
#[cfg(test)]
mod tests;

pub use locks::{Extent, Target};
pub use session::{Serializable, Ssi};
