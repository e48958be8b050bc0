//! Putting every logged change in its file, so that recovery can start later in the log.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::sync::{AtomicUsize, Mutex, Ordering};
use plimsoll_base::{FlushLog, Lsn, Result, SessionId, WaitEvent, Waiter};
use plimsoll_buffer::{Backend, Pool, PoolSession};
use plimsoll_txn::SlruSession;

use crate::control::Control;
use crate::daemons::Tuning;
use crate::storage::Storage;

const PAUSE: Duration = Duration::from_millis(100);

/// Why a checkpoint is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// `checkpoint_timeout` has passed. Spread out.
    Timed,
    /// The log nears `max_wal_size`. Spread out.
    LogLong,
    /// Somebody is waiting for it.
    Asked,
    /// Nothing will follow, so the counters are saved as they are, rather than their limits.
    Closing,
}

/// Totals since the database was opened, for `pg_stat_checkpointer`.
#[derive(Clone, Copy, Debug, Default)]
pub struct CheckpointStats {
    pub timed: u64,
    pub requested: u64,
    /// Those that were not skipped for want of changes.
    pub done: u64,
    pub write_time: Duration,
    pub sync_time: Duration,
    pub pages_written: u64,
    pub slru_pages_written: u64,
}

pub(crate) struct Checkpoints {
    /// Held for the whole of a checkpoint, before the control file's lock.
    running: Mutex<(PoolSession, SlruSession)>,
    /// How many are waiting for their turn: the one under way then stops pausing.
    impatient: AtomicUsize,
    /// Where the checkpointer sleeps, between checkpoints and within one.
    pub(crate) waiter: Waiter,
    stats: Mutex<CheckpointStats>,
}

impl Checkpoints {
    pub(crate) fn new(pool: &Arc<Pool>) -> Self {
        let never_interrupted = Arc::new(Waiter::new(SessionId(0)));
        let sessions = (
            pool.session(never_interrupted.clone(), Backend::Checkpointer),
            SlruSession::new(never_interrupted),
        );
        Self {
            running: Mutex::new(sessions),
            impatient: AtomicUsize::new(0),
            waiter: Waiter::new(SessionId(0)),
            stats: Mutex::default(),
        }
    }
}

impl Tuning {
    /// The log between the starts of two checkpoints, such that it has grown to `max_wal_size` when
    /// the second ends.
    pub(crate) fn checkpoint_distance(&self) -> u64 {
        (self.max_wal_size as f64 / (1.0 + self.checkpoint_completion_target)) as u64
    }

    /// Whether a checkpoint with this share `done` is ahead of both the clock and the log.
    fn is_ahead(&self, done: f64, elapsed: Duration, logged: u64) -> bool {
        let used = elapsed
            .div_duration_f64(self.checkpoint_timeout)
            .max(logged as f64 / self.checkpoint_distance() as f64);
        done < 1.0 && done * self.checkpoint_completion_target > used
    }
}

impl Storage {
    pub fn checkpoint_stats(&self) -> CheckpointStats {
        *self.checkpoints.stats.lock()
    }

    /// Bytes of log that a recovery would replay now.
    pub(crate) fn backlog(&self) -> u64 {
        let redo = self.control.lock().redo;
        self.log.end().bytes_since(redo)
    }

    pub(crate) fn checkpoint_now(&self) -> Result<()> {
        self.checkpoint(Occasion::Asked)
    }

    pub(crate) fn checkpoint(&self, occasion: Occasion) -> Result<()> {
        let checkpoints = &self.checkpoints;
        let spread = matches!(occasion, Occasion::Timed | Occasion::LogLong);
        checkpoints.impatient.fetch_add((!spread).into(), Ordering::Relaxed);
        checkpoints.waiter.wake();
        let running = checkpoints.running.lock();
        checkpoints.impatient.fetch_sub((!spread).into(), Ordering::Relaxed);
        let (pages, slru) = &*running;
        match &mut *checkpoints.stats.lock() {
            stats if occasion == Occasion::Timed => stats.timed += 1,
            stats => stats.requested += 1,
        }
        let backlog = self.backlog();
        if backlog == 0 && !self.unlogged.is_closing() {
            self.health().check()?;
            let redo = self.control.lock().redo;
            // A slot may have moved or gone since.
            return self.recycle_log(redo, 0);
        }

        let (start, redo) = (clock::now(), self.log.begin_checkpoint()?);
        let slru_writes = || self.txns().slrus().map(|log| log.stats().writes).sum::<u64>();
        let slru_before = slru_writes();
        let counts = self.txns().checkpoint(slru, occasion == Occasion::Closing)?;
        let slru_written = slru_writes().saturating_sub(slru_before);
        let written = pages.write_dirty(None, &mut |done| {
            while spread && self.pause_if_ahead(done, start, redo) {}
        })?;
        let syncing = clock::now();
        pages.sync(None)?;
        self.log.flush_through(redo)?;
        let mut control = self.control.lock();
        let moved = Control { redo, counts, ..*control };
        self.save(&mut control, moved)?;
        drop(control);

        let mut stats = checkpoints.stats.lock();
        stats.done += 1;
        stats.write_time += syncing - start;
        stats.sync_time += clock::now() - syncing;
        stats.pages_written += written;
        stats.slru_pages_written += slru_written;
        drop(stats);
        // The next interval will probably need about as much log as this one did.
        let room = self.tuning.lock().max_wal_size.saturating_sub(self.log.end().bytes_since(redo));
        self.recycle_log(redo, if occasion == Occasion::Closing { 0 } else { backlog.min(room) })
    }

    fn recycle_log(&self, redo: Lsn, spare: u64) -> Result<()> {
        let allowance = self.tuning.lock().max_slot_wal_keep_size;
        self.log.recycle(self.txns().slots().oldest_needed(redo, allowance)?, spare)
    }

    /// Sleeps a little if the checkpoint can afford to, and says whether it did.
    fn pause_if_ahead(&self, done: f64, start: Instant, redo: Lsn) -> bool {
        let (checkpoints, now) = (&self.checkpoints, clock::now());
        let ahead =
            self.tuning.lock().is_ahead(done, now - start, self.log.end().bytes_since(redo));
        ahead
            && checkpoints.impatient.load(Ordering::Relaxed) == 0
            && checkpoints.waiter.sleep(WaitEvent::CheckpointWriteDelay, Some(now + PAUSE)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_keeps_ahead_of_whichever_runs_out_first() {
        let tuning = Tuning {
            max_wal_size: 1500,
            checkpoint_timeout: Duration::from_secs(100),
            checkpoint_completion_target: 0.5,
            ..Tuning::default()
        };
        assert!(tuning.is_ahead(0.5, Duration::from_secs(24), 240));
        assert!(!tuning.is_ahead(0.5, Duration::from_secs(26), 0));
        assert!(!tuning.is_ahead(0.5, Duration::ZERO, 260));
    }
}
