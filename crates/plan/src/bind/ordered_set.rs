//! Aggregates with WITHIN GROUP.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast;
use plimsoll_types::{Coercion, Function, Type};

use super::{
    Binder,
    call::{direction, no_such_function},
    coerce::{array_of, converts},
    fail, not_allowed,
};
use crate::{AggregateCall, Expr, OrderedSet as Kind};

/// The executor computes these itself, from the group's sorted rows.
const fn named(name: &'static str) -> Function {
    Function::scalar(name, &[], Type::ANY, |_, _| {
        Err(Error::internal("an ordered-set aggregate was called"))
    })
}

static FUNCTIONS: [(Function, Kind); 7] = [
    (named("mode"), Kind::Mode),
    (named("percentile_disc"), Kind::PercentileDisc),
    (named("percentile_cont"), Kind::PercentileCont),
    (named("rank"), Kind::Rank),
    (named("dense_rank"), Kind::DenseRank),
    (named("percent_rank"), Kind::PercentRank),
    (named("cume_dist"), Kind::CumeDist),
];

/// Whether a call without WITHIN GROUP can only have meant such an aggregate.
pub(super) fn lacks_within_group(call: &ast::Call<'_>) -> bool {
    let fits = |kind| match kind {
        Kind::Mode => call.args.len() == 1,
        Kind::PercentileDisc | Kind::PercentileCont => call.args.len() == 2,
        _ => !call.args.is_empty(),
    };
    FUNCTIONS.iter().any(|it| it.0.name == call.name.name && fits(it.1))
}

impl Binder<'_> {
    /// `direct` are the arguments before WITHIN GROUP.
    pub(super) fn ordered_set(
        &mut self,
        call: &ast::Call<'_>,
        mut direct: Vec<Expr>,
        filter: Option<Expr>,
        at: u32,
    ) -> Result<Expr> {
        let (name, set_calls) = (&call.name, self.level().set_calls.len());
        let mut args: Vec<_> =
            call.order_by.iter().map(|key| self.expr(&key.expr)).collect::<Result<_>>()?;
        let message = "aggregate function calls cannot contain set-returning function calls";
        self.refuse_set_calls_since(set_calls, message)?;
        let is_ours = name.schema.is_none_or(|schema| schema == "pg_catalog");
        let Some((function, kind)) = FUNCTIONS.iter().find(|it| is_ours && it.0.name == name.name)
        else {
            direct.append(&mut args);
            let message = match self.resolve(name, direct)?.function.is_aggregate() {
                true => format!(
                    "{name} is not an ordered-set aggregate, so it cannot have WITHIN GROUP"
                ),
                false => format!("WITHIN GROUP specified, but {name} is not an aggregate function"),
            };
            return Err(fail(SqlState::WRONG_OBJECT_TYPE, message, at));
        };
        let ty = match kind {
            Kind::Mode | Kind::PercentileDisc | Kind::PercentileCont => {
                self.percentile_types(name, *kind, &mut direct, &mut args)?
            }
            _ => {
                self.hypothetical_types(name, &mut direct, &mut args)?;
                if matches!(kind, Kind::Rank | Kind::DenseRank) { Type::INT8 } else { Type::FLOAT8 }
            }
        };
        if call.over.is_some() {
            let message = format!("OVER is not supported for ordered-set aggregate {name}");
            return Err(not_allowed(message, at));
        }
        let mut order = Vec::new();
        for (value, key) in args.into_iter().zip(call.order_by) {
            let direction = direction(key, value.ty)?;
            order.push((value, direction));
        }
        let new = AggregateCall {
            order,
            filter,
            ordered_set: Some(*kind),
            ..AggregateCall::new(function, direct)
        };
        self.add_aggregate(new, ty, at)
    }

    /// Converts the arguments, and gives the result's type.
    fn percentile_types(
        &mut self,
        name: &ast::Name<'_>,
        kind: Kind,
        direct: &mut [Expr],
        args: &mut [Expr],
    ) -> Result<Type> {
        let given: Vec<_> = direct.iter().chain(&*args).map(|it| it.ty).collect();
        let first_fit = |from: Type, types: [Type; 2]| {
            let found = types.into_iter().find(|&to| converts(from, to, Coercion::Implicit));
            found.ok_or_else(|| no_such_function(name, &given))
        };
        let ([value], true) = (args, direct.len() == usize::from(kind != Kind::Mode)) else {
            return Err(no_such_function(name, &given));
        };
        let ty = match kind {
            Kind::PercentileCont => first_fit(value.ty, [Type::FLOAT8, Type::INTERVAL])?,
            _ if value.ty == Type::UNKNOWN => {
                let message = "could not determine polymorphic type because input has type unknown";
                return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
            }
            _ => value.ty,
        };
        *value = self.implicit(value.take(), ty)?;
        let [fraction] = direct else { return Ok(ty) };
        let wanted = first_fit(fraction.ty, [Type::FLOAT8, array_of(Type::FLOAT8, name.pos)?])?;
        *fraction = self.implicit(fraction.take(), wanted)?;
        if wanted.is_array() { array_of(ty, name.pos) } else { Ok(ty) }
    }

    /// Gives each value of the hypothetical row the type of the column that it is sorted among.
    fn hypothetical_types(
        &mut self,
        name: &ast::Name<'_>,
        direct: &mut [Expr],
        args: &mut [Expr],
    ) -> Result<()> {
        if direct.len() != args.len() {
            let given: Vec<_> = direct.iter().chain(&*args).map(|it| it.ty).collect();
            return Err(no_such_function(name, &given).hint(format!(
                "To use the hypothetical-set aggregate {name}, the number of hypothetical direct \
                 arguments (here {}) must match the number of ordering columns (here {}).",
                direct.len(),
                args.len()
            )));
        }
        for (value, column) in direct.iter_mut().zip(args) {
            let mut pair = [column.take(), value.take()];
            self.unify(&mut pair, "WITHIN GROUP")?;
            [*column, *value] = pair;
        }
        Ok(())
    }
}
