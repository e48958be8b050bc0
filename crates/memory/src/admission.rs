//! Who may start work that needs much memory, and who must wait.
//!
//! There are two queues. A statement whose operators may spill reserves a minimum for all of them
//! at once, out of a share that growth cannot take. A very long statement or message reserves what
//! reading and planning it may need. Everything else runs in its session's allowance and never
//! comes here.
//!
//! # Invariants
//! - M5: a session that holds a reservation never waits for another.
//! - M6: each queue is first come, first served, except that sessions which hold locks go first.
//! - M7: a request too large for its share is cut to that share, and so runs alone.
//! - M8: a session that an admitted one waits for does not wait for memory: it runs unreserved.
//!
//! # Lock order
//! The queues' mutex is a leaf.

use std::sync::Arc;

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::Ordering;
use plimsoll_base::{Error, Result, SessionId, SqlState, WaitEvent, Waiter};

use crate::{Account, Budget, ByteSize, Consumer};

/// How often the first in a queue looks for memory that came free without anybody leaving.
const RECHECK: Duration = Duration::from_millis(20);

/// What a statement asks for before it starts.
#[derive(Clone, Copy, Debug)]
pub enum Demand {
    /// The minimum for this many sorts, hash tables and spools.
    Operators(usize),
    /// This many bytes, which cannot spill.
    Bytes(usize),
}

impl Demand {
    fn consumer(self) -> Consumer {
        match self {
            Self::Operators(_) => Consumer::Grants,
            Self::Bytes(_) => Consumer::Sessions,
        }
    }

    /// M7.
    fn bytes(self, budget: &Budget) -> usize {
        match self {
            Self::Operators(count) => count.saturating_mul(budget.operator_minimum()),
            Self::Bytes(bytes) => bytes,
        }
        .min(self.capacity(budget))
    }

    fn capacity(self, budget: &Budget) -> usize {
        match self {
            Self::Operators(_) => budget.share_of_minimums(),
            Self::Bytes(_) => budget.flexible() / 2,
        }
    }
}

/// A session that asks, as the lock manager knows it.
pub trait Applicant {
    fn waiter(&self) -> &Arc<Waiter>;
    /// Whether it holds anything that others' everyday work could wait for.
    fn holds_locks(&self) -> bool;
    /// How long it waits before it looks for a deadlock.
    fn deadlock_timeout(&self) -> Duration;
    /// Whether any of `sessions` waits for it, directly or through others.
    fn blocks_any(&self, sessions: &[SessionId]) -> bool;
}

struct Ticket {
    waiter: Arc<Waiter>,
    consumer: Consumer,
    bytes: usize,
    holds_locks: bool,
}

#[derive(Default)]
pub(crate) struct Queues {
    admitted: Vec<Ticket>,
    /// Both queues, interleaved.
    waiting: Vec<Ticket>,
}

impl Queues {
    fn first(&self, consumer: Consumer) -> Option<&Ticket> {
        self.waiting.iter().find(|ticket| ticket.consumer == consumer)
    }

    pub fn waiting_bytes(&self, consumer: Consumer) -> usize {
        bytes_of(&self.waiting, consumer)
    }

    fn take_ticket(&mut self, waiter: &Arc<Waiter>) -> Option<Ticket> {
        let place = self.waiting.iter().position(|ticket| Arc::ptr_eq(&ticket.waiter, waiter))?;
        Some(self.waiting.remove(place))
    }

    fn has_room(&self, budget: &Budget, demand: Demand, bytes: usize) -> bool {
        let reserved = bytes_of(&self.admitted, demand.consumer());
        let fits = reserved == 0 || reserved + bytes <= demand.capacity(budget);
        match demand {
            Demand::Operators(_) => fits,
            // What admitted operators hold will come back; what others hold may never.
            Demand::Bytes(_) => {
                let held = budget.held_by(Consumer::Grants);
                let operators_leave_room = bytes_of(&self.admitted, Consumer::Grants) == 0
                    || held <= budget.share_of_minimums()
                    || held + reserved + bytes <= budget.share_of_growth();
                fits && operators_leave_room
            }
        }
    }

    /// Keeps grants out of what long statements have reserved, and of what the next one wants.
    fn make_room(&self, budget: &Budget) {
        let next = self.first(Consumer::Sessions).map_or(0, |ticket| ticket.bytes);
        budget
            .awaited
            .store(bytes_of(&self.admitted, Consumer::Sessions) + next, Ordering::Relaxed);
    }

