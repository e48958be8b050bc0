//! A bank that loses power: concurrent transfers, DDL and vacuum on a disk that forgets what was
//! not synced. A seed fixes each client's choices and the disk's, but not how threads interleave.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use plimsoll_base::vfs::{Fault, SimVfs};
use plimsoll_base::{Result, SqlState};
use plimsoll_engine::Engine;

use crate::support::{Client, PROCESS, open};

const SEEDS: u64 = 200;
const CRASHES: u64 = 2;
const TELLERS: u64 = 3;
const STEPS: u64 = 40;
const ACCOUNTS: u64 = 12;

/// Transfers whose commit was acknowledged, and those that were certainly rolled back.
#[derive(Default)]
struct Ledger {
    committed: BTreeSet<u64>,
    rolled_back: BTreeSet<u64>,
}

fn create_bank(engine: &Engine) {
    Client::connect(engine).unwrap().run(&format!(
        "create table accounts (id int primary key, balance int not null, note text);
         create table transfers (id bigint primary key, source int references accounts,
                                 target int references accounts, amount int);
         insert into accounts select n, 0 from generate_series(1, {ACCOUNTS}) n"
    ));
}

fn transfer(client: &mut Client, random: &mut Rng, id: u64, ledger: &mut Ledger) -> Result<()> {
    let (source, target) = (random.u64(1..=ACCOUNTS), random.u64(1..=ACCOUNTS));
    let (amount, note) = (random.u32(1..100), random.usize(..900));
    let level = ["read committed", "repeatable read", "serializable"][random.usize(..3)];
    let lock = ["key share", "share", "no key update", "update"][random.usize(..4)];
    let change = |account, sign| {
        format!(
            "update accounts set balance = balance {sign} {amount}, note = repeat('x', {note})
             where id = {account}"
        )
    };
    ledger.rolled_back.insert(id);
    client.rows(&format!("begin isolation level {level}"))?;
    client.rows(&format!("select from accounts where id = {source} for {lock}"))?;
    client.rows(&format!("savepoint a; {}", change(source, '-')))?;
    if random.bool() {
        client.rows(&format!("savepoint b; {}; rollback to b", change(target, '-')))?;
    }
    client.rows(&format!("release a; savepoint c; {}", change(target, '+')))?;
    client.rows(&format!("insert into transfers values ({id}, {source}, {target}, {amount})"))?;
    if random.u8(..8) == 0 {
        // A table that must exist, whole, exactly if the transfer does.
        client.rows(&format!(
            "create table receipt_{id} (n int primary key);
             insert into receipt_{id} select generate_series(1, 300)"
        ))?;
    }
    if random.u8(..8) == 0 {
        return client.rows("rollback").map(drop);
    }
    ledger.rolled_back.remove(&id);
    client.rows("commit")?;
    ledger.committed.insert(id);
    Ok(())
}

fn teller(engine: &Engine, disk: &SimVfs, seed: u64, first_id: u64) -> Ledger {
    let (mut random, mut ledger) = (Rng::with_seed(seed ^ first_id << 20), Ledger::default());
    let Ok(mut client) = Client::connect(engine) else { return ledger };
    client.rows("set deadlock_timeout = 2").ok();
    for id in first_id..first_id + STEPS {
        let done = match random.u8(..20) {
            0 => client.rows("vacuum").map(drop),
            1 => client.rows("vacuum (freeze) accounts").map(drop),
            5 if random.bool() => client.rows("vacuum full accounts").map(drop),
            2 => client.rows("checkpoint").map(drop),
            3 => client.rows("drop index if exists by_balance; create index by_balance on accounts (balance)").map(drop),
            4 => client.rows("select sum(balance) from accounts").map(|sum| assert_eq!(sum, ["0"], "seed {seed}")),
            _ => transfer(&mut client, &mut random, id, &mut ledger),
        };
        let Err(error) = done else { continue };
        if !disk.is_powered() {
            break;
        }
        let conflicts = [
            SqlState::SERIALIZATION_FAILURE,
            SqlState::DEADLOCK_DETECTED,
            SqlState::DUPLICATE_TABLE,
            SqlState::UNIQUE_VIOLATION,
        ];
        assert!(conflicts.contains(&error.state), "seed {seed}: {error:?}");
        client.rows("rollback").ok();
    }
    ledger
}

