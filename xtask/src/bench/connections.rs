//! What connections and prepared statements keep resident.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use postgres::Client;

use super::report::{Table, figures};
use super::{Bench, Memory, RIVALS, Workload};
use crate::harness::{Server, rows, single_value};

pub const WORKLOADS: [(&str, Workload); 3] =
    [("idle", idle), ("prepared", prepared), ("millions", millions)];

fn create_table(server: &Server) -> Result<()> {
    server.execute(&[
        "CREATE TABLE t (id int PRIMARY KEY, n int)",
        "INSERT INTO t SELECT n, n FROM generate_series(0, 999) n",
        "VACUUM ANALYZE t",
    ])
}

/// The kilobytes that each of `count` things adds, while what `make` returns is alive.
fn kilobytes_each<T>(server: &Server, count: u32, make: impl FnOnce() -> Result<T>) -> Result<f64> {
    let before = server.resident()?;
    let _alive = make()?;
    Ok(server.resident()?.saturating_sub(before) as f64 / 1024.0 / f64::from(count))
}

// These measure once: a second round would reuse what the allocator kept from the first.

fn idle(bench: &Bench<'_>) -> Result<()> {
    let count = bench.shrunk(500);
    let servers = bench.restart(bench.start(&RIVALS, Memory::USUAL)?, &["max_connections=600"])?;
    let measure = |server: &Server| {
        let connect = |id| {
            let mut client = server.connect()?;
            let n = single_value(&mut client, &format!("SELECT n FROM t WHERE id = {id}"))?;
            ensure!(n == i64::from(id), "row {id} holds {n}");
            Ok(client)
        };
        create_table(server)?;
        // What only the first pays for is not a connection's cost.
        let _first = connect(0)?;
        Ok(vec![kilobytes_each(server, count, || {
            let clients = (0..count).map(connect).collect::<Result<Vec<_>>>();
            thread::sleep(Duration::from_secs(2));
            clients
        })?])
    };
    let rounds = servers.iter().map(measure).collect::<Result<Vec<_>>>()?;
    Table::new(&servers)
        .compared("resident kB each", &figures(&rounds, |&each| each))
        .print(&format!("idle: {count} connections that have each run a query, two seconds later"));
    bench.stop(servers)
}

/// Prepares and runs statements that differ in more than their literals.
fn prepare_and_run(client: &mut Client, numbers: Range<u32>) -> Result<()> {
    const BATCH: usize = 100;
    for first in numbers.clone().step_by(BATCH) {
        let batch = (first..numbers.end).take(BATCH);
        let statements = |n| {
            format!(
                "PREPARE s{n} AS SELECT n AS c{n} FROM t WHERE id = $1; EXECUTE s{n} ({});",
                n % 1000
            )
        };
        let answers = rows(client, &batch.clone().map(statements).collect::<String>())?.concat();
        ensure!(answers.into_iter().eq(batch.map(|n| (n % 1000).to_string())), "a wrong answer");
    }
    Ok(())
}

fn check_the_first_still_runs(client: &mut Client) -> Result<()> {
    ensure!(single_value(client, "EXECUTE s0 (7)")? == 7, "the first statement has changed");
    Ok(())
}

fn prepared(bench: &Bench<'_>) -> Result<()> {
    let count = bench.shrunk(100_000);
    let servers = bench.start(&RIVALS, Memory::USUAL)?;
    let measure = |server: &Server| {
        create_table(server)?;
        let (mut client, start) = (server.connect()?, Instant::now());
        let each = kilobytes_each(server, count, || prepare_and_run(&mut client, 0..count))?;
        let microseconds = start.elapsed().as_secs_f64() * 1e6 / f64::from(count);
        check_the_first_still_runs(&mut client)?;
        Ok(vec![(each, microseconds)])
    };
    let rounds = servers.iter().map(measure).collect::<Result<Vec<_>>>()?;
    Table::new(&servers)
        .compared("resident kB each", &figures(&rounds, |round| round.0))
        .compared("µs each", &figures(&rounds, |round| round.1))
        .print(&format!("prepared: {count} different statements, each run"));
    bench.stop(servers)
}

/// Ten million statements, or as many as there is time for. PostgreSQL would need 90 GB.
fn millions(bench: &Bench<'_>) -> Result<()> {
    const STEP: u32 = 10_000;
    let server = bench.harness.start_plimsoll(64, &[])?;
    create_table(&server)?;
    let (mut client, start, mut count) = (server.connect()?, Instant::now(), 0);
    while count < bench.shrunk(10_000_000) && start.elapsed().as_secs() < bench.seconds(60).into() {
        bench.harness.check_interrupt()?;
        prepare_and_run(&mut client, count..count + STEP)?;
        count += STEP;
    }
    check_the_first_still_runs(&mut client)?;
    Table::new(std::slice::from_ref(&server))
        .column("statements", [count.to_string()])
        .column("seconds", [start.elapsed().as_secs().to_string()])
        .column("peak MB", [(server.memory()? >> 20).to_string()])
        .print(
            "millions: up to ten million statements under 64 MB, for as long as --seconds allows",
        );
    bench.harness.stop(server)
}
