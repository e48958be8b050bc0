//! From logical steps to physical nodes. Conditions travel down as far as they keep their meaning,
//! and so does the order that a sort above would like its input to have.

use plimsoll_base::{Error, Result};
use plimsoll_types::Volatility;

use super::{
    Optimizer, fold,
    group::take_on_keys,
    predict::{UNKNOWN_ROWS, limited, set_rows},
};
use crate::{
    Action, Assignment, Branch, Cost, Cte, CteId, Direction, Expr, LockRows, Modify, Node,
    NodeKind, RecursiveUnion, Repeat, SetOp, Slot, SortKey, Window,
    cost::Stream,
    logical::{CteQuery, Rel, Set, SetKind, Step},
};

/// The largest expression that is copied into a condition to move it past a projection.
const MAX_INLINED_BYTES: usize = 4096;

/// What the consumer would like.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted<'k> {
    pub order: &'k [SortKey],
    /// It will probably stop after this many rows.
    pub limit: Option<f64>,
}

impl Wanted<'_> {
    pub fn is_nothing(&self) -> bool {
        self.order.is_empty() && self.limit.is_none()
    }
}

pub(super) struct Built {
    pub node: Node,
    /// The rows come in the wanted order.
    pub ordered: bool,
}

impl Built {
    pub fn unordered(node: Node, wanted: Wanted<'_>) -> Self {
        Self { node, ordered: wanted.order.is_empty() }
    }

    /// Puts a node on top that changes neither the rows nor their cost.
    fn under(self, make: impl FnOnce(Box<Node>) -> NodeKind) -> Self {
        let stream = self.node.stream();
        Self { node: Node::new(make(Box::new(self.node)), stream), ..self }
    }

    /// Adds conditions that are the same for all rows.
    pub fn gated(self, conditions: Vec<Expr>) -> Self {
        match Expr::all_of(conditions) {
            Some(condition) => self.under(|input| NodeKind::Gate { input, condition }),
            None => self,
        }
    }
}

pub(super) fn ascending(slots: &[Slot]) -> Vec<SortKey> {
    slots.iter().map(|&slot| SortKey { slot, direction: Direction::default() }).collect()
}

/// The slot below a projection that has the value of `slot` above it, if any does.
pub(super) fn slot_below(assignments: &[Assignment], slot: Slot) -> Option<Slot> {
    match assignments.iter().find(|it| it.slot == slot) {
        Some(it) => it.value.as_slot().filter(|&from| assignments.iter().all(|it| it.slot != from)),
        None => Some(slot),
    }
}

pub(super) fn order_below(assignments: &[Assignment], order: &[SortKey]) -> Option<Vec<SortKey>> {
    let below = |key: &SortKey| Some(SortKey { slot: slot_below(assignments, key.slot)?, ..*key });
    order.iter().map(below).collect()
}

impl Optimizer<'_, '_> {
    /// Plans the rows of `rel` that pass `conditions`.
    pub(super) fn lower(
        &mut self,
        rel: Rel,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        self.work.descend()?;
        self.work.spend(2 * size_of::<Node>())?;
        match rel {
            Rel::Table(scan) => self.scan(scan, conditions, wanted),
            Rel::Virtual(table) => Ok(self.virtual_scan(table, conditions, wanted)),
            Rel::Over(input, step) => self.step(*input, *step, conditions, wanted),
            Rel::Join(join) => self.join(*join, conditions, wanted),
            Rel::Set(set) => self.set(*set, conditions, wanted),
            leaf => Ok(self.filtered(Built::unordered(self.source(leaf), wanted), conditions)),
        }
    }

    pub(super) fn filtered(&self, built: Built, conditions: Vec<Expr>) -> Built {
        let mut node = built.node;
        node.cost = node.cost + self.model.operators(node.rows * conditions.len() as f64);
        node.rows = self.surviving(node.rows, &conditions).max(1.0);
        Built { node: node.with_filter(conditions), ..built }
    }

    pub(super) fn projected(&self, input: Node, assignments: Vec<Assignment>) -> Node {
        let mut stream =
            input.stream().costing(self.model.operators(input.rows * assignments.len() as f64));
        stream.width += self.width(assignments.iter().map(|it| &it.slot));
        Node::new(NodeKind::Project { input: Box::new(input), assignments }, stream)
    }

