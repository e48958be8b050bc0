//! A disk in memory that does the worst that [the fault model](super) allows, from a seed.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use super::{DirectoryLock, OpenMode, SECTOR, Vfs, VfsFile};
use crate::sync::{Mutex, MutexGuard};

const LARGEST_FILE: u64 = 256 << 20;

/// Something to go wrong, for [`SimVfs::inject`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call is cut short and every later one fails, until [`SimVfs::restart`].
    PowerCut,
    /// One read fails.
    Read,
    /// One write fails.
    Write,
    /// One sync fails, and what it should have saved may never reach the disk.
    Sync,
}

/// Clones share the disk.
#[derive(Clone)]
pub struct SimVfs(Arc<Mutex<Disk>>);

type Inode = Arc<Mutex<Contents>>;

#[derive(Default)]
struct Contents {
    /// What readers see.
    bytes: Vec<u8>,
    /// For each sector changed since the last sync, every earlier value that a crash may leave.
    unsynced: BTreeMap<usize, Vec<[u8; SECTOR]>>,
    /// Every earlier length that a crash may leave.
    lengths: Vec<usize>,
    /// Sectors that a failed sync dropped: the disk holds this, whatever readers see.
    dropped: BTreeMap<usize, [u8; SECTOR]>,
}

#[derive(Default)]
struct Directory {
    names: BTreeMap<String, Inode>,
    /// Every earlier set of names that a crash may leave.
    unsynced: Vec<BTreeMap<String, Inode>>,
    lock: Weak<()>,
}

struct Disk {
    random: fastrand::Rng,
    directories: BTreeMap<PathBuf, Directory>,
    powered: bool,
    full: bool,
    /// A fault, and how many calls that it could strike pass first.
    armed: Option<(Fault, u64)>,
    /// Syncs of paths that contain this do nothing.
    ignored_syncs: Option<String>,
}

fn failure() -> io::Error {
    io::Error::other("simulated I/O failure")
}

impl SimVfs {
    pub fn new(seed: u64) -> Self {
        Self::holding(fastrand::Rng::with_seed(seed), BTreeMap::new(), None)
    }

    fn holding(
        random: fastrand::Rng,
        directories: BTreeMap<PathBuf, Directory>,
        ignored_syncs: Option<String>,
    ) -> Self {
        let disk =
            Disk { random, directories, powered: true, full: false, armed: None, ignored_syncs };
        Self(Arc::new(Mutex::new(disk)))
    }

    /// Lets `after` calls of the kind pass, then strikes. A power cut counts writes and syncs.
    pub fn inject(&self, fault: Fault, after: u64) {
        self.0.lock().armed = Some((fault, after));
    }

    /// Takes back a fault that has not struck yet.
    pub fn disarm(&self) {
        self.0.lock().armed = None;
    }

    /// While full, no file can be made or grow.
    pub fn set_full(&self, full: bool) {
        self.0.lock().full = full;
    }

    /// Takes a safeguard away, to show that a test would notice its absence.
    pub fn ignore_syncs_under(&self, path_part: &str) {
        self.0.lock().ignored_syncs = Some(path_part.into());
    }

    pub fn cut_power(&self) {
        self.0.lock().powered = false;
    }

    pub fn is_powered(&self) -> bool {
        self.0.lock().powered
    }

    /// Cuts the power for good, and returns a new disk that holds what survived.
    pub fn restart(&self) -> Self {
        let disk = &mut *self.0.lock();
        disk.powered = false;
        let mut random = disk.random.fork();
        let mut directories = BTreeMap::new();
        for (path, directory) in &disk.directories {
            let names = pick(&mut random, &directory.unsynced).unwrap_or(&directory.names);
            let names = names.iter().map(|(name, inode)| {
                let bytes = inode.lock().after_crash(&mut random);
                (name.clone(), Arc::new(Mutex::new(Contents { bytes, ..Contents::default() })))
            });
            let names = names.collect();
            directories.insert(path.clone(), Directory { names, ..Directory::default() });
        }
        Self::holding(random, directories, disk.ignored_syncs.clone())
    }

    /// Ends the process that has this disk, and returns the disk as the next one finds it: what was
    /// written can be read, and what was not synced can still be lost.
    pub fn kill(&self) -> Self {
        let disk = &mut *self.0.lock();
        disk.powered = false;
        let mut directories = std::mem::take(&mut disk.directories);
        directories.values_mut().for_each(|directory| directory.lock = Weak::new());
        Self::holding(disk.random.fork(), directories, disk.ignored_syncs.clone())
    }

    /// Lets a simulation's other threads run while a call takes up to `most` microseconds.
    fn take_time(&self, _most: u64) {
        #[cfg(feature = "simulation")]
        crate::sync::simulation::pause(crate::clock::Duration::from_micros(fastrand::u64(.._most)));
    }

