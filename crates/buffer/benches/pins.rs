//! Sets the session's pin table beside an array that overflows into a chained hash table, which is
//! how PostgreSQL 18 counts pins: `cargo bench -p plimsoll-buffer --bench pins`.
//!
//! Only the private counting is timed: a first pin and the last unpin, with so many held at once.

#[path = "../src/pins.rs"]
mod pins;

use std::hint::black_box;

use plimsoll_base::clock;

use pins::{Held, PinTable};

const HELD: [usize; 7] = [1, 4, 8, 16, 100, 300, 1000];
const PINS_PER_RUN: usize = 400_000;
const RUNS: usize = 9;
const POOL_FRAMES: u32 = 1 << 17;

trait Counts {
    fn empty() -> Self;
    fn pin(&mut self, frame: u32);
    /// Says whether that was the last pin.
    fn unpin(&mut self, frame: u32) -> bool;
    fn is_empty(&self) -> bool;
}

impl Counts for PinTable {
    fn empty() -> Self {
        Self::new()
    }

    fn pin(&mut self, frame: u32) {
        self.pin(frame, || true);
    }

    fn unpin(&mut self, frame: u32) -> bool {
        self.unpin(frame)
    }

    fn is_empty(&self) -> bool {
        self.is_empty()
    }
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    frame: u32,
    count: u32,
}

const VACANT: Entry = Entry { frame: NONE, count: 0 };

/// A new pin always goes in the array, displacing another into the hash table if it must.
struct ArrayAndHash {
    array: [Entry; 8],
    hand: usize,
    /// The first node of each bucket's chain.
    buckets: Vec<u32>,
    /// Entries, each with the next node in its chain or in the free list.
    nodes: Vec<(Entry, u32)>,
    free: u32,
    overflowed: usize,
}

impl ArrayAndHash {
    fn bucket(&self, frame: u32) -> usize {
        let mixed = (frame ^ frame >> 16).wrapping_mul(0x85eb_ca6b);
        let mixed = (mixed ^ mixed >> 13).wrapping_mul(0xc2b2_ae35);
        (mixed ^ mixed >> 16) as usize & (self.buckets.len() - 1)
    }

    /// The node that holds `frame`, and the one before it in its chain.
    fn search(&self, frame: u32) -> Option<(u32, u32)> {
        if self.overflowed == 0 {
            return None;
        }
        let (mut before, mut node) = (NONE, self.buckets[self.bucket(frame)]);
        while node != NONE && self.nodes[node as usize].0.frame != frame {
            (before, node) = (node, self.nodes[node as usize].1);
        }
        (node != NONE).then_some((node, before))
    }

    fn in_array(&self, frame: u32) -> Option<usize> {
        self.array.iter().position(|entry| entry.frame == frame)
    }

    fn entry(&mut self, frame: u32) -> Option<&mut Entry> {
        match self.in_array(frame) {
            Some(place) => Some(&mut self.array[place]),
            None => self.search(frame).map(|(node, _)| &mut self.nodes[node as usize].0),
        }
    }

    fn displace(&mut self) -> usize {
        self.hand = (self.hand + 1) % self.array.len();
        let (entry, node) = (self.array[self.hand], self.free);
        let bucket = self.bucket(entry.frame);
        self.free = self.nodes[node as usize].1;
        self.nodes[node as usize] = (entry, self.buckets[bucket]);
        self.buckets[bucket] = node;
        self.overflowed += 1;
        self.hand
    }
}

impl Counts for ArrayAndHash {
    /// Sized for the largest run, so that the baseline never pays for growing or long chains.
    fn empty() -> Self {
        let (buckets, nodes) = (vec![NONE; 1024], (1..=1024).map(|next| (VACANT, next)).collect());
        Self { array: [VACANT; 8], hand: 0, buckets, nodes, free: 0, overflowed: 0 }
    }

    fn pin(&mut self, frame: u32) {
        if let Some(entry) = self.entry(frame) {
            entry.count += 1;
            return;
        }
        let place = self.in_array(NONE).unwrap_or_else(|| self.displace());
        self.array[place] = Entry { frame, count: 1 };
    }

    fn unpin(&mut self, frame: u32) -> bool {
        let entry = self.entry(frame).expect("it is pinned");
        entry.count -= 1;
        if entry.count > 0 {
            return false;
        }
        if let Some(place) = self.in_array(frame) {
            self.array[place] = VACANT;
        } else if let Some((node, before)) = self.search(frame) {
            let (next, bucket) = (self.nodes[node as usize].1, self.bucket(frame));
            match before {
                NONE => self.buckets[bucket] = next,
                _ => self.nodes[before as usize].1 = next,
            }
            (self.nodes[node as usize].1, self.free) = (self.free, node);
            self.overflowed -= 1;
        }
        true
    }

    fn is_empty(&self) -> bool {
        self.overflowed == 0 && self.array.iter().all(|entry| entry.frame == NONE)
    }
}

/// The best of several runs, in nanoseconds per pin. `held` frames are pinned, and then each is
/// released, the oldest or the newest first.
fn time<C: Counts>(frames: &[u32], held: usize, oldest_first: bool) -> f64 {
    let mut counts = C::empty();
    let run = |_| {
        let start = clock::now();
        for group in frames.chunks_exact(held) {
            group.iter().for_each(|&frame| black_box(&mut counts).pin(frame));
            for step in 0..held {
                let frame = group[if oldest_first { step } else { held - 1 - step }];
                black_box(black_box(&mut counts).unpin(frame));
            }
        }
        assert!(counts.is_empty());
        start.elapsed().as_nanos() as f64 / (frames.len() / held * held) as f64
    };
    (0..RUNS).map(run).fold(f64::INFINITY, f64::min)
}

/// The table's entries also note a latch, which the baseline is spared. That must not affect counts.
fn check_latches() {
    let mut table = PinTable::new();
    for held in [Held::Shared, Held::Exclusive, Held::Nothing] {
        table.pin(7, || true);
        assert!(table.try_hold(7, Held::Shared, || true));
        table.set_held(7, held);
        assert_eq!((table.is_latched(7), table.unpin(7)), (held != Held::Nothing, true));
    }
}

fn main() {
    check_latches();
    let consecutive: Vec<u32> = (0..POOL_FRAMES).cycle().take(PINS_PER_RUN).collect();
    let mut shuffled: Vec<u32> = (0..POOL_FRAMES).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let scattered = consecutive.iter().map(|&frame| shuffled[frame as usize]).collect();
    for (title, frames) in [("Consecutive", consecutive), ("Scattered", scattered)] {
        println!("\n{title} frames, ns per pin");
        println!("  held      released  array and hash  plimsoll  times cheaper");
        for held in HELD {
            for (order, oldest_first) in [("oldest first", true), ("newest first", false)] {
                let baseline = time::<ArrayAndHash>(&frames, held, oldest_first);
                let ours = time::<PinTable>(&frames, held, oldest_first);
                let ratio = baseline / ours;
                println!("{held:>6}  {order}  {baseline:>14.1}  {ours:>8.1}  {ratio:>13.1}");
            }
        }
    }
}
