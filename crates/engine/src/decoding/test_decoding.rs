//! The text that PostgreSQL's `test_decoding` plugin makes of changes.

use plimsoll_base::{Error, Lsn, Result, SqlState};
use plimsoll_executor::changes::{Action, Change, Field, RowChange};
use plimsoll_memory::{Buffer, KB};
use plimsoll_syntax::quote_identifier;
use plimsoll_txn::changes::{Committed, Output};
use plimsoll_types::{Datum, Type, check_utf8, output, parse_bool};

use super::invalid;
use super::lines::Lines;
use crate::Backend;

pub(super) const PLUGIN: &str = "test_decoding";

/// A longer value's memory is given back once it is written.
const KEPT: usize = 16 * KB;
const UNQUOTED: [Type; 7] =
    [Type::INT2, Type::INT4, Type::INT8, Type::OID, Type::FLOAT4, Type::FLOAT8, Type::NUMERIC];

pub(super) struct TestDecoding<'a> {
    backend: &'a Backend,
    include_xids: bool,
    include_timestamp: bool,
    skip_empty: bool,
    binary: bool,
    /// No transaction is begun once there are this many rows. Zero is no limit.
    wanted: i64,
    transaction: Option<Committed>,
    /// Whether its BEGIN has been written.
    begun: bool,
    /// One value as it prints.
    text: Buffer,
    lines: Lines,
}

/// An `xid` is the low half of a transaction's number.
fn xid(transaction: Committed) -> u32 {
    transaction.number as u32
}

/// Adds `text` with each quote doubled.
fn put_escaped(text: &[u8], lines: &mut Lines) -> Result<()> {
    let mut start = 0;
    for quote in memchr::memchr_iter(b'\'', text) {
        lines.put(&text[std::mem::replace(&mut start, quote)..=quote])?;
    }
    lines.put(&text[start..])
}

impl<'a> TestDecoding<'a> {
    /// `options` are names and values in turn.
    pub fn new(
        backend: &'a Backend,
        options: &[Datum<'_>],
        wanted: i64,
        binary: bool,
    ) -> Result<Self> {
        let mut plugin = Self {
            backend,
            include_xids: true,
            include_timestamp: false,
            skip_empty: false,
            binary,
            wanted,
            transaction: None,
            begun: false,
            text: Buffer::new(&backend.account),
            lines: Lines::new(backend),
        };
        for [name, value] in options.as_chunks().0.iter().map(|pair| pair.map(Datum::str)) {
            let flag = || {
                parse_bool(value).ok_or_else(|| {
                    invalid(&format!("could not parse value \"{value}\" for parameter \"{name}\""))
                })
            };
            match name {
                "include-xids" => plugin.include_xids = flag()?,
                "include-timestamp" => plugin.include_timestamp = flag()?,
                "skip-empty-xacts" => plugin.skip_empty = flag()?,
                // There are no replication origins, so every change is local.
                "only-local" => _ = flag()?,
                "force-binary" if binary || !flag()? => _ = flag()?,
                "force-binary" => {
                    let message = format!("output plugin \"{PLUGIN}\" was asked for binary output");
                    return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
                        .hint("Use a function that returns binary changes."));
                }
                "include-rewrites" | "stream-changes" if !flag()? => {}
                "include-rewrites" | "stream-changes" => {
                    return Err(Error::unsupported(format_args!("option \"{name}\"")));
                }
                _ => return Err(invalid(&format!("option \"{name}\" = \"{value}\" is unknown"))),
            }
        }
        Ok(plugin)
    }

    pub fn into_lines(self) -> Lines {
        self.lines
    }

    fn put(&mut self, texts: &[&str]) -> Result<()> {
        texts.iter().try_for_each(|text| self.lines.put(text.as_bytes()))
    }

    fn put_value(&mut self, ty: Type, value: Datum<'_>) -> Result<()> {
        if matches!(ty, Type::TEXT | Type::VARCHAR | Type::JSON) {
            return put_escaped(value.bytes(), &mut self.lines);
        }
        output(self.backend, ty, value, &mut self.text)?;
        put_escaped(&self.text, &mut self.lines)?;
        self.text.reset(KEPT);
        Ok(())
    }

    fn end_line(&mut self, at: Lsn) -> Result<()> {
        self.lines.end_line(at, self.transaction.map_or(0, xid))
    }

