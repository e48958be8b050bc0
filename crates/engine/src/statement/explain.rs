//! EXPLAIN.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_plan::ExplainOptions;
use plimsoll_syntax::ast::{Explain, NamedOption, Statement};
use plimsoll_types::{Datum, Type};

use super::{Outcome, Request, planned_part};
use crate::Column;
use crate::store::RowStore;

/// The switches that are understood only when they are off.
const LACKING: [&str; 10] = [
    "analyze",
    "verbose",
    "buffers",
    "wal",
    "timing",
    "summary",
    "settings",
    "memory",
    "serialize",
    "generic_plan",
];

pub(super) fn columns() -> Arc<[Column]> {
    [Column::computed("QUERY PLAN", Type::TEXT)].into()
}

fn read_options(given: &[NamedOption<'_>]) -> Result<ExplainOptions> {
    let mut options = ExplainOptions { costs: true };
    for option in given {
        match (option.name, option.text()) {
            ("costs", _) => options.costs = option.boolean()?,
            ("format", Some(format)) if format.eq_ignore_ascii_case("text") => {}
            ("format", _) => return Err(Error::unsupported("EXPLAIN in a format other than text")),
            (name, _) if !LACKING.contains(&name) => {
                let message = format!("unrecognized EXPLAIN option \"{name}\"");
                return Err(Error::new(SqlState::SYNTAX_ERROR, message).at(option.pos));
            }
            (name, _) if option.boolean().unwrap_or(true) => {
                return Err(Error::unsupported(format_args!("EXPLAIN {}", name.to_uppercase())));
            }
            _ => {}
        }
    }
    Ok(options)
}

impl Request<'_> {
    pub(super) fn explain(self, explain: &Explain<'_>) -> Result<Outcome> {
        let options = read_options(explain.options)?;
        let query = match (explain.statement, planned_part(&explain.statement)) {
            (Statement::Execute(execute), _) => self.execute(execute)?,
            (_, Some(statement)) => self.plan(&statement)?,
            (_, None) => return Err(Error::unsupported("EXPLAIN of this kind of statement")),
        };
        let schema = self.backend.binder_schema();
        let mut rows = RowStore::new(self.backend);
        for line in self.backend.planner(&schema).explain(query.plan(), options)? {
            rows.push([Datum::text(&line)])?;
        }
        Ok(Outcome::rows(rows, columns(), "EXPLAIN"))
    }
}
