//! The keys under which the catalog files what it knows.
//!
//! | key | value |
//! | --- | --- |
//! | `o` oid | the object's kind and definition |
//! | `n` scope, class, name, 0 | the id that the name stands for |
//! | `l` oid, dependent oid | the dependent's kind |
//! | `s` oid | a relation's size |
//! | `h` oid | the oldest transaction and multixact that a table's rows mention |
//! | `c` oid, column number | a comment |
//! | `t` oid, column | a column's statistics |
//! | `g` oid | the privileges that were granted on an object and its columns |
//!
//! What VACUUM writes has keys of its own, so it never collides with a definition's change.

use plimsoll_base::Oid;

use crate::ColumnId;

/// A set of names that may not clash within one scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Role = 1,
    Database = 2,
    /// Scoped by database.
    Schema = 3,
    /// Scoped by schema.
    Relation = 4,
    /// Scoped by schema, and followed by the table's id: tables may repeat each other's names.
    Constraint = 5,
    /// Scoped by schema.
    Type = 6,
    /// Scoped by database.
    Extension = 7,
}

/// A whole key, or the prefix that a family of keys shares. No whole key is a prefix of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(Vec<u8>);

impl Key {
    pub(crate) fn objects() -> Self {
        Self(vec![b'o'])
    }

    pub(crate) fn object(oid: Oid) -> Self {
        Self::objects().then(oid)
    }

    pub(crate) fn names(scope: Oid, class: Class) -> Self {
        let mut key = Self(vec![b'n']).then(scope);
        key.0.push(class as u8);
        key
    }

    pub(crate) fn name(scope: Oid, class: Class, name: &str) -> Self {
        let mut key = Self::names(scope, class);
        key.0.extend_from_slice(name.as_bytes());
        key.0.push(0);
        key
    }

    pub(crate) fn links(referenced: Oid) -> Self {
        Self(vec![b'l']).then(referenced)
    }

    pub(crate) fn size(oid: Oid) -> Self {
        Self(vec![b's']).then(oid)
    }

    pub(crate) fn grants(oid: Oid) -> Self {
        Self(vec![b'g']).then(oid)
    }

    pub(crate) fn horizons() -> Self {
        Self(vec![b'h'])
    }

    pub(crate) fn all_comments() -> Self {
        Self(vec![b'c'])
    }

    pub(crate) fn comments(oid: Oid) -> Self {
        Self::all_comments().then(oid)
    }

    pub(crate) fn comment(oid: Oid, attnum: i16) -> Self {
        let mut key = Self::comments(oid);
        key.0.extend_from_slice(&attnum.to_be_bytes());
        key
    }

    pub(crate) fn statistics(table: Oid) -> Self {
        Self(vec![b't']).then(table)
    }

    pub(crate) fn column_statistics(table: Oid, column: ColumnId) -> Self {
        let mut key = Self::statistics(table);
        key.0.extend_from_slice(&column.0.to_be_bytes());
        key
    }

    pub(crate) fn then(mut self, oid: Oid) -> Self {
        self.0.extend_from_slice(&oid.0.to_be_bytes());
        self
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The id in the last four bytes.
    pub(crate) fn last_oid(&self) -> Oid {
        self.0.last_chunk().map_or(Oid::NONE, |bytes| Oid(u32::from_be_bytes(*bytes)))
    }

    /// The object and column of a comment's key.
    pub(crate) fn comment_subject(&self) -> Option<(Oid, i16)> {
        let &[_, a, b, c, d, e, f] = self.bytes() else { return None };
        Some((Oid(u32::from_be_bytes([a, b, c, d])), i16::from_be_bytes([e, f])))
    }
}
