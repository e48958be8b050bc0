//! Counters that do not roll back: one page, with the last value and whether it was handed out.

use plimsoll_base::codec::Field;
use plimsoll_base::{BlockNo, Error, FileId, Fork, Oid, Result};
use plimsoll_buffer::{Page, WritePage};

use crate::access::Access;
use crate::edit::{Action, Edit};
use crate::page::{Kind, Slotted};

#[derive(Clone, Copy, Debug)]
pub struct Sequence {
    pub file: FileId,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cycle: bool,
}

const BLOCK: BlockNo = BlockNo(0);

fn encode(value: i64, called: bool) -> [u8; 9] {
    let mut item = [called.into(); 9];
    value.set(&mut item, 0);
    item
}

fn decode(page: &Page, file: FileId) -> Result<(i64, bool)> {
    if !page.is_a(Kind::Sequence) {
        return Err(Error::corrupt(format!("file {} does not hold a sequence", file.0)));
    }
    Ok((i64::get(page.item(0), 0), page.item(0)[8] != 0))
}

impl Access {
    pub fn create_sequence(&self, start: i64) -> Result<FileId> {
        self.start_sequence(self.create_file(false)?, start)
    }

    /// The same, for one that does not survive a crash.
    pub fn create_unlogged_sequence(&self, start: i64) -> Result<FileId> {
        self.start_sequence(self.create_unlogged_heap()?, start)
    }

    fn start_sequence(&self, file: FileId, start: i64) -> Result<FileId> {
        self.pages(file).files().get(file, Fork::Main)?.extend_to(BLOCK)?;
        let mut page = self.pages(file).write_unread(file.page(BLOCK))?;
        let mut edit = Edit::afresh(&mut page, Kind::Sequence);
        edit.insert(0, &[&encode(start, false)]);
        self.txn().note_write(self.log(Action::Sequence, Oid::NONE, &mut [&mut edit])?);
        Ok(file)
    }

    /// Hands out the next value, or `None` if the sequence has reached its end.
    pub fn next_value(&self, sequence: &Sequence) -> Result<Option<i64>> {
        let Sequence { file, increment, min, max, cycle } = *sequence;
        self.storage.log.check_room()?;
        let mut page = self.pages(file).write(file.page(BLOCK))?;
        let next = match decode(&page, file)? {
            (first, false) => Some(first),
            (last, true) => (last.checked_add(increment))
                .filter(|next| (min..=max).contains(next))
                .or(cycle.then_some(if increment > 0 { min } else { max })),
        };
        next.map(|next| self.store_value(&mut page, next, true).map(|()| next)).transpose()
    }

    /// Sets the last value if it was `called` for, and otherwise the next.
    pub fn set_value(&self, file: FileId, value: i64, called: bool) -> Result<()> {
        self.storage.log.check_room()?;
        let mut page = self.pages(file).write(file.page(BLOCK))?;
        decode(&page, file)?;
        self.store_value(&mut page, value, called)
    }

    pub fn read_value(&self, file: FileId) -> Result<(i64, bool)> {
        decode(&*self.pages(file).read(file.page(BLOCK))?, file)
    }

    fn store_value(&self, page: &mut WritePage<'_>, value: i64, called: bool) -> Result<()> {
        let mut edit = Edit::new(page);
        edit.patch_item(0, 0, &encode(value, called));
        self.txn().note_write(self.log(Action::Sequence, Oid::NONE, &mut [&mut edit])?);
        Ok(())
    }
}
