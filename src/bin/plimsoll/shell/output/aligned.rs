//! Rows in psql's aligned and expanded formats, without holding the whole result.
//!
//! Widths come from the first batch of rows. A later batch with a wider value widens its column
//! from there on. A row too large for a batch is printed from where it lies.

use std::io::{self, Write};

use plimsoll::Column;
use plimsoll_memory::KB;
use rustix::termios::tcgetwinsize;
use unicode_width::UnicodeWidthStr;

use super::{Caption, Expansion, Printer, Style, is_number};

const BATCH_BYTES: usize = 384 * KB;
/// A wider value sticks out, instead of having every other row padded to match.
const MAX_WIDTH: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Align {
    Left,
    Centre,
    Right,
}

pub struct Table<'a> {
    style: &'a Style,
    caption: Caption<'a>,
    headings: Vec<String>,
    aligns: Vec<Align>,
    widths: Vec<usize>,
    /// Of all values, whatever their column.
    widest: usize,
    /// Known once printing has begun.
    is_expanded: Option<bool>,
    /// The cells of the rows that wait, and where each ends.
    batch: String,
    ends: Vec<u32>,
    count: u64,
    printed: u64,
}

/// Writes one line with its control characters spelled out, since they would upset the alignment or
/// the terminal. Returns its width.
pub fn spell(line: &str, out: &mut dyn Write) -> io::Result<usize> {
    if line.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return out.write_all(line.as_bytes()).map(|()| line.len());
    }
    let mut width = 0;
    for piece in line.split_inclusive(char::is_control) {
        let plain = piece.strip_suffix(char::is_control).unwrap_or(piece);
        width += plain.width();
        let spelling = match piece[plain.len()..].chars().next() {
            None => String::new(),
            Some('\t') => " ".repeat(8 - width % 8),
            Some('\r') => "\\r".to_owned(),
            Some(control) => format!("\\x{:02X}", u32::from(control)),
        };
        width += spelling.len();
        write!(out, "{plain}{spelling}")?;
    }
    Ok(width)
}

fn width(cell: &str) -> usize {
    let widths = cell.split('\n').flat_map(|line| spell(line, &mut io::sink()));
    widths.max().unwrap_or(0).min(MAX_WIDTH)
}

fn pad(count: usize, out: &mut dyn Write) -> io::Result<()> {
    const SPACES: [u8; MAX_WIDTH] = [b' '; MAX_WIDTH];
    out.write_all(&SPACES[..count.min(MAX_WIDTH)])
}

impl<'a> Table<'a> {
    pub fn new(columns: &[Column], style: &'a Style, caption: Caption<'a>) -> Self {
        let align =
            |it: &Column| if is_number(it.type_name()) { Align::Right } else { Align::Left };
        Self {
            style,
            caption,
            headings: columns.iter().map(|column| column.name().to_owned()).collect(),
            aligns: columns.iter().map(align).collect(),
            widths: columns.iter().map(|column| width(column.name())).collect(),
            widest: 0,
            is_expanded: None,
            batch: String::new(),
            ends: Vec::new(),
            count: 0,
            printed: 0,
        }
    }

    /// Prints what goes above the rows, the first time. Says whether they are expanded.
    fn begin(&mut self, out: &mut dyn Write) -> io::Result<bool> {
        if let Some(is_expanded) = self.is_expanded {
            return Ok(is_expanded);
        }
        let whole = self.widths.iter().map(|width| width + 3).sum::<usize>().saturating_sub(1);
        let is_expanded = match self.style.expansion {
            _ if self.caption.is_followed => false,
            Expansion::Auto => tcgetwinsize(io::stdout())
                .is_ok_and(|size| size.ws_col > 0 && whole > size.ws_col.into()),
            expansion => expansion == Expansion::On,
        };
        if let Some(title) = self.caption.title {
            pad(if is_expanded { 0 } else { whole.saturating_sub(width(title)) / 2 }, out)?;
            spell(title, out)?;
            writeln!(out)?;
        }
        if !is_expanded {
            let headings: Vec<_> = self.headings.iter().map(String::as_str).collect();
            self.print_across(&headings, Some(Align::Centre), out)?;
            let rules: Vec<_> = self.widths.iter().map(|&width| "-".repeat(width)).collect();
            writeln!(out, "-{}-", rules.join("-+-"))?;
        }
        Ok(*self.is_expanded.insert(is_expanded))
    }

