//! Functions on text, and those that treat `bytea` alike.

use memchr::memmem;
use plimsoll_base::{Error, Result, SqlState};

use super::series::Collected;
use super::{rows, scalar};
use crate::array::writer;
use crate::compare::trim_blanks;
use crate::errors::{MAX_VALUE, invalid_parameter, out_of_range, too_large};
use crate::text::{char_count, char_offset, is_alphanumeric, push_char, to_lower, to_upper};
use crate::{Call, Datum, Function, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("length"(TEXT) -> INT4, length),
    scalar!("length"(BPCHAR) -> INT4, length),
    scalar!("length"(BYTEA) -> INT4, octets),
    scalar!("char_length"(TEXT) -> INT4, length),
    scalar!("char_length"(BPCHAR) -> INT4, length),
    scalar!("character_length"(TEXT) -> INT4, length),
    scalar!("character_length"(BPCHAR) -> INT4, length),
    scalar!("octet_length"(TEXT) -> INT4, octets),
    scalar!("octet_length"(BPCHAR) -> INT4, octets),
    scalar!("octet_length"(BYTEA) -> INT4, octets),
    scalar!("bit_length"(TEXT) -> INT4, bits),
    scalar!("bit_length"(BYTEA) -> INT4, bits),
    scalar!("||"(TEXT, TEXT) -> TEXT, |call, args| join(call, &[args[0].bytes(), args[1].bytes()])),
    scalar!("||"(BYTEA, BYTEA) -> BYTEA, |call, args| join(
        call,
        &[args[0].bytes(), args[1].bytes()]
    )),
    scalar!("||"(TEXT, ANYNONARRAY) -> TEXT, join_as_text).stable(),
    scalar!("||"(ANYNONARRAY, TEXT) -> TEXT, join_as_text).stable(),
    scalar!("lower"(TEXT) -> TEXT, lower),
    scalar!("upper"(TEXT) -> TEXT, |call, args| change_case(
        call,
        args[0],
        <[u8]>::make_ascii_uppercase,
        to_upper
    )),
    scalar!("initcap"(TEXT) -> TEXT, initcap),
    scalar!("casefold"(TEXT) -> TEXT, |call, args| change_case(call, args[0], <[u8]>::make_ascii_lowercase, to_folded)),
    scalar!("textcat"(TEXT, TEXT) -> TEXT, |call, args| join(call, &[args[0].bytes(), args[1].bytes()])),
    scalar!("~<~"(TEXT, TEXT) -> BOOL, |_, args| Ok((args[0].bytes() < args[1].bytes()).into())),
    scalar!("~<=~"(TEXT, TEXT) -> BOOL, |_, args| Ok((args[0].bytes() <= args[1].bytes()).into())),
    scalar!("~>=~"(TEXT, TEXT) -> BOOL, |_, args| Ok((args[0].bytes() >= args[1].bytes()).into())),
    scalar!("~>~"(TEXT, TEXT) -> BOOL, |_, args| Ok((args[0].bytes() > args[1].bytes()).into())),
    scalar!("substr"(TEXT, INT4, INT4) -> TEXT, substring).optional(1),
    scalar!("substr"(BYTEA, INT4, INT4) -> BYTEA, substring).optional(1),
    scalar!("substring"(TEXT, INT4, INT4) -> TEXT, substring).optional(1),
    scalar!("substring"(BYTEA, INT4, INT4) -> BYTEA, substring).optional(1),
    scalar!("overlay"(TEXT, TEXT, INT4, INT4) -> TEXT, overlay).optional(1),
    scalar!("overlay"(BYTEA, BYTEA, INT4, INT4) -> BYTEA, overlay).optional(1),
    scalar!("left"(TEXT, INT4) -> TEXT, |_, args| Ok(Datum::Bytes(
        cut(args[0], args[1].int(), args[1].int() < 0).0
    ))),
    scalar!("right"(TEXT, INT4) -> TEXT, |_, args| Ok(Datum::Bytes(
        cut(args[0], args[1].int(), args[1].int() >= 0).1
    ))),
    scalar!("strpos"(TEXT, TEXT) -> INT4, position),
    scalar!("position"(TEXT, TEXT) -> INT4, position),
    scalar!("position"(BYTEA, BYTEA) -> INT4, position),
    scalar!("starts_with"(TEXT, TEXT) -> BOOL, |_, args| Ok(args[0]
        .bytes()
        .starts_with(args[1].bytes())
        .into())),
    scalar!("^@"(TEXT, TEXT) -> BOOL, |_, args| Ok(args[0]
        .bytes()
        .starts_with(args[1].bytes())
        .into())),
    scalar!("btrim"(TEXT, TEXT) -> TEXT, trim::<true, true>).optional(1),
    scalar!("ltrim"(TEXT, TEXT) -> TEXT, trim::<true, false>).optional(1),
    scalar!("rtrim"(TEXT, TEXT) -> TEXT, trim::<false, true>).optional(1),
    scalar!("btrim"(BYTEA, BYTEA) -> BYTEA, trim::<true, true>),
    scalar!("ltrim"(BYTEA, BYTEA) -> BYTEA, trim::<true, false>),
    scalar!("rtrim"(BYTEA, BYTEA) -> BYTEA, trim::<false, true>),
    scalar!("lpad"(TEXT, INT4, TEXT) -> TEXT, pad::<true>).optional(1),
    scalar!("rpad"(TEXT, INT4, TEXT) -> TEXT, pad::<false>).optional(1),
    scalar!("repeat"(TEXT, INT4) -> TEXT, repeat),
    scalar!("replace"(TEXT, TEXT, TEXT) -> TEXT, replace),
    scalar!("translate"(TEXT, TEXT, TEXT) -> TEXT, translate),
    scalar!("reverse"(TEXT) -> TEXT, |call, args| from_chars(call, args[0].str().chars().rev())),
    scalar!("split_part"(TEXT, TEXT, INT4) -> TEXT, split_part),
    scalar!("string_to_array"(TEXT, TEXT, TEXT) -> TEXT_ARRAY, |call, args| match args[0] {
        Datum::Null => Ok(Datum::Null),
        _ => split(call, args)?.into_array(call),
    })
    .optional(1)
    .lenient(),
    rows!("string_to_table"(TEXT, TEXT, TEXT) -> TEXT, |call, args| split(call, args)?.into_rows())
        .optional(1)
        .lenient(),
    scalar!("ascii"(TEXT) -> INT4, |_, args| Ok(args[0]
        .str()
        .chars()
        .next()
        .map_or(0, u32::from)
        .into())),
    scalar!("chr"(INT4) -> TEXT, chr),
];

