//! The types that users define.

use plimsoll_base::Oid;
use plimsoll_types::{Shape, Type};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserType {
    /// Its array has the next id, and is no object of its own.
    pub oid: Oid,
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
    pub shape: Shape,
    /// The number of the transaction that made it.
    pub created_by: u64,
}

impl UserType {
    pub fn ty(&self) -> Type {
        match self.shape {
            Shape::Enum(_) => Type::enumeration(self.oid),
            Shape::Composite(_) => Type::composite(self.oid),
            Shape::Domain(base, _) => base,
        }
    }

    /// What `pg_type` calls its array.
    pub fn array_name(&self) -> String {
        format!("_{}", &self.name[..self.name.floor_char_boundary(crate::MAX_NAME - 1)])
    }
}

/// What the names of users' types in a query meant when it was stored, and the literals of those
/// types. So renaming a type or a label does not change its meaning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TypeUses {
    /// The qualifier as written, the name, and the type's id.
    pub names: Vec<(Option<String>, String, Oid)>,
    /// The type, the text as written, and the value.
    pub literals: Vec<(Type, String, Vec<u8>)>,
}
