//! Many small allocations that are charged in chunks and freed together.

use std::alloc::Layout;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use bumpalo::Bump;
use plimsoll_base::Result;

use crate::{Account, Charge, KB};

/// An arena keeps no more than this across a reset.
const KEPT: usize = 16 * KB;
/// More than the allocator adds to a chunk: its footer, and rounding to a page.
const CHUNK_OVERHEAD: usize = 4 * KB + 128;

/// A bump allocator for values that need no `Drop`.
pub struct Arena {
    bump: Bump,
    charge: RefCell<Charge>,
}

impl Arena {
    pub fn new(account: &Account) -> Self {
        Self { bump: Bump::new(), charge: RefCell::new(Charge::new(account)) }
    }

    pub fn account(&self) -> Account {
        self.charge.borrow().account().clone()
    }

    /// Bytes charged now.
    pub fn bytes(&self) -> usize {
        self.charge.borrow().bytes()
    }

    #[inline]
    fn make_room<T>(&self, count: usize) -> Result<()> {
        let bytes = size_of::<T>().saturating_mul(count).saturating_add(align_of::<T>());
        if bytes > self.bump.chunk_capacity() { self.add_chunk(bytes) } else { Ok(()) }
    }

    /// Charges for the next chunk, which is twice the last unless that is too small or too dear.
    #[cold]
    fn add_chunk(&self, bytes: usize) -> Result<()> {
        let mut charge = self.charge.borrow_mut();
        let held = self.bump.allocated_bytes();
        let wanted = bytes.max(held.min(256 * KB)).max(held / 4);
        let chunk = if wanted < 2 * KB { 4 * KB } else { wanted.saturating_add(CHUNK_OVERHEAD) };
        charge.resize(held.saturating_add(chunk))?;
        // Under this limit the allocator halves its doubled chunk until it fits.
        let mut limit = chunk;
        let layout =
            Layout::array::<u8>(bytes).expect("the budget is smaller than the address space");
        loop {
            self.bump.set_allocation_limit(Some(held + limit));
            let mut probe = bumpalo::collections::Vec::<u8>::new_in(&self.bump);
            if probe.try_reserve_exact(layout.size()).is_ok() {
                break;
            }
            limit *= 2;
            charge.resize(held + limit)?;
        }
        charge.resize(self.bump.allocated_bytes())
    }

    #[inline]
    pub fn alloc<T>(&self, value: T) -> Result<&mut T> {
        const { assert!(!std::mem::needs_drop::<T>()) };
        self.make_room::<T>(1)?;
        Ok(self.bump.alloc(value))
    }

    #[inline]
    pub fn copy_slice<T: Copy>(&self, items: &[T]) -> Result<&mut [T]> {
        self.make_room::<T>(items.len())?;
        Ok(self.bump.alloc_slice_copy(items))
    }

    #[inline]
    pub fn filled<T: Copy>(&self, len: usize, value: T) -> Result<&mut [T]> {
        self.make_room::<T>(len)?;
        Ok(self.bump.alloc_slice_fill_copy(len, value))
    }

    #[inline]
    pub fn copy_str(&self, text: &str) -> Result<&str> {
        self.make_room::<u8>(text.len())?;
        Ok(self.bump.alloc_str(text))
    }

    /// An empty list that grows in this arena.
    pub fn vec<T: Copy>(&self) -> ArenaVec<'_, T> {
        ArenaVec { arena: self, items: &mut [], len: 0 }
    }

    /// Frees everything at once.
    #[inline]
    pub fn reset(&mut self) {
        let charge = self.charge.get_mut();
        if charge.bytes() > KEPT {
            self.bump = Bump::new();
        } else {
            self.bump.reset();
        }
        if charge.bytes() > self.bump.allocated_bytes() {
            charge.shrink(charge.bytes() - self.bump.allocated_bytes());
        }
    }
}

/// A list in an [`Arena`]. Growing leaves the old array behind, so a long list costs up to four
/// times its size: collect one in a [`ChargedVec`](crate::ChargedVec) and copy it in instead.
pub struct ArenaVec<'a, T> {
    arena: &'a Arena,
    items: &'a mut [T],
    len: usize,
}

impl<'a, T: Copy> ArenaVec<'a, T> {
    fn grow(&mut self, additional: usize, filler: T) -> Result<()> {
        let capacity =
            self.len.saturating_add(additional).max(self.len * 2).max(32 / size_of::<T>().max(1));
        let larger = self.arena.filled(capacity, filler)?;
        larger[..self.len].copy_from_slice(self);
        self.items = larger;
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        if self.len == self.items.len() {
            self.grow(1, item)?;
        }
        self.items[self.len] = item;
        self.len += 1;
        Ok(())
    }

    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<()> {
        if items.len() > self.items.len() - self.len {
            self.grow(items.len(), items[0])?;
        }
        self.items[self.len..self.len + items.len()].copy_from_slice(items);
        self.len += items.len();
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn finish(self) -> &'a mut [T] {
        &mut self.items[..self.len]
    }
}

impl<T> Deref for ArenaVec<'_, T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.items[..self.len]
    }
}

impl<T> DerefMut for ArenaVec<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }
}
