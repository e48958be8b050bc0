//! Searching and changing `jsonb`.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::json::path_index;
use super::scalar;
use crate::array::{Array, Elements, subscript_error};
use crate::errors::{clip, invalid_parameter};
use crate::json::{Node, Tag, build, write};
use crate::{Call, Datum, Function, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("@>"(JSONB, JSONB) -> BOOL, |call, args| contains_at_top(
        call,
        node(args[0]),
        node(args[1])
    )),
    scalar!("<@"(JSONB, JSONB) -> BOOL, |call, args| contains_at_top(
        call,
        node(args[1]),
        node(args[0])
    )),
    scalar!("?"(JSONB, TEXT) -> BOOL, |_, args| Ok(has_key(args[0], args[1]).into())),
    scalar!("jsonb_exists"(JSONB, TEXT) -> BOOL, |_, args| Ok(has_key(args[0], args[1]).into())),
    scalar!("?|"(JSONB, TEXT_ARRAY) -> BOOL, |_, args| Ok(keys(args[1])?
        .any(|key| has_key(args[0], key))
        .into())),
    scalar!("?&"(JSONB, TEXT_ARRAY) -> BOOL, |_, args| Ok(keys(args[1])?
        .all(|key| has_key(args[0], key))
        .into())),
    scalar!("||"(JSONB, JSONB) -> JSONB, concatenate),
    scalar!("-"(JSONB, TEXT) -> JSONB, |call, args| delete(call, node(args[0]), |_, key| {
        is_string(key, args[1])
    })),
    scalar!("-"(JSONB, TEXT_ARRAY) -> JSONB, |call, args| {
        let doomed = path(args[1])?;
        delete(call, node(args[0]), |_, key| doomed.clone().any(|name| is_string(key, name)))
    }),
    scalar!("-"(JSONB, INT4) -> JSONB, delete_index),
    scalar!("#-"(JSONB, TEXT_ARRAY) -> JSONB, |call, args| edit(call, args, Edit::Delete)),
    scalar!("jsonb_set"(JSONB, TEXT_ARRAY, JSONB, BOOL) -> JSONB, |call, args| {
        edit(call, args, if args.get(3) == Some(&Datum::FALSE) { Edit::Replace } else { Edit::Set })
    })
    .optional(1),
    scalar!("jsonb_insert"(JSONB, TEXT_ARRAY, JSONB, BOOL) -> JSONB, |call, args| {
        edit(
            call,
            args,
            if args.get(3) == Some(&Datum::TRUE) { Edit::InsertAfter } else { Edit::InsertBefore },
        )
    })
    .optional(1),
    scalar!("jsonb_set_lax"(JSONB, TEXT_ARRAY, JSONB, BOOL, TEXT) -> JSONB, set_lax)
        .optional(2)
        .lenient(),
    scalar!("jsonb_exists_any"(JSONB, TEXT_ARRAY) -> BOOL, |_, args| Ok(keys(args[1])?.any(|key| has_key(args[0], key)).into())),
    scalar!("jsonb_exists_all"(JSONB, TEXT_ARRAY) -> BOOL, |_, args| Ok(keys(args[1])?.all(|key| has_key(args[0], key)).into())),
    scalar!("jsonb_contains"(JSONB, JSONB) -> BOOL, |call, args| contains_at_top(call, node(args[0]), node(args[1]))),
    scalar!("jsonb_contained"(JSONB, JSONB) -> BOOL, |call, args| contains_at_top(call, node(args[1]), node(args[0]))),
    scalar!("jsonb_concat"(JSONB, JSONB) -> JSONB, concatenate),
    scalar!("jsonb_delete_path"(JSONB, TEXT_ARRAY) -> JSONB, |call, args| edit(call, args, Edit::Delete)),
    scalar!("jsonb_pretty"(JSONB) -> TEXT, |call, args| written(call, |out| write::binary(
        node(args[0]),
        Some(0),
        out
    ))),
];

fn node(value: Datum<'_>) -> Node<'_> {
    Node(value.bytes())
}

fn written<'a>(
    call: &Call<'a>,
    write: impl FnOnce(&mut Buffer) -> Result<()>,
) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    write(&mut out)?;
    call.bytes(&out)
}

