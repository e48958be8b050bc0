//! EXPLAIN, and running a statement for it.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_base::{Error, Result, SqlState, clock};
use plimsoll_memory::Buffer;
use plimsoll_plan::{ExplainFormat, ExplainOptions, Parameters, Serialization, Summary};
use plimsoll_syntax::ast::{Explain, NamedOption, Statement};
use plimsoll_types::{Datum, Type};

use super::{Outcome, Request, planned_part};
use crate::plans::Runnable;
use crate::store::RowStore;
use crate::{Backend, Column, Format};

struct Options {
    analyze: bool,
    summary: bool,
    settings: bool,
    memory: bool,
    generic: bool,
    serialize: Option<Format>,
    output: ExplainOptions,
}

pub(super) fn describe(explain: &Explain<'_>) -> Result<Arc<[Column]>> {
    let ty = match read_options(explain.options)?.output.format {
        ExplainFormat::Json => Type::JSON,
        _ => Type::TEXT,
    };
    Ok([Column::computed("QUERY PLAN", ty)].into())
}

fn choose<T: Copy>(option: &NamedOption<'_>, bare: &str, choices: &[(&str, T)]) -> Result<T> {
    let text = option.text().map_or(bare.to_owned(), |text| text.to_string());
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(&text));
    found.map(|choice| choice.1).ok_or_else(|| {
        let message =
            format!("unrecognized value for EXPLAIN option \"{}\": \"{text}\"", option.name);
        Error::new(SqlState::INVALID_PARAMETER_VALUE, message).at(option.pos)
    })
}

fn read_options(given: &[NamedOption<'_>]) -> Result<Options> {
    use ExplainFormat::{Json, Text, Xml, Yaml};
    let [mut analyze, mut verbose, mut wal, mut settings, mut memory, mut generic] = [false; 6];
    let (mut costs, mut format, mut serialize) = (true, Text, None);
    let (mut timing, mut buffers, mut summary) = (None, None, None);
    for option in given {
        match option.name {
            "analyze" => analyze = option.boolean()?,
            "verbose" => verbose = option.boolean()?,
            "costs" => costs = option.boolean()?,
            "wal" => wal = option.boolean()?,
            "settings" => settings = option.boolean()?,
            "memory" => memory = option.boolean()?,
            "generic_plan" => generic = option.boolean()?,
            "timing" => timing = Some(option.boolean()?),
            "buffers" => buffers = Some(option.boolean()?),
            "summary" => summary = Some(option.boolean()?),
            "format" => {
                let formats = [("text", Text), ("json", Json), ("xml", Xml), ("yaml", Yaml)];
                format = choose(option, "", &formats)?;
            }
            "serialize" => {
                let (text, binary) = (Some(Format::Text), Some(Format::Binary));
                let ways = [("off", None), ("none", None), ("text", text), ("binary", binary)];
                serialize = choose(option, "text", &ways)?;
            }
            name => {
                let message = format!("unrecognized EXPLAIN option \"{name}\"");
                return Err(Error::new(SqlState::SYNTAX_ERROR, message).at(option.pos));
            }
        }
    }
    let measures =
        [("WAL", wal), ("TIMING", timing == Some(true)), ("SERIALIZE", serialize.is_some())];
    let conflict = match measures.iter().find(|it| it.1 && !analyze) {
        Some((name, _)) => Some(format!("EXPLAIN option {name} requires ANALYZE")),
        None => (generic && analyze)
            .then(|| "EXPLAIN options ANALYZE and GENERIC_PLAN cannot be used together".into()),
    };
    if let Some(message) = conflict {
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    let [timing, buffers, summary] = [timing, buffers, summary].map(|it| it.unwrap_or(analyze));
    let output = ExplainOptions { format, verbose, costs, timing, buffers, wal };
    Ok(Options { analyze, summary, settings, memory, generic, serialize, output })
}

/// The settings that shape plans and do not have their built-in values.
fn changed_settings(backend: &Backend) -> Result<Vec<(&'static str, String)>> {
    let (settings, mut changed) = (backend.settings(), Vec::new());
    for definition in settings.all().map(|it| it.definition).filter(|it| it.shapes_plans) {
        let value = settings.show(definition.name)?.1;
        changed.extend((value != definition.default).then_some((definition.name, value)));
    }
    Ok(changed)
}

/// Runs past the rows, converting each as for a client.
fn serialize(
    query: &mut Runnable,
    format: Format,
    timing: bool,
    backend: &Backend,
) -> Result<Serialization> {
    let binary = format == Format::Binary;
    let write = if binary { plimsoll_types::send } else { plimsoll_types::output };
    let (mut time, mut bytes, mut out) = (Duration::ZERO, 0, Buffer::new(&backend.account));
    while query.execution.next_row(backend)? {
        let began = timing.then(clock::now);
        // A row has a count of its values, and each value a length.
        bytes += size_of::<u16>() + query.columns().len() * size_of::<u32>();
        for (column, value) in query.columns().iter().zip(query.values()) {
            out.clear();
            value.non_null().map_or(Ok(()), |value| write(backend, column.ty, value, &mut out))?;
            bytes += out.len();
        }
        time += began.map(|began| clock::now() - began).unwrap_or_default();
    }
    Ok(Serialization { time: timing.then_some(time), bytes: bytes as u64, binary })
}

impl Request<'_> {
    pub(super) fn explain(self, explain: &Explain<'_>) -> Result<Outcome> {
        let (backend, options) = (self.backend, read_options(explain.options)?);
        let began = clock::now();
        let mut query = match (explain.statement, planned_part(&explain.statement)) {
            (Statement::Execute(execute), _) => self.execute(execute)?,
            (_, Some(statement)) if options.generic => {
                let types = match self.parameters {
                    Parameters::Declared(types) | Parameters::Known(types, _) => types,
                    _ => &[],
                };
                backend.plan_once(|it| it.statement(&statement, Parameters::Declared(types)))?
            }
            (_, Some(statement)) => self.plan(&statement)?,
            (_, None) => return Err(Error::unsupported("EXPLAIN of this kind of statement")),
        };
        query.check_privileges()?;
        let (planned, mut actuals) = (clock::now(), None);
        let mut summary = Summary {
            settings: options.settings.then(|| changed_settings(backend)).transpose()?,
            memory: options.memory.then(|| query.plan().bytes as u64),
            planning: options.summary.then(|| planned - began),
            ..Summary::default()
        };
        if options.analyze {
            let timing = options.output.timing;
            query.execution.measure(timing)?;
            query.start(backend)?;
            match options.serialize {
                Some(format) => {
                    summary.serialization = Some(serialize(&mut query, format, timing, backend)?);
                }
                None => _ = query.drain(backend)?,
            }
            query.finish(backend)?;
            summary.execution = options.summary.then(|| clock::now() - planned);
            actuals = Some(query.execution.actuals());
        }
        let schema = backend.binder_schema();
        let mut rows = RowStore::new(backend);
        for line in backend.planner(&schema).explain(
            query.plan(),
            options.output,
            actuals.as_ref(),
            &summary,
        )? {
            rows.push([Datum::text(&line)])?;
        }
        Ok(Outcome::rows(rows, describe(explain)?, "EXPLAIN"))
    }
}
