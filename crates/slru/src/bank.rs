//! One bank: a few slots, the pages in them, and which to give up next.
//!
//! A hit takes no lock. It finds its slot by comparing one-byte fingerprints eight at a time,
//! confirms the tag, loads its words, and then checks that no slot of the bank changed hands
//! meanwhile. Its only write is to a use count that is not yet full, so a hot page is only read.
//!
//! # Invariants
//! - S1: a page occupies at most one slot.
//! - S2: a slot's tag is withdrawn, and the version raised, before another page's words enter it.
//! - S3: the words of a tagged slot change only under the mutex.
//! - S4: a slot under I/O is not evicted, and at most one I/O runs on it.
//! - S5: the newest page is not evicted.
//!
//! # Lock order
//! The mutex is a leaf. I/O happens outside it, on a copy of the page.

use plimsoll_base::{Error, Lsn, Result};

use crate::sync::{AtomicU8, AtomicU64, Condvar, Mutex, MutexGuard, Ordering, fence};

const NO_PAGE: u64 = u64::MAX;
const MAX_USES: u8 = 15;
const LOW_BITS: u64 = 0x0101_0101_0101_0101;

#[derive(Clone, Copy)]
pub enum Wait {
    Mutex,
    OthersIo,
}

/// What a bank needs from the cache around it, on behalf of one session.
pub trait Backing<const WORDS: usize> {
    fn read(&self, page: u64, words: &mut [u64; WORDS]) -> Result<()>;
    /// Stores a page whose latest change was logged at `lsn`.
    fn write(&self, page: u64, words: &[u64; WORDS], lsn: Lsn) -> Result<()>;
    fn newest_page(&self) -> u64;
    fn count_hit(&self);
    fn waiting<T>(&self, wait: Wait, work: impl FnOnce() -> T) -> T;
}

#[derive(Clone, Copy)]
struct Slot {
    /// Set as soon as a read begins, unlike the tag.
    page: u64,
    /// The log position of the latest change that is not yet written.
    dirty: Option<Lsn>,
    io: Option<Io>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Io {
    Reading,
    Writing,
}

impl Slot {
    const EMPTY: Self = Self { page: NO_PAGE, dirty: None, io: None };
}

type Slots<'a, const SLOTS: usize> = MutexGuard<'a, [Slot; SLOTS]>;

/// Keeps what writers touch off the cache lines that hits read.
#[repr(align(128))]
struct Guarded<const SLOTS: usize> {
    slots: Mutex<[Slot; SLOTS]>,
    /// One for each slot, so that an I/O wakes only those who wait for it.
    io_done: [Condvar; SLOTS],
}

/// A bank of up to 16 slots. Every call is given the same `memory`, of `SLOTS * WORDS` words.
#[repr(C)]
pub struct Bank<const SLOTS: usize, const WORDS: usize> {
    version: AtomicU64,
    fingerprints: [AtomicU64; 2],
    uses: [AtomicU8; SLOTS],
    tags: [AtomicU64; SLOTS],
    guarded: Guarded<SLOTS>,
}

/// Never zero, which is what an unused slot has.
#[inline]
fn fingerprint(page: u64) -> u64 {
    page.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 57 | 0x80
}

/// Sets the lowest bit of each byte of `word` that is zero, and perhaps of some above it.
#[inline]
fn zero_bytes(word: u64) -> u64 {
    (word.wrapping_sub(LOW_BITS) & !word) >> 7 & LOW_BITS
}

impl<const SLOTS: usize, const WORDS: usize> Bank<SLOTS, WORDS> {
    pub fn empty() -> Self {
        Self {
            version: AtomicU64::new(0),
            fingerprints: std::array::from_fn(|_| AtomicU64::new(0)),
            uses: std::array::from_fn(|_| AtomicU8::new(0)),
            tags: std::array::from_fn(|_| AtomicU64::new(NO_PAGE)),
            guarded: Guarded {
                slots: Mutex::new([Slot::EMPTY; SLOTS]),
                io_done: std::array::from_fn(|_| Condvar::new()),
            },
        }
    }

    #[inline(always)]
    fn find(&self, page: u64) -> Option<usize> {
        let wanted = fingerprint(page) * LOW_BITS;
        let matches = |half: &AtomicU64| zero_bytes(half.load(Ordering::Relaxed) ^ wanted);
        // Interleaving the halves leaves one word to search, with no branch on which half it was.
        let mut candidates = matches(&self.fingerprints[0]) | matches(&self.fingerprints[1]) << 4;
        while candidates != 0 {
            let slot = (candidates.trailing_zeros() / 4) as usize;
            if self.tags.get(slot)?.load(Ordering::Acquire) == page {
                return Some(slot);
            }
            candidates &= candidates - 1;
        }
        None
    }