fn length<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let text = if call.arg_types[0] == Type::BPCHAR {
        trim_blanks(args[0].bytes())
    } else {
        args[0].bytes()
    };
    Ok(Datum::Int(char_count(text) as i64))
}

pub(super) fn octets<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(Datum::Int(args[0].bytes().len() as i64))
}

fn bits<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    i32::try_from(args[0].bytes().len() * 8).map(Datum::from).map_err(|_| out_of_range(Type::INT4))
}

/// Room for a result of `len` bytes.
pub(super) fn space<'a>(call: &Call<'a>, len: usize) -> Result<&'a mut [u8]> {
    if len > MAX_VALUE { Err(too_large("requested length")) } else { call.arena.filled(len, 0) }
}

/// The pieces end to end. They are walked twice, so that nothing but the result is allocated.
fn gather<'a, 'p>(
    call: &Call<'a>,
    pieces: impl Iterator<Item = &'p [u8]> + Clone,
) -> Result<Datum<'a>> {
    let result = space(call, pieces.clone().map(<[u8]>::len).sum())?;
    pieces.for_each(writer(result));
    Ok(Datum::Bytes(result))
}

pub(super) fn join<'a>(call: &Call<'a>, pieces: &[&[u8]]) -> Result<Datum<'a>> {
    gather(call, pieces.iter().copied())
}

fn join_as_text<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let text =
        |at: usize| crate::cast(call, call.arg_types[at], Type::TEXT, args[at]).map(Datum::bytes);
    join(call, &[text(0)?, text(1)?])
}

fn from_chars<'a>(call: &Call<'a>, chars: impl Iterator<Item = char> + Clone) -> Result<Datum<'a>> {
    let result = space(call, chars.clone().map(char::len_utf8).sum())?;
    chars.fold(0, |at, c| at + c.encode_utf8(&mut result[at..]).len());
    Ok(Datum::Bytes(result))
}

