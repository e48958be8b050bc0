//! The names of a transaction's open savepoints, and the checks deferred before each.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_executor::ConstraintMark;
use plimsoll_memory::Account;
use plimsoll_spill::{SpillSpace, Stack};

/// Holds the longest identifier, padded with zeroes.
const NAME_WORDS: usize = 8;

/// Outermost first. Any number may be open: all but the innermost few are on disk.
pub(crate) struct Savepoints(Stack<{ NAME_WORDS + ConstraintMark::WORDS }>);

fn words_of(name: &str) -> [u64; NAME_WORDS] {
    let mut words = [0; NAME_WORDS];
    for (word, bytes) in words.iter_mut().zip(name.as_bytes().chunks(size_of::<u64>())) {
        *word = bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    }
    words
}

impl Savepoints {
    pub fn new(account: &Account, space: SpillSpace) -> Self {
        Self(Stack::new(account, space))
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// The depth of the innermost one with this name.
    pub fn find(&self, name: &str) -> Result<usize> {
        let words = words_of(name);
        let found = self.0.rposition(|entry| entry.starts_with(&words))?;
        found.map(|place| place + 1).ok_or_else(|| {
            let message = format!("savepoint \"{name}\" does not exist");
            Error::new(SqlState::INVALID_SAVEPOINT_SPECIFICATION, message)
        })
    }

    /// Adds one if `begin` succeeds.
    pub fn push(
        &mut self,
        name: &str,
        mark: ConstraintMark,
        begin: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.0.reserve()?;
        begin()?;
        let mut entry = [0; _];
        entry[..NAME_WORDS].copy_from_slice(&words_of(name));
        entry[NAME_WORDS..].copy_from_slice(&mark.to_words());
        self.0.push(entry)
    }

    /// The session cannot go on after a failure.
    pub fn pop(&mut self) -> Result<()> {
        self.0.pop().map(drop).map_err(Error::fatal)
    }

    pub fn innermost_mark(&self) -> Option<ConstraintMark> {
        self.0.last()?.last_chunk().map(|words| ConstraintMark::from_words(*words))
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
