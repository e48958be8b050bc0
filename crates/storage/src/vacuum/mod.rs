//! Vacuum: finding a table's dead rows, making its indexes forget them, and then freeing their slots.
//!
//! The scan skips what the visibility map allows. It finishes each page that has no dead root at
//! once, and leaves the others untouched until the indexes are done, so every page is written once.

mod indexes;
mod pace;
mod progress;
mod store;
mod truncate;

use std::sync::Arc;

use plimsoll_base::sync::{AtomicUsize, Mutex};
use plimsoll_base::{BlockNo, Result};
use plimsoll_memory::Grant;
use plimsoll_spill::Spool;

use self::indexes::{Round, SpilledRows};
pub use self::pace::{Pace, Pacer};
use self::progress::show;
pub use self::progress::{IndexReport, Phase, Progress, VacuumReport};
pub use self::store::{DeadRows, Finder};
use crate::access::Access;
use crate::heap::{self, Cleaning, DeadSlots, Heap, MapReader, Mark, Pass};
use crate::page::Slotted;
use crate::slots::SlotSet;
use crate::tree::Tree;

/// Fewer pages in a row are read rather than skipped: that costs little, and counts their rows.
const SHORTEST_SKIP: u32 = 32;
/// The map is consulted for this many pages at a time.
const LOOKAHEAD: u32 = 4096;
/// Dead slots on less than one page in this many are not worth a scan of the indexes.
const BYPASS_SHARE: u32 = 50;
/// Sorting an index's entries costs about as much as scanning it this many times.
const SCANS_PER_SORT: u64 = 16;

#[derive(Clone, Debug)]
pub struct VacuumOptions {
    /// A page that mentions a transaction this far behind the horizon is frozen.
    pub freeze_min_age: u64,
    /// Only frozen pages are skipped, so that the table's oldest ids become known.
    pub aggressive: bool,
    pub skip_pages: bool,
    /// `None` leaves the indexes alone if there is very little to remove.
    pub index_cleanup: Option<bool>,
    pub truncate: bool,
    /// Fewer empty pages than this are left for new rows.
    pub least_cut: u32,
    /// The most threads to help with the indexes, one for each that has `large_index` pages.
    pub workers: usize,
    pub large_index: u32,
    pub pace: Pace,
    pub progress: Arc<Progress>,
}

impl Default for VacuumOptions {
    /// Does all that can be done, on one thread.
    fn default() -> Self {
        Self {
            freeze_min_age: 0,
            aggressive: true,
            skip_pages: true,
            index_cleanup: Some(true),
            truncate: true,
            least_cut: 1,
            workers: 0,
            large_index: 0,
            pace: Pace::default(),
            progress: Arc::default(),
        }
    }
}

/// One vacuum of one heap.
struct Vacuum<'a> {
    access: &'a Access,
    heap: &'a Heap,
    trees: &'a [Tree],
    options: &'a VacuumOptions,
    pacer: Pacer,
    cleaning: Cleaning,
    report: VacuumReport,
    /// Shared only while the indexes are being cleaned.
    dead: Arc<DeadRows>,
    /// Takes the store's place, once that is found too small by far.
    spilled: Option<SpilledRows>,
    grant: Grant,
    /// One more than the last page that was left with any slot.
    in_use: u32,
}

fn alone(dead: &mut Arc<DeadRows>) -> &mut DeadRows {
    Arc::get_mut(dead).expect("the workers have ended")
}

impl Access {
    /// Vacuums a heap whose indexes are `trees`. One vacuum of a table runs at a time.
    pub fn vacuum(
        &self,
        heap: &Heap,
        trees: &[Tree],
        options: &VacuumOptions,
        grant: Grant,
    ) -> Result<VacuumReport> {
        // Before the pages are counted: whatever is written to later ones is no older than this.
        let oldest = self.oldest_for_new_table();
        let mut vacuum = Vacuum {
            access: self,
            heap,
            trees,
            options,
            pacer: Pacer::new(self, &options.pace),
            cleaning: Cleaning {
                horizon: oldest.xid,
                freeze_before: oldest.xid.saturating_sub(options.freeze_min_age),
                oldest,
                live: 0,
                removed: 0,
                kept_dead: 0,
                kept_slots: 0,
                frozen_pages: 0,
                frozen_rows: 0,
                set_visible: 0,
                set_frozen: 0,
            },
            report: VacuumReport {
                indexes: vec![IndexReport::default(); trees.len()],
                ..VacuumReport::default()
            },
            dead: Arc::new(DeadRows::new(&grant)?),
            spilled: None,
            grant,
            in_use: 0,
        };
        let saw_all_ids = vacuum.scan()?;
        vacuum.finish(saw_all_ids)
    }
}

