//! Sends the same random statements to plimsoll and PostgreSQL 18, and compares their answers.
//!
//! A run is a series of rounds. Each starts from an empty schema and depends only on its own seed,
//! so `--seed` with a round's number repeats it.
//!
//! # Invariants
//! No difference is forgiven, so only statements with one right answer are made:
//! - D1: an expression that may be evaluated for any number of rows cannot fail. What can fail is
//!   applied once, to constants ([`calls`]).
//! - D2: where one of several equal values is chosen, equal values look the same: `1.0` and `1.00`
//!   are first made canonical.
//! - D3: whatever depends on the order of rows is given a total order.
//! - D4: a change that can break two kinds of constraint meets its rows in a given order.

mod answer;
mod calls;
mod changes;
mod definitions;
mod expr;
mod from;
mod parameters;
mod query;
mod shrink;
mod types;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use fastrand::Rng;

use crate::harness::{Harness, workspace};
use answer::{Peers, Verdict};
use calls::Signatures;
use definitions::Schema;
use expr::{Generator, Grammar};

const MEGABYTES: u32 = 64;
const ROUND: u64 = 250;

#[derive(Args)]
pub struct Options {
    /// The first round's seed. Each later round has the next number
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many statements to compare
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    statements: u64,
}

#[derive(Default)]
struct Statement {
    /// With the marks that [`shrink`] reads.
    sql: String,
    /// Its rows have only one right order.
    ordered: bool,
    /// It goes through the extended protocol, with parameters, and its rows come in binary.
    binary: bool,
    /// It reads no table.
    standalone: bool,
    /// What it changes, if it is not a query.
    change: Option<Change>,
}

#[derive(Default)]
struct Change {
    /// The schema afterwards, if it succeeds and alters that.
    schema: Option<Schema>,
}

impl Statement {
    fn change(sql: String) -> Self {
        Self { sql, change: Some(Change::default()), ..Self::default() }
    }

    fn definition(sql: String, schema: Schema) -> Self {
        Self { sql, change: Some(Change { schema: Some(schema) }), ..Self::default() }
    }
}

#[derive(Default)]
struct Tally {
    with_rows: u64,
    without_rows: u64,
    errors: BTreeMap<String, u64>,
    unsupported: BTreeMap<String, u64>,
    different: u64,
}

impl Tally {
    fn total(&self) -> u64 {
        let failed = self.errors.values().chain(self.unsupported.values()).sum::<u64>();
        self.with_rows + self.without_rows + failed + self.different
    }

    fn print(&self) {
        let (errors, unsupported) = (self.errors.values(), self.unsupported.values());
        println!("statements:  {}", self.total());
        let same = self.with_rows + self.without_rows;
        println!("same:        {same} ({} returned or changed rows)", self.with_rows);
        let states: Vec<_> = self.errors.iter().map(|(state, n)| format!("{state}: {n}")).collect();
        println!("same error:  {} ({})", errors.sum::<u64>(), states.join(", "));
        println!("unsupported: {}", unsupported.sum::<u64>());
        for (message, count) in &self.unsupported {
            println!("  {count:6}  {message}");
        }
        println!("different:   {}", self.different);
    }
}

struct Run {
    peers: Peers,
    grammar: Grammar,
    signatures: Signatures,
    tally: Tally,
    /// Where the scripts that reproduce differences go.
    reports: PathBuf,
}

/// One schema's life.
struct Round {
    seed: u64,
    schema: Schema,
    /// The changes so far.
    history: String,
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let postgres = harness.start_postgres(&harness.postgres(18)?, &["fsync=off", "jit=off"])?;
    let plimsoll = harness.start_plimsoll(MEGABYTES, &[])?;
    let mut run = Run {
        signatures: Signatures::load(&mut postgres.connect()?)?,
        peers: Peers::new(&postgres, &plimsoll)?,
        grammar: Grammar::new(),
        tally: Tally::default(),
        reports: workspace().join("target/diff"),
    };
    let mut seed = options.seed;
    while run.tally.total() < options.statements {
        harness.check_interrupt()?;
        let end = options.statements.min(run.tally.total() + ROUND);
        run.round(seed, end).with_context(|| {
            format!("in round {seed}; plimsoll printed:\n{}", plimsoll.log().unwrap_or_default())
        })?;
        seed = seed.wrapping_add(1);
        run.peers = Peers::new(&postgres, &plimsoll)?;
    }
    let Run { tally, .. } = run;
    tally.print();
    harness.stop(plimsoll)?;
    ensure!(tally.different == 0, "plimsoll differs from PostgreSQL");
    let unsupported: u64 = tally.unsupported.values().sum();
    ensure!(unsupported * 100 < tally.total().max(1), "1% or more are unsupported");
    Ok(())
}

