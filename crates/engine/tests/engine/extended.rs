//! Prepared statements and portals.

use std::num::NonZeroU64;

use plimsoll_base::{Result, SqlState};
use plimsoll_engine::Param;
use plimsoll_types::Type;

use crate::support::{Client, Database};

impl Client {
    pub fn bind(&mut self, portal: &str, statement: &str, values: &[&str]) -> Result<()> {
        let params = values.iter().map(|value| Param::Text(value.as_bytes()));
        self.0.bind(portal, statement, params, &[])
    }

    pub fn execute(&mut self, portal: &str, limit: u64) -> Result<String> {
        let mut lines = Vec::new();
        let reply = self.0.execute(portal, NonZeroU64::new(limit))?;
        let tag = self.read(reply, &mut lines)?;
        lines.push(tag);
        Ok(lines.join(", "))
    }

    /// Prepares, binds and executes, without a sync.
    fn send(&mut self, sql: &str, values: &[&str]) -> Result<String> {
        self.0.prepare("", sql, &[])?;
        self.bind("", "", values)?;
        self.execute("", 0)
    }
}

#[test]
fn parameters_are_inferred_and_described() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int, b varchar(5))");
    client.0.prepare("s", "select b, a + $2 as sum from t where a = $1", &[]).unwrap();
    let description = client.0.describe_statement("s").unwrap();
    assert_eq!(description.parameters, [Type::INT4, Type::INT4]);
    let columns = description.columns.unwrap().iter();
    let columns: Vec<_> = columns.map(|c| (&*c.name, c.ty, c.modifier, c.attribute)).collect();
    assert_eq!(columns, [("b", Type::VARCHAR, 9, 2), ("sum", Type::INT4, -1, 0)]);

    let state = |result: Result<()>| result.unwrap_err().state;
    assert_eq!(state(client.0.prepare("s", "", &[])), SqlState::DUPLICATE_PREPARED_STATEMENT);
    assert_eq!(state(client.0.prepare("", "select 1; select 2", &[])), SqlState::SYNTAX_ERROR);
    assert_eq!(state(client.bind("", "s", &["1"])), SqlState::PROTOCOL_VIOLATION);
    assert_eq!(state(client.bind("", "s", &["1", "x"])), SqlState::INVALID_TEXT_REPRESENTATION);
}

#[test]
fn all_before_a_sync_is_one_transaction() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int primary key)");
    assert_eq!(client.send("insert into t values ($1)", &["1"]).unwrap(), "INSERT 0 1");
    client.send("insert into t values ($1)", &["1"]).unwrap_err();
    client.0.sync().unwrap();
    client.send("insert into t values ($1)", &["2"]).unwrap();
    assert_eq!(client.send("vacuum", &[]).unwrap_err().state, SqlState::ACTIVE_SQL_TRANSACTION);
    client.0.sync().unwrap();
    assert_eq!(client.send("vacuum", &[]).unwrap(), "VACUUM");
    client.send("insert into t values ($1)", &["3"]).unwrap();
    assert_eq!(client.send("", &[]).unwrap(), "empty");
    client.0.sync().unwrap();
    assert_eq!(database.connect().run("select a from t"), "3");
}

#[test]
fn portals_are_suspended_and_interleaved() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a int); insert into t values (1), (2), (3), (4); begin");
    client.0.prepare("read", "select a from t where a >= $1", &[]).unwrap();
    client.0.prepare("write", "update t set a = a * 10 returning a", &[]).unwrap();
    client.bind("one", "read", &["1"]).unwrap();
    client.bind("two", "read", &["3"]).unwrap();
    client.bind("first", "write", &[]).unwrap();
    client.bind("second", "write", &[]).unwrap();
    assert_eq!(client.execute("one", 1).unwrap(), "1, suspended");
    assert_eq!(client.execute("first", 3).unwrap(), "10, 20, 30, suspended");
    assert_eq!(client.execute("second", 0).unwrap(), "100, 200, 300, 400, UPDATE 4");
    assert_eq!(client.execute("two", 2).unwrap(), "3, 4, suspended");
    assert_eq!(client.execute("two", 2).unwrap(), "SELECT 0");
    client.0.sync().unwrap();
    client.expect(&[("move 1 one", "MOVE 1")]);
    assert_eq!(client.execute("one", 0).unwrap(), "3, 4, SELECT 2");
    client.run("commit");
    assert_eq!(client.execute("first", 0).unwrap_err().state, SqlState::INVALID_CURSOR_NAME);
}

