//! The only ways to a frame's bytes.
//!
//! # Invariants
//! - B5: a frame's bytes are read only under its latch, and written, disk loads and hints included,
//!   only under its exclusive latch.
//! - B6: a latch is held only on a pinned frame, and memory is released only from a chunk whose
//!   frames are all out of service, and so cannot be pinned.

#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};

use plimsoll_base::sync::Ordering;
use plimsoll_base::{Error, PAGE_SIZE, PageId, Result, WaitEvent};
use plimsoll_memory::process;

use crate::frame::Frame;
use crate::pins::Held;
use crate::pool::Pool;
use crate::seal::Page;
use crate::session::PoolSession;
use crate::table::DESCRIPTOR;

/// About as long as a page is usually latched.
const SPINS: u32 = 60;

/// Keeps a page in its frame. It is two words, so that it travels in registers.
pub struct Pin<'s> {
    session: &'s PoolSession,
    index: u32,
}

/// A pinned page under its shared latch.
pub struct ReadPage<'s>(Pin<'s>);

/// A pinned page under its exclusive latch. A panic while it is held poisons the database.
pub struct WritePage<'s>(Pin<'s>);

impl Pool {
    #[inline]
    fn bytes(&self, index: u32) -> *mut Page {
        assert!(index < self.capacity);
        self.pages.as_ptr().cast::<Page>().as_ptr().wrapping_add(index as usize)
    }

    /// Starts bringing a page into the processor's cache, if it is in the pool.
    #[inline]
    pub(crate) fn prefetch(&self, id: PageId) {
        if let Some(index) = self.table.guess(id.to_bits()) {
            plimsoll_memory::prefetch_at(self.bytes(index).cast(), PAGE_SIZE);
        }
    }

    /// The same for where a page's header and first slots are, and its first item.
    #[inline]
    pub(crate) fn prefetch_ends(&self, index: u32) {
        let start = self.pages.as_ptr().as_ptr().wrapping_add(index as usize * PAGE_SIZE);
        plimsoll_memory::prefetch_at(start, 320);
        plimsoll_memory::prefetch_at(start.wrapping_add(PAGE_SIZE - 1), 1);
    }

    /// Copies a frame that the caller has pinned, for writing out. Fails only if it may not `wait`.
    pub(crate) fn copy_out(&self, index: u32, wait: bool, copy: &mut Page) -> bool {
        let latch = self.latch(index);
        if !latch.try_acquire(false) {
            if !wait {
                return false;
            }
            latch.acquire(false, SPINS);
        }
        // SAFETY: the frame is inside the region, and latched shared (B5, B6).
        *copy = unsafe { *self.bytes(index) };
        self.table.frame(index).note_copied();
        latch.release(false);
        true
    }

    /// Retires frames that the caller has claimed and unmapped, and frees their memory. The caller
    /// holds the chunk list, so that no frame enters service meanwhile.
    pub(crate) fn release_frames(&self, frames: Range<u32>) {
        frames.clone().for_each(|index| self.table.frame(index).leave_service());
        let (start, end) = (frames.start as usize, frames.end as usize);
        // SAFETY: nobody can pin these frames, so no reference to their bytes exists (B6).
        unsafe { self.pages.release(start * PAGE_SIZE..end * PAGE_SIZE) };
        // One of the kernel's pages may hold several chunks' descriptors, and goes with the last.
        let per_page = process::page_size() / DESCRIPTOR;
        let start = start / per_page * per_page;
        let end = end.next_multiple_of(per_page).min(self.capacity as usize);
        if !(start..end).any(|index| self.table.frame(index as u32).is_in_service()) {
            // SAFETY: descriptors are atomics.
            unsafe { self.table.descriptors.release(start * DESCRIPTOR..end * DESCRIPTOR) };
        }
    }
}

impl<'s> Pin<'s> {
    /// Takes over a pin that the session has counted.
    #[inline]
    pub(crate) fn adopt(session: &'s PoolSession, index: u32) -> Self {
        Self { session, index }
    }

    #[inline]
    pub fn id(&self) -> PageId {
        PageId::from_bits(self.frame().tag.load(Ordering::Relaxed))
            .expect("a pinned frame keeps its page (B1)")
    }

