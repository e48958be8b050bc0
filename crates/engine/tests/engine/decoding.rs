//! Replication slots across power cuts and checkpoints, and transactions of very many savepoints.

use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use plimsoll_base::Result;
use plimsoll_base::vfs::{Fault, SimVfs, Vfs};
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::MB;

use crate::support::{Client, PROCESS};

const SEEDS: u64 = 12;
const CREATE: &str = "select from pg_create_logical_replication_slot('s', 'test_decoding')";

fn open(disk: &SimVfs, more: &[(&str, &str)]) -> Result<Engine> {
    let usual = [("max_wal_size", "2MB"), ("max_connections", "20"), ("wal_level", "logical")];
    let settings = usual.iter().chain(more).map(|&(name, value)| (name.into(), value.into()));
    let options =
        Options { memory_limit: Some(32 * MB), settings: settings.collect(), ..Options::default() };
    Engine::open(Arc::new(disk.clone()), Path::new("/db"), &options)
}

/// The first column of each row that the slot gives as inserted.
fn inserted(client: &mut Client, function: &str) -> Result<Vec<u32>> {
    let rows = client.rows(&format!(
        "select split_part(split_part(left(data, 60), ']:', 2), ' ', 1)
         from pg_logical_slot_{function}_changes('s', null, null) where left(data, 5) = 'table'"
    ))?;
    Ok(rows.iter().map(|id| id.parse().unwrap()).collect())
}

#[derive(Default)]
struct Model {
    next_id: u32,
    /// What the slot has yet to give, in the order of commits.
    due: Vec<u32>,
    /// The rows of a commit that was not answered.
    maybe_committed: Vec<u32>,
    /// Whether a call to consume was not answered.
    maybe_consumed: bool,
}

/// Interleaves three writers and a consumer. Stops with the first wrong answer or error.
fn work(engine: &Engine, random: &mut Rng, model: &mut Model) -> Result<bool> {
    let mut consumer = Client::connect(engine)?;
    consumer.rows("set logical_decoding_work_mem = '64kB'")?;
    // Each with the rows of its transaction and of each open savepoint.
    let mut writers: Vec<(Client, Vec<Vec<u32>>)> = Vec::new();
    for _ in 0..3 {
        writers.push((Client::connect(engine)?, Vec::new()));
    }
    for _ in 0..80 {
        let (client, levels) = &mut writers[random.usize(..3)];
        match (random.u8(..16), levels.len()) {
            (0, _) => _ = consumer.rows("checkpoint")?,
            (1, _) => {
                model.maybe_consumed = true;
                let given = inserted(&mut consumer, "get")?;
                model.maybe_consumed = false;
                if given != std::mem::take(&mut model.due) {
                    return Ok(false);
                }
            }
            (_, 0) => levels.push(client.rows("begin").map(|_| Vec::new())?),
            (2 | 3, _) => levels.push(client.rows("savepoint p").map(|_| Vec::new())?),
            (4 | 5, 2..) => _ = (client.rows("rollback to p; release p")?, levels.pop()),
            (6, _) => client.rows("rollback").map(|_| levels.clear())?,
            (7..=9, _) => {
                model.maybe_committed = std::mem::take(levels).concat();
                client.rows("commit")?;
                model.due.append(&mut model.maybe_committed);
            }
            (_, depth) => {
                let (id, len) = (model.next_id, [9, 900, 90_000][random.usize(..3)]);
                model.next_id += 1;
                client.rows(&format!("insert into t values ({id}, repeat('x', {len}))"))?;
                levels[depth - 1].push(id);
            }
        }
    }
    Ok(true)
}

/// Whether the slot gave each committed row once and in its turn.
fn run_seed(seed: u64, sabotage: impl Fn(&SimVfs)) -> Result<bool> {
    let (mut disk, mut random, mut model) =
        (SimVfs::new(seed), Rng::with_seed(seed), Model::default());
    let mut engine = open(&disk, &[])?;
    Client::connect(&engine)?.rows("create table t (id int, pad text)")?;
    Client::connect(&engine)?.rows(CREATE)?;
    for _ in 0..3 {
        sabotage(&disk);
        disk.inject(Fault::PowerCut, random.u64(..250));
        match work(&engine, &mut random, &mut model) {
            Ok(false) => return Ok(false),
            Err(error) if disk.is_powered() => return Err(error),
            _ => disk = disk.restart(),
        }
        drop(engine);
        engine = open(&disk, &[])?;
        let mut client = Client::connect(&engine)?;
        let doubtful = std::mem::take(&mut model.maybe_committed);
        if let Some(id) = doubtful.first()
            && !client.rows(&format!("select from t where id = {id}"))?.is_empty()
        {
            model.due.extend(doubtful);
        }
        let given = inserted(&mut client, "peek")?;
        if std::mem::take(&mut model.maybe_consumed) && given.is_empty() {
            model.due.clear();
        }
        if given != model.due {
            return Ok(false);
        }
    }
    // No transaction that was lost holds the slot back.
    let mut client = Client::connect(&engine)?;
    inserted(&mut client, "get")?;
    Ok(client.rows("select restart_lsn = confirmed_flush_lsn from pg_replication_slots")? == ["t"])
}

