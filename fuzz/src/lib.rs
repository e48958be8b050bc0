//! Feeds arbitrary bytes to everything that plimsoll parses.
//!
//! A target may be answered with any error but an internal one. It panics if plimsoll does, or
//! allocates much that it has not charged. This crate's test runs each on a few mutated samples;
//! `cargo xtask fuzz` runs them for as long as you like, guided by coverage.

#![forbid(unsafe_code)]

mod client;
mod damage;
mod input;
mod protocol;
mod rig;

use plimsoll_memory::audit::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// Inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const TARGETS: [Target; 6] = [
    Target { name: "protocol", run: protocol::run, samples: protocol::samples },
    Target { name: "sql", run: input::sql, samples: input::statements },
    Target { name: "value", run: input::value, samples: input::values },
    Target { name: "copy", run: input::copy, samples: input::files },
    Target { name: "page", run: damage::pages, samples: damage::samples },
    Target { name: "log", run: damage::log, samples: damage::samples },
];

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use fastrand::Rng;

    use super::*;

    fn mutate(sample: &[u8], other: &[u8], random: &mut Rng) -> Vec<u8> {
        let mut input = sample.to_vec();
        for _ in 0..random.u8(1..4) {
            let start = random.usize(..=input.len());
            let end = input.len().min(start + random.usize(..8));
            let from = random.usize(..=other.len());
            let piece = match random.u8(..3) {
                0 => vec![random.u8(..); end - start],
                1 => other[from..].iter().take(random.usize(..24)).copied().collect(),
                _ => Vec::new(),
            };
            input.splice(start..end, piece);
        }
        input
    }

    /// One test, because the allocator's audit covers the whole process.
    #[test]
    fn mutated_samples_cause_no_panic() {
        static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
        // A server's thread may panic without its client hearing why.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.store(true, Ordering::SeqCst);
            report(panic);
        }));
        for (target, runs) in TARGETS.iter().zip([200, 600, 1000, 200, 15, 15]) {
            let (samples, mut random) = ((target.samples)(), Rng::with_seed(1));
            for _ in 0..runs {
                let [sample, other] = [(); 2].map(|()| &samples[random.usize(..samples.len())]);
                let input = mutate(sample, other, &mut random);
                _ = std::panic::catch_unwind(|| (target.run)(&input));
                let (name, input) = (target.name, input.escape_ascii());
                assert!(!HAS_PANICKED.load(Ordering::SeqCst), "{name}: {input}");
            }
        }
    }
}
