//! The tokens of a `jsonpath`.

use plimsoll_base::{Error, Result, SqlState};

use crate::errors::clip;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    End,
    Symbol(&'static str),
    Word(String),
    String(String),
    Variable(String),
    Number { is_integer: bool },
}

const SYMBOLS: &str = "&& || ** <= >= == != <> < > ! ? % $ . [ ] { } ( ) | & = @ # , * : - + /";

pub(super) struct Lexer<'t> {
    pub rest: &'t str,
    /// The last token, as written.
    pub written: &'t str,
}

/// A syntax error at `near`, which is empty at the end.
pub(super) fn error_near(problem: &str, near: &str) -> Error {
    let place = match near {
        "" => "at end".into(),
        _ => format!("at or near \"{}\"", clip(near)),
    };
    Error::new(SqlState::SYNTAX_ERROR, format!("{problem} {place} of jsonpath input"))
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r' | '\x0c')
}

fn in_word(c: char) -> bool {
    !is_blank(c) && c != '"' && !SYMBOLS.contains(c)
}

impl Lexer<'_> {
    pub fn next(&mut self) -> Result<Token> {
        loop {
            self.rest = self.rest.trim_start_matches(is_blank);
            let Some(comment) = self.rest.strip_prefix("/*") else { break };
            let end = comment.split_once("*/");
            self.rest = end.ok_or_else(|| error_near("unexpected end of comment", ""))?.1;
        }
        let start = self.rest;
        let token = match start.as_bytes() {
            [] => Token::End,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [b'"', ..] => Token::String(self.quoted(1)?),
            [b'$', b'"', ..] => Token::Variable(self.quoted(2)?),
            [b'$', ..] if start[1..].starts_with(in_word) => {
                self.rest = &start[1..];
                Token::Variable(self.text(in_word)?)
            }
            _ => match SYMBOLS.split(' ').find(|symbol| start.starts_with(symbol)) {
                Some(symbol) => {
                    self.rest = &start[symbol.len()..];
                    Token::Symbol(symbol)
                }
                None => Token::Word(self.text(in_word)?),
            },
        };
        self.written = &start[..start.len() - self.rest.len()];
        Ok(token)
    }

    fn number(&mut self) -> Result<Token> {
        let bytes = self.rest.as_bytes();
        let run = |from: usize, radix: u32| {
            let is_digit =
                |at: usize| bytes.get(at).is_some_and(|&b| char::from(b).is_digit(radix));
            let goes_on = |&at: &usize| {
                is_digit(at) || (at > from && bytes.get(at) == Some(&b'_') && is_digit(at + 1))
            };
            from + (from..).take_while(goes_on).count()
        };
        let radix = match bytes {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'o' | b'O', ..] => 8,
            [b'0', b'b' | b'B', ..] => 2,
            _ => 10,
        };
        let whole = match bytes[0] {
            _ if radix != 10 && run(2, radix) > 2 => run(2, radix),
            b'0' => 1,
            _ => run(0, 10),
        };
        let mut end = whole;
        if radix == 10 && bytes.get(end) == Some(&b'.') {
            end = run(end + 1, 10);
        }
        if radix == 10 && matches!(bytes.get(end), Some(b'e' | b'E')) {
            let digits = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
            if run(digits, 10) > digits {
                end = run(digits, 10);
            } else if digits > end + 1 {
                return Err(error_near("invalid numeric literal", &self.rest[..digits]));
            }
        }
        if self.rest[end..].starts_with(in_word) {
            let junk = &self.rest[..self.rest.ceil_char_boundary(end + 1)];
            return Err(error_near("trailing junk after numeric literal", junk));
        }
        self.rest = &self.rest[end..];
        Ok(Token::Number { is_integer: end == whole })
    }

    fn quoted(&mut self, opening: usize) -> Result<String> {
        self.rest = &self.rest[opening..];
        let text = self.text(|c| c != '"')?;
        let closed = self.rest.strip_prefix('"');
        self.rest = closed.ok_or_else(|| error_near("unterminated quoted string", ""))?;
        Ok(text)
    }

    /// Characters and escapes for as long as `belongs` allows.
    fn text(&mut self, belongs: fn(char) -> bool) -> Result<String> {
        let mut text = String::new();
        while let Some(c) = self.rest.chars().next().filter(|&c| belongs(c)) {
            self.rest = &self.rest[c.len_utf8()..];
            text.push(if c == '\\' { self.escape()? } else { c });
        }
        Ok(text)
    }

    fn escape(&mut self) -> Result<char> {
        let c = self.rest.chars().next();
        let c = c.ok_or_else(|| error_near("unexpected end after backslash", "\\"))?;
        self.rest = &self.rest[c.len_utf8()..];
        let lone = || {
            Error::new(
                SqlState::INVALID_TEXT_REPRESENTATION,
                "invalid input syntax for type jsonpath",
            )
            .detail("Unicode low surrogate must follow a high surrogate.")
        };
        let code = match c {
            'x' | 'u' => match self.code(c)? {
                high @ 0xD800..0xDC00 => {
                    self.rest = self.rest.strip_prefix("\\u").ok_or_else(lone)?;
                    let low = Some(self.code('u')?).filter(|low| (0xDC00..0xE000).contains(low));
                    0x10000 + ((high & 0x3FF) << 10 | low.ok_or_else(lone)? & 0x3FF)
                }
                code => code,
            },
            _ => "btnvfr".find(c).map_or(c.into(), |at| 8 + at as u32),
        };
        if code == 0 {
            let message = "unsupported Unicode escape sequence";
            return Err(Error::new(SqlState::UNTRANSLATABLE_CHARACTER, message)
                .detail("\\u0000 cannot be converted to text."));
        }
        char::from_u32(code).ok_or_else(lone)
    }

    /// The digits after `\x` or `\u`.
    fn code(&mut self, letter: char) -> Result<u32> {
        let braced = self.rest.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (problem, split) = match letter {
            'x' => ("invalid hexadecimal character sequence", self.rest.split_at_checked(2)),
            _ => ("invalid Unicode escape sequence", braced.or(self.rest.split_at_checked(4))),
        };
        let read = split.filter(|it| !it.0.starts_with('+'));
        let read =
            read.and_then(|(digits, rest)| Some((u32::from_str_radix(digits, 16).ok()?, rest)));
        let (code, rest) = read.ok_or_else(|| {
            let good = self.rest.bytes().take_while(u8::is_ascii_hexdigit).count();
            error_near(problem, &format!("\\{letter}{}", &self.rest[..good]))
        })?;
        self.rest = rest;
        Ok(code)
    }
}
