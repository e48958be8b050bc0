//! Choosing between a sequential scan of a table and each of its indexes.
//!
//! A few rows are always fetched by an index if one can find them, however small the table: the plan
//! may outlive that size, and under SERIALIZABLE a sequential scan locks the whole table. Where
//! there are no statistics, a condition that an index can answer is taken to find a few rows.

use plimsoll_base::Result;
use plimsoll_catalog::Index;
use plimsoll_types::{Comparison, Volatility, key};

use super::{
    Optimizer, implies,
    lower::{Built, Wanted},
    predict::{Prediction, TableSize, list_length},
    prefix,
};
use crate::{
    Assignment, Cost, Expr, IndexScan, KeyBound, KeyMatch, KeyRange, Node, NodeKind, Op, Scan,
    SortKey, Test, walk::comparison,
};

/// The most rows that count as a few.
const FEW_ROWS: f64 = 100.0;
/// Comparisons and page look-ups in one descent of an index.
const DESCENT_OPERATORS: f64 = 100.0;
const ENTRIES_PER_PAGE: f64 = 250.0;
/// An index whose order is this close to the table's is nearly as quick as a scan, whatever it finds.
const CLUSTERED: f64 = 0.9;
/// No choice of plan for a table with fewer rows is worth planning again.
const SMALL_TABLE: f64 = 1000.0;

