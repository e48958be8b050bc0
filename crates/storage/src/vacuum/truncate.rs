//! Giving a table's empty last pages back to the file system.
//!
//! The cut itself is not logged. Each page that goes is logged as empty and unmarked first, so
//! whichever of them a crash or a replay brings back are harmless.

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::sync::Ordering;
use plimsoll_base::{BlockNo, FlushLog, Result, WaitEvent};
use plimsoll_txn::lock::{LockMode, LockScope, LockTag};

use crate::access::Access;
use crate::edit::Edit;
use crate::heap::{Heap, Mark};
use crate::page::{Kind, Slotted};

/// It is worth a lock to free this many pages, or else this share of the table.
const MANY_PAGES: u32 = 1000;
const LARGE_SHARE: u32 = 16;
/// The lock is tried, never queued for: everyone who came later would wait behind it.
const TRIES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(10);
/// Pages between looks for somebody who wants the table.
const PAGES_PER_LOOK: u32 = 64;

pub(super) fn is_worth_cutting(pages: u32, in_use: u32, least: u32) -> bool {
    let spare = pages - in_use;
    spare >= least && (spare >= MANY_PAGES || spare >= pages / LARGE_SHARE)
}

impl Access {
    /// Cuts the table if it can be had alone for a moment, and says by how many pages.
    pub(super) fn truncate_heap(&self, heap: &Heap) -> Result<u32> {
        let (locks, tag) = (self.txn().locks(), LockTag::Relation(heap.table));
        let (mode, scope, mut cut) = (LockMode::AccessExclusive, LockScope::Transaction, 0);
        for _ in 0..TRIES {
            if locks.try_lock(tag, mode, scope)? {
                let outcome = self.cut_tail(heap);
                locks.unlock(tag, mode, scope);
                let (pages, finished) = outcome?;
                cut += pages;
                if finished {
                    break;
                }
            }
            self.waiter().sleep(WaitEvent::VacuumTruncate, Some(clock::now() + PAUSE))?;
        }
        Ok(cut)
    }

    /// How many pages went, and whether that was all: it stops early for anyone who waits.
    fn cut_tail(&self, heap: &Heap) -> Result<(u32, bool)> {
        let (pages, log, locks) = (self.pages(heap.file), &self.storage.log, self.txn().locks());
        let before = self.blocks(heap.file)?;
        let (mut end, mut finished) = (before, true);
        while finished && let Some(last) = end.checked_sub(1).map(BlockNo) {
            self.waiter().poll()?;
            log.check_room()?;
            let mut page = self.read_heap(heap, last)?.unlatch().write()?;
            if page.count() > 0 {
                break;
            }
            if !page.is_blank() {
                let map = self.latch_map(heap, last)?;
                self.log_with_mark(
                    heap,
                    last,
                    Edit::afresh(&mut page, Kind::Heap),
                    map,
                    Mark::None,
                )?;
            }
            end = last.0;
            finished = !(before - end).is_multiple_of(PAGES_PER_LOOK)
                || !locks.manager().is_awaited(LockTag::Relation(heap.table));
        }
        if end < before {
            log.flush_through(log.end())?;
            self.storage.truncations.fetch_add(1, Ordering::Relaxed);
            pages.pool().truncate_file(heap.file, end)?;
            self.rewind_room_search(heap.file)?;
        }
        Ok((before - end, finished))
    }
}
