//! `pg_replication_slots` and `pg_stat_replication_slots`.

use plimsoll_base::settings::setting;
use plimsoll_base::{Oid, Result};
use plimsoll_types::{Datum, Type};

use super::{BOOL, LSN, NAME, PLUGIN, TEXT, position};
use crate::{Backend, RowSink, VirtualTable};

const COUNT: Type = Type::INT8;

pub(crate) static TABLES: &[VirtualTable] = &[
    VirtualTable {
        oid: Oid(12_261),
        name: "pg_replication_slots",
        is_view: true,
        columns: &[
            ("slot_name", NAME),
            ("plugin", NAME),
            ("slot_type", TEXT),
            ("datoid", Type::OID),
            ("database", NAME),
            ("temporary", BOOL),
            ("active", BOOL),
            ("active_pid", Type::INT4),
            ("xmin", Type::XID),
            ("catalog_xmin", Type::XID),
            ("restart_lsn", LSN),
            ("confirmed_flush_lsn", LSN),
            ("wal_status", TEXT),
            ("safe_wal_size", COUNT),
            ("two_phase", BOOL),
            ("two_phase_at", LSN),
            ("inactive_since", Type::TIMESTAMPTZ),
            ("conflicting", BOOL),
            ("invalidation_reason", TEXT),
            ("failover", BOOL),
            ("synced", BOOL),
        ],
        rows: slots,
    },
    VirtualTable {
        oid: Oid(12_266),
        name: "pg_stat_replication_slots",
        is_view: true,
        columns: &[
            ("slot_name", TEXT),
            ("spill_txns", COUNT),
            ("spill_count", COUNT),
            ("spill_bytes", COUNT),
            ("stream_txns", COUNT),
            ("stream_count", COUNT),
            ("stream_bytes", COUNT),
            ("total_txns", COUNT),
            ("total_bytes", COUNT),
            ("stats_reset", Type::TIMESTAMPTZ),
        ],
        rows: statistics,
    },
];

fn slots(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    let manager = backend.txn().manager();
    let usual = backend.settings().get(setting::MAX_WAL_SIZE).unwrap_or_default() as i64;
    let allowance =
        Some(backend.settings().get(setting::MAX_SLOT_WAL_KEEP_SIZE) << 20).filter(|&it| it >= 0);
    for slot in manager.slots().list() {
        let database = backend.objects().database(slot.database)?;
        let behind = slot.restart.map(|restart| manager.log().end().bytes_since(restart) as i64);
        let safe = allowance.zip(behind).map(|(allowance, behind)| allowance - behind);
        let status = match (behind, safe) {
            (None, _) => "lost",
            (_, Some(..0)) => "unreserved",
            (Some(behind), _) if behind > usual => "extended",
            _ => "reserved",
        };
        sink.push(&[
            slot.name.as_str().into(),
            PLUGIN.into(),
            "logical".into(),
            slot.database.into(),
            database.as_ref().map(|it| it.name.as_str()).into(),
            slot.temporary.into(),
            slot.holder.is_some().into(),
            slot.holder.map(|id| id.0).into(),
            // A slot holds back no rows, not even the catalog's.
            Datum::Null,
            Datum::Null,
            slot.restart.map(position).into(),
            slot.confirmed.map(position).into(),
            status.into(),
            safe.into(),
            Datum::FALSE,
            Datum::Null,
            slot.holder.is_none().then_some(slot.idle_since).into(),
            Datum::FALSE,
            slot.restart.is_none().then_some("wal_removed").into(),
            Datum::FALSE,
            Datum::FALSE,
        ])?;
    }
    Ok(())
}

fn statistics(backend: &Backend, sink: &mut RowSink<'_>) -> Result<()> {
    for slot in backend.txn().manager().slots().list() {
        let it = slot.stats;
        // Nothing is streamed before its commit.
        let counts = [
            it.spilled_transactions,
            it.spills,
            it.spilled_bytes,
            0,
            0,
            0,
            it.transactions,
            it.bytes,
        ];
        let counts = counts.map(|count| Datum::Int(count as i64));
        sink.push(&[&[slot.name.as_str().into()][..], &counts, &[it.reset.into()]].concat())?;
    }
    Ok(())
}
