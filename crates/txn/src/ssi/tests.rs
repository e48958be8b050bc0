use std::sync::Arc;

use plimsoll_base::vfs::SimVfs;
use plimsoll_base::{BlockNo, Health, Oid, Result, RowId, SessionId, Waiter, Xid};
use plimsoll_memory::{Account, KB, MB};
use plimsoll_slru::{Slru, SlruKind};

use super::*;

const TABLE: Oid = Oid(20_000);

struct World {
    ssi: Arc<Ssi>,
    account: Account,
}

impl World {
    fn new() -> Self {
        let (account, vfs) = (Account::standalone(32 * MB), Arc::new(SimVfs::new(1)));
        let kind = SlruKind::Serializable;
        let log = Slru::open(kind, vfs, "/log".into(), 16, &account, Health::default(), None);
        Self { ssi: Ssi::with_memory(log.unwrap(), &account, 32 * KB).unwrap(), account }
    }

    fn session(&self, id: i32) -> Serializable {
        Serializable::new(&self.ssi, &Arc::new(Waiter::new(SessionId(id))), &self.account).unwrap()
    }

    fn begin(&self, id: i32, read_only: bool) -> Serializable {
        let session = self.session(id);
        session.begin(read_only, false, || Ok(())).unwrap();
        session
    }

    fn locks(&self) -> Vec<Target> {
        self.ssi.list(&self.account).unwrap().iter().map(|(target, _)| *target).collect()
    }
}

fn row(block: u32, slot: u16) -> Target {
    Target::row(TABLE, RowId { block: BlockNo(block), slot })
}

fn commit(session: &Serializable) -> Result<()> {
    session.prepare_commit()?;
    session.end(true);
    Ok(())
}

fn reason(outcome: Result<()>) -> String {
    outcome.unwrap_err().detail.as_ref().unwrap().replace("Reason code: Canceled on ", "")
}

#[test]
fn write_skew_fails_the_second_to_commit() {
    let world = World::new();
    let (first, second) = (world.begin(1, false), world.begin(2, false));
    first.lock(Target::whole(TABLE)).unwrap();
    second.lock(Target::whole(TABLE)).unwrap();
    first.write(row(0, 1), Xid::top(10), true).unwrap();
    second.write(row(0, 2), Xid::top(11), true).unwrap();
    commit(&first).unwrap();
    assert_eq!(reason(commit(&second)), "identification as a pivot, during commit attempt.");
    second.end(false);
    assert!(world.locks().is_empty());
}

#[test]
fn a_reader_is_harmful_only_if_it_saw_the_first_commit() {
    for reader_starts_late in [false, true] {
        let world = World::new();
        let (pivot, last) = (world.begin(1, false), world.begin(2, false));
        let early = (!reader_starts_late).then(|| world.begin(3, true));
        pivot.lock(row(0, 1)).unwrap();
        last.write(row(0, 1), Xid::top(10), true).unwrap();
        commit(&last).unwrap();
        let reader = early.unwrap_or_else(|| world.begin(3, true));
        reader.lock(row(0, 2)).unwrap();
        assert_eq!(pivot.write(row(0, 2), Xid::top(11), true).is_err(), reader_starts_late);
    }
}

#[test]
fn locks_coarsen_and_follow_splits() {
    let world = World::new();
    let reader = world.begin(1, false);
    (1..=3).for_each(|slot| reader.lock(row(7, slot)).unwrap());
    assert_eq!(world.locks(), [Target::page(TABLE, BlockNo(7))]);
    world.ssi.copy_page_locks(TABLE, BlockNo(7), BlockNo(8));
    assert!(world.locks().contains(&Target::page(TABLE, BlockNo(8))));
    (10..40).for_each(|block| reader.lock(row(block, 1)).unwrap());
    assert_eq!(world.locks(), [Target::whole(TABLE)]);
    (1..1000).for_each(|table| reader.lock(Target::whole(Oid(TABLE.0 + table))).unwrap());
    assert_eq!(world.locks(), [Target::EVERYTHING]);
}

#[test]
fn a_summarised_transaction_still_shows_write_skew() {
    for write_first in [false, true] {
        let world = World::new();
        let (old, other) = (world.begin(1, false), world.begin(2, false));
        other.lock(row(0, 1)).unwrap();
        other.write(row(0, 2), Xid::top(10), true).unwrap();
        commit(&other).unwrap();
        for number in 100..1100 {
            let busy = world.begin(3, false);
            busy.lock(Target::page(Oid(30_000), BlockNo(number))).unwrap();
            busy.write(Target::whole(Oid(30_001)), Xid::top(number.into()), true).unwrap();
            commit(&busy).unwrap();
        }
        assert!(world.locks().len() < 20);
        let write = || old.write(row(0, 1), Xid::top(2000), true);
        let read = || old.read_row(Some(Xid::top(10)));
        if write_first {
            write().unwrap();
            assert!(reason(read()).ends_with("old committed transaction 10."));
        } else {
            read().unwrap();
            assert_eq!(reason(write()), "identification as a pivot, during write.");
        }
    }
}

#[test]
fn a_deferrable_reader_takes_snapshots_until_one_is_safe() {
    let world = World::new();
    let (pivot, last) = (world.begin(1, false), world.begin(2, false));
    pivot.lock(row(0, 1)).unwrap();
    last.write(row(0, 1), Xid::top(10), true).unwrap();
    commit(&last).unwrap();
    let reader = world.session(3);
    let reader = std::thread::spawn(move || {
        let mut taken = 1..;
        (reader.begin(true, true, || Ok(taken.next())).unwrap(), reader.tracks(TABLE))
    });
    while world.ssi.safe_snapshot_blockers(SessionId(3)) != [SessionId(1)] {
        std::thread::yield_now();
    }
    pivot.write(row(0, 2), Xid::top(11), true).unwrap();
    commit(&pivot).unwrap();
    assert_eq!(reader.join().unwrap(), (Some(2), false));
}
