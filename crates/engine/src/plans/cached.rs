//! A plan, with the key that says which statements it serves.

use std::sync::Arc;

use plimsoll_base::sync::AtomicBool;
use plimsoll_base::{Error, FileId, Oid, Result};
use plimsoll_memory::{Account, Charge};
use plimsoll_plan::{Command, Methods, Plan, TableLock};
use plimsoll_syntax::Lifted;
use plimsoll_types::Type;

use super::tailoring::Agreement;
use crate::Column;

/// All that a statement's meaning depends on, besides its text and the catalog.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Environment {
    pub database: Oid,
    pub role: Oid,
    pub search_path: Box<str>,
    pub methods: Methods,
}

/// A statement for which a plan is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    /// Of `shape`.
    pub hash: u64,
    /// The text with its literals taken out, or for a prepared statement the text itself.
    pub shape: &'a [u8],
    /// The parameters' types as given, if it is a prepared statement.
    pub declared: Option<&'a [Type]>,
    pub text: &'a str,
    pub literals: &'a [Lifted],
}

pub(super) struct Key {
    pub hash: u64,
    shape: Box<[u8]>,
    declared: Option<Box<[Type]>>,
    /// The literals that the plan did not lift, by ordinal, as they were written.
    exact: Vec<(usize, Box<str>)>,
    pub environment: Arc<Environment>,
    /// Of the catalog.
    pub version: u64,
}

impl Key {
    pub fn new(
        lookup: &Lookup<'_>,
        plan: &Plan,
        environment: Arc<Environment>,
        version: u64,
    ) -> Self {
        let mut lifted = vec![false; lookup.literals.len()];
        for literal in &plan.lifted {
            lifted[literal.ordinal as usize] = true;
        }
        let exact = (lookup.literals.iter().enumerate().filter(|&(ordinal, _)| !lifted[ordinal]))
            .map(|(ordinal, literal)| (ordinal, literal.raw(lookup.text).into()));
        Self {
            hash: lookup.hash,
            shape: lookup.shape.into(),
            declared: lookup.declared.map(Box::from),
            exact: exact.collect(),
            environment,
            version,
        }
    }

    #[inline]
    pub fn serves(&self, lookup: &Lookup<'_>) -> bool {
        self.hash == lookup.hash
            && *self.shape == *lookup.shape
            && self.declared.as_deref() == lookup.declared
            && self.exact.iter().all(|(at, raw)| **raw == *lookup.literals[*at].raw(lookup.text))
    }

    fn bytes(&self) -> usize {
        self.shape.len()
            + self.declared.as_deref().map_or(0, size_of_val)
            + self.exact.iter().map(|(_, raw)| raw.len() + 64).sum::<usize>()
            + size_of::<Environment>()
            + self.environment.search_path.len()
    }
}

/// What a plan rests on that can change while the catalog does not.
#[derive(Default)]
pub(crate) struct Assumptions {
    /// Snapshots whose `xmin` is at most this must not scan one of its indexes.
    pub unsafe_before: Option<u64>,
    /// The pages that each of its tables had.
    pub sizes: Vec<(FileId, u32)>,
}

pub(super) struct CachedPlan {
    pub plan: Arc<Plan>,
    pub columns: Option<Arc<[Column]>>,
    /// It inserts, updates or deletes, if only in a WITH clause.
    pub changes_rows: bool,
    /// Why the role that it was made for may not run it.
    pub refusal: Option<Error>,
    /// `None` if it is for one use.
    pub key: Option<Key>,
    pub assumed: Assumptions,
    /// Some session has seen that a table is now far larger than was assumed.
    pub outgrown: AtomicBool,
    pub agreement: Agreement,
    pub charge: Charge,
}

impl CachedPlan {
    /// `charge` already pays for `plan.bytes`.
    pub fn new(
        plan: Arc<Plan>,
        refusal: Option<Error>,
        key: Option<Key>,
        assumed: Assumptions,
        mut charge: Charge,
    ) -> Result<Self> {
        let describe = |column: &plimsoll_plan::ResultColumn| {
            let (table, attribute) = column.origin.unwrap_or((Oid::NONE, 0));
            let name = column.name.as_str().into();
            Column { name, ty: column.ty, modifier: column.typmod.0, table, attribute }
        };
        let columns: Option<Arc<[_]>> =
            plan.columns.as_ref().map(|columns| columns.iter().map(describe).collect());
        let bytes = size_of::<Self>()
            + size_of::<Plan>()
            + 2 * size_of_val(&*assumed.sizes)
            + columns.as_deref().map_or(0, Column::bytes_of)
            + key.as_ref().map_or(0, Key::bytes);
        let changes_rows = plan.command != Command::Select
            || plan.relations.iter().any(|relation| relation.lock == TableLock::RowExclusive);
        charge.grow(bytes)?;
        Ok(Self {
            plan,
            columns,
            changes_rows,
            refusal,
            key,
            assumed,
            outgrown: AtomicBool::new(false),
            agreement: Agreement::default(),
            charge,
        })
    }

    /// Passes its charge to `account`, if there is room for that.
    pub fn move_to(&mut self, account: &Account) -> bool {
        account.charge(self.charge.bytes()).map(|charge| self.charge = charge).is_ok()
    }
}
