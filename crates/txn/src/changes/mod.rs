//! The stream of changes that logical decoding reads, and the slots that keep places in it.
//!
//! While any slot exists, each transaction adds records to the log that say what it changed. They
//! are apart from those that recovery replays, and describe themselves, so reading them needs no
//! catalog as it once was and holds no row back from vacuum. Their bytes mean nothing here.
//!
//! # Invariants
//! - R1: a transaction numbers its pieces from zero, and rolling back a savepoint takes the count
//!   back. So a piece voids any earlier one with its number or a higher, and a rollback logs nothing.
//! - R2: a transaction's last piece before its commit is a seal, which voids the same way.
//! - R3: a session asks whether to record after it has an id; a new slot says so and then waits for
//!   those who have one. So whatever commits after the slot's start is recorded whole.
//! - R4: a transaction that commits at or after a slot's confirmed position has no piece before
//!   its restart position, and the log is kept from the restart position on the disk.

mod piece;
mod reader;
mod slot;
mod slots;
mod writer;

pub use reader::{Committed, Output, Reached, Reading};
pub use slot::{Slot, SlotStats};
pub use slots::{HeldSlot, Slots};
pub use writer::ChangeWriter;
pub(crate) use writer::Recorder;
