//! Loads known to stall PostgreSQL, each measured beside the same load without its cause.

use anyhow::{Result, ensure};

use super::PEER;
use super::report::{Table, figures};
use super::slru::{CLIENTS, Suite, begin_with_savepoints, update_script};
use crate::harness::{Length, Load, Sample, Script, Server, single_value};

impl Suite<'_> {
    /// The peer and plimsoll, which start last.
    fn finalists(&self) -> &[Server] {
        let first = self.servers.iter().position(|s| s.name == PEER || s.is_plimsoll);
        &self.servers[first.unwrap_or(0)..]
    }

    /// One round of a script whose every transaction adds 1 to what the query `total` returns.
    fn counted(&self, server: &Server, script: &str, clients: u32, total: &str) -> Result<Sample> {
        let mut client = server.connect()?;
        let before = single_value(&mut client, total)?;
        let load = Load::new(Script::Text(script), clients);
        let sample = self.bench.pgbench.run(server, load, Length::Seconds(self.seconds))?;
        let (added, commits) = (single_value(&mut client, total)? - before, sample.transactions);
        ensure!(added == commits as i64, "{}: {commits} commits added {added}", server.name);
        Ok(sample)
    }

    fn stall(
        &self,
        title: &str,
        without: impl Fn(&Server) -> Result<Sample>,
        with: impl Fn(&Server) -> Result<Sample>,
    ) -> Result<()> {
        let servers = self.finalists();
        let pairs = self.bench.alternate(servers, title, |s| Ok((without(s)?, with(s)?)))?;
        let (without, with): (Vec<Vec<_>>, Vec<Vec<_>>) =
            pairs.into_iter().map(|rounds| rounds.into_iter().unzip()).unzip();
        let usual = figures(&without, |sample| sample.tps);
        Table::new(servers)
            .figures("TPS without it", &usual)
            .ratios("share kept", &figures(&with, |sample| sample.tps), &usual)
            .samples(&with)
            .print(title);
        Ok(())
    }

    fn execute(&self, statements: &[&str]) -> Result<()> {
        self.finalists().iter().try_for_each(|server| server.execute(statements))
    }
}

pub fn savepoints(suite: &Suite<'_>) -> Result<()> {
    let script = update_script(suite.accounts);
    let total = "SELECT sum(abalance) FROM pgbench_accounts";
    let update = |server: &Server| suite.counted(server, &script, 32, total);
    let title = "stall-savepoints: 32 clients update beside a transaction with 100 savepoints";
    suite.stall(title, update, |server| {
        let mut old = server.connect()?;
        begin_with_savepoints(&mut old, 100)?;
        update(server)
    })
}

/// Each new sharer of a parent makes a multixact of all its sharers, so members grow as a square.
pub fn members(suite: &Suite<'_>) -> Result<()> {
    const PARENTS: u32 = 50_000;
    suite.execute(&[
        "CREATE TABLE parent (id int PRIMARY KEY)",
        "CREATE TABLE child (parent int REFERENCES parent)",
        &format!("INSERT INTO parent SELECT generate_series(1, {PARENTS})"),
        "VACUUM ANALYZE parent",
    ])?;
    let add_children = |server: &Server, parents: u32| {
        let script = format!(
            "\\set parent random(1, {parents})
             BEGIN;
             INSERT INTO child VALUES (:parent);
             END;"
        );
        suite.counted(server, &script, CLIENTS, "SELECT count(*) FROM child")
    };
    suite.stall(
        &format!("stall-members: {CLIENTS} clients add children to the same five parents"),
        |server| add_children(server, PARENTS),
        |server| add_children(server, 5),
    )?;
    suite.execute(&["DROP TABLE child, parent"])
}

pub fn notify(suite: &Suite<'_>) -> Result<()> {
    suite.execute(&["CREATE TABLE event (client int)"])?;
    let write = |server: &Server, then: &str| {
        let script = format!("BEGIN;\nINSERT INTO event VALUES (:client_id);\n{then};\nEND;");
        suite.counted(server, &script, CLIENTS, "SELECT count(*) FROM event")
    };
    suite.stall(
        &format!("stall-notify: {CLIENTS} writers notify a listener that never reads"),
        // As many round trips as with NOTIFY.
        |server| write(server, "SELECT 1"),
        |server| {
            let mut listener = server.connect()?;
            listener.batch_execute("LISTEN events")?;
            // Long enough that the listener's socket fills within a round.
            write(server, &format!("NOTIFY events, '{}'", "x".repeat(1000)))
        },
    )?;
    suite.execute(&["DROP TABLE event"])
}
