//! Recording a transaction's changes.

use std::cell::{Cell, RefCell, RefMut};

use plimsoll_base::{Error, Lsn, Result, SqlState};
use plimsoll_memory::{Account, Buffer, ChargedVec, KB};

use super::piece::{LONGEST, Piece, TOPICS, role};
use crate::transaction::Txn;

/// What a session keeps of its transaction's changes.
pub(crate) struct Recorder {
    /// The transaction is to be decoded, if only as an empty one.
    used: Cell<bool>,
    /// The number of the next piece (R1).
    count: Cell<u64>,
    /// The topics that a reader will have at this point. An empty one is unknown.
    topics: RefCell<ChargedVec<Buffer>>,
    piece: RefCell<Buffer>,
}

impl Recorder {
    pub fn new(account: &Account) -> Self {
        Self {
            used: Cell::new(false),
            count: Cell::new(0),
            topics: RefCell::new(ChargedVec::new(account)),
            piece: RefCell::new(Buffer::new(account)),
        }
    }

    #[inline]
    pub fn mark(&self) -> u64 {
        self.count.get()
    }

    pub fn roll_back_to(&self, mark: u64) {
        if self.count.replace(mark) != mark {
            self.topics.borrow_mut().clear();
        }
    }

    #[inline]
    pub fn end(&self) {
        if self.used.replace(false) {
            self.count.set(0);
            self.topics.borrow_mut().reset(KB);
            self.piece.borrow_mut().reset(KB);
        }
    }
}

/// One change on its way into the log. If it is not finished, its statement must fail.
#[must_use = "a change counts only once it is finished"]
pub struct ChangeWriter<'a> {
    txn: &'a Txn,
    topic: u8,
    piece: RefMut<'a, Buffer>,
}

impl ChangeWriter<'_> {
    #[inline]
    pub fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while self.piece.len() + bytes.len() > LONGEST {
            let (fitting, rest) = bytes.split_at(LONGEST - self.piece.len());
            self.piece.extend_from_slice(fitting)?;
            self.txn.slru.waiter().poll()?;
            self.end_piece(role::PART)?;
            bytes = rest;
        }
        self.piece.extend_from_slice(bytes)
    }

    fn end_piece(&mut self, role: u8) -> Result<Lsn> {
        self.txn.manager.log.check_room()?;
        let end = self.txn.append_piece(role, self.topic, &self.piece)?;
        self.piece.clear();
        Ok(end)
    }

    /// Returns where the change ends in the log.
    pub fn finish(mut self) -> Result<Lsn> {
        self.end_piece(role::CHANGE)
    }
}

impl Txn {
    /// Whether changes are to be recorded. Ask once the transaction has an id (R3).
    #[inline]
    pub fn is_decoded(&self) -> bool {
        self.manager.slots.are_reading()
    }

    /// Has the transaction, which has an id, decoded even if it records no change.
    pub fn show_to_slots(&self) {
        self.recorder.used.set(self.recorder.used.get() || self.is_decoded());
    }

    /// Begins a change. Its reader gets `topic` with it, which is logged only when it is new.
    pub fn record_change(&self, topic: &[u8]) -> Result<ChangeWriter<'_>> {
        self.top_xid()?;
        self.recorder.used.set(true);
        let mut writer =
            ChangeWriter { txn: self, topic: 0, piece: self.recorder.piece.borrow_mut() };
        writer.piece.clear();
        if topic.is_empty() {
            return Ok(writer);
        }
        let mut topics = self.recorder.topics.borrow_mut();
        if let Some(place) = topics.iter().position(|known| **known == *topic) {
            writer.topic = place as u8;
            return Ok(writer);
        }
        // Past the limit any will do, and the count varies enough to spare a cycle of tables.
        let place = match topics.len() {
            TOPICS => (self.recorder.mark().wrapping_mul(0x9e37_79b9) >> 16) as usize % TOPICS,
            known => topics.push(Buffer::new(writer.piece.account())).map(|()| known)?,
        };
        topics[place].clear();
        writer.topic = place as u8;
        writer.put(topic)?;
        writer.end_piece(role::TOPIC)?;
        topics[place].extend_from_slice(topic)?;
        Ok(writer)
    }

    /// Logs a change that readers get at once, whatever becomes of the transaction.
    pub fn record_apart(&self, bytes: &[u8]) -> Result<Lsn> {
        if bytes.len() > LONGEST {
            let message = format!("a message outside a transaction cannot exceed {LONGEST} bytes");
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let (log, database) = (&self.manager.log, self.database.get());
        log.check_room()?;
        Piece { role: role::CHANGE, topic: 0, database, top: 0, number: 0, bytes }.append(log)
    }

    fn append_piece(&self, role: u8, topic: u8, bytes: &[u8]) -> Result<Lsn> {
        let (top, database) = (self.top_xid()?.number(), self.database.get());
        let number = self.recorder.count.replace(self.recorder.mark() + 1);
        Piece { role, topic, database, top, number, bytes }.append(&self.manager.log)
    }

    /// R2.
    #[inline]
    pub(crate) fn seal_changes(&self) -> Result<()> {
        if self.recorder.used.get() {
            self.append_piece(role::SEAL, 0, &[]).map(drop)
        } else {
            Ok(())
        }
    }
}
