//! Type modifiers.

use serde::{Deserialize, Serialize};

/// A length, precision or scale, packed as in PostgreSQL's `atttypmod`. An array's applies to
/// its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Typmod(pub i32);

impl Typmod {
    pub const NONE: Self = Self(-1);

    #[inline]
    pub fn is_none(self) -> bool {
        self.0 < 0
    }

    /// The modifier of `char(characters)` and `varchar(characters)`.
    pub const fn of_length(characters: i32) -> Self {
        Self(characters + 4)
    }

    /// The characters that a `char` or `varchar` may hold.
    #[inline]
    pub fn length(self) -> Option<usize> {
        (self.0 >= 4).then(|| (self.0 - 4) as usize)
    }

    /// The precision and scale of a `numeric`.
    pub fn precision_and_scale(self) -> Option<(i32, i32)> {
        let packed = self.length()? as i32;
        Some((packed >> 16, ((packed & 0x7ff) ^ 1024) - 1024))
    }
}

impl Default for Typmod {
    fn default() -> Self {
        Self::NONE
    }
}