fn keys(array: Datum<'_>) -> Result<impl Iterator<Item = Datum<'_>>> {
    Ok(Array::parse(Type::TEXT, array.bytes())?.iter().filter(|key| !key.is_null()))
}

fn path(array: Datum<'_>) -> Result<Elements<'_>> {
    let array = Array::parse(Type::TEXT, array.bytes())?;
    if array.dims().len() > 1 {
        Err(subscript_error("wrong number of array subscripts"))
    } else {
        Ok(array.iter())
    }
}

fn is_string(node: Node<'_>, text: Datum<'_>) -> bool {
    node.tag() == Tag::String && Datum::Bytes(node.payload()) == text
}

fn has_key(value: Datum<'_>, key: Datum<'_>) -> bool {
    let stride = if node(value).tag() == Tag::Object { 2 } else { 1 };
    is_string(node(value), key)
        || node(value).children().step_by(stride).any(|child| is_string(child, key))
}

fn contains_at_top<'a>(call: &Call<'a>, whole: Node<'_>, part: Node<'_>) -> Result<Datum<'a>> {
    let as_element = whole.tag() == Tag::Array && part.tag().is_scalar();
    if as_element { any_contains(call, whole, part) } else { contains(call, whole, part) }
        .map(Datum::from)
}

fn any_contains(call: &Call<'_>, array: Node<'_>, part: Node<'_>) -> Result<bool> {
    call.context.poll()?;
    array.children().try_fold(false, |found, element| Ok(found || contains(call, element, part)?))
}

fn contains(call: &Call<'_>, whole: Node<'_>, part: Node<'_>) -> Result<bool> {
    call.account().check_stack()?;
    match part.tag() {
        tag if tag != whole.tag() => Ok(false),
        Tag::Array => part
            .children()
            .try_fold(true, |all, element| Ok(all && any_contains(call, whole, element)?)),
        Tag::Object => {
            part.members().try_fold(true, |all, (key, value)| match whole.member(key.payload()) {
                Some(found) if all => contains(call, found, value),
                _ => Ok(false),
            })
        }
        _ => Ok(whole.compare(part)?.is_eq()),
    }
}

fn concatenate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let tag = if args.iter().all(|arg| node(*arg).tag() == Tag::Object) {
        Tag::Object
    } else {
        Tag::Array
    };
    let add = |side: Node<'_>, out: &mut Buffer| match side.tag() == tag {
        true => side.children().try_for_each(|child| out.extend_from_slice(child.0)),
        false => out.extend_from_slice(side.0),
    };
    written(call, |out| build(tag, out, |out| args.iter().try_for_each(|arg| add(node(*arg), out))))
}

/// Leaves out the elements, or the members by their keys, that `doomed` picks by index or value.
fn delete<'a>(
    call: &Call<'a>,
    from: Node<'_>,
    doomed: impl Fn(usize, Node<'_>) -> bool,
) -> Result<Datum<'a>> {
    if from.tag().is_scalar() {
        return Err(invalid_parameter("cannot delete from scalar"));
    }
    let mut keeping = true;
    let mut kept = from.children().enumerate().filter(|&(index, child)| {
        if from.tag() == Tag::Array || index % 2 == 0 {
            keeping = !doomed(index, child);
        }
        keeping
    });
    written(call, |out| {
        build(from.tag(), out, |out| kept.try_for_each(|(_, child)| out.extend_from_slice(child.0)))
    })
}

