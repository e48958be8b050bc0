//! What all the transactions of one database share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::{AtomicI64, AtomicU64, AtomicUsize, Mutex, Ordering};
use plimsoll_base::vfs::Vfs;
use plimsoll_base::{
    Error, FlushLog, Health, MultiXactId, Result, SessionId, SqlState, WaitEvent, Waiter,
};
use plimsoll_memory::{Account, Charge};
use plimsoll_slru::{Slru, SlruKind, SlruSession};
use plimsoll_spill::SpillSpace;
use plimsoll_wal::Log;

use crate::changes::Slots;
use crate::commit_ts::CommitTimes;
use crate::counters::{Counter, Counters, Counts};
use crate::lock::LockManager;
use crate::multixact::MultiXacts;
use crate::notify::NotifyQueue;
use crate::running::{NO_XMIN, Running};
use crate::ssi::Ssi;
use crate::status::StatusLog;

#[derive(Clone, Debug)]
pub struct TxnConfig {
    pub max_sessions: usize,
    /// The pages in each log's cache, in the order of [`SlruKind::ALL`]. Zero is automatic.
    pub slru_pages: [usize; SlruKind::ALL.len()],
    pub track_commit_timestamp: bool,
    pub max_notify_queue_pages: u64,
}

impl Default for TxnConfig {
    fn default() -> Self {
        Self {
            max_sessions: 100,
            slru_pages: Default::default(),
            track_commit_timestamp: false,
            max_notify_queue_pages: 1 << 20,
        }
    }
}

/// The oldest ids that a table may mention unfrozen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oldest {
    pub xid: u64,
    pub multixact: u64,
}

impl Oldest {
    pub fn min(self, other: Self) -> Self {
        Self { xid: self.xid.min(other.xid), multixact: self.multixact.min(other.multixact) }
    }
}

/// What others need to see of one session.
pub(crate) struct Seat {
    session: AtomicI64,
    pub(crate) xmin: AtomicU64,
    /// Odd from a commit's first record until its status is set.
    pub(crate) commits: AtomicU64,
}

pub struct TxnManager {
    pub(crate) running: CachePadded<Running>,
    seats: Box<[CachePadded<Seat>]>,
    free_seats: Mutex<Vec<usize>>,
    /// No seat from here on has ever been taken.
    seats_used: AtomicUsize,
    /// The horizon when it was last worked out.
    horizon: AtomicU64,
    /// The seat that held it back then, if one did.
    straggler: AtomicUsize,
    /// The end of the newest commit record that was not waited for.
    pub(crate) last_lazy_commit: AtomicU64,
    /// Every commit of a lower number is durable.
    durable_below: AtomicU64,
    /// The status log says nothing of lower numbers.
    pub(crate) status_floor: AtomicU64,
    pub(crate) counters: Counters,
    pub(crate) status: StatusLog,
    /// One word for each subtransaction: its top-level transaction's number.
    pub(crate) parents: Slru,
    pub(crate) multixacts: MultiXacts,
    pub(crate) locks: Arc<LockManager>,
    pub(crate) ssi: Arc<Ssi>,
    pub(crate) notifications: Arc<NotifyQueue>,
    pub(crate) commit_times: Option<CommitTimes>,
    pub(crate) slots: Slots,
    vfs: Arc<dyn Vfs>,
    dir: PathBuf,
    pub(crate) log: Arc<Log>,
    pub(crate) health: Health,
    pub(crate) fixed: Account,
    _seats: Charge,
}

