//! PREPARE, EXECUTE and DEALLOCATE.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{Execute, Prepare};

use super::Request;
use crate::Backend;
use crate::plans::Runnable;
use crate::prepared::{Kind, Origin};

impl Request<'_> {
    pub(super) fn prepare(self, prepare: &Prepare<'_>) -> Result<()> {
        let backend = self.backend;
        let schema = backend.binder_schema();
        let mut types = self.arena.vec();
        for name in prepare.types {
            types.push(backend.planner(&schema).type_name(name)?.0)?;
        }
        let origin = Origin {
            name: prepare.name,
            text: prepare.text,
            declared: &types,
            command: Some(self.text),
        };
        let statement = backend.prepare(self.arena, origin).map_err(|mut error| {
            error.report_mut().position = error.position.map(|at| at + prepare.pos);
            error
        })?;
        backend.add_statement(statement)
    }

    pub(super) fn execute(self, execute: &Execute<'_>) -> Result<Box<Runnable>> {
        let backend = self.backend;
        let statement = backend.statement(execute.name)?;
        if !matches!(statement.kind, Kind::Planned) {
            return Err(Error::unsupported("EXECUTE of a utility statement"));
        }
        let (expected, given) = (statement.parameters.len(), execute.args.len());
        if expected != given && expected > 0 {
            let name = execute.name;
            let message = format!("wrong number of parameters for prepared statement \"{name}\"");
            return Err(Error::new(SqlState::SYNTAX_ERROR, message)
                .detail(format!("Expected {expected} parameters but got {given}.")));
        }
        let arguments = (expected > 0).then(|| {
            backend.plan_once(|planner| planner.arguments(execute.args, &statement.parameters))
        });
        let arguments = arguments.transpose()?;
        let mut query = backend.plan_prepared(self.arena, &statement).map_err(|mut error| {
            // It points into another text than the one that the client sent.
            error.report_mut().position = None;
            error
        })?;
        if let Some(mut arguments) = arguments {
            arguments.start(backend)?;
            arguments.execution.next_row(backend)?;
            arguments.values().try_for_each(|value| query.arguments.push(value))?;
        }
        backend.tailor(self.arena, &statement, query)
    }
}

pub(super) fn deallocate(backend: &Backend, name: Option<&str>) -> Result<()> {
    match name {
        Some(name) => backend.statement(name).and_then(|_| backend.remove_statement(name))?,
        None => backend.statements.borrow_mut().remove_named(),
    }
    Ok(())
}
