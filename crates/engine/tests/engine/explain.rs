//! What EXPLAIN ANALYZE reports.

use crate::support::{Client, Database};

fn loaded(database: &Database) -> Client {
    let mut client = database.connect();
    client.run(
        "create table t as select n, repeat('x', 200) || n pad from generate_series(1, 3000) n",
    );
    client
}

/// A figure from the plan of `sql`, by its path below the top node.
fn figure(client: &mut Client, sql: &str, path: &str) -> String {
    let json = client.run(&format!("explain (analyze, format json) {sql}"));
    client.run(&format!("select $${json}$$::json #>> '{{0,Plan,{path}}}'"))
}

fn number(client: &mut Client, sql: &str, path: &str) -> u64 {
    figure(client, sql, path).parse().unwrap()
}

#[test]
fn rows_and_loops_are_counted_and_changes_made() {
    let database = Database::new();
    let mut client = loaded(&database);
    let mut explain = |sql: &str| {
        let options = "analyze, costs off, timing off, buffers off, summary off";
        client.rows(&format!("explain ({options}) {sql}")).unwrap()
    };
    assert_eq!(
        explain("delete from t where n > 10"),
        [
            "Delete on t (actual rows=0.00 loops=1)",
            "  ->  Seq Scan on t (actual rows=2990.00 loops=1)",
            "        Filter: (n > 10)",
            "        Rows Removed by Filter: 10",
        ]
    );
    assert_eq!(
        explain("select (select count(*) from t u where u.n < t.n) from t where n <= 4"),
        [
            "Seq Scan on t (actual rows=4.00 loops=1)",
            "  Filter: (n <= 4)",
            "  Rows Removed by Filter: 6",
            "  SubPlan 1",
            "    ->  Aggregate (actual rows=1.00 loops=4)",
            "          ->  Seq Scan on t u (actual rows=1.50 loops=4)",
            "                Filter: (n < t.n)",
            "                Rows Removed by Filter: 8",
        ]
    );
    assert_eq!(explain("select n from t limit 0")[1], "  ->  Seq Scan on t (never executed)");
}

#[test]
fn methods_memory_and_disk_follow_work_mem() {
    const SORT: &str = "select * from t order by n desc";
    const JOIN: &str = "select a.pad, b.pad from t a join t b using (n)";
    const GROUP: &str = "select pad, count(*) from t group by pad";
    let database = Database::new();
    let client = &mut loaded(&database);
    client.run("set enable_mergejoin = off; set hash_mem_multiplier = 1; set work_mem = '4MB'");
    assert_eq!(figure(client, SORT, "Sort Method"), "quicksort");
    assert!((600..1000).contains(&number(client, SORT, "Sort Space Used")));
    assert_eq!(figure(client, &format!("{SORT} limit 5"), "Plans,0,Sort Method"), "top-N heapsort");
    assert_eq!(number(client, JOIN, "Plans,1,Hash Batches"), 1);
    assert_eq!(number(client, JOIN, "Temp Written Blocks"), 0);
    assert!(number(client, JOIN, "Shared Hit Blocks") > 150);
    assert_eq!(number(client, GROUP, "HashAgg Batches"), 1);

    client.run("set work_mem = '576kB'; set enable_sort = off");
    assert_eq!(figure(client, SORT, "Sort Method"), "external merge");
    assert!((600..700).contains(&number(client, SORT, "Sort Space Used")));
    assert!(number(client, GROUP, "HashAgg Batches") > 1);
    assert!(number(client, GROUP, "Peak Memory Usage") <= 576);
    assert!(number(client, JOIN, "Plans,1,Hash Batches") > 1);
    assert!(number(client, JOIN, "Plans,1,Peak Memory Usage") <= 576);
    // Both sides whole would be 1,280 kB: part of them stayed in memory.
    assert!((300..1100).contains(&number(client, JOIN, "Plans,1,Disk Usage")));
    assert!(number(client, JOIN, "Temp Read Blocks") > 30);
}

#[test]
fn every_format_shows_the_same_properties() {
    let database = Database::new();
    let mut client = loaded(&database);
    client.run("set enable_sort = off");
    let mut explain = |format: &str| {
        let options = format!("generic_plan, settings, costs off, format {format}");
        client.run(&format!("explain ({options}) select from t where n < $1"))
    };
    assert_eq!(
        explain("yaml").lines().map(str::trim_end).collect::<Vec<_>>(),
        [
            "- Plan:",
            "    Node Type: \"Seq Scan\"",
            "    Relation Name: \"t\"",
            "    Alias: \"t\"",
            "    Filter: \"(n < $1)\"",
            "  Settings:",
            "    enable_sort: \"off\"",
        ]
    );
    let xml = explain("xml");
    assert!(xml.contains("\n      <Filter>(n &lt; $1)</Filter>\n    </Plan>\n"), "{xml}");
    assert!(xml.contains("<enable_sort>off</enable_sort>"), "{xml}");
    let text = client.run("explain (settings) select");
    assert!(text.contains("Settings: enable_sort = 'off'"), "{text}");
}

#[test]
fn log_records_are_counted() {
    let database = Database::new();
    let mut client = loaded(&database);
    let json =
        client.run("explain (analyze, wal, format json) insert into t select 1 from t limit 7");
    let mut figure = |path| client.run(&format!("select $${json}$$::json #>> '{{0,Plan,{path}}}'"));
    assert!(figure("WAL Records").parse::<u64>().unwrap() >= 7);
    assert_eq!(figure("Plans,0,WAL Records"), "0");
}
