//! The whole cache on the simulated disk.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use plimsoll_base::sync::{AtomicU64, Ordering};
use plimsoll_base::vfs::{Fault, OpenMode, SECTOR, SimVfs, Vfs};
use plimsoll_base::{FlushLog, Health, Lsn, Result, SessionId, SqlState, Waiter};
use plimsoll_memory::{Account, MB};
use plimsoll_slru::{PAGES_PER_FILE, Slru, SlruKind, SlruSession, WORDS_PER_PAGE};

const PAGE: u64 = WORDS_PER_PAGE as u64;

#[derive(Default)]
struct Log(AtomicU64);

impl FlushLog for Log {
    fn flush_through(&self, lsn: Lsn) -> Result<()> {
        self.0.fetch_max(lsn.0, Ordering::Relaxed);
        Ok(())
    }
}

fn open_with(vfs: &SimVfs, kind: SlruKind, pages: usize, log: Arc<Log>) -> Slru {
    let (vfs, account) = (Arc::new(vfs.clone()), Account::standalone(8 * MB));
    Slru::open(kind, vfs, "/log".into(), pages, &account, Health::default(), Some(log)).unwrap()
}

fn open(vfs: &SimVfs) -> (Slru, SlruSession) {
    (open_with(vfs, SlruKind::Transaction, 16, Arc::default()), session())
}

fn session() -> SlruSession {
    SlruSession::new(Arc::new(Waiter::new(SessionId(1))))
}

/// Each write stores its own log position, so a word tells when it was written.
#[test]
fn a_crash_keeps_what_was_flushed_and_nothing_ahead_of_the_log() {
    for seed in 0..12 {
        let (mut random, mut vfs) = (fastrand::Rng::with_seed(seed), SimVfs::new(seed));
        let (mut model, mut lsn) = (BTreeMap::<u64, u64>::new(), 0);
        let log = Arc::<Log>::default();
        let open = |vfs: &SimVfs| {
            open_with(vfs, SlruKind::Transaction, 16 * (1 + seed as usize % 3), log.clone())
        };
        for _crash in 0..3 {
            let (slru, session, mut flushed) = (open(&vfs), session(), model.clone());
            for _ in 0..300 {
                let first = random.u64(1..70) * PAGE - random.u64(..80);
                let mut run = vec![0; random.usize(1..40)];
                match random.u8(..100) {
                    0 => {
                        slru.flush(&session).unwrap();
                        flushed = model.clone();
                    }
                    1..50 => {
                        lsn += 1;
                        run.fill(lsn);
                        slru.write(&session, first, &run, Lsn(lsn)).unwrap();
                        model.extend((first..).zip(run));
                    }
                    _ => {
                        slru.read(&session, first, &mut run).unwrap();
                        for (word, value) in (first..).zip(run) {
                            assert_eq!(value, *model.get(&word).unwrap_or(&0), "seed {seed}");
                        }
                    }
                }
            }
            vfs = vfs.restart();
            let (slru, session) = (open(&vfs), self::session());
            for (word, value) in &mut model {
                let newest = log.0.load(Ordering::Relaxed).min(*value);
                *value = slru.get(&session, *word).unwrap();
                let oldest = *flushed.get(word).unwrap_or(&0);
                assert!((oldest..=newest).contains(value), "seed {seed}, word {word}");
            }
        }
    }
}

#[test]
fn threads_lose_no_update_while_pages_come_and_go() {
    let (slru, own) = open(&SimVfs::new(1));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let slru = &slru;
            scope.spawn(move || {
                let (mut random, session) = (fastrand::Rng::with_seed(seed), session());
                for _ in 0..2000 {
                    let page = random.u64(1..24);
                    slru.update(&session, page * PAGE, Lsn::ZERO, |sum| sum + (1 << page)).unwrap();
                    let page = random.u64(1..24);
                    assert_eq!(slru.get(&session, page * PAGE).unwrap() % (1 << page), 0);
                }
            });
        }
    });
    let stats = slru.stats();
    assert_eq!(stats.hits + stats.reads + stats.zeroed, 16_000);
    let counts = (1..24).map(|page| slru.get(&own, page * PAGE).unwrap() >> page);
    assert_eq!(counts.sum::<u64>(), 8000);
    slru.reset_stats();
    assert_eq!(slru.stats().hits, 0);
}

#[test]
fn a_scan_evicts_neither_the_newest_page_nor_a_busy_one() {
    let (slru, session) = open(&SimVfs::new(1));
    slru.write(&session, 500 * PAGE, &[1], Lsn::ZERO).unwrap();
    for page in 1..200 {
        for page in [0, 0, page] {
            slru.get(&session, page * PAGE).unwrap();
        }
    }
    let stats = slru.stats();
    assert_eq!((stats.zeroed, stats.writes), (201, 0));
}

#[test]
fn a_damaged_or_misplaced_sector_is_an_error() {
    for misplace in [false, true] {
        let vfs = SimVfs::new(1);
        let (slru, session) = open(&vfs);
        slru.write(&session, 0, &[7], Lsn::ZERO).unwrap();
        slru.flush(&session).unwrap();
        let file = vfs.open(Path::new("/log/000000000000"), OpenMode::Existing).unwrap();
        let mut sector = [0; SECTOR];
        file.read_exact_at(&mut sector, 0).unwrap();
        sector[9] ^= u8::from(!misplace);
        file.write_all_at(&sector, if misplace { SECTOR as u64 } else { 0 }).unwrap();
        let (slru, session) = open(&vfs);
        assert_eq!(slru.get(&session, 0).unwrap_err().state, SqlState::DATA_CORRUPTED);
    }
}

#[test]
fn a_failed_write_is_retried_and_a_failed_sync_is_not() {
    let vfs = SimVfs::new(1);
    let (slru, session) = open(&vfs);
    slru.write(&session, 0, &[7], Lsn::ZERO).unwrap();
    vfs.inject(Fault::Write, 0);
    assert_eq!(slru.flush(&session).unwrap_err().state, SqlState::IO_ERROR);
    slru.flush(&session).unwrap();
    assert_eq!(open(&vfs).0.get(&self::session(), 0).unwrap(), 7);

    slru.write(&session, 0, &[8], Lsn::ZERO).unwrap();
    vfs.inject(Fault::Sync, 0);
    for _ in 0..2 {
        assert_eq!(slru.flush(&session).unwrap_err().state, SqlState::CRASH_SHUTDOWN);
    }
}

#[test]
fn truncation_removes_whole_files_and_a_transient_log_starts_empty() {
    let (vfs, session) = (SimVfs::new(1), session());
    let files = || vfs.list(Path::new("/log")).unwrap();
    let slru = open_with(&vfs, SlruKind::Subtransaction, 16, Arc::default());
    for page in 0..4 * PAGES_PER_FILE {
        slru.write(&session, page * PAGE, &[page], Lsn::ZERO).unwrap();
    }
    slru.truncate_before(&session, 70 * PAGE).unwrap();
    assert_eq!(files(), ["000000000002", "000000000003"]);
    assert_eq!(slru.get(&session, 70 * PAGE).unwrap(), 70);
    open_with(&vfs, SlruKind::Subtransaction, 16, Arc::default());
    assert!(files().is_empty());
}
