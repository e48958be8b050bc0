//! An array that grows only as far as a grant allows: on the heap while small, then mapped, so
//! that growing copies nothing and releasing lowers the resident size.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use plimsoll_base::Result;
use plimsoll_memory::{Grant, HUGE_PAGE, KB, Mapped};

const FIRST_BYTES: usize = 512;
const MOST_ON_HEAP: usize = 64 * KB;
/// The least that a mapping grows by: a multiple of every page size.
const STEP: usize = 64 * KB;

enum Backing<T> {
    Heap(Vec<T>),
    Mapped(Mapped<T>),
}

/// Whether the caller can spill instead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Optional,
    Essential,
}

impl Need {
    pub fn ask(self, grant: &mut Grant, bytes: usize) -> Result<bool> {
        match self {
            Self::Optional => Ok(grant.try_grow(bytes)),
            Self::Essential => grant.require(bytes).map(|()| true),
        }
    }
}

/// The whole backing is initialised and charged to the grant that its owner passes in.
pub(crate) struct Array<T> {
    backing: Backing<T>,
    len: usize,
    capacity: usize,
}

impl<T: Pod> Array<T> {
    pub fn new() -> Self {
        Self { backing: Backing::Heap(Vec::new()), len: 0, capacity: 0 }
    }

    pub fn charged(&self) -> usize {
        self.capacity * size_of::<T>()
    }

    /// Makes room for `additional` more elements; `false` means "spill".
    #[inline]
    pub fn reserve(&mut self, grant: &mut Grant, additional: usize, need: Need) -> Result<bool> {
        if self.has_room(additional) {
            return Ok(true);
        }
        self.grow(grant, (self.len + additional) * size_of::<T>(), need)
    }

    #[inline]
    pub fn has_room(&self, additional: usize) -> bool {
        additional <= self.capacity - self.len
    }

    #[cold]
    fn grow(&mut self, grant: &mut Grant, least: usize, need: Need) -> Result<bool> {
        let held = self.charged();
        let mut bytes = least.next_multiple_of(STEP);
        if least <= MOST_ON_HEAP {
            bytes = least.next_power_of_two().max(FIRST_BYTES);
        }
        if let Backing::Mapped(mapped) = &mut self.backing
            && bytes <= mapped.capacity() * size_of::<T>()
        {
            let whole_pages = least.next_multiple_of(HUGE_PAGE);
            if held >= 2 * HUGE_PAGE && grant.try_grow(whole_pages - held) {
                bytes = whole_pages;
            } else if !need.ask(grant, bytes - held)? {
                return Ok(false);
            }
            self.capacity = bytes / size_of::<T>();
            mapped.fill_to(self.capacity);
            return Ok(true);
        }
        let capacity = bytes / size_of::<T>();
        let mapped = (bytes > MOST_ON_HEAP)
            .then(|| Mapped::reserve(capacity + grant.largest() / size_of::<T>()))
            .transpose()?;
        // The old and the new backing both exist while the elements move.
        if !need.ask(grant, bytes)? {
            return Ok(false);
        }
        let backing = match mapped {
            Some(mut mapped) => {
                mapped.set_len(capacity);
                Backing::Mapped(mapped)
            }
            None => Backing::Heap(vec![T::zeroed(); capacity]),
        };
        let mut larger = Self { backing, len: self.len, capacity };
        larger.copy_from_slice(self);
        *self = larger;
        grant.shrink(held);
        Ok(true)
    }

    /// Lengthens the array into reserved room, and returns the new part, whose contents are stale.
    #[inline]
    pub fn extend(&mut self, count: usize) -> &mut [T] {
        let start = self.len;
        self.len += count;
        &mut self[start..]
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Empties the array and gives its memory back.
    pub fn release(&mut self, grant: &mut Grant) {
        let held = self.charged();
        *self = Self::new();
        grant.shrink(held);
    }
}

impl<T: Pod> Deref for Array<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        match &self.backing {
            Backing::Heap(items) => &items[..self.len],
            Backing::Mapped(items) => &items[..self.len],
        }
    }
}

impl<T: Pod> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.backing {
            Backing::Heap(items) => &mut items[..self.len],
            Backing::Mapped(items) => &mut items[..self.len],
        }
    }
}
