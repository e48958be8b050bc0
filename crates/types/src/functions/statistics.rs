//! Variance, correlation and regression: exact for exact types, and otherwise by the stable
//! running sums of Youngs and Cramer.

use plimsoll_base::Result;

use super::aggregate;
use crate::array::{Elements, push_element};
use crate::numeric::{Decimal, Numeric, charge_scratch};
use crate::row::chunk;
use crate::{AggState, Call, Datum, Function, Repr, float};

macro_rules! spreads {
    ($($ty:ident -> $result:ident, $step:ident, $finish:ident;)*) => {
        &[$([
            aggregate!("var_pop"($ty) -> $result, $step, $finish::<0, false>),
            aggregate!("var_samp"($ty) -> $result, $step, $finish::<1, false>),
            aggregate!("variance"($ty) -> $result, $step, $finish::<1, false>),
            aggregate!("stddev_pop"($ty) -> $result, $step, $finish::<0, true>),
            aggregate!("stddev_samp"($ty) -> $result, $step, $finish::<1, true>),
            aggregate!("stddev"($ty) -> $result, $step, $finish::<1, true>),
        ]),*]
    };
}

pub(super) static SPREADS: &[[Function; 6]] = spreads!(
    INT2 -> NUMERIC, add_exact, exact_spread;
    INT4 -> NUMERIC, add_exact, exact_spread;
    INT8 -> NUMERIC, add_exact, exact_spread;
    NUMERIC -> NUMERIC, add_exact, exact_spread;
    FLOAT4 -> FLOAT8, add_floats, float_spread;
    FLOAT8 -> FLOAT8, add_floats, float_spread;
);

macro_rules! paired {
    ($name:literal, $finish:expr) => {
        aggregate!($name(FLOAT8, FLOAT8) -> FLOAT8, add_floats, |_, state| {
            state.finish(|| Ok(($finish as fn(Sums) -> Option<f64>)(Sums::of(state)).into()))
        })
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    aggregate!("regr_count"(FLOAT8, FLOAT8) -> INT8, super::aggregates::count, |_, state| Ok(
        state.count.into()
    )),
    aggregate!("avg"(FLOAT4) -> FLOAT8, add_floats, mean),
    aggregate!("avg"(FLOAT8) -> FLOAT8, add_floats, mean),
    paired!("regr_avgx", |s| Some(s.x / s.n)),
    paired!("regr_avgy", |s| Some(s.y / s.n)),
    paired!("regr_sxx", |s| Some(s.xx)),
    paired!("regr_syy", |s| Some(s.yy)),
    paired!("regr_sxy", |s| Some(s.xy)),
    paired!("covar_pop", |s| Some(s.xy / s.n)),
    paired!("covar_samp", |s| (s.n > 1.0).then(|| s.xy / (s.n - 1.0))),
    paired!("corr", |s| (s.xx != 0.0 && s.yy != 0.0).then(|| s.xy / (s.xx * s.yy).sqrt())),
    paired!("regr_r2", |s| (s.xx != 0.0).then(|| if s.yy == 0.0 {
        1.0
    } else {
        s.xy * s.xy / (s.xx * s.yy)
    })),
    paired!("regr_slope", |s| (s.xx != 0.0).then(|| s.xy / s.xx)),
    paired!("regr_intercept", |s| (s.xx != 0.0).then(|| (s.y - s.x * s.xy / s.xx) / s.n)),
];

/// The sum of the values and the sum of their squares.
pub(super) fn exact_sums(state: &AggState) -> [Numeric; 2] {
    let mut stored = Elements { repr: Repr::Varlen, rest: state.bytes() };
    [(); 2].map(|()| Numeric::of(stored.next().unwrap_or_default()))
}

fn add_exact(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let _scratch = charge_scratch(call, state.bytes().len() + args[0].bytes().len())?;
    let value = if let Datum::Int(value) = args[0] {
        Numeric::Finite(i128::from(value).into())
    } else {
        Numeric::of(args[0])
    };
    let [sum, squares] = exact_sums(state);
    state.count += 1;
    store_sums(call, state, [sum.add(&value), squares.add(&value.mul(&value))])
}

pub(super) fn store_sums(call: &Call<'_>, state: &mut AggState, sums: [Numeric; 2]) -> Result<()> {
    let buffer = state.buffer(call);
    buffer.clear();
    sums.iter().try_for_each(|total| {
        push_element(Repr::Varlen, Datum::Bytes(&[]), buffer)?;
        let start = buffer.len();
        total.append(buffer)?;
        let len = (buffer.len() - start) as u32;
        buffer[start - 4..start].copy_from_slice(&len.to_le_bytes());
        Ok(())
    })
}

/// `LOST` is the degrees of freedom that the mean takes: 1 for a sample.
fn exact_spread<'a, const LOST: i64, const ROOT: bool>(
    call: &Call<'a>,
    state: &'a AggState,
) -> Result<Datum<'a>> {
    if state.count <= LOST {
        return Ok(Datum::Null);
    }
    let _scratch = charge_scratch(call, state.bytes().len())?;
    let [Numeric::Finite(sum), Numeric::Finite(squares)] = exact_sums(state) else {
        return Numeric::NaN.store(call);
    };
    let count = i128::from(state.count);
    let spread = squares.mul(&count.into()).sub(&sum.mul(&sum));
    if spread.signum() <= 0 {
        return Decimal::from(0).store(call);
    }
    let variance = spread.div(&(count * (count - i128::from(LOST))).into())?;
    if ROOT { variance.sqrt_at(variance.scale) } else { variance }.store(call)
}

