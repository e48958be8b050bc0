//! Statements that act on objects of many kinds: DROP, COMMENT, REINDEX and the like.

use plimsoll_base::{Error, Result, SqlState};

use super::Parser;
use super::names::option;
use crate::ast::{CommentTarget, Ddl, DropObjects, Name, ObjectKind};

/// Kinds of object that PostgreSQL has and plimsoll lacks.
const UNSUPPORTED_OBJECTS: &[&str] = &[
    "access method",
    "aggregate",
    "cast",
    "collation",
    "conversion",
    "event trigger",
    "foreign data wrapper",
    "foreign table",
    "function",
    "language",
    "large object",
    "operator",
    "policy",
    "procedural language",
    "procedure",
    "publication",
    "routine",
    "rule",
    "server",
    "statistics",
    "subscription",
    "tablespace",
    "text search",
    "transform",
    "trigger",
    "user mapping for",
    "user mapping if",
];

impl<'a> Parser<'a> {
    /// Fails with 0A000 if a kind of object that we lack comes next, after `command`.
    pub(super) fn refuse_object(&self, command: &str) -> Result<()> {
        match UNSUPPORTED_OBJECTS.iter().find(|phrase| self.at_phrase(phrase)) {
            Some(kind) => {
                let kind = kind.trim_end_matches(" for").trim_end_matches(" if").to_uppercase();
                Err(self.unsupported(format!("{command}{kind}")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn object_kind(&mut self, command: &str) -> Result<ObjectKind> {
        self.refuse_object(command)?;
        self.one_of(&[
            ("table", ObjectKind::Table),
            ("index", ObjectKind::Index),
            ("sequence", ObjectKind::Sequence),
            ("view", ObjectKind::View),
            ("materialized view", ObjectKind::MaterializedView),
            ("schema", ObjectKind::Schema),
            ("database", ObjectKind::Database),
            ("type", ObjectKind::Type),
            ("domain", ObjectKind::Domain),
            ("extension", ObjectKind::Extension),
            ("role", ObjectKind::Role),
            ("user", ObjectKind::Role),
            ("group", ObjectKind::Role),
        ])
    }

    pub(super) fn object_name(&mut self, kind: ObjectKind) -> Result<Name<'a>> {
        let pos = self.pos();
        match kind {
            ObjectKind::Schema | ObjectKind::Database | ObjectKind::Extension => self.bare_name(),
            ObjectKind::Role => Ok(Name::bare(self.role_name()?, pos)),
            _ => self.name(),
        }
    }

    pub(super) fn drop_objects(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        if self.clause("owned by")? {
            return Ok(Ddl::DropOwned { roles: self.list(Self::role)?, cascade: self.cascade() });
        }
        let kind = self.object_kind("DROP ")?;
        let concurrently = kind == ObjectKind::Index && self.eat("concurrently");
        let if_exists = self.if_exists();
        let first = self.object_name(kind)?;
        let (names, force) = if kind == ObjectKind::Database {
            let force = self.eat("with") || self.at("(");
            if force {
                self.paren_list(|p| p.expect("force"))?;
            }
            (self.slice(&[first])?, force)
        } else {
            (self.list_from(first, |p| p.object_name(kind))?, false)
        };
        let cascade = !matches!(kind, ObjectKind::Database | ObjectKind::Role) && self.cascade();
        Ok(Ddl::Drop(DropObjects { kind, names, if_exists, cascade, concurrently, force }))
    }

    pub(super) fn truncate(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        self.eat("table");
        let tables = self.list(Self::relation)?;
        let restart =
            self.maybe_one_of(&[("restart identity", true), ("continue identity", false)])?;
        Ok(Ddl::Truncate {
            tables,
            restart_identity: restart == Some(true),
            cascade: self.cascade(),
        })
    }

    pub(super) fn comment(&mut self) -> Result<Ddl<'a>> {
        self.expect("comment on")?;
        let on = if self.eat("column") {
            let (Some(table), column) = self.column_name()? else {
                return Err(Error::new(SqlState::SYNTAX_ERROR, "column name must be qualified"));
            };
            CommentTarget::Column { table, column }
        } else if self.eat("constraint") {
            let constraint = self.ident_text()?;
            self.expect("on")?;
            if self.peek().is_name() {
                self.refuse("domain", "COMMENT on a domain's constraint")?;
            }
            CommentTarget::Constraint { table: self.name()?, constraint }
        } else {
            let kind = self.object_kind("COMMENT ON ")?;
            CommentTarget::Object(kind, self.object_name(kind)?)
        };
        self.expect("is")?;
        Ok(Ddl::Comment { on, text: if self.eat("null") { None } else { Some(self.string()?) } })
    }

    pub(super) fn refresh(&mut self) -> Result<Ddl<'a>> {
        self.expect("refresh materialized view")?;
        let concurrently = self.eat("concurrently");
        Ok(Ddl::Refresh { name: self.name()?, concurrently, with_data: self.with_data()? })
    }

    pub(super) fn reindex(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let mut options = self.scratch();
        if self.at("(") {
            options.extend_from_slice(self.utility_options()?)?;
        }
        self.refuse("system", "REINDEX SYSTEM")?;
        let kind = self.one_of(&[
            ("index", ObjectKind::Index),
            ("table", ObjectKind::Table),
            ("schema", ObjectKind::Schema),
            ("database", ObjectKind::Database),
        ])?;
        let pos = self.pos();
        if self.eat("concurrently") {
            options.push(option("concurrently", None, pos))?;
        }
        let nameless = kind == ObjectKind::Database && self.token.ends_statement();
        let name = if nameless { None } else { Some(self.object_name(kind)?) };
        Ok(Ddl::Reindex { kind, name, options: self.slice(&options)? })
    }
}
