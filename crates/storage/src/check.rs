//! Verifying a table and its indexes, with nobody writing them.
//!
//! Damage is reported and the check goes on where it can; only other failures are errors.

use plimsoll_base::{BlockNo, FileId, Result, RowId, SqlState};
use plimsoll_buffer::{Page, page_lsn};
use plimsoll_memory::Buffer;

use crate::access::Access;
use crate::heap::{
    Chain, Fate, HEADER, Header, Heap, MapReader, Mark, RowRef, Survey, flag, index_of, row_id,
};
use crate::page::{Slotted, State};
use crate::tree::{FIRST, KeyOf, Keyed, Node, ROOT, Seek, Tree, lower_bound};

type Report<'a> = &'a mut dyn FnMut(String);

/// Reports damage, as `None`.
fn unless_damaged<T>(outcome: Result<T>, report: Report<'_>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if [SqlState::DATA_CORRUPTED, SqlState::INDEX_CORRUPTED, SqlState::UNDEFINED_FILE]
                .contains(&error.state) =>
        {
            report(error.message.clone());
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Works out rows' entries.
struct Keys<'a, 'k> {
    key_of: &'a mut KeyOf<'k>,
    key: Buffer,
    included: Buffer,
}

impl Keys<'_, '_> {
    fn of(&mut self, version: &RowRef, row: &[u8]) -> Result<Keyed> {
        self.key.clear();
        self.included.clear();
        (self.key_of)(version, row, &mut self.key, &mut self.included)
    }
}

impl Access {
    /// Checks each page's checksum and layout, its chains, the ids in its rows, and its marks.
    pub fn check_heap(&self, heap: &Heap, report: Report<'_>) -> Result<()> {
        for block in (0..unless_damaged(self.blocks(heap.file), report)?.unwrap_or(0)).map(BlockNo)
        {
            self.waiter().poll()?;
            let fault = self.read_heap(heap, block).and_then(|page| {
                match self.heap_fault(heap.file, &page)? {
                    None => self.mark_fault(&page, MapReader::new(self, heap).mark(block)?),
                    fault => Ok(fault),
                }
            });
            if let Some(Some(fault)) = unless_damaged(fault, report)? {
                report(format!("block {block}: {fault}"));
            }
        }
        Ok(())
    }

    fn page_fault(&self, file: FileId, page: &Page) -> Option<String> {
        page.layout_fault().or_else(|| {
            // A page that is not logged only counts its changes there.
            (file.is_logged() && page_lsn(page) > self.storage.log.end())
                .then(|| "it is newer than the log".into())
        })
    }

    /// H5 and H6.
    fn mark_fault(&self, page: &Page, in_map: Mark) -> Result<Option<String>> {
        let mark = Mark::of(page);
        if in_map > mark {
            return Ok(Some("the visibility map says more of it than it does itself".into()));
        }
        for index in (0..page.count()).filter(|_| mark != Mark::None) {
            let fits = match Header::at(page, index) {
                None => page.slot(index).state != State::Dead,
                Some(header) if mark == Mark::Frozen => {
                    header.has(flag::FROZEN) && header.xmax == 0
                }
                Some(header) => header.fate(self.txn())? == Fate::Live,
            };
            if !fits {
                return Ok(Some(format!("slot {} belies the page's visibility mark", index + 1)));
            }
        }
        Ok(None)
    }

    fn heap_fault(&self, file: FileId, page: &Page) -> Result<Option<String>> {
        if page.is_blank() {
            return Ok(None);
        }
        if let Some(fault) = self.page_fault(file, page) {
            return Ok(Some(fault));
        }
        let is_chained =
            |index| Header::at(page, index).is_some_and(|header| header.has(flag::CHAINED));
        let next_number = self.txn().manager().next_number();
        for index in 0..page.count() {
            let slot = page.slot(index);
            let fault = match (slot.state, Header::at(page, index)) {
                (State::Redirect, _) if !is_chained(slot.offset) => {
                    "redirects to no chained version"
                }
                (State::Live, header) if header.is_none() || slot.len < HEADER => "has no header",
                (_, None) => continue,
                (_, Some(header)) => {
                    let holders = header.holders(self.txn())?;
                    if holders
                        .iter()
                        .map(|holder| holder.xid)
                        .chain([header.xmin])
                        .any(|xid| xid.number() >= next_number)
                    {
                        "names a transaction that has not begun"
                    } else if header.has(flag::HAS_CHAINED) && !is_chained(index_of(header.next)) {
                        "has lost its next version"
                    } else {
                        continue;
                    }
                }
            };
            return Ok(Some(format!("slot {} {fault}", index + 1)));
        }
        Ok(None)
    }

    /// Checks a tree's pages, order and links, and then that it has exactly the entries of `heap`.
    pub fn check_tree(
        &self,
        tree: &Tree,
        heap: &Heap,
        key_of: &mut KeyOf<'_>,
        report: Report<'_>,
    ) -> Result<()> {
        let mut sound = true;
        let structure = self.check_levels(tree, &mut |fault| {
            sound = false;
            report(fault);
        });
        if unless_damaged(structure, report)?.is_none() || !sound {
            return Ok(());
        }
        let mut keys = Keys {
            key_of,
            key: Buffer::new(self.account()),
            included: Buffer::new(self.account()),
        };
        let contents = self.check_entries(tree, heap, &mut keys, report).and_then(|entries| {
            // Every entry is right, so equal counts show that none is missing, without a search.
            if self.check_rows(heap, None, &mut keys, report)? != entries {
                self.check_rows(heap, Some(tree), &mut keys, report)?;
            }
            Ok(())
        });
        unless_damaged(contents, report).map(drop)
    }

    /// Walks each level along its links, comparing it with the level above as it goes.
    fn check_levels(&self, tree: &Tree, report: Report<'_>) -> Result<()> {
        let (mut leftmost, mut level) = (ROOT, self.read_node(tree, ROOT, None)?.level());
        let mut above: Option<Box<Page>> = None;
        loop {
            let (mut block, mut low, mut link, mut linked) = (leftmost, Vec::new(), FIRST, true);
            let mut first_page = None;
            loop {
                self.waiter().poll()?;
                let page = Box::new(*self.read_node(tree, block, Some(level))?);
                if let Some(fault) = self.node_fault(tree.file, &page, &low) {
                    report(format!("block {block}: {fault}"));
                    return Ok(());
                }
                if let Some(parent) = above.as_mut().filter(|_| linked) {
                    if link == parent.count() && parent.high_key().is_some() {
                        (**parent, link) =
                            (*self.read_node(tree, parent.right(), Some(level + 1))?, FIRST);
                    }
                    if link == parent.count()
                        || parent.entry(link).child() != block
                        || parent.entry(link).sorted != low
                    {
                        report(format!("block {block}: its parent does not lead to it"));
                        return Ok(());
                    }
                    link += 1;
                }
                first_page.get_or_insert_with(|| page.clone());
                let Some(high) = page.high_key() else { break };
                (block, low, linked) = (page.right(), high.to_vec(), !page.is_half_split());
            }
            if above.is_some_and(|parent| link < parent.count() || parent.high_key().is_some()) {
                report(format!("level {level} ends before the level above it"));
            }
            let Some(page) = first_page.filter(|_| level > 0) else { return Ok(()) };
            (leftmost, level, above) = (page.entry(FIRST).child(), level - 1, Some(page));
        }
    }

    fn node_fault(&self, file: FileId, page: &Page, low: &[u8]) -> Option<String> {
        self.page_fault(file, page).or_else(|| {
            let keys = (FIRST..page.count()).map(|index| page.entry(index).sorted);
            let ordered = keys.clone().next().is_none_or(|first| low <= first)
                && keys.chain(page.high_key()).is_sorted_by(|a, b| a < b)
                && page.high_key().is_none_or(|high| low < high);
            (!ordered).then(|| "its keys are out of order".into())
        })
    }

    /// Compares each entry with its row, and counts those of rows that stand.
    fn check_entries(
        &self,
        tree: &Tree,
        heap: &Heap,
        keys: &mut Keys<'_, '_>,
        report: Report<'_>,
    ) -> Result<u64> {
        let mut leaf = Box::new(*self.find_leaf(tree, Seek::At(&[]), |_| ())?);
        let (mut row, mut last_unique) =
            (Buffer::with_capacity(self.account(), crate::MAX_ROW)?, Vec::new());
        let (blocks, mut standing) = (self.blocks(heap.file)?, 0);
        loop {
            self.waiter().poll()?;
            for entry in (FIRST..leaf.count()).map(|index| leaf.entry(index)) {
                let (key, root) = entry.key_and_row();
                let page = (root.block.0 < blocks)
                    .then(|| self.read_heap(heap, root.block))
                    .transpose()?;
                let Some(page) =
                    page.filter(|page| page.slot(index_of(root)).state != State::Unused)
                else {
                    report(format!("an entry points to {root}, where there is no row"));
                    continue;
                };
                let newest = self.chain_fate(&page, &Chain::from(&*page, index_of(root)))?;
                let Some((index, Fate::Live)) = newest else { continue };
                row.clear();
                row.extend_from_slice(&page.item(index)[HEADER..])?;
                drop(page);
                let version = RowRef {
                    id: row_id(root.block, index),
                    len: row.len() as u32,
                    ..RowRef::default()
                };
                let keyed = keys.of(&version, &row)?;
                if keyed == Keyed::Skip || *keys.key != *key || *keys.included != *entry.rest {
                    report(format!("the entry for row {root} does not match it"));
                    continue;
                }
                standing += 1;
                if keyed == Keyed::Unique
                    && std::mem::replace(&mut last_unique, key.to_vec()) == key
                {
                    report(format!("row {root} has the same unique key as another"));
                }
            }
            if leaf.high_key().is_none() {
                return Ok(standing);
            }
            *leaf = *self.read_node(tree, leaf.right(), Some(0))?;
        }
    }

    /// Counts the standing rows that should have an entry, and looks each up if given the `tree`.
    fn check_rows(
        &self,
        heap: &Heap,
        tree: Option<&Tree>,
        keys: &mut Keys<'_, '_>,
        report: Report<'_>,
    ) -> Result<u64> {
        let mut survey = Survey::new(self, heap)?;
        let mut count = 0;
        while survey.next_page(self)? {
            for (row, bytes, fact) in survey.versions() {
                if fact.fate == Fate::Live && keys.of(row, bytes)? != Keyed::Skip {
                    count += 1;
                    if let Some(tree) = tree
                        && !self.has_entry(tree, &mut keys.key, fact.root)?
                    {
                        report(format!("row {} has no entry", row.id));
                    }
                }
            }
        }
        Ok(count)
    }

    fn has_entry(&self, tree: &Tree, key: &mut Buffer, root: RowId) -> Result<bool> {
        key.extend_from_slice(&root.to_bytes())?;
        let leaf = self.find_leaf(tree, Seek::At(key), |_| ())?;
        let index = lower_bound(&leaf, key);
        Ok(index < leaf.count() && *leaf.entry(index).sorted == **key)
    }
}
