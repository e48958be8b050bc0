//! From the ring to the files. One thread at a time holds the writer.

use plimsoll_base::sync::yield_now;
use plimsoll_base::vfs::{DIRECT_ALIGN, VfsFile};
use plimsoll_base::{Error, Lsn, Result};
use plimsoll_memory::Region;

use crate::frame::{self, MAX_WRITE};
use crate::ring::Ring;
use crate::segments::Segments;

pub(crate) struct Writer {
    /// Begins with the durable part of the block that `end` lies in: writes are whole blocks.
    buffer: Region,
    salt: u64,
    end: Lsn,
    file: Option<(u64, Box<dyn VfsFile>)>,
}

pub(crate) fn block_start(position: Lsn) -> Lsn {
    Lsn(position.0 - position.0 % DIRECT_ALIGN as u64)
}

impl Writer {
    /// Goes on from `end`, whose block begins with `last_block`.
    ///
    /// Wipes what the last write before a crash may have left beyond the end: a sound record there
    /// could otherwise come to follow a new one.
    pub(crate) fn resume(
        segments: &Segments,
        salt: u64,
        end: Lsn,
        last_block: &[u8],
    ) -> Result<Self> {
        let mut writer = Self { buffer: Region::reserve(MAX_WRITE)?, salt, end, file: None };
        writer.buffer.bytes_mut()[..last_block.len()].copy_from_slice(last_block);
        let start = block_start(end);
        writer.write(
            segments,
            start,
            MAX_WRITE.min(segments.ready().bytes_since(start) as usize),
        )?;
        Ok(writer)
    }

    /// Makes one durable write of the records before `target`, or of as many as fit, and returns
    /// where they end.
    pub(crate) fn write_toward(
        &mut self,
        target: Lsn,
        ring: &Ring,
        segments: &Segments,
    ) -> Result<Lsn> {
        let start = block_start(self.end);
        let buffer = self.buffer.bytes_mut();
        let mut filled = self.end.bytes_since(start) as usize;
        loop {
            let at = start.advanced(filled as u64);
            let Some(len) = ring.finished(at.0) else {
                if at >= target {
                    break;
                }
                // Its appender is copying, and waits for nothing.
                yield_now();
                continue;
            };
            let Some(place) = buffer.get_mut(filled..filled + len.next_multiple_of(8)) else {
                break;
            };
            ring.take(at.0, place);
            frame::seal(&mut place[..len], at, self.end, self.salt);
            filled += place.len();
        }
        let padded = filled.next_multiple_of(DIRECT_ALIGN);
        buffer[filled..padded].fill(0);
        self.write(segments, start, padded)?;
        self.buffer.bytes_mut().copy_within(filled - filled % DIRECT_ALIGN..filled, 0);
        self.end = start.advanced(filled as u64);
        Ok(self.end)
    }

    fn write(&mut self, segments: &Segments, start: Lsn, len: usize) -> Result<()> {
        segments.prepare(start.advanced(len as u64))?;
        let failed = |cause| Error::io("write the log", cause);
        let mut written = 0;
        while written < len {
            let (number, offset, rest) = segments.locate(start.advanced(written as u64));
            let file = match &mut self.file {
                Some((open, file)) if *open == number => file,
                other => &other.insert((number, segments.open_to_write(number).map_err(failed)?)).1,
            };
            let part = &self.buffer.bytes_mut()[written..len.min(written + rest)];
            file.write_all_at(part, offset).map_err(failed)?;
            written += part.len();
        }
        Ok(())
    }
}