    fn set_fingerprint(&self, slot: usize, page: u64) {
        let (half, shift) = (&self.fingerprints[slot % 2], slot / 2 * 8);
        let others = half.load(Ordering::Relaxed) & !(0xFF << shift);
        half.store(others | fingerprint(page) << shift, Ordering::Relaxed);
    }

    /// Racing sessions may lose a count between them, which only blurs the choice of victim.
    #[inline(always)]
    fn count_use(&self, slot: usize) {
        let uses = self.uses[slot].load(Ordering::Relaxed);
        if uses < MAX_USES {
            self.uses[slot].store(uses + 1, Ordering::Relaxed);
        }
    }

    /// Fills `out` from `offset` in `page` without locking. False means "use [`read`](Self::read)".
    #[inline(always)]
    pub fn try_read(
        &self,
        memory: &[AtomicU64],
        page: u64,
        offset: usize,
        out: &mut [u64],
    ) -> bool {
        let version = self.version.load(Ordering::Acquire);
        let Some(slot) = self.find(page) else { return false };
        load(&memory[slot * WORDS + offset..][..out.len()], out);
        // Pairs with the fence in `withdraw`: whoever saw another page's word sees its version.
        fence(Ordering::Acquire);
        self.count_use(slot);
        self.version.load(Ordering::Relaxed) == version
    }

    pub fn read(
        &self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        page: u64,
        offset: usize,
        out: &mut [u64],
    ) -> Result<()> {
        let (_slots, slot) = self.lock_page(memory, backing, page)?;
        load(&memory[slot * WORDS + offset..][..out.len()], out);
        Ok(())
    }

    /// Lends the words of `page` to `change`, which runs under the mutex.
    #[inline]
    pub fn change(
        &self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        page: u64,
        lsn: Lsn,
        change: impl FnOnce(&[AtomicU64]),
    ) -> Result<()> {
        let (mut slots, slot) = self.lock_page(memory, backing, page)?;
        change(&memory[slot * WORDS..][..WORDS]);
        slots[slot].dirty = slots[slot].dirty.max(Some(lsn));
        Ok(())
    }

    /// Returns once every change made before the call has been written.
    pub fn write_dirty(&self, memory: &[AtomicU64], backing: &impl Backing<WORDS>) -> Result<()> {
        let mut slots = self.lock(backing);
        for slot in 0..SLOTS {
            while slots[slot].io == Some(Io::Writing) {
                self.await_io(backing, &mut slots, slot);
            }
            if slots[slot].dirty.is_some() {
                let written;
                (slots, written) = self.write_out(memory, backing, slots, slot);
                written?;
            }
        }
        Ok(())
    }

    /// Forgets the pages below `page`, changed or not.
    pub fn discard_before(&self, backing: &impl Backing<WORDS>, page: u64) {
        let mut slots = self.lock(backing);
        for slot in 0..SLOTS {
            while slots[slot].page < page && slots[slot].io.is_some() {
                self.await_io(backing, &mut slots, slot);
            }
            if slots[slot].page < page {
                self.withdraw(slot);
                slots[slot] = Slot::EMPTY;
            }
        }
    }

    #[inline]
    fn lock(&self, backing: &impl Backing<WORDS>) -> Slots<'_, SLOTS> {
        backing.waiting(Wait::Mutex, || self.guarded.slots.lock())
    }

    fn await_io(&self, backing: &impl Backing<WORDS>, slots: &mut Slots<'_, SLOTS>, slot: usize) {
        backing.waiting(Wait::OthersIo, || self.guarded.io_done[slot].wait(slots));
    }

    /// S2. The caller holds the mutex.
    fn withdraw(&self, slot: usize) {
        self.tags[slot].store(NO_PAGE, Ordering::Relaxed);
        self.version.store(self.version.load(Ordering::Relaxed) + 1, Ordering::Release);
        fence(Ordering::Release);
    }

    #[inline]
    fn lock_page(
        &self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        page: u64,
    ) -> Result<(Slots<'_, SLOTS>, usize)> {
        let slots = self.lock(backing);
        let Some(slot) = self.find(page) else { return self.fetch(memory, backing, slots, page) };
        backing.count_hit();
        self.count_use(slot);
        Ok((slots, slot))
    }

