//! Finding a file's delimiter and header, and which of its columns are which of the table's.
//!
//! The table's names settle both: the header is the row, under any delimiter, that has most of them.

use plimsoll_memory::KB;

use super::options::Header;
use super::records::Record;
use super::table::{Column, Table, list};
use super::{Source, counted, shown};
use crate::shell::stop::{Result, Stop};

/// With none, each line is one value. That comes first, so that it wins where all are alike.
const DELIMITERS: [Option<u8>; 5] = [None, Some(b','), Some(b';'), Some(b'\t'), Some(b'|')];
/// How far down the header may be, and how long it or a title.
const SEARCHED_LINES: u64 = 200;
const MAX_HEADER: usize = 64 * KB;

/// A column of the file that is loaded.
pub struct Field<'a> {
    pub index: usize,
    pub column: &'a Column,
}

pub struct Layout<'a> {
    pub delimiter: Option<u8>,
    pub fields: Vec<Field<'a>>,
    /// The columns whose values are left out on purpose. Any others must have none.
    pub ignored: Vec<usize>,
    /// Empty if there is no header.
    headings: Vec<String>,
    /// The header's, or else 0.
    line: u64,
    titles: u64,
    absent: Vec<&'a Column>,
}

/// A row that may be the header, or the first of the data if there is none.
struct Candidate {
    delimiter: Option<u8>,
    line: u64,
    /// How many rows above it are not blank.
    titles: u64,
    cells: Vec<String>,
    /// How many of the cells name columns, and then how well the delimiter divides the row.
    merit: (usize, usize),
}

fn best_candidate(source: &Source<'_>, table: &Table) -> Result<Option<Candidate>> {
    let options = source.options;
    let given = [options.delimiter];
    let mut best: Option<Candidate> = None;
    for &delimiter in if options.delimiter.is_some() { &given[..] } else { &DELIMITERS } {
        let (mut records, mut titles) = (source.records(delimiter)?, 0);
        records.max_bytes = MAX_HEADER;
        while let Some(record) = records.next()? {
            let (is_candidate, is_last) = match options.header {
                Header::Find => (true, record.line >= SEARCHED_LINES),
                Header::Line(line) => (record.line == line, record.line >= line),
                Header::Absent => (true, !record.is_blank()),
            };
            if is_candidate && !record.is_blank() {
                let names = || record.texts().filter(|text| !table.named(text).is_empty()).count();
                let merit = match options.header {
                    Header::Find => (names(), record.len().min(2)),
                    Header::Line(_) => (names(), record.len()),
                    Header::Absent => (0, record.len()),
                };
                if best.as_ref().is_none_or(|best| merit > best.merit) {
                    let cells = record.texts().map(str::to_owned).collect();
                    best = Some(Candidate { delimiter, line: record.line, titles, cells, merit });
                }
            }
            titles += u64::from(!record.is_blank());
            if is_last {
                break;
            }
        }
    }
    Ok(best)
}

fn one_column<'a>(table: &'a Table, heading: &str) -> Result<Option<&'a Column>> {
    match &table.named(heading)[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        several => Err(Stop::hinted(
            format_args!(
                "{} could be any of the columns {}",
                shown(heading),
                list(several.iter().copied())
            ),
            "Name each of the file's columns in order, as in columns=a,b,c.",
        )),
    }
}

impl<'a> Layout<'a> {
    pub fn find(source: &Source<'_>, table: &'a Table) -> Result<Self> {
        let options = source.options;
        let found = best_candidate(source, table)?.ok_or_else(|| {
            Stop::Refused(match options.header {
                Header::Line(line) => format!("no header starts at line {line}"),
                _ => "the file is empty".to_owned(),
            })
        })?;
        if options.header == Header::Find && found.merit.0 == 0 {
            let delimiter = char::from(found.delimiter.unwrap_or_default());
            let first = found.cells.join(&delimiter.to_string());
            let hint = match first.contains('\0') {
                true => "If it is UTF-16 without a byte-order mark, say encoding=utf-16le.",
                false => {
                    "Say header=none if there is none, or name the columns, as in header=1 columns=a,b,c."
                }
            };
            let (columns, line, first) = (list(&table.columns), found.line, shown(&first));
            let message =
                format!("no header names any of the columns {columns}; line {line} is {first}");
            return Err(Stop::hinted(message, hint));
        }
        let has_header = options.header != Header::Absent;
        let mut layout = Self {
            delimiter: found.delimiter,
            fields: Vec::new(),
            ignored: Vec::new(),
            line: if has_header { found.line } else { 0 },
            titles: found.titles,
            headings: if has_header { found.cells } else { Vec::new() },
            absent: Vec::new(),
        };
        let in_order = table.columns.iter().filter(|column| !column.is_generated);
        let names = match &options.columns {
            Some(names) => names.clone(),
            None if has_header => layout.headings.clone(),
            None => in_order.map(|column| column.name.clone()).collect(),
        };
        layout.assign(&names, options.columns.is_some(), table)?;
        Ok(layout)
    }

