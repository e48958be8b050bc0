//! Schema changes beside other sessions, across databases, and as `check` sees them.

use std::path::Path;
use std::thread;

use plimsoll_base::PAGE_SIZE;
use plimsoll_base::sync::{AtomicBool, Ordering};
use plimsoll_base::vfs::{OpenMode, SimVfs, Vfs};
use plimsoll_engine::{Engine, Startup};
use plimsoll_memory::{Consumer, KB};

use crate::support::{Client, Database, PROCESS, open};

fn connect_to(engine: &Engine, database: &str) -> Client {
    Client(engine.connect(&Startup { database: database.into(), ..Startup::default() }).unwrap())
}

fn damage(engine: &Engine) -> Vec<String> {
    let mut found = Vec::new();
    engine.check(&mut |damage| found.push(damage)).unwrap();
    found
}

#[test]
fn a_table_that_is_being_replaced_is_always_found_whole() {
    let database = Database::new();
    let (mut writer, mut reader) = (database.connect(), database.connect());
    writer.run("CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(move || {
            while !done.load(Ordering::Relaxed) {
                assert_eq!(reader.run("SELECT count(*) FROM t WHERE n = 1"), "1");
            }
        });
        let changes = [
            "DROP TABLE t; CREATE TABLE t (n int PRIMARY KEY); INSERT INTO t VALUES (1)",
            "TRUNCATE t; INSERT INTO t VALUES (1)",
            "ALTER TABLE t ADD COLUMN filler float8 DEFAULT random()",
            "REINDEX TABLE t",
            "CREATE TABLE u AS SELECT n FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t",
        ];
        let outcome =
            changes.iter().cycle().take(50).try_for_each(|sql| writer.rows(sql).map(drop));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
    assert_eq!(damage(&database.engine), [""; 0]);
}

#[test]
fn databases_share_no_tables_and_are_dropped_whole() {
    let database = Database::new();
    let mut first = database.connect();
    first.run("CREATE DATABASE second");
    let mut second = connect_to(&database.engine, "second");
    second.run("CREATE TABLE t (id serial PRIMARY KEY, up int REFERENCES t)");
    let oid = second.run("SELECT 't'::regclass::oid");
    first.expect(&[
        ("SELECT * FROM t", "ERROR 42P01"),
        (&format!("SELECT {oid}::regclass"), &format!("{oid}, SELECT 1")),
        ("CREATE DATABASE second", "ERROR 42P04"),
        ("DROP DATABASE postgres", "ERROR 55006"),
    ]);
    drop(second);
    first.expect(&[
        ("DROP DATABASE second", "DROP DATABASE"),
        ("SELECT datname FROM pg_database", "postgres, SELECT 1"),
        ("CREATE DATABASE second", "CREATE DATABASE"),
    ]);
    assert_eq!(connect_to(&database.engine, "second").run("SELECT to_regclass('t')"), "NULL");
    assert_eq!(damage(&database.engine), [""; 0]);
}

#[test]
fn the_logs_are_kept_for_the_oldest_table_of_any_database() {
    let database = Database::new();
    let mut first = database.connect();
    first.run("CREATE DATABASE second");
    let mut second = connect_to(&database.engine, "second");
    second.run("CREATE TABLE t (n int)");
    let xid = second.run("INSERT INTO t VALUES (1) RETURNING pg_current_xact_id()");
    let status = format!("SELECT pg_xact_status('{xid}')");
    first.run("VACUUM FREEZE");
    assert_eq!(first.run(&status), "committed");
    second.run("VACUUM FREEZE");
    assert_eq!(first.run(&status), "NULL");
    assert_eq!(second.run("SELECT n FROM t"), "1");
}

