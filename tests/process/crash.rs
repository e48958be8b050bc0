//! Killing the server under load.
//!
//! The operating system's cache survives a kill, so this cannot show a missing sync. The storage
//! crate's tests on the simulated disk do that.

use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;

use postgres::Client;
use rustix::process::Signal;

use crate::program::{Server, directory, eventually, number, run};

const ROUNDS: u64 = 20;
const WRITERS: usize = 4;
const ACCOUNTS: i32 = 200;

/// Runs a writer's transaction number `serial`. Parts of it are rolled back, and would unbalance
/// the books if they came back.
fn transfer(
    client: &mut Client,
    writer: usize,
    serial: i64,
    random: &mut fastrand::Rng,
) -> Result<(), postgres::Error> {
    let (account, amount) = (random.i32(1..=ACCOUNTS), random.i32(1..1000));
    client.batch_execute(&format!(
        "BEGIN;
         SELECT FROM account WHERE id = {account} FOR UPDATE;
         SAVEPOINT undone;
         INSERT INTO journal VALUES ({writer}, -{serial}, {account}, 1, '');
         ROLLBACK TO undone;
         UPDATE account SET balance = balance + {amount} WHERE id = {account}"
    ))?;
    client.batch_execute(&format!(
        "INSERT INTO journal VALUES ({writer}, {serial}, {account}, {amount}, repeat('x', {amount}));
         COMMIT"
    ))
}

/// Checks what a writer's commits left, and returns how many there are.
fn verify_writer(client: &mut Client, writer: usize, acknowledged: i64) -> i64 {
    let entries = format!("FROM journal WHERE writer = {writer}");
    let count = number(client, &format!("SELECT count(*) {entries}"));
    // The commit in flight may have been made durable without being acknowledged.
    assert!((0..=1).contains(&(count - acknowledged)), "{count} of {acknowledged} commits remain");
    let in_order = format!("SELECT count(*) {entries} AND serial BETWEEN 1 AND {count}");
    assert_eq!(number(client, &in_order), count);
    count
}

fn verify_balances(client: &mut Client) {
    let mut pairs = |sql| -> Vec<(i32, i64)> {
        client.query(sql, &[]).unwrap().iter().map(|row| (row.get(0), row.get(1))).collect()
    };
    assert_eq!(
        pairs("SELECT id, balance FROM account WHERE balance <> 0 ORDER BY id"),
        pairs("SELECT account, sum(amount) FROM journal GROUP BY account ORDER BY account"),
    );
}

#[test]
fn a_kill_loses_no_acknowledged_commit_and_leaves_no_partial_one() {
    let data = directory();
    let setup = format!(
        "CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);
         CREATE TABLE journal (
             writer int, serial bigint, account int, amount int, memo text,
             PRIMARY KEY (writer, serial));
         INSERT INTO account SELECT n, 0 FROM generate_series(1, {ACCOUNTS}) n"
    );
    run("shell", data.path(), &["-c", &setup], "").success();
    let acknowledged: [AtomicI64; WRITERS] = Default::default();
    let total = || acknowledged.iter().map(|count| count.load(Ordering::Relaxed)).sum::<i64>();

    for round in 0..=ROUNDS {
        println!("round {round}");
        let mut random = fastrand::Rng::with_seed(round);
        let mut server = Server::start_in(data.path(), &[]);
        let mut janitor = server.client();
        for (writer, count) in acknowledged.iter().enumerate() {
            let found = verify_writer(&mut janitor, writer, count.load(Ordering::Relaxed));
            count.store(found, Ordering::Relaxed);
        }
        verify_balances(&mut janitor);
        if round == ROUNDS {
            assert!(server.stop(Signal::TERM).success());
            break;
        }

        let is_kill = |error: postgres::Error| assert!(error.as_db_error().is_none(), "{error:?}");
        let kill_at = total() + random.i64(1..400);
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (writer, count) in acknowledged.iter().enumerate() {
                let (mut client, mut random) = (server.client(), random.fork());
                threads.push(scope.spawn(move || {
                    loop {
                        let serial = count.load(Ordering::Relaxed) + 1;
                        match transfer(&mut client, writer, serial, &mut random) {
                            Ok(()) => count.store(serial, Ordering::Relaxed),
                            Err(error) => break is_kill(error),
                        }
                    }
                }));
            }
            // Some kills land in a checkpoint or a vacuum, and others long after the last.
            if round % 2 == 0 {
                threads.push(scope.spawn(move || {
                    let mut chores = ["VACUUM", "CHECKPOINT"].into_iter().cycle();
                    is_kill(chores.find_map(|sql| janitor.batch_execute(sql).err()).unwrap());
                }));
            }
            let has_failed = || threads.iter().any(|thread| thread.is_finished());
            eventually("enough commits", || total() >= kill_at || has_failed());
            server.stop(Signal::KILL);
        });
        // `check` recovers too, so in the other rounds it is the server that does.
        if round % 3 == 0 {
            run("check", data.path(), &[], "").success();
        }
    }
    run("check", data.path(), &[], "").success();
}
