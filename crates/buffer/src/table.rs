//! Which frame holds a page: a chained hash table whose links are in the frames.
//!
//! A search takes no lock. It may be led astray by a frame that moves to another chain, so a hit
//! counts only once the frame is pinned, and a miss only under the chain's lock.

use crossbeam_utils::CachePadded;
use plimsoll_base::Result;
use plimsoll_base::sync::{AtomicU64, Mutex, MutexGuard, Ordering};
use plimsoll_memory::Region;

use crate::frame::Frame;

const LOCKS: usize = 64;
/// So many consecutive blocks have their chains' heads in one line of the processor's cache.
const RUN: usize = 8;
/// No honest chain is this long.
const MAX_UNLOCKED_STEPS: usize = 32;
pub(crate) const DESCRIPTOR: usize = size_of::<[AtomicU64; 4]>();

pub(crate) struct PageTable {
    pub(crate) descriptors: Region,
    heads: Region,
    locks: [CachePadded<Mutex<()>>; LOCKS],
}

/// A chain that nobody else can change.
pub(crate) struct Chain<'a> {
    table: &'a PageTable,
    tag: u64,
    _lock: MutexGuard<'a, ()>,
}

impl PageTable {
    /// Bytes of chain heads for a table of `frames`.
    pub(crate) fn heads_size(frames: usize) -> usize {
        frames.next_multiple_of(RUN) * size_of::<AtomicU64>()
    }

    pub(crate) fn new(frames: usize) -> Result<Self> {
        Ok(Self {
            descriptors: Region::reserve(frames * DESCRIPTOR)?,
            heads: Region::reserve(Self::heads_size(frames))?,
            locks: std::array::from_fn(|_| Default::default()),
        })
    }

    #[inline]
    pub(crate) fn frame(&self, index: u32) -> Frame<'_> {
        Frame::new(&self.descriptors.words().as_chunks().0[index as usize])
    }

    #[inline]
    fn bucket(&self, tag: u64) -> usize {
        let hash = (tag / RUN as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let line = ((hash * (self.heads.words().len() / RUN) as u64) >> 32) as usize;
        // Rotated, or every file's first block would want a line's first place.
        line * RUN + (tag.wrapping_add(hash) % RUN as u64) as usize
    }

    #[inline]
    fn search(&self, tag: u64, max_steps: usize) -> Option<u32> {
        let mut link = &self.heads.words()[self.bucket(tag)];
        for _ in 0..max_steps {
            let index = link.load(Ordering::Acquire).checked_sub(1)? as u32;
            let frame = self.frame(index);
            if frame.tag.load(Ordering::Relaxed) == tag {
                return Some(index);
            }
            link = frame.next;
        }
        None
    }

    /// The frame that probably holds `tag`.
    #[inline]
    pub(crate) fn guess(&self, tag: u64) -> Option<u32> {
        self.search(tag, MAX_UNLOCKED_STEPS)
    }

    pub(crate) fn lock(&self, tag: u64) -> Chain<'_> {
        Chain { table: self, tag, _lock: self.locks[self.bucket(tag) % LOCKS].lock() }
    }
}

impl Chain<'_> {
    pub(crate) fn find(&self) -> Option<u32> {
        self.table.search(self.tag, usize::MAX)
    }

    fn head(&self) -> &AtomicU64 {
        &self.table.heads.words()[self.table.bucket(self.tag)]
    }

    /// Maps a claimed, unmapped frame.
    pub(crate) fn insert(&self, index: u32) {
        let frame = self.table.frame(index);
        frame.next.store(self.head().load(Ordering::Relaxed), Ordering::Relaxed);
        frame.map(self.tag);
        self.head().store(u64::from(index) + 1, Ordering::Release);
    }

    /// Unmaps a claimed frame, if [`Frame::unmap`] allows.
    pub(crate) fn remove(&self, index: u32, discard_changes: bool) -> bool {
        let frame = self.table.frame(index);
        if !frame.unmap(discard_changes) {
            return false;
        }
        let mut link = self.head();
        while link.load(Ordering::Relaxed) != u64::from(index) + 1 {
            link = self.table.frame(link.load(Ordering::Relaxed) as u32 - 1).next;
        }
        link.store(frame.next.load(Ordering::Relaxed), Ordering::Release);
        frame.tag.store(0, Ordering::Relaxed);
        true
    }
}
