//! Operands: constants, columns, parentheses, CASE and arrays.

use plimsoll_base::Result;

use super::Parser;
use super::names::{qualified, too_many_dots};
use crate::ast::{
    Case, Expr, ExprKind, Ident, Literal, LiteralKind, Name, Query, Subscript, Subscripted,
    TypeName, When,
};
use crate::keywords::Class;
use crate::lexer::{Kind, error_near, value};

/// What a parenthesis turned out to open.
pub enum Parenthesized<'a> {
    Query(&'a Query<'a>),
    Expr(Expr<'a>),
}

impl<'a> Parser<'a> {
    pub(super) fn primary(&mut self) -> Result<Expr<'a>> {
        let pos = self.pos();
        let kind = match self.token.key {
            _ if self.token.kind.is_literal() => return self.literal(),
            _ if self.token.kind == Kind::Parameter => return self.parameter(),
            "" => return self.named(),
            "(" => return self.parenthesized(),
            "null" | "true" | "false" | "default" => match self.advance().key {
                "null" => ExprKind::Null,
                "default" => ExprKind::Default,
                truth => ExprKind::Bool(truth == "true"),
            },
            "case" => self.case()?,
            "array" if self.peek().key == "(" => {
                self.advance();
                ExprKind::ArrayQuery(self.parens(Self::query)?)
            }
            "array" => {
                self.advance();
                self.array()?
            }
            "exists" if self.peek().key == "(" => {
                self.advance();
                ExprKind::Exists(self.parens(Self::query)?)
            }
            "row" if self.peek().key == "(" => {
                self.expect("row (")?;
                let fields = if self.at(")") { &[] } else { self.exprs()? };
                self.expect(")")?;
                return self.row(fields, true, pos);
            }
            "unique" => return Err(self.unique_predicate()),
            _ if self.at_typed_string() => return self.typed_string(),
            _ => match self.special_function()? {
                Some(kind) => kind,
                None => return self.named(),
            },
        };
        Ok(Expr { kind, pos })
    }

    /// The current token, which is a literal.
    pub(super) fn literal(&mut self) -> Result<Expr<'a>> {
        let (token, pos, ordinal) = (self.token.kind, self.pos(), self.literals);
        let text = self.literal_text()?;
        let kind = match token {
            Kind::String => LiteralKind::String,
            Kind::BitString => LiteralKind::BitString,
            _ => value::number_kind(value::magnitude(text), false),
        };
        Ok(Expr { kind: ExprKind::Literal(Literal::new(kind, text, false, ordinal)), pos })
    }

    fn parameter(&mut self) -> Result<Expr<'a>> {
        let token = self.advance();
        let raw = &self.text[token.start..token.end];
        let Ok(number) = raw[1..].parse::<i32>() else {
            return Err(error_near("parameter number too large", raw, token.start));
        };
        self.parameters = self.parameters.max(number as u32);
        self.indirection(Expr { kind: ExprKind::Parameter(number as u32), pos: token.start as u32 })
    }

    pub(super) fn cast(&self, operand: Expr<'a>, type_name: TypeName<'a>) -> Result<ExprKind<'a>> {
        Ok(ExprKind::Cast(self.alloc(operand)?, self.alloc(type_name)?))
    }

    /// The string after a type's name, cast to it.
    pub(super) fn string_of_type(&mut self, mut type_name: TypeName<'a>) -> Result<Expr<'a>> {
        if !self.at_string() {
            return Err(self.unexpected());
        }
        let string = self.literal()?;
        let Name { schema, name, pos, .. } = type_name.name;
        if (schema, name) == (Some("pg_catalog"), "interval") && type_name.modifiers.is_empty() {
            type_name.modifiers = self.interval_fields()?;
        }
        Ok(Expr { kind: self.cast(string, type_name)?, pos })
    }

    /// A column, a call, or a string after its type's name.
    fn named(&mut self) -> Result<Expr<'a>> {
        let token = self.token;
        let first = self.word_if(token.is_unreserved_word())?;
        let pos = first.pos;
        if token.is_name() && self.at(".") {
            return self.qualified_operand(first);
        }
        if token.is_function_name() && (self.at("(") || self.at_string()) {
            return self.call_or_typed_string(Name::bare(first.text, pos));
        }
        if token.class == Some(Class::FunctionName) {
            return Err(self.unexpected());
        }
        self.indirection(Expr { kind: ExprKind::Column(first.text), pos })
    }

    fn qualified_operand(&mut self, first: Ident<'a>) -> Result<Expr<'a>> {
        let (pos, mut last) = (first.pos, first);
        let mut parts = self.scratch();
        parts.push(first.text)?;
        while self.eat(".") {
            if self.eat("*") {
                self.refuse_after_star()?;
                let kind = ExprKind::Star(Some(self.alloc(qualified(&parts, pos)?)?));
                return Ok(Expr { kind, pos });
            }
            last = self.label()?;
            parts.push(last.text)?;
        }
        if self.at("(") || self.at_string() {
            return self.call_or_typed_string(qualified(&parts, pos)?);
        }
        let table = qualified(&parts[..parts.len() - 1], pos);
        let table = self.alloc(table.map_err(|_| too_many_dots(&parts, pos))?)?;
        self.indirection(Expr { kind: ExprKind::QualifiedColumn(table, self.alloc(last)?), pos })
    }

    fn refuse_after_star(&mut self) -> Result<()> {
        if !self.at(".") && !self.at("[") {
            return Ok(());
        }
        while self.after_clause(".", Self::label)?.is_some() || !self.subscripts()?.is_empty() {}
        let near = &self.text[self.token.start..self.token.end];
        Err(error_near("improper use of \"*\"", near, self.token.start))
    }

    /// Any fields and subscripts after `operand`.
    fn indirection(&mut self, mut operand: Expr<'a>) -> Result<Expr<'a>> {
        loop {
            operand.kind = if self.at("[") {
                let subscripts = self.subscripts()?;
                ExprKind::Subscript(self.alloc(Subscripted { operand, subscripts })?)
            } else if self.eat_phrase(". *") {
                self.refuse_after_star()?;
                ExprKind::Field(self.alloc(operand)?, None)
            } else if self.eat(".") {
                let field = self.label()?;
                ExprKind::Field(self.alloc(operand)?, Some(self.alloc(field)?))
            } else {
                return Ok(operand);
            };
        }
    }

    pub(super) fn subscripts(&mut self) -> Result<&'a [Subscript<'a>]> {
        self.repeat(|p| {
            p.after_clause("[", |p| {
                let lower = if p.at(":") { None } else { Some(p.boxed_expr()?) };
                let subscript = match (lower, p.eat(":")) {
                    (Some(index), false) => Subscript::Index(index),
                    _ if p.at("]") => Subscript::Slice(lower, None),
                    _ => Subscript::Slice(lower, Some(p.boxed_expr()?)),
                };
                p.expect("]")?;
                Ok(subscript)
            })
        })
    }

    /// What follows an opening parenthesis. After `((SELECT 1)`, only the next token can tell.
    pub(super) fn query_or_expr(&mut self) -> Result<Parenthesized<'a>> {
        if self.at_query() {
            return self.query().map(Parenthesized::Query);
        }
        let expr = self.expr()?;
        match expr.kind {
            ExprKind::Subquery(first) if self.at(")") || self.token.continues_query() => {
                self.query_from(first).map(Parenthesized::Query)
            }
            _ => Ok(Parenthesized::Expr(expr)),
        }
    }

    fn parenthesized(&mut self) -> Result<Expr<'a>> {
        let pos = self.advance().start as u32;
        let inner = match self.query_or_expr()? {
            Parenthesized::Query(query) => Expr { kind: ExprKind::Subquery(query), pos },
            Parenthesized::Expr(first) if self.at(",") => {
                let fields = self.list_from(first, Self::expr)?;
                self.expect(")")?;
                return self.row(fields, false, pos);
            }
            Parenthesized::Expr(expr) => expr,
        };
        self.expect(")")?;
        self.indirection(inner)
    }

    fn row(&mut self, fields: &'a [Expr<'a>], explicit: bool, pos: u32) -> Result<Expr<'a>> {
        if self.at("overlaps") {
            return self.overlaps(fields, pos);
        }
        Ok(Expr { kind: ExprKind::Row { fields, explicit }, pos })
    }

    fn case(&mut self) -> Result<ExprKind<'a>> {
        self.advance();
        let operand = if self.at("when") { None } else { Some(self.expr()?) };
        let branches = self.repeat(|p| {
            let pos = p.pos();
            p.after_clause("when", |p| {
                let condition = p.expr()?;
                p.expect("then")?;
                Ok(When { condition, result: p.expr()?, pos })
            })
        })?;
        if branches.is_empty() {
            return Err(self.unexpected());
        }
        let otherwise = self.after_clause("else", Self::expr)?;
        self.expect("end")?;
        Ok(ExprKind::Case(self.alloc(Case { operand, branches, otherwise })?))
    }

    /// `[...]`, whose elements are all expressions or all brackets.
    fn array(&mut self) -> Result<ExprKind<'a>> {
        self.account.check_stack()?;
        self.expect("[")?;
        let elements = match self.token.key {
            "]" => &[],
            "[" => self.list(|p| Ok(Expr { pos: p.pos(), kind: p.array()? }))?,
            _ => self.exprs()?,
        };
        self.expect("]")?;
        Ok(ExprKind::Array(elements))
    }
}
