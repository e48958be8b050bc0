//! Prepared statements, cursors, locks, notifications, VACUUM and EXPLAIN.

use plimsoll_base::{Error, Result, SqlState};

use super::Parser;
use super::names::option;
use crate::ast::{
    Ddl, Declare, Execute, Explain, Fetch, FetchDirection, Lock, NamedOption, Prepare, Statement,
    TableLockMode, Vacuum, VacuumTable,
};
use crate::lexer::Kind;

impl<'a> Parser<'a> {
    pub(super) fn prepare(&mut self) -> Result<Statement<'a>> {
        if self.after(self.peek()).kind == Kind::String {
            self.refuse("prepare transaction", "PREPARE TRANSACTION")?;
        }
        self.advance();
        let name = self.ident_text()?;
        let types = if self.at("(") { self.paren_list(Self::type_name)? } else { &[] };
        self.expect("as")?;
        let pos = self.pos();
        let statement = self.plannable()?;
        if self.into.is_some() {
            return Err(Error::unsupported("preparing SELECT INTO").at(pos));
        }
        // They are the prepared statement's, and PREPARE itself takes none.
        self.parameters = 0;
        let text = self.text_since(pos);
        Ok(Statement::Prepare(self.alloc(Prepare { name, types, statement, text, pos })?))
    }

    pub(super) fn execute(&mut self) -> Result<&'a Execute<'a>> {
        self.advance();
        let name = self.ident_text()?;
        let args = if self.at("(") { self.parens(Self::exprs)? } else { &[] };
        self.alloc(Execute { name, args })
    }

    /// A name, or `None` for the token `everything`.
    fn name_unless(&mut self, everything: &str) -> Result<Option<&'a str>> {
        if self.eat(everything) { Ok(None) } else { self.ident_text().map(Some) }
    }

    pub(super) fn deallocate(&mut self) -> Result<Statement<'a>> {
        self.advance();
        if !self.peek().ends_statement() {
            self.eat("prepare");
        }
        self.name_unless("all").map(Statement::Deallocate)
    }

    pub(super) fn declare(&mut self) -> Result<Statement<'a>> {
        self.advance();
        let name = self.ident_text()?;
        let options = ["binary", "scroll", "no scroll", "asensitive", "insensitive"];
        let mut given = [false; 5];
        let choices: [_; 5] = std::array::from_fn(|n| (options[n], n));
        while let Some(n) = self.maybe_one_of(&choices)? {
            given[n] = true;
        }
        self.expect("cursor")?;
        let hold =
            self.maybe_one_of(&[("with hold", true), ("without hold", false)])? == Some(true);
        self.expect("for")?;
        let query = self.query()?;
        let both = |options| {
            let message = format!("cannot specify both {options}");
            Err(Error::new(SqlState::INVALID_CURSOR_DEFINITION, message))
        };
        match given {
            [_, true, true, ..] => both("SCROLL and NO SCROLL"),
            [.., true, true] => both("ASENSITIVE and INSENSITIVE"),
            [binary, scroll, no_scroll, ..] => {
                let scroll = (scroll || no_scroll).then_some(scroll);
                Ok(Statement::Declare(self.alloc(Declare { name, binary, scroll, hold, query })?))
            }
        }
    }

    pub(super) fn fetch(&mut self) -> Result<Statement<'a>> {
        let is_move = self.advance().key == "move";
        // The last word is the cursor's name, even if it could be a direction.
        let only_name = self.token.is_name() && self.peek().ends_statement();
        let direction =
            if only_name { FetchDirection::Forward(1) } else { self.fetch_direction()? };
        _ = self.eat("from") || self.eat("in");
        Ok(Statement::Fetch(Fetch { cursor: self.ident_text()?, direction, is_move }))
    }

    fn fetch_direction(&mut self) -> Result<FetchDirection> {
        use FetchDirection::{Absolute, Backward, Forward, Relative};
        let fixed = [
            ("next", Forward(1)),
            ("prior", Backward(1)),
            ("first", Absolute(1)),
            ("last", Absolute(-1)),
        ];
        if let Some(direction) = self.maybe_one_of(&fixed)? {
            return Ok(direction);
        }
        if self.eat("absolute") {
            return Ok(Absolute(self.signed()?.into()));
        }
        if self.eat("relative") {
            return Ok(Relative(self.signed()?.into()));
        }
        let direction =
            if !self.eat("forward") && self.eat("backward") { Backward } else { Forward };
        Ok(direction(match self.at_number() {
            true => self.signed()?.into(),
            false if self.eat("all") => i64::MAX,
            false => 1,
        }))
    }

    pub(super) fn close(&mut self) -> Result<Statement<'a>> {
        self.advance();
        self.name_unless("all").map(Statement::Close)
    }

    pub(super) fn lock(&mut self) -> Result<Statement<'a>> {
        self.advance();
        self.eat("table");
        let tables = self.list(Self::relation)?;
        let mut mode = TableLockMode::AccessExclusive;
        if self.eat("in") {
            mode = self.lock_mode()?;
            self.expect("mode")?;
        }
        Ok(Statement::Lock(Lock { tables, mode, nowait: self.eat("nowait") }))
    }

    fn lock_mode(&mut self) -> Result<TableLockMode> {
        use TableLockMode::*;
        if self.eat("access") {
            self.one_of(&[("share", AccessShare), ("exclusive", AccessExclusive)])
        } else if self.eat("row") {
            self.one_of(&[("share", RowShare), ("exclusive", RowExclusive)])
        } else if self.eat("share") {
            let longer =
                [("update exclusive", ShareUpdateExclusive), ("row exclusive", ShareRowExclusive)];
            Ok(self.maybe_one_of(&longer)?.unwrap_or(Share))
        } else {
            self.one_of(&[("exclusive", Exclusive)])
        }
    }

    pub(super) fn notification(&mut self) -> Result<Statement<'a>> {
        match self.advance().key {
            "listen" => self.ident_text().map(Statement::Listen),
            "unlisten" => self.name_unless("*").map(Statement::Unlisten),
            _ => {
                let channel = self.ident_text()?;
                Ok(Statement::Notify { channel, payload: self.after_clause(",", Self::string)? })
            }
        }
    }

    /// Those of `keywords` that come next, in that order, as options.
    fn keyword_options(&mut self, keywords: &[&'a str]) -> Result<&'a [NamedOption<'a>]> {
        let mut options = self.scratch();
        for &keyword in keywords {
            let pos = self.pos();
            if self.eat(keyword) || keyword == "analyze" && self.eat("analyse") {
                options.push(option(keyword, None, pos))?;
            }
        }
        self.slice(&options)
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement<'a>> {
        let is_vacuum = self.advance().key == "vacuum";
        let options = match is_vacuum {
            _ if self.at("(") => self.utility_options()?,
            true => self.keyword_options(&["full", "freeze", "verbose", "analyze"])?,
            false => self.keyword_options(&["verbose"])?,
        };
        let table =
            |p: &mut Self| Ok(VacuumTable { name: p.relation()?, columns: p.maybe_columns()? });
        let tables = if self.token.ends_statement() { &[] } else { self.list(table)? };
        Ok(Statement::Vacuum(Vacuum { is_vacuum, options, tables }))
    }

    pub(super) fn explain(&mut self) -> Result<Statement<'a>> {
        self.advance();
        let listed = self.at("(")
            && !matches!(self.peek().key, "select" | "values" | "table" | "with" | "(");
        let options = match listed {
            true => self.utility_options()?,
            false => self.keyword_options(&["analyze", "verbose"])?,
        };
        let first = self.token;
        let statement = match first.key {
            "declare" | "execute" | "refresh" | "create" => self.statement()?,
            _ => {
                let statement = self.plannable()?;
                self.claim_into(statement)?
            }
        };
        if first.key == "create" && !matches!(statement, Statement::Ddl(Ddl::CreateTableAs(_))) {
            return Err(self.error_at(self.after(first)));
        }
        Ok(Statement::Explain(self.alloc(Explain { options, statement })?))
    }
}
