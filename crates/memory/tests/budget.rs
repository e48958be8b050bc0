//! The budget's rules, and the audit of its containers.

use std::sync::{Arc, Mutex};

use plimsoll_base::clock::Duration;
use plimsoll_base::{Interrupt, SessionId, SqlState, WaitEvent, Waiter};
use plimsoll_memory::audit::CountingAllocator;
use plimsoll_memory::*;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

struct Cache(Mutex<Charge>);

impl Reclaim for Cache {
    fn reclaim(&self, bytes: usize) -> usize {
        let mut charge = self.0.lock().unwrap();
        let freed = bytes.next_multiple_of(MB).min(charge.bytes());
        charge.shrink(freed);
        freed
    }
}

#[test]
fn a_cache_takes_what_is_idle_and_gives_it_back() {
    let budget = Budget::new(32 * MB);
    let cache = Arc::new(Cache(Mutex::new(Charge::new(&Account::new(&budget, Consumer::Pool)))));
    budget.add_cache(Arc::downgrade(&cache) as _);
    while cache.0.lock().unwrap().grow_if_idle(MB) {}
    assert_eq!(budget.held_by(Consumer::Pool), 31 * MB);

    let session = Account::new(&budget, Consumer::Sessions);
    assert_eq!(session.charge(33 * MB).unwrap_err().state, SqlState::OUT_OF_MEMORY);
    assert_eq!(budget.held_by(Consumer::Pool), 31 * MB, "a hopeless request evicts nothing");
    let charge = session.charge(20 * MB).unwrap();
    assert_eq!(budget.held_by(Consumer::Pool), 12 * MB);
    drop(charge);
    assert_eq!(budget.used(), 12 * MB);
}

#[test]
fn a_small_statement_stays_within_its_allowance() {
    let budget = Budget::new(32 * MB);
    let session = Account::with_allowance(&budget, Consumer::Sessions, 64 * KB).unwrap();
    let charge = session.charge(60 * KB).unwrap();
    assert_eq!((budget.used(), session.charged()), (64 * KB, 60 * KB));
    drop((session, charge));
    assert_eq!(budget.used(), 0);
}

#[test]
fn grants_stop_at_their_ceiling_and_leave_room_for_sessions() {
    let session = Account::standalone(32 * MB);
    let mut capped = Grant::new(&session, Some(MB));
    assert!(capped.try_grow(MB) && !capped.try_grow(1));
    let mut greedy = Grant::new(&session, None);
    while greedy.try_grow(MB) {}
    assert_eq!(greedy.bytes(), 23 * MB);
    assert!(session.charge(8 * MB).is_ok());
}

#[test]
fn deep_recursion_is_charged_and_then_refused() {
    fn descend(account: &Account) -> plimsoll_base::Result<usize> {
        account.check_stack()?;
        let frame = std::hint::black_box([1u8; 512]);
        Ok(descend(account)? + usize::from(frame[0]))
    }
    let session = Account::standalone(32 * MB);
    session.mark_stack();
    assert_eq!(descend(&session).unwrap_err().state, SqlState::STATEMENT_TOO_COMPLEX);
    assert!(session.charged() > 900 * KB);
    session.release_stack();
    assert_eq!(session.charged() == 0, cfg!(target_os = "linux"));
    assert_eq!(descend(&session).unwrap_err().state, SqlState::STATEMENT_TOO_COMPLEX);
}

#[test]
fn a_mapped_array_forgets_what_it_gave_back() {
    let mut array = Mapped::<u64>::reserve(MB).unwrap();
    array.set_len(MB);
    array.fill(7);
    array.set_len(0);
    array.set_len(MB);
    assert!(array.iter().all(|&word| word == 0));
}

#[test]
fn containers_pass_the_audit_and_a_plain_vec_fails_it() {
    let session = Account::standalone(32 * MB);
    let honest = ALLOCATOR.uncharged_peak(session.budget(), || {
        let mut buffer = Buffer::new(&session);
        while buffer.extend_from_slice(&[0; 1000]).is_ok() {}
        assert!(buffer.len() > 12 * MB);
        drop(buffer);
        let mut arena = Arena::new(&session);
        for size in [1, 100, 5000, 3 * MB] {
            let mut total = 0;
            while let Ok(bytes) = arena.filled(size + 40, 0u8) {
                total += bytes.len();
            }
            assert!(total > 14 * MB, "only {total} bytes fit in pieces of {size}");
            arena.reset();
        }
    });
    assert!(honest < 256 * KB, "{honest} bytes were not charged");
    let dishonest =
        ALLOCATOR.uncharged_peak(session.budget(), || drop(std::hint::black_box(vec![1u8; MB])));
    assert!(dishonest > MB / 2);
}

