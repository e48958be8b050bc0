//! Rows split on disk by the hash of their keys, each part in the order given.
//!
//! The parts share one file. Each is a chain of equal blocks that end with the offset of the
//! next, so nothing in memory grows with the rows.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use plimsoll_base::codec::Field;
use plimsoll_base::{Error, Result};
use plimsoll_memory::{Account, Buffer, Grant, KB};

use crate::SpillSpace;
use crate::record::{Header, Record};
use crate::space::SpillFile;

const LINK: usize = u64::LEN;

struct Chain {
    /// The block being filled.
    pending: Vec<u8>,
    pending_at: u64,
    bytes: u64,
    rows: u64,
}

/// Splits rows. Two of one level and ceiling send equal keys to parts of the same number.
pub struct Partitions {
    file: Arc<SpillFile>,
    chains: Vec<Chain>,
    block: usize,
    end: u64,
    hasher: FixedState,
    _grant: Grant,
}

impl Partitions {
    /// Takes about an eighth of `ceiling`. A part that is split again needs a new `level`.
    pub fn new(account: &Account, ceiling: usize, space: &SpillSpace, level: u32) -> Result<Self> {
        let room = (ceiling / 8).clamp(16 * KB, 2048 * KB);
        let count = (room / (8 * KB)).clamp(8, 64);
        // The kernel takes aligned blocks into its cache whole, and in its larger units.
        let block = 1 << (room / count).ilog2();
        let mut grant = Grant::new(account, Some(room));
        grant.require(count * (block + size_of::<Chain>()))?;
        let chain = |index: usize| {
            let pending = Vec::with_capacity(block);
            Chain { pending, pending_at: (index * block) as u64, bytes: 0, rows: 0 }
        };
        Ok(Self {
            file: Arc::new(space.create()?),
            chains: (0..count).map(chain).collect(),
            block,
            end: (count * block) as u64,
            hasher: FixedState::with_seed(u64::from(level).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            _grant: grant,
        })
    }

    pub fn count(&self) -> usize {
        self.chains.len()
    }

    /// The number of the part where `key` belongs.
    #[inline]
    pub fn part_of(&self, key: &[u8]) -> usize {
        (((self.hasher.hash_one(key) >> 32) * self.chains.len() as u64) >> 32) as usize
    }

    pub fn push(&mut self, part: usize, key: &[u8], payload: &[u8]) -> Result<()> {
        let (chain, header) = (&mut self.chains[part], Header::new(key, payload)?);
        for mut piece in [header.bytes(), key, payload] {
            chain.bytes += piece.len() as u64;
            while let Some((head, rest)) =
                piece.split_at_checked(self.block - LINK - chain.pending.len())
            {
                chain.pending.extend_from_slice(head);
                chain.pending.extend_from_slice(&self.end.to_le_bytes());
                self.file.write(&chain.pending, chain.pending_at)?;
                chain.pending.clear();
                chain.pending_at = self.end;
                self.end += self.block as u64;
                piece = rest;
            }
            chain.pending.extend_from_slice(piece);
        }
        chain.rows += 1;
        Ok(())
    }

    /// Every part, empty ones too. The file goes with the last of them.
    pub fn finish(self) -> Result<Vec<Partition>> {
        let part = |(index, chain): (usize, &Chain)| {
            if !chain.pending.is_empty() {
                self.file.write(&chain.pending, chain.pending_at)?;
            }
            let (file, block, next) = (self.file.clone(), self.block, (index * self.block) as u64);
            Ok(Partition { file, block, next, bytes: chain.bytes, rows: chain.rows })
        };
        self.chains.iter().enumerate().map(part).collect()
    }
}

pub struct Partition {
    file: Arc<SpillFile>,
    block: usize,
    next: u64,
    bytes: u64,
    rows: u64,
}

impl Partition {
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Reads the part from its start.
    pub fn reader(&self, account: &Account) -> PartitionReader {
        let unread = Self { file: self.file.clone(), ..*self };
        PartitionReader { unread, buffer: Buffer::new(account), record: Record::default() }
    }
}

pub struct PartitionReader {
    unread: Partition,
    buffer: Buffer,
    record: Record,
}

impl PartitionReader {
    /// The next key and payload.
    pub fn next_row(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if self.unread.rows == 0 {
            return Ok(None);
        }
        loop {
            match Record::parse(&self.buffer, self.record.end) {
                Some(record) if record.end <= self.buffer.len() => {
                    self.record = record;
                    self.unread.rows -= 1;
                    return Ok(Some(self.current()));
                }
                _ => self.read_block()?,
            }
        }
    }

    /// The row last returned.
    pub fn current(&self) -> (&[u8], &[u8]) {
        self.record.parts(&self.buffer)
    }

    fn read_block(&mut self) -> Result<()> {
        let len = self.unread.bytes.min((self.unread.block - LINK) as u64) as usize;
        if len == 0 {
            return Err(Error::corrupt("a row in a temporary file is cut short"));
        }
        self.buffer.drain(..std::mem::take(&mut self.record).end);
        let kept = self.buffer.len();
        let is_last = self.unread.bytes == len as u64;
        self.buffer.resize(kept + len + if is_last { 0 } else { LINK }, 0)?;
        self.unread.file.read(&mut self.buffer[kept..], self.unread.next)?;
        if !is_last {
            self.unread.next = u64::get(&self.buffer, kept + len);
            self.buffer.truncate(kept + len);
        }
        self.unread.bytes -= len as u64;
        Ok(())
    }
}
