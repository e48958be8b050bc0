//! A session's transaction: its states, its savepoints, and all that must happen as they end.
//!
//! # Invariants
//! - T1: an error rolls back the innermost savepoint, or else the transaction, at once. Locks are
//!   not held while the client decides what to do about it.
//! - T2: portals end before the transaction or savepoint that they read under.

use std::cell::{Cell, RefCell};

use plimsoll_base::clock::{self, Instant};
use plimsoll_base::settings::{Settings, setting};
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Account;
use plimsoll_spill::SpillSpace;
use plimsoll_syntax::ast::{IsolationLevel, TransactionModes};
use plimsoll_txn::Durability;

use crate::savepoints::Savepoints;
use crate::{Backend, TransactionStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    Idle,
    /// A transaction that exists for one statement.
    Single,
    /// One that spans the statements of a text, or of a pipeline up to its sync.
    Implicit,
    /// After BEGIN.
    Explicit,
    /// After an error in an explicit block. What T1 rolled back is still on the list of savepoints.
    Failed,
}

pub(crate) struct Transaction {
    block: Cell<Block>,
    /// Whether storage has a transaction open. A failed block without savepoints has none.
    open: Cell<bool>,
    start: Cell<i64>,
    deadline: Cell<Option<Instant>>,
    /// The statement cannot be rolled back, so it does not wait for a sync to commit.
    commit_at_once: Cell<bool>,
    savepoints: RefCell<Savepoints>,
}

impl Transaction {
    pub fn new(account: &Account, space: SpillSpace) -> Self {
        Self {
            block: Cell::new(Block::Idle),
            open: Cell::new(false),
            start: Cell::new(0),
            deadline: Cell::new(None),
            commit_at_once: Cell::new(false),
            savepoints: RefCell::new(Savepoints::new(account, space)),
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.get()
    }

    /// When `transaction_timeout` ends the session.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.get()
    }

    pub fn must_commit_at_once(&self) -> bool {
        self.commit_at_once.get()
    }
}

impl Backend {
    #[inline]
    pub fn block(&self) -> Block {
        self.transaction.block.get()
    }

    #[inline]
    pub fn enter_block(&self, block: Block) {
        self.transaction.block.set(block);
    }

    pub fn status(&self) -> TransactionStatus {
        match self.block() {
            Block::Idle | Block::Single | Block::Implicit => TransactionStatus::Idle,
            Block::Explicit => TransactionStatus::InBlock,
            Block::Failed => TransactionStatus::Failed,
        }
    }

    pub fn transaction_start(&self) -> i64 {
        self.transaction.start.get()
    }

    #[inline]
    pub fn savepoint_depth(&self) -> usize {
        self.transaction.savepoints.borrow().depth()
    }

    /// Begins a transaction, unless the session is in one.
    #[inline]
    pub fn begin(&self) {
        if self.block() != Block::Idle {
            return;
        }
        self.txn().begin();
        self.txn().set_mode(self.configuration.mode());
        self.enter_block(Block::Single);
        self.transaction.open.set(true);
        self.transaction.start.set(self.statement_start());
        self.activity.start_transaction(self.statement_start());
        self.arm_transaction_timeout();
    }

    /// Starts the clock of `transaction_timeout`, or stops it, unless it already is as set.
    #[inline]
    pub fn arm_transaction_timeout(&self) {
        let timeout = self.settings().get(setting::TRANSACTION_TIMEOUT);
        let deadline = &self.transaction.deadline;
        deadline
            .set(timeout.map(|timeout| deadline.get().unwrap_or_else(|| clock::now() + timeout)));
    }

    /// After an error the transaction has been aborted.
    pub fn commit(&self) -> Result<()> {
        let durability = match self.settings().get(setting::SYNCHRONOUS_COMMIT) {
            "off" => Durability::Later,
            _ => Durability::Flush,
        };
        let committed = (self.constraints.check_deferred(self))
            .and_then(|()| self.close_portals_for_commit())
            .and_then(|()| self.end_temporary_rows())
            .map(|()| self.show_schema_changes_to_slots())
            .and_then(|()| self.access.commit(durability, || self.catalog.end_transaction()));
        if committed.is_err() {
            self.abort();
            return committed;
        }
        self.tally.commits.add(1);
        self.portals.borrow_mut().keep_held();
        self.ended(Settings::commit);
        Ok(())
    }

    /// Rolls back whatever is open, and leaves any block.
    pub fn abort(&self) {
        self.portals.borrow_mut().close_from(0);
        self.abort_work();
    }

    fn abort_work(&self) {
        if self.transaction.open.get() {
            self.tally.rollbacks.add(1);
            self.access.abort(|| self.catalog.end_transaction());
        }
        self.ended(|settings| settings.roll_back(0));
    }