    fn put_boundary(&mut self, word: &str, transaction: &Committed) -> Result<()> {
        self.put(&[word])?;
        if self.include_xids { self.put(&[" ", &xid(*transaction).to_string()]) } else { Ok(()) }
    }

    fn write_begin(&mut self) -> Result<()> {
        let Some(transaction) = self.transaction.filter(|_| !self.begun) else { return Ok(()) };
        self.begun = true;
        self.put_boundary("BEGIN", &transaction)?;
        self.end_line(transaction.first)
    }

    fn put_field(&mut self, Field { name, type_name, ty, value }: Field<'_>) -> Result<()> {
        self.put(&[" ", &quote_identifier(name), "[", type_name, "]:"])?;
        match value {
            None => self.put(&["unchanged-toast-datum"]),
            Some(Datum::Null) => self.put(&["null"]),
            Some(value) if ty == Type::BOOL => {
                self.put(&[if value.is_true() { "true" } else { "false" }])
            }
            Some(value) if UNQUOTED.contains(&ty) => self.put_value(ty, value),
            Some(value) => {
                self.put(&[if matches!(type_name, "bit" | "bit varying") { "B'" } else { "'" }])?;
                self.put_value(ty, value)?;
                self.put(&["'"])
            }
        }
    }

    fn put_row(&mut self, mut change: RowChange<'_>) -> Result<()> {
        let action = match change.action {
            Action::Insert => ": INSERT:",
            Action::Update => ": UPDATE:",
            Action::Delete => ": DELETE:",
        };
        let (schema, table) = (quote_identifier(change.schema), quote_identifier(change.table));
        self.put(&["table ", &schema, ".", &table, action])?;
        let both = change.has_old && change.has_new;
        if change.has_old {
            self.put(&[if both { " old-key:" } else { "" }])?;
            change.read_row(&mut |field| match field.value {
                Some(Datum::Null) => Ok(()),
                _ => self.put_field(field),
            })?;
        }
        if change.has_new {
            self.put(&[if both { " new-tuple:" } else { "" }])?;
            change.read_row(&mut |field| self.put_field(field))?;
        }
        self.put(&[if change.has_old || change.has_new { "" } else { " (no-tuple-data)" }])
    }
}

impl Output for TestDecoding<'_> {
    fn begin(&mut self, transaction: &Committed) -> Result<()> {
        (self.transaction, self.begun) = (Some(*transaction), false);
        if self.skip_empty { Ok(()) } else { self.write_begin() }
    }

    fn change(&mut self, at: Lsn, topic: &[u8], change: &[u8]) -> Result<()> {
        self.write_begin()?;
        match Change::read(topic, change)? {
            Change::Row(change) => self.put_row(change)?,
            Change::Truncate { mut tables, restart, cascade } => {
                let mut before = "table ";
                while let Some((schema, table)) = tables.next_name()? {
                    self.put(&[before, &quote_identifier(schema), ".", &quote_identifier(table)])?;
                    before = ", ";
                }
                self.put(&[
                    ": TRUNCATE:",
                    if restart { " restart_seqs" } else { "" },
                    if cascade { " cascade" } else { "" },
                    if restart || cascade { "" } else { " (no-flags)" },
                ])?;
            }
            Change::Message { transactional, prefix, content } => {
                if !self.binary {
                    // An error instead of text that is none. The binary functions can pass it.
                    check_utf8(content)?;
                }
                let (flag, size) =
                    (if transactional { "1" } else { "0" }, content.len().to_string());
                self.put(&[
                    "message: transactional: ",
                    flag,
                    " prefix: ",
                    prefix,
                    ", sz: ",
                    &size,
                    " content:",
                ])?;
                self.lines.put(content)?;
            }
        }
        self.end_line(at)
    }

    fn commit(&mut self, transaction: &Committed) -> Result<()> {
        if self.begun {
            self.put_boundary("COMMIT", transaction)?;
            if self.include_timestamp {
                self.put(&[" (at "])?;
                self.put_value(Type::TIMESTAMPTZ, transaction.time.into())?;
                self.put(&[")"])?;
            }
            self.end_line(transaction.end)?;
        }
        self.transaction = None;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.wanted != 0 && self.lines.count() as i64 >= self.wanted
    }
}
