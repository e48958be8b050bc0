//! Power cuts and failing calls, at any moment, recovery included.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_base::{Oid, Result, SqlState};
use plimsoll_storage::Durability;
use plimsoll_txn::RowLock;

use crate::rig::{HEAP, Rig, Session, key_of};

type Model = BTreeMap<u32, i64>;

fn transact(
    session: &Session,
    sharer: &Session,
    model: &mut Model,
    random: &mut fastrand::Rng,
) -> Result<()> {
    for _ in 0..random.usize(1..12) {
        let (key, amount) = (random.u32(..300), random.i64(1..1000));
        let saved = (random.usize(..4) == 0)
            .then(|| session.0.savepoint().map(|()| model.clone()))
            .transpose()?;
        match model.get_mut(&key) {
            None => _ = (session.insert(key, amount)?, model.insert(key, amount)),
            Some(_) if amount % 7 == 0 => _ = (session.delete(key)?, model.remove(&key)),
            Some(value) => {
                if amount % 3 == 0 {
                    sharer.lock(key, RowLock::KeyShare, false)?;
                }
                assert!(session.add(key, amount)?);
                sharer.abort();
                *value += amount;
            }
        }
        if let Some(saved) = saved.filter(|_| random.bool()) {
            session.0.rollback_savepoint(|| ());
            *model = saved;
        }
    }
    Ok(())
}

/// Recovers, checks that the rows are one of the `possible` states, and works until the disk fails.
fn live_one_life(
    vfs: &SimVfs,
    possible: &mut Vec<Model>,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let rig = Rig::open(vfs)?;
    let (session, other) = (rig.connect()?, rig.connect()?);
    let mut model: Model = session.rows(&session.snapshot()?)?.into_iter().collect();
    assert!(possible.contains(&model), "a commit was lost or shows in part");
    assert_eq!(session.damage(crate::rig::TREE)?, [""; 0]);
    *possible = vec![model.clone()];
    for _ in 0..200 {
        transact(&session, &other, &mut model, random)?;
        // With the transaction still open.
        match random.usize(..20) {
            0 | 1 => other.0.checkpoint()?,
            2 => _ = other.vacuum()?,
            3 => {
                _ = (
                    other.0.build_tree(Oid(20_002), &HEAP, other.grant(), &mut key_of)?,
                    other.abort(),
                )
            }
            _ => {}
        }
        possible.push(model.clone());
        if random.usize(..4) == 0 {
            session.0.commit(Durability::Later, || ())?;
        } else {
            session.commit()?;
            *possible = vec![model.clone()];
        }
    }
    Ok(())
}

fn survive(seed: u64, mut vfs: SimVfs) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut possible = vec![Model::new()];
    for life in 0..5 {
        let fault =
            [Fault::PowerCut, Fault::PowerCut, Fault::Sync, Fault::Write][random.usize(..4)];
        // Every other cut comes early enough to fall in recovery.
        vfs.inject(fault, random.u64(..[250, 40][life % 2]));
        if let Err(error) = live_one_life(&vfs, &mut possible, &mut random) {
            assert!(
                [SqlState::IO_ERROR, SqlState::CRASH_SHUTDOWN].contains(&error.state),
                "{error:?}"
            );
        }
        vfs = vfs.restart();
    }
    let session = Rig::open(&vfs).unwrap().session();
    assert!(
        possible
            .contains(&session.rows(&session.snapshot().unwrap()).unwrap().into_iter().collect())
    );
    session.assert_sound();
}

fn survives(seed: u64, vfs: SimVfs) -> bool {
    catch_unwind(AssertUnwindSafe(|| survive(seed, vfs))).is_ok()
}

#[test]
fn no_acknowledged_commit_is_lost_and_none_shows_in_part() {
    for seed in 0..300 {
        assert!(survives(seed, SimVfs::new(seed)), "seed {seed}");
    }
}

#[test]
fn that_test_notices_each_kind_of_missing_sync() {
    for path in ["db/log", "db/pages", "db/control", "db/transaction", "db/multixact_member"] {
        let fails = |seed| {
            let vfs = SimVfs::new(seed);
            vfs.ignore_syncs_under(path);
            !survives(seed, vfs)
        };
        assert!((0..300).any(fails), "nothing needed the syncs of {path}");
    }
}

#[test]
fn thousands_of_subtransactions_commit_or_vanish_together() {
    for commit in [true, false] {
        let vfs = SimVfs::new(0);
        let rig = Rig::open(&vfs).unwrap();
        let session = rig.session();
        for key in 0..3000 {
            session.0.savepoint().unwrap();
            session.insert(key * 7 + 1, 0).unwrap();
            if key % 10 == 0 {
                session.0.rollback_savepoint(|| ());
            }
        }
        if commit { session.commit() } else { rig.storage.txns().flush_commits() }.unwrap();
        let session = Rig::open(&vfs.restart()).unwrap().session();
        assert_eq!(
            session.rows(&session.snapshot().unwrap()).unwrap().len(),
            if commit { 2700 } else { 0 }
        );
    }
}

#[test]
fn a_directory_has_one_opener_at_a_time() {
    let vfs = SimVfs::new(0);
    let rig = Rig::open(&vfs).unwrap();
    assert_eq!(Rig::open(&vfs).err().unwrap().state, SqlState::OBJECT_IN_USE);
    rig.storage.close().unwrap();
    Rig::open(&vfs).unwrap();
}
