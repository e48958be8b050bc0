//! CREATE INDEX, with room for its sort and without.

use std::time::Instant;

use anyhow::Result;

use super::report::{Table, figures};
use super::{Bench, Memory, RIVALS, Workload};

pub const WORKLOADS: [(&str, Workload); 2] = [
    ("integer", |bench| build(bench, "shuffled integers", "(n::bigint * 1299709 % 5000011)::int")),
    ("text", |bench| build(bench, "texts of 32 bytes", "md5(n::text)")),
];

/// The least with which PostgreSQL still starts two workers, and too little for either sort.
const SPILLING: &str = "96MB";

fn build(bench: &Bench<'_>, keys: &str, key: &str) -> Result<()> {
    let count = bench.shrunk(5_000_000);
    let servers = bench.start(&RIVALS, Memory::limit(2048))?;
    let create =
        format!("CREATE TABLE t AS SELECT n AS id, {key} AS k FROM generate_series(1, {count}) n");
    for server in &servers {
        eprintln!("loading {} with {count} rows", server.name);
        server.execute(&[&create, "VACUUM ANALYZE t", "CHECKPOINT"])?;
    }
    let rounds = bench.alternate(&servers, keys, |server| {
        let mut client = server.connect()?;
        let mut time = |memory| {
            client.batch_execute(&format!("SET maintenance_work_mem = '{memory}'"))?;
            let start = Instant::now();
            client.batch_execute("CREATE INDEX by_k ON t (k)")?;
            let elapsed = start.elapsed().as_secs_f64() * 1e3;
            client.batch_execute("DROP INDEX by_k")?;
            anyhow::Ok(elapsed)
        };
        Ok((time("1GB")?, time(SPILLING)?))
    })?;
    Table::new(&servers)
        .compared("in memory, ms", &figures(&rounds, |it| it.0))
        .compared(&format!("in {SPILLING}, ms"), &figures(&rounds, |it| it.1))
        .print(&format!("CREATE INDEX on {count} {keys}"));
    bench.stop(servers)
}
