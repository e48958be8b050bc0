//! Ways in which databases run out of memory, scaled down with the limit.
//!
//! Every case has the same right result: the peak stays under the limit, the answer is correct or
//! (where it cannot fit) a 53200, a bystander keeps committing, and the memory comes back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use postgres::{Client, SimpleQueryMessage};
use rustix::process::Signal;

use crate::program::{LIMIT, Server, directory, eventually, number, run};

/// Caches and the pool keep what nobody else wants, so they need not shrink.
const HELD: &str =
    "SELECT sum(bytes)::bigint FROM plimsoll_memory WHERE consumer IN ('sessions', 'grants')";
/// What the one session that remains may have gained.
const SLACK: i64 = 512 << 10;

/// Runs `work` on a new server that has run `setup`, and checks what every case must show.
fn case(setup: &str, work: impl FnOnce(&Server)) {
    let server = Server::start_with(&["synchronous_commit=off", "wal_level=logical"]);
    server.client().batch_execute(setup).unwrap();
    let mut bystander = server.client();
    bystander.batch_execute("CREATE TABLE heartbeat (n int)").unwrap();
    let (before, done) = (number(&mut bystander, HELD), AtomicBool::new(false));
    let beats = thread::scope(|scope| {
        let beats = scope.spawn(|| {
            let mut beats = 0;
            while !done.load(Ordering::Relaxed) {
                beats += bystander.execute("INSERT INTO heartbeat VALUES (1)", &[]).unwrap();
                thread::sleep(Duration::from_millis(20));
            }
            beats
        });
        let stop = SetOnDrop(&done);
        work(&server);
        drop(stop);
        beats.join().unwrap()
    });
    assert_eq!(number(&mut bystander, "SELECT count(*) FROM heartbeat"), beats as i64);
    eventually("the memory is back", || number(&mut bystander, HELD) <= before + SLACK);
    server.assert_within_limit();
}

/// Ends the bystander even when the case panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Connects `count` clients, then gives each a thread and its number.
fn at_once(server: &Server, count: usize, work: impl Fn(&mut Client, usize) + Sync) {
    let mut clients: Vec<_> = (0..count).map(|_| server.client()).collect();
    thread::scope(|scope| {
        for (n, client) in clients.iter_mut().enumerate() {
            let work = &work;
            scope.spawn(move || work(client, n));
        }
    });
}

/// The first row of a simple query, with spaces between its values.
#[track_caller]
fn answer(client: &mut Client, query: &str) -> String {
    let messages =
        client.simple_query(query).unwrap_or_else(|error| panic!("{query:.200}: {error:?}"));
    let row = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(row),
        _ => None,
    });
    let row = row.expect("a row");
    (0..row.len()).map(|n| row.get(n).unwrap_or("NULL")).collect::<Vec<_>>().join(" ")
}

/// The query fails alone, and its error names the limit.
#[track_caller]
fn assert_refused(client: &mut Client, query: &str) {
    let error = client.batch_execute(query).expect_err("it cannot fit");
    let error = error.as_db_error().unwrap_or_else(|| panic!("{query:.200}: {error:?}"));
    assert_eq!(error.code().code(), "53200", "{error}");
    assert!(error.to_string().contains("64"), "{error}");
    assert_eq!(answer(client, "SELECT 1"), "1");
}

/// A table of ids from 1, each with a different string of about `width` bytes.
fn wide_table(rows: usize, width: usize) -> String {
    format!(
        "CREATE TABLE t AS SELECT n AS id, rpad(n::text, {width}, 'x') AS s
         FROM generate_series(1, {rows}) n"
    )
}

