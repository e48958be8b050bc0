//! Logical decoding through SQL: the functions that make, read, move and drop slots.

mod lines;
mod test_decoding;
mod views;

use plimsoll_base::settings::setting;
use plimsoll_base::{Error, FlushLog, Lsn, Result, SqlState};
use plimsoll_executor::changes::record_message;
use plimsoll_txn::changes::{Output, Reached, Reading};
use plimsoll_types::{Call, Datum, Function, RowSource, RowsFn, Type, record};

use crate::Backend;
use test_decoding::{PLUGIN, TestDecoding};
pub(crate) use views::TABLES;

const NAME: Type = Type::NAME;
const BOOL: Type = Type::BOOL;
const TEXT: Type = Type::TEXT;
const LSN: Type = Type::PG_LSN;

const CREATED: &[(&str, Type)] = &[("slot_name", NAME), ("lsn", LSN)];
const ADVANCED: &[(&str, Type)] = &[("slot_name", NAME), ("end_lsn", LSN)];
const AS_TEXT: &[(&str, Type)] = &[("lsn", LSN), ("xid", Type::XID), ("data", TEXT)];
const AS_BYTES: &[(&str, Type)] = &[("lsn", LSN), ("xid", Type::XID), ("data", Type::BYTEA)];

const fn changes(name: &'static str, columns: &'static [(&str, Type)], body: RowsFn) -> Function {
    Function::rows(name, &[NAME, LSN, Type::INT4, TEXT], Type::RECORD, body)
        .columns(columns)
        .optional(1)
        .variadic()
        .lenient()
        .volatile()
}

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::scalar(
        "pg_create_logical_replication_slot",
        &[NAME, NAME, BOOL, BOOL, BOOL],
        Type::RECORD,
        create,
    )
    .columns(CREATED)
    .optional(3)
    .volatile(),
    Function::scalar(
        "pg_copy_logical_replication_slot",
        &[NAME, NAME, BOOL, NAME],
        Type::RECORD,
        copy,
    )
    .columns(CREATED)
    .optional(2)
    .volatile(),
    Function::scalar("pg_drop_replication_slot", &[NAME], Type::VOID, |call, args| {
        let backend = Backend::of(call)?;
        backend.txn().manager().slots().remove(args[0].str(), backend.id).map(|()| Datum::VOID)
    })
    .volatile(),
    Function::scalar("pg_replication_slot_advance", &[NAME, LSN], Type::RECORD, advance)
        .columns(ADVANCED)
        .volatile(),
    changes("pg_logical_slot_get_changes", AS_TEXT, |call, args| read(call, args, true, false)),
    changes("pg_logical_slot_peek_changes", AS_TEXT, |call, args| read(call, args, false, false)),
    changes("pg_logical_slot_get_binary_changes", AS_BYTES, |call, args| {
        read(call, args, true, true)
    }),
    changes("pg_logical_slot_peek_binary_changes", AS_BYTES, |call, args| {
        read(call, args, false, true)
    }),
    Function::scalar("pg_logical_emit_message", &[BOOL, TEXT, TEXT, BOOL], LSN, emit)
        .optional(1)
        .volatile(),
    Function::scalar("pg_logical_emit_message", &[BOOL, TEXT, Type::BYTEA, BOOL], LSN, emit)
        .optional(1)
        .volatile(),
    Function::scalar("pg_stat_reset_replication_slot", &[TEXT], Type::VOID, |call, args| {
        let slots = Backend::of(call)?.txn().manager().slots();
        let reset = slots.reset_stats(args[0].non_null().map(Datum::str));
        reset.map_err(|error| invalid(&error.message)).map(|()| Datum::VOID)
    })
    .lenient()
    .volatile(),
    Function::scalar("pg_current_wal_insert_lsn", &[], LSN, |call, _| {
        Ok(position(Backend::of(call)?.txn().manager().log().end()))
    })
    .volatile(),
    // A write of the log is also its flush.
    Function::scalar("pg_current_wal_lsn", &[], LSN, durable).volatile(),
    Function::scalar("pg_current_wal_flush_lsn", &[], LSN, durable).volatile(),
];

impl Backend {
    /// A transaction that changed only the schema is decoded as an empty one.
    #[inline]
    pub fn show_schema_changes_to_slots(&self) {
        if self.catalog.has_changes() && self.txn().top_xid_if_assigned().is_some() {
            self.txn().show_to_slots();
        }
    }

    /// They go with the session, and at its first error.
    pub fn drop_temporary_slots(&self) {
        if self.has_temporary_slots.take() {
            self.txn().manager().slots().remove_temporary(self.id);
        }
    }

    /// How many slots there may be, if there may be logical ones.
    fn check_decoding(&self) -> Result<usize> {
        let refusal =
            |message| Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
        let settings = self.settings();
        match (settings.get(setting::MAX_REPLICATION_SLOTS), settings.get(setting::WAL_LEVEL)) {
            (0, _) => {
                refusal("replication slots can only be used if \"max_replication_slots\" > 0")
            }
            (most, "logical") => Ok(most as usize),
            _ => refusal("logical decoding requires \"wal_level\" >= \"logical\""),
        }
    }

