//! DECLARE, FETCH and MOVE.

use plimsoll_engine::Script;
use plimsoll_memory::Consumer;

use crate::support::Database;

#[test]
fn a_scroll_cursor_moves_every_way() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("begin; declare c scroll cursor for select generate_series(1, 5)");
    client.expect(&[
        ("fetch 0 c", "FETCH 0"),
        ("fetch 2 c", "1, 2, FETCH 2"),
        ("fetch relative 0 c", "2, FETCH 1"),
        ("fetch backward 5 c", "1, FETCH 1"),
        ("fetch absolute -2 c", "4, FETCH 1"),
        ("move all c", "MOVE 1"),
        ("fetch next c", "FETCH 0"),
        ("fetch prior c", "5, FETCH 1"),
        ("fetch relative -9 c", "FETCH 0"),
        ("fetch absolute 9 c", "FETCH 0"),
        ("move backward all c", "MOVE 5"),
        ("fetch -1 c", "FETCH 0"),
        ("fetch first c", "1, FETCH 1"),
        ("declare n no scroll cursor for select 1; fetch n", "DECLARE CURSOR, 1, FETCH 1"),
        ("move 0 n", "MOVE 1"),
        ("fetch prior n", "ERROR 55000"),
    ]);
}

#[test]
fn a_cursor_keeps_its_snapshot_and_ends_with_its_savepoint() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); insert into t values (1), (2)");
    client.run("begin; declare c cursor for select a from t; update t set a = a + 10");
    client.expect(&[
        ("savepoint s; declare d cursor for select 1", "SAVEPOINT, DECLARE CURSOR"),
        ("fetch c", "1, FETCH 1"),
        ("drop table t", "ERROR 55006"),
        ("rollback to s; fetch c", "ROLLBACK, 2, FETCH 1"),
        ("fetch d", "ERROR 34000"),
    ]);
}

#[test]
fn a_held_cursor_outlives_its_commit_and_its_table() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t as select generate_series(1, 50000) a");
    client.expect(&[
        ("declare c cursor for select 1", "ERROR 25P01"),
        (
            "begin; declare lost cursor with hold for select 1; rollback",
            "BEGIN, DECLARE CURSOR, ROLLBACK",
        ),
        ("declare bad cursor with hold for select 1 / (a - 9) from t", "ERROR 22012"),
        ("declare c scroll cursor with hold for select a from t", "DECLARE CURSOR"),
        ("drop table t", "DROP TABLE"),
        ("fetch last c; fetch absolute 7 c; select 1/0", "50000, FETCH 1, 7, FETCH 1, ERROR 22012"),
        ("fetch c", "8, FETCH 1"),
        ("select name, is_holdable from pg_cursors", "c|t, SELECT 1"),
        ("close all; fetch c", "CLOSE CURSOR ALL, ERROR 34000"),
    ]);
}

#[test]
fn current_of_follows_the_row_through_its_updates() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); insert into t values (1), (2), (3); begin");
    client.expect(&[
        ("declare c cursor for select a from t; savepoint s", "DECLARE CURSOR, SAVEPOINT"),
        ("delete from t where current of c", "ERROR 24000"),
        ("rollback to s; fetch 3 c; fetch prior c", "ROLLBACK, 1, 2, 3, FETCH 3, 2, FETCH 1"),
        ("update t set a = a * 10 where current of c", "UPDATE 1"),
        ("update t set a = a + 1 where current of c returning a", "21, UPDATE 1"),
        (
            "delete from t where current of c; delete from t where current of c",
            "DELETE 1, DELETE 0",
        ),
        ("declare n cursor for select count(*) from t; fetch n", "DECLARE CURSOR, 2, FETCH 1"),
        ("delete from t where current of n", "ERROR 24000"),
    ]);
}

#[test]
fn a_parked_result_holds_no_grant_and_loses_nothing() {
    let database = Database::new();
    let mut client = database.connect();
    let granted = || database.engine.budget().held_by(Consumer::Grants);
    let sorted = "select 100 / (n - 19999) from (select n from generate_series(1, 20000) n
                  order by n, repeat('x', 99) || n offset 0) s";
    client.run(&format!("begin; declare c no scroll cursor for {sorted}; move 19900 c"));
    assert!(granted() > 0 && client.0.idle_deadline().is_some());
    client.0.park().unwrap();
    assert_eq!(granted(), 0);
    client.expect(&[("move 96 c; fetch 2 c; fetch c", "MOVE 96, -50, -100, FETCH 2, ERROR 22012")]);

    client.run("rollback");
    let reply =
        client.0.run(&mut Script::new("select n from generate_series(1, 90000) n order by -n"));
    client.0.next_row().unwrap();
    client.0.park().unwrap();
    assert_eq!(granted(), 0);
    let mut rest = Vec::new();
    assert_eq!(client.read(reply.unwrap().unwrap(), &mut rest).unwrap(), "SELECT 90000");
    assert!(rest.into_iter().eq((1..90000).rev().map(|n: i32| n.to_string())));
}
