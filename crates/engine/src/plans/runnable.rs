//! A plan with the means to run it: its arguments, and an execution that is rewound for each run.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_executor::Execution;
use plimsoll_memory::{Account, Arena, Charge};
use plimsoll_plan::{Command, Plan};
use plimsoll_types::{Call, Datum, Typmod, input};

use super::Stamp;
use super::cached::{CachedPlan, Lookup};
use super::tailoring::Agreement;
use crate::store::StoredRow;
use crate::{Backend, Column, Tag};

pub(crate) struct Runnable {
    pub execution: Execution,
    /// The client's parameters, then the lifted literals.
    pub arguments: StoredRow,
    started: bool,
    pub(super) cached: Arc<CachedPlan>,
    pub(super) stamp: Stamp,
    /// Where the session keeps it between runs.
    pub(super) slot: Option<usize>,
    _charge: Charge,
}

impl Runnable {
    pub(super) fn new(
        cached: Arc<CachedPlan>,
        stamp: Stamp,
        account: &Account,
    ) -> Result<Box<Self>> {
        Ok(Box::new(Self {
            _charge: account.charge(size_of::<Self>())?,
            execution: Execution::new(cached.plan.clone(), account)?,
            arguments: StoredRow::new(account),
            started: false,
            cached,
            stamp,
            slot: None,
        }))
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.cached.plan
    }

    #[inline]
    pub fn agreement(&self) -> &Agreement {
        &self.cached.agreement
    }

    /// `None` if it returns no rows.
    #[inline]
    pub fn result(&self) -> Option<&Arc<[Column]>> {
        self.cached.columns.as_ref()
    }

    #[inline]
    pub fn columns(&self) -> &[Column] {
        self.cached.columns.as_deref().unwrap_or_default()
    }

    #[inline]
    pub fn changes_rows(&self) -> bool {
        self.cached.changes_rows
    }

    #[inline]
    pub fn tag(&self, rows: u64) -> Tag {
        let command = match self.plan().command {
            Command::Select => "SELECT",
            Command::Insert => "INSERT 0",
            Command::Update => "UPDATE",
            Command::Delete => "DELETE",
            Command::Merge => "MERGE",
        };
        Tag::counted(command, rows)
    }

    /// Takes its arguments from the literals of a text that it serves.
    #[inline]
    pub fn read_literals(
        &mut self,
        backend: &Backend,
        arena: &Arena,
        from: &Lookup<'_>,
    ) -> Result<()> {
        for lifted in &self.cached.plan.lifted {
            let literal = from.literals[lifted.ordinal as usize];
            let integer = (literal.integer().zip(lifted.ty.integer_range()))
                .map(|(number, range)| (if lifted.negated { -number } else { number }, range))
                .filter(|(number, (min, max))| (min..=max).contains(&number));
            let value = if let Some((number, _)) = integer {
                Datum::Int(number)
            } else {
                let mut text = literal.text(from.text, arena)?;
                if lifted.negated {
                    text = arena.copy_str(&format!("-{text}"))?;
                }
                input(&Call::new(arena, backend), lifted.ty, Typmod::NONE, text)?
            };
            self.arguments.push(value)?;
        }
        Ok(())
    }

    #[inline]
    pub fn check_privileges(&self) -> Result<()> {
        self.cached.refusal.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Takes the statement's snapshot, unless it has.
    #[inline]
    pub fn start(&mut self, backend: &Backend) -> Result<()> {
        if self.started {
            return Ok(());
        }
        if let Some(command) = self.cached.plan.writes
            && !backend.writes_only_temporaries(&self.cached.plan)
        {
            backend.check_writable(command)?;
        }
        self.check_privileges()?;
        self.started = true;
        self.execution.start(backend, backend.txn().snapshot()?, self.arguments.iter())
    }

    /// Whether the memory that the session has reserved or been granted may be this one's.
    #[inline]
    pub fn holds_grants(&self, account: &Account) -> bool {
        self.execution.may_hold_grants() && (account.is_admitted() || account.granted() > 0)
    }

    /// The current row.
    pub fn values(&self) -> impl Iterator<Item = Datum<'_>> {
        (0..self.columns().len()).map(|index| self.execution.column(index))
    }

    /// Runs past the remaining rows, and counts them.
    #[inline]
    pub fn drain(&mut self, backend: &Backend) -> Result<u64> {
        let mut rows = 0;
        while self.execution.next_row(backend)? {
            rows += 1;
        }
        Ok(rows)
    }

    /// Makes the checks that wait for the statement's end, and shows its changes to later ones.
    #[inline]
    pub fn finish(&mut self, backend: &Backend) -> Result<()> {
        self.execution.finish(backend)?;
        if self.changes_rows() { backend.txn().advance_command() } else { Ok(()) }
    }

    #[inline]
    pub(super) fn release(&mut self) {
        self.execution.release();
        self.arguments.clear();
        self.started = false;
    }
}
