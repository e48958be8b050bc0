//! Conditions that fix how a text begins, as ranges of an index: `LIKE 'abc%'` and `starts_with`.

use plimsoll_base::Result;
use plimsoll_types::{Type, Value, resolve_operator};

use crate::{Expr, KeyBound, KeyRange, Op, Spelling, workspace::Workspace};

/// The text and the pattern of such a condition, and whether the pattern has wildcards.
pub(super) fn operands(condition: &Expr) -> Option<(&Expr, &Expr, bool)> {
    let (Op::Call(function, _), [text, pattern]) = (&condition.op, &*condition.args) else {
        return None;
    };
    // A key of `char(n)` has lost the trailing blanks that a pattern can match.
    let is_text = matches!(text.unlabelled().ty, Type::TEXT | Type::VARCHAR | Type::NAME);
    (is_text && matches!(function.name, "~~" | "^@" | "starts_with"))
        .then(|| (text, pattern, function.name == "~~"))
}

/// What every text that passes `condition` begins with, if that is anything.
pub(super) fn beginning(condition: &Expr) -> Option<String> {
    let (_, pattern, has_wildcards) = operands(condition)?;
    let (mut rest, mut fixed) =
        (pattern.as_const()?.datum().non_null()?.str().chars(), String::new());
    while let Some(next) = rest.next() {
        fixed.push(match next {
            '%' | '_' if has_wildcards => break,
            '\\' if has_wildcards => rest.next()?,
            plain => plain,
        });
    }
    (!fixed.is_empty()).then_some(fixed)
}

/// The least text above all that begin with `text`.
fn successor(mut text: String) -> Option<String> {
    loop {
        if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
            text.push(next);
            return Some(text);
        }
    }
}

/// The range that holds whatever passes `condition`, which must still be tested. Adds the range's
/// own conditions to `used`.
pub(super) fn range(
    work: &mut Workspace<'_>,
    condition: &Expr,
    used: &mut Vec<Expr>,
) -> Result<KeyRange> {
    let (low, text) = (beginning(condition), &condition.args[0]);
    let high = low.clone().and_then(successor);
    let mut bound = |operator, limit: String| -> Result<KeyBound> {
        let function = resolve_operator(operator, &[Type::TEXT; 2])?.function;
        let value = work.copy(&Expr::constant(Value::text(limit), Type::TEXT))?;
        let args = [work.copy(text)?, work.copy(&value)?];
        used.push(Expr::new(Op::Call(function, Spelling::Plain), args, Type::BOOL));
        Ok(KeyBound { value, inclusive: operator == ">=" })
    };
    Ok(KeyRange {
        lower: low.map(|low| bound(">=", low)).transpose()?,
        upper: high.map(|high| bound("<", high)).transpose()?,
    })
}