fn change_case<'a>(
    call: &Call<'a>,
    text: Datum<'_>,
    ascii: fn(&mut [u8]),
    any: fn(char) -> char,
) -> Result<Datum<'a>> {
    if !text.bytes().is_ascii() && !call.context.locals().ascii_letters.get() {
        return from_chars(call, text.str().chars().map(any));
    }
    let result = call.arena.copy_slice(text.bytes())?;
    ascii(result);
    Ok(Datum::Bytes(result))
}

pub(super) fn lower<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    change_case(call, args[0], <[u8]>::make_ascii_lowercase, to_lower)
}

/// Unicode's simple case folding.
fn to_folded(c: char) -> char {
    match c {
        'İ' | 'ı' => c,
        // Cherokee folds to its capitals, which were encoded first.
        '\u{13A0}'..='\u{13FD}' | '\u{AB70}'..='\u{ABBF}' => to_upper(c),
        _ => to_lower(to_upper(c)),
    }
}

fn initcap<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let ascii = call.context.locals().ascii_letters.get();
    let capitalise = |in_word: &mut bool, c: char| {
        if ascii && !c.is_ascii() {
            *in_word = false;
            return Some(c);
        }
        Some(if std::mem::replace(in_word, is_alphanumeric(c)) { to_lower(c) } else { to_upper(c) })
    };
    from_chars(call, args[0].str().chars().scan(false, capitalise))
}

/// The bytes that the first `count` characters of text, or bytes of `bytea`, take.
fn offset(call: &Call<'_>, value: &[u8], count: i64) -> usize {
    let count = count.max(0) as usize;
    if call.arg_types[0] == Type::BYTEA {
        count.min(value.len())
    } else {
        char_offset(value, count)
    }
}

fn count(call: &Call<'_>, value: &[u8]) -> i64 {
    (if call.arg_types[0] == Type::BYTEA { value.len() } else { char_count(value) }) as i64
}

fn negative_length() -> Error {
    Error::new(SqlState::SUBSTRING_ERROR, "negative substring length not allowed")
}

pub(super) fn substring<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let skipped = args[1].int() - 1;
    let rest = &args[0].bytes()[offset(call, args[0].bytes(), skipped)..];
    match args.get(2).map(|len| len.int()) {
        None => Ok(Datum::Bytes(rest)),
        Some(..0) => Err(negative_length()),
        Some(len) => Ok(Datum::Bytes(&rest[..offset(call, rest, len + skipped.min(0))])),
    }
}

pub(super) fn overlay<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (old, new, start) = (args[0].bytes(), args[1].bytes(), args[2].int());
    let end = start + args.get(3).map_or_else(|| count(call, new), |len| len.int());
    if start <= 0 {
        return Err(negative_length());
    } else if end > i32::MAX.into() {
        return Err(out_of_range(Type::INT4));
    }
    join(call, &[&old[..offset(call, old, start - 1)], new, &old[offset(call, old, end - 1)..]])
}

/// Splits text so many characters from its start, or from its end.
fn cut(text: Datum<'_>, chars: i64, from_end: bool) -> (&[u8], &[u8]) {
    let (text, chars) = (text.bytes(), chars.unsigned_abs() as usize);
    text.split_at(char_offset(
        text,
        if from_end { char_count(text).saturating_sub(chars) } else { chars },
    ))
}

pub(super) fn position<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let found = memmem::find(args[0].bytes(), args[1].bytes());
    Ok(found.map_or(0, |at| count(call, &args[0].bytes()[..at]) + 1).into())
}

fn trim<'a, const LEFT: bool, const RIGHT: bool>(
    call: &Call<'a>,
    args: &[Datum<'a>],
) -> Result<Datum<'a>> {
    let set = args.get(1).copied().unwrap_or(Datum::text(" "));
    if call.result == Type::TEXT && !set.bytes().is_ascii() {
        let (set, text) = (set.str(), args[0].str());
        let text = if LEFT { text.trim_start_matches(|c| set.contains(c)) } else { text };
        return Ok(if RIGHT { text.trim_end_matches(|c| set.contains(c)) } else { text }.into());
    }
    let (value, trimmed) = (args[0].bytes(), |byte: &&u8| set.bytes().contains(byte));
    let value = &value[if LEFT { value.iter().take_while(trimmed).count() } else { 0 }..];
    let dropped = if RIGHT { value.iter().rev().take_while(trimmed).count() } else { 0 };
    Ok(Datum::Bytes(&value[..value.len() - dropped]))
}

