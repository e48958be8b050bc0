//! An allocator for tests that catches memory which nobody charged.
//!
//! A test binary installs [`CountingAllocator`] as its global allocator, and runs one audit at a
//! time, with no other test beside it.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, AtomicPtr, Ordering};

use crate::{Budget, Consumer};

pub struct CountingAllocator {
    live: AtomicIsize,
    /// The budget under audit, or null. Never freed.
    budget: AtomicPtr<Budget>,
    /// The most by which live bytes have exceeded charged ones.
    worst: AtomicIsize,
}

/// What could stand for heap memory. The rest of the budget pays for mappings, which would
/// otherwise hide a leak of their size.
fn charged(budget: &Budget) -> isize {
    [Consumer::Sessions, Consumer::Caches, Consumer::Grants]
        .map(|c| budget.held_by(c))
        .iter()
        .sum::<usize>() as isize
}

impl CountingAllocator {
    #[expect(clippy::new_without_default, reason = "only ever built in a static")]
    pub const fn new() -> Self {
        Self {
            live: AtomicIsize::new(0),
            budget: AtomicPtr::new(std::ptr::null_mut()),
            worst: AtomicIsize::new(0),
        }
    }

    /// Runs `work`, and returns the most bytes that were ever allocated by it and not charged.
    pub fn uncharged_peak(&self, budget: &Arc<Budget>, work: impl FnOnce()) -> usize {
        let before = self.live.load(Ordering::SeqCst) - charged(budget);
        self.worst.store(before, Ordering::SeqCst);
        // Leaked, because another thread may still be looking at it when the audit ends.
        self.budget.store(Arc::into_raw(budget.clone()).cast_mut(), Ordering::SeqCst);
        work();
        self.budget.store(std::ptr::null_mut(), Ordering::SeqCst);
        (self.worst.load(Ordering::SeqCst) - before) as usize
    }

    fn count(&self, change: isize) {
        let live = self.live.fetch_add(change, Ordering::Relaxed) + change;
        // SAFETY: the pointer is null or comes from an `Arc` that is never released.
        if let Some(budget) = unsafe { self.budget.load(Ordering::Acquire).as_ref() }
            && change > 0
        {
            self.worst.fetch_max(live - charged(budget), Ordering::Relaxed);
        }
    }
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.count(layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.count(-(layout.size() as isize));
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        self.count(size as isize - layout.size() as isize);
        // SAFETY: the caller's contract is the same.
        unsafe { System.realloc(pointer, layout, size) }
    }
}
