//! The functions and operators that run a `jsonpath`.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::ChargedVec;

use super::series::Collected;
use super::{rows, scalar};
use crate::json::{Node, Tag, build};
use crate::jsonpath::Path;
use crate::jsonpath::run::{Run, is_suppressible};
use crate::{Call, Datum, Function, RowSource, Type, Volatility};

macro_rules! family {
    ($($suffix:literal $zoned:literal $volatility:ident),*) => {
        &[$({
            const fn shaped(function: Function) -> Function {
                Function { volatility: Volatility::$volatility, ..function.optional(2) }
            }
            [
                shaped(scalar!(concat!("jsonb_path_exists", $suffix), (JSONB, JSONPATH, JSONB, BOOL) -> BOOL, |call, args| exists(call, args, $zoned, is_silent(args)))),
                shaped(scalar!(concat!("jsonb_path_match", $suffix), (JSONB, JSONPATH, JSONB, BOOL) -> BOOL, |call, args| matches(call, args, $zoned, is_silent(args)))),
                shaped(rows!(concat!("jsonb_path_query", $suffix), (JSONB, JSONPATH, JSONB, BOOL) -> JSONB, |call, args| query(call, args, $zoned))),
                shaped(scalar!(concat!("jsonb_path_query_array", $suffix), (JSONB, JSONPATH, JSONB, BOOL) -> JSONB, |call, args| wrap(call, &find(call, args, $zoned, is_silent(args))?))),
                shaped(scalar!(concat!("jsonb_path_query_first", $suffix), (JSONB, JSONPATH, JSONB, BOOL) -> JSONB, |call, args| first(call, args, $zoned))),
            ]
        }),*]
    };
}

pub(super) static FUNCTIONS: &[[Function; 5]] = family!("" false Immutable, "_tz" true Stable);

pub(super) static OPERATORS: &[Function] = &[
    scalar!("@?"(JSONB, JSONPATH) -> BOOL, |call, args| exists(call, args, false, true)),
    scalar!("@@"(JSONB, JSONPATH) -> BOOL, |call, args| matches(call, args, false, true)),
];

fn is_silent(args: &[Datum<'_>]) -> bool {
    args.get(3) == Some(&Datum::TRUE)
}

/// Runs `args[1]` on `args[0]`, with any variables in `args[2]`. With `silent`, an error about the
/// data only ends the search.
pub(crate) fn find<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    zoned: bool,
    silent: bool,
) -> Result<ChargedVec<Node<'a>>> {
    let (path, mut found) = (Path::of(call, args[1])?, ChargedVec::new(call.account()));
    let run = Run::new(call, &path, args[0], args.get(2).copied(), zoned)?;
    match run.each(&mut |item| found.push(item.node(call)?).map(|()| true)) {
        Err(error) if !(silent && is_suppressible(&error)) => Err(error),
        _ => Ok(found),
    }
}

pub(crate) fn exists<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    zoned: bool,
    silent: bool,
) -> Result<Datum<'a>> {
    let path = Path::of(call, args[1])?;
    match Run::new(call, &path, args[0], args.get(2).copied(), zoned)?.finds_any() {
        Err(error) if silent && is_suppressible(&error) => Ok(Datum::Null),
        found => found.map(Datum::from),
    }
}

fn matches<'a>(
    call: &Call<'a>,
    args: &[Datum<'a>],
    zoned: bool,
    silent: bool,
) -> Result<Datum<'a>> {
    match find(call, args, zoned, silent)?[..] {
        [only] if matches!(only.tag(), Tag::True | Tag::False) => {
            Ok((only.tag() == Tag::True).into())
        }
        [only] if only.tag() == Tag::Null => Ok(Datum::Null),
        _ if silent => Ok(Datum::Null),
        _ => Err(Error::new(
            SqlState::SINGLETON_SQL_JSON_ITEM_REQUIRED,
            "single boolean result is expected",
        )),
    }
}

fn query<'a>(call: &Call<'a>, args: &[Datum<'a>], zoned: bool) -> Result<Box<dyn RowSource>> {
    let mut rows = Collected::new(call, Type::JSONB);
    find(call, args, zoned, is_silent(args))?
        .iter()
        .try_for_each(|node| rows.push(Datum::Bytes(node.0)))?;
    rows.into_rows()
}

fn first<'a>(call: &Call<'a>, args: &[Datum<'a>], zoned: bool) -> Result<Datum<'a>> {
    Ok(find(call, args, zoned, is_silent(args))?.first().map(|node| Datum::Bytes(node.0)).into())
}

/// An array of `nodes`.
pub(crate) fn wrap<'a>(call: &Call<'a>, nodes: &[Node<'_>]) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    build(Tag::Array, &mut out, |out| {
        nodes.iter().try_for_each(|node| out.extend_from_slice(node.0))
    })?;
    call.bytes(&out)
}
