//! Functions that find out who blocks a session, and that interrupt one.

use plimsoll_base::clock::{self, Duration};
use plimsoll_base::{Error, Interrupt, Notice, Result, SessionId, Severity, SqlState, WaitEvent};
use plimsoll_types::array::{self, Array};
use plimsoll_types::{Call, Datum, Function, Type};

use crate::Backend;

/// How often a session that waits for another to end looks for it.
const TERMINATION_POLL: Duration = Duration::from_millis(5);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("pg_blocking_pids", &[Type::INT4], Type::INT4_ARRAY, |call, args| {
        id_array(call, &lock_blockers(Backend::of(call)?, args[0]))
    })
    .volatile(),
    Function::scalar(
        "pg_safe_snapshot_blocking_pids",
        &[Type::INT4],
        Type::INT4_ARRAY,
        |call, args| id_array(call, &snapshot_blockers(Backend::of(call)?, args[0])),
    )
    .volatile(),
    Function::scalar(
        "pg_isolation_test_session_is_blocked",
        &[Type::INT4, Type::INT4_ARRAY],
        Type::BOOL,
        is_blocked_by,
    )
    .volatile(),
    Function::scalar("pg_cancel_backend", &[Type::INT4], Type::BOOL, cancel).volatile(),
    Function::scalar("pg_terminate_backend", &[Type::INT4, Type::INT8], Type::BOOL, terminate)
        .optional(1)
        .volatile(),
];

fn session(pid: Datum<'_>) -> SessionId {
    SessionId(pid.int() as i32)
}

fn id_array<'a>(call: &Call<'a>, ids: &[SessionId]) -> Result<Datum<'a>> {
    array::build(call.arena, Type::INT4, ids.iter().map(|id| id.0.into()))
}

fn lock_blockers(backend: &Backend, pid: Datum<'_>) -> Vec<SessionId> {
    backend.txn().manager().locks().blockers(session(pid))
}

fn snapshot_blockers(backend: &Backend, pid: Datum<'_>) -> Vec<SessionId> {
    backend.txn().manager().ssi().safe_snapshot_blockers(session(pid))
}

fn is_blocked_by<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (backend, suspects) = (Backend::of(call)?, Array::parse(Type::INT4, args[1].bytes())?);
    if suspects.iter().any(Datum::is_null) {
        return Err(Error::internal("array must not contain nulls"));
    }
    let blockers = lock_blockers(backend, args[0]);
    let blocked = suspects.iter().any(|suspect| blockers.contains(&session(suspect)));
    Ok((blocked || !snapshot_blockers(backend, args[0]).is_empty()).into())
}

fn warn(backend: &Backend, message: String) {
    backend.notice(Notice::new(Severity::Warning, SqlState::WARNING, message));
}

/// Says whether there is such a session.
fn signal(backend: &Backend, id: SessionId, interrupt: Interrupt) -> Result<bool> {
    let Some(target) = backend.shared.sessions.get(id) else {
        warn(backend, format!("PID {id} is not a PostgreSQL backend process"));
        return Ok(false);
    };
    backend.check_may_signal(&target.identity, matches!(interrupt, Interrupt::Terminate))?;
    target.identity.waiter.interrupt(interrupt);
    // A session that names itself is interrupted in this very statement.
    backend.waiter.poll()?;
    Ok(true)
}

fn cancel<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(signal(Backend::of(call)?, session(args[0]), Interrupt::Cancel)?.into())
}

fn terminate<'a>(call: &Call<'a>, args: &[Datum<'a>]) -> Result<Datum<'a>> {
    let (backend, id) = (Backend::of(call)?, session(args[0]));
    let Ok(timeout) = u64::try_from(args.get(1).map_or(0, |timeout| timeout.int())) else {
        let message = "\"timeout\" must not be negative";
        return Err(Error::new(SqlState::NUMERIC_VALUE_OUT_OF_RANGE, message));
    };
    if !signal(backend, id, Interrupt::Terminate)? {
        return Ok(Datum::FALSE);
    }
    let start = clock::now();
    while timeout > 0 && backend.shared.sessions.get(id).is_some() {
        if clock::now() - start >= Duration::from_millis(timeout) {
            let unit = if timeout == 1 { "millisecond" } else { "milliseconds" };
            warn(
                backend,
                format!("backend with PID {id} did not terminate within {timeout} {unit}"),
            );
            return Ok(Datum::FALSE);
        }
        backend
            .waiter
            .sleep(WaitEvent::BackendTermination, Some(clock::now() + TERMINATION_POLL))?;
    }
    Ok(Datum::TRUE)
}
