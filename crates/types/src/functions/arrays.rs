//! Functions and operators on arrays.

use std::iter::{once, repeat};

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::ChargedVec;

use super::series::{Collected, counting};
use super::{element_of, rows, scalar};
use crate::array::{self, Array, Dim, EMPTY, build_shaped, subscript_error};
use crate::compare::no_order;
use crate::key::{self, Order};
use crate::{Call, Datum, Function, RowSource, Type, compare};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("cardinality"(ANYARRAY) -> INT4, |call, args| Ok(Datum::Int(
        arg(call, args, 0)?.len() as i64
    ))),
    scalar!("array_ndims"(ANYARRAY) -> INT4, |call, args| {
        Ok(Some(arg(call, args, 0)?.dims().len() as i64).filter(|&rank| rank > 0).into())
    }),
    scalar!("array_length"(ANYARRAY, INT4) -> INT4, |call, args| Ok(dim(call, args)?
        .map(|dim| dim.len)
        .into())),
    scalar!("array_lower"(ANYARRAY, INT4) -> INT4, |call, args| Ok(dim(call, args)?
        .map(|dim| dim.lower)
        .into())),
    scalar!("array_upper"(ANYARRAY, INT4) -> INT4, |call, args| Ok(dim(call, args)?
        .map(Dim::upper)
        .into())),
    scalar!("array_dims"(ANYARRAY) -> TEXT, dims),
    scalar!("||"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLEARRAY) -> ANYCOMPATIBLEARRAY, concatenate)
        .lenient(),
    scalar!("array_cat"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLEARRAY) -> ANYCOMPATIBLEARRAY, concatenate)
        .lenient(),
    scalar!("||"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE) -> ANYCOMPATIBLEARRAY, extend::<0>).lenient(),
    scalar!("array_append"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE) -> ANYCOMPATIBLEARRAY, extend::<0>)
        .lenient(),
    scalar!("||"(ANYCOMPATIBLE, ANYCOMPATIBLEARRAY) -> ANYCOMPATIBLEARRAY, extend::<1>).lenient(),
    scalar!("array_prepend"(ANYCOMPATIBLE, ANYCOMPATIBLEARRAY) -> ANYCOMPATIBLEARRAY, extend::<1>)
        .lenient(),
    scalar!("@>"(ANYARRAY, ANYARRAY) -> BOOL, |call, args| Ok(
        (!any_found(call, args, 1, false)?).into()
    )),
    scalar!("<@"(ANYARRAY, ANYARRAY) -> BOOL, |call, args| Ok(
        (!any_found(call, args, 0, false)?).into()
    )),
    scalar!("&&"(ANYARRAY, ANYARRAY) -> BOOL, |call, args| Ok(
        any_found(call, args, 0, true)?.into()
    )),
    scalar!("array_position"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE, INT4) -> INT4, position)
        .optional(1)
        .lenient(),
    scalar!("array_positions"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE) -> INT4_ARRAY, positions)
        .lenient(),
    scalar!("array_remove"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE) -> ANYCOMPATIBLEARRAY, replace)
        .lenient(),
    scalar!(
        "array_replace"(ANYCOMPATIBLEARRAY, ANYCOMPATIBLE, ANYCOMPATIBLE) -> ANYCOMPATIBLEARRAY,
        replace
    )
    .lenient(),
    scalar!("array_fill"(ANYELEMENT, INT4_ARRAY, INT4_ARRAY) -> ANYARRAY, fill)
        .optional(1)
        .lenient(),
    scalar!("array_to_string"(ANYARRAY, TEXT) -> TEXT, to_string).stable(),
    scalar!("array_to_string"(ANYARRAY, TEXT, TEXT) -> TEXT, to_string).lenient().stable(),
    scalar!("trim_array"(ANYARRAY, INT4) -> ANYARRAY, trim),
    scalar!("array_reverse"(ANYARRAY) -> ANYARRAY, |call, args| reorder(call, args, None)),
    scalar!("array_sort"(ANYARRAY, BOOL, BOOL) -> ANYARRAY, |call, args| {
        let descending = args.get(1).is_some_and(|flag| flag.is_true());
        reorder(
            call,
            args,
            Some(Order {
                descending,
                nulls_first: args.get(2).map_or(descending, |flag| flag.is_true()),
            }),
        )
    })
    .optional(2),
    scalar!("width_bucket"(ANYCOMPATIBLE, ANYCOMPATIBLEARRAY) -> INT4, bucket),
    rows!("unnest"(ANYARRAY) -> ANYELEMENT, unnest),
    rows!("generate_subscripts"(ANYARRAY, INT4, BOOL) -> INT4, |call, args| match (
        dim(call, args)?,
        args.get(2)
    ) {
        (None, _) => counting(1, 0, 1),
        (Some(dim), Some(&Datum::TRUE)) => counting(dim.upper(), dim.lower.into(), -1),
        (Some(dim), _) => counting(dim.lower.into(), dim.upper(), 1),
    })
    .optional(1),
];

