//! INSERT ... ON CONFLICT.
//!
//! A row is first looked for, waiting for whoever is writing its key, and only then inserted. If
//! another arrives in between, the insertion is abandoned at once and all starts again, so two
//! sessions never wait for each other's half-inserted rows.

use plimsoll_base::{Error, Result, RowId};
use plimsoll_plan::{self as plan, ConflictUpdate, OnConflict, SystemColumn, Target};
use plimsoll_storage::{LockOptions, Outcome};

use super::lock::{Reread, lock_into, reads_committed, row_lock, tolerate_change};
use super::{KeyState, Modify};
use crate::frame::Register;
use crate::machine::Machine;
use crate::stored::{is_own, slots_of, tree_of};
use crate::violation;

fn affected_twice() -> Error {
    violation::affected_twice(
        "ON CONFLICT DO UPDATE",
        "Ensure that no rows proposed for insertion within the same command have duplicate \
         constrained values.",
    )
}

impl Modify {
    /// Inserts the composed row or resolves its conflict. Says whether a row was written.
    pub(super) fn upsert(
        &mut self,
        node: &plan::Modify,
        on_conflict: &OnConflict,
        m: &mut Machine,
    ) -> Result<bool> {
        loop {
            m.waiter.poll()?;
            match (self.find_conflict(&node.target, &on_conflict.arbiters, m)?, &on_conflict.update)
            {
                (None, update) => {
                    if self.writer.insert(node, &on_conflict.arbiters, m)? {
                        let old = update.iter().flat_map(|update| slots_of(&update.existing));
                        old.for_each(|slot| m.frame().set(slot, Register::Null));
                        return Ok(true);
                    }
                }
                (Some(id), None) => return self.check_visible(id, m).map(|()| false),
                (Some(id), Some(update)) => {
                    if let Some(updated) = self.resolve(node, update, id, m)? {
                        return Ok(updated);
                    }
                }
            }
        }
    }

    fn find_conflict(
        &mut self,
        target: &Target,
        arbiters: &[usize],
        m: &mut Machine,
    ) -> Result<Option<RowId>> {
        for &position in arbiters {
            let (table, writer) = (&target.table, &mut self.writer);
            let index = &table.indexes[position];
            if writer.entry.compute(target, position, m)? == KeyState::Unique
                && let Some(id) = m.access.find_conflict(
                    &tree_of(index),
                    &writer.heap,
                    &writer.entry.key,
                    None,
                )?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Above READ COMMITTED, nothing may be decided by a row that committed after the snapshot.
    /// This command's own rows are seen by neither snapshot.
    fn check_visible(&self, id: RowId, m: &Machine) -> Result<()> {
        if !reads_committed(m)
            && self.writer.header(id, m.snapshot, m)?.is_none()
            && self.writer.header(id, &m.access.txn().latest_snapshot()?, m)?.is_some()
        {
            return Err(violation::concurrent("update"));
        }
        Ok(())
    }

    /// DO UPDATE. Says whether it updated the row, or `None` if that changed before it was locked.
    fn resolve(
        &mut self,
        node: &plan::Modify,
        update: &ConflictUpdate,
        id: RowId,
        m: &mut Machine,
    ) -> Result<Option<bool>> {
        let rows = &mut Reread::of(&mut self.reread, &update.existing, m)?.rows;
        let options = LockOptions { wait: true, follow: false };
        match lock_into(rows, id, row_lock(update.strength), options, m)? {
            Outcome::Done(_) => {}
            Outcome::OwnChange { .. } => return Err(affected_twice()),
            lost => return tolerate_change(&lost, m).map(|()| None),
        }
        let header = rows.list()[0];
        if header.cmin >= m.snapshot.command() && is_own(m.access, &header)? {
            return Err(affected_twice());
        }
        rows.load(&update.existing, 0, m)?;
        self.check_visible(id, m)?;
        for &(position, slot) in &update.excluded {
            m.frame().alias(&[slot], &[node.target.row[position]]);
        }
        if !m.passes(update.condition.as_ref())? {
            return Ok(Some(false));
        }
        let Outcome::Done(()) = self.writer.update(node, &update.existing, id, &update.set, m)?
        else {
            return Err(Error::internal("a locked row could not be updated"));
        };
        // Clients tell an update from an insertion by the lock that the new version shows.
        for &(_, slot) in node.returned.iter().filter(|column| column.0 == SystemColumn::Xmax) {
            let locker = m.access.txn().xid_for_write()?.number() as u32;
            m.frame().set(slot, Register::Int(locker.into()));
        }
        Ok(Some(true))
    }
}
