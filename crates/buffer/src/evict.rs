//! Where frames come from and where their pages go: growth, the clock, write-out and shrinking.
//!
//! # Invariants
//! - B7: a page is written only once the log is durable through its last change.
//! - B8: a chunk is charged whole before any of its frames enters service, and credited only
//!   after its memory is released.

use std::ops::Range;

use plimsoll_base::sync::{Ordering, yield_now};
use plimsoll_base::{Error, FileId, PAGE_SIZE, PageId, Result, SqlState, WaitEvent, Waiter};
use plimsoll_memory::{Account, Charge, HUGE_PAGE, Reclaim};

use crate::pool::Pool;
use crate::seal;
use crate::table::DESCRIPTOR;

const CHUNK_FRAMES: usize = HUGE_PAGE / PAGE_SIZE;
const FLOOR_CHUNKS: usize = 2;
/// Frames that are charged for good, so that there is always room to commit and checkpoint.
pub(crate) const FLOOR_FRAMES: usize = FLOOR_CHUNKS * CHUNK_FRAMES;
pub(crate) const FRAME_COST: usize = PAGE_SIZE + DESCRIPTOR;
const CHUNK_COST: usize = CHUNK_FRAMES * FRAME_COST;
/// Turns of the clock after which a pool with every frame pinned is an error, not a pause.
const MAX_TURNS: u32 = 10_000;

pub(crate) struct Chunks {
    in_service: Vec<bool>,
    /// No chunk before this is out of service.
    first_idle: usize,
    /// Frames of the newest chunk that have not been handed out.
    unused: Range<u32>,
    above_floor: Charge,
}

fn frames_of(chunk: usize, capacity: u32) -> Range<u32> {
    (chunk * CHUNK_FRAMES) as u32..capacity.min(((chunk + 1) * CHUNK_FRAMES) as u32)
}

impl Chunks {
    pub(crate) fn new(capacity: usize, account: &Account) -> Self {
        let in_service = vec![false; capacity.div_ceil(CHUNK_FRAMES)];
        Self { in_service, first_idle: 0, unused: 0..0, above_floor: Charge::new(account) }
    }

    pub(crate) fn frames_in_service(&self, capacity: u32) -> usize {
        let chunks = self.in_service.iter().enumerate().filter(|(_, used)| **used);
        chunks.map(|(chunk, _)| frames_of(chunk, capacity).len()).sum()
    }
}

impl Pool {
    /// A frame that holds no page, pinned for the caller.
    pub(crate) fn claim_frame(&self, waiter: &Waiter) -> Result<u32> {
        for _ in 0..MAX_TURNS {
            let mut claimed = self.claim_unused().into_iter();
            let mut visits = 0..self.top();
            while let Some(index) =
                claimed.next().or_else(|| visits.find_map(|_| self.advance_hand()))
            {
                let _waiting = waiter.report(WaitEvent::DataFileWrite);
                if self.vacate(index)? {
                    return Ok(index);
                }
            }
            yield_now();
        }
        Err(Error::new(SqlState::OUT_OF_MEMORY, "no unpinned buffers available"))
    }

    fn advance_hand(&self) -> Option<u32> {
        let index = (self.hand.fetch_add(1, Ordering::Relaxed) % u64::from(self.top())) as u32;
        self.table.frame(index).sweep().then_some(index)
    }

