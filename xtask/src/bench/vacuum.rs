//! Vacuum: its speed in little memory, and whether autovacuum alone keeps a busy database level.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use postgres::{Config, NoTls};

use super::report::{Table, figures};
use super::{Bench, Memory, RIVALS, Workload};
use crate::harness::{Length, Load, Script, Server, single_value};

pub const WORKLOADS: [(&str, Workload); 2] = [
    ("sparse", |bench| vacuum(bench, "4 dead rows a page", "id % 15 = 0", 14)),
    ("dense", |bench| vacuum(bench, "every row dead", "true", 0)),
];

pub const LEVEL_WORKLOADS: [(&str, Workload); 2] = [("updates", updates), ("queue", queue)];

const ROWS: u32 = 5_000_000;
/// Both servers have room for the table and its index.
const ROOMY: Memory = Memory::limit(2048);
const INTERVALS: u32 = 10;
const CLIENTS: u32 = 4;

struct Run {
    seconds: f64,
    cpu: f64,
    index_scans: f64,
}

/// Deletes the rows that meet `condition`, which leaves `kept` in every 15.
fn vacuum(bench: &Bench<'_>, title: &str, condition: &str, kept: u32) -> Result<()> {
    let (servers, rows) = (bench.start(&RIVALS, ROOMY)?, bench.shrunk(ROWS / 15) * 15);
    let rounds = bench.alternate(&servers, title, |server| {
        // Their headers differ, and each has 60 of these rows on a page.
        let width = if server.is_plimsoll { 92 } else { 99 };
        server.execute(&[
            &format!("CREATE TABLE t (id int NOT NULL, pad char({width}) NOT NULL) WITH (autovacuum_enabled = off)"),
            &format!("INSERT INTO t SELECT n, '' FROM generate_series(1, {rows}) n"),
            "ALTER TABLE t ADD PRIMARY KEY (id)",
            &format!("DELETE FROM t WHERE {condition}"),
            "CHECKPOINT",
        ])?;
        let run = timed_vacuum(server)?;
        let left = single_value(&mut server.connect()?, "SELECT count(*) FROM t WHERE id > 0")?;
        ensure!(left == i64::from(rows / 15 * kept), "{}: {left} rows are left", server.name);
        server.execute(&["DROP TABLE t", "CHECKPOINT"]).map(|()| run)
    })?;
    Table::new(&servers)
        .compared("seconds", &figures(&rounds, |run| run.seconds))
        .compared("CPU seconds", &figures(&rounds, |run| run.cpu))
        .figures("index scans", &figures(&rounds, |run| run.index_scans))
        .print(&format!("VACUUM of {rows} rows at maintenance_work_mem = 1MB: {title}"));
    bench.stop(servers)
}

fn timed_vacuum(server: &Server) -> Result<Run> {
    let said = Arc::new(Mutex::new(String::new()));
    let (mut config, heard) = (server.conninfo().parse::<Config>()?, said.clone());
    config
        .notice_callback(move |notice| heard.lock().expect("no panic").push_str(notice.message()));
    let mut client = config.connect(NoTls)?;
    client.batch_execute("SET maintenance_work_mem = '1MB'")?;
    let (start, cpu) = (Instant::now(), server.cpu_time()?);
    client.batch_execute("VACUUM (VERBOSE) t")?;
    let (seconds, cpu) = (start.elapsed().as_secs_f64(), (server.cpu_time()? - cpu).as_secs_f64());
    let said = said.lock().expect("no panic");
    let scans = said.split("index scans: ").nth(1).and_then(|rest| rest.lines().next());
    ensure!(!server.is_plimsoll || said.contains(" 0.00 MB spilled"), "it spilled: {said}");
    Ok(Run { seconds, cpu, index_scans: scans.context("no count of index scans")?.parse()? })
}

/// Every update changes an indexed column, so none stays within its page's chain.
fn updates(bench: &Bench<'_>) -> Result<()> {
    let rows = bench.shrunk(200_000);
    let setup = [
        "CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, pad char(100) NOT NULL DEFAULT '')",
        &format!("INSERT INTO t SELECT n, n FROM generate_series(1, {rows}) n"),
        "CREATE INDEX ON t (k)",
    ];
    let script = format!(
        "\\set id random(1, {rows})\n\\set k random(1, 1000000000)\nUPDATE t SET k = :k WHERE id = :id;"
    );
    level(bench, &format!("updates of an indexed column in {rows} rows"), &setup, &script, rows)
}

fn queue(bench: &Bench<'_>) -> Result<()> {
    const WAITING: u32 = 1000;
    let setup = [
        "CREATE TABLE t (id bigserial PRIMARY KEY, pad char(100) NOT NULL DEFAULT '')",
        &format!("INSERT INTO t (pad) SELECT '' FROM generate_series(1, {WAITING})"),
    ];
    let script = "INSERT INTO t DEFAULT VALUES;
                  DELETE FROM t WHERE id = (SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);";
    level(bench, "a queue's inserts and deletes", &setup, script, WAITING)
}

/// Runs `script` on each server in turn. The table `t` must have `rows` at the end.
fn level(bench: &Bench<'_>, title: &str, setup: &[&str], script: &str, rows: u32) -> Result<()> {
    let (servers, step) =
        (bench.start(&RIVALS, Memory::USUAL)?, bench.seconds(600).div_ceil(INTERVALS));
    for server in &servers {
        server.execute(setup)?;
        let (mut client, mut readings) = (server.connect()?, Vec::new());
        for interval in 1..=INTERVALS {
            eprintln!("{title}: {}, interval {interval}", server.name);
            let load = Load { durable: false, ..Load::new(Script::Text(script), CLIENTS) };
            let tps = bench.pgbench.run(server, load, Length::Seconds(step))?.tps;
            let mut read = |what| {
                single_value(&mut client, &format!("SELECT {what} FROM pg_stat_user_tables"))
            };
            let [table, indexes, vacuums] =
                ["pg_table_size(relid)", "pg_indexes_size(relid)", "autovacuum_count"]
                    .map(&mut read);
            let [log, outcomes] = server.log_sizes()?;
            let sizes = [table? as u64, indexes? as u64, log, outcomes]
                .map(|it| format!("{:.1}", it as f64 / 1048576.0));
            readings.push([&[format!("{tps:.0}")][..], &sizes, &[vacuums?.to_string()]].concat());
        }
        let left = single_value(&mut client, "SELECT count(*) FROM t")?;
        ensure!(left == i64::from(rows), "{}: {left} rows are left", server.name);
        server.execute(&["DROP TABLE t", "CHECKPOINT"])?;
        let times = Table::with_rows("seconds", (1..=INTERVALS).map(|it| (it * step).to_string()));
        let headings = ["TPS", "table MB", "indexes MB", "log MB", "outcomes MB", "autovacuums"];
        let columns = headings.into_iter().enumerate();
        columns
            .fold(times, |table, (place, heading)| {
                table.column(heading, readings.iter().map(|it| it[place].clone()))
            })
            .print(&format!("{}: {title}, {CLIENTS} clients, commits not waited for", server.name));
    }
    bench.stop(servers)
}