#[test]
fn thirty_vacuums_at_once() {
    let table = |n| {
        format!(
            "CREATE TABLE t{n} (id int PRIMARY KEY, k int UNIQUE);
             INSERT INTO t{n} SELECT n, -n FROM generate_series(1, 3000) n;
             DELETE FROM t{n} WHERE id % 3 > 0;"
        )
    };
    case(&(0..30).map(table).collect::<String>(), |server| {
        at_once(server, 30, |client, n| {
            // The pauses make them overlap.
            let slow = "SET maintenance_work_mem = '1GB'; SET min_parallel_index_scan_size = 0;
                        SET vacuum_cost_delay = 5; SET vacuum_cost_limit = 1";
            client.batch_execute(slow).unwrap();
            client.batch_execute(&format!("VACUUM (ANALYZE, PARALLEL 2) t{n}")).unwrap();
            let counts = "SELECT n_live_tup, n_dead_tup, vacuum_count FROM pg_stat_user_tables";
            assert_eq!(answer(client, &format!("{counts} WHERE relname = 't{n}'")), "1000 0 1");
        });
    });
}

/// The log to replay, and the pages that it changes, are several times the new limit's pool.
#[test]
fn container_shrinks() {
    // A debug build's code alone nearly fills the least limit.
    let small = if cfg!(debug_assertions) { LIMIT } else { 32 << 20 };
    let data = directory();
    let mut large = Server::start_under(1 << 30, data.path(), &[]);
    let mut client = large.client();
    client.batch_execute(&wide_table(50_000, 1900)).unwrap();
    client
        .batch_execute(
            "CREATE UNIQUE INDEX ON t (id); DELETE FROM t WHERE id % 5 = 0 OR id > 45000",
        )
        .unwrap();
    client.batch_execute("VACUUM t").unwrap();
    client.batch_execute("BEGIN; DELETE FROM t WHERE id > 100").unwrap();
    large.stop(Signal::KILL);

    let server = Server::start_under(small, data.path(), &[]);
    let mut client = server.client();
    assert_eq!(
        answer(&mut client, "SELECT count(*), max(id), min(length(s)) FROM t"),
        "36000 44999 1900"
    );
    client.batch_execute("VACUUM t").unwrap();
    assert!(server.resident("VmHWM").unwrap_or(0) <= small);
    drop(server);
    run("check", data.path(), &[], "").success();
}

#[test]
fn one_huge_value() {
    case("", |server| {
        let mut client = server.client();
        assert_refused(&mut client, "SELECT length(repeat('x', 400000000))");
        assert_refused(
            &mut client,
            "WITH RECURSIVE r (s) AS (SELECT 'x'::text UNION ALL SELECT s || s FROM r)
             SELECT max(length(s)) FROM r",
        );
        server.wire().parse("", "SELECT $1").header(b'B', 500 << 20).expect("1, E 53200");
    });
}

/// Together the sorts would take five times the limit.
#[test]
fn work_mem_multiplied() {
    case(&wide_table(2000, 1000), |server| {
        at_once(server, 40, |client, _| {
            let sorted = |name| format!("(SELECT * FROM t ORDER BY s OFFSET 0) {name}");
            let [a, b, c, d] = ["a", "b", "c", "d"].map(sorted);
            let query = format!(
                "SET work_mem = '1GB';
                 SELECT count(*), sum(id), sum(length(a.s) + length(b.s) + length(c.s) + length(d.s))
                 FROM {a} JOIN {b} USING (id) JOIN {c} USING (id) JOIN {d} USING (id)"
            );
            assert_eq!(answer(client, &query), "2000 2001000 8000000");
        });
    });
}

/// No partitioning divides one key, so the join must go on without it.
#[test]
fn hash_batches_explode() {
    case(&wide_table(10_000, 1800), |server| {
        let mut client = server.client();
        let settings =
            "SET work_mem = '64kB'; SET enable_mergejoin = off; SET enable_nestloop = off";
        client.batch_execute(settings).unwrap();
        for (common, other) in [("1", "2"), ("NULL", "NULL")] {
            // Whichever side is built, nine in ten of its rows share a key, and both are wide.
            let side =
                |key| format!("SELECT CASE WHEN id % 10 = 0 THEN id ELSE {key} END AS k, s FROM t");
            let query = format!(
                "SELECT count(*), count(a.s), sum(length(b.s))
                 FROM ({}) a FULL JOIN ({}) b USING (k)",
                side(common),
                side(other)
            );
            assert_eq!(answer(&mut client, &query), "19000 10000 18000000");
        }
    });
}

