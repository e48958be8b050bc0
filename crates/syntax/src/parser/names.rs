//! The small parts that many statements share: names, constants and option lists.

use plimsoll_base::{Notice, Result, Severity, SqlState};

use super::{Parser, invalid};
use crate::ast::{Ident, Name, NamedOption, OptionValue};
use crate::lexer::{Kind, value};
use crate::quote::{name_of, truncate_identifier};

/// Notices are not charged, so a text gets no more than this many.
const MAX_NOTICES: usize = 16;

impl<'a> Parser<'a> {
    /// The current token as a name, if `allowed`.
    pub(super) fn word_if(&mut self, allowed: bool) -> Result<Ident<'a>> {
        if !allowed {
            return Err(self.unexpected());
        }
        let token = self.advance();
        let full = match token.key {
            "" => value::identifier(self.text, token.lexeme(), self.arena)?,
            keyword => keyword,
        };
        let text = truncate_identifier(full);
        if text.len() < full.len() && self.notices.len() < MAX_NOTICES {
            let full = &full[..full.floor_char_boundary(1024)];
            let message = format!("identifier \"{full}\" will be truncated to \"{text}\"");
            self.notices.push(Notice::new(Severity::Notice, SqlState::NAME_TOO_LONG, message));
        }
        Ok(Ident { text, pos: token.start as u32 })
    }

    /// A word that can name a column or a table.
    pub(super) fn ident(&mut self) -> Result<Ident<'a>> {
        self.word_if(self.token.is_name())
    }

    pub(super) fn ident_text(&mut self) -> Result<&'a str> {
        Ok(self.ident()?.text)
    }

    /// Any word, reserved or not.
    pub(super) fn label(&mut self) -> Result<Ident<'a>> {
        self.word_if(self.token.class.is_some())
    }

    pub(super) fn unreserved_word(&mut self) -> Result<&'a str> {
        Ok(self.word_if(self.token.is_unreserved_word())?.text)
    }

    /// `(name, ...)`.
    pub(super) fn columns(&mut self) -> Result<&'a [Ident<'a>]> {
        self.paren_list(Self::ident)
    }

    pub(super) fn maybe_columns(&mut self) -> Result<&'a [Ident<'a>]> {
        if self.at("(") { self.columns() } else { Ok(&[]) }
    }

    /// `first` and any `.label`s after it.
    pub(super) fn dotted_from(&mut self, first: &'a str) -> Result<&'a [&'a str]> {
        let mut parts = self.scratch();
        parts.push(first)?;
        while self.eat(".") {
            parts.push(self.label()?.text)?;
        }
        self.slice(&parts)
    }

    pub(super) fn name_from(&mut self, first: Ident<'a>) -> Result<Name<'a>> {
        if !self.at(".") {
            return Ok(Name::bare(first.text, first.pos));
        }
        let parts = self.dotted_from(first.text)?;
        qualified(parts, first.pos)
    }

    /// A name that may be qualified.
    pub(super) fn name(&mut self) -> Result<Name<'a>> {
        let first = self.ident()?;
        self.name_from(first)
    }

    pub(super) fn bare_name(&mut self) -> Result<Name<'a>> {
        self.ident().map(|ident| Name::bare(ident.text, ident.pos))
    }

    pub(super) fn boxed_name(&mut self) -> Result<&'a Name<'a>> {
        let name = self.name()?;
        self.alloc(name)
    }

    /// `table.column`, where the table may be qualified; the table is `None` if there is no dot.
    pub(super) fn column_name(&mut self) -> Result<(Option<Name<'a>>, &'a str)> {
        let first = self.ident()?;
        match self.dotted_from(first.text)? {
            [table @ .., column] if !table.is_empty() => {
                Ok((Some(qualified(table, first.pos)?), column))
            }
            _ => Ok((None, first.text)),
        }
    }

    /// A table, with the ONLY or `*` that would matter if tables had children.
    pub(super) fn relation(&mut self) -> Result<Name<'a>> {
        if self.eat("only") {
            return if self.at("(") { self.parens(Self::name) } else { self.name() };
        }
        let name = self.name()?;
        self.eat("*");
        Ok(name)
    }

    pub(super) fn if_exists(&mut self) -> bool {
        self.eat_phrase("if exists")
    }

    pub(super) fn if_not_exists(&mut self) -> Result<bool> {
        Ok(self.at_phrase("if not") && self.clause("if not exists")?)
    }

    /// CASCADE, RESTRICT or neither.
    pub(super) fn cascade(&mut self) -> bool {
        !self.eat("restrict") && self.eat("cascade")
    }

    /// The value of the current token, which is a literal.
    pub(super) fn literal_text(&mut self) -> Result<&'a str> {
        value::literal(self.text, self.advance().lexeme(), self.arena)
    }

    pub(super) fn at_string(&self) -> bool {
        self.token.kind == Kind::String
    }

    pub(super) fn string(&mut self) -> Result<&'a str> {
        if self.at_string() { self.literal_text() } else { Err(self.unexpected()) }
    }

    pub(super) fn word_or_string(&mut self) -> Result<&'a str> {
        if self.at_string() { self.literal_text() } else { self.unreserved_word() }
    }

    /// An integer without a sign that fits in 32 bits.
    pub(super) fn unsigned(&mut self) -> Result<i32> {
        let value = matches!(self.token.kind, Kind::Digits | Kind::Integer)
            .then(|| value::magnitude(&self.text[self.token.start..self.token.end]))
            .and_then(|magnitude| i32::try_from(magnitude?).ok())
            .ok_or_else(|| self.unexpected())?;
        self.advance();
        Ok(value)
    }

    fn minus(&mut self) -> bool {
        !self.eat("+") && self.eat("-")
    }

    pub(super) fn signed(&mut self) -> Result<i32> {
        Ok(if self.minus() { -self.unsigned()? } else { self.unsigned()? })
    }

    pub(super) fn at_number(&self) -> bool {
        self.token.kind.is_number() || self.at("+") || self.at("-")
    }

    /// Any number, with its minus sign.
    pub(super) fn number(&mut self) -> Result<&'a str> {
        let negative = self.minus();
        if !self.token.kind.is_number() {
            return Err(self.unexpected());
        }
        let digits = self.literal_text()?;
        if negative { self.concat(&["-", digits], "") } else { Ok(digits) }
    }

    pub(super) fn concat(&self, parts: &[&str], separator: &str) -> Result<&'a str> {
        let bytes = parts.iter().map(|part| part.len() + separator.len()).sum();
        let _charge = self.account.charge(bytes)?;
        self.arena.copy_str(&parts.join(separator))
    }

    /// A number, a string, a word that is not reserved, or TRUE, FALSE or ON.
    pub(super) fn option_value(&mut self) -> Result<OptionValue<'a>> {
        Ok(match self.token.key {
            "true" | "false" | "on" => OptionValue::Text(self.advance().key),
            _ if self.at_number() => OptionValue::Number(self.number()?),
            _ => OptionValue::Text(self.word_or_string()?),
        })
    }

    /// `(name [value], ...)`, as VACUUM, EXPLAIN and REINDEX take.
    pub(super) fn utility_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        self.paren_list(|p| {
            let pos = p.pos();
            let name =
                if p.eat("analyze") || p.eat("analyse") { "analyze" } else { p.unreserved_word()? };
            let value = if p.at(",") || p.at(")") { None } else { Some(p.option_value()?) };
            Ok(option(name, value, pos))
        })
    }

    /// `(name [= value], ...)`, as tables and indexes take.
    pub(super) fn storage_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        self.paren_list(|p| {
            let first = p.label()?;
            let (namespace, name) = match p.after_clause(".", Self::label)? {
                Some(second) => (Some(first.text), second.text),
                None => (None, first.text),
            };
            let value = p.after_clause("=", |p| match p.token.class {
                Some(_) => Ok(OptionValue::Text(p.label()?.text)),
                None => p.option_value(),
            })?;
            Ok(NamedOption { namespace, name, value, pos: first.pos })
        })
    }

    /// The storage options after WITH, or none.
    pub(super) fn with_options(&mut self) -> Result<&'a [NamedOption<'a>]> {
        Ok(self.after_clause("with", Self::storage_options)?.unwrap_or_default())
    }
}

pub fn option<'a>(name: &'a str, value: Option<OptionValue<'a>>, pos: u32) -> NamedOption<'a> {
    NamedOption { namespace: None, name, value, pos }
}

pub fn qualified<'a>(parts: &[&'a str], pos: u32) -> Result<Name<'a>> {
    name_of(parts, pos).ok_or_else(|| too_many_dots(parts, pos))
}

#[cold]
pub fn too_many_dots(parts: &[&str], pos: u32) -> plimsoll_base::Error {
    let shown = parts[..parts.len().min(32)].join(".");
    invalid(format!("improper qualified name (too many dotted names): {shown}"), pos)
}
