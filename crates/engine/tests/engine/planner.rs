//! Which plans are chosen, and that every plan of a query gives the same rows.

use crate::support::{Client, Database};

const METHODS: [&str; 7] =
    ["seqscan", "indexscan", "hashjoin", "mergejoin", "nestloop", "sort", "hashagg"];

/// The steps of a plan without their details, parents first.
fn steps(client: &mut Client, query: &str) -> String {
    let lines = client.rows(&format!("explain (costs off) {query}")).unwrap();
    let step = |(index, line): (usize, &String)| match line.split_once("->  ") {
        Some((_, step)) => Some(step.to_owned()),
        None => (index == 0).then(|| line.clone()),
    };
    lines.iter().enumerate().filter_map(step).collect::<Vec<_>>().join(" / ")
}

#[track_caller]
fn expect(client: &mut Client, cases: &[(&str, &str)]) {
    let differs = |&(query, expected): &(&str, &str)| {
        let found = steps(client, query);
        (found != expected).then(|| format!("{query}\n  expected {expected}\n     found {found}"))
    };
    let differences: Vec<_> = cases.iter().filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn indexes_are_used_without_statistics() {
    let database = Database::new();
    let client = &mut database.connect();
    client.run(
        "create table t (id int primary key, k int, c char(10), s text, done bool);
         create index by_k on t (k, id desc); create index by_s on t (lower(s));
         create index open on t (c) where not done",
    );
    expect(
        client,
        &[
            ("select c from t where id = 1", "Index Scan using t_pkey on t"),
            ("with w as (table t) select c from w where id = 1", "Index Scan using t_pkey on t"),
            (
                "with w as (table t) select c from w order by id limit 1",
                "Limit / Index Scan using t_pkey on t",
            ),
            (
                "with w as not materialized (table t)
                 select b.c from w a join w b on b.id = a.k where a.id = 1",
                "Nested Loop / Index Scan using t_pkey on t / Index Scan using t_pkey on t",
            ),
            (
                "select c from t where id = 1 and c in (select c from t u where u.id = t.k)",
                "Nested Loop Semi Join / Index Scan using t_pkey on t / Index Scan using t_pkey on t u",
            ),
            ("select c from t where id = 5000000000 and k = 1", "Index Scan using t_pkey on t"),
            (
                "select sum(k) from t where id between 1 and 100",
                "Aggregate / Index Scan using t_pkey on t",
            ),
            (
                "select c from t where id between 1 and 100 order by c",
                "Sort / Index Scan using t_pkey on t",
            ),
            ("select id from t where k in (1, 2, 3)", "Index Only Scan using by_k on t"),
            ("select id from t where k is null", "Index Only Scan using by_k on t"),
            (
                "select id from t where k = 1 order by id",
                "Index Only Scan Backward using by_k on t",
            ),
            (
                "select count(k) from t where k between 1 and 5 or k between 8 and 9",
                "Aggregate / Append / Index Only Scan using by_k on t / Index Only Scan using by_k on t",
            ),
            (
                "select max(id) from t",
                "Aggregate / Limit / Index Only Scan Backward using t_pkey on t",
            ),
            ("select id from t where lower(s) = 'a'", "Index Scan using by_s on t"),
            ("select id from t where c = 'a' and done = false", "Index Scan using open on t"),
            ("select id from t where c = 'a'", "Seq Scan on t"),
            ("update t set k = k + 1 where id = 1", "Update on t / Index Scan using t_pkey on t"),
            (
                "select * from t a join t b on b.id = a.k where a.id = 1",
                "Nested Loop / Index Scan using t_pkey on t a / Index Scan using t_pkey on t b",
            ),
            (
                "delete from t where id in (select id from t q order by id limit 1 for update)",
                "Delete on t / Nested Loop / HashAggregate / Limit / LockRows / \
             Index Scan using t_pkey on t q / Index Scan using t_pkey on t",
            ),
        ],
    );
}

/// Nearly all of `big` has `kind` 0, and its `small` follows no order.
fn analysed() -> (Database, Client) {
    let database = Database::new();
    let mut client = database.connect();
    client.run(
        "create table big (id int primary key, kind int, small int);
         create table small (id int primary key, name text);
         insert into big select g, case when g % 200 = 0 then 97 * g % 8009 else 0 end, g * 37 % 50
           from generate_series(1, 8000) g;
         insert into small select g, 'n' || g from generate_series(0, 49) g;
         create index by_kind on big (kind); create index by_small on big (small)",
    );
    client.run("analyze");
    (database, client)
}

#[test]
fn statistics_and_settings_decide() {
    let (_database, mut client) = analysed();
    let join = "select * from small s join big b on b.small = s.id";
    expect(
        &mut client,
        &[
            ("select * from big where small > 1", "Seq Scan on big"),
            ("select * from big where kind = 3382", "Index Scan using by_kind on big"),
            (join, "Hash Join / Seq Scan on big b / Hash / Seq Scan on small s"),
            (
                &format!("{join} where b.id = 7"),
                "Hash Join / Seq Scan on small s / Hash / Index Scan using big_pkey on big b",
            ),
            (
                &format!("{join} order by b.id limit 3"),
                "Limit / Nested Loop / Index Scan using big_pkey on big b / Index Scan using small_pkey on small s",
            ),
        ],
    );
    client.run("set enable_hashjoin = off; set enable_nestloop = off");
    assert!(steps(&mut client, join).starts_with("Merge Join"));
    client.run("reset all; set seq_page_cost = 1000; set random_page_cost = 0");
    expect(
        &mut client,
        &[("select * from big where small > 1", "Index Scan using by_small on big")],
    );
}

#[test]
fn spilling_is_counted() {
    let (_database, mut client) = analysed();
    for query in ["select * from big order by -id", "select kind, id from big group by 1, 2"] {
        let [tight, ample] = ["64kB", "4MB"].map(|memory| {
            client.run(&format!("set work_mem = '{memory}'"));
            let top = client.rows(&format!("explain {query}")).unwrap().swap_remove(0);
            top.split_once("..").unwrap().1.split_once(' ').unwrap().0.parse::<f64>().unwrap()
        });
        assert!(tight > ample + 10.0, "{query} costs {tight} and {ample}");
    }
}

#[test]
fn a_statement_is_planned_again_where_its_values_matter() {
    let (_database, mut client) = analysed();
    // A sequential scan gives the table's first row, and the index its least `small`.
    client.run("prepare p as select small from big where small >= $1 offset 0");
    let first = |client: &mut Client, sql: &str| client.rows(sql).unwrap().swap_remove(0);
    assert_eq!(first(&mut client, "execute p(0)"), "37");
    client.run("set random_page_cost = 1");
    assert_eq!(first(&mut client, "execute p(48)"), "48");
    assert_eq!(first(&mut client, "select small from big where small >= 0"), "37");
    assert_eq!(first(&mut client, "select small from big where small >= 48"), "48");
}

#[test]
fn planning_again_stops_while_it_changes_nothing() {
    let database = Database::new();
    let mut client = database.connect();
    client.run(
        "create table t (id int primary key, pad char(200));
         insert into t select n * 3001 % 8000 + 1, '' from generate_series(1, 8000) n; analyze t",
    );
    client.run("prepare p as select count(pad) from t where id between $1 and $2");
    let mut run = |times: usize, last: &str| {
        (0..times).for_each(|_| assert_eq!(client.run(&format!("execute p(1, {last})")), last));
        client.run("select generic_plans, custom_plans from pg_prepared_statements")
    };
    assert_eq!(run(63, "10"), "58|5");
    assert_eq!(run(1, "10"), "58|6");
    assert_eq!(run(63, "8000"), "121|6");
    assert_eq!(run(10, "8000"), "121|16");
    assert_eq!(run(10, "10"), "121|26");
}

/// Makes queries over three small tables that are full of NULLs and duplicates.
struct Generator {
    random: fastrand::Rng,
    aliases: usize,
}

impl Generator {
    fn pick(&mut self, items: &[&'static str]) -> &'static str {
        items[self.random.usize(..items.len())]
    }

    fn column(&mut self, scope: &[String]) -> String {
        format!("{}.{}", scope[self.random.usize(..scope.len())], self.pick(&["a", "b", "c"]))
    }

    fn condition(&mut self, scope: &[String], depth: u32) -> String {
        let (column, number) = (self.column(scope), self.random.u8(..6));
        match self.random.u8(..if depth == 0 { 7 } else { 11 }) {
            0 | 1 => format!("{column} = {}", self.column(scope)),
            2 => format!("{column} {} {number}", self.pick(&["=", "<", ">=", "<>"])),
            3 => format!("{column} is {}null", self.pick(&["", "not "])),
            4 => format!("{column} in ({number}, 2, 4)"),
            5 => format!("coalesce({column}, 1) <= {}", self.column(scope)),
            6 => format!("({column} between {number} and 4 or {column} < 2 or {column} = 3)"),
            7 | 8 => {
                let terms = [self.condition(scope, depth - 1), self.condition(scope, depth - 1)];
                format!("({})", terms.join(self.pick(&[" and ", " or "])))
            }
            kind => {
                let (from, inner) = self.from(0);
                let (not, own) = (self.pick(&["", "not "]), self.column(&inner));
                let condition = self.condition(&inner, depth - 1);
                match kind {
                    9 => format!(
                        "{not}exists (select from {from} where {own} = {column} and {condition})"
                    ),
                    _ => format!("{column} {not}in (select {own} from {from} where {condition})"),
                }
            }
        }
    }

    /// An item of FROM and the names in it.
    fn from(&mut self, depth: u32) -> (String, Vec<String>) {
        self.aliases += 1;
        let (alias, table) = (format!("t{}", self.aliases), self.pick(&["p", "q", "r"]));
        let source = match self.random.u8(..if depth == 0 { 8 } else { 24 }) {
            0 => format!("(select a, 2 as b, coalesce(c, 0) as c from {table})"),
            1 => format!("(select a, max(b) as b, count(*) as c from {table} group by a)"),
            2 => format!("(select * from {table} union all select c, a, b from p where a < 2)"),
            3..8 => table.to_owned(),
            _ => {
                let ((left, outer), (right, inner)) = (self.from(depth - 1), self.from(depth - 1));
                let mut on = format!("{} = {}", self.column(&outer), self.column(&inner));
                let scope = [outer, inner].concat();
                if self.random.bool() {
                    on += &format!(" and {}", self.condition(&scope, 0));
                }
                let kind = self.pick(&["inner", "inner", "left", "right", "full"]);
                return (format!("({left} {kind} join {right} on {on})"), scope);
            }
        };
        (format!("{source} {alias}"), vec![alias])
    }
}

#[test]
fn every_method_gives_the_same_rows() {
    let database = Database::new();
    let mut client = database.connect();
    let mut generator = Generator { random: fastrand::Rng::with_seed(7), aliases: 0 };
    for (table, indexes) in
        [("p", ["a", "b desc, c"]), ("q", ["b nulls first, a", "c"]), ("r", ["(a + 0)", "c desc"])]
    {
        let mut cell = || generator.pick(&["null", "0", "1", "2", "3", "4", "5"]);
        let rows: Vec<_> =
            (0..9).map(|_| format!("({}, {}, {})", cell(), cell(), cell())).collect();
        client.run(&format!("create table {table} (a int, b int8, c int2)"));
        client.run(&format!("insert into {table} values {}", rows.join(", ")));
        indexes
            .iter()
            .for_each(|keys| _ = client.run(&format!("create index on {table} ({keys})")));
    }
    let mut with_rows = 0;
    for round in 0..120 {
        if round == 60 {
            client.run("analyze");
        }
        let (from, scope) = generator.from(2);
        let condition = generator.condition(&scope, 2);
        let (first, second) = (generator.column(&scope), generator.column(&scope));
        let order = generator.pick(&["1, 2", "1 desc, 2", "2 nulls first, 1 desc"]);
        let query = |condition: &str| {
            format!(
                "select {first}, {second} from {from} where {condition} order by {order} limit 40"
            )
        };
        // Inside CASE a condition is out of the optimiser's reach.
        let expected = client.run(&query(&format!("case when {condition} then true end")));
        with_rows += usize::from(!expected.is_empty());
        for _ in 0..4 {
            let settings =
                METHODS.map(|it| format!("set enable_{it} = {}", generator.random.bool()));
            client.run(&settings.join("; "));
            let query = query(&condition);
            assert_eq!(client.run(&query), expected, "{query} after {settings:?}");
        }
    }
    assert!(with_rows > 60, "only {with_rows} queries found rows");
}

#[test]
fn what_would_be_answered_differently_is_refused_by_name() {
    let database = Database::new();
    let mut client = database.connect();
    for sql in [
        "select 'é' collate \"en_US\" < 'f'",
        "select * from pg_stat_progress_basebackup, pg_aios",
        "select to_tsvector('x')",
    ] {
        assert_eq!(client.rows(sql).unwrap_err().state.code(), "0A000", "{sql}");
    }
    assert_eq!(client.rows("select * from pg_nonsense").unwrap_err().state.code(), "42P01");
}

#[test]
fn an_index_on_expressions_gives_their_order() {
    let database = Database::new();
    let client = &mut database.connect();
    client.run(
        "create table t (id int, k int, s varchar(9));
         insert into t select n, n % 3, nullif(chr(65 + n % 2 * 32 + n % 26) || n, 'A26')
         from generate_series(1, 3000) n;
         create index by_s on t (lower(s)); create index by_k on t (k, (id * 7 % 3001) desc);
         analyze t",
    );
    let sorted = "Limit / Sort / Seq Scan on t";
    let cases = [
        ("select id from t order by lower(s) limit 9", "Limit / Index Scan using by_s on t"),
        (
            "select id, lower(s) l from t where id > 5 order by l desc limit 9",
            "Limit / Index Scan Backward using by_s on t",
        ),
        (
            "select id from t where k = 1 order by id * 7 % 3001 desc limit 9",
            "Limit / Index Scan using by_k on t",
        ),
        (
            "select id from t order by k desc, id * 7 % 3001 limit 9",
            "Limit / Index Scan Backward using by_k on t",
        ),
        ("select id from t order by k desc, id * 8 % 3001 limit 9", sorted),
        ("select id from t order by k, id * 7 % 3001 limit 9", sorted),
        ("select id from t order by lower(s) nulls first limit 9", sorted),
        ("select id from t order by upper(s) limit 9", sorted),
    ];
    expect(client, &cases);
    let answers = cases.map(|(query, _)| client.run(query));
    client.run("drop index by_s, by_k");
    assert_eq!(cases.map(|(query, _)| client.run(query)), answers);
}

#[test]
fn an_index_range_gives_a_scan_s_rows_whatever_shares_their_pages() {
    let database = Database::new();
    let [mut client, mut other] = [(); 2].map(|()| database.connect());
    client.run(
        "create table t (id int primary key, n int, s text) with (fillfactor = 70);
         insert into t select g, 0, repeat(md5(g::text), case g % 40 when 0 then 400 else g % 5 end)
         from generate_series(1, 1500) g",
    );
    client.run("vacuum t");
    client.run("update t set n = 1 where id % 7 = 0 and id < 900; delete from t where id % 31 = 0");
    (0..20).for_each(|_| _ = client.run("update t set n = n + 1 where id = 500"));
    other.run("begin; update t set n = -1 where id % 11 = 0 and id < 700");
    for query in [
        "select id, n, md5(s) from t where id > 3 order by id",
        "select id, n, md5(s) from t where id < 1400 order by id desc",
        "select id from t where id > 3 order by id",
        "select g, (select sum(n + id) from (select * from t where id > g order by id limit 9) s)
         from generate_series(480, 520) g",
    ] {
        client.run("set enable_seqscan = off; set enable_indexscan = on");
        assert!(steps(&mut client, query).contains("using t_pkey"), "{query}");
        let by_index = client.run(query);
        client.run("set enable_seqscan = on; set enable_indexscan = off");
        assert!(!steps(&mut client, query).contains("using t_pkey"), "{query}");
        assert_eq!(by_index, client.run(query), "{query}");
    }
}
