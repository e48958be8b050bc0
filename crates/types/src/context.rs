//! What functions may know about the session that calls them.

use std::any::Any;

use plimsoll_base::{Error, Oid, Result};
use plimsoll_memory::Account;

use crate::{Locals, Type};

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
