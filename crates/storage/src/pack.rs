//! Compressing the page images that vacuum logs, which are nearly all that it writes to the log.

use std::cell::Cell;

use lz4_flex::block;
use plimsoll_base::{Error, PAGE_SIZE, Result};
use plimsoll_buffer::Page;

/// Saving less than the rest of a page takes longer than writing it.
const LONGEST: usize = PAGE_SIZE / 3;
/// After a page that did not shrink so far, this many are not tried.
const RESPITE: u8 = 64;

#[derive(Default)]
pub(crate) struct Packer {
    respite: Cell<u8>,
}

impl Packer {
    /// Lends `page` as LZ4 if that is worth logging in place of an image of `len` bytes, and says so.
    #[inline(never)]
    pub(crate) fn pack(&self, page: &Page, len: usize, take: &mut dyn FnMut(&[u8])) -> bool {
        if len <= LONGEST || self.respite.replace(self.respite.get().saturating_sub(1)) > 0 {
            return false;
        }
        let mut packed = [0; PAGE_SIZE + PAGE_SIZE / 4];
        let len = block::compress_into(page, &mut packed).ok().filter(|&len| len <= LONGEST);
        match len {
            Some(len) => take(&packed[..len]),
            None => self.respite.set(RESPITE),
        }
        len.is_some()
    }
}

pub(crate) fn unpack(packed: &[u8], page: &mut Page) -> Result<()> {
    match block::decompress_into(packed, page) {
        Ok(PAGE_SIZE) => Ok(()),
        _ => Err(Error::corrupt("a page's image in the log does not decompress")),
    }
}
