//! Making room by splitting a page in two.

use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_buffer::{Page, WritePage};
use smallvec::SmallVec;

use super::insert::unmark;
use super::node::{Entry, FIRST, HALF_SPLIT, Node, OVERHEAD, compose, separator};
use super::{ROOT, Tree};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{CAPACITY, FLAGS, SLOT, Slotted};

/// A full page's entries and the one that did not fit.
struct Crowd<'a> {
    page: &'a Page,
    new: Entry<'a>,
    /// Where the new one stands among them, from zero.
    place: usize,
}

impl<'a> Crowd<'a> {
    fn len(&self) -> usize {
        self.page.count() - FIRST + 1
    }

    /// The slot of the entry at `position`, unless that is the new one.
    #[inline]
    fn slot(&self, position: usize) -> Option<usize> {
        (position != self.place).then(|| FIRST + position - usize::from(position > self.place))
    }

    #[inline]
    fn get(&self, position: usize) -> Entry<'a> {
        self.slot(position).map_or(self.new, |slot| self.page.entry(slot))
    }

    #[inline]
    fn size(&self, position: usize) -> usize {
        self.slot(position).map_or(self.new.size(), |slot| SLOT + self.page.slot(slot).len)
    }

    /// The bound between two pages, the right of which begins at `position`.
    fn bound(&self, position: usize) -> &'a [u8] {
        let right = self.get(position).sorted;
        if self.page.level() == 0 { separator(self.get(position - 1).sorted, right) } else { right }
    }

    /// Where the right page begins: near the middle, or near the end where keys arrive in order and
    /// the left page will get no more.
    fn split_point(&self) -> usize {
        let total: usize = (0..self.len()).map(|position| self.size(position)).sum();
        let ascending = self.page.high_key().is_none() && self.place + 1 == self.len();
        let wanted = if ascending { total * 9 / 10 } else { total / 2 };
        let lefts = (1..self.len()).scan(0, |left, position| {
            *left += self.size(position - 1);
            Some((position, *left))
        });
        let high_key = self.page.entry(0).size();
        let both_fit = |&(position, left): &(usize, usize)| {
            // A bound is no longer than the entry after it, which is cheaper to measure.
            (left + self.size(position) <= CAPACITY
                || left + OVERHEAD + self.bound(position).len() <= CAPACITY)
                && total - left + high_key <= CAPACITY
        };
        let best = lefts.filter(both_fit).min_by_key(|(_, left)| left.abs_diff(wanted));
        best.expect("three entries of any size fit on a page").0
    }
}

impl Access {
    /// Splits `page` to put `entry` in slot `index`.
    #[inline(never)]
    pub(super) fn split<'s>(
        &'s self,
        tree: &Tree,
        mut page: WritePage<'s>,
        index: usize,
        entry: Entry<'_>,
        mut child: Option<WritePage<'s>>,
    ) -> Result<()> {
        let new_node = || self.new_node(tree);
        let mut new_left = (page.id().block == ROOT).then(new_node).transpose()?;
        let mut right = new_node()?;
        let (level, right_block) = (page.level(), right.id().block);
        {
            // Boxed, as this recurs once for each level.
            let mut scratch = Box::new([*page, [0; PAGE_SIZE]]);
            let [old, draft] = &mut *scratch;
            let crowd = Crowd { page: old, new: entry, place: index - FIRST };
            let point = crowd.split_point();
            let bound = crowd.bound(point);
            let entries =
                |positions: std::ops::Range<usize>| positions.map(|position| crowd.get(position));
            let mut edits = SmallVec::<[Edit<'_, '_>; 4]>::new();

            compose(
                draft,
                level,
                old.high_key().map(|high| (high, old.right())),
                entries(point..crowd.len()),
            );
            edits.push(Edit::overwrite(&mut right, draft));
            compose(draft, level, Some((bound, right_block)), entries(0..point));
            if let Some(left) = &mut new_left {
                let children = [left.id().block, right_block].map(|block| block.0.to_le_bytes());
                edits.push(Edit::overwrite(left, draft));
                let links = [
                    Entry { sorted: &[], rest: &children[0] },
                    Entry { sorted: bound, rest: &children[1] },
                ];
                compose(draft, level + 1, None, links);
            } else {
                draft[FLAGS] |= HALF_SPLIT;
            }
            edits.push(Edit::overwrite(&mut page, draft));
            edits.extend(child.as_mut().map(unmark));
            self.log(
                Action::Index,
                tree.index,
                &mut edits.iter_mut().collect::<SmallVec<[_; 4]>>(),
            )?;
        }
        for heir in new_left.iter().chain([&right]).filter(|_| level == 0) {
            self.txn().manager().ssi().copy_page_locks(
                tree.index,
                page.id().block,
                heir.id().block,
            );
        }
        drop((child, right));
        if new_left.is_some() { Ok(()) } else { self.finish_split(tree, page) }
    }

    /// Tells the parent of a half-split page about its right sibling (I3).
    pub(super) fn finish_split<'s>(&'s self, tree: &Tree, left: WritePage<'s>) -> Result<()> {
        let (bound, right) =
            (SmallVec::<[u8; 64]>::from_slice(left.entry(0).sorted), left.right().0.to_le_bytes());
        let parent = self.find_to_write(tree, &bound, left.level() + 1)?;
        self.place(tree, parent, Entry { sorted: &bound, rest: &right }, Some(left))
    }
}
