//! The parts of a plan that change or lock rows.

use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_catalog::{Action as KeyAction, Table, Timing};
use plimsoll_syntax::ast::{LockStrength, LockWait, MergeMatch};

use crate::{Assignment, Expr, Node, Scan, Slot, SystemColumn};

/// Changes one row of `target` for each input row.
#[derive(Debug)]
pub struct Modify {
    pub input: Node,
    pub target: Target,
    pub action: Action,
    /// The system columns of the new row that ancestors read. RETURNING is a `Project` above,
    /// which also reads [`Target::row`], the old row and the input's slots.
    pub returned: Vec<(SystemColumn, Slot)>,
}

#[derive(Debug)]
pub enum Action {
    Insert {
        /// One for each column of the table, defaults included; NULL for dropped and generated
        /// ones. They go into [`Target::row`].
        values: Vec<Expr>,
        on_conflict: Option<Box<OnConflict>>,
    },
    Update {
        old: OldRow,
        set: SetList,
    },
    Delete {
        old: OldRow,
    },
    Merge(Box<Merge>),
}

/// For each row of the join of source and target, performs the first clause that applies.
///
/// If the target row has changed meanwhile, load its newest version and test `on` again. If that
/// fails or the row is gone, the two halves go on as rows without a match, each with the other's
/// slots NULL.
#[derive(Debug)]
pub struct Merge {
    /// Has every column that is not dropped, and `ctid`, which is NULL if no target row matched.
    pub old: Scan,
    /// NULL if no source row matched.
    pub source_present: Slot,
    /// The source's slots that anything reads, `source_present` too.
    pub source: Vec<Slot>,
    pub on: Expr,
    pub clauses: Vec<MergeClause>,
    /// Gets the text `INSERT`, `UPDATE` or `DELETE`. After a DELETE, [`Target::row`] is the old row.
    pub performed: Slot,
}

#[derive(Debug)]
pub struct MergeClause {
    pub when: MergeMatch,
    pub condition: Option<Expr>,
    pub action: MergeAction,
}

#[derive(Debug)]
pub enum MergeAction {
    Nothing,
    /// As in [`Action::Insert`].
    Insert(Vec<Expr>),
    Update(SetList),
    Delete,
}

/// The row to be changed, which a scan below has read.
#[derive(Debug)]
pub struct OldRow {
    /// Always has `ctid`. For UPDATE it has every column that is not dropped; for DELETE at least
    /// those that foreign keys refer to.
    pub scan: Scan,
    pub recheck: Vec<RecheckStep>,
}

/// New values by column position, ascending. The other columns keep the old row's.
pub type SetList = Vec<(usize, Expr)>;

/// READ COMMITTED's second look at a row that changed while the statement waited for it.
///
/// Load the newest version into its scan's slots and run the steps in order. Every other table's
/// slots still hold the rows that were joined to it.
#[derive(Debug)]
pub enum RecheckStep {
    /// Skip the row unless this holds.
    Require(Expr),
    Compute(Assignment),
    /// An outer join: unless `condition` holds, set `slots` to NULL.
    NullUnless {
        condition: Expr,
        slots: Vec<Slot>,
    },
}

#[derive(Debug)]
pub struct OnConflict {
    /// Positions in [`Target::indexes`]. Conflicts in other indexes are errors as usual.
    pub arbiters: Vec<usize>,
    /// `None` is DO NOTHING.
    pub update: Option<ConflictUpdate>,
}

/// Lock the conflicting row and load it into `existing`, copy [`Target::row`] to `excluded`,
/// test `condition`, and update as usual.
#[derive(Debug)]
pub struct ConflictUpdate {
    /// Has every column that is not dropped.
    pub existing: Scan,
    /// By column position: only those that are read.
    pub excluded: Vec<(usize, Slot)>,
    pub condition: Option<Expr>,
    pub set: SetList,
    /// `Update` if `set` names a key column, else `NoKeyUpdate`.
    pub strength: LockStrength,
}

/// A table with all that a write must compute and check. Its expressions read only `row`.
#[derive(Debug)]
pub struct Target {
    pub table: Arc<Table>,
    /// The new row: a slot for each column of the table, dropped ones too.
    pub row: Vec<Slot>,
    /// Stored generated columns by position, computed once the rest of `row` is filled.
    pub generated: Vec<(usize, Expr)>,
    /// Positions of the columns that refuse NULL, ascending.
    pub not_null: Vec<usize>,
    /// In the order in which they are tested. Only false violates one.
    pub checks: Vec<Check>,
    /// The conditions of the views that a new row must be in, under the views' names. They are
    /// tested once the row is stored, and NULL violates one too.
    pub view_checks: Vec<Check>,
    /// Pairs with `table.indexes`.
    pub indexes: Vec<TargetIndex>,
    /// Positions of the columns that any index reads, in keys, INCLUDE lists or predicates.
    pub indexed_columns: Vec<usize>,
    /// Positions of the columns of unique indexes that a foreign key could refer to.
    pub key_columns: Vec<usize>,
    /// Foreign keys of this table. Empty for DELETE.
    pub references: Vec<Arc<ForeignKey>>,
    /// Foreign keys that refer to this table. Empty for a plain INSERT.
    pub referenced_by: Vec<Arc<ForeignKey>>,
}

#[derive(Debug)]
pub struct Check {
    pub name: String,
    pub condition: Expr,
}

#[derive(Debug)]
pub struct TargetIndex {
    /// One for each key column.
    pub keys: Vec<Expr>,
    pub included: Vec<Expr>,
    pub predicate: Option<Expr>,
    /// Positions of the columns that `keys` and `predicate` read.
    pub columns: Vec<usize>,
    /// The keys as errors print them: `a, lower(b)`.
    pub key_names: String,
}

/// A foreign key, with both ends resolved.
#[derive(Debug)]
pub struct ForeignKey {
    pub oid: Oid,
    pub name: String,
    pub child: KeyColumns,
    pub parent: KeyColumns,
    /// MATCH FULL: a key is all NULL or not at all.
    pub match_full: bool,
    pub on_update: KeyAction,
    pub on_delete: KeyAction,
    /// Positions of the child's columns that ON DELETE SET NULL or SET DEFAULT changes.
    pub delete_sets: Vec<usize>,
    pub timing: Timing,
}

#[derive(Debug)]
pub struct KeyColumns {
    pub table: Arc<Table>,
    /// Positions in `table.columns`, in the key's order.
    pub columns: Vec<usize>,
}

/// The statements that keep a foreign key. Unless noted, the parameters are the parent's old key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KeyQuery {
    /// Returns the parent row FOR KEY SHARE. The parameters are the child's key.
    LockParent,
    /// Returns the parent row FOR KEY SHARE: NO ACTION's look for a replacement.
    LockReplacement,
    /// Returns the children FOR KEY SHARE. One row is enough.
    LockChildren,
    /// Performs `on_delete`, which is CASCADE, SET NULL or SET DEFAULT.
    OnDelete,
    /// Performs `on_update` likewise. For CASCADE the new key follows the old in the parameters.
    OnUpdate,
    /// Returns the keys of children that violate the constraint. It has no parameters.
    Violations,
}

/// Locks a row of each of `marks` for each input row. If any has changed, loads the newest
/// versions and then runs `recheck` once.
#[derive(Debug)]
pub struct LockRows {
    pub input: Node,
    pub marks: Vec<RowMark>,
    pub recheck: Vec<RecheckStep>,
}

#[derive(Clone, Debug)]
pub struct RowMark {
    /// As the scan below has it, always with `ctid`.
    pub scan: Scan,
    pub strength: LockStrength,
    pub wait: LockWait,
}
