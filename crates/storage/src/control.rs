//! The control file: where recovery starts. One sector, so that a write to it cannot tear.

use std::io;
use std::path::Path;

use plimsoll_base::codec::{Field, Reader, checksum};
use plimsoll_base::vfs::{OpenMode, SECTOR, Vfs};
use plimsoll_base::{Error, FORMAT_VERSION, Lsn, Result, SqlState};
use plimsoll_txn::{Counts, Oldest};
use plimsoll_wal::Layout;

const NAME: &str = "control";
/// Its name until it is whole.
pub(crate) const UNFINISHED: &str = "control.new";
const MAGIC: &[u8] = b"plimsoll";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Control {
    /// Until the catalog's first rows are durable, the directory holds nothing worth keeping.
    pub(crate) initialised: bool,
    /// The database is closed, and its unlogged files hold all their changes.
    pub(crate) settled: bool,
    pub(crate) layout: Layout,
    /// Where the last complete checkpoint began.
    pub(crate) redo: Lsn,
    pub(crate) counts: Counts,
    /// Where the transaction logs have been cut.
    pub(crate) oldest: Oldest,
}

impl Control {
    fn encode(&self) -> Vec<u8> {
        let mut sector =
            [MAGIC, &[FORMAT_VERSION, self.initialised.into(), self.settled.into()]].concat();
        let fields = [
            self.layout.segment_size,
            self.layout.salt,
            self.redo.0,
            self.oldest.xid,
            self.oldest.multixact,
        ];
        fields.iter().chain(&self.counts.0).for_each(|field| field.append_to(&mut sector));
        sector.resize(SECTOR - 4, 0);
        checksum(&sector).append_to(&mut sector);
        sector
    }

    pub(crate) fn read(vfs: &dyn Vfs, dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(NAME);
        let mut sector = [0; SECTOR];
        // Synced, since a process that was killed may have left its last write in the OS's cache.
        let read = vfs
            .open(&path, OpenMode::Existing)
            .and_then(|file| file.read_at(&mut sector, 0).and(file.sync()));
        match read {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|cause| Error::io(format_args!("read {path:?}"), cause))?,
        }
        let mut fields = Reader::new(&sector);
        let (magic, version) = (fields.take(MAGIC.len())?, fields.field::<u8>()?);
        if magic == MAGIC && version != FORMAT_VERSION {
            let message = format!(
                "the database in {dir:?} has format {version}, and this plimsoll reads format {FORMAT_VERSION}"
            );
            return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        }
        if magic != MAGIC || checksum(&sector[..SECTOR - 4]) != u32::get(&sector, SECTOR - 4) {
            return Err(Error::corrupt(format!("the control file {path:?} is damaged")));
        }
        let mut control = Self {
            initialised: fields.field::<u8>()? != 0,
            settled: fields.field::<u8>()? != 0,
            layout: Layout { segment_size: fields.field()?, salt: fields.field()? },
            redo: Lsn(fields.field()?),
            oldest: Oldest { xid: fields.field()?, multixact: fields.field()? },
            counts: Counts::INITIAL,
        };
        for count in &mut control.counts.0 {
            *count = fields.field()?;
        }
        Ok(Some(control))
    }

    fn write_to(&self, vfs: &dyn Vfs, path: &Path, mode: OpenMode) -> io::Result<()> {
        let file = vfs.open(path, mode)?;
        file.write_all_at(&self.encode(), 0)?;
        file.sync()
    }

    pub(crate) fn create(&self, vfs: &dyn Vfs, dir: &Path) -> Result<()> {
        self.write_to(vfs, &dir.join(UNFINISHED), OpenMode::Create)
            .and_then(|()| vfs.rename(&dir.join(UNFINISHED), &dir.join(NAME)))
            .and_then(|()| vfs.sync_dir(dir))
            .map_err(|cause| Error::io(format_args!("create a database in {dir:?}"), cause))
    }

    pub(crate) fn write(&self, vfs: &dyn Vfs, dir: &Path) -> Result<()> {
        self.write_to(vfs, &dir.join(NAME), OpenMode::Existing)
            .map_err(|cause| Error::io("write the control file", cause))
    }
}
