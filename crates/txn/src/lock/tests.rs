use std::sync::Arc;
use std::thread::{self, JoinHandle};

use plimsoll_base::clock::Duration;
use plimsoll_base::sync::{AtomicBool, AtomicI64, Ordering};
use plimsoll_base::{Interrupt, Oid, Result, SessionId, SqlState, Waiter, Xid};
use plimsoll_memory::{Account, Budget, Consumer, MB};

use super::LockMode::*;
use super::LockScope::{Session, Transaction};
use super::*;

const A: LockTag = LockTag::Relation(Oid(20_001));
const B: LockTag = LockTag::Relation(Oid(20_002));
const NEVER: Duration = Duration::from_secs(3600);

struct World {
    manager: Arc<LockManager>,
    account: Account,
}

impl World {
    fn new() -> Self {
        let budget = Budget::new(4 * MB);
        let account = Account::new(&budget, Consumer::Sessions);
        Self { manager: LockManager::new(&budget), account }
    }

    /// A session that looks for deadlocks only if told to.
    fn session(&self, id: i32) -> Locker {
        let waiter = Arc::new(Waiter::new(SessionId(id)));
        let locker = self.manager.locker(waiter, &self.account).unwrap();
        locker.set_database(Oid(5));
        locker.set_timeouts(NEVER, None);
        locker
    }

    fn blockers(&self, id: i32) -> Vec<i32> {
        self.manager.blockers(SessionId(id)).iter().map(|session| session.0).collect()
    }

    /// Returns once session `id` is blocked in `work`. When that ends, so does the session.
    fn block(
        &self,
        id: i32,
        locker: Locker,
        work: impl FnOnce(&Locker) -> Result<()> + Send + 'static,
    ) -> JoinHandle<Result<()>> {
        let thread = thread::spawn(move || work(&locker));
        while self.blockers(id).is_empty() {
            assert!(!thread.is_finished(), "session {id} did not block");
            thread::yield_now();
        }
        thread
    }
}

fn wants(tag: LockTag, mode: LockMode) -> impl FnOnce(&Locker) -> Result<()> {
    move |locker| locker.lock(tag, mode, Transaction)
}

#[test]
fn modes_conflict_as_documented() {
    let table = [
        ".......X", "......XX", "....XXXX", "...XXXXX", "..XX.XXX", "..XXXXXX", ".XXXXXXX",
        "XXXXXXXX",
    ];
    let world = World::new();
    let (first, second) = (world.session(1), world.session(2));
    for (held, row) in LockMode::ALL.into_iter().zip(table) {
        for (wanted, mark) in LockMode::ALL.into_iter().zip(row.chars()) {
            first.lock(A, held, Transaction).unwrap();
            assert_eq!(second.try_lock(A, wanted, Transaction).unwrap(), mark == '.');
            second.end_transaction();
            assert!(first.try_lock(A, wanted, Transaction).unwrap(), "{held:?} {wanted:?}");
            first.end_transaction();
        }
    }
    assert!(world.manager.list().unwrap().is_empty());
    first.lock(A, RowExclusive, Transaction).unwrap();
    assert!(world.manager.list().unwrap()[0].fast_path);
}

#[test]
fn a_savepoint_releases_only_what_it_took() {
    let locker = World::new().session(1);
    locker.lock(A, AccessShare, Transaction).unwrap();
    locker.begin_savepoint();
    locker.lock(A, AccessShare, Transaction).unwrap();
    locker.lock(B, Share, Session).unwrap();
    locker.begin_savepoint();
    locker.lock(A, Exclusive, Transaction).unwrap();
    locker.release_savepoint();
    locker.begin_savepoint();
    locker.rollback_savepoint();
    assert!(locker.holds(A, Exclusive));
    locker.rollback_savepoint();
    assert!(locker.holds(A, AccessShare) && !locker.holds(A, Exclusive));
    locker.end_transaction();
    assert!(!locker.holds(A, AccessShare));
    assert!(!locker.unlock(B, Share, Transaction));
    assert!(locker.unlock(B, Share, Session) && !locker.holds(B, Share));
}

#[test]
fn locks_are_charged_and_savepoints_are_free() {
    let world = World::new();
    let locker = world.session(1);
    let idle = world.account.charged();
    for _ in 0..10_000 {
        locker.begin_savepoint();
        locker.lock(A, RowExclusive, Transaction).unwrap();
    }
    assert_eq!(world.account.charged(), idle);
    let advisory = |key| LockTag::Advisory { database: Oid(5), key: AdvisoryKey::Single(key) };
    let error = (0..).find_map(|key| locker.lock(advisory(key), Exclusive, Session).err());
    assert_eq!(error.unwrap().state, SqlState::OUT_OF_MEMORY);
    locker.unlock_all_advisory();
    assert_eq!(world.account.charged(), idle);
    assert!(locker.holds(A, RowExclusive));
}

#[test]
fn a_queue_is_fair_except_to_those_it_waits_for() {
    let world = World::new();
    let reader = world.session(1);
    reader.lock(A, AccessShare, Transaction).unwrap();
    let writer = world.block(2, world.session(2), wants(A, AccessExclusive));
    let late = world.block(3, world.session(3), wants(A, AccessShare));
    assert_eq!((world.blockers(2), world.blockers(3)), (vec![1], vec![2]));
    assert!(reader.try_lock(A, RowExclusive, Transaction).unwrap());
    reader.end_transaction();
    writer.join().unwrap().unwrap();
    late.join().unwrap().unwrap();
}

