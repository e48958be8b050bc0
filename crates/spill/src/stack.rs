//! A stack of entries of a few words each, with only its top in memory.
//!
//! Memory holds up to two blocks and at least one entry, so the top can always be looked at, and
//! pushing and popping at a block's edge does no I/O each time.

use plimsoll_base::Result;
use plimsoll_memory::{Account, ChargedVec, KB};

use crate::SpillSpace;
use crate::space::SpillFile;

/// The entries that move to or from the file together.
const BLOCK: usize = 128;

pub struct Stack<const WORDS: usize> {
    top: ChargedVec<[u64; WORDS]>,
    /// How many entries lie below those of `top`, in the file.
    on_disk: usize,
    file: Option<SpillFile>,
    space: SpillSpace,
}

impl<const WORDS: usize> Stack<WORDS> {
    pub fn new(account: &Account, space: SpillSpace) -> Self {
        Self { top: ChargedVec::new(account), on_disk: 0, file: None, space }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.on_disk + self.top.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.top.is_empty()
    }

    #[inline]
    pub fn last(&self) -> Option<&[u64; WORDS]> {
        self.top.last()
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut [u64; WORDS]> {
        self.top.last_mut()
    }

    fn offset(entry: usize) -> u64 {
        (entry * size_of::<[u64; WORDS]>()) as u64
    }

    /// Makes sure that the next push succeeds. So does a pop.
    pub fn reserve(&mut self) -> Result<()> {
        if self.top.len() == 2 * BLOCK {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(self.space.create()?),
            };
            let bytes = bytemuck::cast_slice(self.top[..BLOCK].as_flattened());
            file.write(bytes, Self::offset(self.on_disk))?;
            self.top.drain(..BLOCK);
            self.on_disk += BLOCK;
        }
        self.top.reserve(1).map(drop)
    }

    pub fn push(&mut self, entry: [u64; WORDS]) -> Result<()> {
        self.reserve()?;
        self.top.push(entry)
    }

    fn read(file: Option<&SpillFile>, first: usize, block: &mut [[u64; WORDS]]) -> Result<()> {
        let bytes = bytemuck::cast_slice_mut(block.as_flattened_mut());
        file.expect("entries on disk have a file").read_uninterrupted(bytes, Self::offset(first))
    }

    /// Needs no memory and cannot be cancelled. If the file cannot be read, the entries in it
    /// come back as zeroes, and the owner must give up.
    pub fn pop(&mut self) -> Result<Option<[u64; WORDS]>> {
        let entry = self.top.pop();
        if self.top.is_empty() && self.on_disk > 0 {
            self.on_disk -= BLOCK;
            self.top.resize(BLOCK, [0; WORDS])?;
            Self::read(self.file.as_ref(), self.on_disk, &mut self.top)?;
        }
        Ok(entry)
    }

    /// The place, from 0 at the bottom, of the highest entry that is `wanted`.
    pub fn rposition(&self, wanted: impl Fn(&[u64; WORDS]) -> bool) -> Result<Option<usize>> {
        if let Some(place) = self.top.iter().rposition(&wanted) {
            return Ok(Some(self.on_disk + place));
        }
        let mut block = ChargedVec::new(self.top.account());
        for first in (0..self.on_disk).step_by(BLOCK).rev() {
            self.space.waiter().poll()?;
            block.resize(BLOCK, [0; WORDS])?;
            Self::read(self.file.as_ref(), first, &mut block)?;
            if let Some(place) = block.iter().rposition(&wanted) {
                return Ok(Some(first + place));
            }
        }
        Ok(None)
    }

    /// Forgets every entry, and gives back the file and all but a little memory.
    #[inline]
    pub fn clear(&mut self) {
        self.top.reset(KB);
        if self.file.is_some() {
            (self.on_disk, self.file) = (0, None);
        }
    }
}
