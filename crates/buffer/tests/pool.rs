//! The pool against a model, and its lock-free parts under the model checker.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll_base::codec::Field;
use plimsoll_base::sync::model as sync;
use plimsoll_base::vfs::{OpenMode, SimVfs, Vfs};
use plimsoll_base::*;
use plimsoll_buffer::{Pool, PoolSession, set_page_lsn};
use plimsoll_memory::{Account, Budget, Consumer, MB};

#[expect(dead_code, reason = "the models use part of it")]
#[path = "../src/frame.rs"]
mod frame;
#[path = "../src/latch.rs"]
mod latch;
#[expect(dead_code, reason = "the model uses part of it")]
#[path = "../src/pins.rs"]
mod pins;

#[derive(Default)]
struct Flushed(AtomicU64);

impl FlushLog for Flushed {
    fn flush_through(&self, lsn: Lsn) -> Result<()> {
        self.0.fetch_max(lsn.0, Ordering::Relaxed);
        Ok(())
    }
}

const FILE: FileId = FileId(1);

fn open(
    vfs: &SimVfs,
    budget: &Arc<Budget>,
    max_pages: usize,
    blocks: u32,
) -> (Arc<Pool>, Arc<Flushed>) {
    let (log, fixed) = (Arc::new(Flushed::default()), Account::new(budget, Consumer::Fixed));
    let pool = Pool::open(
        Arc::new(vfs.clone()),
        "d".into(),
        max_pages,
        &fixed,
        log.clone(),
        Health::default(),
    )
    .unwrap();
    pool.files().get_or_create(FILE, Fork::Main).unwrap().extend_to(BlockNo(blocks - 1)).unwrap();
    (pool, log)
}

fn session(pool: &Arc<Pool>) -> PoolSession {
    pool.session(Arc::new(Waiter::new(SessionId(1))))
}

#[test]
fn no_change_is_lost_while_the_pool_evicts_grows_and_shrinks() {
    const BLOCKS: u32 = 2000;
    let (vfs, budget) = (SimVfs::new(0), Budget::new(12 * MB));
    let (pool, _) = open(&vfs, &budget, usize::MAX, BLOCKS);
    let counts: Vec<AtomicU64> = (0..BLOCKS).map(|_| AtomicU64::new(0)).collect();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (session, counts, budget, pool) = (session(&pool), &counts, &budget, &pool);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                for step in 1..=4000 {
                    let block = random.u32(..[8, BLOCKS][step % 2]);
                    let mut page = session.write(FILE.page(BlockNo(block))).unwrap();
                    let count = counts[block as usize].fetch_add(1, Ordering::Relaxed);
                    assert_eq!(u64::get(&*page, 100), count);
                    (count + 1).set(page.change(), 100);
                    drop(page);
                    match (seed, step % 500) {
                        (0, 0) => _ = Account::new(budget, Consumer::Grants).charge(5 * MB),
                        (1, 0) => pool.flush(None).unwrap(),
                        _ => {}
                    }
                }
            });
        }
    });
    let squeeze = Account::new(&budget, Consumer::Grants).charge(7 * MB).unwrap();
    assert_eq!((pool.frames(), budget.held_by(Consumer::Pool) / MB), (512, 0));
    drop(squeeze);
    pool.flush(None).unwrap();
    let reopened = session(&open(&vfs.restart(), &Budget::new(12 * MB), 16, BLOCKS).0);
    for (block, count) in (0..).zip(&counts) {
        assert_eq!(
            u64::get(&*reopened.read(FILE.page(BlockNo(block))).unwrap(), 100),
            count.load(Ordering::Relaxed)
        );
    }
}

#[test]
fn the_log_is_flushed_before_a_page_and_hints_write_nothing() {
    let (pool, log) = open(&SimVfs::new(0), &Budget::new(12 * MB), 16, 2);
    let session = session(&pool);
    set_page_lsn(session.write(FILE.page(BlockNo(0))).unwrap().change(), Lsn(80));
    set_page_lsn(session.write(FILE.page(BlockNo(1))).unwrap().hint(), Lsn(160));
    pool.flush(None).unwrap();
    assert_eq!(log.0.load(Ordering::Relaxed), 80);
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_block() {
    let vfs = SimVfs::new(0);
    let (pool, _) = open(&vfs, &Budget::new(12 * MB), 16, 4);
    session(&pool).write(FILE.page(BlockNo(3))).unwrap().change()[500] = 1;
    pool.flush(None).unwrap();
    vfs.open(Path::new("d/1"), OpenMode::Existing)
        .unwrap()
        .write_all_at(&[3], 3 * 8192 + 500)
        .unwrap();
    let reopened = session(&open(&vfs, &Budget::new(12 * MB), 16, 4).0);
    let error = reopened.read(FILE.page(BlockNo(3))).err().unwrap();
    assert!(error.state == SqlState::DATA_CORRUPTED && error.message.contains("block 3"));
}

#[test]
fn the_pin_table_counts_as_a_map_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut table, mut model) = (pins::PinTable::new(), HashMap::<u32, u32>::new());
    for _ in 0..100_000 {
        let frame = random.u32(..300) * 1024;
        let count = model.entry(frame).or_default();
        if *count > 0 && random.u32(..3) > 0 {
            *count -= 1;
            assert_eq!(table.unpin(frame), *count == 0);
        } else {
            assert_eq!(table.repin(frame), *count > 0);
            if *count == 0 {
                table.insert(frame);
            }
            *count += 1;
        }
    }
}

#[test]
fn a_latch_excludes_and_loses_no_sleeper() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let shared = loom::sync::Arc::new((
            sync::AtomicU64::new(0),
            latch::Lounge::default(),
            loom::cell::UnsafeCell::new(()),
        ));
        let threads = [true, false, true].map(|exclusive| {
            let shared = shared.clone();
            loom::thread::spawn(move || {
                let latch = latch::Latch { word: &shared.0, lounge: &shared.1 };
                latch.acquire(exclusive, 0);
                if exclusive {
                    shared.2.with_mut(|_| ())
                } else {
                    shared.2.with(|_| ())
                }
                latch.release(exclusive);
            })
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_pinned_frame_is_never_given_to_another_page() {
    loom::model(|| {
        let words = Arc::new([0; 4].map(sync::AtomicU64::new));
        let frame = frame::Frame::new(&words);
        frame.map(1);
        frame.unpin();
        let evictor = loom::thread::spawn({
            let words = words.clone();
            move || {
                let frame = frame::Frame::new(&words);
                if frame.claim() {
                    if frame.unmap(false) {
                        frame.map(2);
                    }
                    frame.unpin();
                }
            }
        });
        let pinned = frame.pin(1, true);
        evictor.join().unwrap();
        assert_eq!(pinned, frame.tag.load(Ordering::Relaxed) == 1);
    });
}
