//! Writing pages out: one that is in the way, or all that are dirty.
//!
//! # Invariants
//! - B7: a page is written only once the log is durable through its last change.

use plimsoll_base::sync::yield_now;
use plimsoll_base::{FileId, PAGE_SIZE, PageId, Result, WaitEvent};
use plimsoll_memory::{Mapped, Region};
use smallvec::SmallVec;

use crate::pool::Pool;
use crate::seal::{self, Page};
use crate::session::PoolSession;
use crate::stats::{Context, Op, SessionStats};

/// The most neighbouring pages in one read or write.
pub(crate) const MAX_RUN: usize = 16;

/// Whom a write is counted for.
#[derive(Clone, Copy)]
pub(crate) struct Writer<'a> {
    pub(crate) stats: &'a SessionStats,
    pub(crate) context: Context,
}

/// As direct I/O needs it.
#[repr(align(4096))]
struct Aligned([Page; 1]);

impl Pool {
    /// Writes `copies` of consecutive pages from `first`.
    fn write_copies(&self, first: PageId, copies: &mut [Page], writer: Writer<'_>) -> Result<()> {
        // After copying: a page changed by a thread that then failed must not be written.
        self.health.check()?;
        if let (Some(log), Some(newest)) = (&self.log, copies.iter().map(seal::page_lsn).max())
            && first.file.is_logged()
        {
            log.flush_through(newest)?;
        }
        for (tag, copy) in (first.to_bits()..).zip(&mut *copies) {
            seal::seal(copy, PageId::from_bits(tag).expect("a later block of the same fork"));
        }
        self.files.get(first.file, first.fork)?.write(first.block, copies.as_flattened())?;
        writer.stats.count(writer.context, Op::Writes, 1);
        writer.stats.count(writer.context, Op::PagesWritten, copies.len() as u64);
        Ok(())
    }

    /// Writes a pinned frame's page if it is dirty and nobody is busy with it, and says if it did.
    #[inline]
    pub(crate) fn write_one(&self, index: u32, id: PageId, writer: Writer<'_>) -> Result<bool> {
        if self.table.frame(index).begin_write() {
            self.write_begun(index, id, writer)
        } else {
            Ok(false)
        }
    }

    #[inline(never)]
    fn write_begun(&self, index: u32, id: PageId, writer: Writer<'_>) -> Result<bool> {
        let mut copy = Aligned([[0; PAGE_SIZE]]);
        let written = match self.copy_out(index, false, &mut copy.0[0]) {
            true => self.write_copies(id, &mut copy.0, writer).map(|()| true),
            false => Ok(false),
        };
        self.table.frame(index).end_write(matches!(written, Ok(true)));
        written
    }

    /// Pins the page `tag`, takes the right to write it and copies it, if it is here and dirty.
    fn take_dirty(&self, tag: u64, copy: &mut Page) -> Option<u32> {
        let chain = self.table.lock(tag);
        let index = chain.find().filter(|&index| self.table.frame(index).pin(tag, 0))?;
        drop(chain);
        let frame = self.table.frame(index);
        while !frame.begin_write() {
            if !frame.is_dirty() {
                frame.unpin();
                return None;
            }
            yield_now();
        }
        self.copy_out(index, true, copy);
        Some(index)
    }

    /// Writes the leading dirty pages among consecutive `tags`, and returns how many there were.
    fn write_run(&self, tags: &[u64], copies: &mut [Page], writer: Writer<'_>) -> Result<usize> {
        let taken: SmallVec<[u32; MAX_RUN]> = tags
            .iter()
            .zip(&mut *copies)
            .map_while(|(&tag, copy)| self.take_dirty(tag, copy))
            .collect();
        let Some(first) = PageId::from_bits(tags[0]).filter(|_| !taken.is_empty()) else {
            return Ok(0);
        };
        let written = self.write_copies(first, &mut copies[..taken.len()], writer);
        for frame in taken.iter().map(|&index| self.table.frame(index)) {
            frame.end_write(written.is_ok());
            frame.unpin();
        }
        written.map(|()| taken.len())
    }
}

impl PoolSession {
    /// Writes every change made so far to the file `only`, or to all, in the files' order and with
    /// neighbours combined. Between writes, tells `pace` what share is done. Returns how many pages.
    pub fn write_dirty(&self, only: Option<FileId>, pace: &mut dyn FnMut(f64)) -> Result<u64> {
        let pool = &*self.pool;
        let (mut tags, mut count) = (Mapped::<u64>::reserve(pool.capacity as usize)?, 0);
        tags.set_len(pool.capacity as usize);
        for (_, id) in pool.mapped(only).filter(|&(index, _)| pool.table.frame(index).is_dirty()) {
            tags[count] = id.to_bits();
            count += 1;
        }
        tags[..count].sort_unstable();

        let mut copies = Region::reserve(MAX_RUN * PAGE_SIZE)?;
        let writer = Writer { stats: &self.stats, context: self.context };
        let (mut done, mut written) = (0, 0);
        while done < count {
            let neighbours = tags[done..count]
                .iter()
                .zip(tags[done]..)
                .take(MAX_RUN)
                .take_while(|(tag, next)| *tag == next);
            let waiting = self.waiter.report(WaitEvent::DataFileWrite);
            let run = pool.write_run(
                &tags[done..done + neighbours.count()],
                copies.bytes_mut().as_chunks_mut().0,
                writer,
            )?;
            drop(waiting);
            written += run as u64;
            done += run.max(1);
            pace(done as f64 / count as f64);
        }
        Ok(written)
    }

    /// Makes what has been written to the file `only`, or to all, durable.
    pub fn sync(&self, only: Option<FileId>) -> Result<()> {
        let _waiting = self.waiter.report(WaitEvent::DataFileSync);
        self.stats.count(self.context, Op::Syncs, self.pool.files.sync_written(only)?);
        Ok(())
    }

    /// Makes durable every change made so far to the file `only`, or to all.
    pub fn flush(&self, only: Option<FileId>) -> Result<()> {
        self.write_dirty(only, &mut |_| ()).and_then(|_| self.sync(only))
    }
}
