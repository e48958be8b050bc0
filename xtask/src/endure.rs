//! A long mixed load on one database, whose server is killed at random moments.
//!
//! No acknowledged commit may be lost, the limit must hold, and what the server keeps of memory and
//! open files must not grow with the time that it has run.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use fastrand::Rng;
use postgres::{Client, NoTls};

use crate::harness::{Harness, Server, rows, single_value};

const MEGABYTES: u32 = 64;
const WRITERS: usize = 4;
const ACCOUNTS: i64 = 100_000;
/// Each writer's journal keeps this many entries.
const KEPT: i64 = 2000;

/// One client does these, each on a new connection.
const CHORES: [&str; 8] = [
    "SELECT pad FROM account ORDER BY md5(pad || id) OFFSET 99999",
    "SELECT count(*) FROM account a JOIN account b ON a.id = b.balance AND a.pad <= b.pad",
    "CREATE TEMPORARY TABLE scratch AS TABLE journal; CREATE INDEX ON scratch (serial)",
    "DROP TABLE IF EXISTS copy; CREATE TABLE copy AS TABLE journal; ALTER TABLE copy ADD UNIQUE (writer, serial)",
    "LISTEN news; DECLARE c CURSOR WITH HOLD FOR TABLE journal; FETCH 10 FROM c",
    "REINDEX TABLE journal",
    "VACUUM ANALYZE",
    "CHECKPOINT",
];

#[derive(Args)]
pub struct Options {
    #[arg(long, default_value_t = 3600)]
    seconds: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// What the server holds that could leak.
#[derive(Clone, Copy, Default)]
struct Holdings {
    /// Neither a cache nor an operator's. This counts what the accounts do not explain.
    bytes: i64,
    files: usize,
}

fn write(
    target: &str,
    writer: usize,
    acknowledged: &AtomicI64,
    mut random: Rng,
) -> Result<(), postgres::Error> {
    let mut client = Client::connect(target, NoTls)?;
    loop {
        let serial = acknowledged.load(Ordering::Relaxed) + 1;
        let (account, memo) = (random.i64(1..=ACCOUNTS), random.usize(..150));
        client.batch_execute(&format!(
            "BEGIN;
             INSERT INTO journal SELECT {writer}, {serial}, {account}, string_agg(md5(n::text), '')
                 FROM generate_series(0, {memo}) n;
             SAVEPOINT undone; UPDATE account SET balance = -1 WHERE id = {account}; ROLLBACK TO undone;
             UPDATE account SET balance = balance + 1 WHERE id = {account};
             DELETE FROM journal WHERE writer = {writer} AND serial = {serial} - {KEPT};
             NOTIFY news;
             COMMIT"
        ))?;
        acknowledged.store(serial, Ordering::Relaxed);
        thread::sleep(Duration::from_millis(random.u64(..30)));
    }
}

fn do_chores(target: &str, mut random: Rng) -> Result<(), postgres::Error> {
    loop {
        Client::connect(target, NoTls)?.batch_execute(CHORES[random.usize(..CHORES.len())])?;
        thread::sleep(Duration::from_millis(random.u64(..2000)));
    }
}

/// Checks what the writers left, and takes up any commit that was not acknowledged.
fn verify(server: &Server, acknowledged: &[AtomicI64]) -> Result<i64> {
    let (mut client, mut total) = (server.connect()?, 0);
    for (writer, known) in acknowledged.iter().enumerate() {
        let entries = format!("FROM journal WHERE writer = {writer}");
        let last = single_value(&mut client, &format!("SELECT max(serial) {entries}"))?;
        let before = known.swap(last, Ordering::Relaxed);
        ensure!((0..=1).contains(&(last - before)), "{last} of {before} commits remain");
        let recent = format!(
            "SELECT count(*), count(*) FILTER (WHERE serial > {last} - {KEPT} AND length(memo) % 32 = 0) {entries}"
        );
        let counts = rows(&mut client, &recent)?.concat();
        ensure!(
            counts.iter().all(|it| *it == last.min(KEPT).to_string()),
            "the journal has {counts:?}"
        );
        total += last;
    }
    let sum = single_value(&mut client, "SELECT sum(balance) FROM account")?;
    ensure!(sum == total, "the balances add up to {sum} after {total} commits");
    Ok(total)
}

/// Watches the server for `span`, and returns the least that it held in each half.
fn watch(harness: &Harness, server: &Server, span: Duration) -> Result<[Holdings; 2]> {
    const FIRM: &str =
        "SELECT sum(bytes) FROM plimsoll_memory WHERE consumer IN ('fixed', 'sessions')";
    let (mut client, start) = (server.connect()?, Instant::now());
    let mut least = [Holdings { bytes: i64::MAX, files: usize::MAX }; 2];
    while start.elapsed() < span {
        harness.check_interrupt()?;
        let half = &mut least[usize::from(start.elapsed() > span / 2)];
        half.bytes = half.bytes.min(single_value(&mut client, FIRM)?);
        half.files = half.files.min(server.open_files()?);
        thread::sleep(Duration::from_millis(100));
    }
    server.check_limit()?;
    Ok(least)
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let mut server = harness.start_plimsoll(MEGABYTES, &["max_wal_size=64MB"])?;
    server.execute(&[
        &format!(
            "CREATE TABLE account (id int PRIMARY KEY, balance int, pad text);
             INSERT INTO account SELECT n, 0, repeat(md5(n::text), 15) FROM generate_series(1, {ACCOUNTS}) n"
        ),
        "CREATE TABLE journal (writer int, serial bigint, account int REFERENCES account, memo text,
                               PRIMARY KEY (writer, serial))",
    ])?;
    let acknowledged: [AtomicI64; WRITERS] = Default::default();
    let (mut random, start, mut kills) = (Rng::with_seed(options.seed), Instant::now(), 0);
    while start.elapsed().as_secs() < options.seconds {
        // Most lives are short, for the sake of the kills; leaks show in the long ones.
        let is_long = kills % 40 == 10;
        let span = if is_long { options.seconds * 1000 / 6 } else { random.u64(200..15_000) };
        let target = &server.conninfo();
        let [early, late] = thread::scope(|scope| {
            let mut clients = Vec::new();
            for (writer, count) in acknowledged.iter().enumerate() {
                let random = random.fork();
                clients.push(scope.spawn(move || write(target, writer, count, random)));
            }
            let random = random.fork();
            clients.push(scope.spawn(move || do_chores(target, random)));
            let held = watch(harness, &server, Duration::from_millis(span));
            server.kill()?;
            for end in clients.into_iter().map(|it| it.join().expect("no client panics")) {
                ensure!(end.as_ref().is_err_and(|it| it.code().is_none()), "a client got {end:?}");
            }
            held
        })?;
        if is_long {
            let [bytes, files] =
                [(early.bytes >> 10, late.bytes >> 10), (early.files as i64, late.files as i64)];
            println!("over {} s: {bytes:?} kB firmly held, {files:?} files open", span / 1000);
            ensure!(bytes.1 <= bytes.0 + 2048 && files.1 <= files.0 + 16, "the server has grown");
        }
        kills += 1;
        server = harness.resume(server)?;
        verify(&server, &acknowledged)?;
    }
    let commits = verify(&server, &acknowledged)?;
    harness.stop(server)?;
    println!("ok: {kills} kills and {commits} commits under {MEGABYTES} MB");
    Ok(())
}
