//! The extensions that a database has installed.

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

/// Its functions are no objects of their own: what calls one depends on the extension.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extension {
    pub oid: Oid,
    pub database: Oid,
    /// Where its functions are.
    pub schema: Oid,
    pub name: String,
    pub owner: Oid,
}