    #[inline]
    fn ended(&self, settle: impl FnOnce(&mut Settings)) {
        let transaction = &self.transaction;
        transaction.block.set(Block::Idle);
        transaction.open.set(false);
        transaction.deadline.set(None);
        transaction.commit_at_once.set(false);
        transaction.savepoints.borrow_mut().clear();
        self.constraints.end_transaction();
        self.activity.end_transaction();
        if self.settings().has_changes() || self.configuration.take_reloaded() {
            self.change_settings(|settings| {
                settle(settings);
                settings.begin_transaction();
            });
        }
    }

    /// Commits and begins again, within one statement that is not in a block.
    pub fn restart_transaction(&self) -> Result<()> {
        self.commit()?;
        self.begin();
        self.transaction.commit_at_once.set(true);
        Ok(())
    }

    /// What an error does to the transaction (T1).
    pub fn fail_transaction(&self) {
        self.drop_temporary_slots();
        let depth = self.savepoint_depth();
        match self.block() {
            Block::Idle | Block::Failed => return,
            Block::Single | Block::Implicit => return self.abort(),
            Block::Explicit => self.portals.borrow_mut().fail_from(depth),
        }
        if depth == 0 {
            self.abort_work();
        } else {
            self.undo_innermost_savepoint();
        }
        self.enter_block(Block::Failed);
    }

    /// The modes of the transaction, for the one that is chained to it.
    pub fn modes(&self) -> TransactionModes {
        use IsolationLevel::{ReadCommitted, ReadUncommitted, RepeatableRead, Serializable};
        let settings = self.settings();
        let level = settings.get(setting::TRANSACTION_ISOLATION);
        let levels = [ReadUncommitted, ReadCommitted, RepeatableRead, Serializable];
        TransactionModes {
            isolation: levels.into_iter().find(|known| known.name() == level),
            read_only: Some(settings.get(setting::TRANSACTION_READ_ONLY)),
            deferrable: Some(settings.get(setting::TRANSACTION_DEFERRABLE)),
        }
    }

    pub fn define_savepoint(&self, name: &str) -> Result<()> {
        let savepoints = &mut *self.transaction.savepoints.borrow_mut();
        savepoints.push(name, self.constraints.mark(), || self.access.savepoint())
    }

    pub fn release_savepoint(&self, name: &str) -> Result<()> {
        let target = self.transaction.savepoints.borrow().find(name)?;
        for depth in (target..=self.savepoint_depth()).rev() {
            self.access.release_savepoint();
            self.transaction.savepoints.borrow_mut().pop()?;
            if self.settings().has_changes() {
                self.change_settings(|settings| settings.release(depth));
            }
        }
        self.portals.borrow_mut().hand_to(target - 1);
        Ok(())
    }

    pub fn roll_back_to_savepoint(&self, name: &str) -> Result<()> {
        let target = self.transaction.savepoints.borrow().find(name)?;
        self.portals.borrow_mut().close_from(target);
        if self.block() != Block::Failed {
            self.undo_innermost_savepoint();
            self.enter_block(Block::Failed);
        }
        while self.savepoint_depth() > target {
            self.transaction.savepoints.borrow_mut().pop()?;
            self.undo_innermost_savepoint();
        }
        self.access.savepoint()?;
        self.enter_block(Block::Explicit);
        Ok(())
    }

    /// Ends it in storage, but leaves its name on the list.
    fn undo_innermost_savepoint(&self) {
        self.access.rollback_savepoint(|| self.catalog.rolled_back_savepoint());
        if let Some(mark) = self.transaction.savepoints.borrow().innermost_mark() {
            self.constraints.rollback_to(&mark);
        }
        if self.settings().has_changes() {
            let depth = self.savepoint_depth();
            self.change_settings(|settings| settings.roll_back(depth));
        }
    }

    #[inline]
    pub fn check_not_failed(&self) -> Result<()> {
        if self.block() == Block::Failed {
            return Err(Error::new(
                SqlState::IN_FAILED_SQL_TRANSACTION,
                "current transaction is aborted, commands ignored until end of transaction block",
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn check_writable(&self, command: &str) -> Result<()> {
        if self.configuration.mode().read_only {
            let message = format!("cannot execute {command} in a read-only transaction");
            return Err(Error::new(SqlState::READ_ONLY_SQL_TRANSACTION, message));
        }
        Ok(())
    }

    /// Refuses a command that a rollback could not undo, unless it is its transaction's only one.
    pub fn prevent_in_block(&self, command: &str) -> Result<()> {
        if self.block() != Block::Single {
            let message = format!("{command} cannot run inside a transaction block");
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        self.transaction.commit_at_once.set(true);
        Ok(())
    }

    /// Fails if the command's effect would end with the command.
    pub fn require_block(&self, command: &str) -> Result<()> {
        if self.block() == Block::Single { Err(outside_block(command)) } else { Ok(()) }
    }

    pub fn warn_outside_block(&self, command: &str) {
        if let Err(error) = self.require_block(command) {
            self.notice(error.into_notice(plimsoll_base::Severity::Warning));
        }
    }
}

pub(crate) fn outside_block(command: &str) -> Error {
    let message = format!("{command} can only be used in transaction blocks");
    Error::new(SqlState::NO_ACTIVE_SQL_TRANSACTION, message)
}
