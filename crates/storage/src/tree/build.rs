//! Building a tree bottom-up from a sort of its table.

use plimsoll_base::{BlockNo, FileId, Lsn, Oid, PAGE_SIZE, Result, RowId};
use plimsoll_buffer::{Page, set_page_lsn};
use plimsoll_memory::{Buffer, ChargedVec, Grant};
use plimsoll_spill::Sorter;

use super::node::{self, Entry, FIRST, MAX_ENTRY, Node, OVERHEAD, check_size, compose, separator};
use super::{ROOT, Tree};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::heap::{Fate, Heap, RowRef, Survey};
use crate::page::{CAPACITY, Slotted};

/// What an index makes of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyed {
    /// It has no entry.
    Skip,
    /// No other row may have its key.
    Unique,
    Plain,
}

/// Appends a row's key and its included columns to two empty buffers.
pub type KeyOf<'a> = dyn FnMut(&RowRef, &[u8], &mut Buffer, &mut Buffer) -> Result<Keyed> + 'a;

#[derive(Debug)]
pub struct Built {
    pub file: FileId,
    pub entries: u64,
    /// The table's rows, not counting deleted versions.
    pub live_rows: u64,
    /// A row whose unique key another has too. The tree is then unfinished.
    pub duplicate: Option<Vec<u8>>,
    /// A snapshot whose xmin is at most this may see a version under a key that it did not have,
    /// and must not scan the tree.
    pub unsafe_before: Option<u64>,
}

/// Left free on each leaf, for later entries.
const LEAF_SLACK: usize = CAPACITY / 10;
/// A small tree is logged. Beyond this many pages, syncing its file costs less.
const LOGGED_PAGES: u32 = 32;

/// The page being filled at one level.
struct Level {
    page: Page,
    /// Absent for a level's first page, which may turn out to be the root.
    block: Option<BlockNo>,
}

struct Builder<'a> {
    access: &'a Access,
    tree: Tree,
    levels: ChargedVec<Level>,
    written: u32,
}

impl Builder<'_> {
    fn allocate(&self) -> Result<BlockNo> {
        Ok(self.access.extend(self.tree.file, true)?.id().block)
    }

    fn start_level(&mut self) -> Result<()> {
        let mut level = Level { page: [0; PAGE_SIZE], block: None };
        compose(&mut level.page, self.levels.len() as u16, None, []);
        self.levels.push(level)
    }

    #[inline]
    fn add(&mut self, level: usize, entry: Entry<'_>) -> Result<()> {
        // Room must remain for the high key, which in a leaf is no longer than its last entry.
        let reserve = if level == 0 {
            LEAF_SLACK.max(entry.size())
        } else {
            OVERHEAD + MAX_ENTRY + RowId::LEN
        };
        let page = &self.levels[level].page;
        if page.count() > FIRST && page.free() < entry.size() + reserve {
            let last = page.entry(page.count() - 1).sorted;
            self.turn_page(
                level,
                if level == 0 { separator(last, entry.sorted) } else { entry.sorted },
            )?;
        }
        node::append(&mut self.levels[level].page, entry);
        Ok(())
    }

    /// Ends the page at `level` before `bound`, and starts the next.
    #[inline(never)]
    fn turn_page(&mut self, level: usize, bound: &[u8]) -> Result<()> {
        let block = match self.levels[level].block {
            Some(block) => block,
            None => {
                let first = self.allocate()?;
                self.start_level()?;
                self.add(level + 1, Entry { sorted: &[], rest: &first.0.to_le_bytes() })?;
                first
            }
        };
        let next = self.allocate()?;
        self.write(level, block, Some((bound, next)))?;
        compose(&mut self.levels[level].page, level as u16, None, []);
        self.levels[level].block = Some(next);
        self.add(level + 1, Entry { sorted: bound, rest: &next.0.to_le_bytes() })
    }

    #[inline(never)]
    fn write(
        &mut self,
        level: usize,
        block: BlockNo,
        right: Option<(&[u8], BlockNo)>,
    ) -> Result<()> {
        let (access, filled, mut draft) = (self.access, &self.levels[level].page, [0; PAGE_SIZE]);
        compose(
            &mut draft,
            level as u16,
            right,
            (FIRST..filled.count()).map(|index| filled.entry(index)),
        );
        access.storage.log.check_room()?;
        let mut page = access.pages(self.tree.file).write_unread(self.tree.page(block))?;
        self.written += 1;
        if self.written <= LOGGED_PAGES {
            let logged = access.log(
                Action::Index,
                self.tree.index,
                &mut [&mut Edit::overwrite(&mut page, &draft)],
            )?;
            access.txn().note_write(logged);
        } else {
            // With no position in the log, its first change will log its image.
            set_page_lsn(&mut draft, Lsn::ZERO);
            *page.change() = draft;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        for level in 0..self.levels.len() {
            self.write(level, self.levels[level].block.unwrap_or(ROOT), None)?;
        }
        let file = self.tree.file;
        if self.written <= LOGGED_PAGES || file.is_temporary() {
            return Ok(());
        }
        self.access.pages(file).flush(Some(file))
    }
}

