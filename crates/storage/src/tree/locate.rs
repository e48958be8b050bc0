//! Finding a key's place within a tree page.
//!
//! A search costs its cache misses and mispredicted branches, not its comparisons. So each begins
//! where the key would be if the page's keys were evenly spaced, as serial ids are. Only
//! comparisons narrow a range: a bad guess costs time, and nothing else.

use std::ops::Range;

use plimsoll_base::PAGE_SIZE;
use plimsoll_buffer::Page;
use plimsoll_memory::prefetch;

use super::node::{FIRST, Node, compare};
use crate::page::Slotted;

/// How many slots from the guess a random key usually is, at most.
const NEAR: usize = 16;

/// The first slot from `from` whose entry is not `before` a place at or beside `key`.
#[inline]
pub(super) fn partition(
    page: &Page,
    from: usize,
    key: &[u8],
    before: impl Fn(&[u8]) -> bool,
) -> usize {
    let Range { mut start, mut end } = narrow(page, from, key, &before);
    while start < end {
        let middle = start.midpoint(end);
        if before(page.entry(middle).sorted) {
            start = middle + 1;
        } else {
            end = middle;
        }
    }
    start
}

/// The first slot whose entry is not below `key`.
pub(crate) fn lower_bound(page: &Page, key: &[u8]) -> usize {
    partition(page, FIRST, key, |entry| compare(entry, key).is_lt())
}

/// The same, on a page that is probably not in the processor's cache. A binary search would wait
/// for each entry in turn, so this asks for those of three steps at once.
#[inline]
pub(super) fn lower_bound_in_cold_page(page: &Page, key: &[u8]) -> usize {
    const PARTS: usize = 8;
    let before = |entry: &[u8]| compare(entry, key).is_lt();
    let Range { start: mut low, end: mut high } = narrow(page, FIRST, key, &before);
    while low < high {
        let (start, width) = (low, high - low);
        let pivot = |part: usize| start + width * part / PARTS;
        (0..PARTS).for_each(|part| prefetch_entry(page, pivot(part)));
        let (mut first, mut last) = (0, PARTS);
        while last - first > 1 && low < high {
            let middle = first.midpoint(last);
            if before(page.entry(pivot(middle)).sorted) {
                (first, low) = (middle, pivot(middle) + 1);
            } else {
                (last, high) = (middle, pivot(middle));
            }
        }
    }
    low
}

#[inline]
fn prefetch_entry(page: &Page, index: usize) {
    prefetch(page, page.slot(index).offset, 10);
}

/// Slots such that the one sought is among them, or is their end.
#[inline]
fn narrow(page: &Page, from: usize, key: &[u8], before: &impl Fn(&[u8]) -> bool) -> Range<usize> {
    let (mut low, mut high) = (from, page.count());
    let Some(guess) = guess(page, from, key) else { return low..high };
    // Items that arrived in order lie in order, and so can be asked for before their slots are in.
    let likely = PAGE_SIZE - (PAGE_SIZE - page.hole().end) * guess / page.count();
    prefetch(page, likely.saturating_sub(48), 96);
    for probe in [guess - 1, guess, guess.saturating_sub(NEAR), guess + NEAR] {
        if (low..high).contains(&probe) {
            if before(page.entry(probe).sorted) {
                low = probe + 1;
            } else {
                high = probe;
            }
        }
    }
    low..high
}

/// The slot for `key` if the entries from `from` were evenly spaced. None if they are too few.
#[inline]
fn guess(page: &Page, from: usize, key: &[u8]) -> Option<usize> {
    let count = page.count().checked_sub(from).filter(|&count| count > 4)?;
    let first = page.entry(from).sorted;
    let (last, steps) = match page.high_key() {
        Some(high) => (high, count as u64),
        None => (page.entry(page.count() - 1).sorted, count as u64 - 1),
    };
    let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
    let number = |bytes: &[u8]| {
        let digit = |at: usize| bytes.get(shared + at).copied().unwrap_or(0);
        u64::from(u32::from_be_bytes(std::array::from_fn(digit)))
    };
    let base = number(first);
    let span = number(last).checked_sub(base).filter(|&span| span > 0)?;
    let distance = number(key).saturating_sub(base).min(span);
    // Rounds up, but not for as little as a row's address adds to a key.
    Some(from + ((distance * steps + (span - 1 - span / 256)) / span) as usize)
}

#[cfg(test)]
mod tests {
    use super::super::node::{Entry, compose};
    use super::*;
    use plimsoll_base::BlockNo;

    fn key(random: &mut fastrand::Rng, shape: u32) -> Vec<u8> {
        match shape {
            0 => random.u64(65_300..65_700).to_be_bytes().into(),
            1 => random.u32(..).to_be_bytes().into(),
            2 => (random.u64(..) >> random.u32(..64)).to_be_bytes().into(),
            _ => (0..random.usize(1..12)).map(|_| [0, 1, 255][random.usize(..3)]).collect(),
        }
    }

    #[test]
    fn every_search_agrees_with_counting() {
        let (mut random, mut page) = (fastrand::Rng::with_seed(1), Box::new([0; PAGE_SIZE]));
        for round in 0..2000 {
            let (shape, most) = (round % 4, if random.bool() { 12 } else { 400 });
            let mut keys: Vec<_> =
                (0..random.usize(..most)).map(|_| key(&mut random, shape)).collect();
            keys.sort();
            keys.dedup();
            let high = keys.pop_if(|_| random.bool());
            let entries = keys.iter().map(|sorted| Entry { sorted, rest: &[] });
            compose(&mut page, 0, high.as_deref().map(|high| (high, BlockNo(1))), entries);
            for _ in 0..20 {
                let shape = if random.bool() { shape } else { random.u32(..4) };
                let sought = key(&mut random, shape);
                let expected = FIRST + keys.partition_point(|key| *key < sought);
                assert_eq!(lower_bound(&page, &sought), expected);
                assert_eq!(lower_bound_in_cold_page(&page, &sought), expected);
            }
        }
    }

    #[test]
    fn consecutive_ids_are_guessed_exactly() {
        let entry = |id: u64| [&id.to_be_bytes()[..], &[0, 0, 9, 7, 0, 3]].concat();
        let (keys, mut page) = ((1000..1300).map(entry).collect::<Vec<_>>(), [0; PAGE_SIZE]);
        for high in [None, Some((&1300u64.to_be_bytes()[..], BlockNo(1)))] {
            compose(&mut page, 0, high, keys.iter().map(|sorted| Entry { sorted, rest: &[] }));
            for id in 1000..1300u64 {
                assert_eq!(
                    guess(&page, FIRST, &id.to_be_bytes()),
                    Some(id as usize - 1000 + FIRST)
                );
            }
        }
    }
}
