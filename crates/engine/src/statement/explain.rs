//! EXPLAIN, and running a statement for it.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState, clock};
use plimsoll_plan::{ExplainFormat, ExplainOptions};
use plimsoll_syntax::ast::{Explain, NamedOption, Statement};
use plimsoll_types::{Datum, Type};

use super::{Outcome, Request, planned_part};
use crate::Column;
use crate::store::RowStore;

/// The switches that are understood only when they are off.
const LACKING: [&str; 6] = ["verbose", "wal", "settings", "memory", "serialize", "generic_plan"];

struct Options {
    analyze: bool,
    summary: bool,
    output: ExplainOptions,
}

pub(super) fn describe(explain: &Explain<'_>) -> Result<Arc<[Column]>> {
    let json = read_options(explain.options)?.output.format == ExplainFormat::Json;
    Ok([Column::computed("QUERY PLAN", if json { Type::JSON } else { Type::TEXT })].into())
}

fn read_format(option: &NamedOption<'_>) -> Result<ExplainFormat> {
    let name = option.text().unwrap_or_default();
    match &*name.to_ascii_lowercase() {
        "text" => Ok(ExplainFormat::Text),
        "json" => Ok(ExplainFormat::Json),
        "xml" | "yaml" => Err(Error::unsupported(format_args!("EXPLAIN FORMAT {name}"))),
        _ => {
            let message = format!("unrecognized value for EXPLAIN option \"format\": \"{name}\"");
            Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).at(option.pos))
        }
    }
}

fn read_options(given: &[NamedOption<'_>]) -> Result<Options> {
    let (mut analyze, mut costs, mut format) = (false, true, ExplainFormat::Text);
    let (mut timing, mut buffers, mut summary) = (None, None, None);
    for option in given {
        match option.name {
            "analyze" => analyze = option.boolean()?,
            "costs" => costs = option.boolean()?,
            "timing" => timing = Some(option.boolean()?),
            "buffers" => buffers = Some(option.boolean()?),
            "summary" => summary = Some(option.boolean()?),
            "format" => format = read_format(option)?,
            name if !LACKING.contains(&name) => {
                let message = format!("unrecognized EXPLAIN option \"{name}\"");
                return Err(Error::new(SqlState::SYNTAX_ERROR, message).at(option.pos));
            }
            name if option.boolean().unwrap_or(true) => {
                return Err(Error::unsupported(format_args!("EXPLAIN {}", name.to_uppercase())));
            }
            _ => {}
        }
    }
    if timing == Some(true) && !analyze {
        let message = "EXPLAIN option TIMING requires ANALYZE";
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    let [timing, buffers, summary] = [timing, buffers, summary].map(|it| it.unwrap_or(analyze));
    Ok(Options { analyze, summary, output: ExplainOptions { format, costs, timing, buffers } })
}

impl Request<'_> {
    pub(super) fn explain(self, explain: &Explain<'_>) -> Result<Outcome> {
        let (backend, options) = (self.backend, read_options(explain.options)?);
        let began = clock::now();
        let mut query = match (explain.statement, planned_part(&explain.statement)) {
            (Statement::Execute(execute), _) => self.execute(execute)?,
            (_, Some(statement)) => self.plan(&statement)?,
            (_, None) => return Err(Error::unsupported("EXPLAIN of this kind of statement")),
        };
        let planned = clock::now();
        let (mut times, mut actuals) = (vec![("Planning Time", planned - began)], None);
        if options.analyze {
            query.execution.measure(options.output.timing)?;
            query.start(backend)?;
            query.drain(backend)?;
            query.finish(backend)?;
            times.push(("Execution Time", clock::now() - planned));
            actuals = Some(query.execution.actuals());
        }
        let times = if options.summary { &times[..] } else { &[] };
        let schema = backend.binder_schema();
        let mut rows = RowStore::new(backend);
        for line in backend.planner(&schema).explain(
            query.plan(),
            options.output,
            actuals.as_ref(),
            times,
        )? {
            rows.push([Datum::text(&line)])?;
        }
        Ok(Outcome::rows(rows, describe(explain)?, "EXPLAIN"))
    }
}
