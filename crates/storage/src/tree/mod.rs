//! Indexes: B-link trees whose entries are a key, then a row's address, and so all distinct.
//!
//! # Invariants
//! - I1: a page's entries are below its high key, and its right sibling's are not. A split moves
//!   entries rightwards, so whoever arrives too far left follows the links.
//! - I2: the root is block 0. It splits by moving its entries to two new pages.
//! - I3: a split is one record; telling the parent is another. Between them the left page is marked
//!   and the tree is valid, and the next writer to reach a marked page tells the parent.
//! - I4: whoever adds a key to a unique index first latches the leftmost leaf that could hold it,
//!   and goes right without letting go, so two of them cannot pass each other.
//! - I5: a scan's position is a key, never a page: between calls it holds nothing.
//! - I6: only vacuum deletes pages, one vacuum of a tree at a time. It merges a page into its left
//!   sibling in one record, with every page that links to it latched, and notes the deletion.
//! - I7: whoever lets go of a page to follow its link pins the target, and starts again from the root
//!   if it may have been deleted meanwhile. A free page is reused only if nobody has it pinned.

mod append;
mod build;
mod complete;
mod entries;
mod free;
mod insert;
mod locate;
mod merge;
mod node;
mod scan;
mod search;
mod split;
mod sweep;
mod unique;

use plimsoll_base::{BlockNo, FileId, Oid, PageId};

pub use build::{Built, SortedEntries};
pub use complete::Completing;
pub use entries::{BuildScan, EntrySink, KeyOf, Keyed};
pub(crate) use free::Deletions;
pub use insert::Unique;
pub(crate) use locate::lower_bound;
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