    /// Claims a frame that the pool has not used yet, growing if the budget has memory idle.
    fn claim_unused(&self) -> Option<u32> {
        let chunks = &mut *self.chunks.try_lock()?;
        if chunks.unused.is_empty() {
            chunks.first_idle +=
                chunks.in_service[chunks.first_idle..].iter().take_while(|used| **used).count();
            let chunk = Some(chunks.first_idle).filter(|&chunk| chunk < chunks.in_service.len())?;
            let frames = frames_of(chunk, self.capacity);
            if chunk >= FLOOR_CHUNKS {
                chunks.above_floor.grow_if_idle(CHUNK_COST).then_some(())?;
                // Not for the floor, so that a small database stays small.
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
        chunks.unused.find(|&index| self.table.frame(index).claim())
    }

    /// Empties a claimed frame, or gives the claim up if the page is wanted after all.
    fn vacate(&self, index: u32) -> Result<bool> {
        let frame = self.table.frame(index);
        let tag = frame.tag.load(Ordering::Relaxed);
        let vacated = match PageId::from_bits(tag) {
            None => Ok(true),
            Some(id) => {
                self.write_out(index, id, false).map(|()| self.table.lock(tag).remove(index, false))
            }
        };
        if !matches!(vacated, Ok(true)) {
            frame.unpin();
        }
        vacated
    }

    /// Writes a pinned frame's page if it is dirty. Unless it may `wait`, skips one that is in use.
    fn write_out(&self, index: u32, id: PageId, wait: bool) -> Result<()> {
        let frame = self.table.frame(index);
        if !frame.is_dirty() {
            return Ok(());
        }
        let lock = &self.writing[index as usize % self.writing.len()];
        let Some(_writing) = (if wait { Some(lock.lock()) } else { lock.try_lock() }) else {
            return Ok(());
        };
        let mut copy = [0; PAGE_SIZE];
        if frame.is_dirty() && self.copy_out(index, wait, &mut copy) {
            // After the copy: a page changed by a thread that then failed must not be written.
            self.health.check()?;
            self.log.flush_through(seal::page_lsn(&copy))?;
            seal::seal(&mut copy, id);
            self.files.get(id.file, id.fork)?.write(id.block, &copy)?;
            frame.finish_write();
        }
        Ok(())
    }

    /// The frames that hold pages of `only`, or of any file, at the moment each is looked at.
    fn mapped(&self, only: Option<FileId>) -> impl Iterator<Item = (u32, PageId)> {
        (0..self.top()).filter_map(move |index| {
            let id = PageId::from_bits(self.table.frame(index).tag.load(Ordering::SeqCst))?;
            only.is_none_or(|file| file == id.file).then_some((index, id))
        })
    }

    /// Makes durable every change made so far to the file `only`, or to all.
    pub fn flush(&self, only: Option<FileId>) -> Result<()> {
        for (index, id) in self.mapped(only) {
            let frame = self.table.frame(index);
            if frame.is_dirty() && frame.pin(id.to_bits(), false) {
                let written = self.write_out(index, id, true);
                frame.unpin();
                written?;
            }
        }
        let _syncing = self.syncing.lock();
        self.files.sync_written(only)
    }

    /// Forgets the pages of a file that nobody can reach any more, and deletes it.
    pub fn remove_file(&self, file: FileId) -> Result<()> {
        for (index, id) in self.mapped(Some(file)) {
            let frame = self.table.frame(index);
            // Whoever else has it pinned is writing it out, and will soon be done.
            while frame.pin(id.to_bits(), false) {
                let removed = self.table.lock(id.to_bits()).remove(index, true);
                frame.unpin();
                if !removed {
                    yield_now();
                }
            }
        }
        self.files.remove(file)
    }

    /// Empties a chunk and frees its memory, unless one of its pages is in use.
    fn drain(&self, frames: Range<u32>) -> bool {
        if frames.clone().any(|index| self.table.frame(index).is_pinned()) {
            return false;
        }
        let take = |index| self.table.frame(index).claim() && self.vacate(index).unwrap_or(false);
        let busy = frames.clone().find(|&index| !(0..3).any(|_| take(index)));
        match busy {
            Some(busy) => (frames.start..busy).for_each(|index| self.table.frame(index).unpin()),
            None => self.release_frames(frames),
        }
        busy.is_none()
    }
}

impl Reclaim for Pool {
    fn reclaim(&self, bytes: usize) -> usize {
        let chunks = &mut *self.chunks.lock();
        let mut freed = 0;
        for chunk in (FLOOR_CHUNKS..chunks.in_service.len()).rev() {
            if freed < bytes
                && chunks.in_service[chunk]
                && self.drain(frames_of(chunk, self.capacity))
            {
                chunks.in_service[chunk] = false;
                chunks.first_idle = chunks.first_idle.min(chunk);
                chunks.above_floor.shrink(CHUNK_COST);
                freed += CHUNK_COST;
            }
        }
        if let Some(last) = chunks.in_service.iter().rposition(|&used| used) {
            self.top.store(frames_of(last, self.capacity).end, Ordering::Release);
        }
        freed
    }
}
