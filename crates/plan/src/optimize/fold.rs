//! Computing at plan time what is the same at every execution.
//!
//! As in PostgreSQL, an error in a constant is raised now, even if no row would have reached it,
//! unless a constant condition before it has already ruled it out.

use plimsoll_base::Result;
use plimsoll_memory::Arena;
use plimsoll_types::{Call, Comparison, Datum, Type, Value, Volatility, array};

use crate::{Expr, Op, Test, workspace::Workspace};

/// A call that makes a larger value out of small ones is left for run time.
const MAX_FOLDED: usize = 4 << 20;

pub(crate) fn fold(work: &mut Workspace<'_>, expr: &mut Expr) -> Result<()> {
    if expr.args.is_empty() && !matches!(expr.op, Op::Array) {
        return Ok(());
    }
    work.descend()?;
    match expr.op {
        Op::And => connective(work, expr, false),
        Op::Or => connective(work, expr, true),
        Op::Case => case(work, expr),
        Op::Coalesce => coalesce(work, expr),
        Op::Let(slot) => {
            fold(work, &mut expr.args[0])?;
            let [value, body] = &mut *expr.args else { return Ok(()) };
            if value.as_const().is_some_and(|it| it.heap_bytes() <= size_of::<Expr>()) {
                body.substitute(&mut |read| (read == slot).then(|| value.clone()));
                *expr = body.take();
                return fold(work, expr);
            }
            fold(work, body)
        }
        _ => {
            expr.args.iter_mut().try_for_each(|arg| fold(work, arg))?;
            match evaluate(work, expr)? {
                Some(value) => {
                    if matches!(expr.op, Op::Array) {
                        work.charge.shrink(size_of_val(&*expr.args).min(work.spent()));
                    }
                    (expr.op, expr.args) = (Op::Const(value), Box::default());
                }
                None => simplify(expr),
            }
            Ok(())
        }
    }
}

fn datum(expr: &Expr) -> Datum<'_> {
    expr.as_const().map_or(Datum::Null, Value::datum)
}

/// The value of a node whose arguments are folded, if it has only one.
#[inline(never)]
fn evaluate(work: &mut Workspace<'_>, expr: &Expr) -> Result<Option<Value>> {
    let args = &*expr.args;
    if matches!(expr.op, Op::Call(function, _) if function.strict) && args.iter().any(Expr::is_null)
    {
        return Ok(Some(Value::Null));
    }
    if args.iter().any(|arg| arg.as_const().is_none())
        || expr.own_volatility() != Volatility::Immutable
    {
        return Ok(None);
    }
    let arena = Arena::new(work.planner.account);
    let call = Call { result: expr.ty, ..Call::new(&arena, work.planner.schema.context()) };
    let value = match (&expr.op, expr.ty.element()) {
        (Op::Call(function, _), _) => {
            let types: Vec<_> = args.iter().map(|arg| arg.ty).collect();
            let values: Vec<_> = args.iter().map(datum).collect();
            let arg_types = arena.copy_slice(&types)?;
            let value = function.call(&Call { arg_types, ..call }, &values)?;
            // Keeping it would take a second copy, and for as long as the plan lives.
            if value.bytes().len()
                > MAX_FOLDED.max(values.iter().map(|arg| arg.bytes().len()).sum())
            {
                return Ok(None);
            }
            value
        }
        (Op::Relabel(_), _) => datum(&args[0]),
        (Op::Not, _) => datum(&args[0]).non_null().map(|it| !it.is_true()).into(),
        (Op::Is(test), _) => test.holds(datum(&args[0])).into(),
        (Op::Array, Some(element)) if args.iter().all(|arg| !arg.ty.is_array()) => {
            array::build(&arena, element, args.iter().map(datum))?
        }
        _ => return Ok(None),
    };
    work.spend(value.bytes().len())?;
    Ok(Some(value.to_value()))
}

impl Test {
    fn holds(self, value: Datum<'_>) -> bool {
        match self {
            Self::Null => value.is_null(),
            Self::NotNull => !value.is_null(),
            Self::True => value == Datum::TRUE,
            Self::NotTrue => value != Datum::TRUE,
            Self::False => value == Datum::FALSE,
            Self::NotFalse => value != Datum::FALSE,
        }
    }
}

/// Gives equivalent conditions one form, so that they can be matched with an index's.
#[inline(never)]
fn simplify(expr: &mut Expr) {
    if let Some((Comparison::Eq, left, right)) = expr.as_comparison()
        && let (Type::BOOL, Some(&Value::Int(truth))) = (left.ty, right.as_const())
    {
        let operand = expr.args[0].take();
        *expr = if truth == 1 { operand } else { operand.negated() };
    }
    if let (Op::Not, [inner]) = (&expr.op, &mut *expr.args) {
        *expr = match inner.op {
            Op::Not => inner.args[0].take(),
            Op::Is(Test::Null) => inner.args[0].take().is(Test::NotNull),
            Op::Is(Test::NotNull) => inner.args[0].take().is(Test::Null),
            _ => return,
        };
    }
}

/// AND or OR, which a term with the value `decisive` settles.
fn connective(work: &mut Workspace<'_>, expr: &mut Expr, decisive: bool) -> Result<()> {
    let mut kept = Vec::new();
    for mut term in std::mem::take(&mut expr.args) {
        fold(work, &mut term)?;
        match term.op {
            Op::Const(Value::Int(value)) if (value == 1) == decisive => {
                *expr = term;
                return Ok(());
            }
            Op::Const(Value::Int(_)) => {}
            Op::And if !decisive => kept.extend(term.args),
            Op::Or if decisive => kept.extend(term.args),
            _ => kept.push(term),
        }
    }
    *expr = if decisive { Expr::or(kept) } else { Expr::and(kept) };
    Ok(())
}

fn case(work: &mut Workspace<'_>, expr: &mut Expr) -> Result<()> {
    let mut kept = Vec::new();
    let mut args = std::mem::take(&mut expr.args).into_iter();
    while let Some(mut condition) = args.next() {
        fold(work, &mut condition)?;
        let Some(mut result) = args.next() else {
            kept.push(condition);
            break;
        };
        if condition.as_const().is_some() && !condition.is_true() {
            continue;
        }
        fold(work, &mut result)?;
        if condition.is_true() {
            kept.push(result);
            break;
        }
        kept.extend([condition, result]);
    }
    keep(expr, kept);
    Ok(())
}

fn coalesce(work: &mut Workspace<'_>, expr: &mut Expr) -> Result<()> {
    let mut kept = Vec::new();
    for mut arg in std::mem::take(&mut expr.args) {
        fold(work, &mut arg)?;
        if !arg.is_null() {
            let last = arg.as_const().is_some();
            kept.push(arg);
            if last {
                break;
            }
        }
    }
    keep(expr, kept);
    Ok(())
}

/// Leaves a choice with these alternatives. A single one is no choice.
fn keep(expr: &mut Expr, mut alternatives: Vec<Expr>) {
    match alternatives.len() {
        0 | 1 => *expr = alternatives.pop().unwrap_or_else(|| Expr::null(expr.ty)),
        _ => expr.args = alternatives.into(),
    }
}
