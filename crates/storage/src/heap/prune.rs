//! Pruning one page: removing versions that nobody can see.

use plimsoll_base::codec::Field;
use plimsoll_base::{Result, Xid};
use plimsoll_buffer::{Page, ReadPage, WritePage};
use smallvec::SmallVec;

use super::Heap;
use super::header::{Chain, Header, XMAX, flag};
use super::visibility::Fate;
use crate::access::Access;
use crate::counts::Count;
use crate::edit::{Action, Edit};
use crate::page::{LARGE_FIELD, Slotted, State};
use crate::slots::{Bulk, SlotSet};

/// Is shown each version that stays, by its slot, and may change its xmax.
pub(super) type Survivors<'a> = &'a mut dyn FnMut(usize, &mut Header, Fate) -> Result<()>;

/// What pruning will do to a page.
#[derive(Default)]
pub(super) struct Pruning {
    /// Roots of which nothing stays, and those among them that were found so earlier.
    pub(super) dead: SlotSet,
    retired: SlotSet,
    /// Chained versions that go.
    lost: SlotSet,
    /// Roots that will stand for a later version.
    redirects: SmallVec<[(u16, u16); 16]>,
    rewrites: SmallVec<[(usize, Header); 4]>,
    /// How many versions go.
    pub(super) removed: u64,
    deleter: Option<u64>,
}

impl Pruning {
    #[inline]
    fn keep(
        &mut self,
        (index, header, fate): (usize, Header, Fate),
        is_newest: bool,
        survivors: &mut Option<Survivors<'_>>,
    ) -> Result<()> {
        if let Fate::Deleting(xid) | Fate::Deleted(xid) | Fate::Inserting(xid) = fate {
            self.deleter = Some(self.deleter.unwrap_or(u64::MAX).min(xid.number()));
        }
        let mut new = header;
        if is_newest {
            // Any successor was stillborn (H1).
            new.flags &= !flag::HAS_CHAINED;
        }
        if let Some(survivors) = survivors {
            survivors(index, &mut new, fate)?;
        }
        if (new.flags, new.xmax) != (header.flags, header.xmax) {
            self.rewrites.push((index, new));
        }
        Ok(())
    }

    /// Whether it would leave the page as it is.
    pub(super) fn is_empty(&self) -> bool {
        self.removed == 0
            && self.redirects.is_empty()
            && self.rewrites.is_empty()
            && self.dead == self.retired
    }

    /// Leaves the page as planned, with the dead roots in `freed` unused.
    pub(super) fn apply(&self, edit: &mut Edit<'_, '_>, freed: &SlotSet) {
        for (index, header) in &self.rewrites {
            edit.patch_item(*index, XMAX, &header.to_bytes()[XMAX..]);
        }
        for &(root, first) in &self.redirects {
            edit.retire(root.into(), State::Redirect, first.into());
        }
        edit.bulk(Bulk::Retire(State::Dead), &self.dead.without(&self.retired).without(freed));
        edit.bulk(Bulk::Retire(State::Unused), &self.lost);
        edit.bulk(Bulk::Retire(State::Unused), freed);
        edit.patch_header(LARGE_FIELD, &self.deleter.unwrap_or(0).to_le_bytes());
    }

    /// What is left to do for a page that does not change.
    pub(super) fn hint(&self, page: &mut WritePage<'_>) {
        self.deleter.unwrap_or(0).set(page.hint(), LARGE_FIELD);
    }
}

/// The number of the oldest transaction whose end may leave garbage on the page, or zero.
#[inline]
fn oldest_deleter(page: &Page) -> u64 {
    u64::get(page, LARGE_FIELD)
}

/// Notes that the page will be worth pruning once `xid` is behind the horizon.
#[inline]
pub(super) fn expect_garbage(edit: &mut Edit<'_, '_>, xid: Xid) {
    if !(1..=xid.number()).contains(&oldest_deleter(edit.page())) {
        edit.patch_header(LARGE_FIELD, &xid.number().to_le_bytes());
    }
}

