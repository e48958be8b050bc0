//! The parent module's locks and threads, as they are outside tests.

pub use std::thread::{JoinHandle, yield_now};

pub use parking_lot::{Condvar, Mutex, RwLock};

/// A place where the order of threads matters, though no lock is taken.
#[inline(always)]
pub fn interleave() {}

pub(super) fn start<T: Send + 'static>(
    builder: std::thread::Builder,
    _name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<JoinHandle<T>> {
    builder.spawn(work)
}
