//! COPY, with its options in both the present syntax and the old.

use plimsoll_base::Result;

use super::Parser;
use super::names::option;
use crate::ast::{CopyStatement, CopySubject, NamedOption, OptionValue, Statement};

impl<'a> Parser<'a> {
    pub(super) fn copy(&mut self) -> Result<Statement<'a>> {
        self.advance();
        let mut options = self.scratch();
        if self.at("binary") {
            options.extend_from_slice(self.old_copy_option()?.as_slice())?;
        }
        let (subject, from) = if options.is_empty() && self.at("(") {
            let statement = self.parens(Self::plannable)?;
            (CopySubject::Statement(statement), self.one_of(&[("to", false)])?)
        } else {
            let table = CopySubject::Table { name: self.name()?, columns: self.maybe_columns()? };
            (table, self.one_of(&[("from", true), ("to", false)])?)
        };
        if self.at("program") || self.at_string() {
            return Err(self
                .unsupported("COPY to or from a file or a program on the server")
                .hint("Use STDIN or STDOUT, as psql's \\copy command does."));
        }
        self.one_of(&[("stdin", ()), ("stdout", ())])?;
        let pos = self.pos();
        if self.clause("using delimiters")? || self.eat("delimiters") {
            options.push(option("delimiter", Some(OptionValue::Text(self.string()?)), pos))?;
        }
        self.eat("with");
        options.extend_from_slice(match self.at("(") {
            true => self.paren_list(Self::copy_option)?,
            false => self.repeat(Self::old_copy_option)?,
        })?;
        if !from && self.at("where") {
            return Err(super::invalid("WHERE clause not allowed with COPY TO", self.pos()));
        }
        let filter = self.after_clause("where", Self::boxed_expr)?;
        let options = self.slice(&options)?;
        Ok(Statement::Copy(self.alloc(CopyStatement { subject, from, options, filter })?))
    }

    fn copy_option(&mut self) -> Result<NamedOption<'a>> {
        let name = self.label()?;
        let value = match self.token.key {
            "," | ")" => None,
            "*" => Some(self.one_of(&[("*", OptionValue::Star)])?),
            "default" => Some(OptionValue::Text(self.advance().key)),
            "(" => Some(OptionValue::List(self.paren_list(Self::word_or_string)?)),
            _ => Some(self.option_value()?),
        };
        Ok(option(name.text, value, name.pos))
    }

    fn old_copy_option(&mut self) -> Result<Option<NamedOption<'a>>> {
        let pos = self.pos();
        let (name, value) = match self.token.key {
            "binary" | "csv" => ("format", Some(OptionValue::Text(self.advance().key))),
            "freeze" | "header" => (self.advance().key, None),
            "delimiter" | "null" | "quote" | "escape" | "encoding" => {
                let name = self.advance().key;
                self.eat("as");
                (name, Some(OptionValue::Text(self.string()?)))
            }
            "force" => {
                self.advance();
                let name = self.one_of(&[
                    ("quote", "force_quote"),
                    ("not null", "force_not_null"),
                    ("null", "force_null"),
                ])?;
                let columns = match self.eat("*") {
                    true => OptionValue::Star,
                    false => OptionValue::List(self.list(Self::ident_text)?),
                };
                (name, Some(columns))
            }
            _ => return Ok(None),
        };
        Ok(Some(option(name, value, pos)))
    }
}
