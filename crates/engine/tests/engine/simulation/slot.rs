//! A reader of the log through a slot, which must meet every committed transfer and no other.

use super::bank::Fate;
use super::world::{Step, Visitor, require};

pub fn create(visitor: &Visitor<'_>) -> Step {
    visitor.run("select pg_create_logical_replication_slot('feed', 'test_decoding')")
}

/// Reads what is there, and only then moves past it.
pub fn consume(visitor: &Visitor<'_>) -> Step {
    let changes = visitor.rows(
        "select lsn, data from pg_logical_slot_peek_changes('feed', null, null)
         where data like 'COMMIT%' or data like 'table public.transfers:%'",
    )?;
    let mut end = None;
    for (lsn, data) in changes.iter().filter_map(|change| change.split_once('|')) {
        if data.starts_with("COMMIT") {
            end = Some(lsn);
            continue;
        }
        let values = data.split(' ').filter_map(|field| field.split_once("]:")?.1.parse().ok());
        let values: Vec<i64> = values.collect();
        require(values.len() == 4 && data.contains("INSERT"), || format!("decoded: {data}"))?;
        let bank = &mut visitor.world.model().bank;
        bank.witness(values[0] as usize, &values[1..])?;
        bank.0[values[0] as usize].is_decoded = true;
    }
    end.map_or(Ok(()), |end| {
        visitor.run(&format!("select pg_replication_slot_advance('feed', '{end}')"))
    })
}

/// For when nobody else is at work.
pub fn audit(visitor: &Visitor<'_>) -> Step {
    consume(visitor)?;
    let bank = &visitor.world.model().bank;
    let missed = bank.0.iter().position(|it| it.fate == Fate::Committed && !it.is_decoded);
    require(missed.is_none(), || format!("transfer {missed:?} was never decoded"))
}
