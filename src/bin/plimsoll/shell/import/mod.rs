//! `\import`: a CSV file as people save it, into a table.
//!
//! The file is read twice, a row at a time. The survey learns how it writes numbers, dates and
//! missing values, and stops at whatever could mean two things. The load is then one COPY, so it
//! adds every row or none.

mod date;
mod layout;
mod number;
mod options;
mod records;
mod survey;
mod table;

use std::path::Path;

use plimsoll::{Connection, Database, ToValue};

use super::Shell;
use super::allowance::Allowance;
use super::arguments::Words;
use super::screen::Screen;
use super::stop::{Result, Stop};
use layout::Layout;
use options::{Options, USAGE};
use records::{Record, Records};
use survey::{Conventions, Tally};
use table::Table;

/// The file, to be read from its start as often as needed.
struct Source<'a> {
    path: &'a Path,
    options: &'a Options,
    database: &'a Database,
    screen: &'a Screen,
}

/// A value in a message, cut short and with nothing in it that a terminal would act on.
fn shown(text: &str) -> String {
    const SHOWN: usize = 60;
    let start: String = text.chars().take(SHOWN).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Source<'_> {
    fn records(&self, delimiter: Option<u8>) -> Result<Records<'_>> {
        let allowance = Allowance::new(self.database);
        Records::open(self.path, self.options.encoding, delimiter, allowance, self.screen)
    }

    /// Calls `visit` with the first `limit` rows of data, and returns how many there were.
    fn each_row(
        &self,
        activity: &'static str,
        layout: &Layout<'_>,
        limit: u64,
        visit: &mut dyn FnMut(&Record) -> Result,
    ) -> Result<u64> {
        let (mut records, mut count) = (self.records(layout.delimiter)?, 0);
        self.screen.begin_phase(activity, records.size());
        while let Some(record) = records.next()?.filter(|_| count < limit) {
            if layout.is_data(record) {
                visit(record)?;
                count += 1;
                self.screen.reach_row(count);
            }
        }
        Ok(count)
    }

    /// Returns how many rows it loaded, and what it did that the user should know.
    fn import(&self, connection: &mut Connection, name: &str) -> Result<(u64, Vec<String>)> {
        let table = Table::look_up(connection, name)?;
        let layout = Layout::find(self, &table)?;
        let limit = match self.options.footer {
            None | Some(0) => u64::MAX,
            Some(footer) => self
                .each_row("Counting", &layout, u64::MAX, &mut |_| Ok(()))?
                .saturating_sub(footer),
        };
        let conventions = Conventions::survey(self, &layout, limit)?;
        let mut tally = Tally::default();
        let rows = self
            .load(connection, &table, &layout, &conventions, limit, &mut tally)
            .map_err(|stop| self.locate(stop, &layout))?;
        Ok((rows, [layout.notes(), conventions.notes(), tally.notes()].concat()))
    }

    fn load(
        &self,
        connection: &mut Connection,
        table: &Table,
        layout: &Layout<'_>,
        conventions: &Conventions<'_>,
        limit: u64,
        tally: &mut Tally,
    ) -> Result<u64> {
        let names: Vec<_> = layout.fields.iter().map(|field| field.column.name.as_str()).collect();
        let mut loader = connection.load(&table.name, &names)?;
        self.each_row("Loading", layout, limit, &mut |record| {
            let values = conventions.read(record, tally)?;
            Ok(loader.add(&values.iter().map(|value| value as &dyn ToValue).collect::<Vec<_>>())?)
        })?;
        Ok(loader.finish()?)
    }

    /// COPY counts the rows that it was given. This puts the file's own line in their place.
    fn locate(&self, stop: Stop, layout: &Layout<'_>) -> Stop {
        let Stop::Sql { error, .. } = &stop else { return stop };
        let context = error.context().filter(|_| !error.is_fatal());
        let Some((_, rest)) = context.and_then(|it| it.split_once(", line ")) else { return stop };
        let (row, rest) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        let mut line = 0;
        let found = self.each_row("Looking", layout, row.parse().unwrap_or(0), &mut |record| {
            line = record.line;
            Ok(())
        });
        if found.is_err() {
            return stop;
        }
        let column = rest.split_once(": ").map_or(rest, |(column, _)| column);
        let detail =
            error.detail().map(|detail| format!("\nDETAIL:  {detail}")).unwrap_or_default();
        Stop::Refused(format!("line {line}{column}: {error}{detail}"))
    }
}

impl Shell {
    pub(super) fn import(&mut self, mut words: Words<'_>) -> Result {
        let (Some(path), Some(name)) = (words.path()?, words.raw()?) else {
            return Err(Stop::Refused(USAGE.to_owned()));
        };
        let options = &Options::parse(words)?;
        let source =
            Source { path: &path, options, database: &self.database, screen: &self.screen };
        let imported = source.import(&mut self.session.borrow_mut().connection, name);
        let (rows, notes) = imported.map_err(|stop| match stop {
            Stop::Refused(why) => {
                Stop::Refused(format!("nothing was imported from \"{}\": {why}", path.display()))
            }
            other => other,
        })?;
        notes.iter().for_each(|note| self.screen.say(format_args!("NOTICE:  {note}")));
        self.remark(format_args!("IMPORT {rows}"))
    }
}
