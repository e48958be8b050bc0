//! A connection's first packet, and the refusal of a connection that gets no further.

use std::net::TcpStream;

use plimsoll_base::{Error, Result, SessionId, SqlState};
use plimsoll_engine::Startup;

use crate::output::encode_report;
use crate::request::{Fields, violation};
use crate::socket;

pub const VERSION: i32 = 3 << 16;
/// The lengths that a first packet may have, as in PostgreSQL.
pub const PACKET_LENGTHS: std::ops::RangeInclusive<usize> = 8..=10_000;

const CANCEL_REQUEST: i32 = 1234 << 16 | 5678;
const SSL_REQUEST: i32 = CANCEL_REQUEST + 1;
const GSS_REQUEST: i32 = CANCEL_REQUEST + 2;

pub enum Opening {
    /// Asks for TLS or GSSAPI. Declined, the client sends another packet.
    Encryption,
    Cancel {
        session: SessionId,
        key: u32,
    },
    Login(Login),
}

pub struct Login {
    pub startup: Startup,
    /// The client asked for a later minor version than ours.
    pub is_newer: bool,
    /// The protocol extensions that it asked for. We have none.
    pub extensions: Vec<String>,
}

impl Opening {
    /// Reads a packet, less its length.
    pub fn read(mut fields: Fields<'_>) -> Result<Self> {
        let version = match fields.int()? {
            SSL_REQUEST | GSS_REQUEST => return Ok(Self::Encryption),
            CANCEL_REQUEST => {
                let (session, key) = (SessionId(fields.int()?), fields.int()? as u32);
                return fields.end().map(|()| Self::Cancel { session, key });
            }
            version if version >> 16 == VERSION >> 16 => version,
            version => {
                let (major, minor) = (version as u32 >> 16, version & 0xffff);
                let message = format!(
                    "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.0"
                );
                return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message));
            }
        };

        let (mut user, mut database) = ("", "");
        let (mut settings, mut extensions) = (Vec::new(), Vec::new());
        while !matches!(fields.0, [] | [0, ..]) {
            match (fields.string()?, fields.string()?) {
                ("user", value) => user = value,
                ("database", value) => database = value,
                ("replication", "false" | "off" | "no" | "0") => {}
                ("replication", _) => return Err(Error::unsupported("a replication connection")),
                (name, _) if name.starts_with("_pq_.") => extensions.push(name.to_owned()),
                (name, value) => settings.push((name.to_owned(), value.to_owned())),
            }
        }
        if fields.0 != [0] {
            return Err(violation(
                "invalid startup packet layout: expected terminator as last byte",
            ));
        }
        if user.is_empty() {
            let message = "no PostgreSQL user name specified in startup packet";
            return Err(Error::new(SqlState::INVALID_AUTHORIZATION_SPECIFICATION, message));
        }
        let database = if database.is_empty() { user } else { database }.to_owned();
        let startup = Startup { user: user.to_owned(), database, settings, ..Startup::default() };
        Ok(Self::Login(Login { startup, is_newer: version > VERSION, extensions }))
    }
}

/// Tells a client why it has no session, without waiting for it.
pub fn refuse(stream: &TcpStream, error: &Error) {
    tracing::debug!("refused a connection: {error:?}");
    let mut message = Vec::new();
    _ = encode_report(b'E', "FATAL", error, |piece| {
        message.extend_from_slice(piece);
        Ok(())
    });
    _ = socket::send(stream, &message);
}
