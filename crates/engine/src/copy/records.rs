//! Finding where each record of COPY's input ends, however the input is cut into chunks.

use memchr::{memchr, memchr2, memchr3};
use plimsoll_base::{Error, Result, SqlState};

use super::options::{Dialect, Layout};

pub(super) const BINARY_SIGNATURE: &[u8; 11] = b"PGCOPY\n\xff\r\n\0";

pub(super) fn malformed(message: impl Into<String>) -> Error {
    Error::new(SqlState::BAD_COPY_FILE_FORMAT, message)
}

/// Every line ends as the first did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Newline,
    Return,
    Both,
}

/// What the input starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Found {
    /// A record of `len` bytes. The next begins at `next`.
    Record { len: usize, next: usize },
    /// This many bytes that hold no record.
    Preamble(usize),
    /// The marker after which nothing is read.
    End,
    /// Call again when more has come, with the same start.
    Incomplete,
}

pub(super) struct Records {
    layout: Layout,
    quote: u8,
    escape: u8,
    columns: usize,
    ending: Option<Ending>,
    seen_signature: bool,
    /// How far an incomplete record has been read, so that a long one is read once.
    resume: usize,
    quoted: bool,
    /// The line being read, from 1.
    pub line: u64,
}

impl Records {
    pub fn new(dialect: &Dialect, columns: usize) -> Self {
        Self {
            layout: dialect.layout,
            quote: dialect.quote,
            escape: dialect.escape,
            columns,
            ending: None,
            seen_signature: false,
            resume: 0,
            quoted: false,
            line: 1,
        }
    }

    /// Whether the input has come to its lines. A binary file has a header before them.
    pub fn has_begun(&self) -> bool {
        self.layout != Layout::Binary || self.seen_signature
    }

    /// `last` says that no more input will come. The caller counts the line of each record.
    #[inline]
    pub fn find(&mut self, input: &[u8], last: bool) -> Result<Found> {
        let found = match self.layout {
            Layout::Text => self.text(input, last)?,
            Layout::Csv => self.csv(input, last)?,
            Layout::Binary => return self.binary(input, last),
        };
        Ok(match found {
            Found::Incomplete if !last => return Ok(found),
            Found::Incomplete if input.is_empty() => Found::End,
            Found::Incomplete => Found::Record { len: input.len(), next: input.len() },
            found => found,
        })
        .inspect(|_| (self.resume, self.quoted) = (0, false))
    }

    fn text(&mut self, input: &[u8], last: bool) -> Result<Found> {
        while let Some(offset) = memchr3(b'\n', b'\r', b'\\', &input[self.resume..]) {
            self.resume += offset;
            match input[self.resume..] {
                [b'\\'] if !last => return Ok(Found::Incomplete),
                [b'\\', b'.', ref rest @ ..] => return self.end_marker(rest, last),
                [b'\\', ..] => self.resume = input.len().min(self.resume + 2),
                _ => return self.line_end(input, last),
            }
        }
        self.resume = input.len();
        Ok(Found::Incomplete)
    }

    /// Judges a `\.` by the `rest` of the input.
    fn end_marker(&self, rest: &[u8], last: bool) -> Result<Found> {
        let is_ours = match (rest, self.ending) {
            ([], _) | ([b'\r'], Some(Ending::Both)) if !last => return Ok(Found::Incomplete),
            ([b'\n' | b'\r', ..], None) | ([b'\r', b'\n', ..], Some(Ending::Both)) => Some(true),
            ([b'\n', ..], ending) => Some(ending == Some(Ending::Newline)),
            ([b'\r', b'\r', ..], Some(Ending::Both)) => Some(false),
            ([b'\r', ..], Some(ending)) if ending != Ending::Both => Some(ending == Ending::Return),
            _ => None,
        };
        Err(malformed(match is_ours {
            Some(true) if self.resume == 0 => return Ok(Found::End),
            Some(false) => "end-of-copy marker does not match previous newline style",
            _ => "end-of-copy marker is not alone on its line",
        }))
    }

    fn csv(&mut self, input: &[u8], last: bool) -> Result<Found> {
        loop {
            let rest = &input[self.resume..];
            let offset = match self.quoted {
                true => memchr2(self.quote, self.escape, rest),
                false => memchr3(self.quote, b'\n', b'\r', rest),
            };
            if self.quoted {
                self.count_lines(&rest[..offset.unwrap_or(rest.len())]);
            }
            let Some(offset) = offset else { break };
            self.resume += offset;
            match rest[offset..] {
                [byte, ..] if byte == self.quote => self.quoted = !self.quoted,
                _ if !self.quoted => return self.line_end(input, last),
                [_] if !last => return Ok(Found::Incomplete),
                [_, next, ..] if next == self.quote || next == self.escape => self.resume += 1,
                _ => {}
            }
            self.resume += 1;
        }
        self.resume = input.len();
        Ok(Found::Incomplete)
    }

