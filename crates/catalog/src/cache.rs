//! What sessions have lately read of the committed catalog.
//!
//! # Invariants
//! - C3: a transaction that changed the catalog calls [`Cache::invalidate`] after it becomes
//!   visible and before it releases its locks. So whoever gets one of those locks finds no stale
//!   entry, and a new version.
//! - C4: an entry is kept only if the version is still what it was before the entry's snapshot was
//!   taken. So a slow load cannot undo an invalidation.

use std::sync::Arc;

use plimsoll_base::Oid;
use plimsoll_base::hash::HashMap;
use plimsoll_base::sync::{AtomicU64, Ordering, RwLock};
use plimsoll_memory::{Account, Charge, Reclaim};

use crate::key::Key;
use crate::{ColumnStatistics, Object};

/// The cache holds at most one part in this many of the memory limit.
const SHARE: usize = 32;
/// A slot in a table that may be half empty, and a name.
const ENTRY_OVERHEAD: usize = 256;

#[derive(Clone)]
pub(crate) enum Cached {
    /// `None`: nothing has this name.
    Name(Option<Oid>),
    Object(Object),
    Statistics(Option<Arc<ColumnStatistics>>),
    Grants(Arc<crate::Grants>),
}

struct Entry {
    value: Cached,
    charge: Charge,
}

pub(crate) struct Cache {
    /// Changes only under the write lock of `entries`.
    version: AtomicU64,
    entries: RwLock<HashMap<Key, Entry>>,
    account: Account,
}

impl Cache {
    pub(crate) fn new(account: Account) -> Self {
        Self { version: AtomicU64::new(0), entries: RwLock::default(), account }
    }

    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Cached> {
        self.entries.read().get(key).map(|entry| entry.value.clone())
    }

    /// Keeps `value`, which takes `bytes` and was read after seeing `version`, if there is room.
    pub(crate) fn offer(&self, version: u64, key: Key, value: Cached, bytes: usize) {
        let (bytes, capacity) = (bytes + ENTRY_OVERHEAD, self.account.budget().limit() / SHARE);
        if bytes > capacity {
            return;
        }
        if self.account.charged() + bytes > capacity {
            self.reclaim(bytes.max(capacity / 4));
        }
        // Not `grow_if_idle`: the pool takes all that is idle, and an entry is worth many pages.
        let Ok(charge) = self.account.charge(bytes) else { return };
        let mut entries = self.entries.write();
        if self.version() == version {
            entries.insert(key, Entry { value, charge });
        }
    }

    /// Forgets everything. Loading a table costs microseconds, and plans are remade anyway.
    pub(crate) fn invalidate(&self) {
        let mut entries = self.entries.write();
        self.version.fetch_add(1, Ordering::Release);
        *entries = HashMap::default();
    }
}

impl Reclaim for Cache {
    /// Evicts in hash order, which is as good as at random.
    fn reclaim(&self, bytes: usize) -> usize {
        let mut entries = self.entries.write();
        let mut freed = 0;
        entries.retain(|_, entry| {
            let keep = freed >= bytes;
            if !keep {
                freed += entry.charge.bytes();
            }
            keep
        });
        entries.shrink_to_fit();
        freed
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_memory::MB;

    use super::*;

    fn offer(cache: &Cache, version: u64, oid: u32) {
        cache.offer(version, Key::object(Oid(oid)), Cached::Name(None), 1000);
    }

    #[test]
    fn a_load_that_began_before_an_invalidation_is_not_kept() {
        let cache = Cache::new(Account::standalone(32 * MB));
        let before = cache.version();
        cache.invalidate();
        offer(&cache, before, 1);
        offer(&cache, cache.version(), 2);
        assert!(cache.get(&Key::object(Oid(1))).is_none());
        assert!(cache.get(&Key::object(Oid(2))).is_some());
    }

    #[test]
    fn stays_within_its_share_and_gives_all_back() {
        let account = Account::standalone(32 * MB);
        let cache = Cache::new(account.clone());
        for oid in 0..5000 {
            offer(&cache, 0, oid);
            assert!(account.charged() <= MB);
        }
        assert!(cache.get(&Key::object(Oid(4999))).is_some());
        assert!(cache.reclaim(usize::MAX) > MB / 2);
        assert_eq!(account.charged(), 0);
    }
}
