//! Values that are too large for their rows, kept compressed in a second heap beside the table's.
//!
//! That heap is made when it is first needed, and its file is named after the table's, so the two
//! are dropped together. A value is a list of chunks: row versions that each start with the address
//! of the next, or with zeroes. Joined, the chunks hold the value in blocks of [`BLOCK`] bytes,
//! each a little-endian `u32` length and then that much LZ4, or with [`PLAIN`] the bytes as they are.
//!
//! # Invariants
//! - V1: chunks are made and deleted by the transactions that make the first row version to refer
//!   to them and end the last. So whoever may read a row may read its values, and no snapshot is
//!   applied to chunks; vacuum treats them as any other rows.
//! - V2: a value never changes. The versions of one row may share it, but two rows never do.
//! - V3: a reference names the transaction that made the chunks. A slot is reused only after that
//!   has ended, so a reference that outlived its value finds nothing rather than another's bytes.

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, Error, Fork, Result, RowId, SqlState, Xid};
use plimsoll_buffer::Page;
use plimsoll_memory::{Buffer, KB};
use plimsoll_txn::{Member, RowLock, Snapshot};

use super::header::{FLAGS, HEADER, Header, XMAX, flag, index_of};
use super::insert::{edit, next_id};
use super::prune::expect_garbage;
use super::space::{Purpose, footprint, room};
use super::{Fate, Heap, Mark, Survey};
use crate::access::Access;
use crate::counts::Changes;
use crate::edit::{Action, Edit};
use crate::page::Slotted;

const BLOCK: usize = 64 * KB;
const PLAIN: u32 = 1 << 31;
/// A chunk fills the room that its page has, but a page with less than this is passed over.
const SMALLEST_PIECE: usize = 1000;
/// More than the compressor's own table.
const COMPRESSOR: usize = 32 * KB;

/// What a row holds in place of a large value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LargeValue {
    first: RowId,
    maker: Xid,
    len: u32,
}

impl LargeValue {
    pub const LEN: usize = RowId::LEN + 12;

    /// The first chunk's address, the transaction (8 bytes), and the value's length (4).
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        bytes[..RowId::LEN].copy_from_slice(&self.first.to_bytes());
        self.maker.to_bits().set(&mut bytes, RowId::LEN);
        self.len.set(&mut bytes, RowId::LEN + 8);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let (first, rest) = bytes.split_first_chunk().filter(|_| bytes.len() == Self::LEN)?;
            let maker = Xid::from_bits(u64::get(rest, 0))?;
            Some(Self { first: RowId::from_bytes(*first), maker, len: u32::get(rest, 8) })
        };
        read().ok_or_else(|| Error::corrupt("a row's reference to a large value is damaged"))
    }

    /// The length of the value itself.
    pub fn size(self) -> u32 {
        self.len
    }

    fn damaged(self, fault: &str) -> Error {
        Error::corrupt(format!("the large value at {} {fault}", self.first))
    }

    /// The header of the chunk at `id`, the address of the next, and its piece of the value (V3).
    fn chunk(self, page: &Page, id: RowId) -> Result<(Header, Option<RowId>, &[u8])> {
        let read = || {
            let header = Header::at(page, index_of(id)).filter(|it| it.xmin == self.maker)?;
            let (next, piece) = page.item(index_of(id)).get(HEADER..)?.split_first_chunk()?;
            let next = Some(RowId::from_bytes(*next)).filter(|next| next.slot != 0);
            (!piece.is_empty()).then_some((header, next, piece))
        };
        read().ok_or_else(|| self.damaged(&format!("has lost its chunk at {id}")))
    }

    /// No value has more chunks, which keeps a damaged list from leading round in a circle.
    fn most_chunks(self) -> usize {
        self.len as usize / SMALLEST_PIECE + 2 * self.len.div_ceil(BLOCK as u32) as usize
    }
}

impl Heap {
    fn large(&self) -> Self {
        Self { table: self.table, file: self.file.large_values(), fillfactor: 100 }
    }
}

/// Appends one block in its stored form.
fn compress(block: &[u8], out: &mut Buffer) -> Result<()> {
    let start = out.len() + 4;
    out.resize(start + lz4_flex::block::get_maximum_output_size(block.len()), 0)?;
    // Saving less than an eighth is not worth decompressing on every read.
    let packed = lz4_flex::block::compress_into(block, &mut out[start..]).ok();
    let packed = packed.filter(|&len| len < block.len() - block.len() / 8);
    out.truncate(start + packed.unwrap_or(0));
    packed.map_or(block.len() as u32 | PLAIN, |len| len as u32).set(out, start - 4);
    if packed.is_none() { out.extend_from_slice(block) } else { Ok(()) }
}

