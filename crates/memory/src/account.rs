//! One holder's share of the budget.
//!
//! An account draws on the budget in steps and keeps an allowance, so a small statement charges
//! and releases without touching anything that other sessions touch.

use std::sync::{Arc, OnceLock};

use plimsoll_base::clock::Duration;
use plimsoll_base::sync::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use plimsoll_base::{Error, Result, SqlState, Waiter};

use crate::{Budget, Consumer, KB, MB, process};

/// An account holds a whole number of these from the budget.
const STEP: usize = 16 * KB;

/// Stack that a statement may use before it is charged: a session pays for it when it connects.
const PREPAID_STACK: usize = 64 * KB;
/// Stack that a statement may use at all. Threads that run statements need about twice this.
const MAX_STACK: usize = MB;

/// A handle on an account. Clones share it, and it closes when the last charge on it is gone.
#[derive(Clone)]
pub struct Account(pub(crate) Arc<Ledger>);

pub(crate) struct Ledger {
    pub budget: Arc<Budget>,
    pub consumer: Consumer,
    /// What the account keeps from the budget even while unused.
    allowance: usize,
    /// Bytes held from the budget and not charged.
    spare: AtomicUsize,
    /// Bytes held from the budget.
    pub held: AtomicUsize,
    /// The address of the frame where the current statement began, or zero.
    stack_base: AtomicUsize,
    /// How deep the stack has been paid for.
    stack_paid: AtomicUsize,
    /// Bytes that the session's grants hold outside this account.
    pub granted: AtomicUsize,
    /// Whether the session has an admission, or is waiting for one.
    pub admitted: AtomicBool,
    /// Whether that admission is a long statement's turn, and has been given.
    pub has_turn: AtomicBool,
    /// What that admission has reserved for each operator.
    pub operator_minimum: AtomicUsize,
    /// Where its session sleeps, if it would rather wait for memory than fail.
    pub waiter: OnceLock<Arc<Waiter>>,
    /// Whether its session can do without what it is charging now, and so does not wait for it.
    pub is_optional: AtomicBool,
    /// The longest that it waits for memory, in microseconds. Zero is no limit.
    wait_timeout: AtomicU64,
}

#[inline(always)]
fn stack_address() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

impl Account {
    /// An account that holds only what is charged on it.
    pub fn new(budget: &Arc<Budget>, consumer: Consumer) -> Self {
        Self::open(budget, consumer, 0)
    }

    /// An account that holds at least `allowance` for as long as it is open.
    pub fn with_allowance(
        budget: &Arc<Budget>,
        consumer: Consumer,
        allowance: usize,
    ) -> Result<Self> {
        budget.take(consumer, allowance)?;
        Ok(Self::open(budget, consumer, allowance))
    }

    /// A session's account, which holds at least `allowance`. Here and later, a charge that fails
    /// only because others' statements hold the memory waits for them instead, so only the waiter's
    /// own thread may charge it.
    pub fn for_session(
        budget: &Arc<Budget>,
        allowance: usize,
        waiter: &Arc<Waiter>,
    ) -> Result<Self> {
        let (consumer, applicant) = (Consumer::Sessions, Self::new(budget, Consumer::Sessions));
        applicant.wait_when_crowded(waiter);
        applicant.0.outlast_crowd(allowance, || budget.take(consumer, allowance))?;
        let account = Self::open(budget, consumer, allowance);
        account.wait_when_crowded(waiter);
        Ok(account)
    }

    /// A session's account on a budget of its own: for tests and tools.
    pub fn standalone(limit: usize) -> Self {
        Self::new(&Budget::new(limit), Consumer::Sessions)
    }

    fn open(budget: &Arc<Budget>, consumer: Consumer, allowance: usize) -> Self {
        Self(Arc::new(Ledger {
            budget: budget.clone(),
            consumer,
            allowance,
            spare: AtomicUsize::new(allowance),
            held: AtomicUsize::new(allowance),
            stack_base: AtomicUsize::new(0),
            stack_paid: AtomicUsize::new(PREPAID_STACK),
            granted: AtomicUsize::new(0),
            admitted: AtomicBool::new(false),
            has_turn: AtomicBool::new(false),
            operator_minimum: AtomicUsize::new(0),
            waiter: OnceLock::new(),
            is_optional: AtomicBool::new(false),
            wait_timeout: AtomicU64::new(0),
        }))
    }

    pub fn budget(&self) -> &Arc<Budget> {
        &self.0.budget
    }

    /// From now on, a charge that fails only because others' statements hold the memory waits for
    /// them instead. Only the waiter's own thread may charge the account after this.
    pub fn wait_when_crowded(&self, waiter: &Arc<Waiter>) {
        self.0.waiter.get_or_init(|| waiter.clone());
    }

    /// The setting `memory_wait_timeout`.
    pub fn set_wait_timeout(&self, timeout: Option<Duration>) {
        let micros = timeout.map_or(0, |timeout| timeout.as_micros() as u64);
        self.0.wait_timeout.store(micros, Ordering::Relaxed);
    }

    /// Says whether `charge` succeeds without waiting. This is for memory that the caller can do
    /// without: one that ignored the error of a wait could lose a cancel request with it.
    #[inline]
    pub fn if_at_hand(&self, charge: impl FnOnce() -> Result<()>) -> bool {
        self.0.is_optional.store(true, Ordering::Relaxed);
        let outcome = charge();
        self.0.is_optional.store(false, Ordering::Relaxed);
        outcome.is_ok()
    }

