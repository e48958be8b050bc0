//! The threads that take writing off the sessions' path: of the log, of pages, and checkpoints.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::{self, JoinHandle};
use plimsoll_base::{Interrupt, Lsn, Result, WaitEvent, Waiter};
use plimsoll_buffer::{Cleaner, JustInTime, WriterSettings};
use plimsoll_memory::{KB, MB};

use crate::checkpoint::Occasion;
use crate::storage::Storage;

/// The longest that a commit which did not wait for the disk stays in memory.
const LOG_WRITER_DELAY: Duration = Duration::from_millis(200);
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The background writer is woken early once the clock has used this share of what it cleaned.
const LOW_RESERVE: f64 = 0.25;
const STACK: usize = 256 * KB;

/// What can be changed while the database runs.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// About the most log, in bytes, that is kept and that recovery replays.
    pub max_wal_size: u64,
    /// The most log, in bytes, that a replication slot may keep.
    pub max_slot_wal_keep_size: Option<u64>,
    pub checkpoint_timeout: Duration,
    /// The share of the interval between checkpoints over which one spreads its writes.
    pub checkpoint_completion_target: f64,
    pub writer: WriterSettings,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            max_wal_size: 1024 * MB as u64,
            max_slot_wal_keep_size: None,
            checkpoint_timeout: Duration::from_secs(300),
            checkpoint_completion_target: 0.9,
            writer: WriterSettings::default(),
        }
    }
}

/// Stops the threads when dropped.
pub struct Daemons {
    storage: Arc<Storage>,
    threads: Vec<JoinHandle<()>>,
}

/// Lets a daemon go on after a failure that may pass, such as a full disk.
fn tolerate(outcome: Result<()>, what: &str, waiter: &Waiter, event: WaitEvent) -> Result<()> {
    match outcome {
        Err(error) if !error.fatal => {
            tracing::warn!("{what} failed, and will be tried again: {error}");
            let until = clock::now() + RETRY_DELAY;
            while clock::now() < until {
                waiter.sleep(event, Some(until))?;
            }
            Ok(())
        }
        other => other,
    }
}

impl Storage {
    /// Starts the daemons, once. Drop them before [`close`](Self::close). One of them calls `tick`
    /// several times a second with the end of the log, so it must be quick.
    pub fn start_daemons(self: &Arc<Self>, tick: impl Fn(Lsn) + Send + 'static) -> Result<Daemons> {
        let mut daemons = Daemons { storage: self.clone(), threads: Vec::new() };
        daemons.spawn("checkpointer", Self::run_checkpointer)?;
        daemons.spawn("log writer", move |storage| storage.run_log_writer(&tick))?;
        daemons.spawn("page writer", Self::run_background_writer)?;
        Ok(daemons)
    }

    pub fn tune(&self, tuning: Tuning) {
        *self.tuning.lock() = tuning;
        self.daemon_waiters().into_iter().for_each(Waiter::wake);
    }

    fn daemon_waiters(&self) -> [&Waiter; 3] {
        [&self.checkpoints.waiter, self.log.background(), self.pool.cleaner_waiter()]
    }

    fn log_is_long(&self) -> bool {
        let distance = self.tuning.lock().checkpoint_distance();
        self.backlog() >= distance
    }

    fn run_log_writer(&self, tick: &dyn Fn(Lsn)) -> Result<()> {
        loop {
            self.log
                .background()
                .sleep(WaitEvent::WalWriterMain, Some(clock::now() + LOG_WRITER_DELAY))?;
            self.txns().flush_commits()?;
            if self.log_is_long() {
                self.checkpoints.waiter.wake();
            }
            // If this fails, a session will try again and tell its user why.
            _ = self.log.prepare_ahead();
            tick(self.log.end());
        }
    }

    fn run_checkpointer(&self) -> Result<()> {
        let (waiter, event) = (&self.checkpoints.waiter, WaitEvent::CheckpointerMain);
        let mut last = clock::now();
        loop {
            waiter.check()?;
            let due = last + self.tuning.lock().checkpoint_timeout;
            let occasion = if self.log_is_long() {
                Some(Occasion::LogLong)
            } else {
                (clock::now() >= due).then_some(Occasion::Timed)
            };
            match occasion {
                None => waiter.sleep(event, Some(due))?,
                Some(occasion) => {
                    last = clock::now();
                    tolerate(self.checkpoint(occasion), "a checkpoint", waiter, event)?;
                }
            }
        }
    }

    fn run_background_writer(&self) -> Result<()> {
        let (mut cleaner, mut policy) = (Cleaner::new(&self.pool), JustInTime::default());
        let waiter = self.pool.cleaner_waiter();
        loop {
            let (settings, seen) = (self.tuning.lock().writer, cleaner.observe());
            let cleaned = cleaner.clean(policy.plan(seen, &settings));
            // A capped writer keeps to its rounds, or the cap would limit nothing.
            let capped = !matches!(cleaned, Ok(false));
            tolerate(cleaned.map(drop), "writing a page", waiter, WaitEvent::BgwriterMain)?;
            let next_round = Some(clock::now() + settings.delay);
            if settings.max_pages == 0 {
                waiter.sleep(WaitEvent::BgwriterHibernate, None)?;
            } else if seen.victims == 0 && cleaner.has_caught_up() {
                cleaner.set_alarm(Some(0.0));
                waiter.sleep(WaitEvent::BgwriterHibernate, None)?;
            } else {
                cleaner.set_alarm((!capped && settings.multiplier > 0.0).then_some(LOW_RESERVE));
                waiter.sleep(WaitEvent::BgwriterMain, next_round)?;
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
        self.storage
            .daemon_waiters()
            .into_iter()
            .for_each(|waiter| waiter.interrupt(Interrupt::Terminate));
        // A panic in one has poisoned the database already.
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}
