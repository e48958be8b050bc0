//! Statements that queue for memory.

use std::thread;

use crate::support::{Client, Database};

/// So many sorts that their minimums are all that there is to reserve.
fn greedy_query(condition: &str) -> String {
    let sort =
        format!("(SELECT max(a) FROM (SELECT a FROM t WHERE {condition} ORDER BY -a OFFSET 0) s)");
    format!("SELECT {}", vec![sort; 40].join(" + "))
}

fn await_event(observer: &mut Client, event: &str) {
    let sql = format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'");
    while observer.run(&sql) == "0" {
        thread::yield_now();
    }
}

#[test]
fn a_wait_for_memory_is_visible_and_timed_and_never_deadlocks() {
    let database = Database::new();
    let [mut admitted, mut holder, mut other] = [(); 3].map(|()| database.connect());
    holder.run("CREATE TABLE t (a int); INSERT INTO t SELECT generate_series(1, 4000)");
    holder.run("ANALYZE t");
    holder.run("SELECT pg_advisory_lock(1)");
    let blocked = greedy_query("true") + ", pg_advisory_xact_lock(1)";
    let admitted = thread::spawn(move || admitted.run(&blocked));
    await_event(&mut other, "advisory");

    let sort = "SELECT a FROM t ORDER BY -a OFFSET 3999";
    other.run("SET memory_wait_timeout = 5");
    let error = other.rows(sort).unwrap_err();
    assert_eq!(error.message, "canceling statement due to memory wait timeout");
    other.run("RESET memory_wait_timeout");
    let queued = thread::spawn(move || other.run(sort));
    await_event(&mut holder, "MemoryGrant");
    assert_eq!(
        holder.run("SELECT consumer FROM plimsoll_memory WHERE waiting_bytes > 0"),
        "grants"
    );

    // The admitted session waits for this one, which must therefore not wait for it.
    holder.run("SET deadlock_timeout = 1");
    assert_eq!(holder.run(sort), "1");
    holder.run("SELECT pg_advisory_unlock(1)");
    assert_eq!(admitted.join().unwrap(), "160000|");
    assert_eq!(queued.join().unwrap(), "1");
}
