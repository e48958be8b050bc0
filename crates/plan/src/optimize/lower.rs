//! From logical steps to physical nodes. Conditions travel down as far as they keep their meaning,
//! and so does the order that a sort above would like its input to have.

use plimsoll_base::{Error, Result};
use plimsoll_types::{Intrinsic, Type, Volatility};

use super::{
    Optimizer,
    estimate::{UNKNOWN_ROWS, groups, limited},
    fold,
};
use crate::{
    Action, Aggregate, AggregateCall, Assignment, Branch, Cte, CteId, Direction, Expr, LockRows,
    Modify, Node, NodeKind, RecursiveUnion, SetOp, Slot, SortKey, Test, Window,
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

pub(super) struct Built {
    pub node: Node,
    /// The rows come in the wanted order.
    pub ordered: bool,
}

impl Built {
    pub fn unordered(node: Node, wanted: Wanted<'_>) -> Self {
        Self { node, ordered: wanted.order.is_empty() }
    }

    /// Puts a node that keeps order and count on top.
    fn under(self, make: impl FnOnce(Box<Node>) -> NodeKind) -> Self {
        let rows = self.node.rows;
        Self { node: Node::new(make(Box::new(self.node)), rows), ..self }
    }

    pub fn filtered(self, conditions: Vec<Expr>) -> Self {
        Self { node: self.node.filtered(conditions), ..self }
    }

    /// Adds conditions that are the same for all rows.
    pub fn gated(self, conditions: Vec<Expr>) -> Self {
        match Expr::all_of(conditions) {
            Some(condition) => self.under(|input| NodeKind::Gate { input, condition }),
            None => self,
        }
    }
}

fn ascending(slots: &[Slot]) -> Vec<SortKey> {
    slots.iter().map(|&slot| SortKey { slot, direction: Direction::default() }).collect()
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
            Rel::Over(input, step) => self.step(*input, *step, conditions, wanted),
            Rel::Join(join) => self.join(*join, conditions, wanted),
            Rel::Set(set) => Ok(Built::unordered(self.set(*set, conditions)?, wanted)),
            leaf => Ok(Built::unordered(source(leaf).filtered(conditions), wanted)),
        }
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
                Ok(Built::unordered(self.aggregate(input, keys, calls, conditions)?, wanted))
            }
            Step::With(ctes) => {
                let ctes = ctes.into_iter().map(|cte| self.cte(cte)).collect::<Result<_>>()?;
                Ok(self
                    .lower(input, conditions, wanted)?
                    .under(|input| NodeKind::With { input, ctes }))
            }
            other => {
                Ok(Built::unordered(self.barrier(input, other, conditions, wanted.limit)?, wanted))
            }
        }
    }

    /// The steps that an order does not pass.
    #[inline(never)]
    fn barrier(
        &mut self,
        input: Rel,
        step: Step,
        mut conditions: Vec<Expr>,
        limit: Option<f64>,
    ) -> Result<Node> {
        let outputs = step.outputs();
        let node = match step {
            Step::Lock(marks) => {
                let input = input.filter(Expr::all_of(std::mem::take(&mut conditions)));
                let scans = marks.iter().map(|mark| (&mark.scan, mark.strength.clause()));
                let recheck = self.recheck(&input, &scans.collect::<Vec<_>>())?;
                let input = self.lower(input, Vec::new(), Wanted { order: &[], limit })?.node;
                let rows = input.rows;
                Node::new(NodeKind::LockRows(Box::new(LockRows { input, marks, recheck })), rows)
            }
            Step::Expand { calls, ordinality, alias } => {
                let passes =
                    |it: &mut Expr| it.is_repeatable() && !it.reads(|slot| outputs.contains(&slot));
                let below = conditions.extract_if(.., passes).collect();
                let input = Box::new(self.lower(input, below, Wanted::default())?.node);
                let rows = input.rows * UNKNOWN_ROWS;
                Node::new(NodeKind::Expand { input, calls, ordinality, alias }, rows)
            }
            Step::Unique(keys) => {
                let below = take_on_keys(&mut conditions, &input, &keys, &[]);
                let input = Box::new(self.lower(input, below, Wanted::default())?.node);
                let rows = groups(input.rows, keys.len());
                Node::new(NodeKind::Unique { input, keys }, rows)
            }
            Step::Window { partition, order, calls } => {
                let below = take_on_keys(&mut conditions, &input, &partition, &outputs);
                let keys = [ascending(&partition), order.clone()].concat();
                let input = self.sorted(input, below, &keys, None)?;
                let rows = input.rows;
                let window = Window { input, partition, order, calls, carry: Vec::new() };
                Node::new(NodeKind::Window(Box::new(window)), rows)
            }
            Step::Limit { count, offset, ties } => {
                let limit = limited(&count, &offset);
                let input = self.lower(input, Vec::new(), Wanted { order: &[], limit })?.node;
                let rows = input.rows.min(limit.unwrap_or(f64::MAX));
                match (&count, &offset) {
                    (None, None) => input,
                    _ => Node::new(
                        NodeKind::Limit { input: Box::new(input), count, offset, ties },
                        rows,
                    ),
                }
            }
            Step::Modify { target, mut action, returned } => {
                if let Action::Update { old, .. } | Action::Delete { old } = &mut action {
                    old.recheck = self.recheck(&input, &[(&old.scan, "UPDATE")])?;
                }
                let input = self.lower(input, Vec::new(), Wanted::default())?.node;
                let rows = input.rows;
                Node::new(
                    NodeKind::Modify(Box::new(Modify { input, target, action, returned })),
                    rows,
                )
            }
            _ => return Err(Error::internal("a step was planned as a barrier")),
        };
        Ok(node.filtered(conditions))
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
        let computed_order = wanted.order.iter().any(|key| is_assigned(key.slot));
        let passed = if computed_order { Wanted::default() } else { wanted };
        let mut built = self.lower(input, below, passed)?;
        built.ordered &= !computed_order;
        Ok(built.under(|input| NodeKind::Project { input, assignments }).filtered(above))
    }

    fn sorted(
        &mut self,
        input: Rel,
        conditions: Vec<Expr>,
        keys: &[SortKey],
        limit: Option<f64>,
    ) -> Result<Node> {
        let built = self.lower(input, conditions, Wanted { order: keys, limit })?;
        if built.ordered {
            return Ok(built.node);
        }
        Ok(built
            .under(|input| NodeKind::Sort { input, keys: keys.to_vec(), carry: Vec::new() })
            .node)
    }

    #[inline(never)]
    fn aggregate(
        &mut self,
        input: Rel,
        keys: Vec<Slot>,
        calls: Vec<AggregateCall>,
        mut conditions: Vec<Expr>,
    ) -> Result<Node> {
        let outputs: Vec<_> = calls.iter().map(|call| call.output).collect();
        let below = take_on_keys(&mut conditions, &input, &keys, &outputs);
        let sorted = !keys.is_empty() && !self.methods.hashagg;
        let input = match self.extreme(&input, &keys, &calls) {
            Some(key) => {
                let present = self.work.read(key.slot).is(Test::NotNull);
                let input = Box::new(self.sorted(input, vec![present], &[key], Some(1.0))?);
                let count = Some(Expr { ty: Type::INT8, ..Expr::int4(1) });
                Node::new(NodeKind::Limit { input, count, offset: None, ties: Vec::new() }, 1.0)
            }
            None if sorted => self.sorted(input, below, &ascending(&keys), None)?,
            None => self.lower(input, below, Wanted::default())?.node,
        };
        let rows = groups(input.rows, keys.len());
        let aggregate =
            Aggregate { input, keys, sorted, calls, carry: Vec::new(), reads: Vec::new() };
        Ok(Node::new(NodeKind::Aggregate(Box::new(aggregate)), rows).filtered(conditions))
    }

    /// The order whose first row decides a lone `min` or `max`, if an index has it.
    fn extreme(&self, input: &Rel, keys: &[Slot], calls: &[AggregateCall]) -> Option<SortKey> {
        let ([], [call @ AggregateCall { filter: None, .. }]) = (keys, calls) else { return None };
        let descending = match call.function.intrinsic? {
            Intrinsic::Min => false,
            Intrinsic::Max => true,
            _ => return None,
        };
        let slot = call.args.first()?.unlabelled().as_slot()?;
        let key = SortKey { slot, direction: Direction { descending, nulls_first: descending } };
        let present = self.work.read(slot).is(Test::NotNull);
        let (table, mut terms) = match input {
            Rel::Over(table, step) => match &**step {
                Step::Filter(condition) => (&**table, condition.terms()),
                _ => return None,
            },
            table => (table, Vec::new()),
        };
        let Rel::Table(scan) = table else { return None };
        terms.push(&present);
        self.access(scan, &terms, Wanted { order: &[key], limit: Some(1.0) }).ordered.then_some(key)
    }

    fn cte(&mut self, cte: CteQuery) -> Result<CteId> {
        let CteQuery { id, name, rel, columns, column_names, modifies } = cte;
        let node = self.lower(rel, Vec::new(), Wanted::default())?.node;
        self.ctes[id.0 as usize] = Cte { name, node, columns, column_names, modifies };
        Ok(id)
    }

    #[inline(never)]
    fn set(&mut self, set: Set, mut conditions: Vec<Expr>) -> Result<Node> {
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
        let pair = |branches: Vec<Branch>| {
            <[Branch; 2]>::try_from(branches)
                .map_err(|_| Error::internal("a set operation lacks a side"))
        };
        let kind = match kind {
            SetKind::Append => NodeKind::Append { branches, columns },
            SetKind::Compare { except, all } => {
                let [left, right] = pair(branches)?;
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
        Ok(Node::new(kind, rows).filtered(conditions))
    }
}

/// Takes the conditions that keep or reject whole groups, and so can come before the grouping.
fn take_on_keys(
    conditions: &mut Vec<Expr>,
    input: &Rel,
    keys: &[Slot],
    outputs: &[Slot],
) -> Vec<Expr> {
    if conditions.is_empty() || keys.is_empty() {
        return Vec::new();
    }
    let local = input.defined();
    let varies = |slot| outputs.contains(&slot) || local.contains(&slot) && !keys.contains(&slot);
    conditions.extract_if(.., |it| it.is_repeatable() && !it.reads(varies)).collect()
}

fn source(leaf: Rel) -> Node {
    let kind = match leaf {
        Rel::Values { columns, cells, rows } => {
            return Node::new(NodeKind::Values { columns, cells, rows }, rows as f64);
        }
        Rel::Feed { columns } => NodeKind::Feed { columns },
        Rel::Virtual { relation, name, alias, columns } => {
            NodeKind::VirtualScan { relation, name, alias, columns }
        }
        Rel::Cte { cte, alias, columns, work_table: false } => {
            NodeKind::CteScan { cte, alias, columns }
        }
        Rel::Cte { cte, alias, columns, .. } => NodeKind::WorkTableScan { cte, alias, columns },
        _ => return Node::unit(),
    };
    Node::new(kind, UNKNOWN_ROWS)
}
