//! Counts of what the server has done since it was opened, and the views that show them.
//!
//! Each session counts for itself, and a reader adds the sessions up, so counting shares no cache
//! line and is never behind. A reset keeps a reading to subtract. What is not measured is NULL.

mod buffers;
mod databases;
mod io;

use plimsoll_base::sync::Mutex;
use plimsoll_base::{Result, clock};
use plimsoll_catalog::Relation;
use plimsoll_types::{Datum, Function, Type};

use crate::{Backend, VirtualTable};
pub(crate) use databases::Tally;

pub(crate) struct Statistics {
    databases: Mutex<databases::Totals>,
    resets: Mutex<io::Resets>,
}

impl Statistics {
    pub fn new() -> Self {
        Self {
            databases: Mutex::default(),
            resets: Mutex::new(io::Resets::new(clock::timestamp())),
        }
    }
}

pub(crate) static TABLES: &[VirtualTable] = &[
    buffers::PG_BUFFERCACHE,
    buffers::WORKING_SET,
    databases::PG_STAT_DATABASE,
    io::PG_STAT_BGWRITER,
    io::PG_STAT_CHECKPOINTER,
    io::PG_STAT_IO,
];

pub(crate) static FUNCTIONS: &[Function] = &[
    buffers::SUMMARY,
    buffers::USAGE_COUNTS,
    Function::scalar("pg_stat_reset", &[], Type::VOID, databases::reset).volatile(),
    Function::scalar("pg_stat_reset_shared", &[Type::TEXT], Type::VOID, io::reset)
        .optional(1)
        .lenient()
        .volatile(),
    Function::scalar(
        "pg_stat_reset_single_table_counters",
        &[Type::OID],
        Type::VOID,
        |call, args| {
            let backend = Backend::of(call)?;
            backend.objects().relation(args[0].oid())?.inspect(|it| reset_relation(backend, it));
            Ok(Datum::VOID)
        },
    )
    .volatile(),
    // There is nothing to flush and no snapshot to clear: every reading is of the present.
    Function::scalar("pg_stat_force_next_flush", &[], Type::VOID, |_, _| Ok(Datum::VOID))
        .volatile(),
    Function::scalar("pg_stat_clear_snapshot", &[], Type::VOID, |_, _| Ok(Datum::VOID)).volatile(),
];

fn reset_relation(backend: &Backend, relation: &Relation) {
    backend.shared.storage.counts().reset(relation.oid());
    if let Some(file) = buffers::file_of(relation) {
        backend.shared.storage.pool().stats().reset_file(file);
    }
}

fn count(number: u64) -> Datum<'static> {
    Datum::Int(number as i64)
}

fn numeric<'a>(call: &plimsoll_types::Call<'a>, number: u64) -> Result<Datum<'a>> {
    plimsoll_types::cast(call, Type::INT8, Type::NUMERIC, count(number))
}
