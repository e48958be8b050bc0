//! Tables and their columns.

use plimsoll_base::{FileId, Oid};
use plimsoll_types::{Datum, Type, Typmod};
use serde::{Deserialize, Serialize};

use super::{Constraint, ConstraintKind, Index, oids};

/// A column's place in the stored row, from 0. Dropped columns keep theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u16);

impl ColumnId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }

    /// The number that clients see, from 1.
    pub fn attnum(self) -> i16 {
        self.0 as i16 + 1
    }
}

/// An expression over one table's row, kept as canonical SQL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredExpr {
    /// Names columns by their present names, and relations by id: `nextval('16385'::regclass)`.
    pub sql: String,
    /// The columns that it reads, in order of first mention.
    pub columns: Vec<ColumnId>,
    /// The relations that its `regclass` constants name, and the users' types that it names.
    pub relations: Vec<Oid>,
}

/// What a column reads as in rows that were stored before it was added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MissingValue {
    #[default]
    Null,
    Int(i64),
    /// As bits, because JSON has no NaN.
    Float(u64),
    Bytes(Vec<u8>),
}

impl MissingValue {
    pub fn new(datum: Datum<'_>) -> Self {
        match datum {
            Datum::Null => Self::Null,
            Datum::Int(value) => Self::Int(value),
            Datum::Float(value) => Self::Float(value.to_bits()),
            Datum::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
        }
    }

    pub fn datum(&self) -> Datum<'_> {
        match self {
            Self::Null => Datum::Null,
            Self::Int(value) => Datum::Int(*value),
            Self::Float(bits) => Datum::Float(f64::from_bits(*bits)),
            Self::Bytes(bytes) => Datum::Bytes(bytes),
        }
    }
}

/// `GENERATED ... AS IDENTITY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// `ALWAYS`, and not `BY DEFAULT`.
    pub always: bool,
    pub sequence: Oid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub typmod: Typmod,
    /// The domain that it was declared with. `ty` and `typmod` are then what lies under that.
    #[serde(default)]
    pub domain: Option<Oid>,
    /// [`Oid::NONE`] unless one was named.
    pub collation: Oid,
    /// New rows may not hold NULL here. Mirrors the table's [`ConstraintKind::NotNull`] for this
    /// column; old rows obey only if that is validated.
    #[serde(skip)]
    pub not_null: bool,
    /// Already of the column's type. An identity column has `nextval` of its sequence here, and a
    /// generated column its expression.
    pub default: Option<StoredExpr>,
    /// Names the default in `pg_attrdef`.
    pub default_oid: Oid,
    pub identity: Option<Identity>,
    /// `GENERATED ALWAYS AS (default)`.
    pub generated: bool,
    /// It was declared VIRTUAL, and has that kind's restrictions. It is stored all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_virtual: bool,
    /// The codes of `SET STORAGE` and `SET COMPRESSION`. They are only kept for dumps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<u8>,
    pub missing: MissingValue,
    /// From `SET STATISTICS`.
    pub statistics_target: Option<u16>,
    /// Invisible, and NULL in new rows. It keeps its type, which old rows need to be read.
    pub dropped: bool,
}

impl Column {
    /// The id of the type that it was declared with.
    pub fn type_oid(&self) -> Oid {
        self.domain.unwrap_or(self.ty.oid())
    }

    /// The user's type that it was declared with, or an array of.
    pub fn definition(&self) -> Option<Oid> {
        self.domain.or(self.ty.definition())
    }

    pub fn new(name: impl Into<String>, ty: Type, typmod: Typmod) -> Self {
        Self {
            name: name.into(),
            ty,
            typmod,
            domain: None,
            collation: Oid::NONE,
            not_null: false,
            default: None,
            default_oid: Oid::NONE,
            identity: None,
            generated: false,
            is_virtual: false,
            storage: None,
            compression: None,
            missing: MissingValue::Null,
            statistics_target: None,
            dropped: false,
        }
    }
}

