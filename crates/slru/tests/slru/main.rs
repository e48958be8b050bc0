//! The cache against a model, on a lossy disk, and under the model checker.

// The bank that ships, compiled against the model checker's primitives.
#[path = "../../src/bank.rs"]
mod bank;
mod interleavings;
mod seeded;

use plimsoll_base::sync::model as sync;
