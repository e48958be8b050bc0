//! Functions that no SQL can name, which the binder uses to read and write parts of values.

use plimsoll_types::{Datum, Function, Type, array, record};

use crate::{Expr, Op, Spelling};

static FIELD: Function =
    Function::scalar("record_field", &[Type::RECORD, Type::INT4], Type::ANYELEMENT, |_, args| {
        let field = record::fields(args[0].bytes()).nth(args[1].int() as usize);
        Ok(field.map_or(Datum::Null, |field| field.value))
    });

/// The array, the new element, then the subscripts.
static SET_ELEMENT: Function =
    Function::scalar("array_set", &[Type::ANY], Type::ANYARRAY, |call, args| {
        array::assign(call.arena, call.result, args[0], &args[2..], args[1])
    })
    .variadic()
    .lenient();

/// `array` with one element replaced.
pub(super) fn with_element(array: Expr, subscripts: Vec<Expr>, element: Expr) -> Expr {
    let (ty, typmod) = (array.ty, array.typmod);
    let args: Vec<_> = [array, element].into_iter().chain(subscripts).collect();
    Expr::new(Op::Call(&SET_ELEMENT, Spelling::Plain), args, ty).with_typmod(typmod)
}

/// One field of a record whose shape is known.
pub(super) fn field(record: Expr, index: usize, ty: Type) -> Expr {
    Expr::new(Op::Call(&FIELD, Spelling::Plain), [record, Expr::int4(index as i32)], ty)
}
