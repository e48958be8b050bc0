//! What every page begins with.
//!
//! | bytes | field |
//! | --- | --- |
//! | 4 | checksum of the rest, mixed with the page's id so that a misplaced write shows |
//! | 1 | magic, `P` |
//! | 1 | format version |
//! | 8 | end of the last log record that changed the page |
//!
//! A page of zeroes has been allocated and never written.

use plimsoll_base::codec::{Field, checksum};
use plimsoll_base::{FORMAT_VERSION, Lsn, PAGE_SIZE, PageId};

pub type Page = [u8; PAGE_SIZE];

pub const HEADER: usize = 14;
const MARK: [u8; 2] = [b'P', FORMAT_VERSION];

#[inline]
pub fn page_lsn(page: &Page) -> Lsn {
    Lsn(u64::get(page, 6))
}

#[inline]
pub fn set_page_lsn(page: &mut Page, lsn: Lsn) {
    lsn.0.set(page, 6);
}

fn expected(page: &Page, id: PageId) -> u32 {
    checksum(&page[4..]) ^ (id.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

pub fn seal(page: &mut Page, id: PageId) {
    page[4..6].copy_from_slice(&MARK);
    expected(page, id).set(page, 0);
}

pub(crate) fn is_sound(page: &Page, id: PageId) -> bool {
    (page[4..6] == MARK && u32::get(page, 0) == expected(page, id)) || page == &[0; PAGE_SIZE]
}
