//! What a transaction has asked for and not yet committed.

use plimsoll_base::Result;
use plimsoll_memory::{Account, Grant, KB};
use plimsoll_spill::{Sorter, SpillSpace, Spool, SpoolCursor, Stack};

use super::queue::entry_words;

/// What a list holds in memory before it spools.
const IN_MEMORY: usize = 256 * KB;

/// Byte strings in the order added, cut back by savepoints.
pub(super) struct Pending {
    items: Spool,
    /// For each open savepoint that has added something: its depth, and where that starts.
    marks: Stack<3>,
    account: Account,
    space: SpillSpace,
}

impl Pending {
    pub fn new(account: &Account, space: &SpillSpace) -> Self {
        Self {
            items: Spool::new(account, Grant::new(account, Some(IN_MEMORY)), space.clone()),
            marks: Stack::new(account, space.clone()),
            account: account.clone(),
            space: space.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    fn marked_depth(&self) -> usize {
        self.marks.last().map_or(0, |&[depth, ..]| depth as usize)
    }

    fn mark(&mut self, depth: usize, start: SpoolCursor) -> Result<()> {
        let [row, offset] = start.to_words();
        if self.marked_depth() < depth {
            self.marks.push([depth as u64, row, offset])
        } else {
            Ok(())
        }
    }

    pub fn push(&mut self, depth: usize, item: &[u8]) -> Result<()> {
        self.mark(depth, self.items.end())?;
        self.items.push(item)
    }

    /// Ends the savepoint at `depth`, keeping what it added or not.
    pub fn end_savepoint(&mut self, depth: usize, keep: bool) -> Result<()> {
        if self.marked_depth() != depth {
            return Ok(());
        }
        let Some([_, start @ ..]) = self.marks.pop()? else { return Ok(()) };
        if keep {
            return self.mark(depth - 1, SpoolCursor::from_words(start));
        }
        self.items.truncate(SpoolCursor::from_words(start));
        Ok(())
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.marks.clear();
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
        let account = &self.account.clone();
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
