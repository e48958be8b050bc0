//! Index builds: on several threads, beside writers, and through power cuts.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use plimsoll_base::SqlState;
use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_engine::Engine;

use crate::support::{Client, Database, PROCESS, open};

/// Few rows, on enough pages to get a worker.
const SPARSE: &str = "create table t (id int, k int, s text) with (fillfactor = 10);
    insert into t select n, n * 7919 % 1000, rpad(md5(n::text), 100) from generate_series(1, 6000) n";

fn damage(engine: &Engine) -> Vec<String> {
    let mut found = Vec::new();
    engine.check(&mut |fault| found.push(fault)).unwrap();
    found
}

#[test]
fn workers_index_what_the_leader_would_with_its_own_uncommitted_rows() {
    let database = Database::new();
    let mut client = database.connect();
    client.run(SPARSE);
    client.run("set max_parallel_maintenance_workers = 0; create index alone on t (k)");
    // A worker is a session, and so takes the next id.
    let next_id = || database.connect().0.id().0;
    let before = next_id();
    client.run(
        "reset all; begin; delete from t where id % 3 = 0; insert into t select id, k, 'new' from t where id % 3 = 1;
         savepoint a; delete from t where s = 'new'; update t set id = -id where id % 3 = 1 and k < 500;
         savepoint b; insert into t select * from t where k < 100; rollback to b;
         update t set s = upper(s) where k < 9;
         create index computed on t (lower(s) desc, k) include (id) where k > 3;
         create unique index by_id on t (id); commit",
    );
    assert!(next_id() > before + 1);
    client.run("set maintenance_work_mem = '64kB'; create index spilled on t (s); reset all");
    client.run("create unique index concurrently both_keys on t (k, id)");
    client.expect(&[
        ("create unique index on t (k)", "ERROR 23505"),
        ("create index on t ((1 / (id - 5999)))", "ERROR 22012"),
        ("create index on t ((1 / (id - 2)))", "ERROR 22012"),
        (
            "select count(*) from pg_stat_activity where backend_type = 'parallel worker'",
            "0, SELECT 1",
        ),
    ]);
    assert_eq!(damage(&database.engine), [""; 0]);
}

/// Writes until told to stop or the power fails. The values of `u` stay distinct.
fn churn(engine: &Engine, seed: u64, writer: u32, stop: &AtomicBool) {
    let (mut random, Ok(mut client)) =
        (Rng::with_seed(seed ^ u64::from(writer)), Client::connect(engine))
    else {
        return;
    };
    while !stop.load(Ordering::Relaxed) {
        let (id, k) = (random.u32(..150) * 2 + writer, random.u32(..50));
        let change = match random.u8(..5) {
            0 => format!("delete from t where id = {id}"),
            1 => format!("insert into t values ({id}, {id}, {k}) on conflict do nothing"),
            2 => format!("update t set u = -u where id = {id}"),
            3 => format!("update t set k = {k} where id = {id}"),
            _ => format!("update t set pad = repeat('x', {k} * 20) where id = {id}"),
        };
        let end = if random.u8(..6) == 0 { "rollback" } else { "commit" };
        if let Err(error) = client.rows(&format!("begin; {change}; {change}; {end}")) {
            assert!(error.fatal || error.state == SqlState::IO_ERROR, "seed {seed}: {error:?}");
            return;
        }
    }
}

#[test]
fn an_index_built_beside_writers_is_whole_or_invalid_whenever_the_power_fails() {
    const STEPS: [&str; 5] = [
        "create unique index concurrently by_u on t (u)",
        "create index concurrently by_k on t (k, (repeat(id::text, 400)))",
        "reindex table concurrently t",
        "drop index concurrently by_u",
        "reindex table t",
    ];
    let _not_audited = PROCESS.read();
    let (dir, mut finished) = (Path::new("/db"), 0);
    for seed in 0..16 {
        let (disk, stop) = (SimVfs::new(seed), AtomicBool::new(false));
        let engine = open(disk.clone(), dir).unwrap();
        let mut client = Client::connect(&engine).unwrap();
        client.run(
            "create table t (id int primary key, u int, k int, pad text);
             insert into t select n, n, n % 50 from generate_series(0, 299) n",
        );
        if seed % 4 != 0 {
            disk.inject(Fault::PowerCut, Rng::with_seed(seed).u64(..600));
        }
        let outcome = std::thread::scope(|scope| {
            let (engine, stop) = (&engine, &stop);
            (0..2).for_each(|writer| _ = scope.spawn(move || churn(engine, seed, writer, stop)));
            // The last would mend what the others had got wrong.
            let steps = &STEPS[..if seed % 4 == 0 { 2 + seed as usize / 8 } else { STEPS.len() }];
            let outcome = steps.iter().try_for_each(|step| client.rows(step).map(drop));
            stop.store(true, Ordering::Relaxed);
            outcome
        });
        assert!(outcome.is_ok() || !disk.is_powered(), "seed {seed}: {outcome:?}");
        finished += u32::from(outcome.is_ok());
        let recovered = open(disk.restart(), dir).unwrap();
        assert_eq!(damage(&recovered), [""; 0], "seed {seed}");
        let mut client = Client::connect(&recovered).unwrap();
        for index in
            client.rows("select indexrelid::regclass from pg_index where not indisvalid").unwrap()
        {
            client.run(&format!("reindex index concurrently {index}"));
        }
        client.run("vacuum t");
        assert_eq!(damage(&recovered), [""; 0], "seed {seed}");
    }
    assert!((4..16).contains(&finished), "{finished}");
}

#[test]
fn an_old_snapshot_sees_its_duplicates_through_a_new_unique_index() {
    let database = Database::new();
    let (mut reader, mut builder) = (database.connect(), database.connect());
    builder.run("create table t (k int, n int); insert into t values (1, 1), (1, 2)");
    reader.run("begin isolation level repeatable read; set enable_seqscan = off; select 1");
    builder.run("delete from t where n = 1");
    builder.run("create unique index on t (k)");
    assert_eq!(reader.run("select n from t where k = 1 order by n"), "1, 2");
}