    fn disk(&self) -> io::Result<MutexGuard<'_, Disk>> {
        let disk = self.0.lock();
        if disk.powered { Ok(disk) } else { Err(failure()) }
    }

    fn file(&self, inode: Inode, path: &Path, write_through: bool) -> Box<dyn VfsFile> {
        Box::new(SimFile { vfs: self.clone(), inode, path: path.into(), write_through })
    }
}

/// One of the `earlier` states, or `None` for the present one.
fn pick<'a, T>(random: &mut fastrand::Rng, earlier: &'a [T]) -> Option<&'a T> {
    earlier.get(random.usize(..=earlier.len()))
}

impl Disk {
    /// Counts a call that `kind` could strike, and fails if a fault does.
    fn step(&mut self, kind: Fault) -> io::Result<()> {
        let Some((fault, after)) = &mut self.armed else { return Ok(()) };
        if *fault != kind && (*fault != Fault::PowerCut || kind == Fault::Read) {
            return Ok(());
        }
        if let Some(fewer) = after.checked_sub(1) {
            *after = fewer;
            return Ok(());
        }
        self.powered = *fault != Fault::PowerCut;
        self.armed = None;
        Err(failure())
    }

    fn directory(&mut self, dir: &Path) -> io::Result<&mut Directory> {
        self.directories.get_mut(dir).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn entry(&mut self, path: &Path) -> io::Result<(&mut Directory, String)> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok((self.directory(path.parent().unwrap_or(path))?, name))
    }

    fn ignores_sync(&self, path: &Path) -> bool {
        self.ignored_syncs.as_ref().is_some_and(|part| path.to_string_lossy().contains(part))
    }
}

impl Directory {
    fn change(&mut self) -> &mut BTreeMap<String, Inode> {
        self.unsynced.push(self.names.clone());
        &mut self.names
    }
}

impl Contents {
    fn sector(&self, index: usize) -> [u8; SECTOR] {
        let mut sector = [0; SECTOR];
        let stored = self.bytes.get(index * SECTOR..).unwrap_or_default();
        let len = stored.len().min(SECTOR);
        sector[..len].copy_from_slice(&stored[..len]);
        sector
    }

    fn remember(&mut self, start: usize, end: usize) {
        for index in start / SECTOR..end.div_ceil(SECTOR) {
            let old = self.dropped.remove(&index).unwrap_or_else(|| self.sector(index));
            self.unsynced.entry(index).or_default().push(old);
        }
    }

    fn resize(&mut self, len: usize) {
        if len < self.bytes.len() {
            self.remember(len, self.bytes.len());
        }
        self.lengths.push(self.bytes.len());
        self.bytes.resize(len, 0);
    }

    fn after_crash(&self, random: &mut fastrand::Rng) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        bytes.resize(pick(random, &self.lengths).copied().unwrap_or(bytes.len()), 0);
        // Losing one sector in a hundred finds other bugs than losing half of them.
        let losses_in_100 = [0, 1, 10, 50, 100][random.usize(..5)];
        let lost = self.unsynced.iter().filter_map(|(index, earlier)| {
            let old = &earlier[random.usize(..earlier.len())];
            (random.u32(..100) < losses_in_100).then_some((index, old))
        });
        for (index, old) in lost.chain(&self.dropped) {
            let place = bytes.get_mut(index * SECTOR..).unwrap_or_default();
            let len = place.len().min(SECTOR);
            place[..len].copy_from_slice(&old[..len]);
        }
        bytes
    }
}

impl Vfs for SimVfs {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn VfsFile>> {
        let mut disk = self.disk()?;
        let full = disk.full;
        let (directory, name) = disk.entry(path)?;
        let inode = match directory.names.get(&name) {
            Some(inode) => inode.clone(),
            None if mode != OpenMode::Create => return Err(io::ErrorKind::NotFound.into()),
            None if full => return Err(io::ErrorKind::StorageFull.into()),
            None => directory.change().entry(name).or_default().clone(),
        };
        Ok(self.file(inode, path, mode == OpenMode::WriteThrough))
    }

    fn temporary(&self, dir: &Path) -> io::Result<Box<dyn VfsFile>> {
        self.disk()?.directory(dir)?;
        Ok(self.file(Inode::default(), dir, false))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk()?.directories.entry(dir.into()).or_default();
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut disk = self.disk()?;
        let mut names: Vec<String> = disk.directory(dir)?.names.keys().cloned().collect();
        let inner = disk.directories.keys().filter(|inner| inner.parent() == Some(dir));
        names.extend(inner.filter_map(|inner| Some(inner.file_name()?.to_string_lossy().into())));
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "renames stay within a directory");
        let mut disk = self.disk()?;
        disk.step(Fault::Write)?;
        let (_, new_name) = disk.entry(to)?;
        let (directory, name) = disk.entry(from)?;
        let inode = directory.change().remove(&name).ok_or(io::ErrorKind::NotFound)?;
        directory.names.insert(new_name, inode);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut disk = self.disk()?;
        let (directory, name) = disk.entry(path)?;
        directory.change().remove(&name).map(drop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut disk = self.disk()?;
        disk.step(Fault::Sync)?;
        if !disk.ignores_sync(dir) {
            disk.directory(dir)?.unsynced.clear();
        }
        Ok(())
    }

