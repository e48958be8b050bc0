//! Optimising: turns the logical tree into a physical one that gives the same rows.
//!
//! The passes, in order: `lift` makes parameters of literals; `fold` computes constants; `rewrite`
//! turns subqueries into joins and outer joins into inner ones; `lower` pushes conditions down and
//! picks methods (`scan`, `join`, `order`, `group`) by the costs that `predict` gives; `prune` drops what nobody reads and lists
//! what each buffering node must carry.

mod access;
mod catalog;
mod covering;
mod fold;
mod group;
mod imply;
mod join;
mod lift;
mod lower;
mod order;
mod predict;
mod prefix;
mod prune;
mod recheck;
mod rewrite;
mod scan;

use hashbrown::HashMap;
use plimsoll_base::{Oid, Result};
use plimsoll_types::{Comparison, key};

pub(crate) use self::{fold::fold, imply::implies, lift::lift};
use self::{lower::Wanted, predict::TableSize, prune::Pruner};
use crate::{
    Assignment, Cte, Expr, Methods, Node, NodeKind, Slot, Subquery, SubqueryKind,
    cost::{Model, Stream},
    estimate::Estimator,
    logical::{InnerQuery, Rel, Step},
    walk::SlotSet,
    workspace::Workspace,
};

pub(crate) struct Optimized {
    pub root: Node,
    pub subqueries: Vec<Subquery>,
    pub ctes: Vec<Cte>,
    pub values_matter: bool,
}

struct Optimizer<'w, 'a> {
    work: &'w mut Workspace<'a>,
    methods: Methods,
    model: Model,
    estimator: Estimator<'a>,
    sizes: HashMap<Oid, TableSize>,
    /// The slots that anything reads, which are what makes a row wide.
    read: SlotSet,
    /// While a scan is planned: the keys of its wanted order that the projection above computes.
    computed_keys: Vec<Assignment>,
    values_matter: bool,
    ctes: Vec<Cte>,
}

/// Plans `rel`, of which the caller reads `outputs`.
pub(crate) fn optimize(
    work: &mut Workspace<'_>,
    rel: Rel,
    outputs: &[Slot],
    ctes: usize,
) -> Result<Optimized> {
    let mut index_exprs = std::mem::take(&mut work.index_exprs);
    for index in index_exprs.values_mut() {
        index.keys.iter_mut().chain(&mut index.predicate).try_for_each(|expr| fold(work, expr))?;
    }
    work.index_exprs = index_exprs;

    let ctes = (0..ctes).map(|_| unused_cte()).collect();
    let mut subqueries: Vec<_> = work.subqueries.iter().map(|_| unused_subquery()).collect();
    let crate::Planner { schema, account, methods } = work.planner;
    let model = Model::new(methods.prices, account.budget().fair_share(), account.budget().limit());
    let (estimator, sizes, read) =
        (Estimator::new(schema, account), HashMap::new(), SlotSet::default());
    let mut optimizer = Optimizer {
        work,
        methods,
        model,
        estimator,
        sizes,
        read,
        computed_keys: Vec::new(),
        values_matter: false,
        ctes,
    };
    let mut pruner = Pruner::default();
    let mut root = optimizer.plan(rel, outputs, None)?;
    pruner.prune_root(&mut optimizer, &mut root, outputs, None)?;
    while let Some(id) = pruner.next_subquery() {
        if let Some(inner) = optimizer.work.subqueries[id.0 as usize].take() {
            subqueries[id.0 as usize] = optimizer.subquery(inner, &mut pruner)?;
        }
    }
    optimizer.estimator.finish()?;
    Ok(Optimized { root, subqueries, ctes: optimizer.ctes, values_matter: optimizer.values_matter })
}

impl Optimizer<'_, '_> {
    fn plan(&mut self, mut rel: Rel, outputs: &[Slot], limit: Option<f64>) -> Result<Node> {
        self.read.extend(outputs);
        self.fold_tree(&mut rel)?;
        self.rewrite(&mut rel)?;
        rewrite::reduce_outer_joins(&mut rel, &Default::default());
        Ok(self.lower(rel, Vec::new(), Wanted { order: &[], limit })?.node)
    }

    /// Leaves alone the values that nothing reads: they will be dropped, and so must not fail.
    fn fold_tree(&mut self, rel: &mut Rel) -> Result<()> {
        rel.add_read(&mut self.read);
        let mut waiting = vec![rel];
        while let Some(rel) = waiting.pop() {
            let mut result = Ok(());
            if let Rel::Over(_, step) = rel
                && let Step::Project(assignments) = &mut **step
            {
                let mut read = assignments.iter_mut().filter(|it| self.read.contains(&it.slot));
                result = read.try_for_each(|it| fold(self.work, &mut it.value));
            } else {
                rel.each_own_expr(&mut |expr| {
                    if result.is_ok() {
                        result = fold(self.work, expr);
                    }
                });
            }
            result?;
            waiting.extend(rel.children_mut().into_iter().rev());
        }
        Ok(())
    }

    fn subquery(&mut self, inner: InnerQuery, pruner: &mut Pruner) -> Result<Subquery> {
        let InnerQuery { mut kind, rel, inputs, columns, correlated, .. } = inner;
        let mut node =
            self.plan(rel, &columns, matches!(kind, SubqueryKind::Exists).then_some(1.0))?;
        kind.expr_mut().map(|expr| fold(self.work, expr)).transpose()?;
        if let SubqueryKind::Any { test, hashable } = &mut kind
            && let Some((Comparison::Eq, left, right)) = test.as_comparison()
            && key::comparable(left.ty, right.ty)
            && !correlated
        {
            *hashable = Some((self.work.copy(left)?, self.work.copy(right)?));
        }
        pruner.prune_root(self, &mut node, &columns, kind.expr_mut())?;
        Ok(Subquery { kind, node, inputs, columns, correlated })
    }
}

impl Node {
    fn new(kind: NodeKind, Stream { rows, width, cost }: Stream) -> Self {
        Self { kind, filter: None, rows: rows.max(1.0), width, cost }
    }

    fn stream(&self) -> Stream {
        Stream { rows: self.rows, width: self.width, cost: self.cost }
    }

    fn unit() -> Self {
        Self::new(NodeKind::Unit, Stream::default())
    }

    /// Adds conditions that the estimate already allows for.
    fn with_filter(mut self, conditions: Vec<Expr>) -> Self {
        let mut terms = Vec::new();
        self.filter.take().into_iter().chain(conditions).for_each(|it| it.into_terms(&mut terms));
        // A subquery costs far more than any other term, so it should see the fewest rows.
        terms.sort_by_key(Expr::has_subquery);
        Self { filter: Expr::all_of(terms), ..self }
    }
}

/// Keeps the place of a CTE that nothing reads, so that ids stay indexes.
fn unused_cte() -> Cte {
    Cte {
        name: String::new(),
        node: Node::unit(),
        columns: Vec::new(),
        column_names: Vec::new(),
        modifies: false,
    }
}

/// The same for a subquery that became a join or was folded away.
fn unused_subquery() -> Subquery {
    let (inputs, columns) = (Vec::new(), Vec::new());
    Subquery { kind: SubqueryKind::Exists, node: Node::unit(), inputs, columns, correlated: false }
}
