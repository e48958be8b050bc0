//! What a server needs of the catalog before a client has a session.

use std::sync::Arc;

use plimsoll_base::settings::setting;
use plimsoll_base::{Result, SessionId, Waiter, clock};
use plimsoll_catalog::{CatalogSession, Objects, Role, oids};
use plimsoll_memory::{Account, Consumer, KB};
use plimsoll_storage::{Access, Durability};

use crate::Shared;
use crate::password::{self, Key, Verifier};

/// Enough for a look-up, so that one works when the budget is spent.
const ALLOWANCE: usize = 128 * KB;

/// Looks roles up, and waits for no lock and no memory.
pub struct Doorkeeper {
    shared: Arc<Shared>,
    catalog: CatalogSession,
    access: Access,
    fallback_seed: Key,
}

impl Doorkeeper {
    pub(crate) fn new(shared: &Arc<Shared>) -> Result<Self> {
        let account = Account::with_allowance(&shared.budget, Consumer::Sessions, ALLOWANCE)?;
        Ok(Self {
            shared: shared.clone(),
            catalog: CatalogSession::new(shared.catalog.clone()),
            access: shared.storage.connect(Arc::new(Waiter::new(SessionId(0))), &account)?,
            fallback_seed: password::secret()?,
        })
    }

    fn in_transaction<T>(&self, work: impl FnOnce(Objects<'_>) -> Result<T>) -> Result<T> {
        self.access.account().mark_stack();
        self.access.txn().begin();
        let end = || self.catalog.end_transaction();
        work(self.catalog.objects(&self.access))
            .and_then(|value| self.access.commit(Durability::Flush, end).map(|()| value))
            .inspect_err(|_| self.access.abort(end))
    }

    fn iterations(&self) -> u32 {
        self.shared.settings.current().values.get(setting::SCRAM_ITERATIONS) as u32
    }

    /// What to check `user`'s password against. If there is no such role, or its password is
    /// missing or has expired, that is a decoy: a stranger learns nothing of which roles exist.
    pub fn verifier(&self, user: &str) -> Result<Verifier> {
        let (role, first) =
            self.in_transaction(|it| Ok((it.find_role(user)?, it.role(oids::POSTGRES_ROLE)?)))?;
        let role = role.filter(|it| it.valid_until.is_none_or(|end| clock::timestamp() < end));
        if let Some(verifier) = role.and_then(|it| Verifier::parse(it.password.as_ref()?)) {
            return Ok(verifier);
        }
        // A decoy that changed with each start would give itself away.
        let seed = first.as_ref().and_then(|it| it.password.as_ref()).map(String::as_bytes);
        Verifier::decoy(user, seed.unwrap_or(&self.fallback_seed), self.iterations())
    }

    /// Whether any role could log in with a password.
    pub fn knows_any_password(&self) -> Result<bool> {
        self.in_transaction(|objects| {
            for &oid in objects.roles()?.iter() {
                if objects.role(oid)?.is_some_and(|it| it.login && it.password.is_some()) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    /// Gives the first role a password unless it has one, and says whether it did. For before
    /// anybody has connected.
    pub fn set_first_password(&self, password: &str) -> Result<bool> {
        self.in_transaction(|objects| {
            let role = objects.role(oids::POSTGRES_ROLE)?;
            let Some(role) = role.filter(|it| it.password.is_none()) else { return Ok(false) };
            let verifier = Verifier::new(password, self.iterations(), self.access.waiter())?;
            objects.save(Role { password: Some(verifier.to_string()), ..Role::clone(&role) })?;
            Ok(true)
        })
    }
}
