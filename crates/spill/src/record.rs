//! A key and a payload as one byte string: the two lengths, then the two parts.
//!
//! A length is one byte, or [`LONG`] and four more.

use std::ops::Range;

use plimsoll_base::codec::Field;
use plimsoll_base::{Error, Result, SqlState};

const LONG: u8 = u8::MAX;
const MAX_HEADER: usize = 10;

/// The encoded lengths of a record.
pub(crate) struct Header {
    bytes: [u8; MAX_HEADER],
    len: usize,
}

/// `bytes`' length, if a record can hold that much.
#[inline]
pub(crate) fn checked_len(bytes: &[u8]) -> Result<u32> {
    u32::try_from(bytes.len()).map_err(|_| {
        Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "a row of more than 4 GB cannot be stored")
    })
}

impl Header {
    #[inline]
    pub fn new(key: &[u8], payload: &[u8]) -> Result<Self> {
        let mut header = Self { bytes: [0; MAX_HEADER], len: 0 };
        for len in [checked_len(key)?, checked_len(payload)?] {
            header.bytes[header.len] = len.min(u32::from(LONG)) as u8;
            header.len += 1;
            if len >= u32::from(LONG) {
                len.set(&mut header.bytes, header.len);
                header.len += u32::LEN;
            }
        }
        Ok(header)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// Where a record's parts lie in the bytes that hold it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub start: usize,
    key: usize,
    payload: usize,
    pub end: usize,
}

impl Record {
    /// The record at `start`, if its header is all there. Its parts may reach past `bytes`.
    #[inline]
    pub fn parse(bytes: &[u8], start: usize) -> Option<Self> {
        let length = |at: usize| match *bytes.get(at)? {
            LONG => Some((u32::get(bytes.get(at + 1..at + 5)?, 0) as usize, at + 5)),
            short => Some((usize::from(short), at + 1)),
        };
        let (key_len, at) = length(start)?;
        let (payload_len, key) = length(at)?;
        Some(Self { start, key, payload: key + key_len, end: key + key_len + payload_len })
    }

    /// The record at `start`, which this crate put in memory.
    #[inline]
    pub fn at(bytes: &[u8], start: usize) -> Self {
        Self::parse(bytes, start).expect("a record starts here")
    }

    #[inline]
    pub fn whole(self) -> Range<usize> {
        self.start..self.end
    }

    #[inline]
    pub fn key(self) -> Range<usize> {
        self.key..self.payload
    }

    #[inline]
    pub fn payload(self) -> Range<usize> {
        self.payload..self.end
    }

    #[inline]
    pub fn parts(self, bytes: &[u8]) -> (&[u8], &[u8]) {
        (&bytes[self.key()], &bytes[self.payload()])
    }
}

/// Fills `room`, which is exactly as long as the three together.
#[inline]
pub(crate) fn write(room: &mut [u8], header: &Header, key: &[u8], payload: &[u8]) {
    let (head, rest) = room.split_at_mut(header.len);
    match head {
        [first, second] => [*first, *second] = [header.bytes[0], header.bytes[1]],
        _ => head.copy_from_slice(header.bytes()),
    }
    let (key_room, payload_room) = rest.split_at_mut(key.len());
    key_room.copy_from_slice(key);
    payload_room.copy_from_slice(payload);
}

/// A key's first sixteen bytes, padded with zeroes: keys whose prefixes differ order as those do.
#[inline]
pub(crate) fn prefix(bytes: &[u8], key: Range<usize>) -> u128 {
    let kept = key.len().min(16);
    let word = match bytes[key.start..].first_chunk() {
        Some(chunk) => u128::from_be_bytes(*chunk),
        None => {
            let mut padded = [0; 16];
            padded[..kept].copy_from_slice(&bytes[key]);
            u128::from_be_bytes(padded)
        }
    };
    word & !u128::MAX.checked_shr(8 * kept as u32).unwrap_or(0)
}
