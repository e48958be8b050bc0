//! Building and reading `json` and `jsonb`, which share their bodies.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::series::Collected;
use super::{aggregate, rows, scalar};
use crate::array::{Array, subscript_error};
use crate::errors::invalid_parameter;
use crate::json::convert::{write_key, write_value};
use crate::json::{Json, Tag, parse, write};
use crate::{AggState, Call, Datum, Function, RowSource, Type};

macro_rules! both {
    ($($ty:ident $prefix:literal),*) => {
        &[$({
            [
                scalar!("->"($ty, TEXT) -> $ty, get),
                scalar!("->"($ty, INT4) -> $ty, get),
                scalar!("->>"($ty, TEXT) -> TEXT, get),
                scalar!("->>"($ty, INT4) -> TEXT, get),
                scalar!("#>"($ty, TEXT_ARRAY) -> $ty, get_path),
                scalar!("#>>"($ty, TEXT_ARRAY) -> TEXT, get_path),
                scalar!(concat!($prefix, "_extract_path"), ($ty, TEXT) -> $ty,
                    extract_path).variadic(),
                scalar!(concat!($prefix, "_extract_path_text"), ($ty, TEXT) -> TEXT,
                    extract_path).variadic(),
                scalar!(concat!($prefix, "_typeof"), ($ty) -> TEXT,
                    |call, args| Ok(first(call, args).tag().name().into())),
                scalar!(concat!($prefix, "_array_length"), ($ty) -> INT4, array_length),
                scalar!(concat!($prefix, "_strip_nulls"), ($ty, BOOL) -> $ty,
                    strip_nulls).optional(1),
                rows!(concat!($prefix, "_object_keys"), ($ty) -> TEXT, object_keys),
                rows!(concat!($prefix, "_each"), ($ty) -> RECORD,
                    |call, args| each(call, args, false))
                    .columns(&[("key", Type::TEXT), ("value", Type::$ty)]),
                rows!(concat!($prefix, "_each_text"), ($ty) -> RECORD,
                    |call, args| each(call, args, true))
                    .columns(&[("key", Type::TEXT), ("value", Type::TEXT)]),
                rows!(concat!($prefix, "_array_elements"), ($ty) -> $ty,
                    elements).columns(&[("value", Type::$ty)]),
                rows!(concat!($prefix, "_array_elements_text"), ($ty) -> TEXT,
                    elements).columns(&[("value", Type::TEXT)]),
                scalar!(concat!("to_", $prefix), (ANYELEMENT) -> $ty, convert).stable(),
                scalar!(concat!($prefix, "_build_array"), (ANY) -> $ty,
                    build_array).variadic().optional(1).lenient().stable(),
                scalar!(concat!($prefix, "_build_object"), (ANY) -> $ty,
                    build_object).variadic().optional(1).lenient().stable(),
                scalar!(concat!($prefix, "_object"), (TEXT_ARRAY, TEXT_ARRAY) -> $ty,
                    from_arrays).optional(1),
                aggregate!(concat!($prefix, "_agg"), (ANYELEMENT) -> $ty,
                    add_element, |call, state| enclosed(call, state, "[", "]")).lenient().stable(),
                aggregate!(concat!($prefix, "_object_agg"), (ANY, ANY) -> $ty,
                    add_member, |call, state| enclosed(call, state, "{ ", " }"))
                    .lenient()
                    .stable(),
            aggregate!(concat!($prefix, "_agg_strict"), (ANYELEMENT) -> $ty, add_unless_null, |call, state| enclosed(call, state, "[", "]")).lenient().stable(),
            aggregate!(concat!($prefix, "_object_agg_strict"), (ANY, ANY) -> $ty, add_unless_null, |call, state| enclosed(call, state, "{ ", " }")).lenient().stable(),
            aggregate!(concat!($prefix, "_object_agg_unique"), (ANY, ANY) -> $ty, add_member, |call, state| with_unique_keys(call, state, false)).lenient().stable(),
            aggregate!(concat!($prefix, "_object_agg_unique_strict"), (ANY, ANY) -> $ty, add_member, |call, state| with_unique_keys(call, state, true)).lenient().stable(),
            scalar!(concat!($prefix, "_object_field"), ($ty, TEXT) -> $ty, get),
            scalar!(concat!($prefix, "_object_field_text"), ($ty, TEXT) -> TEXT, get),
            scalar!(concat!($prefix, "_array_element"), ($ty, INT4) -> $ty, get),
            scalar!(concat!($prefix, "_array_element_text"), ($ty, INT4) -> TEXT, get),
            ]
        }),*]
    };
}

