//! The dead-row store, the visibility map, page deletion and truncation, also across power cuts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Bound, Range};
use std::sync::atomic::{AtomicBool, Ordering};

use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_base::{BlockNo, Oid, Result, RowId, SqlState};
use plimsoll_memory::{Account, Grant, KB, MB};
use plimsoll_storage::*;
use plimsoll_txn::RowLock;

use crate::rig::{HEAP, Rig, Session, TREE, decode, encode, key_of};

impl Session {
    fn vacuum_with(&self, options: VacuumOptions) -> Result<VacuumReport> {
        self.0.vacuum(&HEAP, &[TREE], &options, self.grant())
    }

    fn fill(&self, keys: Range<u32>) -> Result<()> {
        keys.into_iter().try_for_each(|key| self.insert(key, 100).map(drop))
    }

    fn empty(&self, keys: impl IntoIterator<Item = u32>) -> Result<()> {
        keys.into_iter().try_for_each(|key| self.delete(key).map(drop))
    }

    /// The keys, from the index alone where the map allows, and how often it did not.
    fn keys(&self, order: Order) -> Result<(Vec<u32>, u64)> {
        let (snapshot, mut batch) = (self.snapshot()?, self.batch());
        let (mut scan, mut keys) = (TreeScan::new(self.0.account()), Vec::new());
        scan.spare_the_heap();
        scan.start(TREE, Bound::Unbounded, Bound::Unbounded, order)?;
        while scan.next_row(&self.0, &HEAP, &snapshot, &mut batch)? {
            keys.push(match scan.entry() {
                Some((key, _)) => u32::from_be_bytes(key[..4].try_into().unwrap()),
                None => decode(batch.bytes(&batch.rows[0])).0,
            });
        }
        drop(snapshot);
        self.0.txn().end_statement();
        Ok((keys, scan.heap_fetches))
    }
}

#[test]
fn the_store_holds_what_a_set_would() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut grant = Grant::new(&Account::standalone(32 * MB), None);
        let (mut store, mut model) = (DeadRows::new(&grant).unwrap(), BTreeMap::new());
        for _ in 0..2 {
            let mut block = random.u32(..4_000_000_000);
            for _ in 0..6 {
                let gap = [1, 2, 40, 10_000][random.usize(..4)];
                let (end, most) =
                    ([8, 60, 256, 291][random.usize(..4)], [1, 3, 12, 291][random.usize(..4)]);
                let is_run = random.u8(..4) == 0;
                for _ in 0..random.usize(1..150) {
                    block += random.u32(1..=gap);
                    let (first, count) = (random.usize(..end), random.usize(1..=most));
                    let slots: SlotSet = match is_run {
                        true => (first..end.min(first + count)).collect(),
                        false => (0..count).map(|_| random.usize(..end)).collect(),
                    };
                    assert!(store.try_add(BlockNo(block), &slots, &mut grant).unwrap());
                    model.insert(block, slots);
                }
            }
            store.seal();
            let (mut pages, mut finder) = (Vec::new(), store.finder());
            let listed = store.each_page(&mut |block, slots| {
                pages.push((block.0, *slots));
                Ok(())
            });
            listed.unwrap();
            assert!(pages.iter().copied().eq(model.clone()), "seed {seed}");
            for block in pages.iter().step_by(17).flat_map(|page| [page.0, page.0 + 1]).chain([0]) {
                for slot in 0..291 {
                    let id = RowId { block: BlockNo(block), slot: slot as u16 + 1 };
                    let is_dead = model.get(&block).is_some_and(|slots| slots.contains(slot));
                    assert_eq!(finder.contains(id), is_dead, "seed {seed}: {id}");
                }
            }
            store.clear(&mut grant);
            model.clear();
            assert_eq!(grant.bytes(), 0);
        }
    }
}

#[test]
fn five_million_rows_fit_in_a_megabyte_whether_few_are_dead_or_all() {
    for slots in [SlotSet::from_iter([3, 17, 31, 59]), (0..60).collect()] {
        let mut grant = Grant::new(&Account::standalone(32 * MB), Some(MB));
        let mut store = DeadRows::new(&grant).unwrap();
        assert!(
            (0..83_334).all(|block| store.try_add(BlockNo(block), &slots, &mut grant).unwrap())
        );
    }
}

