//! Adding to a tree the rows that were written while it was built.
//!
//! Writers keep the tree up by now, so whatever a new snapshot sees either has its entry or will
//! never get one from them. No vacuum runs meanwhile, so a root's address names one row throughout.

use plimsoll_base::{Result, RowId};
use plimsoll_memory::{Buffer, Grant};
use plimsoll_spill::Sorter;

use super::entries::{BuildScan, KeyOf, Keyed};
use super::node::{FIRST, Node};
use super::{Seek, Tree, Unique};
use crate::access::Access;
use crate::heap::{Chain, Fate, Heap, index_of};
use crate::page::Slotted;

/// How far [`Access::complete_tree`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completing {
    Sorting,
    ScanningTable,
}

impl Access {
    /// Gives each row that `scan` sees an entry, unless it has one. Stops at a row whose unique key
    /// another has too, and returns it.
    pub fn complete_tree(
        &self,
        tree: &Tree,
        scan: &BuildScan,
        grant: Grant,
        key_of: &mut KeyOf<'_>,
        report: &dyn Fn(Completing),
    ) -> Result<Option<Vec<u8>>> {
        let mut sorter = Sorter::new(self.account(), grant, self.spill_space());
        self.list_rows(tree, &mut sorter)?;
        report(Completing::Sorting);
        let mut indexed = sorter.finish()?;
        report(Completing::ScanningTable);
        let mut next_indexed = || -> Result<_> {
            Ok(indexed.next_row()?.and_then(|(id, _)| id.first_chunk().copied()))
        };
        let (mut next, mut duplicate) = (next_indexed()?, None);
        let [mut key, mut included] = [(); 2].map(|()| Buffer::new(self.account()));
        scan.each_page(self, &mut |survey| {
            for (row, bytes, fact) in survey.versions() {
                let root = fact.root.to_bytes();
                while next.is_some_and(|id| id < root) {
                    next = next_indexed()?;
                }
                if next == Some(root) || duplicate.is_some() {
                    continue;
                }
                key.clear();
                included.clear();
                let unique = match key_of(row, bytes, &mut key, &mut included)? {
                    Keyed::Skip => continue,
                    Keyed::Plain => Unique::No,
                    Keyed::Unique => Unique::Wait,
                };
                if !self.add_missing(tree, &scan.heap, &key, &included, fact.root, unique)? {
                    duplicate = Some(bytes.to_vec());
                    scan.abandon();
                }
            }
            Ok(())
        })?;
        Ok(duplicate)
    }

    /// Gives `sorter` the address in each entry. Going rightwards, it misses none that a split moves.
    fn list_rows(&self, tree: &Tree, sorter: &mut Sorter) -> Result<()> {
        let mut leaf = *self.find_leaf(tree, Seek::At(&[]), |_| ())?;
        loop {
            self.waiter().poll()?;
            for index in FIRST..leaf.count() {
                sorter.push(&leaf.entry(index).key_and_row().1.to_bytes(), &[])?;
            }
            if leaf.high_key().is_none() {
                return Ok(());
            }
            leaf = *self.read_node(tree, leaf.right(), Some(0))?;
        }
    }

    /// False if the row and another with its key are both alive.
    fn add_missing(
        &self,
        tree: &Tree,
        heap: &Heap,
        key: &[u8],
        included: &[u8],
        root: RowId,
        mut unique: Unique,
    ) -> Result<bool> {
        while self.insert_entry(tree, heap, key, included, root, unique)?.is_some() {
            // The row may have gone since the snapshot, and the other be its successor.
            let page = self.read_heap(heap, root.block)?;
            let fate = self.chain_fate(&page, &Chain::from(&*page, index_of(root)))?;
            drop(page);
            match fate.map(|(_, fate)| fate) {
                Some(Fate::Live) => return Ok(false),
                Some(Fate::Inserting(xid) | Fate::Deleting(xid)) => {
                    self.txn().wait_for(xid, &|| Ok(false))?;
                }
                _ => unique = Unique::No,
            }
        }
        Ok(true)
    }
}
