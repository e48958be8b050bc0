//! What the standard's JSON syntax runs. The binder calls these as [forms](crate::forms): after the
//! arguments that were written come a word of [`option`]s, a modifier, and the text to print.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Buffer, ChargedVec};

use super::convert::{write_key, write_value};
use super::populate::to_value;
use super::{Json, Node, Tag, parse};
use crate::errors::clip;
use crate::functions::jsonpath::{exists, find, wrap};
use crate::jsonpath::run::is_suppressible;
use crate::{
    Attribute, Call, Datum, Function, ScalarFn, Type, Typmod, apply_typmod, cast, input, to_text,
};

/// The bits of a call's options.
pub mod option {
    pub const ABSENT_ON_NULL: i32 = 1;
    pub const UNIQUE_KEYS: i32 = 1 << 1;
    pub const WRAP_ALWAYS: i32 = 1 << 2;
    pub const WRAP_SEVERAL: i32 = 1 << 3;
    pub const OMIT_QUOTES: i32 = 1 << 4;
    pub const ERROR_ON_EMPTY: i32 = 1 << 5;
    pub const ERROR_ON_ERROR: i32 = 1 << 6;
    /// What IS JSON accepts.
    pub const SCALARS: i32 = 1 << 7;
    pub const ARRAYS: i32 = 1 << 8;
    pub const OBJECTS: i32 = 1 << 9;
}

const fn form(name: &'static str, body: ScalarFn) -> Function {
    Function::scalar(name, &[Type::ANY], Type::ANY, body).variadic().lenient()
}

/// Each form twice: immutable, and for values whose text depends on the session.
const fn both(name: &'static str, body: ScalarFn) -> [Function; 2] {
    [form(name, body), form(name, body).stable()]
}

/// Keys and values by turns.
pub static OBJECT: [Function; 2] = both("json_object", |call, args| construct(call, args, b"{}"));
pub static ARRAY: [Function; 2] = both("json_array", |call, args| construct(call, args, b"[]"));
pub static SCALAR: [Function; 2] = both("json_scalar", scalar);
/// `JSON(text)` and `JSON_SERIALIZE`.
pub static CONVERT: [Function; 2] = both("json", convert);
pub static IS_JSON: [Function; 2] = both("is_json", is_json);
/// The document, the path, the values passed, the values ON EMPTY and ON ERROR, and the names passed.
pub static EXISTS: [Function; 2] = both("json_exists", |call, args| search(call, args, test));
pub static VALUE: [Function; 2] = both("json_value", |call, args| search(call, args, value));
pub static QUERY: [Function; 2] = both("json_query", |call, args| search(call, args, query));

#[derive(Clone, Copy)]
struct Options {
    bits: i32,
    typmod: Typmod,
}

impl Options {
    fn split<'s, 'a>(args: &'s [Datum<'a>]) -> (&'s [Datum<'a>], Self) {
        let (written, hidden) = args.split_at(args.len() - 3);
        (written, Self { bits: hidden[0].int() as i32, typmod: Typmod(hidden[1].int() as i32) })
    }

    fn has(self, option: i32) -> bool {
        self.bits & option != 0
    }

    /// JSON text as the result's type.
    fn returning<'a>(self, call: &Call<'a>, text: Datum<'a>) -> Result<Datum<'a>> {
        match call.result {
            Type::JSON | Type::BYTEA => Ok(text),
            ty => input(call, ty, self.typmod, text.str()),
        }
    }
}

/// Fails if an object has a key twice; with `deep`, any object within it too.
pub(crate) fn check_keys<'a>(call: &Call<'a>, json: Json<'a>, deep: bool) -> Result<()> {
    call.account().check_stack()?;
    let mut keys = ChargedVec::new(call.account());
    for (index, child) in json.children().enumerate() {
        if json.tag() == Tag::Object && index % 2 == 0 {
            keys.push(child.to_text(call)?.bytes())?;
        } else if deep {
            check_keys(call, child, deep)?;
        }
    }
    keys.sort_unstable();
    let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) else { return Ok(()) };
    let named = match !deep && call.result != Type::JSONB {
        true => format!(": \"{}\"", clip(Datum::Bytes(pair[0]).str())),
        false => String::new(),
    };
    Err(Error::new(
        SqlState::DUPLICATE_JSON_OBJECT_KEY_VALUE,
        format!("duplicate JSON object key value{named}"),
    ))
}

