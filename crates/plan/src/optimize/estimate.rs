//! Guessing how many rows a tree gives and what they cost, from table sizes and uniqueness alone.
//!
//! The unit of cost is reading one row in a sequential scan.

use plimsoll_base::{PAGE_SIZE, Result};
use plimsoll_catalog::Table;
use plimsoll_types::{Comparison, Value, array::Array};

use super::{Optimizer, lower::Wanted};
use crate::{
    Expr, JoinKind, Op, Test,
    logical::{Join, Rel, Step},
};

/// Added to the cost of a method that is turned off.
pub(super) const DISABLED: f64 = 1e14;
/// What sorting adds to the cost of a row.
pub(super) const SORT_ROW: f64 = 4.0;
/// The share of rows that equal a given value.
pub(super) const EQUAL: f64 = 0.005;
/// The share of rows on one side of a bound.
pub(super) const BOUNDED: f64 = 1.0 / 3.0;
/// The rows of a function, a CTE or a virtual table.
pub(super) const UNKNOWN_ROWS: f64 = 100.0;
/// A table that was never counted is probably about to grow, and its plan may be kept.
const NEW_TABLE_BLOCKS: u32 = 10;
const ROW_OVERHEAD: usize = 40;
const VARLEN_WIDTH: usize = 32;
const MAX_ROWS: f64 = 1e12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub rows: f64,
    pub cost: f64,
    /// The cost if no condition helped.
    pub full_cost: f64,
}

impl Estimate {
    fn of(rows: f64, cost: f64) -> Self {
        Self { rows, cost, full_cost: cost }
    }
}

/// How many of `rows` pass all `conditions`.
pub(super) fn surviving<'e>(rows: f64, conditions: impl Iterator<Item = &'e Expr>) -> f64 {
    conditions.fold(rows, |rows, condition| rows * selectivity(condition)).max(1.0)
}

fn selectivity(condition: &Expr) -> f64 {
    let parts = condition.args.iter().map(selectivity);
    match (&condition.op, condition.as_comparison()) {
        (_, Some((Comparison::Eq, ..))) | (Op::Is(Test::Null), _) => EQUAL,
        (_, Some((Comparison::Ne, ..))) | (Op::Is(Test::NotNull), _) => 1.0 - EQUAL,
        (_, Some(_)) => BOUNDED,
        (Op::And, _) => parts.product(),
        (Op::Or, _) => parts.sum::<f64>().min(1.0),
        (Op::Not, _) => 1.0 - parts.sum::<f64>().min(1.0 - EQUAL),
        (Op::Quantified { all: false, .. }, _) => {
            (EQUAL * list_length(&condition.args[1])).min(0.5)
        }
        _ => 0.5,
    }
}

pub(super) fn list_length(array: &Expr) -> f64 {
    let known =
        |value: &Value| Some(Array::parse(array.ty.element()?, value.datum().bytes()).ok()?.len());
    array.as_const().and_then(known).map_or(10.0, |len| len as f64)
}

pub(super) fn groups(rows: f64, keys: usize) -> f64 {
    if keys == 0 { 1.0 } else { (rows / 2.0).min(keys as f64 / EQUAL).max(1.0) }
}

/// The rows that a LIMIT lets through, plus those that its OFFSET skips.
pub(super) fn limited(count: &Option<Expr>, offset: &Option<Expr>) -> Option<f64> {
    let number = |expr: &Expr| match expr.as_const() {
        Some(value) => value.datum().non_null().map(|it| it.int().max(0) as f64),
        None => Some(UNKNOWN_ROWS),
    };
    Some(number(count.as_ref()?)? + offset.as_ref().and_then(number).unwrap_or(0.0))
}

impl Optimizer<'_, '_> {
    pub(super) fn size_table(&mut self, table: &Table) -> Result<()> {
        if self.table_rows.contains_key(&table.oid) {
            return Ok(());
        }
        let blocks = self.work.planner.schema.blocks(table)?;
        let rows = match table.size.rows {
            Some(rows) if table.size.pages > 0 && rows > 0 => {
                rows as f64 * f64::from(blocks) / f64::from(table.size.pages)
            }
            _ => {
                let widths =
                    table.live_columns().map(|it| it.1.ty.repr().width().unwrap_or(VARLEN_WIDTH));
                let per_block = PAGE_SIZE / (ROW_OVERHEAD + widths.sum::<usize>());
                f64::from(blocks.max(NEW_TABLE_BLOCKS)) * per_block.max(1) as f64
            }
        };
        self.table_rows.insert(table.oid, rows.max(1.0));
        Ok(())
    }

