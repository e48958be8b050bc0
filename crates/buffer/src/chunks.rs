//! The pool's size: growing and shrinking, a chunk of frames at a time.
//!
//! # Invariants
//! - B8: a chunk is charged whole before any of its frames enters service, and credited only
//!   after its memory is released.

use std::ops::Range;

use plimsoll_base::sync::Ordering;
use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_memory::{Charge, Grant, HUGE_PAGE, Reclaim};

use crate::pool::Pool;
use crate::stats::Context;
use crate::table::DESCRIPTOR;
use crate::write::Writer;

/// A page, its descriptor, and its place in a checkpoint's sorted list.
const FRAME_COST: usize = PAGE_SIZE + DESCRIPTOR + size_of::<u64>();

pub(crate) enum Funding {
    /// Memory that nobody else wants, above a floor that is charged for good so that there is
    /// always room to commit and checkpoint.
    Idle(Charge),
    /// A session's grant, which may take memory from the shared pool.
    Grant(Grant),
}

pub(crate) struct Chunks {
    capacity: u32,
    frames_per_chunk: usize,
    /// How many chunks are paid for in advance.
    floor: usize,
    in_service: Vec<bool>,
    /// No chunk before this is out of service.
    first_idle: usize,
    /// Frames in service that have not been handed out.
    unused: Range<u32>,
    funding: Funding,
}

impl Chunks {
    pub(crate) fn new(capacity: u32, funding: Funding) -> Self {
        let (frames_per_chunk, floor) = match funding {
            Funding::Idle(_) => (HUGE_PAGE / PAGE_SIZE, 2),
            // The fewest that a split of every level of a tree can need at once.
            Funding::Grant(_) => (16, 0),
        };
        let in_service = vec![false; (capacity as usize).div_ceil(frames_per_chunk)];
        Self { capacity, frames_per_chunk, floor, in_service, first_idle: 0, unused: 0..0, funding }
    }

    pub(crate) fn floor_cost(&self) -> usize {
        (self.floor * self.frames_per_chunk).min(self.capacity as usize) * FRAME_COST
            + self.in_service.len()
    }

    fn frames_of(&self, chunk: usize) -> Range<u32> {
        let start = (chunk * self.frames_per_chunk) as u32;
        start..self.capacity.min(start + self.frames_per_chunk as u32)
    }

    pub(crate) fn frames_in_service(&self) -> usize {
        let chunks = self.in_service.iter().enumerate().filter(|(_, used)| **used);
        chunks.map(|(chunk, _)| self.frames_of(chunk).len()).sum()
    }

    /// Charges for `chunk`. Only a caller with nothing latched may `reclaim` memory from others.
    fn pay(&mut self, chunk: usize, reclaim: bool) -> Result<bool> {
        let cost = self.frames_per_chunk * FRAME_COST;
        Ok(match &mut self.funding {
            _ if chunk < self.floor => true,
            Funding::Idle(charge) => charge.grow_if_idle(cost),
            Funding::Grant(grant) if grant.bytes() == 0 => grant.require(cost).map(|()| true)?,
            Funding::Grant(grant) => reclaim && grant.try_grow(cost),
        })
    }

    fn refund(&mut self, chunk: usize) -> usize {
        let cost = self.frames_per_chunk * FRAME_COST;
        match &mut self.funding {
            Funding::Idle(charge) => charge.shrink(cost),
            Funding::Grant(grant) => grant.shrink(cost),
        }
        if self.frames_of(chunk).contains(&self.unused.start) {
            self.unused = 0..0;
        }
        self.in_service[chunk] = false;
        self.first_idle = self.first_idle.min(chunk);
        cost
    }
}

impl Pool {
    /// Claims a frame that the pool has not used yet, growing if it can.
    pub(crate) fn claim_unused(&self, nothing_latched: bool) -> Result<Option<u32>> {
        let Some(mut chunks) = self.chunks.try_lock() else { return Ok(None) };
        if chunks.unused.is_empty() {
            let chunk = chunks.first_idle
                + chunks.in_service[chunks.first_idle..].iter().take_while(|used| **used).count();
            chunks.first_idle = chunk;
            if chunk == chunks.in_service.len() || !chunks.pay(chunk, nothing_latched)? {
                return Ok(None);
            }
            let frames = chunks.frames_of(chunk);
            // Not for the floor, so that a small database stays small.
            if self.huge_pages && chunk >= chunks.floor {
                self.pages.use_huge_pages(
                    frames.start as usize * PAGE_SIZE..frames.end as usize * PAGE_SIZE,
                    true,
                );
            }
            frames.clone().for_each(|index| self.table.frame(index).enter_service());
            self.top.fetch_max(frames.end, Ordering::Release);
            chunks.in_service[chunk] = true;
            chunks.unused = frames;
        }
        Ok(chunks.unused.find(|&index| self.table.frame(index).claim()))
    }

    /// Empties a chunk and frees its memory, unless one of its pages is in use.
    fn drain(&self, frames: Range<u32>, writer: Writer<'_>) -> bool {
        if frames.clone().any(|index| self.table.frame(index).pins() > 0) {
            return false;
        }
        let take =
            |index| self.table.frame(index).claim() && self.vacate(index, writer).unwrap_or(false);
        let busy = frames.clone().find(|&index| !(0..3).any(|_| take(index)));
        match busy {
            Some(busy) => (frames.start..busy).for_each(|index| self.table.frame(index).unpin()),
            None => self.release_frames(frames),
        }
        busy.is_none()
    }

    /// Frees up to about `bytes`, from the last of the chunks that are `expendable`.
    fn shrink(&self, bytes: usize, expendable: impl Fn(Range<u32>) -> bool) -> usize {
        let chunks = &mut *self.chunks.lock();
        // The chunk list's lock makes this the counters' only writer.
        let writer = Writer { stats: self.stats.of_shrinking(), context: Context::Normal };
        let mut freed = 0;
        for chunk in (chunks.floor..chunks.in_service.len()).rev() {
            let frames = chunks.frames_of(chunk);
            if freed < bytes
                && chunks.in_service[chunk]
                && expendable(frames.clone())
                && self.drain(frames, writer)
            {
                freed += chunks.refund(chunk);
            }
        }
        let last = chunks.in_service.iter().rposition(|&used| used);
        self.top.store(last.map_or(0, |last| chunks.frames_of(last).end), Ordering::Release);
        freed
    }

    /// Frees the chunks that hold no page.
    pub fn release_empty_chunks(&self) {
        self.shrink(usize::MAX, |mut frames| {
            frames.all(|index| self.table.frame(index).tag.load(Ordering::Relaxed) == 0)
        });
    }
}

impl Reclaim for Pool {
    fn reclaim(&self, bytes: usize) -> usize {
        self.shrink(bytes, |_| true)
    }
}
