//! Large values, in a table whose rows are each one reference and the seed of its value.

use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_base::{Result, RowId, SqlState};
use plimsoll_memory::Buffer;
use plimsoll_storage::{Change, HeapScan, LargeValue, Outcome, VacuumOptions};

use crate::rig::{HEAP, Rig, Session};

/// Of any length up to a few blocks, with stretches that compress and stretches that do not.
fn value(seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let most = [100, 9000, 9000, 150_000][random.usize(..4)];
    let mut bytes = vec![seed as u8; random.usize(1..most)];
    let noisy = random.usize(..=bytes.len());
    random.fill(&mut bytes[..noisy]);
    bytes
}

fn row(value: LargeValue, seed: u64) -> Vec<u8> {
    [&value.to_bytes()[..], &seed.to_le_bytes()].concat()
}

impl Session {
    fn store(&self, seed: u64) -> Result<(RowId, LargeValue)> {
        let snapshot = self.snapshot()?;
        let stored = self.0.store_large(&HEAP, &value(seed), &snapshot)?;
        Ok((self.0.insert(&HEAP, &row(stored, seed), &snapshot)?, stored))
    }

    fn remove(&self, id: RowId, stored: LargeValue) -> Result<()> {
        let snapshot = self.snapshot()?;
        assert_eq!(self.0.delete(&HEAP, id, &snapshot)?, Outcome::Done(()));
        self.0.delete_large(&HEAP, stored, &snapshot)
    }

    fn read(&self, stored: LargeValue) -> Result<Vec<u8>> {
        let mut bytes = Buffer::new(self.0.account());
        self.0.read_large(&HEAP, stored, &mut bytes).map(|()| bytes.to_vec())
    }

    /// Every row by its seed, once its value has been read and found right.
    fn stored(&self) -> Result<Vec<(u64, RowId, LargeValue)>> {
        let (snapshot, mut batch, mut rows) = (self.snapshot()?, self.batch(), Vec::new());
        let mut scan = HeapScan::new(&self.0, &HEAP, &snapshot)?;
        while scan.next_page(&self.0, &snapshot, &mut batch)? {
            for version in batch.rows.iter() {
                let (stored, seed) = batch.bytes(version).split_last_chunk().unwrap();
                let (stored, seed) = (LargeValue::from_bytes(stored)?, u64::from_le_bytes(*seed));
                assert!(self.read(stored)? == value(seed), "seed {seed}");
                rows.push((seed, version.id, stored));
            }
        }
        rows.sort_unstable_by_key(|row| row.0);
        Ok(rows)
    }

    fn seeds(&self) -> Result<Vec<u64>> {
        Ok(self.stored()?.iter().map(|row| row.0).collect())
    }

    fn sweep(&self) -> Result<()> {
        let mut oldest = self.0.oldest_for_new_table();
        // These sessions take no lock that would keep them from pages being cut.
        let options = VacuumOptions { truncate: false, ..VacuumOptions::default() };
        for heap in [HEAP].into_iter().chain(self.0.large_values(&HEAP)?) {
            oldest = oldest.min(self.0.vacuum(&heap, &[], &options, self.grant())?.oldest.unwrap());
        }
        self.0.truncate_logs(oldest)
    }

    fn faults(&self) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        self.0.check_large_values(
            &HEAP,
            &mut |row, visit| visit(LargeValue::from_bytes(&row[..LargeValue::LEN])?),
            &mut |fault| faults.push(fault),
        )?;
        Ok(faults)
    }

    fn large_pages(&self) -> Option<u32> {
        self.0.large_values(&HEAP).unwrap().map(|heap| self.0.blocks(heap.file).unwrap())
    }
}

#[test]
fn values_are_compressed_and_charged_when_read() {
    let session = Rig::new().session();
    assert_eq!(session.large_pages(), None);
    let snapshot = session.snapshot().unwrap();
    let [fits, beyond] = [1 << 20, 40 << 20]
        .map(|len| session.0.store_large(&HEAP, &vec![b'x'; len], &snapshot).unwrap());
    assert!(session.large_pages().unwrap() < 30);
    assert!(session.read(fits).unwrap() == vec![b'x'; 1 << 20]);
    assert_eq!(session.read(beyond).unwrap_err().state, SqlState::OUT_OF_MEMORY);
}

