//! The values in one record of COPY: reading them out, and writing them down.

use memchr::{memchr, memchr2};
use plimsoll_base::Result;
use plimsoll_memory::{Arena, Buffer};
use plimsoll_types::check_utf8;

use super::options::{Dialect, Layout};
use super::records::malformed;

/// The letters that follow a backslash in the text format, and what they stand for.
const ESCAPES: [(u8, u8); 6] =
    [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)];

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Null,
    Default,
    Text(&'a str),
}

/// Splits a line into its fields. They borrow the line unless they hold escapes.
pub(super) struct Fields<'a> {
    arena: &'a Arena,
    rest: Option<&'a str>,
}

impl<'a> Fields<'a> {
    pub fn new(arena: &'a Arena, line: &'a str) -> Self {
        Self { arena, rest: Some(line) }
    }

    #[inline]
    pub fn next_field(&mut self, dialect: &Dialect) -> Result<Option<Field<'a>>> {
        let Some(line) = self.rest else { return Ok(None) };
        let Dialect { layout, delimiter, quote, .. } = *dialect;
        let bytes = line.as_bytes();
        let special = if layout == Layout::Csv { quote } else { b'\\' };
        let first = memchr2(delimiter, special, bytes).unwrap_or(bytes.len());
        let is_plain = bytes.get(first) != Some(&special);
        let end = match layout {
            _ if is_plain => first,
            Layout::Csv => unquote(dialect, bytes, |_| ())?,
            _ => text_field_end(bytes, delimiter),
        };
        self.rest = line.get(end + 1..);
        let raw = &line[..end];
        if raw == &*dialect.null {
            return Ok(Some(Field::Null));
        }
        if dialect.default.as_deref() == Some(raw) {
            return Ok(Some(Field::Default));
        }
        Ok(Some(Field::Text(if is_plain { raw } else { self.decode(dialect, raw.as_bytes())? })))
    }

    fn decode(&self, dialect: &Dialect, raw: &[u8]) -> Result<&'a str> {
        let out = self.arena.filled(raw.len(), 0u8)?;
        let mut len = 0;
        let write = |part: &[u8]| {
            out[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        };
        match dialect.layout {
            Layout::Csv => _ = unquote(dialect, raw, write)?,
            _ => unescape(raw, write),
        }
        check_utf8(&out[..len])
    }
}

/// Takes a value, or `None` for NULL, off the front of a binary record.
#[inline]
pub(super) fn binary_field<'a>(record: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    let cut_short = || malformed("unexpected EOF in COPY data");
    let (size, rest) = record.split_first_chunk().ok_or_else(cut_short)?;
    *record = rest;
    match i32::from_be_bytes(*size) {
        -1 => Ok(None),
        ..-1 => Err(malformed("invalid field size")),
        size => record.split_off(..size as usize).ok_or_else(cut_short).map(Some),
    }
}

fn text_field_end(line: &[u8], delimiter: u8) -> usize {
    let mut at = 0;
    while let Some(offset) = line.get(at..).and_then(|rest| memchr2(delimiter, b'\\', rest)) {
        if line[at + offset] == delimiter {
            return at + offset;
        }
        at += offset + 2;
    }
    line.len()
}

fn unescape(mut raw: &[u8], mut write: impl FnMut(&[u8])) {
    /// The byte that up to `most` leading digits spell, and how many there were.
    fn number(digits: &[u8], radix: u32, most: usize) -> (u8, usize) {
        (digits.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix)))
            .fold((0, 0), |(sum, n), digit| ((u32::from(sum) * radix + digit) as u8, n + 1))
    }
    while let Some(at) = memchr(b'\\', raw) {
        write(&raw[..at]);
        raw = &raw[at + 1..];
        let (byte, used) = match *raw {
            [] => return,
            [b'0'..=b'7', ..] => number(raw, 8, 3),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, digits) = number(&raw[1..], 16, 2);
                (byte, digits + 1)
            }
            [letter, ..] => (ESCAPES.iter().find(|e| e.0 == letter).map_or(letter, |e| e.1), 1),
        };
        write(&[byte]);
        raw = &raw[used..];
    }
    write(raw);
}

/// Writes the value of the CSV field that `line` starts with, and returns where the field ends.
fn unquote(dialect: &Dialect, line: &[u8], mut write: impl FnMut(&[u8])) -> Result<usize> {
    let Dialect { delimiter, quote, escape, .. } = *dialect;
    let (mut at, mut quoted) = (0, false);
    loop {
        let found = memchr2(quote, if quoted { escape } else { delimiter }, &line[at..]);
        let stop = found.map_or(line.len(), |offset| at + offset);
        write(&line[at..stop]);
        at = stop + 1;
        match line[stop..] {
            [] if quoted => return Err(malformed("unterminated CSV quoted field")),
            [byte, next, ..] if quoted && byte == escape && (next == quote || next == escape) => {
                write(&[next]);
                at += 1;
            }
            [byte, ..] if byte == quote => quoted = !quoted,
            [byte, ..] if quoted => write(&[byte]),
            _ => return Ok(stop),
        }
    }
}

pub(super) fn write_text(value: &[u8], delimiter: u8, out: &mut Buffer) -> Result<()> {
    let is_special = |byte: &u8| *byte == b'\\' || *byte == delimiter || (8..=13).contains(byte);
    for part in value.split_inclusive(is_special) {
        match part.split_last().filter(|(last, _)| is_special(last)) {
            None => out.extend_from_slice(part)?,
            Some((&last, plain)) => {
                out.extend_from_slice(plain)?;
                let letter = ESCAPES.iter().find(|e| e.1 == last).map_or(last, |e| e.0);
                out.extend_from_slice(&[b'\\', letter])?;
            }
        }
    }
    Ok(())
}

pub(super) fn write_csv(
    value: &[u8],
    dialect: &Dialect,
    force: bool,
    out: &mut Buffer,
) -> Result<()> {
    let Dialect { delimiter, quote, escape, .. } = *dialect;
    let is_special = |byte: &u8| [delimiter, quote, b'\n', b'\r'].contains(byte);
    if !force && value != dialect.null.as_bytes() && !value.iter().any(is_special) {
        return out.extend_from_slice(value);
    }
    out.push(quote)?;
    let mut rest = value;
    while let Some(at) = memchr2(quote, escape, rest) {
        out.extend_from_slice(&rest[..at])?;
        out.extend_from_slice(&[escape, rest[at]])?;
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest)?;
    out.push(quote)
}
