//! Calls of scalar functions, aggregates and set-returning functions.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{self, ExprKind as K, SessionValue};
use plimsoll_types::{self as types, Coercion, Function, Type, Typmod, Volatility};

use super::{Binder, Clause, coerce::converts, fail, located, not_allowed, start_of};
use crate::{AggregateCall, Direction, Expr, Op, SetCall, Spelling, walk::same_lists};

const MAX_ARGUMENTS: usize = 100;

/// A function with its arguments converted, and the type that it returns for them.
pub(super) struct Resolved {
    pub function: &'static Function,
    pub args: Vec<Expr>,
    pub ty: Type,
}

impl Resolved {
    pub fn into_call(self, how: Spelling, at: u32) -> Expr {
        Expr::new(Op::Call(self.function, how), self.args, self.ty).at(at)
    }
}

impl Binder<'_> {
    pub(super) fn require_schema(&self, schema: &str, at: u32) -> Result<()> {
        if self.work.planner.schema.schema_exists(schema)? {
            return Ok(());
        }
        Err(fail(SqlState::INVALID_SCHEMA_NAME, format!("schema \"{schema}\" does not exist"), at))
    }

    pub(super) fn resolve(
        &mut self,
        name: &ast::Name<'_>,
        mut args: Vec<Expr>,
    ) -> Result<Resolved> {
        let at = name.pos;
        if args.len() > MAX_ARGUMENTS {
            let message = format!("cannot pass more than {MAX_ARGUMENTS} arguments to a function");
            return Err(fail(SqlState::TOO_MANY_ARGUMENTS, message, at));
        }

        let given: Vec<_> = args.iter().map(|arg| arg.ty).collect();
        let home = if name.name.starts_with("_pg_") { "information_schema" } else { "pg_catalog" };
        let mut extra = Vec::new();
        let is_added = self.extension_functions(name, &mut extra)?;
        if let Some(schema) = name.schema.filter(|&schema| schema != home && !is_added) {
            self.require_schema(schema, at)?;
            return Err(no_such_function(name, &given));
        }
        self.work.planner.schema.functions(name.name, &mut extra);
        let resolved = types::resolve_function(name.name, &given, &extra).map_err(|error| {
            match error.state {
                SqlState::UNDEFINED_FUNCTION => no_such_function(name, &given),
                _ => located(error, at),
            }
        })?;
        if !extra.is_empty() {
            self.work.planner.schema.check_call(resolved.function)?;
        }
        for (arg, &ty) in args.iter_mut().zip(&resolved.arg_types) {
            *arg = self.implicit(arg.take(), ty)?;
        }
        self.effects += usize::from(resolved.function.volatility == Volatility::Volatile);
        Ok(Resolved { function: resolved.function, args, ty: resolved.result })
    }

    pub(super) fn arguments_of(&mut self, call: &ast::Call<'_>) -> Result<Vec<Expr>> {
        match call.args.split_last() {
            Some((ast::Expr { kind: K::Array(rest), .. }, first)) if call.variadic => {
                first.iter().chain(*rest).map(|arg| self.expr(arg)).collect()
            }
            _ if call.variadic => {
                Err(Error::unsupported("VARIADIC with a computed array").at(call.name.pos))
            }
            Some(_) if call.args.iter().any(|arg| matches!(arg.kind, K::NamedArgument(..))) => {
                self.named_arguments(call)
            }
            _ => self.exprs(call.args),
        }
    }

    #[inline(never)]
    pub(super) fn call(&mut self, call: &ast::Call<'_>, at: u32) -> Result<Expr> {
        let (name, set_calls) = (&call.name, self.level().set_calls.len());

        if call.variadic && !matches!(call.args.last(), Some(ast::Expr { kind: K::Array(_), .. })) {
            return self.variadic_call(call, at);
        }
        let mut args = self.arguments_of(call)?;
        let filter = call
            .filter
            .map(|filter| self.within(Clause::Filter, |this| this.condition(filter, "FILTER")));
        let filter = filter.transpose()?;
        if call.within_group {
            return self.ordered_set(call, args, filter, at);
        }
        if super::ordered_set::lacks_within_group(call) {
            let message = format!("WITHIN GROUP is required for ordered-set aggregate {name}");
            return Err(fail(SqlState::WRONG_OBJECT_TYPE, message, at));
        }
        if let Some(over) = &call.over {
            let message = "window function calls cannot contain set-returning function calls";
            self.refuse_set_calls_since(set_calls, message)?;
            return self.window_call(call, over, args, filter, at);
        }
        if super::window::is_window_function(name.name) {
            let message = format!("window function {name} requires an OVER clause");
            return Err(fail(SqlState::WRONG_OBJECT_TYPE, message, at));
        }
        if let ("pg_typeof", [value]) = (name.name, &args[..])
            && let Some(domain) = self.work.domain(value)
        {
            return Ok(Expr::constant(types::Value::Int(domain.0.into()), Type::REGTYPE));
        }
        if let Some(ty) = self.cast_by_name(call, &args) {
            return self.cast(args.swap_remove(0), ty, Typmod::NONE, at);
        }
        let mut resolved = self.resolve(name, args)?;
        // A stored expression could not print the further argument.
        if resolved.ty == Type::RECORD
            && self.level().clause == Clause::Select
            && let Some(base) = resolved.args.first()
            && let Some(fields) = self.work.fields(base)?
        {
            self.tell_fields(&mut resolved, &fields)?;
        }
        if resolved.function.is_aggregate() {
            let message = "aggregate function calls cannot contain set-returning function calls";
            self.refuse_set_calls_since(set_calls, message)?;
            return self.aggregate(call, resolved, filter, at);
        }
        refuse_aggregate_syntax(call, at)?;
        if resolved.function.returns_set() {
            return self.set_call(resolved, at);
        }
        let mut bound = self.collated_call(resolved.function, resolved.args, resolved.ty, at)?;
        if let (Op::Call(_, how @ Spelling::Plain), true) = (&mut bound.op, call.sql_syntax) {
            *how = Spelling::Standard;
        }
        Ok(bound)
    }

    /// The type of a call like `int4(x)` that is a cast, and no function of that name.
    fn cast_by_name(&self, call: &ast::Call<'_>, args: &[Expr]) -> Option<Type> {
        let ty = types::lookup_type(call.name.name).ok()??;
        let [arg] = args else { return None };
        let exact = types::functions_named(call.name.name).any(|it| it.args == [arg.ty]);
        let plain = call.name.schema.is_none_or(|schema| schema == "pg_catalog");
        (plain && !exact && converts(arg.ty, ty, Coercion::Explicit)).then_some(ty)
    }

    pub(super) fn refuse_set_calls_since(&mut self, count: usize, message: &str) -> Result<()> {
        match self.level().set_calls[count..].last() {
            Some(&(_, at)) => Err(not_allowed(message, at).hint(
                "You might be able to move the set-returning function into a LATERAL FROM item.",
            )),
            None => Ok(()),
        }
    }

    /// Gives a set-returning call a slot for each of its columns.
    pub(super) fn new_set_call(&mut self, call: Resolved) -> Result<SetCall> {
        let columns = match call.function.columns {
            [] | [_] => vec![self.work.new_slot(call.ty)?],
            named => {
                // A polymorphic column has the type of the first argument's elements.
                let element = call.args.first().and_then(|arg| arg.ty.element());
                let concrete = |ty: Type| element.filter(|_| ty.is_polymorphic()).unwrap_or(ty);
                named.iter().map(|it| self.work.new_slot(concrete(it.1))).collect::<Result<_>>()?
            }
        };
        self.refuse_ascii(call.function, &call.args, crate::walk::NOWHERE)?;
        columns.iter().try_for_each(|&slot| self.work.note_values(slot, &call.args))?;
        Ok(SetCall { function: call.function, args: call.args, ty: call.ty, columns })
    }

    fn set_call(&mut self, call: Resolved, at: u32) -> Result<Expr> {
        match self.level().clause {
            Clause::Select | Clause::GroupBy | Clause::WindowDefinition | Clause::InsertRow => {}
            Clause::FromFunction => {
                let message = "set-returning functions must appear at top level of FROM";
                return Err(not_allowed(message, at));
            }
            other => {
                let message =
                    format!("set-returning functions are not allowed in {}", other.name());
                return Err(not_allowed(message, at));
            }
        }
        let calls = &self.level().set_calls;
        let earlier = calls
            .iter()
            .position(|(it, _)| it.function == call.function && same_lists(&it.args, &call.args));
        let call = match earlier {
            Some(index) => self.level().set_calls[index].0.clone(),
            None => self.new_set_call(call)?,
        };
        let mut values: Vec<_> = call.columns.iter().map(|&slot| self.work.read(slot)).collect();
        let names = call.function.columns.iter().map(|it| it.0.to_owned()).collect();
        self.level().set_calls.push((call, at));
        Ok(match values.len() {
            1 => values.swap_remove(0).at(at),
            _ => Expr::new(Op::Row(names), values, Type::RECORD).at(at),
        })
    }

    fn aggregate(
        &mut self,
        call: &ast::Call<'_>,
        resolved: Resolved,
        filter: Option<Expr>,
        at: u32,
    ) -> Result<Expr> {
        let Resolved { function, args, ty } = resolved;
        if args.is_empty() && !call.star {
            return Err(needs_star(&call.name, at));
        }
        let args = args.into_iter().map(|arg| self.typed(arg)).collect::<Result<Vec<_>>>()?;
        let mut order = Vec::new();
        for key in call.order_by {
            let value = self.expr(&key.expr)?;
            let value = self.typed(value)?;
            let direction = direction(key, value.ty)?;
            if call.distinct
                && !args.iter().any(|arg| arg.same(&value) || arg.unlabelled().same(&value))
            {
                let message = "in an aggregate with DISTINCT, ORDER BY expressions must appear \
                               in argument list";
                return Err(fail(SqlState::INVALID_COLUMN_REFERENCE, message, value.start()));
            }
            order.push((value, direction));
        }
        if call.distinct {
            args.iter().try_for_each(|arg| require_equality(arg.ty, arg.start()))?;
        }
        let plain = AggregateCall::new(function, args);
        self.add_aggregate(
            AggregateCall { distinct: call.distinct, order, filter, ..plain },
            ty,
            at,
        )
    }

    /// Gives a call to the query that it belongs to, and reads its result.
    pub(super) fn add_aggregate(
        &mut self,
        mut new: AggregateCall,
        ty: Type,
        at: u32,
    ) -> Result<Expr> {
        let level = self.aggregate_level(&mut new, at)?;
        self.last_aggregate = at;
        let earlier = self.levels[level].aggregates.iter().find(|it| same_aggregate(&it.0, &new));
        let is_volatile = |arg: &Expr| arg.volatility() == Volatility::Volatile;
        if let Some((earlier, _)) = earlier.filter(|_| !new.args.iter().any(is_volatile)) {
            return Ok(Expr::slot(earlier.output, ty).at(at));
        }
        new.output = self.work.new_slot(ty)?;
        self.work.note_values(new.output, &new.args)?;
        self.work.spend(2 * size_of::<AggregateCall>())?;
        let value = Expr::slot(new.output, ty).at(at);
        self.levels[level].aggregates.push((new, at));
        Ok(value)
    }

    /// An aggregate belongs to the innermost query whose columns it reads.
    fn aggregate_level(&self, call: &mut AggregateCall, at: u32) -> Result<usize> {
        let mut read = Vec::new();
        call.exprs_mut().for_each(|expr| expr.each_slot(&mut |slot| read.push(slot)));
        let innermost = read.iter().map(|&slot| self.level_of(slot)).max();
        let index = innermost.unwrap_or(self.levels.len() - 1);
        let level = &self.levels[index];
        if let Some(inner) = level.aggregates.iter().find(|it| read.contains(&it.0.output)) {
            let message = "aggregate function calls cannot be nested";
            return Err(fail(SqlState::GROUPING_ERROR, message, inner.1));
        }
        if let Some(inner) = level.windows.iter().find(|it| read.contains(&it.call.output)) {
            let message = "aggregate function calls cannot contain window function calls";
            return Err(fail(SqlState::GROUPING_ERROR, message, inner.position));
        }
        match level.clause {
            Clause::Select | Clause::Having | Clause::WindowDefinition => Ok(index),
            other => {
                let message = format!("{} are not allowed in {}", call.kind(), other.name());
                Err(fail(SqlState::GROUPING_ERROR, message, at))
            }
        }
    }

    pub(super) fn session_value(
        &mut self,
        value: SessionValue,
        precision: Option<i32>,
        at: u32,
    ) -> Result<Expr> {
        let (function, keyword) = match value {
            SessionValue::CurrentDate => ("current_date", "CURRENT_DATE"),
            SessionValue::CurrentTime => ("current_time", "CURRENT_TIME"),
            SessionValue::CurrentTimestamp => ("now", "CURRENT_TIMESTAMP"),
            SessionValue::LocalTime => ("localtime", "LOCALTIME"),
            SessionValue::LocalTimestamp => ("localtimestamp", "LOCALTIMESTAMP"),
            SessionValue::CurrentRole => ("current_user", "CURRENT_ROLE"),
            SessionValue::CurrentUser => ("current_user", "CURRENT_USER"),
            SessionValue::User => ("current_user", "USER"),
            SessionValue::SessionUser => ("session_user", "SESSION_USER"),
            SessionValue::CurrentCatalog => ("current_database", "CURRENT_CATALOG"),
            SessionValue::CurrentSchema => ("current_schema", "CURRENT_SCHEMA"),
        };
        let resolved = self.resolve(&ast::Name::system(function, at), Vec::new())?;
        let (ty, value) = (resolved.ty, resolved.into_call(Spelling::Keyword(keyword), at));
        match precision {
            Some(digits) => self.cast(value, ty, types::make_typmod(ty, &[digits])?, at),
            None => Ok(value),
        }
    }
}

