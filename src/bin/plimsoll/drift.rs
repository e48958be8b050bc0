//! Keeping the accounts true to the process's resident size.
//!
//! Accounts enforce the limit. But the allocator keeps what is freed, and small allocations go
//! uncharged, so the process can come to hold more than they say. The difference is charged here,
//! which takes it out of the page cache before it has used up the headroom.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_base::clock::Duration;
use plimsoll_memory::{Account, Budget, Charge, Consumer, KB, MB, process};

/// Less than this is left to the headroom.
const TOLERANCE: usize = 256 * KB;
/// The pauses between looks, when the process is far from its limit and when it is near.
const RELAXED: Duration = Duration::from_millis(100);
const WATCHFUL: Duration = Duration::from_millis(10);

pub struct Drift {
    budget: Arc<Budget>,
    /// The charge for code and headroom, which stands for no anonymous memory.
    overhead: usize,
    /// More headroom for a larger limit, under which more can happen between two looks.
    margin: Charge,
    charge: Charge,
}

/// What to charge, given what is charged and what the accounts do not explain.
///
/// It rises ahead of the need and falls behind it, so that noise changes nothing.
fn settle(charged: usize, unexplained: usize) -> usize {
    if unexplained > charged + TOLERANCE {
        unexplained + TOLERANCE
    } else {
        charged.min(unexplained + 2 * TOLERANCE)
    }
}

fn margin_for(budget: &Budget) -> usize {
    (budget.limit() / 64).min(16 * MB)
}

impl Drift {
    pub fn new(budget: &Arc<Budget>, overhead: usize) -> Result<Self> {
        let account = Account::new(budget, Consumer::Fixed);
        let margin = account.charge(margin_for(budget))?;
        Ok(Self { budget: budget.clone(), overhead, margin, charge: Charge::new(&account) })
    }

    /// Anonymous resident bytes, and how many of them the database's accounts do not cover.
    fn measure(&self) -> Option<(usize, usize)> {
        // Memory is charged before it is touched and freed before it is released, so the larger
        // of the two readings covers what moved meanwhile.
        let before = self.budget.used();
        let resident = process::anonymous_resident()?;
        let ours = self.overhead + self.margin.bytes() + self.charge.bytes();
        let covered = before.max(self.budget.used()).saturating_sub(ours);
        Some((resident, resident.saturating_sub(covered)))
    }

    /// Looks once, and says how long to wait before the next look.
    pub fn correct(&mut self) -> Duration {
        // The limit may have been changed.
        _ = self.margin.resize(margin_for(&self.budget));
        self.budget.settle();
        let Some((resident, mut unexplained)) = self.measure() else { return RELAXED };
        let charged = self.charge.bytes();
        if settle(charged, unexplained) > charged {
            process::trim_allocator();
            unexplained = self.measure().map_or(unexplained, |(_, left)| left);
        }
        // With nothing left to shrink, the next look tries again.
        _ = self.charge.resize(settle(charged, unexplained));
        if resident + self.overhead > self.budget.limit() / 2 { WATCHFUL } else { RELAXED }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charge_follows_the_drift_and_ignores_noise() {
        assert_eq!(settle(0, TOLERANCE), 0);
        let charged = settle(0, 4 * MB);
        assert_eq!(charged, 4 * MB + TOLERANCE);
        assert_eq!(settle(charged, 4 * MB + 100 * KB), charged);
        assert_eq!(settle(charged, 4 * MB - 100 * KB), charged);
        assert_eq!(settle(charged, 0), 2 * TOLERANCE);
    }
}
