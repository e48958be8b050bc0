//! The parser's view of the text: one token at a time, with look-ahead by scanning again.
//!
//! Keywords and punctuation are named by their text in lower case. A flawed token matches
//! nothing, so its error comes out when the parser finds it unexpected, and no sooner.

use plimsoll_base::{Error, Result};
use plimsoll_memory::ChargedVec;

use super::Parser;
use crate::keywords::{self, Class};
use crate::lexer::{Kind, Lexeme, error_near, scan};

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    /// A keyword in lower case, or an operator or punctuation; else empty.
    pub key: &'a str,
    /// `None` unless it is a word, quoted or not.
    pub class: Option<Class>,
    pub start: usize,
    pub end: usize,
}

impl<'a> Token<'a> {
    pub fn scan(text: &'a str, at: usize) -> Self {
        let Lexeme { kind, start, end } = scan(text.as_bytes(), at);
        let (key, class) = match (kind, &text[start..end]) {
            (Kind::Word, word) => {
                let (key, class) = keywords::lookup(word).unwrap_or(("", Class::Unreserved));
                (key, Some(class))
            }
            (Kind::QuotedWord, _) => ("", Some(Class::Unreserved)),
            (Kind::National, _) => ("nchar", Some(Class::ColumnName)),
            (Kind::Operator, "!=") => ("<>", None),
            (Kind::Operator | Kind::Symbol, symbol) => (symbol, None),
            _ => ("", None),
        };
        Self { kind, key, class, start, end }
    }

    pub fn lexeme(self) -> Lexeme {
        Lexeme { kind: self.kind, start: self.start, end: self.end }
    }

    /// Whether it can name a column or a table.
    pub fn is_name(self) -> bool {
        matches!(self.class, Some(Class::Unreserved | Class::ColumnName))
    }

    /// Whether it can name a function or a type.
    pub fn is_function_name(self) -> bool {
        matches!(self.class, Some(Class::Unreserved | Class::FunctionName))
    }

    pub fn is_unreserved_word(self) -> bool {
        self.class.is_some_and(|class| class != Class::Reserved)
    }

    /// Whether it is a word that is no keyword.
    pub fn is_identifier(self) -> bool {
        self.class.is_some() && self.key.is_empty()
    }

    /// Whether it would make a query in parentheses part of a longer one.
    pub fn continues_query(self) -> bool {
        matches!(
            self.key,
            "union" | "intersect" | "except" | "order" | "limit" | "offset" | "fetch" | "for"
        )
    }

    pub fn ends_select_list(self) -> bool {
        self.ends_statement()
            || self.continues_query()
            || matches!(self.key, "from" | "into" | "where" | "group" | "having" | "window")
            || matches!(self.key, ")" | "on" | "returning" | "with")
    }

    pub fn ends_statement(self) -> bool {
        self.kind == Kind::End || self.key == ";"
    }
}

impl<'a> Parser<'a> {
    pub(super) fn pos(&self) -> u32 {
        self.token.start as u32
    }

    pub(super) fn after(&self, token: Token<'a>) -> Token<'a> {
        Token::scan(self.text, token.end)
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.after(self.token)
    }

    /// Moves on, and returns the token that was current.
    pub(super) fn advance(&mut self) -> Token<'a> {
        let token = self.token;
        self.literals += u32::from(token.kind.is_literal());
        self.consumed = token.end;
        self.token = self.peek();
        token
    }

    pub(super) fn at(&self, key: &str) -> bool {
        debug_assert!(
            !key.starts_with(char::is_alphabetic) || keywords::lookup(key).is_some(),
            "{key} is not a keyword"
        );
        self.token.key == key
    }

    /// Whether the keys in `phrase`, which has a space between each two, come next.
    pub(super) fn at_phrase(&self, phrase: &str) -> bool {
        let mut keys = phrase.split(' ');
        let mut token = self.token;
        keys.next().is_some_and(|first| self.at(first))
            && keys.all(|key| {
                token = self.after(token);
                token.key == key
            })
    }

    pub(super) fn eat(&mut self, key: &str) -> bool {
        let found = self.at(key);
        if found {
            self.advance();
        }
        found
    }

