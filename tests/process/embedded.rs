//! The embedded API.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use plimsoll::{Connection, Database, Options, Value};
use tempfile::TempDir;

use crate::program::{LIMIT, directory, eventually};

fn open() -> (TempDir, Database, Connection) {
    let directory = directory();
    let database = Options::new().memory_limit(LIMIT).open(&directory).unwrap();
    let mut connection = database.connect().unwrap();
    connection.execute_script("CREATE TABLE t (n int PRIMARY KEY)").unwrap();
    (directory, database, connection)
}

fn numbers(connection: &mut Connection) -> Vec<i32> {
    let mut rows = connection.query("SELECT n FROM t ORDER BY n", &[]).unwrap();
    std::iter::from_fn(|| rows.next_row().unwrap().map(|row| row.get(0).unwrap())).collect()
}

#[test]
fn values_go_in_and_come_out_typed() {
    let (_directory, _database, mut connection) = open();
    let time = UNIX_EPOCH - Duration::from_micros(1_500_001);
    let sql = "SELECT $1::bool, $2::int2, $3::float4, $4::bytea, $5::timestamptz, $6::text,
                      $7::numeric * 2, $8::date + 1, $9::int";
    let bytes = vec![0u8, 255];
    let mut rows = connection
        .query(
            sql,
            &[&true, &-7i64, &0.1f32, &bytes, &time, &"é", &1.25, &"2024-02-28", &None::<i32>],
        )
        .unwrap();
    assert_eq!(rows.columns().unwrap()[4].type_name(), "timestamptz");
    let row = rows.next_row().unwrap().unwrap();
    assert!(row.get::<bool>(0).unwrap());
    assert_eq!(row.get::<i16>(1).unwrap(), -7);
    assert_eq!(row.get::<f32>(2).unwrap(), 0.1);
    assert_eq!(row.get::<&[u8]>(3).unwrap(), bytes);
    assert_eq!(row.get::<SystemTime>(4).unwrap(), time);
    assert_eq!(row.text(4).unwrap().unwrap(), "1969-12-31 23:59:58.499999+00");
    assert_eq!(row.get::<&str>(5).unwrap(), "é");
    assert_eq!(row.get::<String>(6).unwrap(), "2.50");
    assert_eq!(row.get::<Value>(7).unwrap(), Value::Text("2024-02-29".into()));
    assert_eq!(row.get::<Option<i32>>(8).unwrap(), None);
    let code = |index| row.get::<i32>(index).unwrap_err().code().to_owned();
    assert_eq!([code(0), code(8), code(9)], ["42804", "22004", "42703"]);
}

#[test]
fn a_wrong_call_is_an_error_that_leaves_the_connection_usable() {
    let (_directory, database, mut connection) = open();
    let insert = connection.prepare("INSERT INTO t VALUES ($1)").unwrap();
    let failures = [
        connection.execute(&insert, &[]),
        connection.execute(&insert, &[&true]),
        connection.execute(&insert, &[&i64::MAX]),
        database.connect().unwrap().execute(&insert, &[&1]),
        connection.execute("COPY t FROM STDIN", &[]),
        connection.copy_in("INSERT INTO t VALUES (9)", &b""[..]),
    ];
    let codes = failures.map(|failure| failure.unwrap_err().code().to_owned());
    assert_eq!(codes, ["42601", "42804", "22003", "26000", "42809", "42809"]);
    assert_eq!(connection.execute(&insert, &[&1]).unwrap(), 1);
    assert_eq!(connection.execute(&insert, &[&1]).unwrap_err().constraint(), Some("t_pkey"));
    assert_eq!(numbers(&mut connection), [1]);
}

#[test]
fn only_a_committed_transaction_survives_reopening() {
    let (directory, database, mut connection) = open();
    let insert = "INSERT INTO t VALUES ($1)";
    connection.transaction().unwrap().execute(insert, &[&1]).unwrap();

    let mut failed = connection.transaction().unwrap();
    failed.execute(insert, &[&2]).unwrap();
    failed.execute(insert, &[&2]).unwrap_err();
    assert_eq!(failed.commit().unwrap_err().code(), "25P02");

    let mut committed = connection.transaction().unwrap();
    assert_eq!(committed.copy_in("COPY t FROM STDIN", &b"3\n4\n"[..]).unwrap(), 2);
    drop(committed.query("SELECT n FROM t", &[]).unwrap());
    committed.commit().unwrap();
    drop(connection.query("INSERT INTO t VALUES (5), (6) RETURNING n", &[]).unwrap());

    assert_eq!(Database::open(&directory).unwrap_err().code(), "55006");
    drop((database, connection));
    let database = Options::new().memory_limit(LIMIT).create(false).open(&directory).unwrap();
    let mut connection = database.connect().unwrap();
    assert_eq!(numbers(&mut connection), [3, 4, 5, 6]);
    database.check(|damage| panic!("{damage}")).unwrap();
    database.close().unwrap();
    assert!(connection.execute("SELECT 1", &[]).unwrap_err().is_fatal());
}

#[test]
fn another_thread_can_cancel_and_notify() {
    let (_directory, database, mut connection) = open();
    let (sender, heard) = mpsc::channel();
    connection.on_notification(move |it| sender.send(it.payload).unwrap());
    connection.execute("LISTEN tide", &[]).unwrap();
    let handle = connection.cancel_handle();
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| connection.execute("SELECT pg_sleep(1000)", &[]));
        let mut other = database.connect().unwrap();
        let sleeping = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        eventually("it sleeps", || other.execute(sleeping, &[]).unwrap() == 1);
        handle.cancel();
        assert_eq!(sleeper.join().unwrap().unwrap_err().code(), "57014");
        other.execute("NOTIFY tide, 'high'", &[]).unwrap();
    });
    connection.execute("", &[]).unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), ["high"]);
}
