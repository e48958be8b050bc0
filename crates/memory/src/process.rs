//! What the operating system says of this process, for a server that has it to itself.

#![allow(unsafe_code)]

use std::fs;

use crate::{KB, MB};

/// The smallest limit that a database accepts.
pub const MINIMUM_LIMIT: usize = 32 * MB;

/// Sets the system allocator up so that freed memory leaves the process. Only a binary calls this:
/// a library uses its host's allocator as it is.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointers and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
        // Setting either threshold also stops the allocator from raising it by itself.
        libc::mallopt(libc::M_MMAP_THRESHOLD, (128 * KB) as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, (256 * KB) as i32);
    }
}

/// Returns the allocator's free pages to the system.
pub fn trim_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes no pointers and is thread-safe.
    unsafe {
        libc::malloc_trim(0);
    }
}

fn kilobytes_field(path: &str, field: &str) -> Option<usize> {
    let text = fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(field))?;
    Some(value.split_whitespace().next()?.parse::<usize>().ok()? * KB)
}

/// Resident bytes that are not backed by a file: heap, stacks and mapped regions.
pub fn anonymous_resident() -> Option<usize> {
    kilobytes_field("/proc/self/status", "RssAnon:")
}

/// The most that the program's and its libraries' files can add to the resident size.
pub fn code_size() -> Option<usize> {
    let size = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let readable = fields.next()?.starts_with('r');
        let is_file = fields.nth(3)?.starts_with('/');
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        (readable && is_file).then_some(address(end)? - address(start)?)
    };
    Some(fs::read_to_string("/proc/self/maps").ok()?.lines().filter_map(size).sum())
}

/// Whether the kernel gives huge pages to a mapping that asks for them.
pub fn has_huge_pages() -> bool {
    let policy = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    policy.is_ok_and(|policy| !policy.contains("[never]"))
}

/// The limit when none is given: a quarter of the machine's memory, in whole megabytes.
pub fn default_limit() -> usize {
    // SAFETY: `sysconf` takes no pointers.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    let total = usize::try_from(pages).unwrap_or(0).saturating_mul(rustix::param::page_size());
    (total / 4 / MB * MB).max(MINIMUM_LIMIT)
}
