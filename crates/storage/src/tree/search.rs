//! From the root down to the page for a key, one latch at a time.

use plimsoll_base::{BlockNo, Error, Result, SqlState};
use plimsoll_buffer::{Page, ReadPage, WritePage};

use super::node::{FIRST, Node, compare};
use super::{ROOT, Tree};
use crate::access::Access;
use crate::page::{Kind, Slotted};

/// A place in a tree's order.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Seek<'a> {
    /// Where these bytes are, or would be.
    At(&'a [u8]),
    /// Just before them.
    Before(&'a [u8]),
    End,
}

impl Seek<'_> {
    /// Whether the place is at `bound` or above.
    #[inline]
    fn reaches(self, bound: &[u8]) -> bool {
        match self {
            Self::At(key) => compare(bound, key).is_le(),
            Self::Before(key) => compare(bound, key).is_lt(),
            Self::End => true,
        }
    }

    /// The high key of `page`, if the place lies beyond it.
    #[inline]
    pub(super) fn passes(self, page: &Page) -> Option<&[u8]> {
        page.high_key().filter(|high| self.reaches(high))
    }
}

impl Tree {
    /// Fails unless `page` is a tree's, and at `level` if that is known.
    #[inline]
    pub(crate) fn expect(&self, page: &Page, block: BlockNo, level: Option<u16>) -> Result<()> {
        if page.is_a(Kind::Tree) && level.is_none_or(|level| level == page.level()) {
            return Ok(());
        }
        let message =
            format!("block {block} of index {} is not the page that its link promises", self.index);
        Err(Error::new(SqlState::INDEX_CORRUPTED, message).hint("Please REINDEX it."))
    }
}

impl Access {
    #[inline]
    pub(crate) fn read_node(
        &self,
        tree: &Tree,
        block: BlockNo,
        level: Option<u16>,
    ) -> Result<ReadPage<'_>> {
        let page = self.pages(tree.file).read(tree.page(block))?;
        tree.expect(&page, block, level)?;
        Ok(page)
    }

    #[inline]
    pub(super) fn write_node(
        &self,
        tree: &Tree,
        block: BlockNo,
        level: u16,
    ) -> Result<WritePage<'_>> {
        let page = self.pages(tree.file).write(tree.page(block))?;
        tree.expect(&page, block, Some(level))?;
        Ok(page)
    }

    /// The step from `page` toward `seek`, right or down, and the bound that it crosses if any.
    #[inline]
    fn step<'p>(page: &'p Page, seek: Seek<'_>) -> (BlockNo, u16, Option<&'p [u8]>) {
        if let Some(high) = seek.passes(page) {
            return (page.right(), page.level(), Some(high));
        }
        let index = page.partition(FIRST + 1, |separator| seek.reaches(separator)) - 1;
        let entry = page.entry(index);
        (entry.child(), page.level() - 1, (index > FIRST).then_some(entry.sorted))
    }

    /// The leaf for `seek`. The last bound given to `crossed`, if any is, is the leaf's lowest.
    #[inline]
    pub(crate) fn find_leaf(
        &self,
        tree: &Tree,
        seek: Seek<'_>,
        mut crossed: impl FnMut(&[u8]),
    ) -> Result<ReadPage<'_>> {
        let mut page = self.read_node(tree, ROOT, None)?;
        while page.level() > 0 || seek.passes(&page).is_some() {
            let (block, level, bound) = Self::step(&page, seek);
            bound.map(&mut crossed);
            drop(page);
            page = self.read_node(tree, block, Some(level))?;
        }
        Ok(page)
    }

    /// The page at `level` for `key`, latched for writing, with no split left half done (I3).
    pub(super) fn find_to_write(
        &self,
        tree: &Tree,
        key: &[u8],
        level: u16,
    ) -> Result<WritePage<'_>> {
        let seek = Seek::At(key);
        'again: loop {
            let mut above = self.read_node(tree, ROOT, None)?;
            let mut page = loop {
                if above.level() <= level {
                    let root = above.unlatch().write()?;
                    if root.level() > level {
                        continue 'again;
                    }
                    tree.expect(&root, ROOT, Some(level))?;
                    break root;
                }
                let (block, next_level, _) = Self::step(&above, seek);
                drop(above);
                if next_level == level {
                    break self.write_node(tree, block, level)?;
                }
                above = self.read_node(tree, block, Some(next_level))?;
            };
            while !page.is_half_split() {
                if seek.passes(&page).is_none() {
                    return Ok(page);
                }
                let right = page.right();
                drop(page);
                page = self.write_node(tree, right, level)?;
            }
            self.finish_split(tree, page)?;
        }
    }
}
