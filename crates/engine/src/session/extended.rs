//! The extended query: prepare, bind, describe and execute, with one transaction up to the sync.

use std::num::NonZeroU64;
use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result, Severity, SqlState};
use plimsoll_memory::Arena;
use plimsoll_plan::Parameters;
use plimsoll_types::{Call, Datum, Type, Typmod, check_utf8, input, receive};

use super::running::Origin;
use super::{Session, locate, retire};
use crate::portal::{Portal, Source};
use crate::prepared::{self, Kind, Prepared};
use crate::statement::{self, Outcome, Request};
use crate::store::StoredRow;
use crate::{Backend, Column, Columns, Completion, Description, Format, Param, Reply};

fn violation(message: String) -> Error {
    Error::new(SqlState::PROTOCOL_VIOLATION, message)
}

fn no_such_portal(name: &str) -> Error {
    Error::new(SqlState::INVALID_CURSOR_NAME, format!("portal \"{name}\" does not exist"))
}

impl Session {
    /// The empty name replaces the unnamed statement. A type of [`Oid::NONE`] is inferred.
    pub fn prepare(&mut self, name: &str, text: &str, types: &[Oid]) -> Result<()> {
        self.guard(|session| {
            session.begin_request()?;
            session.show_statement(text);
            session.begin_statement()?;
            let Self { backend, arena, .. } = session;
            if name.is_empty() {
                backend.statements.get_mut().close_unnamed();
            }
            let declared = arena.filled(types.len(), Type::UNKNOWN)?;
            for (place, &oid) in
                declared.iter_mut().zip(types).filter(|(_, oid)| **oid != Oid::NONE)
            {
                *place = backend
                    .type_of(oid)?
                    .ok_or_else(|| Error::unsupported(format_args!("the type with OID {oid}")))?;
            }
            let statement =
                backend.prepare(arena, prepared::Origin { name, text, declared, command: None });
            // The client may now idle for as long as it likes without a Sync.
            backend.end_turn();
            backend.add_statement(statement.map_err(|error| locate(error, text, 0))?)
        })
    }

    pub fn describe_statement(&mut self, name: &str) -> Result<Description<'_>> {
        let described = self.guard(|session| {
            session.begin_request()?;
            let statement = session.backend.statement(name)?;
            let columns = result_of(&session.backend, &session.arena, &statement)?;
            session.backend.end_turn();
            if columns.is_some() {
                session.backend.check_not_failed()?;
            }
            Ok((statement, columns))
        })?;
        let (statement, columns) = self.described.insert(described);
        Ok(Description { parameters: &statement.parameters, columns: columns.as_deref() })
    }

    /// `formats` has one for each result column, one for all, or none for text.
    pub fn bind<'a>(
        &mut self,
        portal: &str,
        statement: &str,
        params: impl ExactSizeIterator<Item = Param<'a>>,
        formats: &[Format],
    ) -> Result<()> {
        self.guard(|session| {
            session.begin_request()?;
            let statement = session.backend.statement(statement)?;
            session.show_statement(&statement.text);
            session.begin_statement()?;
            let portals = session.backend.portals.get_mut();
            portals.check_unused(portal)?;
            if let Some(mut replaced) = portals.take(portal) {
                retire(&session.backend, &mut replaced.source, Source::Spent);
            }
            let mut portal = bind(&session.backend, &session.arena, portal, statement, params)?;
            let columns = portal.result().map(|columns| columns.len());
            if let Some(columns) = columns.filter(|&n| formats.len() > 1 && formats.len() != n) {
                let formats = formats.len();
                return Err(violation(format!(
                    "bind message has {formats} result formats but query has {columns} columns"
                )));
            }
            portal.formats.extend_from_slice(if columns.is_some() { formats } else { &[] });
            session.backend.portals.get_mut().insert(portal)
        })
    }

    /// `None` if it returns no rows.
    pub fn describe_portal(&mut self, name: &str) -> Result<Option<Columns<'_>>> {
        self.guard(|session| {
            session.begin_request()?;
            let portal = session.backend.portals.get_mut().get(name);
            match portal.ok_or_else(|| no_such_portal(name))?.result() {
                Some(_) => session.backend.check_not_failed(),
                None => Ok(()),
            }
        })?;
        Ok(self.backend.portals.get_mut().get(name).and_then(Portal::columns))
    }

    /// Runs a portal until it has given `limit` rows, or to its end.
    pub fn execute(&mut self, portal: &str, limit: Option<NonZeroU64>) -> Result<Reply> {
        self.guard(|session| {
            session.begin_request()?;
            let portals = session.backend.portals.get_mut();
            let portal = portals.take(portal).ok_or_else(|| no_such_portal(portal))?;
            if !session.timing || portal.created != session.backend.statement_start() {
                session.show_statement(portal.text());
            }
            session.execute_portal(portal, limit)
        })
    }

    #[inline]
    fn execute_portal(&mut self, mut portal: Portal, limit: Option<NonZeroU64>) -> Result<Reply> {
        let statement = portal.statement.as_deref();
        let mut allowed = self.begin_statement();
        if !statement.is_some_and(Prepared::runs_in_failed_block) {
            allowed = allowed.and_then(|()| self.backend.check_not_failed());
        }
        if let Err(error) = allowed {
            self.backend.portals.get_mut().insert(portal)?;
            return Err(error);
        }
        let outcome = match (&portal.source, statement.map(|statement| statement.kind)) {
            (_, Some(Kind::Empty)) => None,
            (Source::Spent, _) => return Err(portal.cannot_run()),
            (Source::Utility(_), Some(Kind::Control(control))) => {
                Some(Outcome::Done(control.run(&self.backend)?))
            }
            (Source::Utility(arguments), _) => {
                let run = |statement| run_utility(&self.backend, &self.arena, statement, arguments);
                statement.map(run).transpose()?
            }
            _ => return self.start(portal, Origin::Portal, limit),
        };
        portal.source = Source::Spent;
        let completion = match outcome {
            None => Completion::Empty,
            Some(Outcome::Done(tag)) => Completion::Tag(tag),
            Some(outcome) => return self.start_outcome(portal, outcome, Origin::Portal, limit),
        };
        self.keep_portal(portal)?;
        self.complete(Origin::Portal).map(|()| Reply::Done(completion))
    }

    pub fn close_statement(&mut self, name: &str) {
        if let Err(error) = self.backend.remove_statement(name) {
            self.backend.notice(error.into_notice(Severity::Warning));
        }
    }

    pub fn close_portal(&mut self, name: &str) {
        if let Some(mut portal) = self.backend.portals.get_mut().take(name) {
            retire(&self.backend, &mut portal.source, Source::Spent);
        }
    }

    /// Ends a request: commits what ran outside a transaction block.
    pub fn sync(&mut self) -> Result<()> {
        let synced = self.guard(|session| {
            if session.running.is_some() {
                session.finish_running()?;
            }
            session.commit_implicit()
        });
        self.go_idle();
        synced
    }
}