    /// Takes all of `phrase`, or nothing.
    pub(super) fn eat_phrase(&mut self, phrase: &str) -> bool {
        self.at_phrase(phrase) && phrase.split(' ').all(|key| self.eat(key))
    }

    /// Takes `phrase` if its first key comes next; then the rest must follow.
    pub(super) fn clause(&mut self, phrase: &str) -> Result<bool> {
        let found = phrase.split(' ').next().is_some_and(|first| self.at(first));
        if found {
            self.expect(phrase)?;
        }
        Ok(found)
    }

    /// Takes each key of `phrase`, and fails at the first that is missing.
    pub(super) fn expect(&mut self, phrase: &str) -> Result<()> {
        if phrase.split(' ').all(|key| self.eat(key)) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Takes the one of `choices` whose first key comes next, if any.
    pub(super) fn maybe_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<Option<T>> {
        for &(phrase, value) in choices {
            if self.clause(phrase)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.maybe_one_of(choices)?.ok_or_else(|| self.unexpected())
    }

    /// The syntax error for the current token.
    #[cold]
    pub(super) fn unexpected(&self) -> Error {
        self.error_at(self.token)
    }

    #[cold]
    pub(super) fn error_at(&self, token: Token<'a>) -> Error {
        let message =
            if let Kind::Invalid(flaw) = token.kind { flaw.message() } else { "syntax error" };
        error_near(message, &self.text[token.start..token.end], token.start)
    }

    /// Fails with 0A000 if `phrase` comes next.
    pub(super) fn refuse(&self, phrase: &str, feature: &str) -> Result<()> {
        if self.at_phrase(phrase) { Err(self.unsupported(feature)) } else { Ok(()) }
    }

    /// Fails with 0A000 if one of `phrases` comes next, naming it after `context`.
    pub(super) fn refuse_any(&self, context: &str, phrases: &[&str]) -> Result<()> {
        match phrases.iter().find(|phrase| self.at_phrase(phrase)) {
            Some(found) => Err(self.unsupported(format!("{context}{}", found.to_uppercase()))),
            None => Ok(()),
        }
    }

    #[cold]
    pub(super) fn unsupported(&self, feature: impl std::fmt::Display) -> Error {
        Error::unsupported(feature).at(self.pos())
    }

    pub(super) fn alloc<T>(&self, value: T) -> Result<&'a T> {
        Ok(self.arena.alloc(value)?)
    }

    pub(super) fn slice<T: Copy>(&self, items: &[T]) -> Result<&'a [T]> {
        Ok(self.arena.copy_slice(items)?)
    }

    /// Somewhere to collect a list, so that only its final size is taken from the arena.
    pub(super) fn scratch<T>(&self) -> ChargedVec<T> {
        ChargedVec::new(&self.account)
    }

    /// One or more items with commas between them.
    pub(super) fn list<T: Copy>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<&'a [T]> {
        let first = item(self)?;
        self.list_from(first, item)
    }

    /// The same, once the first item has been read.
    pub(super) fn list_from<T: Copy>(
        &mut self,
        first: T,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<&'a [T]> {
        if !self.at(",") {
            return self.slice(&[first]);
        }
        let mut items = self.scratch();
        items.push(first)?;
        while self.eat(",") {
            items.push(item(self)?)?;
        }
        self.slice(&items)
    }

    /// Items with nothing between them, until there is none.
    pub(super) fn repeat<T: Copy>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<&'a [T]> {
        let mut items = self.scratch();
        while let Some(next) = item(self)? {
            items.push(next)?;
        }
        self.slice(&items)
    }

    pub(super) fn parens<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.expect("(")?;
        let value = inner(self)?;
        self.expect(")")?;
        Ok(value)
    }

    pub(super) fn paren_list<T: Copy>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<&'a [T]> {
        self.parens(|p| p.list(item))
    }

    /// What follows `phrase`, if that comes next.
    pub(super) fn after_clause<T>(
        &mut self,
        phrase: &str,
        rest: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.clause(phrase)? { rest(self).map(Some) } else { Ok(None) }
    }

    /// The list that follows `phrase`, or an empty one.
    pub(super) fn list_after<T: Copy>(
        &mut self,
        phrase: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<&'a [T]> {
        if self.clause(phrase)? { self.list(item) } else { Ok(&[]) }
    }
}
