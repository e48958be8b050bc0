//! Sizes as people read them.

use std::fmt;

pub const KB: usize = 1024;
pub const MB: usize = 1024 * KB;

/// Shows a count of bytes in the largest unit that keeps two digits.
#[derive(Clone, Copy, Debug)]
pub struct ByteSize(pub usize);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes < 10 * KB => write!(f, "{bytes} bytes"),
            bytes if bytes < 10 * MB => write!(f, "{} kB", bytes.div_ceil(KB)),
            bytes => write!(f, "{} MB", bytes.div_ceil(MB)),
        }
    }
}
