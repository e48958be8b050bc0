//! Copying a database that is in use.
//!
//! The files are copied as they lie, and then the log from the checkpoint before that to its end
//! after it. Opening the copy replays the log, as after a crash at that end.
//!
//! # Invariants
//! - K1: a page that is written during the copy, and so may be read torn, old or not at all, has
//!   its image in the log that is copied. Bulk writes that skip the log are the exception: their
//!   files are copied again until none has been finished since the log's end was chosen.
//! - K2: the transaction logs have no images, so their sectors are read until they are whole.
//! - K3: those logs may be cut meanwhile. The copy says that they are, and its log reaches past the
//!   freezing that allowed it.
//! - K4: the control file is written last, when all else is durable. Until then [`UNFINISHED`]
//!   marks the directory, and nothing opens it.

use std::io::{self, ErrorKind};
use std::path::{Path, absolute};

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::vfs::{OpenMode, Vfs, VfsFile};
use plimsoll_base::{Error, FileId, FlushLog, Lsn, Result, SqlState, WaitEvent, Waiter};
use plimsoll_memory::{Account, Buffer, KB, MB};
use plimsoll_txn::SlruKind;
use plimsoll_wal::Log;

use crate::access::Access;
use crate::control::Control;
use crate::storage::{LOG, PAGES, empty_directory, lock_directory};

const UNFINISHED: &str = "backup.unfinished";
const CHUNK: usize = 256 * KB;
/// A container counts dirty file pages against its limit.
const SYNC_EVERY: u64 = 4 * MB as u64;
/// A sector that is still unsound after this many readings is damaged, and not just being written.
const READINGS: usize = 100;
const PAUSE: Duration = Duration::from_millis(5);

/// Fails if `names`, those in a directory without a control file, are an unfinished back-up's.
pub(crate) fn refuse_unfinished(dir: &Path, names: &[String]) -> Result<()> {
    if names.iter().all(|name| name != UNFINISHED) {
        return Ok(());
    }
    let message = format!("{dir:?} holds a back-up that was never finished");
    Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message)
        .hint("Make the back-up again."))
}

fn durable_logs() -> impl Iterator<Item = SlruKind> {
    SlruKind::ALL.into_iter().filter(|kind| kind.is_durable())
}

fn subdirectories() -> impl Iterator<Item = &'static str> {
    durable_logs().map(SlruKind::name).chain([PAGES, LOG])
}

fn failed<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| Error::io(format_args!("{verb} {path:?}"), cause)
}

/// Says whether bytes read from an offset of a file are whole.
type IsWhole<'a> = &'a dyn Fn(&[u8], u64) -> bool;

struct Copier<'a> {
    vfs: &'a dyn Vfs,
    source: &'a Path,
    target: &'a Path,
    waiter: &'a Waiter,
    account: &'a Account,
    chunk: Buffer,
}

impl Access {
    /// Makes `target`, which must be new or empty, a copy of the database as it is at some moment
    /// of this call. `others` are files in the data directory that are only ever replaced whole.
    pub fn back_up(&self, target: &Path, others: &[&Path]) -> Result<()> {
        let storage = &self.storage;
        let Some(_alone) = storage.backing_up.try_lock() else {
            return Err(Error::new(SqlState::OBJECT_IN_USE, "a back-up is already in progress"));
        };
        let whole_path = |path| absolute(path).map_err(failed("find", path));
        let within = whole_path(target)?;
        if let Ok(rest) = within.strip_prefix(whole_path(&storage.dir)?)
            && !rest.starts_with("..")
        {
            let message = format!("cannot back up to {target:?}, inside the database's directory");
            return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
        }
        let (vfs, account) = (&*storage.vfs, self.account());
        let mut chunk = Buffer::new(account);
        chunk.resize(CHUNK, 0)?;
        let mut copier =
            Copier { vfs, source: &storage.dir, target, waiter: self.waiter(), account, chunk };

        vfs.create_dir(target).map_err(failed("create", target))?;
        let _lock = lock_directory(vfs, target)?;
        copier.claim()?;
        let control = self.copy_all(&mut copier, others).map_err(|mut error| {
            // This gives a full disk its space back. The mark stays, whether or not it works.
            _ = copier.clear();
            let is_ours =
                storage.health().check().is_err() || self.waiter().check_terminated().is_err();
            error.report_mut().fatal &= is_ours;
            error
        })?;
        control.create(vfs, target)?;
        let mark = target.join(UNFINISHED);
        vfs.remove(&mark).and_then(|()| vfs.sync_dir(target)).map_err(failed("remove", &mark))
    }

