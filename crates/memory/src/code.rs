//! The program's own code, which counts in its resident size once it has run.
//!
//! Under most limits all of it is charged. Under a small one that would leave too little, so a part
//! is charged, and the pages are dropped well before they fill it. The kernel still caches the
//! files, and maps a page again when it is next used.

#![allow(unsafe_code)]

use std::fs;
use std::ops::Range;

/// The files that were mapped into the process when it was surveyed.
#[derive(Default)]
pub struct Code {
    size: usize,
    /// Read-only mappings in which no page differs from its file.
    unchanged: Vec<Range<usize>>,
}

/// The addresses of a readable mapping of a file, and whether it is writable.
fn file_mapping(line: &str) -> Option<(Range<usize>, bool)> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let access = fields.next()?;
    let address = |hex| usize::from_str_radix(hex, 16).ok();
    (access.starts_with('r') && fields.nth(3)?.starts_with('/'))
        .then_some((address(start)?..address(end)?, access.contains('w')))
}

impl Code {
    /// Only a binary calls this, at its start: what it was started with stays mapped for good.
    pub fn survey() -> Self {
        let (mut code, mut read_only) = (Self::default(), None);
        for line in fs::read_to_string("/proc/self/smaps").unwrap_or_default().lines() {
            if let Some((range, is_writable)) = file_mapping(line) {
                code.size += range.len();
                read_only = (!is_writable).then_some(range);
            } else if let Some(changed) = line.strip_prefix("Anonymous:") {
                code.unchanged.extend(read_only.take().filter(|_| changed.trim() == "0 kB"));
            }
        }
        code
    }

    /// What to charge for it under `limit`.
    pub fn allowance(&self, limit: usize) -> usize {
        (limit / 3).clamp(self.size / 2, self.size)
    }

    /// Whether `resident` bytes of it are too near to what is charged under `limit`.
    pub fn should_shed(&self, resident: usize, limit: usize) -> bool {
        let allowance = self.allowance(limit);
        allowance < self.size && resident + self.size / 5 > allowance
    }

    /// Takes it out of the resident size.
    pub fn shed(&self) {
        #[cfg(target_os = "linux")]
        for range in &self.unchanged {
            let start = std::ptr::without_provenance_mut(range.start);
            // SAFETY: the mapping is read-only and equals its file, so every page reads the same
            // when it is mapped again.
            unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
        }
    }
}
