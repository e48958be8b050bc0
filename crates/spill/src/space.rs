//! Where rows go when memory is refused.

use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_base::vfs::{Vfs, VfsFile};
use plimsoll_base::{Error, Result, WaitEvent, Waiter};

/// One session's access to temporary files.
#[derive(Clone)]
pub struct SpillSpace(Arc<Place>);

struct Place {
    vfs: Arc<dyn Vfs>,
    dir: PathBuf,
    waiter: Arc<Waiter>,
}

impl SpillSpace {
    /// `dir` must exist.
    pub fn new(vfs: Arc<dyn Vfs>, dir: PathBuf, waiter: Arc<Waiter>) -> Self {
        Self(Arc::new(Place { vfs, dir, waiter }))
    }

    #[inline]
    pub(crate) fn waiter(&self) -> &Waiter {
        &self.0.waiter
    }

    pub(crate) fn create(&self) -> Result<SpillFile> {
        let file = self.0.vfs.temporary(&self.0.dir);
        let file = file.map_err(|cause| Error::io("create a temporary file", cause))?;
        Ok(SpillFile { file, space: self.clone() })
    }
}

/// A nameless file. Every transfer is a wait event and a chance to cancel.
pub(crate) struct SpillFile {
    file: Box<dyn VfsFile>,
    space: SpillSpace,
}

impl SpillFile {
    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.space.waiter().check()?;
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
        let _waiting = self.space.waiter().report(WaitEvent::BuffileRead);
        let read = self.file.read_exact_at(bytes, offset);
        read.map_err(|cause| Error::io("read from a temporary file", cause))
    }
}
