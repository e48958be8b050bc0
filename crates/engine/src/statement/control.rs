//! BEGIN, COMMIT, ROLLBACK and savepoints: which is allowed in which state, and where it leads.

use plimsoll_base::settings::Scope;
use plimsoll_base::{Result, SqlState};
use plimsoll_syntax::ast::{Statement, Transaction, TransactionModes};

use super::settings::apply_modes;
use crate::transaction::{Block, outside_block};
use crate::{Backend, Tag};

/// A command that borrows nothing from its text, so it can be kept and run without parsing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Control(Transaction<'static>);

impl Control {
    pub fn of(statement: &Statement<'_>) -> Option<Self> {
        let Statement::Transaction(command) = *statement else { return None };
        Some(Self(match command {
            Transaction::Begin { modes, start } => Transaction::Begin { modes, start },
            Transaction::Commit { chain } => Transaction::Commit { chain },
            Transaction::Rollback { chain } => Transaction::Rollback { chain },
            _ => return None,
        }))
    }

    #[inline]
    pub fn ends_block(self) -> bool {
        !matches!(self.0, Transaction::Begin { .. })
    }

    #[inline]
    pub fn run(self, backend: &Backend) -> Result<Tag> {
        run(backend, self.0)
    }
}

pub(super) fn run(backend: &Backend, command: Transaction<'_>) -> Result<Tag> {
    let in_block = matches!(backend.block(), Block::Explicit | Block::Failed);
    let require_block = |command| if in_block { Ok(()) } else { Err(outside_block(command)) };
    let tag = match command {
        Transaction::Begin { modes, start } => {
            backend.check_not_failed()?;
            if in_block {
                let message = "there is already a transaction in progress";
                backend.warn(SqlState::ACTIVE_SQL_TRANSACTION, message);
            }
            let before = backend.block();
            begin(backend, modes).inspect_err(|_| backend.enter_block(before))?;
            if start { "START TRANSACTION" } else { "BEGIN" }
        }
        Transaction::Commit { chain } | Transaction::Rollback { chain } => {
            let asked_to_commit = matches!(command, Transaction::Commit { .. });
            if chain {
                require_block(if asked_to_commit {
                    "COMMIT AND CHAIN"
                } else {
                    "ROLLBACK AND CHAIN"
                })?;
            } else if !in_block {
                let message = "there is no transaction in progress";
                backend.warn(SqlState::NO_ACTIVE_SQL_TRANSACTION, message);
            }
            let modes = chain.then(|| backend.modes());
            let commits = asked_to_commit && backend.block() != Block::Failed;
            if commits {
                backend.commit()?
            } else {
                backend.abort()
            }
            if let Some(modes) = modes {
                backend.begin();
                begin(backend, modes)?;
            }
            if commits { "COMMIT" } else { "ROLLBACK" }
        }
        Transaction::Savepoint(name) => {
            require_block("SAVEPOINT")?;
            backend.define_savepoint(name)?;
            "SAVEPOINT"
        }
        Transaction::Release(name) => {
            require_block("RELEASE SAVEPOINT")?;
            backend.release_savepoint(name)?;
            "RELEASE"
        }
        Transaction::RollbackTo(name) => {
            require_block("ROLLBACK TO SAVEPOINT")?;
            backend.roll_back_to_savepoint(name)?;
            "ROLLBACK"
        }
    };
    Ok(Tag::new(tag))
}

fn begin(backend: &Backend, modes: TransactionModes) -> Result<()> {
    backend.enter_block(Block::Explicit);
    if modes == TransactionModes::default() {
        return Ok(());
    }
    apply_modes(backend, modes, "", Scope::Local)
}
