//! A map from bytes to bytes that lives on disk and holds no memory between calls.
//!
//! Records are appended to one file. Another holds buckets of hashes and offsets, addressed by a
//! hash's top bits, so that doubling it is one sequential pass. A failed call changes nothing.

use std::hash::BuildHasher;

use bytemuck::{cast_slice, cast_slice_mut};
use foldhash::quality::RandomState;
use plimsoll_base::{Error, Result};
use plimsoll_memory::{Buffer, Consumer, MB};

use crate::SpillSpace;
use crate::space::SpillFile;

/// What it keeps lasts as long as a session, not a statement.
const OWNER: Consumer = Consumer::Sessions;
const ENTRIES: usize = 128;
/// A hash, and a record's offset plus one. Zero marks a free entry.
type Entry = [u64; 2];
type Bucket = [Entry; ENTRIES];
const BUCKET: u64 = size_of::<Bucket>() as u64;
/// The lengths of the key and of the value.
const HEADER: usize = 8;
/// Most records come in with one read of this size.
const FIRST_READ: usize = 512;
/// Records are rewritten when the removed ones outweigh both this and the rest.
const TOLERATED_WASTE: u64 = MB as u64;

pub struct DiskMap {
    space: SpillSpace,
    records: SpillFile,
    end: u64,
    wasted: u64,
    buckets: SpillFile,
    /// There are two to the power of this many buckets.
    bits: u32,
    len: u64,
    hasher: RandomState,
}

/// Where a key's entry is, or else could go.
enum Place {
    Found(u64),
    Free(u64),
    Full,
}

fn split(record: &[u8]) -> (&[u8], &[u8]) {
    let key_len = u32::from_le_bytes([record[0], record[1], record[2], record[3]]);
    record[HEADER..].split_at(key_len as usize)
}

impl DiskMap {
    pub fn new(space: SpillSpace) -> Result<Self> {
        let (records, buckets) = (space.create_for(OWNER)?, space.create_for(OWNER)?);
        buckets.write(&[0; BUCKET as usize], 0)?;
        let hasher = RandomState::default();
        Ok(Self { space, records, end: 0, wasted: 0, buckets, bits: 0, len: 0, hasher })
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn bucket(&self, number: u64) -> Result<Bucket> {
        let mut bucket = [[0; 2]; ENTRIES];
        self.buckets.read_uninterrupted(cast_slice_mut(&mut bucket), number * BUCKET)?;
        Ok(bucket)
    }

    fn read_record(&self, offset: u64, record: &mut Buffer) -> Result<()> {
        let left = self.end.saturating_sub(offset) as usize;
        record.clear();
        record.resize(FIRST_READ.min(left), 0)?;
        self.records.read_uninterrupted(record, offset)?;
        let length = |at| Some(u32::from_le_bytes(*record.get(at..)?.first_chunk()?) as usize);
        let len = length(0).zip(length(4)).map(|(key, value)| HEADER + key + value);
        let len = len.filter(|&len| len <= left);
        let len = len.ok_or_else(|| Error::corrupt("a spooled record is malformed"))?;
        record.resize(len, 0)?;
        match record.get_mut(FIRST_READ..) {
            Some(rest) => self.records.read_uninterrupted(rest, offset + FIRST_READ as u64),
            None => Ok(()),
        }
    }

    /// If the key is found, its record is left in `record`.
    fn find(&self, key: &[u8], hash: u64, record: &mut Buffer) -> Result<Place> {
        let number = hash.checked_shr(64 - self.bits).unwrap_or(0);
        let mut place = Place::Full;
        for (index, [known, offset]) in self.bucket(number)?.into_iter().enumerate() {
            let at = number * BUCKET + (index * size_of::<Entry>()) as u64;
            if offset == 0 {
                place = Place::Free(at);
            } else if known == hash {
                self.read_record(offset - 1, record)?;
                if split(record).0 == key {
                    return Ok(Place::Found(at));
                }
            }
        }
        Ok(place)
    }

    pub fn get<'a>(&self, key: &[u8], scratch: &'a mut Buffer) -> Result<Option<&'a [u8]>> {
        let place = self.find(key, self.hasher.hash_one(key), scratch)?;
        Ok(matches!(place, Place::Found(_)).then(|| split(scratch).1))
    }

    /// Adds a key, or replaces its value.
    pub fn insert(&mut self, key: &[u8], value: &[u8], scratch: &mut Buffer) -> Result<()> {
        if self.wasted > TOLERATED_WASTE.max(self.end / 2) {
            self.compact(scratch)?;
        }
        let hash = self.hasher.hash_one(key);
        let (at, replaced) = loop {
            match self.find(key, hash, scratch)? {
                Place::Found(at) => break (at, scratch.len() as u64),
                Place::Free(at) => break (at, 0),
                Place::Full => self.double()?,
            }
        };
        scratch.clear();
        let lengths = [key.len(), value.len()].map(|len| (len as u32).to_le_bytes());
        [lengths.as_flattened(), key, value]
            .iter()
            .try_for_each(|part| scratch.extend_from_slice(part))?;
        self.records.write(scratch, self.end)?;
        self.buckets.write(cast_slice(&[hash, self.end + 1]), at)?;
        self.end += scratch.len() as u64;
        self.wasted += replaced;
        self.len += u64::from(replaced == 0);
        Ok(())
    }

    pub fn remove(&mut self, key: &[u8], scratch: &mut Buffer) -> Result<()> {
        if let Place::Found(at) = self.find(key, self.hasher.hash_one(key), scratch)? {
            self.buckets.write(&[0; size_of::<Entry>()], at)?;
            self.wasted += scratch.len() as u64;
            self.len -= 1;
        }
        Ok(())
    }

    /// Visits every key and its value, in no order.
    pub fn each(
        &self,
        scratch: &mut Buffer,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        for number in 0..1 << self.bits {
            self.space.waiter().poll()?;
            for [_, offset] in self.bucket(number)?.into_iter().filter(|entry| entry[1] != 0) {
                self.read_record(offset - 1, scratch)?;
                let (key, value) = split(scratch);
                visit(key, value)?;
            }
        }
        Ok(())
    }

    fn double(&mut self) -> Result<()> {
        let doubled = self.space.create_for(OWNER)?;
        for number in 0..1 << self.bits {
            let mut halves = [[[0; 2]; ENTRIES]; 2];
            for (index, entry) in self.bucket(number)?.into_iter().enumerate() {
                halves[(entry[0] >> (63 - self.bits)) as usize & 1][index] = entry;
            }
            doubled.write(cast_slice(halves.as_flattened()), 2 * number * BUCKET)?;
        }
        (self.buckets, self.bits) = (doubled, self.bits + 1);
        Ok(())
    }

    fn compact(&mut self, scratch: &mut Buffer) -> Result<()> {
        let (mut fresh, mut own) = (Self::new(self.space.clone())?, Buffer::new(scratch.account()));
        self.each(scratch, |key, value| fresh.insert(key, value, &mut own))?;
        *self = fresh;
        Ok(())
    }
}
