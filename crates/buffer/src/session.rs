//! Finding a page: in its frame, or by loading it into one.

use std::cell::RefCell;
use std::sync::Arc;

use plimsoll_base::{BlockNo, FileId, Fork, PageId, Result, SqlState, WaitEvent, Waiter};

use crate::bulk::Ring;
use crate::files::{DataFile, Files};
use crate::frame::MAX_USAGE;
use crate::guard::{Pin, ReadPage, WritePage};
use crate::pins::PinTable;
use crate::pool::Pool;
use crate::seal::{self, Page, page_lsn};
use crate::stats::{Backend, Context, Op, SessionStats};
use crate::working_set::Sampler;

/// One connection's door to a pool.
pub struct PoolSession {
    pub(crate) pool: Arc<Pool>,
    pub(crate) waiter: Arc<Waiter>,
    pub(crate) pins: RefCell<PinTable>,
    pub(crate) stats: Arc<SessionStats>,
    /// What its accesses count as, outside a ring.
    pub(crate) context: Context,
    sampler: RefCell<Sampler>,
}

impl Pool {
    pub fn session(self: &Arc<Self>, waiter: Arc<Waiter>, backend: Backend) -> PoolSession {
        self.session_with(waiter, self.stats.enrol(backend), Context::Normal)
    }

    fn session_with(
        self: &Arc<Self>,
        waiter: Arc<Waiter>,
        stats: Arc<SessionStats>,
        context: Context,
    ) -> PoolSession {
        PoolSession {
            pool: self.clone(),
            waiter,
            pins: RefCell::new(PinTable::new()),
            stats,
            context,
            sampler: RefCell::default(),
        }
    }
}

impl Pool {
    /// What is wrong with a page that has just been read, if anything is.
    pub(crate) fn fault_in(&self, page: &Page, id: PageId) -> Option<&'static str> {
        let is_logged = id.file.is_logged() && id.fork != Fork::FreeSpace;
        if !seal::is_sound(page, id) {
            Some("its checksum does not match its contents")
        } else if !(self.is_well_formed)(page, id.fork) {
            Some("its layout is impossible")
        } else if is_logged && self.log.as_ref().is_some_and(|log| !log.reaches(page_lsn(page))) {
            Some("it is newer than the log, whose end has been lost")
        } else {
            None
        }
    }
}

fn lacks(file: &Result<Arc<DataFile>>, block: BlockNo) -> bool {
    match file {
        Ok(file) => block.0 >= file.blocks(),
        Err(error) => error.state == SqlState::UNDEFINED_FILE,
    }
}

impl PoolSession {
    /// The same connection's door to its `private` pool.
    pub fn beside(&self, private: &Arc<Pool>) -> Self {
        private.session_with(self.waiter.clone(), self.stats.clone(), Context::Temporary)
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub fn files(&self) -> &Files {
        &self.pool.files
    }

    pub fn stats(&self) -> &Arc<SessionStats> {
        &self.stats
    }

    /// Pins the frame `index` if it holds `id`.
    #[inline(always)]
    fn pin_frame(&self, index: u32, id: PageId, max_usage: u8) -> Option<Pin<'_>> {
        // A frame that this session has pinned cannot have changed pages since it was found.
        let pinned = self.pins.borrow_mut().pin(index, || {
            self.pool.prefetch_ends(index);
            self.pool.table.frame(index).pin(id.to_bits(), max_usage)
        });
        pinned.then(|| Pin::adopt(self, index))
    }

    /// Pins the frame for `id`, which may not be loaded yet.
    #[inline(always)]
    pub(crate) fn find(
        &self,
        id: PageId,
        max_usage: u8,
        ring: Option<&mut Ring>,
    ) -> Result<Pin<'_>> {
        match self
            .pool
            .table
            .guess(id.to_bits())
            .and_then(|index| self.pin_frame(index, id, max_usage))
        {
            Some(pin) => Ok(pin),
            None => Ok(self.map(id, self.claim_frame(ring)?)),
        }
    }

    /// Gives the claimed frame `spare` to `id`, unless it has one after all.
    #[inline(never)]
    fn map(&self, id: PageId, spare: u32) -> Pin<'_> {
        let chain = self.pool.table.lock(id.to_bits());
        if let Some(index) = chain.find() {
            self.pool.table.frame(spare).unpin();
            return self
                .pin_frame(index, id, 1)
                .expect("frames are unmapped under the chain's lock");
        }
        chain.insert(spare);
        self.pins.borrow_mut().pin(spare, || true);
        Pin::adopt(self, spare)
    }

    /// Tells the working-set curve of an access, in a pass over `scanned` blocks or else alone.
    #[inline]
    pub(crate) fn sample(&self, id: PageId, scanned: u32) {
        if let Some(working_set) = &self.pool.working_set {
            self.sampler.borrow_mut().observe(id, scanned, working_set);
        }
    }

    pub fn pin(&self, id: PageId) -> Result<Pin<'_>> {
        self.sample(id, 0);
        self.loaded(self.find(id, MAX_USAGE, None)?, self.context)
    }

    #[inline(always)]
    pub(crate) fn loaded<'s>(&'s self, pin: Pin<'s>, context: Context) -> Result<Pin<'s>> {
        if !pin.frame().is_loaded() {
            return self.load(pin, context);
        }
        self.stats.count_hit(context, pin.id().file);
        Ok(pin)
    }

    /// Whoever latches the frame first loads it; if that fails, the next one tries again.
    #[inline(never)]
    fn load<'s>(&'s self, pin: Pin<'s>, context: Context) -> Result<Pin<'s>> {
        let mut page = pin.write()?;
        let id = page.id();
        if page.frame().is_loaded() {
            self.stats.count_hit(context, id.file);
            return Ok(page.unlatch());
        }
        let _waiting = self.waiter.report(WaitEvent::DataFileRead);
        let file = match self.pool.files.get(id.file, id.fork) {
            // The visibility map is zeroes wherever it has not been made yet.
            found if id.fork == Fork::Visibility && lacks(&found, id.block) => {
                page.hint().fill(0);
                page.frame().set_loaded();
                return Ok(page.unlatch());
            }
            found => found?,
        };
        let read = file.read(id, page.hint()).and_then(|()| {
            self.pool.fault_in(&page, id).map_or(Ok(()), |fault| Err(file.invalid_page(id, fault)))
        });
        self.stats.count_read(context, id.file, 1);
        if let Err(error) = read {
            // The free-space map is not logged, so a crash may tear it; it is only advice.
            if id.fork != Fork::FreeSpace {
                return Err(error);
            }
            page.hint().fill(0);
        }
        page.frame().set_loaded();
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
    pub fn extend(&self, file: &DataFile, id: FileId, ring: Option<&mut Ring>) -> Result<Pin<'_>> {
        let _waiting = self.waiter.report(WaitEvent::DataFileExtend);
        let context = ring.as_ref().map_or(self.context, |ring| ring.context);
        // Claimed first: evicting a page may have to open a file, and so to close another.
        let spare = self.claim_frame(ring)?;
        let pin = file
            .extend(|block: BlockNo| Ok(Self::blank(self.map(id.page(block), spare))?.unlatch()))?;
        self.stats.count(context, Op::Extends, 1);
        Ok(pin)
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
        Self::blank(self.find(id, 1, None)?)
    }
}

impl Drop for PoolSession {
    fn drop(&mut self) {
        if self.context == Context::Normal {
            self.pool.stats.retire(&self.stats);
        }
    }
}