    fn assign(&mut self, names: &[String], are_given: bool, table: &'a Table) -> Result {
        let mut unknown = Vec::new();
        for (index, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            match one_column(table, name)? {
                Some(column) if self.fields.iter().any(|it| it.column.name == column.name) => {
                    return Err(Stop::hinted(
                        format_args!("two of the file's columns are both {}", column.name),
                        "Name each in order, with - for one to leave out, as in columns=a,-,c.",
                    ));
                }
                Some(column) if !column.is_generated => self.fields.push(Field { index, column }),
                None if !(are_given && name == "-") => {
                    unknown.push(shown(name));
                    self.ignored.push(index);
                }
                _ => self.ignored.push(index),
            }
        }
        let is_loaded =
            |column: &Column| self.fields.iter().any(|it| it.column.name == column.name);
        let is_absent = |it: &&Column| !is_loaded(it) && !it.is_generated && !it.is_numbered;
        self.absent = table.columns.iter().filter(is_absent).collect();
        let unknown = unknown.join(", ");
        if are_given && !unknown.is_empty() || self.fields.is_empty() {
            let columns = list(table.columns.iter().filter(|column| !column.is_generated));
            return Err(Stop::Refused(format!(
                "the table has no column {unknown} to load, only {columns}"
            )));
        }
        // One may be the other under another name.
        if !unknown.is_empty() && !self.absent.is_empty() {
            let name = |index| self.field_at(index).map_or("-", |field| &field.column.name);
            let so_far: Vec<_> = (0..names.len()).map(name).collect();
            return Err(Stop::hinted(
                format_args!(
                    "the header at line {} has {unknown}, which the table lacks, and lacks the table's {}",
                    self.line,
                    list(self.absent.iter().copied())
                ),
                format_args!(
                    "Say which is which. With - for one to leave out, it is now columns='{}'.",
                    so_far.join(",")
                ),
            ));
        }
        Ok(())
    }

    pub fn field_at(&self, index: usize) -> Option<&Field<'a>> {
        let found = self.fields.binary_search_by_key(&index, |field| field.index);
        found.ok().map(|at| &self.fields[at])
    }

    /// The fewest cells that a row can have.
    pub fn width(&self) -> usize {
        let named = self.fields.iter().map(|field| field.index).chain(self.ignored.iter().copied());
        named.max().map_or(0, |last| last + 1)
    }

    /// Not a title, a blank row, or the header again, as where files have been joined.
    pub fn is_data(&self, record: &Record) -> bool {
        let is_header = self.headings.len() > 1
            && record.texts().map(|text| text.trim_start_matches('\u{feff}')).eq(&self.headings);
        record.line > self.line && !record.is_blank() && !is_header
    }

    pub fn notes(&self) -> Vec<String> {
        let ignored = self.ignored.iter().filter_map(|&index| self.headings.get(index));
        let ignored: Vec<_> = ignored.map(|heading| shown(heading)).collect();
        let absent = list(self.absent.iter().copied());
        let titles = counted(self.titles, "row");
        [
            (self.titles > 0)
                .then(|| format!("skipped {titles} above the header at line {}", self.line)),
            (!ignored.is_empty())
                .then(|| format!("left out of the file's columns: {}", ignored.join(", "))),
            (!absent.is_empty())
                .then(|| format!("not in the file, and so left to their defaults: {absent}")),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}
