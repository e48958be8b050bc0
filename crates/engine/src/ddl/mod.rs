//! Statements that change the schema, and those that maintain tables.
//!
//! # Invariants
//! - D1: a name is looked up, its object is locked, and the name is looked up again.
//! - D2: a definition changes only under PostgreSQL's lock mode for that change, held until the
//!   transaction ends. Whatever comes to depend on an object locks it too.
//! - D3: existing rows are validated and rewritten under the latest snapshot, whatever the
//!   isolation level.
//!
//! # Lock order
//! A table, then its indexes.

/// An [`Error`](plimsoll_base::Error) from a SQLSTATE's name and a format string.
macro_rules! error {
    ($state:ident, $($message:tt)+) => {
        plimsoll_base::Error::new(plimsoll_base::SqlState::$state, format!($($message)+))
    };
}
pub(crate) use error;

mod alter_column;
mod alter_table;
mod check;
mod column;
mod comment;
mod constraint;
mod dependency;
mod drop;
mod foreign_key;
mod index;
mod lookup;
mod namespace;
mod naming;
mod options;
mod rename;
mod rows;
mod sequence;
mod table;
mod truncate;
mod vacuum;
mod view;

use plimsoll_base::{Error, Notice, Result, Severity, SqlState};
use plimsoll_catalog::Objects;
use plimsoll_memory::Arena;
use plimsoll_plan::{Methods, Planner};
use plimsoll_syntax::ast::{Ddl, ObjectKind, Statement};

pub(crate) use check::check;
pub(crate) use index::column_names as index_column_names;
pub(crate) use lookup::{
    Found, find_relation, find_schema, lock_oid, no_schema, not_for, objects, path_schemas,
};

use crate::{Backend, Tag};

/// What every change of the schema works with. Its methods are spread over this module's files.
#[derive(Clone, Copy)]
struct Editor<'a> {
    backend: &'a Backend,
    objects: Objects<'a>,
    planner: Planner<'a>,
    arena: &'a Arena,
}