    /// For the rows of `rel` that pass `conditions`, which may read slots from outside it.
    pub(super) fn estimate(&self, rel: &Rel, conditions: &[&Expr]) -> Result<Estimate> {
        self.work.descend()?;
        let whole = match rel {
            Rel::Table(scan) => {
                return Ok(self.access(scan, conditions, Wanted::default()).estimate);
            }
            Rel::Join(join) => return self.estimate_join(join, conditions),
            Rel::Over(input, step) => return self.estimate_step(input, step, conditions),
            Rel::Unit => Estimate::of(1.0, 0.0),
            Rel::Values { rows, .. } => Estimate::of(*rows as f64, *rows as f64),
            Rel::Feed { .. } | Rel::Virtual { .. } | Rel::Cte { .. } => {
                Estimate::of(UNKNOWN_ROWS, UNKNOWN_ROWS)
            }
            Rel::Set(set) => {
                let mut total = Estimate::of(0.0, 0.0);
                for (branch, _) in &set.branches {
                    let branch = self.estimate(branch, &[])?;
                    total = Estimate::of(total.rows + branch.rows, total.cost + branch.cost);
                }
                total
            }
        };
        Ok(Estimate { rows: surviving(whole.rows, conditions.iter().copied()), ..whole })
    }

    fn estimate_step(&self, input: &Rel, step: &Step, conditions: &[&Expr]) -> Result<Estimate> {
        let outputs = step.outputs();
        let passes = |condition: &&Expr| match step {
            Step::Filter(_) | Step::Sort(_) => true,
            Step::Project(assignments) => {
                assignments.iter().all(|it| it.value.is_repeatable())
                    && !condition.reads(|slot| outputs.contains(&slot))
            }
            _ => false,
        };
        let (mut below, above): (Vec<_>, Vec<_>) = conditions.iter().copied().partition(passes);
        if let Step::Filter(condition) = step {
            below.extend(condition.terms());
        }
        let input = self.estimate(input, &below)?;
        let (rows, work) = match step {
            Step::Expand { .. } => (input.rows * UNKNOWN_ROWS, input.rows * UNKNOWN_ROWS),
            Step::Aggregate { keys, .. } | Step::Unique(keys) => {
                (groups(input.rows, keys.len()), input.rows)
            }
            Step::Sort(_) | Step::Window { .. } => (input.rows, input.rows * SORT_ROW),
            Step::Limit { count, offset, .. } => {
                (limited(count, offset).unwrap_or(f64::MAX).min(input.rows), 0.0)
            }
            _ => (input.rows, 0.0),
        };
        let cost = input.cost + work;
        let full_cost = if below.is_empty() { cost } else { input.full_cost + work };
        Ok(Estimate { rows: surviving(rows, above.into_iter()), cost, full_cost })
    }

    fn estimate_join(&self, join: &Join, conditions: &[&Expr]) -> Result<Estimate> {
        let right_slots = join.right.defined();
        let reads_right =
            |condition: &&Expr| join.kind == JoinKind::Full || condition.reads_any(&right_slots);
        let (mut late, mut early): (Vec<_>, Vec<_>) =
            conditions.iter().copied().partition(reads_right);
        let mut matching = join.condition.terms();
        if join.kind == JoinKind::Inner {
            early.extend(matching.extract_if(.., |term| !reads_right(term)));
            matching.append(&mut late);
        }
        let (left, right) =
            (self.estimate(&join.left, &early)?, self.estimate(&join.right, &matching)?);
        let rows = surviving(joined_rows(join.kind, left.rows, right.rows), late.into_iter());
        let cost = left.cost + (left.rows * right.cost).min(right.full_cost + left.rows);
        Ok(Estimate { rows, cost, full_cost: cost.max(left.full_cost + right.full_cost) })
    }
}

/// `matches` is how many inner rows each outer row finds.
pub(super) fn joined_rows(kind: JoinKind, outer: f64, matches: f64) -> f64 {
    let share = if matches!(kind, JoinKind::Semi | JoinKind::Anti) { 0.5 } else { matches };
    (outer * share).clamp(1.0, MAX_ROWS)
}
