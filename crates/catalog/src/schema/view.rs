//! Views, and the part of a materialized view that is not a table.

use std::ops::Range;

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

/// What a piece of a view's text meant when the view was made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Meaning {
    /// The name of one of the sources.
    Relation(usize),
    /// The alias of a source and of its first columns. Where it has none, the piece is empty.
    Alias { source: usize, name: Option<String>, columns: Vec<String> },
    /// The name of a user's type.
    Type(Oid),
    /// The name of a function, and of the extension that has it.
    Function { name: String, extension: String },
    /// One of [`TypeUses::literals`](super::TypeUses::literals).
    Literal(usize),
    /// The columns that a `*` or the keyword TABLE stands for. In the outermost select list, also
    /// the number of the first among the results.
    Columns { list: Vec<String>, first_result: Option<usize> },
    /// The schema before a table's name in a reference to a column, which is never needed.
    Qualifier,
    /// The alias of the result that has this number. Where it has none, the piece is empty.
    Result(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mark {
    pub range: Range<usize>,
    pub meaning: Meaning,
}

/// What it takes to print a view's query under the names that things have now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wording {
    /// In the order of the text.
    pub marks: Vec<Mark>,
    /// The names that the query gives its results.
    pub results: Vec<String>,
    /// The relations that its constants name, and the primary keys that its grouping relies on.
    pub needs: Vec<Oid>,
}

/// What makes a table a materialized view.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Materialized {
    /// The view that fills it, as it was created. The table has the present names.
    pub view: View,
    pub is_populated: bool,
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
    pub wording: Wording,
    /// A reader's conditions are applied only to the rows that it shows.
    pub security_barrier: Option<bool>,
    /// Whose privileges count. All roles have all.
    pub security_invoker: Option<bool>,
    #[serde(default)]
    pub check_option: Option<CheckOption>,
    #[serde(default)]
    pub types: super::TypeUses,
}

impl View {
    /// Its parameters, as `name=value`.
    pub fn parameters(&self) -> Vec<String> {
        let switches = [("barrier", self.security_barrier), ("invoker", self.security_invoker)];
        let switches =
            switches.into_iter().filter_map(|(name, on)| Some(format!("security_{name}={}", on?)));
        let check = self.check_option.map(|it| match it {
            CheckOption::Local => "check_option=local".into(),
            CheckOption::Cascaded => "check_option=cascaded".into(),
        });
        switches.chain(check).collect()
    }

    /// What it depends on besides its sources.
    pub fn mentions(&self) -> impl Iterator<Item = &Oid> {
        self.types.names.iter().map(|it| &it.2).chain(&self.wording.needs)
    }

    pub fn dependencies(&self) -> impl Iterator<Item = Oid> {
        self.sources.iter().map(|source| source.relation).chain(self.mentions().copied())
    }

    pub fn source(&self, schema: Option<&str>, name: &str) -> Option<&ViewSource> {
        self.sources.iter().find(|it| it.schema.as_deref() == schema && it.name == name)
    }
}
