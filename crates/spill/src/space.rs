//! Where rows go when memory is refused.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use plimsoll_base::sync::{AtomicU64, Counter, Ordering};
use plimsoll_base::vfs::{Vfs, VfsFile};
use plimsoll_base::{Error, Result, SqlState, WaitEvent, Waiter};
use plimsoll_memory::{Budget, Consumer};

/// One session's access to temporary files.
#[derive(Clone)]
pub struct SpillSpace(Arc<Place>);

struct Place {
    vfs: Arc<dyn Vfs>,
    dir: PathBuf,
    waiter: Arc<Waiter>,
    usage: Arc<SpillUsage>,
    budget: OnceLock<Arc<Budget>>,
    /// The size of the files that exist now.
    held: AtomicU64,
    limit: AtomicU64,
    log_from: AtomicU64,
}

/// One session's temporary files so far. Only it adds to these.
#[derive(Debug, Default)]
pub struct SpillUsage {
    pub files: Counter,
    /// The sum of their largest sizes.
    pub size: Counter,
    pub bytes_written: Counter,
    pub bytes_read: Counter,
}

impl SpillSpace {
    /// `dir` must exist.
    pub fn new(vfs: Arc<dyn Vfs>, dir: PathBuf, waiter: Arc<Waiter>) -> Self {
        let [held, limit, log_from] = [0, u64::MAX, u64::MAX].map(AtomicU64::new);
        Self(Arc::new(Place {
            vfs,
            dir,
            waiter,
            usage: Arc::default(),
            budget: OnceLock::new(),
            held,
            limit,
            log_from,
        }))
    }

    /// Adds what it writes to the budget's figures.
    pub fn counted_in(self, budget: &Arc<Budget>) -> Self {
        self.0.budget.get_or_init(|| budget.clone());
        self
    }

    /// `temp_file_limit` and `log_temp_files`, in bytes.
    pub fn configure(&self, limit: Option<u64>, log_from: Option<u64>) {
        self.0.limit.store(limit.unwrap_or(u64::MAX), Ordering::Relaxed);
        self.0.log_from.store(log_from.unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    pub fn usage(&self) -> &Arc<SpillUsage> {
        &self.0.usage
    }

    fn grow(&self, consumer: Consumer, bytes: u64) -> Result<()> {
        let limit = self.0.limit.load(Ordering::Relaxed);
        if self.0.held.load(Ordering::Relaxed) + bytes > limit {
            let limit = limit / 1024;
            let message = format!("temporary file size exceeds \"temp_file_limit\" ({limit}kB)");
            return Err(Error::new(SqlState::CONFIGURATION_LIMIT_EXCEEDED, message));
        }
        self.0.held.fetch_add(bytes, Ordering::Relaxed);
        self.0.usage.size.add(bytes);
        self.0.budget.get().inspect(|budget| budget.count_spill(consumer, bytes));
        Ok(())
    }

    #[inline]
    pub(crate) fn waiter(&self) -> &Waiter {
        &self.0.waiter
    }

    pub(crate) fn create(&self) -> Result<SpillFile> {
        self.create_for(Consumer::Grants)
    }

    pub(crate) fn create_for(&self, consumer: Consumer) -> Result<SpillFile> {
        let file = self.0.vfs.temporary(&self.0.dir);
        let file = file.map_err(|cause| Error::io("create a temporary file", cause))?;
        self.0.usage.files.add(1);
        Ok(SpillFile { file, consumer, size: Counter::default(), space: self.clone() })
    }
}

/// A nameless file. Every transfer is a wait event and a chance to cancel.
pub(crate) struct SpillFile {
    file: Box<dyn VfsFile>,
    consumer: Consumer,
    size: Counter,
    space: SpillSpace,
}

impl SpillFile {
    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.space.waiter().check()?;
        if let Some(growth @ 1..) = (offset + bytes.len() as u64).checked_sub(self.size.get()) {
            self.space.grow(self.consumer, growth)?;
            self.size.add(growth);
        }
        self.space.usage().bytes_written.add(bytes.len() as u64);
        let _waiting = self.space.waiter().report(WaitEvent::BuffileWrite);
        let written = self.file.write_all_at(bytes, offset);
        written.map_err(|cause| Error::io("write to a temporary file", cause))
    }

    pub fn read(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.space.waiter().check()?;
        self.read_uninterrupted(bytes, offset)
    }

    /// For clean-up, which a cancel request must not stop.
    pub fn read_uninterrupted(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        self.space.usage().bytes_read.add(bytes.len() as u64);
        let _waiting = self.space.waiter().report(WaitEvent::BuffileRead);
        let read = self.file.read_exact_at(bytes, offset);
        read.map_err(|cause| Error::io("read from a temporary file", cause))
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        let (place, size) = (&self.space.0, self.size.get());
        place.held.fetch_sub(size, Ordering::Relaxed);
        if size >= place.log_from.load(Ordering::Relaxed) {
            let (dir, session) = (place.dir.display(), place.waiter.session().0);
            tracing::info!("temporary file: path \"{dir}\", size {size}, session {session}");
        }
    }
}
