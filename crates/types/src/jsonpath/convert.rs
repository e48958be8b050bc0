//! The methods of a `jsonpath`'s items, such as `.size()` and `.integer()`.

use plimsoll_base::{Error, Result, SqlState};

use super::moment::Moment;
use super::run::{Item, Run, Sink, each, is_suppressible};
use crate::errors::clip;
use crate::json::{Json, Node, Tag, build};
use crate::numeric::{Numeric, Rounding, charge_scratch};
use crate::{Datum, Type, Typmod, cast, input, make_typmod, parse_bool};

fn only_on(state: SqlState, method: &str, kind: &str) -> Error {
    Error::new(state, format!("jsonpath item method .{method}() can only be applied to {kind}"))
}

fn not_numeric(method: &str, kind: &str) -> Error {
    only_on(SqlState::NON_NUMERIC_SQL_JSON_ITEM, method, kind)
}

fn invalid_for(method: &str, text: Datum<'_>, ty: Type) -> Error {
    let text = clip(text.str());
    let message =
        format!("argument \"{text}\" of jsonpath item method .{method}() is invalid for type {ty}");
    Error::new(SqlState::NON_NUMERIC_SQL_JSON_ITEM, message)
}

impl<'a> Run<'_, 'a> {
    pub(super) fn method(
        &self,
        name: &str,
        arguments: &[i64],
        item: Item<'a>,
        sink: Sink<'_, 'a>,
    ) -> Result<bool> {
        sink(match name {
            "type" => self.of_text(match item {
                Item::Json(node) => node.tag().name().into(),
                Item::Moment(moment) => self.call.text(&moment.ty.to_string())?,
            })?,
            "size" => match item.tagged(Tag::Array) {
                None if self.path.strict => {
                    let error = only_on(SqlState::SQL_JSON_ARRAY_NOT_FOUND, name, "an array");
                    return if self.forgiving { Ok(true) } else { Err(error) };
                }
                array => self.of_integer(array.map_or(1, Node::count) as i64)?,
            },
            "keyvalue" => return self.pairs(item, sink),
            "abs" | "floor" | "ceiling" => {
                let node =
                    item.tagged(Tag::Number).ok_or_else(|| not_numeric(name, "a numeric value"))?;
                let _scratch = charge_scratch(self.call, node.0.len())?;
                self.of_number(&Numeric::read(node.payload()).map(|number| match name {
                    "abs" => number.abs(),
                    "floor" => number.round(0, Rounding::Floor),
                    _ => number.round(0, Rounding::Ceiling),
                }))?
            }
            "string" => match item.node(self.call)? {
                node if node.tag() == Tag::Null || !node.tag().is_scalar() => {
                    return Err(not_numeric(name, "a boolean, string, numeric, or datetime value"));
                }
                node => self.of_text(Json::Binary(node).to_text(self.call)?)?,
            },
            "boolean" => self.boolean(item)?,
            "double" => self.number(name, Type::FLOAT8, arguments, item)?,
            "integer" => self.number(name, Type::INT4, arguments, item)?,
            "bigint" => self.number(name, Type::INT8, arguments, item)?,
            "number" | "decimal" => self.number(name, Type::NUMERIC, arguments, item)?,
            _ => {
                let state = SqlState::INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION;
                let node =
                    item.tagged(Tag::String).ok_or_else(|| only_on(state, name, "a string"))?;
                Item::Moment(Moment::read(
                    self,
                    name,
                    Datum::Bytes(node.payload()).str(),
                    arguments.first(),
                )?)
            }
        })
    }

    fn of_text(&self, text: Datum<'_>) -> Result<Item<'a>> {
        let mut out = self.call.buffer();
        build(Tag::String, &mut out, |out| out.extend_from_slice(text.bytes()))?;
        Ok(Item::Json(Node(self.call.bytes(&out)?.bytes())))
    }

    fn boolean(&self, item: Item<'a>) -> Result<Item<'a>> {
        if item.tagged(Tag::True).or(item.tagged(Tag::False)).is_some() {
            return Ok(item);
        }
        let node = item.tagged(Tag::Number).or(item.tagged(Tag::String));
        let node =
            node.ok_or_else(|| not_numeric("boolean", "a boolean, string, or numeric value"))?;
        let text = Json::Binary(node).to_text(self.call)?;
        let truth = match node.tag() {
            Tag::Number => text.str().parse::<i32>().ok().map(|number| number != 0),
            _ => parse_bool(text.str()),
        };
        Ok(Item::of_truth(Some(truth.ok_or_else(|| invalid_for("boolean", text, Type::BOOL))?)))
    }

    fn number(
        &self,
        method: &str,
        ty: Type,
        arguments: &[i64],
        item: Item<'a>,
    ) -> Result<Item<'a>> {
        let node = item.tagged(Tag::Number).or(item.tagged(Tag::String));
        let node = node.ok_or_else(|| not_numeric(method, "a string or numeric value"))?;
        let typmod =
            make_typmod(Type::NUMERIC, &arguments.iter().map(|&it| it as i32).collect::<Vec<_>>())?;
        let (call, payload) = (self.call, Datum::Bytes(node.payload()));
        let convert = || {
            let value = match node.tag() {
                Tag::String => input(call, ty, Typmod::NONE, payload.str())?,
                _ => cast(call, Type::NUMERIC, ty, payload)?,
            };
            let keeps_digits = ty == Type::FLOAT8 && node.tag() == Tag::Number;
            let exact = if keeps_digits { payload } else { cast(call, ty, Type::NUMERIC, value)? };
            Numeric::of(exact).fit(typmod)
        };
        match convert() {
            Ok(number @ Numeric::Finite(_)) => self.of_number(&number),
            Ok(_) => {
                let message =
                    format!("NaN or Infinity is not allowed for jsonpath item method .{method}()");
                Err(Error::new(SqlState::NON_NUMERIC_SQL_JSON_ITEM, message))
            }
            Err(error) if !is_suppressible(&error) => Err(error),
            Err(_) => Err(invalid_for(method, Json::Binary(node).to_text(call)?, ty)),
        }
    }

    /// `.keyvalue()`. An object's id is its place in the document.
    fn pairs(&self, item: Item<'a>, sink: Sink<'_, 'a>) -> Result<bool> {
        let refused = || only_on(SqlState::SQL_JSON_OBJECT_NOT_FOUND, "keyvalue", "an object");
        let object = item.tagged(Tag::Object).ok_or_else(refused)?;
        let place = object.0.as_ptr().addr().abs_diff(self.root.0.as_ptr().addr());
        let id = self.of_integer(place as i64)?.node(self.call)?;
        each(object.members(), |(key, value)| {
            let mut out = self.call.buffer();
            build(Tag::Object, &mut out, |out| {
                [("id", id), ("key", key), ("value", value)].into_iter().try_for_each(
                    |(name, node)| {
                        build(Tag::String, out, |out| out.extend_from_slice(name.as_bytes()))?;
                        out.extend_from_slice(node.0)
                    },
                )
            })?;
            sink(Item::Json(Node(self.call.bytes(&out)?.bytes())))
        })
    }
}
