//! All that operators and expressions work with during one call into the executor.

use plimsoll_base::{Result, Waiter};
use plimsoll_memory::{Account, Arena, Buffer, Grant};
use plimsoll_plan::{Cte, Direction, Plan, Slot, Subquery};
use plimsoll_spill::{KeySet, KeyTable, Partitions, Sorter, Spool};
use plimsoll_storage::Access;
use plimsoll_txn::Snapshot;
use plimsoll_types::key::{self, Order};
use plimsoll_types::{Context, Type};

use crate::Host;
use crate::frame::{Frame, KEPT};
use crate::ops::{Builder, CteState};
use crate::subquery::SubqueryState;

/// The parts of a plan that any of its operators or expressions may name.
#[derive(Clone, Copy)]
pub(crate) struct Program<'a> {
    pub slots: &'a [Type],
    pub subqueries: &'a [Subquery],
    pub ctes: &'a [Cte],
}

impl<'a> Program<'a> {
    #[inline]
    pub fn of(plan: &'a Plan) -> Self {
        Self { slots: &plan.slots, subqueries: &plan.subqueries, ctes: &plan.ctes }
    }

    /// For expressions outside any statement, which ask for none of these.
    pub const BARE: Self = Self { slots: &[], subqueries: &[], ctes: &[] };
}

/// The state that goes with a [`Program`], and outlives a call.
pub(crate) struct Workspace {
    pub frame: Frame,
    /// Lent to one function call at a time.
    pub arena: Arena,
    /// Holds a function's result while its arguments are still borrowed.
    pub staging: Buffer,
    /// How much of the scratch stack belongs to expressions that wait for a subquery.
    pub floor: usize,
    /// Each is taken out while it runs.
    pub subqueries: Vec<Option<Box<SubqueryState>>>,
    pub ctes: Vec<Option<Box<CteState>>>,
    /// The last round of each recursive query under way, by its CTE's id.
    pub work_tables: Vec<Option<Box<Spool>>>,
    /// A row has been put in the slots of the `Feed` node, and not yet returned by it.
    pub fed: bool,
    /// Changing a row that this snapshot does not see is a serialisation failure.
    pub crosscheck: Option<Snapshot>,
}

impl Workspace {
    pub fn new(account: &Account, slots: usize) -> Result<Self> {
        Ok(Self {
            frame: Frame::new(account, slots)?,
            arena: Arena::new(account),
            staging: Buffer::new(account),
            floor: 0,
            subqueries: Vec::new(),
            ctes: Vec::new(),
            work_tables: Vec::new(),
            fed: false,
            crosscheck: None,
        })
    }

    /// Adds the state of a plan's subqueries and CTEs.
    pub fn prepare(&mut self, plan: &Plan, builder: &mut Builder) -> Result<()> {
        for subquery in &plan.subqueries {
            let state = SubqueryState::new(subquery, builder, &mut self.frame)?;
            self.subqueries.push(Some(builder.boxed(state)?));
        }
        for cte in &plan.ctes {
            let state = CteState::new(cte, builder, &mut self.frame)?;
            self.ctes.push(Some(builder.boxed(state)?));
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.frame.release();
        self.staging.reset(KEPT);
        self.arena.reset();
        (self.floor, self.fed) = (0, false);
        self.subqueries.iter_mut().flatten().for_each(|state| state.release());
        self.ctes.iter_mut().flatten().for_each(|state| state.release());
        self.work_tables.clear();
        self.crosscheck = None;
    }
}

pub(crate) struct Machine<'a> {
    pub host: &'a dyn Host,
    pub access: &'a Access,
    pub context: &'a dyn Context,
    pub waiter: &'a Waiter,
    pub snapshot: &'a Snapshot,
    pub program: Program<'a>,
    pub work: &'a mut Workspace,
}

pub(crate) fn key_order(direction: Direction) -> Order {
    Order { descending: direction.descending, nulls_first: direction.nulls_first }
}

impl<'a> Machine<'a> {
    #[inline]
    pub fn new(
        host: &'a dyn Host,
        snapshot: &'a Snapshot,
        program: Program<'a>,
        work: &'a mut Workspace,
    ) -> Self {
        let access = host.access();
        Self {
            host,
            access,
            context: host.context(),
            waiter: access.waiter(),
            snapshot,
            program,
            work,
        }
    }

    #[inline]
    pub fn frame(&mut self) -> &mut Frame {
        &mut self.work.frame
    }

    #[inline]
    pub fn account(&self) -> &Account {
        self.work.frame.account()
    }

    /// Appends the key of a slot's value.
    #[inline]
    pub fn slot_key(&self, slot: Slot, order: Order, out: &mut Buffer) -> Result<()> {
        key::encode(self.program.slots[slot.index()], self.work.frame.get(slot), order, out)
    }

    /// Replaces `out` by bytes that are equal exactly when the slots' values are, NULLs too.
    #[inline]
    pub fn group_key(&self, slots: &[Slot], out: &mut Buffer) -> Result<()> {
        out.clear();
        slots.iter().try_for_each(|&slot| self.slot_key(slot, Order::ASC, out))
    }

    pub fn sorter(&self) -> Sorter {
        let grant = Grant::new(self.account(), self.host.work_mem());
        Sorter::new(self.account(), grant, self.access.spill_space().clone())
    }

    pub fn spool(&self) -> Spool {
        let grant = Grant::new(self.account(), self.host.work_mem());
        Spool::new(self.account(), grant, self.access.spill_space().clone())
    }

    /// Leaves an eighth of the ceiling for the buffers of partitions.
    pub fn table(&self) -> KeyTable {
        KeyTable::new(Grant::new(
            self.account(),
            self.host.hash_mem().map(|bytes| bytes - bytes / 8),
        ))
    }

    pub fn key_set(&self) -> KeySet {
        KeySet::new(self.account(), self.table(), self.access.spill_space().clone())
    }

    pub fn partitions(&self, ceiling: usize, level: u32) -> Result<Partitions> {
        Partitions::new(self.account(), ceiling, &self.access.spill_space(), level)
    }
}
