//! What can be locked.

use plimsoll_base::{Oid, RowId, SessionId, WaitEvent, Xid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockTag {
    Relation(Oid),
    /// Any other object: the catalog that lists it, and its id there.
    Object {
        class: Oid,
        id: Oid,
    },
    /// A place in the queue for a row. The row lock itself is in the row.
    Tuple {
        relation: Oid,
        row: RowId,
    },
    Advisory {
        database: Oid,
        key: AdvisoryKey,
    },
    /// Held by a transaction while it runs: see [`Locker::hold_transaction`](super::Locker).
    Transaction(Xid),
    /// Whatever transaction a session is in: see [`Locker::outlast`](super::Locker::outlast).
    Occupant(SessionId),
}

/// The two forms of key are separate spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AdvisoryKey {
    Single(i64),
    Pair(i32, i32),
}

impl AdvisoryKey {
    /// The `classid`, `objid` and `objsubid` columns of `pg_locks`.
    pub fn fields(self) -> (u32, u32, i16) {
        match self {
            Self::Single(key) => ((key >> 32) as u32, key as u32, 1),
            Self::Pair(high, low) => (high as u32, low as u32, 2),
        }
    }
}

impl LockTag {
    /// Its name is also the `locktype` column of `pg_locks`.
    pub fn wait_event(self) -> WaitEvent {
        match self {
            Self::Relation(_) => WaitEvent::Relation,
            Self::Object { .. } => WaitEvent::Object,
            Self::Tuple { .. } => WaitEvent::Tuple,
            Self::Advisory { .. } => WaitEvent::Advisory,
            Self::Transaction(_) => WaitEvent::TransactionId,
            Self::Occupant(_) => WaitEvent::VirtualXid,
        }
    }

    /// Whether it is in the table only for its waiters' sake.
    pub(super) fn is_transaction(self) -> bool {
        matches!(self, Self::Transaction(_) | Self::Occupant(_))
    }

    pub(super) fn describe(self, database: Oid) -> String {
        match self {
            Self::Relation(relation) => format!("relation {relation} of database {database}"),
            Self::Object { class, id } => {
                format!("object {id} of class {class} of database {database}")
            }
            Self::Tuple { relation, row } => {
                format!("tuple {row} of relation {relation} of database {database}")
            }
            Self::Advisory { database, key } => {
                let (high, low, form) = key.fields();
                format!("advisory lock [{database},{high},{low},{form}]")
            }
            Self::Transaction(xid) => format!("transaction {xid}"),
            Self::Occupant(session) => format!("virtual transaction of process {session}"),
        }
    }
}
