//! Sorts, hash joins and hash aggregates. Every server must give the same answers.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::report::{Figure, Table, figures};
use super::{Bench, Memory, RIVALS, Workload, plans};
use crate::harness::{Server, rows};

pub const WORKLOADS: [(&str, Workload); 3] = [
    ("wide", |bench| operators(bench, Shape::Wide, 250_000)),
    ("narrow", |bench| operators(bench, Shape::Narrow, 2_000_000)),
    ("crowd", crowd),
];

#[derive(Clone, Copy)]
enum Shape {
    /// Rows of 1 kB.
    Wide,
    /// Rows of three integers.
    Narrow,
}

/// `k` is a shuffle of `id`.
fn load(servers: &[Server], shape: Shape, count: u32) -> Result<()> {
    let payload = match shape {
        Shape::Wide => "repeat(md5(n::text), 31)",
        Shape::Narrow => "n::bigint * 1000003 % 2147483647",
    };
    let create = format!(
        "CREATE TABLE t AS SELECT n AS id, (n::bigint * 1299709 % {count})::int + 1 AS k,
         {payload} AS payload FROM generate_series(1, {count}) n"
    );
    servers.iter().try_for_each(|server| {
        eprintln!("loading {} with {count} rows", server.name);
        server.execute(&[&create, "VACUUM ANALYZE t", "CHECKPOINT"])
    })
}

/// Each carries the whole row through its operator, and returns one row. The settings leave
/// the planners no other operator.
fn queries(count: u32) -> [(&'static str, String); 3] {
    [
        ("sort", format!("SELECT id, k, payload FROM t ORDER BY k OFFSET {}", count - 1)),
        (
            "hash join",
            "SET enable_mergejoin = off; SET enable_nestloop = off;
             SELECT count(*) FROM t a JOIN t b ON a.id = b.k WHERE a.payload < b.payload"
                .into(),
        ),
        (
            "hash aggregate",
            "SET enable_sort = off;
             SELECT count(*), max(s) FROM (SELECT sum(k) AS s FROM t GROUP BY payload) g"
                .into(),
        ),
    ]
}

/// The first answer to a query, which all others must equal.
#[derive(Default)]
struct Agreed(Option<Vec<Vec<String>>>);

impl Agreed {
    fn check(&mut self, server: &Server, answer: Vec<Vec<String>>) -> Result<()> {
        let first = self.0.get_or_insert_with(|| answer.clone());
        ensure!(*first == answer, "{} answered {answer:?}, and another {first:?}", server.name);
        Ok(())
    }
}

fn operators(bench: &Bench<'_>, shape: Shape, count: u32) -> Result<()> {
    const SPILLING: &str = "16MB";
    let count = bench.shrunk(count);
    let servers = bench.start(&RIVALS, Memory::limit(2048))?;
    load(&servers, shape, count)?;
    for (name, query) in queries(count) {
        let mut agreed = Agreed::default();
        let rounds = bench.alternate(&servers, name, |server| {
            let mut time = |work_mem| {
                let mut fastest = f64::MAX;
                for plan in plans(server) {
                    let mut client = server.connect()?;
                    client.batch_execute(&format!("SET work_mem = '{work_mem}'; {plan}"))?;
                    let start = Instant::now();
                    let answer = rows(&mut client, &query)?;
                    fastest = fastest.min(start.elapsed().as_secs_f64() * 1e3);
                    agreed.check(server, answer)?;
                }
                anyhow::Ok(fastest)
            };
            Ok((time("1GB")?, time(SPILLING)?))
        })?;
        let (in_memory, spilled) = (figures(&rounds, |it| it.0), figures(&rounds, |it| it.1));
        let rows = if matches!(shape, Shape::Wide) { "rows of 1 kB" } else { "narrow rows" };
        Table::new(&servers)
            .compared("in memory, ms", &in_memory)
            .compared(&format!("in {SPILLING}, ms"), &spilled)
            .ratios("spilled/in memory", &spilled, &in_memory)
            .print(&format!("{name}: {count} {rows}"));
    }
    bench.stop(servers)
}

/// 64 connections that each claim a gigabyte, at once. PostgreSQL takes several.
fn crowd(bench: &Bench<'_>) -> Result<()> {
    const CONNECTIONS: usize = 64;
    let count = bench.shrunk(90_000);
    let servers = bench.start(&RIVALS, Memory::limit(256))?;
    load(&servers, Shape::Wide, count)?;
    let queries = queries(count);
    let mut agreed: [Agreed; 3] = Default::default();
    let rounds = bench.alternate_for(1, &servers, "crowd", |server| {
        let mut clients = Vec::new();
        for _ in 0..CONNECTIONS {
            // With every core busy, a parallel plan has nothing to gain.
            let mut client = server.connect()?;
            client.batch_execute(&format!("SET work_mem = '1GB'; {}", plans(server)[0]))?;
            clients.push(client);
        }
        let start = Instant::now();
        thread::scope(|scope| {
            let threads: Vec<_> = (clients.iter_mut().zip(queries.iter().cycle()))
                .map(|(client, (_, sql))| scope.spawn(move || (rows(client, sql), start.elapsed())))
                .collect();
            let mut peak = 0;
            while !threads.iter().all(|thread| thread.is_finished()) {
                thread::sleep(Duration::from_secs(1));
                peak = server.memory()?.max(peak);
            }
            let mut times = Vec::new();
            for (index, thread) in threads.into_iter().enumerate() {
                let (answer, time) = thread.join().expect("a client does not panic");
                agreed[index % queries.len()].check(server, answer?)?;
                times.push(time.as_secs_f64());
            }
            let last = times.iter().copied().fold(0.0, f64::max);
            Ok((last, Figure::of(times).median, (peak >> 20) as f64))
        })
    })?;
    Table::new(&servers)
        .compared("all done, s", &figures(&rounds, |round| round.0))
        .compared("half done, s", &figures(&rounds, |round| round.1))
        .compared("peak MB", &figures(&rounds, |round| round.2))
        .print(&format!(
            "crowd: {CONNECTIONS} connections sort, join or group {count} rows of 1 kB"
        ));
    bench.stop(servers)
}
