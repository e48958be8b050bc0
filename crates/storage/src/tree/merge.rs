//! Deleting a page by merging it into its left sibling, or into the root (I6).

use plimsoll_base::{BlockNo, Result};
use plimsoll_buffer::{Page, WritePage};
use smallvec::SmallVec;

use super::locate::lower_bound;
use super::node::{FIRST, Node};
use super::{ROOT, Tree};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{CAPACITY, Kind, LARGE_FIELD, SLOT, Slotted};

/// Two pages that both have entries are merged only if that leaves this much free, so that the next
/// few inserts do not split them again.
const SLACK: usize = CAPACITY * 2 / 5;

/// The bytes that a page's entries take, and its high key.
#[derive(Clone, Copy)]
pub(super) struct Fill {
    entries: usize,
    high_key: usize,
}

impl Fill {
    pub(super) fn of(page: &Page) -> Self {
        let high_key = SLOT + page.item(0).len();
        Self { entries: CAPACITY - page.free() - high_key, high_key }
    }

    /// The fill after taking the `right` sibling in, if that is worth doing.
    pub(super) fn merged(self, right: Self) -> Option<Self> {
        let entries = self.entries + right.entries;
        let slack = if self.entries.min(right.entries) == 0 { 0 } else { SLACK };
        (entries + right.high_key + slack <= CAPACITY).then_some(Self { entries, ..right })
    }
}

impl Access {
    /// Merges `right` into `left` if they are still siblings of one parent and worth merging, and
    /// returns how full that leaves `left`.
    pub(super) fn merge(
        &self,
        tree: &Tree,
        level: u16,
        left: BlockNo,
        right: BlockNo,
    ) -> Result<Option<Fill>> {
        let mut heir = self.write_node(tree, left, level)?;
        if heir.is_half_split() || heir.right() != right {
            return Ok(None);
        }
        let mut victim = self.write_node(tree, right, level)?;
        let Some(fill) = Fill::of(&heir).merged(Fill::of(&victim)) else { return Ok(None) };
        if victim.is_half_split() {
            return Ok(None);
        }
        let bound = SmallVec::<[u8; 64]>::from_slice(heir.entry(0).sorted);
        let mut parent = self.find_to_write(tree, &bound, level + 1)?;
        let link = lower_bound(&parent, &bound);
        if link == FIRST || link == parent.count() || parent.entry(link).child() != right {
            return Ok(None);
        }

        let mut merged = Edit::new(&mut heir);
        merged.remove(0);
        merged.insert(0, &[victim.item(0)]);
        merged.patch_header(LARGE_FIELD, &victim.right().0.to_le_bytes());
        for index in FIRST..victim.count() {
            merged.insert(merged.count(), &[victim.item(index)]);
        }
        let mut unlinked = Edit::new(&mut parent);
        unlinked.remove(link);
        self.bequeath(tree, &victim, left);
        let mut freed = Edit::afresh(&mut victim, Kind::Free);
        self.log(Action::Index, tree.index, &mut [&mut merged, &mut unlinked, &mut freed])?;
        drop((merged, unlinked, freed));
        drop((heir, parent, victim));
        self.list_free(tree, right).map(|()| Some(fill))
    }

    /// If the root has one child, takes that child's place, and says so.
    pub(super) fn lower_root(&self, tree: &Tree) -> Result<bool> {
        let only_child = |root: &Page| {
            (root.level() > 0 && root.count() == FIRST + 1)
                .then(|| (root.entry(FIRST).child(), root.level() - 1))
        };
        let Some((block, level)) = only_child(&*self.read_node(tree, ROOT, None)?) else {
            return Ok(false);
        };
        let mut child = self.write_node(tree, block, level)?;
        let mut root = self.pages(tree.file).write(tree.page(ROOT))?;
        if child.high_key().is_some() || only_child(&root) != Some((block, level)) {
            return Ok(false);
        }
        let mut lowered = Edit::overwrite(&mut root, &child);
        self.bequeath(tree, &child, ROOT);
        let mut freed = Edit::afresh(&mut child, Kind::Free);
        self.log(Action::Index, tree.index, &mut [&mut lowered, &mut freed])?;
        drop((lowered, freed));
        drop((root, child));
        self.list_free(tree, block).map(|()| true)
    }

    /// Tells those on their way to a page, and those who have read it, that `heir` has its keys.
    fn bequeath(&self, tree: &Tree, page: &WritePage<'_>, heir: BlockNo) {
        self.storage.deletions.note(page.id());
        if page.level() == 0 {
            self.txn().manager().ssi().copy_page_locks(tree.index, page.id().block, heir);
        }
    }
}
