//! The budget's rules, and the audit of its containers.

use std::sync::{Arc, Mutex};

use plimsoll_base::SqlState;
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
