//! Running a plan, any number of times.

use std::sync::Arc;

use plimsoll_base::{Error, Result};
use plimsoll_memory::{Account, Admission, Demand};
use plimsoll_plan::{self as plan, Action, Actuals, Command, Node, NodeKind, Plan, Slot};
use plimsoll_txn::Snapshot;
use plimsoll_types::Datum;

use crate::Host;
use crate::frame::LASTING;
use crate::machine::{Machine, Program, Workspace};
use crate::ops::{Builder, Runner};
use crate::write::Bulk;

/// The state for running one plan. It holds no pin or latch between calls, and keeps its small
/// buffers from run to run, so that a point statement allocates nothing.
///
/// A run is [`start`](Self::start), [`next_row`](Self::next_row) as often as wanted, and then
/// [`finish`](Self::finish), or [`release`](Self::release) after an error. A run that changes rows
/// must end before the session starts another statement.
pub struct Execution {
    plan: Arc<Plan>,
    root: Runner,
    work: Workspace,
    /// Set during a run.
    snapshot: Option<Snapshot>,
    failed_line: Option<u64>,
    /// Held during a run of a plan with large operators.
    admission: Option<Admission>,
    builder: Builder,
}

fn not_running() -> Error {
    Error::internal("a plan was not started")
}

fn not_a_copy() -> Error {
    Error::internal("rows were fed to a plan that reads none")
}

/// The slots that rows are fed to, in a plan for COPY FROM.
fn fed_slots(mut node: &Node) -> Option<&[Slot]> {
    loop {
        node = match &node.kind {
            NodeKind::Feed { columns } => return Some(columns),
            NodeKind::Modify(modify) => &modify.input,
            NodeKind::Project { input, .. } | NodeKind::Gate { input, .. } => input,
            _ => return None,
        }
    }
}

/// The insertion whose rows may be stored late, in batches. Outside COPY, that is one where no
/// unique index could make the delay show.
fn batched(plan: &Plan) -> Option<&plan::Modify> {
    const MANY_ROWS: f64 = 16.0;
    let NodeKind::Modify(node) = &plan.root.kind else { return None };
    let plain = matches!(node.action, Action::Insert { on_conflict: None, .. });
    let unique = node.target.table.indexes.iter().any(|index| index.unique);
    let worthwhile = fed_slots(&plan.root).is_some() || (node.input.rows >= MANY_ROWS && !unique);
    (plain && plan.columns.is_none() && worthwhile).then_some(node)
}

impl Execution {
    pub fn new(plan: Arc<Plan>, account: &Account) -> Result<Self> {
        let (mut work, mut builder) =
            (Workspace::new(account, plan.slots.len())?, Builder::new(account));
        let mut root = builder.build(&plan.root, &mut work.frame)?;
        if let Some((modify, node)) = root.as_modify().zip(batched(&plan)) {
            modify.bulk = Some(builder.boxed(Bulk::new(&node.target, &mut work.frame)?)?);
        }
        work.prepare(&plan, &mut builder)?;
        Ok(Self { plan, root, work, snapshot: None, failed_line: None, admission: None, builder })
    }

    #[inline]
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Whether it is under way, and has a sort, a hash table or a spool.
    pub fn may_hold_grants(&self) -> bool {
        self.builder.buffers && self.snapshot.is_some()
    }

    #[inline]
    fn with_machine<T>(
        &mut self,
        host: &dyn Host,
        work: impl FnOnce(&mut Machine, &Plan, &mut Runner) -> Result<T>,
    ) -> Result<T> {
        let snapshot = self.snapshot.as_ref().ok_or_else(not_running)?;
        let mut machine = Machine::new(host, snapshot, Program::of(&self.plan), &mut self.work);
        work(&mut machine, &self.plan, &mut self.root)
    }

