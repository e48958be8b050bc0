//! Reading and replacing parts of an array.

use std::iter::{once, repeat_n};

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;

use super::{Array, Dim, EMPTY, MAX_DIMS, build_shaped, subscript_error, too_many_elements};
use crate::point::coordinates;
use crate::{Datum, Type};

/// `value[subscripts]`, where `ty` is an array type, `point` or `jsonb`. NULL if any of them is, or if
/// there is no such element.
pub fn subscript<'a>(ty: Type, value: Datum<'a>, subscripts: &[Datum<'_>]) -> Result<Datum<'a>> {
    if value.is_null() || subscripts.contains(&Datum::Null) {
        return Ok(Datum::Null);
    } else if ty == Type::JSONB {
        return Ok(crate::json::subscript::get(value, subscripts));
    } else if subscripts.len() > MAX_DIMS {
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
    if ty == Type::JSONB {
        return crate::json::subscript::assign(arena, value, subscripts, new);
    }
    refuse_null(subscripts)?;
    if ty == Type::POINT {
        return assign_coordinate(arena, value, subscripts, new);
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

fn refuse_null(subscripts: &[Datum<'_>]) -> Result<()> {
    if subscripts.contains(&Datum::Null) {
        let message = "array subscript in assignment must not be null";
        return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
    }
    Ok(())
}

fn assign_coordinate<'a>(
    arena: &'a Arena,
    point: Datum<'_>,
    subscripts: &[Datum<'_>],
    new: Datum<'_>,
) -> Result<Datum<'a>> {
    let axis = match subscripts {
        _ if point.is_null() || new.is_null() => return point.copy_to(arena),
        [Datum::Int(axis @ 0..=1)] => *axis as usize,
        [_] => return Err(subscript_error("array subscript out of range")),
        _ => return Err(subscript_error("wrong number of array subscripts")),
    };
    let mut both = coordinates(point);
    both[axis] = new.float();
    Ok(Datum::Bytes(arena.copy_slice(both.map(f64::to_le_bytes).as_flattened())?))
}

/// `value` after `SET value[lower:upper]... = new`. The bounds come in pairs, and one that was left
/// out is `i32::MIN` or `i32::MAX`. An array of one dimension grows to reach them.
pub fn assign_slice<'a>(
    arena: &'a Arena,
    ty: Type,
    value: Datum<'_>,
    bounds: &[Datum<'_>],
    new: Datum<'_>,
) -> Result<Datum<'a>> {
    refuse_null(bounds)?;
    if new.is_null() {
        return value.copy_to(arena);
    }
    let element = element_of(ty)?;
    let (old, new) = (
        Array::parse(element, value.non_null().unwrap_or(EMPTY).bytes())?,
        Array::parse(element, new.bytes())?,
    );
    if !old.is_empty() && bounds.len() / 2 > old.dims().len() {
        return Err(subscript_error("wrong number of array subscripts"));
    }
    let mut part = Vec::new();
    for axis in 0..old.dims().len().max(bounds.len() / 2) {
        let given = |side: usize, open: i32| {
            bounds.get(2 * axis + side).map(|it| it.int()).filter(|&it| it != open.into())
        };
        let dim = old.dims().get(axis);
        let lower = given(0, i32::MIN).or(dim.map(|it| it.lower.into()));
        let (Some(lower), Some(upper)) = (lower, given(1, i32::MAX).or(dim.map(|it| it.upper())))
        else {
            return Err(subscript_error("array slice subscript must provide both boundaries").detail(
                "When assigning to a slice of an empty array value, slice boundaries must be fully specified.",
            ));
        };
        if lower > upper {
            return Err(subscript_error("upper bound cannot be less than lower bound"));
        }
        part.push(Dim {
            len: (upper - lower + 1).try_into().map_err(|_| too_many_elements())?,
            lower: lower as i32,
        });
    }
    let mut dims = if old.is_empty() { part.clone() } else { old.dims().to_vec() };
    if let ([whole], [part]) = (&mut dims[..], &part[..]) {
        let lower = whole.lower.min(part.lower);
        let len = whole.upper().max(part.upper()) - i64::from(lower) + 1;
        *whole = Dim { len: len.try_into().map_err(|_| too_many_elements())?, lower };
    }
    if dims
        .iter()
        .zip(&part)
        .any(|(whole, part)| part.lower < whole.lower || part.upper() > whole.upper())
    {
        return Err(subscript_error("array subscript out of range"));
    } else if new.len() < super::checked_count(&part)? {
        return Err(subscript_error("source array too small"));
    }
    let lies_in = |shape: &[Dim], mut position: usize| {
        !shape.is_empty()
            && dims.iter().zip(shape).rev().all(|(whole, dim)| {
                let subscript = i64::from(whole.lower) + (position % whole.len as usize) as i64;
                position /= whole.len as usize;
                (i64::from(dim.lower)..=dim.upper()).contains(&subscript)
            })
    };
    let values = (0..).scan((old.iter(), new.iter()), |(olds, news), position| {
        let kept = if lies_in(old.dims(), position) { olds.next() } else { None };
        Some(if lies_in(&part, position) { news.next() } else { kept }.into())
    });
    build_shaped(arena, element, &dims, values)
}

fn element_of(ty: Type) -> Result<Type> {
    ty.element()
        .ok_or_else(|| Error::unsupported(format_args!("slicing or assigning to part of a {ty}")))
}