/// A relation's size when it was last vacuumed, analysed or indexed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub pages: u32,
    /// `None` until first counted.
    pub rows: Option<u64>,
    /// How many of a table's pages the visibility map marked so.
    pub all_visible: u32,
    pub all_frozen: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Table {
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub file: FileId,
    /// As given in `WITH (fillfactor = n)`.
    pub fillfactor: Option<u8>,
    #[serde(default)]
    pub replica_identity: super::ReplicaIdentity,
    /// The names and values of `WITH (...)`, in the order given.
    pub parameters: Vec<(String, String)>,
    /// Indexed by [`ColumnId`].
    pub columns: Vec<Column>,
    pub materialized: Option<Box<super::Materialized>>,
    /// The index that `CLUSTER ON` named. It may have been dropped since.
    pub clustered: Option<Oid>,
    /// `DISABLE TRIGGER ALL`: changes of its rows neither check nor act on foreign keys.
    pub ignores_keys: bool,
    #[serde(skip)]
    pub schema_name: String,
    /// Oldest first.
    #[serde(skip)]
    pub indexes: Vec<Index>,
    /// Oldest first.
    #[serde(skip)]
    pub constraints: Vec<Constraint>,
    /// The foreign keys that point here, the table's own included. Oldest first.
    #[serde(skip)]
    pub referenced_by: Vec<Constraint>,
    #[serde(skip)]
    pub size: Size,
}

impl Table {
    /// A table in `public` with no indexes or constraints.
    pub fn new(oid: Oid, name: impl Into<String>, file: FileId, columns: Vec<Column>) -> Self {
        Self {
            oid,
            schema: oids::PUBLIC_SCHEMA,
            name: name.into(),
            owner: oids::POSTGRES_ROLE,
            file,
            fillfactor: None,
            replica_identity: Default::default(),
            parameters: Vec::new(),
            columns,
            materialized: None,
            clustered: None,
            ignores_keys: false,
            schema_name: "public".into(),
            indexes: Vec::new(),
            constraints: Vec::new(),
            referenced_by: Vec::new(),
            size: Size::default(),
        }
    }

    /// About how much memory the definition takes: what a holder outside the cache charges.
    pub fn bytes(&self) -> usize {
        const NAME: usize = 64;
        let of_expr =
            |it: &StoredExpr| it.sql.len() + 2 * it.columns.len() + 4 * it.relations.len();
        let of_column = |it: &Column| {
            let default = it.default.as_ref().map_or(0, of_expr);
            size_of::<Column>() + NAME + default + it.missing.datum().bytes().len()
        };
        let of_index = |it: &Index| {
            let keys = size_of_val(&it.keys[..]) + it.expressions().map(of_expr).sum::<usize>();
            size_of::<Index>() + NAME + keys
        };
        let of_constraint = |it: &Constraint| match &it.kind {
            ConstraintKind::Check(expr) => size_of::<Constraint>() + NAME + of_expr(expr),
            _ => size_of::<Constraint>() + 2 * NAME,
        };
        let constraints = self.constraints.iter().chain(&self.referenced_by).map(of_constraint);
        let parts = self.columns.iter().map(of_column).chain(self.indexes.iter().map(of_index));
        let query = self.materialized.as_ref().map_or(0, |it| 4 * it.view.query.len());
        let parameters = self.parameters.iter().map(|it| 2 * NAME + it.1.len());
        size_of::<Self>()
            + 2 * NAME
            + query
            + parts.chain(parameters).chain(constraints).sum::<usize>()
    }

    pub fn is_materialized(&self) -> bool {
        self.materialized.is_some()
    }

    pub fn is_temporary(&self) -> bool {
        self.file.is_temporary()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|it| it.0 == name).map(|it| &*it.1)
    }

    pub fn column(&self, id: ColumnId) -> &Column {
        &self.columns[id.index()]
    }

    /// The columns that have not been dropped.
    pub fn live_columns(&self) -> impl Iterator<Item = (ColumnId, &Column)> {
        (0..).map(ColumnId).zip(&self.columns).filter(|(_, column)| !column.dropped)
    }

    pub fn find_column(&self, name: &str) -> Option<ColumnId> {
        self.live_columns().find(|(_, column)| column.name == name).map(|(id, _)| id)
    }

    pub fn index(&self, oid: Oid) -> Option<&Index> {
        self.indexes.iter().find(|index| index.oid == oid)
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.primary)
    }

    pub fn find_constraint(&self, name: &str) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.name == name)
    }

    pub fn not_null_constraint(&self, column: ColumnId) -> Option<&Constraint> {
        self.constraints.iter().find(|it| it.kind == ConstraintKind::NotNull(column))
    }

    /// The primary key or unique constraint that `index` enforces.
    pub fn constraint_of_index(&self, index: Oid) -> Option<&Constraint> {
        self.constraints.iter().find(|constraint| constraint.own_index() == Some(index))
    }
}
