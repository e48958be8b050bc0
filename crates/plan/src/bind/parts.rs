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

/// `name[index]`: a byte of it, from 0. A name is padded with zeros to its type's length.
pub(super) fn name_byte(name: Expr, index: Expr) -> Expr {
    static BYTE: Function =
        Function::scalar("name_byte", &[Type::NAME, Type::INT4], Type::CHAR, |_, args| {
            let at =
                (0..Type::NAME.length().into()).contains(&args[1].int()).then(|| args[1].int());
            Ok(at.map(|at| args[0].bytes().get(at as usize).copied().unwrap_or(0)).into())
        });
    Expr::new(Op::Call(&BYTE, Spelling::Plain), [name, index], Type::CHAR)
}