#[test]
fn a_small_grant_takes_more_passes_and_a_tiny_one_spills() {
    // With its grant used up, the store has room for 128 of these pages.
    for (rows, spills) in [(70_000, false), (400_000, true)] {
        let session = Rig::new().session();
        let (mut batch, snapshot) = (session.batch(), session.snapshot().unwrap());
        let mut dead = Vec::new();
        for first in (0..rows).step_by(1000) {
            batch.clear();
            (first..first + 1000).for_each(|n| batch.push(&encode(n * 7 + 1, 0)).unwrap());
            session.0.insert_many(&HEAP, &mut batch, &snapshot, false).unwrap();
            dead.extend(batch.rows.iter().step_by(5).map(|row| row.id));
        }
        let roomy = Grant::new(session.0.account(), None);
        let built = session.0.build_tree(Oid(20_002), &HEAP, roomy, &mut key_of).unwrap();
        let (tree, kept) = (Tree { index: Oid(20_002), file: built.file }, u64::from(rows) / 5 * 4);
        let snapshot = session.snapshot().unwrap();
        dead.into_iter().for_each(|id| _ = session.0.delete(&HEAP, id, &snapshot).unwrap());
        session.commit().unwrap();
        let mut grant = session.grant();
        grant.require(64 * KB).unwrap();
        let report = session.0.vacuum(&HEAP, &[tree], &VacuumOptions::default(), grant).unwrap();
        assert_eq!((report.spilled > 0, report.index_scans > 1), (spills, !spills), "{report:?}");
        assert_eq!((report.live_rows, report.indexes[0].entries), (kept, Some(kept)));
        assert_eq!(session.damage(tree).unwrap(), [""; 0]);
    }
}

#[test]
fn the_map_spares_scans_and_vacuums_until_a_page_changes() {
    let rig = Rig::new();
    let (session, other) = (rig.session(), rig.session());
    session.fill(0..5000).unwrap();
    session.commit().unwrap();
    let lazy =
        || VacuumOptions { aggressive: false, freeze_min_age: u64::MAX, ..Default::default() };
    let pages = session.vacuum_with(lazy()).unwrap().pages;
    assert_eq!(session.0.marked_pages(&HEAP).unwrap().visible, pages);
    assert_eq!(session.keys(Order::Forward).unwrap(), ((0..5000).collect(), 0));
    assert_eq!(session.vacuum_with(lazy()).unwrap().scanned_pages, 1);
    session.vacuum().unwrap();
    assert_eq!(
        session.0.marked_pages(&HEAP).unwrap(),
        MarkedPages { visible: pages, frozen: pages }
    );

    other.lock(10, RowLock::KeyShare, true).unwrap();
    other.delete(2500).unwrap();
    let marked = MarkedPages { visible: pages - 1, frozen: pages - 2 };
    session.vacuum().unwrap();
    assert_eq!(session.0.marked_pages(&HEAP).unwrap(), marked);
    assert_eq!(session.keys(Order::Forward).unwrap().0.len(), 5000);
    other.commit().unwrap();
    let (keys, fetches) = session.keys(Order::Backward).unwrap();
    assert!(keys.into_iter().eq((0..5000).rev().filter(|&key| key != 2500)));
    assert!((1..100).contains(&fetches));
    session.assert_sound();
}

#[test]
fn a_queue_reuses_its_pages_and_an_emptied_table_gives_them_back() {
    let rig = Rig::new();
    let (session, other) = (rig.session(), rig.session());
    let mut sizes = Vec::new();
    for round in 0..12 {
        other.fill(round * 700..(round + 1) * 700).unwrap();
        other.empty((round * 700).saturating_sub(10)..(round + 1) * 700 - 10).unwrap();
        other.commit().unwrap();
        session.vacuum_with(VacuumOptions::default()).unwrap();
        sizes.push([HEAP.file, TREE.file].map(|file| session.0.blocks(file).unwrap()));
    }
    assert!(
        (0..2).all(|file| sizes.iter().all(|it| it[file] <= sizes[0][file] * 5 / 4)),
        "{sizes:?}"
    );
    other.empty(8390..8400).unwrap();
    other.commit().unwrap();
    let report = session.vacuum_with(VacuumOptions::default()).unwrap();
    let index = report.indexes[0];
    assert_eq!((report.pages, index.pages - index.free_pages), (0, 1));
    other.fill(0..1).unwrap();
    other.commit().unwrap();
    session.assert_sound();
}

#[test]
fn room_that_vacuum_made_is_used_after_a_power_cut() {
    let vfs = SimVfs::new(0);
    let rig = Rig::open(&vfs).unwrap();
    let session = rig.session();
    session.fill(0..1000).unwrap();
    session.empty(0..900).unwrap();
    session.commit().unwrap();
    let pages = session.vacuum().unwrap().pages;
    let session = Rig::open(&vfs.restart()).unwrap().session();
    session.fill(0..800).unwrap();
    assert!(session.0.blocks(HEAP.file).unwrap() <= pages + 2);
}

#[test]
fn a_scan_spares_the_next_the_deleted_rows_at_a_queue_s_head() {
    let session = Rig::new().session();
    session.fill(0..100).unwrap();
    session.empty(0..90).unwrap();
    session.commit().unwrap();
    assert_eq!([(); 2].map(|()| session.keys(Order::Forward).unwrap().1), [100, 10]);
}

