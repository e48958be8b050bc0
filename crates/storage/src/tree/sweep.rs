//! Vacuum's walk along a tree: removing the entries of dead rows, and the pages that this empties.
//!
//! It goes rightwards, so it misses no entry that a split moves. Nobody else deletes pages, so the
//! links that it follows stay good while it holds no latch (I6).

use plimsoll_base::{BlockNo, Result};
use plimsoll_buffer::{Page, Ring, WritePage, page_lsn};

use super::locate::lower_bound;
use super::merge::Fill;
use super::node::{FIRST, Node};
use super::search::Seek;
use super::{ROOT, Tree};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{Slotted, State};
use crate::slots::{Bulk, SlotSet};
use crate::vacuum::{DeadRows, IndexReport, Pacer};

/// Goes along one level.
struct Walk<'a> {
    access: &'a Access,
    tree: &'a Tree,
    level: u16,
    ring: Ring,
    /// The page that was visited last, and its right sibling.
    last: Option<(BlockNo, Option<BlockNo>)>,
}

impl<'a> Walk<'a> {
    fn new(access: &'a Access, tree: &'a Tree, level: u16, pacer: &Pacer) -> Result<Self> {
        let ring = pacer.ring(access, tree.file, access.blocks(tree.file)?);
        Ok(Self { access, tree, level, ring, last: None })
    }

    fn next_page(&mut self) -> Result<Option<WritePage<'a>>> {
        let (access, tree) = (self.access, self.tree);
        access.storage.log.check_room()?;
        let page = match self.last {
            None => access.find_to_write(tree, &[], self.level)?,
            Some((_, None)) => return Ok(None),
            Some((last, Some(block))) => {
                // A built tree's leaves are in order, with a parent between them now and then.
                let in_order = (1..=2).contains(&block.0.wrapping_sub(last.0));
                let pages = access.pages(tree.file);
                let page = pages.pin_next(tree.page(block), &mut self.ring, in_order)?.write()?;
                tree.expect(&page, block, Some(self.level))?;
                page
            }
        };
        self.last = Some((page.id().block, page.high_key().map(|_| page.right())));
        Ok(Some(page))
    }
}

/// What a walk left of its level.
#[derive(Default)]
struct Swept {
    pages: u32,
    deleted: u32,
    entries: u64,
}

impl Access {
    pub(super) fn remove_slots(
        &self,
        tree: &Tree,
        leaf: &mut WritePage<'_>,
        slots: &SlotSet,
    ) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        let needs_image = self.storage.log.image_floor().needs_image(page_lsn(leaf));
        let mut edit = Edit::new(leaf);
        edit.bulk(Bulk::Remove, slots);
        if needs_image {
            edit.bulk(Bulk::Compact, &SlotSet::default());
        }
        self.log(Action::Index, tree.index, &mut [&mut edit]).map(drop)
    }

    /// Removes the entries of `dead` rows, and merges the pages that are left sparse.
    pub(crate) fn sweep_tree(
        &self,
        tree: &Tree,
        dead: &DeadRows,
        pacer: &mut Pacer,
        report: &mut IndexReport,
    ) -> Result<()> {
        let blocks = self.blocks(tree.file)?;
        let mut accounted = self.count_free(tree, blocks)?;
        for round in 0.. {
            let (mut kept, mut deleted_above) = (0, 0);
            let height = self.read_node(tree, ROOT, None)?.level();
            for level in 0..=height {
                let swept = self.sweep_level(tree, level, dead, pacer)?;
                kept += swept.pages;
                report.deleted_pages += swept.deleted;
                accounted += if round == 0 { swept.pages + swept.deleted } else { 0 };
                match level {
                    0 => report.entries = Some(swept.entries),
                    _ => deleted_above += swept.deleted,
                }
            }
            // Pages that had different parents may now have one. Look again if that is cheap.
            if deleted_above == 0 || kept > blocks / 4 {
                break;
            }
        }
        while self.lower_root(tree)? {
            report.deleted_pages += 1;
        }
        if accounted < blocks {
            self.relist_free(tree, blocks, pacer)?;
        }
        self.rewind_room_search(tree.file)
    }

    /// Fills in the sizes.
    pub(crate) fn measure_tree(&self, tree: &Tree, report: &mut IndexReport) -> Result<()> {
        report.pages = self.blocks(tree.file)?;
        report.free_pages = self.count_free(tree, report.pages)?;
        Ok(())
    }

    fn sweep_level(
        &self,
        tree: &Tree,
        level: u16,
        dead: &DeadRows,
        pacer: &mut Pacer,
    ) -> Result<Swept> {
        let (mut walk, mut swept) = (Walk::new(self, tree, level, pacer)?, Swept::default());
        let mut left: Option<(BlockNo, Fill)> = None;
        while let Some(mut page) = walk.next_page()? {
            let was_clean = !page.is_dirty();
            if level == 0 {
                let unwanted = dead_entries(&page, dead);
                self.remove_slots(tree, &mut page, &unwanted)?;
                swept.entries += (page.count() - FIRST) as u64;
            }
            let (block, fill) = (page.id().block, Fill::of(&page));
            let dirtied = was_clean && page.is_dirty();
            drop(page);
            let merged = match left.filter(|(_, left)| left.merged(fill).is_some()) {
                Some((left, _)) => self.merge(tree, level, left, block)?.map(|fill| (left, fill)),
                None => None,
            };
            *if merged.is_some() { &mut swept.deleted } else { &mut swept.pages } += 1;
            left = merged.or(Some((block, fill)));
            pacer.step(self, dirtied)?;
        }
        Ok(swept)
    }

    /// Shows each entry's key with its row's address, under no latch.
    pub(crate) fn each_entry(
        &self,
        tree: &Tree,
        pacer: &mut Pacer,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut walk = Walk::new(self, tree, 0, pacer)?;
        while let Some(page) = walk.next_page()? {
            let leaf = *page;
            drop(page);
            (FIRST..leaf.count()).try_for_each(|index| visit(leaf.entry(index).sorted))?;
            pacer.step(self, false)?;
        }
        Ok(())
    }

    /// Removes `entries`, which [`each_entry`](Self::each_entry) showed, in ascending order.
    pub(crate) fn remove_entries<'e>(
        &self,
        tree: &Tree,
        entries: impl Iterator<Item = &'e [u8]>,
        pacer: &mut Pacer,
    ) -> Result<()> {
        let mut entries = entries.peekable();
        while let Some(first) = entries.peek() {
            self.storage.log.check_room()?;
            let (mut leaf, mut slots) = (self.find_to_write(tree, first, 0)?, SlotSet::default());
            while let Some(entry) = entries.next_if(|it| Seek::At(it).passes(&leaf).is_none()) {
                let index = lower_bound(&leaf, entry);
                if index < leaf.count() && leaf.entry(index).sorted == entry {
                    slots.insert(index);
                }
            }
            let was_clean = !leaf.is_dirty();
            self.remove_slots(tree, &mut leaf, &slots)?;
            drop(leaf);
            pacer.step(self, was_clean)?;
        }
        Ok(())
    }
}

fn dead_entries(leaf: &Page, dead: &DeadRows) -> SlotSet {
    let mut dead = dead.finder();
    let is_dead = |&index: &usize| {
        leaf.slot(index).state == State::Dead || dead.contains(leaf.entry(index).key_and_row().1)
    };
    (FIRST..leaf.count()).filter(is_dead).collect()
}
