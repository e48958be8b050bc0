//! The rows that decoding returns, spooled in pieces so that making a long one takes no memory.
//!
//! Each piece ends in a byte that says whether it is its row's last. Before that, the last has the
//! row's position (8 bytes) and transaction (4).

use plimsoll_base::codec::Field;
use plimsoll_base::{Error, Lsn, Result};
use plimsoll_memory::{Buffer, Grant, KB};
use plimsoll_spill::{Spool, SpoolCursor};
use plimsoll_types::{Call, Datum, RowSource};

use super::position;
use crate::Backend;

const PIECE: usize = 8 * KB;
const IN_MEMORY: usize = 256 * KB;
const TRAILER: usize = 12;
/// A row is held as it is read back, in the executor, and as it is sent.
const COPIES: usize = 3;

pub(super) struct Lines {
    pieces: Spool,
    /// What has been written of the next piece.
    piece: Buffer,
    count: u64,
    /// The lengths of the row being written, and of the longest.
    len: usize,
    longest: usize,
    next: SpoolCursor,
}

/// A piece's text, and its trailer if it has one.
fn split(piece: Option<&[u8]>) -> Result<(&[u8], Option<&[u8; TRAILER]>)> {
    let parts = piece.and_then(|piece| match piece.split_last()? {
        (0, text) => Some((text, None)),
        (_, rest) => rest.split_last_chunk().map(|(text, trailer)| (text, Some(trailer))),
    });
    parts.ok_or_else(|| Error::corrupt("a spooled row is malformed"))
}

impl Lines {
    pub fn new(backend: &Backend) -> Self {
        let account = &backend.account;
        let grant = Grant::new(account, Some(IN_MEMORY));
        Self {
            pieces: Spool::new(account, grant, backend.access.spill_space()),
            piece: Buffer::new(account),
            count: 0,
            len: 0,
            longest: 0,
            next: SpoolCursor::default(),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.len += bytes.len();
        bytes.chunks(PIECE).try_for_each(|part| {
            if self.piece.len() >= PIECE {
                self.end_piece(false)?;
            }
            self.piece.extend_from_slice(part)
        })
    }

    fn end_piece(&mut self, last: bool) -> Result<()> {
        self.piece.push(last.into())?;
        self.pieces.push(&self.piece)?;
        self.piece.clear();
        Ok(())
    }

    pub fn end_line(&mut self, at: Lsn, xid: u32) -> Result<()> {
        let piece = self.piece.reserve(TRAILER)?;
        at.0.append_to(piece);
        xid.append_to(piece);
        self.count += 1;
        self.longest = self.longest.max(std::mem::take(&mut self.len));
        self.end_piece(true)
    }

    /// Fails with 53200 if some row is too long to be returned.
    pub fn check_room(&self) -> Result<()> {
        self.piece.account().charge(COPIES * self.longest).map(drop)
    }
}

impl RowSource for Lines {
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        if self.next == self.pieces.end() {
            return Ok(false);
        }
        let (mut ahead, mut len) = (self.next, 0);
        let trailer = loop {
            let (text, trailer) = split(self.pieces.read(&mut ahead)?)?;
            len += text.len();
            if let Some(trailer) = trailer {
                break *trailer;
            }
        };
        let (line, mut filled) = (call.arena.filled(len, 0)?, 0);
        while self.next != ahead {
            let (text, _) = split(self.pieces.read(&mut self.next)?)?;
            line[filled..][..text.len()].copy_from_slice(text);
            filled += text.len();
        }
        let (at, xid) = (Lsn(u64::get(&trailer, 0)), u32::get(&trailer, 8));
        row.copy_from_slice(&[position(at), xid.into(), Datum::Bytes(line)]);
        Ok(true)
    }
}
