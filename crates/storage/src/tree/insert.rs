//! Adding entries.

use plimsoll_base::{Result, RowId};
use plimsoll_buffer::WritePage;
use plimsoll_txn::ssi::Target;
use smallvec::SmallVec;

use super::Tree;
use super::locate::lower_bound;
use super::node::{Entry, FIRST, HALF_SPLIT, Node, check_size};
use super::search::Seek;
use super::unique::Rival;
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::heap::Heap;
use crate::page::{FLAGS, Slotted, State};

/// What to do about other rows with the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unique {
    /// Nothing: the index allows them, or the key has a NULL.
    No,
    /// There can be none: the entry is for a new version of the row that had this key.
    Kept,
    /// Wait to see whether they stay, and report one that does.
    Wait,
    /// Report one that may stay, without waiting.
    Report,
}

/// Clears the mark on a page whose parent is about to learn of its sibling.
pub(super) fn unmark<'p, 's>(child: &'p mut WritePage<'s>) -> Edit<'p, 's> {
    let flags = child[FLAGS] & !HALF_SPLIT;
    let mut edit = Edit::new(child);
    edit.patch_header(FLAGS, &[flags]);
    edit
}

impl Access {
    /// Adds the entry for `row`, or returns the version that has its key and adds nothing.
    pub fn insert_entry(
        &self,
        tree: &Tree,
        heap: &Heap,
        key: &[u8],
        included: &[u8],
        row: RowId,
        unique: Unique,
    ) -> Result<Option<RowId>> {
        check_size(key.len() + included.len())?;
        self.storage.log.check_room()?;
        let mut sorted = SmallVec::<[u8; 64]>::from_slice(key);
        sorted.extend_from_slice(&row.to_bytes());
        let entry = Entry { sorted: &sorted, rest: included };
        'again: loop {
            let mut leaf =
                self.find_to_write(tree, if unique == Unique::No { &sorted } else { key }, 0)?;
            if matches!(unique, Unique::Wait | Unique::Report) {
                match self.find_rival(tree, heap, &mut leaf, key, None)? {
                    None => {}
                    Some(Rival { id, undecided: Some(xid) }) if unique == Unique::Wait => {
                        drop(leaf);
                        self.wait_for_rival(heap, id, xid)?;
                        continue;
                    }
                    Some(rival) => {
                        // One who looked for the key first must hear "try again", not "duplicate".
                        if unique == Unique::Wait {
                            self.report_write(Target::page(tree.index, leaf.id().block))?;
                        }
                        return Ok(Some(rival.id));
                    }
                }
            }
            while Seek::At(&sorted).passes(&leaf).is_some() {
                // Latched before the last is let go (I4).
                leaf = self.write_node(tree, leaf.right(), 0)?;
                if leaf.is_half_split() {
                    self.finish_split(tree, leaf)?;
                    continue 'again;
                }
            }
            self.report_write(Target::page(tree.index, leaf.id().block))?;
            return self.place(tree, leaf, entry, None).map(|()| None);
        }
    }

    /// Puts `entry` on the page where it belongs. Above the leaves, it is the link to the right
    /// sibling of `child`.
    pub(super) fn place<'s>(
        &'s self,
        tree: &Tree,
        mut page: WritePage<'s>,
        entry: Entry<'_>,
        mut child: Option<WritePage<'s>>,
    ) -> Result<()> {
        if page.free() < entry.size() && page.level() == 0 {
            let dead = (FIRST..page.count()).filter(|&index| page.slot(index).state == State::Dead);
            let dead = dead.collect();
            self.remove_slots(tree, &mut page, &dead)?;
        }
        let index = lower_bound(&page, entry.sorted);
        if page.free() < entry.size() {
            return self.split(tree, page, index, entry, child);
        }
        let mut edit = Edit::new(&mut page);
        entry.with_parts(|parts| edit.insert(index, parts));
        match &mut child {
            None => self.log(Action::Index, tree.index, &mut [&mut edit]),
            Some(child) => {
                self.log(Action::Index, tree.index, &mut [&mut edit, &mut unmark(child)])
            }
        }
        .map(drop)
    }
}
