//! Checks JSON text, and turns it into `jsonb`.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::{Tag, build};
use crate::errors::clip;
use crate::numeric::{Numeric, charge_scratch};
use crate::text::push_char;
use crate::{Call, Datum};

pub(crate) fn validate(call: &Call<'_>, text: &str) -> Result<()> {
    Parser { call, text, at: 0 }.document(None)
}

pub(crate) fn to_binary<'a>(call: &Call<'a>, text: &str) -> Result<Datum<'a>> {
    let mut out = call.buffer();
    Parser { call, text, at: 0 }.document(Some(&mut out))?;
    call.bytes(&out)
}

/// Takes the next key or value from the inside of an array or object that is known to be valid.
pub(super) fn take_item<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (mut depth, mut in_string, mut at) = (0usize, false, 0);
    while let Some(&byte) = rest.get(at) {
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => at += 1,
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            (false, b',' | b':') if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    let item = rest.get(..at)?.trim_ascii();
    *rest = rest.get(at + 1..).unwrap_or_default();
    (!item.is_empty()).then_some(item)
}

pub(super) fn is_number(token: &[u8]) -> bool {
    let digits = |rest: &mut &[u8]| {
        rest.split_off(..rest.iter().take_while(|byte| byte.is_ascii_digit()).count())
            .is_some_and(|run| !run.is_empty())
    };
    let eat = |rest: &mut &[u8], any: &[u8]| {
        rest.first().is_some_and(|byte| any.contains(byte)) && rest.split_off_first().is_some()
    };
    let rest = &mut &*token;
    eat(rest, b"-");
    let mantissa = (eat(rest, b"0") || digits(rest)) && (!eat(rest, b".") || digits(rest));
    let exponent = !eat(rest, b"eE") || {
        eat(rest, b"+-");
        digits(rest)
    };
    mantissa && exponent && rest.is_empty()
}

struct Parser<'p, 'a> {
    call: &'p Call<'a>,
    text: &'p str,
    at: usize,
}