fn delete_index<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (from, index) = (node(args[0]), args[1].int());
    if from.tag() == Tag::Object {
        return Err(invalid_parameter("cannot delete from object using integer index"));
    }
    delete(call, from, |at, _| {
        at as i64 == if index < 0 { from.count() as i64 + index } else { index }
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edit {
    Delete,
    Replace,
    /// Replaces, or adds if there is nothing to replace.
    Set,
    InsertBefore,
    InsertAfter,
}

fn edit<'a>(call: &Call<'a>, args: &[Datum<'a>], edit: Edit) -> Result<Datum<'a>> {
    let (root, steps) = (node(args[0]), path(args[1])?);
    if root.tag().is_scalar() {
        return Err(invalid_parameter(format!(
            "cannot {} path in scalar",
            if edit == Edit::Delete { "delete" } else { "set" }
        )));
    } else if root.count() == 0 && matches!(edit, Edit::Delete | Edit::Replace) {
        return Ok(args[0]);
    }
    written(call, |out| {
        Editor { edit, new: args.get(2).map_or(&[], |new| new.bytes()) }.copy(root, steps, 1, out)
    })
}

fn set_lax<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[..2].contains(&Datum::Null) || args.get(3) == Some(&Datum::Null) {
        return Ok(Datum::Null);
    }
    let how = if args.get(3) == Some(&Datum::FALSE) { Edit::Replace } else { Edit::Set };
    match args.get(4).map_or("use_json_null", |treatment| treatment.str()) {
        _ if !args[2].is_null() && args.get(4) != Some(&Datum::Null) => edit(call, args, how),
        "use_json_null" => edit(call, &[args[0], args[1], Datum::Bytes(&[Tag::Null as u8])], how),
        "delete_key" => edit(call, &args[..2], Edit::Delete),
        "return_target" => Ok(args[0]),
        "raise_exception" => Err(Error::new(
            SqlState::NULL_VALUE_NOT_ALLOWED,
            "JSON value must not be null",
        )
        .detail("Exception was raised because null_value_treatment is \"raise_exception\".")
        .hint(
            "To avoid, either change the null_value_treatment argument or ensure that an SQL NULL \
                 is not passed.",
        )),
        _ => Err(invalid_parameter(
            "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \
             \"raise_exception\"",
        )),
    }
}

struct Editor<'e> {
    edit: Edit,
    new: &'e [u8],
}

impl Editor<'_> {
    /// Copies `node`, changed at the end of `steps`, of which the first is number `position`.
    fn copy(
        &self,
        node: Node<'_>,
        mut steps: Elements<'_>,
        position: usize,
        out: &mut Buffer,
    ) -> Result<()> {
        let step = match steps.next() {
            Some(Datum::Null) => {
                let message = format!("path element at position {position} is null");
                return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
            }
            Some(step) if !node.tag().is_scalar() => step,
            _ => return out.extend_from_slice(node.0),
        };
        let is_last = steps.clone().next().is_none();
        let adds = is_last && !matches!(self.edit, Edit::Delete | Edit::Replace);
        let change = |old: Node<'_>, out: &mut Buffer| match self.edit {
            _ if !is_last => self.copy(old, steps.clone(), position + 1, out),
            Edit::InsertBefore => {
                [self.new, old.0].into_iter().try_for_each(|bytes| out.extend_from_slice(bytes))
            }
            Edit::InsertAfter => {
                [old.0, self.new].into_iter().try_for_each(|bytes| out.extend_from_slice(bytes))
            }
            _ => out.extend_from_slice(self.new),
        };
        if node.tag() == Tag::Array {
            let index = path_index(step).ok_or_else(|| {
                let message = format!(
                    "path element at position {position} is not an integer: \"{}\"",
                    clip(step.str())
                );
                Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
            })?;
            let index = if index < 0 { node.count() as i64 + index } else { index };
            return build(Tag::Array, out, |out| {
                out.extend_from_slice(if adds && index < 0 { self.new } else { &[] })?;
                for (at, child) in (0..).zip(node.children()) {
                    if at == index { change(child, out) } else { out.extend_from_slice(child.0) }?;
                }
                out.extend_from_slice(if adds && index >= node.count() as i64 {
                    self.new
                } else {
                    &[]
                })
            });
        }
        build(Tag::Object, out, |out| {
            for (key, value) in node.members().filter(|(key, _)| !is_string(*key, step)) {
                out.extend_from_slice(key.0)?;
                out.extend_from_slice(value.0)?;
            }
            let put_key = |out: &mut Buffer| {
                build(Tag::String, out, |out| out.extend_from_slice(step.bytes()))
            };
            match (node.member(step.bytes()), self.edit) {
                (Some(_), Edit::Delete) if is_last => Ok(()),
                (Some(_), Edit::InsertBefore | Edit::InsertAfter) if is_last => {
                    Err(invalid_parameter("cannot replace existing key")
                        .hint("Try using the function jsonb_set to replace key value."))
                }
                (Some(old), _) => put_key(out).and_then(|()| change(old, out)),
                (None, _) if adds => put_key(out).and_then(|()| out.extend_from_slice(self.new)),
                (None, _) => Ok(()),
            }
        })
    }
}
