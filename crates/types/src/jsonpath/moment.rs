//! Dates and times as items of a `jsonpath`.

use std::cmp::Ordering;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Buffer;

use super::run::Run;
use crate::datetime::io::{Style, write};
use crate::datetime::parse::iso_offset;
use crate::datetime::zone::format_offset;
use crate::datetime::{SECOND, timetz};
use crate::errors::clip;
use crate::{Call, Coercion, Datum, Type, Typmod, apply_typmod, cast, find_cast, input};

#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub ty: Type,
    value: i64,
    /// A `timestamptz` is shown with the offset that it was written with.
    offset: i64,
}

/// Takes three numbers that `mark` joins.
fn take_triple(rest: &mut &str, mark: char) -> bool {
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != mark).unwrap_or(rest.len());
    let found = rest[..end].split(mark).map(str::is_empty).eq([false; 3]);
    *rest = &rest[if found { end } else { 0 }..];
    found
}

/// The type that ISO 8601 text has, and its offset.
fn classify(mut rest: &str) -> Option<(Type, i64)> {
    let dated = take_triple(&mut rest, '-');
    if dated && rest.is_empty() {
        return Some((Type::DATE, 0));
    } else if dated {
        rest = rest.strip_prefix([' ', 'T'])?;
    }
    take_triple(&mut rest, ':').then_some(())?;
    if let Some(fraction) = rest.strip_prefix('.') {
        rest = fraction.trim_start_matches(|c: char| c.is_ascii_digit());
    }
    let zone = rest.trim_start();
    if zone.is_empty() {
        return Some((if dated { Type::TIMESTAMP } else { Type::TIME }, 0));
    }
    let offset = iso_offset(zone).or_else(|| crate::datetime::zone::abbreviation_offset(zone))?;
    Some((if dated { Type::TIMESTAMPTZ } else { Type::TIMETZ }, offset))
}

impl Moment {
    /// What the method of this name makes of `text`.
    pub(super) fn read(
        run: &Run<'_, '_>,
        method: &str,
        text: &str,
        precision: Option<&i64>,
    ) -> Result<Self> {
        let unknown = || {
            let message = format!("{method} format is not recognized: \"{}\"", clip(text));
            let error =
                Error::new(SqlState::INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME_FUNCTION, message);
            match method {
                "datetime" => {
                    error.hint("Use a datetime template argument to specify the input data format.")
                }
                _ => error,
            }
        };
        let (ty, offset) = classify(text).ok_or_else(unknown)?;
        let value = input(run.call, ty, Typmod::NONE, text).map_err(|_| unknown())?.int();
        let wanted = match method {
            "date" => Type::DATE,
            "time" => Type::TIME,
            "time_tz" => Type::TIMETZ,
            "timestamp" => Type::TIMESTAMP,
            "timestamp_tz" => Type::TIMESTAMPTZ,
            _ => ty,
        };
        let moment = Self { ty, value, offset }.to(wanted, run)?.ok_or_else(unknown)?;
        let typmod = precision.map_or(Typmod::NONE, |&digits| Typmod(digits.min(6) as i32));
        let value = apply_typmod(run.call, wanted, typmod, true, moment.value.into())?.int();
        Ok(Self { value, ..moment })
    }

    /// `None` if there is no such conversion.
    fn to(self, ty: Type, run: &Run<'_, '_>) -> Result<Option<Self>> {
        let has_zone = |ty| matches!(ty, Type::TIMETZ | Type::TIMESTAMPTZ);
        if ty == self.ty || find_cast(self.ty, ty, Coercion::Explicit).is_none() {
            return Ok((ty == self.ty).then_some(self));
        } else if has_zone(ty) != has_zone(self.ty) && !run.zoned {
            let message = format!(
                "cannot convert value from {:?} to {ty:?} without time zone usage",
                self.ty
            );
            return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                .hint("Use *_tz() function for time zone support."));
        }
        let value = cast(run.call, self.ty, ty, Datum::Int(self.value))?.int();
        let zone = run.call.context.locals().zone.borrow();
        Ok(Some(Self {
            ty,
            value,
            offset: if ty == Type::TIMESTAMPTZ { zone.offset_at(value) } else { 0 },
        }))
    }

    /// `None` between a time and what has a date.
    pub(super) fn compare(self, other: Self, run: &Run<'_, '_>) -> Result<Option<Ordering>> {
        let families =
            [&[Type::TIMETZ, Type::TIME][..], &[Type::TIMESTAMPTZ, Type::TIMESTAMP, Type::DATE]];
        let family =
            families.into_iter().find(|it| it.contains(&self.ty) && it.contains(&other.ty));
        let Some(&ty) = family.into_iter().flatten().find(|ty| [self.ty, other.ty].contains(ty))
        else {
            return Ok(None);
        };
        Ok(self.to(ty, run)?.zip(other.to(ty, run)?).map(|(a, b)| a.value.cmp(&b.value)))
    }

    pub(super) fn write(self, call: &Call<'_>, out: &mut Buffer) -> Result<()> {
        let (ty, value, offset) = match self.ty {
            Type::TIMESTAMPTZ => (Type::TIMESTAMP, self.value + self.offset * SECOND, self.offset),
            Type::TIMETZ => {
                let (time, offset) = timetz::unpack(self.value);
                (Type::TIME, time, offset)
            }
            ty => return write(call.context, ty, self.value, Style::Json, out),
        };
        write(call.context, ty, value, Style::Json, out)?;
        out.extend_from_slice(format_offset(offset, 2).as_bytes())
    }
}
