//! pgbench's own scripts, with 8 clients at scale 10 and durable commits.

use anyhow::Result;

use super::report::Table;
use super::{Bench, Memory, RIVALS};
use crate::harness::{Length, Load, Script};

const CLIENTS: u32 = 8;
const SCALE: u32 = 10;
const SECONDS: u32 = 6;

const WORKLOADS: [(&str, (&str, &str)); 4] = [
    ("tpcb-prepared", ("tpcb-like", "prepared")),
    ("tpcb-simple", ("tpcb-like", "simple")),
    ("select-prepared", ("select-only", "prepared")),
    ("select-simple", ("select-only", "simple")),
];

pub fn run(bench: &Bench<'_>) -> Result<()> {
    let workloads = bench.select(&WORKLOADS)?;
    let seconds = bench.seconds(SECONDS);
    let servers = bench.start(&RIVALS, Memory::USUAL)?;
    bench.load_pgbench(&servers, bench.shrunk(SCALE))?;
    for &(name, (script, mode)) in workloads {
        let load = Load { mode, ..Load::new(Script::Builtin(script), CLIENTS) };
        for server in &servers {
            // Fills the cache, and logs the page images that follow a checkpoint.
            bench.pgbench.run(server, load, Length::Seconds(seconds.div_ceil(3)))?;
        }
        let rounds = bench.alternate(&servers, name, |server| {
            // As pgbench does before a run.
            server.execute(&["VACUUM pgbench_branches", "VACUUM pgbench_tellers"])?;
            bench.pgbench.run(server, load, Length::Seconds(seconds))
        })?;
        Table::new(&servers).samples(&rounds).print(&format!("{name}: {CLIENTS} clients"));
    }
    servers.iter().try_for_each(|server| bench.pgbench.check_balances(server))?;
    bench.stop(servers)
}
