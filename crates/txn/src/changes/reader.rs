//! Reading the log through a slot: gathering each transaction's pieces, and passing them on when
//! its commit is met. Whenever they exceed their allowance, the largest transaction spills.

use plimsoll_base::codec::Reader;
use plimsoll_base::hash::HashMap;
use plimsoll_base::{Error, FlushLog, Lsn, Oid, Result};
use plimsoll_memory::{Account, Buffer, Charge, Grant};
use plimsoll_spill::{SpillSpace, Spool, SpoolCursor};

use super::piece::{LONGEST, Piece, TOPICS, role};
use super::slot::SlotStats;
use super::slots::HeldSlot;
use crate::record::{Ending, ending};
use crate::status::Status;
use crate::transaction::Txn;

/// A transaction's place in the table of open ones, with slack for the table's growth.
const BYTES_PER_TRANSACTION: usize = 4 * size_of::<(u64, Open)>();

#[derive(Clone, Copy, Debug)]
pub struct Committed {
    pub number: u64,
    /// Where its first piece begins.
    pub first: Lsn,
    /// Where its commit ends.
    pub end: Lsn,
    /// A `timestamptz`.
    pub time: i64,
}

/// Takes transactions in the order of their commits.
pub trait Output {
    fn begin(&mut self, transaction: &Committed) -> Result<()>;
    /// `topic` means something only if the change was recorded with one. A change that was
    /// recorded apart comes between transactions.
    fn change(&mut self, at: Lsn, topic: &[u8], change: &[u8]) -> Result<()>;
    fn commit(&mut self, transaction: &Committed) -> Result<()>;
    /// Whether reading should stop before the next transaction.
    fn is_full(&self) -> bool;
}

pub struct Reading<'a> {
    pub account: &'a Account,
    pub space: SpillSpace,
    /// `logical_decoding_work_mem`.
    pub allowance: Option<usize>,
    /// No record that begins here or later is read.
    pub upto: Option<Lsn>,
    /// Without one, changes are passed over.
    pub output: Option<&'a mut dyn Output>,
}

/// Where a slot stands once what was read has been consumed (R4).
#[derive(Clone, Copy, Debug)]
pub struct Reached {
    pub restart: Lsn,
    pub confirmed: Lsn,
}

/// A transaction whose end has not been met.
struct Open {
    first: Lsn,
    /// Each is a [`Gathered`].
    pieces: Spool,
    spilled: bool,
}

/// A piece in its transaction's spool, where the fields lie in this order.
struct Gathered<'a> {
    at: Lsn,
    role: u8,
    topic: u8,
    bytes: &'a [u8],
}

impl<'a> Gathered<'a> {
    fn parse(row: &'a [u8]) -> Result<Self> {
        let mut fields = Reader::new(row);
        let (at, role, topic) = (Lsn(fields.field()?), fields.field()?, fields.field()?);
        Ok(Self { at, role, topic, bytes: fields.rest() })
    }
}

struct Decoder<'a> {
    txn: &'a Txn,
    reading: Reading<'a>,
    database: Oid,
    confirmed: Lsn,
    open: HashMap<u64, Open>,
    table: Charge,
    /// Of all the open transactions' pieces.
    in_memory: usize,
    row: Buffer,
    topics: [Buffer; TOPICS],
    stats: SlotStats,
}

impl HeldSlot<'_> {
    /// Reads what has committed since the slot's position, without moving it.
    pub fn read(&self, reading: Reading<'_>) -> Result<Reached> {
        let (restart, confirmed) = (self.with(|slot| slot.check_valid())?, self.confirmed()?);
        let account = reading.account;
        let mut decoder = Decoder {
            txn: self.txn,
            // Shortens the output's lifetime, which a reference to it cannot do unasked.
            reading: Reading { output: reading.output.map(|output| output as _), ..reading },
            database: self.txn.database.get(),
            confirmed,
            open: HashMap::default(),
            table: Charge::new(account),
            in_memory: 0,
            row: Buffer::new(account),
            topics: std::array::from_fn(|_| Buffer::new(account)),
            stats: SlotStats::default(),
        };
        let reached = decoder.run(restart);
        self.with(|slot| {
            let (total, more) = (&mut slot.stats, decoder.stats);
            total.spilled_transactions += more.spilled_transactions;
            total.spills += more.spills;
            total.spilled_bytes += more.spilled_bytes;
            total.transactions += more.transactions;
            total.bytes += more.bytes;
            // If it was lost meanwhile, that is why the log could not be read.
            slot.check_valid()
        })?;
        reached
    }
}

