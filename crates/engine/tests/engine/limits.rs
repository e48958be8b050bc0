//! What lies beyond a stated limit is refused, and the session goes on. `docs/limits.md` lists them.

use crate::support::{Client, Database};

const DEEP: usize = 10_000;

/// Checks how each statement ends: with a SQLSTATE, or else with its rows.
#[track_caller]
fn expect(client: &mut Client, cases: &[(String, &str)]) {
    let mut wrong = Vec::new();
    for (sql, expected) in cases {
        let outcome =
            client.rows(sql).map_or_else(|it| it.state.code().into(), |rows| rows.join(", "));
        if outcome != *expected {
            wrong.push(format!("{sql:.70}: {outcome:.20}, not {expected}"));
        }
        assert_eq!(client.run("SELECT 1"), "1");
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn list(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect::<Vec<_>>().join(between)
}

fn nested(depth: usize, open: &str, middle: &str, close: &str) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn deep_statements_are_refused() {
    let database = Database::new();
    let client = &mut database.connect();
    client.run("CREATE TABLE t (a int, j jsonb); INSERT INTO t VALUES (1, '1')");
    let chain = |link: &str| format!("SELECT a{} FROM t", link.repeat(DEEP));
    let nest = |open, close| format!("SELECT {} FROM t", nested(DEEP, open, "a", close));
    let each_reads_the_last = list(3000, ", ", |n| format!("w{n} AS (TABLE w{})", n - 1));
    let deep = [
        chain(" + 1"),
        chain(" || 'x'"),
        chain("::int8"),
        chain(" IS NULL"),
        chain("::text COLLATE \"C\""),
        format!("SELECT j{} FROM t", " -> 0".repeat(DEEP)),
        nest("(", ")"),
        nest("abs(", ")"),
        nest("(SELECT ", ")"),
        nest("CASE WHEN true THEN ", " END"),
        nest("ARRAY[", "]"),
        nest("ROW(", ")"),
        format!("SELECT FROM {}", nested(DEEP, "(SELECT FROM ", "t", ") s")),
        format!("SELECT FROM {}", list(1001, ", ", |n| format!("t t{n}"))),
        format!("SELECT FROM t {}", list(3000, " ", |n| format!("JOIN t t{n} ON true"))),
        format!("SELECT 1{}", " EXCEPT SELECT 1".repeat(3000)),
        format!("WITH w0 AS (TABLE t), {each_reads_the_last} TABLE w3000"),
        format!("CREATE TABLE u (a int CHECK (a{} > 0))", " + 1".repeat(DEEP)),
    ];
    expect(client, &deep.map(|sql| (sql, "54001")));
    // Lists are long, and not deep.
    let long = [
        format!("SELECT a FROM t WHERE {}", list(2000, " OR ", |n| format!("a = {n}"))),
        format!("SELECT a FROM t WHERE a IN ({})", list(DEEP, ", ", |n| n.to_string())),
        format!("SELECT CASE a {} END FROM t", list(2000, " ", |n| format!("WHEN {n} THEN {n}"))),
    ];
    expect(client, &long.map(|sql| (sql, "1")));
}

#[test]
fn views_on_views_end_before_the_stack_does() {
    let database = Database::new();
    let client = &mut database.connect();
    client.run("CREATE TABLE v0 (a int)");
    let level = |n: usize| {
        let below = nested(8, "(SELECT a FROM ", &format!("v{}", n - 1), ") s");
        format!("CREATE VIEW v{n} AS SELECT a FROM {below}")
    };
    let refusal = (1..=120).find_map(|n| client.rows(&level(n)).err());
    assert_eq!(refusal.map(|error| error.state.code()), Some("54001"));
    client.run("CREATE VIEW a AS SELECT 1 AS n; CREATE VIEW b AS SELECT n FROM a");
    client.run("CREATE OR REPLACE VIEW a AS SELECT n FROM b");
    let circular = ["TABLE a", "DELETE FROM a", "SELECT 1; LOCK a"];
    expect(client, &circular.map(|sql| (sql.into(), "54001")));
}

#[test]
fn deep_values_are_refused() {
    let database = Database::new();
    let deep = |open: &str, middle: &str, close: &str| {
        format!("(repeat('{open}', 50000) || '{middle}' || repeat('{close}', 50000))")
    };
    let grown = |first: &str, next: &str| {
        format!(
            "WITH RECURSIVE r (n, v) AS (SELECT 1, {first} UNION ALL SELECT n + 1, {next} FROM r)
             SELECT length(v::text) FROM r WHERE n % 2000 = 0 AND length(v::text) < 0 LIMIT 1"
        )
    };
    expect(
        &mut database.connect(),
        &[
            (format!("SELECT {}::json", deep("[", "", "]")), "54001"),
            (format!("SELECT {}::jsonb", deep("{\"a\":", "1", "}")), "54001"),
            (format!("SELECT {}::jsonpath", deep("(", "$", ")")), "54001"),
            (
                "SELECT jsonb_path_query('1', ('$' || repeat(' + 1', 5000))::jsonpath)".into(),
                "54001",
            ),
            (format!("SELECT {}::int[]", deep("{", "1", "}")), "54000"),
            (format!("SELECT 'a' ~ {}", deep("(", "a", ")")), "2201B"),
            (format!("SELECT 'a' SIMILAR TO '{}'", nested(1000, "(", "a", ")")), "2201B"),
            ("SELECT 'a' ~ '((a{255}){255}){255}'".into(), "2201B"),
            ("SELECT repeat('a', 50000) LIKE repeat('%a', 50000)".into(), "t"),
            (grown("'1'::jsonb", "jsonb_build_array(v)"), "54001"),
        ],
    );
}

#[test]
fn wide_rows_and_large_values_are_refused() {
    let database = Database::new();
    let columns = |count, rest: &str| list(count, ", ", |n| format!("c{n}{rest}"));
    let ones = |count| list(count, ", ", |_| "1".into());
    let noise = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) n)";
    expect(
        &mut database.connect(),
        &[
            (format!("CREATE TABLE t ({})", columns(1601, " int")), "54011"),
            (format!("CREATE TABLE t ({})", columns(1600, " int")), ""),
            ("ALTER TABLE t ADD last int".into(), "54011"),
            (format!("CREATE INDEX ON t ({})", columns(33, "")), "54011"),
            (format!("SELECT {}", ones(1665)), "54011"),
            (format!("SELECT concat({})", ones(101)), "54023"),
            (format!("SELECT FROM t GROUP BY CUBE ({})", columns(13, "")), "54011"),
            ("PREPARE p AS SELECT $65536".into(), "42P02"),
            ("SELECT repeat('ab', 1 << 30)".into(), "54000"),
            ("SELECT length(repeat('ab', 1 << 28))".into(), "53200"),
            ("SELECT array_fill(1, ARRAY[20000, 20000])".into(), "54000"),
            ("SELECT '{{{{{{{1}}}}}}}'::int[]".into(), "54000"),
            ("SELECT 1e131072".into(), "22003"),
            (format!("CREATE TABLE k (a text UNIQUE); INSERT INTO k {noise}"), "54000"),
            ("SELECT pg_notify('c', repeat('x', 8000))".into(), "22023"),
            ("SELECT convert_from('\\xff', 'UTF8')".into(), "22021"),
        ],
    );
}

