//! Transaction ids, snapshots and locks.

pub mod lock;
