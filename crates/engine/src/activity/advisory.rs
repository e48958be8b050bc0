//! Locks on keys whose meaning is the application's.

use plimsoll_base::{Notice, Result, Severity, SqlState};
use plimsoll_txn::lock::LockMode::{self, Exclusive, Share};
use plimsoll_txn::lock::LockScope::{self, Session, Transaction};
use plimsoll_txn::lock::{AdvisoryKey, LockTag};
use plimsoll_types::{Call, Datum, Function, Type};

use crate::Backend;

/// Declares each function for both forms of key.
macro_rules! keyed_functions {
    ($($name:literal -> $result:ident = $body:ident($mode:expr, $scope:expr);)*) => {
        &[
            $(Function::scalar($name, &[Type::INT8], Type::$result, |call, key| {
                $body(call, key, $mode, $scope)
            }).volatile(),
            Function::scalar($name, &[Type::INT4, Type::INT4], Type::$result, |call, key| {
                $body(call, key, $mode, $scope)
            }).volatile(),)*
            Function::scalar("pg_advisory_unlock_all", &[], Type::VOID, unlock_all).volatile(),
        ]
    };
}

pub(super) const FUNCTIONS: &[Function] = keyed_functions! {
    "pg_advisory_lock" -> VOID = lock(Exclusive, Session);
    "pg_advisory_lock_shared" -> VOID = lock(Share, Session);
    "pg_advisory_xact_lock" -> VOID = lock(Exclusive, Transaction);
    "pg_advisory_xact_lock_shared" -> VOID = lock(Share, Transaction);
    "pg_try_advisory_lock" -> BOOL = try_lock(Exclusive, Session);
    "pg_try_advisory_lock_shared" -> BOOL = try_lock(Share, Session);
    "pg_try_advisory_xact_lock" -> BOOL = try_lock(Exclusive, Transaction);
    "pg_try_advisory_xact_lock_shared" -> BOOL = try_lock(Share, Transaction);
    "pg_advisory_unlock" -> BOOL = unlock(Exclusive, Session);
    "pg_advisory_unlock_shared" -> BOOL = unlock(Share, Session);
};

fn tag(backend: &Backend, key: &[Datum<'_>]) -> LockTag {
    let key = match key {
        [high, low] => AdvisoryKey::Pair(high.int() as i32, low.int() as i32),
        _ => AdvisoryKey::Single(key[0].int()),
    };
    LockTag::Advisory { database: backend.database, key }
}

fn lock<'a>(
    call: &Call<'a>,
    key: &[Datum<'a>],
    mode: LockMode,
    scope: LockScope,
) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    backend.txn().locks().lock(tag(backend, key), mode, scope)?;
    Ok(Datum::VOID)
}

fn try_lock<'a>(
    call: &Call<'a>,
    key: &[Datum<'a>],
    mode: LockMode,
    scope: LockScope,
) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    Ok(backend.txn().locks().try_lock(tag(backend, key), mode, scope)?.into())
}

fn unlock<'a>(
    call: &Call<'a>,
    key: &[Datum<'a>],
    mode: LockMode,
    scope: LockScope,
) -> Result<Datum<'a>> {
    let backend = Backend::of(call)?;
    let was_held = backend.txn().locks().unlock(tag(backend, key), mode, scope);
    if !was_held {
        let message = format!("you don't own a lock of type {}", mode.name());
        backend.notice(Notice::new(Severity::Warning, SqlState::WARNING, message));
    }
    Ok(was_held.into())
}

fn unlock_all<'a>(call: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Backend::of(call)?.txn().locks().unlock_all_advisory();
    Ok(Datum::VOID)
}
