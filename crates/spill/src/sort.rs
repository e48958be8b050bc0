//! A stable sort of byte rows by byte keys.
//!
//! Rows are appended to one array. What gets sorted is one 128-bit word per row: ten bytes of its
//! key, how much of the key is left, and its offset. Words that tie take the next ten bytes and
//! are sorted again, so most comparisons never touch a row, and the offset keeps the sort stable.

use plimsoll_base::{Result, Waiter};
use plimsoll_memory::{Account, Buffer, Grant, KB, prefetch};

use crate::SpillSpace;
use crate::array::{Array, Need};
use crate::merge::{Merge, Runs};
use crate::record::{self, Header, Record};

const PREFIX_BYTES: usize = 10;
const OFFSET_BITS: u32 = 40;
/// Keys that agree this far are compared whole, which bounds the recursion.
const DEEPEST_PREFIX: usize = 6 * PREFIX_BYTES;
/// A sort this large sets its write buffer aside, so that spilling needs no more memory.
const MAY_SPILL: usize = 16 * KB;
/// The fewest rows beyond its limit that a bounded sort collects before it drops any.
const LEAST_SURPLUS: u64 = 128;

#[inline]
fn word(rows: &[u8], record: Record, depth: usize) -> u128 {
    let key = record.key().start + depth..record.key().end;
    let left = key.len().min(PREFIX_BYTES + 1) as u128;
    let dropped = OFFSET_BITS + 8;
    record::prefix(rows, key) >> dropped << dropped | left << OFFSET_BITS | record.start as u128
}

#[inline]
fn offset(word: u128) -> usize {
    (word as u64 & ((1 << OFFSET_BITS) - 1)) as usize
}

/// Starts loading the rows that will be read after the one `at`: the head of a distant one, and the
/// rest of a near one, whose length has arrived by now.
#[inline]
fn warm(words: &[u128], rows: &[u8], at: usize) {
    const HEAD: usize = 48;
    if let Some(&distant) = words.get(at + 16) {
        prefetch(rows, offset(distant), HEAD);
        let near = Record::at(rows, offset(words[at + 2])).whole();
        if near.len() > HEAD {
            prefetch(rows, near.start, near.len().min(2 * KB));
        }
    }
}

fn append_run(runs: &mut Runs, words: &[u128], rows: &[u8]) -> Result<()> {
    runs.begin_run()?;
    for (at, &word) in words.iter().enumerate() {
        warm(words, rows, at);
        runs.append(&rows[Record::at(rows, offset(word)).whole()])?;
    }
    runs.end_run()
}

/// Sorts words that hold their keys' bytes from `depth` on.
fn sort_words(words: &mut [u128], rows: &[u8], depth: usize, waiter: &Waiter) -> Result<()> {
    words.sort_unstable();
    let depth = depth + PREFIX_BYTES;
    for tied in words.chunk_by_mut(|a, b| a >> OFFSET_BITS == b >> OFFSET_BITS) {
        let keys_go_on = usize::from((tied[0] >> OFFSET_BITS) as u8) > PREFIX_BYTES;
        if tied.len() == 1 || !keys_go_on {
            continue;
        }
        waiter.poll()?;
        if depth < DEEPEST_PREFIX {
            for tie in tied.iter_mut() {
                *tie = word(rows, Record::at(rows, offset(*tie)), depth);
            }
            sort_words(tied, rows, depth, waiter)?;
        } else {
            let rest = |word| (&rows[Record::at(rows, offset(word)).key()][depth..], offset(word));
            tied.sort_unstable_by(|&a, &b| rest(a).cmp(&rest(b)));
        }
    }
    Ok(())
}

/// Collects rows to be read back in `memcmp` order of their keys, equal keys in the order pushed.
pub struct Sorter {
    rows: Array<u8>,
    words: Array<u128>,
    runs: Option<Runs>,
    /// The size of the write buffer, once it is charged.
    block: Option<usize>,
    limit: u64,
    /// While `bounded`, `limit` earlier rows sort at or before this key.
    bound: Buffer,
    bounded: bool,
    space: SpillSpace,
    grant: Grant,
}

