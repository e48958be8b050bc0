//! Random numbers and UUIDs. After `setseed`, the numbers are those that PostgreSQL would give.

use plimsoll_base::{Error, Result, clock};

use super::scalar;
use crate::errors::invalid_parameter;
use crate::row::chunk;
use crate::{Call, Datum, Function};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("random"() -> FLOAT8, |call, _| Ok(
        ((next(call)? >> 12) as f64 / (1u64 << 52) as f64).into()
    ))
    .volatile(),
    scalar!("random"(INT4, INT4) -> INT4, between).volatile(),
    scalar!("random"(INT8, INT8) -> INT8, between).volatile(),
    scalar!("setseed"(FLOAT8) -> VOID, set_seed).volatile(),
    scalar!("gen_random_uuid"() -> UUID, |call, _| uuid(call, entropy()?, 4)).volatile(),
    scalar!("uuidv4"() -> UUID, |call, _| uuid(call, entropy()?, 4)).volatile(),
    scalar!("uuidv7"() -> UUID, ordered_uuid).volatile(),
    scalar!("uuid_extract_version"(UUID) -> INT2, |_, args| {
        let bytes = chunk::<16>(args[0].bytes());
        Ok((bytes[8] >> 6 == 2).then_some(bytes[6] >> 4).into())
    }),
];

fn entropy() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|_| Error::internal("could not generate random values"))?;
    Ok(bytes)
}

/// The generator xoroshiro128**, whose state is zero until it is first used.
fn next(call: &Call<'_>) -> Result<u64> {
    let state = &call.context.locals().random;
    let [low, high] = match state.get() {
        [0, 0] => {
            entropy().map(|bytes| [0, 8].map(|at| u64::from_le_bytes(chunk(&bytes[at..]))))?
        }
        seeded => seeded,
    };
    let mixed = low ^ high;
    state.set([low.rotate_left(24) ^ mixed ^ mixed << 16, mixed.rotate_left(37)]);
    Ok(low.wrapping_mul(5).rotate_left(7).wrapping_mul(9))
}

fn set_seed<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let seed = args[0].float();
    if !(-1.0..=1.0).contains(&seed) {
        return Err(invalid_parameter(format!(
            "setseed parameter {seed} is out of allowed range [-1,1]"
        )));
    }
    let seed = (seed * ((1u64 << 52) - 1) as f64) as i64 as u64;
    // The first two outputs of SplitMix64.
    call.context.locals().random.set([1u64, 2].map(|step| {
        let word = seed.wrapping_add(step.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        word ^ word >> 31
    }));
    Ok(Datum::VOID)
}

fn between<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (low, high) = (args[0].int(), args[1].int());
    if low > high {
        return Err(invalid_parameter("lower bound must be less than or equal to upper bound"));
    } else if low == high {
        return Ok(args[0]);
    }
    loop {
        let drawn = next(call)? >> high.abs_diff(low).leading_zeros();
        if drawn <= high.abs_diff(low) {
            return Ok(low.wrapping_add_unsigned(drawn).into());
        }
    }
}

fn uuid<'a>(call: &Call<'a>, mut bytes: [u8; 16], version: u8) -> Result<Datum<'a>> {
    bytes[6] = version << 4 | bytes[6] & 0x0F;
    bytes[8] = 0x80 | bytes[8] & 0x3F;
    call.bytes(&bytes)
}

/// Starts with the time in 4096ths of a millisecond, which within a session always rises.
fn ordered_uuid<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    let micros = (clock::timestamp() + clock::UNIX_TO_STORED_MICROS) as u64;
    let last = &call.context.locals().last_uuid_tick;
    let tick = ((micros / 1000) << 12 | (micros % 1000 * 4096 / 1000)).max(last.get() + 1);
    last.set(tick);
    let mut bytes = entropy()?;
    bytes[..8].copy_from_slice(&((tick >> 12) << 16 | tick & 0xFFF).to_be_bytes());
    uuid(call, bytes, 7)
}
