//! What a token means: names folded, strings unescaped, numbers in plain decimal. The result
//! borrows from the text wherever the text already says it that way.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::{Arena, Buffer};

use super::{
    Kind, Lexeme, Quoting, byte, closing_quote, continuation, error_near, is_space,
    uescape_operand, unicode_body,
};
use crate::ast::LiteralKind;

/// A `Word` or a `QuotedWord` as a name, not yet truncated.
pub fn identifier<'a>(text: &'a str, token: Lexeme, arena: &'a Arena) -> Result<&'a str> {
    let raw = &text[token.start..token.end];
    match token.kind {
        Kind::QuotedWord if raw.starts_with('"') => unquote(raw, arena),
        Kind::QuotedWord => unicode(text, token, arena),
        _ => fold(raw, arena),
    }
}

/// In lower case. As in PostgreSQL under UTF-8, only ASCII letters fold.
pub fn fold<'a>(word: &'a str, arena: &'a Arena) -> Result<&'a str> {
    if !word.bytes().any(|b| b.is_ascii_uppercase()) {
        return Ok(word);
    }
    let copy = arena.copy_slice(word.as_bytes())?;
    copy.make_ascii_lowercase();
    utf8(copy)
}

/// The name between double quotes.
pub fn unquote<'a>(quoted: &'a str, arena: &'a Arena) -> Result<&'a str> {
    let inner = &quoted[1..quoted.len() - 1];
    if !inner.contains('"') {
        return Ok(inner);
    }
    build(arena, |out| push_undoubled(out, inner.as_bytes(), b'"'))
}

/// The value of a literal token, as [`Literal::text`](crate::ast::Literal::text) describes it.
pub fn literal<'a>(text: &'a str, token: Lexeme, arena: &'a Arena) -> Result<&'a str> {
    let raw = &text[token.start..token.end];
    let bytes = text.as_bytes();
    match (token.kind, raw.as_bytes()[0].to_ascii_lowercase()) {
        (Kind::Digits, _) => Ok(raw),
        (Kind::Integer | Kind::Decimal, _) => decimal(raw, token.start, arena),
        (_, b'$') => {
            let tag = raw[1..].find('$').map_or(0, |n| n + 2);
            Ok(&raw[tag..raw.len() - tag])
        }
        (_, b'\'') if !raw[1..raw.len() - 1].contains('\'') => Ok(&raw[1..raw.len() - 1]),
        (_, b'\'') => standard(bytes, token.start, arena),
        (_, b'u') => unicode(text, token, arena),
        (_, b'e') => build(arena, |out| {
            segments(bytes, token.start + 1, Quoting::Backslash)
                .try_for_each(|(start, end)| push_unescaped(out, text, start, end))
        }),
        (_, base) => build(arena, |out| {
            out.push(base)?;
            segments(&bytes[..token.end], token.start + 1, Quoting::Standard)
                .try_for_each(|(start, end)| out.extend_from_slice(&bytes[start..end]))
        }),
    }
}

/// The value of an integer token, unless it needs more than 128 bits.
pub fn magnitude(raw: &str) -> Option<u128> {
    let (radix, digits) = split_base(raw);
    digits.chars().filter(|&c| c != '_').try_fold(0u128, |sum, digit| {
        sum.checked_mul(radix.into())?.checked_add(digit.to_digit(radix)?.into())
    })
}

/// The narrowest type that holds a number. One with a point or an exponent has no `magnitude`.
#[inline]
pub fn number_kind(magnitude: Option<u128>, negative: bool) -> LiteralKind {
    match magnitude.map(|m| m.saturating_sub(negative.into())) {
        Some(m) if m <= i32::MAX as u128 => LiteralKind::Int4,
        Some(m) if m <= i64::MAX as u128 => LiteralKind::Int8,
        _ => LiteralKind::Numeric,
    }
}

fn split_base(raw: &str) -> (u32, &str) {
    match raw.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &raw[2..]),
        [b'0', b'o' | b'O', ..] => (8, &raw[2..]),
        [b'0', b'b' | b'B', ..] => (2, &raw[2..]),
        _ => (10, raw),
    }
}

