//! What the user can say about a file that does not say it itself.

use encoding_rs::{Encoding, UTF_8};

use super::date::Order;
use super::number::Mark;
use crate::shell::arguments::Words;
use crate::shell::stop::{Result, Stop};

pub const USAGE: &str = "\
usage: \\import FILE TABLE [OPTION=VALUE]...
Options are needed only where the file is ambiguous:
  columns=a,b,-,c     the table's column for each of the file's, or - to leave one out
  dates=dmy|mdy|ymd   the order in 01/02/2024 and 01/02/24
  decimal=point|comma which of the two is the decimal mark
  delimiter=C|tab     what separates values, if not a comma, semicolon, tab or bar
  encoding=NAME       such as windows-1252, if not UTF-8 or marked UTF-16
  footer=N            how many rows at the end are not data
  header=N|none       the line that has the columns' names
  null=TEXT           what stands for NULL, besides nothing";

#[derive(Clone, Copy, PartialEq)]
pub enum Header {
    Find,
    Line(u64),
    Absent,
}

pub struct Options {
    pub columns: Option<Vec<String>>,
    pub dates: Option<Order>,
    pub decimal: Option<Mark>,
    pub delimiter: Option<u8>,
    pub encoding: &'static Encoding,
    pub footer: Option<u64>,
    pub header: Header,
    pub null: Option<String>,
}

impl Options {
    pub fn parse(mut words: Words<'_>) -> Result<Self> {
        let mut options = Self {
            columns: None,
            dates: None,
            decimal: None,
            delimiter: None,
            encoding: UTF_8,
            footer: None,
            header: Header::Find,
            null: None,
        };
        while let Some(word) = words.word()? {
            let known = word.split_once('=').and_then(|(name, value)| options.set(name, value));
            known.ok_or_else(|| Stop::Refused(format!("invalid option {word}\n{USAGE}")))?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        match (name, value) {
            ("columns", _) => self.columns = Some(value.split(',').map(str::to_owned).collect()),
            ("dates", "dmy") => self.dates = Some(Order::Dmy),
            ("dates", "mdy") => self.dates = Some(Order::Mdy),
            ("dates", "ymd") => self.dates = Some(Order::Ymd),
            ("decimal", "point" | ".") => self.decimal = Some(Mark::Point),
            ("decimal", "comma" | ",") => self.decimal = Some(Mark::Comma),
            ("delimiter", "tab" | "\\t") => self.delimiter = Some(b'\t'),
            ("delimiter", _) if value.len() == 1 && value != "\"" => {
                self.delimiter = Some(value.as_bytes()[0]);
            }
            ("encoding", _) => {
                self.encoding = Encoding::for_label_no_replacement(value.as_bytes())?
            }
            ("footer", _) => self.footer = Some(value.parse().ok()?),
            ("header", "none") => self.header = Header::Absent,
            ("header", _) => {
                self.header = Header::Line(value.parse().ok().filter(|&line| line > 0)?)
            }
            ("null", _) => self.null = Some(value.to_owned()),
            _ => return None,
        }
        Some(())
    }
}
