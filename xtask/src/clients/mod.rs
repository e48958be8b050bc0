//! Real client programs and drivers, unmodified, against plimsoll.

mod django;
mod drivers;
mod install;

use std::fs::{self, File};

use anyhow::{Result, ensure};
use clap::ValueEnum;
pub use django::{Options as DjangoOptions, run as django};

use crate::harness::{Harness, Length, Load, Pgbench, Script, Server, Sysbench, single_value};

const MEGABYTES: u32 = 64;

#[derive(clap::Args)]
pub struct Options {
    /// The clients to run [default: all]
    clients: Vec<Client>,
    /// Run them against PostgreSQL 18, to see that what they expect is right
    #[arg(long)]
    postgres: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    Pgbench,
    Psql,
    Sysbench,
    Psycopg,
    Asyncpg,
    Sqlalchemy,
    Django,
    NodePostgres,
    Pgx,
    Jdbc,
}

pub fn run(harness: &Harness, options: &Options) -> Result<()> {
    let server = match options.postgres {
        true => harness.start_postgres(&harness.postgres(18)?, &[])?,
        false => harness.start_plimsoll(MEGABYTES, &[])?,
    };
    let clients = match &options.clients[..] {
        [] => Client::value_variants(),
        chosen => chosen,
    };
    clients.iter().try_for_each(|client| match client {
        Client::Pgbench => pgbench(harness, &server),
        Client::Psql => psql(harness, &server),
        Client::Sysbench => sysbench(harness, &server),
        Client::Psycopg => drivers::python(harness, &server, "psycopg"),
        Client::Asyncpg => drivers::python(harness, &server, "asyncpg"),
        Client::Sqlalchemy => drivers::python(harness, &server, "sqlalchemy"),
        Client::Django => drivers::python(harness, &server, "django"),
        Client::NodePostgres => drivers::node_postgres(harness, &server),
        Client::Pgx => drivers::pgx(harness, &server),
        Client::Jdbc => drivers::jdbc(harness, &server),
    })?;
    harness.stop(server)
}

fn pgbench(harness: &Harness, server: &Server) -> Result<()> {
    const TRANSACTIONS: u32 = 400;
    const MODES: [&str; 3] = ["simple", "extended", "prepared"];
    let pgbench = Pgbench::new(harness)?;
    let run = |script| {
        for mode in MODES {
            let load = Load { mode, ..Load::new(Script::Builtin(script), 8) };
            pgbench.run(server, load, Length::Transactions(TRANSACTIONS))?;
            println!("ok: pgbench {script}, {mode}");
        }
        anyhow::Ok(())
    };
    // The second time, there are tables to drop.
    pgbench.initialise(server, 1)?;
    pgbench.initialise(server, 2)?;
    run("tpcb-like")?;
    run("select-only")?;
    pgbench.check_balances(server)?;

    // This script leaves tellers and branches alone.
    run("simple-update")?;
    let mut client = server.connect()?;
    let mut value = |query| single_value(&mut client, query);
    let accounts = value("SELECT sum(abalance) FROM pgbench_accounts")?;
    let history = value("SELECT sum(delta) FROM pgbench_history")?;
    ensure!(accounts == history, "the accounts hold {accounts}, the history {history}");
    let rows = value("SELECT count(*) FROM pgbench_history")?;
    ensure!(rows == 2 * MODES.len() as i64 * i64::from(TRANSACTIONS), "{rows} rows of history");
    Ok(())
}

fn sysbench(harness: &Harness, server: &Server) -> Result<()> {
    const ROWS: u32 = 20_000;
    let sysbench = Sysbench { harness, tables: 2, rows: ROWS };
    let run =
        |script| sysbench.run(server, script, 4, 1).map(|_| println!("ok: sysbench {script}"));
    sysbench.prepare(server)?;
    ["oltp_point_select", "oltp_read_only", "oltp_update_index", "oltp_update_non_index"]
        .into_iter()
        .chain(["oltp_read_write", "oltp_write_only"])
        .try_for_each(run)?;
    // Each of those put back what it deleted.
    let rows = single_value(&mut server.connect()?, "SELECT count(*) FROM sbtest1")?;
    ensure!(rows == i64::from(ROWS), "{rows} rows of {ROWS} are left");
    ["oltp_insert", "oltp_delete"].into_iter().try_for_each(run)
}

/// Runs a script on both servers, and compares all that psql prints.
fn psql(harness: &Harness, server: &Server) -> Result<()> {
    let postgres = harness.postgres(18)?;
    let oracle = harness.start_postgres(&postgres, &[])?;
    let transcript = |server: &Server| {
        let mut psql = postgres.command("bin/psql");
        server.execute(&["CREATE DATABASE psql"])?;
        server.direct(&mut psql, "psql").args(["--no-psqlrc", "--echo-queries"]);
        psql.stdin(File::open(install::source("psql.sql"))?);
        anyhow::Ok(harness.run(&mut psql)?.text)
    };
    let (expected, actual) = (transcript(&oracle)?, transcript(server)?);
    if actual != expected {
        let directory = tempfile::tempdir()?;
        fs::write(directory.path().join("postgresql"), expected)?;
        fs::write(directory.path().join("plimsoll"), actual)?;
        let mut diff = std::process::Command::new("diff");
        diff.current_dir(directory.path()).args(["-u", "postgresql", "plimsoll"]);
        anyhow::bail!("psql printed something else:\n{}", harness.spawn(&mut diff)?.wait()?.text);
    }
    println!("ok: psql");
    harness.stop(oracle)
}
