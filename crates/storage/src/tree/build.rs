//! Building a tree bottom-up from a sort of its table.

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, FileId, Lsn, Oid, PAGE_SIZE, Result, RowId};
use plimsoll_buffer::{Page, set_page_lsn};
use plimsoll_memory::{Buffer, ChargedVec, Grant};
use plimsoll_spill::{Sorted, Sorter};

use super::entries::{BuildScan, KeyOf};
use super::node::{self, Entry, FIRST, MAX_ENTRY, Node, OVERHEAD, compose, separator};
use super::{ROOT, Tree};
use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::heap::Heap;
use crate::page::{self, CAPACITY, LARGE_FIELD, Slotted};

/// What [`Access::collect_entries`] gave, in order.
pub trait SortedEntries {
    fn next_entry(&mut self) -> Result<Option<(&[u8], &[u8])>>;
}

impl SortedEntries for Sorted {
    fn next_entry(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.next_row()
    }
}

#[derive(Debug)]
pub struct Built {
    pub file: FileId,
    pub entries: u64,
    /// The table's rows, not counting deleted versions.
    pub live_rows: u64,
    /// A row whose unique key another has too. The tree is then unfinished.
    pub duplicate: Option<Vec<u8>>,
    /// See [`BuildScan::unsafe_before`].
    pub unsafe_before: Option<u64>,
}

/// Left free on each leaf, for later entries.
const LEAF_SLACK: usize = CAPACITY / 10;
/// A small tree is logged. Beyond this many pages, syncing its file costs less.
const LOGGED_PAGES: u32 = 32;
const ENTRIES_PER_REPORT: u64 = 1024;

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

impl<'a> Builder<'a> {
    /// Makes the file, which goes again unless the transaction commits.
    fn new(access: &'a Access, index: Oid, heap: &Heap) -> Result<Self> {
        let tree = Tree { index, file: access.create_file_like(heap.file)? };
        let mut builder =
            Self { access, tree, levels: ChargedVec::new(access.account()), written: 0 };
        assert_eq!(builder.allocate()?, ROOT);
        builder.start_level().map(|()| builder)
    }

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
        let (access, draft) = (self.access, &mut self.levels[level].page);
        if let Some((high_key, sibling)) = right {
            page::remove(draft, 0);
            Entry { sorted: high_key, rest: &[] }.with_parts(|parts| page::insert(draft, 0, parts));
            sibling.0.set(draft, LARGE_FIELD);
        }
        access.storage.log.check_room()?;
        let mut page = access.pages(self.tree.file).write_unread(self.tree.page(block))?;
        self.written += 1;
        if self.written <= LOGGED_PAGES {
            let logged = access.log(
                Action::Index,
                self.tree.index,
                &mut [&mut Edit::overwrite(&mut page, draft)],
            )?;
            access.txn().note_write(logged);
        } else {
            // With no position in the log, its first change will log its image.
            set_page_lsn(draft, Lsn::ZERO);
            *page.change() = *draft;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<FileId> {
        for level in 0..self.levels.len() {
            self.write(level, self.levels[level].block.unwrap_or(ROOT), None)?;
        }
        let file = self.tree.file;
        if self.written <= LOGGED_PAGES || file.is_temporary() {
            return Ok(file);
        }
        self.access.pages(file).flush(Some(file)).map(|()| file)
    }
}

impl Access {
    /// Makes an index of `heap` that has no entries. Its file goes again unless the transaction
    /// commits, as do those below.
    pub fn create_empty_tree(&self, index: Oid, heap: &Heap) -> Result<FileId> {
        Builder::new(self, index, heap)?.finish()
    }

    /// Builds an index of `heap`, which nobody else may be writing.
    pub fn build_tree(
        &self,
        index: Oid,
        heap: &Heap,
        grant: Grant,
        key_of: &mut KeyOf<'_>,
    ) -> Result<Built> {
        let scan = BuildScan::new(self, heap, None)?;
        let mut sorter = Sorter::new(self.account(), grant, self.spill_space());
        self.collect_entries(&scan, key_of, &mut |key, rest| sorter.push(key, rest))?;
        self.fill_tree(index, &scan, &mut sorter.finish()?, &|_| ())
    }

    /// Builds an index from all the entries of a finished `scan`. `report` hears how many are done.
    pub fn fill_tree(
        &self,
        index: Oid,
        scan: &BuildScan,
        sorted: &mut dyn SortedEntries,
        report: &dyn Fn(u64),
    ) -> Result<Built> {
        let mut builder = Builder::new(self, index, &scan.heap)?;
        let mut built = Built {
            file: builder.tree.file,
            entries: 0,
            live_rows: scan.live_rows(),
            duplicate: None,
            unsafe_before: scan.unsafe_before(),
        };
        let mut last_unique = Buffer::new(self.account());
        while let Some((key_and_row, payload)) = sorted.next_entry()? {
            let (unique, included) = payload.split_last().expect("the flag was appended");
            let entry = Entry { sorted: key_and_row, rest: included };
            if *unique != 0 {
                let (key, root) = entry.key_and_row();
                if *key == *last_unique {
                    built.duplicate = Some(self.scanned_row(scan, root)?);
                    return Ok(built);
                }
                last_unique.clear();
                last_unique.extend_from_slice(key)?;
            }
            builder.add(0, entry)?;
            built.entries += 1;
            if built.entries.is_multiple_of(ENTRIES_PER_REPORT) {
                self.waiter().check()?;
                report(built.entries);
            }
        }
        builder.finish().map(|_| built)
    }
}
