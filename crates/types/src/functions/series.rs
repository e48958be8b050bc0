//! `generate_series`, and the source of rows that are worked out all at once.

use plimsoll_base::Result;
use plimsoll_memory::{Buffer, Charge};

use super::datetime::zone_for;
use super::rows;
use crate::array::{self, Dim, push_element, take_element};
use crate::datetime::zone::Zone;
use crate::errors::invalid_parameter;
use crate::numeric::{Decimal, Numeric, charge_scratch};
use crate::{Call, Datum, Function, Interval, Repr, RowSource, Type};

pub(super) static FUNCTIONS: &[Function] = &[
    rows!("generate_series"(INT4, INT4, INT4) -> INT4, integers).optional(1),
    rows!("generate_series"(INT8, INT8, INT8) -> INT8, integers).optional(1),
    rows!("generate_series"(NUMERIC, NUMERIC, NUMERIC) -> NUMERIC, decimals).optional(1),
    rows!("generate_series"(TIMESTAMP, TIMESTAMP, INTERVAL) -> TIMESTAMP, timestamps),
    rows!("generate_series"(TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL, TEXT) -> TIMESTAMPTZ, timestamps)
        .optional(1)
        .stable(),
];

/// Values of one representation, which become an array, or rows of as many columns as are asked.
pub(super) struct Collected {
    repr: Repr,
    stored: Buffer,
    count: usize,
    read: usize,
}

impl Collected {
    pub fn new(call: &Call<'_>, ty: Type) -> Self {
        Self { repr: ty.repr(), stored: call.buffer(), count: 0, read: 0 }
    }

    pub fn push(&mut self, value: Datum<'_>) -> Result<()> {
        self.count += 1;
        push_element(self.repr, value, &mut self.stored)
    }

    pub fn into_array<'a>(self, call: &Call<'a>) -> Result<Datum<'a>> {
        array::from_stored(call.arena, &[Dim::counted(self.count)], &self.stored)
    }

    pub fn into_rows(self) -> Result<Box<dyn RowSource>> {
        Ok(Box::new(self))
    }
}

impl RowSource for Collected {
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        let mut rest = &self.stored[self.read..];
        for column in row {
            let Some(value) = take_element(self.repr, &mut rest) else { return Ok(false) };
            *column = value.copy_to(call.arena)?;
        }
        self.read = self.stored.len() - rest.len();
        Ok(true)
    }
}

fn check_step(is_zero: bool) -> Result<()> {
    if is_zero { Err(invalid_parameter("step size cannot equal zero")) } else { Ok(()) }
}

struct Integers {
    next: Option<i64>,
    last: i64,
    step: i64,
}

pub(super) fn counting(first: i64, last: i64, step: i64) -> Result<Box<dyn RowSource>> {
    check_step(step == 0)?;
    Ok(Box::new(Integers { next: Some(first), last, step }))
}

fn integers(_: &Call<'_>, args: &[Datum<'_>]) -> Result<Box<dyn RowSource>> {
    counting(args[0].int(), args[1].int(), args.get(2).map_or(1, |step| step.int()))
}

impl RowSource for Integers {
    fn next_row<'a>(&mut self, _: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        let within =
            |&next: &i64| if self.step > 0 { next <= self.last } else { next >= self.last };
        let Some(value) = self.next.filter(within) else { return Ok(false) };
        (row[0], self.next) = (value.into(), value.checked_add(self.step));
        Ok(true)
    }
}

struct Decimals {
    next: Decimal,
    last: Decimal,
    step: Decimal,
    _scratch: Option<Charge>,
}

fn decimals(call: &Call<'_>, args: &[Datum<'_>]) -> Result<Box<dyn RowSource>> {
    let _scratch = charge_scratch(call, args.iter().map(|arg| arg.bytes().len()).sum())?;
    let finite = |at: usize, what: &str| match args.get(at).map(|arg| Numeric::of(*arg)) {
        None => Ok(1.into()),
        Some(Numeric::Finite(number)) => Ok(number),
        Some(Numeric::NaN) => Err(invalid_parameter(format!("{what} cannot be NaN"))),
        Some(Numeric::Infinity(_)) => Err(invalid_parameter(format!("{what} cannot be infinity"))),
    };
    let series = Decimals {
        next: finite(0, "start value")?,
        last: finite(1, "stop value")?,
        step: finite(2, "step size")?,
        _scratch,
    };
    check_step(series.step.signum() == 0)?;
    Ok(Box::new(series))
}

impl RowSource for Decimals {
    fn next_row<'a>(&mut self, call: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        if self.next.compare(&self.last) as i32 == self.step.signum() {
            return Ok(false);
        }
        let following = self.next.add(&self.step);
        row[0] = std::mem::replace(&mut self.next, following).store(call)?;
        Ok(true)
    }
}

struct Timestamps {
    next: i64,
    last: i64,
    step: Interval,
    zone: Zone,
}

fn timestamps(call: &Call<'_>, args: &[Datum<'_>]) -> Result<Box<dyn RowSource>> {
    let (step, zone) = (Interval::from_datum(args[2]), zone_for(call, call.result, args.get(3))?);
    check_step(step.span() == 0)?;
    if step.infinite_sign() != 0 {
        return Err(invalid_parameter("step size cannot be infinite"));
    }
    Ok(Box::new(Timestamps { next: args[0].int(), last: args[1].int(), step, zone }))
}

impl RowSource for Timestamps {
    fn next_row<'a>(&mut self, _: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        if self.next.cmp(&self.last) == self.step.span().cmp(&0) {
            return Ok(false);
        }
        (row[0], self.next) = (self.next.into(), self.step.added_to(self.next, &self.zone)?);
        Ok(true)
    }
}
