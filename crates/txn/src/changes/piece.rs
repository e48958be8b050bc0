//! The log record that holds a change, or part of a long one.
//!
//! | offset | bytes | field |
//! | --- | --- | --- |
//! | 0 | 1 | the record's kind |
//! | 1 | 1 | the piece's [`role`] |
//! | 2 | 1 | which of the transaction's topics it is, or is about |
//! | 4 | 4 | the database |
//! | 8 | 8 | the top-level transaction, or zero for a message outside any |
//! | 16 | 8 | its number in the transaction (R1) |

use plimsoll_base::codec::{Field, Reader};
use plimsoll_base::{Lsn, Oid, Result};
use plimsoll_memory::KB;
use plimsoll_wal::Log;

use crate::record::PIECE;

const HEADER: usize = 24;
/// The most bytes in one piece.
pub(super) const LONGEST: usize = 60 * KB;
/// How many topics a transaction's writer and reader remember.
pub(super) const TOPICS: usize = 16;

pub(super) mod role {
    /// The next piece continues this one.
    pub const PART: u8 = 0;
    /// It ends a change.
    pub const CHANGE: u8 = 1;
    /// It ends a topic, which replaces the one in its place.
    pub const TOPIC: u8 = 2;
    /// R2.
    pub const SEAL: u8 = 3;
}

#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub role: u8,
    pub topic: u8,
    pub database: Oid,
    pub top: u64,
    pub number: u64,
    pub bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    pub fn append(&self, log: &Log) -> Result<Lsn> {
        let mut header = [0; HEADER];
        header[..3].copy_from_slice(&[PIECE, self.role, self.topic]);
        self.database.0.set(&mut header, 4);
        self.top.set(&mut header, 8);
        self.number.set(&mut header, 16);
        log.append(&[&header, self.bytes])
    }

    /// `None` for a record of another kind.
    pub fn parse(body: &'a [u8]) -> Result<Option<Self>> {
        if body[0] != PIECE {
            return Ok(None);
        }
        let mut fields = Reader::new(body);
        let start = fields.take(4)?;
        Ok(Some(Self {
            role: start[1],
            topic: start[2],
            database: Oid(fields.field()?),
            top: fields.field()?,
            number: fields.field()?,
            bytes: fields.rest(),
        }))
    }
}