#[test]
fn endless_recursion_ends_by_timeout_cancel_or_its_files() {
    const ENDLESS: &str =
        "WITH RECURSIVE r (n, pad) AS (SELECT 1, repeat('x', 500) UNION SELECT n + 1, pad FROM r)
                           SELECT count(*) FROM r";
    let database = Database::new();
    let (client, mut other) = (&mut database.connect(), database.connect());
    expect(
        client,
        &[
            (format!("SET statement_timeout = 50; {ENDLESS}"), "57014"),
            (format!("SET work_mem = 64; SET temp_file_limit = 256; {ENDLESS}"), "53400"),
        ],
    );
    std::thread::scope(|scope| {
        let running = scope.spawn(|| client.rows(ENDLESS).unwrap_err().state.code());
        while !running.is_finished() {
            other.run("SELECT pg_cancel_backend(pid), pg_sleep(0.01) FROM pg_stat_activity WHERE query LIKE 'WITH%'");
        }
        assert_eq!(running.join().unwrap(), "57014");
    });
}

#[test]
fn copy_reaches_no_file_and_no_program() {
    let (database, directory) = (Database::new(), tempfile::tempdir().unwrap());
    let client = &mut database.connect();
    let (source, target) = (directory.path().join("source"), directory.path().join("target"));
    std::fs::write(&source, "1\n").unwrap();
    client.run("CREATE TABLE t (a int)");
    let (from, to) = (source.display(), target.display());
    let attempts = [
        format!("COPY t FROM '{from}'"),
        format!("COPY t FROM PROGRAM 'cat {from}'"),
        format!("COPY t TO '{to}'"),
        format!("COPY (SELECT 1) TO $${to}$$"),
        format!("COPY t TO PROGRAM 'touch {to}'"),
    ];
    expect(client, &attempts.map(|sql| (sql, "0A000")));
    assert_eq!((&*client.run("SELECT count(*) FROM t"), target.exists()), ("0", false));
}