    fn lock(&self, dir: &Path) -> io::Result<DirectoryLock> {
        let mut disk = self.disk()?;
        let directory = disk.directory(dir)?;
        if directory.lock.strong_count() > 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let holder = Arc::new(());
        directory.lock = Arc::downgrade(&holder);
        Ok(Box::new(holder))
    }
}

struct SimFile {
    vfs: SimVfs,
    inode: Inode,
    path: PathBuf,
    write_through: bool,
}

impl VfsFile for SimFile {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        self.vfs.take_time(100);
        self.vfs.disk()?.step(Fault::Read)?;
        let contents = self.inode.lock();
        let stored = contents.bytes.get(offset as usize..).unwrap_or_default();
        let len = stored.len().min(buf.len());
        buf[..len].copy_from_slice(&stored[..len]);
        Ok(len)
    }

    fn write_all_at(&self, buf: &[u8], offset: u64) -> io::Result<()> {
        self.vfs.take_time(100);
        #[cfg(feature = "simulation")]
        crate::sync::simulation::record(buf);
        {
            let mut disk = self.vfs.disk()?;
            let mut contents = self.inode.lock();
            let (start, end) = (offset as usize, offset as usize + buf.len());
            if end > contents.bytes.len() && disk.full {
                return Err(io::ErrorKind::StorageFull.into());
            }
            // A write that is cut short may still have reached the disk, in any part.
            let outcome = disk.step(Fault::Write);
            if outcome.is_ok() || !disk.powered {
                if end > contents.bytes.len() {
                    contents.resize(end);
                }
                contents.remember(start, end);
                contents.bytes[start..end].copy_from_slice(buf);
            }
            outcome?;
        }
        if self.write_through { self.sync() } else { Ok(()) }
    }

    fn size(&self) -> io::Result<u64> {
        let _disk = self.vfs.disk()?;
        Ok(self.inode.lock().bytes.len() as u64)
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        let mut disk = self.vfs.disk()?;
        disk.step(Fault::Write)?;
        let mut contents = self.inode.lock();
        if size as usize > contents.bytes.len() && (disk.full || size > LARGEST_FILE) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        contents.resize(size as usize);
        Ok(())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        if size > self.size()? { self.set_size(size) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        self.vfs.take_time(2000);
        let mut disk = self.vfs.disk()?;
        let outcome = disk.step(Fault::Sync);
        if !disk.powered || disk.ignores_sync(&self.path) {
            return outcome;
        }
        let contents = &mut *self.inode.lock();
        let unsynced = std::mem::take(&mut contents.unsynced);
        match outcome {
            Ok(()) => contents.lengths.clear(),
            Err(_) => {
                contents.dropped.extend(unsynced.into_iter().map(|(index, old)| (index, old[0])))
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk_with_file(seed: u64) -> (SimVfs, Box<dyn VfsFile>) {
        let vfs = SimVfs::new(seed);
        vfs.create_dir(Path::new("d")).unwrap();
        let file = vfs.open(Path::new("d/f"), OpenMode::Create).unwrap();
        file.write_all_at(&[1; 8 * SECTOR], 0).unwrap();
        file.sync().unwrap();
        (vfs, file)
    }

    fn survivor(vfs: &SimVfs) -> Option<Vec<u8>> {
        let file = vfs.restart().open(Path::new("d/f"), OpenMode::Existing).ok()?;
        let mut bytes = vec![0; 8 * SECTOR];
        file.read_exact_at(&mut bytes, 0).unwrap();
        Some(bytes)
    }

    #[test]
    fn unsynced_writes_tear_at_sector_borders() {
        let mut torn = 0;
        for seed in 0..50 {
            let (vfs, file) = disk_with_file(seed);
            vfs.sync_dir(Path::new("d")).unwrap();
            file.write_all_at(&[2; 8 * SECTOR], 0).unwrap();
            let bytes = survivor(&vfs).unwrap();
            assert!(
                bytes.chunks(SECTOR).all(|sector| sector == [1; SECTOR] || sector == [2; SECTOR])
            );
            torn += usize::from(bytes.contains(&1) && bytes.contains(&2));
        }
        assert!(torn > 0);
    }

    #[test]
    fn a_name_may_be_lost_until_its_directory_is_synced() {
        assert!((0..50).any(|seed| survivor(&disk_with_file(seed).0).is_none()));
    }

    #[test]
    fn a_second_sync_does_not_save_what_a_failed_one_dropped() {
        let (vfs, file) = disk_with_file(0);
        vfs.sync_dir(Path::new("d")).unwrap();
        file.write_all_at(&[2; SECTOR], 0).unwrap();
        vfs.inject(Fault::Sync, 0);
        assert!(file.sync().is_err());
        file.sync().unwrap();
        assert_eq!(survivor(&vfs).unwrap(), [1; 8 * SECTOR]);
    }
}
