//! A database that lasts for many inputs, and what is checked around each.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use plimsoll_base::Result;
use plimsoll_base::vfs::{OsVfs, Vfs};
use plimsoll_engine::{Engine, Options, Session, Startup};
use plimsoll_memory::MB;
use plimsoll_server::{Config, Server};
use tempfile::TempDir;

use crate::{ALLOCATOR, client};

/// Inputs that commit leave things behind, so the database is replaced after this many.
const LIFETIME: u32 = 5000;
/// What the limit's headroom can absorb.
const UNCHARGED: usize = MB;
/// An input that runs longer is cancelled, and must then stop.
const PATIENCE: Duration = Duration::from_millis(200);

const SCHEMA: &str = "
    create table t (id int primary key, a int, b text, c numeric, d timestamptz, e jsonb, f int[]);
    create table u (id serial, t int references t on delete cascade, name varchar(10) default 'x');
    create index on u (name, t);
    create view v as select a, count(*) from t group by a;
    insert into t select n, n % 3, 'row ' || n, n / 7.0, '2020-01-01', '{\"k\": [1, 2]}', array[n]
        from generate_series(1, 9) n;
    insert into u (t) values (1), (1), (null)";

pub fn open(vfs: impl Vfs + 'static, dir: &Path) -> Result<Engine> {
    let settings = [
        ("max_wal_size", "2MB"),
        ("max_connections", "10"),
        ("temp_file_limit", "16MB"),
        ("autovacuum", "off"),
    ];
    let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let options = Options { memory_limit: Some(32 * MB), settings, ..Options::default() };
    Engine::open(Arc::new(vfs), dir, &options)
}

pub struct Rig {
    pub engine: Engine,
    pub server: Server,
    /// One that asks for a password.
    pub guarded: Server,
    inputs: u32,
    _directory: TempDir,
}

impl Rig {
    fn new() -> Self {
        // The simulated disk's files would count as memory that nobody has charged.
        let directory = tempfile::tempdir().unwrap();
        let engine = open(OsVfs, directory.path()).unwrap();
        client::run(&mut engine.connect(&Startup::default()).unwrap(), SCHEMA, &[]).unwrap();
        let server = Server::start(engine.clone(), Config::local(0, true)).unwrap();
        let guarded = Server::start(engine.clone(), Config::local(0, false)).unwrap();
        Self { engine, server, guarded, inputs: 0, _directory: directory }
    }
}

/// Runs `work` under the allocator's audit.
pub fn with_rig(work: impl FnOnce(&Rig)) {
    static RIG: Mutex<Option<Rig>> = Mutex::new(None);
    let mut rig = RIG.lock().unwrap_or_else(PoisonError::into_inner);
    // An input may have spoilt it for the next, quite legally.
    rig.take_if(|rig| rig.inputs >= LIFETIME || rig.engine.connect(&Startup::default()).is_err());
    let rig = rig.get_or_insert_with(Rig::new);
    rig.inputs += 1;
    let uncharged = ALLOCATOR.uncharged_peak(rig.engine.budget(), || work(rig));
    assert!(uncharged < UNCHARGED, "{uncharged} bytes were allocated and not charged");
    rig.engine.health().check().unwrap();
}

/// Runs `work` in a new session, which is cancelled again and again once it takes too long.
pub fn with_session(engine: &Engine, work: impl FnOnce(&mut Session)) {
    let Some(mut session) = client::tolerate(engine.connect(&Startup::default())) else { return };
    let (id, (working, done)) = (session.id(), mpsc::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
                engine.cancel(id);
            }
        });
        let _working = working;
        work(&mut session);
    });
}
