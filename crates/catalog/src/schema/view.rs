//! Views.

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

use super::{Column, ColumnId};

/// What one relation name in a view's query meant when the view was made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewSource {
    /// The qualifier as written.
    pub schema: Option<String>,
    pub name: String,
    pub relation: Oid,
    /// The names that its columns had, by [`ColumnId`]; `None` for those already dropped.
    pub columns: Vec<Option<String>>,
    /// The columns that the query reads.
    pub used: Vec<ColumnId>,
}

/// Which views a row that is written through one must be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckOption {
    /// That one.
    Local,
    /// That one and all below it.
    Cascaded,
}

/// A stored query. It is bound through `sources` and not the search path, so renaming a table or a
/// column, or adding a column under a `*`, does not change its meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct View {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub columns: Vec<Column>,
    /// As written.
    pub query: String,
    pub sources: Vec<ViewSource>,
    #[serde(default)]
    pub check_option: Option<CheckOption>,
    #[serde(default)]
    pub types: super::TypeUses,
}

impl View {
    pub fn source(&self, schema: Option<&str>, name: &str) -> Option<&ViewSource> {
        self.sources.iter().find(|it| it.schema.as_deref() == schema && it.name == name)
    }
}
