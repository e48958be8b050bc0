//! Functions that have a syntax of their own.

use plimsoll_base::Result;

use super::Parser;
use crate::ast::{Expr, ExprKind, Name, SessionValue, TypeName};

const NORMAL_FORMS: [(&str, &str); 4] =
    [("nfc", "NFC"), ("nfd", "NFD"), ("nfkc", "NFKC"), ("nfkd", "NFKD")];

fn session_value(keyword: &str) -> Option<SessionValue> {
    Some(match keyword {
        "current_date" => SessionValue::CurrentDate,
        "current_time" => SessionValue::CurrentTime,
        "current_timestamp" => SessionValue::CurrentTimestamp,
        "localtime" => SessionValue::LocalTime,
        "localtimestamp" => SessionValue::LocalTimestamp,
        "current_role" => SessionValue::CurrentRole,
        "current_user" => SessionValue::CurrentUser,
        "session_user" => SessionValue::SessionUser,
        "user" => SessionValue::User,
        "current_catalog" => SessionValue::CurrentCatalog,
        "current_schema" => SessionValue::CurrentSchema,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub(super) fn at_special_function(&self) -> bool {
        match self.token.key {
            "cast" | "system_user" => true,
            "current_schema" => self.peek().key != "(",
            "collation" => self.peek().key == "for",
            "coalesce" | "greatest" | "least" | "nullif" | "grouping" | "merge_action"
            | "extract" | "position" | "substring" | "overlay" | "trim" | "normalize" | "treat" => {
                self.peek().key == "("
            }
            key if key.starts_with("json") || key.starts_with("xml") => {
                !self.token.is_function_name() && self.peek().key == "("
            }
            key => session_value(key).is_some(),
        }
    }

    pub(super) fn special_function(&mut self) -> Result<Option<ExprKind<'a>>> {
        if !self.at_special_function() {
            return Ok(None);
        }
        let (keyword, pos) = (self.token.key, self.pos());
        if keyword.starts_with("json") {
            return self.json_function().map(Some);
        } else if keyword.starts_with("xml") {
            return Err(self.unsupported(keyword.to_uppercase()));
        }
        self.refuse("treat", "TREAT")?;
        self.advance();
        let kind = match (keyword, session_value(keyword)) {
            (_, Some(value)) => {
                let precise = keyword.contains("time");
                ExprKind::SessionValue(value, if precise { self.precision()? } else { None })
            }
            ("system_user", _) => self.system_call(keyword, &[], true, pos)?,
            ("collation", _) => {
                self.advance();
                let operand = self.parens(Self::expr)?;
                self.system_call("pg_collation_for", &[operand], true, pos)?
            }
            _ => self.parens(|p| p.special_arguments(keyword, pos))?,
        };
        Ok(Some(kind))
    }

    fn special_arguments(&mut self, keyword: &'a str, pos: u32) -> Result<ExprKind<'a>> {
        match keyword {
            "cast" => {
                let operand = self.expr()?;
                self.expect("as")?;
                let type_name = self.type_name()?;
                self.cast(operand, type_name)
            }
            "coalesce" => self.exprs().map(ExprKind::Coalesce),
            "greatest" => self.exprs().map(ExprKind::Greatest),
            "least" => self.exprs().map(ExprKind::Least),
            "grouping" => self.exprs().map(ExprKind::Grouping),
            "nullif" => {
                let left = self.boxed_expr()?;
                self.expect(",")?;
                Ok(ExprKind::NullIf(left, self.boxed_expr()?))
            }
            "merge_action" => Ok(ExprKind::MergeAction),
            "extract" => self.extract(pos),
            "position" => {
                let needle = self.restricted_expr()?;
                self.expect("in")?;
                let haystack = self.restricted_expr()?;
                self.system_call(keyword, &[haystack, needle], true, pos)
            }
            "trim" => self.trim(pos),
            "normalize" => self.normalize(pos),
            _ => self.keyword_or_plain_arguments(keyword, pos),
        }
    }

    fn extract(&mut self, pos: u32) -> Result<ExprKind<'a>> {
        let field_pos = self.pos();
        let field = match self.token.key {
            "year" | "month" | "day" | "hour" | "minute" | "second" => self.advance().key,
            _ if self.at_string() => self.string()?,
            _ => self.word_if(self.token.is_identifier())?.text,
        };
        self.expect("from")?;
        let args = [Expr { kind: ExprKind::Word(field), pos: field_pos }, self.expr()?];
        self.system_call("extract", &args, true, pos)
    }

    fn trim(&mut self, pos: u32) -> Result<ExprKind<'a>> {
        let sides = [("both", "btrim"), ("leading", "ltrim"), ("trailing", "rtrim")];
        let function = self.maybe_one_of(&sides)?.unwrap_or("btrim");
        let mut args = self.scratch();
        let first = if self.at("from") { None } else { Some(self.expr()?) };
        match first {
            Some(first) if !self.at("from") => {
                args.extend_from_slice(self.list_from(first, Self::expr)?)?;
            }
            characters => {
                self.advance();
                args.extend_from_slice(self.exprs()?)?;
                args.extend_from_slice(characters.as_slice())?;
            }
        }
        self.system_call(function, &args, true, pos)
    }

    fn normalize(&mut self, pos: u32) -> Result<ExprKind<'a>> {
        let text = self.expr()?;
        match self.after_clause(",", |p| p.one_of(&NORMAL_FORMS))? {
            Some(form) => {
                let form = Expr { kind: ExprKind::Word(form), pos };
                self.system_call("normalize", &[text, form], true, pos)
            }
            None => self.system_call("normalize", &[text], true, pos),
        }
    }

    /// JSON or NORMALIZED, if one of them comes next after `operand IS [NOT]`.
    pub(super) fn is_of_form(
        &mut self,
        operand: Expr<'a>,
        pos: u32,
    ) -> Result<Option<ExprKind<'a>>> {
        if self.eat("json") {
            return self.is_json(operand).map(Some);
        }
        let form = self.maybe_one_of(&NORMAL_FORMS)?;
        if form.is_none() && !self.at("normalized") {
            return Ok(None);
        }
        self.expect("normalized")?;
        let form = Expr { kind: ExprKind::Word(form.unwrap_or("NFC")), pos };
        self.system_call("is_normalized", &[operand, form], true, pos).map(Some)
    }

    /// SUBSTRING and OVERLAY, which may also be called as any function is.
    fn keyword_or_plain_arguments(&mut self, name: &'a str, pos: u32) -> Result<ExprKind<'a>> {
        if self.at(")") {
            return self.simple_call(Name::bare(name, pos), &[]);
        }
        let first = self.argument()?;
        let mut args = self.scratch();
        args.push(first)?;
        match (name, self.token.key) {
            ("substring", "from") => {
                args.push(self.expr_after("from")?)?;
                args.extend_from_slice(self.after_clause("for", Self::expr)?.as_slice())?;
            }
            ("substring", "for") => {
                let length = self.expr_after("for")?;
                args.extend_from_slice(&match self.after_clause("from", Self::expr)? {
                    Some(start) => [start, length],
                    None => {
                        [self.int4(Expr { kind: ExprKind::Word("1"), pos })?, self.int4(length)?]
                    }
                })?;
            }
            ("substring", "similar") => {
                args.extend_from_slice(&[self.expr_after("similar")?, self.expr_after("escape")?])?;
            }
            ("overlay", "placing") => {
                args.extend_from_slice(&[self.expr_after("placing")?, self.expr_after("from")?])?;
                args.extend_from_slice(self.after_clause("for", Self::expr)?.as_slice())?;
            }
            _ => {
                let args = self.list_from(first, Self::argument)?;
                return self.simple_call(Name::bare(name, pos), args);
            }
        }
        self.system_call(name, &args, true, pos)
    }

    pub(super) fn expr_after(&mut self, phrase: &str) -> Result<Expr<'a>> {
        self.expect(phrase)?;
        self.expr()
    }

    fn int4(&self, operand: Expr<'a>) -> Result<Expr<'a>> {
        let name = Name::system("int4", operand.pos);
        let kind = self.cast(operand, TypeName { name, modifiers: &[], array: false })?;
        Ok(Expr { kind, pos: operand.pos })
    }
}