impl<'p> Parser<'p, '_> {
    fn document(mut self, out: Option<&mut Buffer>) -> Result<()> {
        let first = self.token()?;
        self.value(first, out)?;
        match self.token()? {
            "" => Ok(()),
            extra => Err(self.expected("end of input", extra)),
        }
    }

    fn error(&self, state: SqlState, message: &str, detail: impl Into<String>) -> Error {
        let (before, after) = self.text.split_at(self.text.ceil_char_boundary(self.at));
        let line = before.rsplit('\n').next().unwrap_or_default();
        let shown =
            if line.len() > 52 { &line[line.ceil_char_boundary(line.len() - 49)..] } else { line };
        let dots = |cut: bool| if cut { "..." } else { "" };
        let (lead, trail) = (
            dots(shown.len() < line.len()),
            dots(!after.is_empty() && !after.starts_with(['\n', '\r'])),
        );
        let number = before.matches('\n').count() + 1;
        Error::new(state, message)
            .detail(detail)
            .context(format!("JSON data, line {number}: {lead}{shown}{trail}"))
    }

    fn invalid(&self, detail: impl Into<String>) -> Error {
        self.error(
            SqlState::INVALID_TEXT_REPRESENTATION,
            "invalid input syntax for type json",
            detail,
        )
    }

    fn expected(&self, what: &str, found: &str) -> Error {
        match found {
            "" => self.invalid("The input string ended unexpectedly."),
            _ => self.invalid(format!("Expected {what}, but found \"{}\".", clip(found))),
        }
    }

    /// The next token, which is empty at the end.
    fn token(&mut self) -> Result<&'p str> {
        let bytes = self.text.as_bytes();
        self.at += bytes[self.at..].iter().take_while(|byte| b" \t\n\r".contains(byte)).count();
        let start = self.at;
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
        let Some(&first) = bytes.get(start) else { return Ok("") };
        self.at += 1;
        let valid = match first {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => true,
            b'"' => self.skip_string()?,
            b'-' | b'0'..=b'9' => {
                let continues = |pair: &&[u8]| {
                    in_word(&pair[1])
                        || matches!(pair, [b'0'..=b'9', b'.'] | [b'e' | b'E', b'+' | b'-'])
                };
                self.at += bytes[start..].windows(2).take_while(continues).count();
                is_number(&bytes[start..self.at])
            }
            _ => {
                self.at = self
                    .at
                    .max(start + bytes[start..].iter().take_while(|byte| in_word(byte)).count());
                matches!(&bytes[start..self.at], b"true" | b"false" | b"null")
            }
        };
        let token = &self.text[start..self.at];
        if valid {
            Ok(token)
        } else {
            Err(self.invalid(format!("Token \"{}\" is invalid.", clip(token))))
        }
    }

    /// Moves past a string's closing quote, or returns false if it has none.
    fn skip_string(&mut self) -> Result<bool> {
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            self.at += rest
                .iter()
                .take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\')
                .count();
            match self.text.as_bytes()[self.at..] {
                [] | [b'\\'] => {
                    self.at = self.text.len();
                    return Ok(false);
                }
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(true);
                }
                [b'\\', b'u', ref digits @ ..] => {
                    let good =
                        digits.iter().take(4).take_while(|digit| digit.is_ascii_hexdigit()).count();
                    self.at += 2 + good;
                    if good < digits.len().min(4) {
                        self.at += 1;
                        return Err(
                            self.invalid("\"\\u\" must be followed by four hexadecimal digits.")
                        );
                    }
                }
                [b'\\', escaped, ..] => {
                    let start = self.at;
                    self.at = self.text.ceil_char_boundary(start + 2);
                    if !b"\"\\/bfnrt".contains(&escaped) {
                        return Err(self.invalid(format!(
                            "Escape sequence \"{}\" is invalid.",
                            &self.text[start..self.at]
                        )));
                    }
                }
                [control, ..] => {
                    return Err(self.invalid(format!(
                        "Character with value 0x{control:02x} must be escaped."
                    )));
                }
            }
        }
    }

    fn unescape(&self, token: &str, out: &mut Buffer) -> Result<()> {
        let unit = |text: &str| u32::from_str_radix(text.strip_prefix('u')?.get(..4)?, 16).ok();
        let mut rest = &token[1..token.len() - 1];
        while let Some((plain, escape)) = rest.split_once('\\') {
            out.extend_from_slice(plain.as_bytes())?;
            let low = || unit(escape[5..].strip_prefix('\\')?);
            let (code, len) = match unit(escape) {
                None => (
                    "btn fr"
                        .find(&escape[..1])
                        .map_or(escape.as_bytes()[0].into(), |at| 8 + at as u32),
                    1,
                ),
                Some(0) => {
                    let message = "unsupported Unicode escape sequence";
                    return Err(self.error(
                        SqlState::UNTRANSLATABLE_CHARACTER,
                        message,
                        "\\u0000 cannot be converted to text.",
                    ));
                }
                Some(high @ 0xD800..0xDC00) => match low() {
                    Some(low @ 0xDC00..0xE000) => {
                        (0x10000 + ((high & 0x3FF) << 10 | low & 0x3FF), 11)
                    }
                    Some(0xD800..0xDC00) => {
                        return Err(self
                            .invalid("Unicode high surrogate must not follow a high surrogate."));
                    }
                    _ => (high, 5),
                },
                Some(code) => (code, 5),
            };
            let lone = || self.invalid("Unicode low surrogate must follow a high surrogate.");
            push_char(out, char::from_u32(code).ok_or_else(lone)?)?;
            rest = &escape[len..];
        }
        out.extend_from_slice(rest.as_bytes())
    }

    /// Reads the value that starts with `token`.
    fn value(&mut self, token: &str, out: Option<&mut Buffer>) -> Result<()> {
        let tag = super::Json::Text(token.as_bytes()).tag();
        match (tag, out) {
            _ if matches!(token, "" | "}" | "]" | "," | ":") => {
                Err(self.expected("JSON value", token))
            }
            (Tag::Array | Tag::Object, None) => {
                self.call.account().check_stack().and_then(|()| self.items(tag, None))
            }
            (Tag::Array | Tag::Object, Some(out)) => {
                build(tag, out, |out| self.items(tag, Some(out)))
            }
            (_, None) => Ok(()),
            (Tag::String, Some(out)) => build(tag, out, |out| self.unescape(token, out)),
            (Tag::Number, Some(out)) => {
                let _scratch = charge_scratch(self.call, token.len().min(1 << 16))?;
                build(tag, out, |out| Numeric::parse(token)?.append(out))
            }
            (_, Some(out)) => out.push(tag as u8),
        }
    }

    fn items(&mut self, tag: Tag, mut out: Option<&mut Buffer>) -> Result<()> {
        let close = if tag == Tag::Array { "]" } else { "}" };
        let (mut token, mut wanted) = (self.token()?, "string or \"}\"");
        if token == close {
            return Ok(());
        }
        loop {
            if tag == Tag::Object {
                if !token.starts_with('"') {
                    return Err(self.expected(wanted, token));
                }
                self.value(token, out.as_deref_mut())?;
                token = match self.token()? {
                    ":" => self.token()?,
                    other => return Err(self.expected("\":\"", other)),
                };
            }
            self.value(token, out.as_deref_mut())?;
            (token, wanted) = match self.token()? {
                "," => (self.token()?, "string"),
                last if last == close => return Ok(()),
                other => return Err(self.expected(&format!("\",\" or \"{close}\""), other)),
            };
        }
    }
}
