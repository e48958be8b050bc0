//! sysbench's point selects and mixed transactions, with 8 clients and uniform keys.

use anyhow::Result;

use super::report::Table;
use super::{Bench, Memory, RIVALS, Workload};
use crate::harness::Sysbench;

const CLIENTS: u32 = 8;
const TABLES: u32 = 4;
/// With their indexes.
const ROWS_PER_MEGABYTE: u32 = 4300;

pub const WORKLOADS: [(&str, Workload); 2] = [
    ("in-pool", |bench| measure(bench, Memory::USUAL, 96)),
    ("beyond-pool", |bench| measure(bench, Memory::pool(64), 4 * 64)),
];

fn measure(bench: &Bench<'_>, memory: Memory, megabytes: u32) -> Result<()> {
    let (megabytes, seconds) = (bench.shrunk(megabytes), bench.seconds(4));
    let rows = megabytes * ROWS_PER_MEGABYTE / TABLES;
    let sysbench = Sysbench { harness: bench.harness, tables: TABLES, rows };
    let servers = bench.start(&RIVALS, memory)?;
    for server in &servers {
        eprintln!("loading {} with {megabytes} MB", server.name);
        sysbench.prepare(server)?;
    }
    for script in ["oltp_point_select", "oltp_read_write"] {
        for server in &servers {
            sysbench.run(server, script, CLIENTS, seconds.div_ceil(2))?;
        }
        let rounds =
            bench.alternate(&servers, script, |s| sysbench.run(s, script, CLIENTS, seconds))?;
        let title = format!("{script}: {CLIENTS} clients on {megabytes} MB");
        Table::new(&servers).samples(&rounds).print(&title);
    }
    bench.stop(servers)
}