#[test]
fn check_names_the_index_that_is_damaged() {
    let _not_audited = PROCESS.read();
    let (disk, dir) = (SimVfs::new(1), Path::new("/db"));
    let engine = open(disk.clone(), dir).unwrap();
    let file = Client::connect(&engine).unwrap().run(
        "CREATE TABLE t (n int PRIMARY KEY, m int UNIQUE);
         INSERT INTO t SELECT n, n FROM generate_series(1, 2000) n;
         SELECT pg_relation_filenode('t_m_key')",
    );
    assert_eq!(damage(&engine), [""; 0]);
    engine.close().unwrap();
    drop(engine);

    let file = disk.open(&dir.join("pages").join(file), OpenMode::Existing).unwrap();
    file.write_all_at(b"barnacles", 2 * PAGE_SIZE as u64 + 4000).unwrap();
    let found = damage(&open(disk, dir).unwrap());
    assert!(!found.is_empty());
    assert!(
        found.iter().all(|it| it.starts_with("index \"postgres.public.t_m_key\"")),
        "{found:?}"
    );
}

#[test]
fn a_temporary_table_is_its_sessions_alone_and_ends_with_it() {
    let database = Database::new();
    let (mut owner, mut other) = (database.connect(), database.connect());
    other.run("CREATE TABLE t (n int); INSERT INTO t VALUES (1)");
    assert_eq!(other.run("SELECT sum(n) FROM t"), "1");
    owner.run("SET temp_buffers = '1MB'; CREATE TEMP TABLE t (n serial PRIMARY KEY, pad text)");
    owner.run("INSERT INTO t (pad) SELECT repeat('x', 1000) FROM generate_series(1, 3000)");
    // The same text in turn, so that a shared plan would show.
    for _ in 0..2 {
        assert_eq!(other.run("SELECT sum(n) FROM t"), "1");
        assert_eq!(owner.run("SELECT sum(n) FROM t"), "4501500");
    }
    let schema = owner.run("SELECT pg_my_temp_schema()::regnamespace");
    other.expect(&[
        (&format!("SELECT * FROM {schema}.t"), "ERROR 0A000"),
        (&format!("DROP SCHEMA {schema} CASCADE"), "ERROR 0A000"),
        ("VACUUM ANALYZE", "VACUUM"),
    ]);
    assert_eq!(damage(&database.engine), [""; 0]);
    let count = "SELECT count(*) FROM pg_class WHERE relpersistence = 't'";
    assert_eq!(other.run(count), "3");
    other.run(&format!("SELECT pg_terminate_backend({})", owner.0.id()));
    drop(owner);
    assert_eq!(other.run(count), "0");
}

#[test]
fn temporary_tables_are_gone_after_a_power_cut() {
    let _not_audited = PROCESS.read();
    let (disk, dir) = (SimVfs::new(1), Path::new("/db"));
    let engine = open(disk.clone(), dir).unwrap();
    let mut client = Client::connect(&engine).unwrap();
    client.run("CREATE TEMP TABLE t (n serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES");
    client.run("CREATE TABLE kept AS TABLE t");
    disk.cut_power();
    drop((client, engine));

    let engine = open(disk.restart(), dir).unwrap();
    let mut client = Client::connect(&engine).unwrap();
    assert_eq!(
        client.run("SELECT nspname FROM pg_namespace ORDER BY 1"),
        "information_schema, pg_catalog, public"
    );
    assert_eq!(client.run("TABLE kept"), "1");
    assert_eq!(damage(&engine), [""; 0]);
}

#[test]
fn analyze_learns_a_large_table_from_a_sample() {
    let database = Database::new();
    let mut client = database.connect();
    client.run(
        "CREATE TABLE t AS SELECT n, CASE WHEN n % 5 > 0 THEN n % 50 END AS kind,
           CASE WHEN n % 3 = 0 THEN 'usual' ELSE md5(n::text) END AS label
         FROM generate_series(1, 15000) n;
         SET default_statistics_target = 10; SET maintenance_work_mem = '64kB'; ANALYZE t",
    );
    let facts = |client: &mut Client, column: &str, facts: &str| {
        client.run(&format!("SELECT {facts} FROM pg_stats WHERE attname = '{column}'"))
    };
    assert_eq!(facts(&mut client, "n", "n_distinct, correlation, most_common_vals"), "-1|1|NULL");
    assert_eq!(facts(&mut client, "kind", "n_distinct, abs(null_frac - 0.2) < 0.03"), "40|t");
    let usual = "most_common_vals, abs(most_common_freqs[1] - 0.333) < 0.03";
    assert_eq!(facts(&mut client, "label", usual), "{usual}|t");
}