/// An argument that is an array. NULL reads as an empty one.
fn arg<'a>(call: &Call<'_>, args: &[Datum<'a>], at: usize) -> Result<Array<'a>> {
    Array::parse(element_of(call.arg_types[at]), args[at].non_null().unwrap_or(EMPTY).bytes())
}

fn dim(call: &Call<'_>, args: &[Datum<'_>]) -> Result<Option<Dim>> {
    Ok(arg(call, args, 0)?.dims().get((args[1].int() - 1) as usize).copied())
}

fn dims<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut text = call.buffer();
    array::io::write_dims(arg(call, args, 0)?.dims(), &mut text)?;
    if text.is_empty() { Ok(Datum::Null) } else { call.bytes(&text) }
}

/// The one dimension of an array that may be empty.
fn only_dim(array: &Array<'_>, otherwise: impl FnOnce() -> Error) -> Result<Dim> {
    match array.dims() {
        [] => Ok(Dim::counted(0)),
        [dim] => Ok(*dim),
        _ => Err(otherwise()),
    }
}

/// Adds an element at the end of the array that is argument 0, or the start of argument 1.
fn extend<'a, const AT: usize>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let array = arg(call, args, AT)?;
    let dim = only_dim(&array, || {
        Error::new(SqlState::DATA_EXCEPTION, "argument must be empty or one-dimensional array")
    })?;
    let values = once(args[0]).take(AT).chain(array.iter()).chain(once(args[1]));
    build_shaped(call.arena, element_of(call.result), &[Dim { len: dim.len + 1, ..dim }], values)
}

fn concatenate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (left, right) = (arg(call, args, 0)?, arg(call, args, 1)?);
    if right.is_empty() && !args[0].is_null() {
        return Ok(args[0]);
    } else if left.is_empty() {
        return Ok(args[1]);
    }
    let (a, b) = (left.dims(), right.dims());
    let (outer, inner) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let detail = match outer.len() - inner.len() {
        0 if outer[1..] != inner[1..] => {
            "Arrays with differing element dimensions are not compatible for concatenation.".into()
        }
        1 if outer[1..] != *inner => {
            "Arrays with differing dimensions are not compatible for concatenation.".into()
        }
        2.. => format!(
            "Arrays of {} and {} dimensions are not compatible for concatenation.",
            a.len(),
            b.len()
        ),
        gap => {
            let mut dims = outer.to_vec();
            dims[0].len += if gap == 0 { inner[0].len } else { 1 };
            return build_shaped(
                call.arena,
                element_of(call.result),
                &dims,
                left.iter().chain(right.iter()),
            );
        }
    };
    Err(subscript_error("cannot concatenate incompatible arrays").detail(detail))
}