/// Reads a value's chunks in order, and gives back its blocks.
struct Unpacker<'a> {
    access: &'a Access,
    heap: Heap,
    value: LargeValue,
    next: Option<RowId>,
    /// What has been read of the chunks and not yet unpacked.
    stored: Buffer,
}

impl<'a> Unpacker<'a> {
    fn new(access: &'a Access, heap: &Heap, value: LargeValue) -> Self {
        let stored = Buffer::new(access.account());
        Self { access, heap: heap.large(), value, next: Some(value.first), stored }
    }

    fn gather(&mut self, len: usize) -> Result<()> {
        while self.stored.len() < len {
            let id = self.next.ok_or_else(|| self.value.damaged("ends early"))?;
            let stored = self.stored.reserve(super::MAX_ROW)?;
            let page = self.access.read_heap(&self.heap, id.block)?;
            let (_, next, piece) = self.value.chunk(&page, id)?;
            stored.extend_from_slice(piece);
            self.next = next;
        }
        Ok(())
    }

    /// Fills `block`, which must be as long as the next one is.
    fn unpack(&mut self, block: &mut [u8]) -> Result<()> {
        self.access.waiter().poll()?;
        self.gather(4)?;
        let header = u32::get(&self.stored, 0);
        let end = 4 + block.len().min((header & !PLAIN) as usize);
        self.gather(end)?;
        if header == block.len() as u32 | PLAIN {
            block.copy_from_slice(&self.stored[4..end]);
        } else if lz4_flex::block::decompress_into(&self.stored[4..end], block).ok()
            != Some(block.len())
        {
            return Err(self.value.damaged("does not decompress"));
        }
        self.stored.drain(..end);
        Ok(())
    }
}

impl Access {
    /// The heap of a table's large values, if it ever had one.
    pub fn large_values(&self, heap: &Heap) -> Result<Option<Heap>> {
        let large = heap.large();
        match self.blocks(large.file) {
            Err(error) if error.state == SqlState::UNDEFINED_FILE => Ok(None),
            found => found.map(|_| Some(large)),
        }
    }

