//! The published experiments on PostgreSQL's SLRU caches, and the incident that prompted them.
//!
//! What an old transaction costs depends on how many have come after it. So servers are aged by a
//! count of transactions, and the rounds that follow are counts too: timed, the faster server would
//! end up the older.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use postgres::Client;

use super::report::{Figure, Table, figures};
use super::{Bench, Contender, Memory, beside, plans, stalls};
use crate::harness::{Length, Load, Sample, Script, Server, single_value};

pub const CLIENTS: u32 = 64;
const SCALE: u32 = 20;
const SECONDS: u32 = 2;
const HOT_ROWS: u32 = 5_000;
const AGE_IN_IDS: u32 = 250_000;
const AGE_IN_MULTIXACTS: u32 = 60_000;
/// More than PostgreSQL's default caches hold, so that a scan misses them.
const SCANNED_MULTIXACTS: u32 = 40_000;
const ROWS_PER_MULTIXACT: u32 = 5;
/// Ageing is not measured, so it runs with few clients and does not wait for the disk.
const AGEING_CLIENTS: u32 = 8;

type Workload = fn(&Suite<'_>) -> Result<()>;

const WORKLOADS: [(&str, Workload); 6] = [
    ("overflow", overflow),
    ("multixacts", multixacts),
    ("scan", scan),
    ("stall-savepoints", stalls::savepoints),
    ("stall-members", stalls::members),
    ("stall-notify", stalls::notify),
];

pub struct Suite<'a> {
    pub bench: &'a Bench<'a>,
    pub servers: &'a [Server],
    pub accounts: u32,
    pub seconds: u32,
}

pub fn run(bench: &Bench<'_>) -> Result<()> {
    use Contender::{Pg16, Pg18, Pg18Default, Plimsoll};
    let workloads = bench.select(&WORKLOADS)?;
    let scale = bench.shrunk(SCALE);
    let servers = bench.start(&[Pg16, Pg18Default, Pg18, Plimsoll], Memory::USUAL)?;
    bench.load_pgbench(&servers, scale)?;
    let seconds = bench.seconds(SECONDS);
    let suite = Suite { bench, servers: &servers, accounts: scale * 100_000, seconds };
    for server in &servers {
        server.execute(&["CREATE TABLE savepoint_log (n int)"])?;
    }
    for (_, workload) in workloads {
        workload(&suite)?;
        for server in &servers {
            server.execute(&["VACUUM pgbench_accounts"])?;
        }
    }
    bench.stop(servers)
}

/// Adds 1 to one of the first `accounts` accounts, and reads it.
pub fn update_script(accounts: u32) -> String {
    format!(
        "\\set aid random(1, {accounts})
         BEGIN;
         UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
         SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
         END;"
    )
}

/// The lock and the update have different ids, so each transaction makes one multixact.
fn multixact_script() -> String {
    format!(
        "\\set aid random(1, {HOT_ROWS})
         BEGIN;
         SELECT abalance FROM pgbench_accounts WHERE aid = :aid FOR UPDATE;
         SAVEPOINT s;
         UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
         SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
         END;"
    )
}

/// The same transaction in one round trip.
fn pipelined(script: &str) -> String {
    script.replace("BEGIN;", "\\startpipeline\nBEGIN;") + "\n\\endpipeline"
}

/// Begins a transaction that has written in each of `savepoints` subtransactions.
pub fn begin_with_savepoints(client: &mut Client, savepoints: usize) -> Result<()> {
    let writes = "SAVEPOINT s; INSERT INTO savepoint_log VALUES (1);".repeat(savepoints);
    Ok(client.batch_execute(&format!("BEGIN; {writes}"))?)
}

/// A transaction with an id, which stays open until the client is dropped.
fn old_transaction(server: &Server) -> Result<Client> {
    let mut client = server.connect()?;
    client.batch_execute("BEGIN; SELECT pg_current_xact_id()")?;
    Ok(client)
}

impl Suite<'_> {
    fn age(&self, server: &Server, script: &str, transactions: u32) -> Result<Sample> {
        eprintln!("ageing {} by {transactions} transactions", server.name);
        let load = Load { durable: false, ..Load::new(Script::Text(script), AGEING_CLIENTS) };
        self.bench.pgbench.run(server, load, Length::Transactions(transactions))
    }

    /// Measures a load without an old transaction, and then beside one. Every transaction of
    /// `measure` and `age` adds 1 to an account.
    fn experiment(
        &self,
        name: &str,
        measure: impl Fn(&Server, Length) -> Result<Sample>,
        age: impl Fn(&Server) -> Result<Sample>,
    ) -> Result<()> {
        let Self { bench, servers, seconds, .. } = *self;
        let balance = |server: &Server| {
            single_value(&mut server.connect()?, "SELECT sum(abalance) FROM pgbench_accounts")
        };
        let before = servers.iter().map(balance).collect::<Result<Vec<_>>>()?;

        // A cold start would flatter the share that is kept.
        let warm_up = |server| measure(server, Length::Seconds(seconds));
        let warm = servers.iter().map(warm_up).collect::<Result<Vec<_>>>()?;
        let fresh = bench.alternate(servers, name, |s| measure(s, Length::Seconds(seconds)))?;
        let fresh_tps = figures(&fresh, |sample| sample.tps);
        let slowest = fresh_tps.iter().map(|tps| tps.median).fold(f64::MAX, f64::min);
        let round = slowest as u32 * seconds;

        let old = servers.iter().map(old_transaction).collect::<Result<Vec<_>>>()?;
        let ageing = servers.iter().map(age).collect::<Result<Vec<_>>>()?;
        let label = format!("{name}, beside an old transaction");
        let aged = bench.alternate(servers, &label, |s| measure(s, Length::Transactions(round)))?;
        drop(old);

        for (index, server) in servers.iter().enumerate() {
            let unmeasured = [&warm[index], &ageing[index]];
            let samples = fresh[index].iter().chain(&aged[index]).chain(unmeasured);
            let committed = samples.map(|sample| sample.transactions).sum::<u64>() as i64;
            let added = balance(server)? - before[index];
            ensure!(added == committed, "{}: {committed} commits added {added}", server.name);
        }
        Table::new(servers)
            .figures("TPS without it", &fresh_tps)
            .ratios("share kept", &figures(&aged, |sample| sample.tps), &fresh_tps)
            .samples(&aged)
            .print(&format!("{label}: {CLIENTS} clients, rounds of {round} transactions"));
        Ok(())
    }
}

