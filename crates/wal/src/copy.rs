//! What a copy of a stretch of the log consists of.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use plimsoll_base::vfs::Vfs;
use plimsoll_base::{Error, Health, Lsn, Result};
use plimsoll_memory::Account;

use crate::segments::Segments;
use crate::{Layout, Log, LogReader};

/// One of the log's files. Its copy has the first `used` bytes, and zeroes up to `size`.
pub struct LogFile {
    pub path: PathBuf,
    pub used: u64,
    pub size: u64,
}

impl Log {
    /// The files that have `records`, which must be durable and held.
    pub fn files(&self, records: Range<Lsn>) -> impl Iterator<Item = LogFile> {
        let (segments, end) = (&self.segments, records.end.0);
        (records.start.0 / segments.size..end.div_ceil(segments.size)).map(move |number| {
            let start = number * segments.size;
            let (_, header, _) = segments.locate(Lsn(start));
            LogFile {
                path: segments.path(number),
                used: header + segments.size.min(end - start),
                size: header + segments.size,
            }
        })
    }

    /// Makes sure that recovery would find exactly `records` in the copy in `dir`.
    pub fn verify_copy(
        vfs: Arc<dyn Vfs>,
        dir: PathBuf,
        layout: Layout,
        records: Range<Lsn>,
        account: &Account,
    ) -> Result<()> {
        // A health of its own: what befalls the copy must not stop the original.
        let health = Health::default();
        let segments = Segments::open(vfs, dir, layout.segment_size, records.start, health)?;
        match LogReader::new(&segments, layout.salt, records.start, account)?.find_end()? {
            end if end == records.end => Ok(()),
            end => Err(Error::corrupt(format!(
                "the copy of the log ends at {end}, and not at {}",
                records.end
            ))),
        }
    }
}
