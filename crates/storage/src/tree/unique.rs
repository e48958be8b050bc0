//! Looking for another row with a key, committed or not.

use plimsoll_base::{Result, RowId, Xid};
use plimsoll_buffer::{Page, WritePage};

use super::Tree;
use super::locate::lower_bound;
use super::node::{FIRST, Node};
use crate::access::Access;
use crate::heap::{Chain, Fate, Header, Heap, flag, index_of, row_id};
use crate::page::{self, Slot, Slotted, State};

/// A version that has the key, or may come to.
pub(super) struct Rival {
    pub(super) id: RowId,
    /// The transaction on whose outcome that depends.
    pub(super) undecided: Option<Xid>,
}

/// Hints that the entry in slot `index` leads only to dead versions.
pub(super) fn mark_dead(leaf: &mut WritePage<'_>, index: usize) {
    let slot = Slot { state: State::Dead, ..leaf.slot(index) };
    page::write_slot(leaf.hint(), index, slot);
}

impl Access {
    /// The version that has `key`, other than `except`, once its writers have ended.
    pub fn find_conflict(
        &self,
        tree: &Tree,
        heap: &Heap,
        key: &[u8],
        except: Option<RowId>,
    ) -> Result<Option<RowId>> {
        loop {
            let rival =
                self.find_rival(tree, heap, &mut self.find_to_write(tree, key, 0)?, key, except)?;
            match rival {
                Some(Rival { id, undecided: Some(xid) }) => self.wait_for_rival(heap, id, xid)?,
                decided => return Ok(decided.map(|rival| rival.id)),
            }
        }
    }

    /// Waits until `xid` has ended, or has taken the version at `id` back.
    pub(super) fn wait_for_rival(&self, heap: &Heap, id: RowId, xid: Xid) -> Result<()> {
        self.txn().wait_for(xid, &|| {
            let header = Header::at(&*self.read_heap(heap, id.block)?, index_of(id));
            Ok(header.is_none_or(|header| header.has(flag::XMIN_ABORTED)))
        })
    }

    /// Searches from `first`, the leftmost leaf that could hold `key`, which stays latched (I4).
    pub(super) fn find_rival(
        &self,
        tree: &Tree,
        heap: &Heap,
        first: &mut WritePage<'_>,
        key: &[u8],
        except: Option<RowId>,
    ) -> Result<Option<Rival>> {
        let goes_on = |leaf: &Page| {
            leaf.high_key().filter(|high| high.starts_with(key)).map(|_| leaf.right())
        };
        let mut rival = self.rival_in(heap, first, lower_bound(first, key), key, except)?;
        let (mut next, mut _last) = (goes_on(first), None);
        while let Some(block) = next.filter(|_| rival.is_none()) {
            let mut leaf = self.write_node(tree, block, 0)?;
            rival = self.rival_in(heap, &mut leaf, FIRST, key, except)?;
            (next, _last) = (goes_on(&leaf), Some(leaf));
        }
        Ok(rival)
    }

    fn rival_in(
        &self,
        heap: &Heap,
        leaf: &mut WritePage<'_>,
        from: usize,
        key: &[u8],
        except: Option<RowId>,
    ) -> Result<Option<Rival>> {
        for index in from..leaf.count() {
            let (found, root) = leaf.entry(index).key_and_row();
            if found != key {
                break;
            }
            if leaf.slot(index).state == State::Dead {
                continue;
            }
            let page = self.read_heap(heap, root.block)?;
            let newest = self.chain_fate(&page, &Chain::from(&*page, index_of(root)))?;
            match newest.map(|(slot, fate)| (row_id(root.block, slot), fate)) {
                _ if self.is_dead_for_good(&page, newest) => mark_dead(leaf, index),
                Some((id, _)) if except == Some(id) || except == Some(root) => {}
                None | Some((_, Fate::Deleted(_) | Fate::Dead(_) | Fate::Stillborn)) => {}
                Some((id, Fate::Live)) => return Ok(Some(Rival { id, undecided: None })),
                Some((id, Fate::Inserting(xid) | Fate::Deleting(xid))) => {
                    return Ok(Some(Rival { id, undecided: Some(xid) }));
                }
            }
        }
        Ok(None)
    }
}
