//! COPY in each format, cut into pieces of every size.

use crate::support::Database;

#[test]
fn every_format_gives_back_what_it_was_given() {
    let database = Database::new();
    let mut client = database.connect();
    client.run(
        r#"create table t (a int, b text); create table u (a int, b text);
           insert into t values (1, ''), (2, null), (null, E'a\tb\nc\r\\N'), (4, '"é",'''), (5, '\.')"#,
    );
    assert_eq!(
        String::from_utf8(client.copy_out("copy t to stdout")).unwrap(),
        "1\t\n2\t\\N\n\\N\ta\\tb\\nc\\r\\\\N\n4\t\"é\",'\n5\t\\\\.\n",
    );
    assert_eq!(
        String::from_utf8(client.copy_out("copy t to stdout csv header")).unwrap(),
        "a,b\n1,\"\"\n2,\n,\"a\tb\nc\r\\N\"\n4,\"\"\"é\"\",'\"\n5,\\.\n",
    );
    for options in [
        "format text",
        "format csv, header",
        "format csv, quote '''', escape '\\', delimiter ';', null 'nil'",
        "format binary",
    ] {
        let data = client.copy_out(&format!("copy t to stdout ({options})"));
        for chunk in 1..=data.len() {
            let tag = client.copy_in(&format!("copy u from stdin ({options})"), &data, chunk);
            assert_eq!(tag.unwrap(), "COPY 5", "{options} in pieces of {chunk}");
            assert_eq!(client.run("delete from u returning *"), client.run("table t"));
        }
    }
}

#[test]
fn escapes_endings_and_options_are_read_as_postgresql_reads_them() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a text, b text, c int default 7)");
    for (options, data, expected) in [
        ("format text", "\\101\\x42\\q\t\\\t\r\n\\.\r\nignored", "ABq|\t|7"),
        ("format text", "no\tnewline", "no|newline|7"),
        ("format csv", "a\"b,\"c,\r", "ab,c|NULL|7"),
        ("format csv, force_not_null (a), force_null (b)", ",\"\"\n", "|NULL|7"),
        ("format csv, header match", "a,b\nx,y\n", "x|y|7"),
    ] {
        for chunk in [1, 100] {
            let copy = format!("copy t (a, b) from stdin ({options})");
            client.copy_in(&copy, data.as_bytes(), chunk).unwrap();
            assert_eq!(client.run("delete from t returning *"), expected, "{data:?}");
        }
    }
}

#[test]
fn an_error_names_its_line_and_loads_nothing() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int primary key, b text not null)");
    for (data, state, context) in [
        (&b"1\ta\nx\tb\n"[..], "22P02", "COPY t, line 2, column a: \"x\""),
        (b"1\ta\n2\n", "22P04", "COPY t, line 2: \"2\""),
        (b"1\ta\tb\n", "22P04", "COPY t, line 1: \"1\ta\tb\""),
        (b"1\ta\n2\tb\r\n", "22P04", "COPY t, line 2"),
        (b"1\t\\N\n", "23502", "COPY t, line 1: \"1\t\\N\""),
        (b"1\ta\n1\tb\n2\tc\n", "23505", "COPY t, line 2"),
        (b"1\t\xff\n", "22021", "COPY t, line 1"),
        (b"1\ta\n\\.", "22P04", "COPY t, line 2"),
        (b"1\ta\r\n\\.\n", "22P04", "COPY t, line 2"),
    ] {
        let error = client.copy_in("copy t from stdin", data, 3).unwrap_err();
        assert_eq!((error.state.code(), error.context.as_deref()), (state, Some(context)));
    }
    assert_eq!(client.run("select count(*) from t"), "0");
    let tolerant = "copy t from stdin (on_error ignore) where a > 1";
    assert_eq!(client.copy_in(tolerant, b"1\ta\nx\tb\n3\tc\n", 99).unwrap(), "COPY 1");
}

#[test]
fn a_binary_file_that_is_cut_short_names_the_column() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int, b text)");
    let file = client.copy_out("copy (select 1, 'two') to stdout (format binary)");
    for (len, context) in [
        (5, None),
        (17, None),
        (23, Some("COPY t, line 1, column a")),
        (34, Some("COPY t, line 1, column b")),
    ] {
        let error =
            client.copy_in("copy t from stdin (format binary)", &file[..len], 3).unwrap_err();
        assert_eq!((error.state.code(), error.context.as_deref()), ("22P04", context));
    }
}

#[test]
fn freeze_needs_a_file_that_a_rollback_would_remove() {
    let database = Database::new();
    let mut client = database.connect();
    let freeze = "copy t from stdin (freeze)";
    client.run("create table t (a int)");
    assert_eq!(client.copy_in(freeze, b"1\n", 9).unwrap_err().state.code(), "55000");
    client.run("begin; truncate t; savepoint s");
    assert_eq!(client.copy_in(freeze, b"2\n", 9).unwrap_err().state.code(), "55000");
    client.run("rollback to s; release s");
    client.copy_in(freeze, b"3\n", 9).unwrap();
    assert_eq!(client.run("commit; table t"), "3");
}
