//! What logical decoding says of a row that was updated or deleted.

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

use super::{Index, Table};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaIdentity {
    /// The columns of the primary key.
    #[default]
    Default,
    Nothing,
    Full,
    /// The columns of this index, or nothing once it has been dropped.
    Index(Oid),
}

impl ReplicaIdentity {
    /// The `relreplident` column.
    pub fn letter(self) -> u8 {
        match self {
            Self::Default => b'd',
            Self::Nothing => b'n',
            Self::Full => b'f',
            Self::Index(_) => b'i',
        }
    }
}

impl Table {
    /// The index whose key identifies old rows.
    pub fn identity_index(&self) -> Option<&Index> {
        match self.replica_identity {
            ReplicaIdentity::Default => self.primary_key(),
            ReplicaIdentity::Index(oid) => self.index(oid),
            ReplicaIdentity::Nothing | ReplicaIdentity::Full => None,
        }
        .filter(|index| index.is_valid() && !index.timing.is_deferrable())
    }
}