    /// Stores a value, which is not empty, for a row of `heap` that this command is about to write.
    pub fn store_large(
        &self,
        heap: &Heap,
        value: &[u8],
        snapshot: &Snapshot,
    ) -> Result<LargeValue> {
        let too_large = |_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "value too large");
        let (heap, len) = (heap.large(), value.len().try_into().map_err(too_large)?);
        self.pages(heap.file).files().get_or_create(heap.file, Fork::Main)?;
        let _compressor = self.account().charge(COMPRESSOR)?;
        let (maker, mut stored) = (self.txn().xid_for_write()?, Buffer::new(self.account()));
        let (mut blocks, mut ends) = (value.chunks(BLOCK), None);
        let mut written = 0;
        loop {
            self.waiter().poll()?;
            // A page's worth is kept in hand, so that only the last chunk is cut short.
            while stored.len() - written < super::MAX_ROW
                && let Some(block) = blocks.next()
            {
                stored.drain(..std::mem::take(&mut written));
                compress(block, &mut stored)?;
            }
            if written == stored.len() {
                let (first, _) = ends.ok_or_else(|| Error::internal("a large value is empty"))?;
                return Ok(LargeValue { first, maker, len });
            }
            let (id, taken) = self.add_chunk(&heap, &stored[written..], maker, snapshot)?;
            written += taken;
            match &mut ends {
                None => ends = Some((id, id)),
                Some((_, last)) => self.link_chunk(&heap, std::mem::replace(last, id), id)?,
            }
        }
    }

    /// Stores for a row of `to` a value of a row of `from`, as it is and a page at a time.
    pub(super) fn copy_large(
        &self,
        from: &Heap,
        to: &Heap,
        value: LargeValue,
        snapshot: &Snapshot,
    ) -> Result<LargeValue> {
        let (to, maker) = (to.large(), self.txn().xid_for_write()?);
        self.pages(to.file).files().get_or_create(to.file, Fork::Main)?;
        let (mut source, mut ends) = (Unpacker::new(self, from, value), None);
        loop {
            self.waiter().poll()?;
            while source.stored.len() < super::MAX_ROW && source.next.is_some() {
                source.gather(source.stored.len() + 1)?;
            }
            if let Some((first, _)) = ends.filter(|_| source.stored.is_empty()) {
                return Ok(LargeValue { first, maker, len: value.len });
            }
            let (id, taken) = self.add_chunk(&to, &source.stored, maker, snapshot)?;
            source.stored.drain(..taken);
            match &mut ends {
                None => ends = Some((id, id)),
                Some((_, last)) => self.link_chunk(&to, std::mem::replace(last, id), id)?,
            }
        }
    }

    /// Stores as much of `bytes` as fits on a page, and says where and how much.
    fn add_chunk(
        &self,
        heap: &Heap,
        bytes: &[u8],
        maker: Xid,
        snapshot: &Snapshot,
    ) -> Result<(RowId, usize)> {
        self.storage.log.check_room()?;
        self.expect_changes(heap.table)?;
        self.counter.change(heap.table, Changes { chunks_added: 1, ..Changes::NONE });
        let overhead = footprint(RowId::LEN);
        let wanted = overhead + bytes.len().min(SMALLEST_PIECE);
        let mut page = self.page_with_room(heap, wanted, Purpose::Insert)?;
        let (id, taken) = (next_id(&page), bytes.len().min(room(&page) - overhead));
        let header = Header::new(maker, snapshot.command(), id, 0);
        let mut edit = edit(&mut page);
        edit.put(index_of(id), &[&header.to_bytes(), &[0; RowId::LEN], &bytes[..taken]]);
        // Once pruned, the chunks of a failed transaction give their room back without a vacuum.
        expect_garbage(&mut edit, maker);
        self.log(Action::LargeValue, heap.table, &mut [&mut edit])?;
        Ok((id, taken))
    }

    fn link_chunk(&self, heap: &Heap, id: RowId, next: RowId) -> Result<()> {
        let mut page = self.pages(heap.file).write(heap.page(id.block))?;
        let mut edit = Edit::new(&mut page);
        edit.patch_item(index_of(id), HEADER, &next.to_bytes());
        self.log(Action::LargeValue, heap.table, &mut [&mut edit]).map(drop)
    }

    /// Appends a value of a row of `heap` to `out`, charging for all of it first.
    pub fn read_large(&self, heap: &Heap, value: LargeValue, out: &mut Buffer) -> Result<()> {
        let (start, mut unpacker) = (out.len(), Unpacker::new(self, heap, value));
        out.resize(start + value.len as usize, 0)?;
        out[start..].chunks_mut(BLOCK).try_for_each(|block| unpacker.unpack(block))
    }

    /// Shows a value of a row of `heap` a block at a time.
    pub fn visit_large(
        &self,
        heap: &Heap,
        value: LargeValue,
        visit: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut block, mut unpacker) =
            (Buffer::new(self.account()), Unpacker::new(self, heap, value));
        (0..value.len as usize).step_by(BLOCK).try_for_each(|start| {
            block.resize(BLOCK.min(value.len as usize - start), 0)?;
            unpacker.unpack(&mut block).and_then(|()| visit(&block))
        })
    }

    /// Whether a value of a row of `heap` is stored in fewer than `bytes`.
    pub fn is_stored_within(&self, heap: &Heap, value: LargeValue, bytes: usize) -> Result<bool> {
        let mut unpacker = Unpacker::new(self, heap, value);
        while unpacker.next.is_some() && unpacker.stored.len() < bytes {
            unpacker.gather(unpacker.stored.len() + 1)?;
        }
        Ok(unpacker.stored.len() < bytes)
    }

    /// Deletes a value of a row that this command has deleted, or updated to do without it.
    pub fn delete_large(&self, heap: &Heap, value: LargeValue, snapshot: &Snapshot) -> Result<()> {
        self.end_large(heap, value, self.txn().xid_for_write()?, snapshot)
    }

    pub(super) fn end_large(
        &self,
        heap: &Heap,
        value: LargeValue,
        xid: Xid,
        snapshot: &Snapshot,
    ) -> Result<()> {
        // Holding the row keeps everyone else from its values, so any earlier deleter aborted.
        self.change_chunks(heap, value, |edit, id, mut header| {
            header.set_holders(
                id,
                &[Member { xid, lock: RowLock::Update, changed: true }],
                self.txn(),
            )?;
            header.cmax = snapshot.command();
            edit.patch_item(index_of(id), XMAX, &header.to_bytes()[XMAX..]);
            expect_garbage(edit, xid);
            Ok(())
        })
    }

    /// Takes back a value that this command stored for a row that it then did not write.
    pub fn abandon_large(&self, heap: &Heap, value: LargeValue) -> Result<()> {
        self.change_chunks(heap, value, |edit, id, header| {
            edit.patch_item(
                index_of(id),
                FLAGS,
                &(header.flags | flag::XMIN_ABORTED).to_le_bytes(),
            );
            Ok(())
        })
    }

    fn change_chunks(
        &self,
        heap: &Heap,
        value: LargeValue,
        mut change: impl FnMut(&mut Edit<'_, '_>, RowId, Header) -> Result<()>,
    ) -> Result<()> {
        let (heap, mut next) = (heap.large(), Some(value.first));
        self.expect_changes(heap.table)?;
        for _ in 0..=value.most_chunks() {
            let Some(id) = next else { return Ok(()) };
            self.waiter().poll()?;
            self.storage.log.check_room()?;
            let mut page = self.pages(heap.file).write(heap.page(id.block))?;
            let (header, following, _) = value.chunk(&page, id)?;
            self.limit_mark(&heap, &mut page, Mark::None)?;
            self.counter.change(heap.table, Changes { chunks_deleted: 1, ..Changes::NONE });
            let mut edit = Edit::new(&mut page);
            change(&mut edit, id, header)?;
            self.log(Action::LargeValue, heap.table, &mut [&mut edit])?;
            next = following;
        }
        Err(value.damaged("has no end"))
    }

    /// Checks the pages of a table's large values, that each value which `values_of` finds in a
    /// current row is whole, and that no others take up room. Nobody may be writing the table.
    pub fn check_large_values(
        &self,
        heap: &Heap,
        values_of: &mut ValuesOf<'_>,
        report: &mut dyn FnMut(String),
    ) -> Result<()> {
        let mut sound = true;
        let mut report = |fault: String| {
            sound = false;
            report(fault);
        };
        let large = self.large_values(heap)?;
        if let Some(large) = &large {
            self.check_heap(large, &mut |fault| report(format!("large values: {fault}")))?;
        }
        let (mut rows, mut block, mut used) =
            (Survey::new(self, heap)?, Buffer::new(self.account()), 0);
        while rows.next_page(self)? {
            for (row, bytes, _) in rows.versions().filter(|(.., it)| it.fate == Fate::Live) {
                values_of(bytes, &mut |value| {
                    match self.verify_large(heap, value, &mut block) {
                        Ok(chunks) => used += chunks,
                        Err(error)
                            if [SqlState::DATA_CORRUPTED, SqlState::UNDEFINED_FILE]
                                .contains(&error.state) =>
                        {
                            report(format!("row {}: {error}", row.id));
                        }
                        Err(error) => return Err(error),
                    }
                    Ok(())
                })?;
            }
        }
        let Some(large) = large.filter(|_| sound) else { return Ok(()) };
        let mut live = 0;
        for block in (0..self.blocks(large.file)?).map(BlockNo) {
            let page = self.read_heap(&large, block)?;
            for header in (0..page.count()).filter_map(|index| Header::at(&*page, index)) {
                live += usize::from(header.fate(self.txn())? == Fate::Live);
            }
        }
        if live == used {
            Ok(())
        } else {
            Err(Error::corrupt(format!(
                "its rows use {used} chunks of large values, but there are {live}"
            )))
        }
    }

    /// Reads a value a block at a time, and counts its chunks, none of which may be deleted.
    fn verify_large(&self, heap: &Heap, value: LargeValue, block: &mut Buffer) -> Result<usize> {
        let mut unpacker = Unpacker::new(self, heap, value);
        for start in (0..value.len as usize).step_by(BLOCK) {
            block.resize(BLOCK.min(value.len as usize - start), 0)?;
            unpacker.unpack(block)?;
        }
        if unpacker.next.is_some() || !unpacker.stored.is_empty() {
            return Err(value.damaged("is longer than its row says"));
        }
        let (mut next, mut chunks) = (Some(value.first), 0);
        while let Some(id) = next {
            let page = self.read_heap(&unpacker.heap, id.block)?;
            let (header, following, _) = value.chunk(&page, id)?;
            if header.fate(self.txn())? != Fate::Live {
                return Err(value.damaged("has been deleted"));
            }
            (next, chunks) = (following, chunks + 1);
        }
        Ok(chunks)
    }
}

/// Shows each large value that a stored row refers to.
pub type ValuesOf<'a> =
    dyn FnMut(&[u8], &mut dyn FnMut(LargeValue) -> Result<()>) -> Result<()> + 'a;
