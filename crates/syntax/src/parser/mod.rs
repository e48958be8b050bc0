//! A recursive-descent parser, with one file for each family of statements. This one splits a
//! text into statements and hands each to its family.
//!
//! # Invariants
//! - It never goes back, and looks only a few tokens ahead, so time is linear in the text.
//! - Every cycle of calls passes through `Account::check_stack`.

mod access;
mod alter;
mod call;
mod constraint;
mod copy;
mod create;
mod dml;
mod expr;
mod from;
mod json;
mod names;
mod objects;
mod primary;
mod query;
mod session;
mod special;
mod tokens;
mod types;
mod user_type;
mod utility;

use plimsoll_base::{Error, Notice, Result, SqlState};
use plimsoll_memory::{Account, Arena};

use crate::ast::{Ddl, Expr, NewTable, Parsed, Select, Statement, TypeName};
use crate::lexer::Kind;
use tokens::Token;

/// The statements of `text`, of which there may be none. Names that were truncated add to
/// `notices`. The stack is measured from the last `mark_stack` on the arena's account.
pub fn parse<'a>(
    text: &'a str,
    arena: &'a Arena,
    notices: &mut Vec<Notice>,
) -> Result<&'a [Parsed<'a>]> {
    let mut parser = Parser::new(text, arena)?;
    let statements = parser.repeat(Parser::next_statement);
    notices.append(&mut parser.notices);
    statements
}

/// An expression that is the whole of `text`.
pub fn parse_expr<'a>(text: &'a str, arena: &'a Arena) -> Result<Expr<'a>> {
    Parser::new(text, arena)?.whole(Parser::expr)
}

/// A type's name that is the whole of `text`.
pub fn parse_type<'a>(text: &'a str, arena: &'a Arena) -> Result<TypeName<'a>> {
    Parser::new(text, arena)?.whole(Parser::type_name)
}

struct Parser<'a> {
    text: &'a str,
    arena: &'a Arena,
    account: Account,
    token: Token<'a>,
    /// The end of the token before the current one.
    consumed: usize,
    /// Literal tokens of this statement before the current token.
    literals: u32,
    parameters: u32,
    /// An INTO clause that no statement has claimed yet, and the SELECT that it was in.
    into: Option<(&'a Select<'a>, &'a NewTable<'a>)>,
    notices: Vec<Notice>,
}

/// Error 42601 for what the grammar allows but cannot mean anything.
#[cold]
fn invalid(message: impl Into<String>, pos: u32) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message).at(pos)
}

/// Error 0A000 in the words of PostgreSQL, which lacks the feature too.
#[cold]
fn unimplemented(message: impl Into<String>, pos: u32) -> Error {
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message).at(pos)
}

const UNSUPPORTED_COMMANDS: &[&str] =
    &["call", "cluster", "do", "import foreign schema", "load", "security label"];

impl<'a> Parser<'a> {
    fn new(text: &'a str, arena: &'a Arena) -> Result<Self> {
        if u32::try_from(text.len()).is_err() {
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "statement is too long"));
        }
        Ok(Self {
            text,
            arena,
            account: arena.account(),
            token: Token::scan(text, 0),
            consumed: 0,
            literals: 0,
            parameters: 0,
            into: None,
            notices: Vec::new(),
        })
    }

    fn whole<T>(mut self, rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        let value = rule(&mut self)?;
        self.refuse_stray_into()?;
        if self.token.kind == Kind::End { Ok(value) } else { Err(self.unexpected()) }
    }

    fn next_statement(&mut self) -> Result<Option<Parsed<'a>>> {
        while self.eat(";") {}
        if self.token.kind == Kind::End {
            return Ok(None);
        }
        (self.literals, self.parameters) = (0, 0);
        let start = self.pos();
        let statement = self.statement()?;
        if !self.token.ends_statement() {
            return Err(self.unexpected());
        }
        self.refuse_stray_into()?;
        let (end, literals, parameters) = (self.consumed as u32, self.literals, self.parameters);
        Ok(Some(Parsed { statement, start, end, literals, parameters }))
    }

    fn statement(&mut self) -> Result<Statement<'a>> {
        match self.token.key {
            "select" | "values" | "table" | "with" | "(" | "insert" | "update" | "delete"
            | "merge" => {
                let statement = self.plannable()?;
                self.claim_into(statement)
            }
            "copy" => self.copy(),
            "begin" | "start" | "commit" | "end" | "rollback" | "abort" | "savepoint"
            | "release" => self.transaction().map(Statement::Transaction),
            "set" => self.set(),
            "reset" => self.setting_or_all().map(Statement::Reset),
            "show" => self.setting_or_all().map(Statement::Show),
            "discard" => self.discard(),
            "prepare" => self.prepare(),
            "execute" => self.execute().map(Statement::Execute),
            "deallocate" => self.deallocate(),
            "declare" => self.declare(),
            "fetch" | "move" => self.fetch(),
            "close" => self.close(),
            "lock" => self.lock(),
            "listen" | "unlisten" | "notify" => self.notification(),
            "vacuum" | "analyze" | "analyse" => self.vacuum(),
            "explain" => self.explain(),
            "checkpoint" => self.expect("checkpoint").map(|()| Statement::Checkpoint),
            "alter" if self.peek().key == "system" => self.alter_system(),
            _ => {
                let ddl = self.ddl()?;
                Ok(Statement::Ddl(self.alloc(ddl)?))
            }
        }
    }

    fn ddl(&mut self) -> Result<Ddl<'a>> {
        match self.token.key {
            "create" => self.create(),
            "alter" => self.alter(),
            "drop" => self.drop_objects(),
            "truncate" => self.truncate(),
            "comment" => self.comment(),
            "refresh" => self.refresh(),
            "reindex" => self.reindex(),
            "grant" | "revoke" => self.grant(),
            "reassign" => self.reassign_owned(),
            _ => {
                self.refuse_any("", UNSUPPORTED_COMMANDS)?;
                Err(self.unexpected())
            }
        }
    }

    /// The text from `start` to the end of the last token taken.
    fn text_since(&self, start: u32) -> &'a str {
        &self.text[start as usize..self.consumed]
    }
}
