//! The files that hold pages, of which a bounded number are open.
//!
//! # Invariants
//! - B3: disk space is reserved before a page is handed out, so writing it back needs none.
//! - B4: a file that was written is synced before it is closed, and a failed sync poisons.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::{AtomicBool, AtomicU32, Mutex, Ordering, RwLock};
use plimsoll_base::vfs::{OpenMode, Vfs, VfsFile};
use plimsoll_base::{BlockNo, Error, FileId, Fork, Health, PAGE_SIZE, PageId, Result, SqlState};

/// A file is extended by an eighth at a time, up to this many blocks.
const MAX_EXTENT: u32 = 1024;

/// How a pool's files are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keeping {
    pub(crate) max_open: usize,
    /// They must outlive a crash.
    pub(crate) durable: bool,
    /// They bypass the OS's cache.
    pub(crate) direct: bool,
}

pub struct Files {
    keeping: Keeping,
    vfs: Arc<dyn Vfs>,
    dir: PathBuf,
    health: Health,
    syncing: Mutex<()>,
    least_flushed: Mutex<Option<u32>>,
    open: RwLock<HashMap<(FileId, Fork), Arc<DataFile>>>,
}

/// One fork of a table or index.
pub struct DataFile {
    file: Box<dyn VfsFile>,
    path: PathBuf,
    /// Blocks handed out.
    blocks: AtomicU32,
    /// Blocks that the file has room for.
    reserved: Mutex<u32>,
    unsynced: AtomicBool,
    /// Where the file's user last found room. Forgotten when the file is closed.
    pub room_hint: AtomicU32,
}

fn suffix(fork: Fork) -> &'static str {
    ["", ".free", ".visible"][fork as usize]
}

impl Files {
    pub(crate) fn new(
        vfs: Arc<dyn Vfs>,
        dir: PathBuf,
        keeping: Keeping,
        health: Health,
    ) -> Result<Self> {
        vfs.create_dir(&dir).map_err(|cause| Error::io(format_args!("create {dir:?}"), cause))?;
        let (syncing, least_flushed, open) = Default::default();
        Ok(Self { keeping, vfs, dir, health, syncing, least_flushed, open })
    }

    fn path(&self, id: FileId, fork: Fork) -> PathBuf {
        self.dir.join(format!("{}{}", id.0, suffix(fork)))
    }

    /// A fork that exists.
    pub fn get(&self, id: FileId, fork: Fork) -> Result<Arc<DataFile>> {
        self.open(id, fork, OpenMode::Existing)
    }

    /// A fork, made empty if there is none.
    pub fn get_or_create(&self, id: FileId, fork: Fork) -> Result<Arc<DataFile>> {
        self.open(id, fork, OpenMode::Create)
    }

    fn open(&self, id: FileId, fork: Fork, mode: OpenMode) -> Result<Arc<DataFile>> {
        if let Some(file) = self.open.read().get(&(id, fork)) {
            return Ok(file.clone());
        }
        let mut open = self.open.write();
        if let Some(file) = open.get(&(id, fork)) {
            return Ok(file.clone());
        }
        self.health.check()?;
        if open.len() >= self.keeping.max_open {
            // Any idle file will do, but one with nothing to sync is cheaper.
            let idle = open.iter().filter(|(_, file)| Arc::strong_count(file) == 1);
            if let Some((&key, file)) =
                idle.min_by_key(|(_, file)| file.unsynced.load(Ordering::SeqCst))
            {
                self.settle(file)?;
                open.remove(&key);
            }
        }
        let path = self.path(id, fork);
        let failed = |cause| Error::io(format_args!("open {path:?}"), cause);
        let mut file = self.vfs.open(&path, mode).map_err(failed)?;
        if self.keeping.direct {
            let refused =
                |cause| failed(cause).hint("This file system may not support direct I/O.");
            file = self.vfs.open(&path, OpenMode::Direct).map_err(refused)?;
        }
        let blocks = file.size().map_err(failed)?.div_ceil(PAGE_SIZE as u64) as u32;
        let file = DataFile {
            file,
            path,
            blocks: AtomicU32::new(blocks),
            reserved: Mutex::new(blocks),
            unsynced: AtomicBool::new(false),
            room_hint: AtomicU32::new(0),
        };
        Ok(open.entry((id, fork)).insert(Arc::new(file)).get().clone())
    }

    /// Leaves a file as it should be found: no longer than its pages, and durable.
    fn settle(&self, file: &DataFile) -> Result<()> {
        let mut reserved = file.reserved.lock();
        if *reserved > file.blocks() {
            file.file
                .set_size(BlockNo(file.blocks()).byte_offset())
                .map_err(file.failed("trim"))?;
            *reserved = file.blocks();
        }
        self.sync(file).map(drop)
    }

    /// Durably shortens a file.
    pub(crate) fn cut(&self, file: &DataFile, blocks: u32) -> Result<()> {
        self.health.check()?;
        let mut reserved = file.reserved.lock();
        file.file.set_size(BlockNo(blocks).byte_offset()).map_err(file.failed("truncate"))?;
        file.blocks.store(blocks, Ordering::Release);
        *reserved = blocks;
        if !self.keeping.durable {
            return Ok(());
        }
        file.file.sync().map_err(|cause| self.health.poison(file.failed("sync")(cause)))
    }

