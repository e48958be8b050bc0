//! The world as the binder sees it: a trait that the engine implements.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{ColumnId, ColumnStatistics, Index, Relation, Table, UserType};
use plimsoll_types::{Context, Function, Type};

use crate::{Prices, TableLock};

/// One session's view of the catalog, through its search path.
pub trait Schema {
    /// Finds a relation and locks it. `None` if it, or the schema named, does not exist.
    fn relation(&self, schema: Option<&str>, name: &str, lock: TableLock)
    -> Result<Option<Source>>;

    /// The same by id. Without a lock, the answer is used only for names and column types.
    fn relation_by_oid(&self, oid: Oid, lock: Option<TableLock>) -> Result<Option<Source>>;

    /// Finds a user's type, and keeps it from being dropped until the transaction ends.
    fn user_type(&self, schema: Option<&str>, name: &str) -> Result<Option<Arc<UserType>>>;

    fn user_type_by_oid(&self, oid: Oid) -> Result<Option<Arc<UserType>>>;

    /// Finds an extension, and keeps it from being dropped until the transaction ends.
    fn extension(&self, name: &str) -> Result<Option<InstalledExtension>>;

    fn schema_exists(&self, name: &str) -> Result<bool>;

    /// Appends the overloads of `name` that the engine adds to the system schemas.
    fn functions(&self, name: &str, found: &mut Vec<&'static Function>);

    /// Fails unless the session's role may call this one of the engine's functions.
    fn check_call(&self, function: &Function) -> Result<()>;

    /// A `nextval` that needs no privilege.
    fn identity_function(&self) -> &'static Function;

    /// The table's present size.
    fn blocks(&self, table: &Table) -> Result<u32>;

    /// What ANALYZE last found in a column.
    fn statistics(&self, table: &Table, column: ColumnId) -> Result<Option<Arc<ColumnStatistics>>>;

    /// Whether this plan may scan the index: see [`Index::unsafe_before`].
    fn may_scan(&self, index: &Index) -> bool;

    /// For reading and printing literals, and folding constants.
    fn context(&self) -> &dyn Context;
}

pub struct InstalledExtension {
    pub oid: Oid,
    /// Where its functions are.
    pub schema: String,
    pub is_on_path: bool,
}

impl InstalledExtension {
    /// One of its functions, with the schema if the search path would not find it.
    pub fn spell(&self, function: &str) -> String {
        match self.is_on_path {
            true => function.to_owned(),
            false => format!("{}.{function}", plimsoll_syntax::quote_identifier(&self.schema)),
        }
    }
}

/// What a relation's name stands for.
#[derive(Clone, Debug)]
pub enum Source {
    Stored(Relation),
    Virtual(VirtualTable),
}

impl Source {
    pub fn oid(&self) -> Oid {
        match self {
            Self::Stored(relation) => relation.oid(),
            Self::Virtual(table) => table.oid,
        }
    }
}

/// A system table whose rows the engine makes up. A sequence in FROM is scanned as one
/// too, under its own id, with the columns `last_value`, `log_cnt` and `is_called`.
#[derive(Clone, Debug)]
pub struct VirtualTable {
    pub oid: Oid,
    pub name: &'static str,
    pub columns: Arc<[(&'static str, Type)]>,
    pub schema: &'static str,
    /// The columns by whose value rows can be found without making the rest, the best first.
    pub keys: Vec<usize>,
}

/// The settings that shape plans. Turning a method off avoids it wherever another will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Methods {
    pub seqscan: bool,
    pub indexscan: bool,
    pub indexonlyscan: bool,
    pub hashjoin: bool,
    pub mergejoin: bool,
    pub nestloop: bool,
    pub sort: bool,
    pub hashagg: bool,
    /// Changes check and act on foreign keys, as they do unless the session is a replica.
    pub foreign_keys: bool,
    pub prices: Prices,
}

impl Default for Methods {
    fn default() -> Self {
        Self {
            seqscan: true,
            indexscan: true,
            indexonlyscan: true,
            hashjoin: true,
            nestloop: true,
            sort: true,
            hashagg: true,
            mergejoin: true,
            foreign_keys: true,
            prices: Prices::default(),
        }
    }
}
