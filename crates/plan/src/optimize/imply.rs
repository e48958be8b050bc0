//! Proving that one condition follows from others. "No" means only that no proof was found.

use plimsoll_types::{Comparison, Datum, array::Array, compare, key};

use crate::{Expr, Op, Test, walk::comparison};

/// Whether `needed` is true for every row for which all of `terms` are.
pub(crate) fn implies(terms: &[&Expr], needed: &Expr) -> bool {
    match needed.op {
        _ if needed.is_true() => true,
        Op::And => needed.args.iter().all(|part| implies(terms, part)),
        _ => terms.iter().any(|term| follows(term, needed)),
    }
}

fn follows(term: &Expr, needed: &Expr) -> bool {
    match (&term.op, &needed.op) {
        _ if term.same(needed) => true,
        (Op::Or, _) => term.args.iter().all(|way| implies(&way.terms(), needed)),
        (_, Op::Or) => needed.args.iter().any(|way| implies(&[term], way)),
        (Op::Call(function, _), Op::Is(Test::NotNull)) => {
            let operand = needed.args[0].unlabelled();
            function.strict && term.args.iter().any(|arg| arg.unlabelled().same(operand))
        }
        _ => bounds_follow(term, needed).unwrap_or(false),
    }
}

/// `operand comparison constant`, whichever way round it was written.
fn bound(expr: &Expr) -> Option<(&Expr, Comparison, &Expr)> {
    let (comparison, left, right) = expr.as_comparison()?;
    let found = match right.as_const() {
        Some(_) => (left.unlabelled(), comparison, right),
        None => (right.unlabelled(), comparison.commuted(), left),
    };
    key::comparable(left.ty, right.ty).then_some(found)
}

fn value(expr: &Expr) -> Option<Datum<'_>> {
    expr.as_const()?.datum().non_null()
}

fn bounds_follow(term: &Expr, needed: &Expr) -> Option<bool> {
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    let (operand, known, limit) = bound(term)?;
    let order = |other| compare(limit.ty, value(limit)?, other).ok();
    if let (Op::Quantified { function, all: false }, [left, list], Eq) =
        (&needed.op, &*needed.args, known)
    {
        let element = list.ty.element().filter(|&it| key::comparable(it, limit.ty))?;
        let list = Array::parse(element, value(list)?.bytes()).ok()?;
        let found = list
            .iter()
            .filter_map(Datum::non_null)
            .any(|it| order(it).is_some_and(|it| it.is_eq()));
        return Some(found && comparison(function) == Some(Eq) && left.unlabelled().same(operand));
    }
    let (other, wanted, edge) = bound(needed)?;
    if !operand.same(other) {
        return None;
    }
    let order = order(value(edge)?)?;
    Some(match (known, wanted) {
        (Eq, _) => wanted.holds(order),
        (Lt, Lt | Le | Ne) | (Le, Le) => order.is_le(),
        (Le, Lt | Ne) => order.is_lt(),
        (Gt, Gt | Ge | Ne) | (Ge, Ge) => order.is_ge(),
        (Ge, Gt | Ne) => order.is_gt(),
        _ => false,
    })
}
