//! Giving expressions the types that their places demand.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;

use plimsoll_types::{self as types, Call, Cast, Coercion, Datum, Type, Typmod, Value, Volatility};

use super::{Binder, fail, located};
use crate::{ColumnType, Expr, Op, Spelling, walk::NOWHERE};

pub(super) fn array_of(element: Type, position: u32) -> Result<Type> {
    element.array().ok_or_else(|| {
        let message = format!("could not find array type for data type {element}");
        fail(SqlState::UNDEFINED_OBJECT, message, position)
    })
}

/// The modifier that all of `exprs` have, if they agree.
pub(super) fn common_typmod<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Typmod {
    let mut typmods = exprs.into_iter().map(|expr| expr.typmod);
    let first = typmods.next().unwrap_or_default();
    if typmods.all(|typmod| typmod == first) { first } else { Typmod::NONE }
}

/// The type to which a construct such as CASE or UNION converts its inputs.
pub(super) fn common_type<'e>(
    construct: &str,
    exprs: impl IntoIterator<Item = &'e Expr>,
) -> Result<Type> {
    let mut common = Type::UNKNOWN;
    for expr in exprs {
        if common == Type::UNKNOWN {
            common = expr.ty;
        } else if expr.ty != common && expr.ty != Type::UNKNOWN {
            common = types::common_type(construct, &[common, expr.ty])
                .map_err(|error| located(error, expr.start()))?;
        }
    }
    Ok(if common == Type::UNKNOWN { Type::TEXT } else { common })
}

pub(super) fn converts(from: Type, to: Type, context: Coercion) -> bool {
    from == to
        || from == Type::UNKNOWN
        || types::find_cast(from, to, context).is_some()
        || matches!((from.element(), to.element()), (Some(a), Some(b)) if converts(a, b, context))
}

fn spelling(context: Coercion) -> Spelling {
    if context == Coercion::Explicit { Spelling::ExplicitCast } else { Spelling::ImplicitCast }
}

