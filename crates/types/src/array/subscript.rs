//! Reading and replacing parts of an array.

use std::iter::{once, repeat_n};

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;

use super::{Array, Dim, EMPTY, MAX_DIMS, build_shaped, subscript_error, too_many_elements};
use crate::point::coordinates;
use crate::{Datum, Type};

/// `value[subscripts]`, where `ty` is an array type or `point`. NULL if any of them is, or if
/// there is no such element.
pub fn subscript<'a>(ty: Type, value: Datum<'a>, subscripts: &[Datum<'_>]) -> Result<Datum<'a>> {
    if value.is_null() || subscripts.len() > MAX_DIMS || subscripts.iter().any(|at| at.is_null()) {
        return Ok(Datum::Null);
    }
    let Some(element) = ty.element() else {
        return Ok(match subscripts {
            [Datum::Int(axis @ 0..=1)] => coordinates(value)[*axis as usize].into(),
            _ => Datum::Null,
        });
    };
    let at: [i64; MAX_DIMS] =
        std::array::from_fn(|axis| subscripts.get(axis).map_or(0, |at| at.int()));
    Ok(Array::parse(element, value.bytes())?.get(&at[..subscripts.len()]))
}

/// `value[lower:upper]...` for the array type `ty`. A bound that was left out is `None`.
pub fn slice<'a>(
    arena: &'a Arena,
    ty: Type,
    value: Datum<'_>,
    bounds: &[(Option<Datum<'_>>, Option<Datum<'_>>)],
) -> Result<Datum<'a>> {
    let any_null = bounds.iter().any(|&(low, high)| [low, high].contains(&Some(Datum::Null)));
    if value.is_null() || any_null {
        return Ok(Datum::Null);
    }
    let element = element_of(ty)?;
    let array = Array::parse(element, value.bytes())?;
    let dims = array.dims();
    if bounds.len() > dims.len() {
        return Ok(EMPTY);
    }
    let (mut kept, mut skipped) = ([Dim::default(); MAX_DIMS], [0; MAX_DIMS]);
    for (axis, dim) in dims.iter().enumerate() {
        let (low, high) = bounds.get(axis).copied().unwrap_or_default();
        let low = low.map_or(i64::MIN, Datum::int).max(dim.lower.into());
        let high = high.map_or(i64::MAX, Datum::int).min(dim.upper());
        if low > high {
            return Ok(EMPTY);
        }
        kept[axis] = Dim::counted((high - low + 1) as usize);
        skipped[axis] = (low - i64::from(dim.lower)) as usize;
    }
    let inside = |mut position: usize| {
        (0..dims.len()).rev().all(|axis| {
            let index = position % dims[axis].len as usize;
            position /= dims[axis].len as usize;
            (skipped[axis]..skipped[axis] + kept[axis].len as usize).contains(&index)
        })
    };
    let values = array.iter().enumerate().filter(|&(at, _)| inside(at)).map(|(_, value)| value);
    build_shaped(arena, element, &kept[..dims.len()], values)
}

/// `value` after `SET value[subscripts] = new`. An array of one dimension grows to reach it.
pub fn assign<'a>(
    arena: &'a Arena,
    ty: Type,
    value: Datum<'_>,
    subscripts: &[Datum<'_>],
    new: Datum<'_>,
) -> Result<Datum<'a>> {
    if subscripts.iter().any(|at| at.is_null()) {
        let message = "array subscript in assignment must not be null";
        return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
    }
    let element = element_of(ty)?;
    let at: Vec<i64> = subscripts.iter().map(|at| at.int()).collect();
    let array = Array::parse(element, value.non_null().unwrap_or(EMPTY).bytes())?;
    if array.is_empty() {
        let dims: Vec<Dim> = at.iter().map(|&lower| Dim { len: 1, lower: lower as i32 }).collect();
        return build_shaped(arena, element, &dims, once(new));
    }
    if at.len() != array.dims().len() {
        return Err(subscript_error("wrong number of array subscripts"));
    }
    let (mut dims, mut before) = (array.dims().to_vec(), 0);
    if let ([dim], &[at]) = (&mut dims[..], &at[..]) {
        let lower = at.min(dim.lower.into());
        before = (i64::from(dim.lower) - lower) as usize;
        let len = (dim.upper().max(at) - lower + 1).try_into().map_err(|_| too_many_elements())?;
        *dim = Dim { len, lower: lower as i32 };
    }
    let mut shape = array;
    shape.dims[..dims.len()].copy_from_slice(&dims);
    let target =
        shape.position(&at).ok_or_else(|| subscript_error("array subscript out of range"))?;
    let padded =
        repeat_n(Datum::Null, before).chain(array.iter()).chain(std::iter::repeat(Datum::Null));
    let values =
        padded.enumerate().map(|(position, old)| if position == target { new } else { old });
    build_shaped(arena, element, &dims, values)
}

fn element_of(ty: Type) -> Result<Type> {
    ty.element()
        .ok_or_else(|| Error::unsupported(format_args!("slicing or assigning to part of a {ty}")))
}
