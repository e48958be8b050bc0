//! The options of COPY, checked against each other.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::Table;
use plimsoll_syntax::ast::{NamedOption, OptionValue};
use plimsoll_types::Encoding;

use super::{no_column, repeated_column};
use crate::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Header {
    Absent,
    Present,
    Match,
}

/// How values are written down.
#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub layout: Layout,
    pub delimiter: u8,
    pub quote: u8,
    pub escape: u8,
    pub null: Box<str>,
    /// What stands for a column's default.
    pub default: Option<Box<str>>,
    pub header: Header,
}

impl Dialect {
    pub fn format(&self) -> Format {
        if self.layout == Layout::Binary { Format::Binary } else { Format::Text }
    }

    /// Refuses a marker for defaults that could be read as something else.
    fn checked(self) -> Result<Self> {
        let Some(default) = &self.default else { return Ok(self) };
        Err(refused(if default.contains(char::from(self.delimiter)) {
            "COPY delimiter character must not appear in the DEFAULT specification"
        } else if self.layout == Layout::Csv && default.contains(char::from(self.quote)) {
            "CSV quote character must not appear in the DEFAULT specification"
        } else if *default == self.null {
            "NULL specification and DEFAULT specification cannot be the same"
        } else {
            return Ok(self);
        }))
    }
}

/// `ON_ERROR ignore`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    pub limit: Option<u64>,
    pub verbosity: Verbosity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verbosity {
    Silent,
    Default,
    Verbose,
}

pub(super) struct CopyOptions<'a> {
    given: &'a [NamedOption<'a>],
    pub dialect: Dialect,
    pub freeze: bool,
    /// Of the data, unless that needs no conversion.
    pub encoding: Option<Encoding>,
    pub tolerance: Option<Tolerance>,
}

/// In the order in which their misuse is reported.
const NAMES: [&str; 15] = [
    "format",
    "on_error",
    "delimiter",
    "null",
    "default",
    "header",
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
    "freeze",
    "encoding",
    "log_verbosity",
    "reject_limit",
];

/// Bounds what a copy keeps of its statement.
const MAX_MARKER: usize = 1024;

fn syntax(message: impl Into<String>) -> Error {
    Error::new(SqlState::SYNTAX_ERROR, message)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

fn refused(message: impl Into<String>) -> Error {
    Error::new(SqlState::FEATURE_NOT_SUPPORTED, message)
}

#[derive(Clone, Copy)]
struct Given<'a>(&'a [NamedOption<'a>]);

impl<'a> Given<'a> {
    fn find(self, name: &str) -> Option<&'a NamedOption<'a>> {
        self.0.iter().find(|option| option.name == name)
    }

    fn text(self, name: &str) -> Result<Option<&'a str>> {
        let missing = || syntax(format!("{name} requires a parameter"));
        self.find(name).map(|option| option.text().ok_or_else(missing)).transpose()
    }

    fn choice<T: Copy>(self, name: &str, shown: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let (Some(option), Some(text)) = (self.find(name), self.text(name)?) else {
            return Ok(None);
        };
        match choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => Err(invalid(format!("COPY {shown} \"{text}\" not recognized")).at(option.pos)),
        }
    }

    fn byte(self, name: &str, default: u8) -> Result<u8> {
        match self.text(name)?.map(str::as_bytes) {
            None => Ok(default),
            Some(&[byte]) => Ok(byte),
            Some(_) => Err(refused(format!("COPY {name} must be a single one-byte character"))),
        }
    }

    fn header(self, from: bool) -> Result<Header> {
        let Some(option) = self.find("header") else { return Ok(Header::Absent) };
        match option.boolean() {
            Ok(present) => Ok(if present { Header::Present } else { Header::Absent }),
            Err(_) if !option.text().is_some_and(|text| text.eq_ignore_ascii_case("match")) => {
                Err(syntax("header requires a Boolean value or \"match\""))
            }
            Err(_) if from => Ok(Header::Match),
            Err(_) => Err(refused("cannot use \"match\" with HEADER in COPY TO")),
        }
    }

    fn dialect(self, from: bool) -> Result<Dialect> {
        let layouts = [("text", Layout::Text), ("csv", Layout::Csv), ("binary", Layout::Binary)];
        let layout = self.choice("format", "format", &layouts)?.unwrap_or(Layout::Text);
        let (csv, header) = (layout == Layout::Csv, self.header(from)?);
        for option in NAMES.iter().filter_map(|name| self.find(name)) {
            let shown = option.name.to_uppercase();
            match option.name {
                "delimiter" | "null" | "default" if layout == Layout::Binary => {
                    return Err(syntax(format!("cannot specify {shown} in BINARY mode")));
                }
                "header" if layout == Layout::Binary && header != Header::Absent => {
                    return Err(refused("cannot specify HEADER in BINARY mode"));
                }
                "quote" | "escape" | "force_quote" | "force_not_null" | "force_null" if !csv => {
                    return Err(refused(format!("COPY {shown} requires CSV mode")));
                }
                "force_quote" if from => {
                    return Err(refused("COPY FORCE_QUOTE cannot be used with COPY FROM"));
                }
                "default" if !from => {
                    return Err(refused("COPY DEFAULT cannot be used with COPY TO"));
                }
                "on_error" if !from => {
                    return Err(invalid("COPY ON_ERROR cannot be used with COPY TO").at(option.pos));
                }
                "force_not_null" | "force_null" | "freeze" if !from => {
                    return Err(invalid(format!("COPY {shown} cannot be used with COPY TO")));
                }
                _ => {}
            }
        }
        let delimiter = self.byte("delimiter", if csv { b',' } else { b'\t' })?;
        let quote = self.byte("quote", b'"')?;
        let escape = self.byte("escape", quote)?;
        let null = self.text("null")?.unwrap_or(if csv { "" } else { "\\N" });
        let default = self.text("default")?;
        let is_escape_letter = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'.';
        let problem = if matches!(delimiter, b'\r' | b'\n') {
            "COPY delimiter cannot be newline or carriage return"
        } else if null.contains(['\r', '\n']) {
            "COPY null representation cannot use newline or carriage return"
        } else if default.is_some_and(|default| default.contains(['\r', '\n'])) {
            "COPY default representation cannot use newline or carriage return"
        } else if !csv && (delimiter == b'\\' || is_escape_letter(delimiter)) {
            &format!("COPY delimiter cannot be \"{}\"", char::from(delimiter))
        } else if csv && delimiter == quote {
            "COPY delimiter and quote must be different"
        } else if null.contains(char::from(delimiter)) {
            "COPY delimiter character must not appear in the NULL specification"
        } else if csv && null.contains(char::from(quote)) {
            "CSV quote character must not appear in the NULL specification"
        } else if null.len().max(default.map_or(0, str::len)) > MAX_MARKER {
            "COPY null or default representation is too long"
        } else {
            let (null, default) = (null.into(), default.map(Box::from));
            return Dialect { layout, delimiter, quote, escape, null, default, header }.checked();
        };
        Err(invalid(problem))
    }

    fn encoding(self) -> Result<Option<Encoding>> {
        let (Some(option), Some(name)) = (self.find("encoding"), self.text("encoding")?) else {
            return Ok(None);
        };
        let unknown = || invalid("argument to option \"encoding\" must be a valid encoding name");
        let encoding = Encoding::named(name)?.ok_or_else(|| unknown().at(option.pos))?;
        Ok(Some(encoding).filter(Encoding::converts))
    }

    fn tolerance(self, layout: Layout) -> Result<Option<Tolerance>> {
        let ignore = self.choice("on_error", "ON_ERROR", &[("stop", false), ("ignore", true)])?;
        let levels = [
            ("silent", Verbosity::Silent),
            ("default", Verbosity::Default),
            ("verbose", Verbosity::Verbose),
        ];
        let verbosity = self.choice("log_verbosity", "LOG_VERBOSITY", &levels)?;
        let limit = self.text("reject_limit")?.map(|text| {
            let bad = || invalid(format!("REJECT_LIMIT ({text}) must be greater than zero"));
            text.parse().ok().filter(|&limit: &u64| limit > 0).ok_or_else(bad)
        });
        match (ignore == Some(true), limit.transpose()?) {
            (true, _) if layout == Layout::Binary => {
                Err(syntax("only ON_ERROR STOP is allowed in BINARY mode"))
            }
            (true, limit) => {
                Ok(Some(Tolerance { limit, verbosity: verbosity.unwrap_or(Verbosity::Default) }))
            }
            (false, None) => Ok(None),
            (false, Some(_)) => {
                Err(invalid("COPY REJECT_LIMIT requires ON_ERROR to be set to IGNORE"))
            }
        }
    }
}

