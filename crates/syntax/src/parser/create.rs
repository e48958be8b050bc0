//! CREATE, for everything but roles.

use std::mem::discriminant;

use plimsoll_base::{Error, Result, SqlState};

use super::names::option;
use super::{Parser, invalid};
use crate::ast::{
    CreateIndex, CreateSequence, CreateTable, CreateTableAs, CreateView, Ddl, Expr, ExprKind,
    IndexKey, Like, Name, NamedOption, NewTable, OnCommit, OptionValue, Persistence,
    SequenceOption, TableElement, TableSource,
};

impl<'a> Parser<'a> {
    pub(super) fn create(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let or_replace = self.clause("or replace")?;
        self.refuse_object("CREATE ")?;
        self.refuse_any("CREATE ", &["constraint trigger", "default conversion", "trusted"])?;
        let persistence = self.persistence()?;
        match self.token.key {
            "view" | "recursive" => self.create_view(or_replace, persistence),
            _ if or_replace => Err(self.unexpected()),
            "table" => self.create_table(persistence),
            "sequence" => {
                self.advance();
                let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
                let options = self.distinct_options(Self::sequence_option)?;
                Ok(Ddl::CreateSequence(CreateSequence {
                    name,
                    persistence,
                    if_not_exists,
                    options,
                }))
            }
            "materialized" if persistence != Persistence::Temporary => {
                self.create_table(persistence)
            }
            _ if persistence != Persistence::Permanent => Err(self.unexpected()),
            "unique" | "index" => self.create_index().map(Ddl::CreateIndex),
            "schema" => self.create_schema(),
            "database" => {
                self.advance();
                Ok(Ddl::CreateDatabase {
                    name: self.ident_text()?,
                    options: self.database_options()?,
                })
            }
            "type" => self.create_type(),
            "domain" => self.create_domain(),
            "extension" => self.create_extension(),
            "role" | "user" | "group" => self.create_role(),
            _ => Err(self.unexpected()),
        }
    }

    pub(super) fn persistence(&mut self) -> Result<Persistence> {
        let temporary = [("temp", Persistence::Temporary), ("temporary", Persistence::Temporary)];
        if self.eat("local") || self.eat("global") {
            return self.one_of(&temporary);
        }
        if self.eat("unlogged") {
            return Ok(Persistence::Unlogged);
        }
        Ok(self.maybe_one_of(&temporary)?.unwrap_or(Persistence::Permanent))
    }

