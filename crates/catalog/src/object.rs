//! Any object: how it is stored, what it is called, and what it depends on.

use std::io;
use std::sync::Arc;

use plimsoll_base::{Error, FileId, Oid, Result};
use plimsoll_memory::{Account, Buffer};
use serde::{Serialize, de::DeserializeOwned};

use crate::key::{Class, Key};
use crate::{
    Constraint, ConstraintKind, Database, Extension, Index, Relation, Role, Schema, Sequence,
    Table, UserType, View,
};

#[derive(Clone, Debug)]
pub enum Object {
    Role(Arc<Role>),
    Database(Arc<Database>),
    Schema(Arc<Schema>),
    Relation(Relation),
    Constraint(Arc<Constraint>),
    Type(Arc<UserType>),
    Extension(Arc<Extension>),
}

macro_rules! object_from {
    ($($name:ident => $wrap:expr),*) => {$(
        impl From<$name> for Object {
            fn from(it: $name) -> Self {
                $wrap(Arc::new(it))
            }
        }
    )*};
}

object_from! {
    Role => Self::Role,
    Database => Self::Database,
    Schema => Self::Schema,
    Constraint => Self::Constraint,
    UserType => Self::Type,
    Extension => Self::Extension,
    Table => |it| Self::Relation(Relation::Table(it)),
    Index => |it| Self::Relation(Relation::Index(it)),
    Sequence => |it| Self::Relation(Relation::Sequence(it)),
    View => |it| Self::Relation(Relation::View(it))
}

/// The first byte of a stored definition.
pub(crate) mod kind {
    pub(crate) const ROLE: u8 = b'u';
    pub(crate) const DATABASE: u8 = b'd';
    pub(crate) const SCHEMA: u8 = b'n';
    pub(crate) const TABLE: u8 = b'r';
    pub(crate) const INDEX: u8 = b'i';
    pub(crate) const SEQUENCE: u8 = b'S';
    pub(crate) const VIEW: u8 = b'v';
    pub(crate) const CONSTRAINT: u8 = b'c';
    pub(crate) const TYPE: u8 = b't';
    pub(crate) const EXTENSION: u8 = b'x';
}

impl Object {
    pub fn oid(&self) -> Oid {
        match self {
            Self::Role(it) => it.oid,
            Self::Database(it) => it.oid,
            Self::Schema(it) => it.oid,
            Self::Relation(it) => it.oid(),
            Self::Constraint(it) => it.oid,
            Self::Type(it) => it.oid,
            Self::Extension(it) => it.oid,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Role(it) => &it.name,
            Self::Database(it) => &it.name,
            Self::Schema(it) => &it.name,
            Self::Relation(it) => it.name(),
            Self::Constraint(it) => &it.name,
            Self::Type(it) => &it.name,
            Self::Extension(it) => &it.name,
        }
    }

    pub fn file(&self) -> Option<FileId> {
        match self {
            Self::Relation(Relation::Table(it)) => Some(it.file),
            Self::Relation(Relation::Index(it)) => Some(it.file),
            Self::Relation(Relation::Sequence(it)) => Some(it.file),
            _ => None,
        }
    }

    /// The objects that cannot go while this one stays as it is, sorted. What holds it (its schema
    /// or database) is not listed: that finds it by name.
    pub fn dependencies(&self) -> Vec<Oid> {
        let mut oids = Vec::new();
        match self {
            Self::Role(_) | Self::Database(_) | Self::Schema(_) | Self::Extension(_) => {}
            Self::Type(it) => oids.extend(it.mentions()),
            Self::Relation(Relation::Table(table)) => {
                let defaults = table.live_columns().filter_map(|(_, it)| it.default.as_ref());
                oids.extend(defaults.flat_map(|expr| &expr.relations));
                // A default is no object of its own, so this is how its id leads to the table.
                let columns = table.live_columns().filter(|(_, it)| it.default.is_some());
                oids.extend(columns.map(|(_, it)| it.default_oid).filter(|&it| it != Oid::NONE));
            }
            Self::Relation(Relation::Index(index)) => {
                oids.push(index.table);
                oids.extend(index.expressions().flat_map(|expr| &expr.relations));
            }
            Self::Relation(Relation::Sequence(sequence)) => {
                oids.extend(sequence.owned_by.map(|owner| owner.table));
            }
            Self::Relation(Relation::View(_)) => {}
            Self::Constraint(constraint) => {
                oids.push(constraint.table);
                match &constraint.kind {
                    ConstraintKind::Check(expr) => oids.extend(&expr.relations),
                    ConstraintKind::Foreign(key) => oids.extend([key.parent, key.parent_index]),
                    _ => {}
                }
            }
        }
        if let Self::Relation(relation) = self {
            oids.extend(relation.definition().into_iter().flat_map(View::dependencies));
            let columns = relation.columns().unwrap_or_default().iter().filter(|it| !it.dropped);
            oids.extend(columns.filter_map(|it| it.definition()));
        }
        oids.sort_unstable();
        oids.dedup();
        oids.retain(|&oid| oid != self.oid());
        oids
    }