impl Binder<'_> {
    /// Converts to a type that [`converts`] has approved, or that a resolved signature names.
    pub(super) fn convert(&mut self, mut expr: Expr, to: Type, context: Coercion) -> Result<Expr> {
        if expr.ty == to || to == Type::ANY {
            return Ok(expr);
        }
        if expr.ty == Type::UNKNOWN {
            return self.give_type(expr, to, Typmod::NONE);
        }
        if matches!(expr.op, Op::Row(_)) && to.is_composite() {
            return self.composite(expr.args.into_vec(), to, context, expr.position);
        }
        self.work.spend(2 * size_of::<Expr>())?;
        let how = spelling(context);
        match (types::find_cast(expr.ty, to, context), expr.ty.element(), to.element()) {
            (Some(Cast::Relabel), ..) => Ok(Expr::new(Op::Relabel(how), [expr], to)),
            (Some(Cast::Call(function)), ..) => Ok(Expr::new(Op::Call(function, how), [expr], to)),
            (None, Some(from), Some(element)) => {
                let slot = self.work.new_slot(from)?;
                let body = self.convert(Expr::slot(slot, from), element, context)?;
                Ok(Expr::new(Op::MapArray(slot, how), [expr.take(), body], to))
            }
            _ => Err(Error::internal(format!("no conversion from {} to {to}", expr.ty))),
        }
    }

    pub(super) fn implicit(&mut self, expr: Expr, to: Type) -> Result<Expr> {
        self.convert(expr, to, Coercion::Implicit)
    }

    /// Reads a quoted literal as a `ty`, or decides that a parameter is one.
    fn give_type(&mut self, mut expr: Expr, ty: Type, typmod: Typmod) -> Result<Expr> {
        let at = expr.position;
        match &expr.op {
            Op::Const(Value::Null) => {}
            Op::Const(text) => {
                let text = text.datum().str();
                let arena = Arena::new(self.work.planner.account);
                let call = Call::new(&arena, self.work.planner.schema.context());
                let datum = self
                    .kept_literal(&call, ty, text, at, &mut |this| {
                        this.read_literal(&call, ty, typmod, text)
                    })
                    .map_err(|it| located(it, at))?;
                self.work.spend(datum.bytes().len())?;
                if at != NOWHERE && types::input_volatility(ty, text) != Volatility::Immutable {
                    self.facts.session_literals.push(at);
                }
                if let (Type::REGCLASS, Datum::Int(_)) = (ty, datum) {
                    self.facts.mentions.push(datum.oid());
                }
                expr.op = Op::Const(datum.to_value());
                if let Some(literals) = &mut self.facts.literals {
                    match literals.get_mut(&at) {
                        Some(literal) if typmod.is_none() && !ty.is_reg() => literal.ty = ty,
                        _ => _ = literals.remove(&at),
                    }
                }
            }
            &Op::Param(index) => {
                self.untyped.remove(&at);
                let known = &mut self.facts.parameters[index as usize];
                if *known != Type::UNKNOWN && *known != ty {
                    let message =
                        format!("inconsistent types deduced for parameter ${}", index + 1);
                    return Err(fail(SqlState::AMBIGUOUS_PARAMETER, message, at)
                        .detail(format!("{known} versus {ty}")));
                }
                *known = ty;
            }
            _ => return Ok(Expr::new(Op::CastViaText(Spelling::ImplicitCast), [expr], ty)),
        }
        Ok(Expr { ty, typmod, ..expr })
    }

    /// Makes text of what has no type yet.
    pub(super) fn typed(&mut self, expr: Expr) -> Result<Expr> {
        if expr.ty == Type::UNKNOWN { self.implicit(expr, Type::TEXT) } else { Ok(expr) }
    }

    /// Converts to a type and makes the value fit a modifier.
    pub(super) fn fit(
        &mut self,
        expr: Expr,
        ty: Type,
        typmod: Typmod,
        context: Coercion,
    ) -> Result<Expr> {
        // An integer's lowest bits are taken, so their number must be known at once.
        if matches!((expr.ty, ty), (Type::INT4 | Type::INT8, Type::BIT)) && !typmod.is_none() {
            let bits = self.resolve(
                &plimsoll_syntax::ast::Name::system("bit", NOWHERE),
                vec![expr, Expr::int4(typmod.0)],
            )?;
            return Ok(bits.into_call(Spelling::ExplicitCast, NOWHERE).with_typmod(typmod));
        }
        // An interval's fields decide how its text is read.
        let expr = if (expr.ty, ty) == (Type::UNKNOWN, Type::INTERVAL) && expr.as_const().is_some()
        {
            self.give_type(expr, ty, typmod)?
        } else {
            self.convert(expr, ty, context)?
        };
        let how = spelling(context);
        if expr.typmod == typmod {
            return Ok(expr);
        }
        if typmod.is_none() {
            let explicit = context == Coercion::Explicit;
            return Ok(if explicit { Expr::new(Op::Relabel(how), [expr], ty) } else { expr });
        }
        self.work.spend(4 * size_of::<Expr>())?;
        let fitted = if let Some(element) = ty.element() {
            let slot = self.work.new_slot(element)?;
            let body = self.fit(Expr::slot(slot, element), element, typmod, context)?;
            Expr::new(Op::MapArray(slot, how), [expr, body], ty)
        } else if let Some(function) = types::typmod_function(ty) {
            let explicit = Expr::boolean(context == Coercion::Explicit);
            Expr::new(Op::Call(function, how), [expr, Expr::int4(typmod.0), explicit], ty)
        } else {
            expr
        };
        Ok(fitted.with_typmod(typmod))
    }

    pub(super) fn cast(&mut self, expr: Expr, ty: Type, typmod: Typmod, at: u32) -> Result<Expr> {
        if !converts(expr.ty, ty, Coercion::Explicit) {
            let message = format!("cannot cast type {} to {ty}", expr.ty);
            return Err(fail(SqlState::CANNOT_COERCE, message, at));
        }
        let mut cast = self.fit(expr, ty, typmod, Coercion::Explicit)?;
        if cast.is_cast().is_some() {
            cast.position = cast.position.min(at);
        }
        Ok(cast)
    }

    /// Converts a value that is to be stored, or fails with what `mismatch` makes of its type.
    pub(crate) fn assign_or(
        &mut self,
        expr: Expr,
        ty: Type,
        typmod: Typmod,
        mismatch: impl FnOnce(Type) -> Error,
    ) -> Result<Expr> {
        if !converts(expr.ty, ty, Coercion::Assignment) {
            return Err(mismatch(expr.ty));
        }
        self.fit(expr, ty, typmod, Coercion::Assignment)
    }

    pub(super) fn assign(&mut self, expr: Expr, column: ColumnType<'_>) -> Result<Expr> {
        let (at, ColumnType { name, ty, typmod }) = (expr.start(), column);
        self.assign_or(expr, ty, typmod, |found| {
            let message =
                format!("column \"{name}\" is of type {ty} but expression is of type {found}");
            fail(SqlState::DATATYPE_MISMATCH, message, at)
                .hint("You will need to rewrite or cast the expression.")
        })
    }

    /// Converts the argument of a construct such as WHERE or LIMIT.
    pub(super) fn require(&mut self, expr: Expr, ty: Type, construct: &str) -> Result<Expr> {
        let at = expr.start();
        self.assign_or(expr, ty, Typmod::NONE, |found| {
            let message = format!("argument of {construct} must be type {ty}, not type {found}");
            fail(SqlState::DATATYPE_MISMATCH, message, at)
        })
    }

    pub(super) fn share_type(&mut self, expr: Expr, ty: Type, construct: &str) -> Result<Expr> {
        if !converts(expr.ty, ty, Coercion::Implicit) {
            let message = format!("{construct} could not convert type {} to {ty}", expr.ty);
            return Err(fail(SqlState::CANNOT_COERCE, message, expr.start()));
        }
        self.implicit(expr, ty)
    }

    /// Converts all of `exprs` to their common type.
    pub(super) fn unify(&mut self, exprs: &mut [Expr], construct: &str) -> Result<(Type, Typmod)> {
        let ty = common_type(construct, &*exprs)?;
        for expr in &mut *exprs {
            *expr = self.share_type(expr.take(), ty, construct)?;
        }
        Ok((ty, common_typmod(&*exprs)))
    }
}
