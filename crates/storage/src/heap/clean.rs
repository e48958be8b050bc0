//! What vacuum does to one page: pruning, freeing dead slots, freezing, and marking it in the map.

use plimsoll_base::{Result, RowId};
use plimsoll_buffer::{Page, WritePage, page_lsn};
use plimsoll_txn::{Members, Oldest, Standing};

use super::header::{Header, flag, row_id};
use super::{Fate, Heap, Mark};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::Slotted;
use crate::slots::{Bulk, SlotSet};

/// Bytes of garbage that are worth gathering to keep them out of an image.
const WORTH_COMPACTING: usize = 1024;

/// What becomes of a page's dead roots, to which indexes may point (H2).
#[derive(Clone, Copy)]
pub(crate) enum DeadSlots<'a> {
    /// If there are any, the page is left as it is, so that it is written only once.
    Report,
    /// These have left every index.
    Free(&'a SlotSet),
    /// There is no index.
    FreeAll,
    Keep,
}

/// What vacuum asks of each page of a table, and what it has found so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cleaning {
    /// Every snapshot sees the work of lower numbers.
    pub(crate) horizon: u64,
    /// A page that mentions a lower number is frozen. At most the horizon.
    pub(crate) freeze_before: u64,
    /// The oldest ids that remain.
    pub(crate) oldest: Oldest,
    pub(crate) live: u64,
    pub(crate) removed: u64,
    /// Deleted, but not yet for every snapshot.
    pub(crate) kept_dead: u64,
    /// Dead slots that were not freed.
    pub(crate) kept_slots: u64,
    pub(crate) frozen_pages: u32,
    pub(crate) frozen_rows: u64,
    pub(crate) set_visible: u32,
    pub(crate) set_frozen: u32,
}

/// The versions that stay on one page.
struct Census {
    live: u64,
    kept_dead: u64,
    /// Those that are not frozen and could be, and the oldest of their makers.
    freezable: SlotSet,
    oldest_freezable: u64,
    /// The oldest of all other ids.
    oldest: Oldest,
    /// What the page could be marked, if it were frozen and had no dead slot.
    best: Mark,
}

impl Access {
    /// Returns the dead slots that it was asked to report, and otherwise none.
    pub(crate) fn clean_page<'s>(
        &'s self,
        heap: &Heap,
        page: &mut WritePage<'s>,
        dead: DeadSlots<'_>,
        work: &mut Cleaning,
    ) -> Result<SlotSet> {
        let block = page.id().block;
        let mut census = Census {
            live: 0,
            kept_dead: 0,
            freezable: SlotSet::default(),
            oldest_freezable: u64::MAX,
            oldest: work.oldest,
            best: Mark::Frozen,
        };
        warm(page);
        let plan = self.plan_pruning(
            page,
            matches!(dead, DeadSlots::Report),
            Some(&mut |index, header, fate| {
                census.add(index, header, fate, work.horizon);
                match header.xmax {
                    0 => Ok(()),
                    _ => self.settle_holders(row_id(block, index), header, &mut census),
                }
            }),
        )?;
        let freed = match dead {
            DeadSlots::Report if !plan.dead.is_empty() => return Ok(plan.dead),
            DeadSlots::Report | DeadSlots::Keep => SlotSet::default(),
            DeadSlots::Free(listed) => plan.dead.within(listed),
            DeadSlots::FreeAll => plan.dead,
        };
        let best = if freed == plan.dead { census.best } else { Mark::None };
        let (old, prunes) = (Mark::of(page), !plan.is_empty() || !freed.is_empty());
        let needs_image = self.storage.log.image_floor().needs_image(page_lsn(page));
        // Freezing adds a few bytes to a record that is written anyway, and spares a later one.
        let freezes = census.oldest_freezable < work.freeze_before
            || (best == Mark::Frozen && (prunes || (needs_image && old == Mark::None)));
        let mark =
            if freezes || census.freezable.is_empty() { best } else { best.min(Mark::Visible) };
        let map = (mark.max(old) != Mark::None).then(|| self.latch_map(heap, block)).transpose()?;

        if !prunes {
            plan.hint(page);
        }
        let mut edit = Edit::new(page);
        edit.packs = true;
        if prunes {
            plan.apply(&mut edit, &freed);
        }
        if freezes {
            edit.bulk(Bulk::Flag(flag::FROZEN), &census.freezable);
            work.frozen_pages += u32::from(!census.freezable.is_empty());
            work.frozen_rows += census.freezable.len() as u64;
        } else {
            census.oldest.xid = census.oldest.xid.min(census.oldest_freezable);
            if mark > old {
                edit.bulk(Bulk::Flag(flag::XMIN_COMMITTED), &census.freezable);
            }
        }
        if prunes && needs_image && edit.free() - edit.hole().len() > WORTH_COMPACTING {
            edit.bulk(Bulk::Compact, &SlotSet::default());
        }
        match map {
            Some(map) => self.log_with_mark(heap, block, edit, map, mark)?,
            None if edit.is_empty() => {}
            None => _ = self.log(Action::Prune, heap.table, &mut [&mut edit])?,
        }
        work.oldest = census.oldest;
        work.live += census.live;
        work.removed += plan.removed;
        work.kept_dead += census.kept_dead;
        work.kept_slots += plan.dead.without(&freed).len() as u64;
        work.set_visible += u32::from(old == Mark::None && mark > old);
        work.set_frozen += u32::from(mark == Mark::Frozen && mark > old);
        Ok(SlotSet::default())
    }

    /// Takes from a version's xmax those who no longer matter (H4).
    fn settle_holders(&self, id: RowId, header: &mut Header, census: &mut Census) -> Result<()> {
        let txn = self.txn();
        let (holders, mut kept) = (header.holders(txn)?, Members::new());
        for holder in &holders {
            match txn.standing(holder.xid)? {
                Standing::Aborted => {}
                Standing::Committed if !holder.changed => {}
                _ => kept.push(*holder),
            }
        }
        if kept.len() < holders.len() {
            header.set_holders(id, &kept, txn)?;
        }
        for holder in &kept {
            census.oldest.xid = census.oldest.xid.min(holder.xid.number());
            census.best = census.best.min(Mark::Visible);
        }
        if header.has(flag::XMAX_MULTI) {
            census.oldest.multixact = census.oldest.multixact.min(header.xmax);
        }
        Ok(())
    }
}

/// Reads each row's header in a loop so tight that their cache misses overlap.
fn warm(page: &Page) {
    let firsts = (0..page.count()).filter_map(|index| page.get(page.slot(index).offset));
    std::hint::black_box(firsts.fold(0, |all, first| all | first));
}

impl Census {
    #[inline]
    fn add(&mut self, index: usize, header: &Header, fate: Fate, horizon: u64) {
        match fate {
            Fate::Deleted(_) => self.kept_dead += 1,
            Fate::Live | Fate::Deleting(_) => self.live += 1,
            _ => {}
        }
        if fate != Fate::Live {
            self.best = Mark::None;
        }
        let maker = header.xmin.number();
        if header.has(flag::FROZEN) {
            return;
        }
        if maker < horizon {
            self.freezable.insert(index);
            self.oldest_freezable = self.oldest_freezable.min(maker);
        } else {
            self.oldest.xid = self.oldest.xid.min(maker);
            self.best = Mark::None;
        }
    }
}
