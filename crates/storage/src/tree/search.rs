//! From the root down to the page for a key, one latch at a time.

use plimsoll_base::{BlockNo, Error, Result, SqlState};
use plimsoll_buffer::{Page, Pin, ReadPage, WritePage};

use super::locate::partition;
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

/// Where a page that was latched pointed.
#[derive(Clone, Copy)]
struct Link {
    block: BlockNo,
    level: u16,
    /// The deletions so far that could have been of that block.
    deletions: u32,
}

impl Access {
    /// Only under the latch of the page that points there.
    #[inline]
    fn link(&self, tree: &Tree, block: BlockNo, level: u16) -> Link {
        Link { block, level, deletions: self.storage.deletions.count(tree.page(block)) }
    }

    /// The page that `link` leads to, latched by `latch`, unless it may have been deleted (I7).
    #[inline]
    fn follow<'s, P: std::ops::Deref<Target = Page>>(
        &'s self,
        tree: &Tree,
        link: Link,
        latch: impl FnOnce(Pin<'s>) -> Result<P>,
    ) -> Result<Option<P>> {
        let id = tree.page(link.block);
        let is_stale = || self.storage.deletions.count(id) != link.deletions;
        let pin = self.pages(tree.file).pin(id)?;
        if is_stale() {
            return Ok(None);
        }
        let page = latch(pin)?;
        match tree.expect(&page, link.block, Some(link.level)) {
            Err(_) if is_stale() => Ok(None),
            checked => checked.map(|()| Some(page)),
        }
    }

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
        let index = match seek {
            Seek::At(key) | Seek::Before(key) => {
                partition(page, FIRST + 1, key, |separator| seek.reaches(separator)) - 1
            }
            Seek::End => page.count() - 1,
        };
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
            let link = self.link(tree, block, level);
            drop(page);
            page = match self.follow(tree, link, Pin::read)? {
                Some(page) => page,
                None => {
                    crossed(&[]);
                    self.read_node(tree, ROOT, None)?
                }
            };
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
                let link = self.link(tree, block, next_level);
                drop(above);
                if next_level == level {
                    let Some(page) = self.follow(tree, link, Pin::write)? else { continue 'again };
                    break page;
                }
                let Some(page) = self.follow(tree, link, Pin::read)? else { continue 'again };
                above = page;
            };
            while !page.is_half_split() {
                if seek.passes(&page).is_none() {
                    return Ok(page);
                }
                let link = self.link(tree, page.right(), level);
                drop(page);
                let Some(right) = self.follow(tree, link, Pin::write)? else { continue 'again };
                page = right;
            }
            self.finish_split(tree, page)?;
        }
    }
}
