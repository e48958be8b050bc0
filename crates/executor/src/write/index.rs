//! A row's entry in an index.

use plimsoll_base::Result;
use plimsoll_catalog::IndexKey;
use plimsoll_memory::{Account, Buffer};
use plimsoll_plan::{Target, TargetIndex};
use plimsoll_types::Datum;
use plimsoll_types::key::Order;
use plimsoll_types::row::Layout;

use crate::frame::KEPT;
use crate::machine::Machine;
use crate::{codec, violation};

#[inline]
pub(crate) fn order_of(column: &IndexKey) -> Order {
    Order { descending: column.descending, nulls_first: column.nulls_first }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KeyState {
    /// The index is partial, and leaves the row out.
    Absent,
    /// Other rows may have the same key.
    Plain,
    Unique,
}

pub(crate) struct Entry {
    pub key: Buffer,
    /// The INCLUDE columns as a stored row, or nothing if there are none.
    pub included: Buffer,
    layouts: Vec<Option<Layout>>,
}

impl Entry {
    pub fn new(target: &Target, account: &Account) -> Self {
        let layout = |index: &TargetIndex| {
            let types = index.included.iter().map(|column| column.ty);
            (!index.included.is_empty()).then(|| Layout::new(types))
        };
        let layouts = target.indexes.iter().map(layout).collect();
        Self { key: Buffer::new(account), included: Buffer::new(account), layouts }
    }

    /// Becomes the entry of the row in the target's slots, for its index at `position`.
    pub fn compute(
        &mut self,
        target: &Target,
        position: usize,
        m: &mut Machine,
    ) -> Result<KeyState> {
        let (index, bound) = (&target.table.indexes[position], &target.indexes[position]);
        if !m.passes(bound.predicate.as_ref())? {
            return Ok(KeyState::Absent);
        }
        self.key.clear();
        let mut complete = true;
        for (value, column) in bound.keys.iter().zip(&index.keys) {
            complete &= m.push_key(value, order_of(column), &mut self.key)?;
        }
        self.included.clear();
        if let Some(layout) = &self.layouts[position] {
            let values = index.included.iter().map(|id| m.work.frame.get(target.row[id.index()]));
            layout.encode(values, &mut self.included)?;
        }
        let unique = index.unique && (complete || index.nulls_not_distinct);
        Ok(if unique { KeyState::Unique } else { KeyState::Plain })
    }

    pub fn release(&mut self) {
        self.key.reset(KEPT);
        self.included.reset(KEPT);
    }
}

/// The values of the current row's key, which cannot be read back from the key itself.
pub(super) fn save_key_values(index: &TargetIndex, m: &mut Machine) -> Result<Buffer> {
    let mut values = Buffer::new(m.account());
    for key in &index.keys {
        codec::write(m.eval(key)?, &mut values)?;
    }
    Ok(values)
}

/// The current row's key as errors show it.
pub(crate) fn describe_key(target: &Target, position: usize, m: &mut Machine) -> Result<String> {
    let (index, bound) = (&target.table.indexes[position], &target.indexes[position]);
    let values = save_key_values(bound, m)?;
    violation::index_key(
        m.context,
        index,
        &bound.key_names,
        &codec::read_all::<Vec<Datum>>(&values)?,
    )
}