impl TxnManager {
    /// Opens the logs under `dir`, with the counters where the last checkpoint left them.
    pub fn open(
        vfs: &Arc<dyn Vfs>,
        dir: &Path,
        config: &TxnConfig,
        counts: Counts,
        log: Arc<Log>,
        fixed: &Account,
        health: Health,
    ) -> Result<Arc<Self>> {
        let open = |kind: SlruKind| {
            let place =
                SlruKind::ALL.iter().position(|&each| each == kind).expect("every kind is listed");
            let pages = match config.slru_pages[place] {
                0 => kind.default_pages(fixed.budget().limit()),
                pages => pages,
            };
            Slru::open(
                kind,
                vfs.clone(),
                dir.join(kind.name()),
                pages,
                fixed,
                health.clone(),
                Some(log.clone()),
            )
        };
        let sessions = config.max_sessions;
        let vacant = |_| {
            Seat {
                session: AtomicI64::new(0),
                xmin: AtomicU64::new(NO_XMIN),
                commits: AtomicU64::new(0),
            }
            .into()
        };
        let opener = SlruSession::new(Arc::new(Waiter::new(SessionId(0))));
        Ok(Arc::new(Self {
            _seats: fixed.charge(sessions * (size_of::<CachePadded<Seat>>() + 16))?,
            running: Running::new(sessions, counts.0[Counter::Transaction as usize]).into(),
            seats: (0..sessions).map(vacant).collect(),
            free_seats: Mutex::new((0..sessions).rev().collect()),
            seats_used: AtomicUsize::new(0),
            horizon: AtomicU64::new(0),
            straggler: AtomicUsize::new(usize::MAX),
            last_lazy_commit: AtomicU64::new(0),
            durable_below: AtomicU64::new(0),
            status_floor: AtomicU64::new(0),
            counters: Counters::new(counts),
            status: StatusLog(open(SlruKind::Transaction)?),
            parents: open(SlruKind::Subtransaction)?,
            multixacts: MultiXacts {
                offsets: open(SlruKind::MultixactOffset)?,
                members: open(SlruKind::MultixactMember)?,
            },
            locks: LockManager::new(fixed.budget()),
            ssi: Ssi::new(open(SlruKind::Serializable)?, fixed)?,
            notifications: NotifyQueue::new(open(SlruKind::Notify)?, config.max_notify_queue_pages),
            commit_times: CommitTimes::open(
                open(SlruKind::CommitTimestamp)?,
                &opener,
                config.track_commit_timestamp,
            )?,
            slots: Slots::open(vfs, dir, &log, &health)?,
            vfs: vfs.clone(),
            dir: dir.into(),
            log,
            health,
            fixed: fixed.clone(),
        }))
    }

    pub fn locks(&self) -> &Arc<LockManager> {
        &self.locks
    }

