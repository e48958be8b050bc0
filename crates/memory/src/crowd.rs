//! Sessions that are short of memory in the middle of a statement, and wait for others to free it.
//!
//! # Invariants
//! - M9: memory that comes free goes to the smallest waiter that it would serve. A long statement
//!   that has had its turn counts as small.
//! - M10: when waiters hold what they all need, the largest gives up, and then the next.
//!
//! # Lock order
//! The crowd's mutex is a leaf.

use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::sync::{AtomicBool, Mutex, Ordering};
use plimsoll_base::{Result, SqlState, WaitEvent};

use crate::account::Ledger;
use crate::admission::timed_out;
use crate::{Budget, Consumer};

/// How long a modest request outlasts others' use of the memory, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(5);
/// A greedy one waits only for operators, and long enough for a stalled client's to be spooled.
const GREEDY_PATIENCE: Duration = Duration::from_secs(5);
/// How long the largest waiter may hold up a smaller one that nobody else can help.
const JAM: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
struct Claim {
    /// The address of its account.
    owner: usize,
    bytes: usize,
    /// What it would hold with `bytes`, as far as that counts against it. Less is better.
    size: usize,
    granted: usize,
    has_turn: bool,
    since: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Crowd {
    /// Best first.
    claims: Mutex<Vec<Claim>>,
    is_waiting: AtomicBool,
}

impl Crowd {
    /// Whether anybody waits. Until they go on, no grant grows.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
    }

    fn join(&self, claim: Claim) -> Place<'_> {
        let mut claims = self.claims.lock();
        let place = claims.partition_point(|other| other.size <= claim.size);
        claims.insert(place, claim);
        self.is_waiting.store(true, Ordering::Relaxed);
        Place { crowd: self, owner: claim.owner }
    }

    /// M9.
    fn must_yield(&self, claim: &Claim, free: usize) -> bool {
        let claims = self.claims.lock();
        let better = claims.iter().take_while(|other| other.size < claim.size);
        let left = better.fold(free, |left, other| left.checked_sub(other.bytes).unwrap_or(left));
        left < free && left < claim.bytes
    }

    /// M10.
    fn must_give_up(&self, claim: &Claim, budget: &Budget) -> bool {
        let claims = self.claims.lock();
        let [others @ .., largest] = &claims[..] else { return false };
        let is_being_read =
            budget.awaited.load(Ordering::Relaxed) > 0 && !claims.iter().any(|it| it.has_turn);
        if largest.owner != claim.owner || claim.size <= small(budget) || is_being_read {
            return false;
        }
        let stuck = claims.iter().map(|it| it.granted).sum();
        let coming = budget.unclaimed() + budget.held_by(Consumer::Grants).saturating_sub(stuck);
        let now = clock::now();
        others.iter().any(|it| it.bytes > coming && it.since.is_some_and(|at| now - at >= JAM))
    }
}

struct Place<'a> {
    crowd: &'a Crowd,
    owner: usize,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut claims = self.crowd.claims.lock();
        claims.retain(|claim| claim.owner != self.owner);
        self.crowd.is_waiting.store(!claims.is_empty(), Ordering::Relaxed);
    }
}

/// A statement of this size never gives way to end a jam.
fn small(budget: &Budget) -> usize {
    budget.flexible() / 8
}

impl Ledger {
    /// Repeats an `attempt` at `bytes` that others' use of the memory has made fail. Of two that
    /// collide, it is the greedy one, which wants more than half, that gives up.
    pub(crate) fn outlast_crowd(
        &self,
        bytes: usize,
        mut attempt: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let Some(waiter) = self.waiter.get() else { return attempt() };
        let (budget, granted) = (&*self.budget, self.granted.load(Ordering::Relaxed));
        let wanted = (self.held.load(Ordering::Relaxed) + granted).saturating_add(bytes);
        let has_turn = self.has_turn.load(Ordering::Relaxed);
        let is_modest = wanted <= budget.flexible() / 8 * if has_turn { 5 } else { 4 };
        let size = if has_turn && is_modest { wanted.min(small(budget)) } else { wanted };
        let owner = std::ptr::from_ref(self).addr();
        let mut claim = Claim { owner, bytes, size, granted, has_turn, since: None };
        let mut attempt = |claim: &Claim| {
            if !is_modest {
                budget.check_leaves_everyday_share(self.consumer, bytes)?;
            }
            if budget.crowd.is_waiting() && budget.crowd.must_yield(claim, budget.unclaimed()) {
                return Err(budget.exhausted(self.consumer, bytes));
            }
            attempt()
        };
        let is_crowded_out = |outcome: &Result<()>| {
            outcome.as_ref().is_err_and(|error| error.state == SqlState::OUT_OF_MEMORY)
                && (is_modest
                    || (wanted <= budget.flexible() && budget.held_by(Consumer::Grants) > granted))
        };
        let mut outcome = attempt(&claim);
        if !is_crowded_out(&outcome) || self.is_optional.load(Ordering::Relaxed) {
            return outcome;
        }
        // Even small ones can jam each other, and then too the largest must be the first to go.
        let share = size as f64 / budget.flexible().max(1) as f64;
        let patience =
            if is_modest { PATIENCE.mul_f64(1.0 - 1.5 * share) } else { GREEDY_PATIENCE };
        let since = *claim.since.insert(clock::now());
        let _place = budget.crowd.join(claim);
        while is_crowded_out(&outcome)
            && clock::now() < since + patience
            && !budget.crowd.must_give_up(&claim, budget)
        {
            if self.wait_timeout().is_some_and(|timeout| clock::now() >= since + timeout) {
                return Err(timed_out(budget, self.consumer, bytes));
            }
            outcome = waiter
                .sleep(WaitEvent::MemoryGrant, Some(clock::now() + RETRY))
                .and_then(|()| attempt(&claim));
        }
        outcome
    }
}