fn decimal<'a>(raw: &'a str, pos: usize, arena: &'a Arena) -> Result<&'a str> {
    if split_base(raw).0 != 10 {
        let too_wide = || Error::unsupported("a non-decimal integer of over 128 bits");
        let value = magnitude(raw).ok_or_else(|| too_wide().at(pos as u32))?;
        arena.copy_str(&value.to_string())
    } else if raw.contains('_') {
        build(arena, |out| raw.split('_').try_for_each(|s| out.extend_from_slice(s.as_bytes())))
    } else {
        Ok(raw)
    }
}

fn build(arena: &Arena, write: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<&str> {
    let mut out = Buffer::new(&arena.account());
    write(&mut out)?;
    arena.copy_str(utf8(&out)?)
}

/// Escapes can make bytes that are not text.
fn utf8(bytes: &[u8]) -> Result<&str> {
    let checked = std::str::from_utf8(bytes);
    let valid = checked.map_or_else(|error| error.valid_up_to(), str::len);
    let at = memchr::memchr(0, &bytes[..valid]).unwrap_or(valid);
    if let (Ok(text), true) = (checked, at == bytes.len()) {
        return Ok(text);
    }
    let width = match bytes[at].leading_ones() {
        width @ 2..=4 => width as usize,
        _ => 1,
    };
    let shown: Vec<_> = bytes[at..].iter().take(width).map(|b| format!("0x{b:02x}")).collect();
    Err(Error::new(
        SqlState::CHARACTER_NOT_IN_REPERTOIRE,
        format!("invalid byte sequence for encoding \"UTF8\": {}", shown.join(" ")),
    ))
}

/// What lies between the quotes on each line of a continued string.
fn segments(text: &[u8], open: usize, quoting: Quoting) -> impl Iterator<Item = (usize, usize)> {
    let mut next = Some(open);
    std::iter::from_fn(move || {
        let open = next?;
        let close = closing_quote(text, open, quoting)?;
        next = continuation(text, close + 1);
        Some((open + 1, close))
    })
}

fn push_undoubled(out: &mut Buffer, mut bytes: &[u8], quote: u8) -> Result<()> {
    while let Some(at) = memchr::memchr(quote, bytes) {
        out.extend_from_slice(&bytes[..=at])?;
        bytes = &bytes[at + 2..];
    }
    out.extend_from_slice(bytes)
}

fn standard<'a>(text: &[u8], open: usize, arena: &'a Arena) -> Result<&'a str> {
    build(arena, |out| {
        segments(text, open, Quoting::Standard)
            .try_for_each(|(start, end)| push_undoubled(out, &text[start..end], b'\''))
    })
}

