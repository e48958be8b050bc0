//! `plimsoll shell`.

use std::fs;

use crate::program::{directory, run};

#[test]
fn a_script_runs_and_prints_as_psql_would() {
    let parent = directory();
    let data = parent.path().join("new");
    let script = "\
CREATE TABLE cargo (port text, tonnes int, note text);
COPY cargo FROM stdin;
Århus\t120\ttwo\\nlines;
神戸\t\\N\t
\\.
SELECT * FROM cargo ORDER BY port;
UPDATE cargo SET tonnes = 7 WHERE tonnes IS NULL RETURNING tonnes; DROP TABLE IF EXISTS ballast;
COPY cargo (tonnes) TO STDOUT";
    let printed = [
        "CREATE TABLE",
        "COPY 2",
        " port  | tonnes |  note  ",
        "-------+--------+--------",
        " Århus |    120 | two   +",
        "       |        | lines;",
        " 神戸  |        | ",
        "(2 rows)\n",
        " tonnes ",
        "--------",
        "      7",
        "(1 row)\n",
        "UPDATE 1",
        "DROP TABLE",
        "120\n7\n",
    ];
    let outcome = run("shell", &data, &[], script);
    assert_eq!(outcome.err, "NOTICE:  table \"ballast\" does not exist, skipping\n");
    assert_eq!(outcome.success(), printed.join("\n"));

    let copy = ["-c", "COPY cargo (tonnes) FROM STDIN; SELECT sum(tonnes) FROM cargo"];
    assert_eq!(
        run("shell", &data, &copy, "3\n").success(),
        "COPY 1\n sum \n-----\n 130\n(1 row)\n\n"
    );
}

#[test]
fn a_script_stops_at_its_first_error_and_says_where() {
    let (data, scripts) = (directory(), directory());
    let path = scripts.path().join("load.sql");
    let script = "CREATE TABLE t (n int);\nBEGIN; INSERT INTO t VALUES (1);\nSELECT n,\n  m FROM t;\nCOMMIT;";
    fs::write(&path, script).unwrap();
    run("shell", data.path(), &["-f", path.to_str().unwrap()], "").assert_fails_with(
        "load.sql:3: ERROR:  column \"m\" does not exist\nLINE 2:   m FROM t;\n          ^\n",
    );
    let rows = run("shell", data.path(), &["-c", "TABLE t"], "").success();
    assert_eq!(rows, " n \n---\n(0 rows)\n\n");
}

#[test]
fn a_long_result_is_printed_before_it_ends() {
    let query = "SELECT 1 / (50000 - n) AS q FROM generate_series(1, 50000) n";
    let outcome = run("shell", directory().path(), &["-c", query], "");
    outcome.assert_fails_with("division by zero");
    assert!(outcome.out.lines().count() > 40_000);
}