    /// Begins a run. `parameters` are the client's and then the lifted literals, and are copied.
    pub fn start<'v>(
        &mut self,
        host: &dyn Host,
        snapshot: Snapshot,
        parameters: impl IntoIterator<Item = Datum<'v>>,
    ) -> Result<()> {
        self.release();
        if self.work.frame.set_parameters(parameters)?
            < self.plan.parameters.len() + self.plan.lifted.len()
        {
            return Err(Error::internal("a plan was given too few parameters"));
        }
        if self.builder.large_operators > 0 {
            let (access, demand) = (host.access(), Demand::Operators(self.builder.large_operators));
            self.admission = access.account().admit(demand, access.txn().locks())?;
        }
        (self.snapshot, self.failed_line) = (Some(snapshot), None);
        self.root.restart();
        if self.plan.setup.is_empty() {
            return Ok(());
        }
        self.with_machine(host, |m, plan, _| m.assign_all(LASTING, &plan.setup))
    }

    /// Makes later runs count what each operator does, and with `timing` how long it takes.
    pub fn measure(&mut self, timing: bool) -> Result<()> {
        let subqueries = self.work.subqueries.iter_mut().flatten().map(|it| &mut it.runner);
        let ctes = self.work.ctes.iter_mut().flatten().map(|it| &mut it.runner);
        subqueries
            .chain(ctes)
            .chain([&mut self.root])
            .try_for_each(|it| it.measure(timing, &mut self.builder))
    }

    /// What has been counted since [`measure`](Self::measure).
    pub fn actuals(&self) -> Actuals {
        let mut actuals = Actuals::default();
        self.root.report(&self.plan.root, &mut actuals);
        for (state, subquery) in self.work.subqueries.iter().flatten().zip(&self.plan.subqueries) {
            state.runner.report(&subquery.node, &mut actuals);
        }
        for (state, cte) in self.work.ctes.iter().flatten().zip(&self.plan.ctes) {
            state.runner.report(&cte.node, &mut actuals);
        }
        actuals
    }

    /// Makes changing a row that `snapshot` does not see a serialisation failure, for this run.
    pub(crate) fn crosscheck(&mut self, snapshot: Snapshot) {
        self.work.crosscheck = Some(snapshot);
    }

    /// Moves to the next row of the result, or makes the next change.
    #[inline]
    pub fn next_row(&mut self, host: &dyn Host) -> Result<bool> {
        self.with_machine(host, |m, plan, root| root.next(&plan.root, m))
    }

    /// The current row's value for one of the plan's result columns.
    #[inline]
    pub fn column(&self, index: usize) -> Datum<'_> {
        self.work.frame.get(self.plan.columns.as_deref().unwrap_or_default()[index].slot)
    }

    /// Ends a run: makes the changes that are left, then the checks that waited for them.
    pub fn finish(&mut self, host: &dyn Host) -> Result<()> {
        if self.snapshot.is_none() {
            return Ok(());
        }
        let writes =
            self.plan.command != Command::Select || self.plan.ctes.iter().any(|cte| cte.modifies);
        let outcome = if writes { self.finish_writing(host) } else { Ok(()) };
        self.release();
        outcome
    }

    fn finish_writing(&mut self, host: &dyn Host) -> Result<()> {
        while self.plan.command != Command::Select && self.next_row(host)? {}
        if self.root.as_modify().is_some_and(|modify| modify.bulk.is_some()) {
            let flushed = self.with_machine(host, |m, plan, root| {
                let insertion = root.as_modify().zip(batched(plan));
                insertion.map_or(Ok(()), |(modify, node)| modify.flush(node, m))
            });
            self.failed_line = self.bulk()?.storing;
            flushed?;
        }
        if !self.plan.ctes.is_empty() {
            self.with_machine(host, |m, _, _| m.finish_ctes())?;
        }
        host.constraints().end_statement(host)
    }

    /// Takes all the rows that are left, finishes, and says how many they were.
    pub fn run(&mut self, host: &dyn Host) -> Result<u64> {
        let counted = self.with_machine(host, |m, plan, root| {
            let mut rows = 0;
            while root.next(&plan.root, m)? {
                rows += 1;
            }
            Ok(rows)
        });
        let rows = counted.inspect_err(|_| self.release())?;
        self.finish(host).map(|()| rows)
    }

    /// Abandons the run, if there is one, and gives back its snapshot, grants and files.
    pub fn release(&mut self) {
        if self.snapshot.take().is_some() {
            self.root.release();
            self.work.release();
            self.admission = None;
        }
    }

    fn bulk(&mut self) -> Result<&mut Bulk> {
        self.root.as_modify().and_then(|modify| modify.bulk.as_deref_mut()).ok_or_else(not_a_copy)
    }

    /// Makes this run of COPY FROM store its rows frozen.
    pub fn freeze(&mut self) -> Result<()> {
        self.bulk().map(|bulk| bulk.frozen = true)
    }

    /// Gives a plan for COPY FROM one row, and says whether that passed its condition. The row
    /// may be stored only by a later call, or by [`finish`](Self::finish).
    pub fn feed(&mut self, host: &dyn Host, line: u64, row: &[Datum<'_>]) -> Result<bool> {
        let bulk = self.bulk()?;
        bulk.line = line;
        let fed = bulk.fed;
        let taken = self.with_machine(host, |m, plan, root| {
            m.frame().buffer(fed).clear();
            for (&slot, &value) in fed_slots(&plan.root).ok_or_else(not_a_copy)?.iter().zip(row) {
                m.frame().put(fed, slot, value)?;
            }
            root.restart();
            m.work.fed = true;
            root.next(&plan.root, m)
        });
        self.failed_line = self.bulk()?.storing;
        taken
    }

    /// After an error from [`feed`](Self::feed) or [`finish`](Self::finish): the line at fault,
    /// if it was one that had been fed and was waiting to be stored.
    pub fn failed_line(&self) -> Option<u64> {
        self.failed_line
    }
}
