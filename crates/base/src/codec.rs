//! Little-endian fields in byte strings, and the checksum that guards them.

use crate::{Error, Result};

/// CRC-32C of `bytes`.
#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// A fixed-width field.
pub trait Field: Copy {
    const LEN: usize;
    /// Reads the field at `offset`, which must be in bounds.
    fn get(bytes: &[u8], offset: usize) -> Self;
    /// Overwrites the field at `offset`, which must be in bounds.
    fn set(self, bytes: &mut [u8], offset: usize);
    fn append_to(self, out: &mut Vec<u8>);
}

macro_rules! integer_fields {
    ($($int:ty),*) => {$(
        impl Field for $int {
            const LEN: usize = size_of::<$int>();

            #[inline(always)]
            fn get(bytes: &[u8], offset: usize) -> Self {
                let mut field = [0; size_of::<$int>()];
                field.copy_from_slice(&bytes[offset..offset + Self::LEN]);
                Self::from_le_bytes(field)
            }

            #[inline(always)]
            fn set(self, bytes: &mut [u8], offset: usize) {
                bytes[offset..offset + Self::LEN].copy_from_slice(&self.to_le_bytes());
            }

            #[inline(always)]
            fn append_to(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
integer_fields!(u8, u16, u32, u64, i16, i32, i64);

/// Takes fields off the front of stored bytes. Running out is corruption, not a panic.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let (head, rest) = self
            .0
            .split_at_checked(len)
            .ok_or_else(|| Error::corrupt("a stored record is cut short"))?;
        self.0 = rest;
        Ok(head)
    }

    #[inline]
    pub fn field<T: Field>(&mut self) -> Result<T> {
        Ok(T::get(self.take(T::LEN)?, 0))
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
