//! Versions, snapshots, row locks and vacuum.

use std::collections::BTreeMap;

use plimsoll_base::SqlState;
use plimsoll_storage::*;
use plimsoll_txn::{RowLock, Status};

use crate::rig::{HEAP, Rig, TREE, key_of};

#[test]
fn every_snapshot_sees_what_a_model_held_when_it_was_taken() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rig = Rig::new();
        let (writer, reader, cleaner) = (rig.session(), rig.session(), rig.session());
        // What is committed, and then what stood at each open savepoint.
        let (mut model, mut saved) = (BTreeMap::new(), vec![BTreeMap::new()]);
        let mut old = (reader.snapshot().unwrap(), Vec::new());
        for _ in 0..2500 {
            let (key, amount) = (random.u32(..[10, 400][seed as usize % 2]), random.i64(1..1000));
            match random.u32(..100) {
                0..25 => assert_eq!(
                    writer.insert(key, amount).is_ok(),
                    *model.entry(key).or_insert(-1) == -1
                ),
                25..65 => assert_eq!(
                    writer.add(key, amount).unwrap(),
                    model.get_mut(&key).map(|value| *value += amount).is_some()
                ),
                65..72 => assert_eq!(writer.delete(key).unwrap(), model.remove(&key).is_some()),
                72..76 => _ = writer.lock(key, RowLock::ALL[random.usize(..4)], true).unwrap(),
                76..81 => saved.push(writer.0.savepoint().map(|()| model.clone()).unwrap()),
                81..83 if saved.len() > 1 => _ = (writer.0.release_savepoint(), saved.pop()),
                83..86 if saved.len() > 1 => {
                    model = (writer.0.rollback_savepoint(|| ()), saved.pop().unwrap()).1
                }
                86..88 => model = (writer.abort(), saved.truncate(1), saved[0].clone()).2,
                88..96 => saved = vec![writer.commit().map(|()| model.clone()).unwrap()],
                96 => _ = cleaner.vacuum().unwrap(),
                97 => {
                    assert_eq!(reader.rows(&old.0).unwrap(), old.1, "seed {seed}");
                    reader.abort();
                    old = (reader.snapshot().unwrap(), saved[0].clone().into_iter().collect());
                }
                98 => assert!(
                    writer.rows(&writer.snapshot().unwrap()).unwrap().into_iter().eq(model.clone()),
                    "seed {seed}"
                ),
                _ => {}
            }
            model
                .entry(key)
                .and_modify(|value| *value = if *value == -1 { amount } else { *value });
        }
        writer.commit().unwrap();
        writer.assert_sound();
    }
}

#[test]
fn concurrent_transfers_keep_the_total() {
    let rig = Rig::new();
    let session = rig.session();
    (0..12).for_each(|key| _ = session.insert(key, 0).unwrap());
    session.commit().unwrap();
    std::thread::scope(|scope| {
        for seed in 0..6 {
            let session = rig.session();
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                for step in 0..400 {
                    let amount = random.i64(1..500);
                    let mut transfer = || {
                        session.lock(
                            random.u32(..12),
                            RowLock::ALL[random.usize(..2) * 2],
                            true,
                        )?;
                        assert!(session.add(random.u32(..12), amount)?);
                        session.0.savepoint()?;
                        session.add(random.u32(..12), 77)?;
                        session.0.rollback_savepoint(|| ());
                        session.0.savepoint()?;
                        assert!(session.add(random.u32(..12), -amount)?);
                        let rows = session.rows(&session.snapshot()?)?;
                        assert_eq!((rows.len(), rows.iter().map(|row| row.1).sum()), (12, 0));
                        session.commit()
                    };
                    if let Err(error) = transfer() {
                        assert_eq!(error.state, SqlState::DEADLOCK_DETECTED, "{error:?}");
                        session.abort();
                    }
                    if seed == 0 && step % 20 == 0 {
                        session.vacuum().unwrap();
                    }
                }
            });
        }
    });
    session.assert_sound();
}

#[test]
fn a_hot_row_stays_on_its_page_without_vacuum() {
    let rig = Rig::new();
    let session = rig.session();
    session.insert(1, 0).unwrap();
    for _ in 0..3000 {
        session.add(1, 1).unwrap();
        session.commit().unwrap();
    }
    assert_eq!(session.0.blocks(HEAP.file).unwrap(), 1);
}

