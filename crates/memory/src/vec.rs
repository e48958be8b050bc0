//! Growable arrays whose capacity is charged.

use std::ops::{Deref, DerefMut};

use plimsoll_base::Result;

use crate::{Account, Charge, MB};

/// A `Vec` that charges before it grows. What its elements own is theirs to charge.
#[derive(Debug)]
pub struct ChargedVec<T> {
    items: Vec<T>,
    charge: Charge,
}

pub type Buffer = ChargedVec<u8>;

impl<T> ChargedVec<T> {
    pub fn new(account: &Account) -> Self {
        Self { items: Vec::new(), charge: Charge::new(account) }
    }

    pub fn with_capacity(account: &Account, capacity: usize) -> Result<Self> {
        let mut vec = Self::new(account);
        vec.reserve(capacity)?;
        Ok(vec)
    }

    pub fn account(&self) -> &Account {
        self.charge.account()
    }

    pub fn capacity(&self) -> usize {
        self.items.capacity()
    }

    /// Makes room for `additional` more elements, and lends the `Vec` to add that many.
    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<&mut Vec<T>> {
        if additional > self.items.capacity() - self.items.len() {
            self.grow(additional)?;
        }
        Ok(&mut self.items)
    }

    #[cold]
    fn grow(&mut self, additional: usize) -> Result<()> {
        let size = size_of::<T>().max(1);
        let old = self.items.capacity();
        // Doubling a large array would fail where a little more still fits.
        let roomy = if old * size < MB { (old * 2).max(64 / size) } else { old + old / 4 };
        let capacity = self.items.len().saturating_add(additional).max(roomy);
        // The old and the new array may both exist while the elements move.
        let moving = if self.items.is_empty() { 0 } else { old };
        self.charge.resize(capacity.saturating_add(moving).max(old).saturating_mul(size))?;
        if moving == 0 {
            self.items = Vec::new();
        }
        self.items.reserve_exact(capacity - self.items.len());
        self.charge.resize(self.items.capacity() * size)
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<()> {
        self.reserve(1)?.push(item);
        Ok(())
    }

    pub fn insert(&mut self, index: usize, item: T) -> Result<()> {
        self.reserve(1)?.insert(index, item);
        Ok(())
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        self.items.pop()
    }

    pub fn remove(&mut self, index: usize) -> T {
        self.items.remove(index)
    }

    pub fn swap_remove(&mut self, index: usize) -> T {
        self.items.swap_remove(index)
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.items.retain(keep);
    }

    pub fn drain(&mut self, range: impl std::ops::RangeBounds<usize>) -> std::vec::Drain<'_, T> {
        self.items.drain(range)
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.items.truncate(len);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.items.clear();
    }

    /// Empties the array, and gives its memory back if that is more than `keep` bytes.
    #[inline]
    pub fn reset(&mut self, keep: usize) {
        self.items.clear();
        if self.charge.bytes() > keep {
            self.items = Vec::new();
            self.charge.shrink(self.charge.bytes());
        }
    }

    /// Moves the contents out, leaving an empty array on the same account.
    pub fn take(&mut self) -> Self {
        let empty = Self::new(self.account());
        std::mem::replace(self, empty)
    }
}

impl<T: Clone> ChargedVec<T> {
    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) -> Result<()> {
        self.reserve(items.len())?.extend_from_slice(items);
        Ok(())
    }

    pub fn resize(&mut self, len: usize, value: T) -> Result<()> {
        self.reserve(len.saturating_sub(self.items.len()))?.resize(len, value);
        Ok(())
    }
}

impl Buffer {
    /// Appends formatted text: the target of `write!`.
    pub fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> Result<()> {
        struct Adapter<'a>(&'a mut Buffer, Result<()>);
        impl std::fmt::Write for Adapter<'_> {
            fn write_str(&mut self, piece: &str) -> std::fmt::Result {
                self.1 = self.0.extend_from_slice(piece.as_bytes());
                self.1.as_ref().copied().map_err(|_| std::fmt::Error)
            }
        }
        let mut adapter = Adapter(self, Ok(()));
        // The adapter keeps the real error.
        _ = std::fmt::write(&mut adapter, text);
        adapter.1
    }
}

impl<T> Deref for ChargedVec<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for ChargedVec<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}
