//! What binding and optimising one statement share: its slots, subqueries and memory.

use hashbrown::HashMap;
use plimsoll_base::{Oid, Result};
use plimsoll_memory::Charge;
use plimsoll_types::{Type, Value};

use crate::{Assignment, Expr, Planner, Slot, logical::InnerQuery};

/// Covers a slot's entries in every list, set and name table that mentions it.
const BYTES_PER_SLOT: usize = 192;

pub(crate) struct Workspace<'a> {
    pub planner: Planner<'a>,
    pub slots: Vec<Type>,
    /// By [`SubqueryId`](crate::SubqueryId). `None` once planned or turned into a join.
    pub subqueries: Vec<Option<InnerQuery>>,
    /// The expressions of scanned tables' indexes, by the `ctid` slot of the scan and the index.
    pub index_exprs: HashMap<(Slot, Oid), IndexExprs>,
    pub provenance: crate::bind::Provenance,
    pub charge: Charge,
}

/// An index's keys and predicate, over one scan's slots.
pub(crate) struct IndexExprs {
    pub keys: Vec<Expr>,
    pub predicate: Option<Expr>,
}

impl<'a> Workspace<'a> {
    pub fn new(planner: Planner<'a>) -> Self {
        Self {
            planner,
            slots: Vec::new(),
            subqueries: Vec::new(),
            index_exprs: HashMap::new(),
            provenance: Default::default(),
            charge: Charge::new(planner.account),
        }
    }

    /// Call on entering each level of a recursion.
    pub fn descend(&self) -> Result<()> {
        self.planner.account.check_stack()
    }

    pub fn poll(&self) -> Result<()> {
        self.planner.schema.context().poll()
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.charge.grow(bytes)
    }

    pub fn spent(&self) -> usize {
        self.charge.bytes()
    }

    /// Declares that all that was made since `spent()` gave `mark` has come down to `value`.
    pub fn settle(&mut self, mark: usize, value: &Value) -> Result<()> {
        let held = if value.heap_bytes() == 0 { 0 } else { value.heap_bytes() + 24 };
        self.charge.resize(mark + held)
    }

    pub fn copy(&mut self, expr: &Expr) -> Result<Expr> {
        self.spend(expr.bytes())?;
        Ok(expr.clone())
    }

    pub fn new_slot(&mut self, ty: Type) -> Result<Slot> {
        self.spend(BYTES_PER_SLOT)?;
        self.slots.push(ty);
        Ok(self.last_slot())
    }

    fn last_slot(&self) -> Slot {
        Slot(self.slots.len() as u32 - 1)
    }

    pub fn read(&self, slot: Slot) -> Expr {
        Expr::slot(slot, self.slots[slot.index()])
    }

    /// Gives `value` a new slot.
    pub fn assign(&mut self, value: Expr, assignments: &mut Vec<Assignment>) -> Result<Slot> {
        let slot = self.new_slot(value.ty)?;
        self.note_value(slot, &value)?;
        assignments.push(Assignment { slot, value });
        Ok(slot)
    }
}
