//! The hit ratio that other pool sizes would give, measured from a hashed sample of the pages.
//!
//! As in SHARDS, a page is sampled or not by its hash, so the sample sees every access to a fixed
//! share of the pages, and behaves as that share of the workload. For each size, a miniature clock
//! with that share of the frames replays it. Misses are scaled up and set against the exact count
//! of accesses, so it does not matter whether the few hottest pages fall in the sample.

use plimsoll_base::clock::{self, Duration, Instant};
use plimsoll_base::sync::Mutex;
use plimsoll_base::{PageId, Result};
use plimsoll_memory::{Account, Charge};

use crate::bulk::LARGE_SHARE;
use crate::frame::MAX_USAGE;

/// One page in this many is sampled, for the smallest sizes; fewer for the larger.
const MIN_SCALE: u64 = 8;
const MAX_MINIATURE: u64 = 1024;
const SMALLEST_POOL: u64 = 512;
/// The curve reaches this many times the largest pool that the limit allows.
const REACH: u64 = 16;
const MAX_SIZES: usize = 40;
/// Counts are halved after this many accesses, or this long.
const FADE_ACCESSES: f64 = 1_000_000.0;
const FADE_TIME: Duration = Duration::from_secs(300);
const BATCH: usize = 32;
const NONE: u16 = u16::MAX;

#[derive(Clone, Copy, Debug)]
pub struct CurvePoint {
    pub pages: u64,
    /// From 0 to 1; absent before there has been any traffic.
    pub hit_ratio: Option<f64>,
}

/// A sampled access: the page's hash, and the length of the pass that it was part of.
type Sample = (u64, u32);

/// One session's samples, handed in by the batch.
#[derive(Default)]
pub(crate) struct Sampler {
    samples: [Sample; BATCH],
    len: usize,
    accesses: u32,
}

impl Sampler {
    #[inline]
    pub(crate) fn observe(&mut self, id: PageId, scanned: u32, working_set: &Mutex<WorkingSet>) {
        // Multiplying by the golden ratio spreads consecutive blocks evenly, so a range of them
        // holds almost exactly its share of the sample.
        let hash = id.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.accesses += 1;
        if hash <= u64::MAX / MIN_SCALE {
            self.samples[self.len] = (hash, scanned);
            self.len += 1;
        }
        if self.len == BATCH || self.accesses == 4096 {
            working_set.lock().replay(&self.samples[..self.len], self.accesses);
            (self.len, self.accesses) = (0, 0);
        }
    }
}

#[derive(Clone, Copy)]
struct Frame {
    /// The low half of the page's hash.
    page: u32,
    next: u16,
    usage: u8,
}

/// A clock that stands for a pool of `pages`.
struct Miniature {
    pages: u64,
    /// It sees the hashes up to this.
    threshold: u64,
    size: usize,
    frames: Vec<Frame>,
    heads: Vec<u16>,
    hand: usize,
    misses: f64,
}

impl Miniature {
    fn new(pages: u64) -> Self {
        let size = (pages / MIN_SCALE).min(MAX_MINIATURE);
        let (threshold, size) = (u64::MAX / pages * size, size as usize);
        Self {
            pages,
            threshold,
            size,
            frames: Vec::with_capacity(size),
            heads: vec![NONE; 2 * size],
            hand: 0,
            misses: 0.0,
        }
    }

    fn bucket(&self, page: u32) -> usize {
        ((u64::from(page) * self.heads.len() as u64) >> 32) as usize
    }

    fn access(&mut self, page: u32, in_ring: bool) {
        let mut link = self.heads[self.bucket(page)];
        while let Some(frame) = self.frames.get_mut(usize::from(link)) {
            if frame.page == page {
                frame.usage += u8::from(frame.usage < if in_ring { 1 } else { MAX_USAGE });
                return;
            }
            link = frame.next;
        }
        self.misses += 1.0;
        let index = if self.frames.len() < self.size {
            self.frames.push(Frame { page, next: NONE, usage: 0 });
            self.frames.len() - 1
        } else if in_ring {
            return;
        } else {
            self.evict()
        };
        let bucket = self.bucket(page);
        self.frames[index] = Frame { page, next: self.heads[bucket], usage: 1 };
        self.heads[bucket] = index as u16;
    }

    fn evict(&mut self) -> usize {
        let victim = loop {
            self.hand = if self.hand + 1 == self.size { 0 } else { self.hand + 1 };
            match &mut self.frames[self.hand].usage {
                0 => break self.frames[self.hand],
                usage => *usage -= 1,
            }
        };
        let bucket = self.bucket(victim.page);
        let mut before = usize::from(self.heads[bucket]);
        if before == self.hand {
            self.heads[bucket] = victim.next;
            return self.hand;
        }
        while usize::from(self.frames[before].next) != self.hand {
            before = self.frames[before].next.into();
        }
        self.frames[before].next = victim.next;
        self.hand
    }
}

pub(crate) struct WorkingSet {
    /// Smallest first, so each samples no more than the one before.
    miniatures: Vec<Miniature>,
    accesses: f64,
    faded: Instant,
    _memory: Charge,
}

impl WorkingSet {
    /// For a pool that can have up to `most_pages`.
    pub(crate) fn new(most_pages: usize, fixed: &Account) -> Result<Self> {
        let doublings = (0..MAX_SIZES / 2).map(|step| SMALLEST_POOL << step);
        let sizes = doublings
            .flat_map(|pages| [pages, pages * 3 / 2])
            .take_while(|&pages| pages <= most_pages as u64 * REACH);
        let bytes = sizes.clone().count()
            * MAX_MINIATURE as usize
            * (size_of::<Frame>() + 2 * size_of::<u16>());
        Ok(Self {
            _memory: fixed.charge(bytes)?,
            miniatures: sizes.map(Miniature::new).collect(),
            accesses: 0.0,
            faded: clock::now(),
        })
    }

    #[inline(never)]
    fn replay(&mut self, samples: &[Sample], accesses: u32) {
        let now = clock::now();
        if self.accesses >= FADE_ACCESSES || now - self.faded >= FADE_TIME {
            let weight = 0.5f64.powf((now - self.faded).div_duration_f64(FADE_TIME).max(1.0));
            self.miniatures.iter_mut().for_each(|miniature| miniature.misses *= weight);
            (self.accesses, self.faded) = (self.accesses * weight, now);
        }
        self.accesses += f64::from(accesses);
        for &(hash, scanned) in samples {
            for miniature in
                self.miniatures.iter_mut().take_while(|miniature| hash <= miniature.threshold)
            {
                miniature.access(
                    hash as u32 ^ (hash >> 32) as u32,
                    u64::from(scanned) > miniature.pages / u64::from(LARGE_SHARE),
                );
            }
        }
    }

    pub(crate) fn curve(&self) -> Vec<CurvePoint> {
        let point = |miniature: &Miniature| {
            let misses = miniature.misses * miniature.pages as f64 / miniature.size as f64;
            CurvePoint {
                pages: miniature.pages,
                hit_ratio: (self.accesses > 0.0).then(|| (1.0 - misses / self.accesses).max(0.0)),
            }
        };
        self.miniatures.iter().map(point).collect()
    }
}