fn greedy(session: &Account) -> Grant {
    let mut grant = Grant::new(session, None);
    while grant.try_grow(64 * KB) {}
    grant
}

#[test]
fn a_lone_grant_takes_all_and_then_makes_way() {
    let budget = Budget::new(64 * MB);
    let [first, second] = [1, 2].map(|id| Client::new(&budget, id));
    let mut early = greedy(&first.account);
    assert!(early.bytes() > 47 * MB && !early.is_over_share());

    let _admission = second.admit(Demand::Operators(1)).unwrap();
    let mut late = greedy(&second.account);
    assert_eq!(late.bytes(), 256 * KB, "growth cannot take the minimums");
    assert!(early.is_over_share());
    early.shrink(early.bytes() - MB);
    while early.try_grow(MB) | late.try_grow(MB) {}
    assert_eq!([early.bytes() / MB, late.bytes() / MB], [24, 23]);
    drop((early, late));
    assert_eq!((budget.fair_share(), budget.usage(Consumer::Grants).peak / MB), (48 * MB, 48));
}

#[test]
fn a_lowered_limit_shrinks_caches_at_once_and_fails_no_small_work() {
    let budget = Budget::new(128 * MB);
    let cache = Arc::new(Cache(Mutex::new(Charge::new(&Account::new(&budget, Consumer::Pool)))));
    budget.add_cache(Arc::downgrade(&cache) as _);
    let session = Account::new(&budget, Consumer::Sessions);
    let sort = greedy(&session);
    while cache.0.lock().unwrap().grow_if_idle(MB) {}

    budget.set_limit(32 * MB).unwrap();
    assert_eq!(budget.usage(Consumer::Pool).spilled, 28 * MB as u64);
    assert_eq!(budget.held_by(Consumer::Pool), 0);
    assert!(sort.is_over_share() && session.charge(100 * KB).is_ok());
    drop(sort);
    let most = session.charge(32 * MB).unwrap();
    assert!(session.charge(KB).is_err());
    drop(most);

    assert_eq!(budget.set_limit(129 * MB).unwrap_err().state, SqlState::INVALID_PARAMETER_VALUE);
    budget.set_limit(128 * MB).unwrap();
    assert!(session.charge(100 * MB).is_ok());
}

#[test]
fn a_crowded_charge_ends_at_the_timeout_and_an_optional_one_leaves_a_cancel_pending() {
    let budget = Budget::new(64 * MB);
    let mut hoard = Charge::new(&Account::new(&budget, Consumer::Sessions));
    for step in [MB, 16 << 10] {
        while hoard.grow(step).is_ok() {}
    }
    let Client { account, waiter, .. } = Client::new(&budget, 1);
    account.wait_when_crowded(&waiter);
    waiter.interrupt(Interrupt::Cancel);
    assert!(!account.if_at_hand(|| account.charge(MB).map(drop)));
    assert_eq!(waiter.check().unwrap_err().state, SqlState::QUERY_CANCELED);

    account.set_wait_timeout(Some(Duration::from_millis(1)));
    let error = account.charge(MB).map(drop).unwrap_err();
    assert_eq!(error.message, "canceling statement due to memory wait timeout");
}

struct Client {
    account: Account,
    waiter: Arc<Waiter>,
    holds_locks: bool,
}

impl Applicant for Client {
    fn waiter(&self) -> &Arc<Waiter> {
        &self.waiter
    }

    fn holds_locks(&self) -> bool {
        self.holds_locks
    }

    fn deadlock_timeout(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn blocks_any(&self, _: &[SessionId]) -> bool {
        false
    }
}

impl Client {
    fn new(budget: &Arc<Budget>, id: i32) -> Self {
        let (account, waiter) =
            (Account::new(budget, Consumer::Sessions), Waiter::new(SessionId(id)));
        Self { account, waiter: Arc::new(waiter), holds_locks: false }
    }

