//! What sessions are doing, and the SQL through which they observe, signal and wait for each other.

mod advisory;
mod channels;
mod connection;
mod registry;
mod sessions;
mod transactions;
mod views;

use plimsoll_types::Function;

pub(crate) use registry::{Activity, Identity, Registry, State};
pub(crate) use views::TABLES;

pub(crate) static FUNCTIONS: &[Function] = &concatenate::<{ total_len(FAMILIES) }>(FAMILIES);

const FAMILIES: &[&[Function]] = &[
    advisory::FUNCTIONS,
    channels::FUNCTIONS,
    connection::FUNCTIONS,
    sessions::FUNCTIONS,
    transactions::FUNCTIONS,
    views::FUNCTIONS,
];

const fn total_len(families: &[&[Function]]) -> usize {
    match families {
        [] => 0,
        [first, rest @ ..] => first.len() + total_len(rest),
    }
}

const fn concatenate<const LEN: usize>(mut families: &[&[Function]]) -> [Function; LEN] {
    let (mut all, mut filled) = ([families[0][0]; LEN], 0);
    while let [family, rest @ ..] = families {
        all.split_at_mut(filled).1.split_at_mut(family.len()).0.copy_from_slice(family);
        (families, filled) = (rest, filled + family.len());
    }
    all
}
