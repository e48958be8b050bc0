//! A large array that grows in place, without copying.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use plimsoll_base::Result;
use plimsoll_base::clock::{self, Duration};

use crate::{HUGE_PAGE, Region};

/// A huge page that takes longer than this to get costs more than the small pages in it would. That
/// happens when the kernel must compact memory for it, or a hypervisor has taken it back.
const SLOW_HUGE_PAGE: Duration = Duration::from_micros(1200);
/// After a slow one, this many huge pages' worth are taken as small pages.
const SMALL_PAGE_RUN: u32 = 15;

/// An array over reserved address space. Only its length is resident, rounded up to the OS's page,
/// and its owner charges for that before it grows.
pub struct Mapped<T> {
    region: Region,
    len: usize,
    /// Bytes from the start that may be backed by huge pages.
    huge: usize,
    /// How many more huge pages [`fill_to`](Self::fill_to) will decline.
    declining: u32,
    items: PhantomData<T>,
}

impl<T: Pod> Mapped<T> {
    /// An empty array with address space for `capacity` elements.
    pub fn reserve(capacity: usize) -> Result<Self> {
        let region = Region::reserve((capacity * size_of::<T>()).next_multiple_of(HUGE_PAGE))?;
        Ok(Self { region, len: 0, huge: 0, declining: 0, items: PhantomData })
    }

    pub fn capacity(&self) -> usize {
        self.region.size() / size_of::<T>()
    }

    /// Grows, for a caller that is about to write all of the new part.
    pub fn fill_to(&mut self, len: usize) {
        let first = (self.len * size_of::<T>()).next_multiple_of(HUGE_PAGE);
        self.set_len(len);
        for start in (first..self.huge).step_by(HUGE_PAGE) {
            if self.declining > 0 {
                self.region.use_huge_pages(start..start + HUGE_PAGE, false);
            }
            let began = clock::now();
            self.region.populate(start..start + HUGE_PAGE);
            self.declining = match self.declining {
                0 if clock::now() - began > SLOW_HUGE_PAGE => SMALL_PAGE_RUN,
                left => left.saturating_sub(1),
            };
        }
    }

    /// Grows with zeroes or earlier contents, or shrinks and returns the memory to the system.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity());
        let bytes = len * size_of::<T>();
        let whole = bytes / HUGE_PAGE * HUGE_PAGE;
        if whole != self.huge {
            self.region
                .use_huge_pages(whole.min(self.huge)..whole.max(self.huge), whole > self.huge);
            self.huge = whole;
        }
        if len < self.len {
            // SAFETY: `&mut self` excludes every view of the region.
            unsafe {
                self.region.release(
                    bytes
                        ..(self.len * size_of::<T>())
                            .next_multiple_of(HUGE_PAGE)
                            .min(self.region.size()),
                )
            };
        }
        self.len = len;
    }
}

impl<T: Pod> Deref for Mapped<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the region is private, and written only through `deref_mut`.
        bytemuck::cast_slice(&unsafe { self.region.bytes() }[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Mapped<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.region.bytes_mut()[..self.len * size_of::<T>()])
    }
}
