//! One session's transaction: its ids, snapshots and savepoints, and its end.
//!
//! # Invariants
//! - T5: a commit goes: log, flush, set the status, leave the running set, release locks. Everyone
//!   asks the running set or a snapshot before the status log, so it takes effect in one step.
//! - T6: a subtransaction's id maps to its top-level transaction before it reaches any row.
//! - T7: the session advertises an xmin no later than that of any snapshot of its own in use.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use plimsoll_base::sync::Ordering;
use plimsoll_base::{CommandId, Error, FlushLog, Lsn, Oid, Result, SqlState, Waiter, Xid, clock};
use plimsoll_memory::{Account, Charge, ChargedVec};
use plimsoll_slru::SlruSession;
use plimsoll_spill::Stack;

use crate::changes::Recorder;
use crate::counters::Counter;
use crate::lock::Locker;
use crate::manager::{Seat, TxnManager};
use crate::notify::Notifier;
use crate::record;
use crate::running::NO_XMIN;
use crate::snapshot::{Moment, Snapshot};
use crate::ssi::Serializable;
use crate::status::Status;
use crate::subs::Subs;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub isolation: Isolation,
    pub read_only: bool,
    pub deferrable: bool,
}

/// Whether a commit waits for the disk: `synchronous_commit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Flush,
    Later,
}

/// An open savepoint.
#[derive(Clone, Copy)]
struct Level {
    /// Assigned when something is first written directly in it.
    xid: Option<Xid>,
    /// The subtransactions from this number on are its own and its children's.
    first_sub: u64,
    /// How much had been recorded for decoding when it began.
    changes: u64,
}

impl Level {
    fn to_words(self) -> [u64; 3] {
        [self.xid.map_or(0, Xid::to_bits), self.first_sub, self.changes]
    }

    fn from_words([xid, first_sub, changes]: [u64; 3]) -> Self {
        Self { xid: Xid::from_bits(xid), first_sub, changes }
    }
}

pub struct Txn {
    pub(crate) manager: Arc<TxnManager>,
    seat: usize,
    pub(crate) slru: SlruSession,
    locks: Locker,
    serializable: Serializable,
    notifier: Notifier,
    account: Account,
    mode: Cell<Mode>,
    pub(crate) top: Cell<Option<Xid>>,
    /// The id that writes carry now, if it has been assigned.
    pub(crate) current: Cell<Option<Xid>>,
    command: Cell<CommandId>,
    command_used: Cell<bool>,
    /// The end of what the transaction logged that must be durable when it commits.
    wrote_through: Cell<Lsn>,
    /// Each is a [`Level`].
    levels: RefCell<Stack<3>>,
    pub(crate) subs: RefCell<Subs>,
    pub(crate) recorder: Recorder,
    pub(crate) database: Cell<Oid>,
    has_snapshot: Cell<bool>,
    /// The whole transaction's snapshot, above READ COMMITTED.
    fixed_moment: RefCell<Option<Arc<Moment>>>,
    /// Those that may be in use, oldest first, and last the newest, which may be used again.
    moments: RefCell<ChargedVec<Arc<Moment>>>,
}

impl Txn {
    pub fn new(manager: &Arc<TxnManager>, waiter: Arc<Waiter>, account: &Account) -> Result<Self> {
        let space = manager.spill_space(&waiter);
        Ok(Self {
            manager: manager.clone(),
            slru: SlruSession::new(waiter.clone()),
            locks: manager.locks.locker(waiter.clone(), account)?,
            serializable: Serializable::new(&manager.ssi, &waiter, account)?,
            notifier: Notifier::new(&manager.notifications, &waiter, account, &space),
            account: account.clone(),
            mode: Cell::default(),
            top: Cell::new(None),
            current: Cell::new(None),
            command: Cell::default(),
            command_used: Cell::new(false),
            wrote_through: Cell::default(),
            levels: RefCell::new(Stack::new(account, space)),
            subs: RefCell::new(Subs::new(account)),
            recorder: Recorder::new(account),
            database: Cell::new(Oid::NONE),
            has_snapshot: Cell::new(false),
            fixed_moment: RefCell::new(None),
            moments: RefCell::new(ChargedVec::new(account)),
            seat: manager.take_seat(waiter.session())?,
        })
    }

    #[inline]
    pub fn manager(&self) -> &Arc<TxnManager> {
        &self.manager
    }

    #[inline]
    pub fn locks(&self) -> &Locker {
        &self.locks
    }

