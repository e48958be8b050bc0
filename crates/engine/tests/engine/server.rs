//! ALTER SYSTEM, reloading, and the views of what the server has done.

use std::path::Path;
use std::sync::Arc;

use plimsoll_base::vfs::SimVfs;
use plimsoll_engine::{Engine, Options};
use plimsoll_memory::MB;

use crate::support::{Client, Database, PROCESS, open};

#[test]
fn a_reload_reaches_every_session_that_has_not_chosen_for_itself() {
    let database = Database::new();
    let (mut admin, mut other) = (database.connect(), database.connect());
    other.run("set lock_timeout = 5; commit; begin; set local work_mem = '1MB'");
    for change in
        ["work_mem = '3MB'", "lock_timeout = 7", "bgwriter_delay = 50", "max_wal_size = '1GB'"]
    {
        admin.run(&format!("alter system set {change}"));
    }
    admin.run("alter system set default_transaction_isolation = serializable");
    assert_eq!(admin.run("show work_mem; select pg_reload_conf()"), "-1, t");
    assert_eq!(
        admin.run("show work_mem; show bgwriter_delay; show max_wal_size"),
        "3MB, 50ms, 2MB"
    );
    assert_eq!(
        other.run("show work_mem; show transaction_isolation; commit"),
        "1MB, read committed"
    );
    assert_eq!(other.run("show work_mem; show transaction_isolation"), "3MB, serializable");
    assert_eq!(other.run("show lock_timeout; reset lock_timeout; show lock_timeout"), "5ms, 7ms");
    admin.expect(&[
        ("alter system set block_size = 1", "ERROR 55P02"),
        ("alter system set work_mem = 1", "ERROR 22023"),
        ("alter system set nope = 1", "ERROR 42704"),
        ("select 1; alter system reset all", "1, SELECT 1, ERROR 25001"),
        ("alter system reset all", "ALTER SYSTEM"),
        ("select pg_reload_conf()", "t, SELECT 1"),
        ("select setting, source from pg_settings where name = 'work_mem'", "-1|default, SELECT 1"),
    ]);
}

#[test]
fn the_file_survives_a_power_cut_and_a_restart_takes_up_the_rest() {
    let _not_audited = PROCESS.read();
    let (disk, dir) = (SimVfs::new(3), Path::new("/db"));
    let listed = "select name, setting, source, pending_restart from pg_settings
                  where pending_restart or source = 'configuration file'";
    let engine = open(disk.clone(), dir).unwrap();
    let mut client = Client::connect(&engine).unwrap();
    client.run("alter system set track_commit_timestamp = on");
    client.run("alter system set app.motto = 'it''s = fine'");
    assert_eq!(
        client.run(&format!("select pg_reload_conf(); {listed}")),
        "t, track_commit_timestamp|off|default|t"
    );

    let mut client = Client::connect(&open(disk.restart(), dir).unwrap()).unwrap();
    assert_eq!(client.run(listed), "track_commit_timestamp|on|configuration file|f");
    assert_eq!(client.run("show app.motto"), "it's = fine");
}

#[test]
fn the_memory_limit_can_be_lowered_and_raised_back() {
    let _not_audited = PROCESS.read();
    let options = Options { memory_limit: Some(64 * MB), ..Options::default() };
    let engine = Engine::open(Arc::new(SimVfs::new(1)), Path::new("/db"), &options).unwrap();
    let mut client = Client::connect(&engine).unwrap();
    for (asked, expected) in [("'40MB'", "40MB, f"), ("'1GB'", "64MB, t"), ("default", "64MB, f")] {
        client.run(&format!("alter system set memory_limit = {asked}"));
        client.run("select pg_reload_conf()");
        let shown = "show memory_limit; select pending_restart from pg_settings where name = 'memory_limit'";
        assert_eq!(client.run(shown), expected);
        assert_eq!(format!("{}MB", engine.budget().limit() / MB), expected[..4]);
    }
}

#[test]
fn a_database_counts_the_work_of_sessions_that_have_ended() {
    let database = Database::new();
    let (mut watcher, mut worker) = (database.connect(), database.connect());
    worker
        .run("create table t (a int); insert into t values (0); update t set a = 1; delete from t");
    watcher.run("select pg_stat_reset()");
    worker.run("insert into t select generate_series(1, 9000)");
    worker.run("update t set a = 0 where a <= 20; delete from t where a = 0");
    worker.run("set work_mem = 64; select a from t order by -a offset 9000");
    worker.expect(&[("set temp_file_limit = 8; select a from t order by -a", "SET, ERROR 53400")]);
    drop(worker);
    let counts = "select numbackends, xact_commit, xact_rollback, tup_updated, tup_deleted,
                         tup_inserted, temp_files > 0, temp_bytes > 50000, blks_hit > 0
                  from pg_stat_database where datname = current_database()";
    assert_eq!(watcher.run(counts), "1|4|1|20|20|9000|t|t|t");
}

#[test]
fn the_buffer_views_agree_with_each_other() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create extension if not exists pg_buffercache; create table t (a int)");
    client.run("select pg_stat_reset_shared(); insert into t values (1)");
    let cached = "select relblocknumber, isdirty from pg_buffercache b, pg_class c, pg_database d
                  where b.relfilenode = c.relfilenode and relname = 't' and relforknumber = 0
                    and reldatabase = d.oid and datname = current_database()";
    assert_eq!(client.run(cached), "0|t");
    client.run("checkpoint");
    assert_eq!(client.run(cached), "0|f");
    let agreements = "
        select (select buffers_used + buffers_unused from pg_buffercache_summary())
             = (select sum(buffers) from pg_buffercache_usage_counts()),
               (select buffers_written * 8192 from pg_stat_checkpointer where num_requested = 1)
             = (select write_bytes from pg_stat_io where backend_type = 'checkpointer'),
               (select buffers_alloc > 0 from pg_stat_bgwriter),
               (select count(*) > 1 from plimsoll_working_set),
               (select sum(total_bytes) > 0 from pg_backend_memory_contexts)";
    assert_eq!(client.run(agreements), "t|t|t|t|t");
}