    pub(super) fn sort(&self, input: Node, keys: &[SortKey], limit: Option<f64>) -> Node {
        let stream = Stream { cost: self.sort_cost(input.stream(), limit), ..input.stream() };
        Node::new(
            NodeKind::Sort { input: Box::new(input), keys: keys.to_vec(), carry: Vec::new() },
            stream,
        )
    }

    pub(super) fn sorted(
        &mut self,
        input: Rel,
        conditions: Vec<Expr>,
        keys: &[SortKey],
        limit: Option<f64>,
    ) -> Result<Node> {
        let built = self.lower(input, conditions, Wanted { order: keys, limit })?;
        Ok(if built.ordered { built.node } else { self.sort(built.node, keys, limit) })
    }

    fn step(
        &mut self,
        input: Rel,
        step: Step,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        match step {
            Step::Filter(condition) => self.filter(input, condition, conditions, wanted),
            Step::Project(assignments) => self.project(input, assignments, conditions, wanted),
            Step::Sort(keys) => {
                let node = self.sorted(input, conditions, &keys, wanted.limit)?;
                Ok(Built { node, ordered: keys.starts_with(wanted.order) })
            }
            Step::Aggregate { keys, calls } => {
                self.aggregate(input, keys, calls, conditions, wanted)
            }
            Step::With(ctes) => {
                let ctes = ctes.into_iter().map(|cte| self.cte(cte)).collect::<Result<_>>()?;
                Ok(self
                    .lower(input, conditions, wanted)?
                    .under(|input| NodeKind::With { input, ctes }))
            }
            other => self.barrier(input, other, conditions, wanted),
        }
    }

    /// The steps that an order does not pass.
    #[inline(never)]
    fn barrier(
        &mut self,
        input: Rel,
        step: Step,
        mut conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let (outputs, model) = (step.outputs(), self.model);
        let added = self.width(&outputs);
        // What `input` becomes when each of its rows is handled once, and `rows` come out.
        let through = |input: &Node, rows: f64| Stream {
            rows,
            width: input.width + added,
            cost: input.cost + model.tuples(rows.max(input.rows)),
        };
        let node = match step {
            Step::Lock(marks) => {
                let input = input.filter(Expr::all_of(std::mem::take(&mut conditions)));
                let scans = marks.iter().map(|mark| (&mark.scan, mark.strength.clause()));
                let recheck = self.recheck(&input, &scans.collect::<Vec<_>>())?;
                let input = self.lower(input, Vec::new(), Wanted { order: &[], ..wanted })?.node;
                let stream = through(&input, input.rows);
                Node::new(NodeKind::LockRows(Box::new(LockRows { input, marks, recheck })), stream)
            }
            Step::Expand { calls, ordinality, alias } => {
                let passes =
                    |it: &mut Expr| it.is_repeatable() && !it.reads(|slot| outputs.contains(&slot));
                let below = conditions.extract_if(.., passes).collect();
                let input = Box::new(self.lower(input, below, Wanted::default())?.node);
                let stream = through(&input, input.rows * set_rows(&calls));
                Node::new(NodeKind::Expand { input, calls, ordinality, alias }, stream)
            }
            Step::Repeat { keys, copies, sets, number, present } => {
                let input = self.lower(input, Vec::new(), Wanted::default())?.node;
                let stream = through(&input, input.rows * sets.len() as f64);
                let repeat =
                    Repeat { input, keys, copies, sets, number, present, carry: Vec::new() };
                Node::new(NodeKind::Repeat(Box::new(repeat)), stream)
            }
            Step::Unique(keys) => {
                let below = take_on_keys(&mut conditions, &input, &keys, &[]);
                let input = Box::new(self.lower(input, below, Wanted::default())?.node);
                let stream = through(&input, self.groups(input.rows, &keys));
                Node::new(NodeKind::Unique { input, keys }, stream)
            }
            Step::Window { partition, order, calls } => {
                let below = take_on_keys(&mut conditions, &input, &partition, &outputs);
                let keys = [ascending(&partition), order.clone()].concat();
                let input = self.sorted(input, below, &keys, None)?;
                let stream = through(&input, input.rows);
                let window = Window { input, partition, order, calls, carry: Vec::new() };
                Node::new(NodeKind::Window(Box::new(window)), stream)
            }
            Step::Barrier => {
                let below = conditions.extract_if(.., |it| it.reveals_nothing()).collect();
                let input = Box::new(self.lower(input, below, Wanted::default())?.node);
                // A node of its own, because the terms of one node's filter change places.
                let stream = input.stream();
                Node::new(
                    NodeKind::Limit { input, count: None, offset: None, ties: vec![] },
                    stream,
                )
            }
            Step::Limit { count: None, offset: None, .. } => {
                self.lower(input, Vec::new(), Wanted::default())?.node
            }
            Step::Limit { count, offset, ties } => {
                let limit = limited(&count, &offset);
                let input =
                    Box::new(self.lower(input, Vec::new(), Wanted { order: &[], limit })?.node);
                let rows = input.rows.min(limited(&count, &None).unwrap_or(f64::MAX));
                let stream = Stream {
                    rows,
                    width: input.width,
                    cost: input.cost.limited(limit, input.rows),
                };
                Node::new(NodeKind::Limit { input, count, offset, ties }, stream)
            }
            Step::Modify { target, mut action, returned } => {
                if let Action::Update { old, .. } | Action::Delete { old } = &mut action {
                    old.recheck = self.recheck(&input, &[(&old.scan, "UPDATE")])?;
                }
                let input = self.lower(input, Vec::new(), Wanted::default())?.node;
                let stream = input.stream();
                Node::new(
                    NodeKind::Modify(Box::new(Modify { input, target, action, returned })),
                    stream,
                )
            }
            _ => return Err(Error::internal("a step was planned as a barrier")),
        };
        Ok(self.filtered(Built::unordered(node, wanted), conditions))
    }

