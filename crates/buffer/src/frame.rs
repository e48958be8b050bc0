//! What the pool knows of one page's worth of memory, in four atomic words.
//!
//! All zeroes is a frame out of service, so descriptors need no setting up, and go back to the
//! system with their pages.
//!
//! # Invariants
//! - B1: a frame is pinned for its page only while `MAPPED`, and `MAPPED` is cleared only by its
//!   sole pinner. So whoever pins it and then finds the right tag has that page until unpinning.
//! - B2: `DIRTY` is set before the change is logged, and cleared only after the page, unchanged
//!   since it was copied, has been written.

use crate::sync::{AtomicU64, Ordering};

const PINS: u64 = (1 << 24) - 1;
const ONE_USE: u64 = 1 << 24;
const USES: u64 = 7 * ONE_USE;
/// The frame's memory is charged.
const IN_SERVICE: u64 = 1 << 32;
/// The page table leads here.
const MAPPED: u64 = 1 << 33;
/// The bytes are the page's.
const LOADED: u64 = 1 << 34;
const DIRTY: u64 = 1 << 35;
/// Changed since it was last copied for writing.
const REDIRTIED: u64 = 1 << 36;
/// Keeps a second thread from writing the page, whose copy could land before the first's.
const WRITING: u64 = 1 << 37;

/// How many turns of the clock a page can earn.
pub(crate) const MAX_USAGE: u8 = 5;

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    /// The packed page id, or zero.
    pub(crate) tag: &'a AtomicU64,
    state: &'a AtomicU64,
    pub(crate) latch: &'a AtomicU64,
    /// One more than the next frame in the page table's chain, or zero.
    pub(crate) next: &'a AtomicU64,
}

impl<'a> Frame<'a> {
    #[inline]
    pub(crate) fn new([tag, state, latch, next]: &'a [AtomicU64; 4]) -> Self {
        Self { tag, state, latch, next }
    }

    #[inline]
    fn state(self) -> u64 {
        self.state.load(Ordering::SeqCst)
    }

    #[inline]
    fn change(self, to: impl FnMut(u64) -> Option<u64>) -> Option<u64> {
        self.state.fetch_update(Ordering::AcqRel, Ordering::Acquire, to).ok()
    }

    /// Pins the frame if it holds the page `tag` (B1). Counts a use, up to `max_usage`.
    #[inline]
    pub(crate) fn pin(self, tag: u64, max_usage: u8) -> bool {
        let one_use =
            |state| if state & USES < u64::from(max_usage) * ONE_USE { ONE_USE } else { 0 };
        if self.change(|state| (state & MAPPED != 0).then(|| state + 1 + one_use(state))).is_none()
        {
            return false;
        }
        let right = self.tag.load(Ordering::Relaxed) == tag;
        if !right {
            self.unpin();
        }
        right
    }

    #[inline]
    pub(crate) fn unpin(self) {
        self.state.fetch_sub(1, Ordering::Release);
    }

    /// How many sessions have it pinned.
    pub(crate) fn pins(self) -> u32 {
        (self.state() & PINS) as u32
    }

    pub(crate) fn usage(self) -> u8 {
        ((self.state() & USES) / ONE_USE) as u8
    }

    pub(crate) fn is_in_service(self) -> bool {
        self.state() & IN_SERVICE != 0
    }

    /// Whether the clock would take it now.
    pub(crate) fn is_reusable(self) -> bool {
        self.state() & (IN_SERVICE | PINS | USES) == IN_SERVICE
    }

    /// Pins a frame that nobody has pinned, whatever it holds.
    pub(crate) fn claim(self) -> bool {
        self.change(|state| (state & (IN_SERVICE | PINS) == IN_SERVICE).then_some(state + 1))
            .is_some()
    }

    /// The clock hand's visit: takes one use off, or claims the frame if it has none left.
    pub(crate) fn sweep(self) -> bool {
        let visit = |state| match state & (IN_SERVICE | PINS) {
            IN_SERVICE if state & USES == 0 => Some(state + 1),
            IN_SERVICE => Some(state - ONE_USE),
            _ => None,
        };
        self.change(visit).is_some_and(|before| before & USES == 0)
    }

    /// Takes a claimed frame from its page, unless somebody else pinned it or it must be written.
    pub(crate) fn unmap(self, discard_changes: bool) -> bool {
        let obstacles = if discard_changes { PINS } else { PINS | DIRTY };
        self.change(|state| (state & obstacles == 1).then_some(IN_SERVICE | 1)).is_some()
    }

    /// Gives a claimed, unmapped frame to the page `tag`.
    pub(crate) fn map(self, tag: u64) {
        self.tag.store(tag, Ordering::Relaxed);
        self.state.store(IN_SERVICE | MAPPED | ONE_USE | 1, Ordering::Release);
    }

    pub(crate) fn enter_service(self) {
        self.state.store(IN_SERVICE, Ordering::Release);
    }

    /// Retires a claimed, unmapped frame.
    pub(crate) fn leave_service(self) {
        self.state.store(0, Ordering::Release);
    }

    #[inline]
    pub(crate) fn is_loaded(self) -> bool {
        self.state() & LOADED != 0
    }

    pub(crate) fn set_loaded(self) {
        self.state.fetch_or(LOADED, Ordering::Release);
    }

    pub(crate) fn is_dirty(self) -> bool {
        self.state() & DIRTY != 0
    }

    /// Called under the exclusive latch.
    #[inline]
    pub(crate) fn set_dirty(self) {
        if self.state() & REDIRTIED == 0 {
            self.state.fetch_or(DIRTY | REDIRTIED, Ordering::SeqCst);
        }
    }

    /// Takes the right to write a pinned, dirty frame out, unless somebody else has it.
    pub(crate) fn begin_write(self) -> bool {
        self.change(|state| (state & (DIRTY | WRITING) == DIRTY).then_some(state | WRITING))
            .is_some()
    }

    /// Called under the latch, as the page is copied for writing.
    pub(crate) fn note_copied(self) {
        self.state.fetch_and(!REDIRTIED, Ordering::SeqCst);
    }

    pub(crate) fn end_write(self, written: bool) {
        let cleaned = |state| if written && state & REDIRTIED == 0 { DIRTY } else { 0 };
        self.change(|state| Some(state & !(WRITING | cleaned(state))));
    }
}
