//! Keeping passwords out of whatever shows a statement's text.

use std::borrow::Cow;
use std::ops::Range;

use crate::lexer::{Kind, scan};

/// What is shown in a password's place.
pub const HIDDEN_PASSWORD: &str = "'********'";

/// Where `text` has a password, or something that was meant as one: in CREATE or ALTER of a role,
/// every string but an expiry date or a setting's value, and whatever else follows PASSWORD. The
/// text need not parse, nor be complete.
pub fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is = |word: &str, any: &[&str]| any.iter().any(|it| it.eq_ignore_ascii_case(word));
    let (mut at, mut previous, mut is_of_role) = (0, "", false);
    std::iter::from_fn(move || {
        loop {
            let token = scan(text.as_bytes(), at);
            if token.kind == Kind::End || at >= text.len() {
                return None;
            }
            at = text.ceil_char_boundary(token.end.max(at + 1));
            let range = text.floor_char_boundary(token.start)..at;
            let word = &text[range.clone()];
            let before = std::mem::replace(&mut previous, word);
            if !is_of_role {
                is_of_role =
                    is(before, &["create", "alter"]) && is(word, &["role", "user", "group"]);
            } else if is(before, &["password"]) && !is(word, &["null", ";", "password"]) {
                // What follows a stray `=` is as secret.
                previous = if word == "=" { before } else { previous };
                return Some(range);
            } else if is(word, &[";", "set"]) {
                is_of_role = false;
            } else if matches!(token.kind, Kind::String | Kind::Invalid(_))
                && !is(before, &["until"])
            {
                return Some(range);
            }
        }
    })
}

/// `text` with [`HIDDEN_PASSWORD`] for each of its [`passwords`].
pub fn hide_passwords(text: &str) -> Cow<'_, str> {
    let (mut shown, mut copied) = (String::new(), 0);
    for range in passwords(text) {
        shown.push_str(&text[copied..range.start.max(copied)]);
        shown.push_str(HIDDEN_PASSWORD);
        copied = range.end;
    }
    if copied == 0 { text.into() } else { (shown + &text[copied..]).into() }
}
