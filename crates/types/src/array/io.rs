//! Arrays as text and in the binary protocol.

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_memory::Buffer;

use super::{
    Array, Dim, Elements, MAX_DIMS, checked_count, from_stored, push_element, subscript_error,
};
use crate::errors::{clip, invalid_binary};
use crate::io::{Codec, Wire, is_space, send_framed};
use crate::{Call, Context, Datum, Type, Typmod};

pub(crate) const ARRAY: Codec = Codec { input, output, receive, send };
pub(crate) const VECTOR: Codec =
    Codec { input: vector_input, output: vector_output, receive, send };

fn element(ty: Type) -> Type {
    ty.element().unwrap_or(Type::TEXT)
}

struct Parser<'t> {
    text: &'t str,
    rest: &'t [u8],
}

impl Parser<'_> {
    fn malformed(&self, detail: impl Into<String>) -> Error {
        let message = format!("malformed array literal: \"{}\"", clip(self.text));
        Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message).detail(detail)
    }

    fn unexpected(&self, byte: u8) -> Error {
        self.malformed(format!("Unexpected \"{}\" character.", char::from(byte)))
    }

    fn skip_space(&mut self) {
        while self.rest.first().is_some_and(|&byte| is_space(byte)) {
            self.rest = &self.rest[1..];
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    fn take(&mut self) -> Result<u8> {
        self.rest
            .split_off_first()
            .copied()
            .ok_or_else(|| self.malformed("Unexpected end of input."))
    }

    fn bound(&mut self) -> Result<Option<i32>> {
        let sign = usize::from(matches!(self.rest, [b'+' | b'-', ..]));
        let digits = self.rest[sign..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        if digits == 0 {
            return Ok(None);
        }
        let (number, rest) = self.rest.split_at(sign + digits);
        self.rest = rest;
        let message = "array bound is out of integer range";
        Datum::Bytes(number)
            .str()
            .parse()
            .map(Some)
            .map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message))
    }

    /// The optional `[1:2][0:3]=` before the braces.
    fn declared_dims(&mut self) -> Result<Vec<Dim>> {
        let mut dims = Vec::new();
        self.skip_space();
        while self.eat(b'[') {
            if dims.len() == MAX_DIMS {
                return Err(too_deep());
            }
            let missing = "\"[\" must introduce explicitly-specified array dimensions.";
            let (mut lower, mut upper) = (1, self.bound()?.ok_or_else(|| self.malformed(missing))?);
            if self.eat(b':') {
                lower = upper;
                upper = self
                    .bound()?
                    .ok_or_else(|| self.malformed("Missing array dimension value."))?;
            }
            if !self.eat(b']') {
                return Err(self.malformed("Missing \"]\" after array dimensions."));
            }
            if upper < lower {
                return Err(subscript_error("upper bound cannot be less than lower bound"));
            }
            dims.push(Dim { len: upper.saturating_sub(lower).saturating_add(1), lower });
            self.skip_space();
        }
        if !dims.is_empty() && !self.eat(b'=') {
            return Err(self.malformed("Missing \"=\" after array dimensions."));
        }
        self.skip_space();
        match self.rest {
            [b'{', ..] => Ok(dims),
            _ if dims.is_empty() => {
                Err(self.malformed("Array value must start with \"{\" or dimension information."))
            }
            _ => Err(self.malformed("Array contents must start with \"{\".")),
        }
    }

    /// Reads one element into `word`, and says whether it is other than NULL.
    fn word(&mut self, word: &mut Buffer) -> Result<bool> {
        word.clear();
        let misquoted = "Incorrectly quoted array element.";
        if self.eat(b'"') {
            loop {
                match self.take()? {
                    b'"' => break,
                    b'\\' => word.push(self.take()?)?,
                    byte => word.push(byte)?,
                }
            }
            self.skip_space();
            return match self.rest {
                [] | [b',' | b'{' | b'}', ..] => Ok(true),
                _ => Err(self.malformed(misquoted)),
            };
        }
        let (mut kept, mut escaped) = (0, false);
        while !matches!(self.rest, [b',' | b'}', ..]) {
            match self.take()? {
                b'{' => return Err(self.unexpected(b'{')),
                b'"' => return Err(self.malformed(misquoted)),
                b'\\' => {
                    word.push(self.take()?)?;
                    (kept, escaped) = (word.len(), true);
                }
                byte => {
                    word.push(byte)?;
                    kept = if is_space(byte) { kept } else { word.len() };
                }
            }
        }
        word.truncate(kept);
        Ok(escaped || !word.eq_ignore_ascii_case(b"null"))
    }
}

