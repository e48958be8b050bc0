//! The one door to files.
//!
//! # What the disk is trusted to do
//! - A sector of [`SECTOR`] bytes is written whole or not at all.
//! - Until a file is synced, a crash keeps any subset of the sectors written, and any length that
//!   the file has had since.
//! - Until a directory is synced, a crash keeps any prefix of the changes to its names.
//! - After a failed sync, earlier writes may be lost even if a second sync succeeds.

mod os;
mod sim;

use std::io;
use std::path::Path;

pub use os::OsVfs;
pub use sim::{Fault, SimVfs};

pub const SECTOR: usize = 512;

/// Buffers, offsets and lengths are multiples of this under [`OpenMode::WriteThrough`] and
/// [`OpenMode::Direct`].
pub const DIRECT_ALIGN: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Read and write a file that exists.
    Existing,
    /// The same, creating an empty one if there is none.
    Create,
    /// Write a file that exists; each write is durable when it returns, and skips the OS's cache
    /// where the file system allows.
    WriteThrough,
    /// Read and write a file that exists, skipping the OS's cache. Fails where that cannot be had.
    Direct,
}

/// Keeps other processes, and other openers in this one, out of a directory until dropped.
pub type DirectoryLock = Box<dyn Send + Sync>;

pub trait Vfs: Send + Sync {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn VfsFile>>;
    /// A nameless file on `dir`'s volume, gone when it is dropped or the process ends.
    fn temporary(&self, dir: &Path) -> io::Result<Box<dyn VfsFile>>;
    /// Makes a directory and its parents, durably and for the owner alone, unless it exists.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Renames within one directory, replacing `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Closes a directory to all but its owner, where this process may.
    fn make_private(&self, _dir: &Path) {}
    /// Fails with `WouldBlock` while someone else holds the lock.
    fn lock(&self, dir: &Path) -> io::Result<DirectoryLock>;
}

pub trait VfsFile: Send + Sync {
    /// Fills `buf` as far as the file reaches, and says how far that was.
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_all_at(&self, buf: &[u8], offset: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    /// Cuts the file, or extends it with zeroes.
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Extends the file with zeroes to `size`, reserving the space so that writing there later
    /// does not find the disk full.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;

    /// As [`read_at`](Self::read_at), into several buffers in turn. May stop short of the end.
    fn read_vectored_at(&self, bufs: &mut [io::IoSliceMut<'_>], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        for buf in bufs {
            filled += self.read_at(buf, offset + filled as u64)?;
        }
        Ok(filled)
    }

    fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        if self.read_at(buf, offset)? < buf.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}