impl Access {
    #[inline]
    pub(super) fn is_worth_pruning(&self, page: &Page) -> bool {
        oldest_deleter(page) != 0 && self.txn().manager().is_behind_horizon(oldest_deleter(page))
    }

    /// Releases `page`, pruning it if that takes no waiting and the log has room.
    pub(super) fn try_prune(&self, heap: &Heap, page: ReadPage<'_>) -> Result<()> {
        let pin = page.unlatch();
        match self.storage.log.check_room().ok().and_then(|()| pin.try_write()) {
            Some(mut page) => self.prune(heap, &mut page),
            None => Ok(()),
        }
    }

    /// Frees the dead versions on a page. A dead chain's root stays, as a dead slot (H2).
    pub(super) fn prune(&self, heap: &Heap, page: &mut WritePage<'_>) -> Result<()> {
        let plan = self.plan_pruning(page, false, None)?;
        if plan.is_empty() {
            plan.hint(page);
            return Ok(());
        }
        if heap.file == heap.file.owner() {
            // A dead slot is as much work for vacuum as the version that it was.
            let roots = plan.dead.without(&plan.retired).len();
            self.counter.add(heap.table, Count::Dead, roots as i64 - plan.removed as i64);
        }
        let mut edit = Edit::new(page);
        plan.apply(&mut edit, &SlotSet::default());
        self.log(Action::Prune, heap.table, &mut [&mut edit]).map(drop)
    }

    /// With `dead_suffice`, a plan that has dead roots is good only for those.
    pub(super) fn plan_pruning(
        &self,
        page: &Page,
        dead_suffice: bool,
        mut survivors: Option<Survivors<'_>>,
    ) -> Result<Pruning> {
        let (txn, mut plan) = (self.txn(), Pruning::default());
        let (mut chained, mut reached) = (SlotSet::default(), SlotSet::default());
        let mut fates = SmallVec::<[(usize, Header, Fate); 16]>::new();
        // Neighbours were often written by the same transactions.
        let mut last = None;
        for root in 0..page.count() {
            let slot = page.slot(root);
            match (slot.state, Header::at(page, root)) {
                (_, Some(header)) if header.has(flag::CHAINED) => chained.insert(root),
                (_, Some(header)) if !header.has(flag::HAS_CHAINED) => {
                    let writers = (header.xmin, header.xmax, header.flags);
                    let fate = match last {
                        Some((known, fate)) if known == writers => fate,
                        _ => last.insert((writers, header.fate(txn)?)).1,
                    };
                    if let Fate::Stillborn | Fate::Dead(_) = fate {
                        plan.dead.insert(root);
                        plan.removed += 1;
                        survivors.take_if(|_| dead_suffice);
                    } else if survivors.is_some() || fate != Fate::Live {
                        plan.keep((root, header, fate), true, &mut survivors)?;
                    }
                }
                (State::Unused, _) => {}
                (State::Dead, _) => {
                    plan.dead.insert(root);
                    plan.retired.insert(root);
                }
                _ => {
                    // Newest first, until one is dead: all before it are too.
                    fates.clear();
                    for (index, header) in Chain::from(page, root).versions(page).rev() {
                        match header.fate(txn)? {
                            // Its maker may have aborted since a later version was looked at.
                            Fate::Stillborn => fates.clear(),
                            Fate::Dead(_) => break,
                            fate => fates.push((index, header, fate)),
                        }
                    }
                    for (position, &version) in fates.iter().enumerate() {
                        reached.insert(version.0);
                        plan.keep(version, position == 0, &mut survivors)?;
                    }
                    let holds_a_version = slot.state == State::Live;
                    let start = if holds_a_version { root } else { slot.offset };
                    match fates.last() {
                        Some(&(first, ..)) if first == start => continue,
                        Some(&(first, ..)) => plan.redirects.push((root as u16, first as u16)),
                        None => plan.dead.insert(root),
                    }
                    plan.removed += u64::from(holds_a_version);
                }
            }
        }
        // What no chain kept is dead, or was cut off from its chain when its maker aborted.
        plan.lost = chained.without(&reached);
        plan.removed += plan.lost.len() as u64;
        Ok(plan)
    }
}
