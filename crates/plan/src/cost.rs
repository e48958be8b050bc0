//! What each method costs, in PostgreSQL's unit: reading one page in sequence.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    ops::Add,
};

use plimsoll_base::PAGE_SIZE;

/// What a sort or a hash table keeps for each row besides its values.
const ROW_OVERHEAD: f64 = 24.0;
/// How many runs a merge pass reads for each megabyte of memory.
const RUNS_PER_MB: f64 = 16.0;

/// The settings that say what things cost and how much memory an operator may use.
#[derive(Clone, Copy, Debug)]
pub struct Prices {
    pub seq_page: f64,
    pub random_page: f64,
    pub cpu_tuple: f64,
    pub cpu_operator: f64,
    /// `None` leaves it to the budget.
    pub work_mem: Option<usize>,
    pub hash_mem_multiplier: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self {
            seq_page: 1.0,
            random_page: 4.0,
            cpu_tuple: 0.01,
            cpu_operator: 0.0025,
            work_mem: None,
            hash_mem_multiplier: 2.0,
        }
    }
}

impl Prices {
    fn identity(&self) -> impl Eq + Hash {
        let Self { seq_page, random_page, cpu_tuple, cpu_operator, work_mem, hash_mem_multiplier } =
            *self;
        (
            [seq_page, random_page, cpu_tuple, cpu_operator, hash_mem_multiplier].map(f64::to_bits),
            work_mem,
        )
    }
}

impl PartialEq for Prices {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Prices {}

impl Hash for Prices {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// What a node and all below it cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// Until the first row.
    pub startup: f64,
    pub total: f64,
    /// How many methods it uses that are turned off. One fewer is worth any price.
    pub disabled: u32,
}

impl Cost {
    /// Spread over the rows.
    pub(crate) fn running(total: f64) -> Self {
        Self { total, ..Self::default() }
    }

    pub(crate) fn unless(enabled: bool) -> Self {
        Self { disabled: u32::from(!enabled), ..Self::default() }
    }

    /// All of it comes before the first row.
    pub(crate) fn up_front(self) -> Self {
        Self { startup: self.total, ..self }
    }

    /// For a reader that stops after `limit` of `rows`.
    pub(crate) fn limited(self, limit: Option<f64>, rows: f64) -> Self {
        let share = limit.map_or(1.0, |limit| (limit.max(1.0) / rows).min(1.0));
        Self { total: self.startup + (self.total - self.startup) * share, ..self }
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        self.disabled.cmp(&other.disabled).then(self.total.total_cmp(&other.total))
    }

    pub(crate) fn beats(self, other: Self) -> bool {
        self.compare(&other).is_lt()
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            startup: self.startup + other.startup,
            total: self.total + other.total,
            disabled: self.disabled + other.disabled,
        }
    }
}

/// A stream of rows, as its reader sees it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stream {
    pub rows: f64,
    /// Bytes in a row.
    pub width: f64,
    pub cost: Cost,
}

impl Stream {
    pub fn bytes(&self) -> f64 {
        self.rows * (self.width + ROW_OVERHEAD)
    }

    pub fn costing(self, more: Cost) -> Self {
        Self { cost: self.cost + more, ..self }
    }
}

/// The prices, with the memory that this statement can expect.
#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub prices: Prices,
    sort_bytes: f64,
    hash_bytes: f64,
    /// The pages that repeated look-ups can expect to find again.
    pub cache_pages: f64,
}

impl Model {
    /// `work_mem` is a ceiling: no operator gets more than its `share` of the budget's `limit`.
    pub fn new(prices: Prices, share: usize, limit: usize) -> Self {
        let most = |factor: f64| {
            let ceiling = prices.work_mem.map_or(f64::MAX, |bytes| bytes as f64 * factor);
            ceiling.min(share as f64).max(PAGE_SIZE as f64)
        };
        let cache_pages = (limit / 2 / PAGE_SIZE) as f64;
        Self {
            prices,
            sort_bytes: most(1.0),
            hash_bytes: most(prices.hash_mem_multiplier),
            cache_pages,
        }
    }

    pub fn operators(&self, count: f64) -> Cost {
        Cost::running(count * self.prices.cpu_operator)
    }

    pub fn tuples(&self, count: f64) -> Cost {
        Cost::running(count * self.prices.cpu_tuple)
    }

    /// Writing out `bytes` and reading them back.
    fn spill(&self, bytes: f64) -> Cost {
        Cost::running(2.0 * bytes / PAGE_SIZE as f64 * self.prices.seq_page)
    }

    /// The cost of `input` in order. Under a limit, only that many rows are kept.
    pub fn sort(&self, input: Stream, limit: Option<f64>) -> Cost {
        let kept = Stream {
            rows: limit.map_or(input.rows, |limit| (2.0 * limit).min(input.rows)),
            ..input
        };
        let mut cost = input.cost + self.operators(2.0 * input.rows * kept.rows.max(2.0).log2());
        if kept.bytes() > self.sort_bytes {
            let fan_in = (RUNS_PER_MB * self.sort_bytes / 1e6).max(2.0);
            let passes = (input.bytes() / self.sort_bytes).log(fan_in).ceil().max(1.0);
            cost = cost + self.spill(passes * input.bytes());
        }
        cost.up_front() + self.operators(input.rows)
    }

    /// The share of a hash table that does not fit.
    fn overflow(&self, table: Stream) -> f64 {
        (1.0 - self.hash_bytes / table.bytes()).max(0.0)
    }

    pub fn hash_join(&self, outer: Stream, inner: Stream, keys: usize) -> Cost {
        let (keys, overflow) = (keys as f64, self.overflow(inner));
        let build = inner.cost
            + self.operators(inner.rows * keys)
            + self.tuples(inner.rows)
            + self.spill(overflow * inner.bytes());
        let compared = if keys == 0.0 { inner.rows } else { 1.5 * keys };
        build.up_front()
            + outer.cost
            + self.operators(outer.rows * compared)
            + self.spill(overflow * outer.bytes())
    }

    /// Both inputs are already in order.
    pub fn merge_join(&self, outer: Stream, inner: Stream, keys: usize) -> Cost {
        outer.cost + inner.cost + self.operators((outer.rows + inner.rows) * 2.0 * keys as f64)
    }

    /// A nested loop over a stored copy of `inner`.
    pub fn replay(&self, outer: Stream, inner: Stream, conditions: usize) -> Cost {
        let spilled = if inner.bytes() > self.sort_bytes { inner.bytes() } else { 0.0 };
        let pairs = self.operators(outer.rows * inner.rows * (1 + conditions) as f64);
        outer.cost + inner.cost + pairs + self.spill(spilled * (outer.rows + 1.0) / 2.0)
    }

    /// `work` counts the keys and the calls.
    pub fn hash_groups(&self, input: Stream, groups: f64, work: usize) -> Cost {
        let overflow = self.overflow(Stream { rows: groups, ..input });
        let fill = input.cost
            + self.operators(input.rows * (work as f64 + 0.5))
            + self.spill(overflow * input.bytes());
        fill.up_front() + self.tuples(groups)
    }

    /// `input` is already in order.
    pub fn sorted_groups(&self, input: Stream, groups: f64, work: usize) -> Cost {
        input.cost + self.operators(input.rows * work as f64) + self.tuples(groups)
    }
}
