//! COPY TO STDOUT: a query's rows become records, one for each request.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_catalog::Table;
use plimsoll_memory::Buffer;
use plimsoll_types::{Encoding, output, send};

use super::fields::{write_csv, write_text};
use super::options::{CopyOptions, Dialect, Header, Layout};
use super::records::BINARY_SIGNATURE;
use crate::cursor::Cursor;
use crate::plans::Runnable;
use crate::{Backend, Column, CopyShape, Tag};

pub(crate) struct CopyOut {
    rows: Cursor,
    columns: Arc<[Column]>,
    dialect: Dialect,
    encoding: Option<Encoding>,
    force_quote: Vec<bool>,
    started: bool,
    ended: bool,
    count: u64,
    value: Buffer,
    pub record: Buffer,
}

impl CopyOut {
    pub(super) fn start(
        backend: &Backend,
        mut query: Box<Runnable>,
        table: Option<&Table>,
        options: CopyOptions<'_>,
    ) -> Result<Self> {
        let names: Vec<&str> = query.columns().iter().map(|column| &*column.name).collect();
        let force_quote = options.forced("force_quote", &names, table)?;
        query.start(backend)?;
        Ok(Self {
            columns: query.result().cloned().unwrap_or_default(),
            rows: Cursor::over(query, 0, None, false),
            dialect: options.dialect,
            encoding: options.encoding,
            force_quote,
            started: false,
            ended: false,
            count: 0,
            value: Buffer::new(&backend.account),
            record: Buffer::new(&backend.account),
        })
    }

    pub fn shape(&self) -> CopyShape {
        CopyShape { format: self.dialect.format(), columns: self.force_quote.len() }
    }

    /// Puts the next record in `record`, if there is one.
    pub fn advance(&mut self, backend: &Backend) -> Result<bool> {
        self.record.clear();
        let binary = self.dialect.layout == Layout::Binary;
        if !std::mem::replace(&mut self.started, true) {
            if binary {
                // No flags, and no extension. Clients expect the first row in the same message.
                self.record.extend_from_slice(BINARY_SIGNATURE)?;
                self.record.extend_from_slice(&[0; 8])?;
            } else if self.dialect.header == Header::Present {
                return self.write_line(backend, true).map(|()| true);
            }
        }
        if self.ended {
            return Ok(false);
        }
        self.ended = !self.rows.next_row(backend)?;
        self.count += u64::from(!self.ended);
        match (self.ended, binary) {
            (true, false) => return Ok(false),
            (true, true) => self.record.extend_from_slice(&(-1i16).to_be_bytes())?,
            (false, true) => self.write_binary(backend)?,
            (false, false) => self.write_line(backend, false)?,
        }
        Ok(true)
    }

    fn write_line(&mut self, backend: &Backend, header: bool) -> Result<()> {
        let (columns, dialect, out) = (&self.columns, &self.dialect, &mut self.record);
        for (index, column) in columns.iter().enumerate() {
            if index > 0 {
                out.push(dialect.delimiter)?;
            }
            let text = if header {
                column.name.as_bytes()
            } else if let Some(value) = self.rows.values().and_then(|row| row.get(index).non_null())
            {
                self.value.clear();
                output(backend, column.ty, value, &mut self.value)?;
                &self.value
            } else {
                out.extend_from_slice(dialect.null.as_bytes())?;
                continue;
            };
            if dialect.layout == Layout::Csv {
                // Alone on its line, this would look like the end of the data.
                let is_marker = columns.len() == 1 && text == b"\\.";
                write_csv(text, dialect, is_marker || (self.force_quote[index] && !header), out)?;
            } else {
                write_text(text, dialect.delimiter, out)?;
            }
        }
        if let Some(encoding) = &self.encoding {
            let len = encoding.encode(out)?;
            out.truncate(len);
        }
        out.push(b'\n')
    }

    fn write_binary(&mut self, backend: &Backend) -> Result<()> {
        let (columns, out) = (&self.columns, &mut self.record);
        out.extend_from_slice(&(columns.len() as i16).to_be_bytes())?;
        for (index, column) in columns.iter().enumerate() {
            out.extend_from_slice(&(-1i32).to_be_bytes())?;
            if let Some(value) = self.rows.values().and_then(|row| row.get(index).non_null()) {
                let start = out.len();
                send(backend, column.ty, value, out)?;
                let size = (out.len() - start) as i32;
                out[start - 4..start].copy_from_slice(&size.to_be_bytes());
            }
        }
        Ok(())
    }

    pub fn park(&mut self, backend: &Backend) -> Result<()> {
        let is_heavy = self.rows.query().is_some_and(|query| query.holds_grants(&backend.account));
        if is_heavy { self.rows.read_ahead(backend) } else { Ok(()) }
    }

    pub fn finish(mut self, backend: &Backend) -> Result<Tag> {
        Ok(Tag::counted("COPY", self.count + self.rows.complete_change(backend)?))
    }
}
