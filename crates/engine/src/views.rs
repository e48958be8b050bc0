//! System views of the session's own state, and of the memory budget.

use plimsoll_base::settings::{self, Kind, Settings, Shown};
use plimsoll_base::{Oid, Result};
use plimsoll_memory::{Arena, Consumer, Usage};
use plimsoll_syntax::hide_passwords;
use plimsoll_types::{Datum, Type, array};

use crate::portal::Source;
use crate::{Backend, Format, RowSink, VirtualTable};

const TEXT: Type = Type::TEXT;
const REGTYPE_ARRAY: Type = Type::REGTYPE.array_of();

pub(crate) static TABLES: &[VirtualTable] = &[
    VirtualTable {
        oid: Oid(12_900),
        name: "pg_settings",
        is_view: true,
        columns: &[
            ("name", TEXT),
            ("setting", TEXT),
            ("unit", TEXT),
            ("category", TEXT),
            ("short_desc", TEXT),
            ("extra_desc", TEXT),
            ("context", TEXT),
            ("vartype", TEXT),
            ("source", TEXT),
            ("min_val", TEXT),
            ("max_val", TEXT),
            ("enumvals", Type::TEXT_ARRAY),
            ("boot_val", TEXT),
            ("reset_val", TEXT),
            ("sourcefile", TEXT),
            ("sourceline", Type::INT4),
            ("pending_restart", Type::BOOL),
        ],
        rows: settings,
    },
    VirtualTable {
        oid: Oid(12_901),
        name: "pg_prepared_statements",
        is_view: true,
        columns: &[
            ("name", TEXT),
            ("statement", TEXT),
            ("prepare_time", Type::TIMESTAMPTZ),
            ("parameter_types", REGTYPE_ARRAY),
            ("result_types", REGTYPE_ARRAY),
            ("from_sql", Type::BOOL),
            ("generic_plans", Type::INT8),
            ("custom_plans", Type::INT8),
        ],
        rows: prepared_statements,
    },
    VirtualTable {
        oid: Oid(12_902),
        name: "pg_cursors",
        is_view: true,
        columns: &[
            ("name", TEXT),
            ("statement", TEXT),
            ("is_holdable", Type::BOOL),
            ("is_binary", Type::BOOL),
            ("is_scrollable", Type::BOOL),
            ("creation_time", Type::TIMESTAMPTZ),
        ],
        rows: cursors,
    },
    VirtualTable {
        oid: Oid(12_903),
        name: "plimsoll_memory",
        is_view: true,
        columns: &[
            ("consumer", TEXT),
            ("bytes", Type::INT8),
            ("peak_bytes", Type::INT8),
            ("spilled_bytes", Type::INT8),
            ("waiting_bytes", Type::INT8),
        ],
        rows: memory,
    },
    VirtualTable {
        oid: Oid(12_904),
        name: "pg_backend_memory_contexts",
        is_view: true,
        columns: &[
            ("name", TEXT),
            ("ident", TEXT),
            ("type", TEXT),
            ("level", Type::INT4),
            ("path", Type::INT4_ARRAY),
            ("total_bytes", Type::INT8),
            ("total_nblocks", Type::INT8),
            ("free_bytes", Type::INT8),
            ("free_chunks", Type::INT8),
            ("used_bytes", Type::INT8),
        ],
        rows: session_memory,
    },
];

/// The settings that SHOW ALL and `pg_settings` list, by name.
pub(crate) fn sorted_settings(settings: &Settings) -> Vec<Shown<'_>> {
    let hidden = ["is_superuser", "role", "session_authorization"];
    let mut all: Vec<_> = settings.all().filter(|s| !hidden.contains(&s.definition.name)).collect();
    all.sort_by_cached_key(|shown| shown.definition.name.to_ascii_lowercase());
    all
}

