//! The backslash commands.

use std::io::Write;
use std::path::Path;

use clap::ValueEnum;

use super::arguments::Words;
use super::output::{Caption, Expansion, Format};
use super::script::Script;
use super::stop::{Result, Stop};
use super::{Origin, Session, Shell};

/// Each command as it is typed, and what it does. Completion takes their names from here.
pub const HELP: &[(&str, &str)] = &[
    ("\\d [NAME]", "list tables, views and sequences, or describe one; \\d+ says more"),
    ("\\dt [PATTERN]", "list tables; a pattern may have * and ?, and + adds sizes"),
    ("\\di [PATTERN]", "list indexes"),
    ("\\dv [PATTERN]", "list views"),
    ("\\dm [PATTERN]", "list materialized views"),
    ("\\ds [PATTERN]", "list sequences"),
    ("\\dn [PATTERN]", "list schemas"),
    ("\\dT [PATTERN]", "list types"),
    ("\\du [PATTERN]", "list roles"),
    ("\\l [PATTERN]", "list databases"),
    ("\\connect NAME", "connect to another database; also \\c"),
    ("\\memory", "show what holds the memory"),
    (
        "\\import FILE TABLE [OPTION=VALUE]...",
        "load a CSV file as people save it; \\import alone lists the options",
    ),
    ("\\copy ...", "run COPY with a file, as in \\copy cargo TO 'cargo.csv' CSV HEADER"),
    ("\\i FILE", "run the SQL in a file"),
    ("\\ir FILE", "the same, from the directory of the running script"),
    ("\\pset format aligned|csv|json", "choose how results are printed"),
    ("\\pset null TEXT", "choose how aligned results show NULL"),
    ("\\x [on|off|auto]", "print each column on a line of its own"),
    ("\\timing [on|off]", "print how long each statement takes"),
    ("\\g", "run the statement so far, or else the last one again"),
    ("\\gx", "the same, as under \\x"),
    ("\\r", "discard the statement so far; so does Ctrl-C"),
    ("\\echo [TEXT]", "print text"),
    ("\\set ON_ERROR_STOP on|off", "choose whether a script stops at an error"),
    ("\\?", "show this list"),
    ("\\q", "quit; so does Ctrl-D"),
];

const MEMORY: &str =
    "SELECT consumer, pg_size_pretty(bytes) AS now, pg_size_pretty(peak_bytes) AS peak,
    pg_size_pretty(spilled_bytes) AS spilled FROM pg_catalog.plimsoll_memory";

fn usage(name: &str) -> Stop {
    let forms = HELP.iter().map(|(form, _)| *form);
    let forms: Vec<_> = forms.filter(|form| form.split(' ').next() == Some(name)).collect();
    Stop::Refused(format!("usage: {}", forms.join(" or ")))
}

fn truth(word: &str) -> Option<bool> {
    plimsoll_types::parse_bool(word)
}

fn on_or_off(is_on: bool) -> &'static str {
    if is_on { "on" } else { "off" }
}

impl Shell {
    pub(super) fn command(
        &mut self,
        text: &str,
        script: &mut Script<'_>,
        origin: Origin<'_>,
    ) -> Result {
        // A semicolon comes by habit.
        let bare = text.trim_end_matches(';');
        let (name, rest) = bare.split_at(bare.find(char::is_whitespace).unwrap_or(bare.len()));
        let words = &mut Words(rest);
        if self.restriction.is_some() && name != "\\unrestrict" {
            let message = "backslash commands are restricted; only \\unrestrict is allowed";
            return Err(Stop::Refused(message.to_owned()));
        }
        match name {
            "\\q" | "\\quit" => Err(Stop::Quit),
            "\\?" | "\\h" | "\\help" => self.help(),
            "\\g" | "\\gx" => words.end().and_then(|()| self.go(name == "\\gx", script, origin)),
            "\\r" | "\\reset" => words.end().map(|()| drop(script.take_unfinished())),
            "\\echo" => {
                let mut words = Words(&text[name.len()..]);
                let all: Result<Vec<_>> = std::iter::from_fn(|| words.word().transpose()).collect();
                Ok(writeln!(self.out, "{}", all?.join(" "))?)
            }
            "\\i" | "\\include" | "\\ir" | "\\include_relative" => {
                let path = words.path()?.ok_or_else(|| usage("\\i"))?;
                words.end()?;
                let base = match origin {
                    Origin::File(running) if matches!(name, "\\ir" | "\\include_relative") => {
                        running.parent()
                    }
                    _ => None,
                };
                self.include(&base.unwrap_or(Path::new("")).join(path))
            }
            "\\copy" => self.timed(|shell| shell.copy(rest, script, origin)),
            // A semicolon at the end may be the delimiter.
            "\\import" if bare.ends_with("delimiter=") => {
                self.timed(|shell| shell.import(Words(&text[name.len()..])))
            }
            "\\import" => self.timed(|shell| shell.import(Words(rest))),
            "\\memory" => words.end().and_then(|()| self.memory()),
            "\\c" | "\\connect" => self.connect(words),
            "\\x" | "\\timing" | "\\pset" | "\\set" => self.set(name, words),
            // A dump has these around its text, so that its data cannot pass for a command.
            "\\restrict" | "\\unrestrict" => match (words.word()?, &self.restriction) {
                (key @ Some(_), None) if name == "\\restrict" => {
                    self.restriction = key;
                    Ok(())
                }
                (key @ Some(_), held) if key == *held => {
                    self.restriction = None;
                    Ok(())
                }
                _ => Err(Stop::Refused(format!("{name}: wrong key"))),
            },
            _ => self.describe(name, words).unwrap_or_else(|| {
                Err(Stop::hinted(format_args!("invalid command {name}"), "\\? lists the commands."))
            }),
        }
    }