/// The elements' type, which must have equality.
fn comparable_element(call: &Call<'_>) -> Result<Type> {
    let element = element_of(call.arg_types[0]);
    let message = || format!("could not identify an equality operator for type {element}");
    if element.has_equality() {
        Ok(element)
    } else {
        Err(Error::new(SqlState::UNDEFINED_FUNCTION, message()))
    }
}

/// Whether any element of argument `probes` is, or is not, among those of the other.
fn any_found(call: &Call<'_>, args: &[Datum<'_>], probes: usize, wanted: bool) -> Result<bool> {
    let (element, others) = (comparable_element(call)?, arg(call, args, 1 - probes)?);
    for probe in arg(call, args, probes)?.iter() {
        call.context.poll()?;
        let mut orderings = others.iter().map(|other| compare(element, probe, other));
        let found = !probe.is_null()
            && orderings
                .find(|order| !matches!(order, Ok(order) if order.is_ne()))
                .transpose()?
                .is_some();
        if found == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The subscripts of the elements that are not distinct from argument 1.
fn occurrences<'a>(
    call: &Call<'_>,
    args: &[Datum<'a>],
) -> Result<impl Iterator<Item = Result<i64>> + 'a> {
    let (array, element, wanted) = (arg(call, args, 0)?, comparable_element(call)?, args[1]);
    let dim = only_dim(&array, || {
        Error::unsupported("searching for elements in multidimensional arrays")
    })?;
    Ok(array.iter().zip(i64::from(dim.lower)..).filter_map(move |(value, subscript)| {
        compare(element, value, wanted).map(|order| order.is_eq().then_some(subscript)).transpose()
    }))
}

fn position<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args.get(2) == Some(&Datum::Null) && !arg(call, args, 0)?.is_empty() {
        return Err(Error::new(
            SqlState::NULL_VALUE_NOT_ALLOWED,
            "initial position must not be null",
        ));
    }
    let from = args.get(2).map_or(i64::MIN, |from| from.int());
    Ok(occurrences(call, args)?
        .find(|found| !matches!(found, Ok(at) if *at < from))
        .transpose()?
        .into())
}

fn positions<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut found = Collected::new(call, Type::INT4);
    occurrences(call, args)?.try_for_each(|at| found.push(at?.into()))?;
    if args[0].is_null() { Ok(Datum::Null) } else { found.into_array(call) }
}

/// Replaces each occurrence of argument 1 by argument 2, or without one removes it.
fn replace<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let array = arg(call, args, 0)?;
    if array.is_empty() {
        return Ok(args[0]);
    } else if args.len() == 2 {
        only_dim(&array, || Error::unsupported("removing elements from multidimensional arrays"))?;
    }
    let (element, mut dims, mut stored) =
        (comparable_element(call)?, array.dims().to_vec(), call.buffer());
    for value in array.iter() {
        match if compare(element, value, args[1])?.is_eq() { args.get(2) } else { Some(&value) } {
            Some(kept) => array::push_element(element.repr(), *kept, &mut stored)?,
            None => dims[0].len -= 1,
        }
    }
    array::from_stored(call.arena, &dims, &stored)
}

fn fill<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let null = |message| Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
    let wrong = |detail| Err(subscript_error("wrong number of array subscripts").detail(detail));
    if args[1..].contains(&Datum::Null) {
        return null("dimension array or low bound array cannot be null");
    }
    let (lens, last) = (arg(call, args, 1)?, arg(call, args, args.len() - 1)?);
    if lens.dims().len().max(last.dims().len()) > 1 {
        return wrong("Dimension array must be one dimensional.");
    } else if lens.iter().chain(last.iter()).any(Datum::is_null) {
        return null("dimension values cannot be null");
    } else if lens.len() != last.len() {
        return wrong("Low bound array has different size than dimensions array.");
    }
    let dim = |(len, lower): (Datum<'_>, Datum<'_>)| Dim {
        len: len.int() as i32,
        lower: if args.len() > 2 { lower.int() as i32 } else { 1 },
    };
    let dims: Vec<Dim> = lens.iter().zip(last.iter()).take(array::MAX_DIMS + 1).map(dim).collect();
    build_shaped(call.arena, call.arg_types[0], &dims, repeat(args[0]))
}