fn settings(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let arena = Arena::new(&backend.account);
    let pending_restart = backend.shared.settings.current().pending_restart.clone();
    let shows_paths = backend.acts_as(plimsoll_catalog::roles::READ_ALL_SETTINGS)?;
    let path = backend.shared.settings.path.to_string_lossy();
    for shown in sorted_settings(&backend.settings()) {
        let setting = shown.definition;
        let (min, max) = setting.kind.range().unzip();
        let choices = match setting.kind {
            Kind::Enum(choices) => {
                array::build(&arena, TEXT, choices.iter().copied().map(Datum::text))?
            }
            _ => Datum::Null,
        };
        sink.push(&[
            setting.name.into(),
            Datum::text(&shown.value.plain()),
            setting.kind.unit().name().into(),
            setting.category.into(),
            setting.description.into(),
            setting.ignored.then_some("It is accepted, and ignored.").into(),
            setting.context.name().into(),
            setting.kind.name().into(),
            shown.source.name().into(),
            min.as_deref().into(),
            max.as_deref().into(),
            choices,
            Datum::text(&setting.default_value().plain()),
            Datum::text(&shown.reset.plain()),
            (shows_paths && shown.source == settings::Source::File).then_some(&*path).into(),
            Datum::Null,
            pending_restart.contains(&setting.name).into(),
        ])?;
    }
    Ok(())
}

fn type_list(arena: &Arena, types: impl Iterator<Item = Type> + Clone) -> Result<Datum<'_>> {
    array::build(arena, Type::REGTYPE, types.map(|ty| Datum::from(ty.oid())))
}

fn prepared_statements(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let mut arena = Arena::new(&backend.account);
    backend.each_named_statement(|statement| {
        arena.reset();
        let columns = statement.columns.as_deref();
        let results =
            columns.map(|columns| type_list(&arena, columns.iter().map(|column| column.ty)));
        sink.push(&[
            Datum::text(&statement.name),
            Datum::text(&hide_passwords(statement.command.as_deref().unwrap_or(&statement.text))),
            statement.created.into(),
            type_list(&arena, statement.parameters.iter().copied())?,
            results.transpose()?.into(),
            statement.command.is_some().into(),
            Datum::Int(statement.runs.get() as i64),
            Datum::Int(0),
        ])
    })
}

fn cursors(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    for portal in backend.portals.borrow().iter() {
        let declaration = portal.declaration.as_deref();
        let scrollable = matches!(&portal.source, Source::Cursor(cursor) if cursor.is_scrollable());
        sink.push(&[
            Datum::text(&portal.name),
            Datum::text(&hide_passwords(portal.text())),
            declaration.is_some_and(|declared| declared.hold).into(),
            (declaration.is_some() && portal.formats.contains(&Format::Binary)).into(),
            (declaration.is_some() && scrollable).into(),
            portal.created.into(),
        ])?;
    }
    Ok(())
}

/// The rows add up to the limit.
fn memory(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let budget = &backend.shared.budget;
    let count = |bytes: usize| Datum::Int(bytes as i64);
    let mut free = budget.limit();
    for (name, usage) in Consumer::ALL.map(|consumer| (consumer.name(), budget.usage(consumer))) {
        let Usage { bytes, peak, spilled, waiting } = usage;
        free = free.saturating_sub(bytes);
        sink.push(&[
            name.into(),
            count(bytes),
            count(peak),
            Datum::Int(spilled as i64),
            count(waiting),
        ])?;
    }
    sink.push(&["free".into(), count(free), Datum::Null, Datum::Null, Datum::Null])
}

/// The session's charges. As in PostgreSQL, the top row leaves out those below it.
fn session_memory(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (statements, settings) = (backend.statements.borrow().bytes(), backend.settings().bytes());
    let rest = backend.account.charged().saturating_sub(statements + settings);
    let parts = [
        ("TopMemoryContext", rest),
        ("Prepared Queries", statements),
        ("GUCMemoryContext", settings),
        ("Grants", backend.account.granted()),
    ];
    let arena = Arena::new(&backend.account);
    for (number, (name, bytes)) in (1..).zip(parts) {
        let path = &[1, number][..number.min(2) as usize];
        let bytes = Datum::Int(bytes as i64);
        sink.push(&[
            name.into(),
            Datum::Null,
            "Account".into(),
            Datum::Int(path.len() as i64),
            array::build(&arena, Type::INT4, path.iter().map(|&id| Datum::Int(id)))?,
            bytes,
            Datum::Null,
            Datum::Int(0),
            Datum::Null,
            bytes,
        ])?;
    }
    Ok(())
}
