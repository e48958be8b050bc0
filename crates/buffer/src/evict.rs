//! Where a frame for another page comes from: growth, a ring, or the clock.

use plimsoll_base::sync::{Ordering, yield_now};
use plimsoll_base::{Error, FileId, Fork, PageId, Result, SqlState, WaitEvent};

use crate::bulk::Ring;
use crate::pool::Pool;
use crate::session::PoolSession;
use crate::stats::Op;
use crate::write::Writer;

/// Turns of the clock after which a pool with every frame pinned is an error, not a pause.
const MAX_TURNS: u32 = 10_000;

impl PoolSession {
    /// A frame that holds no page, pinned for the caller.
    #[inline(never)]
    pub(crate) fn claim_frame(&self, mut ring: Option<&mut Ring>) -> Result<u32> {
        let pool = &*self.pool;
        let writer = Writer {
            stats: &self.stats,
            context: ring.as_ref().map_or(self.context, |ring| ring.context),
        };
        let _waiting = self.waiter.report(WaitEvent::DataFileWrite);
        let take = |index, op| -> Result<bool> {
            let held_a_page = pool.table.frame(index).tag.load(Ordering::Relaxed) != 0;
            let vacated = pool.vacate(index, writer)?;
            self.stats.count(writer.context, op, (vacated && held_a_page).into());
            Ok(vacated)
        };
        let index = 'claimed: {
            // Memory that nobody is using serves even a large scan.
            if let Some(index) = pool.claim_unused(self.pins.borrow().is_empty())?
                && take(index, Op::Evictions)?
            {
                break 'claimed index;
            }
            if let Some(index) = ring.as_mut().and_then(|ring| ring.claim_oldest(pool))
                && take(index, Op::Reuses)?
            {
                break 'claimed index;
            }
            for _ in 0..MAX_TURNS {
                for _ in 0..pool.top() {
                    if let Some(index) = pool.advance_hand()
                        && take(index, Op::Evictions)?
                    {
                        pool.clock.victims.fetch_add(1, Ordering::Relaxed);
                        break 'claimed index;
                    }
                }
                yield_now();
            }
            return Err(Error::new(SqlState::OUT_OF_MEMORY, "no unpinned buffers available"));
        };
        self.stats.count(writer.context, Op::Allocations, 1);
        if let Some(ring) = ring {
            ring.adopt(index);
        }
        Ok(index)
    }
}

impl Pool {
    fn advance_hand(&self) -> Option<u32> {
        let position = self.clock.hand.fetch_add(1, Ordering::Relaxed);
        if position >= self.clock.alarm.load(Ordering::Relaxed) {
            self.clock.alarm.store(u64::MAX, Ordering::Relaxed);
            self.cleaner.wake();
        }
        let index = position.checked_rem(self.top().into())? as u32;
        self.table.frame(index).sweep().then_some(index)
    }

    /// Empties a claimed frame, or gives the claim up if the page is wanted after all.
    pub(crate) fn vacate(&self, index: u32, writer: Writer<'_>) -> Result<bool> {
        let frame = self.table.frame(index);
        let tag = frame.tag.load(Ordering::Relaxed);
        let vacated = match PageId::from_bits(tag) {
            None => Ok(true),
            Some(id) => {
                self.write_one(index, id, writer).map(|_| self.table.lock(tag).remove(index, false))
            }
        };
        if !matches!(vacated, Ok(true)) {
            frame.unpin();
        }
        vacated
    }

    /// The frames that hold pages of `only`, or of any file, at the moment each is looked at.
    pub(crate) fn mapped(&self, only: Option<FileId>) -> impl Iterator<Item = (u32, PageId)> {
        (0..self.top()).filter_map(move |index| {
            let id = PageId::from_bits(self.table.frame(index).tag.load(Ordering::SeqCst))?;
            only.is_none_or(|file| file == id.file).then_some((index, id))
        })
    }

    /// Forgets the pages of a file that nobody can reach any more, and deletes it.
    pub fn remove_file(&self, file: FileId) -> Result<()> {
        self.discard(file, |_| true);
        self.stats.forget_file(file);
        self.files.remove(file)
    }

    /// Cuts the main fork of `file` to `blocks`. Nobody can be reaching the rest, and a crash may
    /// bring any of it back as it is now.
    pub fn truncate_file(&self, file: FileId, blocks: u32) -> Result<()> {
        let data = self.files.get(file, Fork::Main)?;
        // First, or a checkpoint could count on a changed page that is dropped unwritten.
        self.files.cut(&data, blocks)?;
        self.discard(file, |id| id.fork == Fork::Main && id.block.0 >= blocks);
        // Some may have been written meanwhile.
        self.files.cut(&data, blocks)
    }

    fn discard(&self, file: FileId, unwanted: impl Fn(PageId) -> bool) {
        for (index, id) in self.mapped(Some(file)).filter(|&(_, id)| unwanted(id)) {
            let frame = self.table.frame(index);
            // Whoever else has it pinned is writing it out, and will soon be done.
            while frame.pin(id.to_bits(), 0) {
                let removed = self.table.lock(id.to_bits()).remove(index, true);
                frame.unpin();
                if !removed {
                    yield_now();
                }
            }
        }
    }
}
