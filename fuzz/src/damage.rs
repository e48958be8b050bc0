//! Pages and log records that are wrong although their checksums are right.
//!
//! An input is a list of edits to a small database's pages, or to the records that it has yet to
//! replay. The database is then opened, read, changed, vacuumed and checked.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use plimsoll_base::codec::Field;
use plimsoll_base::vfs::{OpenMode, SimVfs, Vfs};
use plimsoll_base::{BlockNo, FileId, FlushLog, Fork, Health, Lsn, PAGE_SIZE, PageId};
use plimsoll_engine::Startup;
use plimsoll_memory::{Account, MB};
use plimsoll_wal::{Layout, Log};

use crate::client::run;
use crate::rig::{open, with_session};

const DIR: &str = "/db";

const FIRST_WORK: &str = "
    create table t (id serial primary key, n int, s text);
    create index on t (s, n) where n > 0;
    insert into t (n, s) select n, lpad(n::text, 100) from generate_series(1, 150) n;
    insert into t (n, s) select 0, string_agg(md5(n::text), '') from generate_series(1, 400) n;
    update t set n = n + 1 where id % 7 = 0;
    delete from t where id % 5 = 0";

const LATER_WORK: [&str; 7] = [
    "select count(*), max(length(s)) from t",
    "set enable_seqscan = off; select id from t order by id desc; select n from t where n > 0 and s > ' '",
    "begin; select from t where id < 9 for share; savepoint a; update t set id = -id where id < 40; commit",
    "insert into t (n, s) select n, repeat('x', 200) from generate_series(1, 40) n",
    "delete from t where id > 100",
    "vacuum freeze t",
    "create table w as select * from t limit 3; reindex table t",
];

struct Fixture {
    /// Closed cleanly after the first work.
    disk: SimVfs,
    pages: Vec<PageId>,
    /// What the later work logged.
    records: Vec<Vec<u8>>,
}

fn path_of(file: FileId) -> PathBuf {
    Path::new(DIR).join(format!("pages/{}", file.0))
}

/// The log, and where recovery would start.
fn open_log(disk: &SimVfs) -> (Log, Lsn) {
    let mut control = [0; 35];
    let file = disk.open(&Path::new(DIR).join("control"), OpenMode::Existing).unwrap();
    file.read_exact_at(&mut control, 0).unwrap();
    let [segment_size, salt, redo] = [11, 19, 27].map(|at| u64::get(&control, at));
    let (layout, dir) = (Layout { segment_size, salt }, Path::new(DIR).join("log"));
    let (vfs, account) = (Arc::new(disk.clone()), Account::standalone(32 * MB));
    (Log::open(vfs, dir, layout, Lsn(redo), &account, Health::default()).unwrap(), Lsn(redo))
}

static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| {
    let after = |disk: SimVfs, work: &[&str], closes: bool| {
        let engine = open(disk.clone(), DIR.as_ref()).unwrap();
        let mut session = engine.connect(&Startup::default()).unwrap();
        work.iter().for_each(|sql| run(&mut session, sql, &[]).unwrap());
        drop(session);
        if closes {
            engine.close().unwrap();
        }
        disk.restart()
    };
    let disk = after(SimVfs::new(0), &[FIRST_WORK], true);
    let mut pages = Vec::new();
    for name in disk.list(&Path::new(DIR).join("pages")).unwrap() {
        let Ok(file) = name.parse().map(FileId) else { continue };
        let size = disk.open(&path_of(file), OpenMode::Existing).unwrap().size().unwrap();
        let blocks = (0..size as u32 / PAGE_SIZE as u32).map(BlockNo);
        pages.extend(blocks.map(|block| PageId { file, fork: Fork::Main, block }));
    }
    let (log, redo) = open_log(&after(disk.restart(), &LATER_WORK, false));
    let mut reader = log.reader(redo, &Account::standalone(32 * MB)).unwrap();
    let mut records = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        records.push(record.body.to_vec());
    }
    Fixture { disk, pages, records }
});

/// Which page or record, and a change to it.
fn edits(input: &[u8]) -> impl Iterator<Item = (usize, impl Fn(&mut [u8]))> {
    input.as_chunks::<6>().0.iter().take(16).map(|&[a, b, c, d, reach, value]| {
        let change = move |bytes: &mut [u8]| {
            // What is parsed lies mostly at the two ends.
            let span = [48, 256, 256, PAGE_SIZE][usize::from(reach % 4)].min(bytes.len());
            let offset = usize::from(u16::from_le_bytes([c, d])) % span;
            let byte = &mut bytes[if reach % 4 == 2 { bytes.len() - 1 - offset } else { offset }];
            *byte = if reach < 128 { value } else { *byte ^ 1 << (value % 8) };
        };
        (usize::from(u16::from_le_bytes([a, b])), change)
    })
}

/// Every error is a fair answer here, and so is stopping.
fn exercise(disk: SimVfs) {
    let Ok(engine) = open(disk, DIR.as_ref()) else { return };
    _ = engine.check(&mut drop);
    if engine.connect(&Startup::default()).is_ok() {
        with_session(&engine, |session| {
            for sql in LATER_WORK {
                _ = run(session, sql, &[]).or_else(|_| run(session, "rollback", &[]));
            }
        });
    }
}

pub fn pages(input: &[u8]) {
    let disk = FIXTURE.disk.restart();
    for (choice, change) in edits(input) {
        let (id, mut page) = (FIXTURE.pages[choice % FIXTURE.pages.len()], [0; PAGE_SIZE]);
        let file = disk.open(&path_of(id.file), OpenMode::Existing).unwrap();
        file.read_exact_at(&mut page, id.block.byte_offset()).unwrap();
        change(&mut page);
        plimsoll_buffer::seal(&mut page, id);
        file.write_all_at(&page, id.block.byte_offset()).unwrap();
    }
    exercise(disk);
}

pub fn log(input: &[u8]) {
    let (disk, mut records) = (FIXTURE.disk.restart(), FIXTURE.records.clone());
    for (choice, change) in edits(input) {
        change(&mut records[choice % FIXTURE.records.len()]);
    }
    let (log, _) = open_log(&disk);
    records.iter().for_each(|record| _ = log.append(&[record]).unwrap());
    log.flush_through(log.end()).unwrap();
    drop(log);
    exercise(disk);
}

pub fn samples() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..40).map(|n| (0..6 * (1 + n % 3)).map(|_| random.u8(..)).collect()).collect()
}