    fn filter(
        &mut self,
        input: Rel,
        condition: Expr,
        outer: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let (mut terms, local) = (Vec::new(), input.defined());
        condition.into_terms(&mut terms);
        let is_gate =
            |it: &mut Expr| !it.reads_any(&local) && it.volatility() != Volatility::Volatile;
        let gates = terms.extract_if(.., is_gate).collect();
        terms.extend(outer);
        Ok(self.lower(input, terms, wanted)?.gated(gates))
    }

    fn project(
        &mut self,
        input: Rel,
        assignments: Vec<Assignment>,
        conditions: Vec<Expr>,
        wanted: Wanted<'_>,
    ) -> Result<Built> {
        let value = |slot| assignments.iter().find(|it| it.slot == slot).map(|it| &it.value);
        let is_assigned = |slot| value(slot).is_some();
        let stays = |slot| {
            value(slot).is_some_and(|it| {
                !it.is_repeatable() || it.bytes() > MAX_INLINED_BYTES || it.reads(is_assigned)
            })
        };
        let (mut above, mut below) = (Vec::new(), Vec::new());
        for mut condition in conditions {
            if !condition.reads(is_assigned) {
                below.push(condition);
            } else if condition.reads(stays) || condition.bytes() > MAX_INLINED_BYTES {
                above.push(condition);
            } else {
                condition.substitute(&mut |slot| value(slot).cloned());
                self.work.spend(condition.bytes())?;
                // A constant that fails here may belong to a row that another condition rejects.
                let mut folded = condition.clone();
                fold(self.work, &mut folded).map_or(condition, |()| folded).into_terms(&mut below);
            }
        }
        let order = match order_below(&assignments, wanted.order) {
            None => self.computed_order(&input, &assignments, wanted.order)?,
            plain => plain,
        };
        let passed = order.as_deref().map(|order| Wanted { order, ..wanted });
        let Built { node, ordered } = self.lower(input, below, passed.unwrap_or_default())?;
        self.computed_keys.clear();
        let ordered = ordered && order.is_some();
        Ok(self.filtered(Built { node: self.projected(node, assignments), ordered }, above))
    }

    /// `order` as one table's scan would see it, if an index on expressions might give it. Notes
    /// the keys that are computed above the scan.
    fn computed_order(
        &mut self,
        mut input: &Rel,
        assignments: &[Assignment],
        order: &[SortKey],
    ) -> Result<Option<Vec<SortKey>>> {
        while let Rel::Over(below, step) = input
            && let Step::Filter(_) = **step
        {
            input = below;
        }
        let Rel::Table(scan) = input else { return Ok(None) };
        let mut keys = scan.table.indexes.iter().flat_map(|index| &index.keys);
        if keys.all(|key| key.column().is_some()) {
            return Ok(None);
        }
        let assignment = |slot| assignments.iter().find(|it| it.slot == slot);
        let mut computed = Vec::new();
        let below = |key: &SortKey| {
            if let Some(slot) = slot_below(assignments, key.slot) {
                return Some(SortKey { slot, ..*key });
            }
            let own = assignment(key.slot).filter(|it| {
                it.value.bytes() <= MAX_INLINED_BYTES
                    && !it.value.reads(|slot| assignment(slot).is_some())
            })?;
            computed.push(own);
            Some(*key)
        };
        let Some(order) = order.iter().map(below).collect() else { return Ok(None) };
        for key in computed {
            self.computed_keys
                .push(Assignment { slot: key.slot, value: self.work.copy(&key.value)? });
        }
        Ok(Some(order))
    }

