//! What the executor needs from the session above it.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_plan::{ForeignKey, KeyQuery, Plan, Slot, TablePlan};
use plimsoll_storage::Access;
use plimsoll_types::{Context, Datum};

use crate::Constraints;

pub trait Host {
    fn access(&self) -> &Access;

    fn context(&self) -> &dyn Context;

    fn constraints(&self) -> &Constraints;

    /// The ceiling of a sort's or a spool's grant.
    fn work_mem(&self) -> Option<usize>;

    /// The ceiling of a hash table's grant.
    fn hash_mem(&self) -> Option<usize>;

    /// Passes each row of a virtual table to `emit`, or those that have `key`'s value in its
    /// column. The values outside `columns` may be NULL.
    fn virtual_rows(
        &self,
        relation: Oid,
        columns: &[(usize, Slot)],
        key: Option<(usize, Datum<'_>)>,
        emit: &mut dyn FnMut(&[Datum<'_>]) -> Result<()>,
    ) -> Result<()>;

    /// A valid plan with its relations locked. Its execution is reused for as long as the same
    /// `Arc` comes back.
    fn key_plan(&self, key: &ForeignKey, query: KeyQuery) -> Result<Arc<Plan>>;

    /// The table's present definition, unless it was dropped: for checks that were deferred.
    fn table_plan(&self, table: Oid) -> Result<Option<Arc<TablePlan>>>;
}
