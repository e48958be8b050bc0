//! `pg_stat_io`, `pg_stat_bgwriter` and `pg_stat_checkpointer`.

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::{Error, Oid, PAGE_SIZE, Result, SqlState};
use plimsoll_memory::Arena;
use plimsoll_storage::buffer::{Backend as Doer, Context, IoCounts, Op};
use plimsoll_storage::{CheckpointStats, Storage};
use plimsoll_types::{Call, Datum, Type};

use super::{count, numeric};
use crate::{Backend, RowSink, VirtualTable};

const COUNT: Type = Type::INT8;
const TIME: Type = Type::FLOAT8;

pub(super) const PG_STAT_IO: VirtualTable = VirtualTable {
    oid: Oid(12_910),
    name: "pg_stat_io",
    is_view: true,
    columns: &[
        ("backend_type", Type::TEXT),
        ("object", Type::TEXT),
        ("context", Type::TEXT),
        ("reads", COUNT),
        ("read_bytes", Type::NUMERIC),
        ("read_time", TIME),
        ("writes", COUNT),
        ("write_bytes", Type::NUMERIC),
        ("write_time", TIME),
        ("writebacks", COUNT),
        ("writeback_time", TIME),
        ("extends", COUNT),
        ("extend_bytes", Type::NUMERIC),
        ("extend_time", TIME),
        ("hits", COUNT),
        ("evictions", COUNT),
        ("reuses", COUNT),
        ("fsyncs", COUNT),
        ("fsync_time", TIME),
        ("stats_reset", Type::TIMESTAMPTZ),
    ],
    rows: io,
};

pub(super) const PG_STAT_BGWRITER: VirtualTable = VirtualTable {
    oid: Oid(12_911),
    name: "pg_stat_bgwriter",
    is_view: true,
    columns: &[
        ("buffers_clean", COUNT),
        ("maxwritten_clean", COUNT),
        ("buffers_alloc", COUNT),
        ("stats_reset", Type::TIMESTAMPTZ),
    ],
    rows: writer,
};

pub(super) const PG_STAT_CHECKPOINTER: VirtualTable = VirtualTable {
    oid: Oid(12_912),
    name: "pg_stat_checkpointer",
    is_view: true,
    columns: &[
        ("num_timed", COUNT),
        ("num_requested", COUNT),
        ("num_done", COUNT),
        ("restartpoints_timed", COUNT),
        ("restartpoints_req", COUNT),
        ("restartpoints_done", COUNT),
        ("write_time", TIME),
        ("sync_time", TIME),
        ("buffers_written", COUNT),
        ("slru_written", COUNT),
        ("stats_reset", Type::TIMESTAMPTZ),
    ],
    rows: checkpointer,
};

type Traffic = [IoCounts; Doer::ALL.len()];

/// For each view, its counts when it was last reset, and when that was.
pub(super) struct Resets {
    io: (Traffic, i64),
    writer: (Traffic, i64),
    checkpointer: (CheckpointStats, i64),
}

impl Resets {
    pub fn new(now: i64) -> Self {
        let none = (Traffic::default(), now);
        Self { io: none, writer: none, checkpointer: (CheckpointStats::default(), now) }
    }
}

fn traffic(storage: &Storage, since: &Traffic) -> Traffic {
    Doer::ALL.map(|doer| storage.pool().stats().io(doer).since(&since[doer as usize]))
}

pub(super) fn reset<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    const TARGETS: [&str; 7] =
        ["archiver", "bgwriter", "checkpointer", "io", "recovery_prefetch", "slru", "wal"];
    let target = args.first().and_then(|target| target.non_null()).map(Datum::str);
    if let Some(unknown) = target.filter(|target| !TARGETS.contains(target)) {
        let message = format!("unrecognized reset target: \"{unknown}\"");
        let hint = format!("Target must be \"{}\", or \"wal\".", TARGETS[..6].join("\", \""));
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message).hint(hint));
    }
    let shared = &Backend::of(call)?.shared;
    let (totals, now) = (traffic(&shared.storage, &Traffic::default()), clock::timestamp());
    let checkpoints = shared.storage.checkpoint_stats();
    let is_named = |name| target.is_none_or(|target| target == name);
    if is_named("slru") {
        shared.storage.txns().slrus().for_each(|slru| slru.reset_stats());
    }
    let resets = &mut *shared.statistics.resets.lock();
    if is_named("io") {
        resets.io = (totals, now);
    }
    if is_named("bgwriter") {
        resets.writer = (totals, now);
    }
    if is_named("checkpointer") {
        resets.checkpointer = (checkpoints, now);
    }
    Ok(Datum::VOID)
}

