//! Finding a page: in its frame, or by loading it into one.
//!
//! # Lock order
//! The chunk list, a write-out lock, a page latch, a page-table chain, the file table. A thread
//! that holds a latch only ever *tries* the first three when it evicts.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use plimsoll_base::sync::{AtomicU32, AtomicU64, Mutex, Ordering};
use plimsoll_base::vfs::Vfs;
use plimsoll_base::{
    BlockNo, FileId, FlushLog, Fork, Health, PAGE_SIZE, PageId, Result, WaitEvent, Waiter,
};
use plimsoll_memory::{Account, Charge, Consumer, Region};

use crate::evict::{Chunks, FLOOR_FRAMES, FRAME_COST};
use crate::files::{DataFile, Files};
use crate::guard::{Pin, ReadPage, WritePage};
use crate::latch::{Latch, Lounge};
use crate::pins::PinTable;
use crate::seal;
use crate::table::PageTable;

const STRIPES: usize = 64;

pub struct Pool {
    pub(crate) table: PageTable,
    pub(crate) pages: Region,
    /// The most frames that there can be.
    pub(crate) capacity: u32,
    /// No frame from here on is in service.
    pub(crate) top: AtomicU32,
    /// Counts the frames that the clock has visited.
    pub(crate) hand: CachePadded<AtomicU64>,
    pub(crate) chunks: Mutex<Chunks>,
    /// Keeps two threads from writing one frame, whose copies could land out of order.
    pub(crate) writing: [Mutex<()>; STRIPES],
    pub(crate) syncing: Mutex<()>,
    lounges: [Lounge; STRIPES],
    pub(crate) files: Files,
    pub(crate) log: Arc<dyn FlushLog>,
    pub(crate) health: Health,
    _floor: Charge,
}

/// One connection's door to the pool.
pub struct PoolSession {
    pub(crate) pool: Arc<Pool>,
    pub(crate) waiter: Arc<Waiter>,
    pub(crate) pins: RefCell<PinTable>,
}

impl Pool {
    /// A pool over the files in `dir` that grows to at most `max_pages`, as the budget allows.
    pub fn open(
        vfs: Arc<dyn Vfs>,
        dir: PathBuf,
        max_pages: usize,
        fixed: &Account,
        log: Arc<dyn FlushLog>,
        health: Health,
    ) -> Result<Arc<Self>> {
        let budget = fixed.budget();
        let capacity = max_pages.min(budget.limit() / PAGE_SIZE).min(u32::MAX as usize / 2);
        let floor = capacity.min(FLOOR_FRAMES) * FRAME_COST + PageTable::heads_size(capacity);
        let pool = Arc::new(Self {
            _floor: fixed.charge(floor)?,
            table: PageTable::new(capacity)?,
            pages: Region::reserve(capacity * PAGE_SIZE)?,
            capacity: capacity as u32,
            top: AtomicU32::new(0),
            hand: Default::default(),
            chunks: Mutex::new(Chunks::new(capacity, &Account::new(budget, Consumer::Pool))),
            writing: std::array::from_fn(|_| Mutex::new(())),
            syncing: Mutex::new(()),
            lounges: std::array::from_fn(|_| Lounge::default()),
            files: Files::new(vfs, dir, health.clone())?,
            log,
            health,
        });
        budget.add_cache(Arc::downgrade(&pool) as _);
        Ok(pool)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn session(self: &Arc<Self>, waiter: Arc<Waiter>) -> PoolSession {
        PoolSession { pool: self.clone(), waiter, pins: RefCell::new(PinTable::new()) }
    }

    #[inline]
    pub(crate) fn latch(&self, index: u32) -> Latch<'_> {
        Latch {
            word: self.table.frame(index).latch,
            lounge: &self.lounges[index as usize % STRIPES],
        }
    }
}

