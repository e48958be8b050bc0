//! Between SQL values and JSON.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::parse::is_number;
use super::{Node, Tag, write};
use crate::array::{Array, io::write_nested};
use crate::datetime::io::{self as datetime, Style};
use crate::errors::invalid_parameter;
use crate::{Call, Context, Datum, Type, output, record};

fn is_number_type(ty: Type) -> bool {
    ty.is_integer() || matches!(ty, Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC)
}

/// Appends any value as JSON text. `comma` separates the outermost elements or fields.
pub(crate) fn write_value(
    context: &dyn Context,
    ty: Type,
    value: Datum<'_>,
    comma: &[u8],
    out: &mut Buffer,
) -> Result<()> {
    match (ty, ty.element()) {
        _ if value.is_null() => out.extend_from_slice(b"null"),
        (Type::BOOL, _) => out.extend_from_slice(if value.is_true() { b"true" } else { b"false" }),
        (Type::JSON | Type::JSONB, _) => output(context, ty, value, out),
        (Type::TEXT | Type::VARCHAR, _) => write::string(value.bytes(), out),
        _ if ty.is_record() => {
            out.push(b'{')?;
            for (index, field) in record::fields(value.bytes()).enumerate() {
                out.extend_from_slice(if index > 0 { comma } else { b"" })?;
                match field.name {
                    "" => write!(out, "\"f{}\"", index + 1)?,
                    name => write::string(name.as_bytes(), out)?,
                }
                out.push(b':')?;
                write_value(context, field.ty, field.value, b",", out)?;
            }
            out.push(b'}')
        }
        (_, Some(element)) => {
            let array = Array::parse(element, value.bytes())?;
            let (mut elements, mut each) = (array.iter(), |value, out: &mut Buffer| {
                write_value(context, element, value, b",", out)
            });
            out.push(b'[')?;
            for index in 0..array.dims().first().map_or(0, |dim| dim.len) {
                out.extend_from_slice(if index > 0 { comma } else { b"" })?;
                match &array.dims()[1..] {
                    [] => each(elements.next().unwrap_or_default(), out)?,
                    inner => {
                        write_nested(inner, &mut elements, [b"[", b",", b"]"], out, &mut each)?
                    }
                }
            }
            out.push(b']')
        }
        _ => {
            let start = out.len();
            match ty {
                Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                    datetime::write(context, ty, value.int(), Style::Json, out)?
                }
                _ => output(context, ty, value, out)?,
            }
            if is_number_type(ty) && is_number(&out[start..]) {
                Ok(())
            } else {
                quote_from(start, out)
            }
        }
    }
}

/// Turns the end of `out` into a JSON string.
fn quote_from(start: usize, out: &mut Buffer) -> Result<()> {
    let mut text = Buffer::new(out.account());
    text.extend_from_slice(&out[start..])?;
    out.truncate(start);
    write::string(&text, out)
}

/// Appends a value that is not NULL as an object's key.
pub(crate) fn write_key(
    context: &dyn Context,
    ty: Type,
    value: Datum<'_>,
    out: &mut Buffer,
) -> Result<()> {
    if ty.is_array() || ty.is_record() || matches!(ty, Type::JSON | Type::JSONB) {
        return Err(invalid_parameter("key value must be scalar, not array, composite, or json"));
    }
    let start = out.len();
    write_value(context, ty, value, b"", out)?;
    if out[start] == b'"' { Ok(()) } else { quote_from(start, out) }
}

/// The casts from `jsonb` to `boolean` and the number types.
pub(crate) fn to_scalar<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let node = Node(args[0].bytes());
    match (node.tag(), call.result) {
        (Tag::Null, _) => Ok(Datum::Null),
        (tag @ (Tag::False | Tag::True), Type::BOOL) => Ok((tag == Tag::True).into()),
        (Tag::Number, to) if to != Type::BOOL => {
            crate::cast(call, Type::NUMERIC, to, Datum::Bytes(node.payload()))
        }
        (tag, to) => {
            let kind = if tag == Tag::Number { "numeric" } else { tag.name() };
            Err(invalid_parameter(format!("cannot cast jsonb {kind} to type {to}")))
        }
    }
}