/// Writers fill and empty ranges of their own between keys that stay, so pages are split, merged and
/// reused under everybody's feet.
#[test]
fn scans_and_writers_miss_nothing_while_pages_are_deleted() {
    const STRETCH: u32 = 300;
    let (rig, done) = (Rig::new(), AtomicBool::new(false));
    let (cleaner, fixed) = (rig.session(), (0..=4).map(|n| n * STRETCH).collect::<Vec<_>>());
    fixed.iter().for_each(|&key| _ = cleaner.insert(key, 0).unwrap());
    cleaner.commit().unwrap();
    let write = |seed: u32, session: Session| {
        let (mut random, mut model) = (fastrand::Rng::with_seed(seed.into()), BTreeSet::new());
        let own = seed * STRETCH + 1..(seed + 1) * STRETCH;
        for round in 0..40 {
            let (first, adds) = (random.u32(own.start..own.start + 80), round % 2 == 0);
            for key in first..own.end {
                match adds {
                    true if model.insert(key) => _ = session.insert(key, 0).unwrap(),
                    true => {}
                    false => assert_eq!(session.delete(key).unwrap(), model.remove(&key)),
                }
            }
            session.commit().unwrap();
            let order = [Order::Forward, Order::Backward][random.usize(..2)];
            let mut keys = session.keys(order).unwrap().0;
            if order == Order::Backward {
                keys.reverse();
            }
            assert!(keys.is_sorted_by(|a, b| a < b) && fixed.iter().all(|key| keys.contains(key)));
            assert!(keys.iter().filter(|key| own.contains(key)).eq(&model), "seed {seed}");
        }
    };
    let deleted = std::thread::scope(|scope| {
        let (done, write) = (&done, &write);
        let vacuums = scope.spawn(move || {
            let mut deleted = 0;
            while !done.load(Ordering::Relaxed) {
                deleted += cleaner.vacuum().unwrap().indexes[0].deleted_pages;
            }
            deleted + cleaner.vacuum().unwrap().indexes[0].deleted_pages
        });
        let writers = [0, 1, 2, 3]
            .map(|seed| (seed, rig.session()))
            .map(|(seed, session)| scope.spawn(move || write(seed, session)));
        let outcomes = writers.map(|writer| writer.join());
        done.store(true, Ordering::Relaxed);
        outcomes.into_iter().for_each(Result::unwrap);
        vacuums.join().unwrap()
    });
    assert!(deleted > 0);
    rig.session().assert_sound();
}

/// Recovers, checks that the keys are one of the `possible` ranges, and moves both ends of the range
/// until the disk fails.
fn live_one_life(
    vfs: &SimVfs,
    possible: &mut Vec<Range<u32>>,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let rig = Rig::open(vfs)?;
    let (session, cleaner) = (rig.connect()?, rig.connect()?);
    assert_eq!(session.damage(TREE)?, [""; 0]);
    let keys = session.keys(Order::Forward)?.0;
    assert!(session.rows(&session.snapshot()?)?.iter().map(|row| &row.0).eq(&keys));
    let found = possible.iter().find(|range| keys.iter().copied().eq((*range).clone()));
    let mut range = found.expect("a commit was lost or shows in part").clone();
    *possible = vec![range.clone()];
    for _ in 0..12 {
        let cut = random.u32(..=range.len() as u32);
        match random.u8(..4) {
            0 => range.start += session.empty(range.start..range.start + cut).map(|()| cut)?,
            1 => range.end -= session.empty(range.end - cut..range.end).map(|()| cut)?,
            _ => range.end += session.fill(range.end..range.end + 150).map(|()| 150)?,
        }
        possible.push(range.clone());
        session.0.commit(Durability::Later, || ())?;
        if random.bool() {
            cleaner.0.checkpoint()?;
            *possible = vec![range.clone()];
        }
        let options = VacuumOptions {
            aggressive: random.bool(),
            freeze_min_age: [0, u64::MAX][random.usize(..2)],
            index_cleanup: Some(random.u8(..5) > 0),
            ..VacuumOptions::default()
        };
        cleaner.vacuum_with(options)?.oldest.map_or(Ok(()), |it| cleaner.0.truncate_logs(it))?;
    }
    Ok(())
}

#[test]
fn marks_deletions_and_cuts_survive_power_cuts() {
    for seed in 0..40 {
        let (mut vfs, mut random) = (SimVfs::new(seed), fastrand::Rng::with_seed(seed));
        let mut possible = Vec::from_iter(Some(0..0));
        for life in 0..5 {
            let fault =
                [Fault::PowerCut, Fault::PowerCut, Fault::Sync, Fault::Write][random.usize(..4)];
            vfs.inject(fault, random.u64(..[250, 60][life % 2]));
            if let Err(error) = live_one_life(&vfs, &mut possible, &mut random) {
                let expected = [SqlState::IO_ERROR, SqlState::CRASH_SHUTDOWN];
                assert!(expected.contains(&error.state), "seed {seed}: {error:?}");
            }
            vfs = vfs.restart();
        }
        live_one_life(&vfs, &mut possible, &mut random).unwrap();
    }
}