impl Sorter {
    pub fn new(account: &Account, grant: Grant, space: SpillSpace) -> Self {
        Self {
            rows: Array::new(),
            words: Array::new(),
            runs: None,
            block: None,
            limit: u64::MAX,
            bound: Buffer::new(account),
            bounded: false,
            space,
            grant,
        }
    }

    /// Keeps only the first `rows` of the result, and memory in proportion.
    pub fn with_limit(mut self, rows: u64) -> Self {
        self.limit = rows;
        self.bounded = rows == 0;
        self
    }

    /// Whether a row with this key could be in the result: if not, it need not be built.
    #[inline]
    pub fn wants(&self, key: &[u8]) -> bool {
        !self.bounded || *key < *self.bound
    }

    pub fn push(&mut self, key: &[u8], payload: &[u8]) -> Result<()> {
        if !self.wants(key) {
            return Ok(());
        }
        let header = Header::new(key, payload)?;
        let len = header.bytes().len() + key.len() + payload.len();
        if !self.rows.has_room(len) || !self.words.has_room(1) {
            self.make_room(len)?;
        }
        let start = self.rows.len();
        record::write(self.rows.extend(len), &header, key, payload);
        self.words.extend(1)[0] = word(&self.rows, Record::at(&self.rows, start), 0);
        if self.words.len() as u64 >= self.limit.saturating_add(self.limit.max(LEAST_SURPLUS)) {
            self.drop_surplus()?;
        }
        Ok(())
    }

    fn reserve(&mut self, len: usize, need: Need) -> Result<bool> {
        Ok(self.words.reserve(&mut self.grant, 1, need)?
            && self.rows.reserve(&mut self.grant, len, need)?)
    }

    #[cold]
    fn make_room(&mut self, len: usize) -> Result<()> {
        if self.grant.bytes() >= MAY_SPILL {
            self.write_block()?;
        }
        if self.reserve(len, Need::Optional)? {
            return Ok(());
        }
        if self.words.len() as u64 > self.limit.saturating_add(self.limit / 4) {
            self.drop_surplus()?;
            if self.reserve(len, Need::Optional)? {
                return Ok(());
            }
        }
        self.write_run()?;
        if self.grant.is_over_share() {
            self.rows.release(&mut self.grant);
            self.words.release(&mut self.grant);
        }
        self.reserve(len, Need::Essential).map(drop)
    }

    fn write_block(&mut self) -> Result<usize> {
        if let Some(block) = self.block {
            return Ok(block);
        }
        let block = 1 << (self.grant.ceiling() / 16).clamp(4 * KB, 64 * KB).ilog2();
        self.grant.require(block)?;
        Ok(*self.block.insert(block))
    }

    /// Sorts what is in memory, and forgets the words of rows beyond the limit.
    fn sort(&mut self) -> Result<()> {
        sort_words(&mut self.words, &self.rows, 0, self.space.waiter())?;
        if self.words.len() as u64 > self.limit {
            self.words.truncate(self.limit as usize);
            let last = Record::at(&self.rows, offset(self.words[self.words.len() - 1]));
            self.bound.clear();
            self.bound.extend_from_slice(&self.rows[last.key()])?;
            self.bounded = true;
        }
        Ok(())
    }

    fn drop_surplus(&mut self) -> Result<()> {
        self.sort()?;
        self.words.sort_unstable_by_key(|&word| offset(word));
        let mut end = 0;
        for kept in self.words.iter_mut() {
            let old = Record::at(&self.rows, offset(*kept));
            self.rows.copy_within(old.whole(), end);
            let moved = Record::at(&self.rows, end);
            *kept = word(&self.rows, moved, 0);
            end = moved.end;
        }
        self.rows.truncate(end);
        Ok(())
    }

