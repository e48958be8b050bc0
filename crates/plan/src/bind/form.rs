//! Calls that print in a syntax of their own, and the two such ways to pass arguments.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_syntax::quote_identifier;
use plimsoll_types::{self as types, Function, Type, Value, forms};

use super::{Binder, call::no_such_function, fail, syntax_error};
use crate::{Expr, Op, Spelling};

/// Stands on both sides of an argument's number in a form's text.
pub(crate) const HOLE: char = '\u{FDD1}';

pub(super) fn hole(argument: usize) -> String {
    format!("{HOLE}{argument}{HOLE}")
}

pub(super) fn holes(arguments: std::ops::Range<usize>) -> String {
    arguments.map(hole).collect::<Vec<_>>().join(", ")
}

/// The argument by which a form runs `function`.
pub(super) fn reference(function: &Function) -> Result<Expr> {
    let unknown = || Error::unsupported(format_args!("calling {} in this way", function.name));
    forms::reference(function).map(Expr::int4).ok_or_else(unknown)
}

impl Binder<'_> {
    /// A call of `function` that prints as `text`.
    pub(super) fn form(
        &mut self,
        function: &'static Function,
        mut args: Vec<Expr>,
        text: String,
        ty: Type,
    ) -> Result<Expr> {
        self.work.spend(text.len() + 4 * size_of::<Expr>())?;
        args.push(Expr::constant(Value::text(text), Type::TEXT));
        Ok(Expr::new(Op::Call(function, Spelling::Form), args, ty))
    }

    /// `f(..., VARIADIC array)`, where the array's length is not known.
    pub(super) fn variadic_call(&mut self, call: &ast::Call<'_>, at: u32) -> Result<Expr> {
        let mut args = self.exprs(call.args)?;
        let mut array = args.pop().ok_or_else(|| Error::internal("VARIADIC marks no argument"))?;
        if array.ty == Type::UNKNOWN {
            array = self.implicit(array, Type::TEXT_ARRAY)?;
        }
        let refused = || {
            fail(SqlState::DATATYPE_MISMATCH, "VARIADIC argument must be an array", array.start())
        };
        args.push(Expr::null(array.ty.element().ok_or_else(refused)?));
        let mut resolved = self.resolve(&call.name, args)?;
        let (function, element) =
            (resolved.function, resolved.args.pop().map_or(Type::TEXT, |it| it.ty));
        if !function.variadic || function.is_aggregate() || function.returns_set() {
            return Err(Error::unsupported(format_args!(
                "VARIADIC with a computed array for {}",
                call.name
            ))
            .at(at));
        }
        let fixed = resolved.args.len();
        let before: String = (0..fixed).map(|at| hole(at) + ", ").collect();
        let text = format!("{}({before}VARIADIC {})", quote_identifier(function.name), hole(fixed));
        let array = self.implicit(array, super::coerce::array_of(element, at)?)?;
        resolved.args.extend([array, reference(function)?]);
        Ok(self.form(&forms::VARIADIC, resolved.args, text, resolved.ty)?.at(at))
    }

    /// The arguments of a call that names some, in the order that the function takes them.
    pub(super) fn named_arguments(&mut self, call: &ast::Call<'_>) -> Result<Vec<Expr>> {
        let mut given: Vec<(Option<&str>, Expr)> = Vec::new();
        for arg in call.args {
            let (name, value) = match arg.kind {
                K::NamedArgument(name, _) if given.iter().any(|it| it.0 == Some(name.text)) => {
                    return Err(syntax_error(
                        format!("argument name \"{name}\" used more than once"),
                        arg.pos,
                    ));
                }
                K::NamedArgument(name, value) => (Some(name.text), value),
                _ if given.iter().any(|it| it.0.is_some()) => {
                    let message = "positional argument cannot follow named argument";
                    return Err(syntax_error(message, super::start_of(arg)));
                }
                _ => (None, arg),
            };
            given.push((name, self.expr(value)?));
        }
        let positional = given.iter().take_while(|it| it.0.is_none()).count();
        for declared in types::argument_names(call.name.name) {
            let place = |(at, (name, _)): (usize, &(Option<&str>, Expr))| match name {
                Some(name) => {
                    declared.iter().position(|it| it.0 == *name).filter(|&it| it >= positional)
                }
                None => Some(at),
            };
            let Some(places) = given.iter().enumerate().map(place).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            let count = places.iter().max().map_or(0, |last| last + 1);
            if (0..count).any(|at| !places.contains(&at) && declared[at].1.is_none()) {
                continue;
            }
            let argument = |at: usize| match places.iter().position(|&place| place == at) {
                Some(index) => given[index].1.take(),
                None => {
                    Expr::constant(Value::text(declared[at].1.unwrap_or_default()), Type::UNKNOWN)
                }
            };
            return Ok((0..count).map(argument).collect());
        }
        if call.name.name.starts_with("pg_")
            && types::argument_names(call.name.name).next().is_none()
        {
            return Err(Error::unsupported(format_args!("naming an argument of {}", call.name))
                .at(call.name.pos));
        }
        let shown = |(name, value): &(Option<&str>, Expr)| {
            name.map_or(String::new(), |name| format!("{name} => ")) + &value.ty.to_string()
        };
        let mut error = no_such_function(&call.name, &[]);
        let list = given.iter().map(shown).collect::<Vec<_>>().join(", ");
        error.report_mut().message = format!("function {}({list}) does not exist", call.name);
        Err(error)
    }
}
