//! The way to each type's text and binary forms, and to its modifier.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use crate::array::{self, Array};
use crate::errors::invalid_binary;
use crate::numeric::{self, Numeric};
use crate::ty::Kind;
use crate::{Call, Context, Datum, Interval, Type, Typmod, Volatility};
use crate::{binary, datetime, float, inet, integer, json, point, record, snapshot, system, text};

type Writer = fn(&dyn Context, Type, Datum<'_>, &mut Buffer) -> Result<()>;

/// One type's external forms. Readers leave applying the modifier to their caller.
pub(crate) struct Codec {
    pub input: for<'a> fn(&Call<'a>, Type, Typmod, &'a str) -> Result<Datum<'a>>,
    pub output: Writer,
    pub receive: for<'a> fn(&Call<'a>, Type, &mut Wire<'a>) -> Result<Datum<'a>>,
    pub send: Writer,
}

#[inline]
fn codec(ty: Type) -> &'static Codec {
    use Kind as K;
    let Some(kind) = ty.scalar_kind() else { return &array::io::ARRAY };
    match kind {
        K::Int2 | K::Int4 | K::Int8 => &integer::SIGNED,
        K::Oid | K::Xid | K::Cid | K::Xid8 => &integer::UNSIGNED,
        K::Bool => &integer::BOOL,
        K::Float4 | K::Float8 => &float::CODEC,
        K::Text | K::Varchar | K::Bpchar | K::Unknown | K::NodeTree | K::AclItem => &text::TEXT,
        K::Name => &text::NAME,
        K::Char => &text::CHAR,
        K::Tid => &system::TID,
        K::Lsn => &system::LSN,
        K::Void => &system::VOID,
        K::RegProc | K::RegProcedure | K::RegClass | K::RegType | K::RegNamespace | K::RegRole => {
            &system::REG
        }
        K::Snapshot | K::TxidSnapshot => &snapshot::CODEC,
        K::Int2Vector | K::OidVector => &array::io::VECTOR,
        K::Record => &record::CODEC,
        K::Numeric => &numeric::io::CODEC,
        K::Date | K::Time | K::Timestamp | K::TimestampTz => &datetime::io::CODEC,
        K::Interval => &datetime::interval_io::CODEC,
        K::Bytea => &binary::BYTEA,
        K::Uuid => &binary::UUID,
        K::Json => &json::JSON,
        K::Jsonb => &json::JSONB,
        K::Inet | K::Cidr => &inet::CODEC,
        K::Point => &point::CODEC,
        K::Enum => &crate::enums::CODEC,
        K::Composite | K::Row => &crate::composite::CODEC,
        K::TimeTz => &datetime::timetz::CODEC,
        K::Bit | K::Varbit => &crate::bits::CODEC,
        K::MacAddr | K::MacAddr8 => &crate::macaddr::CODEC,
        K::Money => &crate::money::CODEC,
        K::JsonPath => &crate::jsonpath::CODEC,
        K::Int4Range | K::Int8Range | K::NumRange | K::DateRange | K::TsRange | K::TstzRange => {
            &crate::range::io::CODEC
        }
        K::Any
        | K::AnyArray
        | K::AnyElement
        | K::AnyEnum
        | K::AnyRange
        | K::AnyNonArray
        | K::AnyCompatible
        | K::AnyCompatibleArray => &PSEUDO,
    }
}

const PSEUDO: Codec = Codec {
    input: |_, ty, _, _| Err(no_form("accept", ty)),
    output: |_, ty, _, _| Err(no_form("display", ty)),
    receive: |_, ty, _| Err(no_form("accept", ty)),
    send: |_, ty, _, _| Err(no_form("display", ty)),
};

fn no_form(verb: &str, ty: Type) -> Error {
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, format!("cannot {verb} a value of type {ty}"))
}

/// Reads a value from text, which [`check_utf8`] has passed. The result may borrow the text.
#[inline]
pub fn input<'a>(call: &Call<'a>, ty: Type, typmod: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let value = (codec(ty).input)(call, ty, typmod, text)?;
    if ty.is_array() { Ok(value) } else { apply_typmod(call, ty, typmod, false, value) }
}

/// Appends the text of a value that is not NULL.
#[inline]
pub fn output(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    (codec(ty).output)(context, ty, value, out)
}

/// Reads a value in the protocol's binary form. The result may borrow the bytes.
#[inline]
pub fn receive<'a>(
    call: &Call<'a>,
    ty: Type,
    typmod: Typmod,
    bytes: &'a [u8],
) -> Result<Datum<'a>> {
    let mut wire = Wire(bytes);
    let value = (codec(ty).receive)(call, ty, &mut wire)?;
    if !wire.0.is_empty() {
        return Err(invalid_binary("incorrect binary data format"));
    }
    apply_typmod(call, ty, typmod, false, value)
}

/// Appends the binary form of a value that is not NULL.
#[inline]
pub fn send(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    (codec(ty).send)(context, ty, value, out)
}

/// Appends a length, which is -1 for NULL, and the binary form.
pub(crate) fn send_framed(
    context: &dyn Context,
    ty: Type,
    value: Datum<'_>,
    out: &mut Buffer,
) -> Result<()> {
    out.extend_from_slice(&[0xFF; 4])?;
    if !value.is_null() {
        let start = out.len();
        send(context, ty, value, out)?;
        let len = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&len.to_be_bytes());
    }
    Ok(())
}

/// The text of a value, as a `text` in the call's arena.
pub fn to_text<'a>(call: &Call<'a>, ty: Type, value: Datum<'_>) -> Result<Datum<'a>> {
    if value.is_null() {
        return Ok(Datum::Null);
    }
    let mut text = call.buffer();
    output(call.context, ty, value, &mut text)?;
    call.bytes(&text)
}

