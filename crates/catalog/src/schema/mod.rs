//! The objects that a database holds, as plain data.
//!
//! Each is stored as JSON under its field names, so a new field needs only a default. Fields marked
//! `serde(skip)` are filled in from other rows when the object is loaded.

mod acl;
mod constraint;
mod extension;
mod index;
mod replica;
mod role;
mod sequence;
mod table;
mod user_type;
mod view;

use std::sync::Arc;

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

pub use acl::{Acl, AclItem, Grants, Rights, Securable};
pub use constraint::{Action, Constraint, ConstraintKind, ForeignKey, Timing};
pub use extension::Extension;
pub use index::{Index, IndexKey, IndexState, KeySource};
pub use replica::ReplicaIdentity;
pub use role::{DefaultGrants, Membership, Role, roles};
pub use sequence::{Sequence, SequenceOwner};
pub use table::{Column, ColumnId, Identity, MissingValue, Size, StoredExpr, Table};
pub use user_type::{DomainRules, TypeUses, UserType};
pub use view::{CheckOption, Mark, Materialized, Meaning, View, ViewSource, Wording};

/// The ids that PostgreSQL gives to the objects that every installation has.
pub mod oids {
    use plimsoll_base::Oid;

    pub const POSTGRES_DATABASE: Oid = Oid(5);
    pub const POSTGRES_ROLE: Oid = Oid(10);
    /// The schema of the built-in objects. It is not stored.
    pub const PG_CATALOG: Oid = Oid(11);
    /// The schema of the standard's views. It is not stored either.
    pub const INFORMATION_SCHEMA: Oid = Oid(13_328);
    pub const SYSTEM_SCHEMAS: [(Oid, &str); 2] =
        [(PG_CATALOG, "pg_catalog"), (INFORMATION_SCHEMA, "information_schema")];
    pub const DEFAULT_COLLATION: Oid = Oid(100);
    pub const C_COLLATION: Oid = Oid(950);
    /// The collations that can be named. All sort by code point; the first two know Unicode's cases.
    pub const COLLATIONS: [(Oid, &str); 5] = [
        (DEFAULT_COLLATION, "default"),
        (Oid(811), "pg_c_utf8"),
        (C_COLLATION, "C"),
        (Oid(951), "POSIX"),
        (Oid(962), "ucs_basic"),
    ];
    pub const PG_AUTHID: Oid = Oid(1260);
    pub const PG_DATABASE: Oid = Oid(1262);
    pub const PG_TYPE: Oid = Oid(1247);
    pub const PG_NAMESPACE: Oid = Oid(2615);
    /// Also names the heap that holds the whole catalog.
    pub const PG_CLASS: Oid = Oid(1259);
    /// The first database's `public`. Later databases number theirs like any other schema.
    pub const PUBLIC_SCHEMA: Oid = Oid(2200);

    /// The name of a schema that is not stored.
    pub fn system_schema(oid: Oid) -> Option<&'static str> {
        SYSTEM_SCHEMAS.iter().find(|it| it.0 == oid).map(|it| it.1)
    }

    /// The ids of the array of a table's or a view's row type, and of that type: the next two.
    pub fn row_types(relation: Oid) -> [Oid; 2] {
        [Oid(relation.0 + 1), Oid(relation.0 + 2)]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub oid: Oid,
    pub name: String,
    pub owner: Oid,
    pub is_template: bool,
    /// It takes no connections.
    pub is_closed: bool,
    /// Superusers are not bound by it.
    pub connection_limit: Option<u32>,
    /// The names and values that its sessions start with.
    pub settings: Vec<(String, String)>,
}

impl Database {
    pub fn new(oid: Oid, name: impl Into<String>, owner: Oid) -> Self {
        Self {
            oid,
            name: name.into(),
            owner,
            is_template: false,
            is_closed: false,
            connection_limit: None,
            settings: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub oid: Oid,
    pub database: Oid,
    pub name: String,
    pub owner: Oid,
}

/// Begins the name of a session's temporary schema, and of no other.
pub const TEMPORARY_PREFIX: &str = "pg_temp_";

impl Schema {
    pub fn is_temporary(&self) -> bool {
        self.name.starts_with(TEMPORARY_PREFIX)
    }
}

/// Anything that `pg_class` lists. Relations share one set of names in each schema.
#[derive(Clone, Debug)]
pub enum Relation {
    Table(Arc<Table>),
    Index(Arc<Index>),
    Sequence(Arc<Sequence>),
    View(Arc<View>),
}

macro_rules! of_any_relation {
    ($relation:expr, $it:ident => $value:expr) => {
        match $relation {
            Relation::Table($it) => $value,
            Relation::Index($it) => $value,
            Relation::Sequence($it) => $value,
            Relation::View($it) => $value,
        }
    };
}

impl Relation {
    pub fn oid(&self) -> Oid {
        of_any_relation!(self, it => it.oid)
    }

    pub fn name(&self) -> &str {
        of_any_relation!(self, it => &it.name)
    }

    pub fn schema(&self) -> Oid {
        of_any_relation!(self, it => it.schema)
    }

    pub fn owner(&self) -> Oid {
        of_any_relation!(self, it => it.owner)
    }

    pub fn set_name(&mut self, name: &str) {
        of_any_relation!(self, it => Arc::make_mut(it).name = name.into());
    }

    pub fn set_schema(&mut self, schema: Oid) {
        of_any_relation!(self, it => Arc::make_mut(it).schema = schema);
    }

    pub fn set_owner(&mut self, owner: Oid) {
        of_any_relation!(self, it => Arc::make_mut(it).owner = owner);
    }

    /// The columns of a table or a view.
    pub fn columns(&self) -> Option<&[Column]> {
        match self {
            Self::Table(table) => Some(&table.columns),
            Self::View(view) => Some(&view.columns),
            Self::Index(_) | Self::Sequence(_) => None,
        }
    }

    /// The query of a view or a materialized view.
    pub fn definition(&self) -> Option<&View> {
        match self {
            Self::Table(table) => table.materialized.as_ref().map(|it| &it.view),
            Self::View(view) => Some(view),
            Self::Index(_) | Self::Sequence(_) => None,
        }
    }

    /// What messages call it.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Table(table) if table.is_materialized() => "materialized view",
            Self::Table(_) => "table",
            Self::Index(_) => "index",
            Self::Sequence(_) => "sequence",
            Self::View(_) => "view",
        }
    }
}