impl PoolSession {
    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// Pins the frame `index` if it holds `id`.
    #[inline]
    fn pin_frame(&self, index: u32, id: PageId) -> Option<Pin<'_>> {
        let mut pins = self.pins.borrow_mut();
        // A frame that this session has pinned cannot have changed pages since it was found.
        if !pins.repin(index) {
            if !self.pool.table.frame(index).pin(id.to_bits(), true) {
                return None;
            }
            pins.insert(index);
        }
        Some(Pin::adopt(self, index, id))
    }

    /// Pins the frame for `id`, which may not be loaded yet.
    #[inline]
    fn find(&self, id: PageId) -> Result<Pin<'_>> {
        match self.pool.table.guess(id.to_bits()).and_then(|index| self.pin_frame(index, id)) {
            Some(pin) => Ok(pin),
            None => Ok(self.map(id, self.pool.claim_frame(&self.waiter)?)),
        }
    }

    /// Gives the claimed frame `spare` to `id`, unless it has one after all.
    #[inline(never)]
    fn map(&self, id: PageId, spare: u32) -> Pin<'_> {
        let chain = self.pool.table.lock(id.to_bits());
        if let Some(index) = chain.find() {
            self.pool.table.frame(spare).unpin();
            return self.pin_frame(index, id).expect("frames are unmapped under the chain's lock");
        }
        chain.insert(spare);
        self.pins.borrow_mut().insert(spare);
        Pin::adopt(self, spare, id)
    }

    #[inline]
    pub fn pin(&self, id: PageId) -> Result<Pin<'_>> {
        let pin = self.find(id)?;
        if pin.frame().is_loaded() { Ok(pin) } else { self.load(pin) }
    }

    /// Whoever latches the frame first loads it; if that fails, the next one tries again.
    #[inline(never)]
    fn load<'s>(&'s self, pin: Pin<'s>) -> Result<Pin<'s>> {
        let mut page = pin.write()?;
        if !page.frame().is_loaded() {
            let _waiting = self.waiter.report(WaitEvent::DataFileRead);
            let id = page.id();
            let file = self.pool.files.get(id.file, id.fork)?;
            let read = file.read(id.block, page.hint());
            if read.is_err() || !seal::is_sound(&page, id) {
                // The free-space map is not logged, so a crash may tear it; it is only advice.
                if id.fork != Fork::FreeSpace {
                    return Err(read.err().unwrap_or_else(|| file.invalid_page(id.block)));
                }
                page.hint().fill(0);
            }
            page.frame().set_loaded();
        }
        Ok(page.unlatch())
    }

    #[inline]
    pub fn read(&self, id: PageId) -> Result<ReadPage<'_>> {
        self.pin(id)?.read()
    }

    #[inline]
    pub fn write(&self, id: PageId) -> Result<WritePage<'_>> {
        self.pin(id)?.write()
    }

    /// Adds a blank page to the main fork of `id`, which is `file`, without reading it.
    pub fn extend(&self, file: &DataFile, id: FileId) -> Result<(BlockNo, Pin<'_>)> {
        let _waiting = self.waiter.report(WaitEvent::DataFileExtend);
        // Claimed first: evicting a page may have to open a file, and so to close another.
        let spare = self.pool.claim_frame(&self.waiter)?;
        file.extend(|block| Ok(Self::blank(self.map(id.page(block), spare))?.unlatch()))
    }

    fn blank(pin: Pin<'_>) -> Result<WritePage<'_>> {
        let mut page = pin.write()?;
        if !page.frame().is_loaded() {
            page.hint().fill(0);
            page.frame().set_loaded();
        }
        Ok(page)
    }

    /// A page whose stored bytes do not matter, as it is about to be overwritten whole.
    /// It is zeroes unless it was in the pool already.
    pub fn write_unread(&self, id: PageId) -> Result<WritePage<'_>> {
        Self::blank(self.find(id)?)
    }
}

impl Pool {
    /// How many frames are in service.
    pub fn frames(&self) -> usize {
        self.chunks.lock().frames_in_service(self.capacity)
    }

    pub(crate) fn top(&self) -> u32 {
        self.top.load(Ordering::Acquire)
    }
}
