//! Choosing how to read one table.
//!
//! Without statistics, a condition that an index can answer is assumed to be worth the index.

use plimsoll_base::Result;
use plimsoll_catalog::Index;
use plimsoll_types::{Comparison, Volatility, key};

use super::{
    Optimizer,
    estimate::{BOUNDED, DISABLED, EQUAL, Estimate, SORT_ROW, list_length, surviving},
    implies,
    lower::{Built, Wanted},
};
use crate::{
    Expr, IndexScan, KeyBound, KeyMatch, KeyRange, Node, NodeKind, Op, Scan, SortKey, Test,
    walk::comparison,
};

const DESCENT: f64 = 4.0;
const INDEX_ROW: f64 = 3.0;
/// The most rows that one key of an index is assumed to have.
const ROWS_PER_KEY: f64 = 20.0;
/// The share of rows that a partial index holds.
const PARTIAL: f64 = 0.1;

pub(super) struct Path {
    method: Method,
    pub estimate: Estimate,
    /// It gives the wanted order.
    pub ordered: bool,
}

enum Method {
    Sequential,
    Address(Probe),
    Index(IndexPath),
}

#[derive(Default)]
struct IndexPath {
    index: usize,
    prefix: Vec<Probe>,
    /// At most one lower bound, one upper bound and one IS NOT NULL.
    range: Vec<Probe>,
    backward: bool,
    single: bool,
}

/// What one condition says about one key.
#[derive(Clone, Copy)]
struct Probe {
    condition: usize,
    /// Which of its arguments is the value.
    value: usize,
    kind: ProbeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProbeKind {
    Equal,
    IsNull,
    AnyOf,
    Above { inclusive: bool },
    Below { inclusive: bool },
    NotNull,
}

/// What `condition` says about `key`, in terms of values from outside the scan.
fn probe(scan: &Scan, key: &Expr, (index, condition): (usize, &&Expr)) -> Option<Probe> {
    let is_key = |expr: &Expr| expr.unlabelled().same(key.unlabelled());
    let is_fixed = |expr: &Expr| {
        let volatile = expr.volatility() == Volatility::Volatile && !expr.is_cursor_row();
        !volatile && !expr.reads(|slot| scan.slots().any(|own| own == slot))
    };
    let (value, kind) = match (&condition.op, &*condition.args) {
        (Op::Is(Test::Null), [operand]) if is_key(operand) => (0, ProbeKind::IsNull),
        (Op::Is(Test::NotNull), [operand]) if is_key(operand) => (0, ProbeKind::NotNull),
        (Op::Quantified { function, all: false }, [operand, array])
            if comparison(function) == Some(Comparison::Eq)
                && is_key(operand)
                && key::comparable(key.ty, array.ty.element()?)
                && is_fixed(array) =>
        {
            (1, ProbeKind::AnyOf)
        }
        _ => {
            let (comparison, left, right) =
                condition.as_comparison().filter(|it| key::comparable(it.1.ty, it.2.ty))?;
            let (value, comparison) = if is_key(left) && is_fixed(right) {
                (1, comparison)
            } else if is_key(right) && is_fixed(left) {
                (0, comparison.commuted())
            } else {
                return None;
            };
            let inclusive = matches!(comparison, Comparison::Ge | Comparison::Le);
            match comparison {
                Comparison::Eq => (value, ProbeKind::Equal),
                Comparison::Gt | Comparison::Ge => (value, ProbeKind::Above { inclusive }),
                Comparison::Lt | Comparison::Le => (value, ProbeKind::Below { inclusive }),
                Comparison::Ne => return None,
            }
        }
    };
    Some(Probe { condition: index, value, kind })
}

impl IndexPath {
    fn new(
        position: usize,
        index: &Index,
        scan: &Scan,
        keys: &[Expr],
        conditions: &[&Expr],
    ) -> Self {
        let mut path = Self { index: position, ..Self::default() };
        for key in keys {
            let unused = conditions
                .iter()
                .enumerate()
                .filter(|it| path.probes().all(|used| used.condition != it.0));
            let probes: Vec<_> = unused.filter_map(|it| probe(scan, key, it)).collect();
            let find =
                |test: &dyn Fn(ProbeKind) -> bool| probes.iter().find(|it| test(it.kind)).copied();
            let has_list = path.prefix.iter().any(|it| it.kind == ProbeKind::AnyOf);
            let exact = find(&|kind| kind == ProbeKind::Equal)
                .or_else(|| find(&|kind| kind == ProbeKind::IsNull))
                .or_else(|| find(&|kind| kind == ProbeKind::AnyOf && !has_list));
            let Some(exact) = exact else {
                path.range.extend(find(&|kind| matches!(kind, ProbeKind::Above { .. })));
                path.range.extend(find(&|kind| matches!(kind, ProbeKind::Below { .. })));
                path.range.extend(find(&|kind| kind == ProbeKind::NotNull));
                break;
            };
            path.prefix.push(exact);
        }
        // Until a deferred check has run, a unique index can hold duplicates.
        path.single = index.unique
            && !index.timing.is_deferrable()
            && path.prefix.len() == keys.len()
            && path.prefix.iter().all(|it| it.kind != ProbeKind::IsNull);
        path
    }

    fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.prefix.iter().chain(&self.range)
    }

    /// Whether it must run backwards to give `order`, if it can give it at all.
    fn direction(
        &self,
        index: &Index,
        scan: &Scan,
        keys: &[Expr],
        order: &[SortKey],
    ) -> Option<bool> {
        let is_pinned =
            |at: &usize| self.prefix.get(*at).is_some_and(|it| it.kind != ProbeKind::AnyOf);
        let (pinned, free): (Vec<_>, Vec<_>) = (0..keys.len()).partition(is_pinned);
        if self.single && free.is_empty() {
            return Some(false);
        }
        let (mut free, mut backward) = (free.into_iter(), None);
        for wanted in order {
            let is_wanted = |&at: &usize| keys[at].as_slot() == Some(wanted.slot);
            if pinned.iter().any(is_wanted) {
                continue;
            }
            let at = free.next().filter(is_wanted)?;
            let key = &index.keys[at];
            let reversed = key.descending != wanted.direction.descending;
            let validated =
                |column| scan.table.not_null_constraint(column).is_some_and(|it| it.validated);
            let has_nulls = at >= self.prefix.len() + usize::from(!self.range.is_empty())
                && !key.column().is_some_and(validated);
            let nulls_agree = (key.nulls_first != reversed) == wanted.direction.nulls_first;
            if *backward.get_or_insert(reversed) != reversed || has_nulls && !nulls_agree {
                return None;
            }
        }
        Some(backward.unwrap_or(false))
    }

    /// How many descents it makes, and how many of `rows` it finds.
    fn extent(&self, mut rows: f64, conditions: &[&Expr]) -> (f64, f64) {
        let mut descents = 1.0;
        for probe in self.probes() {
            match probe.kind {
                ProbeKind::Above { .. } | ProbeKind::Below { .. } => rows *= BOUNDED * BOUNDED,
                ProbeKind::NotNull => {}
                ProbeKind::IsNull => rows *= EQUAL,
                ProbeKind::Equal | ProbeKind::AnyOf => rows = (rows * EQUAL).min(ROWS_PER_KEY),
            }
            if probe.kind == ProbeKind::AnyOf {
                descents = list_length(&conditions[probe.condition].args[1]);
            }
        }
        // More matched columns are better, however few rows are left; a whole unique key is best.
        let each = if self.single {
            1.0
        } else {
            rows.max(1.0) + 1.0 / (1 + self.probes().count()) as f64
        };
        (descents, descents * each)
    }
}

