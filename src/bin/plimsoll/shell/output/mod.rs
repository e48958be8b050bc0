//! Printing a result as it is made, in each format.

mod aligned;
mod csv;
mod json;

use std::io::{self, Write};

use clap::ValueEnum;
use plimsoll::Rows;

use super::screen::Screen;
use super::stop::Result;
pub use aligned::spell;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Aligned,
    Csv,
    Json,
}

/// Whether aligned output gives each column a line of its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Expansion {
    #[default]
    Off,
    On,
    /// If the table would be wider than the terminal.
    Auto,
}

#[derive(Default)]
pub struct Style {
    pub format: Format,
    pub expansion: Expansion,
    /// What aligned output shows for NULL.
    pub null: String,
}

/// What aligned output has around its rows.
#[derive(Clone, Copy, Default)]
pub struct Caption<'a> {
    pub title: Option<&'a str>,
    /// The caller writes a footer, in place of the count of rows.
    pub is_followed: bool,
}

trait Printer {
    /// `None` is NULL.
    fn row(&mut self, cells: &[Option<&str>], out: &mut dyn Write) -> io::Result<()>;
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

/// Prints all of `rows`, and returns how many there were.
pub fn print(
    rows: &mut Rows<'_>,
    style: &Style,
    caption: Caption<'_>,
    out: &mut dyn Write,
    screen: &Screen,
) -> Result<u64> {
    let Some(columns) = rows.columns() else { return Ok(0) };
    let mut printer: Box<dyn Printer> = match style.format {
        Format::Aligned => Box::new(aligned::Table::new(columns, style, caption)),
        Format::Csv => Box::new(csv::Csv::new(columns)),
        Format::Json => Box::new(json::Json::new(columns)?),
    };
    let (width, mut count) = (columns.len(), 0);
    while let Some(row) = rows.next_row()? {
        let texts =
            (0..width).map(|index| row.text(index)).collect::<plimsoll::Result<Vec<_>>>()?;
        printer.row(&texts.iter().map(|text| text.as_deref()).collect::<Vec<_>>(), out)?;
        count += 1;
        screen.reach_row(count);
    }
    printer.finish(out)?;
    Ok(count)
}

fn is_number(type_name: &str) -> bool {
    ["int2", "int4", "int8", "float4", "float8", "numeric", "oid", "xid", "xid8"]
        .contains(&type_name)
}
