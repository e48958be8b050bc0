//! A connection's first packet, and the refusal of a connection that gets no further.

use plimsoll_base::{Error, Result, SessionId, SqlState};
use plimsoll_engine::Startup;

use crate::output::encode_report;
use crate::request::{Fields, violation};
use crate::transport::Transport;

/// The latest that we speak. It differs from 3.0 only in the length of cancel keys.
const VERSION: i32 = 3 << 16 | 2;
/// The lengths that a first packet may have, as in PostgreSQL.
pub const PACKET_LENGTHS: std::ops::RangeInclusive<usize> = 8..=10_000;

const CANCEL_REQUEST: i32 = 1234 << 16 | 5678;
const SSL_REQUEST: i32 = CANCEL_REQUEST + 1;
const GSS_REQUEST: i32 = CANCEL_REQUEST + 2;

pub enum Opening {
    /// Asks for TLS or GSSAPI. Another packet follows.
    Encryption {
        is_tls: bool,
    },
    Cancel(SessionId, Vec<u8>),
    Login,
}

pub struct Login {
    pub startup: Startup,
    /// The one that the client asked for.
    version: i32,
    /// The protocol extensions that it asked for. We have none.
    extensions: Vec<String>,
}

impl Opening {
    /// Tells what kind a packet is. It comes without its length.
    pub fn read(mut fields: Fields<'_>) -> Result<Self> {
        match fields.int()? {
            kind @ (SSL_REQUEST | GSS_REQUEST) => {
                Ok(Self::Encryption { is_tls: kind == SSL_REQUEST })
            }
            CANCEL_REQUEST => Ok(Self::Cancel(SessionId(fields.int()?), fields.0.to_vec())),
            version if version >> 16 == VERSION >> 16 => Ok(Self::Login),
            version => {
                let (major, minor) = (version as u32 >> 16, version & 0xffff);
                let message = format!(
                    "unsupported frontend protocol {major}.{minor}: server supports 3.0 to 3.2"
                );
                Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message))
            }
        }
    }
}

impl Login {
    pub fn read(mut fields: Fields<'_>) -> Result<Self> {
        let version = fields.int()?;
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
        Ok(Self { startup, version, extensions })
    }

    /// The body of the message that says what the client asked for in vain, if it did.
    pub fn negotiation(&self) -> Option<Vec<u8>> {
        let names = self.extensions.iter().flat_map(|name| name.bytes().chain([0]));
        let numbers = [self.version.min(VERSION), self.extensions.len() as i32];
        (self.version > VERSION || !self.extensions.is_empty())
            .then(|| numbers.into_iter().flat_map(i32::to_be_bytes).chain(names).collect())
    }

    /// The bytes of a cancel key that the client has room for.
    pub fn key_len(&self) -> usize {
        if self.version >= VERSION { 32 } else { 4 }
    }
}

/// Tells a client why it has no session, without waiting for it.
pub fn refuse(transport: &mut Transport, error: &Error) {
    tracing::debug!("refused a connection: {error:?}");
    let mut message = Vec::new();
    _ = encode_report(b'E', "FATAL", error, |piece| {
        message.extend_from_slice(piece);
        Ok(())
    });
    _ = transport.send(&message);
}