#[test]
fn aggregate_states_grow() {
    let states = |groups| {
        format!(
            "SELECT count(*), min(length(s)), max(length(s)) FROM (
               SELECT string_agg(rpad(n::text, 10000, 'x'), '') AS s
               FROM generate_series(1, 10000) n GROUP BY n % {groups}) states"
        )
    };
    case("", |server| {
        let mut client = server.client();
        assert_eq!(answer(&mut client, &states(100)), "100 1000000 1000000");
        assert_refused(&mut client, &states(1));
    });
}

/// Their texts alone are larger than the limit.
#[test]
fn statements_never_closed() {
    const BATCH: usize = 100;
    let padding = "x".repeat(2000);
    case("", |server| {
        let mut wires: Vec<_> = (0..20).map(|_| server.wire()).collect();
        for batch in 0..20 {
            for (session, wire) in wires.iter_mut().enumerate() {
                for n in batch * BATCH..(batch + 1) * BATCH {
                    wire.parse(&format!("s{n}"), &format!("SELECT {n} AS c{session} -- {padding}"));
                }
                wire.sync().expect(&("1, ".repeat(BATCH) + "Z I"));
            }
        }
        for wire in &mut wires {
            wire.bind("s0", 0, &[]).execute(0).sync().expect("2, D 0, C SELECT 1, Z I");
        }
    });
}

#[test]
fn catalog_cache() {
    const TABLES: usize = 1000;
    case("", |server| {
        let mut client = server.client();
        for n in 0..TABLES {
            let create =
                format!("CREATE TABLE t{n} (id int PRIMARY KEY); INSERT INTO t{n} VALUES ({n})");
            client.batch_execute(&create).unwrap();
        }
        let mut idlers: Vec<_> = (0..10).map(|_| server.client()).collect();
        for idler in &mut idlers {
            for n in 0..TABLES {
                assert_eq!(
                    answer(idler, &format!("SELECT id FROM t{n} WHERE id = {n}")),
                    n.to_string()
                );
            }
        }
        let held = number(&mut client, HELD);
        assert!(held < LIMIT as i64 / 8, "idle sessions hold {held} bytes");
        assert!(
            server.open_files().is_none_or(|files| files < TABLES),
            "{:?}",
            server.open_files()
        );
    });
}

#[test]
fn huge_statement() {
    let in_list = |items: usize, first: usize| {
        let list: Vec<_> = (first..first + items).map(|n| n.to_string()).collect();
        format!("SELECT count(*) FROM t WHERE id IN ({})", list.join(","))
    };
    case(&wide_table(1000, 1), |server| {
        at_once(server, 12, |client, n| {
            assert_eq!(answer(client, &in_list(100_000 + n, n + 1)), (1000 - n).to_string());
        });
        assert_refused(&mut server.client(), &in_list(1_500_000, 0));
    });
}

/// The reader's sort must not keep memory from a query that needs it.
#[test]
fn stalled_reader() {
    const ROWS: usize = 40_000;
    case(&wide_table(ROWS, 1800), |server| {
        let mut stalled = server.wire();
        stalled.query("SET work_mem = '1GB'").expect("C SET, Z I");
        stalled.query("SELECT id, s FROM t ORDER BY -id").send();
        server.wait_for_event("ClientWrite");
        // The value is held twice, which takes more than the sort has left free.
        let needy = format!("SELECT length(repeat('x', {}))", LIMIT / 6);
        assert_eq!(answer(&mut server.client(), &needy), (LIMIT / 6).to_string());
        stalled.reply();
        for id in (1..=ROWS).rev() {
            let row = stalled.reply();
            assert!(row.starts_with(&format!("D {id}")), "{row:.20} in place of {id}");
        }
        stalled.expect(&format!("C SELECT {ROWS}, Z I"));
    });
}