#[test]
fn idle_sessions_keep_nothing_of_the_many_tables_that_they_read() {
    const TABLES: usize = 400;
    let database = Database::new();
    let budget = database.engine.budget();
    let mut client = database.connect();
    client.run("BEGIN");
    for n in 0..TABLES {
        client.run(&format!("CREATE TABLE t{n} (id int PRIMARY KEY, name text NOT NULL)"));
    }
    client.run("COMMIT");
    let before = budget.held_by(Consumer::Sessions);
    let read_all = |_| {
        let mut reader = database.connect();
        for n in 0..TABLES {
            assert_eq!(reader.run(&format!("SELECT count(*) FROM t{n} WHERE id = 1")), "0");
        }
        reader
    };
    let readers: Vec<_> = (0..2).map(read_all).collect();
    let each = budget.held_by(Consumer::Sessions).saturating_sub(before) / readers.len();
    assert!(each < 256 * KB, "{each} bytes for each session");
    assert!(budget.held_by(Consumer::Caches) < budget.limit() / 6);
}

#[test]
fn a_database_starts_as_its_template_and_with_its_settings() {
    let database = Database::new();
    let mut first = database.connect();
    first.run("CREATE DATABASE model");
    connect_to(&database.engine, "model").run(
        "CREATE TYPE mood AS ENUM ('sad', 'glad');
         CREATE TABLE t (id serial PRIMARY KEY, up int REFERENCES t, m mood DEFAULT 'glad');
         CREATE VIEW v AS SELECT *, 't'::regclass = tableoid AS own FROM t WHERE m > 'sad';
         INSERT INTO t DEFAULT VALUES",
    );
    first.expect(&[
        ("CREATE DATABASE copy TEMPLATE model", "CREATE DATABASE"),
        ("ALTER DATABASE model IS_TEMPLATE true ALLOW_CONNECTIONS false", "ALTER DATABASE"),
        ("DROP DATABASE model", "ERROR 42809"),
        ("ALTER DATABASE copy SET timezone = 'Asia/Tokyo'", "ALTER DATABASE"),
        ("ALTER DATABASE copy SET work_mem = 'lots'", "ERROR 22023"),
    ]);
    let closed =
        database.engine.connect(&Startup { database: "model".into(), ..Startup::default() });
    assert_eq!(closed.err().map(|it| format!("{:?}", it.state)).as_deref(), Some("55000"));
    first.run("ALTER DATABASE model IS_TEMPLATE false");
    first.run("DROP DATABASE model");
    let mut copy = connect_to(&database.engine, "copy");
    while copy.0.next_message().is_some() {}
    copy.expect(&[
        ("INSERT INTO t (up) VALUES (1)", "INSERT 0 1"),
        ("INSERT INTO t (up) VALUES (9)", "ERROR 23503"),
        ("SELECT * FROM v", "1|NULL|glad|t, 2|1|glad|t, SELECT 2"),
        ("SELECT to_timestamp(0)", "1970-01-01 09:00:00+09, SELECT 1"),
    ]);
    assert_eq!(damage(&database.engine), [""; 0]);
}

#[test]
fn a_look_up_in_the_catalog_reads_no_other_table() {
    let database = Database::new();
    let mut client = database.connect();
    let columns = "SELECT count(*) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute a ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
        LEFT JOIN pg_constraint k ON conrelid = c.oid AND attnum = ANY (conkey)
        WHERE relname = 't0' AND nspname = 'public' AND attnum > 0";
    let plan = client.rows(&format!("EXPLAIN {columns}")).unwrap();
    let count = |words| plan.iter().filter(|line| line.contains(words)).count();
    assert_eq!((count("Catalog Scan"), count("Lookup Cond")), (6, 6), "{plan:#?}");
    client.run("CREATE TABLE t0 (a serial PRIMARY KEY, b text); CREATE TABLE t1 (a int)");
    assert_eq!(client.run(columns), "3");
}
