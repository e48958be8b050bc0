//! Rows as a JSON array of objects, one to a line.
//!
//! Numbers, booleans, JSON and arrays are JSON's own, and all else is a string. The array of a
//! statement that fails is never closed, so no program takes part of a result for the whole.

use std::io::{self, Write};

use plimsoll::Column;

use super::{Printer, is_number};

#[derive(Clone, Copy)]
enum Shape {
    Number,
    Boolean,
    Json,
    Text,
}

struct Field {
    /// With its quotes and its colon.
    key: Vec<u8>,
    shape: Shape,
    is_array: bool,
}

pub struct Json {
    fields: Vec<Field>,
    has_rows: bool,
}

impl Json {
    pub fn new(columns: &[Column]) -> io::Result<Self> {
        let field = |column: &Column| {
            let element = column.type_name().strip_prefix('_');
            let shape = match element.unwrap_or(column.type_name()) {
                "bool" => Shape::Boolean,
                "json" | "jsonb" => Shape::Json,
                name if is_number(name) => Shape::Number,
                _ => Shape::Text,
            };
            let mut key = Vec::new();
            scalar(Shape::Text, &mut [column.name()].into_iter(), &mut key)?;
            key.push(b':');
            Ok(Field { key, shape, is_array: element.is_some() })
        };
        Ok(Self { fields: columns.iter().map(field).collect::<io::Result<_>>()?, has_rows: false })
    }
}

fn escaped(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let (bytes, mut start) = (text.as_bytes(), 0);
    for (at, &byte) in bytes.iter().enumerate() {
        if matches!(byte, b'"' | b'\\' | ..b' ') {
            out.write_all(&bytes[start..at])?;
            start = at + 1;
            match byte {
                b'\n' => out.write_all(b"\\n")?,
                b'\r' => out.write_all(b"\\r")?,
                b'\t' => out.write_all(b"\\t")?,
                b'"' | b'\\' => out.write_all(&[b'\\', byte])?,
                _ => write!(out, "\\u{byte:04x}")?,
            }
        }
    }
    out.write_all(&bytes[start..])
}

/// Writes the value whose text is all of `pieces`. A number or a boolean is one piece.
fn scalar(
    shape: Shape,
    pieces: &mut dyn Iterator<Item = &str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let first = pieces.next().unwrap_or_default();
    let mut pieces = [first].into_iter().chain(pieces);
    match shape {
        Shape::Boolean => out.write_all(if first == "t" { b"true" } else { b"false" }),
        // JSON has no NaN and no infinities.
        Shape::Number if first.ends_with(|c: char| c.is_ascii_digit()) => {
            out.write_all(first.as_bytes())
        }
        // In JSON a line can end only between tokens.
        Shape::Json => (pieces.flat_map(|piece| piece.split(['\n', '\r'])))
            .try_for_each(|part| out.write_all(part.as_bytes())),
        Shape::Number | Shape::Text => {
            out.write_all(b"\"")?;
            pieces.try_for_each(|piece| escaped(piece, out))?;
            out.write_all(b"\"")
        }
    }
}

/// Takes the next piece of an array's quoted element from `rest`, or else the closing quote.
fn quoted_piece<'a>(rest: &mut &'a str) -> Option<&'a str> {
    if let Some(after) = rest.strip_prefix('"') {
        *rest = after;
        return None;
    }
    let (start, plain) = if rest.starts_with('\\') { (1, 2) } else { (0, 0) };
    let end = plain + rest.get(plain..)?.find(['"', '\\'])?;
    let piece = &rest[start..end];
    *rest = &rest[end..];
    Some(piece)
}

/// Writes an array from PostgreSQL's text for it, less any bounds.
fn array(shape: Shape, text: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut rest = &text[text.find('{').unwrap_or(0)..];
    while let Some(&first) = rest.as_bytes().first() {
        if !matches!(first, b'{' | b'}' | b',' | b'"') {
            let element;
            (element, rest) = rest.split_at(rest.find([',', '}']).unwrap_or(rest.len()));
            match element {
                "NULL" => out.write_all(b"null")?,
                _ => scalar(shape, &mut [element].into_iter(), out)?,
            }
            continue;
        }
        rest = &rest[1..];
        match first {
            b'{' => out.write_all(b"[")?,
            b'}' => out.write_all(b"]")?,
            b',' => out.write_all(b",")?,
            _ => scalar(shape, &mut std::iter::from_fn(|| quoted_piece(&mut rest)).fuse(), out)?,
        }
    }
    Ok(())
}

impl Printer for Json {
    fn row(&mut self, cells: &[Option<&str>], out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if std::mem::replace(&mut self.has_rows, true) { b",\n{" } else { b"[\n{" })?;
        for (index, (field, cell)) in self.fields.iter().zip(cells).enumerate() {
            out.write_all(if index > 0 { b"," } else { b"" })?;
            out.write_all(&field.key)?;
            match *cell {
                None => out.write_all(b"null")?,
                Some(text) if field.is_array && text.ends_with('}') => {
                    array(field.shape, text, out)?
                }
                Some(text) => scalar(field.shape, &mut [text].into_iter(), out)?,
            }
        }
        out.write_all(b"}")
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" })
    }
}
