//! The pool against a model, and its lock-free parts under the model checker.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use plimsoll_base::codec::Field;
use plimsoll_base::sync::model as sync;
use plimsoll_base::vfs::{OpenMode, SimVfs, Vfs};
use plimsoll_base::*;
use plimsoll_buffer::*;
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
    let pool = Pool::shared(
        Arc::new(vfs.clone()),
        "d".into(),
        PoolConfig { max_pages, ..PoolConfig::default() },
        &fixed,
        log.clone(),
        Health::default(),
    )
    .unwrap();
    pool.files().get_or_create(FILE, Fork::Main).unwrap().extend_to(BlockNo(blocks - 1)).unwrap();
    (pool, log)
}

fn session(pool: &Arc<Pool>) -> PoolSession {
    pool.session(Arc::new(Waiter::new(SessionId(1))), Backend::Client)
}

#[test]
fn no_change_is_lost_while_the_pool_evicts_grows_and_shrinks() {
    const BLOCKS: u32 = 2000;
    let (vfs, budget) = (SimVfs::new(0), Budget::new(13 * MB));
    let (pool, _) = open(&vfs, &budget, usize::MAX, BLOCKS);
    let counts: Vec<AtomicU64> = (0..BLOCKS).map(|_| AtomicU64::new(0)).collect();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (session, counts, budget) = (session(&pool), &counts, &budget);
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
                        (1, 0) => session.flush(None).unwrap(),
                        _ => {}
                    }
                }
            });
        }
    });
    let squeeze = Account::new(&budget, Consumer::Grants).charge(7 * MB).unwrap();
    assert_eq!((pool.frames(), budget.held_by(Consumer::Pool) / MB), (512, 0));
    drop(squeeze);
    self::session(&pool).flush(None).unwrap();
    let reopened = session(&open(&vfs.restart(), &Budget::new(13 * MB), 16, BLOCKS).0);
    for (block, count) in (0..).zip(&counts) {
        assert_eq!(
            u64::get(&*reopened.read(FILE.page(BlockNo(block))).unwrap(), 100),
            count.load(Ordering::Relaxed)
        );
    }
}

#[test]
fn the_log_is_flushed_before_a_page_and_hints_write_nothing() {
    let (pool, log) = open(&SimVfs::new(0), &Budget::new(13 * MB), 16, 2);
    let session = session(&pool);
    set_page_lsn(session.write(FILE.page(BlockNo(0))).unwrap().change(), Lsn(80));
    set_page_lsn(session.write(FILE.page(BlockNo(1))).unwrap().hint(), Lsn(160));
    self::session(&pool).flush(None).unwrap();
    assert_eq!(log.0.load(Ordering::Relaxed), 80);
}

#[test]
fn a_flipped_bit_is_an_error_that_names_the_block() {
    let vfs = SimVfs::new(0);
    let (pool, _) = open(&vfs, &Budget::new(13 * MB), 16, 4);
    session(&pool).write(FILE.page(BlockNo(3))).unwrap().change()[500] = 1;
    self::session(&pool).flush(None).unwrap();
    vfs.open(Path::new("d/1"), OpenMode::Existing)
        .unwrap()
        .write_all_at(&[3], 3 * 8192 + 500)
        .unwrap();
    let reopened = session(&open(&vfs, &Budget::new(13 * MB), 16, 4).0);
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
            let succeeds = random.bool();
            let pinned = table.pin(frame, || succeeds);
            assert_eq!(pinned, *count > 0 || succeeds);
            *count += u32::from(pinned);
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
        let pinned = frame.pin(1, frame::MAX_USAGE);
        evictor.join().unwrap();
        assert_eq!(pinned, frame.tag.load(Ordering::Relaxed) == 1);
    });
}

fn hit_ratio(counts: IoCounts) -> f64 {
    counts.total(Op::Hits) as f64 / (counts.total(Op::Hits) + counts.total(Op::PagesRead)) as f64
}

#[test]
fn a_large_scan_reads_in_runs_and_spares_the_hot_set() {
    let (pool, _) = open(&SimVfs::new(0), &Budget::new(13 * MB), 512, 5120);
    let (reader, scanner) = (session(&pool), session(&pool));
    let read_hot =
        || (0..400).for_each(|block| drop(reader.read(FILE.page(BlockNo(block * 12))).unwrap()));
    (0..2).for_each(|_| read_hot());
    let mut ring = scanner.ring(Context::BulkRead, 5120);
    (0..5120).for_each(|block| {
        drop(scanner.pin_next(FILE.page(BlockNo(block)), &mut ring, true).unwrap())
    });
    let before = reader.stats().counts();
    read_hot();
    assert_eq!(hit_ratio(reader.stats().counts().since(&before)), 1.0);
    let scan = scanner.stats().counts();
    assert_eq!(
        [Op::Hits, Op::PagesRead, Op::Reads].map(|op| scan.get(Context::BulkRead, op)),
        [400, 4720, 420]
    );
    assert_eq!(pool.stats().file(FILE), FileCounts { hits: 1200, reads: 5120 });
}

