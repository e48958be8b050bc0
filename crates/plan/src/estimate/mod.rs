//! What share of rows a condition keeps, from the statistics that ANALYZE gathered.
//!
//! Columns are taken to be independent. Statistics that cannot be read count as none: an estimate
//! changes a plan's speed, never its answer.

mod column;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::sync::Arc;

use hashbrown::HashMap;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{ColumnId, ColumnStatistics, Table};
use plimsoll_memory::{Account, Arena, Charge};
use plimsoll_types::{Call, Comparison, Datum, Function, Type, Volatility, array::Array, key};

use crate::{Expr, Op, Scan, Schema, Slot, Test};
use column::{Distribution, UNKNOWN_DISTINCT};

/// The shares that are assumed when nothing is known.
const EQUAL: f64 = 1.0 / UNKNOWN_DISTINCT;
const BOUNDED: f64 = 1.0 / 3.0;
const BETWEEN: f64 = 0.005;
const MATCHING: f64 = 0.005;
const ANYTHING: f64 = 0.5;
const LIST_LENGTH: f64 = 10.0;
const VARLEN_WIDTH: f64 = 32.0;

/// A list is estimated by this many of its values.
const LIST_SAMPLE: usize = 100;
/// A column is skewed if its commonest value is this many times as frequent as a rare one.
const SKEW: f64 = 10.0;

struct Source {
    table: Arc<Table>,
    column: ColumnId,
    rows: f64,
    /// Loaded on first use: most columns are in no condition.
    distribution: OnceCell<Distribution>,
}

pub(crate) struct Estimator<'a> {
    schema: &'a dyn Schema,
    sources: HashMap<Slot, Source>,
    interruption: OnceCell<Error>,
    charge: Charge,
}

/// The shares that one column's lower and upper bounds keep. `None` within is "not known".
struct Range {
    slot: Slot,
    sides: [Option<Option<f64>>; 2],
}

impl<'a> Estimator<'a> {
    pub fn new(schema: &'a dyn Schema, account: &Account) -> Self {
        Self {
            schema,
            sources: HashMap::new(),
            interruption: OnceCell::new(),
            charge: Charge::new(account),
        }
    }

    /// Notes which columns a scan's slots hold, and how many rows its table has.
    pub fn learn(&mut self, scan: &Scan, rows: f64) -> Result<()> {
        scan.columns.iter().try_for_each(|&(at, slot)| {
            self.add(slot, scan.table.clone(), ColumnId(at as u16), rows.max(1.0))
        })
    }

    /// Notes that `new` is a copy of `of`.
    pub fn alias(&mut self, new: Slot, of: Slot) -> Result<()> {
        let Some(it) = self.sources.get(&of) else { return Ok(()) };
        self.add(new, it.table.clone(), it.column, it.rows)
    }

    fn add(&mut self, slot: Slot, table: Arc<Table>, column: ColumnId, rows: f64) -> Result<()> {
        if !self.sources.contains_key(&slot) {
            self.charge.grow(3 * size_of::<(Slot, Source)>())?;
            self.sources
                .insert(slot, Source { table, column, rows, distribution: OnceCell::new() });
        }
        Ok(())
    }

    fn of_slot(&self, slot: Slot) -> Option<&Distribution> {
        let Source { table, column, rows, distribution } = self.sources.get(&slot)?;
        Some(distribution.get_or_init(|| Distribution {
            ty: table.column(*column).ty,
            rows: *rows,
            is_unique: table.indexes.iter().any(|index| {
                index.is_plain_key()
                    && index.is_valid()
                    && matches!(&index.keys[..], [key] if key.column() == Some(*column))
            }),
            not_null: table.column(*column).not_null,
            statistics: self.statistics(table, *column),
        }))
    }

    pub fn statistics(&self, table: &Table, column: ColumnId) -> Option<Arc<ColumnStatistics>> {
        self.schema.statistics(table, column).unwrap_or_else(|error| {
            if error.fatal || error.state == SqlState::QUERY_CANCELED {
                self.interruption.get_or_init(|| error);
            }
            None
        })
    }

    /// Fails if the statement was told to end while statistics were being read.
    pub fn finish(self) -> Result<()> {
        self.interruption.into_inner().map_or(Ok(()), Err)
    }

    /// The column that an expression simply is.
    fn column(&self, mut expr: &Expr) -> Option<(Slot, &Distribution)> {
        while let (Op::Relabel(_), [inner]) = (&expr.op, &*expr.args) {
            expr = inner;
        }
        let slot = expr.as_slot()?;
        Some((slot, self.of_slot(slot)?))
    }

