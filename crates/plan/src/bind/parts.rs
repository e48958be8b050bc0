//! Subscripts: reading and writing parts of arrays, `jsonb`, points and names.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast;
use plimsoll_types::{Coercion, Function, Type, Typmod, array, array::MAX_DIMS};

use super::coerce::{array_of, converts};
use super::form::hole;
use super::{Binder, fail, located, not_allowed};
use crate::{Expr, Op, Spelling};

/// The whole, the new element, then the subscripts.
static SET_ELEMENT: Function =
    Function::scalar("array_set", &[Type::ANY], Type::ANYARRAY, |call, args| {
        array::assign(call.arena, call.result, args[0], &args[2..], args[1])
    })
    .variadic()
    .lenient();

/// The array, the new elements, then the bounds in pairs.
static SET_SLICE: Function =
    Function::scalar("array_set_slice", &[Type::ANY], Type::ANYARRAY, |call, args| {
        array::assign_slice(call.arena, call.result, args[0], &args[2..], args[1])
    })
    .variadic()
    .lenient();

/// `name[index]`: a byte of it, from 0. A name is padded with zeros to its type's length.
static NAME_BYTE: Function =
    Function::scalar("name_byte", &[Type::NAME, Type::INT4], Type::CHAR, |_, args| {
        let at = (0..Type::NAME.length().into()).contains(&args[1].int()).then(|| args[1].int());
        Ok(at.map(|at| args[0].bytes().get(at as usize).copied().unwrap_or(0)).into())
    });

/// What a run of brackets picks out.
struct Part {
    is_slice: bool,
    ty: Type,
    /// For a slice, its bounds in pairs.
    subscripts: Vec<Expr>,
}

impl Binder<'_> {
    pub(super) fn subscripted(&mut self, it: &ast::Subscripted<'_>) -> Result<Expr> {
        let whole = self.expr(&it.operand)?;
        if let (Type::NAME, [ast::Subscript::Index(index)]) = (whole.ty, it.subscripts) {
            let args = vec![whole, self.subscript(index)?];
            return self.form(&NAME_BYTE, args, format!("({})[{}]", hole(0), hole(1)), Type::CHAR);
        }
        let Part { is_slice, ty, subscripts } =
            self.part(whole.ty, it.subscripts, whole.start())?;
        let (op, typmod) = (if is_slice { Op::Slice } else { Op::Subscript }, whole.typmod);
        Ok(Expr::new(op, [whole].into_iter().chain(subscripts).collect::<Vec<_>>(), ty)
            .with_typmod(typmod))
    }

    /// The value that `SET column[subscripts] = value` or `SET column.field = value` leaves.
    pub(super) fn set_element(
        &mut self,
        whole: Expr,
        target: &ast::TargetColumn<'_>,
        value: Option<Expr>,
    ) -> Result<Expr> {
        let (name, at) = (target.name.text, target.name.pos);
        self.count_range_items(1)?;
        let what = if target.field.is_some() { "a subfield" } else { "an array element" };
        let value =
            value.ok_or_else(|| not_allowed(format!("cannot set {what} to DEFAULT"), at))?;
        match (target.field, target.subscripts) {
            (Some(field), []) => return self.set_field(whole, &target.name, field, value),
            (Some(_), _) => {
                return Err(
                    Error::unsupported("assigning through both a field and a subscript").at(at)
                );
            }
            (None, _) => {}
        }
        let Part { is_slice, ty: wanted, subscripts } =
            self.part(whole.ty, target.subscripts, at)?;
        let (ty, typmod) = (whole.ty, whole.typmod);
        let value = self.assign_or(value, wanted, typmod, |found| {
            let message = format!("subscripted assignment to \"{name}\" requires type {wanted} but expression is of type {found}");
            fail(SqlState::DATATYPE_MISMATCH, message, at).hint("You will need to rewrite or cast the expression.")
        })?;
        let function = if is_slice { &SET_SLICE } else { &SET_ELEMENT };
        let args: Vec<_> = [whole, value].into_iter().chain(subscripts).collect();
        Ok(Expr::new(Op::Call(function, Spelling::Plain), args, ty).with_typmod(typmod))
    }

    fn part(&mut self, whole: Type, written: &[ast::Subscript<'_>], at: u32) -> Result<Part> {
        let is_slice = written.iter().any(|it| matches!(it, ast::Subscript::Slice(..)));
        let element = match whole {
            Type::JSONB => {
                let subscripts =
                    written.iter().map(|it| self.json_subscript(it, at)).collect::<Result<_>>()?;
                return Ok(Part { is_slice, ty: whole, subscripts });
            }
            Type::POINT if is_slice => {
                return Err(not_allowed(
                    "slices of fixed-length arrays not implemented",
                    crate::walk::NOWHERE,
                ));
            }
            Type::POINT => Type::FLOAT8,
            _ => whole.element().ok_or_else(|| {
                let message = format!(
                    "cannot subscript type {whole} because it does not support subscripting"
                );
                fail(SqlState::DATATYPE_MISMATCH, message, at)
            })?,
        };
        if written.len() > MAX_DIMS {
            let message = format!(
                "number of array dimensions ({}) exceeds the maximum allowed ({MAX_DIMS})",
                written.len()
            );
            return Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let mut subscripts = Vec::new();
        for subscript in written {
            match *subscript {
                ast::Subscript::Index(index) => {
                    subscripts.extend(is_slice.then(|| Expr::int4(1)));
                    subscripts.push(self.subscript(index)?);
                }
                ast::Subscript::Slice(lower, upper) => {
                    for (bound, open) in [(lower, i32::MIN), (upper, i32::MAX)] {
                        subscripts
                            .push(bound.map_or(Ok(Expr::int4(open)), |it| self.subscript(it))?);
                    }
                }
            }
        }
        Ok(Part {
            is_slice,
            ty: if is_slice { array_of(element, at)? } else { element },
            subscripts,
        })
    }

    fn subscript(&mut self, index: &ast::Expr<'_>) -> Result<Expr> {
        let index = self.expr(index)?;
        let at = index.start();
        self.assign_or(index, Type::INT4, Typmod::NONE, |_| {
            fail(SqlState::DATATYPE_MISMATCH, "array subscript must have type integer", at)
        })
    }

    fn json_subscript(&mut self, subscript: &ast::Subscript<'_>, at: u32) -> Result<Expr> {
        let step = match *subscript {
            ast::Subscript::Index(step) => self.expr(step)?,
            ast::Subscript::Slice(lower, upper) => {
                let error = Error::new(
                    SqlState::DATATYPE_MISMATCH,
                    "jsonb subscript does not support slices",
                );
                return Err(located(error, upper.or(lower).map_or(at, super::start_of)));
            }
        };
        match [Type::TEXT, Type::INT4]
            .into_iter()
            .find(|&ty| converts(step.ty, ty, Coercion::Implicit))
        {
            Some(ty) => self.implicit(step, ty),
            None => Err(fail(
                SqlState::DATATYPE_MISMATCH,
                format!("subscript type {} is not supported", step.ty),
                step.start(),
            )
            .hint("jsonb subscript must be coercible to either integer or text.")),
        }
    }
}