fn io(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (since, reset) = backend.shared.statistics.resets.lock().io;
    let arena = Arena::new(&backend.account);
    let call = Call::new(&arena, backend);
    for (doer, counts) in Doer::ALL.into_iter().zip(traffic(&backend.shared.storage, &since)) {
        let (who, contexts): (_, &[_]) = match doer {
            Doer::Client => ("client backend", &Context::ALL),
            Doer::BackgroundWriter => ("background writer", &[Context::Normal]),
            Doer::Checkpointer => ("checkpointer", &[Context::Normal]),
            Doer::Startup => ("startup", &[Context::Normal]),
        };
        let uses_pages = matches!(doer, Doer::Client | Doer::Startup);
        for &context in contexts {
            let (object, purpose, has_ring) = match context {
                Context::Normal => ("relation", "normal", false),
                Context::BulkRead => ("relation", "bulkread", true),
                Context::BulkWrite => ("relation", "bulkwrite", true),
                Context::Vacuum => ("relation", "vacuum", true),
                Context::Temporary => ("temp relation", "normal", false),
            };
            // As in PostgreSQL, what cannot happen in a row is NULL there.
            let calls = |op, applies: bool| applies.then(|| count(counts.get(context, op))).into();
            let bytes = |op, applies: bool| {
                let bytes = counts.get(context, op) * PAGE_SIZE as u64;
                if applies { numeric(&call, bytes) } else { Ok(Datum::Null) }
            };
            let extends = uses_pages && context != Context::BulkRead;
            sink.push(&[
                who.into(),
                object.into(),
                purpose.into(),
                calls(Op::Reads, uses_pages),
                bytes(Op::PagesRead, uses_pages)?,
                Datum::Null,
                calls(Op::Writes, true),
                bytes(Op::PagesWritten, true)?,
                Datum::Null,
                Datum::Null,
                Datum::Null,
                calls(Op::Extends, extends),
                bytes(Op::Extends, extends)?,
                Datum::Null,
                calls(Op::Hits, uses_pages),
                calls(Op::Evictions, uses_pages),
                calls(Op::Reuses, has_ring),
                calls(Op::Syncs, context == Context::Normal),
                Datum::Null,
                reset.into(),
            ])?;
        }
    }
    Ok(())
}

fn writer(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (since, reset) = backend.shared.statistics.resets.lock().writer;
    let traffic = traffic(&backend.shared.storage, &since);
    let own = &traffic[Doer::BackgroundWriter as usize];
    let shared =
        |of: &IoCounts| of.total(Op::Allocations) - of.get(Context::Temporary, Op::Allocations);
    sink.push(&[
        count(own.total(Op::PagesWritten)),
        count(own.total(Op::CappedRounds)),
        count(traffic.iter().map(shared).sum()),
        reset.into(),
    ])
}

fn checkpointer(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let (then, reset) = backend.shared.statistics.resets.lock().checkpointer;
    let now = backend.shared.storage.checkpoint_stats();
    let milliseconds = |time: Duration| Datum::Float(time.as_millis() as f64);
    let restartpoints = count(0);
    sink.push(&[
        count(now.timed - then.timed),
        count(now.requested - then.requested),
        count(now.done - then.done),
        restartpoints,
        restartpoints,
        restartpoints,
        milliseconds(now.write_time - then.write_time),
        milliseconds(now.sync_time - then.sync_time),
        count(now.pages_written - then.pages_written),
        count(now.slru_pages_written - then.slru_pages_written),
        reset.into(),
    ])
}
