//! Ranges of integers, numerics, dates and timestamps.
//!
//! A value is PostgreSQL's byte of flags, and then each finite bound in the form of an array's
//! element. A range of integers or dates includes its lower bound and excludes its upper one.
//!
//! A key is 1 for the empty range, and otherwise for each bound 2, 3 or 4 as it is minus infinity,
//! finite or infinity. After a 3 come the value's key, and 0, 1 or 2 as the bound lies just below
//! the value, on it, or just above it.

pub(crate) mod io;

use std::cmp::Ordering;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use crate::array::{push_element, take_element};
use crate::datetime::{field_overflow, infinite_sign, valid_date};
use crate::function::fit_integer;
use crate::key::{self, Order};
use crate::{Call, Datum, Type, compare};

const EMPTY: u8 = 1;
/// These two are for the lower bound. Those for the upper one are twice as much.
const INCLUSIVE: u8 = 2;
const INFINITE: u8 = 8;

#[derive(Clone, Copy)]
pub(crate) struct Bound<'a> {
    /// NULL if there is no bound.
    pub value: Datum<'a>,
    pub inclusive: bool,
    pub is_upper: bool,
}

impl Bound<'_> {
    fn class(self) -> u8 {
        if self.value.is_null() { 2 + 2 * u8::from(self.is_upper) } else { 3 }
    }

    fn side(self) -> u8 {
        if self.inclusive { 1 } else { 2 * u8::from(!self.is_upper) }
    }

    pub fn compare(self, other: Self, subtype: Type) -> Result<Ordering> {
        if self.value.is_null() || other.value.is_null() {
            return Ok(self.class().cmp(&other.class()));
        }
        Ok(compare(subtype, self.value, other.value)?.then(self.side().cmp(&other.side())))
    }

    /// The bound of what lies on the other side of this one.
    pub fn flipped(self) -> Self {
        Self { inclusive: !self.inclusive, is_upper: !self.is_upper, ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Range<'a> {
    pub subtype: Type,
    /// `None` if it is empty.
    pub bounds: Option<[Bound<'a>; 2]>,
}

impl<'a> Range<'a> {
    pub fn read(ty: Type, bytes: &'a [u8]) -> Self {
        let (subtype, (&flags, mut rest)) =
            (subtype(ty), bytes.split_first().unwrap_or((&EMPTY, &[])));
        let bound = |side: u8| {
            let finite = flags & INFINITE << side == 0;
            let value = finite.then(|| take_element(subtype.repr(), &mut rest)).flatten().into();
            Bound { value, inclusive: flags & INCLUSIVE << side != 0, is_upper: side == 1 }
        };
        Self { subtype, bounds: (flags & EMPTY == 0).then(|| [0, 1].map(bound)) }
    }

    /// The range between two values, in its one stored form.
    pub fn new(subtype: Type, values: [Datum<'a>; 2], inclusive: [bool; 2]) -> Result<Self> {
        let bound = |at: usize| Bound {
            value: values[at],
            inclusive: inclusive[at] && !values[at].is_null(),
            is_upper: at == 1,
        };
        let mut bounds = [0, 1].map(bound);
        if !values.contains(&Datum::Null) && compare(subtype, values[0], values[1])?.is_gt() {
            let message = "range lower bound must be less than or equal to range upper bound";
            return Err(Error::new(SqlState::DATA_EXCEPTION, message));
        }
        let is_empty =
            |[lower, upper]: [Bound<'a>; 2]| lower.compare(upper, subtype).map(Ordering::is_gt);
        if !is_empty(bounds)? && (subtype.is_integer() || subtype == Type::DATE) {
            for bound in
                bounds.iter_mut().filter(|it| it.inclusive == it.is_upper && !it.value.is_null())
            {
                let next = bound.value.int().checked_add(1);
                let next = match subtype {
                    Type::DATE if infinite_sign(subtype, bound.value.int()) != 0 => continue,
                    Type::DATE => {
                        next.and_then(valid_date).ok_or_else(|| field_overflow("date out of range"))
                    }
                    _ => fit_integer(next, subtype),
                };
                (bound.value, bound.inclusive) = (next?.into(), !bound.inclusive);
            }
        }
        Ok(Self { subtype, bounds: (!is_empty(bounds)?).then_some(bounds) })
    }

    /// The range between two bounds, which is empty if they cross.
    pub fn between(subtype: Type, lower: Bound<'a>, upper: Bound<'a>) -> Result<Self> {
        if lower.compare(upper, subtype)?.is_gt() {
            return Ok(Self { subtype, bounds: None });
        }
        Self::new(subtype, [lower.value, upper.value], [lower.inclusive, upper.inclusive])
    }

    fn flags(self) -> u8 {
        let of = |it: Bound<'_>| {
            (u8::from(it.inclusive) * INCLUSIVE + u8::from(it.value.is_null()) * INFINITE)
                << u8::from(it.is_upper)
        };
        self.bounds.map_or(EMPTY, |[lower, upper]| of(lower) | of(upper))
    }

    fn finite_values(self) -> impl Iterator<Item = Datum<'a>> {
        self.bounds.into_iter().flatten().filter_map(|bound| bound.value.non_null())
    }

    pub fn append(self, out: &mut Buffer) -> Result<()> {
        out.push(self.flags())?;
        self.finite_values().try_for_each(|value| push_element(self.subtype.repr(), value, out))
    }

    pub fn store<'c>(self, call: &Call<'c>) -> Result<Datum<'c>> {
        let mut out = call.buffer();
        self.append(&mut out)?;
        call.bytes(&out)
    }

    pub fn compare(self, other: Self) -> Result<Ordering> {
        let (Some(a), Some(b)) = (self.bounds, other.bounds) else {
            return Ok(self.bounds.is_some().cmp(&other.bounds.is_some()));
        };
        Ok(a[0].compare(b[0], self.subtype)?.then(a[1].compare(b[1], self.subtype)?))
    }

    pub fn put_key(self, out: &mut Buffer) -> Result<()> {
        let Some(bounds) = self.bounds else { return out.push(1) };
        for bound in bounds {
            out.push(bound.class())?;
            if !bound.value.is_null() {
                key::encode(self.subtype, bound.value, Order::ASC, out)?;
                out.push(bound.side())?;
            }
        }
        Ok(())
    }
}

/// The bounds' type of what resolution has already found to be a range.
pub(crate) fn subtype(range: Type) -> Type {
    range.subtype().unwrap_or(Type::INT8)
}
