//! Hashes, encodings, and the functions of `bytea` alone.

use md5::Md5;
use plimsoll_base::{Error, Result};
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};

use super::scalar;
use super::string::space;
use crate::array::subscript_error;
use crate::binary::{from_escaped, from_hex, hex_digits, write_escaped};
use crate::errors::{clip, invalid_parameter};
use crate::{Call, Datum, Encoding, Function};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("md5"(TEXT) -> TEXT, |call, args| to_hex(call, &Md5::digest(args[0].bytes()))),
    scalar!("md5"(BYTEA) -> TEXT, |call, args| to_hex(call, &Md5::digest(args[0].bytes()))),
    scalar!("sha224"(BYTEA) -> BYTEA, |call, args| call.bytes(&Sha224::digest(args[0].bytes()))),
    scalar!("sha256"(BYTEA) -> BYTEA, |call, args| call.bytes(&Sha256::digest(args[0].bytes()))),
    scalar!("sha384"(BYTEA) -> BYTEA, |call, args| call.bytes(&Sha384::digest(args[0].bytes()))),
    scalar!("sha512"(BYTEA) -> BYTEA, |call, args| call.bytes(&Sha512::digest(args[0].bytes()))),
    scalar!("hashtext"(TEXT) -> INT4, |_, args| Ok((lookup3(args[0].bytes(), 0) as i32).into())),
    scalar!("hashtextextended"(TEXT, INT8) -> INT8, |_, args| Ok((lookup3(
        args[0].bytes(),
        args[1].int() as u64
    ) as i64)
        .into())),
    scalar!("crc32"(BYTEA) -> INT8, |_, args| Ok(crc(args[0].bytes(), 0xEDB8_8320).into())),
    scalar!("crc32c"(BYTEA) -> INT8, |_, args| Ok(crc(args[0].bytes(), 0x82F6_3B78).into())),
    scalar!("hashint2"(INT2) -> INT4, hash_integer),
    scalar!("hashint4"(INT4) -> INT4, hash_integer),
    scalar!("hashint8"(INT8) -> INT4, hash_integer),
    scalar!("encode"(BYTEA, TEXT) -> TEXT, encode),
    scalar!("decode"(TEXT, TEXT) -> BYTEA, decode),
    scalar!("convert_to"(TEXT, NAME) -> BYTEA, |call, args| {
        let bytes = call.arena.copy_slice(args[0].bytes())?;
        let len = character_set(args[1], "destination")?.encode(bytes)?;
        Ok(Datum::Bytes(&bytes[..len]))
    })
    .stable(),
    scalar!("convert_from"(BYTEA, NAME) -> TEXT, |call, args| {
        character_set(args[1], "source")?.decode(call.arena, args[0].bytes()).map(Datum::text)
    })
    .stable(),
    scalar!("reverse"(BYTEA) -> BYTEA, |call, args| changed(call, args[0], <[u8]>::reverse)),
    scalar!("bit_count"(BYTEA) -> INT8, |_, args| Ok(Datum::Int(
        args[0].bytes().iter().map(|byte| i64::from(byte.count_ones())).sum()
    ))),
    scalar!("get_byte"(BYTEA, INT4) -> INT4, |_, args| Ok(args[0].bytes()[index(args, 1)?].into())),
    scalar!("get_bit"(BYTEA, INT8) -> INT4, |_, args| index(args, 8).map(|at| (args[0].bytes()
        [at / 8]
        >> (at % 8)
        & 1)
    .into())),
    scalar!("set_byte"(BYTEA, INT4, INT4) -> BYTEA, |call, args| {
        let at = index(args, 1)?;
        changed(call, args[0], |bytes| bytes[at] = args[2].int() as u8)
    }),
    scalar!("set_bit"(BYTEA, INT8, INT4) -> BYTEA, |call, args| match (
        index(args, 8)?,
        args[2].int()
    ) {
        (at, bit @ 0..=1) => changed(call, args[0], |bytes| bytes[at / 8] =
            bytes[at / 8] & !(1 << (at % 8)) | (bit as u8) << (at % 8)),
        _ => Err(invalid_parameter("new bit must be 0 or 1")),
    }),
];

fn to_hex<'a>(call: &Call<'a>, bytes: &[u8]) -> Result<Datum<'a>> {
    let text = space(call, 2 * bytes.len())?;
    text.chunks_mut(2).zip(bytes).for_each(|(pair, &byte)| pair.copy_from_slice(&hex_digits(byte)));
    Ok(Datum::Bytes(text))
}

fn changed<'a>(
    call: &Call<'a>,
    value: Datum<'_>,
    change: impl FnOnce(&mut [u8]),
) -> Result<Datum<'a>> {
    let bytes = call.arena.copy_slice(value.bytes())?;
    change(bytes);
    Ok(Datum::Bytes(bytes))
}