pub(super) struct Path {
    method: Method,
    pub prediction: Prediction,
    /// It is an index scan that is taken whatever a sequential one would cost.
    pub is_sure: bool,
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
    /// At most one lower bound, one upper bound and one IS NOT NULL; or else one beginning.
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
    Above {
        inclusive: bool,
    },
    Below {
        inclusive: bool,
    },
    NotNull,
    /// It fixes how a text begins, and stays in the filter.
    Beginning,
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
        (_, [text, _]) if prefix::beginning(condition).is_some() && is_key(text) => {
            (1, ProbeKind::Beginning)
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
                let beginning = find(&|kind| kind == ProbeKind::Beginning && path.range.is_empty());
                path.range.extend(beginning.or_else(|| find(&|kind| kind == ProbeKind::NotNull)));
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
        computed: &[Assignment],
    ) -> Option<bool> {
        let is_pinned =
            |at: &usize| self.prefix.get(*at).is_some_and(|it| it.kind != ProbeKind::AnyOf);
        let (pinned, free): (Vec<_>, Vec<_>) = (0..keys.len()).partition(is_pinned);
        // A unique key is no order by itself: an old snapshot may see two rows with it.
        let (mut free, mut backward) = (free.into_iter(), None);
        for wanted in order {
            let is_wanted = |&at: &usize| match computed.iter().find(|it| it.slot == wanted.slot) {
                Some(key) => keys[at].same(&key.value),
                None => keys[at].as_slot() == Some(wanted.slot),
            };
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
}

impl Optimizer<'_, '_> {
    fn size(&self, scan: &Scan) -> TableSize {
        self.sizes.get(&scan.table.oid).copied().unwrap_or(TableSize { rows: 1.0, pages: 1.0 })
    }

    pub(super) fn scan_width(&self, scan: &Scan) -> f64 {
        self.width(scan.columns.iter().map(|column| &column.1))
    }

    pub(super) fn access(&self, scan: &Scan, conditions: &[&Expr], wanted: Wanted<'_>) -> Path {
        let (size, model) = (self.size(scan), self.model);
        let cost = Cost::running(size.pages * model.prices.seq_page)
            + model.tuples(size.rows)
            + model.operators(size.rows * conditions.len() as f64)
            + Cost::unless(self.methods.seqscan);
        let rows = self.surviving(size.rows, conditions.iter().copied());
        let whole = Prediction {
            rows,
            cost,
            ordered: wanted.order.is_empty(),
            unaided: cost.total,
            ..Default::default()
        };
        let address = scan.address().map(|slot| self.work.read(slot));
        let mut addresses =
            conditions.iter().enumerate().filter_map(|it| probe(scan, address.as_ref()?, it));
        if let Some(probe) = addresses.find(|it| it.kind == ProbeKind::Equal) {
            let cost = Cost::running(model.prices.random_page) + model.tuples(1.0);
            let prediction = Prediction { rows: 1.0, cost, ordered: true, probes: 1, ..whole };
            return Path { method: Method::Address(probe), prediction, is_sure: true };
        }
        let width = self.scan_width(scan);
        let price = |path: &Path| {
            self.price(path.prediction.stream(width), path.prediction.ordered, wanted)
        };
        let sequential = Path { method: Method::Sequential, prediction: whole, is_sure: false };
        let (mut best, mut any_sure) = (None, false);
        for (position, index) in scan.table.indexes.iter().enumerate() {
            let Some((keys, predicate)) = self.index_keys(scan, index) else { continue };
            if predicate.is_some_and(|predicate| !implies(conditions, predicate)) {
                continue;
            }
            let mut path = IndexPath::new(position, index, scan, &keys, conditions);
            let direction = path.direction(index, scan, &keys, wanted.order, &self.computed_keys);
            let narrows =
                predicate.is_some() || path.probes().any(|it| it.kind != ProbeKind::NotNull);
            let may_replace_table = (scan.table.size.all_visible > 0 || !self.methods.seqscan)
                && self.is_index_only(scan, position);
            if !narrows && (direction.is_none() || wanted.order.is_empty()) && !may_replace_table {
                continue;
            }
            path.backward = direction == Some(true);
            let (found, prediction) = self.predict_index(scan, &path, predicate, conditions, whole);
            let prediction = Prediction { ordered: direction.is_some(), ..prediction };
            let leading = index.keys.first().and_then(|key| key.column());
            let is_known =
                || leading.is_some_and(|it| self.estimator.statistics(&scan.table, it).is_some());
            let is_sure = narrows && self.methods.indexscan && (found <= FEW_ROWS || !is_known());
            let candidate = Path { method: Method::Index(path), prediction, is_sure };
            any_sure |= is_sure;
            if best.as_ref().is_none_or(|best| price(&candidate).beats(price(best))) {
                best = Some(candidate);
            }
        }
        best.filter(|best| any_sure || price(best).beats(price(&sequential))).unwrap_or(sequential)
    }

    /// How many rows an index scan fetches, and what it gives. `whole` is a sequential scan's.
    fn predict_index(
        &self,
        scan: &Scan,
        path: &IndexPath,
        predicate: Option<&Expr>,
        conditions: &[&Expr],
        whole: Prediction,
    ) -> (f64, Prediction) {
        let (size, model, prices) = (self.size(scan), self.model, self.model.prices);
        let list = path.prefix.iter().find(|it| it.kind == ProbeKind::AnyOf);
        let descents =
            list.map_or(1.0, |it| list_length(&conditions[it.condition].args[1]).max(1.0));
        let used = path.probes().map(|it| conditions[it.condition]);
        let mut found = self.surviving(size.rows, used.chain(predicate));
        if path.single {
            found = found.min(descents);
        }
        // Rows that lie in the index's order fill whole pages; others each want a page of their own.
        let clustering = self.clustering(scan, &scan.table.indexes[path.index]).powi(2);
        let fetched = found.max(1.0);
        let cached = (model.cache_pages / size.pages).min(1.0);
        let touched = size.pages * -(-fetched / size.pages).exp_m1();
        let scattered = (touched + (fetched - touched) * (1.0 - cached)) * prices.random_page;
        let runs = descents.min(size.pages);
        let packed = runs * prices.random_page + fetched / size.rows * size.pages * prices.seq_page;
        let leaves = |entries: f64| entries / ENTRIES_PER_PAGE * prices.random_page;
        let of_table = scattered + clustering * (packed - scattered).min(0.0);
        let reads = of_table * self.share_fetched(scan, path.index, size.pages) + leaves(fetched);
        let most_reads = if cached < 1.0 {
            f64::MAX
        } else {
            size.pages * prices.random_page + leaves(size.rows)
        };

        let unanswered = conditions.len() - path.probes().count();
        // Two indexes can look alike by the estimates, but a whole unique key is certain.
        let doubt = if path.single { 0.0 } else { 1.0 };
        let cost = model.operators(DESCENT_OPERATORS).up_front()
            + model.operators((descents - 1.0) * DESCENT_OPERATORS + fetched * unanswered as f64)
            + model.tuples(1.5 * fetched + doubt)
            + Cost::running(reads)
            + Cost::unless(self.methods.indexscan);
        let probes = path.probes().count() + usize::from(predicate.is_some());
        (
            found,
            Prediction { rows: whole.rows.min(found), cost, reads, most_reads, probes, ..whole },
        )
    }

    /// How closely the table's order follows the index's, from 0 to 1.
    fn clustering(&self, scan: &Scan, index: &Index) -> f64 {
        let leading = index.keys.first().and_then(|key| key.column());
        leading.map_or(0.0, |column| self.estimator.correlation(&scan.table, column).abs())
    }

    /// Whether the values of parameters could make another way of reading the table much better.
    fn depends_on_values(&self, scan: &Scan, method: &Method, conditions: &[Expr]) -> bool {
        let is_point =
            matches!(method, Method::Address(_) | Method::Index(IndexPath { single: true, .. }));
        if is_point || self.size(scan).rows < SMALL_TABLE {
            return false;
        }
        let has_parameter = |it: &Expr| it.find(&|it| matches!(it.op, Op::Param(_))).is_some();
        let varies = |it: &&Expr| {
            it.find(&|it| has_parameter(it) && self.estimator.value_matters(it)).is_some()
        };
        let varying: Vec<_> = conditions.iter().filter(varies).collect();
        let patterns = conditions.iter().filter_map(prefix::operands);
        for (text, ..) in patterns.filter(|(_, pattern, _)| has_parameter(pattern)) {
            let mut keys = scan.table.indexes.iter().filter_map(|it| self.index_keys(scan, it));
            if keys.any(|(keys, _)| keys.iter().any(|key| key.unlabelled().same(text.unlabelled())))
            {
                return true;
            }
        }

        scan.table.indexes.iter().any(|index| {
            let leading = index.keys.first().and_then(|key| scan.column(key.column()?.index()));
            let predicate = self.index_keys(scan, index).and_then(|it| it.1);
            let decides = |term: &Expr, it: &Expr| {
                has_parameter(term) && term.reads(|slot| it.reads(|own| own == slot))
            };
            predicate.is_some_and(|it| {
                !implies(&conditions.iter().collect::<Vec<_>>(), it)
                    && conditions.iter().any(|term| decides(term, it))
            }) || varying.iter().any(|term| term.reads(|slot| Some(slot) == leading))
                && self.clustering(scan, index) < CLUSTERED
        })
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
    pub(super) fn direct_scan(
        &mut self,
        scan: Scan,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let Path { mut method, prediction, .. } =
            self.access(&scan, &conditions.iter().collect::<Vec<_>>(), wanted);
        let stream = prediction.stream(self.scan_width(&scan));
        self.values_matter |= self.depends_on_values(&scan, &method, &conditions);
        let mut conditions: Vec<_> = conditions.into_iter().map(Some).collect();
        let (mut used, mut range) = (Vec::new(), None);
        if let Method::Index(path) = &mut method
            && let Some(probe) = path.range.pop_if(|it| it.kind == ProbeKind::Beginning)
            && let Some(condition) = &conditions[probe.condition]
        {
            range = Some(prefix::range(self.work, condition, &mut used)?);
        }
        let derived = used.len();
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
                used.rotate_left(derived);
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
                    only: false,
                    conditions: used,
                    key_columns,
                };
                NodeKind::IndexScan(Box::new(scan))
            }
        };
        let node = Node::new(kind, stream).with_filter(conditions.into_iter().flatten().collect());
        Ok(Built { node, ordered: prediction.ordered })
    }
}