fn too_deep() -> Error {
    let message = format!("number of array dimensions exceeds the maximum allowed ({MAX_DIMS})");
    Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, message)
}

fn input<'a>(call: &Call<'a>, ty: Type, typmod: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let mut parser = Parser { text, rest: text.as_bytes() };
    let mut dims = parser.declared_dims()?;
    let ragged = if dims.is_empty() {
        "Multidimensional arrays must have sub-arrays with matching dimensions."
    } else {
        "Specified array dimensions do not match array contents."
    };
    let (mut word, mut stored) = (call.buffer(), call.buffer());
    // How many items each open brace has so far. The rank is settled by the first element.
    let mut open: Vec<i32> = Vec::new();
    let (mut settled, mut after_item) = (!dims.is_empty(), false);
    loop {
        parser.skip_space();
        if parser.eat(b'{') {
            if after_item {
                return Err(parser.unexpected(b'{'));
            } else if open.len() == MAX_DIMS {
                return Err(too_deep());
            }
            open.push(0);
            if open.len() > dims.len() {
                if settled {
                    return Err(parser.malformed(ragged));
                }
                dims.push(Dim { len: -1, lower: 1 });
            }
            continue;
        } else if parser.eat(b',') {
            if !std::mem::take(&mut after_item) {
                return Err(parser.unexpected(b','));
            }
            continue;
        } else if parser.eat(b'}') {
            let len = open.pop().unwrap_or(0);
            if len > 0 && !after_item {
                return Err(parser.unexpected(b'}'));
            } else if ![-1, len].contains(&std::mem::replace(&mut dims[open.len()].len, len)) {
                return Err(parser.malformed(ragged));
            }
        } else {
            let present = parser.word(&mut word)?;
            if after_item {
                return Err(parser.malformed("Unexpected array element."));
            }
            let value = match present {
                true => crate::input(call, element(ty), typmod, Datum::Bytes(&word).str())?,
                false => Datum::Null,
            };
            push_element(element(ty).repr(), value, &mut stored)?;
            settled = true;
            if open.len() != dims.len() {
                return Err(parser.malformed(ragged));
            }
        }
        let Some(items) = open.last_mut() else { break };
        *items += 1;
        after_item = true;
    }
    parser.skip_space();
    if !parser.rest.is_empty() {
        return Err(parser.malformed("Junk after closing right brace."));
    }
    from_stored(call.arena, &dims, &stored)
}

/// `[1:2][0:3]`
pub(crate) fn write_dims(dims: &[Dim], out: &mut Buffer) -> Result<()> {
    dims.iter().try_for_each(|dim| write!(out, "[{}:{}]", dim.lower, dim.upper()))
}

fn output(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let array = Array::parse(element(ty), value.bytes())?;
    if array.dims().iter().any(|dim| dim.lower != 1) {
        write_dims(array.dims(), out)?;
        out.push(b'=')?;
    }
    let mut word = Buffer::new(out.account());
    write_nested(array.dims(), &mut array.iter(), [b"{", b",", b"}"], out, &mut |value, out| {
        if value.is_null() {
            return out.extend_from_slice(b"NULL");
        }
        word.clear();
        crate::output(context, element(ty), value, &mut word)?;
        let special = |&byte: &u8| b"\"\\{},".contains(&byte) || is_space(byte);
        if !(word.is_empty() || word.eq_ignore_ascii_case(b"null") || word.iter().any(special)) {
            return out.extend_from_slice(&word);
        }
        out.push(b'"')?;
        for &byte in word.iter() {
            if matches!(byte, b'"' | b'\\') {
                out.push(b'\\')?;
            }
            out.push(byte)?;
        }
        out.push(b'"')
    })
}

