//! The one recipe for a logged change, and its replay.
//!
//! 1. Latch the pages exclusively, and do everything that can fail.
//! 2. Change each through an [`Edit`], which dirties it and notes the steps.
//! 3. Give the edits to [`Access::log`], which appends one record and stamps the pages.
//!
//! A page's first record after a checkpoint holds its image instead of the steps. Recovery starts
//! at a checkpoint, so it never builds on a page that it read from the disk, torn or not.
//!
//! A record is its action (1 byte), a count of pages (1), the table or index (4) and the top-level
//! transaction (8). Each page then has its id (8) and either the length of its steps (2) and the
//! steps, or `IMAGE` (2) and the bounds of the hole left out of it (2 and 2). The images follow,
//! from a word boundary. An image of vacuum's may instead be `PACKED` (2), a length (2) and that much
//! LZ4 of the whole page.

use plimsoll_base::codec::{Field, Reader};
use plimsoll_base::{Error, Fork, Lsn, Oid, PAGE_SIZE, PageId, Result};
use plimsoll_buffer::{Page, PoolSession, WritePage, page_lsn, set_page_lsn};
use plimsoll_txn::FIRST_FOREIGN_KIND;
use plimsoll_wal::Record;
use smallvec::SmallVec;

use crate::access::Access;
use crate::heap::recover_room;
use crate::pack::unpack;
use crate::page::{self, Kind, Slotted, State};
use crate::shape;
use crate::slots::{Bulk, SlotSet};

/// What a record is for. Replay tells only `CreateFile` from the rest; decoding needs the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Action {
    /// Has no pages, and the file's id in the table's place.
    CreateFile = FIRST_FOREIGN_KIND,
    Insert,
    Update,
    Delete,
    Lock,
    Abandon,
    Prune,
    Index,
    Sequence,
    LargeValue,
}

const IMAGE: u16 = u16::MAX;
const PACKED: u16 = IMAGE - 1;

/// A step is its code (1 byte), two arguments (2 each), and bytes with their length (2).
mod step {
    pub(super) const INIT: u8 = 0;
    pub(super) const INSERT: u8 = 1;
    pub(super) const REMOVE: u8 = 2;
    pub(super) const PUT: u8 = 3;
    pub(super) const PATCH_ITEM: u8 = 4;
    pub(super) const PATCH_HEADER: u8 = 5;
    pub(super) const BULK: u8 = 6;
    /// And the three codes after it, one for each state.
    pub(super) const RETIRE: u8 = 8;
}

#[inline(always)]
fn apply(bytes: &mut Page, code: u8, first: usize, second: usize, parts: &[&[u8]]) {
    let mut patch = |start: usize| bytes[start..start + parts[0].len()].copy_from_slice(parts[0]);
    match code {
        step::PATCH_HEADER => patch(first),
        step::PATCH_ITEM => {
            let start = bytes.slot(first).offset + second;
            bytes[start..start + parts[0].len()].copy_from_slice(parts[0]);
        }
        step::INIT => page::init(bytes, first as u8),
        step::INSERT => page::insert(bytes, first, parts),
        step::REMOVE => page::remove(bytes, first),
        step::PUT => page::put(bytes, first, parts),
        step::BULK => Bulk::apply(bytes, first, second, parts[0]),
        _ => page::retire(bytes, first, State::ALL[usize::from(code & 3)], second),
    }
}

/// Changes to one latched page that have yet to be logged.
pub(crate) struct Edit<'p, 's> {
    page: &'p mut WritePage<'s>,
    /// No longer than the page and a few bytes for each slot.
    steps: SmallVec<[u8; 256]>,
    /// The record must hold the page's image, so the steps are not noted.
    whole: bool,
    /// Nobody waits for this change, so its image is worth the time to compress.
    pub(crate) packs: bool,
}

impl<'p, 's> Edit<'p, 's> {
    #[inline]
    pub(crate) fn new(page: &'p mut WritePage<'s>) -> Self {
        Self { page, steps: SmallVec::new(), whole: false, packs: false }
    }

    /// For so many steps that the page's image is about as short, and quicker to make.
    pub(crate) fn as_image(page: &'p mut WritePage<'s>) -> Self {
        Self { whole: true, ..Self::new(page) }
    }

    /// Empties the page first.
    pub(crate) fn afresh(page: &'p mut WritePage<'s>, kind: Kind) -> Self {
        let mut edit = Self::as_image(page);
        edit.step(step::INIT, kind as usize, 0, &[]);
        edit
    }

    /// Replaces the page by `contents`.
    pub(crate) fn overwrite(page: &'p mut WritePage<'s>, contents: &Page) -> Self {
        // The position only ever rises, so that a scan can tell that the page has changed.
        let lsn = page_lsn(page);
        *page.change() = *contents;
        set_page_lsn(page.change(), lsn);
        Self::as_image(page)
    }

