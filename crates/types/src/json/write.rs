//! Writes strings and `jsonb` values as JSON text.

use plimsoll_base::Result;
use plimsoll_memory::Buffer;

use super::{Node, Tag};
use crate::numeric::Numeric;

pub(crate) fn string(text: &[u8], out: &mut Buffer) -> Result<()> {
    out.push(b'"')?;
    for piece in text.split_inclusive(|&byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        let Some((&last, plain)) = piece.split_last() else { continue };
        out.extend_from_slice(plain)?;
        match last {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', last])?,
            8..=10 | 12..=13 => {
                out.extend_from_slice(&[b'\\', b"btn fr"[usize::from(last) - 8]])?
            }
            ..b' ' => write!(out, "\\u{last:04x}")?,
            _ => out.push(last)?,
        }
    }
    out.push(b'"')
}

/// With an `indent`, each child goes on a line of its own.
pub(crate) fn binary(node: Node<'_>, indent: Option<usize>, out: &mut Buffer) -> Result<()> {
    let brackets = match node.tag() {
        Tag::Null => return out.extend_from_slice(b"null"),
        Tag::False => return out.extend_from_slice(b"false"),
        Tag::True => return out.extend_from_slice(b"true"),
        Tag::String => return string(node.payload(), out),
        Tag::Number => return Numeric::read(node.payload()).write(out),
        Tag::Array => b"[]",
        Tag::Object => b"{}",
    };
    out.account().check_stack()?;
    let new_line = |indent: Option<usize>, out: &mut Buffer| {
        indent.map_or(Ok(()), |indent| {
            out.push(b'\n').and_then(|()| out.resize(out.len() + indent, b' '))
        })
    };
    let deeper = indent.map(|indent| indent + 4);
    out.push(brackets[0])?;
    for (index, child) in node.children().enumerate() {
        if node.tag() == Tag::Object && index % 2 == 1 {
            out.extend_from_slice(b": ")?;
        } else {
            if index > 0 {
                out.extend_from_slice(if indent.is_some() { b"," } else { b", " })?;
            }
            new_line(deeper, out)?;
        }
        binary(child, deeper, out)?;
    }
    new_line(indent, out)?;
    out.push(brackets[1])
}
