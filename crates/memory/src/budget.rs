//! The limit, and who holds how much of it.
//!
//! # Invariants
//! - M1: the bytes held by all consumers never add up to more than the limit.
//! - M2: bytes are taken before they are allocated, and given back after they are freed.
//! - M3: a cache grows only into bytes that nobody has asked for, and shrinks when somebody does.
//! - M4: work that can spill leaves a share of the limit to work that cannot.
//!
//! Taking bytes can write pages out, so nobody does it under a page latch or a shared mutex.

use std::sync::{Arc, Weak};

use plimsoll_base::sync::{AtomicUsize, Ordering, RwLock, yield_now};
use plimsoll_base::{Error, Result, SqlState};

use crate::{ByteSize, MB};

/// What memory is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consumer {
    /// Code, transaction log caches, log buffers, the pool's floor, headroom for the allocator.
    Fixed,
    /// Stacks, socket buffers, statement texts and trees, locks, transaction state.
    Sessions,
    /// Plans and catalog entries.
    Caches,
    /// Sorts, hashes, vacuum.
    Grants,
    /// Cached pages above the pool's floor.
    Pool,
}

impl Consumer {
    pub const ALL: [Self; 5] =
        [Self::Fixed, Self::Sessions, Self::Caches, Self::Grants, Self::Pool];

    pub fn name(self) -> &'static str {
        ["fixed", "sessions", "caches", "grants", "pool"][self as usize]
    }
}

/// A cache that gives memory back on request.
pub trait Reclaim: Send + Sync {
    /// Frees about `bytes`, and returns how many it did. Must not take memory itself.
    fn reclaim(&self, bytes: usize) -> usize;
}

/// How often a request asks the caches, each time finding nothing, before it is refused.
/// What they hold may be in use for a moment.
const FRUITLESS_ROUNDS: u32 = 4;

pub struct Budget {
    limit: usize,
    used: AtomicUsize,
    held: [AtomicUsize; Consumer::ALL.len()],
    /// Bytes that requests are waiting for while caches shrink; caches may not grow into them.
    wanted: AtomicUsize,
    caches: RwLock<Vec<Weak<dyn Reclaim>>>,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: AtomicUsize::new(0),
            held: Default::default(),
            wanted: AtomicUsize::new(0),
            caches: RwLock::default(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub fn held_by(&self, consumer: Consumer) -> usize {
        self.held[consumer as usize].load(Ordering::Relaxed)
    }

    /// Adds a cache to those that shrink under pressure. They are asked in the order added.
    pub fn add_cache(&self, cache: Weak<dyn Reclaim>) {
        self.caches.write().push(cache);
    }

    /// The most that work which can spill may hold together right now (M4).
    pub fn spillable_share(&self) -> usize {
        let flexible = self.limit.saturating_sub(self.held_by(Consumer::Fixed));
        let firm = self.held_by(Consumer::Sessions) + self.held_by(Consumer::Caches);
        (flexible - flexible / 4).saturating_sub(firm)
    }

    pub(crate) fn take_leaving(&self, consumer: Consumer, bytes: usize, spare: usize) -> bool {
        let room = self.limit.saturating_sub(spare);
        let add = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= room);
        let taken = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if taken {
            self.held[consumer as usize].fetch_add(bytes, Ordering::Relaxed);
        }
        taken
    }

    /// What caches leave free (M3): enough that small requests need no reclaiming.
    pub(crate) fn slack(&self) -> usize {
        (self.limit / 32).min(4 * MB) + self.wanted.load(Ordering::Relaxed)
    }

    /// Takes bytes, shrinking caches if it must.
    pub(crate) fn take(&self, consumer: Consumer, bytes: usize) -> Result<()> {
        if self.take_leaving(consumer, bytes, 0) {
            return Ok(());
        }
        let elastic = self.held_by(Consumer::Pool) + self.held_by(Consumer::Caches);
        if bytes <= self.limit.saturating_sub(self.used()) + elastic {
            self.wanted.fetch_add(bytes, Ordering::Relaxed);
            let taken = self.take_from_caches(consumer, bytes);
            self.wanted.fetch_sub(bytes, Ordering::Relaxed);
            if taken {
                return Ok(());
            }
        }
        Err(self.exhausted(consumer, bytes))
    }

    fn take_from_caches(&self, consumer: Consumer, bytes: usize) -> bool {
        let caches: Vec<_> = self.caches.read().iter().filter_map(Weak::upgrade).collect();
        let mut fruitless = 0;
        while !self.take_leaving(consumer, bytes, 0) {
            let short = (self.used() + bytes).saturating_sub(self.limit).max(1);
            if !caches.iter().any(|cache| cache.reclaim(short) > 0) {
                fruitless += 1;
                if fruitless > FRUITLESS_ROUNDS {
                    return false;
                }
                yield_now();
            }
        }
        true
    }

    pub(crate) fn give_back(&self, consumer: Consumer, bytes: usize) {
        self.held[consumer as usize].fetch_sub(bytes, Ordering::Relaxed);
        self.used.fetch_sub(bytes, Ordering::Relaxed);
    }

    #[cold]
    fn exhausted(&self, consumer: Consumer, bytes: usize) -> Error {
        Error::new(SqlState::OUT_OF_MEMORY, "out of memory")
            .detail(format!(
                "A request for {} by \"{}\" does not fit in the memory limit of {}.",
                ByteSize(bytes),
                consumer.name(),
                ByteSize(self.limit),
            ))
            .hint("Use smaller values or statements, or raise \"memory_limit\".")
    }
}
