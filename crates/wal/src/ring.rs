//! Records on their way to the disk: many appenders, one drainer, no lock.
//!
//! # Invariants
//! - W1: an appender owns the words between the tail it replaced and the tail it stored.
//! - W2: a record's first word, its length, is stored last. Zero there means "not yet".
//! - W3: the drainer zeroes what it took before it moves the head past it, and the tail never gets
//!   more than the ring's size ahead of the head.

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU64, Ordering};

pub(crate) struct Ring {
    words: Box<[AtomicU64]>,
    /// Where the next record goes.
    tail: CachePadded<AtomicU64>,
    /// Everything before this has been drained.
    head: CachePadded<AtomicU64>,
}

impl Ring {
    /// A ring of `size` bytes, a power of two, whose first record will lie at `start`.
    pub(crate) fn new(size: usize, start: u64) -> Self {
        assert!(size.is_power_of_two() && start.is_multiple_of(8));
        Self {
            words: (0..size / 8).map(|_| AtomicU64::new(0)).collect(),
            tail: AtomicU64::new(start).into(),
            head: AtomicU64::new(start).into(),
        }
    }

    #[inline]
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[(position / 8) as usize & (self.words.len() - 1)]
    }

    /// `count` words from `position`: those before the ring wraps round, and those after.
    #[inline]
    fn span(&self, position: u64, count: usize) -> [&[AtomicU64]; 2] {
        let ahead = &self.words[(position / 8) as usize & (self.words.len() - 1)..];
        let front = &ahead[..count.min(ahead.len())];
        [front, &self.words[..count - front.len()]]
    }

    #[inline]
    pub(crate) fn tail(&self) -> u64 {
        self.tail.load(Ordering::SeqCst)
    }

    /// Whether the ring has room up to `end` (W3).
    #[inline]
    pub(crate) fn reaches(&self, end: u64) -> bool {
        end <= self.head.load(Ordering::Acquire) + self.words.len() as u64 * 8
    }

    /// Claims `start..end`, unless somebody else appended since the tail was `start`.
    #[inline]
    pub(crate) fn claim(&self, start: u64, end: u64) -> bool {
        self.tail.compare_exchange(start, end, Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }

    /// Fills a claim with a record of `len` bytes: the first word, then `parts`, each padded to
    /// whole words.
    #[inline]
    pub(crate) fn fill(&self, start: u64, len: usize, parts: &[&[u8]]) {
        let mut position = start + 8;
        let mut put = |words: &[[u8; 8]]| {
            let [front, back] = self.span(position, words.len());
            for (places, words) in [(front, words), (back, &words[front.len()..])] {
                for (place, &word) in places.iter().zip(words) {
                    place.store(u64::from_le_bytes(word), Ordering::Relaxed);
                }
            }
            position += 8 * words.len() as u64;
        };
        for part in parts {
            let (words, rest) = part.as_chunks();
            put(words);
            if !rest.is_empty() {
                let mut last = [0; 8];
                last[..rest.len()].copy_from_slice(rest);
                put(&[last]);
            }
        }
        self.word(start).store(len as u64, Ordering::Release);
    }

    /// The length of the record at `start`, if its appender has finished (W2).
    pub(crate) fn finished(&self, start: u64) -> Option<usize> {
        Some(self.word(start).load(Ordering::Acquire) as usize).filter(|&len| len > 0)
    }

    /// Moves the finished record at `start`, the oldest, into `out`, which is its padded size.
    pub(crate) fn take(&self, start: u64, out: &mut [u8]) {
        let [front, back] = self.span(start, out.len() / 8);
        let (out_front, out_back) = out.as_chunks_mut().0.split_at_mut(front.len());
        for (words, places) in [(front, out_front), (back, out_back)] {
            for (word, place) in words.iter().zip(places) {
                *place = word.load(Ordering::Relaxed).to_le_bytes();
                word.store(0, Ordering::Relaxed);
            }
        }
        self.head.store(start + out.len() as u64, Ordering::Release);
    }
}