    /// Trims and syncs every open file.
    pub fn settle_all(&self) -> Result<()> {
        self.open.read().values().try_for_each(|file| self.settle(file))
    }

    /// Says whether there was anything to sync.
    fn sync(&self, file: &DataFile) -> Result<bool> {
        self.health.check()?;
        let needed = file.unsynced.swap(false, Ordering::SeqCst) && self.keeping.durable;
        if needed {
            file.file.sync().map_err(|cause| self.health.poison(file.failed("sync")(cause)))?;
        }
        Ok(needed)
    }

    /// Makes durable every file's name, and what has been written to `only` or to all of them.
    /// Returns how many files that took.
    pub(crate) fn sync_written(&self, only: Option<FileId>) -> Result<u64> {
        if let Some(id) = only.map(|file| file.owner().0) {
            let mut least = self.least_flushed.lock();
            *least = Some(least.map_or(id, |least| least.min(id)));
        }
        // A second thread would take a sync under way for done.
        let _alone = self.syncing.lock();
        let wanted = |(key, file): (&(FileId, Fork), &Arc<DataFile>)| {
            only.is_none_or(|only| only == key.0).then(|| file.clone())
        };
        let files: Vec<_> = self.open.read().iter().filter_map(wanted).collect();
        let synced =
            files.iter().map(|file| self.sync(file).map(u64::from)).sum::<Result<u64>>()?;
        let failed =
            |cause| self.health.poison(Error::io(format_args!("sync {:?}", self.dir), cause));
        self.vfs.sync_dir(&self.dir).map_err(failed)?;
        self.health.check().map(|()| synced)
    }

    /// The least of the files that have been synced on their own since the last call. That is how
    /// writes that skip the log are made durable, so a back-up must copy these again.
    pub fn take_least_flushed(&self) -> Option<FileId> {
        self.least_flushed.lock().take().map(FileId)
    }

    pub(crate) fn remove(&self, id: FileId) -> Result<()> {
        self.health.check()?;
        // The main fork goes last: it is what names an orphan.
        for fork in Fork::ALL.into_iter().rev() {
            self.open.write().remove(&(id, fork));
            let path = self.path(id, fork);
            match self.vfs.remove(&path) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    return Err(Error::io(format_args!("remove {path:?}"), cause));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The id of each file on the disk, once for each of its forks.
    pub fn list(&self) -> Result<Vec<FileId>> {
        let names = self
            .vfs
            .list(&self.dir)
            .map_err(|cause| Error::io(format_args!("list {:?}", self.dir), cause))?;
        Ok(names
            .iter()
            .filter_map(|name| name.split('.').next()?.parse().ok().map(FileId))
            .collect())
    }
}

impl DataFile {
    fn failed(&self, action: &str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::io(format_args!("{action} {:?}", self.path), cause)
    }

    pub fn blocks(&self) -> u32 {
        self.blocks.load(Ordering::Acquire)
    }

    /// Adds a block of zeroes, on which `prepare` runs before anybody else can know of it.
    pub(crate) fn extend<T>(&self, prepare: impl FnOnce(BlockNo) -> Result<T>) -> Result<T> {
        let mut reserved = self.reserved.lock();
        let block = BlockNo(self.blocks());
        let prepared = prepare(block)?;
        self.reach(block, &mut reserved)?;
        Ok(prepared)
    }

    /// Adds blocks of zeroes until `block` exists.
    pub fn extend_to(&self, block: BlockNo) -> Result<()> {
        self.reach(block, &mut self.reserved.lock())
    }

    fn reach(&self, block: BlockNo, reserved: &mut u32) -> Result<()> {
        if block.0 >= u32::MAX - MAX_EXTENT {
            let message = format!("cannot extend {:?} beyond {block} blocks", self.path);
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        if block.0 >= *reserved {
            let wanted = block.0 + (block.0 / 8).clamp(1, MAX_EXTENT);
            self.file.allocate(BlockNo(wanted).byte_offset()).map_err(self.failed("extend"))?;
            self.unsynced.store(true, Ordering::SeqCst);
            *reserved = wanted;
        }
        self.blocks.fetch_max(block.0 + 1, Ordering::Release);
        Ok(())
    }

    pub(crate) fn read(&self, id: PageId, page: &mut [u8]) -> Result<()> {
        let read = self.file.read_at(page, id.block.byte_offset()).map_err(self.failed("read"))?;
        if read < page.len() {
            return Err(self.invalid_page(id, "it lies beyond the end"));
        }
        Ok(())
    }

    /// Reads consecutive blocks in one call, and says how many it did.
    pub(crate) fn read_run(&self, first: BlockNo, pages: &mut [io::IoSliceMut<'_>]) -> usize {
        self.file.read_vectored_at(pages, first.byte_offset()).unwrap_or(0) / PAGE_SIZE
    }

    pub(crate) fn write(&self, block: BlockNo, page: &[u8]) -> Result<()> {
        self.file.write_all_at(page, block.byte_offset()).map_err(self.failed("write"))?;
        self.unsynced.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub(crate) fn invalid_page(&self, id: PageId, fault: &str) -> Error {
        Error::invalid_page(id, format!("In the file {:?}, {fault}.", self.path))
    }
}
