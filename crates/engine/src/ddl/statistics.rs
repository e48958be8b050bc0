//! From one column's sorted sample to its statistics.

use plimsoll_base::Result;
use plimsoll_catalog::ColumnStatistics;
use plimsoll_memory::{Account, ChargedVec};
use plimsoll_types::Value;

/// A column whose distinct values exceed this share of its rows is taken to grow with the table.
const GROWING: f64 = 0.1;

/// What is counted of a column while rows are sampled.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// The most common values, and the most parts of the histogram, to keep.
    pub target: u16,
    pub nulls: u64,
    pub sorted: u64,
    /// Values that are too long to sort, or have no order.
    pub unsorted: u64,
    pub bytes: u64,
}

impl Tally {
    pub fn new(target: u16) -> Self {
        Self { target, ..Self::default() }
    }

    fn rows(&self) -> f64 {
        (self.nulls + self.sorted + self.unsorted) as f64
    }
}

/// Takes a column's values in ascending order. A value's rank is its place among the distinct ones.
pub(super) struct Summary {
    tally: Tally,
    /// How often each was seen, by rank.
    counts: ChargedVec<u32>,
    seen: u64,
    /// The sum of each value's place in the table times its place in the order.
    products: f64,
}

impl Summary {
    pub fn new(tally: Tally, account: &Account) -> Self {
        Self { tally, counts: ChargedVec::new(account), seen: 0, products: 0.0 }
    }

    /// `place` counts the column's sorted values in the order of the table.
    pub fn add(&mut self, is_new: bool, place: u64) -> Result<()> {
        self.products += place as f64 * self.seen as f64;
        self.seen += 1;
        match self.counts.last_mut().filter(|_| !is_new) {
            Some(count) => *count += 1,
            None => self.counts.push(1)?,
        }
        Ok(())
    }

    /// `total` is the table's rows, and `value` gives the value of a rank.
    pub fn finish(
        mut self,
        total: u64,
        is_ordered: bool,
        mut value: impl FnMut(usize) -> Result<Value>,
    ) -> Result<ColumnStatistics> {
        let (rows, total) = (self.tally.rows(), total as f64);
        let present = rows - self.tally.nulls as f64;
        let distinct = if is_ordered && present > 0.0 { self.distinct(total) } else { 0.0 };
        let mut common = Vec::new();
        for rank in self.common_ranks(distinct, total) {
            common.push((value(rank)?, f64::from(std::mem::take(&mut self.counts[rank])) / rows));
        }
        Ok(ColumnStatistics {
            null_share: 1.0 - present / rows,
            width: self.tally.bytes as f64 / present.max(1.0),
            distinct: if distinct > GROWING * total { -distinct / total } else { distinct },
            common,
            histogram: self.bound_ranks().into_iter().map(value).collect::<Result<_>>()?,
            correlation: self.correlation(),
        })
    }

    /// Haas and Stokes's estimator: the more values were seen only once, the more were missed.
    fn distinct(&self, total: f64) -> f64 {
        let Tally { sorted, unsorted, .. } = self.tally;
        let sample = (sorted + unsorted) as f64;
        let population = (total * sample / self.tally.rows()).max(sample);
        let seen = self.counts.len() as f64 + unsorted as f64;
        let once = self.counts.iter().filter(|&&count| count == 1).count() as f64 + unsorted as f64;
        (sample * seen / (sample - once + once * sample / population))
            .clamp(seen, population)
            .round()
    }

    /// The ranks of the values that are surely more common than the rest, the commonest first.
    fn common_ranks(&self, distinct: f64, total: f64) -> Vec<usize> {
        let target = usize::from(self.tally.target);
        let mut ranks: Vec<usize> = Vec::new();
        for (rank, &count) in self.counts.iter().enumerate().filter(|it| *it.1 > 1) {
            let at = ranks.partition_point(|&other| self.counts[other] >= count);
            if at < target {
                ranks.truncate(target - 1);
                ranks.insert(at, rank);
            }
        }
        let rows = self.tally.rows();
        if ranks.len() as f64 == distinct || rows >= total {
            return ranks;
        }
        let count = |rank: &usize| f64::from(self.counts[*rank]);
        let mut others = rows - self.tally.nulls as f64 - ranks.iter().map(count).sum::<f64>();
        while let Some(last) = ranks.last().map(count) {
            // What it would be guessed at if left out, against the spread of sampling it.
            others += last;
            let guess = others / (distinct - ranks.len() as f64 + 1.0).max(1.0);
            let variance = last * (1.0 - last / rows) * (total - rows) / (total - 1.0);
            if last > guess + 2.0 * variance.sqrt() + 0.5 {
                break;
            }
            ranks.pop();
        }
        ranks
    }

    /// The ranks at equal steps through the values that are still counted.
    fn bound_ranks(&self) -> Vec<usize> {
        let distinct = self.counts.iter().filter(|&&count| count > 0).count() as u64;
        let parts = distinct.saturating_sub(1).min(self.tally.target.into());
        let values: u64 = self.counts.iter().map(|&count| u64::from(count)).sum();
        let (mut ranks, mut passed) = (Vec::new(), 0);
        for (rank, &count) in self.counts.iter().enumerate().filter(|_| parts > 0) {
            passed += u64::from(count);
            while ranks.len() as u64 <= parts && ranks.len() as u64 * (values - 1) / parts < passed
            {
                ranks.push(rank);
            }
        }
        ranks
    }

    /// Both places run from 0 to n - 1, so they have the same mean and variance.
    fn correlation(&self) -> Option<f64> {
        let n = self.seen as f64;
        let (mean, variance) = ((n - 1.0) / 2.0, (n * n - 1.0) / 12.0);
        (self.seen > 1).then(|| ((self.products / n - mean * mean) / variance).clamp(-1.0, 1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summarise(sample: &[i64], target: u16, total: u64) -> ColumnStatistics {
        let mut sorted: Vec<_> = sample.iter().copied().zip(0..).collect();
        sorted.sort_unstable();
        let tally = Tally { sorted: sample.len() as u64, ..Tally::new(target) };
        let mut summary = Summary::new(tally, &Account::standalone(1 << 24));
        let mut values = Vec::new();
        for (value, place) in sorted {
            let is_new = values.last() != Some(&value);
            values.extend(is_new.then_some(value));
            summary.add(is_new, place).unwrap();
        }
        summary.finish(total, true, |rank| Ok(Value::Int(values[rank]))).unwrap()
    }

    #[test]
    fn values_that_never_repeat_are_taken_as_unique() {
        let found = summarise(&(0..=1000).rev().collect::<Vec<_>>(), 4, 1_000_000);
        assert_eq!((found.distinct, found.correlation), (-1.0, Some(-1.0)));
        assert_eq!(found.histogram, [0, 250, 500, 750, 1000].map(Value::Int));
        assert_eq!(found.common, []);
    }

    #[test]
    fn only_values_that_stand_out_are_common() {
        let mut random = fastrand::Rng::with_seed(1);
        let draw = |n| if n % 4 == 0 { -1 } else { random.i64(0..20_000) };
        let found = summarise(&(0..8000).map(draw).collect::<Vec<_>>(), 100, 1_000_000);
        assert_eq!(found.common, [(Value::Int(-1), 0.25)]);
        assert!((10_000.0..30_000.0).contains(&found.distinct), "{}", found.distinct);
        assert!(found.histogram[0].datum().int() >= 0);
    }
}