    fn reading<'a>(&'a self, upto: Option<Lsn>, output: Option<&'a mut dyn Output>) -> Reading<'a> {
        let allowance = self.settings().get(setting::LOGICAL_DECODING_WORK_MEM);
        Reading {
            account: &self.account,
            space: self.access.spill_space(),
            allowance,
            upto,
            output,
        }
    }
}

fn invalid(message: &str) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

fn position(lsn: Lsn) -> Datum<'static> {
    Datum::Int(lsn.0 as i64)
}

fn durable<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(position(Backend::of(call)?.txn().manager().log().durable()))
}

fn slot_and_position<'a>(
    call: &Call<'a>,
    columns: &[(&'static str, Type)],
    name: Datum<'a>,
    lsn: Lsn,
) -> Result<Datum<'a>> {
    let field = |(&(name, ty), value)| record::Field { name, ty, value };
    record::build(call.arena, columns.iter().zip([name, position(lsn)]).map(field))
}

fn check_plugin(name: &str) -> Result<()> {
    if name == PLUGIN {
        return Ok(());
    }
    Err(Error::unsupported(format_args!("output plugin \"{name}\""))
        .hint(format!("Use \"{PLUGIN}\".")))
}

fn create<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    let most = backend.check_decoding()?;
    let [temporary, two_phase, failover] =
        [2, 3, 4].map(|at| args.get(at).is_some_and(|it| it.is_true()));
    check_plugin(args[1].str())?;
    if two_phase || failover {
        return Err(Error::unsupported(if failover {
            "a failover slot"
        } else {
            "a two-phase slot"
        }));
    }
    let start = backend.txn().create_slot(args[0].str(), temporary, most)?;
    backend.has_temporary_slots.set(backend.has_temporary_slots.get() || temporary);
    slot_and_position(call, CREATED, args[0], start)
}

fn copy<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    let most = backend.check_decoding()?;
    args.get(3).map_or(Ok(()), |plugin| check_plugin(plugin.str()))?;
    let temporary = args.get(2).map(|flag| flag.is_true());
    let start = backend.txn().copy_slot(args[0].str(), args[1].str(), temporary, most)?;
    backend.has_temporary_slots.set(backend.has_temporary_slots.get() || temporary != Some(false));
    slot_and_position(call, CREATED, args[1], start)
}

fn advance<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    backend.check_decoding()?;
    let target = Lsn(args[1].int() as u64).min(backend.txn().manager().log().end());
    if args[1].int() == 0 {
        return Err(invalid("invalid target WAL LSN"));
    }
    let slot = backend.txn().hold_slot(args[0].str())?;
    let least = slot.confirmed()?;
    if target < least {
        let message = format!("cannot advance replication slot to {target}, minimum is {least}");
        return Err(Error::new(SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE, message));
    }
    slot.confirm(Reached { confirmed: target, ..slot.read(backend.reading(Some(target), None))? })?;
    slot_and_position(call, ADVANCED, args[0], target)
}

fn emit<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (backend, transactional) = (Backend::of(call)?, args[0].is_true());
    let txn = backend.txn();
    let end = record_message(txn, &backend.account, transactional, args[1].str(), args[2].bytes())?;
    if !transactional && args.get(3).is_some_and(|flush| flush.is_true()) {
        txn.manager().log().flush_through(end)?;
    }
    Ok(position(end))
}

/// Decodes everything before the first row is returned, so the slot moves only if all went well.
fn read(
    call: &Call<'_>,
    args: &[Datum<'_>],
    consume: bool,
    binary: bool,
) -> Result<Box<dyn RowSource>> {
    let backend = Backend::of(call)?;
    backend.check_decoding()?;
    let null = |message| Error::new(SqlState::NULL_VALUE_NOT_ALLOWED, message);
    let name = args[0].non_null().ok_or_else(|| null("slot name must not be null"))?.str();
    let upto = Some(Lsn(args[1].int() as u64)).filter(|&upto| upto != Lsn::ZERO);
    let options = &args[3..];
    if options.iter().any(|option| option.is_null()) {
        return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, "array must not contain nulls"));
    }
    if options.len() % 2 == 1 {
        let message = "array must have even number of elements";
        return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
    }
    let slot = backend.txn().hold_slot(name)?;
    let mut plugin =
        TestDecoding::new(backend, options, args[2].int(), binary).map_err(|error| {
            error.context(format!(
                "slot \"{name}\", output plugin \"{PLUGIN}\", in the startup callback"
            ))
        })?;
    let reached = slot.read(backend.reading(upto, Some(&mut plugin)))?;
    let lines = plugin.into_lines();
    if consume {
        lines.check_room()?;
        slot.confirm(reached)?;
    }
    Ok(Box::new(lines))
}
