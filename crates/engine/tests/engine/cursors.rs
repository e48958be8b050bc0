//! DECLARE, FETCH and MOVE.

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