#[test]
fn utility_statements_take_parameters_and_describe_their_rows() {
    let database = Database::new();
    let mut client = database.connect();
    client.send("begin", &[]).unwrap();
    client.send("declare c cursor for select $1::int + 1 as next", &["41"]).unwrap();
    assert_eq!(&*client.0.describe_portal("c").unwrap().unwrap().list[0].name, "next");
    client.0.prepare("f", "fetch all c", &[]).unwrap();
    assert_eq!(client.0.describe_statement("f").unwrap().columns.unwrap()[0].ty, Type::INT4);
    client.bind("", "f", &[]).unwrap();
    assert_eq!(client.execute("", 0).unwrap(), "42, FETCH 1");
    client.send("select 1/0", &[]).unwrap_err();
    client.0.sync().unwrap();
    assert_eq!(client.bind("", "f", &[]).unwrap_err().state, SqlState::IN_FAILED_SQL_TRANSACTION);
    assert_eq!(client.send("commit", &[]).unwrap(), "ROLLBACK");
}

#[test]
fn a_statement_follows_the_schema_but_keeps_its_result_type() {
    let database = Database::new();
    database.connect().expect(&[
        (
            "create table t (a int); prepare p (int) as select * from t where a > $1",
            "CREATE TABLE, PREPARE",
        ),
        ("drop table t; create table t as select 7 a", "DROP TABLE, SELECT 1"),
        ("execute p (2 + 3)", "7, SELECT 1"),
        ("select parameter_types, from_sql from pg_prepared_statements", "{integer}|t, SELECT 1"),
        ("alter table t add b int", "ALTER TABLE"),
        ("execute p (1)", "ERROR 0A000"),
        ("deallocate p; execute p (1)", "DEALLOCATE, ERROR 26000"),
    ]);
}

#[test]
fn a_panic_ends_only_its_session() {
    let database = Database::new();
    let (mut client, mut other) = (database.connect(), database.connect());
    client.run("create table t (a int); commit; begin; insert into t values (1); lock t");
    client.0.prepare("", "select $1::int", &[]).unwrap();
    let params = (0..1).map(|_| -> Param<'_> { panic!("a bug in the middle of a bind") });
    assert!(client.0.bind("", "", params, &[]).unwrap_err().fatal);
    assert!(client.rows("commit").unwrap_err().fatal);
    assert_eq!(other.run("insert into t values (2); table t"), "2");
}

#[test]
fn statements_beyond_the_room_for_them_wait_on_disk() {
    let database = Database::new();
    let mut client = database.connect();
    client.run("create table t (a varchar(3)); prepare old (text) as select a, $1 from t");
    client.0.prepare("end", "commit", &[]).unwrap();
    for number in 0..3000 {
        client
            .0
            .prepare(&format!("s{number}"), &format!("select $1::int + {number}"), &[])
            .unwrap();
    }
    assert!(client.0.account().charged() < 512 * 1024);
    assert_eq!(
        client.0.prepare("s7", "", &[]).unwrap_err().state,
        SqlState::DUPLICATE_PREPARED_STATEMENT
    );
    for number in (0..3000).step_by(7) {
        client.bind("", &format!("s{number}"), &["1"]).unwrap();
        assert_eq!(client.execute("", 0).unwrap(), format!("{}, SELECT 1", number + 1));
    }
    assert_eq!(client.0.describe_statement("old").unwrap().columns.unwrap()[0].modifier, 7);
    client.bind("", "end", &[]).unwrap();
    assert_eq!(client.execute("", 0).unwrap(), "COMMIT");
    client.0.close_statement("s1");
    let listed =
        "select count(*), sum(generic_plans), sum(from_sql::int) from pg_prepared_statements";
    assert_eq!(client.run(listed), "3001|429|1");
}
