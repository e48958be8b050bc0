//! Random numbers and UUIDs. After `setseed`, the integers and floats are those that PostgreSQL
//! would give.

use plimsoll_base::{Error, Result, clock};

use plimsoll_memory::ChargedVec;

use super::scalar;
use crate::array::{self, Array, Dim};
use crate::datetime::timestamp_overflow;
use crate::errors::invalid_parameter;
use crate::numeric::{Decimal, Int, Numeric, charge_scratch};
use crate::row::chunk;
use crate::{Call, Datum, Function, Interval};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("random"() -> FLOAT8, |call, _| fraction(call).map(Datum::Float)).volatile(),
    scalar!("random"(INT4, INT4) -> INT4, between).volatile(),
    scalar!("random"(INT8, INT8) -> INT8, between).volatile(),
    scalar!("random"(NUMERIC, NUMERIC) -> NUMERIC, decimal_between).volatile(),
    scalar!("random_normal"(FLOAT8, FLOAT8) -> FLOAT8, normal).optional(2).volatile(),
    scalar!("array_shuffle"(ANYARRAY) -> ANYARRAY, sample).volatile(),
    scalar!("array_sample"(ANYARRAY, INT4) -> ANYARRAY, sample).volatile(),
    scalar!("setseed"(FLOAT8) -> VOID, set_seed).volatile(),
    scalar!("gen_random_uuid"() -> UUID, |call, _| uuid(call, entropy()?, 4)).volatile(),
    scalar!("uuidv4"() -> UUID, |call, _| uuid(call, entropy()?, 4)).volatile(),
    scalar!("uuidv7"(INTERVAL) -> UUID, ordered_uuid).optional(1).volatile(),
    scalar!("uuid_extract_timestamp"(UUID) -> TIMESTAMPTZ, |_, args| Ok(uuid_time(u128::from_be_bytes(chunk(args[0].bytes()))).into())),
    scalar!("uuid_extract_version"(UUID) -> INT2, |_, args| {
        let bytes = chunk::<16>(args[0].bytes());
        Ok((bytes[8] >> 6 == 2).then_some(bytes[6] >> 4).into())
    }),
];

pub(super) fn fill_randomly(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|_| Error::internal("could not generate random values"))
}

pub(super) fn entropy() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    fill_randomly(&mut bytes).map(|()| bytes)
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

pub(super) fn uuid<'a>(call: &Call<'a>, mut bytes: [u8; 16], version: u8) -> Result<Datum<'a>> {
    bytes[6] = version << 4 | bytes[6] & 0x0F;
    bytes[8] = 0x80 | bytes[8] & 0x3F;
    call.bytes(&bytes)
}

/// Starts with the time in 4096ths of a millisecond, which within a session always rises.
fn ordered_uuid<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let micros = (clock::timestamp() + clock::UNIX_TO_STORED_MICROS) as u64;
    let last = &call.context.locals().last_uuid_tick;
    let mut tick = ((micros / 1000) << 12 | (micros % 1000 * 4096 / 1000)).max(last.get() + 1);
    last.set(tick);

    if let Some(&shift) = args.first() {
        let now = (tick >> 12) as i64 * 1000 - clock::UNIX_TO_STORED_MICROS;
        let moved =
            Interval::from_datum(shift).added_to(now, &call.context.locals().zone.borrow())?;
        let millis = u64::try_from(moved.saturating_add(clock::UNIX_TO_STORED_MICROS) / 1000).ok();
        tick =
            millis.filter(|it| it >> 48 == 0).ok_or_else(timestamp_overflow)? << 12 | tick & 0xFFF;
    }
    let mut bytes = entropy()?;
    bytes[..8].copy_from_slice(&((tick >> 12) << 16 | tick & 0xFFF).to_be_bytes());
    uuid(call, bytes, 7)
}

/// When a UUID of version 1 or 7 was made.
fn uuid_time(uuid: u128) -> Option<i64> {
    /// From the start of the Gregorian calendar to 1970.
    const GREGORIAN_MICROS: i64 = 12_219_292_800_000_000;
    let high = (uuid >> 64) as u64;
    let unix = match (uuid >> 62 & 3, high >> 12 & 15) {
        (2, 1) => {
            ((high & 0xFFF) << 48 | (high >> 16 & 0xFFFF) << 32 | high >> 32) as i64 / 10
                - GREGORIAN_MICROS
        }
        (2, 7) => (high >> 16) as i64 * 1000,
        _ => return None,
    };
    Some(unix - clock::UNIX_TO_STORED_MICROS)
}

/// At least 0, and less than 1.
fn fraction(call: &Call<'_>) -> Result<f64> {
    Ok((next(call)? >> 12) as f64 / (1u64 << 52) as f64)
}

/// By the transform of Box and Muller.
fn normal<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (first, second) = (1.0 - fraction(call)?, 1.0 - fraction(call)?);
    let standard = (-2.0 * first.ln()).sqrt() * (std::f64::consts::TAU * second).sin();
    let argument = |at: usize, default| args.get(at).map_or(default, |it| it.float());
    Ok((argument(1, 1.0) * standard + argument(0, 0.0)).into())
}

fn decimal_between<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let bytes = args[0].bytes().len() + args[1].bytes().len();
    let bound = |at: usize, side: &str| match Numeric::of(args[at]) {
        Numeric::Finite(number) => Ok(number),
        Numeric::NaN => Err(invalid_parameter(format!("{side} bound cannot be NaN"))),
        Numeric::Infinity(_) => Err(invalid_parameter(format!("{side} bound cannot be infinity"))),
    };
    let _scratch = charge_scratch(call, bytes)?;
    let (low, high, scale) = bound(0, "lower")?.aligned(&bound(1, "upper")?);
    let choices = high.add(&low.neg()).add(&Int::Small(1));
    if choices.signum() <= 0 {
        return Err(invalid_parameter("lower bound must be less than or equal to upper bound"));
    }
    // Eighteen digits to spare leave no bias that could be noticed.
    let mut drawn = Int::Small(0);
    for _ in 0..choices.digit_count() / 18 + 2 {
        call.context.poll()?;
        drawn = drawn.mul(&Int::Small(1 << 64)).add(&Int::Small(next(call)?.into()));
    }
    Decimal::new(low.add(&drawn.div_rem(&choices).1), scale).store(call)
}

/// So many of an array's outermost items, or all, in any order.
fn sample<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let element = super::element_of(call.result);
    let array = Array::parse(element, args[0].bytes())?;
    let mut dims = array.dims().to_vec();
    let count = dims.first().map_or(0, |dim| i64::from(dim.len));
    let wanted = args.get(1).map_or(count, |wanted| wanted.int());
    if !(0..=count).contains(&wanted) {
        return Err(invalid_parameter(format!("sample size must be between 0 and {count}")));
    } else if wanted == 0 {
        return Ok(array::EMPTY);
    }
    let (each, mut items, mut elements) =
        (array.len() / count as usize, ChargedVec::new(call.account()), array.iter());
    for _ in 0..count {
        items.push(elements.clone())?;
        elements.nth(each - 1);
    }
    for at in 0..wanted {
        items.swap(at as usize, between(call, &[at.into(), (count - 1).into()])?.int() as usize);
    }
    if args.len() > 1 {
        dims[0] = Dim::counted(wanted as usize);
    }
    array::build_shaped(
        call.arena,
        element,
        &dims,
        items.iter().flat_map(|item| item.clone().take(each)),
    )
}
