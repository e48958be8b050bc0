//! The standard's syntax for JSON.

use plimsoll_base::Result;

use super::Parser;
use super::call::plain_call;
use crate::ast::{
    Call, Expr, ExprKind, Ident, JsonBehavior, JsonCall, JsonFunction, Name, TypeName,
};

fn bare<'a>(function: JsonFunction<'a>, args: &'a [Expr<'a>]) -> JsonCall<'a> {
    JsonCall {
        function,
        args,
        returning: None,
        absent_on_null: false,
        unique_keys: false,
        passing: &[],
        wrapper: None,
        omit_quotes: false,
        on_empty: None,
        on_error: None,
    }
}

impl<'a> Parser<'a> {
    /// A call whose keyword, which starts with `json`, comes next.
    pub(super) fn json_function(&mut self) -> Result<ExprKind<'a>> {
        self.refuse("json_table", "JSON_TABLE")?;
        let (pos, keyword) = (self.pos(), self.advance().key);
        if keyword.ends_with("agg") {
            return self.json_aggregate(keyword == "json_objectagg", pos);
        }
        self.expect("(")?;
        let is_empty = matches!(self.token.key, ")" | "returning");
        let mut call = match keyword {
            "json_object" if is_empty => bare(JsonFunction::Object, &[]),
            "json_array" if is_empty => bare(JsonFunction::Array, &[]),
            "json_object" => {
                let first = self.argument()?;
                if !matches!(self.token.key, ":" | "value") {
                    let args = self.list_from(first, Self::argument)?;
                    self.expect(")")?;
                    return self.simple_call(Name::bare(keyword, pos), args);
                }
                let first = self.json_member(first)?;
                let members =
                    self.list_from(first, |p| p.expr().and_then(|key| p.json_member(key)))?;
                let call = bare(JsonFunction::Object, members.as_flattened());
                JsonCall {
                    absent_on_null: self.absent_on_null(false)?,
                    unique_keys: self.unique_keys()?,
                    ..call
                }
            }
            "json_array" if self.at_query() => {
                return Err(self.unsupported("JSON_ARRAY of a query"));
            }
            "json_array" => {
                let call = bare(JsonFunction::Array, self.list(Self::json_value)?);
                JsonCall { absent_on_null: self.absent_on_null(true)?, ..call }
            }
            "json" | "json_scalar" | "json_serialize" => {
                let (function, value) = match keyword {
                    "json" => (JsonFunction::Parse, self.json_value()?),
                    "json_scalar" => (JsonFunction::Scalar, self.expr()?),
                    _ => (JsonFunction::Serialize, self.json_value()?),
                };
                JsonCall {
                    unique_keys: keyword == "json" && self.unique_keys()?,
                    ..bare(function, self.slice(&[value])?)
                }
            }
            "json_exists" => self.json_search(JsonFunction::Exists)?,
            "json_value" => self.json_search(JsonFunction::Value)?,
            _ => self.json_search(JsonFunction::Query)?,
        };
        if matches!(keyword, "json_object" | "json_array" | "json_serialize") {
            call.returning = self.json_returning()?;
        }
        self.expect(")")?;
        Ok(ExprKind::Json(self.alloc(call)?))
    }

    /// What follows `operand IS [NOT] JSON`.
    pub(super) fn is_json(&mut self, operand: Expr<'a>) -> Result<ExprKind<'a>> {
        let kinds = [("value", ""), ("scalar", "SCALAR"), ("array", "ARRAY"), ("object", "OBJECT")];
        let function = JsonFunction::Is(self.maybe_one_of(&kinds)?.unwrap_or_default());
        let call = JsonCall {
            unique_keys: self.unique_keys()?,
            ..bare(function, self.slice(&[operand])?)
        };
        Ok(ExprKind::Json(self.alloc(call)?))
    }

    fn json_format(&mut self) -> Result<bool> {
        let found = self.eat_phrase("format json");
        if found {
            self.refuse("encoding", "FORMAT JSON ENCODING")?;
        }
        Ok(found)
    }

    fn json_value(&mut self) -> Result<Expr<'a>> {
        let (value, pos) = (self.expr()?, self.pos());
        if !self.json_format()? {
            return Ok(value);
        }
        let json = TypeName { name: Name::system("json", pos), modifiers: &[], array: false };
        Ok(Expr { kind: self.cast(value, json)?, pos })
    }

    fn json_member(&mut self, key: Expr<'a>) -> Result<[Expr<'a>; 2]> {
        self.one_of(&[(":", ()), ("value", ())])?;
        Ok([key, self.json_value()?])
    }

    fn absent_on_null(&mut self, default: bool) -> Result<bool> {
        Ok(self
            .maybe_one_of(&[("absent on null", true), ("null on null", false)])?
            .unwrap_or(default))
    }

    fn unique_keys(&mut self) -> Result<bool> {
        let unique = self.eat_phrase("with unique");
        if unique || self.eat_phrase("without unique") {
            self.eat("keys");
        }
        Ok(unique)
    }

    fn json_returning(&mut self) -> Result<Option<&'a TypeName<'a>>> {
        self.after_clause("returning", |p| {
            let type_name = p.type_name()?;
            p.json_format()?;
            p.alloc(type_name)
        })
    }

    fn json_aggregate(&mut self, is_object: bool, pos: u32) -> Result<ExprKind<'a>> {
        self.expect("(")?;
        let mut call = if is_object {
            let member = self.expr().and_then(|key| self.json_member(key))?;
            let name = match (self.absent_on_null(false)?, self.unique_keys()?) {
                (false, false) => "json_object_agg",
                (true, false) => "json_object_agg_strict",
                (false, true) => "json_object_agg_unique",
                (true, true) => "json_object_agg_unique_strict",
            };
            plain_call(Name::system(name, pos), self.slice(&member)?)
        } else {
            let (value, order_by) = (self.json_value()?, self.order_by()?);
            let name = if self.absent_on_null(true)? { "json_agg_strict" } else { "json_agg" };
            Call { order_by, ..plain_call(Name::system(name, pos), self.slice(&[value])?) }
        };
        let returning = self.json_returning()?;
        self.expect(")")?;
        self.aggregate_clauses(&mut call)?;
        let function = JsonFunction::Aggregate(self.alloc(call)?);
        Ok(ExprKind::Json(self.alloc(JsonCall { returning, ..bare(function, &[]) })?))
    }

    fn json_search(&mut self, function: JsonFunction<'a>) -> Result<JsonCall<'a>> {
        let args = [self.json_value()?, self.expr_after(",")?];
        let mut call = bare(function, self.slice(&args)?);
        call.passing = self.list_after("passing", |p| {
            let value = p.json_value()?;
            p.expect("as")?;
            Ok((value, p.label()?))
        })?;
        let is_test = matches!(function, JsonFunction::Exists);
        call.returning = if is_test { None } else { self.json_returning()? };
        if matches!(function, JsonFunction::Query) {
            if let Some(wraps) = self.maybe_one_of(&[("with", true), ("without", false)])? {
                let conditional = wraps && !self.eat("unconditional") && self.eat("conditional");
                self.eat("array");
                self.expect("wrapper")?;
                call.wrapper = wraps.then_some(conditional);
            }
            if let Some(omits) =
                self.maybe_one_of(&[("omit quotes", true), ("keep quotes", false)])?
            {
                self.clause("on scalar string")?;
                call.omit_quotes = omits;
            }
        }
        call.on_error = self.json_behavior()?;
        if call.on_error.is_some() && !is_test && self.eat_phrase("on empty") {
            call.on_empty = std::mem::replace(&mut call.on_error, self.json_behavior()?);
        }
        call.on_error.map_or(Ok(()), |_| self.expect("on error")).map(|()| call)
    }

    fn json_behavior(&mut self) -> Result<Option<JsonBehavior<'a>>> {
        let pos = self.pos();
        let words = [
            ("error", "ERROR"),
            ("null", "NULL"),
            ("true", "TRUE"),
            ("false", "FALSE"),
            ("unknown", "UNKNOWN"),
        ];
        let text = if self.eat("default") {
            return Ok(Some(JsonBehavior::Default(self.boxed_expr()?)));
        } else if self.eat("empty") {
            Some(if !self.eat("array") && self.eat("object") {
                "EMPTY OBJECT"
            } else {
                "EMPTY ARRAY"
            })
        } else {
            self.maybe_one_of(&words)?
        };
        Ok(text.map(|text| JsonBehavior::Words(Ident { text, pos })))
    }
}
