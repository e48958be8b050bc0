//! Passes over large tables, which read ahead and leave the rest of the cache alone.
//!
//! Once the pool cannot grow, such a pass reuses a small ring of frames instead of turning the
//! clock. A frame that somebody else has come to want drops out of the ring.

use std::io::IoSliceMut;

use plimsoll_base::{BlockNo, PageId, Result, WaitEvent};
use smallvec::SmallVec;

use crate::frame::MAX_USAGE;
use crate::guard::{Pin, WritePage};
use crate::pool::Pool;
use crate::session::PoolSession;
use crate::stats::Context;
use crate::write::MAX_RUN;

/// A table no larger than this may well be in the processor's cache.
const CACHED_BLOCKS: u32 = 256;

/// A pass over more than this share of the pool uses a ring.
pub(crate) const LARGE_SHARE: u32 = 4;

/// The state of one pass over a file. It holds no pins, and at most a few kilobytes.
pub struct Ring {
    pub(crate) context: Context,
    /// How many blocks the pass covers.
    blocks: u32,
    /// Zero for a pass too small to need a ring.
    size: usize,
    /// The frames that it has filled; once there are enough, the oldest is at `next`.
    frames: Vec<u32>,
    next: usize,
    /// Blocks that were read ahead, and so counted already.
    ahead: std::ops::Range<u32>,
}

impl Ring {
    /// Claims the ring's oldest frame, unless the ring has room or the frame is wanted.
    pub(crate) fn claim_oldest(&self, pool: &Pool) -> Option<u32> {
        let index = *self.frames.get(self.next)?;
        (pool.table.frame(index).usage() <= 1 && pool.table.frame(index).claim()).then_some(index)
    }

    /// Puts a frame in the oldest's place.
    pub(crate) fn adopt(&mut self, index: u32) {
        match self.frames.get_mut(self.next) {
            Some(oldest) => *oldest = index,
            None => self.frames.push(index),
        }
        self.next = (self.next + 1) % self.size;
    }

    /// Whether the pass is large.
    pub fn is_needed(&self) -> bool {
        self.size > 0
    }

    /// Itself, if the pass is large.
    pub fn if_needed(&mut self) -> Option<&mut Self> {
        self.is_needed().then_some(self)
    }
}

impl PoolSession {
    /// Starts a pass over `blocks` pages.
    pub fn ring(&self, context: Context, blocks: u32) -> Ring {
        // A writer's ring is long enough that the log is flushed once for many pages.
        self.ring_of(context, blocks, if context == Context::BulkRead { 2 * MAX_RUN } else { 256 })
    }

    /// The same with a ring of at most `wanted` frames, or at zero with none.
    pub fn ring_of(&self, context: Context, blocks: u32, wanted: usize) -> Ring {
        let capacity = self.pool.capacity;
        let large =
            wanted > 0 && self.context == Context::Normal && blocks > capacity / LARGE_SHARE;
        let size = if large { wanted.min(capacity as usize / 8).max(1) } else { 0 };
        let context = if large { context } else { self.context };
        Ring { context, blocks, size, frames: Vec::new(), next: 0, ahead: 0..0 }
    }

    /// Pins the next page of a pass that goes through a file in order.
    #[inline]
    pub fn pin_next(&self, id: PageId, ring: &mut Ring, read_ahead: bool) -> Result<Pin<'_>> {
        self.sample(id, ring.blocks);
        // One pass over a large table says little of what will be wanted again.
        let max_usage =
            if ring.is_needed() || ring.ahead.contains(&id.block.0) { 1 } else { MAX_USAGE };
        let mut pin = self.find(id, max_usage, ring.if_needed())?;
        if read_ahead && !pin.frame().is_loaded() {
            pin = self.read_ahead(pin, ring)?;
        } else if read_ahead && ring.blocks > CACHED_BLOCKS && !ring.ahead.contains(&id.block.0) {
            self.pool.prefetch(PageId { block: BlockNo(id.block.0 + 1), ..id });
        }
        if ring.ahead.contains(&id.block.0) && pin.frame().is_loaded() {
            return Ok(pin);
        }
        self.loaded(pin, ring.context)
    }

    /// Loads `first` and the missing pages right after it with one read. Whatever goes wrong, those
    /// pages stay unloaded, for whoever needs one to find out why.
    #[inline(never)]
    fn read_ahead<'s>(&'s self, first: Pin<'s>, ring: &mut Ring) -> Result<Pin<'s>> {
        let id = first.id();
        let most =
            MAX_RUN.min(if ring.size > 0 { ring.size } else { self.pool.top() as usize / 8 });
        let later =
            (id.block.0 + 1..ring.blocks).map(|block| PageId { block: BlockNo(block), ..id });
        let missing = later
            .take_while(|id| self.pool.table.guess(id.to_bits()).is_none())
            .take(most.saturating_sub(1));
        let pins: SmallVec<[Pin<'s>; MAX_RUN]> =
            missing.map_while(|id| self.find(id, 1, ring.if_needed()).ok()).collect();

        let mut pages = SmallVec::<[WritePage<'s>; MAX_RUN]>::new();
        pages.push(first.write()?);
        if !pages[0].frame().is_loaded() {
            pages.extend(
                pins.into_iter()
                    .map_while(|pin| pin.try_write().filter(|page| !page.frame().is_loaded())),
            );
            let _waiting = self.waiter.report(WaitEvent::DataFileRead);
            let mut places: SmallVec<[_; MAX_RUN]> =
                pages.iter_mut().map(|page| IoSliceMut::new(page.hint())).collect();
            let read = self.pool.files.get(id.file, id.fork)?.read_run(id.block, &mut places);
            drop(places);
            let sound = pages[..read]
                .iter()
                .take_while(|page| self.pool.fault_in(page, page.id()).is_none());
            let loaded = sound.map(|page| page.frame().set_loaded()).count() as u32;
            self.stats.count_read(ring.context, id.file, loaded.into());
            ring.ahead = id.block.0..id.block.0 + loaded;
        }
        Ok(pages.into_iter().next().expect("the first was added").unlatch())
    }
}
