//! One connection, and all that the server says on it as lines of text.

use std::error::Error as _;
use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, channel};

use postgres::error::{DbError, ErrorPosition};
use postgres::fallible_iterator::FallibleIterator;
use postgres::{Client, Column, Config, Error, NoTls, SimpleQueryMessage};

use crate::script::Command;

/// Sessions take turns, so one that waits for another would wait for ever without a timeout.
const SETTINGS: &str = "-c timezone=UTC -c statement_timeout=30s";

pub struct Session {
    client: Client,
    notices: Receiver<DbError>,
}

impl Session {
    pub fn new(config: &Config) -> Self {
        let (sender, notices) = channel();
        let mut config = config.clone();
        config.options(SETTINGS).notice_callback(move |notice| _ = sender.send(notice));
        Self { client: config.connect(NoTls).unwrap(), notices }
    }

    /// Notices, then the result or the error, then notifications.
    pub fn run(&mut self, command: &Command<'_>) -> Vec<String> {
        let sql = command.sql.as_str();
        let outcome = if command.prepare_only {
            self.describe(sql)
        } else if !command.copy_data.is_empty() {
            self.copy_in(sql, &command.copy_data)
        } else if sql.starts_with("COPY") {
            self.copy_out(sql)
        } else {
            self.query(sql)
        };
        let mut lines: Vec<_> =
            self.notices.try_iter().flat_map(|notice| report(&notice)).collect();
        lines.extend(outcome.unwrap_or_else(|error| failure(&error)));
        while let Ok(Some(heard)) = self.client.notifications().iter().next() {
            lines.push(format!("heard {:?} on {}", heard.payload(), heard.channel()));
        }
        lines
    }

    fn describe(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let statement = self.client.prepare(sql)?;
        let parameters: Vec<_> = statement.params().iter().map(|kind| kind.name()).collect();
        Ok(vec![format!("({}) gives {}", parameters.join(", "), heading(statement.columns()))])
    }

    fn query(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let (mut lines, mut has_rows) = (Vec::new(), false);
        for message in self.client.simple_query(sql)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    has_rows = true;
                    let names: Vec<_> = columns.iter().map(|column| column.name()).collect();
                    lines.push(format!("[{}]", names.join(", ")));
                }
                SimpleQueryMessage::Row(row) => {
                    let values: Vec<_> =
                        (0..row.len()).map(|n| row.get(n).unwrap_or("NULL")).collect();
                    lines.push(values.join(" | "));
                }
                SimpleQueryMessage::CommandComplete(_) if has_rows => has_rows = false,
                SimpleQueryMessage::CommandComplete(count) => lines.push(done(count)),
                _ => {}
            }
        }
        // This client shows the columns' types only for a prepared statement.
        if lines.first().is_some_and(|line| line.starts_with('[')) && !sql.contains(';') {
            lines[0] = heading(self.client.prepare(sql)?.columns());
        }
        Ok(lines)
    }

    fn copy_in(&mut self, sql: &str, data: &str) -> Result<Vec<String>, Error> {
        let mut writer = self.client.copy_in(sql)?;
        writer.write_all(data.as_bytes()).map_err(unwrap_io)?;
        Ok(vec![done(writer.finish()?)])
    }

    fn copy_out(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let mut data = String::new();
        self.client.copy_out(sql)?.read_to_string(&mut data).map_err(unwrap_io)?;
        Ok(data.lines().map(|line| format!("> {line}")).collect())
    }
}

fn unwrap_io(error: io::Error) -> Error {
    error.downcast().unwrap()
}

fn done(rows: u64) -> String {
    if rows == 0 { "ok".into() } else { format!("ok {rows}") }
}

fn heading(columns: &[Column]) -> String {
    let column = |column: &Column| format!("{} {}", column.name(), column.type_().name());
    format!("[{}]", columns.iter().map(column).collect::<Vec<_>>().join(", "))
}

fn failure(error: &Error) -> Vec<String> {
    match error.source().and_then(|source| source.downcast_ref()) {
        Some(error) => report(error),
        None => vec!["the connection is lost".into()],
    }
}

fn report(report: &DbError) -> Vec<String> {
    let mut first = format!("{} {}: {}", report.severity(), report.code().code(), report.message());
    if let Some(ErrorPosition::Original(position)) = report.position() {
        first += &format!(" (at {position})");
    }
    // Other context describes PostgreSQL's insides, such as the query that checks a foreign key.
    let context = report.where_().filter(|context| context.starts_with("COPY"));
    let names = [report.table(), report.column(), report.constraint()];
    let names = names.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let fields = [
        ("DETAIL", report.detail()),
        ("HINT", report.hint()),
        ("CONTEXT", context),
        ("ABOUT", Some(names.as_str()).filter(|names| !names.is_empty())),
    ];
    let rest = fields.into_iter().filter_map(|(label, text)| Some(format!("  {label}: {}", text?)));
    std::iter::once(first).chain(rest).collect()
}
