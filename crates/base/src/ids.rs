//! One type for each kind of number.

use std::{fmt, num::NonZeroU64};

use serde::{Deserialize, Serialize};

use crate::PAGE_SIZE;

/// A byte position in the redo log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lsn(pub u64);

impl Lsn {
    /// Before every record: the position of a page that was never logged.
    pub const ZERO: Self = Self(0);

    pub fn advanced(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }

    pub fn bytes_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

/// A transaction id: a number that never wraps, and one bit that says "subtransaction".
///
/// The bit is the lowest, so ids order by their numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid(NonZeroU64);

impl Xid {
    /// The number of the first transaction. Lower ones are reserved, as in PostgreSQL.
    pub const FIRST_NUMBER: u64 = 3;

    #[inline]
    pub fn top(number: u64) -> Self {
        Self::from_bits(number << 1).expect("transaction numbers start above zero")
    }

    #[inline]
    pub fn sub(number: u64) -> Self {
        Self(NonZeroU64::MIN | (number << 1))
    }

    /// The number that users see.
    #[inline]
    pub fn number(self) -> u64 {
        self.0.get() >> 1
    }

    #[inline]
    pub fn is_sub(self) -> bool {
        self.0.get() & 1 == 1
    }

    /// The stored form, never zero.
    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }
}

impl fmt::Debug for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.number(), if self.is_sub() { "s" } else { "" })
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}

/// Names an immutable set of transactions that hold one row. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MultiXactId(pub u64);

/// Counts the writing commands of one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId(pub u32);

/// Names an object in the catalog for as long as it exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Oid(pub u32);

impl Oid {
    /// No object.
    pub const NONE: Self = Self(0);
    /// Ids from here on belong to users' objects.
    pub const FIRST_USER: Self = Self(16384);
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a connection to clients: the `pid` of PostgreSQL's functions and views.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub i32);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names the pages of one table or index. TRUNCATE gives a table a new one. Never zero or reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub u32);

impl FileId {
    /// The largest that fits in a packed [`PageId`], beside the three bits below.
    pub const MAX: Self = Self(Self::UNLOGGED - 1);
    const UNLOGGED: u32 = 1 << 27;
    const LARGE_VALUES: u32 = 1 << 28;
    const TEMPORARY: u32 = 1 << 29;

    /// The file that holds the large values of the table in this one.
    pub fn large_values(self) -> Self {
        Self(self.0 | Self::LARGE_VALUES)
    }

    /// The file of the table that this one belongs to, which is usually itself.
    #[inline]
    pub fn owner(self) -> Self {
        Self(self.0 & !Self::LARGE_VALUES)
    }

    /// The same number, for a file that lives in one session's private buffers.
    pub fn temporary(self) -> Self {
        Self(self.0 | Self::TEMPORARY)
    }

    #[inline]
    pub fn is_temporary(self) -> bool {
        self.0 & Self::TEMPORARY != 0
    }

    /// The same number, for a shared file whose changes are not logged.
    pub fn unlogged(self) -> Self {
        Self(self.0 | Self::UNLOGGED)
    }

    #[inline]
    pub fn is_unlogged(self) -> bool {
        self.0 & Self::UNLOGGED != 0
    }

    /// Whether it is neither temporary nor unlogged.
    #[inline]
    pub fn is_logged(self) -> bool {
        self.0 & (Self::TEMPORARY | Self::UNLOGGED) == 0
    }

    /// The same number, for a file that is as temporary or as unlogged as `other`.
    pub fn like(self, other: Self) -> Self {
        Self(self.0 | other.0 & (Self::TEMPORARY | Self::UNLOGGED))
    }

    #[inline]
    pub fn page(self, block: BlockNo) -> PageId {
        PageId { file: self, fork: Fork::Main, block }
    }
}

/// One of the page sequences that share a [`FileId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fork {
    Main,
    FreeSpace,
    Visibility,
}

impl Fork {
    pub const ALL: [Self; 3] = [Self::Main, Self::FreeSpace, Self::Visibility];
}

/// A page's place in its fork.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockNo(pub u32);

impl BlockNo {
    pub fn byte_offset(self) -> u64 {
        u64::from(self.0) * PAGE_SIZE as u64
    }
}

impl fmt::Display for BlockNo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageId {
    pub file: FileId,
    pub fork: Fork,
    pub block: BlockNo,
}

impl PageId {
    /// One word that orders as the id does, and is never zero.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.file.0) << 34 | (self.fork as u64) << 32 | u64::from(self.block.0)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        let fork = *Fork::ALL.get((bits >> 32 & 3) as usize)?;
        let file = FileId((bits >> 34) as u32);
        (file.0 != 0).then_some(Self { file, fork, block: BlockNo(bits as u32) })
    }
}

/// The address of a row version: `ctid`. Slots count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    pub block: BlockNo,
    pub slot: u16,
}

impl RowId {
    pub const LEN: usize = 6;

    /// One word that orders as the address does: the value of a `tid`.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.block.0) << 16 | u64::from(self.slot)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { block: BlockNo((bits >> 16) as u32), slot: bits as u16 }
    }

    /// Bytes that order as the address does.
    #[inline]
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        let [_, _, bytes @ ..] = self.to_bits().to_be_bytes();
        bytes
    }

    #[inline]
    pub fn from_bytes([a, b, c, d, e, f]: [u8; Self::LEN]) -> Self {
        Self::from_bits(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({},{})", self.block, self.slot)
    }
}
