//! Takes the literals out of a statement, so that texts that differ only in them share a plan.
//!
//! The key is the text with each literal replaced by one byte that names its type.
//!
//! # Invariants
//! - L1: texts with equal keys lex to the same tokens, but for the values of their literals. No
//!   marker can occur in UTF-8, and every other byte is kept.
//! - L2: their literals have the same types in the tree, with or without a minus sign. So the two
//!   magnitudes whose type depends on the sign stay in the key.
//! - L3: literal `n` of the list is the token whose ordinal in the tree is `n`.

use plimsoll_base::Result;
use plimsoll_memory::{Arena, Buffer, ChargedVec};

use crate::ast::LiteralKind;
use crate::lexer::{Kind, Lexeme, scan, value};

/// A literal token of the text that was given to [`lift`].
#[derive(Clone, Copy, Debug)]
pub struct Lifted {
    integer: i64,
    start: u32,
    end: u32,
    token: Kind,
    kind: LiteralKind,
}

impl Lifted {
    /// Its type, were there no minus sign before it.
    #[inline]
    pub fn kind(&self) -> LiteralKind {
        self.kind
    }

    /// The value of an `Int4` or an `Int8`, never negative.
    #[inline]
    pub fn integer(&self) -> Option<i64> {
        matches!(self.kind, LiteralKind::Int4 | LiteralKind::Int8).then_some(self.integer)
    }

    /// The byte at which it starts.
    #[inline]
    pub fn pos(&self) -> u32 {
        self.start
    }

    /// The token as written in `text`.
    #[inline]
    pub fn raw<'t>(&self, text: &'t str) -> &'t str {
        &text[self.start as usize..self.end as usize]
    }

    /// What [`Literal::text`](crate::ast::Literal::text) would be. It fails as parsing would on a
    /// bad escape, and uses the arena only if there is something to unescape.
    pub fn text<'a>(&self, text: &'a str, arena: &'a Arena) -> Result<&'a str> {
        let token = Lexeme { kind: self.token, start: self.start as usize, end: self.end as usize };
        value::literal(text, token, arena)
    }
}

/// Replaces the contents of `key` and `literals` with those of `text`, and says whether it is
/// exactly one statement with no flawed token. If not, they mean nothing: parse the text.
pub fn lift(text: &str, key: &mut Buffer, literals: &mut ChargedVec<Lifted>) -> Result<bool> {
    key.clear();
    literals.clear();
    if u32::try_from(text.len()).is_err() {
        return Ok(false);
    }
    let bytes = text.as_bytes();
    let key = key.reserve(bytes.len())?;
    let (mut at, mut copied) = (0, 0);
    let (mut begun, mut ended) = (false, false);
    loop {
        let token = scan(bytes, at);
        at = token.end;
        match token.kind {
            Kind::End => break,
            Kind::Invalid(_) => return Ok(false),
            Kind::Symbol if bytes[token.start] == b';' => {
                ended = begun;
                continue;
            }
            _ if ended => return Ok(false),
            kind if kind.is_literal() => {
                let (literal, stays) = classify(text, token);
                literals.push(literal)?;
                if !stays {
                    key.extend_from_slice(&bytes[copied..token.start]);
                    key.push(FIRST_MARKER + literal.kind as u8);
                    copied = token.end;
                }
            }
            _ => {}
        }
        begun = true;
    }
    key.extend_from_slice(&bytes[copied..]);
    Ok(begun)
}

/// The first of the eight bytes that UTF-8 never uses at its top.
const FIRST_MARKER: u8 = 0xF8;

/// Any number of this many digits fits in 64 bits.
const SAFE_DIGITS: usize = 19;

/// The literal, and whether it must stay in the key (L2).
#[inline]
fn classify(text: &str, token: Lexeme) -> (Lifted, bool) {
    let raw = &text.as_bytes()[token.start..token.end];
    let magnitude = match token.kind {
        Kind::Digits if raw.len() <= SAFE_DIGITS => {
            Some(raw.iter().fold(0u64, |sum, digit| sum * 10 + u64::from(digit - b'0')).into())
        }
        Kind::Digits | Kind::Integer => value::magnitude(&text[token.start..token.end]),
        _ => None,
    };
    let kind = match token.kind {
        Kind::String => LiteralKind::String,
        Kind::BitString => LiteralKind::BitString,
        _ => value::number_kind(magnitude, false),
    };
    let (start, end) = (token.start as u32, token.end as u32);
    let integer = magnitude.unwrap_or(0) as i64;
    let stays = magnitude == Some(1 << 31) || magnitude == Some(1 << 63);
    (Lifted { integer, start, end, token: token.kind, kind }, stays)
}
