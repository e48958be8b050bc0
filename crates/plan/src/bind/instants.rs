//! Comparing dates and timestamps of different types, whose ranges differ.

use plimsoll_base::{Result, SqlState};
use plimsoll_types::{Call, Datum, Function, Type, cast};

use crate::{Expr, Op, Spelling};

static TO_TIMESTAMP: Function =
    Function::scalar("timestamp", &[Type::DATE], Type::TIMESTAMP, widen);
static TO_TIMESTAMPTZ: Function =
    Function::scalar("timestamptz", &[Type::ANY], Type::TIMESTAMPTZ, widen).stable();

/// A value that the type cannot hold becomes one between all that it can and its infinity.
fn widen<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match cast(call, call.arg_types[0], call.result, args[0]) {
        Err(error) if error.state == SqlState::DATETIME_FIELD_OVERFLOW => {
            Ok(Datum::Int(if args[0].int() > 0 { i64::MAX - 1 } else { i64::MIN + 1 }))
        }
        converted => converted,
    }
}

/// Makes the implicit conversion of a comparison's operand one that cannot fail.
pub(super) fn saturate(operand: &mut Expr) {
    if let (Op::Call(function, Spelling::ImplicitCast), [from]) = (&mut operand.op, &*operand.args)
    {
        match (from.ty, operand.ty) {
            (Type::DATE, Type::TIMESTAMP) => *function = &TO_TIMESTAMP,
            (Type::DATE | Type::TIMESTAMP, Type::TIMESTAMPTZ) => *function = &TO_TIMESTAMPTZ,
            _ => {}
        }
    }
}
