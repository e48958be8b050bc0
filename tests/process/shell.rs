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

#[test]
fn results_print_in_each_format() {
    let script = r#"
CREATE TABLE t AS SELECT 'a,"b"' AS port, 1.50 AS n, '' AS note, true AS laden,
    '{"k": [1]}'::jsonb AS more, ARRAY['x y', NULL, 'q"\', ''] AS tags, '{{1},{NaN}}'::float8[] AS grid;
INSERT INTO t (port) VALUES (E'two\nlines');
\pset null ?
SELECT port, n FROM t \gx
\pset format csv
TABLE t;
\pset format json
\g
UPDATE t SET n = 0 WHERE false RETURNING n;"#;
    let printed = r#"SELECT 1
INSERT 0 1
-[ RECORD 1 ]
port | a,"b"
n    | 1.50
-[ RECORD 2 ]
port | two  +
     | lines
n    | ?

port,n,note,laden,more,tags,grid
"a,""b""",1.50,"",t,"{""k"": [1]}","{""x y"",NULL,""q\""\\"",""""}","{{1},{NaN}}"
"two
lines",,,,,,
[
{"port":"a,\"b\"","n":1.50,"note":"","laden":true,"more":{"k": [1]},"tags":["x y",null,"q\"\\",""],"grid":[[1],["NaN"]]},
{"port":"two\nlines","n":null,"note":null,"laden":null,"more":null,"tags":null,"grid":null}
]
[]
"#;
    let outcome = run("shell", directory().path(), &[], script);
    assert_eq!(outcome.err, "UPDATE 0\n");
    assert_eq!(outcome.success(), printed);
}

#[test]
fn the_schema_is_described() {
    let script = r"
CREATE TABLE port (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name varchar(9) NOT NULL UNIQUE);
CREATE TABLE cargo (port int REFERENCES port, tonnes int DEFAULT 1 CHECK (tonnes > 0));
CREATE VIEW heavy AS SELECT port FROM cargo;
\d Port
\dv
\d+ public.*
\di+
\dn+
\dT
\du
\l+
\memory
\?";
    let described = r#"
                           Table "public.port"
 Column |         Type         | Nullable |           Default            
--------+----------------------+----------+------------------------------
 id     | integer              | not null | generated always as identity
 name   | character varying(9) | not null | 
Indexes:
    "port_pkey" PRIMARY KEY, btree (id)
    "port_name_key" UNIQUE CONSTRAINT, btree (name)
Referenced by:
    TABLE "cargo" CONSTRAINT "cargo_port_fkey" FOREIGN KEY (port) REFERENCES port(id)

          List of views
 Schema | Name  | Type |  Owner   
--------+-------+------+----------
 public | heavy | view | postgres
(1 row)
"#;
    let printed = run("shell", directory().path(), &[], script).success();
    assert!(printed.contains(described), "{printed}");
    for part in
        ["\"cargo_tonnes_check\" CHECK (tonnes > 0)", "View definition:", "Memory limit: 64MB"]
    {
        assert!(printed.contains(part), "{printed}");
    }
}

#[test]
fn scripts_include_files_copy_them_and_may_go_on_after_errors() {
    let (data, files) = (directory(), directory());
    let (outer, csv) = (files.path().join("outer.sql"), files.path().join("my rows.csv"));
    fs::write(files.path().join("inner.sql"), "\u{feff}CREATE TABLE t (n int);\r\n").unwrap();
    let script = r"\restrict key
\unrestrict key
\ir inner.sql
\copy (SELECT generate_series(1, 3)) TO 'CSV' (FORMAT csv, HEADER)
\set ON_ERROR_STOP off
\copy missing TO 'CSV'
COPY t FROM stdin;
x
DROP TABLE t;
\.
\nonsense
\copy t FROM 'CSV' WITH (FORMAT csv, HEADER);
\copy t TO stdout";
    fs::write(&outer, script.replace("CSV", csv.to_str().unwrap())).unwrap();
    let outcome = run("shell", data.path(), &["-f", outer.to_str().unwrap()], "");
    outcome.assert_fails_with("outer.sql:11: ERROR:  invalid command \\nonsense");
    assert_eq!(outcome.err.matches("ERROR").count(), 3, "{outcome:?}");
    assert_eq!(outcome.out, "CREATE TABLE\nCOPY 3\nCOPY 3\n1\n2\n3\n");
}
