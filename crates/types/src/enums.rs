//! Enums. A value is its label's rank: capital letters that sort as the labels do.
//!
//! # Invariants
//! - E1: a label keeps its rank for good, so rows, keys and comparisons need no catalog.
//! - E2: no rank ends in `A`, so there is always another between two, and before the first.

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_memory::Buffer;
use serde::{Deserialize, Serialize};

use crate::errors::clip;
use crate::io::{Codec, check_utf8};
use crate::{Call, Context, Datum, Type, user};

const BASE: usize = 26;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub oid: Oid,
    pub name: String,
    pub rank: String,
    /// `enumsortorder`, which only clients read.
    pub sort_order: f32,
    /// The transaction that added it to an enum that others could already see.
    pub added_by: Option<u64>,
}

impl Label {
    /// The rank of label number `index`, from 0, of a new enum with `count` labels.
    pub fn first_rank(index: usize, count: usize) -> String {
        let width = count.saturating_sub(1).max(1).ilog(BASE - 1) + 1;
        let digit = |place: u32| b'B' + (index / (BASE - 1).pow(place) % (BASE - 1)) as u8;
        (0..width).rev().map(|place| char::from(digit(place))).collect()
    }

    /// A rank above `low` and below `high`, either of which may be missing.
    pub fn rank_between(low: Option<&str>, high: Option<&str>) -> String {
        let (low, mut high) = (low.unwrap_or_default().as_bytes(), high.map(str::as_bytes));
        let (is_last, mut rank) = (high.is_none(), String::new());
        loop {
            let at = rank.len();
            let floor = low.get(at).copied().unwrap_or(b'A');
            let ceiling = high.and_then(|it| it.get(at)).copied().unwrap_or(b'Z' + 1);
            if ceiling > floor + 1 {
                // Labels are mostly added at the end, where short steps keep ranks short.
                rank.push(if is_last { floor + 1 } else { floor.midpoint(ceiling) }.into());
                return rank;
            }
            high = high.filter(|_| ceiling == floor);
            rank.push(floor.into());
        }
    }

    /// The label as a value, unless it could yet be rolled back from under an index.
    pub(crate) fn value<'a>(&self, call: &Call<'a>, ty: Type) -> Result<Datum<'a>> {
        if self.added_by.is_some() && self.added_by == call.context.transaction_number() {
            let message = format!("unsafe use of new value \"{}\" of enum type {ty}", self.name);
            return Err(Error::new(SqlState::UNSAFE_NEW_ENUM_VALUE_USAGE, message)
                .hint("New enum values must be committed before they can be used."));
        }
        call.text(&self.rank)
    }
}

pub(crate) const CODEC: Codec = Codec {
    input: |call, ty, _, text| read(call, ty, text),
    output: write,
    receive: |call, ty, wire| read(call, ty, check_utf8(wire.rest())?),
    send: write,
};

fn read<'a>(call: &Call<'a>, ty: Type, text: &str) -> Result<Datum<'a>> {
    let loaded = user::load(call.context, ty)?;
    let label = |at: u32| &loaded.shape.labels()[at as usize];
    match loaded.by_name.binary_search_by_key(&text, |&at| &label(at).name) {
        Ok(found) => label(loaded.by_name[found]).value(call, ty),
        Err(_) => {
            let message = format!("invalid input value for enum {ty}: \"{}\"", clip(text));
            Err(Error::new(SqlState::INVALID_TEXT_REPRESENTATION, message))
        }
    }
}

fn write(context: &dyn Context, ty: Type, value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let loaded = user::load(context, ty)?;
    let labels = loaded.shape.labels();
    match labels.binary_search_by_key(&value.bytes(), |label| label.rank.as_bytes()) {
        Ok(found) => out.extend_from_slice(labels[found].name.as_bytes()),
        Err(_) => {
            Err(crate::errors::invalid_binary(format!("invalid internal value for enum {ty}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_fits_anywhere_and_keeps_the_order() {
        for count in [0, 1, 25, 26, 700] {
            let mut ranks: Vec<_> = (0..count).map(|at| Label::first_rank(at, count)).collect();
            for step in 0..900 {
                let at =
                    [0, ranks.len(), 1.min(ranks.len()), step * 7919 % (ranks.len() + 1)][step % 4];
                let low = at.checked_sub(1).map(|at| ranks[at].as_str());
                ranks.insert(at, Label::rank_between(low, ranks.get(at).map(String::as_str)));
            }
            assert!(ranks.is_sorted_by(|a, b| a < b));
            assert!(ranks.iter().all(|it| !it.ends_with('A') && it.len() < 100));
        }
    }
}