    /// Returns what the copy's control file must say.
    fn copy_all(&self, copier: &mut Copier<'_>, others: &[&Path]) -> Result<Control> {
        let (storage, log, files) = (&self.storage, &self.storage.log, self.storage.pool.files());
        // Only to keep the log that is copied short.
        self.checkpoint()?;
        // Held before it is read, or the next checkpoint could pass between the two.
        let mut hold = log.hold(Lsn::ZERO);
        let mut control = *storage.control.lock();
        hold.advance(control.redo);

        files.take_least_flushed();
        copier.copy_pages(FileId(0))?;
        for kind in durable_logs() {
            copier.each_name(Path::new(kind.name()), &mut |copier, name| {
                let Ok(number) = u64::from_str_radix(name, 16) else { return Ok(()) };
                let is_whole = |bytes: &[u8], offset| kind.is_sound(number, offset, bytes);
                copier.copy(&Path::new(kind.name()).join(name), None, &is_whole)
            })?;
        }
        control.oldest = storage.control.lock().oldest;
        let end = loop {
            // In this order: whatever commits before `end` has flushed its files by then (K1).
            let end = log.end();
            match files.take_least_flushed() {
                Some(first) => copier.copy_pages(first)?,
                None => break end,
            }
        };

        log.flush_through(end)?;
        for file in log.files(control.redo..end) {
            copier.copy(copier.relative(&file.path), Some((file.used, file.size)), &|_, _| true)?;
        }
        drop(hold);
        for path in others {
            copier.copy(copier.relative(path), None, &|_, _| true)?;
        }
        let (vfs, dir) = (storage.vfs.clone(), copier.target.join(LOG));
        Log::verify_copy(vfs, dir, control.layout, control.redo..end, self.account())?;
        for dir in subdirectories().chain([""]).map(|name| copier.target.join(name)) {
            copier.vfs.sync_dir(&dir).map_err(failed("sync", &dir))?;
        }
        storage.health().check().map(|()| control)
    }
}

impl Copier<'_> {
    /// Marks the target as unfinished, if it is empty or already so, and makes its directories.
    fn claim(&self) -> Result<()> {
        let Self { vfs, target, .. } = *self;
        let names = vfs.list(target).map_err(failed("list", target))?;
        let is_abandoned =
            refuse_unfinished(target, &names).is_err() && Control::read(vfs, target)?.is_none();
        if !is_abandoned && names.iter().any(|name| name != "lost+found") {
            let message = format!("cannot back up to {target:?}, which is not empty");
            return Err(Error::new(SqlState::DUPLICATE_FILE, message)
                .hint("A back-up needs an empty or a new directory."));
        }
        let mark = target.join(UNFINISHED);
        (vfs.open(&mark, OpenMode::Create).and_then(|_| vfs.sync_dir(target)))
            .map_err(failed("create", &mark))?;
        self.clear()
    }

    fn clear(&self) -> Result<()> {
        subdirectories().try_for_each(|name| empty_directory(self.vfs, &self.target.join(name)))
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.source).expect("the file is in the data directory")
    }

    fn each_name(
        &mut self,
        dir: &Path,
        visit: &mut dyn FnMut(&mut Self, &str) -> Result<()>,
    ) -> Result<()> {
        let dir = self.source.join(dir);
        let names = match self.vfs.list(&dir) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            listed => listed.map_err(failed("list", &dir))?,
        };
        let _charge = self.account.charge(names.capacity() * 2 * size_of::<String>())?;
        names.iter().try_for_each(|name| visit(self, name))
    }

    /// Copies the files of every table and index from `first` on. Unlogged ones would be replaced
    /// unread when the copy is opened.
    fn copy_pages(&mut self, first: FileId) -> Result<()> {
        self.each_name(Path::new(PAGES), &mut |copier, name| match name
            .split('.')
            .next()
            .and_then(|id| id.parse().ok())
            .map(FileId)
        {
            Some(id) if id.is_logged() && id.owner().0 >= first.0 => {
                copier.copy(&Path::new(PAGES).join(name), None, &|_, _| true)
            }
            _ => Ok(()),
        })
    }

    /// Copies a file durably, unless it has been removed. With `lengths`, the copy has that many of
    /// its bytes, and then zeroes up to that size.
    fn copy(
        &mut self,
        name: &Path,
        lengths: Option<(u64, u64)>,
        is_whole: IsWhole<'_>,
    ) -> Result<()> {
        let (from, to) = (self.source.join(name), self.target.join(name));
        let source = match self.vfs.open(&from, OpenMode::Existing) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(failed("open", &from))?,
        };
        // What is added later is in the log.
        let present = source.size().map_err(failed("read", &from))?;
        let (used, size) = lengths.unwrap_or((present, present));
        let unwritten = failed("write", &to);
        let target = self.vfs.open(&to, OpenMode::Create).map_err(&unwritten)?;
        target.set_size(0).map_err(&unwritten)?;
        for offset in (0..size).step_by(CHUNK) {
            let wanted = used.saturating_sub(offset).min(CHUNK as u64) as usize;
            let read = self.read(&*source, &from, offset, wanted, is_whole)?;
            let len = (size - offset).min(CHUNK as u64) as usize;
            // Where the file has been cut meanwhile, the copy has pages that were never written.
            self.chunk[read..len].fill(0);
            target.write_all_at(&self.chunk[..len], offset).map_err(&unwritten)?;
            if (offset + CHUNK as u64).is_multiple_of(SYNC_EVERY) {
                target.sync().map_err(&unwritten)?;
            }
        }
        target.sync().map_err(&unwritten)
    }

    fn read(
        &mut self,
        file: &dyn VfsFile,
        path: &Path,
        offset: u64,
        len: usize,
        is_whole: IsWhole<'_>,
    ) -> Result<usize> {
        for _ in 0..READINGS {
            self.waiter.check()?;
            let read =
                file.read_at(&mut self.chunk[..len], offset).map_err(failed("read", path))?;
            if is_whole(&self.chunk[..read], offset) {
                return Ok(read);
            }
            self.waiter.sleep(WaitEvent::SlruRead, Some(clock::now() + PAUSE))?;
        }
        Err(Error::corrupt(format!("a sector of {path:?} fails its checksum")))
    }
}