    pub fn slots(&self) -> &Slots {
        &self.slots
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    #[inline]
    pub fn ssi(&self) -> &Ssi {
        &self.ssi
    }

    pub fn commit_times(&self) -> Result<&CommitTimes> {
        self.commit_times.as_ref().ok_or_else(|| {
            let message = "could not get commit timestamp data";
            Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
                .hint("Make sure the configuration parameter \"track_commit_timestamp\" is set.")
        })
    }

    pub fn slrus(&self) -> impl Iterator<Item = &Slru> {
        [&self.status.0, &self.parents, &self.multixacts.offsets, &self.multixacts.members]
            .into_iter()
            .chain([self.ssi.log(), self.notifications.log()])
            .chain(self.commit_times.as_ref().map(|times| &times.log))
    }

    pub(crate) fn spill_space(&self, waiter: &Arc<Waiter>) -> SpillSpace {
        SpillSpace::new(self.vfs.clone(), self.dir.clone(), waiter.clone())
    }

    /// The xmin of the oldest snapshot that `session` is using.
    pub fn xmin_of(&self, session: SessionId) -> Option<u64> {
        let seats = self
            .used_seats()
            .filter(|seat| seat.session.load(Ordering::Relaxed) == session.0.into());
        seats.map(|seat| seat.xmin.load(Ordering::Relaxed)).find(|&xmin| xmin != NO_XMIN)
    }

    pub(crate) fn take_seat(&self, session: SessionId) -> Result<usize> {
        let full = || {
            Error::new(SqlState::TOO_MANY_CONNECTIONS, "sorry, too many clients already").fatal()
        };
        let seat = self.free_seats.lock().pop().ok_or_else(full)?;
        self.seats[seat].session.store(session.0.into(), Ordering::Relaxed);
        self.seats_used.fetch_max(seat + 1, Ordering::SeqCst);
        Ok(seat)
    }

    pub(crate) fn leave_seat(&self, seat: usize) {
        self.free_seats.lock().push(seat);
    }

    #[inline]
    pub(crate) fn seat(&self, seat: usize) -> &Seat {
        &self.seats[seat]
    }

    /// The seats that have been used, counted when the first is asked for.
    fn used_seats(&self) -> impl Iterator<Item = &Seat> {
        let seats = || &self.seats[..self.seats_used.load(Ordering::SeqCst)];
        std::iter::once_with(seats).flatten().map(|seat| &**seat)
    }

    /// The number that the next transaction will get.
    pub fn next_number(&self) -> u64 {
        self.running.next()
    }

    /// The next object or file id.
    pub fn take_number(&self, counter: Counter) -> Result<u64> {
        Ok(self.counters.take([(counter, 1)], &self.log)?[0])
    }

    /// A number below which every transaction has ended for every snapshot, present or future.
    pub fn horizon(&self) -> u64 {
        let (horizon, straggler) = self.running.horizon(self.used_seats().map(|seat| &seat.xmin));
        self.straggler.store(straggler.unwrap_or(usize::MAX), Ordering::Relaxed);
        self.horizon.fetch_max(horizon, Ordering::AcqRel).max(horizon)
    }

    /// Whether `number` is below the horizon. Looks at every session only if that could help.
    #[inline]
    pub fn is_behind_horizon(&self, number: u64) -> bool {
        let held_back = || {
            let straggler = self.seats.get(self.straggler.load(Ordering::Relaxed));
            straggler.is_some_and(|seat| seat.xmin.load(Ordering::Relaxed) <= number)
                || self.running.oldest() <= number
        };
        number < self.recent_horizon() || (!held_back() && number < self.horizon())
    }

    /// What the horizon was not long ago.
    #[inline]
    pub fn recent_horizon(&self) -> u64 {
        self.horizon.load(Ordering::Acquire)
    }

    /// Whether the commit of `number`, which has committed, is known to be on the disk.
    #[inline]
    pub fn is_durable(&self, number: u64) -> bool {
        number < self.durable_below.load(Ordering::Acquire)
            || self.last_lazy_commit.load(Ordering::Acquire) <= self.log.durable().0
    }

    /// Makes every commit so far durable.
    pub fn flush_commits(&self) -> Result<()> {
        let oldest = self.running.oldest();
        self.log.flush_through(self.log.end())?;
        self.durable_below.fetch_max(oldest, Ordering::AcqRel);
        Ok(())
    }

    /// The oldest ids that anything written from now on can mention.
    pub fn oldest_for_new_rows(&self) -> Oldest {
        Oldest {
            xid: self.horizon(),
            multixact: self.counters.next().0[Counter::MultiXact as usize],
        }
    }

    /// Saves the outcome of every commit that has a record by now, and returns where the counters
    /// must resume. With nothing running, they can resume `exactly`.
    pub fn checkpoint(&self, session: &SlruSession, exactly: bool) -> Result<Counts> {
        for seat in self.used_seats() {
            let commits = seat.commits.load(Ordering::SeqCst);
            while commits % 2 == 1 && seat.commits.load(Ordering::SeqCst) == commits {
                self.health.check()?;
                let pause = clock::now() + Duration::from_micros(200);
                session.waiter().sleep(WaitEvent::CheckpointDone, Some(pause))?;
            }
        }
        let horizon = self.horizon();
        self.parents.truncate_before(session, horizon)?;
        self.ssi.log().truncate_before(session, horizon)?;
        self.notifications.truncate(session)?;
        self.slrus().try_for_each(|slru| slru.flush(session))?;
        if !exactly {
            return Ok(self.counters.limits());
        }
        let mut counts = self.counters.next();
        counts.0[Counter::Transaction as usize] = self.next_number();
        Ok(counts)
    }

    /// Says that the logs have been, or are about to be, cut below `oldest`.
    pub fn set_floor(&self, oldest: Oldest) {
        self.status_floor.fetch_max(oldest.xid, Ordering::SeqCst);
    }

    /// Cuts the logs. No row may mention anything older than `oldest`, even after a crash.
    pub fn truncate(&self, session: &SlruSession, oldest: Oldest) -> Result<()> {
        self.set_floor(oldest);
        self.status.truncate_before(session, oldest.xid)?;
        if let Some(times) = &self.commit_times {
            times.log.truncate_before(session, oldest.xid)?;
        }
        self.multixacts.truncate_before(session, MultiXactId(oldest.multixact))
    }
}
