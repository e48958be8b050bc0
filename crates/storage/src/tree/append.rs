//! Adding a run of ascending keys at a tree's end, with one descent and one record for each leaf.

use plimsoll_base::{Result, RowId};
use plimsoll_txn::ssi::Target;

use super::Tree;
use super::node::{Entry, FIRST, MAX_ENTRY, Node, OVERHEAD};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::heap::RowBatch;
use crate::page::{CAPACITY, Slotted};

impl Access {
    /// Adds entries for the first of `keys`, which ascend strictly and have their rows' addresses,
    /// for as long as they are above every key in the tree. So none of them is a duplicate. Says
    /// how many it added.
    pub fn append_entries(&self, tree: &Tree, keys: &RowBatch) -> Result<usize> {
        let count = keys.rows.iter().take_while(|key| key.len as usize <= MAX_ENTRY).count();
        let mut left = &keys.rows[..count];
        while let Some(first) = left.first().map(|key| keys.bytes(key)) {
            self.storage.log.check_room()?;
            // The leftmost leaf that could hold the key (I4).
            let mut leaf = self.find_to_write(tree, first, 0)?;
            let last = leaf.count() - 1;
            if leaf.high_key().is_some() || (last >= FIRST && leaf.entry(last).sorted >= first) {
                break;
            }
            self.report_write(Target::page(tree.index, leaf.id().block))?;
            // The first is then sure to fit, so an image is not logged of a page left as it was.
            let is_mostly_new = left.len() > 2 * last && leaf.free() > CAPACITY / 2;
            let mut edit =
                if is_mostly_new { Edit::as_image(&mut leaf) } else { Edit::new(&mut leaf) };
            while let [key, rest @ ..] = left {
                let len = key.len as usize + RowId::LEN;
                if edit.free() < OVERHEAD + len {
                    break;
                }
                let parts = [&(len as u16).to_le_bytes(), keys.bytes(key), &key.id.to_bytes()];
                edit.insert(edit.count(), &parts);
                left = rest;
            }
            if !edit.is_empty() {
                self.log(Action::Index, tree.index, &mut [&mut edit])?;
            }
            drop(edit);
            if let [key, rest @ ..] = left {
                let sorted = [keys.bytes(key), &key.id.to_bytes()].concat();
                self.place(tree, leaf, Entry { sorted: &sorted, rest: &[] }, None)?;
                left = rest;
            }
        }
        Ok(count - left.len())
    }
}
