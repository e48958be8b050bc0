//! Transaction ids, snapshots and locks.

pub mod lock;
pub mod notify;
pub mod ssi;