    #[cold]
    fn fetch<'a>(
        &'a self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        mut slots: Slots<'a, SLOTS>,
        page: u64,
    ) -> Result<(Slots<'a, SLOTS>, usize)> {
        let mut write_error: Option<Error> = None;
        loop {
            if let Some(slot) = slots.iter().position(|slot| slot.page == page) {
                if slots[slot].io != Some(Io::Reading) {
                    backing.count_hit();
                    return Ok((slots, slot));
                }
                self.await_io(backing, &mut slots, slot);
                continue;
            }
            // On a full disk, a clean page can still make room.
            match self.victim(&slots, backing.newest_page(), write_error.is_some()) {
                Some(slot) if slots[slot].dirty.is_none() => {
                    return self.read_in(memory, backing, slots, slot, page);
                }
                Some(slot) => {
                    let written;
                    (slots, written) = self.write_out(memory, backing, slots, slot);
                    write_error = written.err();
                }
                None => match write_error {
                    Some(error) => return Err(error),
                    None => {
                        let busy = slots.iter().position(|slot| slot.io.is_some());
                        let busy = busy.expect("only one slot is kept for the newest page");
                        self.await_io(backing, &mut slots, busy);
                    }
                },
            }
        }
    }

    /// An empty slot, or else the least used. Among equals the lowest page goes: logs grow upwards.
    fn victim(&self, slots: &[Slot; SLOTS], newest: u64, only_clean: bool) -> Option<usize> {
        // Use count, page and slot in one number, so that the search is a minimum without branches.
        let rank = |(index, slot): (usize, &Slot)| {
            let kept =
                slot.io.is_some() | (slot.page == newest) | only_clean & slot.dirty.is_some();
            let uses = u64::from(self.uses[index].load(Ordering::Relaxed));
            let worth = if slot.page == NO_PAGE { 0 } else { (uses + 1) << 55 | slot.page };
            if kept { u64::MAX } else { worth << 4 | index as u64 }
        };
        let least = slots.iter().enumerate().map(rank).min()?;
        (least != u64::MAX).then_some((least & 15) as usize)
    }

    /// Takes the victim's count off every slot's, so that pages once popular do not stay for ever.
    fn age(&self, victim: usize) {
        let spent = self.uses[victim].load(Ordering::Relaxed);
        for uses in self.uses.iter().filter(|_| spent > 0) {
            uses.store(uses.load(Ordering::Relaxed).saturating_sub(spent), Ordering::Relaxed);
        }
    }

    fn read_in<'a>(
        &'a self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        mut slots: Slots<'a, SLOTS>,
        slot: usize,
        page: u64,
    ) -> Result<(Slots<'a, SLOTS>, usize)> {
        if slots[slot].page != NO_PAGE {
            self.age(slot);
            self.withdraw(slot);
        }
        slots[slot] = Slot { page, dirty: None, io: Some(Io::Reading) };
        drop(slots);
        // The slot may have been withdrawn by another thread, whose fence does not cover our stores.
        fence(Ordering::Release);

        let mut copy = [0; WORDS];
        let read = backing.read(page, &mut copy);
        for (word, &value) in memory[slot * WORDS..].iter().zip(&copy) {
            word.store(value, Ordering::Relaxed);
        }

        let mut slots = self.lock(backing);
        self.guarded.io_done[slot].notify_all();
        slots[slot] = Slot::EMPTY;
        read?;
        slots[slot].page = page;
        self.uses[slot].store(1, Ordering::Relaxed);
        self.set_fingerprint(slot, page);
        self.tags[slot].store(page, Ordering::Release);
        Ok((slots, slot))
    }

    /// The page stays readable and changeable meanwhile; a change makes it dirty again.
    fn write_out<'a>(
        &'a self,
        memory: &[AtomicU64],
        backing: &impl Backing<WORDS>,
        mut slots: Slots<'a, SLOTS>,
        slot: usize,
    ) -> (Slots<'a, SLOTS>, Result<()>) {
        let Slot { page, dirty, .. } = slots[slot];
        let mut copy = [0; WORDS];
        load(&memory[slot * WORDS..], &mut copy);
        slots[slot] = Slot { page, dirty: None, io: Some(Io::Writing) };
        drop(slots);

        let written = backing.write(page, &copy, dirty.unwrap_or_default());

        let mut slots = self.lock(backing);
        slots[slot].io = None;
        if written.is_err() {
            slots[slot].dirty = slots[slot].dirty.max(dirty);
        }
        self.guarded.io_done[slot].notify_all();
        (slots, written)
    }
}

#[inline(always)]
fn load(words: &[AtomicU64], out: &mut [u64]) {
    for (value, word) in out.iter_mut().zip(words) {
        *value = word.load(Ordering::Relaxed);
    }
}