impl Access {
    /// Builds an index of `heap`, which nobody else may be writing. Its file goes again unless the
    /// transaction commits.
    pub fn build_tree(
        &self,
        index: Oid,
        heap: &Heap,
        grant: Grant,
        key_of: &mut KeyOf<'_>,
    ) -> Result<Built> {
        let tree = Tree { index, file: self.create_file(heap.file.is_temporary())? };
        let mut built = Built {
            file: tree.file,
            entries: 0,
            live_rows: 0,
            duplicate: None,
            unsafe_before: None,
        };
        let mut sorter = Sorter::new(self.account(), grant, self.spill_space());
        self.collect_entries(heap, key_of, &mut sorter, &mut built)?;

        let mut builder =
            Builder { access: self, tree, levels: ChargedVec::new(self.account()), written: 0 };
        assert_eq!(builder.allocate()?, ROOT);
        builder.start_level()?;
        let (mut sorted, mut last_unique) = (sorter.finish()?, Buffer::new(self.account()));
        while let Some((key_and_row, payload)) = sorted.next_row()? {
            self.waiter().poll()?;
            let (unique, included) = payload.split_last().expect("the flag was appended");
            let entry = Entry { sorted: key_and_row, rest: included };
            if *unique != 0 {
                let (key, root) = entry.key_and_row();
                if *key == *last_unique {
                    built.duplicate = Some(self.newest_row(heap, root)?);
                    return Ok(built);
                }
                last_unique.clear();
                last_unique.extend_from_slice(key)?;
            }
            builder.add(0, entry)?;
            built.entries += 1;
        }
        builder.finish()?;
        Ok(built)
    }

    /// Gives `sorter` an entry for each chain, under its newest version's key.
    fn collect_entries(
        &self,
        heap: &Heap,
        key_of: &mut KeyOf<'_>,
        sorter: &mut Sorter,
        built: &mut Built,
    ) -> Result<()> {
        let mut survey = Survey::new(self, heap)?;
        let [mut key, mut included, mut old_key, mut old_included] =
            [(); 4].map(|()| Buffer::new(self.account()));
        self.txn().manager().horizon();
        while survey.next_page(self)? {
            let mut keyed = Keyed::Skip;
            for (row, bytes, fact) in survey.versions() {
                let (to_key, to_included) = if fact.newest {
                    (&mut key, &mut included)
                } else {
                    (&mut old_key, &mut old_included)
                };
                to_key.clear();
                to_included.clear();
                let this = key_of(row, bytes, to_key, to_included)?;
                if !fact.newest {
                    let same = this == keyed
                        && (this == Keyed::Skip
                            || (*old_key == key[..key.len() - RowId::LEN]
                                && *old_included == included[..included.len() - 1]));
                    if let (false, Fate::Deleting(xid) | Fate::Deleted(xid)) = (same, fact.fate) {
                        built.unsafe_before = built.unsafe_before.max(Some(xid.number()));
                    }
                    continue;
                }
                let alive = !matches!(fact.fate, Fate::Deleted(_));
                built.live_rows += u64::from(alive);
                keyed = this;
                if keyed != Keyed::Skip {
                    check_size(key.len() + included.len())?;
                    key.extend_from_slice(&fact.root.to_bytes())?;
                    included.push((alive && keyed == Keyed::Unique).into())?;
                    sorter.push(&key, &included)?;
                }
            }
        }
        Ok(())
    }

    fn newest_row(&self, heap: &Heap, root: RowId) -> Result<Vec<u8>> {
        let mut survey = Survey::new(self, heap)?;
        survey.seek(root.block);
        survey.next_page(self)?;
        let newest = survey.versions().find(|(_, _, fact)| fact.root == root);
        Ok(newest.expect("nobody else writes the table").1.to_vec())
    }
}
