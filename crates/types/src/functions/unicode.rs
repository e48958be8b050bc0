//! Normal forms and escapes of text, and splitting qualified names.

use plimsoll_base::{Error, Result, SqlState};
use unicode_normalization::UnicodeNormalization;

use super::scalar;
use super::series::Collected;
use crate::errors::{clip, invalid_parameter};
use crate::io::is_space;
use crate::text::push_char;
use crate::{Call, Datum, Function, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("normalize"(TEXT, TEXT) -> TEXT, normalize).optional(1),
    scalar!("is_normalized"(TEXT, TEXT) -> BOOL, |call, args| Ok((normalize(call, args)? == args[0]).into())).optional(1),
    scalar!("unistr"(TEXT) -> TEXT, unescape),
    scalar!("parse_ident"(TEXT, BOOL) -> TEXT_ARRAY, parse_ident).optional(1),
    ];

fn normalize<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (text, form) = (args[0].str(), args.get(1).map_or("NFC", |form| clip(form.str())));
    let chars: &mut dyn Iterator<Item = char> = match &*form.to_ascii_uppercase() {
        "NFC" => &mut text.nfc(),
        "NFD" => &mut text.nfd(),
        "NFKC" => &mut text.nfkc(),
        "NFKD" => &mut text.nfkd(),
        _ => return Err(invalid_parameter(format!("invalid normalization form: {form}"))),
    };
    // A run of combining marks is held whole, to be sorted.
    let longest = text.split(|c: char| c.is_ascii()).map(str::len).max().unwrap_or(0);
    let (_marks, mut out) = (call.account().charge(16 * longest)?, call.buffer());
    for c in chars {
        push_char(&mut out, c)?;
    }
    call.bytes(&out)
}

fn unescape<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let unpaired = || Error::new(SqlState::SYNTAX_ERROR, "invalid Unicode surrogate pair");
    let (mut rest, mut out, mut high) = (args[0].str(), call.buffer(), None);
    while let Some((plain, escape)) = rest.split_once('\\') {
        if high.is_some() && (!plain.is_empty() || escape.starts_with('\\')) {
            return Err(unpaired());
        }
        out.extend_from_slice(plain.as_bytes())?;
        let (start, end) = match escape.as_bytes() {
            [b'\\', ..] => {
                rest = &escape[1..];
                out.push(b'\\')?;
                continue;
            }
            [b'u', ..] => (1, 5),
            [b'+', ..] => (1, 7),
            [b'U', ..] => (1, 9),
            _ => (0, 4),
        };
        let digits = escape.get(start..end).filter(|it| !it.starts_with('+'));
        let code = digits.and_then(|it| u32::from_str_radix(it, 16).ok()).ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, "invalid Unicode escape")
                .hint("Unicode escapes must be \\XXXX, \\+XXXXXX, \\uXXXX, or \\UXXXXXXXX.")
        })?;
        rest = &escape[end..];
        let code = match (high.take(), code) {
            (_, 0 | 0x11_0000..) => {
                return Err(invalid_parameter(format!("invalid Unicode code point: {code:04X}")));
            }
            (None, 0xD800..0xDC00) => {
                high = Some(code);
                continue;
            }
            (Some(high), 0xDC00..0xE000) => 0x10000 + ((high & 0x3FF) << 10 | code & 0x3FF),
            (Some(_), _) => return Err(unpaired()),
            (None, _) => code,
        };
        push_char(&mut out, char::from_u32(code).ok_or_else(unpaired)?)?;
    }
    out.extend_from_slice(rest.as_bytes())?;
    if high.is_some() { Err(unpaired()) } else { call.bytes(&out) }
}

fn parse_ident<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let invalid = || {
        invalid_parameter(format!("string is not a valid identifier: \"{}\"", clip(args[0].str())))
    };
    let blank = |c: char| c.is_ascii() && is_space(c as u8);
    let starts = |c: char| c.is_ascii_alphabetic() || c == '_' || !c.is_ascii();
    let (mut rest, mut parts) =
        (args[0].str().trim_start_matches(blank), Collected::new(call, Type::TEXT));
    let (mut name, mut after_dot) = (call.buffer(), false);
    loop {
        name.clear();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let split = quoted.split_once('"');
                let piece;
                (piece, rest) =
                    split.ok_or_else(|| invalid().detail("String has unclosed double quotes."))?;
                write!(name, "{piece}{}", if rest.starts_with('"') { "\"" } else { "" })?;
            }
            if name.is_empty() {
                return Err(invalid().detail("Quoted identifier must not be empty."));
            }
        } else if rest.starts_with(starts) {
            let end = rest
                .find(|c: char| !starts(c) && !c.is_ascii_digit() && c != '$')
                .unwrap_or(rest.len());
            name.extend_from_slice(&rest.as_bytes()[..end])?;
            name.make_ascii_lowercase();
            rest = &rest[end..];
        } else if rest.starts_with('.') {
            return Err(invalid().detail("No valid identifier before \".\"."));
        } else {
            return Err(if after_dot {
                invalid().detail("No valid identifier after \".\".")
            } else {
                invalid()
            });
        }
        parts.push(Datum::Bytes(&name))?;
        rest = rest.trim_start_matches(blank);
        match rest.strip_prefix('.') {
            Some(after) => (rest, after_dot) = (after.trim_start_matches(blank), true),
            None if rest.is_empty() || args.get(1) == Some(&Datum::FALSE) => {
                return parts.into_array(call);
            }
            None => return Err(invalid()),
        }
    }
}
