//! Names of types, with the standard's spellings turned into the catalog's.

use plimsoll_base::{Error, Result, SqlState};

use super::{Parser, invalid};
use crate::ast::{Expr, ExprKind, Name, TypeName};

/// An interval's fields, largest first, with their bits in PostgreSQL's type modifier.
const INTERVAL_FIELDS: [(&str, i32); 6] = [
    ("year", 1 << 2),
    ("month", 1 << 1),
    ("day", 1 << 3),
    ("hour", 1 << 10),
    ("minute", 1 << 11),
    ("second", 1 << 12),
];
const ALL_INTERVAL_FIELDS: i32 = 0x7FFF;

/// The number that an expression in a type's parentheses stands for.
pub fn modifier(expr: &Expr<'_>) -> Result<i32> {
    let (text, negative) = match expr.kind {
        ExprKind::Literal(literal) => (literal.text(), literal.negative()),
        ExprKind::Column(word) => (word, false),
        _ => {
            return Err(invalid(
                "type modifiers must be simple constants or identifiers",
                expr.pos,
            ));
        }
    };
    match text.trim().parse::<i32>() {
        Ok(value) => Ok(if negative { -value } else { value }),
        Err(_) => Err(Error::new(
            SqlState::INVALID_TEXT_REPRESENTATION,
            format!("invalid input syntax for type integer: \"{text:.100}\""),
        )
        .at(expr.pos)),
    }
}

impl<'a> Parser<'a> {
    pub(super) fn type_name(&mut self) -> Result<TypeName<'a>> {
        self.refuse("setof", "SETOF")?;
        let mut type_name = match self.standard_type()? {
            Some(standard) => standard,
            None => {
                let first = self.word_if(self.token.is_function_name())?;
                let name = self.name_from(first)?;
                return Ok(TypeName {
                    name,
                    modifiers: self.modifiers()?,
                    array: self.array_bounds()?,
                });
            }
        };
        if type_name.modifiers.is_empty() {
            type_name.modifiers = match type_name.name.name {
                "bpchar" | "bit" => &[1],
                "interval" => self.interval_fields()?,
                _ => &[],
            };
        }
        type_name.array = self.array_bounds()?;
        Ok(type_name)
    }

    /// Whether a keyword starts a constant such as `timestamp '2020-01-01'`, and is not a column.
    pub(super) fn at_typed_string(&self) -> bool {
        let opens = |extra: &[&str]| {
            let next = self.peek();
            next.kind == crate::lexer::Kind::String || extra.contains(&next.key)
        };
        match self.token.key {
            "int" | "integer" | "smallint" | "bigint" | "real" | "boolean" | "json" => opens(&[]),
            "float" | "decimal" | "dec" | "numeric" | "varchar" | "interval" => opens(&["("]),
            "bit" | "character" | "char" | "nchar" => opens(&["(", "varying"]),
            "double" => self.peek().key == "precision",
            "national" => opens(&["character", "char"]),
            "time" | "timestamp" => {
                opens(&["("])
                    || opens(&["with", "without"]) && self.after(self.peek()).key == "time"
            }
            _ => false,
        }
    }

    pub(super) fn typed_string(&mut self) -> Result<Expr<'a>> {
        let type_name = self.standard_type()?.ok_or_else(|| self.unexpected())?;
        self.string_of_type(type_name)
    }

    /// A type that is spelt with keywords, without the modifiers that depend on where it stands.
    fn standard_type(&mut self) -> Result<Option<TypeName<'a>>> {
        let (keyword, pos) = (self.token.key, self.pos());
        let mut name = match keyword {
            "int" | "integer" => "int4",
            "smallint" => "int2",
            "bigint" => "int8",
            "real" => "float4",
            "float" => "float8",
            "double" if self.peek().key == "precision" => "float8",
            "boolean" => "bool",
            "decimal" | "dec" | "numeric" => "numeric",
            "character" | "char" | "nchar" | "national" => "bpchar",
            "varchar" | "bit" | "time" | "timestamp" | "interval" | "json" => keyword,
            _ => return Ok(None),
        };
        self.advance();
        match keyword {
            "double" => self.expect("precision")?,
            "national" => self.one_of(&[("character", ()), ("char", ())])?,
            "float" => name = self.float_width()?,
            _ => {}
        }
        if matches!(name, "bpchar" | "bit") && self.eat("varying") {
            name = if name == "bit" { "varbit" } else { "varchar" };
        }
        let modifiers = match name {
            "numeric" | "bit" | "varbit" => self.modifiers()?,
            "bpchar" | "varchar" | "time" | "timestamp" => {
                let precision = self.precision()?;
                self.slice(precision.as_slice())?
            }
            "interval" => match self.precision()? {
                Some(precision) => self.slice(&[ALL_INTERVAL_FIELDS, precision])?,
                None => &[],
            },
            _ => &[],
        };
        if matches!(name, "time" | "timestamp") {
            if self.eat_phrase("with time") {
                name = if name == "time" { "timetz" } else { "timestamptz" };
                self.expect("zone")?;
            } else if self.eat_phrase("without time") {
                self.expect("zone")?;
            }
        }
        Ok(Some(TypeName { name: Name::system(name, pos), modifiers, array: false }))
    }

    fn float_width(&mut self) -> Result<&'static str> {
        let pos = self.peek().start as u32;
        let rule = match self.precision()? {
            Some(1..=24) => return Ok("float4"),
            Some(25..=53) | None => return Ok("float8"),
            Some(0) => "at least 1 bit",
            Some(_) => "less than 54 bits",
        };
        let message = format!("precision for type float must be {rule}");
        Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).at(pos))
    }

    /// `(n)`, if a parenthesis comes next.
    pub(super) fn precision(&mut self) -> Result<Option<i32>> {
        if self.at("(") { self.parens(Self::unsigned).map(Some) } else { Ok(None) }
    }

    fn modifiers(&mut self) -> Result<&'a [i32]> {
        if self.at("(") { self.paren_list(|p| modifier(&p.expr()?)) } else { Ok(&[]) }
    }

    /// The modifiers for `DAY TO SECOND(3)` and the like, or none.
    pub(super) fn interval_fields(&mut self) -> Result<&'a [i32]> {
        let field = |p: &Self| INTERVAL_FIELDS.iter().position(|(name, _)| p.at(name));
        let Some(first) = field(self) else { return Ok(&[]) };
        self.advance();
        let allowed = match INTERVAL_FIELDS[first].0 {
            "year" => first + 1..first + 2,
            "month" => 0..0,
            _ => first + 1..INTERVAL_FIELDS.len(),
        };
        let mut last = first;
        if !allowed.is_empty() && self.eat("to") {
            last = field(self).filter(|n| allowed.contains(n)).ok_or_else(|| self.unexpected())?;
            self.advance();
        }
        let mask = INTERVAL_FIELDS[first..=last].iter().map(|(_, bit)| bit).sum();
        match if INTERVAL_FIELDS[last].0 == "second" { self.precision()? } else { None } {
            Some(precision) => self.slice(&[mask, precision]),
            None => self.slice(&[mask]),
        }
    }

    /// Whether the type is an array. As in PostgreSQL, sizes and dimensions mean nothing.
    fn array_bounds(&mut self) -> Result<bool> {
        if self.eat("array") {
            if self.eat("[") {
                self.unsigned()?;
                self.expect("]")?;
            }
            return Ok(true);
        }
        let array = self.at("[");
        while self.eat("[") {
            if !self.at("]") {
                self.unsigned()?;
            }
            self.expect("]")?;
        }
        Ok(array)
    }
}