    fn write_run(&mut self) -> Result<()> {
        if self.words.is_empty() {
            return Ok(());
        }
        self.sort()?;
        let block = self.write_block()?;
        let runs = match &mut self.runs {
            Some(runs) => runs,
            None => self.runs.insert(Runs::create(&self.space, block)?),
        };
        append_run(runs, &self.words, &self.rows)?;
        self.rows.truncate(0);
        self.words.truncate(0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        if self.runs.is_some() {
            self.write_run()?;
        }
        let on_disk = self.runs.as_ref().map_or(0, Runs::bytes);
        let source = match self.runs.take() {
            None => {
                self.sort()?;
                let space = self.block.map(|block| (self.space, block));
                Source::Memory { rows: self.rows, words: self.words, space }
            }
            Some(runs) => {
                let room = (self.rows.charged() + self.words.charged()).min(self.grant.ceiling());
                self.rows.release(&mut self.grant);
                self.words.release(&mut self.grant);
                Source::Disk(Box::new(runs.merge(&self.space, &mut self.grant, room)?))
            }
        };
        Ok(Sorted {
            source,
            read: 0,
            limit: self.limit,
            dropped_rows: self.bounded,
            on_disk,
            grant: self.grant,
        })
    }
}

enum Source {
    /// Unless it is small, it has somewhere to spill, and has paid for a write buffer of this size.
    Memory {
        rows: Array<u8>,
        words: Array<u128>,
        space: Option<(SpillSpace, usize)>,
    },
    Disk(Box<Merge>),
}

/// The result of a sort.
pub struct Sorted {
    source: Source,
    read: u64,
    limit: u64,
    dropped_rows: bool,
    on_disk: u64,
    grant: Grant,
}

impl Sorted {
    /// The next key and payload.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.read >= self.limit {
            return Ok(None);
        }
        if self.grant.exceeds_lowered_limit() {
            self.move_to_disk()?;
        }
        self.read += 1;
        Ok(match &mut self.source {
            Source::Memory { rows, words, .. } => {
                let at = self.read as usize - 1;
                warm(words, rows, at);
                words.get(at).map(|&word| Record::at(rows, offset(word)).parts(rows))
            }
            Source::Disk(merge) => merge.next()?.map(|(bytes, record)| record.parts(bytes)),
        })
    }

    /// Passes over `rows` rows, or all that are left.
    pub fn skip(&mut self, rows: u64) -> Result<()> {
        let end = self.read.saturating_add(rows).min(self.limit);
        match &mut self.source {
            Source::Memory { words, .. } => self.read = end.min(words.len() as u64),
            Source::Disk(merge) => {
                while self.read < end && merge.next()?.is_some() {
                    self.read += 1;
                }
            }
        }
        Ok(())
    }

    /// Writes out the rows that have not been read, and gives back their memory.
    #[cold]
    fn move_to_disk(&mut self) -> Result<()> {
        let Source::Memory { rows, words, space: Some((space, block)) } = &mut self.source else {
            return Ok(());
        };
        let mut runs = Runs::create(space, *block)?;
        append_run(&mut runs, words.get(self.read as usize..).unwrap_or_default(), rows)?;
        let on_disk = runs.bytes();
        let merge = runs.merge(space, &mut self.grant, *block)?;
        rows.release(&mut self.grant);
        words.release(&mut self.grant);
        (self.source, self.on_disk) = (Source::Disk(Box::new(merge)), on_disk);
        Ok(())
    }

    /// The bytes of the runs that were written first.
    pub fn on_disk(&self) -> u64 {
        self.on_disk
    }

    pub fn peak_memory(&self) -> usize {
        self.grant.peak()
    }

    /// Whether the limit left any out.
    pub fn dropped_rows(&self) -> bool {
        self.dropped_rows
    }
}