fn to_string<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[..2].contains(&Datum::Null) {
        return Ok(Datum::Null);
    }
    let (null, mut out) = (args.get(2).and_then(|null| null.non_null()), call.buffer());
    for (index, value) in
        arg(call, args, 0)?.iter().filter(|value| !value.is_null() || null.is_some()).enumerate()
    {
        out.extend_from_slice(if index > 0 { args[1].bytes() } else { b"" })?;
        match (value, null) {
            (Datum::Null, Some(null)) => out.extend_from_slice(null.bytes())?,
            _ => crate::output(call.context, element_of(call.arg_types[0]), value, &mut out)?,
        }
    }
    call.bytes(&out)
}

fn trim<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let first = arg(call, args, 0)?.dims().first().copied().unwrap_or_default();
    if !(0..=first.len.into()).contains(&args[1].int()) {
        return Err(subscript_error(format!(
            "number of elements to trim must be between 0 and {}",
            first.len
        )));
    }
    array::slice(
        call.arena,
        call.result,
        args[0],
        &[(None, Some((first.upper() - args[1].int()).into()))],
    )
}

/// Sorts the first dimension, or without an order reverses it.
fn reorder<'a>(call: &Call<'a>, args: &[Datum<'a>], order: Option<Order>) -> Result<Datum<'a>> {
    let (array, element) = (arg(call, args, 0)?, element_of(call.arg_types[0]));
    let Some(outer) = array.dims().first().filter(|dim| dim.len > 1) else { return Ok(args[0]) };
    if order.is_some() && !element.has_order() {
        return Err(no_order(element));
    }
    let each = array.len() / outer.len as usize;
    // Only the outermost NULLs can be asked to come first.
    let order =
        order.map(
            |order| if each > 1 { Order { nulls_first: order.descending, ..order } } else { order },
        );
    let (mut keys, mut items, mut elements) =
        (call.buffer(), ChargedVec::new(call.account()), array.iter());
    for _ in 0..outer.len {
        let (start, item) = (keys.len(), elements.clone().take(each));
        for value in elements.by_ref().take(each) {
            order.map_or(Ok(()), |order| key::encode(element, value, order, &mut keys))?;
        }
        items.push((start..keys.len(), item))?;
    }
    match order {
        Some(_) => items.sort_unstable_by_key(|(key, _)| (&keys[key.clone()], key.start)),
        None => items.reverse(),
    }
    build_shaped(call.arena, element, array.dims(), items.iter().flat_map(|(_, item)| item.clone()))
}

fn unnest(call: &Call<'_>, args: &[Datum<'_>]) -> Result<Box<dyn RowSource>> {
    let mut values = Collected::new(call, call.result);
    arg(call, args, 0)?.iter().try_for_each(|value| values.push(value))?;
    values.into_rows()
}

/// How many of the thresholds, which are sorted, are at most the value.
fn bucket<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let thresholds = arg(call, args, 1)?;
    let dim =
        only_dim(&thresholds, || subscript_error("thresholds must be one-dimensional array"))?;
    if thresholds.iter().any(Datum::is_null) {
        return Err(Error::new(
            SqlState::NULL_VALUE_NOT_ALLOWED,
            "thresholds array must not contain NULLs",
        ));
    }
    let (mut low, mut high) = (0, i64::from(dim.len));
    while low < high {
        let middle = (low + high) / 2;
        match compare(call.arg_types[0], args[0], thresholds.get(&[i64::from(dim.lower) + middle]))?
            .is_lt()
        {
            true => high = middle,
            false => low = middle + 1,
        }
    }
    Ok(low.into())
}
