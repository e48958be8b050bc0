//! The set of running transactions, which snapshots copy without writing to it.
//!
//! # Invariants
//! - T1: `version` is odd while the set changes, so a copy made between two equal, even readings
//!   shows the set at one moment.
//! - T2: a session advertises a snapshot's xmin and then sees `version` unchanged. The horizon is
//!   worked out in the other order, so it either finds that xmin or is no later than it.

use crate::sync::{AtomicU64, AtomicUsize, Mutex, MutexGuard, Ordering, fence};

/// Advertised by a session that has no snapshot.
pub(crate) const NO_XMIN: u64 = u64::MAX;

pub(crate) struct Running {
    version: AtomicU64,
    /// The number that the next transaction or subtransaction gets.
    next: AtomicU64,
    len: AtomicUsize,
    /// The numbers of top-level transactions, ascending.
    numbers: Box<[AtomicU64]>,
    writer: Mutex<()>,
}

/// The right to change the set. Held for a few stores.
pub(crate) struct Changing<'a> {
    set: &'a Running,
    _lock: MutexGuard<'a, ()>,
}

impl Running {
    pub(crate) fn new(capacity: usize, next: u64) -> Self {
        Self {
            version: AtomicU64::new(0),
            next: AtomicU64::new(next),
            len: AtomicUsize::new(0),
            numbers: (0..capacity).map(|_| AtomicU64::new(0)).collect(),
            writer: Mutex::new(()),
        }
    }

    #[inline]
    fn members(&self) -> &[AtomicU64] {
        &self.numbers[..self.len.load(Ordering::Relaxed)]
    }

    #[inline]
    pub(crate) fn next(&self) -> u64 {
        self.next.load(Ordering::Relaxed)
    }

    /// Runs `look` on the set as it is at one moment (T1), and returns that moment's version too.
    #[inline]
    fn read<T>(&self, mut look: impl FnMut() -> T) -> (u64, T) {
        let version = self.version.load(Ordering::Acquire);
        if version.is_multiple_of(2) {
            let seen = look();
            fence(Ordering::Acquire);
            if self.version.load(Ordering::Relaxed) == version {
                return (version, seen);
            }
        }
        let _lock = self.writer.lock();
        (self.version.load(Ordering::Relaxed), look())
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.read(|| self.members().iter().any(|member| member.load(Ordering::Relaxed) == number)).1
    }

    #[inline]
    fn first(&self) -> u64 {
        self.members().first().map_or(self.next(), |first| first.load(Ordering::Relaxed))
    }

    /// Every transaction with a lower number has ended.
    #[inline]
    pub(crate) fn oldest(&self) -> u64 {
        self.read(|| self.first()).1
    }

    /// Copies the set into `out`, advertises its xmin unless an older one is, and returns the
    /// version and the next number.
    pub(crate) fn snapshot(&self, out: &mut Vec<u64>, advertised: &AtomicU64) -> (u64, u64) {
        loop {
            let (version, next) = self.read(|| {
                out.clear();
                out.extend(self.members().iter().map(|member| member.load(Ordering::Relaxed)));
                self.next()
            });
            if self.advertise(version, out.first().copied().unwrap_or(next), advertised) {
                return (version, next);
            }
        }
    }

    /// Advertises the `xmin` of the set at `version`, and says whether that is still the set (T2).
    #[inline]
    pub(crate) fn advertise(&self, version: u64, xmin: u64, advertised: &AtomicU64) -> bool {
        if xmin < advertised.load(Ordering::Relaxed) {
            advertised.store(xmin, Ordering::Relaxed);
            fence(Ordering::SeqCst);
        }
        self.version.load(Ordering::Acquire) == version
    }

    /// A number below which every transaction has ended for every snapshot, present or future, and
    /// which of the `advertised` set it, if one did.
    pub(crate) fn horizon<'a>(
        &self,
        advertised: impl Iterator<Item = &'a AtomicU64>,
    ) -> (u64, Option<usize>) {
        let mut horizon = (self.oldest(), None);
        fence(Ordering::SeqCst);
        for (index, xmin) in advertised.enumerate() {
            let xmin = xmin.load(Ordering::Acquire);
            if xmin < horizon.0 {
                horizon = (xmin, Some(index));
            }
        }
        horizon
    }

    /// The set and the next number. Whoever joins it later sees what the caller did before.
    pub(crate) fn lock_and_list(&self) -> (Vec<u64>, u64) {
        let _lock = self.writer.lock();
        (self.members().iter().map(|member| member.load(Ordering::Relaxed)).collect(), self.next())
    }

    pub(crate) fn lock(&self) -> Changing<'_> {
        Changing { set: self, _lock: self.writer.lock() }
    }
}

impl Changing<'_> {
    fn change(&self, change: impl FnOnce(&Running)) {
        let version = self.set.version.load(Ordering::Relaxed);
        self.set.version.store(version + 1, Ordering::Relaxed);
        fence(Ordering::Release);
        change(self.set);
        self.set.version.store(version + 2, Ordering::Release);
    }

    /// Hands out the next number, which joins the set if it is a `top`-level transaction's.
    pub(crate) fn assign(&self, top: bool) -> u64 {
        let number = self.set.next();
        self.change(|set| {
            set.next.store(number + 1, Ordering::Relaxed);
            if top {
                let len = set.members().len();
                set.numbers[len].store(number, Ordering::Relaxed);
                set.len.store(len + 1, Ordering::Relaxed);
            }
        });
        number
    }

    pub(crate) fn remove(&self, number: u64) {
        self.change(|set| {
            let members = set.members();
            let place = members.iter().position(|member| member.load(Ordering::Relaxed) == number);
            for pair in members[place.expect("only a running transaction ends")..].windows(2) {
                pair[0].store(pair[1].load(Ordering::Relaxed), Ordering::Relaxed);
            }
            set.len.store(members.len() - 1, Ordering::Relaxed);
        });
    }

    /// Moves the next number forward, during recovery.
    pub(crate) fn skip_to(&self, next: u64) {
        self.change(|set| set.next.store(next, Ordering::Relaxed));
    }
}