    #[inline(always)]
    fn step(&mut self, code: u8, first: usize, second: usize, parts: &[&[u8]]) {
        apply(self.page.change(), code, first, second, parts);
        if !self.whole {
            let len: usize = parts.iter().map(|part| part.len()).sum();
            let [[a, b], [c, d], [e, f]] =
                [first, second, len].map(|field| (field as u16).to_le_bytes());
            self.steps.extend_from_slice(&[code, a, b, c, d, e, f]);
            parts.iter().for_each(|part| self.steps.extend_from_slice(part));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.whole && self.steps.is_empty()
    }

    #[inline(always)]
    pub(crate) fn insert(&mut self, index: usize, parts: &[&[u8]]) {
        self.step(step::INSERT, index, 0, parts);
    }

    pub(crate) fn remove(&mut self, index: usize) {
        self.step(step::REMOVE, index, 0, &[]);
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, index: usize, parts: &[&[u8]]) {
        self.step(step::PUT, index, 0, parts);
    }

    pub(crate) fn patch_item(&mut self, index: usize, offset: usize, bytes: &[u8]) {
        self.step(step::PATCH_ITEM, index, offset, &[bytes]);
    }

    pub(crate) fn patch_header(&mut self, offset: usize, bytes: &[u8]) {
        self.step(step::PATCH_HEADER, offset, 0, &[bytes]);
    }

    pub(crate) fn bulk(&mut self, bulk: Bulk, slots: &SlotSet) {
        if !slots.is_empty() || bulk == Bulk::Compact {
            let (first, second) = bulk.arguments();
            slots.with_bitmap(|bitmap| self.step(step::BULK, first, second, &[bitmap]));
        }
    }

    pub(crate) fn retire(&mut self, index: usize, state: State, redirect: usize) {
        self.step(step::RETIRE + state as u8, index, redirect, &[]);
    }
}

impl Slotted for Edit<'_, '_> {
    #[inline]
    fn page(&self) -> &Page {
        self.page
    }
}

impl Access {
    /// Logs `edits` as one atomic change. Fails only in a database that has stopped.
    pub(crate) fn log(
        &self,
        action: Action,
        relation: Oid,
        edits: &mut [&mut Edit<'_, '_>],
    ) -> Result<Lsn> {
        if edits.first().is_some_and(|edit| !edit.page.id().file.is_logged()) {
            // The position still serves to tell that a page has changed.
            for page in edits.iter_mut().map(|edit| edit.page.change()) {
                set_page_lsn(page, page_lsn(page).advanced(1));
            }
            return self.storage.note_unlogged(edits[0].page.id().file).map(|()| Lsn::ZERO);
        }
        let log = &self.storage.log;
        let mut start = [action as u8, edits.len() as u8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        relation.0.set(&mut start, 2);
        self.txn().top_xid_if_assigned().map_or(0, |top| top.number()).set(&mut start, 6);
        let end = loop {
            let floor = log.image_floor();
            let mut head = SmallVec::<[u8; 512]>::new();
            let mut parts = SmallVec::<[&[u8]; 9]>::new();
            head.extend_from_slice(&start);
            parts.push(&[]);
            for edit in edits.iter() {
                head.extend_from_slice(&edit.page.id().to_bits().to_le_bytes());
                if edit.whole || floor.needs_image(page_lsn(edit.page)) {
                    let lower = edit.hole().start.next_multiple_of(8);
                    let upper = (edit.hole().end / 8 * 8).max(lower);
                    let add_packed = &mut |packed: &[u8]| {
                        head.extend(
                            [PACKED, packed.len() as u16].into_iter().flat_map(u16::to_le_bytes),
                        );
                        head.extend_from_slice(packed);
                    };
                    if edit.packs
                        && self.packer.pack(edit.page, lower + PAGE_SIZE - upper, add_packed)
                    {
                        continue;
                    }
                    head.extend(
                        [IMAGE, lower as u16, upper as u16].into_iter().flat_map(u16::to_le_bytes),
                    );
                    parts.extend([&edit.page[..lower], &edit.page[upper..]]);
                } else {
                    head.extend_from_slice(&(edit.steps.len() as u16).to_le_bytes());
                    head.extend_from_slice(&edit.steps);
                }
            }
            parts[0] = &head;
            if let Some(end) = log.append_under(floor, &parts)? {
                let len: usize = parts.iter().map(|part| part.len()).sum();
                self.logged.update(|[records, bytes]| [records + 1, bytes + len as u64]);
                break end;
            }
        };
        edits.iter_mut().for_each(|edit| set_page_lsn(edit.page.change(), end));
        Ok(end)
    }
}

/// Repeats a change that [`Access::log`] recorded.
pub(crate) fn redo(pages: &PoolSession, record: &Record<'_>) -> Result<()> {
    let files = pages.pool().files();
    let mut head = Reader::new(record.body);
    let (action, count, relation) =
        (head.field::<u8>()?, head.field::<u8>()?, head.field::<u32>()?);
    head.field::<u64>()?;
    if action == Action::CreateFile as u8 {
        return files.get_or_create(plimsoll_base::FileId(relation), Fork::Main).map(drop);
    }
    let mut imaged = SmallVec::<[(PageId, usize, usize); 4]>::new();
    for _ in 0..count {
        let id = PageId::from_bits(head.field()?)
            .ok_or_else(|| Error::corrupt("a log record names no page"))?;
        match head.field::<u16>()? {
            IMAGE => imaged.push((id, head.field::<u16>()?.into(), head.field::<u16>()?.into())),
            PACKED => {
                let len = head.field::<u16>()?;
                let mut page = page_to_replace(pages, id)?;
                unpack(head.take(len.into())?, page.change())?;
                set_page_lsn(page.change(), record.end);
                check_shape(&page, record.end)?;
                recover_room(pages, &page)?;
            }
            len => {
                let mut page = pages.write(id)?;
                redo_steps(&mut page, Reader::new(head.take(len.into())?), record.end)?;
                recover_room(pages, &page)?;
            }
        }
    }
    let head_len = record.body.len() - head.rest().len();
    let mut images =
        Reader::new(record.body.get(head_len.next_multiple_of(8)..).unwrap_or_default());
    for (id, lower, upper) in imaged {
        if lower > upper {
            return Err(impossible(record.end));
        }
        let (front, back) = (images.take(lower)?, images.take(PAGE_SIZE.wrapping_sub(upper))?);
        let mut page = page_to_replace(pages, id)?;
        page.change()[..lower].copy_from_slice(front);
        page.change()[upper..].copy_from_slice(back);
        set_page_lsn(page.change(), record.end);
        check_shape(&page, record.end)?;
        recover_room(pages, &page)?;
    }
    Ok(())
}

fn impossible(end: Lsn) -> Error {
    Error::corrupt(format!("the log record that ends at {end} describes an impossible change"))
        .hint("Restore the database from a back-up.")
}

fn check_shape(page: &WritePage<'_>, end: Lsn) -> Result<()> {
    if shape::is_well_formed(page, page.id().fork) { Ok(()) } else { Err(impossible(end)) }
}

/// Whether a step from the log stays within its page, and leaves slots and items in their places.
fn is_possible(page: &Page, code: u8, first: usize, second: usize, bytes: &[u8]) -> bool {
    let has_room = |slots| page.free() >= bytes.len() + slots * page::SLOT;
    let is_heap = page.is_a(Kind::Heap);
    match code {
        step::INIT => true,
        step::PATCH_HEADER => first + bytes.len() <= PAGE_SIZE,
        _ if page.is_blank() => false,
        step::PATCH_ITEM => !bytes.is_empty() && second + bytes.len() <= page.slot(first).len,
        step::INSERT => !is_heap && first <= page.count() && has_room(1),
        step::REMOVE => !is_heap && first < page.count(),
        step::PUT => {
            is_heap && first == page::vacant_slot(page) && has_room((first == page.count()).into())
        }
        step::BULK => Bulk::is_possible(page, first, bytes),
        _ => code & !3 == step::RETIRE && is_heap && page.slot(first).state != State::Unused,
    }
}

fn page_to_replace(pages: &PoolSession, id: PageId) -> Result<WritePage<'_>> {
    // The file may have been dropped since. Then this makes an orphan, and it is removed again.
    pages.files().get_or_create(id.file, id.fork)?.extend_to(id.block)?;
    pages.write_unread(id)
}

fn redo_steps(page: &mut WritePage<'_>, mut steps: Reader<'_>, end: Lsn) -> Result<()> {
    // Steps follow an image. Without one, this may be a map's page far beyond the end of its file.
    if page_lsn(page) == Lsn::ZERO {
        return Err(impossible(end));
    }
    while !steps.is_empty() {
        let (code, first, second) = (steps.field()?, steps.field::<u16>()?, steps.field::<u16>()?);
        let len = steps.field::<u16>()?;
        let (first, second, bytes) = (first.into(), second.into(), steps.take(len.into())?);
        let may_step = page.id().fork == Fork::Main || code == step::PATCH_HEADER;
        if !may_step || !is_possible(page, code, first, second, bytes) {
            return Err(impossible(end));
        }
        apply(page.change(), code, first, second, &[bytes]);
        let is_own_field =
            matches!((first, bytes.len()), (page::FLAGS, 1) | (page::LARGE_FIELD, ..=8));
        if code == step::INIT || (code == step::PATCH_HEADER && !is_own_field) {
            check_shape(page, end)?;
        }
    }
    set_page_lsn(page.change(), end);
    Ok(())
}