impl Vacuum<'_> {
    fn pass(&self) -> Result<Pass> {
        Pass::to_vacuum(self.access, self.heap, self.options.pace.ring)
    }

    /// Says whether every page was seen that is not frozen.
    fn scan(&mut self) -> Result<bool> {
        let (mut pass, progress) = (self.pass()?, &*self.options.progress);
        let pages = pass.blocks();
        self.report.old_pages = pages;
        show(&progress.pages, pages);
        show(&progress.most_bytes, self.grant.ceiling() as u64);
        let dead_slots = match self.options.index_cleanup {
            _ if self.trees.is_empty() => DeadSlots::FreeAll,
            Some(false) => DeadSlots::Keep,
            _ => DeadSlots::Report,
        };
        let (mut next, mut saw_all_ids) = (0, true);
        while next < pages {
            // The last page is always read, to learn whether the table could be shorter.
            let (run, least) = self.skippable(next, pages - 1)?;
            if run >= SHORTEST_SKIP {
                saw_all_ids &= least == Mark::Frozen;
                next += run;
                continue;
            }
            for block in (next..=next + run).map(BlockNo) {
                progress.enter(Phase::ScanningHeap);
                show(&progress.scanned_pages, block.0);
                self.report.scanned_pages += 1;
                let dead = self.clean(&mut pass, block, dead_slots)?;
                if !dead.is_empty() {
                    self.remember(block, &dead)?;
                }
            }
            next += run + 1;
        }
        show(&progress.scanned_pages, pages);
        Ok(saw_all_ids)
    }

    /// How many pages from `first`, and before `end`, need no visit, and the least of their marks.
    fn skippable(&self, first: u32, end: u32) -> Result<(u32, Mark)> {
        self.access.waiter().poll()?;
        let needed = if self.options.aggressive { Mark::Frozen } else { Mark::Visible };
        let (mut map, mut least) = (MapReader::new(self.access, self.heap), Mark::Frozen);
        let most = if self.options.skip_pages { LOOKAHEAD.min(end - first) } else { 0 };
        for run in 0..most {
            match map.mark(BlockNo(first + run))? {
                mark if mark < needed => return Ok((run, least)),
                mark => least = least.min(mark),
            }
        }
        Ok((most, least))
    }

    /// Returns the dead slots that were to be reported.
    fn clean(&mut self, pass: &mut Pass, block: BlockNo, dead: DeadSlots<'_>) -> Result<SlotSet> {
        let (access, heap) = (self.access, self.heap);
        access.storage.log.check_room()?;
        pass.seek(block);
        let page = pass.next_page(access)?.expect("only vacuum shortens a table");
        let mut page = page.unlatch().write()?;
        let was_clean = !page.is_dirty();
        let reported = match page.is_blank() {
            true => SlotSet::default(),
            false => access.clean_page(heap, &mut page, dead, &mut self.cleaning)?,
        };
        let (room, slots, dirtied) =
            (heap::room(&page), page.count(), was_clean && page.is_dirty());
        drop(page);
        if reported.is_empty() {
            access.record_room(heap.file, block, room)?;
            self.in_use = self.in_use.max(if slots > 0 { block.0 + 1 } else { 0 });
        }
        self.pacer.step(access, dirtied).map(|()| reported)
    }

    fn remember(&mut self, block: BlockNo, slots: &SlotSet) -> Result<()> {
        loop {
            if let Some(spilled) = &mut self.spilled {
                spilled.add(block, slots)?;
                break;
            } else if alone(&mut self.dead).try_add(block, slots, &mut self.grant)? {
                break;
            }
            // Guess that the rest of the table is like what has filled the store so far.
            let fillings = u64::from(self.report.index_scans) + 1;
            let to_come =
                fillings * u64::from(self.report.old_pages - block.0) / u64::from(block.0);
            if to_come + 1 < SCANS_PER_SORT {
                self.forget(true)?;
                continue;
            }
            let account = self.access.account();
            let spool =
                Spool::new(account, Grant::new(account, Some(0)), self.access.spill_space());
            let spilled = self.spilled.insert(SpilledRows(spool));
            self.dead.each_page(&mut |block, slots| spilled.add(block, slots))?;
            alone(&mut self.dead).clear(&mut self.grant);
        }
        let (report, progress) = (&mut self.report, &self.options.progress);
        report.dead_slots += slots.len() as u64;
        report.pages_with_dead_slots += 1;
        report.memory = report.memory.max(self.dead.bytes());
        show(&progress.bytes, self.dead.bytes() as u64);
        show(
            &progress.dead_slots,
            if self.spilled.is_some() { report.dead_slots } else { self.dead.rows() },
        );
        Ok(())
    }

    /// Finishes the pages that were put off. Their slots are freed only if the indexes are cleaned
    /// first (H2).
    fn forget(&mut self, clean_indexes: bool) -> Result<()> {
        let progress = &*self.options.progress;
        alone(&mut self.dead).seal();
        if clean_indexes {
            progress.enter(Phase::VacuumingIndexes);
            show(&progress.indexes, self.trees.len() as u64);
            self.clean_indexes()?;
            self.report.index_scans += 1;
            show(&progress.index_scans, self.report.index_scans);
            [&progress.indexes, &progress.indexes_done].into_iter().for_each(|it| show(it, 0u64));
        }
        progress.enter(Phase::VacuumingHeap);
        let (mut pass, dead, spilled) = (self.pass()?, self.dead.clone(), self.spilled.take());
        let mut finish_page = |block: BlockNo, slots: &SlotSet| {
            show(&progress.vacuumed_pages, block.0);
            let slots = if clean_indexes { DeadSlots::Free(slots) } else { DeadSlots::Keep };
            self.clean(&mut pass, block, slots).map(drop)
        };
        dead.each_page(&mut finish_page)?;
        drop(dead);
        if let Some(mut spilled) = spilled {
            spilled.0.rewind();
            while let Some((block, slots)) = spilled.next_page()? {
                finish_page(block, &slots)?;
            }
            self.report.spilled = spilled.0.on_disk();
        }
        alone(&mut self.dead).clear(&mut self.grant);
        self.access.rewind_room_search(self.heap.file)
    }

    fn clean_indexes(&mut self) -> Result<()> {
        let (access, options) = (self.access, self.options);
        let mut large = 0usize;
        for tree in self.trees {
            large += usize::from(access.blocks(tree.file)? >= options.large_index);
            if let Some(spilled) = &mut self.spilled {
                access.remove_listed(tree, spilled, self.grant.largest() / 2, &mut self.pacer)?;
            }
        }
        let is_shared = !self.heap.file.is_temporary();
        let wanted = if is_shared { options.workers.min(large.saturating_sub(1)) } else { 0 };
        let round = Arc::new(Round {
            trees: self.trees.to_vec(),
            dead: self.dead.clone(),
            progress: options.progress.clone(),
            reports: Mutex::new(std::mem::take(&mut self.report.indexes)),
            next: AtomicUsize::new(0),
            working: AtomicUsize::new(0),
        });
        let workers = access.lead(&round, wanted, &mut self.pacer)?;
        self.report.workers = self.report.workers.max(workers);
        self.report.planned_workers = wanted;
        self.report.indexes = std::mem::take(&mut round.reports.lock());
        Ok(())
    }

    fn finish(mut self, saw_all_ids: bool) -> Result<VacuumReport> {
        let (access, options) = (self.access, self.options);
        let pages = self.report.old_pages;
        if self.dead.rows() > 0 || self.spilled.is_some() {
            let is_little = self.report.index_scans == 0
                && self.report.pages_with_dead_slots < pages / BYPASS_SHARE;
            self.forget(options.index_cleanup.unwrap_or(!is_little))?;
        }
        show(&options.progress.vacuumed_pages, pages);
        access.rewind_room_search(self.heap.file)?;
        let mut cut = 0;
        if options.truncate && truncate::is_worth_cutting(pages, self.in_use, options.least_cut) {
            options.progress.enter(Phase::TruncatingHeap);
            cut = access.truncate_heap(self.heap)?;
        }
        options.progress.enter(Phase::Finishing);
        for (tree, report) in self.trees.iter().zip(&mut self.report.indexes) {
            access.measure_tree(tree, report)?;
        }
        let done = self.cleaning;
        Ok(VacuumReport {
            pages: pages.saturating_sub(cut),
            live_rows: done.live,
            removed_rows: done.removed,
            dead_rows: done.kept_dead,
            kept_slots: done.kept_slots,
            frozen_pages: done.frozen_pages,
            frozen_rows: done.frozen_rows,
            set_visible: done.set_visible,
            set_frozen: done.set_frozen,
            dirtied_pages: self.pacer.dirtied,
            horizon: done.horizon,
            oldest: saw_all_ids.then_some(done.oldest),
            ..self.report
        })
    }
}