pub(super) fn no_such_function(name: &ast::Name<'_>, given: &[Type]) -> Error {
    let given: Vec<_> = given.iter().map(Type::to_string).collect();
    let message = format!("function {name}({}) does not exist", given.join(", "));
    fail(SqlState::UNDEFINED_FUNCTION, message, name.pos).hint(
        "No function matches the given name and argument types. You might need to add explicit \
         type casts.",
    )
}

pub(super) fn needs_star(name: &ast::Name<'_>, at: u32) -> Error {
    let message = format!("{name}(*) must be used to call a parameterless aggregate function");
    fail(SqlState::WRONG_OBJECT_TYPE, message, at)
}

pub(super) fn refuse_aggregate_syntax(call: &ast::Call<'_>, at: u32) -> Result<()> {
    let name = &call.name;
    let written = match call {
        ast::Call { star: true, .. } => &format!("{name}(*)"),
        ast::Call { distinct: true, .. } => "DISTINCT",
        ast::Call { order_by: [_, ..], .. } => "ORDER BY",
        ast::Call { filter: Some(_), .. } => "FILTER",
        _ => return Ok(()),
    };
    let message = format!("{written} specified, but {name} is not an aggregate function");
    Err(fail(SqlState::WRONG_OBJECT_TYPE, message, at))
}

