//! Locks on relations, rows' wait queues, objects and advisory keys, and waits for transactions.
//!
//! A session's [`Locker`] remembers what it holds. What others must see is in the [`LockManager`]:
//! a partitioned table of holders and queues, and one slot per session. Weak relation locks, which
//! never conflict with each other, stay in the slot until somebody asks for a strong one. So does
//! a running transaction's id, until somebody waits for it.
//!
//! # Invariants
//! - L1: no two sessions hold conflicting modes on one tag.
//! - L2: while a strong lock on a relation is held or wanted, its weak locks are all in the table.
//! - L3: a session is in a tag's queue exactly while its slot names that tag as awaited; both
//!   change under the tag's partition.
//! - L4: a request is granted only if it conflicts with no holder and no request ahead of it.
//! - L5: a lock's memory is charged to its holder before any mutex is taken.
//!
//! # Lock order
//! The list of slots, a slot's weak locks, partitions in index order, a slot's awaited request.

mod deadlock;
mod locker;
mod manager;
mod mode;
mod outlast;
mod queue;
mod slot;
mod tag;
#[cfg(test)]
mod tests;

pub use locker::{LockScope, Locker};
pub use manager::{LockInfo, LockManager};
pub use mode::LockMode;
pub use outlast::Occupant;
pub use tag::{AdvisoryKey, LockTag};
