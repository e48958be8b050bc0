//! Cutting a stream of SQL into statements, holding only one at a time.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read};

use plimsoll_memory::KB;

use super::allowance::{Allowance, FREE};
use super::stop::{Result, Stop};

/// How an [`Input`] says that the user has given up on what they were typing.
pub const CANCELLED: ErrorKind = ErrorKind::ConnectionAborted;
/// The most of a line that is read at once.
const PIECE: usize = 16 * KB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// `COPY ... FROM STDIN`, whose data follows it in the script.
    CopyIn,
    CopyOut,
    /// A backslash, and the rest of its line.
    Meta,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub text: String,
    pub kind: Kind,
    /// Where it starts, counting from 1.
    pub line: usize,
}

/// What a semicolon may be hidden in.
#[derive(Default, PartialEq)]
enum Within {
    #[default]
    Code,
    /// Block comments nest.
    Comment {
        depth: usize,
    },
    Quotes {
        closer: String,
        has_escapes: bool,
    },
}

/// What the next line is for.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Statement,
    /// The rest of one. `inside` is the mark of what is still open, as in psql's prompt.
    More {
        so_far: &'a str,
        inside: char,
    },
    Data,
}

/// Lines, from something that may want to prompt for them.
pub trait Input: BufRead {
    fn expect(&mut self, _: Expected<'_>) {}
    /// The lines so far have made a statement or a command.
    fn accept(&mut self) {}
}

impl Input for &[u8] {}
impl Input for io::StdinLock<'_> {}
impl Input for io::BufReader<File> {}

pub struct Script<'a> {
    input: &'a mut dyn Input,
    allowance: Allowance,
    /// Empty once all of it has been scanned.
    line: String,
    scanned: usize,
    line_number: usize,
    scan: Scan,
}

/// The state of one statement's scan.
#[derive(Default)]
struct Scan {
    within: Within,
    parentheses: usize,
    is_copy: bool,
    /// The last word was `FROM` or `TO`.
    follows_direction: bool,
    /// `None` until the first token.
    item: Option<Item>,
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()
}

/// The `$tag$` that `text` starts with.
fn dollar_quote(text: &str) -> Option<&str> {
    let tag =
        text.strip_prefix('$').filter(|tag| !tag.starts_with(|c: char| c.is_ascii_digit()))?;
    let end = tag.find(|c| !is_word_character(c))?;
    tag[end..].starts_with('$').then(|| &text[..end + 2])
}

impl Scan {
    /// Takes the next token from `rest`, which is part of line `line`. Returns its length, and
    /// whether it ends the statement.
    fn step(&mut self, rest: &str, line: usize) -> (usize, bool) {
        let width = |text: &str| text.chars().next().map_or(0, char::len_utf8);
        let mut ends = false;
        let length = match &mut self.within {
            Within::Comment { depth } if rest.starts_with("/*") => {
                *depth += 1;
                2
            }
            Within::Comment { depth } if rest.starts_with("*/") => {
                *depth -= 1;
                if *depth == 0 {
                    self.within = Within::Code;
                }
                2
            }
            Within::Quotes { has_escapes: true, .. }
                if rest.starts_with('\\') || rest.starts_with("''") =>
            {
                1 + width(&rest[1..])
            }
            Within::Quotes { closer, .. } if rest.starts_with(&**closer) => {
                let length = closer.len();
                self.within = Within::Code;
                length
            }
            Within::Comment { .. } | Within::Quotes { .. } => width(rest),
            Within::Code if rest.starts_with("--") => rest.len(),
            Within::Code if rest.starts_with("/*") => {
                self.within = Within::Comment { depth: 1 };
                2
            }
            Within::Code if rest.starts_with(|c: char| c.is_ascii_whitespace()) => 1,
            Within::Code if rest.starts_with(';') && self.parentheses == 0 => {
                ends = self.item.is_some();
                1
            }
            Within::Code => self.token(rest, line),
        };
        if let Some(item) = &mut self.item {
            item.text.push_str(&rest[..length]);
        }
        (length, ends)
    }