/// Fits a value to a length, precision or scale. An explicit cast may cut text short.
#[inline]
pub fn apply_typmod<'a>(
    call: &Call<'a>,
    ty: Type,
    typmod: Typmod,
    explicit: bool,
    value: Datum<'a>,
) -> Result<Datum<'a>> {
    if typmod.is_none() || value.is_null() {
        Ok(value)
    } else {
        fit(call, ty, typmod, explicit, value)
    }
}

fn fit<'a>(
    call: &Call<'a>,
    ty: Type,
    typmod: Typmod,
    explicit: bool,
    value: Datum<'a>,
) -> Result<Datum<'a>> {
    match ty {
        Type::BPCHAR | Type::VARCHAR => text::fit(call.arena, ty, typmod, explicit, value.bytes()),
        Type::NUMERIC => Numeric::of(value).fit(typmod)?.store(call),
        Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            Ok(datetime::io::fit(ty, typmod, value.int()).into())
        }
        Type::TIMETZ => {
            let (time, offset) = datetime::timetz::unpack(value.int());
            Ok(datetime::timetz::pack(datetime::io::fit(Type::TIME, typmod, time), offset).into())
        }
        Type::BIT | Type::VARBIT => crate::bits::fit(call, ty, typmod, explicit, value.bytes()),
        Type::INTERVAL => Interval::from_datum(value).fit(typmod)?.to_datum(call.arena),
        _ => match ty.element() {
            Some(element) => {
                array::map(call, Array::parse(element, value.bytes())?, element, |item| {
                    fit(call, element, typmod, explicit, item)
                })
            }
            None => Ok(value),
        },
    }
}

/// Whether reading `text` as `ty` gives one value in every session and at every time.
pub fn input_volatility(ty: Type, text: &str) -> Volatility {
    let stable = match ty {
        Type::DATE | Type::TIMESTAMP => {
            // With the year first and no words, neither the date style nor the clock matters.
            let year_first =
                text.find(|c: char| !c.is_ascii_digit()) == Some(4) && text[4..].starts_with('-');
            !year_first || text.bytes().any(|byte| byte.is_ascii_alphabetic() && byte != b'T')
        }
        Type::TIME => text.bytes().any(|byte| byte.is_ascii_alphabetic()),
        // Changing a type makes every plan stale.
        _ if ty.element().unwrap_or(ty).is_enum() => false,
        // Only in the standard's style does a leading minus cover later parts.
        Type::INTERVAL => {
            text.trim_start().starts_with('-')
                && text
                    .split_whitespace()
                    .skip(1)
                    .any(|part| part.starts_with(|c: char| c.is_ascii_digit()))
        }
        _ => depends_on_session(ty),
    };
    if stable { Volatility::Stable } else { Volatility::Immutable }
}

/// Whether a type's text depends on settings, the clock or the catalog.
pub(crate) fn depends_on_session(ty: Type) -> bool {
    let ty = ty.element().unwrap_or(ty);
    let ty = ty.subtype().unwrap_or(ty);
    ty.is_reg()
        || ty.is_user()
        || matches!(
            ty,
            Type::DATE
                | Type::TIME
                | Type::TIMETZ
                | Type::TIMESTAMP
                | Type::TIMESTAMPTZ
                | Type::RECORD
        )
}

/// Bytes from a client as text: valid UTF-8, without NUL.
#[inline]
pub fn check_utf8(bytes: &[u8]) -> Result<&str> {
    match (std::str::from_utf8(bytes), memchr::memchr(0, bytes)) {
        (Ok(text), None) => Ok(text),
        (valid, nul) => {
            let bad = valid.err().map_or(usize::MAX, |error| error.valid_up_to());
            Err(bad_encoding(&bytes[bad.min(nul.unwrap_or(usize::MAX))..]))
        }
    }
}

#[cold]
fn bad_encoding(from: &[u8]) -> Error {
    let len = match from[0].leading_ones() {
        len @ 2..=4 => len as usize,
        _ => 1,
    };
    let shown: Vec<String> = from.iter().take(len).map(|byte| format!("0x{byte:02x}")).collect();
    let message = format!("invalid byte sequence for encoding \"UTF8\": {}", shown.join(" "));
    Error::new(SqlState::CHARACTER_NOT_IN_REPERTOIRE, message)
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
#[inline]
pub(crate) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

pub(crate) fn trim_space(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_ascii() && is_space(c as u8))
}

/// What is left of a value in binary form.
pub(crate) struct Wire<'a>(&'a [u8]);

impl<'a> Wire<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let short =
            || Error::new(SqlState::PROTOCOL_VIOLATION, "insufficient data left in message");
        self.0.split_off(..len).ok_or_else(short)
    }

    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N).map(crate::row::chunk)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }
}

/// Reads a number of the type's stored width.
pub(crate) fn receive_word<'a>(_: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    use crate::Repr as R;
    Ok(match ty.repr() {
        R::U8 => wire.array::<1>()?[0].into(),
        R::I16 => (wire.u16()? as i16).into(),
        R::I32 => wire.i32()?.into(),
        R::U32 => (wire.i32()? as u32).into(),
        _ => wire.i64()?.into(),
    })
}

pub(crate) fn send_word(
    _: &dyn Context,
    ty: Type,
    value: Datum<'_>,
    out: &mut Buffer,
) -> Result<()> {
    out.extend_from_slice(&value.int().to_be_bytes()[8 - ty.repr().width().unwrap_or(8)..])
}

pub(crate) fn write_bytes(
    _: &dyn Context,
    _: Type,
    value: Datum<'_>,
    out: &mut Buffer,
) -> Result<()> {
    out.extend_from_slice(value.bytes())
}
