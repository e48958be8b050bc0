//! Indexes: B-link trees whose entries are a key, then a row's address, and so all distinct.
//!
//! # Invariants
//! - I1: a page's entries are below its high key, and its right sibling's are not. Entries move
//!   only rightwards, so whoever arrives too far left follows the links.
//! - I2: the root is block 0. It splits by moving its entries to two new pages.
//! - I3: a split is one record; telling the parent is another. Between them the left page is marked
//!   and the tree is valid, and the next writer to reach a marked page tells the parent.
//! - I4: whoever adds a key to a unique index first latches the leftmost leaf that could hold it,
//!   and goes right without letting go, so two of them cannot pass each other.
//! - I5: a scan's position is a key, never a page: between calls it holds nothing.

mod build;
mod complete;
mod entries;
mod insert;
mod node;
mod scan;
mod search;
mod split;
mod unique;

use plimsoll_base::{BlockNo, FileId, Oid, PageId};

pub use build::{Built, SortedEntries};
pub use complete::Completing;
pub use entries::{BuildScan, EntrySink, KeyOf, Keyed};
pub use insert::Unique;
pub use node::MAX_ENTRY;
pub(crate) use node::{FIRST, Node};
pub use scan::{Order, TreeScan};
pub(crate) use search::Seek;

pub(crate) const ROOT: BlockNo = BlockNo(0);

#[derive(Clone, Copy, Debug)]
pub struct Tree {
    pub index: Oid,
    pub file: FileId,
}

impl Tree {
    #[inline]
    pub(crate) fn page(&self, block: BlockNo) -> PageId {
        self.file.page(block)
    }
}
