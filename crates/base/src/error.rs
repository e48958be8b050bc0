//! Errors and notices, with the fields of PostgreSQL's.

use std::{fmt, io, ops::Deref};

use crate::{FileId, PageId, SqlState};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What an error or a notice says.
#[derive(Clone, Debug)]
pub struct Report {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    /// A byte offset into the statement's text.
    pub position: Option<u32>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
    /// The PostgreSQL function that raises this, where a driver tells the error by that name.
    pub routine: Option<&'static str>,
    /// The file of a damaged page. Whoever knows its relation's name ends the message with that.
    pub file: Option<FileId>,
    /// The session cannot go on.
    pub fatal: bool,
}

/// A failure that a user can cause or must hear of. One word wide, so results stay in registers.
#[derive(Clone)]
pub struct Error(Box<Report>);

impl Error {
    #[cold]
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            schema: None,
            table: None,
            column: None,
            constraint: None,
            routine: None,
            file: None,
            fatal: false,
        }))
    }

    /// Valid PostgreSQL that plimsoll lacks.
    #[cold]
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(SqlState::FEATURE_NOT_SUPPORTED, format!("{feature} is not supported"))
    }

    /// Stored bytes that cannot be right.
    #[cold]
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(SqlState::DATA_CORRUPTED, message)
    }

    /// A page that cannot be right, with a sentence that says why.
    #[cold]
    pub fn invalid_page(page: PageId, reason: impl Into<String>) -> Self {
        let mut error = Self::corrupt(format!("invalid page in block {}", page.block));
        error.0.file = Some(page.file);
        error.detail(reason).hint("Rebuild it if it is an index. Otherwise restore a back-up.")
    }

    /// A bug of ours that harms nothing but the statement.
    #[cold]
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(SqlState::INTERNAL_ERROR, message)
    }

    /// A failed file operation; `action` completes "could not ...".
    #[cold]
    pub fn io(action: impl fmt::Display, cause: io::Error) -> Self {
        let message = format!("could not {action}: {cause}");
        match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(SqlState::DISK_FULL, message).hint("Check free disk space.")
            }
            io::ErrorKind::NotFound => Self::new(SqlState::UNDEFINED_FILE, message),
            io::ErrorKind::PermissionDenied => Self::new(SqlState::INSUFFICIENT_PRIVILEGE, message),
            _ => Self::new(SqlState::IO_ERROR, message),
        }
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds a line that says what was going on, below those that inner callers added.
    pub fn context(mut self, line: impl Into<String>) -> Self {
        self.0.context = Some(match self.0.context.take() {
            Some(inner) => inner + "\n" + &line.into(),
            None => line.into(),
        });
        self
    }

    /// Points at a byte of the statement, unless an inner caller already did.
    pub fn at(mut self, position: u32) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    pub fn table(mut self, schema: impl Into<String>, table: impl Into<String>) -> Self {
        self.0.schema = Some(schema.into());
        self.0.table = Some(table.into());
        self
    }

    pub fn column(mut self, column: impl Into<String>) -> Self {
        self.0.column = Some(column.into());
        self
    }

    pub fn constraint(mut self, constraint: impl Into<String>) -> Self {
        self.0.constraint = Some(constraint.into());
        self
    }

    pub fn fatal(mut self) -> Self {
        self.0.fatal = true;
        self
    }

    pub fn report_mut(&mut self) -> &mut Report {
        &mut self.0
    }

    /// The same words as a message that does not end the statement.
    pub fn into_notice(self, severity: Severity) -> Notice {
        Notice { severity, report: self.0 }
    }
}

impl Deref for Error {
    type Target = Report;
    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.state, self.message)?;
        [&self.0.detail, &self.0.context]
            .into_iter()
            .flatten()
            .try_for_each(|s| write!(f, " ({s})"))
    }
}

impl std::error::Error for Error {}

/// How much a notice matters, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Notice,
    Warning,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "INFO",
            Self::Notice => "NOTICE",
            Self::Warning => "WARNING",
        }
    }
}

/// A message for the client that does not end its statement.
#[derive(Clone, Debug)]
pub struct Notice {
    pub severity: Severity,
    pub report: Box<Report>,
}

impl Notice {
    pub fn new(severity: Severity, state: SqlState, message: impl Into<String>) -> Self {
        Error::new(state, message).into_notice(severity)
    }
}