    #[inline]
    pub(crate) fn frame(&self) -> Frame<'s> {
        self.session.pool.table.frame(self.index)
    }

    #[inline]
    fn try_latch(&self, held: Held) -> bool {
        plimsoll_base::sync::interleave();
        let acquire = || self.session.pool.latch(self.index).try_acquire(held == Held::Exclusive);
        self.session.pins.borrow_mut().try_hold(self.index, held, acquire)
    }

    #[cold]
    fn wait_for_latch(&self, held: Held) -> Result<()> {
        // Only a damaged link leads back to a page already latched, and waiting would never end.
        if self.session.pins.borrow().is_latched(self.index) {
            let PageId { file, block, .. } = self.id();
            return Err(Error::corrupt(format!(
                "block {block} of file {} links to itself",
                file.0
            )));
        }
        let _waiting = self.session.waiter.report(WaitEvent::BufferContent);
        self.session.pool.latch(self.index).acquire(held == Held::Exclusive, SPINS);
        self.session.pins.borrow_mut().set_held(self.index, held);
        Ok(())
    }

    #[inline]
    fn unlatch(&self, held: Held) {
        plimsoll_base::sync::interleave();
        self.session.pins.borrow_mut().set_held(self.index, Held::Nothing);
        self.session.pool.latch(self.index).release(held == Held::Exclusive);
    }

    #[inline]
    pub fn read(self) -> Result<ReadPage<'s>> {
        if !self.try_latch(Held::Shared) {
            self.wait_for_latch(Held::Shared)?;
        }
        Ok(ReadPage(self))
    }

    #[inline]
    pub fn write(self) -> Result<WritePage<'s>> {
        if !self.try_latch(Held::Exclusive) {
            self.wait_for_latch(Held::Exclusive)?;
        }
        Ok(WritePage(self))
    }

    /// Latches the page exclusively if that takes no waiting.
    pub fn try_write(self) -> Option<WritePage<'s>> {
        self.try_latch(Held::Exclusive).then(|| WritePage(self))
    }

    /// Another handle on the pin, for a guard that is about to be forgotten.
    fn duplicate(&self) -> Self {
        Self { ..*self }
    }
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.session.pins.borrow_mut().unpin(self.index) {
            self.frame().unpin();
        }
    }
}

impl<'s> ReadPage<'s> {
    #[inline]
    pub fn id(&self) -> PageId {
        self.0.id()
    }

    pub fn unlatch(self) -> Pin<'s> {
        let page = ManuallyDrop::new(self);
        page.0.unlatch(Held::Shared);
        page.0.duplicate()
    }
}

impl Deref for ReadPage<'_> {
    type Target = Page;
    #[inline]
    fn deref(&self) -> &Page {
        // SAFETY: `self` holds the pin and the shared latch for as long as this borrow (B5, B6).
        unsafe { &*self.0.session.pool.bytes(self.0.index) }
    }
}

impl Drop for ReadPage<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.unlatch(Held::Shared);
    }
}

impl<'s> WritePage<'s> {
    #[inline]
    pub fn id(&self) -> PageId {
        self.0.id()
    }

    /// Whether it has changes that its file lacks.
    pub fn is_dirty(&self) -> bool {
        self.0.frame().is_dirty()
    }

    /// Whether no other session has it pinned.
    pub fn is_pinned_alone(&self) -> bool {
        self.0.frame().pins() == 1
    }

    /// The bytes, for a change that must reach the disk.
    #[inline]
    pub fn change(&mut self) -> &mut Page {
        self.0.frame().set_dirty();
        self.hint()
    }

    /// The bytes, for a change that may be lost. It never dirties the page: torn, a page with no
    /// image in the log could not be repaired.
    #[inline]
    pub fn hint(&mut self) -> &mut Page {
        // SAFETY: `self` holds the pin and the exclusive latch, and is borrowed mutably (B5, B6).
        unsafe { &mut *self.0.session.pool.bytes(self.0.index) }
    }

    pub(crate) fn frame(&self) -> Frame<'s> {
        self.0.frame()
    }

    pub fn unlatch(self) -> Pin<'s> {
        let page = ManuallyDrop::new(self);
        page.0.unlatch(Held::Exclusive);
        page.0.duplicate()
    }
}

impl Deref for WritePage<'_> {
    type Target = Page;
    #[inline]
    fn deref(&self) -> &Page {
        // SAFETY: `self` holds the pin and the exclusive latch for as long as this borrow (B5, B6).
        unsafe { &*self.0.session.pool.bytes(self.0.index) }
    }
}

impl Drop for WritePage<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.session.pool.health.poison("A thread panicked while changing a page.");
        }
        self.0.unlatch(Held::Exclusive);
    }
}
