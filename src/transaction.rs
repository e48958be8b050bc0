//! A transaction that cannot be left open by mistake.

use std::ops::{Deref, DerefMut};

use plimsoll_base::SqlState;
use plimsoll_engine::TransactionStatus;

use crate::{Connection, Error, Result};

/// An open transaction or savepoint, which rolls back unless it is committed.
///
/// Run statements on it as on its [`Connection`]. For another isolation level, make
/// `SET TRANSACTION ISOLATION LEVEL ...` the first.
#[derive(Debug)]
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction<'c> {
    connection: &'c mut Connection,
    /// How many savepoints deep it is.
    depth: usize,
    has_ended: bool,
}

impl Connection {
    /// Begins a transaction. Outside one, each statement commits by itself.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        if self.is_in_transaction() {
            let message = "there is already a transaction in progress";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        self.execute_script("BEGIN")?;
        Ok(Transaction { connection: self, depth: 0, has_ended: false })
    }
}

impl Transaction<'_> {
    /// Begins a transaction within this one. Rolling it back undoes only its own work, and lets this
    /// one go on even if a statement failed. Committing it leaves its fate to this one.
    pub fn savepoint(&mut self) -> Result<Transaction<'_>> {
        let depth = self.depth + 1;
        self.connection.execute_script(&format!("SAVEPOINT \"<embedded {depth}>\""))?;
        Ok(Transaction { connection: self.connection, depth, has_ended: false })
    }

    /// Commits. If one of its statements failed, it rolls back instead, and returns an error.
    pub fn commit(mut self) -> Result<()> {
        if self.connection.status() == TransactionStatus::Failed {
            let message = "the transaction was rolled back, because one of its statements failed";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        match self.depth {
            0 => self.connection.execute_script("COMMIT")?,
            depth => self.connection.execute_script(&format!("RELEASE \"<embedded {depth}>\""))?,
        }
        self.has_ended = true;
        Ok(())
    }

    /// Rolls back.
    pub fn rollback(mut self) -> Result<()> {
        self.undo()
    }

    fn undo(&mut self) -> Result<()> {
        let name = format!("\"<embedded {}>\"", self.depth);
        let undone = match self.depth {
            0 => self.connection.execute_script("ROLLBACK"),
            _ => self.connection.execute_script(&format!("ROLLBACK TO {name}; RELEASE {name}")),
        };
        self.has_ended = true;
        undone
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.has_ended && self.connection.is_in_transaction() {
            // If this fails, the session has ended or the whole transaction has failed.
            _ = self.undo();
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;
    fn deref(&self) -> &Connection {
        self.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection
    }
}
