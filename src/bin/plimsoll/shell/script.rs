//! Cutting a stream of SQL into statements, holding only one at a time.

use std::io::{self, BufRead, Read};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// `COPY ... FROM STDIN`, whose data follows it in the script.
    CopyIn,
    CopyOut,
    /// A line that starts with a backslash.
    Meta,
}

#[derive(Debug, PartialEq)]
pub struct Item {
    pub text: String,
    pub kind: Kind,
    /// Where it starts, counting from 1.
    pub line: usize,
}

/// What a semicolon may be hidden in.
enum Within {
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

pub struct Script<R> {
    input: R,
    prompts: bool,
    line: String,
    /// How much of `line` has been scanned.
    scanned: usize,
    line_number: usize,
}

/// The state of one statement's scan.
struct Scan {
    within: Within,
    parentheses: usize,
    is_copy: bool,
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
            Within::Code if rest.starts_with('\\') && self.item.is_none() => {
                self.item = Some(Item { text: rest.trim_end().to_owned(), kind: Kind::Meta, line });
                return (rest.len(), true);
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
        if self.is_copy && self.parentheses == 0 && is("stdin") {
            item.kind = Kind::CopyIn;
        } else if self.is_copy && self.parentheses == 0 && is("stdout") {
            item.kind = Kind::CopyOut;
        }
        length
    }
}

impl<R: BufRead> Script<R> {
    pub fn new(input: R, prompts: bool) -> Self {
        Self { input, prompts, line: String::new(), scanned: 0, line_number: 0 }
    }

    pub fn next_item(&mut self) -> io::Result<Option<Item>> {
        let mut scan = Scan { within: Within::Code, parentheses: 0, is_copy: false, item: None };
        loop {
            if self.scanned == self.line.len() {
                if self.prompts {
                    eprint!("{}", if scan.item.is_none() { "plimsoll=> " } else { "plimsoll-> " });
                }
                self.line.clear();
                self.scanned = 0;
                self.line_number += 1;
                if self.input.read_line(&mut self.line)? == 0 {
                    return Ok(scan.item);
                }
            }
            let (length, ends) = scan.step(&self.line[self.scanned..], self.line_number);
            self.scanned += length;
            if ends {
                return Ok(scan.item);
            }
        }
    }

    /// The lines that follow, up to one that is `\.` alone.
    pub fn copy_data(&mut self) -> impl Read {
        CopyData { script: self, line: io::Cursor::default(), has_ended: false }
    }
}

struct CopyData<'a, R> {
    script: &'a mut Script<R>,
    line: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<R: BufRead> Read for CopyData<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() && !self.has_ended {
            self.line.set_position(0);
            let line = self.line.get_mut();
            line.clear();
            self.script.line_number += 1;
            self.script.input.read_until(b'\n', line)?;
            if matches!(&line[..], b"" | b"\\." | b"\\.\n" | b"\\.\r\n") {
                line.clear();
                self.has_ended = true;
            }
        }
        self.line.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(sql: &str) -> Vec<String> {
        let mut script = Script::new(sql.as_bytes(), false);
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
        let mut script = Script::new(sql.as_bytes(), false);
        assert_eq!(script.next_item().unwrap().unwrap().kind, Kind::CopyIn);
        assert_eq!(io::read_to_string(script.copy_data()).unwrap(), "1\t';\n");
        let copy_out = script.next_item().unwrap().unwrap();
        assert_eq!((copy_out.kind, copy_out.line), (Kind::CopyOut, 5));
        assert_eq!(script.next_item().unwrap().unwrap().kind, Kind::Meta);
        assert_eq!(script.next_item().unwrap(), None);
    }
}