pub(super) static BOTH: &[[Function; 30]] = both!(JSON "json", JSONB "jsonb");

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("row_to_json"(RECORD, BOOL) -> JSON, convert).optional(1).stable(),
    scalar!("array_to_json"(ANYARRAY, BOOL) -> JSON, convert).optional(1).stable(),
];

fn first<'a>(call: &Call<'_>, args: &[Datum<'a>]) -> Json<'a> {
    Json::new(call.arg_types[0], args[0])
}

/// A part of a value, as text if that is the result's type.
fn part<'a>(call: &Call<'a>, found: Option<Json<'a>>) -> Result<Datum<'a>> {
    match found {
        Some(found) if call.result == Type::TEXT => found.to_text(call),
        _ => Ok(found.map(Json::datum).into()),
    }
}

/// JSON text as the result's type.
fn finish<'a>(call: &Call<'a>, text: &[u8]) -> Result<Datum<'a>> {
    if call.result == Type::JSONB {
        parse::to_binary(call, Datum::Bytes(text).str())
    } else {
        call.bytes(text)
    }
}

fn get<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let found = match (first(call, args), args[1]) {
        // PostgreSQL keeps a `jsonb` scalar as an array of one, and here that shows.
        (json @ Json::Binary(_), Datum::Int(-1 | 0)) if json.tag().is_scalar() => Some(json),
        (json, Datum::Int(index)) => json.element(index),
        (json, key) => json.member(call, key.bytes())?,
    };
    part(call, found)
}

pub(super) fn path_index(step: Datum<'_>) -> Option<i64> {
    step.str().trim_start().parse::<i32>().ok().map(i64::from)
}

fn follow<'a>(
    call: &Call<'a>,
    mut json: Json<'a>,
    path: impl Iterator<Item = Datum<'a>>,
) -> Result<Datum<'a>> {
    for step in path {
        let next = match json.tag() {
            _ if step.is_null() => None,
            Tag::Array => path_index(step).and_then(|index| json.element(index)),
            _ => json.member(call, step.bytes())?,
        };
        let Some(next) = next else { return Ok(Datum::Null) };
        json = next;
    }
    part(call, Some(json))
}

fn get_path<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    follow(call, first(call, args), Array::parse(Type::TEXT, args[1].bytes())?.iter())
}

fn extract_path<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    follow(call, first(call, args), args[1..].iter().copied())
}

fn array_length<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match first(call, args).tag() {
        Tag::Array => Ok(Datum::Int(first(call, args).children().count() as i64)),
        Tag::Object => Err(invalid_parameter("cannot get array length of a non-array")),
        _ => Err(invalid_parameter("cannot get array length of a scalar")),
    }
}

fn strip_nulls<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    fn strip<'a>(call: &Call<'a>, json: Json<'a>, in_arrays: bool, out: &mut Buffer) -> Result<()> {
        call.account().check_stack()?;
        let (brackets, strips) = match json.tag() {
            Tag::Array => (b"[]", in_arrays),
            Tag::Object => (b"{}", true),
            Tag::String => return write::string(json.to_text(call)?.bytes(), out),
            _ => return crate::output(call.context, call.result, json.datum(), out),
        };
        out.push(brackets[0])?;
        let (start, mut children) = (out.len(), json.children());
        while let Some(child) = children.next() {
            let member = if json.tag() == Tag::Object { children.next() } else { None };
            if strips && member.unwrap_or(child).tag() == Tag::Null {
                continue;
            } else if out.len() > start {
                out.push(b',')?;
            }
            strip(call, child, in_arrays, out)?;
            member.map_or(Ok(()), |value| {
                out.push(b':').and_then(|()| strip(call, value, in_arrays, out))
            })?;
        }
        out.push(brackets[1])
    }
    let mut out = call.buffer();
    strip(call, first(call, args), args.get(1) == Some(&Datum::TRUE), &mut out)?;
    finish(call, &out)
}

