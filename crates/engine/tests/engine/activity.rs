//! Sessions as other sessions see them, and the logs behind that.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use plimsoll_base::SqlState;
use plimsoll_base::vfs::{SimVfs, Vfs};
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::MB;

use crate::support::{Client, Database, PROCESS};

fn open_tracking(vfs: &SimVfs, track: &str) -> Engine {
    let settings = vec![("track_commit_timestamp".to_owned(), track.to_owned())];
    let options = Options { memory_limit: Some(32 * MB), settings, ..Options::default() };
    Engine::open(Arc::new(vfs.clone()), Path::new("/db"), &options).unwrap()
}

fn await_answer(client: &mut Client, sql: &str, expected: &str) {
    while client.run(sql) != expected {
        thread::yield_now();
    }
}

#[test]
fn a_waiter_shows_with_its_blocker_until_it_is_cancelled() {
    let database = Database::new();
    let (mut holder, mut waiter) = (database.connect(), database.connect());
    let (holder_id, id) = (holder.0.id(), waiter.0.id());
    holder.run("CREATE TABLE t (a int); INSERT INTO t VALUES (1)");
    let xid = holder.run("BEGIN; UPDATE t SET a = 2; SELECT pg_current_xact_id()");
    let waiting = thread::spawn(move || waiter.rows("DELETE FROM t"));
    let event = format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {id}");
    await_answer(&mut holder, &event, "transactionid");

    assert_eq!(holder.run(&format!("SELECT pg_blocking_pids({id})")), format!("{{{holder_id}}}"));
    assert_eq!(
        holder.run("SELECT pid, locktype, transactionid, mode FROM pg_locks WHERE NOT granted"),
        format!("{id}|transactionid|{xid}|ShareLock")
    );
    assert_eq!(
        holder.run(&format!(
            "SELECT state, query, backend_xmin, backend_xid IS NULL FROM pg_stat_activity WHERE pid = {id}"
        )),
        format!("active|DELETE FROM t|{xid}|f")
    );
    assert_eq!(holder.run(&format!("SELECT pg_cancel_backend({id})")), "t");
    assert_eq!(waiting.join().unwrap().unwrap_err().state, SqlState::QUERY_CANCELED);
}

#[test]
fn terminating_a_session_can_wait_for_its_locks_to_go() {
    let database = Database::new();
    let (mut victim, mut other) = (database.connect(), database.connect());
    let id = victim.0.id();
    victim.run("SELECT pg_advisory_lock(1, 2)");
    let sleeping = thread::spawn(move || victim.rows("SELECT pg_sleep(3600)"));
    assert_eq!(other.run("SELECT pg_try_advisory_lock(1, 2)"), "f");
    assert_eq!(other.run(&format!("SELECT pg_terminate_backend({id}, 3600000)")), "t");
    assert_eq!(other.run("SELECT pg_try_advisory_lock(1, 2)"), "t");
    assert_eq!(sleeping.join().unwrap().unwrap_err().state, SqlState::ADMIN_SHUTDOWN);
}

#[test]
fn a_snapshot_lists_the_other_running_transactions() {
    let database = Database::new();
    let (mut old, mut client) = (database.connect(), database.connect());
    let xid: u64 = old.run("BEGIN; SELECT pg_current_xact_id()").parse().unwrap();
    assert_eq!(client.run("SELECT pg_current_snapshot()"), format!("{xid}:{xid}:"));
    client.run("SELECT txid_current()");
    assert_eq!(client.run("SELECT txid_current_snapshot()"), format!("{xid}:{}:{xid}", xid + 2));
    let statuses = format!("SELECT txid_status({xid}), txid_status({xid} + 1)");
    assert_eq!(client.run(&statuses), "in progress|committed");
    old.run("ROLLBACK");
    assert_eq!(client.run(&statuses), "aborted|committed");
}

#[test]
fn predicate_locks_outlive_their_transaction_while_another_overlaps() {
    let database = Database::new();
    let (mut reader, mut other) = (database.connect(), database.connect());
    let listing = "SELECT locktype, relation::regclass FROM pg_locks WHERE mode = 'SIReadLock'";
    reader.run("CREATE TABLE t (a int)");
    other.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1");
    reader.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM t; COMMIT");
    assert_eq!(reader.run(listing), "relation|t");
    other.run("COMMIT");
    assert_eq!(reader.run(listing), "");
}

#[test]
fn commit_times_survive_a_crash_but_not_a_run_without_them() {
    let (_not_audited, vfs) = (PROCESS.read(), SimVfs::new(3));
    let engine = open_tracking(&vfs, "on");
    let mut client = Client::connect(&engine).unwrap();
    client.run("CREATE TABLE t (a int)");
    client.run("BEGIN; INSERT INTO t VALUES (1); SAVEPOINT s; INSERT INTO t VALUES (2); COMMIT");
    let times = "SELECT pg_xact_commit_timestamp(xmin) FROM t";
    let time = client.run("SELECT timestamp FROM pg_last_committed_xact()");
    assert_eq!(client.run(times), format!("{time}, {time}"));

    let vfs = vfs.restart();
    let run = |track, sql| {
        let engine = open_tracking(&vfs, track);
        Client::connect(&engine).unwrap().transcript(sql)
    };
    assert_eq!(run("on", times), format!("{time}, {time}, SELECT 2"));
    assert_eq!(run("off", times), "ERROR 55000");
    assert_eq!(run("on", times), "NULL, NULL, SELECT 2");
}

#[test]
fn every_log_is_used_and_counted() {
    let (_not_audited, vfs) = (PROCESS.read(), SimVfs::new(4));
    let engine = open_tracking(&vfs, "on");
    let [mut old, mut client] = [(); 2].map(|()| Client::connect(&engine).unwrap());
    client.run("CREATE TABLE t (a int); CREATE TABLE u (a int); INSERT INTO t VALUES (1)");
    client.run("SELECT pg_stat_reset_slru()");
    old.run("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM t FOR KEY SHARE");
    for _ in 0..300 {
        client.run(
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; SELECT * FROM t FOR SHARE;
             INSERT INTO u VALUES (1); NOTIFY c; COMMIT",
        );
    }
    let unused = "SELECT name FROM pg_stat_slru WHERE blks_hit = 0 ORDER BY 1";
    assert_eq!(client.run(unused), "other");
    client.run("SELECT pg_stat_reset_slru('notify')");
    assert_eq!(client.run(unused), "notify, other");
}

#[test]
fn the_queue_keeps_notifications_only_until_they_are_read() {
    let (_not_audited, vfs) = (PROCESS.read(), SimVfs::new(5));
    let engine = open_tracking(&vfs, "off");
    let [mut listener, mut sender] = [(); 2].map(|()| Client::connect(&engine).unwrap());
    let files = || vfs.list(Path::new("/db/notify")).unwrap().len();
    listener.run("LISTEN c");
    sender.run("SELECT pg_notify('c', repeat('x', 5000) || i) FROM generate_series(1, 300) i");
    sender.run("CHECKPOINT");
    assert_eq!(files(), 6);
    assert_eq!(std::iter::from_fn(|| listener.0.next_message()).count(), 300);
    sender.run("NOTIFY c");
    assert_eq!(files(), 1);
}
