//! Why a statement or a command did not succeed, and how that is put.

use std::path::Path;
use std::{fmt, io};

use unicode_width::UnicodeWidthStr;

pub type Result<T = (), E = Stop> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Stop {
    /// With the lines that show where in the statement, if the user wrote it.
    Sql {
        error: plimsoll::Error,
        pointer: String,
    },
    /// The shell's own complaint.
    Refused(String),
    Cancelled,
    /// Results cannot be written.
    Output(io::Error),
    /// An error that the user has been told of.
    Reported,
    /// The same, after which the shell cannot go on.
    Fatal,
    Quit,
}

impl From<plimsoll::Error> for Stop {
    fn from(error: plimsoll::Error) -> Self {
        Self::Sql { error, pointer: String::new() }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl Stop {
    pub fn hinted(message: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::Refused(format!("{message}\nHINT:  {hint}"))
    }

    pub fn file(verb: &str, path: &Path, cause: &io::Error) -> Self {
        Self::Refused(format!("could not {verb} \"{}\": {cause}", path.display()))
    }

    pub fn pointing_into(self, statement: &str) -> Self {
        match self {
            Self::Sql { error, .. } => {
                let pointer = error.position().map(|position| point(statement, position));
                Self::Sql { error, pointer: pointer.unwrap_or_default() }
            }
            other => other,
        }
    }
}

/// The line that has character `position` of `statement`, and one with a caret under it.
fn point(statement: &str, position: usize) -> String {
    /// Characters shown on each side of the position.
    const SHOWN: usize = 60;
    let offset = statement.char_indices().nth(position.saturating_sub(1));
    let (before, after) = statement.split_at(offset.map_or(statement.len(), |(at, _)| at));
    let number = before.matches('\n').count() + 1;
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    let start = before.char_indices().nth_back(SHOWN).map_or(0, |(at, _)| at);
    let end = after.char_indices().nth(SHOWN).map_or(after.len(), |(at, _)| at);
    let dots = |is_cut| if is_cut { "..." } else { "" };
    let plain = |text: &str| text.replace(char::is_control, " ");
    let lead = format!("LINE {number}: {}{}", dots(start > 0), plain(&before[start..]));
    let (rest, indent) = (plain(&after[..end]), " ".repeat(lead.width()));
    format!("\n{lead}{rest}{}\n{indent}^", dots(end < after.len()))
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sql { error, pointer } => {
                let whole = format!("{error:#}");
                let (message, more) = whole.split_at(error.message().len());
                write!(f, "{message}{pointer}{more}")
            }
            Self::Refused(complaint) => f.write_str(complaint),
            Self::Cancelled => f.write_str("canceling statement due to user request"),
            Self::Output(cause) => write!(f, "could not write the output: {cause}"),
            Self::Reported | Self::Fatal | Self::Quit => Ok(()),
        }
    }
}
