//! The general aggregates. Those over words keep their whole state in [`AggState`] itself.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::{aggregate, float};
use crate::array::{self, Array, Dim, subscript_error};
use crate::function::fit_integer;
use crate::numeric::{Decimal, Numeric, charge_scratch};
use crate::{AggState, Call, Datum, Function, Intrinsic, Repr, Type, compare};

macro_rules! extremes {
    ($($ty:ident)*) => {
        &[$([
            aggregate!("min"($ty) -> $ty, keep_extreme::<-1>, kept).intrinsic(Intrinsic::Min),
            aggregate!("max"($ty) -> $ty, keep_extreme::<1>, kept).intrinsic(Intrinsic::Max),
        ]),*]
    };
}

pub(super) static EXTREMES: &[[Function; 2]] = extremes!(
    INT2 INT4 INT8 FLOAT4 FLOAT8 NUMERIC TEXT BPCHAR BYTEA DATE TIME TIMETZ TIMESTAMP TIMESTAMPTZ INTERVAL
    INET OID TID XID8 PG_LSN ANYARRAY ANYENUM RECORD MONEY
);

macro_rules! bitwise {
    ($($ty:ident)*) => {
        &[$([
            aggregate!("bit_and"($ty) -> $ty,
                |_, state, args| fold(state, args, |a, b| a & b), kept),
            aggregate!("bit_or"($ty) -> $ty,
                |_, state, args| fold(state, args, |a, b| a | b), kept),
            aggregate!("bit_xor"($ty) -> $ty,
                |_, state, args| fold(state, args, |a, b| a ^ b), kept),
        ]),*]
    };
}

pub(super) static BITWISE: &[[Function; 3]] = bitwise!(INT2 INT4 INT8);

pub(super) static FUNCTIONS: &[Function] = &[
    aggregate!("count"() -> INT8, count, |_, state| Ok(state.count.into()))
        .intrinsic(Intrinsic::CountRows),
    aggregate!("count"(ANY) -> INT8, count, |_, state| Ok(state.count.into())),
    aggregate!("sum"(INT2) -> INT8, add_integer, integer_sum),
    aggregate!("sum"(INT4) -> INT8, add_integer, integer_sum),
    aggregate!("sum"(INT8) -> NUMERIC, add_integer, |call, state| state
        .finish(|| Decimal::from(state.word).store(call))),
    aggregate!("sum"(NUMERIC) -> NUMERIC, add_numeric, kept),
    aggregate!("sum"(FLOAT4) -> FLOAT4, add_float, kept),
    aggregate!("sum"(FLOAT8) -> FLOAT8, add_float, kept),
    aggregate!("avg"(INT2) -> NUMERIC, add_integer, integer_average),
    aggregate!("avg"(INT4) -> NUMERIC, add_integer, integer_average),
    aggregate!("avg"(INT8) -> NUMERIC, add_integer, integer_average),
    aggregate!("avg"(NUMERIC) -> NUMERIC, add_numeric, |call, state| average(
        call,
        state,
        Numeric::read(state.bytes())
    )),
    aggregate!("bool_and"(BOOL) -> BOOL, |_, state, args| fold(state, args, |a, b| a & b), kept),
    aggregate!("every"(BOOL) -> BOOL, |_, state, args| fold(state, args, |a, b| a & b), kept),
    aggregate!("bool_or"(BOOL) -> BOOL, |_, state, args| fold(state, args, |a, b| a | b), kept),
    aggregate!("any_value"(ANYELEMENT) -> ANYELEMENT, keep_first, kept),
    aggregate!("string_agg"(TEXT, TEXT) -> TEXT, append_string, kept).lenient(),
    aggregate!("string_agg"(BYTEA, BYTEA) -> BYTEA, append_string, kept).lenient(),
    aggregate!("array_agg"(ANYNONARRAY) -> ANYARRAY, append_element, |call, state| {
        state.finish(|| {
            array::from_stored(call.arena, &[Dim::counted(state.count as usize)], state.bytes())
        })
    })
    .lenient(),
    aggregate!("array_agg"(ANYARRAY) -> ANYARRAY, append_array, stacked).lenient(),
];

impl AggState {
    pub(super) fn buffer(&mut self, call: &Call<'_>) -> &mut Buffer {
        self.heap.get_or_insert_with(|| Box::new(call.buffer()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.heap.as_ref().map_or(&[], |buffer| buffer)
    }

    /// NULL for a group without rows.
    pub(super) fn finish<'a>(
        &self,
        result: impl FnOnce() -> Result<Datum<'a>>,
    ) -> Result<Datum<'a>> {
        if self.count == 0 { Ok(Datum::Null) } else { result() }
    }

