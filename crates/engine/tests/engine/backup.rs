//! The online back-up. Work is done from inside its writes, so that a seed fixes what it meets.

use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use plimsoll_base::sync::Mutex;
use plimsoll_base::vfs::{DirectoryLock, Fault, OpenMode, SimVfs, Vfs, VfsFile};
use plimsoll_base::{Result, SqlState};
use plimsoll_engine::Engine;

use crate::support::{Client, PROCESS, open};

const SOURCE: &str = "/db";
const TARGET: &str = "/copy";

type Meddler = Box<dyn FnMut(&Path) + Send>;

/// A disk that calls a test back just after each write to a file of the copy.
#[derive(Clone)]
struct Meddled {
    disk: SimVfs,
    meddler: Arc<Mutex<Option<Meddler>>>,
}

struct Watched(Box<dyn VfsFile>, Box<Path>, Meddled);

impl Vfs for Meddled {
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Box<dyn VfsFile>> {
        let file = self.disk.open(path, mode)?;
        Ok(if path.starts_with(TARGET) {
            Box::new(Watched(file, path.into(), self.clone()))
        } else {
            file
        })
    }
    fn temporary(&self, dir: &Path) -> io::Result<Box<dyn VfsFile>> {
        self.disk.temporary(dir)
    }
    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.create_dir(dir)
    }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        self.disk.remove(path)
    }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.disk.sync_dir(dir)
    }
    fn lock(&self, dir: &Path) -> io::Result<DirectoryLock> {
        self.disk.lock(dir)
    }
}

impl VfsFile for Watched {
    fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buf, offset)
    }
    fn write_all_at(&self, buf: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(buf, offset)?;
        self.2.meddler.lock().iter_mut().for_each(|meddler| meddler(&self.1));
        Ok(())
    }
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }
    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_size(size)
    }
    fn allocate(&self, size: u64) -> io::Result<()> {
        self.0.allocate(size)
    }
    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

fn start(seed: u64) -> (Meddled, Engine) {
    let disk = Meddled { disk: SimVfs::new(seed), meddler: Arc::default() };
    let engine = open(disk.clone(), Path::new(SOURCE)).unwrap();
    (disk, engine)
}

fn back_up(client: &mut Client, target: &str) -> Result<()> {
    let outcome = client.0.back_up(Path::new(target));
    client.0.sync().and(outcome)
}

const CONTENTS: &str = "
    select count(*), sum(n), sum(hashed), sum(length(pad)) from cargo;
    select string_agg(relname, ' ' order by relname) from pg_class where oid >= 16384";

/// One step of work. Each leaves something that a copy of the files alone would get wrong.
fn meddle(client: &mut Client, random: &mut Rng, step: u32) {
    let from = random.u32(..1500);
    client.run(&match random.u8(..8) {
        0 => "checkpoint".to_owned(),
        1 => format!("delete from cargo where n > {from} + 500"),
        2 => "vacuum (freeze)".to_owned(),
        // Large enough to skip the log.
        3 => format!("create index by_pad_{step} on cargo (pad, n)"),
        4 => format!("drop table if exists brief; create table brief as select {step} as n"),
        5 => format!(
            "insert into cargo select n, {step}, repeat(md5(n::text), 20)
             from generate_series({from}, {from} + 500) n on conflict do nothing"
        ),
        _ => format!("update cargo set hashed = hashed + 1 where n % 5 = {}", from % 5),
    });
}

#[test]
fn a_copy_is_the_database_at_one_moment_whatever_goes_on() {
    let _not_audited = PROCESS.read();
    for seed in 0..4 {
        let (disk, engine) = start(seed);
        let connect = || Client::connect(&engine).unwrap();
        let (mut worker, mut straggler) = (connect(), connect());
        worker.run(
            "create table cargo (n int primary key, hashed int, pad text); create table late (n int);
             insert into cargo select n, 0, repeat(md5(n::text), 20) from generate_series(1, 1500) n",
        );
        worker.run("alter system set work_mem = '777kB'");
        worker.run(
            "create unlogged table passing (n int primary key); insert into passing values (1)",
        );
        straggler.run("begin; insert into late values (1)");

        // The last contents before the log's end was chosen, which is when the log starts to be copied.
        let expected = Arc::new(Mutex::new(worker.run(CONTENTS)));
        let (latest, mut random, mut step) = (expected.clone(), Rng::with_seed(seed), 0);
        *disk.meddler.lock() = Some(Box::new(move |path| {
            step += 1;
            if step <= 14 {
                meddle(&mut worker, &mut random, step);
            }
            if !path.starts_with("/copy/log") && path.parent() != Some(Path::new(TARGET)) {
                *latest.lock() = worker.run(CONTENTS);
            } else {
                worker.run("update cargo set hashed = hashed + 1 where n = 1; checkpoint");
            }
        }));
        back_up(&mut connect(), TARGET).unwrap();
        *disk.meddler.lock() = None;

        let copy = open(disk.disk.restart(), Path::new(TARGET)).unwrap();
        let mut client = Client::connect(&copy).unwrap();
        assert_eq!(client.run(CONTENTS), *expected.lock(), "seed {seed}");
        assert_eq!(client.run("select count(*) from late; show work_mem"), "0, 777kB");
        assert_eq!(client.run("insert into passing values (2); table passing"), "2");
        copy.check(&mut |damage| panic!("seed {seed}: {damage}")).unwrap();
        client.run("insert into late values (2); create table more (n int)");
    }
}

#[test]
fn a_copy_cut_short_by_the_power_is_whole_or_refused() {
    let _not_audited = PROCESS.read();
    let mut refusals = 0;
    for after in (0..).step_by(3) {
        let (Meddled { disk, .. }, engine) = start(after);
        let mut client = Client::connect(&engine).unwrap();
        client.run("create table t as select 7 as n");
        client.run("checkpoint");
        disk.inject(Fault::PowerCut, after);
        let is_done = back_up(&mut client, TARGET).is_ok();
        let disk = disk.restart();
        let is_begun = disk.list(Path::new(TARGET)).is_ok_and(|names| !names.is_empty());
        match open(disk, Path::new(TARGET)) {
            Ok(copy) if is_begun => assert_eq!(Client::connect(&copy).unwrap().run("table t"), "7"),
            Ok(_) => assert!(!is_done),
            Err(error) => {
                assert!(!is_done && error.message.contains("never finished"), "{after}: {error:?}");
                refusals += 1;
            }
        }
        if is_done {
            break;
        }
    }
    assert!(refusals > 3);
}

#[test]
fn a_cancelled_back_up_can_be_made_again_but_a_finished_one_is_kept() {
    let _not_audited = PROCESS.read();
    let (disk, engine) = start(1);
    let mut client = Client::connect(&engine).unwrap();
    let (canceller, id) = (engine.clone(), client.0.id());
    *disk.meddler.lock() = Some(Box::new(move |_| canceller.cancel(id)));
    assert_eq!(back_up(&mut client, TARGET).unwrap_err().state, SqlState::QUERY_CANCELED);
    *disk.meddler.lock() = None;
    let refusal = open(disk.clone(), Path::new(TARGET)).err().unwrap();
    assert_eq!(refusal.state, SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);

    back_up(&mut client, TARGET).unwrap();
    assert_eq!(back_up(&mut client, TARGET).unwrap_err().state, SqlState::DUPLICATE_FILE);
    let inside = back_up(&mut client, "/db/pages/copy").unwrap_err();
    assert_eq!(inside.state, SqlState::INVALID_PARAMETER_VALUE);
    open(disk, Path::new(TARGET)).unwrap();
}
