//! MERGE: choosing a clause for each joined row, and again if its target changed meanwhile.

use plimsoll_base::{Result, RowId};
use plimsoll_plan::{self as plan, Merge, MergeAction, MergeMatch};
use plimsoll_storage::Outcome;
use plimsoll_types::Datum;

use super::lock::{Newest, Reread};
use super::writer::copy_old_row;
use super::{Modify, lock_for};
use crate::frame::Register;
use crate::machine::Machine;
use crate::stored::{address, slots_of};
use crate::violation;

fn choose<'p>(merge: &'p Merge, when: MergeMatch, m: &mut Machine) -> Result<&'p MergeAction> {
    for clause in merge.clauses.iter().filter(|clause| clause.when == when) {
        if m.passes(clause.condition.as_ref())? {
            return Ok(&clause.action);
        }
    }
    Ok(&MergeAction::Nothing)
}

impl Modify {
    /// Says whether a row was changed.
    pub(super) fn merge(
        &mut self,
        node: &plan::Modify,
        merge: &Merge,
        m: &mut Machine,
    ) -> Result<bool> {
        if std::mem::take(&mut self.source_pending) {
            Reread::of(&mut self.reread, &merge.old, m)?
                .undo
                .keep(m.frame(), slots_of(&merge.old))?;
            slots_of(&merge.old).for_each(|slot| m.frame().set(slot, Register::Null));
        }
        let performed = match address(&merge.old, m.frame())? {
            Some(id) => self.merge_target(node, merge, id, m)?,
            None => match choose(merge, MergeMatch::NotMatchedByTarget, m)? {
                MergeAction::Insert(values) => {
                    self.writer.compose(&node.target, values, m)?;
                    self.writer.insert(node, &[], m)?.then_some("INSERT")
                }
                _ => None,
            },
        };
        let Some(performed) = performed else { return Ok(false) };
        m.frame().put(self.writer.buffer, merge.performed, Datum::text(performed))?;
        Ok(true)
    }

    /// Names what was done to the target row at `id`, if anything was.
    fn merge_target(
        &mut self,
        node: &plan::Modify,
        merge: &Merge,
        mut id: RowId,
        m: &mut Machine,
    ) -> Result<Option<&'static str>> {
        loop {
            let matched = !m.frame().register(merge.source_present).is_null();
            let when = if matched { MergeMatch::Matched } else { MergeMatch::NotMatchedBySource };
            let set = match choose(merge, when, m)? {
                MergeAction::Update(set) => Some(set),
                MergeAction::Delete => None,
                MergeAction::Nothing | MergeAction::Insert(_) => return Ok(None),
            };
            let outcome = self.writer.change(node, &merge.old, id, set, m)?;
            if let Outcome::Done(()) = outcome {
                if set.is_some() {
                    return Ok(Some("UPDATE"));
                }
                copy_old_row(&node.target.row, &merge.old, m.frame());
                return Ok(Some("DELETE"));
            }
            let reread = Reread::of(&mut self.reread, &merge.old, m)?;
            match reread.after(&outcome, &merge.old, id, lock_for(&node.target, set), m)? {
                Newest::Loaded(newer) => id = newer,
                Newest::Gone => {
                    self.source_pending |= matched;
                    return Ok(None);
                }
                Newest::OwnChange { this_command: true } => {
                    let hint =
                        "Ensure that not more than one source row matches any one target row.";
                    return Err(violation::affected_twice("MERGE", hint));
                }
                Newest::OwnChange { this_command: false } => {
                    return Err(violation::changed_by_later_command("updated or deleted"));
                }
            }
            if matched && !m.holds(&merge.on)? {
                self.source_pending = true;
                reread.undo.keep(m.frame(), merge.source.iter().copied())?;
                m.frame().set_null(&merge.source);
            }
        }
    }
}
