//! Sequences. Their counters are not transactional, and live in their own files.

use plimsoll_base::{FileId, Oid};
use plimsoll_types::Type;
use serde::{Deserialize, Serialize};

use super::ColumnId;

/// The column that a sequence is dropped with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SequenceOwner {
    pub table: Oid,
    pub column: ColumnId,
    /// It is the column's identity, and cannot be dropped alone.
    pub identity: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sequence {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub file: FileId,
    pub ty: Type,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    /// How many values a session draws at once.
    pub cache: i64,
    pub cycle: bool,
    pub owned_by: Option<SequenceOwner>,
}
