//! Statements that have no plan of their own, and which code runs each.

mod control;
mod current_of;
mod cursors;
mod execute;
mod explain;
mod locking;
mod settings;

use std::sync::Arc;

pub(crate) use control::Control;
pub(crate) use current_of::cursor_row;
pub(crate) use locking::open_relation;
use plimsoll_base::{Error, Result};
use plimsoll_memory::Arena;
use plimsoll_plan::Parameters;
use plimsoll_syntax::ast::{Discard, Statement, Transaction};
pub(crate) use settings::value_text;

use crate::copy::{self, CopyIn, CopyOut};
use crate::cursor::Cursor;
use crate::plans::Runnable;
use crate::store::{RowStore, StoredRow};
use crate::{Backend, Column, Format, Tag, ddl};

/// What is left to do once a statement has been dispatched.
pub(crate) enum Outcome {
    Done(Tag),
    /// With its arguments, and not started.
    Query(Box<Runnable>),
    /// A complete result, and its format unless the client asks for another.
    Rows(Box<Cursor>, Arc<[Column]>, Format),
    CopyIn(Box<CopyIn>),
    CopyOut(Box<CopyOut>),
}

impl Outcome {
    fn rows(store: RowStore, columns: Arc<[Column]>, command: &'static str) -> Self {
        Self::Rows(Box::new(Cursor::stored(store, Tag::new(command))), columns, Format::Text)
    }
}

/// One statement that is to run, with all that came with it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub backend: &'a Backend,
    pub arena: &'a Arena,
    pub text: &'a str,
    pub parameters: Parameters<'a>,
    pub arguments: Option<&'a StoredRow>,
}

pub(crate) fn is_planned(statement: &Statement<'_>) -> bool {
    use Statement::{Delete, Insert, Merge, Query, Update};
    matches!(statement, Query(_) | Insert(_) | Update(_) | Delete(_) | Merge(_))
}

/// The statement itself, or the one within it, if that has a plan.
pub(crate) fn planned_part<'a>(statement: &Statement<'a>) -> Option<Statement<'a>> {
    match statement {
        Statement::Declare(declare) => Some(Statement::Query(declare.query)),
        Statement::Explain(explain) => planned_part(&explain.statement),
        _ => is_planned(statement).then_some(*statement),
    }
}

pub(crate) fn leaves_failed_block(statement: &Statement<'_>) -> bool {
    use Transaction::{Commit, Rollback, RollbackTo};
    matches!(statement, Statement::Transaction(Commit { .. } | Rollback { .. } | RollbackTo(_)))
}

/// The columns that a statement without a plan would return if it ran now.
pub(crate) fn describe(
    backend: &Backend,
    statement: &Statement<'_>,
) -> Result<Option<Arc<[Column]>>> {
    Ok(match statement {
        Statement::Show(name) => Some(settings::columns(backend, *name)?),
        Statement::Explain(explain) => Some(explain::describe(explain)?),
        Statement::Fetch(fetch) if !fetch.is_move => {
            backend.portals.borrow().get(fetch.cursor).and_then(|portal| portal.result().cloned())
        }
        Statement::Execute(execute) => {
            backend.find_statement(execute.name)?.and_then(|statement| statement.columns.clone())
        }
        _ => None,
    })
}

/// Whether running it fixes the transaction's snapshot. Those that do not may precede SET
/// TRANSACTION, and LOCK TABLE may precede the snapshot that it is meant to protect.
fn takes_snapshot(statement: &Statement<'_>) -> bool {
    use Statement as S;
    !matches!(
        statement,
        S::Transaction(_)
            | S::Lock(_)
            | S::Set(_)
            | S::Reset(_)
            | S::Show(_)
            | S::SetTransaction { .. }
            | S::SetTransactionSnapshot(_)
            | S::SetConstraints { .. }
            | S::Fetch(_)
            | S::Listen(_)
            | S::Unlisten(_)
            | S::Notify { .. }
            | S::Checkpoint
    )
}