    #[inline]
    fn keep(&mut self, call: &Call<'_>, value: Datum<'_>) -> Result<()> {
        self.count += 1;
        match value {
            Datum::Float(float) => self.word = float.to_bits().into(),
            Datum::Bytes(bytes) => {
                let buffer = self.buffer(call);
                buffer.clear();
                buffer.extend_from_slice(bytes)?;
            }
            _ => self.word = value.int().into(),
        }
        Ok(())
    }
}

/// The one value of the result's type that the state holds.
#[inline]
pub(super) fn kept<'a>(call: &Call<'_>, state: &'a AggState) -> Result<Datum<'a>> {
    Ok(match call.result.repr() {
        _ if state.count == 0 => Datum::Null,
        Repr::F32 | Repr::F64 => Datum::Float(f64::from_bits(state.word as u64)),
        Repr::Bytes16 | Repr::Varlen => Datum::Bytes(state.bytes()),
        _ => Datum::Int(state.word as i64),
    })
}

pub(super) fn count(_: &Call<'_>, state: &mut AggState, _: &[Datum<'_>]) -> Result<()> {
    state.count += 1;
    Ok(())
}

fn keep_first(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    if state.count == 0 { state.keep(call, args[0]) } else { Ok(()) }
}

fn keep_extreme<const SIDE: i8>(
    call: &Call<'_>,
    state: &mut AggState,
    args: &[Datum<'_>],
) -> Result<()> {
    // Equal values can look different, and then PostgreSQL keeps the later, except of `char(n)`.
    let order = if state.count == 0 {
        1
    } else {
        compare(call.result, args[0], kept(call, state)?)? as i8 * SIDE
    };
    if order > 0 || (order == 0 && call.result != Type::BPCHAR) {
        state.keep(call, args[0])
    } else {
        Ok(())
    }
}

fn fold(state: &mut AggState, args: &[Datum<'_>], combine: fn(i128, i128) -> i128) -> Result<()> {
    let value = args[0].int().into();
    state.word = if state.count == 0 { value } else { combine(state.word, value) };
    state.count += 1;
    Ok(())
}

fn add_integer(_: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    state.count += 1;
    state.word += i128::from(args[0].int());
    Ok(())
}

fn integer_sum<'a>(_: &Call<'a>, state: &'a AggState) -> Result<Datum<'a>> {
    state.finish(|| fit_integer(state.word.try_into().ok(), Type::INT8).map(Datum::Int))
}

fn average<'a>(call: &Call<'a>, state: &AggState, sum: Numeric) -> Result<Datum<'a>> {
    let count = Numeric::Finite(i128::from(state.count).into());
    state.finish(|| sum.div_by(&count, Decimal::div)?.store(call))
}

fn integer_average<'a>(call: &Call<'a>, state: &'a AggState) -> Result<Datum<'a>> {
    average(call, state, Numeric::Finite(state.word.into()))
}

fn add_numeric(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let _scratch = charge_scratch(call, state.bytes().len() + args[0].bytes().len())?;
    let sum = Numeric::read(state.bytes()).add(&Numeric::of(args[0]));
    state.count += 1;
    let buffer = state.buffer(call);
    buffer.clear();
    sum.append(buffer)
}

fn add_float(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let sum = match kept(call, state)? {
        Datum::Float(sum) => float::add(call.result, sum, args[0].float())?,
        _ => args[0],
    };
    state.keep(call, sum)
}

fn append_string(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    if args[0].is_null() {
        return Ok(());
    }
    let separator = if state.count > 0 { args[1].bytes() } else { &[] };
    state.count += 1;
    state.buffer(call).extend_from_slice(separator)?;
    state.buffer(call).extend_from_slice(args[0].bytes())
}

fn append_element(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    state.count += 1;
    array::push_element(call.arg_types[0].repr(), args[0], state.buffer(call))
}

/// The state is the first array, followed by the elements of the others.
fn append_array(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let bytes = args[0].bytes();
    let (header, elements) = match bytes.first() {
        None => {
            return Err(Error::new(
                SqlState::NULL_VALUE_NOT_ALLOWED,
                "cannot accumulate null arrays",
            ));
        }
        Some(0) if state.count == 0 => {
            return Err(subscript_error("cannot accumulate empty arrays"));
        }
        Some(&rank) => bytes.split_at(bytes.len().min(1 + 8 * usize::from(rank))),
    };
    if state.count > 0 && !state.bytes().starts_with(header) {
        return Err(subscript_error("cannot accumulate arrays of different dimensionality"));
    }
    let added = if state.count == 0 { bytes } else { elements };
    state.count += 1;
    state.buffer(call).extend_from_slice(added)
}

fn stacked<'a>(call: &Call<'a>, state: &'a AggState) -> Result<Datum<'a>> {
    state.finish(|| {
        let first = Array::parse(super::element_of(call.result), state.bytes())?;
        let dims = [&[Dim::counted(state.count as usize)], first.dims()].concat();
        array::from_stored(call.arena, &dims, first.iter().rest)
    })
}
