//! Reading values back out of [keys](crate::key), for the types whose keys lose nothing.

use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;

use crate::key::Order;
use crate::row::Cell;
use crate::{Repr, Type};

/// How a type's keys end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Word,
    /// After this many bytes.
    Fixed(usize),
    Text,
    Bytea,
}

#[inline]
fn form(ty: Type) -> Option<Form> {
    Some(match (ty, ty.repr()) {
        (Type::TEXT | Type::VARCHAR | Type::NAME | Type::BPCHAR, _) => Form::Text,
        (Type::BYTEA, _) => Form::Bytea,
        (Type::UUID | Type::INTERVAL, _) => Form::Fixed(16),
        (_, Repr::F32 | Repr::F64) => Form::Fixed(8),
        (_, Repr::U8 | Repr::I16 | Repr::I32 | Repr::U32 | Repr::I64 | Repr::U64) => Form::Word,
        _ => return None,
    })
}

/// Whether [`read`] finds the end of this type's keys.
pub fn can_pass(ty: Type) -> bool {
    form(ty).is_some()
}

/// Whether [`read`] gives back the very value. A key forgets a float's sign of zero, the padding of
/// `char(n)`, and how an interval was divided.
pub fn is_exact(ty: Type) -> bool {
    match form(ty) {
        None => false,
        Some(Form::Fixed(_)) => ty == Type::UUID,
        Some(_) => ty != Type::BPCHAR,
    }
}

/// Takes one value's key from the front of `key`. Its bytes, if it has any, are appended to `out`.
#[inline]
pub fn read(ty: Type, order: Order, key: &mut &[u8], out: &mut Buffer) -> Result<Cell> {
    let damaged = || Error::corrupt("an index entry is shorter than its key");
    let (&tag, rest) = key.split_first().ok_or_else(damaged)?;
    if tag == order.null_byte() {
        *key = rest;
        return Ok(Cell::Null);
    }
    let flip = if order.descending { 0xFF } else { 0 };
    let (len, ending) = match form(ty).ok_or_else(|| Error::internal("a key cannot be read"))? {
        Form::Word => {
            let tag = tag ^ flip;
            let (len, sign) = if tag >= 0x80 { (tag - 0x80, 0) } else { (0x7F - tag, -1) };
            let digits;
            (digits, *key) = rest.split_at_checked(len.into()).ok_or_else(damaged)?;
            return Ok(Cell::Int(
                digits.iter().fold(sign, |word, byte| word << 8 | i64::from(byte ^ flip)),
            ));
        }
        Form::Fixed(len) => (Some(len), 0),
        Form::Text => (memchr::memchr(flip, rest), 1),
        Form::Bytea => (rest.windows(2).position(|pair| pair == [flip, flip]), 2),
    };
    let len = len.filter(|len| len + ending <= rest.len()).ok_or_else(damaged)?;
    let (start, bytes) = (out.len(), rest[..len].iter().map(|byte| byte ^ flip));
    let room = out.reserve(len)?;
    if ty == Type::BYTEA {
        // Each zero was followed by an escape.
        let mut escaped = false;
        room.extend(bytes.filter(|&byte| !std::mem::replace(&mut escaped, byte == 0)));
    } else {
        room.extend(bytes);
    }
    *key = &rest[len + ending..];
    Ok(Cell::Bytes { start, len: out.len() - start })
}