#[test]
fn giving_up_lets_those_behind_in() {
    let world = World::new();
    let reader = world.session(1);
    reader.lock(A, AccessShare, Transaction).unwrap();
    let waiter = Arc::new(Waiter::new(SessionId(2)));
    let locker = world.manager.locker(waiter.clone(), &world.account).unwrap();
    let writer = world.block(2, locker, wants(A, AccessExclusive));
    let late = world.block(3, world.session(3), wants(A, AccessShare));
    waiter.interrupt(Interrupt::Cancel);
    assert_eq!(writer.join().unwrap().unwrap_err().state, SqlState::QUERY_CANCELED);
    late.join().unwrap().unwrap();

    let hasty = world.session(4);
    hasty.set_timeouts(NEVER, Some(Duration::from_millis(1)));
    let error = hasty.lock(A, AccessExclusive, Transaction).unwrap_err();
    assert_eq!(error.message, "canceling statement due to lock timeout");
    assert_eq!(world.manager.list().unwrap().len(), 1);
}

#[test]
fn two_upgrades_deadlock_without_waiting() {
    let world = World::new();
    let (first, second) = (world.session(1), world.session(2));
    first.lock(A, Share, Transaction).unwrap();
    second.lock(A, Share, Transaction).unwrap();
    let first = world.block(1, first, wants(A, Exclusive));
    assert_eq!(second.lock(A, Exclusive, Transaction).unwrap_err().message, "deadlock detected");
    second.end_transaction();
    first.join().unwrap().unwrap();
}

#[test]
fn a_cycle_through_a_transaction_fails_the_session_that_finds_it() {
    let world = World::new();
    let (first, second) = (world.session(1), world.session(2));
    first.hold_transaction(Xid::top(7));
    second.lock(A, Share, Transaction).unwrap();
    let first = world.block(1, first, wants(A, RowExclusive));
    second.set_timeouts(Duration::ZERO, None);
    let error = second.wait_for_transaction(Xid::top(7), Xid::sub(8), &|| Ok(false)).unwrap_err();
    assert_eq!(
        error.detail.as_deref().unwrap(),
        "Process 2 waits for ShareLock on transaction 8; blocked by process 1.\n\
         Process 1 waits for RowExclusiveLock on relation 20001 of database 5; \
         blocked by process 2."
    );
    second.end_transaction();
    first.join().unwrap().unwrap();
    assert!(world.manager.list().unwrap().is_empty());
}

#[test]
fn a_soft_cycle_is_undone_by_reordering() {
    let world = World::new();
    let (first, third) = (world.session(1), world.session(3));
    first.lock(A, AccessShare, Transaction).unwrap();
    third.lock(B, Exclusive, Transaction).unwrap();
    let second = world.block(2, world.session(2), wants(A, AccessExclusive));
    let third = world.block(3, third, wants(A, AccessShare));
    first.set_timeouts(Duration::ZERO, None);
    first.lock(B, Exclusive, Transaction).unwrap();
    third.join().unwrap().unwrap();
    assert_eq!(world.blockers(2), [1]);
    first.end_transaction();
    second.join().unwrap().unwrap();
}

#[test]
fn a_woken_waiter_waits_again_until_it_is_done() {
    let world = World::new();
    let (holder, done) = (world.session(1), Arc::new(AtomicBool::new(false)));
    holder.hold_transaction(Xid::top(7));
    let seen = done.clone();
    let waiter = world.block(2, world.session(2), move |locker| {
        locker.wait_for_transaction(Xid::top(7), Xid::sub(9), &|| Ok(seen.load(Ordering::SeqCst)))
    });
    holder.wake_transaction_waiters();
    while world.blockers(2).is_empty() {
        assert!(!waiter.is_finished());
        thread::yield_now();
    }
    done.store(true, Ordering::SeqCst);
    holder.wake_transaction_waiters();
    assert!(world.blockers(2).is_empty());
    waiter.join().unwrap().unwrap();
}

#[test]
fn random_sessions_exclude_each_other_and_never_hang() {
    let world = World::new();
    // Positive: that many writers of rows. Negative: one session has the table to itself.
    let users: [AtomicI64; 3] = Default::default();
    thread::scope(|scope| {
        for id in 0..6 {
            let (locker, users) = (world.session(id), &users);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(id as u64);
                locker.set_timeouts(Duration::from_micros(200), None);
                for _ in 0..400 {
                    let first = random.usize(..3);
                    let mut taken = Vec::new();
                    for table in [first, (first + random.usize(1..3)) % 3] {
                        let (mode, weight) =
                            if random.u8(..4) == 0 { (Exclusive, -100) } else { (RowExclusive, 1) };
                        let tag = LockTag::Relation(Oid(table as u32));
                        if let Err(error) = locker.lock(tag, mode, Transaction) {
                            assert_eq!(error.state, SqlState::DEADLOCK_DETECTED);
                            break;
                        }
                        let others = users[table].fetch_add(weight, Ordering::SeqCst);
                        assert!(others == 0 || (others > 0 && weight > 0));
                        taken.push((table, weight));
                        thread::yield_now();
                    }
                    for (table, weight) in taken {
                        users[table].fetch_sub(weight, Ordering::SeqCst);
                    }
                    locker.end_transaction();
                }
            });
        }
    });
    assert!(world.manager.list().unwrap().is_empty());
}