impl Decoder<'_> {
    fn run(&mut self, restart: Lsn) -> Result<Reached> {
        let manager = &self.txn.manager;
        // In this order, so that whoever had ended without a record before `end` was lost in a crash.
        let ((running, next), end) = (manager.running.lock_and_list(), manager.log.end());
        manager.log.flush_through(end)?;
        let upto = self.reading.upto.map_or(end, |upto| upto.min(end));
        let (mut log, mut at) = (manager.log.reader(restart, self.reading.account)?, restart);
        while at < upto && !self.reading.output.as_ref().is_some_and(|output| output.is_full()) {
            self.txn.slru.waiter().poll()?;
            let record = log.next_durable()?;
            if !record.body.is_empty() {
                self.take(at, record.end, record.body)?;
            }
            at = record.end;
        }
        let may_commit = |number: &u64| at < end || *number >= next || running.contains(number);
        let open = self.open.iter().filter(|(number, _)| may_commit(number));
        Ok(Reached { restart: open.map(|(_, open)| open.first).fold(at, Lsn::min), confirmed: at })
    }

    fn take(&mut self, start: Lsn, end: Lsn, body: &[u8]) -> Result<()> {
        if let Some(piece) = Piece::parse(body)? {
            return if piece.database == self.database {
                self.gather(start, end, piece)
            } else {
                Ok(())
            };
        }
        let Some(Ending { number, committed_at }) = ending(body)? else { return Ok(()) };
        let Some(open) = self.open.remove(&number) else { return Ok(()) };
        self.in_memory -= open.pieces.in_memory();
        match committed_at.filter(|_| start >= self.confirmed) {
            Some(time) => {
                self.replay(&Committed { number, first: open.first, end, time }, open.pieces)
            }
            None => Ok(()),
        }
    }

    fn gather(&mut self, start: Lsn, end: Lsn, piece: Piece<'_>) -> Result<()> {
        if piece.top == 0 {
            let output = self.reading.output.as_mut().filter(|_| start >= self.confirmed);
            return output.map_or(Ok(()), |output| output.change(end, &[], piece.bytes));
        }
        if piece.number == 0 && !self.open.contains_key(&piece.top) {
            self.begin(piece.top, start)?;
        }
        let Some(open) = self.open.get_mut(&piece.top) else {
            let is_due = piece.role == role::SEAL && start >= self.confirmed;
            if is_due && self.txn.outcome(piece.top)? == Some(Status::Committed) {
                let message =
                    format!("the log lacks the first changes of transaction {}", piece.top);
                return Err(Error::corrupt(message));
            }
            return Ok(());
        };
        if self.reading.output.is_none() {
            return Ok(());
        }
        self.in_memory -= open.pieces.in_memory();
        let mut kept = open.pieces.end();
        open.pieces.seek(&mut kept, piece.number)?;
        open.pieces.truncate(kept);
        if piece.role != role::SEAL {
            self.row.clear();
            for part in [&start.0.to_le_bytes()[..], &[piece.role, piece.topic], piece.bytes] {
                self.row.extend_from_slice(part)?;
            }
            open.counting_spills(&mut self.stats, |pieces| pieces.push(&self.row))?;
        }
        self.in_memory += open.pieces.in_memory();
        while self.reading.allowance.is_some_and(|allowance| self.in_memory > allowance)
            && let Some(largest) =
                self.open.values_mut().max_by_key(|open| (open.pieces.in_memory(), open.first))
        {
            self.in_memory -= largest.pieces.in_memory();
            largest.counting_spills(&mut self.stats, Spool::write_out)?;
        }
        Ok(())
    }

    fn begin(&mut self, number: u64, first: Lsn) -> Result<()> {
        if self.txn.outcome(number)? == Some(Status::Aborted) {
            return Ok(());
        }
        let Reading { account, space, allowance, .. } = &self.reading;
        self.table.resize(self.table.bytes().max((self.open.len() + 1) * BYTES_PER_TRANSACTION))?;
        let pieces = Spool::new(account, Grant::new(account, *allowance), space.clone());
        self.open.insert(number, Open { first, pieces, spilled: false });
        Ok(())
    }

    fn replay(&mut self, transaction: &Committed, mut pieces: Spool) -> Result<()> {
        let Some(output) = &mut self.reading.output else { return Ok(()) };
        output.begin(transaction)?;
        let (mut cursor, whole) = (SpoolCursor::default(), &mut self.row);
        let mut ahead = cursor;
        while cursor != pieces.end() {
            self.txn.slru.waiter().poll()?;
            // Measured first, because growing by steps would need twice the room.
            let mut len = 0;
            while let Some(row) = pieces.read(&mut ahead)? {
                let piece = Gathered::parse(row)?;
                len += piece.bytes.len();
                if piece.role != role::PART {
                    break;
                }
            }
            whole.reset(LONGEST);
            whole.reserve(len)?;
            while cursor != ahead {
                let piece = Gathered::parse(pieces.read(&mut cursor)?.unwrap_or_default())?;
                whole.extend_from_slice(piece.bytes)?;
                let topic = &mut self.topics[usize::from(piece.topic) % TOPICS];
                match piece.role {
                    role::PART => {}
                    role::TOPIC => std::mem::swap(topic, whole),
                    _ => output.change(piece.at, topic, whole)?,
                }
            }
            self.stats.bytes += len as u64;
        }
        whole.reset(LONGEST);
        self.stats.transactions += 1;
        output.commit(transaction)
    }
}

impl Open {
    /// A spool also spills by itself, when the memory limit refuses it or it has done so before.
    fn counting_spills(
        &mut self,
        stats: &mut SlotStats,
        work: impl FnOnce(&mut Spool) -> Result<()>,
    ) -> Result<()> {
        let before = self.pieces.on_disk();
        work(&mut self.pieces)?;
        if let written @ 1.. = self.pieces.on_disk() - before {
            stats.spilled_transactions += u64::from(!std::mem::replace(&mut self.spilled, true));
            stats.spills += 1;
            stats.spilled_bytes += written;
        }
        Ok(())
    }
}
