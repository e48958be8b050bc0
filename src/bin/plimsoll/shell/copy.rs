//! COPY with the shell's input and output, and `\copy` with files.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::Path;

use super::arguments::Words;
use super::screen::Screen;
use super::script::Script;
use super::stop::{Result, Stop};
use super::{Origin, Shell, open};

/// A file that shows how much of it has been read.
struct Metered<'a> {
    file: File,
    read: u64,
    screen: &'a Screen,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        self.screen.reach_byte(self.read);
        Ok(count)
    }
}

/// A file that is not replaced until the statement has shown that it runs.
struct Export<'a> {
    path: &'a Path,
    file: Option<BufWriter<File>>,
    rows: u64,
    screen: &'a Screen,
}

impl Export<'_> {
    fn file(&mut self) -> io::Result<&mut BufWriter<File>> {
        let named = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("\"{}\": {cause}", self.path.display()))
        };
        match &mut self.file {
            Some(file) => Ok(file),
            absent => Ok(absent.insert(BufWriter::new(File::create(self.path).map_err(named)?))),
        }
    }
}

impl Write for Export<'_> {
    fn write(&mut self, row: &[u8]) -> io::Result<usize> {
        self.rows += 1;
        self.screen.reach_row(self.rows);
        self.file()?.write_all(row).map(|()| row.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file()?.flush()
    }
}

/// Splits a `\copy` around its `FROM` or `TO`, and says whether that is `FROM`.
fn split(text: &str) -> Option<(&str, bool, &str)> {
    let (mut depth, mut quote, mut word_start) = (0usize, None, 0);
    for (at, c) in text.char_indices() {
        if quote.is_none() && (c.is_alphanumeric() || matches!(c, '_' | '.' | '$')) {
            continue;
        }
        let is = |keyword: &str| text[word_start..at].eq_ignore_ascii_case(keyword);
        if depth == 0 && quote.is_none() && (is("from") || is("to")) {
            return Some((&text[..word_start], is("from"), &text[at..]));
        }
        word_start = at + c.len_utf8();
        match (c, quote) {
            (_, Some(closer)) if c == closer => quote = None,
            ('\'' | '"', None) => quote = Some(c),
            ('(', None) => depth += 1,
            (')', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

impl Shell {
    pub(super) fn copy(
        &mut self,
        text: &str,
        script: &mut Script<'_>,
        origin: Origin<'_>,
    ) -> Result {
        let usage = || {
            let form = "\\copy TABLE [(COLUMNS)] FROM|TO FILE [OPTIONS], or \\copy (QUERY) TO FILE [OPTIONS]";
            Stop::Refused(format!("usage: {form}"))
        };
        let (subject, is_from, rest) = split(text).ok_or_else(usage)?;
        let keyword = Words(rest).raw()?.ok_or_else(usage)?.to_ascii_lowercase();
        let mut words = Words(rest);
        let path = words.path()?.ok_or_else(usage)?;
        let direction = if is_from { "FROM STDIN" } else { "TO STDOUT" };
        let sql = format!("COPY{subject}{direction}{}", words.0);
        match (&*keyword, is_from) {
            ("program", _) => {
                Err(Stop::Refused("\\copy with a program is not supported".to_owned()))
            }
            ("stdin", true) => self.copy_inline(&sql, script, origin),
            ("pstdin", true) if matches!(origin, Origin::File(_)) && self.depth == 0 => {
                self.copy_inline(&sql, script, Origin::Command)
            }
            ("pstdin", true) if self.depth == 0 => self.copy_inline(&sql, script, origin),
            ("stdout" | "pstdout", false) => self.copy_to_stdout(&sql),
            ("stdin" | "pstdin" | "stdout" | "pstdout", _) => Err(usage()),
            _ => self.copy_file(&sql, is_from, &path),
        }
        .map_err(|stop| stop.pointing_into(&sql))
    }

    fn copy_file(&mut self, sql: &str, is_from: bool, path: &Path) -> Result {
        let (screen, session) = (self.screen.clone(), self.session.clone());
        let connection = &mut session.borrow_mut().connection;
        let rows = if is_from {
            let file = open(path)?;
            screen.begin_phase("Loading", file.metadata().map_or(0, |it| it.len()));
            connection.copy_in(sql, Metered { file, read: 0, screen: &screen })?
        } else {
            connection.copy_out(sql, Export { path, file: None, rows: 0, screen: &screen })?
        };
        self.remark(format_args!("COPY {rows}"))
    }

    /// Runs a `COPY ... FROM STDIN` on what follows it.
    pub(super) fn copy_inline(
        &mut self,
        sql: &str,
        script: &mut Script<'_>,
        origin: Origin<'_>,
    ) -> Result {
        if origin == Origin::Terminal || origin == Origin::Command && io::stdin().is_terminal() {
            // The wait is for somebody who is typing.
            self.screen.end_work();
        }
        let session = self.session.clone();
        let connection = &mut session.borrow_mut().connection;
        let rows = if origin == Origin::Command {
            connection.copy_in(sql, io::stdin().lock())?
        } else {
            let mut data = script.copy_data();
            let loaded = connection.copy_in(sql, &mut data);
            let goes_on =
                if origin == Origin::Terminal { data.has_begun } else { !self.stops_on_error };
            if loaded.is_err() && goes_on {
                // The rest of the data must not be taken for SQL.
                _ = io::copy(&mut data, &mut io::sink());
            }
            loaded?
        };
        self.remark(format_args!("COPY {rows}"))
    }

    pub(super) fn copy_to_stdout(&mut self, sql: &str) -> Result {
        self.session.borrow_mut().connection.copy_out(sql, &mut self.out)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_direction_is_outside_quotes_and_parentheses() {
        assert_eq!(split(" t(a)FROM'x'"), Some((" t(a)", true, "'x'")));
        let query = r#" (SELECT ')' FROM t) to out"#;
        assert_eq!(split(query), Some((" (SELECT ')' FROM t) ", false, " out")));
        assert_eq!(split(r#" s.to "from" into x"#), None);
    }
}