#[test]
fn a_flush_combines_neighbours() {
    let (pool, _) = open(&SimVfs::new(0), &Budget::new(13 * MB), 512, 100);
    let session = session(&pool);
    (0..40)
        .rev()
        .chain([50])
        .for_each(|block| session.write(FILE.page(BlockNo(block))).unwrap().change()[99] = 1);
    session.flush(None).unwrap();
    assert_eq!(
        [Op::Writes, Op::PagesWritten].map(|op| session.stats().counts().total(op)),
        [4, 41]
    );
}

#[test]
fn a_writer_that_keeps_up_takes_the_writes_off_the_clients() {
    let (pool, _) = open(&SimVfs::new(0), &Budget::new(13 * MB), 512, 2560);
    let (session, mut cleaner, mut random) =
        (session(&pool), Cleaner::new(&pool), fastrand::Rng::with_seed(0));
    let (mut policy, settings) = (JustInTime::default(), WriterSettings::default());
    let mut warm = IoCounts::default();
    for round in 0..200 {
        (0..40).for_each(|_| {
            session.write(FILE.page(BlockNo(random.u32(..2560)))).unwrap().change()[99] = 1
        });
        let seen = Observation { elapsed: settings.delay, ..cleaner.observe() };
        cleaner.clean(policy.plan(seen, &settings)).unwrap();
        if round == 50 {
            warm = session.stats().counts();
        }
    }
    let by_client = session.stats().counts().since(&warm).total(Op::Writes);
    let by_writer = pool.stats().io(Backend::BackgroundWriter).total(Op::Writes);
    assert!(by_writer > 5000 && by_client < by_writer / 50, "{by_client} {by_writer}");
}

#[test]
fn the_working_set_curve_predicts_the_hit_ratio_at_another_size() {
    const BLOCKS: u32 = 3000;
    type Load = fn(u32, &mut fastrand::Rng) -> u32;
    let loads: [Load; 3] = [
        |_, random| random.u32(..BLOCKS),
        |_, random| f64::from(BLOCKS).powf(random.f64()) as u32 * 1237 % BLOCKS,
        |step, _| step % 1800,
    ];
    for load in loads {
        let run = |pages| {
            let (pool, _) = open(&SimVfs::new(0), &Budget::new(32 * MB), pages, BLOCKS);
            let (session, mut random) = (session(&pool), fastrand::Rng::with_seed(0));
            (0..40_000).for_each(|step| {
                drop(session.read(FILE.page(BlockNo(load(step, &mut random)))).unwrap())
            });
            (hit_ratio(session.stats().counts()), pool.working_set())
        };
        let curve = run(1024).1;
        for pages in [512, 1536, 2048] {
            let predicted =
                curve.iter().find(|point| point.pages == pages as u64).unwrap().hit_ratio.unwrap();
            let measured = run(pages).0;
            assert!(
                (predicted - measured).abs() < 0.03,
                "at {pages} pages: {predicted} against {measured}"
            );
        }
    }
}

#[test]
fn a_private_pool_is_charged_as_it_grows_and_gives_all_back() {
    let (vfs, budget) = (SimVfs::new(0), Budget::new(13 * MB));
    let (pool, _) = open(&vfs, &budget, 16, 1);
    let private = pool
        .private(Arc::new(vfs), "t".into(), 128, &Account::new(&budget, Consumer::Sessions))
        .unwrap();
    let (shared, file) = (session(&pool), private.files().get_or_create(FILE, Fork::Main).unwrap());
    let session = shared.beside(&private);
    (0..400).for_each(|value: u32| {
        value.set(session.extend(&file, FILE, None).unwrap().write().unwrap().change(), 100)
    });
    assert!((0..400).all(|block| u32::get(&*session.read(FILE.page(BlockNo(block))).unwrap(), 100) == block));
    assert_eq!((private.frames(), budget.held_by(Consumer::Grants) / MB), (128, 1));
    private.remove_file(FILE).unwrap();
    private.release_empty_chunks();
    assert_eq!((private.frames(), budget.held_by(Consumer::Grants)), (0, 0));
    // And again, from a chunk that was given back only partly used.
    for _ in 0..2 {
        let file = private.files().get_or_create(FILE, Fork::Main).unwrap();
        drop(session.extend(&file, FILE, None).unwrap());
        private.remove_file(FILE).unwrap();
        private.release_empty_chunks();
    }
}