    #[inline]
    pub fn serializable(&self) -> &Serializable {
        &self.serializable
    }

    #[inline]
    pub fn notifier(&self) -> &Notifier {
        &self.notifier
    }

    /// Says which database the session's locks, notifications and changes belong to.
    pub fn set_database(&self, database: Oid) {
        self.database.set(database);
        self.locks.set_database(database);
        self.notifier.set_database(database);
    }

    pub fn slru_session(&self) -> &SlruSession {
        &self.slru
    }

    #[inline]
    fn seat(&self) -> &Seat {
        self.manager.seat(self.seat)
    }

    /// Starts a READ COMMITTED transaction.
    #[inline]
    pub fn begin(&self) {
        debug_assert!(self.top.get().is_none());
        self.mode.set(Mode::default());
        self.has_snapshot.set(false);
    }

    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode.get()
    }

    /// The isolation level may change only until [`has_snapshot`](Self::has_snapshot).
    #[inline]
    pub fn set_mode(&self, mode: Mode) {
        self.mode.set(mode);
    }

    pub fn has_snapshot(&self) -> bool {
        self.has_snapshot.get()
    }

    /// A statement's snapshot: a new one under READ COMMITTED, else the transaction's.
    #[inline]
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.has_snapshot.set(true);
        if self.mode().isolation == Isolation::ReadCommitted {
            return self.latest_snapshot();
        }
        let moment = match &mut *self.fixed_moment.borrow_mut() {
            Some(moment) => moment.clone(),
            none => none.insert(self.first_moment()?).clone(),
        };
        Ok(Snapshot { moment, command: self.command.get() })
    }

    fn first_moment(&self) -> Result<Arc<Moment>> {
        match self.mode() {
            Mode { isolation: Isolation::Serializable, read_only, deferrable } => {
                self.serializable.begin(read_only, deferrable, || self.now())
            }
            _ => self.now(),
        }
    }

    /// The snapshot that the running statement took, for a function that it calls.
    pub fn statement_snapshot(&self) -> Result<Snapshot> {
        let in_use =
            self.moments.borrow().iter().rfind(|moment| Arc::strong_count(moment) > 1).cloned();
        match in_use.filter(|_| self.mode().isolation == Isolation::ReadCommitted) {
            Some(moment) => Ok(Snapshot { moment, command: self.command.get() }),
            None => self.snapshot(),
        }
    }

    /// A snapshot of this moment, whatever the isolation level, which it does not fix.
    #[inline]
    pub fn latest_snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot { moment: self.now()?, command: self.command.get() })
    }

    fn now(&self) -> Result<Arc<Moment>> {
        let (running, advertised) = (&self.manager.running, &self.seat().xmin);
        let mut moments = self.moments.borrow_mut();
        if let Some(newest) = moments.last()
            && running.advertise(newest.version, newest.xmin, advertised)
        {
            return Ok(newest.clone());
        }
        if moments.last().is_none_or(|newest| Arc::strong_count(newest) > 1) {
            moments.retain(|moment| Arc::strong_count(moment) > 1);
            let charge = Charge::new(&self.account);
            moments.push(Arc::new(Moment {
                version: 1,
                xmin: 0,
                xmax: 0,
                running: Vec::new(),
                charge,
            }))?;
        }
        // Advertising the old xmin just now may have held the horizon back for nothing.
        advertised.store(oldest_in_use(&moments), Ordering::Release);
        let newest = moments.last_mut().expect("one was just added");
        let moment = Arc::get_mut(newest).expect("it is not in use");
        (moment.version, moment.xmax) = running.snapshot(&mut moment.running, advertised);
        moment.xmin = moment.running.first().copied().unwrap_or(moment.xmax);
        // The connection limit bounds what is allocated ahead of this charge.
        moment.charge.resize(size_of::<Moment>() + moment.running.capacity() * 8)?;
        Ok(newest.clone())
    }

    /// Lets go of the rows that only dropped snapshots could see.
    #[inline]
    pub fn end_statement(&self) {
        self.seat().xmin.store(oldest_in_use(&self.moments.borrow()), Ordering::Release);
    }

    /// Makes what the transaction has written so far visible to its later snapshots.
    #[inline]
    pub fn advance_command(&self) -> Result<()> {
        if self.command_used.get() {
            let too_many = || {
                Error::new(
                    SqlState::PROGRAM_LIMIT_EXCEEDED,
                    "cannot have more than 2^32-1 commands in a transaction",
                )
            };
            self.command.set(CommandId(self.command.get().0.checked_add(1).ok_or_else(too_many)?));
            self.command_used.set(false);
        }
        Ok(())
    }

    fn assign(&self, top: bool) -> Result<u64> {
        let running = self.manager.running.lock();
        self.manager.counters.cover(
            Counter::Transaction,
            self.manager.running.next() + 1,
            &self.manager.log,
        )?;
        Ok(running.assign(top))
    }

    /// The top-level transaction's id, assigned now if it has none.
    pub fn top_xid(&self) -> Result<Xid> {
        if let Some(top) = self.top.get() {
            return Ok(top);
        }
        let top = Xid::top(self.assign(true)?);
        self.locks.hold_transaction(top);
        self.top.set(Some(top));
        Ok(top)
    }

    #[inline]
    pub fn top_xid_if_assigned(&self) -> Option<Xid> {
        self.top.get()
    }

    /// The id for a write: the innermost savepoint's, or the transaction's. Not under a latch.
    #[inline]
    pub fn xid_for_write(&self) -> Result<Xid> {
        self.command_used.set(true);
        self.current.get().map_or_else(|| self.assign_current(), Ok)
    }

    fn assign_current(&self) -> Result<Xid> {
        let mut xid = self.top_xid()?;
        if let Some(level) = self.levels.borrow_mut().last_mut() {
            let mut subs = self.subs.borrow_mut();
            subs.reserve()?;
            let number = self.assign(false)?;
            self.manager.parents.update(&self.slru, number, Lsn::ZERO, |_| xid.number())?;
            subs.push(number)?;
            xid = Xid::sub(number);
            *level = Level { xid: Some(xid), ..Level::from_words(*level) }.to_words();
        }
        self.current.set(Some(xid));
        Ok(xid)
    }

    /// Runs `read` with the writes of `leader`, another session's transaction that waits for it,
    /// counted as this one's. It must write nothing.
    pub fn read_for<T>(&self, leader: Option<Xid>, read: impl FnOnce() -> T) -> T {
        struct Borrowed<'a>(&'a Txn);
        impl Drop for Borrowed<'_> {
            fn drop(&mut self) {
                self.0.top.set(None);
                self.0.subs.borrow_mut().clear();
            }
        }
        assert!(self.top.replace(leader).is_none());
        let _borrowed = Borrowed(self);
        self.subs.borrow_mut().cover(leader.map_or(0..0, |top| top.number()..u64::MAX));
        read()
    }

    /// Says that a commit must wait for the log through `lsn`.
    #[inline]
    pub fn note_write(&self, lsn: Lsn) {
        self.wrote_through.set(lsn.max(self.wrote_through.get()));
    }

    pub fn savepoint_depth(&self) -> usize {
        self.levels.borrow().len()
    }

    pub fn begin_savepoint(&self) -> Result<()> {
        let (first_sub, changes) = (self.subs.borrow().end(), self.recorder.mark());
        self.levels.borrow_mut().push(Level { xid: None, first_sub, changes }.to_words())?;
        self.current.set(None);
        self.locks.begin_savepoint();
        self.notifier.begin_savepoint();
        Ok(())
    }

    /// With a savepoint's end half done, only recovery can say what stands.
    fn or_stop<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.manager.health.poison(error)).ok()
    }

    fn pop_level(&self) -> Level {
        let mut levels = self.levels.borrow_mut();
        let level = Level::from_words(*levels.last().expect("a savepoint is open"));
        self.or_stop(levels.pop());
        self.current.set(levels.last().and_then(|&outer| Level::from_words(outer).xid));
        level
    }

    /// Ends the innermost savepoint, keeping its work.
    pub fn release_savepoint(&self) {
        self.pop_level();
        self.or_stop(self.notifier.end_savepoint(true));
        self.locks.release_savepoint();
    }

    /// Ends the innermost savepoint, undoing its work. `before_unlock` runs while it has its locks.
    pub fn rollback_savepoint(&self, before_unlock: impl FnOnce()) {
        let _critical = self.manager.health.critical();
        let Level { first_sub, changes, .. } = self.pop_level();
        let wrote = self.subs.borrow().end() > first_sub;
        // Failing this, others would go on waiting for rows that this session believes it gave up.
        self.or_stop(self.abort_subs(first_sub));
        self.recorder.roll_back_to(changes);
        before_unlock();
        self.or_stop(self.notifier.end_savepoint(false));
        self.locks.rollback_savepoint();
        if wrote {
            self.locks.wake_transaction_waiters();
        }
    }

    fn abort_subs(&self, first: u64) -> Result<()> {
        let aborted = self.each_sub(first, &mut |number| self.mark_aborted(number));
        self.subs.borrow_mut().truncate(first);
        aborted
    }

    fn mark_aborted(&self, number: u64) -> Result<()> {
        self.manager.status.set(&self.slru, number, Status::Aborted, self.manager.counters.logged())
    }

    /// Commits, with every open savepoint. `before_unlock` runs once others can see the changes
    /// and before they can have the locks. After a failure, call [`abort`](Self::abort).
    #[inline]
    pub fn commit(&self, durability: Durability, before_unlock: impl FnOnce()) -> Result<()> {
        self.notifier.prepare_commit()?;
        self.serializable.prepare_commit()?;
        self.seal_changes()?;
        match self.top.get() {
            Some(top) => self.commit_writes(top, durability)?,
            None => self.await_disk(self.wrote_through.get(), durability)?,
        }
        self.finish(true, before_unlock);
        Ok(())
    }

    #[inline]
    fn await_disk(&self, lsn: Lsn, durability: Durability) -> Result<()> {
        if lsn == Lsn::ZERO {
            return Ok(());
        }
        if durability == Durability::Later {
            self.manager.last_lazy_commit.fetch_max(lsn.0, Ordering::AcqRel);
            return Ok(());
        }
        let _waiting = self.slru.waiter().report(plimsoll_base::WaitEvent::WalWrite);
        self.manager.log.flush_through(lsn)
    }

    fn commit_writes(&self, top: Xid, durability: Durability) -> Result<()> {
        let manager = &*self.manager;
        let _critical = manager.health.critical();
        let time = clock::timestamp();
        self.seat().commits.fetch_add(1, Ordering::SeqCst);
        let committed = record::append_commit(self, top.number(), time).and_then(|lsn| {
            self.await_disk(lsn, durability)?;
            let mut note = |number| manager.record_commit(&self.slru, number, time, lsn);
            self.each_sub(0, &mut note).and_then(|()| note(top.number()))
        });
        // With its record in the log, the transaction can no longer be undone: recovery decides.
        let committed = committed.map_err(|error| manager.health.poison(error));
        self.seat().commits.fetch_add(1, Ordering::Release);
        committed
    }

    /// Undoes the transaction. `before_unlock` runs while it still has its locks.
    pub fn abort(&self, before_unlock: impl FnOnce()) {
        if let Some(top) = self.top.get() {
            // Nothing is lost if these fail: an id that has not committed and is not running has
            // aborted.
            _ = record::append_abort(&self.manager.log, top.number())
                .and_then(|_| self.abort_subs(0))
                .and_then(|()| self.mark_aborted(top.number()));
        }
        self.finish(false, before_unlock);
    }

    #[inline]
    fn finish(&self, committed: bool, before_unlock: impl FnOnce()) {
        let _critical = self.manager.health.critical();
        if let Some(top) = self.top.take() {
            self.manager.running.lock().remove(top.number());
            self.subs.borrow_mut().clear();
            self.recorder.end();
        }
        self.current.set(None);
        self.command.take();
        self.command_used.set(false);
        self.wrote_through.take();
        self.levels.borrow_mut().clear();
        self.has_snapshot.set(false);
        self.fixed_moment.take();
        self.serializable.end(committed);
        before_unlock();
        // Listeners that were left connected would take the silence to mean that nothing changed.
        if let Err(error) = self.notifier.end(committed) {
            self.manager.health.poison(error);
        }
        // A snapshot that outlives its transaction must not hold the next one's xmin back.
        self.moments.borrow_mut().retain(|moment| Arc::strong_count(moment) == 1);
        self.seat().xmin.store(NO_XMIN, Ordering::Release);
        self.locks.end_transaction();
    }
}

/// T7.
#[inline]
fn oldest_in_use(moments: &[Arc<Moment>]) -> u64 {
    moments
        .iter()
        .find(|moment| Arc::strong_count(moment) > 1)
        .map_or(NO_XMIN, |moment| moment.xmin)
}

impl Drop for Txn {
    fn drop(&mut self) {
        self.abort(|| ());
        self.manager.leave_seat(self.seat);
    }
}