/// Writes elements between an opening, a separating and a closing mark for each dimension.
pub(crate) fn write_nested<'a>(
    dims: &[Dim],
    elements: &mut Elements<'a>,
    marks: [&[u8]; 3],
    out: &mut Buffer,
    write: &mut dyn FnMut(Datum<'a>, &mut Buffer) -> Result<()>,
) -> Result<()> {
    out.extend_from_slice(marks[0])?;
    for index in 0..dims.first().map_or(0, |dim| dim.len) {
        if index > 0 {
            out.extend_from_slice(marks[1])?;
        }
        match &dims[1..] {
            [] => write(elements.next().unwrap_or_default(), out)?,
            inner => write_nested(inner, elements, marks, out, write)?,
        }
    }
    out.extend_from_slice(marks[2])
}

fn receive<'a>(call: &Call<'a>, ty: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let (rank, flags, oid) = (wire.i32()?, wire.i32()?, Oid(wire.i32()? as u32));
    if rank < 0 {
        return Err(invalid_binary(format!("invalid number of dimensions: {rank}")));
    } else if rank as usize > MAX_DIMS {
        return Err(too_deep());
    } else if !matches!(flags, 0 | 1) {
        return Err(invalid_binary("invalid array flags"));
    }
    let element = element(ty);
    if oid != element.oid() {
        let found = Type::from_oid(oid).map_or("???".into(), |ty| ty.to_string());
        let message = format!(
            "binary data has array element type {oid} ({found}) instead of expected {} ({element})",
            element.oid()
        );
        return Err(Error::new(SqlState::DATATYPE_MISMATCH, message));
    }
    let dims = (0..rank)
        .map(|_| Ok(Dim { len: wire.i32()?, lower: wire.i32()? }))
        .collect::<Result<Vec<_>>>()?;
    let mut stored = call.buffer();
    for _ in 0..checked_count(&dims)? {
        let value = match wire.i32()? {
            -1 => Datum::Null,
            len => {
                let bytes = wire
                    .take(len as usize)
                    .map_err(|_| invalid_binary("insufficient data left in message"))?;
                crate::receive(call, element, Typmod::NONE, bytes)?
            }
        };
        push_element(element.repr(), value, &mut stored)?;
    }
    from_stored(call.arena, &dims, &stored)
}

fn send(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let array = Array::parse(element(ty), value.bytes())?;
    let has_nulls = array.iter().any(Datum::is_null);
    let header = [array.dims().len() as i32, has_nulls.into(), element(ty).oid().0 as i32];
    for word in header.into_iter().chain(array.dims().iter().flat_map(|dim| [dim.len, dim.lower])) {
        out.extend_from_slice(&word.to_be_bytes())?;
    }
    array.iter().try_for_each(|value| send_framed(context, element(ty), value, out))
}

fn vector_input<'a>(call: &Call<'a>, ty: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let (mut stored, mut len) = (call.buffer(), 0);
    for word in text.split_ascii_whitespace() {
        let value = crate::input(call, element(ty), Typmod::NONE, word)?;
        push_element(element(ty).repr(), value, &mut stored)?;
        len += 1;
    }
    from_stored(call.arena, &[Dim { len, lower: 0 }], &stored)
}

fn vector_output(_: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let array = Array::parse(element(ty), value.bytes())?;
    write_nested(array.dims(), &mut array.iter(), [b"", b" ", b""], out, &mut |value, out| {
        write!(out, "{}", value.int())
    })
}