impl Optimizer<'_, '_> {
    pub(super) fn access(&self, scan: &Scan, conditions: &[&Expr], wanted: Wanted<'_>) -> Path {
        let total = self.table_rows.get(&scan.table.oid).copied().unwrap_or(1.0);
        let full_cost = total + if self.methods.seqscan { 0.0 } else { DISABLED };
        let address = scan.address().map(|slot| self.work.read(slot));
        let mut addresses =
            conditions.iter().enumerate().filter_map(|it| probe(scan, address.as_ref()?, it));
        if let Some(probe) = addresses.find(|it| it.kind == ProbeKind::Equal) {
            let estimate = Estimate { rows: 1.0, cost: 1.0, full_cost };
            return Path { method: Method::Address(probe), estimate, ordered: true };
        }
        // What a path costs by the time its rows are in order and the limit is reached.
        let score = |path: &Path| {
            let Estimate { rows, cost, .. } = path.estimate;
            match (path.ordered, wanted.limit) {
                (true, Some(limit)) if cost < DISABLED => cost * (limit.max(1.0) / rows).min(1.0),
                (true, _) => cost,
                (false, _) => {
                    cost + rows * SORT_ROW + if self.methods.sort { 0.0 } else { DISABLED }
                }
            }
        };
        let rows = surviving(total, conditions.iter().copied());
        let estimate = Estimate { rows, cost: full_cost, full_cost };
        let mut best =
            Path { method: Method::Sequential, estimate, ordered: wanted.order.is_empty() };
        for (position, index) in scan.table.indexes.iter().enumerate() {
            let Some((keys, predicate)) = self.index_keys(scan, index) else { continue };
            if predicate.is_some_and(|predicate| !implies(conditions, predicate)) {
                continue;
            }
            let mut path = IndexPath::new(position, index, scan, &keys, conditions);
            let direction = path.direction(index, scan, &keys, wanted.order);
            let narrows =
                predicate.is_some() || path.probes().any(|it| it.kind != ProbeKind::NotNull);
            if !narrows && (direction.is_none() || wanted.order.is_empty()) {
                continue;
            }
            path.backward = direction == Some(true);
            let held = if predicate.is_some() { total * PARTIAL } else { total };
            let (descents, found) = path.extent(held, conditions);
            let rest =
                (0..conditions.len()).filter(|&at| path.probes().all(|it| it.condition != at));
            let rows = surviving(found.min(total), rest.map(|at| conditions[at]));
            let cost = descents * DESCENT + found * INDEX_ROW;
            let cost = cost + if self.methods.indexscan { 0.0 } else { DISABLED };
            let estimate = Estimate { rows, cost, full_cost };
            let candidate =
                Path { method: Method::Index(path), estimate, ordered: direction.is_some() };
            let beats_scan =
                narrows && self.methods.indexscan && matches!(best.method, Method::Sequential);
            if beats_scan || score(&candidate) < score(&best) {
                best = candidate;
            }
        }
        best
    }

    /// The keys and the predicate of an index that may be scanned, over the scan's slots.
    fn index_keys(&self, scan: &Scan, index: &Index) -> Option<(Vec<Expr>, Option<&Expr>)> {
        if !self.work.planner.schema.may_scan(index) {
            return None;
        }
        if let Some(exprs) = self.work.index_exprs.get(&(scan.address()?, index.oid)) {
            return Some((exprs.keys.clone(), exprs.predicate.as_ref()));
        }
        let keys =
            index.keys.iter().map(|key| Some(self.work.read(scan.column(key.column()?.index())?)));
        Some((keys.collect::<Option<_>>()?, None))
    }

    #[inline(never)]
    pub(super) fn scan(
        &mut self,
        scan: Scan,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let Path { method, estimate, ordered } =
            self.access(&scan, &conditions.iter().collect::<Vec<_>>(), wanted);
        let mut conditions: Vec<_> = conditions.into_iter().map(Some).collect();
        let mut used = Vec::new();
        let mut value = |probe: &Probe| {
            let condition = conditions[probe.condition].take().expect("a condition is used once");
            let value = self.work.copy(&condition.args[probe.value]);
            used.push(condition);
            value
        };
        let kind = match method {
            Method::Sequential => NodeKind::SeqScan(scan),
            Method::Address(probe) => NodeKind::TidScan { scan, address: value(&probe)? },
            Method::Index(IndexPath { index, prefix: exact, range: bounds, backward, single }) => {
                let mut prefix = Vec::new();
                for probe in &exact {
                    prefix.push(match (probe.kind, value(probe)?) {
                        (ProbeKind::IsNull, _) => KeyMatch::IsNull,
                        (ProbeKind::AnyOf, array) => KeyMatch::AnyOf(array),
                        (_, value) => KeyMatch::Equal(value),
                    });
                }
                let mut range = None;
                for probe in &bounds {
                    let (range, value) =
                        (range.get_or_insert_with(KeyRange::default), value(probe)?);
                    match probe.kind {
                        ProbeKind::Above { inclusive } => {
                            range.lower = Some(KeyBound { value, inclusive })
                        }
                        ProbeKind::Below { inclusive } => {
                            range.upper = Some(KeyBound { value, inclusive })
                        }
                        _ => {}
                    }
                }
                let is_key =
                    |it: &&(usize, _)| used.iter().any(|term| term.reads(|slot| slot == it.1));
                let key_columns = scan.columns.iter().filter(is_key).copied().collect();
                let scan = IndexScan {
                    scan,
                    index,
                    prefix,
                    range,
                    backward,
                    single,
                    conditions: used,
                    key_columns,
                };
                NodeKind::IndexScan(Box::new(scan))
            }
        };
        let node =
            Node::new(kind, estimate.rows).with_filter(conditions.into_iter().flatten().collect());
        Ok(Built { node, ordered })
    }
}
