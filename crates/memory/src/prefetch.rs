//! Telling the processor what will be read soon, so that its cache misses overlap.

#![allow(unsafe_code)]

const LINE: usize = 64;

/// Starts loading `len` bytes at `start`. They need not be readable, or even mapped.
#[inline]
pub fn prefetch_at(start: *const u8, len: usize) {
    let lead = start.addr() % LINE;
    for offset in (0..lead + len).step_by(LINE) {
        let line = start.wrapping_add(offset).wrapping_sub(lead);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has this instruction, which reads nothing and cannot fault.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(line.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: the instruction reads nothing and cannot fault.
        unsafe {
            std::arch::asm!("prfm pldl2keep, [{0}]", in(reg) line, options(nostack, readonly));
        }
        _ = line;
    }
}

/// Starts loading up to `len` bytes of `bytes`, from `start` on.
#[inline]
pub fn prefetch(bytes: &[u8], start: usize, len: usize) {
    prefetch_at(bytes.as_ptr().wrapping_add(start), len.min(bytes.len().saturating_sub(start)));
}
