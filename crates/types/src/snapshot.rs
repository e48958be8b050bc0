//! Values of `pg_snapshot`: little-endian `u64`s, which are xmin, xmax, and the transactions that
//! were running between them, in rising order.

use plimsoll_base::Result;
use plimsoll_memory::{Arena, Buffer, ChargedVec};

use crate::errors::{invalid_binary, invalid_syntax};
use crate::io::{Codec, Wire};
use crate::row::chunk;
use crate::{Call, Context, Datum, Type, Typmod};

pub(crate) const CODEC: Codec = Codec { input, output, receive, send };

/// A snapshot in which `running`, in any order, had not ended.
pub fn build<'a>(arena: &'a Arena, xmin: u64, xmax: u64, running: &[u64]) -> Result<Datum<'a>> {
    let words = arena.filled(2 + running.len(), [0; 8])?;
    for (word, number) in words.iter_mut().zip([xmin, xmax].iter().chain(running)) {
        *word = number.to_le_bytes();
    }
    words[2..].sort_unstable_by_key(|word| u64::from_le_bytes(*word));
    Ok(Datum::Bytes(words.as_flattened()))
}

/// The xmin, the xmax and the running transactions.
pub fn parts(snapshot: &[u8]) -> (u64, u64, impl ExactSizeIterator<Item = u64> + Clone) {
    let mut words = snapshot.chunks(8).map(|word| u64::from_le_bytes(chunk(word)));
    (words.next().unwrap_or(0), words.next().unwrap_or(0), words)
}

/// A snapshot from outside, unless its numbers are missing or out of order.
fn checked<'a>(
    call: &Call<'a>,
    bounds: (u64, u64),
    numbers: impl Iterator<Item = Option<u64>>,
) -> Result<Option<Datum<'a>>> {
    let (xmin, xmax) = bounds;
    let mut running = ChargedVec::new(call.account());
    for number in numbers {
        let floor = running.last().copied().unwrap_or(xmin);
        let Some(number) = number.filter(|number| (floor..xmax).contains(number)) else {
            return Ok(None);
        };
        if running.last() != Some(&number) {
            running.push(number)?;
        }
    }
    (0 < xmin && xmin <= xmax).then(|| build(call.arena, xmin, xmax, &running)).transpose()
}

fn input<'a>(call: &Call<'a>, _: Type, _: Typmod, text: &'a str) -> Result<Datum<'a>> {
    let number = |text: &str| text.trim_start().parse().ok();
    let mut parts = text.splitn(3, ':');
    let (Some(xmin), Some(xmax), Some(running)) =
        (parts.next().and_then(number), parts.next().and_then(number), parts.next())
    else {
        return Err(invalid_syntax(Type::PG_SNAPSHOT, text));
    };
    checked(call, (xmin, xmax), running.split_terminator(',').map(number))?
        .ok_or_else(|| invalid_syntax(Type::PG_SNAPSHOT, text))
}

fn output(_: &dyn Context, _: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let (xmin, xmax, running) = parts(value.bytes());
    write!(out, "{xmin}:{xmax}:")?;
    running
        .enumerate()
        .try_for_each(|(at, number)| write!(out, "{}{number}", if at > 0 { "," } else { "" }))
}

fn receive<'a>(call: &Call<'a>, _: Type, wire: &mut Wire<'a>) -> Result<Datum<'a>> {
    let (count, bounds) = (wire.i32()? as u32, (wire.i64()? as u64, wire.i64()? as u64));
    let numbers = (0..count).map(|_| wire.i64().ok().map(i64::cast_unsigned));
    checked(call, bounds, numbers)?
        .ok_or_else(|| invalid_binary("invalid external pg_snapshot data"))
}

fn send(_: &dyn Context, _: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let (xmin, xmax, running) = parts(value.bytes());
    out.extend_from_slice(&(running.len() as u32).to_be_bytes())?;
    [xmin, xmax]
        .into_iter()
        .chain(running)
        .try_for_each(|word| out.extend_from_slice(&word.to_be_bytes()))
}
