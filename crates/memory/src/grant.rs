//! Memory for work that can spill: a refusal is an answer, not an error.

use plimsoll_base::Result;

use crate::{Account, Charge, Consumer, KB};

/// Until it holds this much, an operator runs on its session's account, and is never told to
/// spill: spilling itself needs about as much.
const MINIMUM: usize = 64 * KB;

/// What one sort, hash table or spool holds.
#[must_use = "dropping a grant returns its bytes"]
#[derive(Debug)]
pub struct Grant {
    ceiling: usize,
    /// The first [`MINIMUM`] bytes.
    own: Charge,
    /// The rest.
    shared: Option<Charge>,
    peak: usize,
}

impl Grant {
    /// `ceiling` is `work_mem` or its kin; `None` allows whatever is free.
    pub fn new(session: &Account, ceiling: Option<usize>) -> Self {
        let ceiling = ceiling.unwrap_or(usize::MAX).max(MINIMUM);
        Self { ceiling, own: Charge::new(session), shared: None, peak: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.own.bytes() + self.shared.as_ref().map_or(0, Charge::bytes)
    }

    pub fn peak(&self) -> usize {
        self.peak
    }

    /// The most that the grant could hold if nobody else wanted any.
    pub fn ceiling(&self) -> usize {
        self.ceiling.min(self.own.account().budget().spillable_share().max(MINIMUM))
    }

    /// Adds `bytes` if the ceiling and the budget allow; `false` means "spill". Ask in steps of
    /// tens of kilobytes or more, not for each row.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let total = self.bytes().saturating_add(bytes);
        let budget = self.own.account().budget();
        let allowed = total <= MINIMUM
            || (total <= self.ceiling
                && budget.held_by(Consumer::Grants).saturating_add(bytes)
                    <= budget.spillable_share());
        allowed && self.require(bytes).is_ok()
    }

    /// Adds `bytes` that the work cannot do without, whatever the ceiling, or fails with 53200.
    pub fn require(&mut self, bytes: usize) -> Result<()> {
        if self.own.bytes().saturating_add(bytes) <= MINIMUM {
            self.own.grow(bytes)?;
        } else {
            let budget = self.own.account().budget();
            let open = || Charge::new(&Account::new(budget, Consumer::Grants));
            self.shared.get_or_insert_with(open).grow(bytes)?;
        }
        self.peak = self.peak.max(self.bytes());
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        let mut left = bytes;
        if let Some(shared) = &mut self.shared {
            let part = left.min(shared.bytes());
            shared.shrink(part);
            left -= part;
        }
        self.own.shrink(left);
    }
}
