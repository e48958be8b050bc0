//! Rows in psql's aligned format, without holding the whole result.
//!
//! Widths come from the first batch of rows. A later batch with a wider value widens its column
//! from there on.

use std::io::{self, Write};

use plimsoll::Column;
use plimsoll_memory::KB;
use unicode_width::UnicodeWidthStr;

const BATCH_BYTES: usize = 512 * KB;
const NUMBERS: [&str; 9] =
    ["int2", "int4", "int8", "float4", "float8", "numeric", "oid", "xid", "xid8"];

#[derive(Clone, Copy, PartialEq)]
enum Align {
    Left,
    Centre,
    Right,
}

pub struct Table<W> {
    out: W,
    /// Until they are printed.
    headings: Option<Vec<String>>,
    aligns: Vec<Align>,
    widths: Vec<usize>,
    batch: Vec<Vec<String>>,
    batch_bytes: usize,
    count: u64,
}

/// Spells out control characters, which would upset the alignment or the terminal.
fn printable(text: String) -> String {
    if !text.contains(|c: char| c.is_control() && c != '\n') {
        return text;
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\t' => {
                let column = shown.rsplit('\n').next().map_or(0, str::width);
                shown += &" ".repeat(8 - column % 8);
            }
            '\r' => shown += "\\r",
            c if c.is_control() && c != '\n' => shown += &format!("\\x{:02X}", u32::from(c)),
            c => shown.push(c),
        }
    }
    shown
}

fn width(cell: &str) -> usize {
    cell.split('\n').map(str::width).max().unwrap_or(0)
}

impl<W: Write> Table<W> {
    pub fn new(columns: &[Column], out: W) -> Self {
        let headings: Vec<_> = columns.iter().map(|it| printable(it.name().to_owned())).collect();
        let is_number = |column: &Column| NUMBERS.contains(&column.type_name());
        let align = |column| if is_number(column) { Align::Right } else { Align::Left };
        Self {
            out,
            aligns: columns.iter().map(align).collect(),
            widths: headings.iter().map(|heading| width(heading)).collect(),
            headings: Some(headings),
            batch: Vec::new(),
            batch_bytes: 0,
            count: 0,
        }
    }

    /// Adds a row, in which `None` is NULL.
    pub fn push(&mut self, row: Vec<Option<String>>) -> io::Result<()> {
        let row: Vec<_> = row.into_iter().map(|cell| printable(cell.unwrap_or_default())).collect();
        for (cell, widest) in row.iter().zip(&mut self.widths) {
            *widest = width(cell).max(*widest);
            self.batch_bytes += cell.len() + 4 * size_of::<String>();
        }
        self.count += 1;
        if !row.is_empty() {
            self.batch.push(row);
        }
        if self.batch_bytes >= BATCH_BYTES { self.print_batch() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.print_batch()?;
        writeln!(self.out, "({} {})\n", self.count, if self.count == 1 { "row" } else { "rows" })
    }

    fn print_batch(&mut self) -> io::Result<()> {
        if let Some(headings) = self.headings.take() {
            self.print_row(&headings, Some(Align::Centre))?;
            let rules: Vec<_> = self.widths.iter().map(|&width| "-".repeat(width)).collect();
            writeln!(self.out, "-{}-", rules.join("-+-"))?;
        }
        self.batch_bytes = 0;
        std::mem::take(&mut self.batch).iter().try_for_each(|row| self.print_row(row, None))
    }

    /// A cell with several lines makes the row taller, and has a `+` where it goes on.
    fn print_row(&mut self, cells: &[String], align: Option<Align>) -> io::Result<()> {
        let mut cells: Vec<_> = cells.iter().map(|cell| cell.split('\n').peekable()).collect();
        while cells.iter_mut().any(|lines| lines.peek().is_some()) {
            let mut text = String::new();
            for (index, lines) in cells.iter_mut().enumerate() {
                let line = lines.next();
                let goes_on = lines.peek().is_some();
                let align = line.map_or(Align::Left, |_| align.unwrap_or(self.aligns[index]));
                let line = line.unwrap_or_default();
                let spare = self.widths[index] - line.width();
                let before = match align {
                    Align::Left => 0,
                    Align::Centre => spare / 2,
                    Align::Right => spare,
                };
                text += if index == 0 { " " } else { "| " };
                text.extend(std::iter::repeat_n(' ', before));
                text += line;
                if goes_on || align == Align::Centre || index + 1 < self.widths.len() {
                    text.extend(std::iter::repeat_n(' ', spare - before));
                    text.push(if goes_on { '+' } else { ' ' });
                }
            }
            writeln!(self.out, "{text}")?;
        }
        Ok(())
    }
}
