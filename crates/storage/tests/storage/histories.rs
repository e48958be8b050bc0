//! Random transactions, and the graph of what the committed ones read from and wrote over.
//!
//! A row's value is the number of the transaction that wrote it. Even keys start present and may
//! be deleted, odd ones start absent and may be inserted, so a missing row names a version too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_storage::{Change, HeapScan, Order, Outcome, Unique};
use plimsoll_txn::{Isolation, Mode};

use crate::rig::{HEAP, Rig, Session, TREE, decode, encode, key_bytes};

const KEYS: u32 = 400;
/// Work stays within this many keys of a point that moves on, so that absent keys do not run out.
const WINDOW: u32 = 16;
const INITIAL: i64 = 0;
const DELETED: i64 = -1;

type Version = (u32, i64);

#[derive(Default)]
struct Record {
    number: i64,
    read: Vec<Version>,
    /// Each version replaced, and the value of its successor.
    wrote: Vec<(Version, i64)>,
}

struct Client {
    session: Session,
    isolation: Isolation,
    random: fastrand::Rng,
    open: Option<Record>,
    next_number: i64,
    committed: Vec<Record>,
}

fn version(key: u32, value: Option<i64>) -> Version {
    (key, value.unwrap_or(if key.is_multiple_of(2) { DELETED } else { INITIAL }))
}

impl Client {
    fn new(rig: &Rig, isolation: Isolation, seed: u64, id: u64) -> Self {
        Self {
            session: rig.session(),
            isolation,
            random: fastrand::Rng::with_seed(seed * 100 + id),
            open: None,
            next_number: (id as i64 + 1) << 20,
            committed: Vec::new(),
        }
    }

    /// One statement, or the end of a transaction. `progress` runs from 0 to 1.
    fn step(&mut self, progress: f64) {
        let mut record = self.open.take().unwrap_or_else(|| {
            let (txn, read_only) = (self.session.0.txn(), self.random.u8(..4) == 0);
            txn.begin();
            txn.set_mode(Mode { isolation: self.isolation, read_only, deferrable: false });
            self.next_number += 1;
            Record { number: self.next_number, ..Record::default() }
        });
        let key = (progress * f64::from(KEYS - 2 * WINDOW)) as u32 + self.random.u32(..WINDOW);
        let outcome = match self.random.u8(..20) {
            0..4 => match self.session.commit() {
                Ok(()) => return self.committed.push(record),
                failed => failed,
            },
            4..10 if !self.session.0.txn().mode().read_only => self.write(key, &mut record),
            10 if self.random.u8(..8) == 0 => self.read_table(&mut record),
            _ => self.read_range(key, &mut record),
        };
        let Err(error) = outcome else { return self.open = Some(record) };
        let expected = [
            SqlState::SERIALIZATION_FAILURE,
            SqlState::DEADLOCK_DETECTED,
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::UNIQUE_VIOLATION,
        ];
        assert!(expected.contains(&error.state), "{error:?}");
        self.session.abort();
    }

    fn read_range(&mut self, first: u32, record: &mut Record) -> Result<()> {
        let last = first + self.random.u32(..3);
        let (low, high) = (first.to_be_bytes(), last.to_be_bytes());
        let order = if self.random.bool() { Order::Forward } else { Order::Backward };
        let (lower, upper) = (Bound::Included(&low[..]), Bound::Included(&high[..]));
        let rows = self.session.range(TREE, lower, upper, order, &self.session.snapshot()?)?;
        let found: BTreeMap<_, _> = rows.into_iter().map(|(_, row)| row).collect();
        record.read.extend((first..=last).map(|key| version(key, found.get(&key).copied())));
        Ok(())
    }

    fn read_table(&self, record: &mut Record) -> Result<()> {
        let (access, snapshot) = (&self.session.0, self.session.snapshot()?);
        let (mut scan, mut batch) =
            (HeapScan::new(access, &HEAP, &snapshot)?, self.session.batch());
        let mut found = BTreeMap::new();
        while scan.next_page(access, &snapshot, &mut batch)? {
            found.extend(batch.rows.iter().map(|row| decode(batch.bytes(row))));
        }
        record.read.extend((0..KEYS).map(|key| version(key, found.get(&key).copied())));
        Ok(())
    }

    fn write(&mut self, key: u32, record: &mut Record) -> Result<()> {
        if record.wrote.iter().any(|((written, _), _)| *written == key) {
            return Ok(());
        }
        let (access, snapshot) = (&self.session.0, self.session.snapshot()?);
        let found = self.session.find(key, &snapshot)?;
        let old = version(key, found.map(|(_, value)| value));
        let lost = || Error::new(SqlState::SERIALIZATION_FAILURE, "concurrent update");
        record.read.push(old);
        let new = match found {
            None if old.1 == DELETED => return Ok(()),
            None => self.session.insert(key, record.number).map(|_| record.number)?,
            Some((id, _)) if key.is_multiple_of(2) && self.random.u8(..6) == 0 => {
                let done = access.delete(&HEAP, id, &snapshot)? == Outcome::Done(());
                done.then_some(DELETED).ok_or_else(lost)?
            }
            Some((id, _)) => {
                let change = Change { indexed: self.random.u8(..4) == 0, key: false };
                let row = encode(key, record.number);
                let Outcome::Done(new) = access.update(&HEAP, id, &row, change, &snapshot)? else {
                    return Err(lost());
                };
                if new.needs_entries {
                    access.insert_entry(
                        &TREE,
                        &HEAP,
                        &key_bytes(key),
                        &[],
                        new.id,
                        Unique::Kept,
                    )?;
                }
                record.number
            }
        };
        record.wrote.push((old, new));
        Ok(())
    }
}

