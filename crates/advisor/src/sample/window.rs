//! Totals, rates and peaks over a run of intervals.

use std::collections::BTreeMap;

use super::{Interval, Source, Survey};

/// A long sample is also judged in parts this long, so that one job is not lost in the average.
const PART_SECONDS: f64 = 120.0;

#[derive(Clone, Copy)]
pub struct Window<'a>(pub &'a [Interval]);

/// Zero where there is nothing to divide by.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl<'a> Window<'a> {
    pub fn sum(self, of: &dyn Fn(&Interval) -> f64) -> f64 {
        self.0.iter().map(of).sum()
    }

    pub fn peak(self, of: &dyn Fn(&Interval) -> f64) -> f64 {
        self.0.iter().map(of).fold(0.0, f64::max)
    }

    pub fn seconds(self) -> f64 {
        self.sum(&|interval| interval.seconds)
    }

    pub fn rate(self, total: f64) -> f64 {
        ratio(total, self.seconds())
    }

    pub fn total(self, source: Source, column: &str) -> f64 {
        self.sum(&|interval| interval.total(source, column))
    }

    pub fn by_key(self, source: Source, column: &str) -> BTreeMap<&'a str, f64> {
        let mut totals = BTreeMap::new();
        for (key, counts) in self.0.iter().filter_map(|i| i.counts.get(&source)).flatten() {
            *totals.entry(key.as_str()).or_insert(0.0) += counts.get(column).unwrap_or(&0.0);
        }
        totals
    }

    pub fn count(self, source: Source, key: &str, column: &str) -> f64 {
        self.sum(&|i| {
            let count = i.counts.get(&source).and_then(|rows| rows.get(key)?.get(column));
            count.copied().unwrap_or(0.0)
        })
    }

    pub fn surveys(self) -> impl DoubleEndedIterator<Item = &'a Survey> {
        self.0.iter().filter_map(|interval| interval.survey.as_ref())
    }

    /// What sessions at work were waiting for, as shares, the commonest first.
    pub fn waits(self) -> Vec<(&'a str, f64)> {
        let mut totals = BTreeMap::new();
        for (wait, count) in self.0.iter().flat_map(|interval| &interval.activity.waits) {
            *totals.entry(wait.as_str()).or_insert(0.0) += count;
        }
        let all = totals.values().sum();
        let mut shares: Vec<_> =
            totals.into_iter().map(|(wait, n)| (wait, ratio(n, all))).collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// The share of sessions at work that waited for something whose name holds `part`.
    pub fn waiting_on(self, part: &str) -> f64 {
        self.waits().iter().filter(|(wait, _)| wait.contains(part)).map(|(_, share)| share).sum()
    }

    /// Other clients' transactions. Ours reach the counters late, so it may be off by a few.
    pub fn transactions(self) -> f64 {
        (self.total(Source::Database, "transactions") - self.sum(&|i| i.own_commits)).max(0.0)
    }

    /// Whether enough happened for rates to mean something.
    pub fn is_busy(self) -> bool {
        let at_work = ratio(self.sum(&|i| i.activity.busy), self.sum(&|i| i.activity.polls));
        self.transactions() >= self.seconds().max(50.0)
            || at_work >= 0.2
            || self.total(Source::Database, "temp_files") > 0.0
            || self.total(Source::Slots, "spill_count") > 0.0
    }

    /// Itself, and then its parts if it is long. Each part overlaps the next by half.
    pub fn with_parts(self) -> Vec<Self> {
        let mut all = vec![self];
        let mut rest = if self.seconds() > 1.5 * PART_SECONDS { self.0 } else { &[] };
        while !rest.is_empty() {
            let covering =
                |seconds| (1..rest.len()).find(|&n| Self(&rest[..n]).seconds() >= seconds);
            let whole = covering(PART_SECONDS);
            all.push(Self(&rest[..whole.unwrap_or(rest.len())]));
            rest = &rest[whole.and(covering(PART_SECONDS / 2.0)).unwrap_or(rest.len())..];
        }
        all
    }
}

impl Interval {
    pub fn total(&self, source: Source, column: &str) -> f64 {
        let rows = self.counts.get(&source).into_iter().flat_map(BTreeMap::values);
        rows.filter_map(|counts| counts.get(column)).sum()
    }
}
