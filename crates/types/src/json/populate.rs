//! From JSON to records, arrays and other SQL values.

use plimsoll_base::{Error, Result, SqlState};

use super::{Json, Tag};
use crate::array::{self, Dim, MAX_DIMS};
use crate::errors::{clip, invalid_parameter};
use crate::{Attribute, Call, Datum, Type, Typmod, composite, input, record, user};

/// A record of an object's members. `base`, which may be NULL, has the fields that it lacks.
pub(crate) fn to_record<'a>(
    call: &Call<'a>,
    attributes: &[Attribute],
    base: Datum<'a>,
    object: Json<'a>,
) -> Result<Datum<'a>> {
    if object.tag() != Tag::Object {
        let what = if object.tag() == Tag::Array { "an array" } else { "a scalar" };
        return Err(invalid_parameter(format!("cannot call populate_composite on {what}")));
    }
    let mut old = record::fields(base.bytes());
    composite::build(call, attributes, &mut |_, it| {
        let old = old.next().filter(|field| field.ty == it.ty).map(|field| field.value).into();
        match object.member(call, it.name.as_bytes())? {
            Some(member) => to_value(call, it, old, member),
            None => Ok(old),
        }
    })
}

/// A value for the attribute `target`, whose name may be empty, in place of `old`.
pub(crate) fn to_value<'a>(
    call: &Call<'a>,
    target: &Attribute,
    old: Datum<'a>,
    json: Json<'a>,
) -> Result<Datum<'a>> {
    convert(call, target, target.ty, old, json)
}

fn convert<'a>(
    call: &Call<'a>,
    target: &Attribute,
    ty: Type,
    old: Datum<'a>,
    json: Json<'a>,
) -> Result<Datum<'a>> {
    let own_type = if matches!(json, Json::Binary(_)) { Type::JSONB } else { Type::JSON };
    match (json.tag(), ty.element()) {
        (Tag::Null, _) => Ok(Datum::Null),
        _ if matches!(ty, Type::JSON | Type::JSONB) => {
            crate::cast(call, own_type, ty, json.datum())
        }
        (Tag::String, _) => input(call, ty, target.typmod, json.to_text(call)?.str()),
        (_, Some(element)) => to_array(call, target, element, json),
        _ if ty.is_composite() => {
            to_record(call, user::load(call.context, ty)?.shape.attributes(), old, json)
        }
        _ => input(call, ty, target.typmod, json.to_text(call)?.str()),
    }
}

fn to_array<'a>(
    call: &Call<'a>,
    target: &Attribute,
    element: Type,
    json: Json<'a>,
) -> Result<Datum<'a>> {
    let firsts = std::iter::successors(Some(json), |it| it.children().next());
    let arrays = firsts.take_while(|it| it.tag() == Tag::Array).take(MAX_DIMS + 1);
    let dims: Vec<_> = arrays.map(|it| Dim::counted(it.children().count())).collect();
    let mut stored = call.buffer();
    let mut add = |json| {
        array::push_element(
            element.repr(),
            convert(call, target, element, Datum::Null, json)?,
            &mut stored,
        )
    };
    walk(
        if dims.is_empty() { &[Dim { len: 0, lower: 1 }] } else { &dims },
        json,
        &target.name,
        &mut Vec::new(),
        &mut add,
    )?;
    array::from_stored(call.arena, &dims, &stored)
}

/// Visits the elements of arrays that are nested as `dims` says. `place` leads to `json`.
fn walk<'a>(
    dims: &[Dim],
    json: Json<'a>,
    key: &str,
    place: &mut Vec<usize>,
    visit: &mut dyn FnMut(Json<'a>) -> Result<()>,
) -> Result<()> {
    let Some((dim, inner)) = dims.split_first() else { return visit(json) };
    let invalid = |message: &str| Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message);
    if json.tag() != Tag::Array {
        let (error, key) = (invalid("expected JSON array"), clip(key));
        let subscripts: String = place.iter().map(|at| format!("[{at}]")).collect();
        return Err(match (key, &*subscripts) {
            ("", "") => error,
            (_, "") => error.hint(format!("See the value of key \"{key}\".")),
            ("", _) => error.hint(format!("See the array element {subscripts}.")),
            _ => error.hint(format!("See the array element {subscripts} of key \"{key}\".")),
        });
    } else if json.children().count() != dim.len as usize {
        return Err(invalid("malformed JSON array")
            .detail("Multidimensional arrays must have sub-arrays with matching dimensions."));
    }
    for (at, child) in json.children().enumerate() {
        place.push(at);
        walk(inner, child, key, place, visit)?;
        place.pop();
    }
    Ok(())
}

/// The attributes of a record as it describes itself.
pub(crate) fn attributes_of(value: Datum<'_>) -> Vec<Attribute> {
    let attribute =
        |it: record::Field<'_>| Attribute { name: it.name.into(), ty: it.ty, typmod: Typmod::NONE };
    record::fields(value.bytes()).map(attribute).collect()
}
