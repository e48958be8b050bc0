//! Splits a date or time template into its patterns and literal text.

use super::{eat, take_literal};

/// Longer ones come before those that they start with.
const PATTERNS: &str = "A.D. A.M. AD AM B.C. BC CC DAY DDD DD DY Day Dy D FF1 FF2 FF3 FF4 FF5 \
    FF6 FX HH24 HH12 HH IDDD ID IW IYYY IYY IY I J MI MM MONTH MON MS Month Mon OF P.M. PM Q RM \
    SSSSS SSSS SS TZH TZM TZ US WW W Y,YYY YYYY YYY YY Y";

#[derive(Clone, Copy)]
pub(super) struct Pattern<'t> {
    /// As listed in [`PATTERNS`].
    pub name: &'static str,
    pub written: &'t str,
    /// Neither `FM` nor, for a word, `TM` came before it.
    pub padded: bool,
    /// `TH` or `th` follows; true for the first.
    pub ordinal: Option<bool>,
}

impl Pattern<'_> {
    pub fn is_word(&self) -> bool {
        let words =
            "A.D. A.M. AD AM B.C. BC DAY DY Day Dy FX MONTH MON Month Mon OF P.M. PM RM TZH TZ";
        words.split(' ').any(|word| word == self.name)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Item<'t> {
    Pattern(Pattern<'t>),
    Literal { c: char, quoted: bool },
}

pub(super) fn items(mut rest: &str) -> impl Iterator<Item = Item<'_>> + Clone {
    let mut quoted = false;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            if !quoted && rest.starts_with(|c: char| c.is_ascii_alphabetic()) {
                let fill = eat(&mut rest, "FM");
                let (translated, before) = (!fill && eat(&mut rest, "TM"), rest);
                if let Some(name) = PATTERNS.split(' ').find(|name| eat(&mut rest, name)) {
                    let upper = rest.starts_with("TH");
                    let ordinal = eat(&mut rest, "TH").then_some(upper);
                    if ordinal.is_none() {
                        rest = rest.strip_prefix("SP").unwrap_or(rest);
                    }
                    let pattern =
                        Pattern { name, written: &before[..name.len()], padded: !fill, ordinal };
                    let is_name = pattern.is_word() && name.starts_with(['D', 'M']);
                    return Some(Item::Pattern(Pattern {
                        padded: !(fill || (translated && is_name)),
                        ..pattern
                    }));
                }
            }
            if let Some(c) = take_literal(&mut rest, &mut quoted) {
                return Some(Item::Literal { c, quoted });
            }
        }
        None
    })
}
