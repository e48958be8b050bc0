//! The one door to the time.

use std::time::{SystemTime, UNIX_EPOCH};

pub use std::time::{Duration, Instant};

/// Microseconds from the Unix epoch to 2000-01-01, where stored timestamps count from.
pub const UNIX_TO_STORED_MICROS: i64 = 946_684_800_000_000;

/// The wall clock, as a `timestamptz` value.
pub fn timestamp() -> i64 {
    #[cfg(feature = "simulation")]
    if let Some(actor) = crate::sync::simulation::actor() {
        const TWENTY_YEARS: i64 = 20 * 365 * 86_400_000_000;
        return TWENTY_YEARS + actor.elapsed().as_micros() as i64;
    }
    let since_unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_unix.as_micros() as i64 - UNIX_TO_STORED_MICROS
}

/// The monotonic clock, for deadlines.
pub fn now() -> Instant {
    #[cfg(feature = "simulation")]
    if let Some(actor) = crate::sync::simulation::actor() {
        return actor.now();
    }
    Instant::now()
}

/// [`timestamp`] to within a few milliseconds, and never later, at a fraction of the cost.
#[inline]
pub fn coarse_timestamp() -> i64 {
    #[cfg(all(target_os = "linux", not(feature = "simulation")))]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
        time.tv_sec * 1_000_000 + time.tv_nsec / 1_000 - UNIX_TO_STORED_MICROS
    }
    #[cfg(any(not(target_os = "linux"), feature = "simulation"))]
    timestamp()
}
