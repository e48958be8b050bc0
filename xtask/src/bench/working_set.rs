//! What `plimsoll_working_set` predicts from one pool size, beside what other sizes really give.

use anyhow::{Context, Result};

use super::pool::{CLIENTS, growth};
use super::report::Table;
use super::{Bench, Memory};
use crate::harness::{Length, Load, Script, Server, rows};

/// One row to a page, so that the pages are accessed as the rows are.
const PAGES: u32 = 6_144;
const OBSERVED_FROM: u32 = 16;
/// In megabytes; the data takes 48.
const SIZES: [u64; 4] = [8, 16, 32, 64];

const ACCESSES: &str =
    "SELECT blks_hit, blks_read FROM pg_stat_database WHERE datname = current_database()";
const CURVE: &str = "SELECT pool_bytes, hit_ratio FROM plimsoll_working_set";

pub fn run(bench: &Bench<'_>) -> Result<()> {
    let transactions = bench.seconds(1) * 10 * PAGES;
    let mut server = bench.harness.start_plimsoll(Memory::pool(96).limit, &[])?;
    server.execute(&[
        "CREATE TABLE pages (id int PRIMARY KEY, filler char(700)) WITH (fillfactor = 10)",
        &format!("INSERT INTO pages SELECT generate_series(1, {PAGES}), ''"),
        "VACUUM ANALYZE pages",
    ])?;
    let choices = [
        ("uniform", CLIENTS, format!("random(1, {PAGES})")),
        (
            "Zipf",
            CLIENTS,
            format!("1 + permute(random_zipfian(0, {PAGES} - 1, 1.001), {PAGES}, 1)"),
        ),
        ("loop", 1, format!("1 + :n % {PAGES}")),
    ];
    for (name, clients, choice) in choices {
        let script = format!(
            "\\set n :n + 1\n\\set id {choice}\nSELECT id, filler < '' FROM pages WHERE id = :id;"
        );
        let load = Load::new(Script::Text(&script), clients);
        let run = |server: &Server, n| bench.pgbench.run(server, load, Length::Transactions(n));

        server = bench.harness.restart(server, &[&format!("shared_buffers={OBSERVED_FROM}MB")])?;
        run(&server, 3 * transactions)?;
        let mut curve = Vec::new();
        for row in rows(&mut server.connect()?, CURVE)? {
            curve.push((row[0].parse::<u64>()?, row[1].parse::<f64>()? * 100.0));
        }

        let mut points = Vec::new();
        for megabytes in SIZES {
            let nearest = curve.iter().min_by_key(|(bytes, _)| bytes.abs_diff(megabytes << 20));
            let &(bytes, predicted) = nearest.context("the curve is empty")?;
            server =
                bench.harness.restart(server, &[&format!("shared_buffers={}kB", bytes >> 10)])?;
            run(&server, transactions / 2)?;
            let (_, [hits, misses]) = growth(&server, ACCESSES, || run(&server, transactions / 2))?;
            points.push((bytes >> 20, predicted, 100.0 * hits / (hits + misses)));
        }
        Table::with_rows("pool MB", points.iter().map(|point| point.0.to_string()))
            .column("predicted, %", points.iter().map(|point| format!("{:.1}", point.1)))
            .column("measured, %", points.iter().map(|point| format!("{:.1}", point.2)))
            .column("error", points.iter().map(|point| format!("{:+.1}", point.1 - point.2)))
            .print(&format!(
                "working-set: {name} reads, predicted from a pool of {OBSERVED_FROM} MB"
            ));
    }
    bench.harness.stop(server)
}
