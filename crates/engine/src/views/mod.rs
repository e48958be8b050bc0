//! System views of the session's own state.

mod memory;

use plimsoll_base::settings::{self, Kind, Settings, Shown};
use plimsoll_base::{Oid, Result};
use plimsoll_memory::Arena;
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
    memory::PLIMSOLL_MEMORY,
    memory::PG_BACKEND_MEMORY_CONTEXTS,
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
            Datum::Int(statement.runs.get().saturating_sub(statement.tailored_runs.get()) as i64),
            Datum::Int(statement.tailored_runs.get() as i64),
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