#[test]
fn vacuum_frees_space_for_new_rows() {
    let rig = Rig::new();
    let session = rig.session();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        (0..10_000).for_each(|key| _ = session.insert(key * 7 + 1, 0).unwrap());
        session.abort();
        let report = session.vacuum().unwrap();
        assert_eq!((report.live_rows, report.index_scans), (0, 1));
        sizes.push(report.pages);
    }
    assert_eq!(sizes[0], sizes[1]);
    session.assert_sound();
}

#[test]
fn row_locks_conflict_as_in_postgresql() {
    let allowed = [
        [true, true, true, false],
        [true, true, false, false],
        [true, false, false, false],
        [false; 4],
    ];
    let rig = Rig::new();
    let (first, second) = (rig.session(), rig.session());
    first.insert(1, 0).unwrap();
    first.commit().unwrap();
    for (held, allowed) in RowLock::ALL.into_iter().zip(allowed) {
        for (wanted, allowed) in RowLock::ALL.into_iter().zip(allowed) {
            first.lock(1, held, false).unwrap();
            assert_eq!(
                second.lock(1, wanted, false).unwrap() != Outcome::Locked,
                allowed,
                "{held:?} {wanted:?}"
            );
            first.abort();
            second.abort();
        }
    }
}

#[test]
fn a_key_share_lock_follows_its_row_through_updates() {
    for lock_first in [true, false] {
        let rig = Rig::new();
        let (sharer, updater) = (rig.session(), rig.session());
        updater.insert(1, 0).unwrap();
        updater.commit().unwrap();
        for lock_now in [lock_first, !lock_first] {
            if lock_now {
                assert!(matches!(
                    sharer.lock(1, RowLock::KeyShare, false).unwrap(),
                    Outcome::Done(_)
                ));
            } else {
                assert!(updater.add(1, 1).unwrap() && updater.add(1, 5).unwrap());
            }
        }
        updater.commit().unwrap();
        assert_eq!(updater.lock(1, RowLock::Update, false).unwrap(), Outcome::Locked);
    }
}

#[test]
fn frozen_rows_outlive_the_logs_that_spoke_of_them() {
    let rig = Rig::new();
    let session = rig.session();
    session.insert(1, 10).unwrap();
    let first = session.0.txn().top_xid().unwrap().number();
    session.commit().unwrap();
    session.lock(1, RowLock::Update, true).unwrap();
    session.0.savepoint().unwrap();
    session.add(1, 1).unwrap();
    session.abort();
    assert_eq!(session.0.txn().outcome(first).unwrap(), Some(Status::Committed));
    assert_eq!(session.vacuum().unwrap().oldest, Some(session.0.oldest_for_new_table()));
    assert_eq!(session.0.txn().outcome(first).unwrap(), None);
    assert_eq!(session.rows(&session.snapshot().unwrap()).unwrap(), [(1, 10)]);
}

#[test]
fn a_temporary_table_larger_than_its_buffers_logs_nothing_and_leaves_nothing() {
    let rig = Rig::new();
    let session = rig.session();
    let access = &session.0;
    let heap = Heap { file: access.create_temporary_heap(32).unwrap(), ..HEAP };
    let (snapshot, charged) = (session.snapshot().unwrap(), access.account().budget().used());
    for key in 0..20_000u32 {
        access
            .insert(&heap, &[&(key * 7 + 1).to_le_bytes()[..], &[0; 8]].concat(), &snapshot)
            .unwrap();
    }
    let built = access.build_tree(TREE.index, &heap, session.grant(), &mut key_of).unwrap();
    assert!(built.file.is_temporary() && built.entries == 20_000);
    access
        .check_tree(&Tree { file: built.file, ..TREE }, &heap, &mut key_of, &mut |fault| {
            panic!("{fault}")
        })
        .unwrap();
    let io = access.io_stats().counts();
    assert!(io.get(buffer::Context::Temporary, buffer::Op::Writes) > 100);
    assert_eq!(io.get(buffer::Context::Normal, buffer::Op::Writes), 0);
    session.abort();
    assert!(access.account().budget().used() < charged + 32 * 1024);
}
