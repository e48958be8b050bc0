//! Handling one queued event.
//!
//! A child locks its parent FOR KEY SHARE, as its transaction sees it. A parent looks for children
//! with the latest snapshot, so that none escapes that committed after the transaction's own.

use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_memory::{Buffer, ChargedVec};
use plimsoll_plan::{ForeignKey, KeyAction, KeyQuery, Plan};
use plimsoll_storage::{Heap, Tree};
use plimsoll_txn::Isolation;
use plimsoll_types::Datum;
use smallvec::SmallVec;

use super::Constraints;
use super::event::{Event, Kind};
use crate::{Execution, Host, codec, violation};

/// How many executions a session keeps.
const KEPT_EXECUTIONS: usize = 8;

type Values<'v> = SmallVec<[Datum<'v>; 4]>;

/// One pass over a queue.
pub(super) struct Firing<'a> {
    constraints: &'a Constraints,
    host: &'a dyn Host,
    plans: ChargedVec<(Oid, KeyQuery, Arc<Plan>)>,
    /// The foreign key whose parent was locked last, and that parent's key. No action came since.
    locked: Option<Oid>,
    locked_key: Buffer,
}

/// Only for reading, so the fill factor does not matter.
fn heap_of(event: &Event) -> Heap {
    Heap { table: event.table, file: event.file, fillfactor: 100 }
}

impl<'a> Firing<'a> {
    pub fn new(constraints: &'a Constraints, host: &'a dyn Host) -> Result<Self> {
        host.access().txn().advance_command()?;
        let account = &constraints.account;
        let (plans, locked_key) = (ChargedVec::new(account), Buffer::new(account));
        Ok(Self { constraints, host, plans, locked: None, locked_key })
    }

    pub fn handle(&mut self, event: &Event, saved: &[u8]) -> Result<()> {
        self.host.access().waiter().poll()?;
        let values: Values = codec::read_all(saved)?;
        if let Kind::MaybeDuplicate { index, file } = event.kind {
            return self.check_unique(
                event,
                Tree { index, file },
                values[0].bytes(),
                values[1].bytes(),
            );
        }
        let Some(key) = self.foreign_key(event)? else { return Ok(()) };
        match event.kind {
            Kind::ParentDeleted => self.act(&key, key.on_delete, KeyQuery::OnDelete, &values),
            Kind::ParentUpdated => self.act(&key, key.on_update, KeyQuery::OnUpdate, &values),
            _ => self.check_child(event, &key, saved, &values),
        }
    }

    /// The event's foreign key as it is now, unless it was dropped.
    fn foreign_key(&self, event: &Event) -> Result<Option<Arc<ForeignKey>>> {
        let find =
            |keys: &[Arc<ForeignKey>]| keys.iter().find(|it| it.oid == event.constraint).cloned();
        let queues = &self.constraints.queues;
        if let Some(key) = find(&queues.borrow().keys) {
            return Ok(Some(key));
        }
        let key = self.host.table_plan(event.owner)?.and_then(|it| find(&it.target.references));
        if let Some(key) = &key {
            queues.borrow_mut().keys.push(key.clone())?;
        }
        Ok(key)
    }

    /// Counts the key's live rows, not asking after the one written: it may have been updated.
    fn check_unique(&self, event: &Event, tree: Tree, key: &[u8], saved: &[u8]) -> Result<()> {
        let (access, heap) = (self.host.access(), heap_of(event));
        let mut first = access.find_conflict(&tree, &heap, key, None)?;
        loop {
            let Some(one) = first else { return Ok(()) };
            let Some(other) = access.find_conflict(&tree, &heap, key, first)? else {
                return Ok(());
            };
            // The second look may have waited, and the first row have gone meanwhile.
            if access.is_live(&heap, one)? {
                break;
            }
            first = Some(other);
        }
        let lost = || Error::internal("an index with a pending check is gone");
        let plan = self.host.table_plan(event.table)?.ok_or_else(lost)?;
        let table = &plan.target.table;
        let mut indexes = table.indexes.iter().zip(&plan.target.indexes);
        let (index, bound) = indexes.find(|(index, _)| index.oid == tree.index).ok_or_else(lost)?;
        let values: Values = codec::read_all(saved)?;
        let key = violation::index_key(self.host.context(), index, &bound.key_names, &values)?;
        Err(violation::duplicate(table, index, &key))
    }

