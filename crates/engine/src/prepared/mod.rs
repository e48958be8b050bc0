//! Prepared statements. One holds its text and its types, and finds its plan in the caches, so a
//! great many cost little and their plans can be evicted.

mod list;

use std::sync::Arc;

pub(crate) use list::PreparedStatements;
use plimsoll_base::sync::Counter;
use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Charge};
use plimsoll_plan::Parameters;
use plimsoll_syntax::ast::{Ddl, Parsed, Statement};
use plimsoll_types::Type;

use crate::plans::{Lookup, Runnable};
use crate::statement::{self, Control};
use crate::{Backend, Column};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Empty,
    /// A query, or a change of rows.
    Planned,
    Control(Control),
    /// Anything else, which is parsed again each time that it runs.
    Utility {
        leaves_failed_block: bool,
    },
}

pub(crate) struct Prepared {
    pub name: Box<str>,
    pub text: Box<str>,
    pub kind: Kind,
    hash: u64,
    /// The types that the client gave, with `unknown` for those that it left open.
    declared: Box<[Type]>,
    pub parameters: Box<[Type]>,
    /// `None` if it returns no rows, or if they depend on the session, as those of FETCH do.
    pub columns: Option<Arc<[Column]>>,
    /// The whole PREPARE command, if one made it.
    pub command: Option<Box<str>>,
    pub created: i64,
    pub runs: Counter,
    /// Those that had a plan made for their values.
    pub tailored_runs: Counter,
    charge: Charge,
}

/// What a client gives to prepare a statement.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub name: &'a str,
    pub text: &'a str,
    pub declared: &'a [Type],
    pub command: Option<&'a str>,
}

impl Prepared {
    fn new(
        backend: &Backend,
        origin: Origin<'_>,
        kind: Kind,
        parameters: &[Type],
        columns: Option<Arc<[Column]>>,
    ) -> Result<Self> {
        const ALLOCATOR_OVERHEAD: usize = 128;
        let Origin { name, text, declared, command } = origin;
        let bytes = size_of::<Self>()
            + ALLOCATOR_OVERHEAD
            + [name, text, command.unwrap_or_default()].map(str::len).iter().sum::<usize>()
            + size_of_val(declared)
            + size_of_val(parameters)
            + columns.as_deref().map_or(0, Column::bytes_of);
        Ok(Self {
            charge: backend.account.charge(bytes)?,
            name: name.into(),
            text: text.into(),
            kind,
            hash: backend.shared.plans.hash(text.as_bytes()),
            declared: declared.into(),
            parameters: parameters.into(),
            columns,
            command: command.map(Box::from),
            created: backend.statement_start(),
            runs: Counter::default(),
            tailored_runs: Counter::default(),
        })
    }

    #[inline]
    pub fn runs_in_failed_block(&self) -> bool {
        match self.kind {
            Kind::Empty => true,
            Kind::Planned => false,
            Kind::Control(control) => control.ends_block(),
            Kind::Utility { leaves_failed_block } => leaves_failed_block,
        }
    }
}

