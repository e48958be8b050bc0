//! Indexes.

use plimsoll_base::{FileId, Oid};
use plimsoll_types::{Type, Typmod};
use serde::{Deserialize, Serialize};

use super::{ColumnId, Size, StoredExpr, Timing};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeySource {
    Column(ColumnId),
    Expression(StoredExpr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexKey {
    pub source: KeySource,
    pub ty: Type,
    pub typmod: Typmod,
    pub descending: bool,
    pub nulls_first: bool,
    /// [`Oid::NONE`] unless one was named.
    pub collation: Oid,
    /// One that was named, such as `text_pattern_ops`. All that are accepted order alike.
    pub operator_class: Option<String>,
}

impl IndexKey {
    pub fn column(&self) -> Option<ColumnId> {
        match self.source {
            KeySource::Column(column) => Some(column),
            KeySource::Expression(_) => None,
        }
    }
}

/// How far an index that is built or dropped concurrently has got. In each it has a sound tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexState {
    /// Writers add no entries, but chain no update that would change one.
    Idle,
    /// Writers add entries, but older rows may lack theirs.
    Ready,
    #[default]
    Valid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Index {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub table: Oid,
    pub file: FileId,
    pub keys: Vec<IndexKey>,
    pub included: Vec<ColumnId>,
    pub predicate: Option<StoredExpr>,
    pub unique: bool,
    pub primary: bool,
    pub nulls_not_distinct: bool,
    /// The names and values from `WITH (...)`. They are only kept for dumps.
    pub parameters: Vec<(String, String)>,
    /// When uniqueness is checked: its constraint's timing.
    pub timing: Timing,
    /// Snapshots whose xmin is at most this must not scan the index.
    pub unsafe_before: Option<u64>,
    #[serde(default)]
    pub state: IndexState,
    #[serde(skip)]
    pub size: Size,
}

impl Index {
    /// Whether it has an entry for every row, so that queries and constraints may rely on it.
    #[inline]
    pub fn is_valid(&self) -> bool {
        self.state == IndexState::Valid
    }

    /// Whether writers keep it up.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.state != IndexState::Idle
    }

    pub fn expressions(&self) -> impl Iterator<Item = &StoredExpr> {
        let keys = self.keys.iter().filter_map(|key| match &key.source {
            KeySource::Expression(expr) => Some(expr),
            KeySource::Column(_) => None,
        });
        keys.chain(&self.predicate)
    }

    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut StoredExpr> {
        let keys = self.keys.iter_mut().filter_map(|key| match &mut key.source {
            KeySource::Expression(expr) => Some(expr),
            KeySource::Column(_) => None,
        });
        keys.chain(&mut self.predicate)
    }

    /// Whether changing `column` can change a row's entry.
    pub fn reads(&self, column: ColumnId) -> bool {
        self.keys.iter().any(|key| key.column() == Some(column))
            || self.included.contains(&column)
            || self.expressions().any(|expr| expr.columns.contains(&column))
    }

    /// Whether a foreign key could point at it. Updating such a key takes the stronger row lock.
    pub fn is_plain_key(&self) -> bool {
        self.unique && self.expressions().next().is_none()
    }
}
