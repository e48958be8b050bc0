//! The standard's syntax for JSON.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, JsonBehavior, JsonCall, JsonFunction as F};
use plimsoll_syntax::quote_identifier;
use plimsoll_types::forms::json::{self, option};
use plimsoll_types::{
    Category, Coercion, Function, Type, Typmod, Value, Volatility, format_type, input_volatility,
};

use super::coerce::converts;
use super::form::{hole, holes};
use super::{Binder, fail, located, syntax_error};
use crate::{Expr, walk::NOWHERE};

fn is_text(ty: Type) -> bool {
    ty.category() == Category::String
}

/// The clause as it prints.
fn returning((ty, typmod): (Type, Typmod)) -> String {
    format!(" RETURNING {}", format_type(ty, Some(typmod)))
}

/// The options and words of a call, as they are gathered.
#[derive(Default)]
struct Clauses {
    options: i32,
    text: String,
}

impl Clauses {
    fn add(&mut self, is_given: bool, option: i32, words: &str) {
        if is_given {
            self.options |= option;
            self.text += words;
        }
    }
}

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn json_call(&mut self, call: &JsonCall<'_>, at: u32) -> Result<Expr> {
        let asked = call.returning.map(|name| self.resolve_type(name)).transpose()?;
        let mut args = self.exprs(call.args)?;
        if matches!(call.function, F::Exists | F::Value | F::Query) {
            return self.json_search(call, args, asked, at);
        }
        args = args.into_iter().map(|arg| self.typed(arg)).collect::<Result<_>>()?;
        let first = args.first().map_or(Type::JSON, |arg| arg.ty);
        let is_json_text =
            is_text(first) || matches!(first, Type::JSON | Type::JSONB | Type::BYTEA);
        let mut clauses = Clauses { text: holes(0..args.len()), ..Clauses::default() };
        let (functions, default) = match call.function {
            F::Aggregate(aggregate) => return self.json_aggregate(aggregate, asked, at),
            F::Object => {
                let members = (0..args.len())
                    .step_by(2)
                    .map(|key| format!("{} : {}", hole(key), hole(key + 1)));
                clauses.text = members.collect::<Vec<_>>().join(", ");
                clauses.add(call.absent_on_null, option::ABSENT_ON_NULL, " ABSENT ON NULL");
                (&json::OBJECT, built_from(&args))
            }
            F::Array => {
                clauses.add(call.absent_on_null, option::ABSENT_ON_NULL, "");
                clauses.add(!call.absent_on_null && !args.is_empty(), 0, " NULL ON NULL");
                (&json::ARRAY, built_from(&args))
            }
            F::Scalar => (&json::SCALAR, Type::JSON),
            F::Is(_) if !is_json_text => {
                let message = format!("cannot use type {first} in IS JSON predicate");
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
            }
            _ if !is_json_text => {
                return Err(fail(
                    SqlState::CANNOT_COERCE,
                    format!("cannot cast type {first} to json"),
                    args[0].start(),
                ));
            }
            F::Is(kind) => {
                let kinds = [
                    ("SCALAR", option::SCALARS),
                    ("ARRAY", option::ARRAYS),
                    ("OBJECT", option::OBJECTS),
                ];
                let accepted =
                    kinds.iter().filter(|it| it.0.starts_with(kind)).map(|it| it.1).sum();
                clauses.add(true, accepted, format!(" IS JSON {kind}").trim_end());
                (&json::IS_JSON, Type::BOOL)
            }
            F::Serialize => (&json::CONVERT, Type::TEXT),
            _ => (&json::CONVERT, Type::JSON),
        };
        let result = asked.unwrap_or((default, Typmod::NONE));
        check_result(result.0, call.function, at)?;
        clauses.add(call.unique_keys, option::UNIQUE_KEYS, " WITH UNIQUE KEYS");
        clauses.add(
            matches!(call.function, F::Object | F::Array | F::Serialize),
            0,
            &returning(result),
        );
        self.json_form(functions, call, args, clauses, result).map(|form| form.at(at))
    }

    fn json_form(
        &mut self,
        functions: &'static [Function; 2],
        call: &JsonCall<'_>,
        mut args: Vec<Expr>,
        clauses: Clauses,
        (ty, typmod): (Type, Typmod),
    ) -> Result<Expr> {
        let mut types = args.iter().map(|arg| arg.ty).chain([ty]);
        let is_stable =
            types.any(|ty| ty.is_user() || input_volatility(ty, "now") != Volatility::Immutable);
        let keyword = if let F::Is(_) = call.function {
            String::new()
        } else {
            call.function.name().to_uppercase()
        };
        args.extend([Expr::int4(clauses.options), Expr::int4(typmod.0)]);
        let text = format!("{keyword}({})", clauses.text.trim_start());
        Ok(self.form(&functions[usize::from(is_stable)], args, text, ty)?.with_typmod(typmod))
    }

    fn json_aggregate(
        &mut self,
        call: &ast::Call<'_>,
        asked: Option<(Type, Typmod)>,
        at: u32,
    ) -> Result<Expr> {
        let value = self.call(call, at)?;
        let calls = self.levels.iter().flat_map(|level| {
            let windows = level.windows.iter().map(|it| (it.call.output, &it.call.args));
            windows.chain(level.aggregates.iter().map(|it| (it.0.output, &it.0.args)))
        });
        let own = { calls }.find(|it| Some(it.0) == value.as_slot());
        let (ty, typmod) =
            asked.unwrap_or((own.map_or(Type::JSON, |it| built_from(it.1)), Typmod::NONE));
        check_result(ty, F::Array, at)?;
        self.cast(value, ty, typmod, at)
    }

    fn json_search(
        &mut self,
        call: &JsonCall<'_>,
        mut args: Vec<Expr>,
        asked: Option<(Type, Typmod)>,
        at: u32,
    ) -> Result<Expr> {
        let (functions, default) = match call.function {
            F::Exists => (&json::EXISTS, Type::BOOL),
            F::Value => (&json::VALUE, Type::TEXT),
            _ => (&json::QUERY, Type::JSONB),
        };
        let result = asked.unwrap_or((default, Typmod::NONE));
        if result.0.is_pseudo() {
            let message = "returning pseudo-types is not supported in SQL/JSON functions";
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
        } else if !converts(args[1].ty, Type::JSONPATH, Coercion::Explicit) {
            let message = format!(
                "JSON path expression must be of type jsonpath, not of type {}",
                args[1].ty
            );
            return Err(fail(SqlState::DATATYPE_MISMATCH, message, args[1].start()));
        } else if call.omit_quotes && call.wrapper.is_some() {
            return Err(syntax_error(
                "SQL/JSON QUOTES behavior must not be specified when WITH WRAPPER is used",
                at,
            ));
        }
        for (arg, ty) in args.iter_mut().zip([Type::JSONB, Type::JSONPATH]) {
            let at = arg.start();
            *arg = self.cast(arg.take(), ty, Typmod::NONE, at)?;
        }
        let mut clauses = Clauses { text: holes(0..2), ..Clauses::default() };
        for (value, name) in call.passing {
            let value = self.expr(value).and_then(|value| self.typed(value))?;
            if value.ty.category() == Category::DateTime {
                return Err(located(
                    Error::unsupported("passing a date or a time to a jsonpath"),
                    value.start(),
                ));
            }
            let lead = if args.len() == 2 { " PASSING" } else { "," };
            clauses.text += &format!("{lead} {} AS {}", hole(args.len()), quote_identifier(name));
            args.push(value);
        }
        clauses.add(!matches!(call.function, F::Exists), 0, &returning(result));
        clauses.add(call.wrapper == Some(true), option::WRAP_SEVERAL, " WITH CONDITIONAL WRAPPER");
        clauses.add(
            call.wrapper == Some(false),
            option::WRAP_ALWAYS,
            " WITH UNCONDITIONAL WRAPPER",
        );
        if matches!(call.function, F::Query) {
            clauses.add(call.wrapper.is_none(), 0, " WITHOUT WRAPPER");
            clauses.add(!call.omit_quotes, 0, " KEEP QUOTES");
            clauses.add(call.omit_quotes, option::OMIT_QUOTES, " OMIT QUOTES");
        }
        let events = [
            ("EMPTY", call.on_empty, option::ERROR_ON_EMPTY),
            ("ERROR", call.on_error, option::ERROR_ON_ERROR),
        ];
        for (event, behavior, raises) in events {
            let value = self.json_behavior(call.function, behavior, event, result)?;
            match behavior {
                Some(JsonBehavior::Words(words)) => {
                    clauses.add(
                        true,
                        if words.text == "ERROR" { raises } else { 0 },
                        &format!(" {words} ON {event}"),
                    );
                }
                _ => clauses.add(
                    behavior.is_some(),
                    0,
                    &format!(" DEFAULT {} ON {event}", hole(args.len())),
                ),
            }
            args.push(value);
        }
        args.extend(
            call.passing.iter().map(|it| Expr::constant(Value::text(it.1.text), Type::TEXT)),
        );
        self.json_form(functions, call, args, clauses, result).map(|form| form.at(at))
    }

    /// The result when a search finds nothing, or fails.
    fn json_behavior(
        &mut self,
        function: F<'_>,
        behavior: Option<JsonBehavior<'_>>,
        event: &str,
        (ty, typmod): (Type, Typmod),
    ) -> Result<Expr> {
        let words = match (behavior, function) {
            (None, F::Exists) => return Ok(Expr::boolean(false)),
            (None, _) => return Ok(Expr::null(ty)),
            (Some(JsonBehavior::Words(words)), _) => words,
            (Some(JsonBehavior::Default(value)), F::Exists) => {
                ast::Ident { text: "DEFAULT", pos: value.pos }
            }
            (Some(JsonBehavior::Default(value)), _) => {
                let value = self.expr(value)?;
                let at = value.start();
                if value.reads(|_| true) || value.has_subquery() {
                    let message = "DEFAULT expression must not contain column references";
                    return Err(fail(SqlState::DATATYPE_MISMATCH, message, at));
                }
                return self.cast(value, ty, typmod, at);
            }
        };
        let text = match (words.text, function) {
            ("ERROR", _) | ("UNKNOWN", F::Exists) | ("NULL", F::Value | F::Query) => {
                return Ok(Expr::null(ty));
            }
            ("TRUE" | "FALSE", F::Exists) => words.text,
            ("EMPTY ARRAY", F::Query) if !ty.is_array() => "[]",
            ("EMPTY ARRAY" | "EMPTY OBJECT", F::Query) => "{}",
            _ => {
                let allowed = match function {
                    F::Exists => "ERROR, TRUE, FALSE, or UNKNOWN",
                    F::Value => "ERROR, NULL, or DEFAULT expression",
                    _ => "ERROR, NULL, EMPTY ARRAY, EMPTY OBJECT, or DEFAULT expression",
                };
                let name = function.name().to_uppercase();
                return Err(syntax_error(format!("invalid ON {event} behavior"), words.pos)
                    .detail(format!("Only {allowed} is allowed in ON {event} for {name}().")));
            }
        };
        self.cast(Expr::constant(Value::text(text), Type::UNKNOWN), ty, typmod, NOWHERE)
    }
}

/// What a constructor returns unless it is told.
fn built_from(args: &[Expr]) -> Type {
    if args.iter().any(|arg| arg.ty == Type::JSONB) { Type::JSONB } else { Type::JSON }
}

fn check_result(ty: Type, function: F<'_>, at: u32) -> Result<()> {
    match function {
        _ if is_text(ty) || ty == Type::BYTEA => Ok(()),
        F::Serialize => {
            let message = format!("cannot use type {ty} in RETURNING clause of JSON_SERIALIZE()");
            Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                .hint("Try returning a string type or bytea."))
        }
        F::Object | F::Array if !matches!(ty, Type::JSON | Type::JSONB) => {
            Err(fail(SqlState::CANNOT_COERCE, format!("cannot cast type json to {ty}"), at))
        }
        _ => Ok(()),
    }
}
