//! What a transaction has asked for and not yet committed.

use plimsoll_base::Result;
use plimsoll_memory::{Account, ChargedVec, Grant, KB};
use plimsoll_spill::{Sorter, SpillSpace, Spool, SpoolCursor};

use super::queue::entry_words;

/// What a list holds in memory before it spools.
const IN_MEMORY: usize = 256 * KB;

/// Byte strings in the order added, cut back by savepoints.
pub(super) struct Pending {
    items: Spool,
    /// For each open savepoint that has added something: its depth, and where that starts.
    marks: ChargedVec<(usize, SpoolCursor)>,
    space: SpillSpace,
}

impl Pending {
    pub fn new(account: &Account, space: &SpillSpace) -> Self {
        Self {
            items: Spool::new(account, Grant::new(account, Some(IN_MEMORY)), space.clone()),
            marks: ChargedVec::new(account),
            space: space.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn push(&mut self, depth: usize, item: &[u8]) -> Result<()> {
        if self.marks.last().map_or(0, |(marked, _)| *marked) < depth {
            self.marks.push((depth, self.items.end()))?;
        }
        self.items.push(item)
    }

    /// Ends the savepoint at `depth`, keeping what it added or not.
    pub fn end_savepoint(&mut self, depth: usize, keep: bool) {
        let Some(&(_, start)) = self.marks.last().filter(|(marked, _)| *marked == depth) else {
            return;
        };
        let outer = self.marks.iter().nth_back(1).map_or(0, |(marked, _)| *marked);
        if keep && outer < depth - 1 {
            let last = self.marks.len() - 1;
            self.marks[last].0 = depth - 1;
            return;
        }
        self.marks.pop();
        if !keep {
            self.items.truncate(start);
        }
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.marks.reset(0);
    }

    pub fn for_each(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut cursor = SpoolCursor::default();
        while let Some(item) = self.items.read(&mut cursor)? {
            visit(item)?;
        }
        Ok(())
    }

    /// Keeps only the first of equal items. Sorting needs no memory in proportion to their number.
    pub fn fold_duplicates(&mut self) -> Result<()> {
        if self.items.len() < 2 {
            return Ok(());
        }
        let account = self.marks.account();
        let sorter = || Sorter::new(account, Grant::new(account, None), self.space.clone());
        let (mut by_content, mut by_position) = (sorter(), sorter());
        let (mut key, mut position) = (Vec::new(), 0u64);
        self.for_each(|item| {
            key.clear();
            key.extend((item.len() as u32).to_be_bytes());
            key.extend(item);
            key.extend(position.to_be_bytes());
            position += 1;
            by_content.push(&key, &[])
        })?;
        let (mut sorted, mut previous) = (by_content.finish()?, Vec::new());
        while let Some((key, _)) = sorted.next_row()? {
            let (content, position) = key.split_at(key.len() - size_of::<u64>());
            if content != previous {
                content.clone_into(&mut previous);
                by_position.push(position, &content[size_of::<u32>()..])?;
            }
        }
        drop(sorted);
        self.clear();
        let mut sorted = by_position.finish()?;
        while let Some((_, item)) = sorted.next_row()? {
            self.items.push(item)?;
        }
        Ok(())
    }

    /// The queue space for these items as notifications, whose first byte is not stored.
    pub fn queue_words(&mut self) -> Result<u64> {
        let mut words = 0;
        self.for_each(|item| {
            words += entry_words(item.len() - 1);
            Ok(())
        })?;
        Ok(words)
    }
}