/// The sums of the values, and of the products of their distances from the mean.
#[derive(Clone, Copy)]
struct Sums {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Sums {
    fn of(state: &AggState) -> Self {
        let stored: [u8; 40] = chunk(state.bytes());
        let [x, y, xx, yy, xy] =
            [0, 8, 16, 24, 32].map(|at| f64::from_le_bytes(chunk(&stored[at..])));
        Self { n: state.count as f64, x, y, xx, yy, xy }
    }
}

/// Takes `(y, x)`, or one value that serves as both.
fn add_floats(call: &Call<'_>, state: &mut AggState, args: &[Datum<'_>]) -> Result<()> {
    let (y, x, old) = (args[0].float(), args[args.len() - 1].float(), Sums::of(state));
    let (n, sum_x, sum_y) = (old.n + 1.0, old.x + x, old.y + y);
    let (dx, dy) = (x * n - sum_x, y * n - sum_y);
    let term = |product: f64| match args.len() {
        // Zero, or NaN if the first value is not finite.
        _ if state.count == 0 => product,
        1 => product / (n * old.n),
        _ => product * (1.0 / (n * old.n)),
    };
    let (finite_x, finite_y) =
        (x.is_finite() && old.x.is_finite(), y.is_finite() && old.y.is_finite());
    let mut sums =
        [sum_x, sum_y, old.xx + term(dx * dx), old.yy + term(dy * dy), old.xy + term(dx * dy)];
    for (at, from_finite) in
        [finite_x, finite_y, finite_x, finite_y, finite_x && finite_y].into_iter().enumerate()
    {
        if sums[at].is_infinite() && from_finite {
            return Err(float::overflow());
        } else if sums[at].is_infinite() && at >= 2 {
            sums[at] = f64::NAN;
        }
    }
    state.count += 1;
    state.buffer(call).clear();
    state.buffer(call).extend_from_slice(sums.map(f64::to_le_bytes).as_flattened())
}

fn mean<'a>(_: &Call<'a>, state: &'a AggState) -> Result<Datum<'a>> {
    state.finish(|| Ok((Sums::of(state).x / state.count as f64).into()))
}

fn float_spread<'a, const LOST: i64, const ROOT: bool>(
    _: &Call<'a>,
    state: &'a AggState,
) -> Result<Datum<'a>> {
    let variance = (state.count > LOST).then(|| Sums::of(state).xx / (state.count - LOST) as f64);
    Ok(variance.map(|variance| if ROOT { variance.sqrt() } else { variance }).into())
}