#[test]
fn no_power_cut_makes_a_slot_lose_repeat_or_reorder_a_change() {
    let _not_audited = PROCESS.read();
    for seed in 0..SEEDS {
        let outcome = run_seed(seed, |_| ());
        assert!(matches!(outcome, Ok(true)), "seed {seed}: {outcome:?}");
    }
    let is_noticed =
        |seed| !matches!(run_seed(seed, |disk| disk.ignore_syncs_under("slots")), Ok(true));
    assert!((0..SEEDS).any(is_noticed));
}

#[test]
fn a_slot_that_was_made_or_dropped_stays_so() {
    let _not_audited = PROCESS.read();
    for seed in 0..8 {
        let mut disk = SimVfs::new(seed);
        let count = "select count(*) from pg_replication_slots";
        for (before, statement) in
            [("0", CREATE), ("1", "select pg_drop_replication_slot('s')"), ("0", count)]
        {
            let engine = open(&disk, &[]).unwrap();
            let mut client = Client::connect(&engine).unwrap();
            assert_eq!(client.run(count), before, "seed {seed}");
            client.run(statement);
            disk = disk.restart();
        }
    }
}

#[test]
fn a_forgotten_slot_keeps_the_log_only_as_far_as_it_is_allowed() {
    let _not_audited = PROCESS.read();
    let (disk, settings) = (SimVfs::new(1), [("max_slot_wal_keep_size", "4MB")]);
    let engine = open(&disk, &settings).unwrap();
    let mut client = Client::connect(&engine).unwrap();
    client.run("create table t (id int, pad text)");
    client.run(CREATE);
    let mut write = |megabytes: u32| {
        client.run(&format!(
            "insert into t select n, repeat('x', 1 << 20) from generate_series(1, {megabytes}) n"
        ));
        client.run("checkpoint");
        client.run("select wal_status, invalidation_reason from pg_replication_slots")
    };
    assert_eq!(write(3), "extended|NULL");
    assert_eq!(inserted(&mut Client::connect(&engine).unwrap(), "peek").unwrap(), [1, 2, 3]);
    assert_eq!(write(2), "lost|wal_removed");
    // Each file has 256 kB.
    assert!(disk.list(Path::new("/db/log")).unwrap().len() <= 10);
    let engine = open(&disk.restart(), &settings).unwrap();
    Client::connect(&engine).unwrap().expect(&[
        ("select pg_logical_slot_get_changes('s', null, null)", "ERROR 55000"),
        ("select from pg_drop_replication_slot('s')", ", SELECT 1"),
    ]);
}

#[test]
fn a_slot_misses_nothing_while_the_database_is_open_at_another_level() {
    let _not_audited = PROCESS.read();
    let disk = SimVfs::new(1);
    let session = |settings: &[(&str, &str)], steps: &[(&str, &str)]| {
        Client::connect(&open(&disk, settings).unwrap()).unwrap().expect(steps);
    };
    let another = "select pg_create_logical_replication_slot('other', 'test_decoding')";
    session(
        &[("max_replication_slots", "1")],
        &[
            ("create table t (id int)", "CREATE TABLE"),
            (CREATE, ", SELECT 1"),
            (another, "ERROR 53400"),
        ],
    );
    session(
        &[("wal_level", "replica")],
        &[(another, "ERROR 55000"), ("insert into t values (7)", "INSERT 0 1")],
    );
    let engine = open(&disk, &[]).unwrap();
    assert_eq!(inserted(&mut Client::connect(&engine).unwrap(), "get").unwrap(), [7]);
}

/// Past where the stack of savepoints and the list of subtransactions leave memory.
#[test]
fn thousands_of_nested_savepoints_keep_exactly_what_was_not_rolled_back() {
    let _not_audited = PROCESS.read();
    let disk = SimVfs::new(1);
    let engine = open(&disk, &[]).unwrap();
    let [mut client, mut other, mut listener] = [(); 3].map(|()| Client::connect(&engine).unwrap());
    client.run("create table t (id int primary key)");
    client.run(CREATE);
    listener.run("listen c");
    client.run("begin");
    other.run("create table own (id int)");
    other.run("begin");
    let mut nest = |client: &mut Client, ids: std::ops::Range<u32>| {
        for id in ids {
            client.run(&format!("savepoint s{id}; insert into t values ({id}); notify c, '{id}'"));
            if id % 100 == 0 {
                other.run("savepoint between_them; insert into own values (1)");
            }
        }
    };
    nest(&mut client, 0..1500);
    client.run("rollback to s1400; release s700");
    nest(&mut client, 2000..3200);
    client.run("rollback to s2010");
    nest(&mut client, 4000..5100);
    client.expect(&[("rollback to s701", "ERROR 3B001"), ("rollback to s5099", "ROLLBACK")]);
    let kept: Vec<u32> = (0..1400).chain(2000..2010).chain(4000..5099).collect();
    let (sum, total) = ("select sum(id) from t", kept.iter().sum::<u32>().to_string());
    assert_eq!(client.run(sum), total);
    client.run("commit");
    other.run("rollback");
    assert_eq!(other.run("select count(*) from own"), "0");
    let heard: Vec<_> = kept.iter().map(|id| format!("c: {id}")).collect();
    assert_eq!(
        listener.transcript("listen c").replace("LISTEN, ", "").replace(", LISTEN", ""),
        heard.join(", ")
    );

    let recovered = open(&disk.restart(), &[]).unwrap();
    let mut client = Client::connect(&recovered).unwrap();
    assert_eq!(client.run(sum), total);
    assert_eq!(inserted(&mut client, "get").unwrap(), kept);
}