fn same_aggregate(a: &AggregateCall, b: &AggregateCall) -> bool {
    a.function == b.function
        && a.distinct == b.distinct
        && same_lists(&a.args, &b.args)
        && same_lists(a.filter.as_slice(), b.filter.as_slice())
        && a.order.len() == b.order.len()
        && a.order.iter().zip(&b.order).all(|(a, b)| a.1 == b.1 && a.0.same(&b.0))
}

pub(super) fn require_equality(ty: Type, at: u32) -> Result<()> {
    if ty.has_equality() {
        return Ok(());
    }
    let message = format!("could not identify an equality operator for type {ty}");
    Err(fail(SqlState::UNDEFINED_FUNCTION, message, at))
}

/// How `key` sorts values of type `ty`.
pub(super) fn direction(key: &ast::SortKey<'_>, ty: Type) -> Result<Direction> {
    let at = start_of(&key.expr);
    if key.using.is_some() {
        return Err(Error::unsupported("ORDER BY with an operator other than < or >").at(at));
    }
    if !ty.has_order() {
        let message = format!("could not identify an ordering operator for type {ty}");
        return Err(fail(SqlState::UNDEFINED_FUNCTION, message, at)
            .hint("Use an explicit ordering operator or modify the query."));
    }
    let descending = key.descending;
    Ok(Direction { descending, nulls_first: key.nulls_first.unwrap_or(descending) })
}