fn result_of(
    backend: &Backend,
    arena: &Arena,
    statement: &Prepared,
) -> Result<Option<Arc<[Column]>>> {
    let Kind::Utility { leaves_failed_block: false } = statement.kind else {
        return Ok(statement.columns.clone());
    };
    let parsed = backend.parse_one(&statement.text, arena)?;
    parsed.map_or(Ok(None), |parsed| statement::describe(backend, &parsed.statement))
}

#[inline]
fn bind<'a>(
    backend: &Backend,
    arena: &Arena,
    name: &str,
    statement: Arc<Prepared>,
    params: impl ExactSizeIterator<Item = Param<'a>>,
) -> Result<Portal> {
    let (given, required) = (params.len(), statement.parameters.len());
    if given != required {
        return Err(violation(format!(
            "bind message supplies {given} parameters, but prepared statement \"{}\" requires {required}",
            statement.name
        )));
    }
    if !statement.runs_in_failed_block() {
        backend.check_not_failed()?;
    }
    let read = |into: &mut StoredRow| {
        params.zip(&statement.parameters).enumerate().try_for_each(|(index, (param, &ty))| {
            let value = read_param(&Call::new(arena, backend), ty, param);
            into.push(value.map_err(|error| blame_param(error, name, index, param))?)
        })
    };
    let (source, columns) = if let Kind::Planned = statement.kind {
        let query = backend.plan_prepared(arena, &statement);
        let mut query = query.map_err(|error| locate(error, &statement.text, 0))?;
        read(&mut query.arguments)?;
        let mut query = backend.tailor(arena, &statement, query)?;
        // A query reads as of its binding. A change must see those that run before it does.
        if !query.changes_rows() {
            query.start(backend)?;
        }
        (Source::Query(query), None)
    } else {
        let mut arguments = (required > 0).then(|| Box::new(StoredRow::new(&backend.account)));
        arguments.as_deref_mut().map_or(Ok(()), read)?;
        (Source::Utility(arguments), result_of(backend, arena, &statement)?)
    };
    Ok(Portal { statement: Some(statement), columns, ..Portal::new(backend, name, source) })
}

#[inline]
fn read_param<'a>(call: &Call<'a>, ty: Type, param: Param<'a>) -> Result<Datum<'a>> {
    match param {
        Param::Null => Ok(Datum::Null),
        Param::Text(bytes) => input(call, ty, Typmod::NONE, check_utf8(bytes)?),
        Param::Binary(bytes) => receive(call, ty, Typmod::NONE, bytes),
        Param::Datum(value) => Ok(value),
    }
}

#[cold]
fn blame_param(error: Error, portal: &str, index: usize, param: Param<'_>) -> Error {
    let portal = match portal {
        "" => "unnamed portal".to_owned(),
        name => format!("portal \"{name}\""),
    };
    let value = if matches!(param, Param::Text(_)) { " = '...'" } else { "" };
    error.context(format!("{portal} parameter ${}{value}", index + 1))
}

fn run_utility(
    backend: &Backend,
    arena: &Arena,
    statement: &Prepared,
    arguments: &Option<Box<StoredRow>>,
) -> Result<Outcome> {
    let text = &*statement.text;
    let parsed = backend.parse_one(text, arena)?;
    let parsed = parsed.ok_or_else(|| Error::internal("an empty statement cannot be run"))?;
    let (parameters, arguments) =
        (Parameters::Declared(&statement.parameters), arguments.as_deref());
    let request = Request { backend, arena, text, parameters, arguments };
    request.run(&parsed.statement).map_err(|error| locate(error, text, 0))
}