    fn check_child(
        &mut self,
        event: &Event,
        key: &ForeignKey,
        saved: &[u8],
        values: &[Datum],
    ) -> Result<()> {
        if (self.locked == Some(key.oid) && *self.locked_key == *saved)
            || !self.host.access().is_live(&heap_of(event), event.row)?
        {
            return Ok(());
        }
        if values.contains(&Datum::Null) || !self.run(key, KeyQuery::LockParent, values)? {
            return Err(violation::orphan(self.host.context(), key, values));
        }
        self.locked_key.clear();
        self.locked_key.extend_from_slice(saved)?;
        self.locked = Some(key.oid);
        Ok(())
    }

    fn act(
        &mut self,
        key: &ForeignKey,
        action: KeyAction,
        query: KeyQuery,
        values: &[Datum],
    ) -> Result<()> {
        let old = &values[..key.parent.columns.len()];
        match action {
            KeyAction::Cascade => return self.run(key, query, values).map(drop),
            KeyAction::SetNull => return self.run(key, query, old).map(drop),
            // The default may be the very key that went, and then no child has changed.
            KeyAction::SetDefault => _ = self.run(key, query, old)?,
            KeyAction::NoAction | KeyAction::Restrict => {}
        }
        let restrict = action == KeyAction::Restrict;
        let replaced = !restrict && self.run(key, KeyQuery::LockReplacement, old)?;
        if !replaced && self.run(key, KeyQuery::LockChildren, old)? {
            return Err(violation::referenced(self.host.context(), key, old, restrict));
        }
        Ok(())
    }

    fn plan(&mut self, key: &ForeignKey, query: KeyQuery) -> Result<Arc<Plan>> {
        if let Some((.., plan)) = self.plans.iter().find(|it| (it.0, it.1) == (key.oid, query)) {
            return Ok(plan.clone());
        }
        let plan = self.host.key_plan(key, query)?;
        self.plans.push((key.oid, query, plan.clone()))?;
        Ok(plan)
    }

    /// Runs an action to its end, or a check to its first row. Says whether there was a row.
    fn run(&mut self, key: &ForeignKey, query: KeyQuery, parameters: &[Datum]) -> Result<bool> {
        let (host, plan) = (self.host, self.plan(key, query)?);
        let mut kept = self.constraints.executions.borrow_mut();
        match kept.iter().rposition(|execution| Arc::ptr_eq(execution.plan(), &plan)) {
            Some(index) => kept[index..].rotate_left(1),
            None => {
                kept.retain(|execution| Arc::strong_count(execution.plan()) > 1);
                if kept.len() == KEPT_EXECUTIONS {
                    kept.remove(0);
                }
                kept.push(Execution::new(plan, &self.constraints.account)?);
            }
        }
        let execution = kept.last_mut().expect("the execution was put last");
        let txn = host.access().txn();
        let writes = matches!(query, KeyQuery::OnDelete | KeyQuery::OnUpdate);
        let snapshot = match query {
            KeyQuery::LockParent | KeyQuery::LockReplacement => txn.snapshot()?,
            _ => txn.latest_snapshot()?,
        };
        let outcome = execution.start(host, snapshot, parameters.iter().copied()).and_then(|()| {
            if writes && txn.mode().isolation != Isolation::ReadCommitted {
                execution.crosscheck(txn.snapshot()?);
            }
            let found = execution.next_row(host)?;
            while writes && execution.next_row(host)? {}
            Ok(found)
        });
        execution.release();
        let found = outcome?;
        if writes && found {
            self.locked = None;
            txn.advance_command()?;
        }
        Ok(found)
    }
}
