//! Whether an index has all that a scan reads of its table, and what that saves.

use plimsoll_catalog::Index;
use plimsoll_types::key_read;

use super::Optimizer;
use crate::{Scan, Slot};

/// Whether the table's column at `position` can be read out of an entry.
fn supplies(index: &Index, position: usize) -> bool {
    let mut keys = index.keys.iter().take_while(|key| key_read::can_pass(key.ty));
    index.included.iter().any(|id| id.index() == position)
        || keys.any(|key| {
            key.column().is_some_and(|id| id.index() == position) && key_read::is_exact(key.ty)
        })
}

impl Optimizer<'_, '_> {
    /// Whether the table's index at `index` supplies those of the scan's slots that are `wanted`.
    pub(super) fn covers(&self, scan: &Scan, index: usize, wanted: impl Fn(Slot) -> bool) -> bool {
        let index = &scan.table.indexes[index];
        self.methods.indexonlyscan
            && !scan.system.iter().any(|it| wanted(it.1))
            && scan.columns.iter().all(|it| !wanted(it.1) || supplies(index, it.0))
    }

    /// As far as can be told before pruning, which may find that less is read.
    pub(super) fn is_index_only(&self, scan: &Scan, index: usize) -> bool {
        self.covers(scan, index, |slot| self.read.contains(&slot))
    }

    /// The share of an index scan's rows for which it visits the table, which has `pages` now.
    pub(super) fn share_fetched(&self, scan: &Scan, index: usize, pages: f64) -> f64 {
        let visible = (f64::from(scan.table.size.all_visible) / pages).min(1.0);
        if visible > 0.0 && self.is_index_only(scan, index) { 1.0 - visible } else { 1.0 }
    }
}
