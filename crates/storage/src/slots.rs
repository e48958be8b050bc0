//! Sets of one page's slots, and the steps that change many slots at once.

use plimsoll_base::codec::Field;
use plimsoll_buffer::Page;

use crate::heap;
use crate::page::{self, Kind, Slotted, State};

/// Enough for a leaf of the shortest entries.
const WORDS: usize = 11;

/// Slots of one page, counted from zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SlotSet([u64; WORDS]);

impl SlotSet {
    #[inline]
    pub fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    #[inline]
    pub fn contains(&self, index: usize) -> bool {
        self.0.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 == 1)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }

    pub fn len(&self) -> usize {
        self.0.iter().filter(|&&word| word != 0).map(|word| word.count_ones() as usize).sum()
    }

    /// One more than the highest slot.
    pub(crate) fn end(&self) -> usize {
        let last = self.0.iter().rposition(|&word| word != 0);
        last.map_or(0, |at| 64 * (at + 1) - self.0[at].leading_zeros() as usize)
    }

    /// Ascending.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let (mut at, mut word) = (0, self.0[0]);
        std::iter::from_fn(move || {
            while word == 0 {
                at += 1;
                word = *self.0.get(at)?;
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(64 * at + bit)
        })
    }

    #[inline]
    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    #[inline]
    pub(crate) fn within(&self, other: &Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }

    /// Lends the set as a bitmap, lowest bit first, without its trailing zeroes.
    pub(crate) fn with_bitmap<T>(&self, take: impl FnOnce(&[u8]) -> T) -> T {
        take(&self.0.map(u64::to_le_bytes).as_flattened()[..self.end().div_ceil(8)])
    }

    pub(crate) fn from_bitmap(bitmap: &[u8]) -> Self {
        let mut words = [[0; 8]; WORDS];
        words.as_flattened_mut()[..bitmap.len()].copy_from_slice(bitmap);
        Self(words.map(u64::from_le_bytes))
    }
}

impl FromIterator<usize> for SlotSet {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|index| set.insert(index));
        set
    }
}

/// One logged step over a set of slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bulk {
    /// Takes a tree page's slots out.
    Remove,
    /// Frees a heap page's items, and leaves their slots dead or unused.
    Retire(State),
    /// Sets these flags in row headers.
    Flag(u16),
    /// Gathers the page's free space, which its image then leaves out. It has no slots.
    Compact,
}

impl Bulk {
    pub(crate) fn arguments(self) -> (usize, usize) {
        match self {
            Self::Remove => (0, 0),
            Self::Retire(state) => (1, state as usize),
            Self::Flag(flags) => (2, flags.into()),
            Self::Compact => (3, 0),
        }
    }

    /// Whether the step, as the log has it, names only slots that it can change.
    pub(crate) fn is_possible(page: &Page, first: usize, bitmap: &[u8]) -> bool {
        let fits = |index| match first {
            1 => page.is_a(Kind::Heap) && page.slot(index).state != State::Unused,
            2 => page.slot(index).len >= heap::HEADER,
            _ => !page.is_a(Kind::Heap) && index < page.count(),
        };
        bitmap.len() <= size_of::<SlotSet>() && SlotSet::from_bitmap(bitmap).iter().all(fits)
    }

    /// Carries out the step with these [`arguments`](Self::arguments).
    #[inline(never)]
    pub(crate) fn apply(page: &mut Page, first: usize, second: usize, bitmap: &[u8]) {
        let slots = SlotSet::from_bitmap(bitmap);
        match first {
            0 => page::remove_all(page, &slots),
            1 => page::retire_all(page, &slots, State::ALL[second & 3]),
            2 => slots.iter().for_each(|index| {
                let at = page.slot(index).offset + heap::HEADER_FLAGS;
                (u16::get(page, at) | second as u16).set(page, at);
            }),
            _ => page::compact(page),
        }
    }
}
