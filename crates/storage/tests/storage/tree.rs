//! Scans, concurrent splits, unique checks and builds.

use std::ops::{Bound, RangeBounds};
use std::sync::atomic::{AtomicU32, Ordering};

use plimsoll_base::{Oid, SqlState};
use plimsoll_storage::*;

use crate::rig::{HEAP, Rig, TREE, decode, key_bytes, key_of};

#[test]
fn ranges_match_a_sorted_list_in_a_grown_tree_and_in_a_built_one() {
    let mut random = fastrand::Rng::with_seed(0);
    let rig = Rig::new();
    let session = rig.session();
    let mut keys: Vec<u32> = (0..6000).filter(|_| random.bool()).collect();
    random.shuffle(&mut keys);
    keys.iter().for_each(|&key| _ = session.insert(key, 0).unwrap());
    keys.sort_unstable();
    let built = session.0.build_tree(Oid(20_002), &HEAP, session.grant(), &mut key_of).unwrap();
    assert_eq!((built.entries, built.duplicate), (keys.len() as u64, None));
    for tree in [TREE, Tree { index: Oid(20_002), file: built.file }] {
        assert_eq!(session.damage(tree).unwrap(), [""; 0]);
        for _ in 0..40 {
            let [lower, upper] = [random.u32(..6000), random.u32(..6000)].map(|key| {
                [Bound::Included(key), Bound::Excluded(key), Bound::Unbounded][random.usize(..3)]
            });
            let mut expected: Vec<u32> =
                keys.iter().copied().filter(|key| (lower, upper).contains(key)).collect();
            let [lower, upper] = [lower, upper].map(|bound| bound.map(u32::to_be_bytes));
            for order in [Order::Forward, Order::Backward] {
                let [lower, upper] =
                    [&lower, &upper].map(|bound| bound.as_ref().map(|bytes| &bytes[..]));
                let rows =
                    session.range(tree, lower, upper, order, &session.snapshot().unwrap()).unwrap();
                assert_eq!(rows.into_iter().map(|(_, row)| row.0).collect::<Vec<_>>(), expected);
                expected.reverse();
            }
        }
    }
}

#[test]
fn of_racing_inserts_of_one_key_exactly_one_stays() {
    const KEYS: u32 = 2000;
    let (rig, won) = (Rig::new(), AtomicU32::new(0));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (session, won) = (rig.session(), &won);
            scope.spawn(move || {
                for key in (0..KEYS).map(|step| step * 733 % KEYS) {
                    match session.insert(key, 0) {
                        Ok(_) if seed == 0 => session.abort(),
                        Ok(_) => {
                            _ = session
                                .commit()
                                .map(|()| won.fetch_add(1, Ordering::Relaxed))
                                .unwrap()
                        }
                        Err(error) => {
                            _ = (
                                assert_eq!(error.state, SqlState::UNIQUE_VIOLATION),
                                session.abort(),
                            )
                        }
                    }
                }
            });
        }
    });
    let session = rig.session();
    assert_eq!(
        (won.into_inner(), session.rows(&session.snapshot().unwrap()).unwrap().len()),
        (KEYS, KEYS as usize)
    );
    session.assert_sound();
}

#[test]
fn a_key_whose_versions_span_many_leaves_is_still_unique() {
    let rig = Rig::new();
    let (session, old) = (rig.session(), rig.session());
    let _keeps_them = old.snapshot().unwrap();
    session.insert(14, 0).unwrap();
    for _ in 0..60 {
        session.add(14, 5).unwrap();
        session.commit().unwrap();
    }
    assert_eq!(session.insert(14, 0).unwrap_err().state, SqlState::UNIQUE_VIOLATION);
    assert_eq!(session.find(14, &session.snapshot().unwrap()).unwrap().unwrap().1, 300);
    session.assert_sound();
}

#[test]
fn a_build_reports_duplicates_and_chains_that_changed_key() {
    let rig = Rig::new();
    let (session, old) = (rig.session(), rig.session());
    session.insert(1, 10).unwrap();
    session.insert(2, 11).unwrap();
    session.commit().unwrap();
    let snapshot = old.snapshot().unwrap();
    session.add(1, 1).unwrap();
    session.commit().unwrap();
    let build = |keyed| {
        let by_value =
            &mut |_: &RowRef, row: &[u8], key: &mut plimsoll_memory::Buffer, _: &mut _| {
                key.push(decode(row).1 as u8).map(|()| keyed)
            };
        session.0.build_tree(Oid(20_002), &HEAP, session.grant(), by_value).unwrap()
    };
    assert_eq!(decode(&build(Keyed::Unique).duplicate.unwrap()).1, 11);
    assert!(build(Keyed::Plain).unsafe_before.unwrap() >= snapshot.xmin());
}

#[test]
fn check_names_a_missing_entry_and_a_wrong_one() {
    let rig = Rig::new();
    let session = rig.session();
    let id = session.insert(1, 0).unwrap();
    session.0.insert_entry(&TREE, &HEAP, &key_bytes(3), &[], id, Unique::No).unwrap();
    session.0.insert(&HEAP, &[0; 12], &session.snapshot().unwrap()).unwrap();
    assert_eq!(
        session.damage(TREE).unwrap(),
        ["the entry for row (0,1) does not match it", "row (0,2) has no entry"]
    );
}

#[test]
fn a_kept_snapshot_finds_both_a_deleted_row_and_its_own_with_that_key() {
    let rig = Rig::new();
    let (reader, deleter) = (rig.session(), rig.session());
    deleter.insert(1, 10).unwrap();
    deleter.commit().unwrap();
    let isolation = plimsoll_txn::Isolation::RepeatableRead;
    reader.0.txn().set_mode(plimsoll_txn::Mode { isolation, ..Default::default() });
    reader.snapshot().unwrap();
    deleter.delete(1).unwrap();
    deleter.commit().unwrap();
    reader.insert(1, 20).unwrap();
    let (key, snapshot) = (key_bytes(1), reader.snapshot().unwrap());
    let key = Bound::Included(&key[..]);
    assert_eq!(reader.range(TREE, key, key, Order::Single, &snapshot).unwrap().len(), 2);
}
