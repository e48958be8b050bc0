//! Rows kept in the order given, to be read any number of times from any position.
//!
//! The rows form one byte string, each between two copies of its length so that it can be walked
//! both ways. The string's head is on disk and its tail in memory; no row straddles the two.

use plimsoll_base::Result;
use plimsoll_base::codec::Field;
use plimsoll_memory::{Account, Buffer, ChargedVec, Grant, KB};

use crate::SpillSpace;
use crate::array::{Array, Need};
use crate::record::checked_len;
use crate::space::SpillFile;

const FRAMING: usize = 2 * u32::LEN;
/// What a spool that has spilled collects before it writes again, and reads at once.
const BLOCK: usize = 16 * KB;
/// Readers at this many places in the file do not evict each other's blocks.
const WINDOWS: usize = 3;
const MOST_LANDMARKS: usize = 256;
const FIRST_STRIDE: u64 = 64;

/// A place before a row, or at the end. The default is the start. Valid until the spool is
/// truncated to fewer rows than lie before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SpoolCursor {
    row: u64,
    offset: u64,
}

impl SpoolCursor {
    /// How many rows lie before it.
    pub fn row(self) -> u64 {
        self.row
    }

    pub fn to_words(self) -> [u64; 2] {
        [self.row, self.offset]
    }

    pub fn from_words([row, offset]: [u64; 2]) -> Self {
        Self { row, offset }
    }
}

/// A copy of part of the file.
struct Window {
    offset: u64,
    bytes: Buffer,
}

pub struct Spool {
    file: Option<SpillFile>,
    on_disk: u64,
    tail: Array<u8>,
    rows: u64,
    cursor: SpoolCursor,
    /// The offsets of rows `stride`, twice `stride`, and so on.
    landmarks: ChargedVec<u64>,
    stride: u64,
    /// Most recently used first.
    windows: ChargedVec<Window>,
    space: SpillSpace,
    grant: Grant,
}

impl Spool {
    /// Allocates nothing until the first row.
    pub fn new(account: &Account, grant: Grant, space: SpillSpace) -> Self {
        Self {
            file: None,
            on_disk: 0,
            tail: Array::new(),
            rows: 0,
            cursor: SpoolCursor::default(),
            landmarks: ChargedVec::new(account),
            stride: FIRST_STRIDE,
            windows: ChargedVec::new(account),
            space,
            grant,
        }
    }

    /// The number of rows.
    pub fn len(&self) -> u64 {
        self.rows
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The bytes of the rows that are in the file.
    pub fn on_disk(&self) -> u64 {
        self.on_disk
    }

    /// The bytes of the other rows.
    pub fn in_memory(&self) -> usize {
        self.tail.len()
    }

    /// Moves every row to the file, and gives back the memory that held them.
    pub fn write_out(&mut self) -> Result<()> {
        self.write_tail().map(|()| self.tail.release(&mut self.grant))
    }

    pub fn peak_memory(&self) -> usize {
        self.grant.peak()
    }

    /// Where the next row pushed will be.
    pub fn end(&self) -> SpoolCursor {
        SpoolCursor { row: self.rows, offset: self.on_disk + self.tail.len() as u64 }
    }

    /// Appends a row. After a failure the spool is as it was.
    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let (len, framed) = (checked_len(row)?, row.len() + FRAMING);
        if !self.tail.has_room(framed) {
            self.make_room(framed)?;
        }
        if self.rows == (self.landmarks.len() as u64 + 1) * self.stride {
            self.add_landmark()?;
        }
        let room = self.tail.extend(framed);
        len.set(room, 0);
        room[u32::LEN..framed - u32::LEN].copy_from_slice(row);
        len.set(room, framed - u32::LEN);
        self.rows += 1;
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        if self.file.is_none() && self.tail.reserve(&mut self.grant, bytes, Need::Optional)? {
            return Ok(());
        }
        self.write_tail()?;
        if self.tail.charged() != BLOCK {
            self.tail.release(&mut self.grant);
        }
        self.tail.reserve(&mut self.grant, bytes.max(BLOCK), Need::Essential).map(drop)
    }

