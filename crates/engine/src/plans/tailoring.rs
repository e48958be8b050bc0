//! Learning whether it pays to plan a statement again for each execution's values.
//!
//! It stops paying once several such plans have looked up their rows just as the general one does.
//! Even then an execution is checked now and then, and one plan that differs settles it for good.

use plimsoll_base::sync::{AtomicU8, Ordering};

const ENOUGH: u8 = 5;
const DIFFERED: u8 = u8::MAX;
const RUNS_PER_CHECK: u64 = 64;

/// How many tailored plans have been like a general one. Sessions share it, and soon only read it.
#[derive(Default)]
pub(crate) struct Agreement(AtomicU8);

impl Agreement {
    /// Whether the general plan will do for a statement's `run`.
    #[inline]
    pub fn is_trusted(&self, run: u64) -> bool {
        self.0.load(Ordering::Relaxed) == ENOUGH && !run.is_multiple_of(RUNS_PER_CHECK)
    }

    pub fn note(&self, is_alike: bool) {
        let next = |count| match is_alike {
            true => (count < ENOUGH).then(|| count + 1),
            false => (count != DIFFERED).then_some(DIFFERED),
        };
        _ = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next);
    }
}
