//! The two older designs, as far as reading goes. They read files with the same code as ours.

use crossbeam_utils::CachePadded;
use plimsoll_base::PAGE_SIZE;
use plimsoll_base::sync::{AtomicU64, Mutex, Ordering::Relaxed, RwLock};
use plimsoll_memory::Region;

use crate::files::{Files, WORDS_PER_PAGE};

const NO_PAGE: u64 = u64::MAX;

/// Slots that share a lock and a recency counter, and are searched one by one.
struct Group {
    pages: RwLock<Vec<u64>>,
    clock: AtomicU64,
    last_used: Vec<AtomicU64>,
}

/// With one group this is PostgreSQL's design up to version 16; with groups of 16 slots, since.
pub struct Locked {
    groups: Vec<CachePadded<Group>>,
    group_size: usize,
    memory: Region,
    files: Files,
    misses: Mutex<u64>,
}

impl Locked {
    pub fn new(files: Files, pages: usize, group_size: usize) -> Self {
        let group = |_| Group {
            pages: RwLock::new(vec![NO_PAGE; group_size]),
            clock: AtomicU64::new(0),
            last_used: (0..group_size).map(|_| AtomicU64::new(0)).collect(),
        };
        Self {
            groups: (0..pages / group_size).map(group).map(CachePadded::new).collect(),
            group_size,
            memory: Region::reserve(pages * PAGE_SIZE).expect("address space is free"),
            files,
            misses: Mutex::new(0),
        }
    }

    /// Fills the cache with the first pages, without the quadratic search that asking would take.
    pub fn preload(&self) {
        for (index, group) in self.groups.iter().enumerate() {
            for (slot, held) in group.pages.write().iter_mut().enumerate() {
                *held = (slot * self.groups.len() + index) as u64;
                self.read(*held, self.words(index, slot));
            }
        }
    }

    pub fn misses(&self) -> u64 {
        *self.misses.lock()
    }

    fn words(&self, group: usize, slot: usize) -> &[AtomicU64] {
        &self.memory.words()[(group * self.group_size + slot) * WORDS_PER_PAGE..][..WORDS_PER_PAGE]
    }

    pub fn get(&self, word: u64) -> u64 {
        let (page, offset) = (word / WORDS_PER_PAGE as u64, word as usize % WORDS_PER_PAGE);
        let index = page as usize % self.groups.len();
        let group = &self.groups[index];
        let find = |pages: &[u64]| pages.iter().position(|&held| held == page);
        let use_slot = |slot: usize| {
            let now = group.clock.load(Relaxed);
            if group.last_used[slot].load(Relaxed) != now {
                group.clock.store(now + 1, Relaxed);
                group.last_used[slot].store(now + 1, Relaxed);
            }
            self.words(index, slot)[offset].load(Relaxed)
        };
        let pages = group.pages.read();
        if let Some(slot) = find(&pages) {
            return use_slot(slot);
        }
        drop(pages);
        let mut pages = group.pages.write();
        let slot = find(&pages).unwrap_or_else(|| {
            let age = |&slot: &usize| group.last_used[slot].load(Relaxed);
            let victim = (0..self.group_size).min_by_key(age).expect("a group has slots");
            pages[victim] = page;
            group.clock.fetch_add(1, Relaxed);
            self.read(page, self.words(index, victim));
            *self.misses.lock() += 1;
            victim
        });
        use_slot(slot)
    }

    fn read(&self, page: u64, words: &[AtomicU64]) {
        let mut copy = [0; WORDS_PER_PAGE];
        self.files.read(page, &mut copy).expect("the log is readable");
        words.iter().zip(&copy).for_each(|(word, &value)| word.store(value, Relaxed));
    }
}