impl<'a> CopyOptions<'a> {
    pub fn new(options: &'a [NamedOption<'a>], from: bool) -> Result<Self> {
        for (index, option) in options.iter().enumerate() {
            if !NAMES.contains(&option.name) {
                let message = format!("option \"{}\" not recognized", option.name);
                return Err(syntax(message).at(option.pos));
            }
            if Given(&options[..index]).find(option.name).is_some() {
                return Err(syntax("conflicting or redundant options").at(option.pos));
            }
        }
        let given = Given(options);
        let encoding = given.encoding()?;
        let dialect = given.dialect(from)?;
        let freeze = given.find("freeze").map_or(Ok(false), NamedOption::boolean)?;
        let tolerance = given.tolerance(dialect.layout)?;
        let encoding = encoding.filter(|_| dialect.layout != Layout::Binary);
        Ok(Self { given: options, dialect, freeze, encoding, tolerance })
    }

    /// For each of `columns`, whether the option `force_*` names it. They are those of `table`, or
    /// else of a query.
    pub fn forced(&self, name: &str, columns: &[&str], table: Option<&Table>) -> Result<Vec<bool>> {
        let Some(option) = Given(self.given).find(name) else {
            return Ok(vec![false; columns.len()]);
        };
        match option.value {
            Some(OptionValue::Star) => Ok(vec![true; columns.len()]),
            Some(OptionValue::List(named)) => {
                let mut forced = vec![false; columns.len()];
                for &column in named {
                    let Some(index) = columns.iter().position(|&it| it == column) else {
                        return Err(match table.and_then(|table| table.find_column(column)) {
                            None => no_column(table, column),
                            Some(_) => Error::new(
                                SqlState::INVALID_COLUMN_REFERENCE,
                                format!(
                                    "{} column \"{column}\" not referenced by COPY",
                                    name.to_uppercase()
                                ),
                            ),
                        });
                    };
                    if std::mem::replace(&mut forced[index], true) {
                        return Err(repeated_column(column));
                    }
                }
                Ok(forced)
            }
            _ => {
                let message =
                    format!("argument to option \"{name}\" must be a list of column names");
                Err(invalid(message).at(option.pos))
            }
        }
    }
}
