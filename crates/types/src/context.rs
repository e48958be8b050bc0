//! What functions may know about the session that calls them.

use std::any::Any;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_memory::{Account, Charge};

use crate::{Locals, Shape, Type};

/// The session, as functions see it.
pub trait Context: Any {
    fn locals(&self) -> &Locals;

    /// When the transaction began, as a `timestamptz`.
    fn transaction_time(&self) -> i64;

    /// When the statement arrived, as a `timestamptz`.
    fn statement_time(&self) -> i64;

    /// Fails if the statement was cancelled. Long loops call it.
    fn poll(&self) -> Result<()>;

    /// Reads a value of the `reg*` type `ty` that is not a number.
    fn object_oid(&self, ty: Type, name: &str) -> Result<Oid> {
        Err(Error::unsupported(format_args!("looking up {ty} \"{name}\" without a catalog")))
    }

    /// The name of a value of a `reg*` type, quoted and qualified as needed, if the object exists.
    fn object_name(&self, _ty: Type, _oid: Oid) -> Result<Option<String>> {
        Ok(None)
    }

    /// A copy of the definition of a user's type, for which `charge` has grown.
    fn user_type(&self, _oid: Oid, _charge: &mut Charge) -> Result<Option<Shape>> {
        Ok(None)
    }

    /// Changes whenever [`user_type`](Self::user_type) may answer differently.
    fn catalog_version(&self) -> [u64; 2] {
        [0; 2]
    }

    /// The number of the top-level transaction, if it has one yet.
    fn transaction_number(&self) -> Option<u64> {
        None
    }

    /// Whether an error may quote the values in a table.
    fn may_quote(&self, _table: Oid) -> bool {
        true
    }
}

/// A context with default settings and no catalog: for immutable functions, tools and tests.
pub struct Standalone {
    locals: Locals,
    time: i64,
}

impl Standalone {
    pub fn new(account: &Account) -> Self {
        Self { locals: Locals::new(account), time: plimsoll_base::clock::timestamp() }
    }
}

impl Context for Standalone {
    fn locals(&self) -> &Locals {
        &self.locals
    }

    fn transaction_time(&self) -> i64 {
        self.time
    }

    fn statement_time(&self) -> i64 {
        self.time
    }

    fn poll(&self) -> Result<()> {
        Ok(())
    }
}
