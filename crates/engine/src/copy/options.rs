//! The options of COPY, checked against each other.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast::{NamedOption, OptionValue};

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
    pub header: Header,
}

impl Dialect {
    pub fn format(&self) -> Format {
        if self.layout == Layout::Binary { Format::Binary } else { Format::Text }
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
    pub tolerance: Option<Tolerance>,
}

const NAMES: [&str; 15] = [
    "format",
    "freeze",
    "delimiter",
    "null",
    "default",
    "header",
    "quote",
    "escape",
    "force_quote",
    "force_not_null",
    "force_null",
    "encoding",
    "on_error",
    "log_verbosity",
    "reject_limit",
];

/// Bounds what a copy keeps of its statement.
const MAX_NULL: usize = 1024;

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
        for option in self.0 {
            let shown = option.name.to_uppercase();
            match option.name {
                "delimiter" | "null" if layout == Layout::Binary => {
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
                "force_not_null" | "force_null" | "freeze" | "on_error" if !from => {
                    return Err(invalid(format!("COPY {shown} cannot be used with COPY TO")));
                }
                _ => {}
            }
        }
        let delimiter = self.byte("delimiter", if csv { b',' } else { b'\t' })?;
        let quote = self.byte("quote", b'"')?;
        let escape = self.byte("escape", quote)?;
        let null = self.text("null")?.unwrap_or(if csv { "" } else { "\\N" });
        let is_escape_letter = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'.';
        let problem = if matches!(delimiter, b'\r' | b'\n') {
            "COPY delimiter cannot be newline or carriage return"
        } else if null.contains(['\r', '\n']) {
            "COPY null representation cannot use newline or carriage return"
        } else if !csv && (delimiter == b'\\' || is_escape_letter(delimiter)) {
            &format!("COPY delimiter cannot be \"{}\"", char::from(delimiter))
        } else if csv && delimiter == quote {
            "COPY delimiter and quote must be different"
        } else if null.contains(char::from(delimiter)) {
            "COPY delimiter character must not appear in the NULL specification"
        } else if csv && null.contains(char::from(quote)) {
            "CSV quote character must not appear in the NULL specification"
        } else if null.len() > MAX_NULL {
            "COPY null representation is too long"
        } else {
            return Ok(Dialect { layout, delimiter, quote, escape, null: null.into(), header });
        };
        Err(invalid(problem))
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
        if given.find("default").is_some() {
            return Err(Error::unsupported("the DEFAULT option of COPY"));
        }
        if let Some(encoding) = given.text("encoding")?
            && !["utf8", "utf-8", "unicode"].iter().any(|name| name.eq_ignore_ascii_case(encoding))
        {
            return Err(Error::unsupported(format_args!("COPY in the encoding \"{encoding}\"")));
        }
        let dialect = given.dialect(from)?;
        let freeze = given.find("freeze").map_or(Ok(false), NamedOption::boolean)?;
        Ok(Self { given: options, tolerance: given.tolerance(dialect.layout)?, dialect, freeze })
    }

    /// For each of `columns`, whether the option `force_*` names it.
    pub fn forced(&self, name: &str, columns: &[&str]) -> Result<Vec<bool>> {
        let Some(option) = Given(self.given).find(name) else {
            return Ok(vec![false; columns.len()]);
        };
        match option.value {
            Some(OptionValue::Star) => Ok(vec![true; columns.len()]),
            Some(OptionValue::List(named)) => match named.iter().find(|n| !columns.contains(n)) {
                None => Ok(columns.iter().map(|column| named.contains(column)).collect()),
                Some(stray) => Err(Error::new(
                    SqlState::INVALID_COLUMN_REFERENCE,
                    format!("{} column \"{stray}\" not referenced by COPY", name.to_uppercase()),
                )),
            },
            _ => {
                let message =
                    format!("argument to option \"{name}\" must be a list of column names");
                Err(invalid(message).at(option.pos))
            }
        }
    }
}
