//! The threads that keep the log short and its writing off the sessions' path.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::{self, JoinHandle};
use plimsoll_base::{Interrupt, Result, WaitEvent, Waiter};
use plimsoll_memory::KB;
use plimsoll_txn::SlruSession;

use crate::storage::{Storage, background_session};

/// The longest that a commit which did not wait for the disk stays in memory.
const LOG_WRITER_DELAY: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const STACK: usize = 256 * KB;

/// Stops the threads when dropped.
pub struct Daemons {
    storage: Arc<Storage>,
    checkpointer: Arc<Waiter>,
    threads: Vec<JoinHandle<()>>,
}

impl Storage {
    /// Starts the log writer and the checkpointer, once. Drop them before [`close`](Self::close).
    pub fn start_daemons(self: &Arc<Self>) -> Result<Daemons> {
        let session = background_session();
        let checkpointer = session.waiter().clone();
        let mut daemons = Daemons {
            storage: self.clone(),
            checkpointer: checkpointer.clone(),
            threads: Vec::new(),
        };
        daemons.spawn("checkpointer", move |storage| storage.run_checkpointer(&session))?;
        daemons.spawn("log writer", move |storage| storage.run_log_writer(&checkpointer))?;
        Ok(daemons)
    }

    /// A checkpoint starts when half the log's allowance is used, leaving half for its duration.
    fn log_is_long(&self) -> bool {
        self.backlog() >= self.config.max_wal_size / 2
    }

    fn run_log_writer(&self, checkpointer: &Waiter) -> Result<()> {
        loop {
            self.log
                .background()
                .sleep(WaitEvent::WalWrite, Some(clock::now() + LOG_WRITER_DELAY))?;
            self.txns().flush_commits()?;
            if self.log_is_long() {
                checkpointer.wake();
            }
            // If this fails, a session will try again and tell its user why.
            if self.backlog() > 0 {
                _ = self.log.prepare_ahead();
            }
        }
    }

    fn run_checkpointer(&self, session: &SlruSession) -> Result<()> {
        let sleep_until = |time| session.waiter().sleep(WaitEvent::CheckpointDone, Some(time));
        loop {
            let due = clock::now() + self.config.checkpoint_timeout;
            while clock::now() < due && !self.log_is_long() {
                sleep_until(due)?;
            }
            match self.checkpoint(session) {
                Err(error) if !error.fatal => {
                    tracing::warn!("the checkpoint failed, and will be tried again: {error}");
                    sleep_until(clock::now() + RETRY_DELAY)?;
                }
                other => other?,
            }
        }
    }
}

impl Daemons {
    fn spawn(
        &mut self,
        name: &str,
        run: impl FnOnce(&Storage) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let storage = self.storage.clone();
        self.threads.push(sync::spawn(name, STACK, move || {
            let _critical = storage.health().critical();
            // It ends when told to, or because the database has stopped, which every session hears.
            _ = run(&storage);
        })?);
        Ok(())
    }
}

impl Drop for Daemons {
    fn drop(&mut self) {
        self.checkpointer.interrupt(Interrupt::Terminate);
        self.storage.log.background().interrupt(Interrupt::Terminate);
        // A panic in one has poisoned the database already.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