fn object_keys<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Box<dyn RowSource>> {
    let (json, mut keys) = (first(call, args), Collected::new(call, Type::TEXT));
    if json.tag() != Tag::Object {
        let what = if json.tag() == Tag::Array { "an array" } else { "a scalar" };
        return Err(invalid_parameter(format!(
            "cannot call {}_object_keys on {what}",
            call.arg_types[0]
        )));
    }
    json.children().step_by(2).try_for_each(|key| keys.push(key.to_text(call)?))?;
    keys.into_rows()
}

fn each<'a>(call: &Call<'a>, args: &[Datum<'a>], as_text: bool) -> Result<Box<dyn RowSource>> {
    let (json, mut columns) = (first(call, args), Collected::new(call, Type::TEXT));
    match (json.tag(), json) {
        (Tag::Object, _) => {}
        (_, Json::Binary(_)) => {
            return Err(invalid_parameter(format!(
                "cannot call jsonb_each{} on a non-object",
                if as_text { "_text" } else { "" }
            )));
        }
        (Tag::Array, _) => {
            return Err(invalid_parameter("cannot deconstruct an array as an object"));
        }
        _ => return Err(invalid_parameter("cannot deconstruct a scalar")),
    }
    for (index, child) in json.children().enumerate() {
        columns.push(if as_text || index % 2 == 0 {
            child.to_text(call)?
        } else {
            child.datum()
        })?;
    }
    columns.into_rows()
}

fn elements<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Box<dyn RowSource>> {
    let (json, mut values) = (first(call, args), Collected::new(call, Type::TEXT));
    let name =
        if call.result == Type::TEXT { "json_array_elements_text" } else { "json_array_elements" };
    let message = match (json.tag(), json) {
        (Tag::Array, _) => {
            json.children().try_for_each(|child| values.push(part(call, Some(child))?))?;
            return values.into_rows();
        }
        (Tag::Object, Json::Binary(_)) => "cannot extract elements from an object".into(),
        (_, Json::Binary(_)) => "cannot extract elements from a scalar".into(),
        (Tag::Object, _) => format!("cannot call {name} on a non-array"),
        _ => format!("cannot call {name} on a scalar"),
    };
    Err(invalid_parameter(message))
}

fn convert<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (comma, mut out) =
        (if args.get(1) == Some(&Datum::TRUE) { ",\n " } else { "," }, call.buffer());
    write_value(call.context, call.arg_types[0], args[0], comma.as_bytes(), &mut out)?;
    finish(call, &out)
}

/// Writes `items` between brackets, and returns that as the result's type.
fn list<'a, T>(
    call: &Call<'a>,
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(T, &mut Buffer) -> Result<()>,
) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    out.push(brackets[0])?;
    for (index, item) in items.enumerate() {
        out.extend_from_slice(if index > 0 { b", " } else { b"" })?;
        write(item, &mut out)?;
    }
    out.push(brackets[1])?;
    finish(call, &out)
}

fn write_member(
    call: &Call<'_>,
    types: &[Type],
    pair: &[Datum<'_>],
    out: &mut Buffer,
) -> Result<()> {
    if pair[0].is_null() {
        return Err(Error::new(
            SqlState::NULL_VALUE_NOT_ALLOWED,
            "null value not allowed for object key",
        ));
    }
    write_key(call.context, types[0], pair[0], out)?;
    out.extend_from_slice(b" : ")?;
    write_value(call.context, types[1], pair[1], b",", out)
}

fn build_array<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    list(call, b"[]", 0..args.len(), |at, out| {
        write_value(call.context, call.arg_types[at], args[at], b",", out)
    })
}