    /// The share of rows, or of a join's pairs of rows, that pass all `conditions`.
    pub fn selectivity<'e>(&self, conditions: impl Iterator<Item = &'e Expr>) -> f64 {
        let mut ranges: Vec<Range> = Vec::new();
        let mut share = 1.0;
        for term in conditions.flat_map(Expr::terms) {
            let Some((slot, is_upper, kept)) = self.bound(term) else {
                share *= self.share(term).clamp(0.0, 1.0);
                continue;
            };
            let at = ranges.iter().position(|range| range.slot == slot).unwrap_or_else(|| {
                ranges.push(Range { slot, sides: [None, None] });
                ranges.len() - 1
            });
            let side = &mut ranges[at].sides[usize::from(is_upper)];
            *side = Some(kept.into_iter().chain(side.flatten()).reduce(f64::min));
        }
        ranges.iter().fold(share, |share, range| share * self.range_share(range))
    }

    fn range_share(&self, range: &Range) -> f64 {
        match (range.sides, self.of_slot(range.slot)) {
            ([Some(Some(above)), Some(Some(below))], Some(column)) => {
                (above + below - (1.0 - column.null_share())).max(column.rare_equal())
            }
            ([Some(_), Some(_)], _) => BETWEEN,
            ([above, below], _) => above.or(below).flatten().unwrap_or(BOUNDED),
        }
    }

    /// A comparison of a column with something else, turned so that the column comes first.
    fn against<'e>(&self, term: &'e Expr) -> Option<(Slot, &Distribution, Comparison, &'e Expr)> {
        let (comparison, left, right) = term.as_comparison()?;
        match (self.column(left), self.column(right)) {
            (Some((slot, column)), None) => Some((slot, column, comparison, right)),
            (None, Some((slot, column))) => Some((slot, column, comparison.commuted(), left)),
            _ => None,
        }
    }

    /// If `term` bounds a column: which, whether from above, and the share kept if that is known.
    fn bound(&self, term: &Expr) -> Option<(Slot, bool, Option<f64>)> {
        let (slot, column, comparison, other) = self.against(term)?;
        let (is_upper, counts_equal) = match comparison {
            Comparison::Lt => (true, false),
            Comparison::Le => (true, true),
            Comparison::Gt => (false, true),
            Comparison::Ge => (false, false),
            Comparison::Eq | Comparison::Ne => return None,
        };
        let kept = match constant(column, other) {
            Some(value) => column.below(value).map(|below| {
                let present = 1.0 - column.null_share();
                let below =
                    (below + if counts_equal { column.equal(value) } else { 0.0 }).min(present);
                if is_upper { below } else { present - below }
            }),
            None => self.by_trial(term, BOUNDED),
        };
        Some((slot, is_upper, kept))
    }

    fn share(&self, term: &Expr) -> f64 {
        let account = self.charge.account();
        if !account.if_at_hand(|| account.check_stack()) {
            return ANYTHING;
        }
        let of = |expr: &Expr| self.selectivity(std::iter::once(expr));
        let nulls = |expr| self.column(expr).map_or(EQUAL, |it| it.1.null_share());
        match (&term.op, &*term.args, term.as_comparison()) {
            (_, _, Some((Comparison::Eq, left, right))) => self.equal(left, right),
            (_, _, Some((Comparison::Ne, left, right))) => {
                let present = |expr| self.column(expr).map_or(1.0, |it| 1.0 - it.1.null_share());
                present(left) * present(right) - self.equal(left, right)
            }
            (_, _, Some(_)) => BOUNDED,
            (Op::Const(value), ..) => f64::from(value.datum().is_true()),
            (Op::Slot(_), ..) => self.column(term).map_or(ANYTHING, |it| it.1.equal(Datum::TRUE)),
            (Op::Or, terms, _) => 1.0 - terms.iter().map(|it| 1.0 - of(it)).product::<f64>(),
            (Op::Is(Test::True), [inner], _) => of(inner),
            (Op::Is(Test::NotFalse), [inner], _) => of(inner) + nulls(inner),
            (Op::Not | Op::Is(Test::NotTrue | Test::False), [inner], _) => 1.0 - of(inner),
            (Op::Is(Test::Null), [inner], _) => nulls(inner),
            (Op::Is(Test::NotNull), [inner], _) => 1.0 - nulls(inner),
            (Op::Distinct(_), [left, right], _) => 1.0 - self.equal(left, right),
            (Op::InSet(set), [value], _) => self.listed(value, &set.array),
            (Op::Quantified { function, all }, [value, list], _) => match (function.name, all) {
                ("=", false) => self.listed(value, list),
                ("<>", true) => 1.0 - self.listed(value, list),
                _ => ANYTHING,
            },
            (Op::Call(function, _), ..) => {
                let guess = match function.name {
                    "~~" | "~~*" | "~" | "~*" | "^@" | "starts_with" => MATCHING,
                    "!~~" | "!~~*" | "!~" | "!~*" => 1.0 - MATCHING,
                    _ => BOUNDED,
                };
                self.by_trial(term, guess).unwrap_or(guess)
            }
            _ => ANYTHING,
        }
    }

    fn equal(&self, left: &Expr, right: &Expr) -> f64 {
        match (self.column(left), self.column(right), left, right) {
            (Some((_, a)), Some((_, b)), ..) => {
                (1.0 - a.null_share()) * (1.0 - b.null_share()) / a.distinct().max(b.distinct())
            }
            (Some((_, column)), None, _, other) | (None, Some((_, column)), other, _) => {
                constant(column, other)
                    .map_or_else(|| column.average_equal(), |it| column.equal(it))
            }
            (None, None, ..) => EQUAL,
        }
    }

    /// The share in which `value` equals an element of `list`.
    fn listed(&self, value: &Expr, list: &Expr) -> f64 {
        let column = self.column(value).map(|it| it.1);
        let element = list.ty.element().unwrap_or(list.ty);
        let known = list.as_const().and_then(|it| Array::parse(element, it.datum().bytes()).ok());
        let each = column.map_or(EQUAL, Distribution::average_equal);
        let share = match (known, column.filter(|it| key::comparable(it.ty, element))) {
            (Some(array), Some(column)) => {
                let tried = array.iter().take(LIST_SAMPLE).filter_map(Datum::non_null);
                let sum: f64 = tried.map(|value| column.equal(value)).sum();
                sum * (array.len() as f64 / LIST_SAMPLE as f64).max(1.0)
            }
            (Some(array), None) => each * array.len() as f64,
            _ if matches!(list.op, Op::Array) => each * list.args.len() as f64,
            _ => each * LIST_LENGTH,
        };
        share.min(1.0 - column.map_or(0.0, Distribution::null_share))
    }

    /// Tries a function of a column and a constant on the values in the column's statistics.
    fn by_trial(&self, term: &Expr, guess: f64) -> Option<f64> {
        let (Op::Call(function, _), [left, right]) = (&term.op, &*term.args) else { return None };
        let function: &Function = function;
        let (at, column, fixed) = match (left.as_const(), right.as_const()) {
            _ if function.volatility == Volatility::Volatile => return None,
            (None, Some(fixed)) => (0, self.column(left)?.1, fixed),
            (Some(fixed), None) => (1, self.column(right)?.1, fixed),
            _ => return None,
        };
        let (arena, arg_types) = (Arena::new(self.charge.account()), &[left.ty, right.ty]);
        column.passing(guess, |value| {
            let call =
                Call { arena: &arena, context: self.schema.context(), arg_types, result: term.ty };
            let mut args = [fixed.datum(); 2];
            args[at] = value;
            function.call(&call, &args).is_ok_and(Datum::is_true)
        })
    }

    /// The share of outer rows for which some of `inner_rows` rows has `inner` equal to `outer`.
    pub fn match_share(&self, outer: &Expr, inner: &Expr, inner_rows: f64) -> f64 {
        let Some((_, outer)) = self.column(outer) else { return ANYTHING };
        let offered = self.column(inner).and_then(|it| it.1.known_distinct());
        let share = match (outer.known_distinct(), offered) {
            (Some(wanted), offered) => offered.unwrap_or(inner_rows).min(inner_rows) / wanted,
            (None, _) => ANYTHING,
        };
        share.min(1.0) * (1.0 - outer.null_share())
    }

    /// How many different combinations of `keys` are among `rows` rows.
    pub fn groups(&self, rows: f64, keys: &[Slot]) -> f64 {
        let distinct = |&key: &Slot| match self.of_slot(key) {
            // Only some of the table's rows may be left, and so only some of its values.
            Some(it) => {
                let missed = (1.0 - (rows / it.rows).min(1.0)).powf(it.rows / it.distinct());
                it.distinct() * (1.0 - missed)
            }
            None => UNKNOWN_DISTINCT,
        };
        keys.iter().map(distinct).product::<f64>().min(rows).max(1.0)
    }

    /// The mean bytes of a slot's values.
    pub fn width(&self, slot: Slot, ty: Type) -> f64 {
        let measured = || Some(self.of_slot(slot)?.statistics.as_ref()?.width);
        ty.repr().width().map(|width| width as f64).or_else(measured).unwrap_or(VARLEN_WIDTH)
    }

    /// From -1 to 1: how well a table's rows lie in the order of a column.
    pub fn correlation(&self, table: &Table, column: ColumnId) -> f64 {
        self.statistics(table, column).and_then(|it| it.correlation).unwrap_or(0.0)
    }

    /// Whether the share that a comparison with a parameter keeps depends much on its value.
    pub fn value_matters(&self, term: &Expr) -> bool {
        let Some((_, column, comparison, other)) = self.against(term) else { return false };
        let Some(statistics) = column.statistics.as_ref().filter(|_| other.as_const().is_none())
        else {
            return false;
        };
        match comparison {
            Comparison::Eq | Comparison::Ne => {
                let rare = column.rare_equal().max(1.0 / column.rows);
                let least = statistics.common.last().filter(|_| statistics.histogram.is_empty());
                let rare = least.map_or(rare, |it| it.1);
                statistics.common.first().is_some_and(|most| most.1 > SKEW * rare)
            }
            _ => true,
        }
    }
}

/// The value of `expr`, if it is a constant that compares with the column's values as they are.
fn constant<'e>(column: &Distribution, expr: &'e Expr) -> Option<Datum<'e>> {
    expr.as_const().filter(|_| key::comparable(column.ty, expr.ty))?.datum().non_null()
}
