//! Functions that no SQL can name, which the binder uses to take records apart.

use plimsoll_types::{Datum, Function, Type, record};

use crate::{Expr, Op, Spelling};

static FIELD: Function =
    Function::scalar("record_field", &[Type::RECORD, Type::INT4], Type::ANYELEMENT, |_, args| {
        let field = record::fields(args[0].bytes()).nth(args[1].int() as usize);
        Ok(field.map_or(Datum::Null, |field| field.value))
    });

/// One field of a record whose shape is known.
pub(super) fn field(record: Expr, index: usize, ty: Type) -> Expr {
    Expr::new(Op::Call(&FIELD, Spelling::Plain), [record, Expr::int4(index as i32)], ty)
}