fn build_object<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args.len() % 2 == 1 {
        let hint = format!(
            "The arguments of {}_build_object() must consist of alternating keys and values.",
            call.result
        );
        return Err(invalid_parameter("argument list must have even number of elements").hint(hint));
    }
    list(call, b"{}", (0..args.len()).step_by(2), |at, out| match (args[at], call.result) {
        (Datum::Null, Type::JSONB) => {
            Err(invalid_parameter(format!("argument {}: key must not be null", at + 1)))
        }
        _ => write_member(call, &call.arg_types[at..], &args[at..], out),
    })
}

fn from_arrays<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (keys, values) = (
        Array::parse(Type::TEXT, args[0].bytes())?,
        Array::parse(Type::TEXT, args[args.len() - 1].bytes())?,
    );
    let interleaved = args.len() == 1;
    let problem = match (keys.dims(), interleaved) {
        ([dim], true) if dim.len % 2 == 1 => Some("array must have even number of elements"),
        ([_, columns], true) if columns.len != 2 => Some("array must have two columns"),
        ([_, _, _, ..], _) | ([_, _], false) => Some("wrong number of array subscripts"),
        (dims, _) if dims.len() != values.dims().len() => Some("wrong number of array subscripts"),
        _ => (keys.len() != values.len()).then_some("mismatched array dimensions"),
    };
    if let Some(problem) = problem {
        return Err(subscript_error(problem));
    }
    let pairs = keys
        .iter()
        .zip(values.iter().skip(interleaved.into()))
        .step_by(1 + usize::from(interleaved));
    list(call, b"{}", pairs, |(key, value), out| {
        write_member(call, &[Type::TEXT; 2], &[key, value], out)
    })
}

/// The state's text, ready for one more item.
fn next_item<'s>(
    call: &Call<'_>,
    state: &'s mut AggState,
    separator: &str,
) -> Result<&'s mut Buffer> {
    state.count += 1;
    let separator = if !state.bytes().is_empty() { separator } else { "" };
    state.buffer(call).extend_from_slice(separator.as_bytes())?;
    Ok(state.buffer(call))
}

fn add_element(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let ty = call.arg_types[0];
    let structured = (ty.is_array() || ty.is_record()) && !args[0].is_null();
    write_value(
        call.context,
        ty,
        args[0],
        b",",
        next_item(call, state, if structured { ", \n " } else { ", " })?,
    )
}

fn add_member(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    if args[0].is_null() && call.result == Type::JSONB {
        return Err(invalid_parameter("field name must not be null"));
    }
    write_member(call, call.arg_types, args, next_item(call, state, ", ")?)
}

fn enclosed<'a>(call: &Call<'a>, state: &AggState, open: &str, close: &str) -> Result<Datum<'a>> {
    state.finish(|| {
        let text = super::string::join(call, &[open.as_bytes(), state.bytes(), close.as_bytes()])?;
        if call.result == Type::JSONB { parse::to_binary(call, text.str()) } else { Ok(text) }
    })
}

fn add_unless_null(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    match args {
        [Datum::Null] | [Datum::Int(_) | Datum::Float(_) | Datum::Bytes(_), Datum::Null] => {
            state.count += 1;
            Ok(())
        }
        [_] => add_element(call, state, args),
        _ => add_member(call, state, args),
    }
}

/// The object, unless it has a key twice. A member that is left out for being null counts too.
fn with_unique_keys<'a>(call: &Call<'a>, state: &AggState, strict: bool) -> Result<Datum<'a>> {
    state.finish(|| {
        let all = Json::Text(super::string::join(call, &[b"{", state.bytes(), b"}"])?.bytes());
        crate::json::standard::check_keys(call, all, false)?;
        let (mut out, mut children) = (call.buffer(), all.children());
        out.extend_from_slice(b"{ ")?;
        while let Some((key, value)) = children.next().zip(children.next()) {
            if !(strict && value.tag() == Tag::Null) {
                let comma = if out.len() > 2 { ", " } else { "" };
                write!(out, "{comma}{} : {}", key.datum().str(), value.datum().str())?;
            }
        }
        out.extend_from_slice(b" }")?;
        finish(call, &out)
    })
}
