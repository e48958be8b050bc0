//! Real client programs, unmodified, against plimsoll.

use std::fs::{self, File};

use anyhow::{Result, ensure};

use crate::harness::{
    Harness, Length, Load, Pgbench, Script, Server, Sysbench, single_value, workspace,
};

const MEGABYTES: u32 = 64;

pub fn run(harness: &Harness) -> Result<()> {
    let server = harness.start_plimsoll(MEGABYTES, &[])?;
    pgbench(harness, &server)?;
    psql(harness, &server)?;
    sysbench(harness, &server)?;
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
        psql.args(["--no-psqlrc", "--echo-queries", &server.conninfo()]);
        psql.stdin(File::open(workspace().join("xtask/scripts/psql.sql"))?);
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
