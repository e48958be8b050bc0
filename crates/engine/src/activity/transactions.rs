//! Functions on transaction ids, snapshots and commit times, under their new and old names.

use plimsoll_base::{Error, Oid, Result, SqlState, Xid};
use plimsoll_memory::ChargedVec;
use plimsoll_txn::Status;
use plimsoll_types::record::{self, Field};
use plimsoll_types::{Call, Datum, Function, RowSource, Type, snapshot};

use crate::Backend;

const SNAPSHOT: Type = Type::PG_SNAPSHOT;
const OLD_SNAPSHOT: Type = Type::TXID_SNAPSHOT;

const LAST_COMMIT: &[(&str, Type)] =
    &[("xid", Type::XID), ("timestamp", Type::TIMESTAMPTZ), ("roident", Type::OID)];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("pg_current_xact_id", &[], Type::XID8, current_id).stable(),
    Function::scalar("txid_current", &[], Type::INT8, current_id).stable(),
    Function::scalar("pg_current_xact_id_if_assigned", &[], Type::XID8, assigned_id).stable(),
    Function::scalar("txid_current_if_assigned", &[], Type::INT8, assigned_id).stable(),
    Function::scalar("pg_xact_status", &[Type::XID8], Type::TEXT, status).volatile(),
    Function::scalar("txid_status", &[Type::INT8], Type::TEXT, status).volatile(),
    Function::scalar("pg_current_snapshot", &[], SNAPSHOT, current_snapshot).stable(),
    Function::scalar("txid_current_snapshot", &[], OLD_SNAPSHOT, current_snapshot).stable(),
    Function::scalar("pg_snapshot_xmin", &[SNAPSHOT], Type::XID8, xmin),
    Function::scalar("txid_snapshot_xmin", &[OLD_SNAPSHOT], Type::INT8, xmin),
    Function::scalar("pg_snapshot_xmax", &[SNAPSHOT], Type::XID8, xmax),
    Function::scalar("txid_snapshot_xmax", &[OLD_SNAPSHOT], Type::INT8, xmax),
    Function::rows("pg_snapshot_xip", &[SNAPSHOT], Type::XID8, in_progress),
    Function::rows("txid_snapshot_xip", &[OLD_SNAPSHOT], Type::INT8, in_progress),
    Function::scalar("pg_visible_in_snapshot", &[Type::XID8, SNAPSHOT], Type::BOOL, is_visible),
    Function::scalar(
        "txid_visible_in_snapshot",
        &[Type::INT8, OLD_SNAPSHOT],
        Type::BOOL,
        is_visible,
    ),
    Function::scalar("pg_xact_commit_timestamp", &[Type::XID], Type::TIMESTAMPTZ, commit_time)
        .volatile(),
    Function::scalar("pg_last_committed_xact", &[], Type::RECORD, last_commit)
        .columns(LAST_COMMIT)
        .volatile(),
    Function::scalar("age", &[Type::XID], Type::INT4, age).stable(),
];

fn xid8(number: u64) -> Datum<'static> {
    Datum::Int(number.cast_signed())
}

/// The `xid` type shows only the low half of a number.
pub(super) fn xid(number: u64) -> Datum<'static> {
    (number as u32).into()
}

/// How far the number nearest to `reference` that `xid` can stand for lies before it.
fn distance_back(reference: u64, xid: Datum<'_>) -> i32 {
    (reference as u32).wrapping_sub(xid.int() as u32).cast_signed()
}

fn is_reserved(xid: Datum<'_>) -> bool {
    xid.int().cast_unsigned() < Xid::FIRST_NUMBER
}

fn current_id<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(xid8(Backend::of(call)?.txn().top_xid()?.number()))
}

fn assigned_id<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(Backend::of(call)?.txn().top_xid_if_assigned().map(|top| xid8(top.number())).into())
}

fn age<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let txn = Backend::of(call)?.txn();
    let now = txn.top_xid_if_assigned().map_or_else(|| txn.manager().next_number(), Xid::number);
    Ok(if is_reserved(args[0]) { i32::MAX } else { distance_back(now, args[0]) }.into())
}

fn status<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (txn, number) = (Backend::of(call)?.txn(), args[0].int().cast_unsigned());
    if number >= txn.manager().next_number() {
        let message = format!("transaction ID {number} is in the future");
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    let status = match number {
        0 => None,
        1..Xid::FIRST_NUMBER => Some(Status::Committed),
        _ => txn.outcome(number)?,
    };
    let name = |status| match status {
        Status::InProgress => "in progress",
        Status::Committed => "committed",
        Status::Aborted => "aborted",
    };
    Ok(status.map(name).into())
}

/// As in PostgreSQL, the session's own transaction is not listed, and xmax is just past the last
/// id that had ended.
fn current_snapshot<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    let txn = Backend::of(call)?.txn();
    let snapshot = txn.statement_snapshot()?;
    let (mut xmax, mut running) = (snapshot.xmax(), snapshot.running());
    while let [earlier @ .., last] = running
        && last + 1 == xmax
    {
        (xmax, running) = (*last, earlier);
    }
    let own = txn.top_xid_if_assigned().map(Xid::number);
    let others: Vec<u64> = running.iter().copied().filter(|&number| Some(number) != own).collect();
    snapshot::build(call.arena, snapshot.xmin(), xmax, &others)
}

fn xmin<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(xid8(snapshot::parts(args[0].bytes()).0))
}

fn xmax<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(xid8(snapshot::parts(args[0].bytes()).1))
}

fn is_visible<'a>(_: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (number, (_, xmax, mut running)) =
        (args[0].int().cast_unsigned(), snapshot::parts(args[1].bytes()));
    Ok((number < xmax && running.all(|other| other != number)).into())
}

/// The numbers still to return, the next one last.
struct InProgress(ChargedVec<u64>);

fn in_progress<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Box<dyn RowSource>> {
    let (running, mut numbers) =
        (snapshot::parts(args[0].bytes()).2, ChargedVec::new(call.account()));
    numbers.reserve(running.len())?.extend(running);
    numbers.reverse();
    Ok(Box::new(InProgress(numbers)))
}

impl RowSource for InProgress {
    fn next_row<'a>(&mut self, _: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        Ok(self.0.pop().map(|number| row[0] = xid8(number)).is_some())
    }
}

fn commit_time<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    if args[0].int() == 0 {
        let message = "cannot retrieve commit timestamp for transaction 0";
        return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
    }
    if is_reserved(args[0]) {
        return Ok(Datum::Null);
    }
    let txn = Backend::of(call)?.txn();
    let (times, next) = (txn.manager().commit_times()?, txn.manager().next_number());
    match next.checked_add_signed(-i64::from(distance_back(next, args[0]))) {
        Some(number) if number < next => Ok(times.get(txn.slru_session(), number)?.into()),
        _ => Ok(Datum::Null),
    }
}

fn last_commit<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    let values = match Backend::of(call)?.txn().manager().commit_times()?.latest() {
        Some((number, time)) => [xid(number), time.into(), Oid::NONE.into()],
        None => [Datum::Null; 3],
    };
    let fields = LAST_COMMIT.iter().zip(values);
    record::build(call.arena, fields.map(|(&(name, ty), value)| Field { name, ty, value }))
}
