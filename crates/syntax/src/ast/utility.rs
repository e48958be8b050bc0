//! Statements about the session, its transaction, and upkeep.

use super::{Expr, Ident, Name, NamedOption, OptionValue, Query, Statement, TypeName};

#[derive(Clone, Copy, Debug)]
pub enum Transaction<'a> {
    /// `start` if written as START TRANSACTION, which has its own command tag.
    Begin {
        modes: TransactionModes,
        start: bool,
    },
    /// Also END.
    Commit {
        chain: bool,
    },
    /// Also ABORT.
    Rollback {
        chain: bool,
    },
    Savepoint(&'a str),
    Release(&'a str),
    RollbackTo(&'a str),
}

/// `None` leaves a mode as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionModes {
    pub isolation: Option<IsolationLevel>,
    pub read_only: Option<bool>,
    pub deferrable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IsolationLevel {
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl IsolationLevel {
    /// As the setting `transaction_isolation` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "read uncommitted",
            Self::ReadCommitted => "read committed",
            Self::RepeatableRead => "repeatable read",
            Self::Serializable => "serializable",
        }
    }
}

/// SET. Its special forms arrive under their settings' names: `timezone`, `search_path`,
/// `client_encoding`, `role`, `session_authorization` and `xmloption`.
#[derive(Clone, Copy, Debug)]
pub struct Set<'a> {
    /// With its dots, if it has any.
    pub name: &'a str,
    pub value: SetValue<'a>,
    pub local: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum SetValue<'a> {
    Default,
    /// FROM CURRENT.
    Current,
    /// One or more, each `Text` or `Number`.
    List(&'a [OptionValue<'a>]),
}

/// What ALTER SYSTEM, ALTER ROLE and ALTER DATABASE do to a stored setting.
#[derive(Clone, Copy, Debug)]
pub enum SettingChange<'a> {
    /// RESET is a SET to `Default`.
    Set(&'a Set<'a>),
    ResetAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Discard {
    All,
    Plans,
    Sequences,
    Temp,
}

#[derive(Clone, Copy, Debug)]
pub struct Prepare<'a> {
    pub name: &'a str,
    pub types: &'a [TypeName<'a>],
    /// A query, INSERT, UPDATE, DELETE or MERGE.
    pub statement: Statement<'a>,
    /// The text of that statement alone, which parses by itself.
    pub text: &'a str,
    /// Where that text starts.
    pub pos: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Execute<'a> {
    pub name: &'a str,
    pub args: &'a [Expr<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct Declare<'a> {
    pub name: &'a str,
    pub binary: bool,
    pub scroll: Option<bool>,
    pub hold: bool,
    pub query: &'a Query<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Fetch<'a> {
    pub cursor: &'a str,
    pub direction: FetchDirection,
    /// MOVE, which returns no rows.
    pub is_move: bool,
}

/// Counts may be negative. ALL is `i64::MAX`; FIRST and LAST are `Absolute` 1 and -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetchDirection {
    Forward(i64),
    Backward(i64),
    Absolute(i64),
    Relative(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Lock<'a> {
    pub tables: &'a [Name<'a>],
    pub mode: TableLockMode,
    pub nowait: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableLockMode {
    AccessShare,
    RowShare,
    RowExclusive,
    ShareUpdateExclusive,
    Share,
    ShareRowExclusive,
    Exclusive,
    AccessExclusive,
}

/// VACUUM or ANALYZE. Bare keywords arrive as options: `full`, `freeze`, `verbose`, `analyze`.
#[derive(Clone, Copy, Debug)]
pub struct Vacuum<'a> {
    /// False for ANALYZE.
    pub is_vacuum: bool,
    pub options: &'a [NamedOption<'a>],
    pub tables: &'a [VacuumTable<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct VacuumTable<'a> {
    pub name: Name<'a>,
    pub columns: &'a [Ident<'a>],
}

/// Bare keywords arrive as the options `analyze` and `verbose`.
#[derive(Clone, Copy, Debug)]
pub struct Explain<'a> {
    pub options: &'a [NamedOption<'a>],
    pub statement: Statement<'a>,
}