/// Updates of accounts, while one more connection keeps 70 subtransactions open.
///
/// TPC-B's branches and tellers are left out: beside an old transaction, the dead versions of those
/// few rows would be all that was measured.
fn overflow(suite: &Suite<'_>) -> Result<()> {
    let script = update_script(suite.accounts);
    let load = Load::new(Script::Text(&script), CLIENTS);
    let overflow = |client: &mut Client| {
        begin_with_savepoints(client, 70)?;
        thread::sleep(Duration::from_millis(250));
        Ok(client.batch_execute("COMMIT")?)
    };
    let ageing = format!(
        "\\set aid random(1, {})
         UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;",
        suite.accounts
    );
    suite.experiment(
        "overflow",
        |server, length| {
            Ok(beside(server, overflow, || suite.bench.pgbench.run(server, load, length))?.0)
        },
        |server| suite.age(server, &ageing, suite.bench.shrunk(AGE_IN_IDS)),
    )
}

fn multixacts(suite: &Suite<'_>) -> Result<()> {
    let script = multixact_script();
    let load = Load::new(Script::Text(&script), CLIENTS);
    suite.experiment(
        "multixacts",
        |server, length| suite.bench.pgbench.run(server, load, length),
        |server| suite.age(server, &pipelined(&script), suite.bench.shrunk(AGE_IN_MULTIXACTS)),
    )
}

/// Times a scan that must look up a multixact for every row, and another for the next row, while
/// the multixact load runs.
fn scan(suite: &Suite<'_>) -> Result<()> {
    let Suite { bench, servers, seconds, .. } = *suite;
    let batches = bench.shrunk(SCANNED_MULTIXACTS).next_multiple_of(AGEING_CLIENTS);
    let rows = batches * ROWS_PER_MULTIXACT;
    let mark = pipelined(&format!(
        "\\set batch :n * {AGEING_CLIENTS} + :client_id
         \\set n :n + 1
         BEGIN;
         SELECT visits FROM scanned WHERE batch = :batch FOR UPDATE;
         SAVEPOINT s;
         UPDATE scanned SET visits = visits + 1 WHERE batch = :batch;
         END;"
    ));
    // A prime stride scatters neighbouring rows over the whole range of multixacts.
    let fill = format!(
        "INSERT INTO scanned SELECT n::bigint * 7919 % {batches}, 0 FROM generate_series(1, {rows}) n"
    );
    let mut old = Vec::new();
    for server in servers {
        let create = "CREATE TABLE scanned (batch int, visits int)";
        server.execute(&[create, &fill, "CREATE INDEX ON scanned (batch)", "ANALYZE scanned"])?;
        old.push(old_transaction(server)?);
        suite.age(server, &mark, batches)?;
    }

    let script = multixact_script();
    let load = Load::new(Script::Text(&script), CLIENTS);
    let rounds = bench.alternate(servers, "scan", |server| {
        let plans = plans(server);
        let time_scans = |client: &mut Client| {
            let time = |plan: &&str| {
                client.batch_execute(plan)?;
                let start = Instant::now();
                let visits = single_value(client, "SELECT sum(visits) FROM scanned")?;
                ensure!(visits == i64::from(rows), "a scan of {rows} rows saw {visits}");
                Ok(start.elapsed().as_secs_f64() * 1e3)
            };
            plans.iter().map(time).collect::<Result<Vec<_>>>()
        };
        let run = || bench.pgbench.run(server, load, Length::Seconds(seconds));
        let (sample, scans) = beside(server, time_scans, run)?;
        let median = |plan: usize| Figure::of(scans.iter().map(|times| times[plan])).median;
        Ok((sample.tps, (0..plans.len()).map(median).fold(f64::MAX, f64::min)))
    })?;
    drop(old);

    Table::new(servers)
        .compared("scan ms", &figures(&rounds, |round| round.1))
        .compared("TPS meanwhile", &figures(&rounds, |round| round.0))
        .print(&format!("scan: {rows} rows under {batches} multixacts, beside {CLIENTS} clients"));
    servers.iter().try_for_each(|server| server.execute(&["DROP TABLE scanned"]))
}