#[test]
fn allocator_keeps_memory() {
    case(&wide_table(500, 1000), |server| {
        let run = |connections| {
            for _ in 0..connections {
                let query = "SET work_mem = '64kB';
                             SELECT sum(length(s)) FROM (SELECT s FROM t ORDER BY s OFFSET 1) sorted";
                assert_eq!(answer(&mut server.client(), query), "499000");
            }
        };
        run(10);
        let early = server.resident("VmRSS");
        run(300);
        let is_level = |(early, late)| late <= early + LIMIT / 32;
        eventually("the resident size is level", || {
            early.zip(server.resident("VmRSS")).is_none_or(is_level)
        });
    });
}

/// The queue holds a hundred times what it keeps in memory.
#[test]
fn foreign_key_queue() {
    let setup = "CREATE TABLE parent AS SELECT rpad(n::text, 1000, 'x') AS key FROM generate_series(0, 9) n;
                 ALTER TABLE parent ADD PRIMARY KEY (key);
                 CREATE TABLE child (key text REFERENCES parent DEFERRABLE INITIALLY DEFERRED)";
    case(setup, |server| {
        let mut client = server.client();
        let children = "BEGIN; INSERT INTO child
                        SELECT rpad((n / 3000)::text, 1000, 'x') FROM generate_series(0, 29999) n";
        let held = "SELECT sum(total_bytes)::bigint FROM pg_backend_memory_contexts";
        client.batch_execute(&format!("{children}; INSERT INTO child VALUES ('orphan')")).unwrap();
        assert!(number(&mut client, held) < 2 << 20);
        assert_eq!(client.batch_execute("COMMIT").unwrap_err().code().unwrap().code(), "23503");
        assert_eq!(answer(&mut client, "SELECT count(*) FROM child"), "0");
        client.batch_execute(&format!("{children}; COMMIT")).unwrap();
        assert_eq!(answer(&mut client, "SELECT count(*) FROM child"), "30000");
    });
}

/// Its changes, and the text that is made of them, are each larger than the limit.
#[test]
fn big_transaction_decoded() {
    let setup =
        wide_table(20_000, 1900) + "; CREATE INDEX ON t (id); ALTER TABLE t REPLICA IDENTITY FULL";
    case(&setup, |server| {
        let mut client = server.client();
        answer(&mut client, "SELECT pg_create_logical_replication_slot('s', 'test_decoding')");
        client
            .batch_execute("SET logical_decoding_work_mem = '1GB'; SET enable_seqscan = off; BEGIN")
            .unwrap();
        for n in 0..1000 {
            let update =
                format!("UPDATE t SET id = -id WHERE id > {n} * 20 AND id <= {n} * 20 + 20");
            let end = if n % 100 == 0 { "ROLLBACK TO s" } else { "" };
            client.batch_execute(&format!("SAVEPOINT s; {update}; {end}")).unwrap();
        }
        client.batch_execute("COMMIT").unwrap();
        let decoded = "SELECT count(*), sum(split_part(split_part(data, ']:', 2), ' ', 1)::int)
                       FROM pg_logical_slot_get_changes('s', NULL, NULL)
                       WHERE starts_with(data, 'table public.t:')";
        let updated = answer(&mut client, "SELECT count(*), -sum(id) FROM t WHERE id < 0");
        assert!(updated.starts_with("19800 "));
        assert_eq!(answer(&mut client, decoded), updated);
        assert_eq!(answer(&mut client, "SELECT spill_txns FROM pg_stat_replication_slots"), "1");
    });
}
