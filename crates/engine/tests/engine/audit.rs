//! Whatever grows with the input is charged, and is given back afterwards.

use std::fmt::Write;

use plimsoll_base::SqlState;
use plimsoll_base::vfs::OsVfs;
use plimsoll_engine::Script;
use plimsoll_memory::audit::CountingAllocator;
use plimsoll_memory::{Consumer, KB};

use crate::support::{Client, PROCESS, open};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::new();

/// Small things that are bounded, and that the limit's headroom pays for.
const UNCHARGED: usize = 256 * KB;
/// A session's allowance, its stack as deep as it went, and the plans that it keeps at hand.
const IDLE_SESSION: usize = 512 * KB;

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

#[test]
fn large_work_is_charged_and_released() {
    let _alone = PROCESS.write();
    // The simulated disk keeps its files on the heap, where they would count as a leak.
    let dir = tempfile::tempdir().unwrap();
    let engine = open(OsVfs, dir.path()).unwrap();
    let budget = engine.budget();
    let mut client = Client::connect(&engine).unwrap();
    client.run("set synchronous_commit = off; create table t (a int, b text)");

    let mut data = String::new();
    (0..100_000).for_each(|n| _ = writeln!(data, "{n}\t{:0300}", n * 7919 % 100_003));
    let in_list =
        format!("select count(*) from t where a in ({})", list(30_000, |n| (n * 2).to_string()));
    let values = format!("insert into t values {}", list(20_000, |n| format!("(-{n}, 'x{n}')")));
    let script = "select 1;".repeat(20_000);
    let long_line = format!("1\t{}\n", "x".repeat(40 << 20));

    let mut audit = |name: &str, work: &dyn Fn(&mut Client)| {
        let uncharged = ALLOCATOR.uncharged_peak(budget, || work(&mut client));
        assert!(uncharged < UNCHARGED, "{name} left {uncharged} bytes uncharged");
        let held = budget.held_by(Consumer::Sessions) + budget.held_by(Consumer::Grants);
        assert!(held < IDLE_SESSION, "{held} bytes are still held after {name}");
    };
    audit("COPY", &|client| {
        let tag = client.copy_in("copy t from stdin", data.as_bytes(), 65_536);
        assert_eq!(tag.unwrap(), "COPY 100000");
    });
    audit("a line too long to hold", &|client| {
        let error = client.copy_in("copy t from stdin", long_line.as_bytes(), 65_536).unwrap_err();
        assert_eq!(error.state, SqlState::OUT_OF_MEMORY);
    });
    audit("a sort", &|client| {
        assert_eq!(client.run("select a, length(b) from t order by b offset 99999"), "52685|300");
    });
    audit("grouping sets and a median", &|client| {
        let sql = "select count(*) from (select percentile_disc(0.5) within group (order by b) m \
                   from t where a < 15000 group by rollup (a % 2)) s where m > ''";
        assert_eq!(client.run(sql), "3");
    });
    audit("a sliding frame", &|client| {
        let sql = "select count(m) from (select max(b) over (rows between current row and \
                   unbounded following) m from t where a < 15000) s";
        assert_eq!(client.run(sql), "15000");
    });
    audit("an index build", &|client| _ = client.run("create index on t (b)"));
    audit("a held cursor", &|client| {
        let moved = client.transcript(
            "declare c scroll cursor with hold for table t; commit; move all c; close c",
        );
        assert!(moved.contains("MOVE 100000"), "{moved}");
    });
    audit("a long IN list", &|client| assert_eq!(client.run(&in_list), "30000"));
    audit("a long INSERT", &|client| _ = client.run(&values));
    audit("a long script", &|client| {
        let mut script = Script::new(&script);
        while let Some(reply) = client.0.run(&mut script).unwrap() {
            client.read(reply, &mut Vec::new()).unwrap();
        }
    });
    audit("many prepared statements", &|client| {
        for number in 0..10_000 {
            let name = format!("s{number}");
            client.0.prepare(&name, &format!("select $1::int + {number}"), &[]).unwrap();
        }
        client.bind("", "s0", &["5"]).unwrap();
        assert_eq!(client.execute("", 0).unwrap(), "5, SELECT 1");
        assert!(client.0.account().charged() < 10_000 * KB);
        client.run("deallocate all");
    });
    audit("many savepoints", &|client| {
        client.run("begin");
        (0..10_000)
            .for_each(|n| _ = client.run(&format!("savepoint s{n}; set local lock_timeout = {n}")));
        client.run("commit");
    });
}