/// The value of up to `most` leading digits, and how many there were.
fn leading_digits(bytes: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = bytes.iter().take(most).map_while(|&b| char::from(b).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

const BAD_PAIR: &str = "invalid Unicode surrogate pair";

/// Turns escaped code points into characters, joining UTF-16 surrogate pairs.
#[derive(Default)]
struct CodePoints {
    high: Option<u32>,
}

impl CodePoints {
    fn push(&mut self, out: &mut Buffer, code: u32, fail: impl Fn(&str) -> Error) -> Result<()> {
        let code = match (self.high.take(), code) {
            (Some(high), 0xDC00..=0xDFFF) => 0x10000 + ((high & 0x3FF) << 10) + (code & 0x3FF),
            (Some(_), _) | (None, 0xDC00..=0xDFFF) => return Err(fail(BAD_PAIR)),
            (None, 0xD800..=0xDBFF) => {
                self.high = Some(code);
                return Ok(());
            }
            (None, _) => code,
        };
        match char::from_u32(code).filter(|&c| c != '\0') {
            Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
            None => Err(fail("invalid Unicode escape value")),
        }
    }
}

/// Appends one segment of an `E'...'` string.
fn push_unescaped(out: &mut Buffer, text: &str, mut at: usize, end: usize) -> Result<()> {
    let bytes = &text.as_bytes()[..end];
    let mut points = CodePoints::default();
    loop {
        let (first, second) = (byte(bytes, at), byte(bytes, at + 1));
        if first == b'\\' && second.eq_ignore_ascii_case(&b'u') {
            let wanted = if second == b'u' { 4 } else { 8 };
            let (code, count) = leading_digits(&bytes[at + 2..], 16, wanted);
            if count < wanted {
                return Err(Error::new(
                    SqlState::INVALID_ESCAPE_SEQUENCE,
                    "invalid Unicode escape",
                )
                .hint("Unicode escapes must be \\uXXXX or \\UXXXXXXXX.")
                .at(at as u32));
            }
            points.push(out, code, |message| error_near(message, &text[at..at + 2 + count], at))?;
            at += 2 + count;
            continue;
        }
        if points.high.is_some() {
            return Err(error_near(BAD_PAIR, &text[at..text.ceil_char_boundary(at + 1)], at));
        }
        if at == end {
            return Ok(());
        }
        let (value, len) = match (first, second) {
            (b'\\', b'0'..=b'7') => {
                let (value, count) = leading_digits(&bytes[at + 1..], 8, 3);
                (value as u8, 1 + count)
            }
            (b'\\', b'x') if byte(bytes, at + 2).is_ascii_hexdigit() => {
                let (value, count) = leading_digits(&bytes[at + 2..], 16, 2);
                (value as u8, 2 + count)
            }
            (b'\\', b'b') => (0x08, 2),
            (b'\\', b'f') => (0x0C, 2),
            (b'\\', b'n') => (b'\n', 2),
            (b'\\', b'r') => (b'\r', 2),
            (b'\\', b't') => (b'\t', 2),
            (b'\\', b'v') => (0x0B, 2),
            (b'\\' | b'\'', _) => (second, 2),
            _ => (first, 1),
        };
        out.push(value)?;
        at += len;
    }
}

/// A `U&` string or identifier.
fn unicode<'a>(text: &'a str, token: Lexeme, arena: &'a Arena) -> Result<&'a str> {
    let (bytes, open) = (text.as_bytes(), token.start + 2);
    let (kind, end) = unicode_body(bytes, token.start, bytes[open]);
    let body = match kind {
        Kind::QuotedWord => unquote(&text[open..end], arena)?,
        _ => standard(bytes, open, arena)?,
    };
    let escape = match uescape_operand(bytes, end) {
        None => b'\\',
        Some(operand) => match literal(text, operand, arena)?.as_bytes() {
            &[b] if !b.is_ascii_hexdigit() && !is_space(b) && !b"+'\"".contains(&b) => b,
            _ => {
                let near = &text[operand.start..operand.end];
                return Err(error_near("invalid Unicode escape character", near, operand.start));
            }
        },
    };
    build(arena, |out| push_unicode(out, body.as_bytes(), escape, open + 1))
}

/// Appends the body of a `U&` token, which starts at `pos` in the text.
fn push_unicode(out: &mut Buffer, body: &[u8], escape: u8, pos: usize) -> Result<()> {
    let mut points = CodePoints::default();
    let mut at = 0;
    loop {
        let here = (pos + at) as u32;
        let fail = |message: &str| Error::new(SqlState::SYNTAX_ERROR, message).at(here);
        let escaped = at < body.len() && body[at] == escape;
        if escaped && byte(body, at + 1) != escape {
            let (skip, wanted) = if byte(body, at + 1) == b'+' { (2, 6) } else { (1, 4) };
            let (code, count) = leading_digits(&body[at + skip..], 16, wanted);
            if count < wanted {
                let hint = "Unicode escapes must be \\XXXX or \\+XXXXXX.";
                return Err(fail("invalid Unicode escape").hint(hint));
            }
            points.push(out, code, fail)?;
            at += skip + count;
        } else if points.high.is_some() {
            return Err(fail(BAD_PAIR));
        } else if let Some(&plain) = body.get(at) {
            out.push(plain)?;
            at += 1 + usize::from(escaped);
        } else {
            return Ok(());
        }
    }
}