fn construct<'a>(call: &Call<'a>, args: &[Datum<'a>], brackets: &[u8; 2]) -> Result<Datum<'a>> {
    let (args, options) = Options::split(args);
    let each = 1 + usize::from(brackets == b"{}");
    let write = |skip_nulls: bool| {
        let mut out = call.buffer();
        out.push(brackets[0])?;
        for (item, types) in args.chunks(each).zip(call.arg_types.chunks(each)) {
            if !(skip_nulls && item[each - 1].is_null() && (each == 1 || !item[0].is_null())) {
                out.extend_from_slice(if out.len() > 1 { b", " } else { b"" })?;
                write_item(call, types, item, &mut out)?;
            }
        }
        out.push(brackets[1])?;
        call.bytes(&out)
    };
    if options.has(option::UNIQUE_KEYS) {
        check_keys(call, Json::Text(write(false)?.bytes()), false)?;
    }
    options.returning(call, write(options.has(option::ABSENT_ON_NULL))?)
}

/// A value, after its key if it has one.
fn write_item(call: &Call<'_>, types: &[Type], item: &[Datum<'_>], out: &mut Buffer) -> Result<()> {
    if let [key, _] = *item {
        if key.is_null() {
            return Err(Error::new(
                SqlState::NULL_VALUE_NOT_ALLOWED,
                "null value not allowed for object key",
            ));
        }
        write_key(call.context, types[0], key, out)?;
        out.extend_from_slice(b" : ")?;
    }
    write_value(call.context, types[item.len() - 1], item[item.len() - 1], b",", out)
}

fn scalar<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    write_value(call.context, call.arg_types[0], args[0], b",", &mut out)?;
    if args[0].is_null() { Ok(Datum::Null) } else { call.bytes(&out) }
}

/// The first argument as valid JSON text.
fn checked<'a>(call: &Call<'a>, args: &[Datum<'a>], options: Options) -> Result<Datum<'a>> {
    let text = match call.arg_types[0] {
        Type::JSONB => return to_text(call, Type::JSONB, args[0]),
        _ => crate::check_utf8(args[0].bytes())?,
    };
    parse::validate(call, text)?;
    if options.has(option::UNIQUE_KEYS) {
        check_keys(call, Json::new(Type::JSON, args[0]), true)?;
    }
    Ok(args[0])
}

fn convert<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (args, options) = Options::split(args);
    if args[0].is_null() {
        Ok(Datum::Null)
    } else {
        options.returning(call, checked(call, args, options)?)
    }
}

fn is_json<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (args, options) = Options::split(args);
    let json = match call.arg_types[0] {
        _ if args[0].is_null() => return Ok(Datum::Null),
        Type::JSONB => Json::new(Type::JSONB, args[0]),
        _ => match checked(call, args, options) {
            Err(error) if is_suppressible(&error) => return Ok(Datum::FALSE),
            text => Json::new(Type::JSON, text?),
        },
    };
    let kind = match json.tag() {
        Tag::Object => option::OBJECTS,
        Tag::Array => option::ARRAYS,
        _ => option::SCALARS,
    };
    Ok(options.has(kind).into())
}