    fn print_batch(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.begin(out)?;
        let (mut batch, mut ends) =
            (std::mem::take(&mut self.batch), std::mem::take(&mut self.ends));
        let (mut start, mut cells) = (0, Vec::new());
        for &end in &ends {
            cells.push(&batch[std::mem::replace(&mut start, end as usize)..end as usize]);
            if cells.len() == self.widths.len() {
                self.print_row(&cells, out)?;
                cells.clear();
            }
        }
        batch.clear();
        ends.clear();
        (self.batch, self.ends) = (batch, ends);
        Ok(())
    }

    fn print_row(&mut self, cells: &[&str], out: &mut dyn Write) -> io::Result<()> {
        self.printed += 1;
        if self.begin(out)? {
            self.print_down(cells, out)
        } else {
            self.print_across(cells, None, out)
        }
    }

    /// A cell with several lines makes the row taller, and has a `+` where it goes on.
    fn print_across(
        &self,
        cells: &[&str],
        align: Option<Align>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut cells: Vec<_> = cells.iter().map(|cell| cell.split('\n').peekable()).collect();
        while cells.iter_mut().any(|lines| lines.peek().is_some()) {
            for (index, lines) in cells.iter_mut().enumerate() {
                let line = lines.next();
                let goes_on = lines.peek().is_some();
                let align = line.map_or(Align::Left, |_| align.unwrap_or(self.aligns[index]));
                let (line, room) = (line.unwrap_or_default(), self.widths[index]);
                let before = match align {
                    Align::Left => 0,
                    Align::Centre => room.saturating_sub(width(line)) / 2,
                    Align::Right => room.saturating_sub(width(line)),
                };
                out.write_all(if index == 0 { b" " } else { b"| " })?;
                pad(before, out)?;
                let used = before + spell(line, out)?;
                if goes_on || align == Align::Centre || index + 1 < self.widths.len() {
                    pad(room.saturating_sub(used), out)?;
                    out.write_all(if goes_on { b"+" } else { b" " })?;
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn print_down(&self, cells: &[&str], out: &mut dyn Write) -> io::Result<()> {
        let margin = self.headings.iter().map(|heading| width(heading)).max().unwrap_or(0);
        let label = format!("-[ RECORD {} ]", self.printed);
        let rule = format!("{}-+-{}", "-".repeat(margin), "-".repeat(self.widest));
        writeln!(out, "{label}{}", rule.get(label.len()..).unwrap_or_default())?;
        for (heading, cell) in self.headings.iter().zip(cells) {
            let (mut heading, mut lines) = (heading.as_str(), cell.split('\n').peekable());
            while let Some(line) = lines.next() {
                pad(margin.saturating_sub(spell(std::mem::take(&mut heading), out)?), out)?;
                out.write_all(b" | ")?;
                let used = spell(line, out)?;
                if lines.peek().is_some() {
                    pad(self.widest.saturating_sub(used), out)?;
                    out.write_all(b"+")?;
                }
                writeln!(out)?;
            }
        }
        Ok(())
    }
}

impl Printer for Table<'_> {
    fn row(&mut self, cells: &[Option<&str>], out: &mut dyn Write) -> io::Result<()> {
        let null = self.style.null.as_str();
        let cells = cells.iter().map(|cell| cell.unwrap_or(null));
        let mut bytes = 0;
        for (cell, widest) in cells.clone().zip(&mut self.widths) {
            let width = width(cell);
            (*widest, self.widest) = (width.max(*widest), width.max(self.widest));
            bytes += cell.len() + 4 * size_of::<u32>();
        }
        self.count += 1;
        if self.batch.len() + 4 * size_of_val(&self.ends[..]) + bytes > BATCH_BYTES {
            self.print_batch(out)?;
            return self.print_row(&cells.collect::<Vec<_>>(), out);
        }
        for cell in cells {
            self.batch += cell;
            self.ends.push(self.batch.len() as u32);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.print_batch(out)?;
        match self.count {
            _ if self.caption.is_followed => Ok(()),
            1.. if self.is_expanded == Some(true) => writeln!(out),
            1 => writeln!(out, "(1 row)\n"),
            count => writeln!(out, "({count} rows)\n"),
        }
    }
}
