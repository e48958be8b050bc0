//! The functions that list an enum's values.

use plimsoll_base::{Error, Result, SqlState};

use super::scalar;
use super::series::Collected;
use crate::{Call, Datum, Function, Label, user};

pub(super) static FUNCTIONS: &[Function] = &[
    scalar!("enum_first"(ANYENUM) -> ANYENUM, |call, _| end(call, <[Label]>::first))
        .lenient()
        .stable(),
    scalar!("enum_last"(ANYENUM) -> ANYENUM, |call, _| end(call, <[Label]>::last))
        .lenient()
        .stable(),
    scalar!("enum_range"(ANYENUM) -> ANYARRAY, |call, _| range(call, &[Datum::Null; 2]))
        .lenient()
        .stable(),
    scalar!("enum_range"(ANYENUM, ANYENUM) -> ANYARRAY, range).lenient().stable(),
];

fn end<'a>(call: &Call<'a>, pick: fn(&[Label]) -> Option<&Label>) -> Result<Datum<'a>> {
    let ty = call.arg_types[0];
    match pick(user::load(call.context, ty)?.shape.labels()) {
        Some(label) => label.value(call, ty),
        None => Err(Error::new(
            SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE,
            format!("enum {ty} contains no values"),
        )),
    }
}

fn range<'a>(call: &Call<'a>, bounds: &[Datum<'a>]) -> Result<Datum<'a>> {
    let ty = call.arg_types[0];
    let mut values = Collected::new(call, ty);
    for label in user::load(call.context, ty)?.shape.labels() {
        let rank = label.rank.as_bytes();
        if rank >= bounds[0].bytes() && (bounds[1].is_null() || rank <= bounds[1].bytes()) {
            values.push(label.value(call, ty)?)?;
        }
    }
    values.into_array(call)
}