    /// As in PostgreSQL, breaks inside quotes count only once the file's kind of ending is known.
    fn count_lines(&mut self, mut quoted: &[u8]) {
        let ending = if self.ending == Some(Ending::Newline) { b'\n' } else { b'\r' };
        while let Some(at) = memchr(ending, quoted) {
            self.line += 1;
            quoted = &quoted[at + 1..];
        }
    }

    /// Ends the record at the newline or carriage return that `resume` points to.
    fn line_end(&mut self, input: &[u8], last: bool) -> Result<Found> {
        let len = self.resume;
        let ending = match (&input[len..], self.ending) {
            ([b'\n', ..], _) => Ending::Newline,
            (_, Some(Ending::Return | Ending::Newline)) => Ending::Return,
            ([_], _) if !last => return Ok(Found::Incomplete),
            ([_, b'\n', ..], _) => Ending::Both,
            _ => Ending::Return,
        };
        if *self.ending.get_or_insert(ending) == ending {
            return Ok(Found::Record { len, next: len + 1 + usize::from(ending == Ending::Both) });
        }
        let (name, letter) = match ending {
            Ending::Newline => ("newline", 'n'),
            _ => ("carriage return", 'r'),
        };
        Err(match self.layout {
            Layout::Csv => malformed(format!("unquoted {name} found in data"))
                .hint(format!("Use quoted CSV field to represent {name}.")),
            _ => malformed(format!("literal {name} found in data"))
                .hint(format!("Use \"\\{letter}\" to represent {name}.")),
        })
    }

    fn binary(&mut self, input: &[u8], last: bool) -> Result<Found> {
        let int = |at: usize| input.get(at..)?.first_chunk().map(|b| i32::from_be_bytes(*b));
        let short = |message: &str| match last {
            true => Err(malformed(message)),
            false => Ok(Found::Incomplete),
        };
        if !self.seen_signature {
            let start = BINARY_SIGNATURE.len();
            if !input.starts_with(BINARY_SIGNATURE) && input.len() >= start {
                return Err(malformed("COPY file signature not recognized"));
            }
            let Some(flags) = int(start) else {
                return short(match input.len() < start {
                    true => "COPY file signature not recognized",
                    false => "invalid COPY file header (missing flags)",
                });
            };
            match flags >> 16 {
                0 => {}
                odd if odd & 1 == 1 => {
                    return Err(malformed("invalid COPY file header (WITH OIDS)"));
                }
                _ => return Err(malformed("unrecognized critical flags in COPY file header")),
            }
            let Some(extension) = int(start + 4) else {
                return short("invalid COPY file header (missing length)");
            };
            if extension < 0 {
                return Err(malformed("invalid COPY file header (missing length)"));
            }
            let len = start + 8 + extension as usize;
            self.seen_signature = input.len() >= len;
            return match self.seen_signature {
                true => Ok(Found::Preamble(len)),
                false => short("invalid COPY file header (wrong length)"),
            };
        }
        let count = match input.first_chunk().map(|bytes| i16::from_be_bytes(*bytes)) {
            None if last => return Ok(Found::End),
            None => return Ok(Found::Incomplete),
            Some(-1) if input.len() > 2 => {
                return Err(malformed("received copy data after EOF marker"));
            }
            Some(-1) => return Ok(if last { Found::End } else { Found::Incomplete }),
            Some(count) => count,
        };
        if usize::try_from(count) != Ok(self.columns) {
            return Err(malformed(format!(
                "row field count is {count}, expected {}",
                self.columns
            )));
        }
        // The reader of the fields reports one that is cut short or has no size, since it names it.
        let mut len = 2;
        for _ in 0..count {
            match int(len) {
                Some(size @ -1..) => len += 4 + size.max(0) as usize,
                None if !last => return Ok(Found::Incomplete),
                _ => return Ok(Found::Record { len: input.len(), next: input.len() }),
            }
        }
        if len > input.len() && !last {
            return Ok(Found::Incomplete);
        }
        len = len.min(input.len());
        Ok(Found::Record { len, next: len })
    }
}