    fn cte(&mut self, cte: CteQuery) -> Result<CteId> {
        let CteQuery { id, name, rel, columns, column_names, modifies } = cte;
        let node = self.lower(rel, Vec::new(), Wanted::default())?.node;
        self.ctes[id.0 as usize] = Cte { name, node, columns, column_names, modifies };
        Ok(id)
    }

    /// A CTE is planned when its WITH is reached. Before that, its size is a guess.
    pub(super) fn cte_rows(&self, id: CteId) -> f64 {
        let cte = &self.ctes[id.0 as usize];
        if cte.name.is_empty() { UNKNOWN_ROWS } else { cte.node.rows }
    }

    #[inline(never)]
    fn set(&mut self, set: Set, mut conditions: Vec<Expr>, wanted: Wanted<'_>) -> Result<Built> {
        let Set { kind, branches: inputs, columns } = set;
        let passes = |it: &mut Expr| {
            kind == SetKind::Append && it.is_repeatable() && it.bytes() <= MAX_INLINED_BYTES
        };
        let below: Vec<_> = conditions.extract_if(.., passes).collect();
        let mut branches = Vec::new();
        for (rel, own) in inputs {
            let mut terms =
                below.iter().map(|it| self.work.copy(it)).collect::<Result<Vec<_>>>()?;
            for term in &mut terms {
                term.substitute(&mut |slot| {
                    Some(self.work.read(own[columns.iter().position(|&it| it == slot)?]))
                });
            }
            branches.push(Branch {
                node: self.lower(rel, terms, Wanted::default())?.node,
                columns: own,
            });
        }
        let rows = branches.iter().map(|branch| branch.node.rows).sum();
        let cost = branches
            .iter()
            .fold(self.model.operators(rows), |sum: Cost, branch| sum + branch.node.cost);
        let mut stream = Stream { rows, width: self.width(&columns), cost };
        let pair = |branches: Vec<Branch>| {
            <[Branch; 2]>::try_from(branches)
                .map_err(|_| Error::internal("a set operation lacks a side"))
        };
        let kind = match kind {
            SetKind::Append => NodeKind::Append { branches, columns },
            SetKind::Compare { except, all } => {
                let [left, right] = pair(branches)?;
                stream =
                    Stream { rows: left.node.rows, cost: self.model.sort(stream, None), ..stream };
                NodeKind::SetOp(Box::new(SetOp { except, all, left, right, columns }))
            }
            SetKind::Recursive { cte, distinct } => {
                let [initial, step] = pair(branches)?;
                NodeKind::RecursiveUnion(Box::new(RecursiveUnion {
                    cte,
                    initial,
                    step,
                    distinct,
                    columns,
                }))
            }
        };
        Ok(self.filtered(Built::unordered(Node::new(kind, stream), wanted), conditions))
    }

    #[inline(never)]
    fn source(&self, leaf: Rel) -> Node {
        let width = self.width(&leaf.defined());
        let (rows, kind) = match leaf {
            Rel::Values { columns, cells, rows } => {
                (rows as f64, NodeKind::Values { columns, cells, rows })
            }
            Rel::Feed { columns } => (UNKNOWN_ROWS, NodeKind::Feed { columns }),
            Rel::Cte { cte, alias, columns, work_table: false } => {
                (self.cte_rows(cte), NodeKind::CteScan { cte, alias, columns })
            }
            Rel::Cte { cte, alias, columns, .. } => {
                (UNKNOWN_ROWS, NodeKind::WorkTableScan { cte, alias, columns })
            }
            _ => (1.0, NodeKind::Unit),
        };
        Node::new(kind, Stream { rows, width, cost: self.model.tuples(rows) })
    }
}
