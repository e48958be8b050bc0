//! A whole statement, ready to run.

use std::mem::discriminant;
use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_catalog::{Table, ViewSource};
use plimsoll_memory::Charge;
use plimsoll_types::{Type, Typmod};

use crate::{Assignment, Cte, IndexScan, LockStrength, Node, NodeKind, Slot, Subquery};

/// Immutable, and shared between sessions.
#[derive(Debug)]
pub struct Plan {
    pub command: Command,
    pub root: Node,
    /// `None` for a change without RETURNING. Either way the command's count is `root`'s rows.
    pub columns: Option<Vec<ResultColumn>>,
    /// The type of each slot.
    pub slots: Vec<Type>,
    /// Run once per execution, before `root`: what would be constants but for lifted literals.
    pub setup: Vec<Assignment>,
    pub subqueries: Vec<Subquery>,
    pub ctes: Vec<Cte>,
    /// The types of `$1`, `$2`, ...
    pub parameters: Vec<Type>,
    /// Literals that became the parameters after those. All others must match exactly for the
    /// plan to serve another text.
    pub lifted: Vec<LiftedLiteral>,
    /// What to lock before each execution, in order. The plan is stale if any of these changes.
    pub relations: Vec<RelationUse>,
    /// The privileges without which it must not run.
    pub needs: Vec<crate::Need>,
    /// Sequences and other relations that constants name: not locked, but depended on.
    pub mentions: Vec<Oid>,
    /// The first thing that a read-only transaction must refuse, like `SELECT FOR UPDATE`.
    pub writes: Option<&'static str>,
    /// The strongest row lock that the outermost SELECT takes.
    pub row_locks: Option<LockStrength>,
    /// False if a literal's value came from the session, like `'now'` or a time without a zone:
    /// the same text may then mean something else next time.
    pub shareable: bool,
    /// What each relation name meant. Filled only by [`Planner::view`](crate::Planner::view).
    pub sources: Vec<ViewSource>,
    /// For a new view: what its users' types and their literals mean.
    pub types: plimsoll_catalog::TypeUses,
    /// Knowing the parameters' values could give a much better plan.
    pub values_matter: bool,
    /// Heap memory held, at most.
    pub bytes: usize,
    /// Pays for it on the planner's account, until a keeper that charges `bytes` takes this away.
    pub charge: Option<Charge>,
}

impl Plan {
    /// Whether both have the same steps, and find every table's rows by conditions on the same
    /// indexes. A plan that reads a table or an index from end to end is like no other: a rare value
    /// could make it thousands of times slower than it need be.
    pub fn looks_up_like(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Node, &Node)| match (&a.kind, &b.kind) {
            (NodeKind::SeqScan(_), _) => false,
            (NodeKind::IndexScan(a), NodeKind::IndexScan(b)) => {
                let path = |it: &IndexScan| {
                    (it.scan.table.indexes[it.index].oid, it.prefix.len(), it.range.is_some())
                };
                path(a) == path(b) && (!a.prefix.is_empty() || a.range.is_some())
            }
            (a, b) => discriminant(a) == discriminant(b),
        };
        self.nodes().count() == other.nodes().count()
            && self.nodes().zip(other.nodes()).all(is_alike)
    }

    /// Every step but those that only compute values, which folding may remove.
    fn nodes(&self) -> impl Iterator<Item = &Node> {
        let inner = self.subqueries.iter().map(|it| &it.node);
        let mut waiting: Vec<_> = inner.chain(self.ctes.iter().map(|it| &it.node)).collect();
        waiting.push(&self.root);
        std::iter::from_fn(move || waiting.pop().inspect(|node| waiting.extend(node.kind.inputs())))
            .filter(|node| !matches!(node.kind, NodeKind::Project { .. } | NodeKind::Gate { .. }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Select,
    Insert,
    Update,
    Delete,
    Merge,
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: String,
    pub ty: Type,
    pub typmod: Typmod,
    pub slot: Slot,
    /// The table and the column's number, if it is simply that.
    pub origin: Option<(Oid, i16)>,
}

/// A literal whose value is supplied at each execution: its text, read as a `ty`.
#[derive(Clone, Copy, Debug)]
pub struct LiftedLiteral {
    pub ordinal: u32,
    pub ty: Type,
    /// A minus sign stands before this number, and is part of the value.
    pub negated: bool,
}

#[derive(Clone, Debug)]
pub struct RelationUse {
    pub oid: Oid,
    pub lock: TableLock,
    /// The definition that the plan was made from. `None` unless it is a table.
    pub table: Option<Arc<Table>>,
}

/// The table locks that queries take, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableLock {
    AccessShare,
    RowShare,
    RowExclusive,
}