/// Runs `work` with a planner on the session's view of the catalog.
pub(crate) fn with_planner<T>(backend: &Backend, work: impl FnOnce(Planner<'_>) -> T) -> T {
    let schema = backend.binder_schema();
    work(Planner { schema: &schema, account: &backend.account, methods: Methods::default() })
}

/// Runs a schema statement, VACUUM or ANALYZE in the session's transaction.
pub(crate) fn execute(backend: &Backend, statement: &Statement<'_>, arena: &Arena) -> Result<Tag> {
    with_planner(backend, |planner| {
        let editor = Editor { backend, objects: objects(backend), planner, arena };
        match statement {
            Statement::Ddl(Ddl::CreateTableAs(create)) => editor.create_table_as(create),
            Statement::Ddl(ddl) => editor.run(ddl).map(Tag::new),
            Statement::Vacuum(vacuum) => editor.vacuum(vacuum).map(Tag::new),
            _ => Err(Error::internal("not a schema statement")),
        }
    })
}

impl Editor<'_> {
    /// Returns the command tag.
    fn run(self, ddl: &Ddl<'_>) -> Result<&'static str> {
        let (done, tag) = match *ddl {
            Ddl::CreateTable(ref it) => (self.create_table(it), "CREATE TABLE"),
            Ddl::CreateIndex(ref it) => (self.create_index(it), "CREATE INDEX"),
            Ddl::CreateSequence(ref it) => (self.create_sequence(it), "CREATE SEQUENCE"),
            Ddl::CreateView(ref it) => (self.create_view(it), "CREATE VIEW"),
            Ddl::CreateSchema { name, owner, if_not_exists } => {
                (self.create_schema(name, owner, if_not_exists), "CREATE SCHEMA")
            }
            Ddl::CreateDatabase { name, options } => {
                (self.create_database(name, options), "CREATE DATABASE")
            }
            Ddl::AlterTable(ref it) => (self.alter_table(it), tags(it.kind)?.alter),
            Ddl::AlterSequence { ref name, if_exists, options } => {
                (self.alter_sequence(name, if_exists, options), "ALTER SEQUENCE")
            }
            Ddl::AlterOwner { kind, name, owner } => {
                let tag = tags(kind)?.alter;
                (self.alter_owner(kind, name.name, owner), tag)
            }
            Ddl::Rename(ref it) => {
                let tag = tags(it.kind)?.alter;
                (self.rename(it), tag)
            }
            Ddl::SetSchema { kind, ref name, if_exists, schema } => {
                let tag = tags(kind)?.alter;
                (self.set_schema(kind, name, if_exists, schema), tag)
            }
            Ddl::Drop(ref it) => {
                let tag = tags(it.kind)?.drop;
                (self.drop_objects(it), tag)
            }
            Ddl::Truncate { tables, restart_identity, cascade } => {
                (self.truncate(tables, restart_identity, cascade), "TRUNCATE TABLE")
            }
            Ddl::Comment { ref on, text } => (self.comment(on, text), "COMMENT"),
            Ddl::Reindex { kind, name, options } => (self.reindex(kind, name, options), "REINDEX"),
            Ddl::CreateTableAs(_) => return Err(Error::internal("CREATE TABLE AS has a count")),
            Ddl::CreateEnum { .. } => return Err(Error::unsupported("CREATE TYPE")),
            Ddl::AlterEnum { .. } => return Err(Error::unsupported("ALTER TYPE")),
            Ddl::CreateExtension { .. } => return Err(Error::unsupported("CREATE EXTENSION")),
            Ddl::CreateRole(_) => return Err(Error::unsupported("CREATE ROLE")),
            Ddl::AlterRole(_) => return Err(Error::unsupported("ALTER ROLE")),
            Ddl::AlterDatabase { .. } => return Err(Error::unsupported("ALTER DATABASE ... WITH")),
            Ddl::AlterSetting { .. } => {
                return Err(Error::unsupported("a setting for a role or a database"));
            }
            Ddl::DropOwned { .. } => return Err(Error::unsupported("DROP OWNED")),
            Ddl::ReassignOwned { .. } => return Err(Error::unsupported("REASSIGN OWNED")),
            Ddl::Refresh { .. } => return Err(Error::unsupported("REFRESH MATERIALIZED VIEW")),
            Ddl::Grant(_) | Ddl::GrantRole(_) => return Err(Error::unsupported("GRANT or REVOKE")),
        };
        done.map(|()| tag)
    }

    fn notice(self, words: Error) {
        self.backend.notice(words.into_notice(Severity::Notice));
    }

    fn inform(self, message: String) {
        self.backend.notice(Notice::new(Severity::Info, SqlState::SUCCESSFUL_COMPLETION, message));
    }

    /// Raises `error`, or under IF [NOT] EXISTS only mentions it.
    fn skip_if(self, tolerated: bool, mut error: Error) -> Result<()> {
        if !tolerated {
            return Err(error);
        }
        let report = error.report_mut();
        // PostgreSQL keeps the code only for what exists already.
        if !report.message.contains("already exists") {
            report.state = SqlState::SUCCESSFUL_COMPLETION;
        }
        report.message.push_str(", skipping");
        self.notice(error);
        Ok(())
    }
}

struct Tags {
    alter: &'static str,
    drop: &'static str,
}

/// The command tags for a kind of object, if there can be any of that kind.
fn tags(kind: ObjectKind) -> Result<Tags> {
    let (alter, drop) = match kind {
        ObjectKind::Table => ("ALTER TABLE", "DROP TABLE"),
        ObjectKind::Index => ("ALTER INDEX", "DROP INDEX"),
        ObjectKind::Sequence => ("ALTER SEQUENCE", "DROP SEQUENCE"),
        ObjectKind::View => ("ALTER VIEW", "DROP VIEW"),
        ObjectKind::Schema => ("ALTER SCHEMA", "DROP SCHEMA"),
        ObjectKind::Database => ("ALTER DATABASE", "DROP DATABASE"),
        ObjectKind::MaterializedView => ("ALTER MATERIALIZED VIEW", "DROP MATERIALIZED VIEW"),
        ObjectKind::Type | ObjectKind::Extension | ObjectKind::Role => {
            return Err(Error::unsupported(format_args!("ALTER or DROP {}", kind.keyword())));
        }
    };
    Ok(Tags { alter, drop })
}