    fn token(&mut self, rest: &str, line: usize) -> usize {
        let is_first = self.item.is_none();
        let item = self.item.get_or_insert(Item { text: String::new(), kind: Kind::Plain, line });
        let (opener, closer) = match rest.as_bytes() {
            [b'e' | b'E', b'\'', ..] => (2, "'"),
            [b'\'' | b'"', ..] => (1, &rest[..1]),
            _ => dollar_quote(rest).map_or((0, ""), |tag| (tag.len(), tag)),
        };
        if opener > 0 {
            let has_escapes = opener > closer.len();
            self.within = Within::Quotes { closer: closer.to_owned(), has_escapes };
            return opener;
        }
        if !rest.starts_with(is_word_character) {
            match rest.as_bytes()[0] {
                b'(' => self.parentheses += 1,
                b')' => self.parentheses = self.parentheses.saturating_sub(1),
                _ => {}
            }
            return 1;
        }
        let length = rest.find(|c| !is_word_character(c) && c != '$').unwrap_or(rest.len());
        let is = |keyword: &str| rest[..length].eq_ignore_ascii_case(keyword);
        self.is_copy |= is_first && is("copy");
        if self.is_copy && self.parentheses == 0 {
            if self.follows_direction && is("stdin") {
                item.kind = Kind::CopyIn;
            } else if self.follows_direction && is("stdout") {
                item.kind = Kind::CopyOut;
            }
            self.follows_direction = is("from") || is("to");
        }
        length
    }
}

impl<'a> Script<'a> {
    pub fn new(input: &'a mut dyn Input, allowance: Allowance) -> Self {
        let (line, scan) = (String::new(), Scan::default());
        Self { input, allowance, line, scanned: 0, line_number: 0, scan }
    }

    pub fn line_number(&self) -> usize {
        self.line_number
    }

    /// The statement that has been begun, which a backslash command may end or discard.
    pub fn take_unfinished(&mut self) -> Option<Item> {
        std::mem::take(&mut self.scan).item
    }

    pub fn discard_line(&mut self) {
        self.line.clear();
        self.line.shrink_to(FREE / 4);
        self.scanned = 0;
    }

    /// The memory for an item stays reserved until the next is asked for.
    pub fn next_item(&mut self) -> Result<Option<Item>> {
        if self.scan.item.is_none() && self.line.is_empty() {
            self.allowance.release();
        }
        loop {
            if self.line.is_empty()
                && !self.read_line().inspect_err(|_| self.scan = Scan::default())?
            {
                if matches!(self.scan.within, Within::Comment { .. }) && self.scan.item.is_none() {
                    return Err(Stop::Refused("unterminated /* comment".to_owned()));
                }
                return Ok(self.take_unfinished());
            }
            let (rest, line) = (&self.line[self.scanned..], self.line_number);
            let (length, item) = if rest.starts_with('\\') && self.scan.within == Within::Code {
                (
                    rest.len(),
                    Some(Item { text: rest.trim_end().to_owned(), kind: Kind::Meta, line }),
                )
            } else {
                let (length, ends) = self.scan.step(rest, line);
                (length, if ends { self.take_unfinished() } else { None })
            };
            self.scanned += length;
            if self.scanned == self.line.len()
                || item.is_some() && self.line[self.scanned..].trim_start().is_empty()
            {
                self.discard_line();
            }
            if item.is_some() {
                self.input.accept();
                return Ok(item);
            }
        }
    }