fn fill_cyclically(space: &mut [u8], pattern: &[u8]) {
    let mut filled = pattern.len().min(space.len());
    space[..filled].copy_from_slice(&pattern[..filled]);
    while filled < space.len() {
        let more = filled.min(space.len() - filled);
        space.copy_within(..more, filled);
        filled += more;
    }
}

fn pad<'a, const LEFT: bool>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (wanted, filler) =
        (args[1].int().max(0) as usize, args.get(2).map_or(&b" "[..], |filler| filler.bytes()));
    if wanted > MAX_VALUE / 4 {
        return Err(too_large("requested length"));
    }
    let text = &args[0].bytes()[..char_offset(args[0].bytes(), wanted)];
    let (missing, cycle) = (wanted - char_count(text), char_count(filler).max(1));
    let padding = missing / cycle * filler.len() + char_offset(filler, missing % cycle);
    let result = space(call, text.len() + padding)?;
    let (first, second) = result.split_at_mut(if LEFT { padding } else { text.len() });
    let (for_padding, for_text) = if LEFT { (first, second) } else { (second, first) };
    fill_cyclically(for_padding, filler);
    for_text.copy_from_slice(text);
    Ok(Datum::Bytes(result))
}

fn repeat<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let result = space(call, args[0].bytes().len().saturating_mul(args[1].int().max(0) as usize))?;
    fill_cyclically(result, args[0].bytes());
    Ok(Datum::Bytes(result))
}

fn replace<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[1].bytes().is_empty() {
        return Ok(args[0]);
    }
    let (kept, new) = (args[0].str().split(args[1].str()), args[2].bytes());
    gather(call, kept.flat_map(|piece| [new, piece.as_bytes()]).skip(1))
}

fn translate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (from, to, mut out) = (args[1].str(), args[2].str(), call.buffer());
    for c in args[0].str().chars() {
        call.context.poll()?;
        let changed =
            from.chars().position(|listed| listed == c).map_or(Some(c), |at| to.chars().nth(at));
        changed.map_or(Ok(()), |c| push_char(&mut out, c))?;
    }
    call.bytes(&out)
}

fn split_part<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (mut parts, number) = (args[0].str().split(args[1].str()), args[2].int());
    let index = match number {
        0 => return Err(invalid_parameter("field position must not be zero")),
        _ if args[1].bytes().is_empty() => {
            return Ok(if number.abs() == 1 { args[0] } else { "".into() });
        }
        1.. => Some(number as usize - 1),
        _ => parts.clone().count().checked_sub(-number as usize),
    };
    Ok(index.and_then(|index| parts.nth(index)).unwrap_or_default().into())
}

fn split(call: &Call<'_>, args: &[Datum<'_>]) -> Result<Collected> {
    let (text, mut pieces) = (args[0].str(), Collected::new(call, Type::TEXT));
    let mut push = |piece: &str| {
        pieces.push(if args.get(2) == Some(&piece.into()) { Datum::Null } else { piece.into() })
    };
    match args[1] {
        _ if text.is_empty() => {}
        Datum::Null => text.split_inclusive(|_| true).try_for_each(push)?,
        Datum::Bytes([]) => push(text)?,
        separator => text.split(separator.str()).try_for_each(push)?,
    }
    Ok(pieces)
}

fn chr<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let message = match (args[0].int(), char::from_u32(args[0].int() as u32)) {
        (..0, _) => return Err(invalid_parameter("character number must be positive")),
        (0, _) => "null character not permitted".to_owned(),
        (_, Some(c)) => return call.text(c.encode_utf8(&mut [0; 4])),
        (code @ 0x11_0000.., _) => format!("requested character too large for encoding: {code}"),
        (code, _) => format!("requested character not valid for encoding: {code}"),
    };
    Err(Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
}