    /// Bytes charged now.
    pub fn charged(&self) -> usize {
        let spare = self.0.spare.load(Ordering::Relaxed);
        self.0.held.load(Ordering::Relaxed).saturating_sub(spare)
    }

    /// Bytes that the session's grants hold beyond what is charged here.
    pub fn granted(&self) -> usize {
        self.0.granted.load(Ordering::Relaxed)
    }

    /// Whether others may be queueing for what the session has reserved.
    pub fn is_admitted(&self) -> bool {
        self.0.admitted.load(Ordering::Relaxed)
    }

    /// Charges `bytes`, or fails with 53200.
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        let mut charge = Charge::new(self);
        charge.grow(bytes)?;
        Ok(charge)
    }

    /// Measures stack depth from the caller's frame. Call it on each entry to the engine: a
    /// connection may have moved to another thread.
    #[inline]
    pub fn mark_stack(&self) {
        self.0.stack_base.store(stack_address(), Ordering::Relaxed);
    }

    /// Charges the stack as far as it is used, or fails with 54001. Every recursion on a user's
    /// input calls this at each level.
    #[inline]
    pub fn check_stack(&self) -> Result<()> {
        let depth = self.0.stack_base.load(Ordering::Relaxed).saturating_sub(stack_address());
        if depth <= self.0.stack_paid.load(Ordering::Relaxed) {
            Ok(())
        } else {
            self.deepen_stack(depth)
        }
    }

    /// Gives back the stack that a deep statement used. Call it between statements.
    #[inline]
    pub fn release_stack(&self) {
        let deep = self.0.stack_paid.load(Ordering::Relaxed) - PREPAID_STACK;
        if deep > 0 && process::release_stack() {
            self.0.stack_paid.store(PREPAID_STACK, Ordering::Relaxed);
            self.0.credit(deep);
        }
    }

    #[cold]
    fn deepen_stack(&self, depth: usize) -> Result<()> {
        if depth > MAX_STACK {
            return Err(Error::new(SqlState::STATEMENT_TOO_COMPLEX, "stack depth limit exceeded")
                .hint("Nest the statement less deeply, or shorten its chains of operators."));
        }
        let paid = depth.next_multiple_of(PREPAID_STACK);
        self.0.debit(paid - self.0.stack_paid.load(Ordering::Relaxed))?;
        self.0.stack_paid.store(paid, Ordering::Relaxed);
        Ok(())
    }
}

impl Ledger {
    pub fn wait_timeout(&self) -> Option<Duration> {
        let micros = self.wait_timeout.load(Ordering::Relaxed);
        (micros > 0).then(|| Duration::from_micros(micros))
    }

    #[inline]
    fn debit_spare(&self, bytes: usize) -> bool {
        let less = |spare: usize| spare.checked_sub(bytes);
        self.spare.fetch_update(Ordering::Relaxed, Ordering::Relaxed, less).is_ok()
    }

    #[inline]
    fn debit(&self, bytes: usize) -> Result<()> {
        if self.debit_spare(bytes) {
            return Ok(());
        }
        let drawn = bytes.checked_next_multiple_of(STEP).unwrap_or(usize::MAX);
        self.outlast_crowd(drawn, || self.budget.take(self.consumer, drawn))?;
        self.held.fetch_add(drawn, Ordering::Relaxed);
        self.credit(drawn - bytes);
        Ok(())
    }

    #[inline]
    fn credit(&self, bytes: usize) {
        let spare = self.spare.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if spare >= self.allowance + STEP {
            let surplus = (spare - self.allowance) / STEP * STEP;
            if self.debit_spare(surplus) {
                self.held.fetch_sub(surplus, Ordering::Relaxed);
                self.budget.give_back(self.consumer, surplus);
            }
        }
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.budget.give_back(self.consumer, self.held.load(Ordering::Relaxed));
    }
}

/// Bytes held on an account.
#[must_use = "dropping a charge returns its bytes"]
pub struct Charge {
    account: Account,
    bytes: usize,
}

impl Charge {
    /// A charge of nothing, to grow later.
    pub fn new(account: &Account) -> Self {
        Self { account: account.clone(), bytes: 0 }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    /// Adds `bytes`, shrinking caches if it must, or fails with 53200.
    #[inline]
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.account.0.debit(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Adds `bytes` only if nobody else wants them: how a cache grows. Never reclaims, so it is
    /// safe under a latch.
    pub fn grow_if_idle(&mut self, bytes: usize) -> bool {
        self.grow_leaving(bytes, self.account.budget().slack())
    }

    /// Adds `bytes` only if that needs no reclaiming, so it is safe under a latch.
    pub fn grow_if_free(&mut self, bytes: usize) -> bool {
        self.grow_leaving(bytes, 0)
    }

    fn grow_leaving(&mut self, bytes: usize, spare: usize) -> bool {
        let ledger = &self.account.0;
        if !ledger.debit_spare(bytes) {
            if !ledger.budget.take_leaving(ledger.consumer, bytes, spare) {
                return false;
            }
            ledger.held.fetch_add(bytes, Ordering::Relaxed);
        }
        self.bytes += bytes;
        true
    }

    #[inline]
    pub fn shrink(&mut self, bytes: usize) {
        self.bytes = self.bytes.checked_sub(bytes).expect("no more is released than was charged");
        self.account.0.credit(bytes);
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            return self.grow(bytes - self.bytes);
        }
        self.shrink(self.bytes - bytes);
        Ok(())
    }
}

impl Drop for Charge {
    #[inline]
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.account.0.credit(self.bytes);
        }
    }
}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Charge({})", self.bytes)
    }
}
