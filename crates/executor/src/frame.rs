//! The register file of one execution.
//!
//! A register holds a word, or names bytes in one of the frame's buffers. Each operator that makes
//! bytes owns a buffer and overwrites it only when asked for its next row, so a column is read
//! where its scan put it, however many operators it passes.
//!
//! # Invariants
//! - F1: an operator that overwrites its input's slots puts them back, with an [`Undo`], before it
//!   asks that input for another row: a nested loop below does not write its outer row again.
//! - F2: [`SCRATCH`] is a stack of the values in the expression being evaluated. A slot names bytes
//!   there only while that expression is.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Account, Buffer, ChargedVec, KB};
use plimsoll_plan::Slot;
use plimsoll_types::Datum;

use crate::large::Unread;

/// What an idle execution keeps of each buffer.
pub(crate) const KEPT: usize = KB;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BufferId(u32);

pub(crate) const SCRATCH: BufferId = BufferId(0);
/// Parameters, and whatever else lasts for a whole run.
pub(crate) const LASTING: BufferId = BufferId(1);

#[derive(Clone, Copy)]
pub(crate) enum Register {
    Null,
    Int(i64),
    Float(f64),
    Bytes { buffer: BufferId, start: u32, len: u32 },
}

impl Register {
    #[inline]
    pub fn boolean(value: bool) -> Self {
        Self::Int(value.into())
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// A boolean's value, or `None` for NULL.
    #[inline]
    pub fn truth(self) -> Option<bool> {
        if let Self::Int(value) = self { Some(value != 0) } else { None }
    }

    /// Names `len` bytes at `start`.
    #[inline]
    pub fn bytes(buffer: BufferId, start: usize, len: usize) -> Result<Self> {
        if u32::try_from(start + len).is_err() {
            let message = "the values of one row take more than 4 GB";
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        Ok(Self::Bytes { buffer, start: start as u32, len: len as u32 })
    }

    /// Holds `datum`. Its bytes are appended to `bytes`, which is or will be the buffer `id`.
    #[inline]
    pub fn holding(datum: Datum<'_>, id: BufferId, bytes: &mut Buffer) -> Result<Self> {
        Ok(match datum {
            Datum::Null => Self::Null,
            Datum::Int(value) => Self::Int(value),
            Datum::Float(value) => Self::Float(value),
            Datum::Bytes(value) => {
                let register = Self::bytes(id, bytes.len(), value.len())?;
                bytes.extend_from_slice(value)?;
                register
            }
        })
    }
}

pub(crate) struct Frame {
    /// The plan's slots, then its parameters.
    registers: ChargedVec<Register>,
    slots: usize,
    buffers: ChargedVec<Buffer>,
    /// The large values of the row that a scan has just loaded.
    pub unread: ChargedVec<Unread>,
    pub has_met_large_values: bool,
}

impl Frame {
    pub fn new(account: &Account, slots: usize) -> Result<Self> {
        let mut frame = Self {
            registers: ChargedVec::new(account),
            slots,
            buffers: ChargedVec::new(account),
            unread: ChargedVec::new(account),
            has_met_large_values: false,
        };
        frame.registers.resize(slots, Register::Null)?;
        for reserved in [SCRATCH, LASTING] {
            let added = frame.add_buffer()?;
            debug_assert!(added == reserved);
        }
        Ok(frame)
    }

    #[inline]
    pub fn account(&self) -> &Account {
        self.registers.account()
    }

    pub fn add_buffer(&mut self) -> Result<BufferId> {
        self.buffers.push(Buffer::new(self.account()))?;
        Ok(BufferId(self.buffers.len() as u32 - 1))
    }

    #[inline]
    pub fn buffer(&mut self, id: BufferId) -> &mut Buffer {
        &mut self.buffers[id.0 as usize]
    }

    /// A buffer's bytes beside the slots, to point them into it.
    #[inline]
    pub fn split(&mut self, id: BufferId) -> (&[u8], &mut [Register]) {
        (&self.buffers[id.0 as usize], &mut self.registers)
    }

    pub fn set_parameters<'d>(
        &mut self,
        values: impl IntoIterator<Item = Datum<'d>>,
    ) -> Result<usize> {
        self.registers.truncate(self.slots);
        // A run that failed may have left some.
        self.unread.clear();
        self.buffer(LASTING).clear();
        for value in values {
            let register = self.store(LASTING, value)?;
            self.registers.push(register)?;
        }
        Ok(self.registers.len() - self.slots)
    }

    #[inline]
    pub fn parameter(&self, index: u32) -> Register {
        self.registers[self.slots + index as usize]
    }

    #[inline]
    pub fn register(&self, slot: Slot) -> Register {
        self.registers[slot.index()]
    }

    #[inline]
    pub fn set(&mut self, slot: Slot, register: Register) {
        self.registers[slot.index()] = register;
    }

    pub fn set_null(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.set(slot, Register::Null));
    }

    /// Makes each of `to` name the same value as its counterpart in `from`.
    pub fn alias(&mut self, to: &[Slot], from: &[Slot]) {
        to.iter().zip(from).for_each(|(&to, &from)| self.set(to, self.register(from)));
    }

    #[inline]
    pub fn datum(&self, register: Register) -> Datum<'_> {
        match register {
            Register::Null => Datum::Null,
            Register::Int(value) => Datum::Int(value),
            Register::Float(value) => Datum::Float(value),
            Register::Bytes { buffer, start, len } => {
                Datum::Bytes(&self.buffers[buffer.0 as usize][start as usize..][..len as usize])
            }
        }
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Datum<'_> {
        self.datum(self.register(slot))
    }

    pub fn values<'a>(&'a self, slots: &'a [Slot]) -> impl Iterator<Item = Datum<'a>> + Clone {
        slots.iter().map(|&slot| self.get(slot))
    }

    /// Appends a value from outside the frame to a buffer.
    #[inline]
    pub fn store(&mut self, buffer: BufferId, datum: Datum<'_>) -> Result<Register> {
        Register::holding(datum, buffer, self.buffer(buffer))
    }

    #[inline]
    pub fn put(&mut self, buffer: BufferId, slot: Slot, datum: Datum<'_>) -> Result<()> {
        self.registers[slot.index()] = self.store(buffer, datum)?;
        Ok(())
    }

    /// The same value, with its bytes appended to `to` unless they are there.
    pub fn copy(&mut self, to: BufferId, register: Register) -> Result<Register> {
        if let Register::Bytes { buffer, start, len } = register
            && let Ok([from, bytes]) =
                self.buffers.get_disjoint_mut([buffer.0 as usize, to.0 as usize])
        {
            let value = Datum::Bytes(&from[start as usize..][..len as usize]);
            return Register::holding(value, to, bytes);
        }
        Ok(register)
    }

    /// Empties the buffers, and gives back the large ones.
    pub fn release(&mut self) {
        self.buffers.iter_mut().for_each(|buffer| buffer.reset(KEPT));
        self.unread.reset(0);
        self.has_met_large_values = false;
    }
}

/// What some slots held before they were overwritten (F1).
pub(crate) struct Undo(ChargedVec<(Slot, Register)>);

impl Undo {
    pub fn new(account: &Account) -> Self {
        Self(ChargedVec::new(account))
    }

    pub fn keep(&mut self, frame: &Frame, slots: impl IntoIterator<Item = Slot>) -> Result<()> {
        slots.into_iter().try_for_each(|slot| self.0.push((slot, frame.register(slot))))
    }

    #[inline]
    pub fn restore(&mut self, frame: &mut Frame) {
        while let Some((slot, register)) = self.0.pop() {
            frame.set(slot, register);
        }
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }
}
