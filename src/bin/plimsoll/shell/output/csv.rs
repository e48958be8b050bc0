//! Rows as CSV under a header. As in COPY, NULL is nothing and the empty string is `""`.

use std::io::{self, Write};

use plimsoll::Column;

use super::Printer;

pub struct Csv {
    /// Until it is printed, which a statement that fails at once does not get to.
    header: Option<Vec<String>>,
}

impl Csv {
    pub fn new(columns: &[Column]) -> Self {
        Self { header: Some(columns.iter().map(|column| column.name().to_owned()).collect()) }
    }

    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let Some(names) = self.header.take() else { return Ok(()) };
        record(&names.iter().map(|name| Some(&**name)).collect::<Vec<_>>(), out)
    }
}

fn record(cells: &[Option<&str>], out: &mut dyn Write) -> io::Result<()> {
    for (index, cell) in cells.iter().enumerate() {
        out.write_all(if index > 0 { b"," } else { b"" })?;
        let Some(text) = *cell else { continue };
        let is_plain = !matches!(text, "" | "\\.")
            && text.trim().len() == text.len()
            && !text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'));
        if is_plain {
            out.write_all(text.as_bytes())?;
            continue;
        }
        for (index, part) in text.split('"').enumerate() {
            out.write_all(if index > 0 { b"\"\"" } else { b"\"" })?;
            out.write_all(part.as_bytes())?;
        }
        out.write_all(b"\"")?;
    }
    out.write_all(b"\n")
}

impl Printer for Csv {
    fn row(&mut self, cells: &[Option<&str>], out: &mut dyn Write) -> io::Result<()> {
        self.begin(out).and_then(|()| record(cells, out))
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.begin(out)
    }
}
