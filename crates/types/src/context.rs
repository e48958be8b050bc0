//! What functions may know about the session that calls them.

use std::{any::Any, cell::Cell};

use plimsoll_base::{Error, Oid, Result};
use plimsoll_memory::Account;

use crate::Type;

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

/// The settings and caches that this crate keeps for one session. `Send`, but not `Sync`.
pub struct Locals {
    account: Account,
    pub(crate) extra_float_digits: Cell<i32>,
}

impl Locals {
    /// The settings that [`configure`](Self::configure) must be told of, in lower case.
    pub const SETTINGS: [&str; 5] =
        ["timezone", "datestyle", "intervalstyle", "extra_float_digits", "bytea_output"];

    pub fn new(account: &Account) -> Self {
        Self { account: account.clone(), extra_float_digits: Cell::new(1) }
    }

    #[inline]
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// Adopts a value of one of [`SETTINGS`](Self::SETTINGS), and returns it as SHOW spells it.
    /// After an error nothing has changed.
    pub fn configure(&self, setting: &str, value: &str) -> Result<String> {
        if let ("extra_float_digits", Ok(digits)) = (setting, value.parse()) {
            self.extra_float_digits.set(digits);
        }
        Ok(value.to_owned())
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