/// What is wrong with the recovered bank, if anything is.
fn audit(engine: &Engine, ledger: &Ledger) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    engine.check(&mut |damage| problems.push(damage))?;
    let mut client = Client::connect(engine)?;
    let present = client.rows("select id from transfers")?;
    let present: BTreeSet<u64> = present.iter().map(|id| id.parse().unwrap()).collect();
    problems.extend(ledger.committed.difference(&present).map(|id| format!("lost transfer {id}")));
    problems.extend(
        ledger.rolled_back.intersection(&present).map(|id| format!("revived transfer {id}")),
    );
    problems.extend(client.rows(
        "select 'wrong balance in', id from accounts a
         where balance <> (select coalesce(sum(amount), 0) from transfers where target = a.id)
                        - (select coalesce(sum(amount), 0) from transfers where source = a.id)",
    )?);
    if client.rows("select count(*) from accounts")? != [ACCOUNTS.to_string()] {
        problems.push("the number of accounts changed".to_owned());
    }
    for table in client
        .rows("select relname from pg_class where relname like 'receipt%' and relkind = 'r'")?
    {
        let id: u64 = table["receipt_".len()..].parse().unwrap();
        if !present.contains(&id)
            || client.rows(&format!("select count(*) from {table}"))? != ["300"]
        {
            problems.push(format!("{table} is not whole"));
        }
    }
    Ok(problems)
}

/// Returns the problems found after the first crash that left any.
fn run_seed(seed: u64, sabotage: impl Fn(&SimVfs)) -> Result<Vec<String>> {
    let (dir, mut random) = (Path::new("/bank"), Rng::with_seed(seed));
    let mut disk = SimVfs::new(seed);
    let mut engine = open(disk.clone(), dir)?;
    create_bank(&engine);
    let mut ledger = Ledger::default();
    for round in 0..CRASHES {
        sabotage(&disk);
        disk.inject(Fault::PowerCut, random.u64(..150));
        std::thread::scope(|scope| {
            let (engine, disk) = (&engine, &disk);
            let start = |index| {
                scope.spawn(move || teller(engine, disk, seed, (round * TELLERS + index) * STEPS))
            };
            for thread in (0..TELLERS).map(start).collect::<Vec<_>>() {
                let mut own = thread.join().unwrap();
                ledger.committed.append(&mut own.committed);
                ledger.rolled_back.append(&mut own.rolled_back);
            }
        });
        disk = disk.restart();
        drop(engine);
        while random.u8(..3) == 0 {
            disk.inject(Fault::PowerCut, random.u64(..40));
            let interrupted = open(disk.clone(), dir);
            disk = disk.restart();
            drop(interrupted);
        }
        engine = open(disk.clone(), dir)?;
        let problems = audit(&engine, &ledger)?;
        if !problems.is_empty() {
            return Ok(problems);
        }
    }
    Ok(Vec::new())
}

#[test]
fn no_power_cut_loses_a_commit_or_shows_part_of_a_transaction() {
    let _not_audited = PROCESS.read();
    for seed in 0..SEEDS {
        let problems = run_seed(seed, |_| ()).unwrap_or_else(|error| vec![format!("{error:?}")]);
        assert_eq!(problems, [""; 0], "seed {seed}");
    }
}

#[test]
fn the_bank_notices_a_log_that_is_not_synced() {
    let _not_audited = PROCESS.read();
    let is_noticed =
        |seed| !run_seed(seed, |disk| disk.ignore_syncs_under("log")).is_ok_and(|p| p.is_empty());
    assert!((0..SEEDS).any(is_noticed));
}

#[test]
fn a_power_cut_during_the_first_opening_leaves_a_usable_directory() {
    let _not_audited = PROCESS.read();
    for writes in 0.. {
        let disk = SimVfs::new(writes);
        disk.inject(Fault::PowerCut, writes);
        let first = open(disk.clone(), Path::new("/bank"));
        let survived = disk.is_powered();
        let engine = open(disk.restart(), Path::new("/bank"));
        let engine = engine.unwrap_or_else(|error| panic!("after {writes} writes: {error:?}"));
        drop(first);
        create_bank(&engine);
        assert_eq!(audit(&engine, &Ledger::default()).unwrap(), [""; 0], "after {writes} writes");
        if survived {
            break;
        }
    }
}
