//! What a vacuum tells others: as it goes, and at its end.

use plimsoll_base::sync::{AtomicU8, AtomicU64, Ordering};
use plimsoll_txn::Oldest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Initializing,
    ScanningHeap,
    VacuumingIndexes,
    VacuumingHeap,
    TruncatingHeap,
    Finishing,
}

/// The columns of `pg_stat_progress_vacuum`.
#[derive(Debug, Default)]
pub struct Progress {
    phase: AtomicU8,
    pub pages: AtomicU64,
    pub scanned_pages: AtomicU64,
    pub vacuumed_pages: AtomicU64,
    pub index_scans: AtomicU64,
    pub most_bytes: AtomicU64,
    pub bytes: AtomicU64,
    pub dead_slots: AtomicU64,
    pub indexes: AtomicU64,
    pub indexes_done: AtomicU64,
}

impl Progress {
    pub fn phase(&self) -> Phase {
        use Phase::*;
        let all = [
            Initializing,
            ScanningHeap,
            VacuumingIndexes,
            VacuumingHeap,
            TruncatingHeap,
            Finishing,
        ];
        all[usize::from(self.phase.load(Ordering::Relaxed))]
    }

    pub(super) fn enter(&self, phase: Phase) {
        self.phase.store(phase as u8, Ordering::Relaxed);
    }
}

pub(super) fn show(figure: &AtomicU64, value: impl Into<u64>) {
    figure.store(value.into(), Ordering::Relaxed);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct IndexReport {
    pub pages: u32,
    /// Deleted by this vacuum, and free in all.
    pub deleted_pages: u32,
    pub free_pages: u32,
    /// `None` if it was not scanned.
    pub entries: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct VacuumReport {
    /// At the start, and at the end.
    pub old_pages: u32,
    pub pages: u32,
    pub scanned_pages: u32,
    /// On the pages that were scanned.
    pub live_rows: u64,
    pub removed_rows: u64,
    /// Deleted, but still visible to some snapshot.
    pub dead_rows: u64,
    /// The slots that indexes pointed to, the pages that had any, and the slots that remain.
    pub dead_slots: u64,
    pub pages_with_dead_slots: u32,
    pub kept_slots: u64,
    pub frozen_pages: u32,
    pub frozen_rows: u64,
    pub set_visible: u32,
    pub set_frozen: u32,
    pub index_scans: u32,
    pub indexes: Vec<IndexReport>,
    /// The most threads that helped with the indexes, and how many were wanted.
    pub workers: usize,
    pub planned_workers: usize,
    /// The most memory that the dead slots took, and what was written to disk of them.
    pub memory: usize,
    pub spilled: u64,
    pub dirtied_pages: u64,
    pub horizon: u64,
    /// The oldest ids that the table still mentions, unless pages that were not frozen were skipped.
    pub oldest: Option<Oldest>,
}
