//! Sorted runs on disk, and merging them.
//!
//! All runs share one file, each after its length in bytes, so nothing in memory grows with their
//! number. A pass merges neighbours into a second file, which keeps equal keys in order.

use std::cmp::Ordering;

use plimsoll_base::codec::Field;
use plimsoll_base::{Error, Result};
use plimsoll_memory::{Grant, KB};

use crate::SpillSpace;
use crate::record::{self, Record};
use crate::space::SpillFile;

const LEAST_READ: usize = 4 * KB;
/// Reading more at once gains nothing, and falls out of the processor's cache.
const MOST_READ: usize = 64 * KB;

/// A file of runs being written. The sorter has charged its buffer.
pub(crate) struct Runs {
    file: SpillFile,
    pending: Vec<u8>,
    /// How much is pending when it reaches the end of a block: aligned writes cost the kernel less.
    full: usize,
    written: u64,
    run_start: u64,
    count: usize,
    widest: usize,
}

impl Runs {
    pub fn create(space: &SpillSpace, block: usize) -> Result<Self> {
        let pending = Vec::with_capacity(block);
        Ok(Self {
            file: space.create()?,
            pending,
            full: block,
            written: 0,
            run_start: 0,
            count: 0,
            widest: 0,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.written
    }

    pub fn begin_run(&mut self) -> Result<()> {
        self.run_start = self.written;
        self.append(&[0; u64::LEN])
    }

    #[inline]
    pub fn append(&mut self, mut record: &[u8]) -> Result<()> {
        self.widest = self.widest.max(record.len());
        while let Some((head, rest)) = record.split_at_checked(self.full - self.pending.len()) {
            self.pending.extend_from_slice(head);
            self.flush()?;
            record = rest;
        }
        self.pending.extend_from_slice(record);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write(&self.pending, self.written)?;
        self.written += self.pending.len() as u64;
        self.pending.clear();
        let block = self.pending.capacity();
        self.full = block - (self.written % block as u64) as usize;
        Ok(())
    }

    pub fn end_run(&mut self) -> Result<()> {
        self.flush()?;
        self.count += 1;
        let len = self.written - self.run_start - u64::LEN as u64;
        self.file.write(&len.to_le_bytes(), self.run_start)
    }

    /// Merges until one pass is left, in about `room` bytes.
    pub fn merge(mut self, space: &SpillSpace, grant: &mut Grant, room: usize) -> Result<Merge> {
        let read = (room / self.count).saturating_sub(PER_READER).clamp(LEAST_READ, MOST_READ);
        let read = read.max(self.widest);
        let mut ways = (room / (read + PER_READER)).max(2).min(self.count);
        while !grant.try_grow(ways * (read + PER_READER)) {
            if ways <= 2 {
                grant.require(ways * (read + PER_READER))?;
                break;
            }
            ways = (ways / 2).max(2);
        }
        let block = self.pending.capacity();
        loop {
            let Self { file, count, pending, .. } = self;
            drop(pending);
            let readers = Vec::with_capacity(ways);
            let mut merge = Merge { file, readers, heap: Vec::with_capacity(ways), taken: false };
            if count <= ways {
                grant.shrink(block);
                merge.open(0, count, read)?;
                return Ok(merge);
            }
            self = Self::create(space, block)?;
            let mut offset = 0;
            for first in (0..count).step_by(ways) {
                offset = merge.open(offset, ways.min(count - first), read)?;
                self.begin_run()?;
                while let Some((bytes, record)) = merge.next()? {
                    self.append(&bytes[record.whole()])?;
                }
                self.end_run()?;
            }
        }
    }
}

struct Reader {
    /// At least as long as the widest record.
    buffer: Vec<u8>,
    filled: usize,
    record: Record,
    offset: u64,
    end: u64,
}

/// A reader's place in the heap: its key's prefix, and its index.
type Head = (u128, usize);

const PER_READER: usize = size_of::<Reader>() + size_of::<Head>();

impl Reader {
    /// Moves to the next record, and returns its key's prefix.
    #[inline]
    fn advance(&mut self, file: &SpillFile) -> Result<Option<u128>> {
        let mut start = self.record.end;
        loop {
            if let Some(record) = Record::parse(&self.buffer[..self.filled], start)
                && record.end <= self.filled
            {
                self.record = record;
                return Ok(Some(record::prefix(&self.buffer, record.key())));
            }
            if self.offset == self.end && start == self.filled {
                return Ok(None);
            }
            self.refill(file, start)?;
            start = 0;
        }
    }

    #[cold]
    fn refill(&mut self, file: &SpillFile, keep_from: usize) -> Result<()> {
        self.buffer.copy_within(keep_from..self.filled, 0);
        self.filled -= keep_from;
        let len = ((self.buffer.len() - self.filled) as u64).min(self.end - self.offset) as usize;
        if len == 0 {
            return Err(Error::corrupt("a row in a temporary file is cut short"));
        }
        file.read(&mut self.buffer[self.filled..self.filled + len], self.offset)?;
        self.filled += len;
        self.offset += len as u64;
        Ok(())
    }

    fn key(&self) -> &[u8] {
        &self.buffer[self.record.key()]
    }
}

/// Reads several runs as one.
pub(crate) struct Merge {
    file: SpillFile,
    readers: Vec<Reader>,
    /// The readers that have a record, least first.
    heap: Vec<Head>,
    /// The least record has been returned.
    taken: bool,
}

impl Merge {
    /// Starts on the `count` runs at `offset`, and returns where the one after them is.
    fn open(&mut self, mut offset: u64, count: usize, read: usize) -> Result<u64> {
        self.readers.clear();
        self.taken = false;
        for index in 0..count {
            let mut len = [0; u64::LEN];
            self.file.read(&mut len, offset)?;
            offset += u64::LEN as u64;
            let end = offset + u64::from_le_bytes(len);
            let mut reader =
                Reader { buffer: vec![0; read], filled: 0, record: Record::default(), offset, end };
            self.heap.extend(reader.advance(&self.file)?.map(|prefix| (prefix, index)));
            self.readers.push(reader);
            offset = end;
        }
        (0..self.heap.len() / 2).rev().for_each(|at| self.sift_down(at));
        Ok(offset)
    }

    #[inline]
    fn precedes(&self, a: Head, b: Head) -> bool {
        if a.0 != b.0 {
            return a.0 < b.0;
        }
        self.readers[a.1].key().cmp(self.readers[b.1].key()).then(a.1.cmp(&b.1)) == Ordering::Less
    }

    fn sift_down(&mut self, mut at: usize) {
        let moving = self.heap[at];
        while let Some(&left) = self.heap.get(2 * at + 1) {
            let right_is_less = self.heap.get(2 * at + 2).is_some_and(|&r| self.precedes(r, left));
            let child = 2 * at + 1 + usize::from(right_is_less);
            if self.precedes(moving, self.heap[child]) {
                break;
            }
            self.heap[at] = self.heap[child];
            at = child;
        }
        self.heap[at] = moving;
    }

    pub fn next(&mut self) -> Result<Option<(&[u8], Record)>> {
        if self.taken
            && let Some(&(_, index)) = self.heap.first()
        {
            match self.readers[index].advance(&self.file)? {
                Some(prefix) => self.heap[0].0 = prefix,
                None => _ = self.heap.swap_remove(0),
            }
            if !self.heap.is_empty() {
                self.sift_down(0);
            }
        }
        self.taken = true;
        let reader = self.heap.first().map(|&(_, index)| &self.readers[index]);
        Ok(reader.map(|reader| (&*reader.buffer, reader.record)))
    }
}