    /// Says whether there was one.
    fn read_line(&mut self) -> Result<bool> {
        let so_far = self.scan.item.as_ref().map_or("", |item| &item.text);
        self.input.expect(match &self.scan.within {
            Within::Code if so_far.is_empty() => Expected::Statement,
            Within::Code if self.scan.parentheses > 0 => Expected::More { so_far, inside: '(' },
            Within::Code => Expected::More { so_far, inside: '-' },
            Within::Comment { .. } => Expected::More { so_far, inside: '*' },
            Within::Quotes { closer, .. } => {
                Expected::More { so_far, inside: closer.as_bytes()[0].into() }
            }
        });
        self.line_number += 1;
        let mut line = std::mem::take(&mut self.line).into_bytes();
        loop {
            // The line is copied into the statement before it is let go.
            self.allowance.ensure(so_far.len() + 2 * (line.len() + PIECE))?;
            let read = read_piece(self.input, &mut line).map_err(|cause| match cause.kind() {
                CANCELLED => Stop::Cancelled,
                _ => Stop::Refused(format!("could not read the input: {cause}")),
            })?;
            if read < PIECE || line.ends_with(b"\n") {
                break;
            }
        }
        let has_line = !line.is_empty();
        self.line = String::from_utf8(line)
            .map_err(|_| Stop::Refused("the input is not valid UTF-8".to_owned()))?;
        if self.line_number == 1 && self.line.starts_with('\u{feff}') {
            self.line.replace_range(..3, " ");
        }
        Ok(has_line)
    }

    /// The lines that follow, up to one that is `\.` alone.
    pub fn copy_data(&mut self) -> CopyData<'_, 'a> {
        self.input.expect(Expected::Data);
        let piece = io::Cursor::default();
        CopyData { script: self, piece, has_begun: false, has_ended: false }
    }
}

/// Appends the rest of a line, or as much of it as a piece holds.
fn read_piece(input: &mut dyn Input, to: &mut Vec<u8>) -> io::Result<usize> {
    Read::take(input, PIECE as u64).read_until(b'\n', to)
}

pub struct CopyData<'s, 'a> {
    script: &'s mut Script<'a>,
    piece: io::Cursor<Vec<u8>>,
    pub has_begun: bool,
    has_ended: bool,
}

impl Read for CopyData<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.has_begun = true;
        if self.piece.fill_buf()?.is_empty() && !self.has_ended {
            self.piece.set_position(0);
            let piece = self.piece.get_mut();
            let starts_line = piece.last().is_none_or(|&last| last == b'\n');
            piece.clear();
            self.script.line_number += usize::from(starts_line);
            read_piece(self.script.input, piece).inspect_err(|_| self.has_ended = true)?;
            if piece.is_empty()
                || starts_line && matches!(&piece[..], b"\\." | b"\\.\n" | b"\\.\r\n")
            {
                piece.clear();
                self.has_ended = true;
            }
        }
        self.piece.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(sql: &str) -> Vec<String> {
        let mut input = sql.as_bytes();
        let mut script = Script::new(&mut input, Allowance::default());
        std::iter::from_fn(|| script.next_item().unwrap()).map(|item| item.text).collect()
    }

    #[test]
    fn a_hidden_semicolon_ends_nothing() {
        for statement in [
            "SELECT ';', 'it''s;', '\\';",
            "SELECT E'\\';', e'a''\\';';",
            "SELECT \"a;\nb\", é$b$;",
            "SELECT $$;$$, $x$ $$; $x$, $1;",
            "SELECT /* ; /* ; */ ; */ 1 -- ;\n;",
            "SELECT (1; 2);",
        ] {
            let script = format!("-- first;\n ; {statement} /* then; */ END");
            assert_eq!(texts(&script), [statement, "END"]);
        }
    }

    #[test]
    fn copy_data_is_not_sql() {
        let sql = "COPY t FROM stdin;\n1\t';\n\\.\n\nCOPY (SELECT stdin) TO STDOUT;\n\\q\n";
        let mut input = sql.as_bytes();
        let mut script = Script::new(&mut input, Allowance::default());
        assert_eq!(script.next_item().unwrap().unwrap().kind, Kind::CopyIn);
        assert_eq!(io::read_to_string(script.copy_data()).unwrap(), "1\t';\n");
        let copy_out = script.next_item().unwrap().unwrap();
        assert_eq!((copy_out.kind, copy_out.line), (Kind::CopyOut, 5));
        assert_eq!(script.next_item().unwrap().unwrap().kind, Kind::Meta);
        assert_eq!(script.next_item().unwrap(), None);
    }
}
