//! Transaction states, settings, timeouts and notifications.

use plimsoll_base::{SqlState, WaitEvent, clock, sync};
use plimsoll_engine::{Script, Startup, TransactionStatus};

use crate::support::{Client, Database};

#[test]
fn the_statements_of_one_text_commit_together() {
    let database = Database::new();
    database.connect().expect(&[
        ("create table t (a int)", "CREATE TABLE"),
        ("insert into t values (1); select 1/0; select 2", "INSERT 0 1, ERROR 22012"),
        ("insert into t values (2); selct", "ERROR 42601"),
        (
            "insert into t values (3); commit; insert into t values (4); select 1/0",
            "INSERT 0 1, WARNING there is no transaction in progress, COMMIT, INSERT 0 1, ERROR 22012",
        ),
        ("insert into t values (5); begin; insert into t values (6)", "INSERT 0 1, BEGIN, INSERT 0 1"),
        ("rollback", "ROLLBACK"),
        ("select 1; savepoint s", "1, SELECT 1, ERROR 25P01"),
        ("select 1; vacuum", "1, SELECT 1, ERROR 25001"),
        ("select a from t", "3, SELECT 1"),
        (" ; ", "empty"),
    ]);
}

#[test]
fn a_failed_block_accepts_only_its_end_and_holds_no_locks() {
    let database = Database::new();
    let (mut client, mut other) = (database.connect(), database.connect());
    client.run("create table t (a int)");
    client.expect(&[("begin; lock t; select 1/0", "BEGIN, LOCK TABLE, ERROR 22012")]);
    assert_eq!(client.0.status(), TransactionStatus::Failed);
    other.run("begin; lock t nowait; commit");
    client.expect(&[
        ("select 1", "ERROR 25P02"),
        ("begin", "ERROR 25P02"),
        ("rollback to s", "ERROR 3B001"),
        ("commit", "ROLLBACK"),
    ]);
    assert_eq!(client.0.status(), TransactionStatus::Idle);
}

#[test]
fn savepoints_undo_rows_and_settings_by_name() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); begin; insert into t values (1); savepoint a");
    client.run("insert into t values (2); set work_mem = '2MB'; savepoint b; savepoint a");
    client.run("insert into t values (3); set local work_mem = '3MB'");
    client.expect(&[
        ("select 1/0", "ERROR 22012"),
        ("release a", "ERROR 25P02"),
        ("rollback to a; select sum(a) from t; show work_mem", "ROLLBACK, 3, SELECT 1, 2MB, SHOW"),
        ("release b; rollback to a", "RELEASE, ROLLBACK"),
        ("commit; select sum(a) from t; show work_mem", "COMMIT, 1, SELECT 1, -1, SHOW"),
    ]);
}

#[test]
fn savepoints_nest_to_any_depth() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); begin");
    for depth in 0..3000 {
        client.run(&format!("savepoint s{depth}; insert into t values ({depth})"));
    }
    client.run("rollback to s2000; release s10; commit");
    assert_eq!(client.run("select count(*), max(a) from t"), "2000|1999");
}

#[test]
fn modes_are_fixed_by_the_first_query_and_passed_down_a_chain() {
    let database = Database::new();
    database.connect().expect(&[
        ("create table t (a int)", "CREATE TABLE"),
        ("begin isolation level repeatable read, read only", "BEGIN"),
        ("commit and chain; show transaction_isolation", "COMMIT, repeatable read, SHOW"),
        ("insert into t values (1)", "ERROR 25006"),
        ("rollback; show transaction_isolation", "ROLLBACK, read committed, SHOW"),
        ("begin read only; create table u ()", "BEGIN, ERROR 25006"),
        ("rollback; begin; select 1", "ROLLBACK, BEGIN, 1, SELECT 1"),
        ("set transaction isolation level serializable", "ERROR 25001"),
        ("rollback", "ROLLBACK"),
        ("set default_transaction_read_only = on", "default_transaction_read_only = on, SET"),
        ("delete from t", "ERROR 25006"),
    ]);
}

#[test]
fn start_up_options_are_what_reset_returns_to() {
    let database = Database::new();
    let settings = [("options", r"-c work_mem=2MB --search-path=a,\ b"), ("application_name", "x")];
    let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let session = database.engine.connect(&Startup { settings, ..Startup::default() });
    let mut client = Client(session.unwrap());
    client.run("set work_mem = '9MB'; select set_config('app.tenant', '7', false); reset all");
    assert_eq!(client.run("show work_mem; show search_path; show app.tenant"), "2MB, a, b, ");

    let missing = Startup { database: "none".into(), ..Startup::default() };
    assert_eq!(
        database.engine.connect(&missing).err().unwrap().state,
        SqlState::INVALID_CATALOG_NAME
    );
}

#[test]
fn a_cancel_ends_the_running_statement_and_no_other() {
    let database = Database::new();
    let mut client = database.connect();
    let (id, waiter) = (client.0.id(), client.0.waiter().clone());
    database.engine.cancel(id);
    assert_eq!(client.run("select 1"), "1");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while waiter.event() != Some(WaitEvent::PgSleep) {
                sync::yield_now();
            }
            database.engine.cancel(id);
        });
        client.expect(&[("select pg_sleep(1000)", "ERROR 57014")]);
    });
    client.expect(&[("set statement_timeout = 20; select pg_sleep(1000)", "SET, ERROR 57014")]);
}

#[test]
fn timeouts_on_transactions_end_the_session() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); set idle_in_transaction_session_timeout = 1");
    assert_eq!(client.0.idle_deadline(), None);
    client.run("begin; insert into t values (1)");
    let deadline = client.0.idle_deadline().unwrap();
    while clock::now() < deadline {
        sync::yield_now();
    }
    let error = client.0.wake().unwrap_err();
    assert!(error.fatal && error.state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT);
    assert!(client.rows("commit").unwrap_err().fatal);

    database.connect().expect(&[
        ("select count(*) from t", "0, SELECT 1"),
        ("set transaction_timeout = 20; select pg_sleep(1000)", "SET, ERROR 25P04"),
    ]);
}

#[test]
fn notifications_wait_for_both_transactions() {
    let database = Database::new();
    let (mut listener, mut sender) = (database.connect(), database.connect());
    listener.run("listen news; commit; begin");
    sender
        .run("begin; notify news, 'one'; savepoint s; notify news, 'lost'; rollback to s; commit");
    listener.run("set client_min_messages = error");
    while listener.0.next_message().is_some() {}
    listener.expect(&[("select 1", "1, SELECT 1"), ("commit", "news: one, COMMIT")]);
}

#[test]
fn error_positions_count_characters_of_the_whole_text() {
    let database = Database::new();
    let error = database.connect().rows("select 'é'; select nope").unwrap_err();
    assert_eq!(error.position, Some(20));
}

#[test]
fn a_result_left_unread_is_completed_by_the_next_request() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int)");
    client.0.run(&mut Script::new("insert into t values (1), (2), (3) returning a")).unwrap();
    client.0.next_row().unwrap();
    assert_eq!(client.run("select count(*) from t"), "3");
}

#[test]
fn closing_ends_sessions_and_refuses_new_ones() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("begin");
    database.engine.close().unwrap();
    assert_eq!(client.rows("commit").unwrap_err().state, SqlState::ADMIN_SHUTDOWN);
    let refused = Client::connect(&database.engine).err().unwrap();
    assert_eq!(refused.state, SqlState::CANNOT_CONNECT_NOW);
}