    fn help(&mut self) -> Result {
        const WIDTH: usize = 18;
        for (form, meaning) in HELP {
            let gap = if form.len() < WIDTH { String::new() } else { format!("\n{:WIDTH$}", "") };
            writeln!(self.out, "{form:WIDTH$}{gap}{meaning}")?;
        }
        Ok(())
    }

    fn go(&mut self, expands: bool, script: &mut Script<'_>, origin: Origin<'_>) -> Result {
        let item = script.take_unfinished().or_else(|| self.previous.take());
        let item = item.ok_or_else(|| Stop::Refused("there is no statement to run".to_owned()))?;
        let usual = self.style.expansion;
        self.style.expansion = if expands { Expansion::On } else { usual };
        let outcome = self.statement(item, script, origin);
        self.style.expansion = usual;
        outcome
    }

    fn memory(&mut self) -> Result {
        // A session of its own works even if this one's transaction has failed.
        let mut connection = self.database.connect()?;
        let limit: String = connection.query_one("SHOW memory_limit", &[], |row| row.get(0))?;
        let title = format!("Memory limit: {limit}");
        let caption = Caption { title: Some(&title), is_followed: true };
        let mut rows = connection.query(MEMORY, &[])?;
        super::output::print(&mut rows, &self.style, caption, &mut self.out, &self.screen)?;
        self.end_footers()
    }

    fn connect(&mut self, words: &mut Words<'_>) -> Result {
        let name = words.word()?.unwrap_or_else(|| self.session.borrow().database.clone());
        words.end()?;
        if self.session.borrow().connection.is_in_transaction() {
            return Err(Stop::hinted("a transaction is open", "COMMIT or ROLLBACK first."));
        }
        // It is the new session that an error here is fatal to.
        let session = Session::open(&self.database, &name, &self.screen);
        *self.session.borrow_mut() =
            session.map_err(|error| Stop::Refused(format!("{error:#}")))?;
        self.remark(format_args!("You are now connected to database \"{name}\"."))
    }

    fn set(&mut self, name: &str, words: &mut Words<'_>) -> Result {
        let (first, second) = (words.word()?, words.word()?);
        words.end()?;
        let wrong = || usage(name);
        let told = match (name, first.as_deref(), second.as_deref()) {
            ("\\x", Some("auto"), None) => {
                self.style.expansion = Expansion::Auto;
                "Expanded display is used automatically.".to_owned()
            }
            ("\\x", word, None) => {
                let toggled = self.style.expansion == Expansion::Off;
                let is_on = word.map_or(Some(toggled), truth).ok_or_else(wrong)?;
                self.style.expansion = if is_on { Expansion::On } else { Expansion::Off };
                format!("Expanded display is {}.", on_or_off(is_on))
            }
            ("\\timing", word, None) => {
                self.is_timing = word.map_or(Some(!self.is_timing), truth).ok_or_else(wrong)?;
                format!("Timing is {}.", on_or_off(self.is_timing))
            }
            ("\\pset", Some("format"), Some(format)) => {
                self.style.format = Format::from_str(format, true).map_err(|_| wrong())?;
                format!("Output format is {format}.")
            }
            ("\\pset", Some("null"), Some(text)) => {
                self.style.null = text.to_owned();
                format!("Null display is \"{text}\".")
            }
            ("\\set", Some("ON_ERROR_STOP"), word) => {
                self.stops_on_error = word.map_or(Some(true), truth).ok_or_else(wrong)?;
                return Ok(());
            }
            _ => return Err(wrong()),
        };
        if self.screen.is_interactive() { self.remark(told) } else { Ok(()) }
    }
}