impl Backend {
    /// Parses a text that may hold one statement at most.
    pub fn parse_one<'a>(&self, text: &'a str, arena: &'a Arena) -> Result<Option<&'a Parsed<'a>>> {
        self.await_turn(text.len(), true)?;
        match plimsoll_syntax::parse(text, arena, &mut Vec::new())? {
            [] => Ok(None),
            [parsed] => Ok(Some(parsed)),
            _ => {
                let message = "cannot insert multiple commands into a prepared statement";
                Err(Error::new(SqlState::SYNTAX_ERROR, message))
            }
        }
    }

    /// Checks a statement, and works out its parameters and its result.
    pub fn prepare(&self, arena: &Arena, origin: Origin<'_>) -> Result<Arc<Prepared>> {
        let Origin { text, declared, .. } = origin;
        let hash = self.shared.plans.hash(text.as_bytes());
        let lookup = lookup(hash, text, declared);
        let mut planned = match self.check_not_failed() {
            Ok(()) => self.find_plan(&lookup)?,
            Err(_) => None,
        };
        let mut kind = Kind::Planned;
        if planned.is_none() {
            let parsed = self.parse_one(text, arena)?;
            let statement = parsed.map(|parsed| &parsed.statement);
            if parsed.is_some_and(|parsed| parsed.parameters > 0)
                && matches!(statement, Some(Statement::Ddl(Ddl::CreateTableAs(_))))
            {
                return Err(Error::unsupported("CREATE TABLE AS with parameters"));
            }
            kind = statement.map_or(Kind::Empty, kind_of);
            if statement.is_some_and(|statement| !statement::leaves_failed_block(statement)) {
                self.check_not_failed()?;
            }
            // The statement within EXPLAIN or DECLARE says what the parameters are.
            if let Some(inner) = statement.and_then(statement::planned_part) {
                let lookup = matches!(kind, Kind::Planned).then_some(&lookup);
                let parameters = Parameters::Declared(declared);
                planned = Some(self.plan_and_keep(lookup, |p| p.statement(&inner, parameters))?);
            }
        }
        let parameters = planned.as_ref().map_or(declared, |planned| &planned.plan().parameters);
        let columns = planned.as_ref().filter(|_| matches!(kind, Kind::Planned));
        let columns = columns.and_then(|planned| planned.result().cloned());
        let prepared = Arc::new(Prepared::new(self, origin, kind, parameters, columns)?);
        planned.into_iter().for_each(|planned| self.recycle(planned));
        Ok(prepared)
    }

    /// The present plan of a statement of [`Kind::Planned`], without arguments yet.
    #[inline]
    pub fn plan_prepared(&self, arena: &Arena, statement: &Prepared) -> Result<Box<Runnable>> {
        let mut runnable = self.plan_with_types(arena, statement, &statement.declared)?;
        if *runnable.plan().parameters != *statement.parameters {
            // The catalog changed what would be inferred, but the client keeps to what it was told.
            runnable = self.plan_with_types(arena, statement, &statement.parameters)?;
        }
        let same_result = match (runnable.result(), &statement.columns) {
            (Some(now), Some(then)) => {
                let shape = |column: &Column| (column.name.clone(), column.ty, column.modifier);
                Arc::ptr_eq(now, then)
                    || now == then
                    || now.iter().map(shape).eq(then.iter().map(shape))
            }
            (now, then) => now.is_none() == then.is_none(),
        };
        if !same_result {
            let message = "cached plan must not change result type";
            let mut error = Error::new(SqlState::FEATURE_NOT_SUPPORTED, message);
            error.report_mut().routine = Some("RevalidateCachedQuery");
            return Err(error);
        }
        statement.runs.add(1);
        Ok(runnable)
    }

    /// Exchanges a plan that has its arguments for one made for just those, where that pays.
    #[inline]
    pub fn tailor(
        &self,
        arena: &Arena,
        statement: &Prepared,
        general: Box<Runnable>,
    ) -> Result<Box<Runnable>> {
        if !self.plans.borrow().tailors(&general, statement.runs.get()) {
            return Ok(general);
        }
        let parsed = self.parse_one(&statement.text, arena)?;
        let parsed = parsed.ok_or_else(|| Error::internal("an empty statement has no plan"))?;
        let mut values = arena.vec();
        general.arguments.iter().try_for_each(|value| values.push(value))?;
        let values = &*values.finish();
        let parameters = Parameters::Known(&general.plan().parameters, values);
        let mut tailored = self.plan_once(|it| it.statement(&parsed.statement, parameters))?;
        values.iter().try_for_each(|&value| tailored.arguments.push(value))?;
        general.agreement().note(general.plan().looks_up_like(tailored.plan()));
        statement.tailored_runs.add(1);
        self.recycle(general);
        Ok(tailored)
    }

    #[inline]
    fn plan_with_types(
        &self,
        arena: &Arena,
        statement: &Prepared,
        types: &[Type],
    ) -> Result<Box<Runnable>> {
        let lookup = lookup(statement.hash, &statement.text, types);
        if let Some(runnable) = self.find_plan(&lookup)? {
            return Ok(runnable);
        }
        let parsed = self.parse_one(&statement.text, arena)?;
        let parsed = parsed.ok_or_else(|| Error::internal("an empty statement has no plan"))?;
        self.plan_and_keep(Some(&lookup), |planner| {
            planner.statement(&parsed.statement, Parameters::Declared(types))
        })
    }
}

#[inline]
fn lookup<'a>(hash: u64, text: &'a str, declared: &'a [Type]) -> Lookup<'a> {
    Lookup { hash, shape: text.as_bytes(), declared: Some(declared), text, literals: &[] }
}

fn kind_of(statement: &Statement<'_>) -> Kind {
    match Control::of(statement) {
        Some(control) => Kind::Control(control),
        None if statement::is_planned(statement) => Kind::Planned,
        None => Kind::Utility { leaves_failed_block: statement::leaves_failed_block(statement) },
    }
}