impl Run {
    /// Goes on until `end` statements are counted, or the two databases no longer hold the same.
    fn round(&mut self, seed: u64, end: u64) -> Result<()> {
        let mut rng = Rng::with_seed(seed);
        let mut round = Round { seed, schema: Schema::new(&mut rng), history: String::new() };
        for sql in definitions::prelude(&mut rng) {
            self.peers.prepare_both(&sql)?;
            round.history += &format!("{sql};\n");
        }
        let (mut shape, mut repeatable) = (0, false);
        while self.tally.total() < end {
            // The same query with other literals is what a cached plan has to serve.
            if !repeatable || rng.u8(..8) > 0 {
                shape = rng.u64(..);
            }
            let mut generator = Generator::new(&self.grammar, &round.schema, shape, rng.u64(..));
            let statement = generator.statement(&self.signatures);
            repeatable = statement.change.is_none();
            if !self.compare(&mut round, statement)? {
                break;
            }
        }
        Ok(())
    }

    /// Says whether the round can go on.
    fn compare(&mut self, round: &mut Round, mut statement: Statement) -> Result<bool> {
        let mut verdict = self.peers.ask(&statement)?;
        let is_change = statement.change.is_some();
        if is_change {
            if let (Verdict::Same { .. }, Some(Change { schema: Some(schema) })) =
                (&verdict, &statement.change)
            {
                round.schema = schema.clone();
            }
            if matches!(verdict, Verdict::Same { .. } | Verdict::SameError(_)) {
                verdict = self.compare_tables(&round.schema)?.unwrap_or(verdict);
            }
        }
        let tally = &mut self.tally;
        match verdict {
            Verdict::Same { rows: 0 } => tally.without_rows += 1,
            Verdict::Same { .. } => tally.with_rows += 1,
            Verdict::SameError(state) => *tally.errors.entry(state).or_default() += 1,
            Verdict::Unsupported(message) => {
                *tally.unsupported.entry(message).or_default() += 1;
                return Ok(true);
            }
            Verdict::Unanswered(message) => {
                println!("not counted: PostgreSQL failed in round {}: {message}", round.seed);
                return Ok(!is_change);
            }
            Verdict::Different(mut difference) => {
                tally.different += 1;
                if !is_change {
                    difference = shrink::shrink(&mut self.peers, &mut statement, difference)?;
                }
                self.report(round, &statement, &difference.text)?;
                return Ok(!is_change);
            }
        }
        if is_change {
            round.history += &format!("{};\n", shrink::unmarked(&statement.sql));
        }
        Ok(true)
    }

    /// The first difference in what the tables hold.
    fn compare_tables(&mut self, schema: &Schema) -> Result<Option<Verdict>> {
        let rows = schema.tables.iter().map(|it| format!("SELECT t::text FROM {} t", it.name));
        let sql = rows.collect::<Vec<_>>().join(" UNION ALL ");
        let verdict = self.peers.ask(&Statement { sql, ..Statement::default() })?;
        Ok(matches!(verdict, Verdict::Different(_)).then_some(verdict))
    }

    fn report(&self, round: &Round, statement: &Statement, difference: &str) -> Result<()> {
        let sql = shrink::unmarked(&statement.sql);
        let how = if statement.binary { ", with cast literals as parameters" } else { "" };
        println!("DIFFERENT in round {}{how}: {sql}\n{difference}", round.seed);
        if !statement.standalone {
            let name = format!("{}-{}.sql", round.seed, self.tally.different);
            fs::create_dir_all(&self.reports)?;
            fs::write(self.reports.join(&name), format!("{}{sql};\n", round.history))?;
            println!("  to reproduce: psql -f target/diff/{name}");
        }
        Ok(())
    }
}

impl Generator<'_> {
    fn statement(&mut self, signatures: &Signatures) -> Statement {
        if let Some(statement) = self.next_in_setup() {
            return statement;
        }
        match self.rng.u8(..100) {
            0..55 => self.top_query(),
            55..78 => self.lone_call(signatures),
            78..94 => self.change(),
            _ => self.definition(),
        }
    }
}
