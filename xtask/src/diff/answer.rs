//! Asking both servers, and deciding whether they agree.

use std::error::Error;
use std::fmt::Write;

use anyhow::{Context, Result};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{FromSql, Kind, Type};
use postgres::{Client, Column, SimpleQueryMessage};

use super::Statement;
use super::shrink::unmarked;
use crate::harness::Server;

/// How many of the rows that only one server returned are shown.
const SHOWN: usize = 4;
const UNSUPPORTED: &str = "0A000";
const INTERNAL: &str = "XX000";

pub struct Peers {
    postgres: Client,
    plimsoll: Client,
}

pub enum Verdict {
    Same {
        rows: u64,
    },
    SameError(String),
    Unsupported(String),
    /// PostgreSQL met a bug of its own, so there is no answer to compare with.
    Unanswered(String),
    Different(Difference),
}

pub struct Difference {
    /// Equal for two statements that differ in the same way.
    pub kind: String,
    pub text: String,
}

#[derive(Default)]
struct Rows {
    heading: String,
    rows: Vec<String>,
    count: u64,
}

struct Failure {
    state: String,
    message: String,
}

/// A value of any type, in its binary form.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(raw))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn heading(columns: &[Column]) -> String {
    let column = |it: &Column| format!("{} {}({})", it.name(), it.type_(), it.type_modifier());
    columns.iter().map(column).collect::<Vec<_>>().join(", ")
}

fn in_binary(client: &mut Client, sql: &str) -> Result<Rows, postgres::Error> {
    let (sql, parameters) = super::parameters::extract(sql);
    let statement = client.prepare(&sql)?;
    let types: Vec<_> = statement.params().iter().map(Type::name).collect();
    let heading = format!("({}) {}", types.join(", "), heading(statement.columns()));
    let mut result = Rows { heading, ..Rows::default() };
    let mut rows = client.query_raw(&statement, &parameters)?;
    while let Some(row) = rows.next()? {
        let mut line = String::new();
        for index in 0..row.len() {
            match row.try_get(index)? {
                Some(Raw(bytes)) => {
                    // An array's second word says that it may have NULLs, which is no part of its
                    // value: PostgreSQL's slices inherit it.
                    let is_array = matches!(row.columns()[index].type_().kind(), Kind::Array(_));
                    let said = |&(at, _): &(usize, _)| !is_array || !(4..8).contains(&at);
                    let bytes = bytes.iter().enumerate().filter(said);
                    bytes.for_each(|(_, byte)| _ = write!(line, "{byte:02x}"));
                }
                None => line += "NULL",
            }
            line += " | ";
        }
        result.rows.push(line);
    }
    result.count = rows.rows_affected().unwrap_or(0);
    Ok(result)
}

fn in_text(client: &mut Client, sql: &str) -> Result<Rows, postgres::Error> {
    let mut result = Rows::default();
    for message in client.simple_query(sql)? {
        match message {
            // This client shows the columns' types only for a prepared statement.
            SimpleQueryMessage::RowDescription(_) => {
                result.heading = heading(client.prepare(sql)?.columns());
            }
            SimpleQueryMessage::Row(row) => {
                let value = |index| row.get(index).map_or("NULL".into(), |it| format!("'{it}'"));
                result.rows.push((0..row.len()).map(value).collect::<Vec<String>>().join(" | "));
            }
            SimpleQueryMessage::CommandComplete(count) => result.count = count,
            _ => {}
        }
    }
    Ok(result)
}

fn answer(client: &mut Client, sql: &str, how: &Statement) -> Result<Result<Rows, Failure>> {
    match if how.binary { in_binary(client, sql) } else { in_text(client, sql) } {
        Ok(mut result) => {
            if !how.ordered {
                result.rows.sort_unstable();
            }
            Ok(Ok(result))
        }
        Err(error) => {
            let error = error.as_db_error().with_context(|| format!("{error} at: {sql}"))?;
            Ok(Err(Failure { state: error.code().code().into(), message: error.message().into() }))
        }
    }
}

impl Peers {
    pub fn new(postgres: &Server, plimsoll: &Server) -> Result<Self> {
        Ok(Self { postgres: postgres.connect()?, plimsoll: plimsoll.connect()? })
    }

    /// Runs a statement that is not under test.
    pub fn prepare_both(&mut self, sql: &str) -> Result<()> {
        self.postgres.batch_execute(sql).with_context(|| format!("PostgreSQL failed at: {sql}"))?;
        self.plimsoll.batch_execute(sql).with_context(|| format!("plimsoll failed at: {sql}"))
    }

    pub fn ask(&mut self, statement: &Statement) -> Result<Verdict> {
        let sql = unmarked(&statement.sql);
        let ours = answer(&mut self.plimsoll, &sql, statement).context("plimsoll")?;
        // What plimsoll cannot do must leave no trace in PostgreSQL either.
        let undo = ours.as_ref().is_err_and(|it| it.state == UNSUPPORTED);
        if undo {
            self.postgres.batch_execute("BEGIN")?;
        }
        let theirs = answer(&mut self.postgres, &sql, statement).context("PostgreSQL")?;
        if undo {
            self.postgres.batch_execute("ROLLBACK")?;
        }
        Ok(match (theirs, ours) {
            (Ok(theirs), Ok(ours)) => compare(&theirs, &ours),
            (Err(theirs), _) if theirs.state == INTERNAL => Verdict::Unanswered(theirs.message),
            (Err(theirs), Err(ours)) if theirs.state == ours.state => {
                Verdict::SameError(ours.state)
            }
            (_, Err(ours)) if ours.state == UNSUPPORTED => Verdict::Unsupported(ours.message),
            (theirs, ours) => {
                let describe = |answer| match answer {
                    Ok(Rows { count, rows, .. }) => {
                        ("rows".into(), format!("{count} rows: {}", first(rows.iter())))
                    }
                    Err(Failure { state, message }) => {
                        (state.clone(), format!("{state} {message}"))
                    }
                };
                let (theirs, ours) = (describe(theirs), describe(ours));
                differ(&format!("{} or {}", theirs.0, ours.0), &theirs.1, &ours.1)
            }
        })
    }
}

fn differ(kind: &str, theirs: &str, ours: &str) -> Verdict {
    let text = format!("  PostgreSQL: {theirs}\n  plimsoll:   {ours}");
    Verdict::Different(Difference { kind: kind.into(), text })
}

fn first<'a>(rows: impl Iterator<Item = &'a String>) -> String {
    let row = |row: &String| format!("[{}]", &row[..row.floor_char_boundary(300)]);
    rows.take(SHOWN).map(row).collect::<Vec<_>>().join(" ")
}

fn compare(theirs: &Rows, ours: &Rows) -> Verdict {
    if theirs.heading != ours.heading {
        return differ("columns", &theirs.heading, &ours.heading);
    }
    if (theirs.count, &theirs.rows) == (ours.count, &ours.rows) {
        return Verdict::Same { rows: ours.count };
    }
    let describe = |these: &Rows, those: &Rows| {
        let mut own = these.rows.iter().filter(|row| !those.rows.contains(row)).peekable();
        match own.peek() {
            Some(_) => format!("{} rows; only here: {}", these.count, first(own)),
            None => format!("{} rows: {}", these.count, first(these.rows.iter())),
        }
    };
    differ("rows", &describe(theirs, ours), &describe(ours, theirs))
}
