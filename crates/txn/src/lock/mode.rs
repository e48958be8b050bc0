//! The eight lock modes, and which conflict.

/// PostgreSQL's table lock modes, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

impl LockMode {
    pub const ALL: [Self; 8] = [
        Self::AccessShare,
        Self::RowShare,
        Self::RowExclusive,
        Self::ShareUpdateExclusive,
        Self::Share,
        Self::ShareRowExclusive,
        Self::Exclusive,
        Self::AccessExclusive,
    ];

    /// The name in `pg_locks` and in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::AccessShare => "AccessShareLock",
            Self::RowShare => "RowShareLock",
            Self::RowExclusive => "RowExclusiveLock",
            Self::ShareUpdateExclusive => "ShareUpdateExclusiveLock",
            Self::Share => "ShareLock",
            Self::ShareRowExclusive => "ShareRowExclusiveLock",
            Self::Exclusive => "ExclusiveLock",
            Self::AccessExclusive => "AccessExclusiveLock",
        }
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        ModeSet::of(other).blocks(self)
    }

    /// Bit 0, the rightmost, is `AccessShare`.
    fn conflicts(self) -> u8 {
        match self {
            Self::AccessShare => 0b1000_0000,
            Self::RowShare => 0b1100_0000,
            Self::RowExclusive => 0b1111_0000,
            Self::ShareUpdateExclusive => 0b1111_1000,
            Self::Share => 0b1110_1100,
            Self::ShareRowExclusive => 0b1111_1100,
            Self::Exclusive => 0b1111_1110,
            Self::AccessExclusive => 0b1111_1111,
        }
    }

    /// The modes that queries and row changes take.
    #[inline]
    pub(super) fn is_weak(self) -> bool {
        self <= Self::RowExclusive
    }

    /// The modes that conflict with a weak one.
    #[inline]
    pub(super) fn is_strong(self) -> bool {
        self >= Self::Share
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct ModeSet(u8);

impl ModeSet {
    pub fn of(mode: LockMode) -> Self {
        Self(1 << mode as u8)
    }

    pub fn insert(&mut self, mode: LockMode) {
        self.0 |= Self::of(mode).0;
    }

    /// Says whether `mode` was in the set.
    pub fn remove(&mut self, mode: LockMode) -> bool {
        let before = *self;
        self.0 &= !Self::of(mode).0;
        *self != before
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn blocks(self, mode: LockMode) -> bool {
        self.0 & mode.conflicts() != 0
    }

    pub fn iter(self) -> impl Iterator<Item = LockMode> {
        LockMode::ALL.into_iter().filter(move |&mode| self.0 & Self::of(mode).0 != 0)
    }
}
