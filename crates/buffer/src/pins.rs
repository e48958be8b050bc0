//! One session's count of its own pins, so that only its first and last touch shared state.
//!
//! An open-addressing table of 8-byte entries: a frame, a 30-bit count and the latch held.

/// How the session has latched a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Held {
    Nothing,
    Shared,
    Exclusive,
}

#[derive(Clone, Copy)]
struct Entry {
    frame: u32,
    count_and_latch: u32,
}

const EMPTY: Entry = Entry { frame: u32::MAX, count_and_latch: 0 };
const LATCH: u32 = 3;
const ONE_PIN: u32 = 4;
/// Places for each entry. A collision costs a mispredicted branch, more than all else in a pin.
const SPARSENESS: usize = 16;

pub(crate) struct PinTable {
    /// A power of two in length.
    entries: Box<[Entry]>,
    len: usize,
}

impl PinTable {
    pub(crate) fn new() -> Self {
        Self { entries: [EMPTY; 8 * SPARSENESS].into(), len: 0 }
    }

    /// Read-ahead pins runs of consecutive frames, which would form one long cluster unscattered.
    #[inline]
    fn home(&self, frame: u32) -> usize {
        ((u64::from(frame.wrapping_mul(0x9e37_79b9)) * self.entries.len() as u64) >> 32) as usize
    }

    /// Where `frame` is, or the empty place where it would go.
    #[inline]
    fn find(&self, frame: u32) -> usize {
        let mut index = self.home(frame);
        while ![frame, EMPTY.frame].contains(&self.entries[index].frame) {
            index = (index + 1) & (self.entries.len() - 1);
        }
        index
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Counts a pin on `frame`, and says whether it did. The session's first counts only if
    /// `pin_shared` succeeds.
    #[inline(always)]
    pub(crate) fn pin(&mut self, frame: u32, pin_shared: impl FnOnce() -> bool) -> bool {
        let entry = &mut self.entries[self.find(frame)];
        if entry.frame == frame {
            entry.count_and_latch += ONE_PIN;
            return true;
        }
        if !pin_shared() {
            return false;
        }
        *entry = Entry { frame, count_and_latch: ONE_PIN };
        self.len += 1;
        if self.len * SPARSENESS > self.entries.len() {
            self.grow();
        }
        true
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![EMPTY; self.entries.len() * 2].into();
        for entry in std::mem::replace(&mut self.entries, larger) {
            if entry.frame != EMPTY.frame {
                self.entries[self.find(entry.frame)] = entry;
            }
        }
    }

    /// Counts a pin off, and says whether it was the last.
    #[inline]
    pub(crate) fn unpin(&mut self, frame: u32) -> bool {
        let mut hole = self.find(frame);
        self.entries[hole].count_and_latch -= ONE_PIN;
        if self.entries[hole].count_and_latch >= ONE_PIN {
            return false;
        }
        // Close the gap, so that no later search stops short at it.
        let mask = self.entries.len() - 1;
        let mut index = (hole + 1) & mask;
        while self.entries[index].frame != EMPTY.frame {
            let from_home = index.wrapping_sub(self.home(self.entries[index].frame)) & mask;
            if from_home >= index.wrapping_sub(hole) & mask {
                self.entries[hole] = self.entries[index];
                hole = index;
            }
            index = (index + 1) & mask;
        }
        self.entries[hole] = EMPTY;
        self.len -= 1;
        true
    }

    #[inline]
    pub(crate) fn is_latched(&self, frame: u32) -> bool {
        self.entries[self.find(frame)].count_and_latch & LATCH != Held::Nothing as u32
    }

    /// Notes a latch, if the session has none on `frame` and `acquire` succeeds.
    #[inline]
    pub(crate) fn try_hold(
        &mut self,
        frame: u32,
        held: Held,
        acquire: impl FnOnce() -> bool,
    ) -> bool {
        let entry = &mut self.entries[self.find(frame)];
        let latched = entry.count_and_latch & LATCH == Held::Nothing as u32 && acquire();
        entry.count_and_latch |= if latched { held as u32 } else { 0 };
        latched
    }

    #[inline]
    pub(crate) fn set_held(&mut self, frame: u32, held: Held) {
        let entry = &mut self.entries[self.find(frame)];
        entry.count_and_latch = entry.count_and_latch & !LATCH | held as u32;
    }
}
