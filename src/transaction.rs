//! A transaction that cannot be left open by mistake.

use std::ops::{Deref, DerefMut};

use plimsoll_base::SqlState;
use plimsoll_engine::TransactionStatus;

use crate::{Connection, Error, Result};

/// An open transaction, which rolls back unless it is committed.
///
/// Run statements on it as on its [`Connection`]. Savepoints and the isolation level are SQL:
/// `SAVEPOINT`, `SET TRANSACTION`.
#[derive(Debug)]
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction<'c> {
    connection: &'c mut Connection,
}

impl Connection {
    /// Begins a transaction. Outside one, each statement commits by itself.
    pub fn transaction(&mut self) -> Result<Transaction<'_>> {
        if self.status() != TransactionStatus::Idle {
            let message = "there is already a transaction in progress";
            return Err(Error::new(SqlState::ACTIVE_SQL_TRANSACTION, message));
        }
        self.execute_script("BEGIN")?;
        Ok(Transaction { connection: self })
    }
}

impl Transaction<'_> {
    /// Commits. If one of its statements failed, it rolls back instead, and returns an error.
    pub fn commit(self) -> Result<()> {
        if self.connection.status() == TransactionStatus::Failed {
            let message = "the transaction was rolled back, because one of its statements failed";
            return Err(Error::new(SqlState::IN_FAILED_SQL_TRANSACTION, message));
        }
        self.connection.execute_script("COMMIT")
    }

    /// Rolls back.
    pub fn rollback(self) -> Result<()> {
        self.connection.execute_script("ROLLBACK")
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.connection.status() != TransactionStatus::Idle {
            // This fails only where the session has ended, and that has rolled back too.
            _ = self.connection.execute_script("ROLLBACK");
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