    pub(crate) fn name_key(&self) -> Key {
        match self {
            Self::Role(it) => Key::name(Oid::NONE, Class::Role, &it.name),
            Self::Database(it) => Key::name(Oid::NONE, Class::Database, &it.name),
            Self::Schema(it) => Key::name(it.database, Class::Schema, &it.name),
            Self::Relation(it) => Key::name(it.schema(), Class::Relation, it.name()),
            Self::Type(it) => Key::name(it.schema, Class::Type, &it.name),
            Self::Extension(it) => Key::name(it.database, Class::Extension, &it.name),
            Self::Constraint(it) => {
                Key::name(it.schema, Class::Constraint, &it.name).then(it.table)
            }
        }
    }

    /// The index of PostgreSQL's that two transactions would collide in over this object's name.
    pub(crate) fn name_index(&self) -> &'static str {
        match self {
            Self::Role(_) => "pg_authid_rolname_index",
            Self::Database(_) => "pg_database_datname_index",
            Self::Schema(_) => "pg_namespace_nspname_index",
            Self::Relation(_) => "pg_class_relname_nsp_index",
            Self::Type(_) => "pg_type_typname_nsp_index",
            Self::Extension(_) => "pg_extension_name_index",
            Self::Constraint(_) => "pg_constraint_conrelid_contypid_conname_index",
        }
    }

    pub(crate) fn kind(&self) -> u8 {
        match self {
            Self::Role(_) => kind::ROLE,
            Self::Database(_) => kind::DATABASE,
            Self::Schema(_) => kind::SCHEMA,
            Self::Relation(Relation::Table(_)) => kind::TABLE,
            Self::Relation(Relation::Index(_)) => kind::INDEX,
            Self::Relation(Relation::Sequence(_)) => kind::SEQUENCE,
            Self::Relation(Relation::View(_)) => kind::VIEW,
            Self::Constraint(_) => kind::CONSTRAINT,
            Self::Type(_) => kind::TYPE,
            Self::Extension(_) => kind::EXTENSION,
        }
    }

    pub(crate) fn encode(&self, account: &Account) -> Result<Buffer> {
        let mut out = Buffer::new(account);
        out.push(self.kind())?;
        match self {
            Self::Role(it) => write_json(&**it, &mut out),
            Self::Database(it) => write_json(&**it, &mut out),
            Self::Schema(it) => write_json(&**it, &mut out),
            Self::Relation(Relation::Table(it)) => write_json(&**it, &mut out),
            Self::Relation(Relation::Index(it)) => write_json(&**it, &mut out),
            Self::Relation(Relation::Sequence(it)) => write_json(&**it, &mut out),
            Self::Relation(Relation::View(it)) => write_json(&**it, &mut out),
            Self::Constraint(it) => write_json(&**it, &mut out),
            Self::Type(it) => write_json(&**it, &mut out),
            Self::Extension(it) => write_json(&**it, &mut out),
        }?;
        Ok(out)
    }

    /// The stored fields alone: a table comes without its indexes and constraints.
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(match bytes {
            [kind::ROLE, json @ ..] => read_json::<Role>(json)?.into(),
            [kind::DATABASE, json @ ..] => read_json::<Database>(json)?.into(),
            [kind::SCHEMA, json @ ..] => read_json::<Schema>(json)?.into(),
            [kind::TABLE, json @ ..] => read_json::<Table>(json)?.into(),
            [kind::INDEX, json @ ..] => read_json::<Index>(json)?.into(),
            [kind::SEQUENCE, json @ ..] => read_json::<Sequence>(json)?.into(),
            [kind::VIEW, json @ ..] => read_json::<View>(json)?.into(),
            [kind::TYPE, json @ ..] => read_json::<UserType>(json)?.into(),
            [kind::EXTENSION, json @ ..] => read_json::<Extension>(json)?.into(),
            [kind::CONSTRAINT, json @ ..] => read_json::<Constraint>(json)?.into(),
            _ => return Err(Error::corrupt("the catalog holds an object of an unknown kind")),
        })
    }
}

pub(crate) fn read_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|cause| Error::corrupt(format!("a catalog entry cannot be read: {cause}")))
}

pub(crate) fn write_json(value: &impl Serialize, out: &mut Buffer) -> Result<()> {
    struct Writer<'a> {
        out: &'a mut Buffer,
        refusal: Option<Error>,
    }

    impl io::Write for Writer<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.refusal = self.out.extend_from_slice(bytes).err();
            if self.refusal.is_some() { Err(io::ErrorKind::Other.into()) } else { Ok(bytes.len()) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut writer = Writer { out, refusal: None };
    let written = serde_json::to_writer(&mut writer, value);
    written.map_err(|cause| writer.refusal.unwrap_or_else(|| Error::internal(cause.to_string())))
}