    fn admit(&self, demand: Demand) -> plimsoll_base::Result<Option<Admission>> {
        self.account.admit(demand, self)
    }

    fn await_queued(&self) {
        while self.waiter.event() != Some(WaitEvent::MemoryGrant) {
            std::thread::yield_now();
        }
    }
}

#[test]
fn the_queue_is_in_order_of_arrival_with_lock_holders_first() {
    const ALL: Demand = Demand::Operators(1000);
    let budget = Budget::new(64 * MB);
    let clients =
        [1, 2, 3, 4, 5].map(|id| Client { holds_locks: id == 5, ..Client::new(&budget, id) });
    let running = clients[0].admit(ALL).unwrap();
    assert!(running.is_some() && clients[0].admit(ALL).unwrap().is_none());
    let order = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for client in &clients[1..] {
            scope.spawn(|| {
                if let Ok(_admission) = client.admit(ALL) {
                    order.lock().unwrap().push(client.waiter.session().0);
                }
            });
            client.await_queued();
        }
        assert_eq!(budget.usage(Consumer::Grants).waiting, 4 * 8 * MB);
        clients[2].waiter.interrupt(Interrupt::Cancel);
        while clients[2].account.is_admitted() {
            std::thread::yield_now();
        }
        let hasty = Client::new(&budget, 6);
        hasty.account.set_wait_timeout(Some(Duration::from_millis(1)));
        assert_eq!(
            hasty.admit(Demand::Operators(1)).err().unwrap().state,
            SqlState::QUERY_CANCELED
        );
        drop(running);
    });
    assert_eq!(*order.lock().unwrap(), [5, 2, 4]);
}

#[test]
fn a_long_statement_waits_until_operators_have_made_room() {
    let budget = Budget::new(64 * MB);
    let [sorter, long] = [1, 2].map(|id| Client::new(&budget, id));
    let _admission = sorter.admit(Demand::Operators(1)).unwrap();
    let mut sort = greedy(&sorter.account);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _turn = long.admit(Demand::Bytes(30 * MB)).unwrap();
            drop(long.account.charge(30 * MB).unwrap());
        });
        long.await_queued();
        assert!(sort.is_over_share());
        sort.shrink(sort.bytes() - sort.ceiling());
    });
}

#[test]
fn of_two_requests_that_collide_only_the_greedy_one_fails() {
    let budget = Budget::new(32 * MB);
    let [(greedy, _), (modest, waiter)] = patient_sessions(&budget);
    let mut hoard = greedy.charge(27 * MB).unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| modest.charge(8 * MB).is_ok());
        while waiter.event().is_none() {
            std::thread::yield_now();
        }
        assert_eq!(hoard.grow(2 * MB).unwrap_err().state, SqlState::OUT_OF_MEMORY);
        drop(hoard);
        assert!(waiting.join().unwrap());
    });
}

fn patient_sessions<const N: usize>(
    budget: &Arc<Budget>,
) -> [(Account, Arc<plimsoll_base::Waiter>); N] {
    std::array::from_fn(|id| {
        let waiter = Arc::new(plimsoll_base::Waiter::new(plimsoll_base::SessionId(id as i32 + 1)));
        let account = Account::new(budget, Consumer::Sessions);
        account.wait_when_crowded(&waiter);
        (account, waiter)
    })
}

#[test]
fn freed_memory_goes_to_the_smallest_waiter_and_the_largest_ends_a_jam() {
    let budget = Budget::new(32 * MB);
    let [(large, _), (small, waiter), (third, _)] = patient_sessions(&budget);
    let (mut rest, mut growing) = (third.charge(20 * MB).unwrap(), large.charge(12 * MB).unwrap());
    std::thread::scope(|scope| {
        let served = scope.spawn(|| {
            let mut charge = small.charge(MB)?;
            charge.grow(MB)
        });
        while waiter.event().is_none() {
            std::thread::yield_now();
        }
        // The large one is awake and the small one asleep, and yet the megabyte is not the large
        // one's. Then each waits for the other.
        rest.shrink(MB);
        assert_eq!(growing.grow(MB).unwrap_err().state, SqlState::OUT_OF_MEMORY);
        drop(growing);
        served.join().unwrap().unwrap();
    });
}