fn filled_rig() -> Rig {
    let rig = Rig::new();
    let session = rig.session();
    (0..KEYS).step_by(2).for_each(|key| _ = session.insert(key, INITIAL).unwrap());
    session.commit().unwrap();
    rig
}

/// For each transaction, those that must come after it.
fn dependencies(clients: &[Client]) -> BTreeMap<i64, BTreeSet<i64>> {
    let records = || clients.iter().flat_map(|client| &client.committed);
    let (mut maker, mut replacer) = (BTreeMap::new(), BTreeMap::new());
    for record in records() {
        for &(old, new) in &record.wrote {
            maker.insert((old.0, new), record.number);
            assert_eq!(replacer.insert(old, record.number), None, "an update was lost");
        }
    }
    assert!(replacer.len() > 50, "too little committed to show anything");
    let mut after: BTreeMap<_, _> =
        records().map(|record| (record.number, BTreeSet::new())).collect();
    // Every write follows a read of what it replaces, so this covers write after write as well.
    for record in records() {
        for version in &record.read {
            assert!(version.1 == INITIAL || maker.contains_key(version), "a dirty read");
            let from = maker.get(version).map(|&maker| (maker, record.number));
            let to = replacer.get(version).map(|&replacer| (record.number, replacer));
            for (earlier, later) in from.into_iter().chain(to).filter(|(a, b)| a != b) {
                after.get_mut(&earlier).unwrap().insert(later);
            }
        }
    }
    after
}

fn has_cycle(mut after: BTreeMap<i64, BTreeSet<i64>>) -> bool {
    loop {
        let left: BTreeSet<_> = after.keys().copied().collect();
        after.retain(|_, later| !later.is_disjoint(&left));
        if after.len() == left.len() {
            return !after.is_empty();
        }
    }
}

/// One thread takes turns at random, so a seed replays exactly; a client that would wait aborts.
/// The first client is so slow that what it overlaps has to be summarised.
fn interleaved(isolation: Isolation, seed: u64) -> BTreeMap<i64, BTreeSet<i64>> {
    const STEPS: u32 = 5000;
    let (rig, mut random) = (filled_rig(), fastrand::Rng::with_seed(seed));
    let mut clients: Vec<_> = (0..5).map(|id| Client::new(&rig, isolation, seed, id)).collect();
    for client in &clients {
        client.session.0.txn().locks().set_timeouts(Duration::ZERO, Some(Duration::ZERO));
    }
    for step in 0..STEPS {
        let turn = if step % 600 == 0 { 0 } else { random.usize(1..clients.len()) };
        clients[turn].step(f64::from(step) / f64::from(STEPS));
    }
    dependencies(&clients)
}

#[test]
fn serializable_histories_have_no_cycle() {
    for seed in 0..6 {
        assert!(!has_cycle(interleaved(Isolation::Serializable, seed)), "seed {seed}");
    }
}

#[test]
fn repeatable_read_histories_have_write_skew() {
    let after = interleaved(Isolation::RepeatableRead, 0);
    let skewed = |(first, later): (&i64, &BTreeSet<i64>)| {
        later.iter().any(|second| after[second].contains(first))
    };
    assert!(after.iter().any(skewed));
    assert!(has_cycle(after));
}

#[test]
fn serializable_histories_of_racing_threads_have_no_cycle() {
    const STEPS: u32 = 2500;
    let rig = filled_rig();
    let mut clients: Vec<_> =
        (0..4).map(|id| Client::new(&rig, Isolation::Serializable, 7, id)).collect();
    let clock = std::sync::atomic::AtomicU32::new(0);
    std::thread::scope(|scope| {
        for client in &mut clients {
            scope.spawn(|| {
                for _ in 0..STEPS {
                    let now = clock.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                    client.step(f64::from(now) / f64::from(4 * STEPS));
                    std::thread::yield_now();
                }
                client.session.abort();
            });
        }
    });
    assert!(!has_cycle(dependencies(&clients)));
}

#[test]
fn a_lock_on_an_empty_range_follows_its_keys_through_splits() {
    let rig = Rig::new();
    let (first, second, filler) = (rig.session(), rig.session(), rig.session());
    for (session, key) in [(&first, 1000), (&second, 3)] {
        session.0.txn().set_mode(Mode { isolation: Isolation::Serializable, ..Mode::default() });
        assert_eq!(session.find(key, &session.snapshot().unwrap()).unwrap(), None);
    }
    (4..300).for_each(|key| _ = filler.insert(key, 0).unwrap());
    filler.commit().unwrap();
    first.insert(3, 0).unwrap();
    second.insert(1000, 0).unwrap();
    first.commit().unwrap();
    assert_eq!(second.commit().unwrap_err().state, SqlState::SERIALIZATION_FAILURE);
}