    /// A table, or a materialized view, which is written as a table made from a query is.
    fn create_table(&mut self, persistence: Persistence) -> Result<Ddl<'a>> {
        let materialized_view = self.one_of(&[("table", false), ("materialized view", true)])?;
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        self.refuse_any("CREATE TABLE ... ", &["of", "partition of"])?;
        let only_names =
            || self.peek().is_name() && matches!(self.after(self.peek()).key, "," | ")");
        let mut table =
            NewTable { name, persistence, if_not_exists, options: &[], on_commit: None };
        if !materialized_view && self.at("(") && !only_names() {
            let elements =
                if self.eat_phrase("( )") { &[] } else { self.paren_list(Self::table_element)? };
            self.refuse_any("CREATE TABLE ... ", &["inherits", "partition by"])?;
            self.table_clauses(&mut table)?;
            return Ok(Ddl::CreateTable(CreateTable { table, elements }));
        }
        let columns = self.maybe_columns()?;
        self.table_clauses(&mut table)?;
        self.expect("as")?;
        let start = self.pos();
        let source = match !materialized_view && self.at("execute") {
            true => TableSource::Execute(self.execute()?),
            false => TableSource::Query(self.query()?),
        };
        let materialized_view = materialized_view.then(|| self.text_since(start));
        let with_data = self.with_data()?;
        Ok(Ddl::CreateTableAs(CreateTableAs {
            table,
            columns,
            source,
            with_data,
            materialized_view,
        }))
    }

    pub(super) fn with_data(&mut self) -> Result<bool> {
        let choices = [("data", true), ("no data", false)];
        Ok(self.after_clause("with", |p| p.one_of(&choices))?.unwrap_or(true))
    }

    fn table_clauses(&mut self, table: &mut NewTable<'a>) -> Result<()> {
        if let Some(method) = self.after_clause("using", Self::ident)?
            && method.text != "heap"
        {
            let message = format!("access method \"{method}\" does not exist");
            return Err(Error::new(SqlState::UNDEFINED_OBJECT, message));
        }
        if !self.clause("without oids")? {
            table.options = self.with_options()?;
        }
        table.on_commit = self.after_clause("on commit", |p| {
            p.one_of(&[
                ("drop", OnCommit::Drop),
                ("delete rows", OnCommit::DeleteRows),
                ("preserve rows", OnCommit::PreserveRows),
            ])
        })?;
        self.tablespace("tablespace")
    }

    /// Accepts the one tablespace that there is, after `phrase`.
    pub(super) fn tablespace(&mut self, phrase: &str) -> Result<()> {
        match self.after_clause(phrase, Self::ident)? {
            Some(name) if name.text != "pg_default" => {
                Err(Error::unsupported("a tablespace other than pg_default").at(name.pos))
            }
            _ => Ok(()),
        }
    }

    fn table_element(&mut self) -> Result<TableElement<'a>> {
        if self.eat("like") {
            self.like().map(TableElement::Like)
        } else if self.at_table_constraint() {
            self.table_constraint().map(TableElement::Constraint)
        } else {
            self.column_def().map(TableElement::Column)
        }
    }

    fn like(&mut self) -> Result<&'a Like<'a>> {
        const PARTS: [&str; 9] = [
            "comments",
            "constraints",
            "defaults",
            "generated",
            "identity",
            "indexes",
            "compression",
            "statistics",
            "storage",
        ];
        let table = self.name()?;
        let mut included = [false; PARTS.len()];
        while let Some(include) = self.maybe_one_of(&[("including", true), ("excluding", false)])? {
            match PARTS.iter().position(|part| self.eat(part)) {
                Some(part) => included[part] = include,
                None => included = self.one_of(&[("all", [include; PARTS.len()])])?,
            }
        }
        let [comments, constraints, defaults, generated, identity, indexes, ..] = included;
        self.alloc(Like { table, comments, constraints, defaults, generated, identity, indexes })
    }

    fn create_index(&mut self) -> Result<CreateIndex<'a>> {
        let unique = self.eat("unique");
        self.expect("index")?;
        let (concurrently, if_not_exists) = (self.eat("concurrently"), self.if_not_exists()?);
        let name = if !if_not_exists && self.at("on") { None } else { Some(self.ident_text()?) };
        self.expect("on")?;
        let (table, method) = (self.relation()?, self.after_clause("using", Self::ident_text)?);
        let keys = self.paren_list(Self::index_key)?;
        let include = self.after_clause("include", |p| p.paren_list(Self::index_key))?;
        let (nulls_not_distinct, options) = (self.nulls_not_distinct()?, self.with_options()?);
        self.tablespace("tablespace")?;
        Ok(CreateIndex {
            name,
            table,
            unique,
            concurrently,
            if_not_exists,
            method,
            keys,
            include: include.unwrap_or_default(),
            nulls_not_distinct,
            options,
            predicate: self.after_clause("where", Self::boxed_expr)?,
        })
    }

    pub(super) fn nulls_not_distinct(&mut self) -> Result<bool> {
        let choices = [("distinct", false), ("not distinct", true)];
        Ok(self.after_clause("nulls", |p| p.one_of(&choices))? == Some(true))
    }

    pub(super) fn index_key(&mut self) -> Result<IndexKey<'a>> {
        let expr = if self.at("(") {
            self.parens(Self::expr)?
        } else if self.at_call() {
            self.windowless_call()?
        } else {
            self.ident().map(|name| Expr { kind: ExprKind::Column(name.text), pos: name.pos })?
        };
        let collation = self.after_clause("collate", Self::boxed_name)?;
        let mut operator_class = None;
        if self.token.is_name() && !self.at_phrase("nulls first") && !self.at_phrase("nulls last") {
            operator_class = Some(self.boxed_name()?);
            self.refuse("(", "an operator class with options")?;
        }
        let (descending, nulls_first) = (self.descending()?, self.nulls_first());
        Ok(IndexKey { expr, collation, operator_class, descending, nulls_first })
    }

    /// Options until `next` finds no more, each of a different kind.
    pub(super) fn distinct_options<T: Copy>(
        &mut self,
        mut next: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<&'a [T]> {
        let mut kinds = self.scratch();
        self.repeat(|p| {
            let pos = p.pos();
            let Some(option) = next(p)? else { return Ok(None) };
            if kinds.contains(&discriminant(&option)) {
                return Err(invalid("conflicting or redundant options", pos));
            }
            kinds.push(discriminant(&option))?;
            Ok(Some(option))
        })
    }

    pub(super) fn sequence_option(&mut self) -> Result<Option<SequenceOption<'a>>> {
        use SequenceOption::{
            As, Cache, Cycle, Increment, Logged, MaxValue, MinValue, OwnedBy, Restart, Start,
        };
        let plain = [("cycle", Cycle(true)), ("logged", Logged(true)), ("unlogged", Logged(false))];
        Ok(Some(if self.eat("as") {
            let type_name = self.type_name()?;
            As(self.alloc(type_name)?)
        } else if self.eat("cache") {
            Cache(self.bigint()?)
        } else if self.eat("increment") {
            self.eat("by");
            Increment(self.bigint()?)
        } else if self.eat("maxvalue") {
            MaxValue(Some(self.bigint()?))
        } else if self.eat("minvalue") {
            MinValue(Some(self.bigint()?))
        } else if self.eat("start") {
            self.eat("with");
            Start(self.bigint()?)
        } else if self.eat("restart") {
            Restart((self.eat("with") || self.at_number()).then(|| self.bigint()).transpose()?)
        } else if self.eat("no") {
            self.one_of(&[
                ("cycle", Cycle(false)),
                ("maxvalue", MaxValue(None)),
                ("minvalue", MinValue(None)),
            ])?
        } else if self.clause("owned by")? {
            OwnedBy(self.sequence_owner()?)
        } else if self.clause("sequence name")? {
            SequenceOption::Name(self.boxed_name()?)
        } else {
            return self.maybe_one_of(&plain);
        }))
    }

    fn sequence_owner(&mut self) -> Result<Option<(&'a Name<'a>, &'a str)>> {
        match self.column_name()? {
            (Some(table), column) => Ok(Some((self.alloc(table)?, column))),
            (None, "none") => Ok(None),
            (None, _) => Err(Error::new(SqlState::SYNTAX_ERROR, "invalid OWNED BY option")
                .hint("Specify OWNED BY table.column or OWNED BY NONE.")),
        }
    }

    fn bigint(&mut self) -> Result<i64> {
        let number = self.number()?;
        number.parse().map_err(|_| match number.contains(['.', 'e', 'E']) {
            true => Error::new(
                SqlState::INVALID_TEXT_REPRESENTATION,
                format!("invalid input syntax for type bigint: \"{number:.100}\""),
            ),
            false => Error::new(
                SqlState::NUMERIC_VALUE_OUT_OF_RANGE,
                format!("value \"{number:.100}\" is out of range for type bigint"),
            ),
        })
    }

    fn create_view(&mut self, or_replace: bool, persistence: Persistence) -> Result<Ddl<'a>> {
        let recursive = self.eat("recursive");
        self.expect("view")?;
        let (name, columns) = (self.name()?, self.maybe_columns()?);
        if recursive && columns.is_empty() {
            return Err(self.unexpected());
        }
        let options = self.with_options()?;
        self.expect("as")?;
        let (start, query) = (self.pos(), self.query()?);
        let text = self.text_since(start);
        let check_option = self.after_clause("with", |p| {
            let local = p.maybe_one_of(&[("local", true), ("cascaded", false)])?;
            p.expect("check option")?;
            Ok(if local == Some(true) { "local" } else { "cascaded" })
        })?;
        Ok(Ddl::CreateView(CreateView {
            name,
            or_replace,
            recursive,
            persistence,
            columns,
            options,
            query,
            text,
            check_option,
        }))
    }

    fn create_schema(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let if_not_exists = self.if_not_exists()?;
        let name = if self.at("authorization") { None } else { Some(self.ident_text()?) };
        let owner = self.after_clause("authorization", Self::role)?;
        self.refuse_any("CREATE SCHEMA ... ", &["create", "grant"])?;
        Ok(Ddl::CreateSchema { name, owner, if_not_exists })
    }

    pub(super) fn database_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        self.eat("with");
        self.repeat(|p| {
            let pos = p.pos();
            let name = match p.token.key {
                "connection" => p.one_of(&[("connection limit", "connection_limit")])?,
                "encoding" | "location" | "owner" | "tablespace" | "template" => p.advance().key,
                _ if p.token.is_identifier() => p.ident_text()?,
                _ => return Ok(None),
            };
            p.eat("=");
            let value = if p.eat("default") { None } else { Some(p.option_value()?) };
            Ok(Some(option(name, value, pos)))
        })
    }

    fn create_type(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let name = self.name()?;
        if self.token.ends_statement() || self.at("(") {
            return Err(self.unsupported("CREATE TYPE for a base type"));
        }
        self.expect("as")?;
        if self.at("(") {
            return self.create_composite(name);
        }
        self.refuse("range", "CREATE TYPE for a range type")?;
        self.expect("enum")?;
        let labels = if self.eat_phrase("( )") { &[] } else { self.paren_list(Self::string)? };
        Ok(Ddl::CreateEnum { name, labels })
    }

    fn create_extension(&mut self) -> Result<Ddl<'a>> {
        self.advance();
        let (if_not_exists, name) = (self.if_not_exists()?, self.ident_text()?);
        self.eat("with");
        let options = self.repeat(|p| {
            let (name, pos) = (p.token.key, p.pos());
            let value = if p.eat("schema") {
                Some(p.ident_text()?)
            } else if p.eat("version") {
                Some(p.word_or_string()?)
            } else if p.eat("cascade") {
                None
            } else {
                return Ok(None);
            };
            Ok(Some(option(name, value.map(OptionValue::Text), pos)))
        })?;
        Ok(Ddl::CreateExtension { name, if_not_exists, options })
    }
}
