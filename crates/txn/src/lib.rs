//! Transaction ids, snapshots and locks.
