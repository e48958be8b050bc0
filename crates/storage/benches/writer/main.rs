//! The background writer's policies side by side: none, a fixed scan, and just in time.
//!
//! `cleaner_pct` is the writer's share of the pages written by it and by clients. Each policy runs
//! twice:
//! - **Paced**: a round after every few transactions, and no clock. The hand then covers a few
//!   percent of the pool in a round, as in Greg Smith's measurements of 2007.
//! - **Flat out**: several clients beside a writer's thread. The pool turns over more than once in
//!   200 ms, so only a writer that is woken by demand can keep up.
//!
//! `cargo bench -p plimsoll-storage --bench writer`

mod bank;

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use plimsoll_base::Result;
use plimsoll_storage::buffer::{
    Backend, Cleaner, JustInTime, Observation, Op, Round, WriterSettings,
};

use bank::{Bank, CLIENTS, POOL_PAGES};

const DELAY: Duration = Duration::from_millis(200);
const TRANSACTIONS_PER_ROUND: u64 = POOL_PAGES as u64 / 100;
const PACED_ROUNDS: u64 = 300;
const WARM_UP: Duration = Duration::from_millis(500);
const FLAT_OUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Policy {
    None,
    /// This percentage of the pool in each round.
    FixedScan(f64),
    /// On a timer alone, with this multiplier and this cap on a round's writes.
    JustInTime(f64, u64),
    /// plimsoll's own thread at its defaults, which is also woken when its reserve runs low.
    Shipped,
}

/// The cap is two thirds of the paced demand, about what 100 pages were in the published run.
const POLICIES: [(&str, Policy); 8] = [
    ("no writer", Policy::None),
    ("fixed scan of 0.5%", Policy::FixedScan(0.5)),
    ("fixed scan of 5%", Policy::FixedScan(5.0)),
    ("fixed scan of 10%", Policy::FixedScan(10.0)),
    ("just in time, 1.0", Policy::JustInTime(1.0, u64::MAX)),
    ("just in time, 2.0", Policy::JustInTime(2.0, u64::MAX)),
    ("just in time, 1.0, capped", Policy::JustInTime(1.0, TRANSACTIONS_PER_ROUND * 2 / 3)),
    ("plimsoll's defaults", Policy::Shipped),
];

/// A policy that is carried out here, while the database's own writer sleeps.
struct Writer {
    policy: Policy,
    cleaner: Cleaner,
    estimates: JustInTime,
}

impl Writer {
    fn new(bank: &Bank, policy: Policy) -> Self {
        Self {
            policy,
            cleaner: Cleaner::new(bank.storage.pool()),
            estimates: JustInTime::default(),
        }
    }

    fn round(&mut self) -> Result<()> {
        let seen = Observation { elapsed: DELAY, ..self.cleaner.observe() };
        let round = match self.policy {
            Policy::None => return Ok(()),
            Policy::FixedScan(percent) => {
                let scan = (seen.frames as f64 * percent / 100.0).round() as u64;
                Round { reusable: 0, scan, max_writes: u64::MAX }
            }
            Policy::JustInTime(multiplier, max_pages) => {
                self.estimates.plan(seen, &WriterSettings { delay: DELAY, multiplier, max_pages })
            }
            Policy::Shipped => self.estimates.plan(seen, &WriterSettings::default()),
        };
        self.cleaner.clean(round).map(drop)
    }
}

struct Sample {
    per_second: f64,
    cleaner_pct: f64,
    writes_per_transaction: f64,
}

/// Counts the writes during `work`, which says how many transactions it ran.
fn measure(bank: &Bank, work: impl FnOnce() -> Result<u64>) -> Result<Sample> {
    let written = |backend| bank.storage.pool().stats().io(backend).total(Op::PagesWritten) as f64;
    let before = (written(Backend::BackgroundWriter), written(Backend::Client), Instant::now());
    let transactions = work()? as f64;
    let by_writer = written(Backend::BackgroundWriter) - before.0;
    let by_all = by_writer + written(Backend::Client) - before.1;
    Ok(Sample {
        per_second: transactions / before.2.elapsed().as_secs_f64(),
        cleaner_pct: 100.0 * by_writer / by_all,
        writes_per_transaction: by_all / transactions,
    })
}

fn paced(bank: &Bank, policy: Policy, seed: u64) -> Result<Sample> {
    let (mut client, mut writer) = (bank.client(0, seed)?, Writer::new(bank, policy));
    let mut run = |rounds| {
        for _ in 0..rounds {
            (0..TRANSACTIONS_PER_ROUND).try_for_each(|_| client.transact())?;
            writer.round()?;
        }
        Ok(rounds * TRANSACTIONS_PER_ROUND)
    };
    // Until the pool has turned over, it shows the last policy's work.
    run(PACED_ROUNDS / 2)?;
    measure(bank, || run(PACED_ROUNDS))
}

fn clients(bank: &Bank, seed: u64, length: Duration) -> Result<u64> {
    let end = Instant::now() + length;
    let run = move |number| {
        let (mut client, mut done) = (bank.client(number, seed)?, 0);
        while Instant::now() < end {
            client.transact()?;
            done += 1;
        }
        Ok(done)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..CLIENTS).map(|number| scope.spawn(move || run(number))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a client does not panic")).sum()
    })
}

fn flat_out(bank: &Bank, policy: Policy, seed: u64) -> Result<Sample> {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut writer = Writer::new(bank, policy);
            while !matches!(policy, Policy::Shipped) && !done.load(Ordering::Relaxed) {
                writer.round()?;
                thread::sleep(DELAY);
            }
            Ok(())
        });
        let sample = clients(bank, seed, WARM_UP)
            .and_then(|_| measure(bank, || clients(bank, seed + 1, FLAT_OUT)));
        done.store(true, Ordering::Relaxed);
        writer.join().expect("the writer does not panic").and(sample)
    })
}

fn main() -> Result<()> {
    // Not in /tmp, which may be memory.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a new directory");
    let bank = Bank::create(directory.path())?;
    let asleep = bank::tuning(WriterSettings { max_pages: 0, ..WriterSettings::default() });
    bank.storage.tune(asleep);
    let _daemons = bank.storage.start_daemons(|_| ())?;
    println!(
        "| policy | paced: cleaner_pct | writes a transaction | flat out: TPS | cleaner_pct | writes a transaction |"
    );
    println!("| --- | --- | --- | --- | --- | --- |");
    for ((name, policy), seed) in POLICIES.into_iter().zip((0..).step_by(3)) {
        let slow = paced(&bank, policy, seed)?;
        if let Policy::Shipped = policy {
            bank.storage.tune(bank::tuning(WriterSettings::default()));
        }
        let fast = flat_out(&bank, policy, seed + 1)?;
        bank.storage.tune(asleep);
        println!(
            "| {name} | {:.2} | {:.2} | {:.0} | {:.2} | {:.2} |",
            slow.cleaner_pct,
            slow.writes_per_transaction,
            fast.per_second,
            fast.cleaner_pct,
            fast.writes_per_transaction
        );
    }
    Ok(())
}