#[test]
fn vacuum_frees_a_value_only_once_no_snapshot_needs_it() {
    let rig = Rig::new();
    let (writer, reader) = (rig.session(), rig.session());
    let fill = || (0..40).map(|seed| writer.store(seed).unwrap()).collect::<Vec<_>>();
    let rows = fill();
    writer.commit().unwrap();
    let (pages, _held) = (writer.large_pages().unwrap(), reader.snapshot().unwrap());
    rows.iter().for_each(|&(id, stored)| writer.remove(id, stored).unwrap());
    writer.commit().unwrap();
    writer.sweep().unwrap();
    assert_eq!(reader.read(rows[7].1).unwrap(), value(7));

    drop((_held, reader));
    for _ in 0..3 {
        writer.sweep().unwrap();
        fill();
        writer.abort();
    }
    assert!(writer.large_pages().unwrap() <= pages + 1);
    assert_eq!(writer.read(rows[7].1).unwrap_err().state, SqlState::DATA_CORRUPTED);
}

#[test]
fn check_finds_values_that_are_lost_or_that_no_row_has() {
    let session = Rig::new().session();
    let (id, stored) = session.store(1).unwrap();
    session.commit().unwrap();
    assert_eq!(session.faults().unwrap(), [""; 0]);
    session.0.delete_large(&HEAP, stored, &session.snapshot().unwrap()).unwrap();
    assert_eq!(session.faults().unwrap(), ["row (0,1): the large value at (0,1) has been deleted"]);
    session.abort();
    session.0.delete(&HEAP, id, &session.snapshot().unwrap()).unwrap();
    assert!(session.faults().unwrap_err().message.starts_with("its rows use 0 chunks"));
}

#[test]
fn values_go_with_their_table() {
    let session = Rig::new().session();
    session.store(1).unwrap();
    session.commit().unwrap();
    session.0.drop_file(HEAP.file).unwrap();
    session.abort();
    assert_eq!(session.seeds().unwrap(), [1]);
    session.0.drop_file(HEAP.file).unwrap();
    session.commit().unwrap();
    assert_eq!(session.large_pages(), None);
}

/// Recovers, checks that the rows are one of the `possible` states, and works until the disk fails.
fn live_one_life(
    vfs: &SimVfs,
    possible: &mut Vec<Vec<u64>>,
    random: &mut fastrand::Rng,
) -> Result<()> {
    let rig = Rig::open(vfs)?;
    let (session, other) = (rig.connect()?, rig.connect()?);
    let found = session.seeds()?;
    assert!(possible.contains(&found), "a commit was lost or shows in part");
    assert_eq!(session.faults()?, [""; 0]);
    *possible = vec![found];
    for _ in 0..20 {
        session.0.savepoint()?;
        let rows = session.stored()?;
        match (random.choice(rows), random.usize(..5)) {
            (Some((_, id, stored)), 0 | 1) => session.remove(id, stored)?,
            (Some((seed, id, stored)), 2) => {
                let change = Change { indexed: false, key: false };
                session.0.update(&HEAP, id, &row(stored, seed), change, &session.snapshot()?)?;
            }
            _ => _ = session.store(random.u64(..))?,
        }
        match random.usize(..10) {
            0 => other.0.checkpoint()?,
            1 | 2 => other.sweep()?,
            3 => session.0.rollback_savepoint(|| ()),
            4 => {
                let unused = session.0.store_large(&HEAP, &value(3), &session.snapshot()?)?;
                session.0.abandon_large(&HEAP, unused)?;
            }
            _ => {}
        }
        possible.push(session.seeds()?);
        session.commit()?;
        possible.remove(0);
    }
    Ok(())
}

#[test]
fn values_survive_power_cuts_whole_and_none_is_left_behind() {
    for seed in 0..40 {
        let (mut vfs, mut random) = (SimVfs::new(seed), fastrand::Rng::with_seed(seed));
        let mut possible = vec![Vec::new()];
        for life in 0..5 {
            vfs.inject(Fault::PowerCut, random.u64(..[200, 40][life % 2]));
            if let Err(error) = live_one_life(&vfs, &mut possible, &mut random) {
                let expected = [SqlState::IO_ERROR, SqlState::CRASH_SHUTDOWN];
                assert!(expected.contains(&error.state), "seed {seed}: {error:?}");
            }
            vfs = vfs.restart();
        }
        live_one_life(&vfs, &mut possible, &mut random).unwrap();
    }
}
