//! The forms of the catalog's own small types.

use plimsoll_base::{BlockNo, Lsn, Result, RowId};
use plimsoll_memory::Buffer;

use crate::errors::invalid_syntax;
use crate::integer::parse_unsigned;
use crate::io::{Codec, receive_word, send_word};
use crate::{Call, Context, Datum, Type, Typmod};

pub(crate) const TID: Codec = Codec {
    input: |_, ty, _, text| parse_tid(text).map(tid).ok_or_else(|| invalid_syntax(ty, text)),
    output: |_, _, value, out| write!(out, "{}", RowId::from_bits(value.int() as u64)),
    receive: |_, _, wire| Ok(tid(RowId::from_bytes(wire.array()?))),
    send: |_, _, value, out| {
        out.extend_from_slice(&RowId::from_bits(value.int() as u64).to_bytes())
    },
};

fn tid(id: RowId) -> Datum<'static> {
    Datum::Int(id.to_bits() as i64)
}

fn parse_tid(text: &str) -> Option<RowId> {
    let (block, slot) = text.split_once('(')?.1.split_once(')')?.0.split_once(',')?;
    let block = block.trim_start();
    let block = block.parse().or_else(|_| block.parse().map(i32::cast_unsigned)).ok()?;
    Some(RowId { block: BlockNo(block), slot: slot.trim_start().parse().ok()? })
}

pub(crate) const LSN: Codec = Codec {
    input: |_, ty, _, text| parse_lsn(text).map(Datum::Int).ok_or_else(|| invalid_syntax(ty, text)),
    output: |_, _, value, out| write!(out, "{}", Lsn(value.int() as u64)),
    receive: receive_word,
    send: send_word,
};

fn parse_lsn(text: &str) -> Option<i64> {
    let half = |hex: &str| {
        i64::from_str_radix(hex, 16).ok().filter(|_| hex.len() <= 8 && !hex.starts_with(['+', '-']))
    };
    let (high, low) = text.split_once('/')?;
    Some(half(high)? << 32 | half(low)?)
}

pub(crate) const VOID: Codec = Codec {
    input: |_, _, _, _| Ok(Datum::VOID),
    output: |_, _, _, _| Ok(()),
    receive: |_, _, _| Ok(Datum::VOID),
    send: |_, _, _, _| Ok(()),
};

pub(crate) const REG: Codec =
    Codec { input: reg_input, output: reg_output, receive: receive_word, send: send_word };

fn reg_input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    if text == "-" {
        Ok(Datum::Int(0))
    } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        parse_unsigned(Type::OID, text).map(Datum::Int)
    } else {
        call.context.object_oid(ty, text).map(Datum::from)
    }
}

fn reg_output(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    if value.int() == 0 {
        return out.push(b'-');
    }
    if ty == Type::REGTYPE
        && let Some(named) = Type::from_oid(value.oid())
    {
        return write!(out, "{named}");
    }
    match context.object_name(ty, value.oid())? {
        Some(name) => out.extend_from_slice(name.as_bytes()),
        None => write!(out, "{}", value.oid()),
    }
}
