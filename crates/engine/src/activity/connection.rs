//! Functions that tell a client where it is connected, as pools and health checks ask.

use std::net::SocketAddr;

use plimsoll_base::Result;
use plimsoll_types::{Call, Datum, Function, Type, Typmod, input};

use crate::Backend;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar("inet_client_addr", &[], Type::INET, |call, _| address(call, client(call)?))
        .stable(),
    Function::scalar("inet_server_addr", &[], Type::INET, |call, _| address(call, server(call)?))
        .stable(),
    Function::scalar("inet_client_port", &[], Type::INT4, |call, _| client(call).map(port))
        .stable(),
    Function::scalar("inet_server_port", &[], Type::INT4, |call, _| server(call).map(port))
        .stable(),
    // These are NULL on any server that has not replayed another's log.
    Function::scalar("pg_last_wal_receive_lsn", &[], Type::PG_LSN, null).volatile(),
    Function::scalar("pg_last_wal_replay_lsn", &[], Type::PG_LSN, null).volatile(),
    Function::scalar("pg_last_xact_replay_timestamp", &[], Type::TIMESTAMPTZ, null).volatile(),
];

fn client(call: &Call<'_>) -> Result<Option<SocketAddr>> {
    Ok(Backend::of(call)?.activity.identity.client)
}

fn server(call: &Call<'_>) -> Result<Option<SocketAddr>> {
    Ok(Backend::of(call)?.activity.identity.server)
}

/// An embedded session has no address.
pub(super) fn address<'a>(call: &Call<'a>, end: Option<SocketAddr>) -> Result<Datum<'a>> {
    let Some(end) = end else { return Ok(Datum::Null) };
    input(call, Type::INET, Typmod::NONE, call.text(&end.ip().to_string())?.str())
}

fn port(end: Option<SocketAddr>) -> Datum<'static> {
    end.map(|end| i32::from(end.port())).into()
}

fn null<'a>(_: &Call<'a>, _: &[Datum<'a>]) -> Result<Datum<'a>> {
    Ok(Datum::Null)
}