    fn write_tail(&mut self) -> Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(self.space.create()?),
        };
        file.write(&self.tail, self.on_disk)?;
        self.on_disk += self.tail.len() as u64;
        self.tail.truncate(0);
        Ok(())
    }

    fn add_landmark(&mut self) -> Result<()> {
        self.landmarks.push(self.end().offset)?;
        if self.landmarks.len() == MOST_LANDMARKS {
            for kept in 0..MOST_LANDMARKS / 2 {
                self.landmarks[kept] = self.landmarks[2 * kept + 1];
            }
            self.landmarks.truncate(MOST_LANDMARKS / 2);
            self.stride *= 2;
        }
        Ok(())
    }

    /// Gives back all but a little memory, writing rows out if need be: for a spool that idles.
    pub fn park(&mut self) -> Result<()> {
        self.windows.reset(0);
        if self.tail.charged() > BLOCK {
            self.write_tail()?;
            self.tail.release(&mut self.grant);
        }
        Ok(())
    }

    /// `len` bytes at `offset`. A block that must be read for them starts `behind` bytes earlier.
    #[inline]
    fn bytes(&mut self, offset: u64, len: usize, behind: usize) -> Result<&[u8]> {
        if let Some(start) = offset.checked_sub(self.on_disk) {
            return Ok(&self.tail[start as usize..][..len]);
        }
        let covers = |window: &Window| {
            window.offset <= offset
                && offset + len as u64 <= window.offset + window.bytes.len() as u64
        };
        match self.windows.iter().position(covers) {
            Some(0) => {}
            Some(index) => self.windows[..=index].rotate_right(1),
            None => self.load(offset.saturating_sub(behind as u64), behind + len)?,
        }
        let window = &self.windows[0];
        Ok(&window.bytes[(offset - window.offset) as usize..][..len])
    }

    #[cold]
    fn load(&mut self, offset: u64, least: usize) -> Result<()> {
        let recycled = (self.windows.len() == WINDOWS).then(|| self.windows.remove(WINDOWS - 1));
        let mut bytes = recycled.map_or_else(|| Buffer::new(self.windows.account()), |w| w.bytes);
        bytes.reset(BLOCK);
        bytes.resize((least.max(BLOCK) as u64).min(self.on_disk - offset) as usize, 0)?;
        let file = self.file.as_ref().expect("bytes on disk have a file");
        file.read_uninterrupted(&mut bytes, offset)?;
        self.windows.insert(0, Window { offset, bytes })
    }

    /// The row after `cursor`, which moves past it. Any number of cursors may read one spool.
    #[inline]
    pub fn read(&mut self, cursor: &mut SpoolCursor) -> Result<Option<&[u8]>> {
        if cursor.row >= self.rows {
            return Ok(None);
        }
        let len = u32::get(self.bytes(cursor.offset, u32::LEN, 0)?, 0) as usize;
        let framed = self.bytes(cursor.offset, len + FRAMING, 0)?;
        *cursor = SpoolCursor { row: cursor.row + 1, offset: cursor.offset + framed.len() as u64 };
        Ok(Some(&framed[u32::LEN..][..len]))
    }

    /// Moves `cursor` before the row numbered `row` from 0, or to the end if there is none.
    pub fn seek(&mut self, cursor: &mut SpoolCursor, row: u64) -> Result<()> {
        let row = row.min(self.rows);
        if cursor.row.abs_diff(row) > 1 {
            let passed = (row / self.stride).min(self.landmarks.len() as u64);
            let offset = self.landmarks[..passed as usize].last().copied().unwrap_or(0);
            let starts = [*cursor, SpoolCursor { row: passed * self.stride, offset }, self.end()];
            *cursor = starts.into_iter().min_by_key(|at| at.row.abs_diff(row)).unwrap_or(*cursor);
        }
        while cursor.row < row {
            self.read(cursor)?;
        }
        while cursor.row > row {
            let trailer = self.bytes(cursor.offset - u32::LEN as u64, u32::LEN, BLOCK / 2)?;
            cursor.offset -= u64::from(u32::get(trailer, 0)) + FRAMING as u64;
            cursor.row -= 1;
        }
        Ok(())
    }

    /// The row numbered `row` from 0. [`next_row`](Self::next_row) goes on from there.
    pub fn get(&mut self, row: u64) -> Result<Option<&[u8]>> {
        let mut cursor = self.cursor;
        self.seek(&mut cursor, row)?;
        self.cursor = cursor;
        self.next_row()
    }

    /// The next row by the spool's own cursor. After the last, it still sees rows pushed later.
    pub fn next_row(&mut self) -> Result<Option<&[u8]>> {
        let (mut start, mut end) = (self.cursor, self.cursor);
        self.read(&mut end)?;
        self.cursor = end;
        self.read(&mut start)
    }

    pub fn rewind(&mut self) {
        self.cursor = SpoolCursor::default();
    }

    /// Forgets the rows after `end`, if there are any. Does no I/O.
    pub fn truncate(&mut self, end: SpoolCursor) {
        if end.row >= self.rows {
            return;
        }
        if end.offset < self.on_disk {
            self.on_disk = end.offset;
            self.windows.clear();
        }
        self.tail.truncate((end.offset - self.on_disk) as usize);
        self.landmarks.truncate((end.row / self.stride) as usize);
        self.rows = end.row;
        if self.cursor.row > end.row {
            self.cursor = end;
        }
    }

    /// Forgets every row, and gives back the file and all but a little memory.
    pub fn clear(&mut self) {
        self.truncate(SpoolCursor::default());
        self.stride = FIRST_STRIDE;
        self.file = None;
        if self.tail.charged() > 4 * KB {
            self.tail.release(&mut self.grant);
        }
    }
}