/// Runs a path with its document and its variables. `None` if it finds nothing.
type Search = for<'a> fn(&Call<'a>, &[Datum<'a>], Options) -> Result<Option<Datum<'a>>>;

fn search<'a>(call: &Call<'a>, args: &[Datum<'a>], run: Search) -> Result<Datum<'a>> {
    let (args, options) = Options::split(args);
    let (passed, rest) = args[2..].split_at((args.len() - 4) / 2);
    let (on_empty, on_error, names) = (rest[0], rest[1], &rest[2..]);
    if args[..2].contains(&Datum::Null) {
        return Ok(Datum::Null);
    }
    let mut variables = call.buffer();
    variables.push(b'{')?;
    for (at, (&name, &value)) in names.iter().zip(passed).enumerate().rev() {
        variables.extend_from_slice(if variables.len() > 1 { b"," } else { b"" })?;
        write_item(call, &[Type::TEXT, call.arg_types[2 + at]], &[name, value], &mut variables)?;
    }
    variables.push(b'}')?;
    let variables = parse::to_binary(call, Datum::Bytes(&variables).str())?;
    match run(call, &[args[0], args[1], variables], options) {
        Ok(Some(found)) => Ok(found),
        Ok(None) if options.has(option::ERROR_ON_EMPTY) => {
            Err(Error::new(SqlState::NO_SQL_JSON_ITEM, "no SQL/JSON item found for specified path"))
        }
        Ok(None) => Ok(on_empty),
        Err(error) if is_suppressible(&error) && !options.has(option::ERROR_ON_ERROR) => {
            Ok(on_error)
        }
        Err(error) => Err(error),
    }
}

fn test<'a>(call: &Call<'a>, args: &[Datum<'a>], _: Options) -> Result<Option<Datum<'a>>> {
    exists(call, args, true, false).map(Some)
}

fn value<'a>(call: &Call<'a>, args: &[Datum<'a>], options: Options) -> Result<Option<Datum<'a>>> {
    let message = "JSON path expression in JSON_VALUE must return single scalar item";
    let node = match find(call, args, true, false)?[..] {
        [] => return Ok(None),
        [only] if only.tag().is_scalar() => only,
        [_] => return Err(Error::new(SqlState::SQL_JSON_SCALAR_REQUIRED, message)),
        _ => return Err(Error::new(SqlState::MORE_THAN_ONE_SQL_JSON_ITEM, message)),
    };
    let text = match (node.tag(), call.result) {
        (Tag::Null, _) => return Ok(Some(Datum::Null)),
        (_, Type::JSON | Type::JSONB) => {
            return cast(call, Type::JSONB, call.result, Datum::Bytes(node.0)).map(Some);
        }
        (Tag::True, _) => "t",
        (Tag::False, _) => "f",
        _ => Json::Binary(node).to_text(call)?.str(),
    };
    input(call, call.result, options.typmod, text).map(Some)
}

fn query<'a>(call: &Call<'a>, args: &[Datum<'a>], options: Options) -> Result<Option<Datum<'a>>> {
    let found = find(call, args, true, false)?;
    let node = match found[..] {
        [] => return Ok(None),
        [only] if !options.has(option::WRAP_ALWAYS) => only,
        _ if options.has(option::WRAP_ALWAYS | option::WRAP_SEVERAL) => {
            Node(wrap(call, &found)?.bytes())
        }
        _ => {
            let message = "JSON path expression in JSON_QUERY must return single item when no wrapper is requested";
            return Err(Error::new(SqlState::MORE_THAN_ONE_SQL_JSON_ITEM, message)
                .hint("Use the WITH WRAPPER clause to wrap SQL/JSON items into an array."));
        }
    };
    let (ty, typmod, whole) = (call.result, options.typmod, Datum::Bytes(node.0));
    match node.tag() {
        Tag::String if options.has(option::OMIT_QUOTES) => {
            input(call, ty, typmod, Datum::Bytes(node.payload()).str())
        }
        _ if matches!(ty, Type::JSON | Type::JSONB) => cast(call, Type::JSONB, ty, whole),
        Tag::String if !ty.is_array() && !ty.is_composite() => {
            let value = input(call, ty, Typmod::NONE, to_text(call, Type::JSONB, whole)?.str())?;
            apply_typmod(call, ty, typmod, false, value)
        }
        Tag::Null if ty.category() == crate::Category::String => input(call, ty, typmod, "null"),
        _ => to_value(
            call,
            &Attribute { name: String::new(), ty, typmod },
            Datum::Null,
            Json::Binary(node),
        ),
    }
    .map(Some)
}