    /// Lets the first in each queue look again.
    fn changed(&self, budget: &Budget) {
        self.make_room(budget);
        for consumer in [Consumer::Grants, Consumer::Sessions] {
            self.first(consumer).inspect(|ticket| ticket.waiter.wake());
        }
    }
}

fn bytes_of(tickets: &[Ticket], consumer: Consumer) -> usize {
    tickets.iter().filter(|ticket| ticket.consumer == consumer).map(|ticket| ticket.bytes).sum()
}

/// A reservation, or a place in a queue on the way to one.
#[must_use = "dropping an admission gives up its reservation"]
pub struct Admission {
    account: Account,
    waiter: Arc<Waiter>,
}

impl Account {
    /// Waits until `demand` can be met. `None` means "go on without a reservation" (M5, M8).
    pub fn admit(&self, demand: Demand, applicant: &dyn Applicant) -> Result<Option<Admission>> {
        if self.0.admitted.swap(true, Ordering::Relaxed) {
            return Ok(None);
        }
        let (budget, waiter, consumer) = (self.budget(), applicant.waiter(), demand.consumer());
        let admission = Admission { account: self.clone(), waiter: waiter.clone() };
        let (bytes, holds_locks) = (demand.bytes(budget), applicant.holds_locks());
        let (patience, timeout) = (applicant.deadlock_timeout(), self.0.wait_timeout());
        let (mut waiting_since, mut next_check) = (None, patience);

        let mut queues = budget.queues.lock();
        let ahead = queues.waiting.partition_point(|other| other.holds_locks || !holds_locks);
        queues
            .waiting
            .insert(ahead, Ticket { waiter: waiter.clone(), consumer, bytes, holds_locks });
        loop {
            let is_first =
                queues.first(consumer).is_some_and(|first| Arc::ptr_eq(&first.waiter, waiter));
            if is_first && queues.has_room(budget, demand, bytes) {
                break;
            }
            if is_first && consumer == Consumer::Sessions {
                queues.make_room(budget);
            }
            let holders: Vec<_> =
                queues.admitted.iter().map(|held| held.waiter.session()).collect();
            drop(queues);

            let now = clock::now();
            let start = *waiting_since.get_or_insert(now);
            if timeout.is_some_and(|timeout| now - start >= timeout) {
                return Err(timed_out(budget, consumer, bytes));
            }
            // Lock waits that close a cycle later cannot see this one, so it keeps looking.
            if now - start >= next_check {
                if applicant.blocks_any(&holders) {
                    return Ok(None);
                }
                next_check = now - start + patience;
            }
            let pauses = [Some(next_check), timeout, is_first.then(|| now - start + RECHECK)];
            let until = pauses.into_iter().flatten().min().map(|pause| start + pause);
            waiter.sleep(WaitEvent::MemoryGrant, until)?;
            queues = budget.queues.lock();
        }
        let ticket = queues.take_ticket(waiter);
        queues.admitted.extend(ticket);
        queues.changed(budget);
        drop(queues);
        match demand {
            Demand::Operators(count) => {
                self.0.operator_minimum.store(bytes / count.max(1), Ordering::Relaxed);
            }
            Demand::Bytes(_) => self.0.has_turn.store(true, Ordering::Relaxed),
        }
        Ok(Some(admission))
    }
}

#[cold]
pub(crate) fn timed_out(budget: &Budget, consumer: Consumer, bytes: usize) -> Error {
    Error::new(SqlState::QUERY_CANCELED, "canceling statement due to memory wait timeout")
        .detail(format!(
            "It waited for {} for \"{}\" within the memory limit of {}.",
            ByteSize(bytes),
            consumer.name(),
            ByteSize(budget.limit()),
        ))
        .hint("Run fewer large statements at once, or raise \"memory_wait_timeout\" or \"memory_limit\".")
}

impl Drop for Admission {
    fn drop(&mut self) {
        let (ledger, budget) = (&self.account.0, self.account.budget());
        ledger.operator_minimum.store(0, Ordering::Relaxed);
        ledger.has_turn.store(false, Ordering::Relaxed);
        ledger.admitted.store(false, Ordering::Relaxed);
        let mut queues = budget.queues.lock();
        queues.take_ticket(&self.waiter);
        queues.admitted.retain(|ticket| !Arc::ptr_eq(&ticket.waiter, &self.waiter));
        queues.changed(budget);
    }
}
