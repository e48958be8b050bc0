//! Constraints on tables.

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

use super::{ColumnId, StoredExpr};

/// When a constraint is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Timing {
    #[default]
    NotDeferrable,
    InitiallyImmediate,
    InitiallyDeferred,
}

impl Timing {
    pub fn is_deferrable(self) -> bool {
        self != Self::NotDeferrable
    }
}

/// What happens to the rows that refer to a key when it is deleted or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<ColumnId>,
    pub parent: Oid,
    /// Pairs with `columns`. The index may have them in another order.
    pub parent_columns: Vec<ColumnId>,
    pub parent_index: Oid,
    pub match_full: bool,
    pub on_update: Action,
    pub on_delete: Action,
    /// `ON DELETE SET NULL (these)`. Empty means all of `columns`.
    pub on_delete_columns: Vec<ColumnId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConstraintKind {
    NotNull(ColumnId),
    Check(StoredExpr),
    Primary { index: Oid },
    Unique { index: Oid },
    Foreign(ForeignKey),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Constraint {
    pub oid: Oid,
    /// Its table's schema.
    pub schema: Oid,
    pub table: Oid,
    pub name: String,
    pub kind: ConstraintKind,
    pub timing: Timing,
    /// False while rows from before `NOT VALID` are unchecked. New rows are checked regardless.
    pub validated: bool,
}

impl Constraint {
    /// The index that exists for this constraint's sake.
    pub fn own_index(&self) -> Option<Oid> {
        match self.kind {
            ConstraintKind::Primary { index } | ConstraintKind::Unique { index } => Some(index),
            _ => None,
        }
    }

    pub fn foreign_key(&self) -> Option<&ForeignKey> {
        match &self.kind {
            ConstraintKind::Foreign(key) => Some(key),
            _ => None,
        }
    }
}