fn index(args: &[Datum<'_>], per_byte: i64) -> Result<usize> {
    let (at, len) = (args[1].int(), args[0].bytes().len() as i64 * per_byte);
    let beyond = || subscript_error(format!("index {at} out of valid range, 0..{}", len - 1));
    if (0..len).contains(&at) { Ok(at as usize) } else { Err(beyond()) }
}

fn character_set(name: Datum<'_>, side: &str) -> Result<Encoding> {
    let unknown = || invalid_parameter(format!("invalid {side} encoding name \"{}\"", name.str()));
    Encoding::named(name.str())?.ok_or_else(unknown)
}

fn unknown_encoding(name: Datum<'_>) -> Error {
    invalid_parameter(format!("unrecognized encoding: \"{}\"", clip(name.str())))
}

const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

fn encode<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (bytes, mut out) = (args[0].bytes(), call.buffer());
    match clip(args[1].str()).to_ascii_lowercase().as_str() {
        "hex" => return to_hex(call, bytes),
        "escape" => write_escaped(bytes, |byte| byte == 0 || !byte.is_ascii(), &mut out)?,
        "base64" => {
            for (index, triple) in bytes.chunks(3).enumerate() {
                let bits = (0..3).fold(0, |bits, at| {
                    bits << 8 | usize::from(triple.get(at).copied().unwrap_or(0))
                });
                out.extend_from_slice(&[0, 1, 2, 3].map(|at| {
                    if at > triple.len() { b'=' } else { BASE64[bits >> (18 - 6 * at) & 63] }
                }))?;
                if index % 19 == 18 && triple.len() == 3 {
                    out.push(b'\n')?;
                }
            }
        }
        _ => return Err(unknown_encoding(args[1])),
    }
    call.bytes(&out)
}

fn decode<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    match clip(args[1].str()).to_ascii_lowercase().as_str() {
        "hex" => from_hex(call, args[0].str()),
        "escape" => from_escaped(call, args[0].str()),
        "base64" => from_base64(call, args[0].str()),
        _ => Err(unknown_encoding(args[1])),
    }
}

fn from_base64<'a>(call: &Call<'a>, text: &str) -> Result<Datum<'a>> {
    let (mut out, mut bits, mut held, mut kept) = (call.buffer(), 0u32, 0, 3);
    for c in text.chars().filter(|c| !matches!(c, ' ' | '\t' | '\n' | '\r')) {
        let digit = match BASE64.iter().position(|&symbol| char::from(symbol) == c) {
            Some(digit) => digit as u32,
            None if c != '=' => {
                return Err(invalid_parameter(format!(
                    "invalid symbol \"{c}\" found while decoding base64 sequence"
                )));
            }
            None if kept == 3 && held < 2 => {
                return Err(invalid_parameter("unexpected \"=\" while decoding base64 sequence"));
            }
            None => {
                kept = if kept == 3 { held - 1 } else { kept };
                0
            }
        };
        (bits, held) = (bits << 6 | digit, (held + 1) % 4);
        if held == 0 {
            out.extend_from_slice(&bits.to_be_bytes()[1..=kept])?;
        }
    }
    if held != 0 {
        return Err(invalid_parameter("invalid base64 end sequence")
            .hint("Input data is missing padding, is truncated, or is otherwise corrupted."));
    }
    call.bytes(&out)
}

/// Bob Jenkins's lookup3 as PostgreSQL applies it, by which applications name advisory locks.
fn lookup3(bytes: &[u8], seed: u64) -> u64 {
    let mix = |state: &mut [u32; 3]| {
        for (step, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
            let [x, y, z] = [step % 3, (step + 1) % 3, (step + 2) % 3];
            state[x] = state[x].wrapping_sub(state[z]) ^ state[z].rotate_left(rotation);
            state[z] = state[z].wrapping_add(state[y]);
        }
    };
    let absorb = |state: &mut [u32; 3], block: &[u8]| {
        for (word, bytes) in state.iter_mut().zip(block.chunks(4)) {
            *word = word.wrapping_add(u32::from_le_bytes(crate::row::chunk(bytes)));
        }
    };
    let mut state = [0x9e37_79b9u32.wrapping_add(bytes.len() as u32).wrapping_add(3_923_095); 3];
    if seed != 0 {
        absorb(&mut state, &seed.rotate_left(32).to_le_bytes());
        mix(&mut state);
    }
    let (blocks, tail) = bytes.as_chunks::<12>();
    for block in blocks {
        absorb(&mut state, block);
        mix(&mut state);
    }
    // The lowest byte of the last word stays zero.
    let mut last = [0; 12];
    tail.iter().enumerate().for_each(|(at, &byte)| last[at + at / 8] = byte);
    absorb(&mut state, &last);
    for (step, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [x, y] = [(step + 2) % 3, (step + 1) % 3];
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(rotation));
    }
    u64::from(state[1]) << 32 | u64::from(state[2])
}

fn crc(bytes: &[u8], polynomial: u32) -> u32 {
    let step = |sum: u32, _| sum >> 1 ^ ((sum & 1) * polynomial);
    !bytes.iter().fold(!0, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), step))
}

/// Equal integers have one hash, whatever their types.
fn hash_integer<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let value = args[0].int();
    let folded = value as u32 ^ (if value < 0 { !value } else { value } >> 32) as u32;
    Ok((lookup3(&folded.to_le_bytes(), 0) as i32).into())
}
