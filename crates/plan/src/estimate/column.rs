//! What share of one column's rows have a value, or lie below one.

use std::sync::Arc;

use plimsoll_catalog::ColumnStatistics;
use plimsoll_types::{Datum, Repr, Type, Value, compare};

/// Assumed of a column that was never analysed.
pub(super) const UNKNOWN_DISTINCT: f64 = 200.0;
const UNKNOWN_NULLS: f64 = 0.005;

/// All that is known of the values in one column of a table.
pub(super) struct Distribution {
    pub ty: Type,
    pub rows: f64,
    /// A unique index covers it alone.
    pub is_unique: bool,
    pub not_null: bool,
    pub statistics: Option<Arc<ColumnStatistics>>,
}

impl Distribution {
    pub fn null_share(&self) -> f64 {
        match &self.statistics {
            _ if self.not_null => 0.0,
            Some(statistics) => statistics.null_share,
            None => UNKNOWN_NULLS,
        }
    }

    /// How many different values it has, if that is known.
    pub fn known_distinct(&self) -> Option<f64> {
        let distinct = match self.statistics.as_ref().map_or(0.0, |it| it.distinct) {
            _ if self.is_unique => self.rows * (1.0 - self.null_share()),
            0.0 if self.ty == Type::BOOL => 2.0,
            0.0 => return None,
            share if share < 0.0 => -share * self.rows,
            count => count,
        };
        Some(distinct.max(1.0))
    }

    pub fn distinct(&self) -> f64 {
        self.known_distinct().unwrap_or(UNKNOWN_DISTINCT.min(self.rows))
    }

    /// The share that equals a value which is not known yet.
    pub fn average_equal(&self) -> f64 {
        (1.0 - self.null_share()) / self.distinct()
    }

    /// The share that equals a value which is not among the common ones.
    pub fn rare_equal(&self) -> f64 {
        let Some(it) = self.statistics.as_ref().filter(|_| !self.is_unique) else {
            return self.average_equal();
        };
        let share = it.other_share() / (self.distinct() - it.common.len() as f64).max(1.0);
        it.common.last().map_or(share, |least| share.min(least.1))
    }

    pub fn equal(&self, value: Datum<'_>) -> f64 {
        let mut common = self.statistics.iter().flat_map(|it| &it.common);
        let found =
            common.find(|it| compare(self.ty, it.0.datum(), value).is_ok_and(|it| it.is_eq()));
        found.map_or_else(|| self.rare_equal(), |common| common.1)
    }

    /// The share that is less than `value`, if there are statistics.
    pub fn below(&self, value: Datum<'_>) -> Option<f64> {
        let it = self.statistics.as_ref()?;
        let is_below =
            |other: &Value| compare(self.ty, other.datum(), value).is_ok_and(|it| it.is_lt());
        let common: f64 = it.common.iter().filter(|it| is_below(&it.0)).map(|it| it.1).sum();
        let bounds = &it.histogram;
        let parts = bounds.len().saturating_sub(1) as f64;
        let others = match bounds.partition_point(is_below) {
            _ if bounds.is_empty() => 0.5,
            0 => 0.0,
            at if at == bounds.len() => 1.0,
            at => ((at - 1) as f64 + self.between(&bounds[at - 1], value, &bounds[at])) / parts,
        };
        // The table may have grown past the ends of its histogram.
        let margin = 0.01 / parts.max(1.0);
        Some(common + others.clamp(margin, 1.0 - margin) * it.other_share())
    }

    /// From 0 to 1: where `value` lies from `low` to `high`.
    fn between(&self, low: &Value, value: Datum<'_>, high: &Value) -> f64 {
        let (low, high) = (low.datum(), high.datum());
        let shared = low.bytes().iter().zip(high.bytes()).take_while(|(a, b)| a == b).count();
        let is_text =
            self.ty.repr() == Repr::Varlen && self.ty.is_collatable() && !self.ty.is_array();
        let number = |value: Datum<'_>| match value {
            Datum::Int(int) => int as f64,
            Datum::Float(float) => float,
            Datum::Bytes(text) if is_text => text
                .iter()
                .skip(shared)
                .take(6)
                .rfold(0.0, |rest, &it| (f64::from(it) + rest) / 256.0),
            _ => f64::NAN,
        };
        let place = (number(value) - number(low)) / (number(high) - number(low));
        if place.is_finite() { place.clamp(0.0, 1.0) } else { 0.5 }
    }

    /// The share that passes `test`, judged by the values that the statistics hold.
    pub fn passing(&self, guess: f64, mut test: impl FnMut(Datum<'_>) -> bool) -> Option<f64> {
        let it = self.statistics.as_ref()?;
        let common: f64 = it.common.iter().filter(|it| test(it.0.datum())).map(|it| it.1).sum();
        let hits = it.histogram.iter().filter(|bound| test(bound.datum())).count() as f64;
        Some(common + it.other_share() * (hits + guess) / (it.histogram.len() as f64 + 1.0))
    }
}
