//! A blocking client that only reads.
//!
//! # Invariants
//! - C1: each request is one read-only transaction under a timeout, and leaves nothing in the
//!   session. So a transaction pooler may give the next one to any backend.

mod certificate;
mod login;
mod passfile;
mod target;
mod tls;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::{ErrorResponseBody, Header, Message};
use postgres_protocol::message::frontend;

pub use login::connect;
pub use target::Target;

use crate::Result;

/// Longer than any answer to our queries. What is not PostgreSQL often seems to announce more.
const LONGEST_MESSAGE: i32 = 1 << 24;

const PRELUDE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; \
    SET LOCAL statement_timeout = '5s'; SET LOCAL lock_timeout = '1s'; \
    SET LOCAL search_path = pg_catalog, pg_temp";

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Client {
    stream: Box<dyn Stream>,
    input: BytesMut,
    /// What the server has said of itself.
    parameters: BTreeMap<String, String>,
    pub address: String,
    /// Ours and the server's, over TCP.
    pub ports: Option<(u16, u16)>,
    /// How many transactions we have committed, which are no sign of the server's activity.
    pub commits: u64,
}

/// An error from the server, after which the connection goes on.
pub struct Refusal {
    pub code: String,
    pub message: String,
}

impl From<&ErrorResponseBody> for Refusal {
    fn from(body: &ErrorResponseBody) -> Self {
        let field = |kind| {
            let found = body.fields().find(|field| Ok(field.type_() == kind)).ok().flatten();
            found.map_or_else(String::new, |field| {
                String::from_utf8_lossy(field.value_bytes()).into()
            })
        };
        Self { code: field(b'C'), message: field(b'M') }
    }
}

/// A row's values by column, without its NULLs.
#[derive(Default)]
pub struct Row(pub BTreeMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> String {
        self.0.get(column).cloned().unwrap_or_default()
    }

    pub fn maybe(&self, column: &str) -> Option<f64> {
        self.0.get(column)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn number(&self, column: &str) -> f64 {
        self.maybe(column).unwrap_or(0.0)
    }

    pub fn flag(&self, column: &str) -> bool {
        self.0.get(column).is_some_and(|value| value == "t")
    }
}

impl Client {
    fn new(stream: Box<dyn Stream>, address: String) -> Self {
        let (input, parameters) = Default::default();
        Self { stream, input, parameters, address, ports: None, commits: 0 }
    }

    /// Whether it suits a value of `target_session_attrs`.
    fn is(&self, wanted: &str) -> bool {
        let on = |name| self.parameters.get(name).is_some_and(|value| value == "on");
        let read_only = on("in_hot_standby") || on("default_transaction_read_only");
        match wanted {
            "read-write" => !read_only,
            "read-only" => read_only,
            "primary" => !on("in_hot_standby"),
            "standby" | "prefer-standby" => on("in_hot_standby"),
            _ => true,
        }
    }

    /// The rows of `sql`. The outer error is the loss of the connection.
    pub fn read(&mut self, sql: &str) -> Result<Result<Vec<Row>, Refusal>> {
        let answer = self.exchange(&format!("{PRELUDE}; {sql}; COMMIT"))?;
        match answer {
            Ok(_) => self.commits += 1,
            Err(_) => _ = self.exchange("ROLLBACK")?,
        }
        Ok(answer)
    }

    fn exchange(&mut self, sql: &str) -> Result<Result<Vec<Row>, Refusal>> {
        self.send(&|out| frontend::query(sql, out))?;
        let (mut columns, mut rows, mut refusal) = (Vec::new(), Vec::new(), None::<Refusal>);
        loop {
            // A fatal error is followed by the end of the connection, and says more than that does.
            let message = self.receive().map_err(|lost| match &refusal {
                Some(refusal) => refusal.message.clone().into(),
                None => lost,
            });
            match message? {
                Message::RowDescription(body) => {
                    columns = body.fields().map(|field| Ok(field.name().to_owned())).collect()?;
                }
                Message::DataRow(body) => {
                    let (mut row, mut ranges) = (Row::default(), body.ranges());
                    for column in &columns {
                        if let Some(bytes) =
                            ranges.next()?.flatten().and_then(|at| body.buffer().get(at))
                        {
                            row.0.insert(column.clone(), String::from_utf8_lossy(bytes).into());
                        }
                    }
                    rows.push(row);
                }
                Message::ErrorResponse(body) => refusal = Some(Refusal::from(&body)),
                Message::ReadyForQuery(_) => return Ok(refusal.map_or(Ok(rows), Err)),
                _ => {}
            }
        }
    }

    fn send(&mut self, write: &dyn Fn(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut out = BytesMut::new();
        write(&mut out)?;
        self.stream.write_all(&out)?;
        Ok(self.stream.flush()?)
    }

    fn receive(&mut self) -> Result<Message> {
        loop {
            if Header::parse(&self.input)?.is_some_and(|header| header.len() > LONGEST_MESSAGE) {
                return Err("it does not speak PostgreSQL's protocol".into());
            }
            match Message::parse(&mut self.input)? {
                Some(Message::NoticeResponse(_)) => {}
                Some(Message::ParameterStatus(body)) => {
                    if let (Ok(name), Ok(value)) = (body.name(), body.value()) {
                        self.parameters.insert(name.into(), value.into());
                    }
                }
                Some(message) => return Ok(message),
                None => {
                    let mut chunk = [0; 8192];
                    match self.stream.read(&mut chunk) {
                        Ok(0) => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
                        Ok(count) => self.input.extend_from_slice(&chunk[..count]),
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                        Err(error) => return Err(error.into()),
                    }
                }
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Without it the server logs an abandoned session.
        _ = self.send(&|out| {
            frontend::terminate(out);
            Ok(())
        });
    }
}