impl Request<'_> {
    pub fn run(self, statement: &Statement<'_>) -> Result<Outcome> {
        let Self { backend, arena, .. } = self;
        if !leaves_failed_block(statement) {
            backend.check_not_failed()?;
        }
        if takes_snapshot(statement) && !backend.txn().has_snapshot() {
            backend.txn().snapshot()?;
        }
        backend.check_statement(statement)?;
        let (done, command) = match *statement {
            Statement::Query(_)
            | Statement::Insert(_)
            | Statement::Update(_)
            | Statement::Delete(_)
            | Statement::Merge(_) => return self.plan(statement).map(Outcome::Query),
            Statement::Copy(copy) => return copy::start(backend, copy, arena),
            Statement::Ddl(_) | Statement::Vacuum(_) => {
                let tag = ddl::execute(backend, statement, arena)?;
                return backend.txn().advance_command().map(|()| Outcome::Done(tag));
            }
            Statement::Transaction(command) => {
                return control::run(backend, command).map(Outcome::Done);
            }
            Statement::Show(name) => return settings::show(backend, name),
            Statement::Execute(execute) => return self.execute(execute).map(Outcome::Query),
            Statement::Fetch(fetch) => return cursors::fetch(backend, fetch),
            Statement::Explain(explain) => return self.explain(explain),
            Statement::Set(set) => (settings::set(backend, set), "SET"),
            Statement::Reset(name) => (settings::reset(backend, name), "RESET"),
            Statement::SetTransaction { modes, session, local } => {
                (settings::set_transaction(backend, modes, session, local), "SET")
            }
            Statement::SetConstraints { names, deferred } => {
                (locking::set_constraints(backend, names, deferred), "SET CONSTRAINTS")
            }
            Statement::Lock(lock) => (locking::lock(backend, lock), "LOCK TABLE"),
            Statement::Prepare(prepare) => (self.prepare(prepare), "PREPARE"),
            Statement::Deallocate(name) => {
                let command = if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" };
                (execute::deallocate(backend, name), command)
            }
            Statement::Declare(declare) => (self.declare(declare), "DECLARE CURSOR"),
            Statement::Close(name) => {
                let command = if name.is_some() { "CLOSE CURSOR" } else { "CLOSE CURSOR ALL" };
                (cursors::close(backend, name), command)
            }
            Statement::Listen(channel) => (backend.txn().notifier().listen(channel), "LISTEN"),
            Statement::Unlisten(channel) => {
                (backend.txn().notifier().unlisten(channel), "UNLISTEN")
            }
            Statement::Notify { channel, payload } => {
                (backend.txn().notifier().notify(channel, payload.unwrap_or_default()), "NOTIFY")
            }
            Statement::Discard(what) => return discard(backend, what).map(Outcome::Done),
            Statement::Checkpoint => (backend.access.checkpoint(), "CHECKPOINT"),
            Statement::SetTransactionSnapshot(_) => {
                return Err(Error::unsupported("SET TRANSACTION SNAPSHOT"));
            }
            Statement::AlterSystem(change) => {
                (settings::alter_system(backend, change), "ALTER SYSTEM")
            }
        };
        done.map(|()| Outcome::Done(Tag::new(command)))
    }

    /// Plans a statement for one run, with the request's arguments.
    fn plan(self, statement: &Statement<'_>) -> Result<Box<Runnable>> {
        let mut query = self.backend.plan_once(|p| p.statement(statement, self.parameters))?;
        self.pass_arguments(&mut query)?;
        Ok(query)
    }

    fn pass_arguments(self, query: &mut Runnable) -> Result<()> {
        let mut values = self.arguments.into_iter().flat_map(StoredRow::iter);
        let wanted = query.plan().parameters.len();
        values.by_ref().take(wanted).try_for_each(|value| query.arguments.push(value))
    }
}

fn discard(backend: &Backend, what: Discard) -> Result<Tag> {
    if what == Discard::All {
        backend.prevent_in_block("DISCARD ALL")?;
        cursors::close(backend, None)?;
        backend.set("session_authorization", None, plimsoll_base::settings::Scope::Session)?;
        backend.reset_all_settings()?;
        backend.statements.borrow_mut().remove_named();
        backend.txn().notifier().unlisten(None)?;
        backend.txn().locks().unlock_all_advisory();
    }
    if matches!(what, Discard::All | Discard::Plans) {
        backend.plans.borrow_mut().clear();
    }
    if matches!(what, Discard::All | Discard::Temp) {
        backend.discard_temporaries()?;
    }
    if matches!(what, Discard::All | Discard::Sequences) {
        backend.sequences.clear();
    }
    Ok(Tag::new(match what {
        Discard::All => "DISCARD ALL",
        Discard::Plans => "DISCARD PLANS",
        Discard::Sequences => "DISCARD SEQUENCES",
        Discard::Temp => "DISCARD TEMP",
    }))
}
