//! A file's rows and their cells, whatever its encoding and line ends.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Decoder, DecoderResult, Encoding};
use plimsoll_memory::KB;

use crate::shell::allowance::Allowance;
use crate::shell::screen::Screen;
use crate::shell::stop::{Result, Stop};

const CHUNK: usize = 16 * KB;

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub is_quoted: bool,
}

#[derive(Default)]
pub struct Record {
    /// Where it starts, counting from 1.
    pub line: u64,
    /// What is wrong with its quotes. That is no matter in a title.
    pub flaw: Option<&'static str>,
    text: String,
    /// Where each cell ends, and whether it was quoted.
    ends: Vec<(usize, bool)>,
}

impl Record {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Beyond the last, cells are empty.
    pub fn cell(&self, index: usize) -> Cell<'_> {
        let Some(&(end, is_quoted)) = self.ends.get(index) else {
            return Cell { text: "", is_quoted: false };
        };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
        Cell { text: &self.text[start..end], is_quoted }
    }

    /// The text of each cell, without the spaces around it.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.cell(index).text.trim())
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty() && self.flaw.is_none()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Nothing but spaces yet, so a quote would open the cell.
    Start,
    Plain,
    Quoted,
    /// After a quote that closes the cell, unless another follows at once.
    Quote,
    Closed,
}

pub struct Records<'a> {
    file: File,
    size: u64,
    read: u64,
    decoder: Decoder,
    /// What ended the decoding, once the text before it is all there is.
    ending: Option<DecoderResult>,
    text: String,
    at: usize,
    follows_return: bool,
    delimiter: Option<u8>,
    line: u64,
    record: Record,
    /// A row that is longer is taken for the end of the file.
    pub max_bytes: usize,
    allowance: Allowance,
    screen: &'a Screen,
}

fn unreadable(cause: std::io::Error) -> Stop {
    Stop::Refused(cause.to_string())
}

impl<'a> Records<'a> {
    /// A byte-order mark overrules `encoding`.
    pub fn open(
        path: &Path,
        encoding: &'static Encoding,
        delimiter: Option<u8>,
        allowance: Allowance,
        screen: &'a Screen,
    ) -> Result<Self> {
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            let hint = "It is read twice, so save a pipe's data to a file first.";
            return Err(Stop::hinted("it is not a regular file", hint));
        }
        Ok(Self {
            file: File::open(path).map_err(unreadable)?,
            size: metadata.len(),
            read: 0,
            decoder: encoding.new_decoder(),
            ending: None,
            text: String::with_capacity(4 * CHUNK),
            at: 0,
            follows_return: false,
            delimiter,
            line: 1,
            record: Record::default(),
            max_bytes: usize::MAX,
            allowance,
            screen,
        })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Decodes the next chunk, and says whether there was one.
    fn refill(&mut self) -> Result<bool> {
        self.screen.check()?;
        match self.ending {
            None => {}
            Some(DecoderResult::InputEmpty) => return Ok(false),
            Some(_) => {
                return Err(Stop::hinted(
                    format_args!(
                        "line {} is not {} text",
                        self.line,
                        self.decoder.encoding().name()
                    ),
                    "Save it as \"CSV UTF-8\", or name its encoding, as in encoding=windows-1252.",
                ));
            }
        }
        let mut bytes = [0; CHUNK];
        let count = self.file.read(&mut bytes).map_err(unreadable)?;
        self.read += count as u64;
        self.screen.reach_byte(self.read);
        self.text.clear();
        self.at = 0;
        // No encoding's byte comes to more than three of UTF-8, so the text always has room.
        let (result, _) = self.decoder.decode_to_string_without_replacement(
            &bytes[..count],
            &mut self.text,
            count == 0,
        );
        self.ending = Some(result).filter(|it| count == 0 || *it != DecoderResult::InputEmpty);
        Ok(true)
    }

    /// Makes room for the row so far. The next chunk's worth is in the shell's fixed share.
    fn make_room(&mut self, bytes: usize, state: State) -> Result {
        let held = bytes + size_of_val(&self.record.ends[..]);
        self.allowance.ensure(held).map_err(|error| {
            let message = format!("the row at line {} is too long: {error}", self.record.line);
            match state {
                State::Quoted => Stop::hinted(message, "A quote in it may never be closed."),
                _ => Stop::Refused(message),
            }
        })
    }

    pub fn next(&mut self) -> Result<Option<&Record>> {
        let mut text = std::mem::take(&mut self.record.text).into_bytes();
        text.clear();
        self.record.ends.clear();
        (self.record.line, self.record.flaw) = (self.line, None);
        let (mut state, mut cell_start) = (State::Start, 0);
        loop {
            let Some(&byte) = self.text.as_bytes().get(self.at) else {
                if text.len() + self.record.ends.len() > self.max_bytes {
                    return Ok(None);
                }
                self.make_room(text.len(), state)?;
                if self.refill()? {
                    continue;
                }
                match state {
                    State::Start if self.record.ends.is_empty() => return Ok(None),
                    State::Quoted => self.record.flaw = Some("a quote that is never closed"),
                    _ => {}
                }
                break;
            };
            self.at += 1;
            if std::mem::replace(&mut self.follows_return, byte == b'\r') && byte == b'\n' {
                continue;
            }
            let ends_line = matches!(byte, b'\n' | b'\r');
            self.line += u64::from(ends_line);
            state = match (state, byte) {
                (State::Quoted, b'"') => State::Quote,
                (State::Quoted, _) | (State::Quote, b'"') => {
                    text.push(if ends_line { b'\n' } else { byte });
                    State::Quoted
                }
                _ if ends_line => break,
                _ if Some(byte) == self.delimiter => {
                    self.record
                        .ends
                        .push((text.len(), matches!(state, State::Quote | State::Closed)));
                    cell_start = text.len();
                    State::Start
                }
                (State::Start, b'"') => {
                    text.truncate(cell_start);
                    State::Quoted
                }
                (State::Quote | State::Closed, b' ' | b'\t') => State::Closed,
                _ => {
                    if matches!(state, State::Quote | State::Closed) {
                        self.record.flaw = Some("text after a closing quote");
                    }
                    text.push(byte);
                    if state == State::Start && byte == b' ' { state } else { State::Plain }
                }
            };
        }
        self.record.ends.push((text.len(), matches!(state, State::Quote | State::Closed)));
        self.record.text = String::from_utf8(text).expect("only ASCII was taken out of UTF-8");
        Ok(Some(&self.record))
    }
}
