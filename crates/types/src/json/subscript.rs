//! Subscripts on `jsonb`. Each is an integer or text, and either can serve as the other.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Buffer};

use super::{Json, Node, Tag, build};
use crate::Datum;
use crate::errors::{clip, invalid_parameter};

fn index(step: Datum<'_>) -> Option<i64> {
    match step {
        Datum::Int(index) => Some(index),
        _ => step.str().trim_start().parse::<i32>().ok().map(i64::from),
    }
}

fn with_key<T>(step: Datum<'_>, work: impl FnOnce(&[u8]) -> T) -> T {
    match step {
        Datum::Int(index) => work(index.to_string().as_bytes()),
        _ => work(step.bytes()),
    }
}

pub(crate) fn get<'a>(value: Datum<'a>, steps: &[Datum<'_>]) -> Datum<'a> {
    let step = |node: Node<'a>, &step: &Datum<'_>| match node.tag() {
        Tag::Object => with_key(step, |key| node.member(key)),
        _ => Some(Node(Json::Binary(node).element(index(step)?)?.datum().bytes())),
    };
    steps.iter().try_fold(Node(value.bytes()), step).map(|node| Datum::Bytes(node.0)).into()
}

/// `value` after `SET value[steps] = new`. What is missing on the way is made.
pub(crate) fn assign<'a>(
    arena: &'a Arena,
    value: Datum<'_>,
    steps: &[Datum<'_>],
    new: Datum<'_>,
) -> Result<Datum<'a>> {
    if steps.contains(&Datum::Null) {
        let message = "jsonb subscript in assignment must not be null";
        return Err(Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message));
    }
    let new = new.non_null().map_or(&[Tag::Null as u8][..], Datum::bytes);
    let mut out = Buffer::new(&arena.account());
    copy(value.non_null().map(|it| Node(it.bytes())), steps, 0, new, &mut out)?;
    Ok(Datum::Bytes(arena.copy_slice(&out)?))
}

/// Appends `old`, which `steps[..depth]` lead to, with `new` at the end of the steps.
fn copy(
    old: Option<Node<'_>>,
    steps: &[Datum<'_>],
    depth: usize,
    new: &[u8],
    out: &mut Buffer,
) -> Result<()> {
    let Some(&step) = steps.get(depth) else { return out.extend_from_slice(new) };
    let made = match (depth, step) {
        (0, Datum::Bytes(_)) => Tag::Object,
        _ => index(step).map_or(Tag::Object, |_| Tag::Array),
    };
    let children = || old.into_iter().flat_map(Node::children);
    match old.map_or(made, Node::tag) {
        Tag::Object => build(Tag::Object, out, |out| {
            children().try_for_each(|child| out.extend_from_slice(child.0))?;
            with_key(step, |key| {
                build(Tag::String, out, |out| out.extend_from_slice(key))?;
                copy(old.and_then(|it| it.member(key)), steps, depth + 1, new, out)
            })
        }),
        Tag::Array => {
            let (position, count) = (depth + 1, old.map_or(0, Node::count));
            let given = index(step).ok_or_else(|| {
                let message = format!(
                    "path element at position {position} is not an integer: \"{}\"",
                    clip(step.str())
                );
                Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message)
            })?;
            let at = match usize::try_from(if given < 0 { count as i64 + given } else { given }) {
                Ok(at) => at,
                Err(_) if old.is_none() && depth > 0 => 0,
                Err(_) => {
                    return Err(invalid_parameter(format!(
                        "path element at position {position} is out of range: {given}"
                    )));
                }
            };
            build(Tag::Array, out, |out| {
                children().take(at).try_for_each(|child| out.extend_from_slice(child.0))?;
                out.resize(out.len() + at.saturating_sub(count), Tag::Null as u8)?;
                copy(children().nth(at), steps, depth + 1, new, out)?;
                children().skip(at + 1).try_for_each(|child| out.extend_from_slice(child.0))
            })
        }
        _ => Err(invalid_parameter("cannot replace existing key")
            .detail("The path assumes key is a composite object, but it is a scalar value.")),
    }
}
