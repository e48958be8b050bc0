//! Making an index's entries from its table, a share of the pages at a time, so that several
//! sessions can do it together.

use plimsoll_base::sync::{AtomicU64, Ordering};
use plimsoll_base::{BlockNo, Result, RowId};
use plimsoll_memory::Buffer;
use plimsoll_txn::Snapshot;

use super::node::check_size;
use crate::access::Access;
use crate::heap::{Fate, Heap, RowRef, Survey};

/// The pages that a session takes at once: many times what is read ahead.
const SHARE: u64 = 128;
const SAMPLED_PAGES: u64 = 32;

/// What an index makes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyed {
    /// It has no entry.
    Skip,
    /// No other row may have its key.
    Unique,
    Plain,
}

/// Appends a row's key and its included columns to two empty buffers.
pub type KeyOf<'a> = dyn FnMut(&RowRef, &[u8], &mut Buffer, &mut Buffer) -> Result<Keyed> + 'a;

/// Takes an entry: the key and the row's address, then the included columns and a byte that says
/// whether the key must be unique.
pub type EntrySink<'a> = dyn FnMut(&[u8], &[u8]) -> Result<()> + 'a;

/// One pass over a table, and what it has found so far.
pub struct BuildScan {
    pub heap: Heap,
    /// With one, only the rows that it sees count, and others may be writing the table.
    snapshot: Option<Snapshot>,
    blocks: u64,
    /// How many pages a share has, and how far apart shares start.
    share: (u64, u64),
    next: AtomicU64,
    blocks_done: AtomicU64,
    entries: AtomicU64,
    live_rows: AtomicU64,
    unsafe_before: AtomicU64,
}

impl BuildScan {
    pub fn new(access: &Access, heap: &Heap, snapshot: Option<Snapshot>) -> Result<Self> {
        access.txn().manager().horizon();
        Ok(Self::over(*heap, snapshot, access.blocks(heap.file)?.into(), (SHARE, SHARE)))
    }

    fn over(heap: Heap, snapshot: Option<Snapshot>, blocks: u64, share: (u64, u64)) -> Self {
        let [next, blocks_done, entries, live_rows, unsafe_before] = Default::default();
        Self { heap, snapshot, blocks, share, next, blocks_done, entries, live_rows, unsafe_before }
    }

    /// Another pass, over a few pages spread evenly.
    pub fn sample(&self) -> Self {
        let share = (1, self.blocks.div_ceil(SAMPLED_PAGES).max(1));
        Self::over(self.heap, self.snapshot.clone(), self.blocks, share)
    }

    /// Hands out no more shares.
    pub fn abandon(&self) {
        self.next.fetch_max(self.blocks, Ordering::Relaxed);
    }

    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    pub fn blocks_done(&self) -> u64 {
        self.blocks_done.load(Ordering::Relaxed)
    }

    pub fn entries(&self) -> u64 {
        self.entries.load(Ordering::Relaxed)
    }

    /// The table's rows, not counting deleted versions.
    pub fn live_rows(&self) -> u64 {
        self.live_rows.load(Ordering::Relaxed)
    }

    /// A snapshot whose xmin is at most this may see a version under a key that it did not have,
    /// and must not scan the tree.
    pub fn unsafe_before(&self) -> Option<u64> {
        Some(self.unsafe_before.load(Ordering::Relaxed)).filter(|&number| number > 0)
    }

    /// Loads each page of the shares that this session gets, and shows it to `visit`.
    pub(super) fn each_page(
        &self,
        access: &Access,
        visit: &mut dyn FnMut(&Survey) -> Result<()>,
    ) -> Result<()> {
        let (mut survey, (pages, stride)) = (Survey::new(access, &self.heap)?, self.share);
        loop {
            let first = self.next.fetch_add(stride, Ordering::Relaxed);
            if first >= self.blocks {
                return Ok(());
            }
            survey.seek(BlockNo(first as u32));
            let pages = pages.min(self.blocks - first);
            for _ in 0..pages {
                match &self.snapshot {
                    Some(snapshot) => survey.next_visible(access, snapshot)?,
                    None => survey.next_page(access)?,
                };
                visit(&survey)?;
            }
            self.blocks_done.fetch_add(pages, Ordering::Relaxed);
        }
    }
}

impl Access {
    /// Gives `sink` an entry for each chain in this session's shares, under its newest version's key.
    pub fn collect_entries(
        &self,
        scan: &BuildScan,
        key_of: &mut KeyOf<'_>,
        sink: &mut EntrySink<'_>,
    ) -> Result<()> {
        let [mut key, mut included, mut old_key, mut old_included] =
            [(); 4].map(|()| Buffer::new(self.account()));
        let (mut entries, mut live_rows, mut keyed) = (0, 0, Keyed::Skip);
        scan.each_page(self, &mut |survey| {
            for (row, bytes, fact) in survey.versions() {
                let (to_key, to_included) = if fact.newest {
                    (&mut key, &mut included)
                } else {
                    (&mut old_key, &mut old_included)
                };
                to_key.clear();
                to_included.clear();
                let this = key_of(row, bytes, to_key, to_included)?;
                if !fact.newest {
                    let same = this == keyed
                        && (this == Keyed::Skip
                            || (*old_key == key[..key.len() - RowId::LEN]
                                && *old_included == included[..included.len() - 1]));
                    if let (false, Fate::Deleting(xid) | Fate::Deleted(xid)) = (same, fact.fate) {
                        scan.unsafe_before.fetch_max(xid.number(), Ordering::Relaxed);
                    }
                    continue;
                }
                let alive = !matches!(fact.fate, Fate::Deleted(_));
                live_rows += u64::from(alive);
                keyed = this;
                if keyed != Keyed::Skip {
                    check_size(key.len() + included.len())?;
                    key.extend_from_slice(&fact.root.to_bytes())?;
                    included.push((alive && keyed == Keyed::Unique).into())?;
                    sink(&key, &included)?;
                    entries += 1;
                }
            }
            Ok(())
        })?;
        scan.entries.fetch_add(entries, Ordering::Relaxed);
        scan.live_rows.fetch_add(live_rows, Ordering::Relaxed);
        Ok(())
    }

    /// The version that `scan` made an entry of, in the chain from `root`.
    pub(super) fn scanned_row(&self, scan: &BuildScan, root: RowId) -> Result<Vec<u8>> {
        let block = u64::from(root.block.0);
        let page = BuildScan::over(scan.heap, scan.snapshot.clone(), block + 1, (1, 1));
        page.next.store(block, Ordering::Relaxed);
        let mut row = None;
        page.each_page(self, &mut |survey| {
            row = survey.versions().find(|(.., fact)| fact.root == root).map(|it| it.1.to_vec());
            Ok(())
        })?;
        Ok(row.expect("a snapshot or the table's lock keeps the row"))
    }
}
